"""Community ID, version 1 with seed 0: the hash by which Zeek, Suricata and others name the same connection."""

import base64
import hashlib
import struct
from collections.abc import Mapping

import pyarrow as pa

from fedids.flows.addresses import packed_address
from fedids.flows.protocols import WITH_PORTS, protocol_number


def community_ids(context: Mapping[str, pa.Array]) -> list[str | None]:
    columns = (context[name].to_pylist() for name in ("protocol", "src_ip", "src_port", "dst_ip", "dst_port"))
    return list(map(community_id, *columns))


def community_id(
    protocol: str | None, source: str | None, source_port: int | None, target: str | None, port: int | None
) -> str | None:
    """None for ICMP, whose type and code each sensor logs in its own way, if at all."""
    if protocol not in WITH_PORTS or source_port is None or port is None:
        return None
    low, high = sorted([(packed_address(source or "")[1:], source_port), (packed_address(target or "")[1:], port)])
    if not low[0] or len(low[0]) != len(high[0]):
        return None
    hashed = b"\0\0" + low[0] + high[0] + struct.pack("!BxHH", protocol_number(protocol), low[1], high[1])
    return "1:" + base64.b64encode(hashlib.sha1(hashed, usedforsecurity=False).digest()).decode()
