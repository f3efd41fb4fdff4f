# Sujatha, "A Hybrid CNN-BiLSTM Model with Self-Attention for Network Intrusion Detection".
#
#   fedids compare configs/papers/cnn-bilstm-attention.yaml --data KDDTrain+.txt --test KDDTest+.txt \
#       --model cnn-bilstm,cnn-bilstm-no-attention,cnn --baselines
#
# gives its Table 1. The recipe runs centralised, beside our federated default.
# The paper names the 22,544 rows of KDDTest+ as its test, but its confusion matrix holds 1,350, and nearly as many
# of each class. We score on all of KDDTest+. It doesn't say where its validation rows come from: we hold out 15%.
model: cnn-bilstm

# Four classes: U2R counts as R2L.
classes: [benign, dos, probe, r2l]
label_map:
  u2r: r2l
  buffer_overflow: r2l
  httptunnel: r2l
  loadmodule: r2l
  perl: r2l
  ps: r2l
  rootkit: r2l
  sqlattack: r2l
  xterm: r2l

recipe:
  scaling: min-max
  smote: {r2l: 0.07}      # it fills R2L up to 5% and U2R to 2%, and merges them: we merge first
  # It reshapes 122 inputs into "11 steps of 11 features each (plus one padding step)", and later speaks of 11 x 11,
  # which holds only 121. We keep every input: the twelfth step has the last one, and zeros.
  step_features: 11
  width: 64               # filters of size 3, then ReLU, BatchNorm and pooling by 2; we pad the convolution
  batch_norm: true
  units: 128
  dropout: 0.3            # on the LSTM's input and recurrent connections; we draw a new mask at each step
  # It gives no projections for its attention. We learn queries and values, add the result to the LSTM's states and
  # take the mean over the steps. Without attention it is that mean; the CNN alone flattens its steps.
  dense: [64]
  l2: 0.001
  learning_rates: {cnn-bilstm: 0.001, cnn-bilstm-no-attention: 0.001, cnn: 0.001}
  batch: 256
  epochs: 50
  patience: 5             # it doesn't say which epoch is kept: we keep the best
