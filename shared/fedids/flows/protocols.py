"""IP protocols, and how much of a meter's byte count their headers take."""

import re
import socket
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fedids.flows.arrays import Words
from fedids.flows.behaviour.events import ICMP, OTHER, TCP, UDP
from fedids.flows.io.records import plain_word
from fedids.flows.options import Counting

_NAMES = {1: "icmp", 2: "igmp", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 58: "ipv6-icmp", 132: "sctp"}
_NUMBERS = {name: number for number, name in _NAMES.items()} | {
    **{"ipv4": 4, "ip-in-ip": 4, "ipv6": 41, "rsvp": 46, "ah": 51, "eigrp": 88},
    **{"ospf": 89, "ospfigp": 89, "pim": 103, "vrrp": 112, "l2tp": 115, "udplite": 136},
}
WITH_PORTS = ("tcp", "udp", "sctp")
ICMPS = ("icmp", "ipv6-icmp")
FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
"""TCP's flags."""

_ETHERNET, _IPV4, _IPV6 = 14, 20, 40
_TRANSPORT_HEADER = {"tcp": 32, "udp": 8, "icmp": 8, "ipv6-icmp": 8, "sctp": 12}
"""TCP's is 20 bytes and the 12 of the timestamp option, which most systems send in every packet."""
_SYN_OPTIONS = 8
"""What a SYN has on top: the first TCP packet each way, or every packet if none was answered."""


def protocol_name(cell: str) -> str:
    """`6`, `6.0` and `TCP` are all `tcp`. A protocol without a common name keeps its number."""
    cell = re.sub(r"[.,]0+$", "", plain_word(cell))
    if cell.isascii() and cell.isdigit() and len(cell) <= 3:
        return _NAMES.get(int(cell), cell)
    return {"icmpv6": "ipv6-icmp", "icmp6": "ipv6-icmp", "-": ""}.get(cell, cell)


@lru_cache(512)
def protocol_number(name: str) -> int | str:
    """Of a `protocol_name`. One that neither we nor the system know stays as it is."""
    if name.isascii() and name.isdigit() and len(name) <= 3:
        return int(name)
    try:
        return _NUMBERS.get(name) or socket.getprotobyname(name)
    except (OSError, ValueError):
        return name


def event_protocols(protocols: Words) -> NDArray[np.uint8]:
    """As events hold them."""
    numbers = {"tcp": TCP, "udp": UDP} | dict.fromkeys(ICMPS, ICMP)
    return protocols.mapped(lambda name: numbers.get(name, OTHER), np.uint8)


def estimate_payload(
    counted: NDArray[np.float64],
    packets: NDArray[np.float64],
    answers: NDArray[np.float64],
    protocols: Words,
    ipv6: NDArray[np.bool_],
    counting: Counting,
) -> NDArray[np.float64]:
    """Take an allowance for headers from the bytes counted in one direction of each flow.

    `answers` are the packets of the other direction.
    """
    if counting == "payload":
        return counted
    header = np.where(ipv6, _IPV6, _IPV4) + (_ETHERNET if counting == "frame" else 0)
    header += protocols.mapped(lambda name: _TRANSPORT_HEADER.get(name, 0), int)
    syns = np.where(answers > 0, 1, packets) * protocols.among("tcp")
    return np.maximum(counted - packets * header - syns * _SYN_OPTIONS, 0)
