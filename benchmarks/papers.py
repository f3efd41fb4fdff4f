"""Writes docs/measurements/papers.md, after measuring whichever of its rows are not yet in the cache.

python benchmarks/papers.py DATA
"""

import argparse
import sys
from pathlib import Path

from papers_claims import ACCURACY_AND_F1, KNN, TABLES
from papers_page import render
from papers_rows import Row, is_measured, measure

from fedids.base.files import write_atomically
from fedids.models import MODELS

ROOT = Path(__file__).parents[1]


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
    parser.add_argument("--no-more", action="store_true", help="measure nothing, and mark missing recipes as not run")
    parser.add_argument("--cache", type=Path, default=ROOT / "runs/papers", help="empty it to measure afresh")
    parser.add_argument("--out", type=Path, default=ROOT / "docs/measurements/papers.md")
    options = parser.parse_args()
    for row in [] if options.no_more else rows():
        if not is_measured(row, options.cache):
            print(f"Measuring {row}", file=sys.stderr)
            measure(row, options.data, options.cache)
    write_atomically(options.out, render(options.cache).encode())


if __name__ == "__main__":
    main()
