"""`hosts rank`: the most suspicious hosts of each period, with the flows that speak against them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from fedids.flows.io.safe_csv import write_csv
from fedids.tasks.hosts.evidence import Odds, host_odds
from fedids.tasks.hosts.flow_scores import scored_flows
from fedids.tasks.hosts.periods import Period, host_graph, sliding_batches
from fedids.tasks.hosts.ranker import Ranker
from fedids.tasks.nodes.detector import SUSPICIOUS
from fedids.tasks.nodes.snapshots import Indices, Snapshot, join
from fedids.tasks.nodes.traffic import Records, Traffic, TrafficReader

_EXAMPLES = 3


@dataclass(frozen=True)
class Suspect:
    """A host in one period. `sent`, `received`, `peers` and `ports` are of its suspicious flows."""

    start: str
    end: str
    rank: int
    host: str
    score: float
    flows: int
    sent: int
    received: int
    peers: list[str]
    ports: list[int]
    rows: list[int]
    """Its most suspicious flows, by their place in the input."""


@dataclass(frozen=True)
class Ranking:
    """Of a few consecutive periods."""

    suspects: list[Suspect]
    """The first hosts of each period, in order of time and then of score."""
    periods: Counter[str]
    """In how many periods each host was suspicious, whether or not it was among the first."""


def rank_hosts(ranker: Ranker, reader: TrafficReader, top: int) -> Iterator[Ranking]:
    """In order of time, with up to `top` suspects for each period. The first comes once all the input is read."""
    for records, periods in sliding_batches(scored_flows(ranker, reader), ranker.period):
        yield _rank(ranker, reader, records, periods, top)


def _rank(ranker: Ranker, reader: TrafficReader, records: Records, periods: list[Period], top: int) -> Ranking:
    """The periods' graphs are scored as one, in which a node is a host in a period."""
    traffic, addresses = Traffic.of(records), reader.addresses
    present, graphs = zip(*(host_graph(traffic, period) for period in periods), strict=True)
    hosts, graph = np.concatenate(present), join(graphs)
    ends = (graph.members[1] // 2).reshape(-1, 2)
    odds = _odds(ranker, records, graph, ends)
    scores = torch.from_numpy(odds).sigmoid().numpy()
    volumes = np.bincount(ends[_counted_once(ends)])
    suspicious = records["chances"][graph.flows] >= SUSPICIOUS
    flagged, bounds = _flows_by_node(graph.flows[suspicious], ends[suspicious], len(hosts))

    suspects = []
    for period, (first, last) in zip(periods, pairwise(np.cumsum([0, *map(len, present)])), strict=True):
        start, end = reader.when(period.start), reader.when(period.start + period.seconds)
        for rank, node in enumerate((first + np.argsort(-odds[first:last], kind="stable")[:top]).tolist(), 1):
            host, own = int(hosts[node]), flagged[bounds[node] : bounds[node + 1]]
            evidence = _evidence(records.take(own), host, addresses) if len(own) else (0, 0, [], [], [])
            suspects.append(
                Suspect(start, end, rank, addresses[host], float(scores[node]), int(volumes[node]), *evidence)
            )
    return Ranking(suspects, Counter(addresses[host] for host in hosts[scores >= SUSPICIOUS].tolist()))


@torch.no_grad()
def _odds(ranker: Ranker, records: Records, graph: Snapshot, ends: Indices) -> Odds:
    learned = None
    if ranker.graph:
        additions = torch.from_numpy(records["additions"][graph.flows])
        learned = ranker.graph.predict_nodes(additions, graph).double().numpy()
    if ranker.behaviour:
        return host_odds(records["scores"][graph.flows], records["flagged"][graph.flows], ends, learned)
    assert learned is not None
    return learned


def _counted_once(ends: Indices) -> NDArray[np.bool_]:
    """Both ends of each flow, but one of a flow from a host to itself."""
    return np.stack([np.ones(len(ends), bool), ends[:, 0] != ends[:, 1]], 1)


def _flows_by_node(flows: Indices, ends: Indices, nodes: int) -> tuple[Indices, Indices]:
    """The flows to and from each node in turn, and where each node's begin."""
    places, sides = np.nonzero(_counted_once(ends))
    owners = ends[places, sides]
    order = np.argsort(owners, kind="stable")
    return flows[places[order]], np.searchsorted(owners[order], np.arange(nodes + 1))


def _evidence(flagged: Records, host: int, addresses: list[str]) -> tuple[int, int, list[str], list[int], list[int]]:
    """A suspect's `sent`, `received`, `peers`, `ports` and `rows`."""
    is_sent = flagged["sources"] == host
    sent, peers = np.count_nonzero(is_sent), np.where(is_sent, flagged["targets"], flagged["sources"])
    return (
        int(sent),
        int(len(flagged) - sent),
        [addresses[peer] for peer in _commonest(peers)],
        _commonest(flagged["ports"][flagged["ports"] >= 0]),
        flagged["rows"][np.argsort(-flagged["chances"], kind="stable")[:_EXAMPLES]].tolist(),
    )


def _commonest(numbers: Indices) -> list[int]:
    return [number for number, _ in Counter(numbers.tolist()).most_common(_EXAMPLES)]


def worst_periods(rankings: Iterable[Ranking]) -> list[tuple[Suspect, int]]:
    """Each host once, in the period of its highest score, with the number of periods in which it was suspicious."""
    worst, periods = dict[str, Suspect](), Counter[str]()
    for ranking in rankings:
        periods.update(ranking.periods)
        for suspect in ranking.suspects:
            if suspect.host not in worst or suspect.score > worst[suspect.host].score:
                worst[suspect.host] = suspect
    return [(each, periods[each.host]) for each in sorted(worst.values(), key=lambda each: -each.score)]


def write_suspects(rankings: Iterable[Ranking], file: BinaryIO) -> None:
    """CSV with a line for each suspect. The items of a list are parted by spaces."""
    for n, ranking in enumerate(rankings):
        lines = [
            {name: " ".join(map(str, cell)) if isinstance(cell, list) else cell for name, cell in vars(each).items()}
            for each in ranking.suspects
        ]
        write_csv(pa.Table.from_pylist(lines), file, first=n == 0)
