"""Flows as a history takes them: who, when and how much, alike whichever sensor counted them."""

import hashlib
import ipaddress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.flows.addresses import as_ipv6
from fedids.flows.arrays import words_of
from fedids.flows.hashing import ODD, row_keys

PROTOCOLS = ("tcp", "udp", "icmp", "other")
TCP, UDP, ICMP, OTHER = range(len(PROTOCOLS))
SCOPES = ("public", "private", "multicast")
PUBLIC, PRIVATE, MULTICAST = range(len(SCOPES))
DAY = 86_400.0

EVENT = np.dtype(
    [
        ("start", "f8"),  # seconds since 1970
        ("source", "u8"),  # an address's key, in which those of one subnet differ only in the lowest bits
        ("target", "u8"),
        ("duration", "f4"),  # seconds
        ("fwd_packets", "f4"),
        ("bwd_packets", "f4"),
        ("fwd_bytes", "f4"),  # payload
        ("bwd_bytes", "f4"),
        ("source_port", "u2"),
        ("port", "u2"),
        ("protocol", "u1"),
        ("source_scope", "u1"),
        ("target_scope", "u1"),
    ],
    align=True,
)
Events = NDArray[np.void]

_NETWORKS = {
    PRIVATE: "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 "
    "::/127 fc00::/7 fe80::/10",
    MULTICAST: "224.0.0.0/4 255.255.255.255/32 ff00::/8",
}


def addresses_of(texts: pa.Array) -> tuple[NDArray[np.uint64], NDArray[np.uint8]]:
    """Each address's key and scope. Every spelling of an address has one key, and an empty cell has the key 0."""
    words, indices = words_of(texts)
    words = list(map(str.strip, words))
    halves = np.frombuffer(b"".join(map(_packed, words)), ">u8").reshape(-1, 2).astype(np.uint64)
    high, low = np.ascontiguousarray(halves.T)
    scopes = np.full(len(words), PUBLIC, np.uint8)
    for scope, network, mask in _PREFIXES:
        scopes[(high & mask[0] == network[0]) & (low & mask[1] == network[1])] = scope
    is_broadcast = (scopes == PRIVATE) & (high == 0) & (low & 255 == 255)
    scopes[is_broadcast] = MULTICAST
    keys = (high + 1) * ODD ^ low
    keys[[word in ("", "-") for word in words]] = 0
    return keys.take(indices), scopes.take(indices)


def channels_of(events: Events) -> NDArray[np.uint64]:
    """A key for each source, target, protocol and port."""
    return row_keys(events["source"], events["target"], events["protocol"], events["port"])


def ends_of(events: Events) -> NDArray[np.float64]:
    return events["start"] + events["duration"]


def days_of(events: Events) -> NDArray[np.int64]:
    """In UTC, since 1970."""
    return (events["start"] // DAY).astype(np.int64)


def _packed(address: str) -> bytes:
    """As IPv6. A name, such as a pseudonym, stands for a public address of its own."""
    return as_ipv6(address) or b"\x20" + hashlib.blake2b(address.encode(), digest_size=15).digest()


def _prefix(text: str) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    network = ipaddress.ip_network(text)
    first, mask = _packed(str(network.network_address)), network.netmask.packed.rjust(16, b"\xff")
    return np.frombuffer(first, ">u8").astype(np.uint64), np.frombuffer(mask, ">u8").astype(np.uint64)


_PREFIXES = [(scope, *_prefix(text)) for scope, texts in _NETWORKS.items() for text in texts.split()]
