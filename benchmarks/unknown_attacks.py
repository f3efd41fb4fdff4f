"""Attacks that training never saw: NSL-KDD's official test, and each attack of the CIC sample left out in turn.

python benchmarks/unknown_attacks.py DATA nsl-kdd|cic
"""

import argparse
import gzip
from collections import defaultdict
from pathlib import Path

import numpy as np
from federated_model import CIC_SAMPLE, load, train
from sklearn.ensemble import IsolationForest
from tables import print_means

from fedids.detection.budgets import predictor_within
from fedids.models.calibration import tails
from fedids_sim.dataset import Division

IN_ALL = 0.01


def nsl_kdd(data: Path, seeds: range, rounds: int | None) -> None:
    files = [data / "nsl-kdd" / name for name in ("KDDTrain+.txt.gz", "KDDTest+.txt.gz")]
    known, tested = ([line.split(b",")[41] for line in gzip.decompress(f.read_bytes()).splitlines()] for f in files)
    new = ~np.isin(tested, np.unique(known))
    settings, dataset = load(data=files[:1], test=files[1:], rounds=rounds)
    rows = defaultdict(list)
    for seed in seeds:
        model, division = train(settings, dataset, seed)
        attack = division.test.labels != 0
        for budget in (0, 0.001, 0.01, 0.03):
            alert = predictor_within(model, unknown=budget)(division.test.values).classes != 0
            rows[f"{budget:g}"].append([(alert == attack).mean(), alert[~attack].mean(), alert[new].mean()])
    print_means("unknown budget", ["binary accuracy", "false positives", "recall on new types"], rows)


def cic(data: Path, seeds: range, rounds: int | None) -> None:
    settings, dataset = load(data=[data / CIC_SAMPLE], rounds=rounds)
    rows, false = defaultdict(list), []
    for seed in seeds:
        forest = None
        for left_out, name in list(enumerate(dataset.flows.classes))[1:]:
            model, division = train(settings, dataset, seed, without=left_out)
            test, tail = division.test, model.calibration.odds_tail
            forest = isolation_forest(division, seed) if forest is None else forest
            spent = float(tail[1:][tails.ODDS >= 0][0] / tail[0])  # by the classifier, on the validation flows
            classes = predictor_within(model, unknown=max(IN_ALL - spent, 0))(test.values).classes
            alerts = (classes > 0, classes != 0, forest)
            rows[name].append([alert[test.labels == left_out].mean() for alert in alerts])
            false.append([alert[test.labels == 0].mean() for alert in alerts])
    summary = {"mean": [each for seeds in rows.values() for each in seeds], "false positives": false}
    print_means("left out", ["classifier alone", "with unknown", "isolation forest"], rows | summary, ".2%")


def isolation_forest(division: Division, seed: int) -> np.ndarray:
    """Its alerts on the test flows. It is trained on the logarithms of all the sites' benign flows, pooled."""

    def logarithms(values: np.ndarray) -> np.ndarray:
        values = np.nan_to_num(values, posinf=0, neginf=0)
        return np.sign(values) * np.log1p(abs(values))

    benign = np.concatenate([flows.values[flows.labels == 0] for flows in division.sites.values()])
    forest = IsolationForest(random_state=seed).fit(logarithms(benign))
    usual = forest.score_samples(logarithms(division.validation.values[division.validation.labels == 0]))
    return forest.score_samples(logarithms(division.test.values)) < np.quantile(usual, IN_ALL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("case", choices=("nsl-kdd", "cic"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, help="default: as simulate")
    options = parser.parse_args()
    (cic if options.case == "cic" else nsl_kdd)(options.data, range(options.seeds), options.rounds)


if __name__ == "__main__":
    main()
