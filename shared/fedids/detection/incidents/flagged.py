"""Flagged flows as records, with all that an incident keeps of them."""

import logging
import zlib
from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.base.text import printable
from fedids.detection.incidents.kinds import C2, kind_of
from fedids.flows.arrays import flags_of, from_numpy, from_strings, nulls_of, to_numpy, words_of
from fedids.flows.behaviour.events import PUBLIC, addresses_of
from fedids.flows.behaviour.schema import COLUMNS
from fedids.flows.io.instants import instants_of
from fedids.flows.labelling.conditions import Addresses, Connections, bounds_of
from fedids.flows.table import Flows
from fedids.flows.times import durations_of, time_format_advice

if TYPE_CHECKING:  # `mark` has no need of torch
    from fedids.detection.verdicts import Findings

_LONGEST_ADDRESS, _LONGEST_ID = 64, 32
_LONGEST_FLOW = 366 * 86_400
_LAST_EXACT_FLOAT = 2**53

FLAGGED = np.dtype(
    [
        ("start", "f8"),  # seconds since 1970 as the time is written, or NaN
        ("end", "f8"),
        ("score", "f8"),
        ("row", "i8"),
        ("place", "i8"),  # among those that a `Grouping` has taken
        ("verdict_key", "u8"),  # the same in every model that has the class
        ("source_key", "u8"),  # 0 for none
        ("target_key", "u8"),
        ("streaks", "u8", 3),  # the ids of those that it is in, or 0
        ("port", "i4"),
        ("verdict", "i2"),
        ("sure", "?"),
        ("zoned", "?"),
        ("outside", "?"),  # of the source
        ("failed", "?"),
        ("source", f"S{_LONGEST_ADDRESS}"),
        ("target", f"S{_LONGEST_ADDRESS}"),
        ("sensor_id", f"S{_LONGEST_ID}"),
    ],
    align=True,
)
Flagged = NDArray[np.void]

log = logging.getLogger(__name__)


class Recorder:
    """`home` has the site's networks, besides the private ones."""

    def __init__(self, home: Sequence[IPv4Network | IPv6Network], time_format: str | None) -> None:
        self._home, self._time_format = bounds_of(home), time_format
        self._doubted_times = False

    def times(self, flows: Flows) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Each flow's start, or NaN, and whether that has an offset."""
        if flows.context is None or flows.context["time"].null_count == len(flows):
            return np.full(len(flows), np.nan), np.zeros(len(flows), bool)
        texts = flows.context["time"].combine_chunks()
        instants, zoned = instants_of(texts, None, self._time_format)
        if np.isnan(instants[0]) and not self._doubted_times and (text := texts[0].as_py()):
            self._doubted_times = True
            log.warning("Incidents can't be dated, since %s", time_format_advice(text, self._time_format))
        return instants / 1e6, zoned

    def records(self, flows: Flows, verdicts: "Findings", names: Sequence[str]) -> tuple[Flagged, Connections]:
        flagged = np.zeros(len(flows), FLAGGED)
        flagged["start"], flagged["zoned"] = self.times(flows)
        flagged["end"] = flagged["start"] + np.minimum(durations_of(flows), _LONGEST_FLOW)
        flagged["score"], flagged["row"], flagged["verdict"] = verdicts.scores, flows.rows, verdicts.classes
        flagged["sure"] = verdicts.sure
        flagged["verdict_key"] = np.array([zlib.crc32(name.encode()) for name in names])[verdicts.classes]
        ends = Connections.of(flows, flagged["start"])
        flagged["source"], flagged["target"], flagged["port"] = _ascii(ends.sources), _ascii(ends.targets), ends.ports
        flagged["sensor_id"] = _sensor_ids(flows)
        if (events := flows.events) is None:
            flagged["source_key"], scopes = addresses_of(ends.sources)
            flagged["target_key"] = addresses_of(ends.targets)[0]
        else:
            flagged["source_key"], flagged["target_key"], scopes = (
                events[field] for field in ("source", "target", "source_scope")
            )
            flagged["failed"] = flows.values[:, COLUMNS["failed"]] > 0
            is_c2 = np.array([kind_of(name) is C2 for name in names])[verdicts.classes]
            flagged["sure"] &= ~is_c2 | (flows.values[:, COLUMNS["channel_visits"]] > 1)  # one burst is no beacon
        flagged["outside"] = (scopes == PUBLIC) & (flagged["source_key"] != 0)
        if len(self._home):
            flagged["outside"] &= ~Addresses(ends.sources).within(self._home)
        return flagged, ends


def suricata_ids(flows: Flows) -> NDArray[np.int64]:
    """Each flow's `flow_id`, or 0."""
    if flows.context is None or "flow_id" not in flows.context.column_names:
        return np.zeros(len(flows), np.int64)
    column = flows.context["flow_id"].combine_chunks()
    ids = to_numpy(column, np.float64)
    return np.where(~nulls_of(column) & (ids > 0) & (ids < _LAST_EXACT_FLOAT), ids, 0).astype(np.int64)


def zeek_ids(flows: Flows) -> pa.Array:
    """Each flow's `uid`, or null."""
    if flows.context is None or "uid" not in flows.context.column_names:
        return pa.nulls(len(flows), pa.string())
    return flows.context["uid"].combine_chunks()


def _sensor_ids(flows: Flows) -> NDArray[np.bytes_]:
    numbers, texts = suricata_ids(flows), _ascii(zeek_ids(flows))
    return np.where(numbers > 0, numbers.astype("S"), texts) if numbers.any() else texts


def _ascii(column: pa.Array) -> NDArray[np.bytes_]:
    """Empty for an empty cell, and with escapes for whatever could act on a terminal."""
    import pyarrow.compute as pc

    column = pc.coalesce(pc.ascii_trim_whitespace(column), from_strings([""])[0])
    if not flags_of(pc.ascii_is_printable(column)).all():
        words, indices = words_of(column)
        escaped = [printable(word[:_LONGEST_ADDRESS]).encode("ascii", "backslashreplace").decode() for word in words]
        column = from_strings(escaped).take(from_numpy(indices))
    width = int(to_numpy(pc.binary_length(column), np.int32).max(initial=1).clip(max=_LONGEST_ADDRESS))
    padded = pc.binary_slice(pc.ascii_rpad(column, width, "\0").view(pa.binary()), 0, width)
    texts = np.frombuffer(padded.buffers()[2], f"S{width}", len(column))
    return np.where(texts == b"-", b"", texts)
