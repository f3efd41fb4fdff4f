# Gnanzou, "Hybrid Attention-Guided Deep Learning Framework for Enhanced Intrusion Detection in IoT Networks".
#
#   fedids compare configs/papers/cnn-lstm-dnn.yaml --data KDDTrain+.txt --model cnn-lstm-dnn,mlp,rnn,cnn
#
# gives its table, whose DNN is `mlp`. The recipe runs centralised, beside our federated default.
# The split is the paper's, 70/15/15. It doesn't say of which files, or into which classes: we take KDDTrain+, and
# benign with the four families. Add --test KDDTest+.txt for the official test.
model: cnn-lstm-dnn

recipe:
  scaling: min-max
  # It gives no size of any layer, for its own model or for its baselines: these four are ours.
  step_features: 11
  width: 64
  units: 64
  dense: [128, 64]
  # Its attention gives one vector for each step, and it doesn't say which the dense layers take: we take their mean.
  learning_rates: {cnn-lstm-dnn: 0.001, mlp: 0.001, rnn: 0.001, cnn: 0.001}
  batch: 32
  epochs: 100             # its validation rows are there "to avoid overfitting": we keep the best epoch
