"""Writes docs/measurements/papers.md, after measuring whichever of its rows are not yet in the cache.

python benchmarks/papers.py DATA [--whole]
"""

import argparse
import sys
from pathlib import Path

from papers_claims import ACCURACY_AND_F1, BILSTM, KNN, LSTM_DNN, TABLES
from papers_page import render
from papers_rows import Row, is_measured, measure

from fedids.base.files import write_atomically
from fedids.models import MODELS

ROOT = Path(__file__).parents[1]
SHORTENED = {
    Row("cic-binary", KNN, "gat"): 30,
    **{Row(data, KNN, model): 30 for data in ("cic", "cic-binary") for model in ("gcn", "sage")},
    **{Row("nsl-kdd", BILSTM, model): 3 for model in ("cnn", "cnn-bilstm-no-attention", "cnn-bilstm")},
    **{Row("nsl-kdd", LSTM_DNN, model): 2 for model in ACCURACY_AND_F1[LSTM_DNN]},
}
"""Epochs for the recipes that together would take hours on a small CPU."""


def rows() -> list[Row]:
    found = [Row(data, "federated", model) for data in ("cic", "nsl-kdd") for model in MODELS]
    for data, paper in TABLES:
        models = [model for model in ACCURACY_AND_F1[paper] if (data, model) != ("cic", "svm")]
        found += [Row(data, paper, model) for model in models]
        found += [Row(data, "centralised", model) for model in models if model in MODELS and data != "cic-binary"]
    return [*dict.fromkeys(found), Row("cic", KNN, "gradient boosting")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cic-ids2017/ and nsl-kdd/")
    parser.add_argument("--whole", action="store_true", help="give every recipe all of its paper's epochs")
    parser.add_argument("--no-more", action="store_true", help="measure nothing, and mark missing recipes as not run")
    parser.add_argument("--cache", type=Path, default=ROOT / "runs/papers", help="empty it to measure afresh")
    parser.add_argument("--out", type=Path, default=ROOT / "docs/measurements/papers.md")
    options = parser.parse_args()
    for row in [] if options.no_more else rows():
        epochs = None if options.whole else SHORTENED.get(row)
        if not is_measured(row, options.cache, epochs):
            print(f"Measuring {row}", file=sys.stderr)
            measure(row, options.data, options.cache, epochs)
    write_atomically(options.out, render(options.cache).encode())


if __name__ == "__main__":
    main()
