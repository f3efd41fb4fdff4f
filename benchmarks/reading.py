"""Reading and validating a clean CSV, against a bare `pyarrow.csv.read_csv` of the same file.

python benchmarks/reading.py DATA
"""

import argparse
import gzip
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow.csv

from fedids.flows.reader import read_flows
from fedids.flows.reading import Reading

FILES = {
    "CIC sample": ("cic-ids2017/sample.csv.gz", 1),
    "NSL-KDD": ("nsl-kdd/KDDTrain+.txt.gz", 0),
    "UNSW-NB15": ("unsw-nb15/UNSW_NB15_training-set.csv.gz", 1),
}
"""Each file, and how many lines of header it has."""


def seconds(job: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    return time.perf_counter() - wall, time.process_time() - cpu


def compare(name: str, path: Path, repeats: int) -> None:
    bare = partial(pyarrow.csv.read_csv, path)
    ours = partial(read_flows, [path], Reading(), purpose="train")
    times = [(*seconds(bare), *seconds(ours)) for _ in range(repeats)]
    bare_wall, bare_cpu, wall, cpu = map(min, zip(*times, strict=True))
    figures = (f"{figure:.2f}" for figure in (bare_wall, wall, wall / bare_wall, cpu / bare_cpu))
    print(f"| {name} | {len(ours()):,}", *figures, sep=" | ", end=" |\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--copies", type=int, default=4, help="how many times over to write each file's rows")
    parser.add_argument("--repeats", type=int, default=7, help="the best of these is reported")
    options = parser.parse_args()
    print("| file | flows | pyarrow, s | fedids, s | ratio | ratio of CPU time |\n|---|--:|--:|--:|--:|--:|")
    for name, (file, header_lines) in FILES.items():
        lines = gzip.decompress((options.data / file).read_bytes()).splitlines(keepends=True)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "flows.csv")
            path.write_bytes(b"".join(lines[:header_lines] + lines[header_lines:] * options.copies))
            compare(name, path, options.repeats)
    compare("CIC sample, gzip", options.data / FILES["CIC sample"][0], options.repeats)


if __name__ == "__main__":
    main()
