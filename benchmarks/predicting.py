"""Prints the seconds that `model.predict` takes on a DataFrame, and those of `model.detect` on its file.

predicting.py MODEL FLOWS
"""

import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import pandas as pd

import fedids

model, path = fedids.load(sys.argv[1]), Path(sys.argv[2])
if path.suffix == ".log":
    with path.open() as file:
        names = next(line for line in file if line.startswith("#fields")).split()[1:]
    frame = pd.read_csv(path, sep="\t", comment="#", names=names, na_values="-")
else:
    frame = pd.read_csv(path)
with tempfile.TemporaryDirectory() as folder:
    jobs = lambda: model.predict(frame), lambda: model.detect([path], Path(folder, "out"), format="csv", every=True)
    turns = [[timeit.timeit(job, number=1) for job in jobs] for _ in range(5 if len(frame) > 1000 else 51)]
print(*map(statistics.median, zip(*turns, strict=True)))
