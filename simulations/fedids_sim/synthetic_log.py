"""Generated events as the lines of a Zeek conn.log."""

import socket
from collections.abc import Iterator
from ipaddress import IPv4Network

import numpy as np
from numpy.typing import NDArray

from fedids.flows.arrays import Words
from fedids.flows.behaviour.events import MULTICAST, PRIVATE, PUBLIC, Events
from fedids.flows.io.synthetic_mark import LOG_COLUMN
from fedids.flows.protocols import estimate_payload

_FIELDS = {
    "ts": "time",
    "uid": "string",
    "id.orig_h": "addr",
    "id.orig_p": "port",
    "id.resp_h": "addr",
    "id.resp_p": "port",
    "proto": "enum",
    "duration": "interval",
    **dict.fromkeys(("orig_bytes", "resp_bytes", "orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes"), "count"),
    "label": "string",
    LOG_COLUMN: "bool",
}
HEADER = "#separator \\x09\n" + "".join(
    "\t".join(line) + "\n"
    for line in (
        ("#set_separator", ","),
        ("#empty_field", "(empty)"),
        ("#unset_field", "-"),
        ("#path", "conn"),
        ("#fields", *_FIELDS),
        ("#types", *_FIELDS.values()),
    )
)
_PROTOCOLS = np.array(["tcp", "udp", "icmp", "unknown_transport"])
_RANGES = {
    PUBLIC: IPv4Network("240.0.0.0/5"),  # reserved, so that an alert names nobody's machine
    PRIVATE: IPv4Network("10.0.0.0/8"),
    MULTICAST: IPv4Network("239.0.0.0/8"),
}


def log_lines(events: Events, labels: NDArray[np.str_], first: int) -> Iterator[str]:
    """`first` is the number of flows that the log holds already."""
    columns = (
        np.char.mod("%.6f", events["start"]),
        np.char.mod("C%017d", np.arange(first, first + len(events))),
        _addresses(events, "source"),
        events["source_port"],
        _addresses(events, "target"),
        events["port"],
        _PROTOCOLS[events["protocol"]],
        np.char.mod("%.6f", events["duration"]),
        events["fwd_bytes"].astype(np.int64),
        events["bwd_bytes"].astype(np.int64),
        events["fwd_packets"].astype(np.int64),
        _ip_bytes(events, "fwd", "bwd"),
        events["bwd_packets"].astype(np.int64),
        _ip_bytes(events, "bwd", "fwd"),
        labels,
    )
    for cells in zip(*(column.tolist() for column in columns), strict=True):
        yield "\t".join(map(str, cells)) + "\tT\n"


def _addresses(events: Events, side: str) -> NDArray[np.str_]:
    """Keys that are near each other stay so."""
    numbers = np.zeros(len(events), np.uint64)
    for scope, network in _RANGES.items():
        inside = events[f"{side}_scope"] == scope
        numbers[inside] = int(network.network_address) + events[side][inside] % network.num_addresses
    distinct, places = np.unique(numbers, return_inverse=True)
    return np.array([socket.inet_ntoa(number.to_bytes(4)) for number in distinct.tolist()], str)[places]


def _ip_bytes(events: Events, way: str, back: str) -> NDArray[np.int64]:
    """The payload, with the allowance for headers that a reader takes off."""
    plenty, ipv6 = np.full(len(events), 1e12), np.zeros(len(events), bool)
    packets, answers = (events[f"{each}_packets"].astype(np.float64) for each in (way, back))
    protocols = Words(_PROTOCOLS.tolist(), events["protocol"].astype(np.int32))
    headers = plenty - estimate_payload(plenty, packets, answers, protocols, ipv6, "ip")
    return (events[f"{way}_bytes"] + headers).astype(np.int64)
