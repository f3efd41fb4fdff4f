"""What a meter would have measured had an attacker padded or slowed a flow.

An attacker can add bytes to its own packets and time between them. It can't take any away, nor change the victim's
packets. Each feature that follows from the change is worked out again, so that the flow stays one that could exist.
In `behaviour` the change is made to the attacks' events, and every history is worked out again from those.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fedids.flows.behaviour.events import Events, ends_of
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.behaviour.timeline import Timeline
from fedids.flows.schema import Feature, Schema
from fedids.flows.table import Flows

Columns = dict[str, NDArray[np.float64]]

_TIMES = ("seconds", "microseconds")
_HANDSHAKE = ("tcprtt", "synack", "ackdat")
"""Times that the network sets."""


def can_be_worked_out(schema: Schema) -> bool:
    """Not for a table's own features, since nothing says which of them count bytes or time."""
    return schema.name in _PADDINGS or schema.name == BEHAVIOUR.name


def replayed(flows: Flows, evade: Callable[[Events], Events], *, daily: bool) -> NDArray[np.float32]:
    """The values of flows in `behaviour`, had the attacks of each file been changed."""
    assert flows.events is not None
    events, attacks = flows.events.copy(), flows.labels != 0
    for file in np.unique(flows.origins[attacks]):
        changed = attacks & (flows.origins == file)
        events[changed] = evade(events[changed])
    # A flow is written as much later as it now ends, and those that have not moved keep their order.
    delays, written = ends_of(events) - ends_of(flows.events), ends_of(flows.events)
    for places in np.split(np.arange(len(flows)), np.flatnonzero(np.diff(flows.origins)) + 1):
        written[places] = np.maximum.accumulate(written[places])
    order = np.lexsort((written + delays, flows.origins))
    logged = replace(flows, values=flows.values[:, :0], events=events).take(order)
    timeline = Timeline(replace(logged, rows=np.arange(len(flows))))
    return timeline.in_behaviour(replace(flows, rows=np.argsort(order)), daily=daily).values


def delayed_events(events: Events, factor: float) -> Events:
    """Each source's flows last `factor` times as long, and are that much further apart."""
    source = np.unique(events["source"], return_inverse=True)[1]
    began = np.full(source.max() + 1, np.inf)
    np.minimum.at(began, source, events["start"])
    slow = events.copy()
    slow["start"] = began[source] + factor * (events["start"] - began[source])
    slow["duration"] *= factor
    return slow


def padded_events(events: Events, extra: int) -> Events:
    grown = events.copy()
    grown["fwd_bytes"] += extra * events["fwd_packets"]
    return grown


def delayed(values: NDArray[np.float32], schema: Schema, factor: float) -> NDArray[np.float32]:
    """Every gap between packets `factor` times as long."""
    powers = [_power_of_time(feature) for feature in schema.features]
    with np.errstate(all="ignore"):
        return values * np.float32(factor) ** np.array(powers, np.float32)


def _power_of_time(feature: Feature) -> int:
    if feature.unit.endswith("/s"):
        return -1
    return 1 if feature.unit in _TIMES and feature.name not in _HANDSHAKE else 0


def padded(values: NDArray[np.float32], schema: Schema, extra: int) -> NDArray[np.float32]:
    """`extra` more bytes in each forward packet."""
    with np.errstate(all="ignore"):
        old = {feature.name: values[:, n].astype(np.float64) for n, feature in enumerate(schema.features)}
        return np.array(list((old | _PADDINGS[schema.name](old, extra)).values()), np.float32).T


def _pad_cic(old: Columns, extra: int) -> Columns:
    forward, backward = old["Total Fwd Packets"], old["Total Backward Packets"]
    added, share = extra * forward, forward / np.maximum(forward + backward, 1)
    lengths = ("Fwd Packet Length Max", "Fwd Packet Length Min", "Fwd Packet Length Mean", "Avg Fwd Segment Size")
    new = {name: old[name] + extra for name in lengths}
    new |= {name: old[name] + extra * share for name in ("Packet Length Mean", "Average Packet Size")}
    gap = old["Fwd Packet Length Mean"] - old["Bwd Packet Length Mean"]
    between = share * backward / np.maximum(forward + backward - 1, 1) * extra * (2 * gap + extra)
    variance = np.maximum(old["Packet Length Variance"] + between, 0)
    return new | {
        "Total Length of Fwd Packets": old["Total Length of Fwd Packets"] + added,
        "Subflow Fwd Bytes": old["Subflow Fwd Bytes"] + extra * old["Subflow Fwd Packets"],
        "Flow Bytes/s": old["Flow Bytes/s"] + extra * share * old["Flow Packets/s"],
        "Max Packet Length": np.maximum(old["Max Packet Length"], new["Fwd Packet Length Max"]),
        "Min Packet Length": np.minimum(
            new["Fwd Packet Length Min"], np.where(backward > 0, old["Bwd Packet Length Min"], np.inf)
        ),
        "Packet Length Variance": variance,
        "Packet Length Std": np.sqrt(variance),
        "act_data_pkt_fwd": np.maximum(old["act_data_pkt_fwd"], forward - 1),  # the meter skips the first packet
    }


def _pad_unsw(old: Columns, extra: int) -> Columns:
    grown = old["sbytes"] + extra * old["spkts"]
    return {
        "sbytes": grown,
        "smean": old["smean"] + extra,
        "sload": old["sload"] * grown / np.maximum(old["sbytes"], 1),
    }


_PADDINGS: dict[str, Callable[[Columns, int], Columns]] = {
    "cic": _pad_cic,
    "unsw-nb15": _pad_unsw,
    "basic": lambda old, extra: {"fwd_payload_bytes": old["fwd_payload_bytes"] + extra * old["fwd_packets"]},
    # NSL-KDD counts no packets, so a flow is taken to have one.
    "nsl-kdd": lambda old, extra: {"src_bytes": old["src_bytes"] + extra},
}
