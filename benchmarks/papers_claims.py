"""What the three papers report, in percent. Each paper goes by the name of its file in configs/papers."""

KNN, BILSTM, LSTM_DNN = "knn-flow-graphs", "cnn-bilstm-attention", "cnn-lstm-dnn"
TABLES = (("cic-binary", KNN), ("cic", KNN), ("nsl-kdd", BILSTM), ("nsl-kdd", LSTM_DNN))

ACCURACY_AND_F1 = {
    KNN: {
        "random forest": (99.7, 99.0),
        "svm": (98.1, 97.2),
        "gcn": (98.9, 98.2),
        "sage": (99.1, 98.6),
        "gat": (99.3, 99.0),
    },
    BILSTM: {
        "logistic regression": (78.4, 76.9),
        "svm": (82.1, 80.5),
        "random forest": (85.6, 84.1),
        "gradient boosting": (88.2, 87.0),
        "cnn": (89.3, 88.0),
        "cnn-bilstm-no-attention": (92.1, 90.9),
        "cnn-bilstm": (94.7, 93.8),
    },
    # Its text gives the figures of its own model only.
    LSTM_DNN: {"mlp": None, "rnn": None, "cnn": None, "cnn-lstm-dnn": (87.5, 87.5)},
}

KNN_CLASSES = ("ddos", "portscan", "dos-hulk", "ssh-patator", "heartbleed", "web-attack")
KNN_CLASS_F1 = {
    "random forest": (99.5, 99.1, 98.4, 82.1, 74.3, 78.6),
    "gcn": (99.2, 98.7, 98.0, 85.4, 79.1, 82.3),
    "sage": (99.4, 99.0, 98.3, 87.2, 81.6, 84.1),
    "gat": (99.6, 99.3, 98.6, 89.7, 84.9, 86.5),
}
