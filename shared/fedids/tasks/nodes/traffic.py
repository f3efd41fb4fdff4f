"""Who sent each flow, to whom and when."""

import ipaddress
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedids.base.errors import UserError
from fedids.flows.arrays import nulls_of, to_numpy, words_of
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.io.reader import stop_at, stream_flows
from fedids.flows.options import ReadOptions
from fedids.flows.schemas import BASIC, CIC
from fedids.flows.table import Flows, concatenate
from fedids.flows.times import Clock
from fedids.tasks.nodes.snapshots import Indices

TCP, UDP, OTHER, UNKNOWN = range(4)
PROTOCOLS = {"tcp": TCP, "udp": UDP, "": UNKNOWN}
_FLOWS_A_CHUNK = 16_384

Records = NDArray[np.void]
"""A structured array, with a record for each flow."""


@dataclass(frozen=True)
class Traffic:
    """Each of these has a value for each flow."""

    sources: Indices
    targets: Indices
    """Both are places in a list of addresses."""
    ports: Indices
    """The target's, or -1."""
    protocols: Indices
    times: NDArray[np.float64]
    """When it started, in seconds since 1970."""

    @classmethod
    def of(cls, records: Records) -> Self:
        return cls(*(np.ascontiguousarray(records[field.name]) for field in fields(cls)))


class TrafficReader:
    """The traffic in some files. It numbers their addresses as they come, and keeps nothing else."""

    def __init__(self, paths: Sequence[Path], reading: ReadOptions, clock: Clock) -> None:
        self.paths, self.reading, self.clock = paths, reading, clock
        self.addresses: list[str] = []
        self._numbers: dict[str, int] = {}
        """By every spelling."""
        self._named = ", ".join(map(str, paths))
        clock.seconds(datetime(2000, 1, 1), self._named)  # refuses an unknown time zone before any reading

    def when(self, seconds: float) -> str:
        return datetime.fromtimestamp(seconds, ZoneInfo(self.clock.timezone or "UTC")).isoformat(" ", "seconds")

    def chunks(self, window: int = 1) -> Iterator[Flows]:
        """In the input's order, and in whole windows of so many flows, however the input is cut into files."""
        size, parts = _FLOWS_A_CHUNK // window * window, list[Flows]()
        for part in stream_flows(self.paths, self.reading, on_bad_row=stop_at):
            parts.append(part)
            if sum(map(len, parts)) > size:
                flows = concatenate(parts)
                starts = range(0, len(flows), size)
                *whole, rest = (flows.take(slice(start, start + size)) for start in starts)
                parts = [rest]
                yield from whole
        if not parts:
            raise UserError(f"{self._named} holds no flows: `fedids data inspect` shows what it holds.")
        yield concatenate(parts)

    def traffic_of(self, flows: Flows) -> Traffic:
        if flows.context is None or flows.schema not in (BASIC, CIC, BEHAVIOUR):
            raise UserError(f"{self._named} has no addresses and times: export the flows with both.")
        columns = {name: flows.context[name].combine_chunks() for name in flows.context.column_names}
        for name, meaning in (("src_ip", "source address"), ("dst_ip", "destination address"), ("time", "time")):
            lengths = pc.binary_length(pc.utf8_trim_whitespace(columns[name]))
            if (blank := nulls_of(lengths) | (to_numpy(lengths, np.int32) == 0)).any():
                raise UserError(
                    f"{self._named}: flow {flows.rows[blank][0]} has no {meaning}: export the flows with one."
                )
        return Traffic(
            self._numbered(columns["src_ip"]),
            self._numbered(columns["dst_ip"]),
            np.where(nulls_of(columns["dst_port"]), -1, to_numpy(columns["dst_port"], np.int32)).astype(np.int64),
            words_of(columns["protocol"]).mapped(lambda word: PROTOCOLS.get(word, OTHER), np.int64),
            self.clock.periods(flows)[0],
        )

    def _numbered(self, texts: pa.Array) -> Indices:
        words, indices = words_of(texts)
        for word in words:
            if word not in self._numbers:
                name = str(parse_address(word) or word.strip()) if ":" in word else word.strip()  # IPv4 has one form
                if name not in self._numbers:
                    self._numbers[name] = len(self.addresses)
                    self.addresses.append(name)
                self._numbers[word] = self._numbers[name]
        return np.array([self._numbers[word] for word in words], np.int64)[indices]


def parse_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(text.strip())
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def by_first_appearance(numbers: Indices) -> tuple[Indices, Indices]:
    """The distinct numbers in the order in which they appear, and `numbers` as places among those."""
    distinct, first, places = np.unique(numbers, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return distinct[order], np.argsort(order)[places].reshape(numbers.shape)
