"""Binary accuracy of the federated GAT against a centralised random forest, on the same features and rows.

python benchmarks/forest.py DATA
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from processes import FEDIDS
from sklearn.ensemble import RandomForestClassifier
from tables import heading, row, side_by_side

from fedids.base.progress import Bars
from fedids.flows.options import ReadOptions
from fedids.flows.table import concatenate
from fedids_sim.dataset import load_dataset
from fedids_sim.settings import SimulationSettings

CASES = {"basic": "cic-ids2017/sample.csv.gz", "unsw-nb15": "unsw-nb15"}


def forest_accuracy(path: Path, schema: str, seed: int) -> float:
    settings = SimulationSettings(data=(path,))
    dataset = load_dataset(settings, ReadOptions(schema=schema, binary=True), Bars())
    division = dataset.divide(settings.split, settings.sites, seed)
    train = concatenate(list(division.sites.values()))
    forest = RandomForestClassifier(random_state=seed).fit(train.values, train.labels)
    return forest.score(division.test.values, division.test.labels)


def federated_accuracy(path: Path, schema: str, seed: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        options = ["--data", path, "--schema", schema, "--binary", "--seed", str(seed), "--out", out]
        command = [FEDIDS, "simulate", *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(out, "results.json").read_text())["runs"]["federated"]["binary_accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--schemas", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    heading("schema", "federated GAT, %", "random forest, %", "difference")
    for schema in options.schemas:
        name = CASES[schema]
        ours, peer = (
            [accuracy(options.data / name, schema, seed) for seed in range(options.seeds)]
            for accuracy in (federated_accuracy, forest_accuracy)
        )
        row(schema, *side_by_side(ours, peer))


if __name__ == "__main__":
    main()
