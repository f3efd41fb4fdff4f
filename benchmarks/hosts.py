"""Measure host graphs: python benchmarks/hosts.py DATA [CASE...]

DATA holds cic-ids2017-corrected. Figures are means over three seeds.
"""

import sys
import time
from pathlib import Path
from statistics import fmean

import numpy as np

from fedids.base.progress import Bars
from fedids.flows.options import ReadOptions
from fedids.flows.times import Clock
from fedids.tasks.hosts.periods import sliding_periods
from fedids_sim.hosts.dataset import normal_volume
from fedids_sim.hosts.experiment import compare, fit, run_experiment
from fedids_sim.hosts.traffic import read_traffic
from fedids_sim.nodes.settings import HostSettings

FLOWS = Path(sys.argv[1], "cic-ids2017-corrected")
SEEDS = range(3)


def show(title, runs):
    print(title)
    for name, first in runs[0].items():
        keys = [key for key in ("first", "first_unthinned", "f1", "false_positive_rate", "seconds") if key in first]
        print(f"  {name:12}", *(f"{key} {fmean(run[name][key] for run in runs):.4f}" for key in keys), flush=True)


def blocks():
    """What `hosts train` reports, for the default model and for one without the graph."""
    for options in ({}, {"model": "nn"}):
        began = time.process_time()
        results = [run_experiment(HostSettings(data=FLOWS, seed=seed, **options), Bars()).results for seed in SEEDS]
        took, periods = (
            (time.process_time() - began) / len(SEEDS),
            [each["data"]["test_with_attack"] for each in results],
        )
        title = f"{results[0]['settings']['model']}: {periods} periods with an attack, {took:.0f} CPU s a seed"
        show(title, [each["runs"] for each in results])


def last_day():
    """Train on the earlier days. The last has kinds of attack and attackers that they lack."""
    traffic = read_traffic([FLOWS], ReadOptions(), Clock("UTC"))
    is_last = traffic.times // 86_400 == traffic.times[-1] // 86_400
    train, test = (list(sliding_periods(traffic, 300, np.flatnonzero(part))) for part in (~is_last, is_last))
    volume = normal_volume(traffic, train)
    detectors = [fit(traffic, train, HostSettings(seed=seed), Bars()) for seed in SEEDS]
    show(
        "The last day",
        [compare(each, traffic, test, volume, np.random.default_rng(n)) for n, each in enumerate(detectors)],
    )


if __name__ == "__main__":
    cases = {case.__name__: case for case in (blocks, last_day)}
    for name in sys.argv[2:] or cases:
        cases[name]()
