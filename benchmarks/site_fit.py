"""Measure fitting to a site: python benchmarks/site_fit.py DATA [MODEL]

DATA holds networks. Each network's copy is calibrated on the first half of its captures, and scored on the rest.
Recall is the mean over each capture's kinds of attack that have 50 flows or more there.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedids.base.devices import choose_device
from fedids.detection.budgets import predictor_within
from fedids.detection.calibration import recalibrated
from fedids.evaluation.metrics import recall_by_kind
from fedids.flows.io.reader import read_flows
from fedids.flows.table import UNLABELLED
from fedids.models.model_file import load_model
from fedids.training.holdout import from_the_end

choose_device("cpu")
MODEL = load_model(Path(sys.argv[2] if len(sys.argv) > 2 else "starter"))


def scores(model, flows):
    flagged = predictor_within(model)(flows.values, events=flows.events).classes != 0
    return recall_by_kind(flows, flagged), flagged[flows.labels == 0].mean()


def fitted(history):
    """The model as it came, then fitted with no label at all, and with the benign flows' labels alone."""
    unlabelled = np.full_like(history.labels, UNLABELLED)
    labels = (unlabelled, np.where(history.labels == 0, history.labels, unlabelled))
    return [MODEL, *(recalibrated(MODEL, replace(history, labels=each), refit=False) for each in labels)]


def show(name, row):
    print(f"{name:8}", *(f"{recall:8.2%} {false:7.3%}" for recall, false in row), sep=" | ", flush=True)


print("Recall and false positives: as it came | fitted without labels | fitted with benign labels")
rows = []
for network in sorted(Path(sys.argv[1], "networks").iterdir()):
    flows = read_flows([network], MODEL.card.spec.reading(), purpose="evaluate")
    later = from_the_end(flows) < 0.5
    rows.append(
        [scores(model, flows.take(np.flatnonzero(later))) for model in fitted(flows.take(np.flatnonzero(~later)))]
    )
    show(network.name, rows[-1])
show("mean", np.mean(rows, 0))
