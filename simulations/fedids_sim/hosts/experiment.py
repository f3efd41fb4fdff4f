"""`hosts train`: fit a GNN on host graphs, and see whom it ranks first in held-out periods."""

import time
from statistics import fmean

import numpy as np
import pyarrow as pa

from fedids.base.errors import UserError
from fedids.base.progress import Bars
from fedids.flows.options import ReadOptions
from fedids.flows.times import Clock
from fedids.reports.predictions import named
from fedids.reports.results import Outcome
from fedids.tasks.hosts.periods import Period, host_graph
from fedids.tasks.nodes.detector import NodeDetector, NodeSpec
from fedids.tasks.nodes.settings import NodeArchitecture
from fedids.tasks.nodes.snapshots import Snapshot
from fedids_sim.hosts.dataset import choose_period, divide, examples, normal_volume, thin
from fedids_sim.hosts.results import HostData, HostResults, HostRuns
from fedids_sim.hosts.traffic import LabelledTraffic, read_traffic
from fedids_sim.nodes.federation import federate_nodes
from fedids_sim.nodes.outcome import header_of, trained_model
from fedids_sim.nodes.scoring import Labels, Scores, label_nodes, node_metrics, node_predictions, score_nodes
from fedids_sim.nodes.settings import HostSettings


def run_experiment(settings: HostSettings, bars: Bars) -> Outcome[HostResults]:
    settings.training()
    if not settings.data:
        raise UserError("Name labelled flows with addresses and times to train on; `fedids data synth` makes some.")
    if settings.plain:
        raise UserError("plain is a setting of attack graphs: leave it out.")
    clock = Clock(settings.timezone, settings.time_format)
    traffic = read_traffic(settings.data, settings.part(ReadOptions), clock)
    seconds, random = settings.period or choose_period(traffic), np.random.default_rng(settings.seed)
    train, validation, test = divide(traffic, seconds, random)
    began = time.perf_counter()
    detector = fit(traffic, train, settings, bars)
    took, volume = round(time.perf_counter() - began, 1), normal_volume(traffic, train)
    thinned = [thin(traffic, period, volume, random) for period in test]
    runs = _compare(detector, traffic, thinned, test)
    runs["centralised"]["seconds"] = took
    runs["centralised"]["validation"] = compare(detector, traffic, validation, volume, random)
    attacks = traffic.flows.labels != 0
    attackers = np.unique(traffic.sources[attacks], return_counts=True)[1]
    data: HostData = {
        "synthetic": traffic.flows.synthetic,
        "files": list(traffic.flows.files),
        "flows": len(attacks),
        "hosts": len(traffic.addresses),
        "attackers": len(attackers),
        "busiest_attacker_share": float(attackers.max() / attackers.sum()),
        "period": seconds,
        "normal_volume": volume,
        "train": len(train),
        "validation": len(validation),
        "test": len(test),
        "test_with_attack": sum(bool(attacks[period.flows].any()) for period in test),
    }
    results: HostResults = {**header_of(detector, settings), "data": data, "runs": runs}
    return Outcome(trained_model(detector, data), results, _predictions(detector, traffic, thinned))


def fit(traffic: LabelledTraffic, periods: list[Period], settings: HostSettings, bars: Bars) -> NodeDetector:
    spec = NodeSpec(
        kind="hosts",
        schema_name=traffic.flows.schema.name,
        architecture=settings.part(NodeArchitecture),
        period=periods[0].seconds,
        with_starter=True,
    )
    partitions = {"all sites": examples(traffic, periods, np.random.default_rng([settings.seed, 1]))}
    return federate_nodes(spec, traffic.flows, partitions, settings, bars.add("Training"))


def compare(
    detector: NodeDetector, traffic: LabelledTraffic, periods: list[Period], volume: int, random: np.random.Generator
) -> HostRuns:
    """The model beside ranking by flow count and by chance, with attacks thinned to `volume` and as they were."""
    return _compare(detector, traffic, [thin(traffic, period, volume, random) for period in periods], periods)


def _compare(detector: NodeDetector, traffic: LabelledTraffic, thinned: list[Period], whole: list[Period]) -> HostRuns:
    labels, scores, (model, count, chance) = _rank(detector, traffic, thinned)
    _, _, (whole_model, whole_count, whole_chance) = _rank(detector, traffic, whole)
    return {
        "centralised": {"first": model, "first_unthinned": whole_model, **node_metrics(labels, scores)},
        "flow count": {"first": count, "first_unthinned": whole_count},
        "chance": {"first": chance, "first_unthinned": whole_chance},
    }


def _rank(
    detector: NodeDetector, traffic: LabelledTraffic, periods: list[Period]
) -> tuple[Labels, Scores, list[float]]:
    """The hosts' labels and scores, and `_first` when they are ranked by score, by flow count and by chance."""
    graphs = [host_graph(traffic, period)[1] for period in periods]
    labels, scores = label_nodes(traffic.flows, graphs), score_nodes(detector, traffic.flows, graphs)
    counts = np.concatenate([np.bincount(graph.members[1] // 2) for graph in graphs]).astype(np.float64)
    return labels, scores, [_first(graphs, labels, ranking) for ranking in (scores, counts, np.zeros(len(labels)))]


def _predictions(detector: NodeDetector, traffic: LabelledTraffic, periods: list[Period]) -> pa.Table:
    hosts, graphs = zip(*(host_graph(traffic, period) for period in periods), strict=True)
    starts = [traffic.when(period.start) for period in periods]
    nodes = {
        "period": named(np.arange(len(periods)).repeat([len(each) for each in hosts]), starts),
        "host": named(np.concatenate(hosts), [str(address) for address in traffic.addresses]),
    }
    return node_predictions(nodes, label_nodes(traffic.flows, graphs), score_nodes(detector, traffic.flows, graphs))


def _first(graphs: list[Snapshot], labels: Labels, scores: Scores) -> float:
    """The share of periods with an attack in which an attacker or a victim is first. A tie is shared out."""
    ends = np.cumsum([len(graph.judged) for graph in graphs])[:-1]
    periods = zip(np.split(labels, ends), np.split(scores, ends), strict=True)
    return fmean(involved[own == own.max()].mean() for involved, own in periods if involved.any())
