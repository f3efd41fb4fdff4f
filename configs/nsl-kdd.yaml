# NSL-KDD, scored on its official test and, apart from that, on held-out training rows.
#   fedids data fetch nsl-kdd
#   fedids compare configs/nsl-kdd.yaml
data: data/nsl-kdd/KDDTrain+.txt
test: data/nsl-kdd/KDDTest+.txt
model: cnn-bilstm
