"""Measure attack graphs: python benchmarks/attack_graphs.py DATA [CASE...]

DATA holds mulval/three-hosts and cic-ids2017/sample.csv.gz. Figures are means over three seeds.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np

from fedids.base.progress import Bars
from fedids.flows.io.reader import read_flows
from fedids.flows.options import ReadOptions
from fedids.flows.times import Clock
from fedids.tasks.attack_graphs.addresses import read_hosts
from fedids.tasks.attack_graphs.mulval import read_graph
from fedids.tasks.attack_graphs.tracing import trace
from fedids.tasks.nodes.traffic import TrafficReader
from fedids_sim.attack_graphs.dataset import divide_flows
from fedids_sim.attack_graphs.experiment import run_experiment
from fedids_sim.nodes.settings import AttackGraphSettings

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests/attack_graphs"))
from networks import background, burst, write_flows  # noqa: E402

DATA = Path(sys.argv[1])
GRAPH, FLOWS = DATA / "mulval/three-hosts", DATA / "cic-ids2017/sample.csv.gz"
RECIPE = ROOT / "configs/papers/attack-graphs.yaml"
SEEDS, SCRIPTS, SITES = range(3), 30, 5
MODELS = ("gat", "gcn", "gcn-ew", "nn")
HOSTS = {"webServer": "10.0.0.1", "fileServer": "10.0.0.2", "workStation": "10.0.0.3"}


def measure(title, config=None, **options):
    began = time.process_time()
    outcomes = [
        run_experiment([GRAPH], AttackGraphSettings.load(config, options | {"seed": seed}), Bars()) for seed in SEEDS
    ]
    runs = [each.results["runs"] | {"noisy": each.results["noise"][1]} for each in outcomes]
    print(f"{title} ({(time.process_time() - began) / len(SEEDS):.0f} CPU s a seed)")
    for name in runs[0]:
        keys = ("precision", "recall", "f1", "macro_f1", "auc", "false_positive_rate", "accuracy")
        print(f"  {name:14}", *(f"{key} {fmean(run[name][key] or 0 for run in runs):.4f}" for key in keys), flush=True)
    return [each.model.detector for each in outcomes]


def pooled(folder):
    """The default data set, and then the federated models on scripts made of their own test flows."""
    flows = read_flows([FLOWS], ReadOptions(), purpose="train")
    (folder / "hosts.yaml").write_text("".join(f"{name}: {address}\n" for name, address in HOSTS.items()))
    graph, hosts, addresses = read_graph(GRAPH), read_hosts(folder / "hosts.yaml"), list(HOSTS.values())
    for seed, detector in zip(SEEDS, measure("CIC, pooled, gat", data=FLOWS, sites=SITES), strict=True):

        def named(staged, detector=detector):
            reader = TrafficReader([write_flows(folder / "flows.csv", staged)], ReadOptions(), Clock("UTC"))
            return [each.host for each in trace(detector, graph, reader, hosts, 60).hosts]

        test, random = flows.take(divide_flows(flows, SITES, seed)[-1]), np.random.default_rng(seed)
        benign, attacks, right = test.values[test.labels == 0], test.labels[test.labels != 0], 0
        for _ in range(SCRIPTS):
            staged = background(random.choice(benign, 900, replace=False), addresses, 900, random)
            for step, ends in enumerate(zip(["203.0.113.9", *addresses], addresses, strict=False)):
                attack = random.choice(test.values[test.labels == random.choice(attacks)], 10)
                staged += burst(attack, *ends, start=120 + 240 * step + random.uniform(0, 60))
            right += named(staged) == list(HOSTS)
        alarms = {rate: named(background(benign, addresses, 20 * len(benign) / rate, random)) for rate in (5, 50, 500)}
        print(f"  seed {seed}: {right} of {SCRIPTS} intrusions named in order; on {len(benign):,} benign flows,")
        print(f"    by flows a host a minute, the hosts named are {alarms}", flush=True)


def single(folder):
    for model in MODELS:
        measure(f"CIC, one flow a privilege, {model}", data=FLOWS, model=model, pooled=False)


def synthetic(folder):
    measure("Synthetic, gat")


def recipe(folder):
    measure("CIC, the paper's recipe, gat", RECIPE, data=FLOWS)
    measure("Synthetic, the paper's recipe, gat", RECIPE)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (pooled, single, synthetic, recipe)}
    for name in sys.argv[2:] or cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](Path(folder))
