"""Telling a file's format from the names of its columns, and finding the columns that a reading needs."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from fedids.base.errors import UserError
from fedids.flows.io import synthetic_mark
from fedids.flows.io.columns import CONTEXT_SPELLINGS, column_key, find_column, listed, no_such_column
from fedids.flows.io.formats import (
    BASIC_FIELDS,
    CONTEXT_FIELDS,
    FORMATS,
    ID_FIELDS,
    LABEL_FIELDS,
    ONE_WAY_FORMATS,
    PAIRING_FIELDS,
    Format,
    mapped_format,
    own_format,
)
from fedids.flows.options import ReadOptions
from fedids.flows.own.declaration import OWN, schema_of
from fedids.flows.schema import Feature, Schema
from fedids.flows.schemas import BASIC, SCHEMAS

_TEXT_FIELDS = {"src_ip", "dst_ip", "src_ipv6", "dst_ipv6", "protocol", "time", "end", *LABEL_FIELDS}
_TEXT_FIELDS |= {"flags", "scope", "uid"}
_HELP_BASIC = ("protocol", "src_ip", "src_ipv6", "fwd_duration", "missed_bytes", "ip_protocol")
"""Fields that make `basic` more exact, where a file has them."""
_PLACING_FIELDS = ("src_ip", "dst_ip", "time")
"""A file with none of these has no context."""
_EVENT_FIELDS = {"src_ip": "source address", "dst_ip": "target address", "protocol": "protocol", "time": "start time"}
_REPEATED_BY_CIC = "fwdheaderlength"
_OWN_FEATURE, _CELLS = "feature:", "cells:"
"""Before a name that a user chose, these keep its field apart from ours, such as `time`."""


class NotFlows(UserError):
    """A file that holds something else altogether, such as a README."""


@dataclass(frozen=True)
class Selection:
    """What is wanted of each file."""

    reading: ReadOptions
    labels: bool
    context: bool
    cells: tuple[str, ...] | None = ()
    """Columns that are wanted as text too, whatever else they are. None for all that have a name."""
    events: bool = False
    """Whether a sensor's flows are wanted as events too, if they have addresses and times. `behaviour` demands them."""
    skipped: Collection[str] = ()
    """Features that are not read, and are given as 0."""


@dataclass(frozen=True)
class Layout:
    """Where one file keeps the fields that are wanted of it."""

    format: Format
    schema: Schema
    header: tuple[str, ...]
    positions: dict[str, int]
    has_context: bool
    may_be_synthetic: bool
    has_events: bool = False

    @property
    def own(self) -> bool:
        return self.schema.name == OWN

    def field(self, feature: Feature) -> str:
        if self.schema is BASIC:
            return BASIC_FIELDS[BASIC.features.index(feature)]
        return _OWN_FEATURE * self.own + feature.name

    @cached_property
    def cell_fields(self) -> dict[str, str]:
        """The field of each of the selection's `cells`, by the column's name."""
        return {field.removeprefix(_CELLS): field for field in self.positions if field.startswith(_CELLS)}

    @cached_property
    def text_fields(self) -> list[str]:
        """One of these may share its column with a number field."""
        texts = {self.field(feature) for feature in self.schema.features if feature.kind == "category"}
        texts |= {*_TEXT_FIELDS, *self.cell_fields.values(), *(CONTEXT_FIELDS if self.own else ())}
        return [field for field in self.positions if field in texts]

    @cached_property
    def features_in_cells(self) -> set[str]:
        """The features that are read from the columns in `cell_fields`."""
        positions = {self.positions[field] for field in self.cell_fields.values()}
        return {each.name for each in self.schema.features if self.positions.get(self.field(each)) in positions}

    @cached_property
    def number_fields(self) -> list[str]:
        return [field for field in self.positions if field not in self.text_fields]

    @cached_property
    def never_empty(self) -> set[str]:
        return set() if self.own else set(self.format.required(self.schema)) - set(self.format.may_be_empty)

    @property
    def classes(self) -> tuple[str, ...]:
        return (self.format.classes if self.schema is self.format.schema else None) or self.schema.classes

    def column(self, field: str) -> str:
        return self.header[self.positions[field]].strip()


def identify(header: Sequence[str], reading: ReadOptions) -> Format | None:
    """The format that has most of its columns in `header`, if any has over half."""
    if reading.own:
        needed = _own_columns(reading)
        found = sum(find_column(name, header) is not None for name in needed)
        is_header = found > len(needed) / 2 and (reading.features or sum(map(bool, header)) > 1)
        return own_format(schema_of(reading.features or ())) if is_header else None
    keys = {column_key(name) for name in header}
    names = {name.strip().lower() for name in header}

    def share(format: Format) -> float:
        required = format.required(_schema_for(format, reading))
        return sum(not keys.isdisjoint(_keys(format.columns[field])) for field in required) / len(required)

    known = [format for format in (*FORMATS, *ONE_WAY_FORMATS) if format.marked_by and format.marked_by(names)]
    known = known or [format for format in FORMATS if not format.marked_by]
    best = max([mapped_format(reading.columns), *known] if reading.columns else known, key=share)
    return best if share(best) > 0.5 else None


def lay_out(file: str, format: Format, header: Sequence[str], selection: Selection) -> Layout:
    """Find the wanted fields in `header`, or say why this file can't give them."""
    layout = (_lay_out_own if selection.reading.own else _lay_out_known)(file, format, header, selection)
    names = selection.cells
    if names is None:
        names = tuple(name.strip() for name in header if name.strip())
    positions = {_CELLS + name: position for name, position in _positions_of(file, names, header).items()}
    return replace(layout, positions=layout.positions | positions)


def _own_columns(reading: ReadOptions) -> list[str]:
    """Until the features are inferred, the label column is all that is known of a table."""
    return [column.name for column in reading.features] if reading.features else [reading.label or ""]


def _positions_of(file: str, names: Sequence[str], header: Sequence[str]) -> dict[str, int]:
    found = {name: position for name in names if (position := find_column(name, header)) is not None}
    if missing := [name for name in names if name not in found]:
        raise UserError(no_such_column(file, missing, header))
    return found


def _lay_out_own(file: str, format: Format, header: Sequence[str], selection: Selection) -> Layout:
    names, label = [name.strip() for name in header], selection.reading.label
    features = _positions_of(file, [feature.name for feature in format.schema.features], header)
    # Of features that differ only in case or punctuation, one can't stand in for another.
    shared = Counter(features.values())
    if missing := [name for name, at in features.items() if shared[at] > 1 and name != names[at]]:
        raise UserError(no_such_column(file, missing, header))
    positions = {_OWN_FEATURE + name: position for name, position in features.items()}
    if selection.labels and label:
        if (position := find_column(label, header)) is not None and position not in shared:
            positions["label"] = position
        elif not selection.reading.assume_benign:
            raise UserError(f"{file} lacks the label column {label!r}: add it, or name another as `label` in a config.")
    counts = Counter(names)
    for name in (names[position] for position in positions.values()):
        if counts[name] > 1 and column_key(name) != _REPEATED_BY_CIC:
            raise _named_twice(file, name)
    context = {}
    for field, keys in CONTEXT_SPELLINGS.items() if selection.context else ():
        if found := [position for key in keys if (position := find_column(key, header)) is not None]:
            context[field] = found[0]
    has_context = not context.keys().isdisjoint(_PLACING_FIELDS)
    return Layout(
        format, format.schema, tuple(header), positions | (context if has_context else {}), has_context, False
    )


def _lay_out_known(file: str, format: Format, header: Sequence[str], selection: Selection) -> Layout:
    schema = _schema_for(format, selection.reading)
    if _plain_name(selection.reading) not in (None, schema.name):
        raise wrong_schema(file, format, SCHEMAS[selection.reading.schema_name or ""])

    places: dict[str, list[int]] = {}
    for position, name in enumerate(header):
        places.setdefault(column_key(name), []).append(position)
    found = {field: keys[0] for field in format.columns if (keys := _present(format, field, places))}

    format = format.fitted({field: _spelling(format, field, key) for field, key in found.items()})
    required = format.required(schema)
    if missing := [field for field in required if field not in found]:
        raise _missing_columns(file, format, schema, missing)
    unplaced = [name for field, name in _EVENT_FIELDS.items() if field not in found]
    if unplaced and selection.reading.behaviour:
        raise UserError(
            f"{file} ({format.name}) has no {' or '.join(unplaced)}, which the behaviour schema needs: "
            "export it with those, or train a model of your own with --schema basic."
        )
    has_events = schema is BASIC and not unplaced and (selection.events or selection.reading.behaviour)
    has_context = selection.context and any(field in found for field in _PLACING_FIELDS)
    may_be_synthetic = selection.labels and places.keys() == set(map(column_key, synthetic_mark.COLUMNS))
    wanted = [
        *(field for field in required if field not in selection.skipped),
        *(_HELP_BASIC if schema is BASIC else ()),
        *(LABEL_FIELDS if selection.labels else ID_FIELDS if has_context else ()),
        *((*CONTEXT_FIELDS, "dst_ipv6") if has_context or has_events else ()),
        *(("dst_ip",) if may_be_synthetic else ()),
        *(PAIRING_FIELDS if format.pairing else ()),
    ]
    keys_wanted = {field: found[field] for field in wanted if field in found}
    for key in keys_wanted.values():
        if len(places[key]) > 1 and key != _REPEATED_BY_CIC:
            raise _named_twice(file, header[places[key][0]].strip())
    positions = {field: places[key][0] for field, key in keys_wanted.items()}
    layout = Layout(format, schema, tuple(header), positions, has_context, may_be_synthetic, has_events)
    numbers = {positions[field] for field in layout.number_fields}
    for field in layout.text_fields:
        if positions[field] in numbers:
            raise UserError(f"{file}: {layout.column(field)!r} can't be both {field} and a number: correct `columns`.")
    return layout


def wrong_schema(file: str, format: Format, wanted: Schema) -> UserError:
    shared = format.gives(BASIC) and any(other.schema is wanted and other.gives(BASIC) for other in FORMATS)
    fix = "train with --schema basic" if shared else f"train a model on it alone, with --schema {format.schema.name}"
    return UserError(
        f"{file} is in the {format.schema.name} schema ({format.name}), but {wanted.name} is needed: "
        f"give only files in the {wanted.name} schema, or {fix}."
    )


def _named_twice(file: str, name: str) -> UserError:
    return UserError(f"{file} has two columns named {name!r}: remove or rename the wrong one.")


def unknown_format(file: str, header: Sequence[str], reading: ReadOptions) -> NotFlows:
    """`header` is the likeliest that the file has."""
    if reading.own:
        if missing := [name for name in _own_columns(reading) if find_column(name, header) is None]:
            return NotFlows(no_such_column(file, missing, header))
        return NotFlows(f"{file} has no column but its labels: give a table with features too.")
    return NotFlows(
        f"{file} has no columns of a known flow format: keep the header row that the meter wrote, "
        "name your own columns under `columns` in a config, or train on them with --schema own --label COLUMN."
    )


def _missing_columns(file: str, format: Format, schema: Schema, missing: list[str]) -> UserError:
    names = [format.columns[field].split("|")[0] for field in missing]
    basic_would_do = schema is not BASIC and format.also_basic
    basic_would_do &= not {format.columns[field] for field in missing} & {
        format.columns.get(field) for field in format.basic_fields
    }
    return UserError(
        f"{file} ({format.name}) lacks {listed(names)}: "
        f"export it again with every column{', or train with --schema basic' * basic_would_do}."
    )


def _schema_for(format: Format, reading: ReadOptions) -> Schema:
    wanted = SCHEMAS.get(_plain_name(reading) or "")
    return wanted if wanted and format.gives(wanted) else format.schema


def _plain_name(reading: ReadOptions) -> str | None:
    """The schema in which each flow is read by itself."""
    return BASIC.name if reading.behaviour else reading.schema_name


@lru_cache(1024)
def _keys(spellings: str) -> tuple[str, ...]:
    return tuple(map(column_key, spellings.split("|")))


def _spelling(format: Format, field: str, key: str) -> str:
    return format.columns[field].split("|")[_keys(format.columns[field]).index(key)]


def _present(format: Format, field: str, places: dict[str, list[int]]) -> list[str]:
    return [key for key in _keys(format.columns[field]) if key in places]
