"""On test flows of the CIC sample: whether budgets are kept, confidence is calibrated, explanations are faithful,
and verdicts survive noise and evasion.

python benchmarks/explanations.py DATA
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from federated_model import CIC_SAMPLE, load, train
from tables import print_means

from fedids.detection.budgets import predictor_within
from fedids.detection.verdicts import UNKNOWN
from fedids.evaluation.assessment import assess
from fedids.evaluation.explaining.features import TOP, shapley_values
from fedids.evaluation.robustness import disturb
from fedids.flows.table import Flows
from fedids.models.model_file import TrainedModel

BUDGETS = (0.001, 0.01, 0.03)
EXPLAINED = 100


def falls(model: TrainedModel, test: Flows, seed: int) -> list[float]:
    """How far the scores of random alerts fall when their top features, or random ones, are reset to typical values."""
    predictor, typical = predictor_within(model, unknown=0), model.calibration.typical
    random = np.random.default_rng(seed)
    before = predictor(test.values)
    rows = random.choice(np.flatnonzero(before.classes > 0), EXPLAINED, replace=False)
    effects = shapley_values(model.detector, torch.from_numpy(test.values[rows]), typical).numpy()
    found = []
    for ranks in (effects, random.random(effects.shape)):
        values, chosen = test.values.copy(), np.argsort(-ranks)[:, :TOP]
        values[rows[:, None], chosen] = typical.numpy()[chosen]
        found.append(float((before.scores - predictor(values).scores)[rows].mean()))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    settings, dataset = load(data=[options.data / CIC_SAMPLE])
    budgets, robustness, errors, faithful = defaultdict(list), defaultdict(list), [], []
    for seed in range(options.seeds):
        model, division = train(settings, dataset, seed)
        test, benign = division.test, division.test.labels == 0
        for budget in BUDGETS:
            unknown = predictor_within(model, unknown=budget)(test.values).classes == UNKNOWN
            attack = predictor_within(model, unknown=0, false_positives=budget)(test.values).classes > 0
            budgets[f"{budget:g}"].append([unknown[benign].mean(), attack[benign].mean(), attack[~benign].mean()])
        errors.append([assess(predictor_within(model, unknown=0), test, 0.01)["calibration_error"]])
        faithful.append(falls(model, test, seed))
        for tried in disturb(model.detector, test):
            robustness[tried["change"]].append([tried["recall"], tried["f1"]])
    print_means("budget", ["benign called unknown", "benign called attack", "attacks caught"], budgets, ".3%")
    print_means("", ["expected calibration error"], {"test flows": errors}, ".4f")
    print_means("", ["top 5 reset", "5 random reset"], {"fall in score": faithful}, ".3f")
    print_means("change", ["recall", "F1"], robustness, ".2%")


if __name__ == "__main__":
    main()
