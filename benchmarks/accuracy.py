"""The accuracy figures in docs/measurements: default settings, 5 sites, the mean of three seeds.

python benchmarks/accuracy.py DATA [CASE...]
"""

import argparse
import statistics
from pathlib import Path

import numpy as np

from fedids.base.progress import Bars
from fedids.detection.verdicts import Predictor
from fedids.flows.options import ReadOptions
from fedids_sim.dataset import load_dataset
from fedids_sim.experiment import run_experiment
from fedids_sim.settings import SimulationSettings

CIC = {"data": "cic-ids2017/sample.csv.gz"}
NSL = {"data": "nsl-kdd/KDDTrain+.txt.gz", "test": "nsl-kdd/KDDTest+.txt.gz"}
IID = CIC | {"split": "iid", "hostile": 1}
CASES = {
    "cic": CIC,
    "cic-skewed": CIC | {"split": "dirichlet:0.1"},
    "cic-by-attack": CIC | {"split": "by-attack"},
    "cic-cnn-bilstm": CIC | {"model": "cnn-bilstm"},
    "cic-mlp": CIC | {"model": "mlp"},
    "nsl": NSL,
    "nsl-cnn-bilstm": NSL | {"model": "cnn-bilstm"},
    **{name: CIC | {"split": "dirichlet:0.1", "strategy": name} for name in ("fedavg", "fedprox", "fedadam")},
    **{name: IID | {"hostility": name} for name in ("scaled-sign-flip", "sign-flip", "label-flip")},
    **{f"{name}-{e}": data | {"epsilon": e} for name, data in (("cic", CIC), ("nsl", NSL)) for e in (1, 3)},
    **{
        f"{name}-cnn-bilstm-{e}": data | {"epsilon": e, "model": "cnn-bilstm"}
        for name, data in (("cic", CIC), ("nsl", NSL))
        for e in (1, 3)
    },
}
FIGURES = ("accuracy", "errors", "macro_f1", "attack_recall", "false_positive_rate")


def order_and_thinning(detector, flows, seed):
    """Whether verdicts depend on a flow's company: another order, none at all, or 99 benign flows to each attack."""
    random = np.random.default_rng(seed)
    predict = Predictor(detector)
    in_order = predict(flows.values).classes
    order = random.permutation(len(flows))
    alone = np.concatenate([predict(flow[None]).classes for flow in flows.values])
    benign, attacks = np.flatnonzero(flows.labels == 0), random.permutation(np.flatnonzero(flows.labels))
    caught = []
    for few in np.array_split(attacks, -(-99 * len(attacks) // len(benign))):
        thinned = random.permutation(np.concatenate([benign, few]))
        caught.extend(predict(flows.values[thinned]).classes[flows.labels[thinned] != 0] != 0)
    return {
        "agree_shuffled": np.mean(predict(flows.values[order]).classes == in_order[order]),
        "agree_alone": np.mean(alone == in_order),
        "recall_thinned": np.mean(caught),
    }


def measure(case, data, seed, compare):
    given = {key: data / value if key in ("data", "test") else value for key, value in CASES[case].items()}
    settings = SimulationSettings(**given, seed=seed)
    outcome = run_experiment(settings, Bars(), compare=compare)
    lines = {}
    for name, run in outcome.results["runs"].items():
        lines[name] = {key: run[key] for key in FIGURES}
        if "held_out" in run:
            lines[f"{name}, held-out rows"] = {key: run["held_out"][key] for key in FIGURES}
    if case in ("cic", "nsl"):
        division = load_dataset(settings, ReadOptions(), Bars()).divide(settings.split, settings.sites, seed)
        lines["company"] = order_and_thinning(outcome.model.detector, division.test, seed)
        if settings.test:
            lines["company, held-out rows"] = order_and_thinning(outcome.model.detector, division.validation, seed)
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cic-ids2017/ and nsl-kdd/")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--compare", action="store_true", help="train centralised and at each site alone too")
    arguments = parser.parse_args()
    for case in arguments.cases:
        seeds = [measure(case, arguments.data, seed, arguments.compare) for seed in range(arguments.seeds)]
        for line, metrics in seeds[0].items():
            means = (f"{key} {statistics.fmean(seed[line][key] for seed in seeds):.5g}" for key in metrics)
            each = [round(float(seed[line][next(iter(metrics))]), 5) for seed in seeds]
            print(f"{case}, {line}: {', '.join(means)}; by seed {each}", flush=True)


if __name__ == "__main__":
    main()
