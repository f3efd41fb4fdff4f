"""`--schema own` with default settings against centralised XGBoost, on the same features and rows.

python benchmarks/own_tables.py DATA
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from tables import heading, row, side_by_side
from xgboost import XGBClassifier

import fedids
from fedids.api.flows import inputs_of
from fedids.base.progress import Bars
from fedids.flows.options import ReadOptions
from fedids.flows.table import Flows, concatenate
from fedids_sim.dataset import load_dataset
from fedids_sim.settings import SimulationSettings


def renamed_unsw(data: Path) -> tuple[pd.DataFrame, str]:
    """No name says what a column is, so `id` and the second label must be told by their values."""
    frame = pd.read_csv(data / "unsw-nb15/UNSW_NB15_training-set.csv.gz")
    names = {name: f"c{n}" for n, name in enumerate(frame.columns)}
    return frame.rename(columns=names), names["attack_cat"]


def netflow(data: Path) -> tuple[pd.DataFrame, str]:
    return pd.read_csv(data / "exporters/netflow-v2-bot-iot.csv"), "Attack"


TABLES = {"unsw-nb15": renamed_unsw, "netflow": netflow}


def as_numbers(flows: Flows) -> np.ndarray:
    """The table's own values, with one column for each word."""
    columns = [
        flows.values[:, [n]] == np.arange(len(feature.vocabulary)) if feature.vocabulary else flows.values[:, [n]]
        for n, feature in enumerate(flows.schema.features)
    ]
    numbers = np.hstack(columns, dtype=np.float32)
    return np.where(np.isinf(numbers), np.nan, numbers)


def xgboost_accuracy(frame: pd.DataFrame, options: dict, seed: int) -> float:
    settings = SimulationSettings(data=inputs_of(frame), **options)
    division = load_dataset(settings, settings.part(ReadOptions), Bars()).divide(settings.split, settings.sites, seed)
    train = concatenate(list(division.sites.values()))
    trees = XGBClassifier(random_state=seed, n_jobs=1).fit(as_numbers(train), train.labels)
    return trees.score(as_numbers(division.test), division.test.labels)


def federated_accuracy(frame: pd.DataFrame, options: dict, seed: int) -> float:
    return fedids.simulate(data=frame, seed=seed, progress=False, **options).results["runs"]["federated"]["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    given = parser.parse_args()
    heading("table", "classes", "federated GAT, %", "XGBoost, %", "difference", words=2)
    for table in given.tables:
        frame, label = TABLES[table](given.data)
        for binary in (False, True):
            options = {"schema": "own", "label": label, "binary": binary}
            ours, peer = (
                [accuracy(frame, options, seed) for seed in range(given.seeds)]
                for accuracy in (federated_accuracy, xgboost_accuracy)
            )
            row(table, "binary" if binary else "all", *side_by_side(ours, peer))


if __name__ == "__main__":
    main()
