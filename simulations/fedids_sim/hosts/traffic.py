"""Labelled flows with who sent them, to whom and when, all in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedids.flows.io.reader import read_flows
from fedids.flows.options import ReadOptions
from fedids.flows.table import Flows
from fedids.flows.times import Clock
from fedids.tasks.nodes.traffic import Traffic, TrafficReader, by_first_appearance


@dataclass(frozen=True)
class LabelledTraffic(Traffic):
    """In order of time. Addresses are numbered as they first appear, so no number depends on a name."""

    flows: Flows
    addresses: list[str]
    when: Callable[[float], str]


def read_traffic(paths: Sequence[Path], reading: ReadOptions, clock: Clock) -> LabelledTraffic:
    reader = TrafficReader(paths, reading, clock)
    flows = read_flows(paths, reading, purpose="evaluate", context=True, history=False)
    traffic = reader.traffic_of(flows)
    order = np.argsort(traffic.times, kind="stable")
    present, ends = by_first_appearance(np.stack([traffic.sources, traffic.targets], 1)[order])
    return LabelledTraffic(
        sources=ends[:, 0],
        targets=ends[:, 1],
        ports=traffic.ports[order],
        protocols=traffic.protocols[order],
        times=traffic.times[order],
        flows=flows.take(order),
        addresses=[reader.addresses[number] for number in present],
        when=reader.when,
    )
