"""Time and peak memory of whole commands, each beside a peer in the same run.

python benchmarks/whole_commands.py CIC.csv.gz
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FEDIDS = Path(sys.executable).with_name("fedids")
FOREST = """
import sys, numpy, pandas
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
table = pandas.read_csv(sys.argv[1]).replace([numpy.inf, numpy.nan], 0)
x, held_out, y, truth = train_test_split(table.iloc[:, :-1], table.iloc[:, -1], train_size=0.7, random_state=0)
RandomForestClassifier(100, max_depth=20, class_weight="balanced", n_jobs=-1).fit(x, y).score(held_out, truth)
"""


def measure(*command, times=1):
    """The shortest run's seconds, and its peak megabytes."""
    runs = []
    for _ in range(times):
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        runs.append((time.perf_counter() - began, usage.ru_maxrss / 1024))
    return min(runs)


def report(name, own, peer_name, peer):
    print(f"{name:26} {own[0]:6.2f} s {own[1]:5.0f} MB  {own[0] / peer[0]:5.1f} times {peer_name} ({peer[0]:.2f} s)")


if __name__ == "__main__":
    bare = measure(sys.executable, "-c", "import typer", times=5)
    report("--help", measure(FEDIDS, "--help", times=5), "importing typer", bare)
    forest = measure(sys.executable, "-c", FOREST, sys.argv[1])
    with tempfile.TemporaryDirectory() as out:
        for name, arguments in {
            "simulate": ["simulate", "--data", sys.argv[1]],
            "simulate --epsilon 3": ["simulate", "--data", sys.argv[1], "--epsilon", "3"],
            "compare (the demo)": ["compare"],
        }.items():
            report(name, measure(FEDIDS, *arguments, "--out", out), "a centralised random forest", forest)
