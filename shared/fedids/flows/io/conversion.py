"""From a file's own fields and units to a schema's features. What can't be converted becomes a fault."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.base.errors import UserError
from fedids.flows.arrays import Words, from_numpy, from_strings, nulls_of, to_numpy, words_of
from fedids.flows.io import zeek
from fedids.flows.io.formats import CONTEXT_FIELDS, MICROSECONDS
from fedids.flows.io.instants import counts_of, in_microseconds, instants_of, iso_times
from fedids.flows.io.layout import Layout
from fedids.flows.io.records import EMPTY_CELLS, Fault, Records, plain_word
from fedids.flows.options import ReadOptions, TimeUnit
from fedids.flows.own.cells import Cells, word_of
from fedids.flows.protocols import ICMPS, WITH_PORTS, estimate_payload, protocol_name
from fedids.flows.schema import Feature
from fedids.flows.schemas import BASIC, CIC
from fedids.flows.times import time_format_advice

_PORT_FIELDS = ("dst_port", CIC.features[0].name)


def features_of(records: Records, layout: Layout, reading: ReadOptions) -> NDArray[np.float32]:
    """[records, features]. The rows of records with a fault hold nothing of use."""
    with np.errstate(all="ignore"):
        if layout.schema is BASIC:
            columns = _basic(records, layout, reading)
        elif layout.own:
            columns = [_own_feature(records, layout.field(feature), feature) for feature in layout.schema.features]
        else:
            columns = [_feature(records, layout, feature) for feature in layout.schema.features]
        for field, empty in records.empty.items():
            if field in layout.never_empty:
                records.refuse(empty, field, "it is empty")
        for field in layout.never_empty.intersection(_PORT_FIELDS):
            records.refuse(~is_port(records.numbers[field]), field, "it is not a port from 0 to 65535")
        return np.ascontiguousarray(np.array(columns, np.float32).reshape(len(columns), len(records.lines)).T)


def context_of(records: Records, layout: Layout) -> pa.Table:
    """Six columns: ports as int32, the rest as text, and null for what the file lacks. A sensor's id may follow."""
    columns = []
    for field in CONTEXT_FIELDS:
        if field not in layout.positions:
            columns.append(pa.nulls(len(records.lines), pa.int32() if field.endswith("port") else pa.string()))
        elif field.endswith("port"):
            ports = Cells.of(records.texts[field]).numbers if layout.own else records.numbers[field]
            known = is_port(ports)
            columns.append(from_numpy(np.where(known, ports, 0).astype(np.int32), known))
        elif field == "protocol":
            words, indices = words_of(records.texts[field])
            columns.append(from_strings([protocol_name(word) for word in words]).take(from_numpy(indices)))
        elif field == "time" and ("time" in layout.format.time_units or layout.format.counts_times or layout.own):
            columns.append(_counts_as_iso(records.texts[field], layout.format.time_units.get(field)))
        else:
            columns.append(text_of(records, field))
    context = pa.Table.from_arrays(columns, names=list(CONTEXT_FIELDS))
    if (ids := records.numbers.get("flow_id")) is not None:
        return context.append_column("flow_id", from_numpy(ids, ~np.isnan(ids)))
    return context.append_column("uid", records.texts["uid"]) if "uid" in records.texts else context


def text_of(records: Records, field: str) -> pa.Array:
    """NetFlow may have a column for each version of an address, and then leaves the unused one zero or empty."""
    if (ipv6 := records.texts.get(f"{field}v6")) is None:
        return records.texts[field]
    import pyarrow.compute as pc

    return pc.coalesce(pc.extract_regex(ipv6, r"^(?P<used>[0:]*[1-9a-fA-F].*)$").flatten()[0], records.texts[field])


def is_port(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    return (numbers >= 0) & (numbers <= 65535) & (numbers == np.floor(numbers))


def _counts_as_iso(times: pa.Array, unit: TimeUnit | None) -> pa.Array:
    """Counts from 1970 as ISO 8601. Anything else stays as it was written."""
    import pyarrow.compute as pc

    counts = counts_of(times)
    if counts is None or times.null_count or not (counts >= 0).all():
        numbers = pc.extract_regex(times, r"^\s*(?P<count>\d+(?:\.\d+)?(?:[eE][-+]?\d\d?)?)\s*$").flatten()[0]
        counts = np.where(nulls_of(numbers), np.nan, to_numpy(numbers.cast(pa.float64()), np.float64))
    with np.errstate(over="ignore"):
        return pc.coalesce(iso_times(in_microseconds(counts, unit)), times)


def starts_of(records: Records, layout: Layout, reading: ReadOptions) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """In microseconds, or NaN, and whether each has a zone."""
    _refuse_rounded_times(records)
    return instants_of(records.texts["time"], layout.format.time_units.get("time"), reading.time_format)


def _refuse_rounded_times(records: Records) -> None:
    """A spreadsheet saves a long number as it shows it, such as 1.71455E+12."""
    times = records.texts["time"]
    if _holds(times, b"E"):
        words, indices = words_of(times)
        for n, word in enumerate(words):
            if re.fullmatch(r"\s*\d([.,]\d{1,6})?E\+(09|1\d)\s*", word):
                advice = "has lost its digits in a spreadsheet, so take the exporter's own file"
                faults = (Fault(line, "time", f"{word!r} {advice}") for line in records.lines[indices == n].tolist())
                records.faults += faults


def require_some_time(records: Records, layout: Layout, reading: ReadOptions, lacking: NDArray[np.bool_]) -> None:
    """Where none of a block's times can be read, their form is at fault, and not each row."""
    if len(lacking) > 1 and lacking.all():
        advice = time_format_advice(records.texts["time"][0].as_py() or "", reading.time_format)
        raise UserError(f"In the column {layout.column('time')!r}, {advice}")


def durations_of(
    records: Records, layout: Layout, reading: ReadOptions, starts: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """In microseconds, from a column of their own or from each flow's start to its end."""
    if "end" not in records.texts:
        return _in_microseconds(records, layout, "duration")
    starts = starts_of(records, layout, reading)[0] if starts is None else starts
    ends = instants_of(records.texts["end"], layout.format.time_units.get("end"), reading.time_format)[0]
    for field, instants in (("time", starts), ("end", ends)):
        records.refuse(np.isnan(instants), field, "it is not a time in ISO 8601, or in the form of --time-format")
    return ends - starts


def refuse_odd_counts(records: Records) -> None:
    for field in ("fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes"):
        counts = records.numbers[field]
        records.refuse((counts < 0) | (counts > np.floor(counts)), field, "it is not a whole count")


def _in_microseconds(records: Records, layout: Layout, field: str) -> NDArray[np.float64]:
    unit = layout.format.time_units.get(field)
    return records.numbers[field] * MICROSECONDS[unit] if unit else records.numbers[field]


def _feature(records: Records, layout: Layout, feature: Feature) -> NDArray[np.float64]:
    if feature.name not in layout.positions:
        return np.zeros(len(records.lines))
    if feature.kind != "category":
        return _in_microseconds(records, layout, feature.name)
    known = {word.lower(): index for index, word in enumerate(feature.vocabulary)}
    cells, indices = words_of(records.texts[feature.name])
    words = [plain_word(cell) for cell in cells]
    if feature.name not in layout.never_empty:
        words = [word or "-" for word in words]
    unusable = [word not in known and (word in EMPTY_CELLS or bool(re.fullmatch(r"[\d.]+", word))) for word in words]
    problem = f"it is not a word such as {feature.vocabulary[1]!r}"
    records.refuse(np.array(unusable, bool)[indices], feature.name, problem)
    return np.array([known.get(word, -1) for word in words], np.float64)[indices]


def _own_feature(records: Records, field: str, feature: Feature) -> NDArray[np.float64]:
    if feature.kind != "category":
        return records.numbers[field]
    known = {word_of(word): index for index, word in enumerate(feature.vocabulary)}
    return words_of(records.texts[field]).mapped(lambda cell: known.get(word_of(cell), -1), np.float64)


def _basic(records: Records, layout: Layout, reading: ReadOptions) -> list[NDArray[np.float64]]:
    numbers = records.numbers
    if layout.format.repair:
        layout.format.repair(numbers)
    if "ip_protocol" in numbers:
        zeek.name_unknown_transports(records)
    protocols = protocols_of(records, layout)
    # Zeek puts ICMP's type and code where the ports go, and Suricata leaves out ports that don't exist.
    portless = protocols.among(*ICMPS)
    if (empty := records.empty.get("dst_port")) is not None:
        portless |= empty & ~protocols.among("", *WITH_PORTS)
        records.empty["dst_port"] = empty & ~portless
    numbers["dst_port"] = np.where(portless, 0, numbers["dst_port"])
    duration = durations_of(records, layout, reading)
    refuse_odd_counts(records)
    payloads = payloads_of(records, layout, protocols)
    return [numbers["dst_port"], duration, numbers["fwd_packets"], numbers["bwd_packets"], *payloads]


def payloads_of(
    records: Records, layout: Layout, protocols: Words, *, by_ip_bytes: bool = False
) -> list[NDArray[np.float64]]:
    """Each way. With `by_ip_bytes`, a meter that counts payload too is read as one that doesn't."""
    numbers, ipv6 = records.numbers, np.zeros(len(records.lines), bool)
    if "src_ip" in records.texts and _holds(sources := text_of(records, "src_ip"), b":"):
        ipv6 = words_of(sources).mapped(lambda address: address.count(":") > 1, bool)
    payloads = []
    for way, back in (("fwd", "bwd"), ("bwd", "fwd")):
        traffic = (numbers[f"{way}_packets"], numbers[f"{back}_packets"], protocols, ipv6)
        payload = estimate_payload(numbers[f"{way}_bytes"], *traffic, layout.format.counting)
        if (ip_bytes := numbers.get(f"{way}_ip_bytes")) is not None:
            payload = np.where(np.isnan(payload) | by_ip_bytes, estimate_payload(ip_bytes, *traffic, "ip"), payload)
        payloads.append(payload)
    return payloads


def protocols_of(records: Records, layout: Layout) -> Words:
    if "protocol" not in records.texts:
        return Words([""], np.zeros(len(records.lines), np.int32))
    words, indices = words_of(records.texts["protocol"])
    protocols = Words([protocol_name(word) for word in words], indices)
    if "protocol" in layout.never_empty:
        records.refuse(protocols.among(""), "protocol", "it is empty")
    return protocols


def _holds(texts: pa.Array, character: bytes) -> bool:
    """A quick look, which may also see the cells around a slice."""
    return character in bytes(texts.buffers()[2] or b"")
