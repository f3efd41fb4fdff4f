"""Following flows period by period, to learn which privileges they show to be held.

Each pool is scored twice: on the period's own flows, which finds a burst on a busy host, and on sums that are carried
from period to period and fade, which finds a slow attack. A privilege that was once probably held stays so: an
intruder who falls silent has not left.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedids.tasks.attack_graphs.graph import AttackGraph
from fedids.tasks.attack_graphs.pools import Pools
from fedids.tasks.nodes.detector import SUSPICIOUS, NodeDetector
from fedids.tasks.nodes.pooling import ALLOWANCE, add_up
from fedids.tasks.nodes.snapshots import Indices
from fedids.tasks.nodes.traffic import Records, Traffic

HELD = 0.9
"""The probability from which a privilege counts as held. Above one half, as every period is a chance to be wrong."""
HALF_LIFE = 10
"""Periods after which carried evidence counts half."""
FEWEST = 2.4
"""The count of suspicious flows, as the pooling measures it, that puts a privilege in question. It takes three flows,
since ordinary traffic holds a stray one now and then. Words and neighbours alone never do."""
_SETTLED = 0.999
_BURST = 3
_DEVIATIONS = 5


@dataclass
class Sighting:
    probability: float
    since: float
    """The time of the flow that made the case."""


def sightings(
    detector: NodeDetector,
    graph: AttackGraph,
    words: NDArray[np.float32],
    pools: Pools,
    batches: Iterable[Records],
    seconds: float,
) -> dict[int, Sighting]:
    """The privileges that are probably held. `batches` are `Watch.scored` flows in order of time, in whole periods."""
    held: dict[int, Sighting] = {}
    unsettled: defaultdict[int, set[int]] = defaultdict(set)
    for node in pools.watched.tolist():
        unsettled[int(pools.of_node[node])].add(node)
    carried, last = torch.zeros(()), -math.inf
    for now, sums, pool, times in _periods(pools, batches, seconds):
        carried, last = carried * 0.5 ** ((now - last) / HALF_LIFE) + sums, now
        if not len(pool):
            continue
        unusual = _is_unusual(detector, sums.numpy()[pool]) | _is_unusual(detector, carried.numpy()[pool])
        asked = sorted(node for each in set(pool[unusual].tolist()) for node in unsettled[each])
        if not asked:
            continue
        for node, chance in zip(asked, _predict(detector, graph, words, pools, asked, sums, carried), strict=True):
            if node in held:
                held[node].probability = max(held[node].probability, chance)
            elif chance >= HELD:
                held[node] = Sighting(chance, float(times[pool == pools.of_node[node]][:_BURST][-1]))
            if chance >= _SETTLED:
                unsettled[int(pools.of_node[node])].remove(node)
    return held


def _periods(
    pools: Pools, batches: Iterable[Records], seconds: float
) -> Iterator[tuple[int, Tensor, Indices, NDArray[np.float64]]]:
    """Each period's number and its pools' sums, and the pool and time of each suspicious flow in a pool."""
    for records in batches:
        traffic, additions = Traffic.of(records), torch.from_numpy(records["additions"].copy())
        members = pools.members(traffic.sources, traffic.targets, traffic.protocols, traffic.ports)
        periods, starts = np.unique((traffic.times[members[0]] // seconds).astype(np.int64), return_index=True)
        for now, part in zip(periods.tolist(), np.split(members, starts[1:], 1), strict=True):
            flow, pool = part[:, records["chances"][part[0]] >= SUSPICIOUS]
            yield now, add_up(additions, torch.from_numpy(part), len(pools)), pool, traffic.times[flow]


def _is_unusual(detector: NodeDetector, sums: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Whether each pool has enough suspicious flows, and far more than this model finds among benign ones."""
    flows, suspicious = sums[:, :2].T
    strays = detector.spec.stray_rate * flows
    return suspicious >= np.maximum(FEWEST * (1 + flows / ALLOWANCE), strays + _DEVIATIONS * strays**0.5 + 1)


@torch.no_grad()
def _predict(
    detector: NodeDetector,
    graph: AttackGraph,
    words: NDArray[np.float32],
    pools: Pools,
    asked: list[int],
    *sums: Tensor,
) -> list[float]:
    """Each asked node's highest probability under any of `sums`. Only the nodes that it can hear are computed."""
    near = graph.within(asked, detector.spec.architecture.layers + 1)  # one more, for the degrees that a gcn uses
    edges = torch.from_numpy(graph.part(near).edges)
    reads, bags = torch.from_numpy(pools.of_node[near]), torch.from_numpy(words[near])
    odds = [detector.nodes(detector.pooling.measure(s[reads]), bags, edges, torch.ones(edges.shape[1])) for s in sums]
    return torch.stack(odds).amax(0)[torch.from_numpy(np.searchsorted(near, asked))].double().sigmoid().tolist()
