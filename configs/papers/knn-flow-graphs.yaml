# Nikhil K, Saikiran, Math, Rajkumar and Ahmed, "GNN-Based Framework for AI-Driven Cyber Threat Detection".
#
#   fedids compare configs/papers/knn-flow-graphs.yaml --data MachineLearningCSV.zip --model gat,gcn,sage --baselines
#
# gives its Table 2, and with --binary its Table 1. The recipe runs centralised, beside our federated default.
# The split is the paper's, 70/15/15 by class. It doesn't mention duplicates: we drop them first.
model: gat

recipe:
  scaling: standard       # fitted to the training flows; it counts 80 features, and the files hold 77 distinct ones
  drop_infinite: true     # from training only, so that every run is scored on the same flows
  # It doesn't say which flows the graph spans. We take one graph over training, validation and test flows, as is
  # usual in node classification, in which each flow hears from its own 5 nearest.
  neighbours: 5
  layers: 3
  width: 64               # not given
  heads: 4                # "in the initial layers": the last has one. The heads share the width.
  batch_norm: true
  dropout: 0.5
  class_weights: true
  learning_rates: {gat: 0.005, gcn: 0.001, sage: 0.001}
  # No batch size is given, so an epoch is one step on the whole graph. Its GraphSAGE samples a fixed number of
  # neighbours, and doesn't say how many: we take all 5.
  epochs: 200
  patience: 20
