"""Logs with one JSON object a line: Zeek's JSON and Suricata's EVE."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from fedids.flows.arrays import from_numpy
from fedids.flows.formats import FORMATS, Format
from fedids.flows.layout import Layout, Request, column_key, identify, lay_out, unknown_format
from fedids.flows.records import Fault, Parsing, Records

_LINES_FOR_KEYS = 200


def parse_event(line: bytes) -> dict[str, Any] | None:
    """The line's object, or None if it holds none. The parser refuses nesting past 200 levels."""
    try:
        event = from_json(line.decode(errors="replace"))
    except ValueError:
        return None
    return event if isinstance(event, dict) else None


def value_at(event: dict[str, Any], name: str) -> Any:
    """`a.b` is a key of its own in Zeek's logs, and `b` inside `a` in Suricata's."""
    if name in event:
        return event[name]
    outer, _, inner = name.partition(".")
    nested = event.get(outer)
    return nested.get(inner) if isinstance(nested, dict) else None


def open_json_lines(file: str, blocks: Iterator[bytes], request: Request) -> Parsing:
    head = next(blocks)
    seen: dict[str, None] = {}
    for event in filter(None, map(parse_event, head.splitlines()[:_LINES_FOR_KEYS])):
        for key, value in event.items():
            seen |= dict.fromkeys([f"{key}.{inner}" for inner in value] if isinstance(value, dict) else [key])
    mixed = next((format for format in FORMATS if format.event and format.event[0] in seen), None)
    format = mixed or identify(list(seen), request.reading)
    if format is None:
        raise unknown_format(file)
    needed = () if mixed else set(format.required(format.schema)) - set(format.may_be_empty)
    layout = lay_out(file, format, _with_omitted(format, [] if mixed else list(seen), set(needed)), request)
    return Parsing(layout, "JSON lines", (partial(_parse, layout, block) for block in chain([head], blocks)))


def _with_omitted(format: Format, names: list[str], needed: set[str]) -> list[str]:
    """An event omits what is unset, so a key that the first ones lack may still come."""
    keys = {column_key(name) for name in names}
    for field, spellings in format.columns.items():
        options = spellings.split("|")
        if field not in needed and not keys & {column_key(option) for option in options}:
            names = [*names, options[0]]
            keys.add(column_key(options[0]))
    return names


def _parse(layout: Layout, block: bytes) -> Records:
    lines = block.splitlines()
    mark = layout.format.event
    events, kept, faults, set_aside = [], [], [], Counter[str]()
    for index, line in enumerate(lines):
        if not line.strip():
            set_aside["blank"] += 1
        elif (event := parse_event(line)) is None:
            faults.append(Fault(index, None, "it is not one whole JSON object"))
        elif mark and event.get(mark[0], mark[1]) != mark[1]:
            set_aside["another type of event"] += 1
        else:
            events.append(event)
            kept.append(index)
    records = Records(len(lines), np.array(kept, np.int64), faults=faults, set_aside=set_aside)
    for field, position in layout.positions.items():
        name = layout.header[position]
        values = [event.get(name) for event in events]
        if "." in name and None in values:
            values = [value_at(event, name) for event in events]
        if field in layout.number_fields and (numbers := _plain_numbers(values)) is not None:
            records.add_array(field, from_numpy(numbers, ~np.isnan(numbers)))
        else:
            records.add_cells(layout, {field: ["" if value is None else str(value) for value in values]})
    return records


def _plain_numbers(values: list[Any]) -> NDArray[np.float64] | None:
    """NaN for what is unset. None if any value is of another type."""
    with suppress(OverflowError):
        if set(map(type, values)) <= {int, float, type(None)}:
            return np.array(values, np.float64)
    return None
