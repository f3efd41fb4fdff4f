"""Packets into flows, which come out in the order of their last packets. Times are in microseconds."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fedids.flows.capture.packets import TCP, Packet
from fedids.flows.protocols import ACK, FIN, RST, SYN

IDLE, LONGEST = 120_000_000, 1_800_000_000
MAX_OPEN_FLOWS = 250_000
"""Past this, the flow that has been silent longest ends early."""

_SWEEP = 1_000_000
_FIRST_USER_PORT = 1024

_Key = tuple[int, bytes, int, bytes, int]
"""The protocol, and the address and port of side 0 and of side 1."""


class Flow(NamedTuple):
    protocol: int
    source: bytes
    source_port: int
    target: bytes
    port: int
    start: int
    duration: int
    fwd_packets: int
    bwd_packets: int
    fwd_bytes: int
    bwd_bytes: int


class _Connection:
    __slots__ = ("closed", "counts", "earlier", "end", "first", "key", "opener", "sequences", "start", "talked")

    def __init__(self, key: _Key, time: int, side: int) -> None:
        self.key, self.start, self.end = key, time, time
        self.first = side
        """The side that sent the earliest packet."""
        self.opener: int | None = None
        """The side that a handshake shows to have opened it."""
        self.counts = [0, 0, 0, 0]
        """Each side's packets, then each side's payload."""
        self.sequences: list[int | None] = [None, None]
        """Of each side's SYN."""
        self.talked = self.closed = False
        self.earlier: _Connection | None = None
        """The last connection on the same ports."""

    def is_followed_by(self, time: int, side: int, flags: int, sequence: int) -> bool:
        """Whether this SYN is of a new connection, rather than sent again or stored late."""
        known = self.sequences[side]
        if flags & ACK:
            return self.closed and known not in (None, sequence)
        if known == sequence:
            return self.talked and self.closed and time >= self.end
        return (self.talked or self.closed) and (known is not None or time > self.start)

    def source_side(self) -> int:
        if self.opener is not None:
            return self.opener
        ports = self.key[2], self.key[4]
        taken_up_midway = self.key[0] == TCP and self.counts[0] and self.counts[1]
        if taken_up_midway and ports[self.first] < _FIRST_USER_PORT <= ports[1 - self.first]:
            return 1 - self.first
        return self.first

    def flow(self) -> Flow:
        protocol, address, port, other_address, other_port = self.key
        packets, other_packets, size, other_size = self.counts
        times = self.start, self.end - self.start
        if self.source_side():
            return Flow(
                protocol, other_address, other_port, address, port, *times, other_packets, packets, other_size, size
            )
        return Flow(
            protocol, address, port, other_address, other_port, *times, packets, other_packets, size, other_size
        )


class Meter:
    def __init__(self) -> None:
        self._latest: dict[_Key, _Connection] = {}
        self._waiting = OrderedDict[_Connection, None]()
        """All that have not come out, by their last packets."""
        self._swept = 0
        self.ended_early = 0

    def add(self, packets: Iterable[Packet]) -> Iterator[Flow]:
        """The flows that are over by the time of these packets."""
        latest, waiting = self._latest, self._waiting
        for time, protocol, source, source_port, target, port, size, flags, sequence in packets:
            if source < target or (source == target and source_port <= port):
                key, side = (protocol, source, source_port, target, port), 0
            else:
                key, side = (protocol, target, port, source, source_port), 1
            connection = latest.get(key)
            if connection is None or flags & SYN or not connection.start <= time <= connection.start + IDLE:
                connection = self._connection_for(connection, key, time, side, flags, sequence)
            waiting.move_to_end(connection)
            connection.counts[side] += 1
            connection.counts[2 + side] += size
            if time > connection.end:
                connection.end = time
            if flags & SYN:
                connection.sequences[side] = sequence
                if connection.opener is None:
                    connection.opener = 1 - side if flags & ACK else side
            elif flags & RST:
                connection.closed = True
            else:
                connection.talked = True
                if flags & FIN:
                    connection.closed = True
            if len(waiting) > MAX_OPEN_FLOWS:
                self.ended_early += 1
                yield self._pop()
            if not -_SWEEP < time - self._swept < _SWEEP:
                yield from self._sweep(time)

    def finish(self) -> Iterator[Flow]:
        while self._waiting:
            yield self._pop()

    def _connection_for(
        self, known: _Connection | None, key: _Key, time: int, side: int, flags: int, sequence: int
    ) -> _Connection:
        opener = None
        is_near = known and known.start - IDLE <= time <= known.end + IDLE
        if known and is_near and not (flags & SYN and known.is_followed_by(time, side, flags, sequence)):
            if time < known.start and known.earlier and known.earlier in self._waiting and not flags & SYN:
                known = known.earlier
            if time < known.start:
                known.start, known.first = time, side
            if time - known.start < LONGEST:
                return known
            opener = known.source_side()
        new = self._latest[key] = _Connection(key, time, side)
        new.opener, self._waiting[new] = opener, None
        if known:
            known.earlier = None
            new.earlier = known if is_near and known.start <= time else None
        return new

    def _sweep(self, time: int) -> Iterator[Flow]:
        """The clock may step either way. Two packets must agree, so that one wild time ends nothing."""
        while self._waiting:
            end = next(iter(self._waiting)).end
            if min(abs(time - end), abs(self._swept - end)) <= IDLE:
                break
            yield self._pop()
        self._swept = time

    def _pop(self) -> Flow:
        connection, _ = self._waiting.popitem(last=False)
        if self._latest.get(connection.key) is connection:
            del self._latest[connection.key]
        return connection.flow()
