"""Attacks caught and false alarms on five real networks, with default settings, beside XGBoost and plain rules.

python benchmarks/networks.py DATA [CASE...]

Recall is the mean over each capture's kinds of attack that have 50 flows or more. False alarms are the share of a
network's benign flows that are flagged. Both are then averaged over the networks and the seeds.
"""

import argparse
import gzip
import re
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from tables import heading, row
from xgboost import XGBClassifier

import fedids
from fedids.detection.verdicts import predict
from fedids.evaluation.metrics import recall_by_kind
from fedids.flows.behaviour.schema import COLUMNS
from fedids.flows.generated.examples import examples_among, generated_examples
from fedids.flows.io.reader import read_flows
from fedids.flows.options import ReadOptions
from fedids.models.model_file import HELD_OUT
from fedids.tasks.behaviour import DOUBT
from fedids.training.holdout import from_the_end
from fedids_sim.starter import make_starter

NETWORKS = ("campus", "home", "iot", "office", "server")


def read(folder, **options):
    return read_flows([folder], ReadOptions(**options), purpose="evaluate")


def scored(flows, flagged):
    return recall_by_kind(flows, flagged), flagged[flows.labels == 0].mean()


def scored_model(model, flows):
    return scored(flows, predict(model.trained.detector, flows.values).classes != 0)


def pair(metrics):
    return metrics["recall_by_kind"], metrics["false_positive_rate"]


def federate(folders, seed, **options):
    return fedids.simulate(data=list(folders), split="by-network", seed=seed, progress=False, **options).model


def others(folders, name):
    return [folder for folder in folders if folder.name != name]


# Each case yields a row's title, a network, and that network's recall and false alarms.


def starter(folders, seed):
    for folder in folders:
        yield "`starter`", folder.name, scored_model(fedids.load("starter"), read(folder))


def federation(folders, seed):
    results = fedids.compare(data=folders, split="by-network", seed=seed, progress=False).results
    for name in NETWORKS:
        yield "Left out of the federation", name, pair(results["left_out"]["networks"][name]["federated"])
        for run in ("federated", "alone", "starter"):
            yield f"A member's later traffic: {run}", name, pair(results["runs"][run]["by_site"][name])


def unlabelled(folders, seed):
    for folder in folders:
        with tempfile.TemporaryDirectory() as blank:
            for file in folder.iterdir():
                text = re.sub(r"(?m)^([^#].*\t)[^\t\n]+$", r"\1-", gzip.decompress(file.read_bytes()).decode())
                Path(blank, file.stem).write_text(text)
            model = federate([*others(folders, folder.name), Path(blank)], seed, assume_benign=True)
            everything = read(Path(blank), assume_benign=True)
        flows, later = read(folder), everything.rows[from_the_end(everything) < HELD_OUT]
        held_out = flows.take(np.flatnonzero(np.isin(flows.rows, later)))
        yield "A member's later traffic, with its labels withheld", folder.name, scored_model(model, held_out)


def private(folders, seed):
    model = federate(folders, seed, epsilon=3, init="starter")
    for folder in folders:
        yield "ε=3, from `starter`", folder.name, scored_model(model, read(folder, daily_history=True))


def _left_out_as(model, folders, seed):
    """From a starter of its own, made by the same script, and with the gat's settings."""
    with tempfile.TemporaryDirectory() as place:
        (first := Path(place, "first.safetensors")).write_bytes(make_starter(model=model, seed=seed).to_bytes())
        for folder in folders:
            trained = federate(others(folders, folder.name), seed, init=first, rounds=100, learning_rate=0.003)
            yield f"Left out: `{model}`", folder.name, scored_model(trained, read(folder))


def mlp(folders, seed):
    return _left_out_as("mlp", folders, seed)


def cnn_bilstm(folders, seed):
    return _left_out_as("cnn-bilstm", folders, seed)


def xgboost(folders, seed):
    """Centralised, on the same features and the same share of each capture, with generated behaviour and without."""
    networks = {folder.name: read(folder) for folder in folders}
    real = {name: flows.take(np.flatnonzero(from_the_end(flows) >= 2 * HELD_OUT)) for name, flows in networks.items()}
    among = {name: examples_among(flows.events[flows.labels == 0], seed) for name, flows in real.items()}
    generated = generated_examples(2000, seed)
    for name, flows in networks.items():
        own = [real[other] for other in real if other != name]
        mixed = [*own, *(among[other] for other in real if other != name), generated]
        for title, parts in (("real flows alone", own), ("with our generated behaviour", mixed)):
            values, labels = np.vstack([part.values for part in parts]), np.hstack([part.labels for part in parts])
            trees = XGBClassifier(n_estimators=200, subsample=0.8, random_state=seed).fit(values, labels > 0)
            flagged = trees.predict(flows.values, output_margin=True) > DOUBT
            yield f"Left out: XGBoost, {title}", name, scored(flows, flagged)


def rules(folders, seed):
    """Counts of failures as in Zeek's scan script, of logins as in its SSH script, and regularity as in RITA."""
    for folder in folders:
        flows = read(folder)
        x = {name: flows.values[:, column] for name, column in COLUMNS.items()}
        is_tcp, is_login = x["protocol"] == 0, np.isin(flows.events["port"], (21, 22, 23, 3389))
        many_failed = (x["target_failed_channels_hour"] >= 15) | (x["port_failed_channels_hour"] >= 25)
        stranger = (x["source_failed_day"] == 1) & (x["source_is_private"] == 0)
        scan = (x["failed"] == 1) & (many_failed | stranger)
        guessing = is_login & (x["channel_flows_hour"] >= 20)
        flood = is_tcp & (x["channel_flows_minute"] >= 100)
        retrying = is_tcp & (x["channel_failed_hour"] > 0.5) & (x["channel_flows_hour"] >= 20)
        regular = is_tcp & (x["channel_visits"] >= 20) & (x["channel_period_spread"] < 0.3)
        beacon = (regular | retrying) & (x["target_scope"] == 0)
        yield "Threshold rules", folder.name, scored(flows, scan | guessing | flood | beacon)


CASES = {case.__name__: case for case in (starter, federation, unlabelled, private, mlp, cnn_bilstm, xgboost, rules)}


def cell(pairs):
    recall, false_alarms = 100 * np.mean(pairs, 0)
    return f"{recall:.1f} / {false_alarms:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    folders = [given.data / "networks" / name for name in NETWORKS]
    heading("Recall / false alarms, %", "Mean", *NETWORKS)
    for case in given.cases or CASES:
        rows = defaultdict(lambda: defaultdict(list))
        for seed in range(1 if case in ("starter", "rules") else given.seeds):
            for title, network, figures in CASES[case](folders, seed):
                rows[title][network].append(figures)
        for title, networks in rows.items():
            mean = cell([figures for each in networks.values() for figures in each])
            row(title, mean, *(cell(networks[name]) for name in NETWORKS))


if __name__ == "__main__":
    main()
