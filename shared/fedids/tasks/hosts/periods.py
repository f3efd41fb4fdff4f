"""Host graphs over sliding periods: hosts are nodes, and two that exchanged a flow share an edge."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fedids.flows.arrays import joined_records
from fedids.tasks.nodes.snapshots import Indices, Snapshot
from fedids.tasks.nodes.traffic import Records, Traffic, by_first_appearance


@dataclass(frozen=True)
class Period:
    start: float
    seconds: float
    flows: Indices


def sliding_periods(traffic: Traffic, seconds: float, flows: Indices | None = None) -> Iterator[Period]:
    """Each period that holds one of `flows`. They start every half period, so each flow is in two."""
    flows = np.arange(len(traffic.times)) if flows is None else flows
    halves = (traffic.times[flows] // (seconds / 2)).astype(np.int64)
    for half in np.union1d(halves - 1, halves).tolist():
        first, last = np.searchsorted(halves, [half, half + 2])
        yield Period(half * seconds / 2, seconds, flows[first:last])


def sliding_batches(batches: Iterable[Records], seconds: float) -> Iterator[tuple[Records, list[Period]]]:
    """The same periods, a few at a time, from batches that are in order of time and hold whole halves of periods."""
    last_half = None
    for batch in batches:
        records = batch if last_half is None else joined_records([last_half, batch])
        *complete, unfinished = sliding_periods(Traffic.of(records), seconds)
        yield records, complete if last_half is None else complete[1:]
        last_half = records.take(unfinished.flows)
    if last_half is not None:
        yield last_half, list(sliding_periods(Traffic.of(last_half), seconds))[1:]


def host_graph(traffic: Traffic, period: Period) -> tuple[Indices, Snapshot]:
    """The period's hosts, as `traffic` numbers them, and its graph.

    A host reads two pools: the flows that it sent, and those that it received. An edge weighs 1 / (1 + e^-t), where
    t is the time of the last flow between its hosts, and runs from -2 at the period's start to 2 at its end.
    """
    flows = period.flows
    hosts, ends = by_first_appearance(np.stack([traffic.sources[flows], traffic.targets[flows]], 1))
    between = ends[:, 0] != ends[:, 1]
    pairs, which = np.unique(ends.min(1)[between] * len(hosts) + ends.max(1)[between], return_inverse=True)
    latest = np.zeros(len(pairs))
    np.maximum.at(latest, which, (traffic.times[flows][between] - period.start) / period.seconds)
    edges = np.stack(np.divmod(pairs, len(hosts)))
    return hosts, Snapshot(
        flows=flows,
        members=np.stack([np.arange(len(flows)).repeat(2), (2 * ends + [0, 1]).ravel()]),
        pools=2 * len(hosts),
        reads=np.arange(2 * len(hosts)).reshape(-1, 2),
        words=np.zeros((len(hosts), 0), np.float32),
        edges=np.concatenate([edges, edges[::-1]], 1),
        weights=np.tile(1 / (1 + np.exp(2 - 4 * latest)), 2).astype(np.float32),
        judged=np.arange(len(hosts)),
    )
