"""From a file's own fields to the events that the `behaviour` schema is made from."""

import numpy as np
from numpy.typing import NDArray

from fedids.flows.behaviour.events import EVENT, Events, addresses_of
from fedids.flows.io.conversion import is_port, payloads_of, protocols_of, require_some_time, starts_of, text_of
from fedids.flows.io.layout import Layout
from fedids.flows.io.records import Records
from fedids.flows.options import ReadOptions
from fedids.flows.protocols import event_protocols


def events_of(records: Records, layout: Layout, basic: NDArray[np.float32], reading: ReadOptions) -> Events | None:
    """If the reading demands `behaviour`, a record without an address or a time is a fault. If not, there are none."""
    events, protocols = np.zeros(len(basic), EVENT), protocols_of(records, layout)
    events["start"] = starts_of(records, layout, reading)[0] / 1e6
    events["source"], events["source_scope"] = addresses_of(text_of(records, "src_ip"))
    events["target"], events["target_scope"] = addresses_of(text_of(records, "dst_ip"))
    lacking = {
        "time": np.isnan(events["start"]),
        "src_ip": events["source"] == 0,
        "dst_ip": events["target"] == 0,
    }
    if not reading.behaviour and any(map(np.any, lacking.values())):
        return None
    require_some_time(records, layout, reading, lacking["time"])
    for field, which in lacking.items():
        records.refuse(which, field, "it is not a time" if field == "time" else "it is empty")

    with np.errstate(all="ignore"):
        measured = np.array([*basic.T[:4], *payloads_of(records, layout, protocols, by_ip_bytes=True)])
    port, duration, *counts = np.where(np.isfinite(measured), measured, 0).clip(0, 1e18)
    events["protocol"], events["duration"] = event_protocols(protocols), duration / 1e6
    events["fwd_packets"], events["bwd_packets"], events["fwd_bytes"], events["bwd_bytes"] = counts
    has_ports = protocols.among("tcp", "udp")
    for name, ports in (("port", port), ("source_port", records.numbers.get("src_port"))):
        if ports is not None:
            events[name] = np.where(has_ports & is_port(ports), ports, 0)
    return events
