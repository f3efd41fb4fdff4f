"""Flows in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.flows.arrays import from_numpy, joined_records
from fedids.flows.behaviour.events import Events
from fedids.flows.schema import Schema

UNLABELLED = -1
SOME_ATTACK = -2
"""The label of a flow that is known to be an attack, but not of which class."""


@dataclass(frozen=True)
class Flows:
    """A table of flows in one schema."""

    schema: Schema
    classes: tuple[str, ...]
    """Benign first."""
    values: NDArray[np.float32]
    """[flows, features], in the schema's order and units. Infinity and NaN are kept."""
    labels: NDArray[np.int16]
    """An index into `classes`, `UNLABELLED` or `SOME_ATTACK`."""
    rows: NDArray[np.int64]
    """Each flow's place in the input, from 1, counted on through all the files."""
    origins: NDArray[np.int32]
    """Each flow's file, as an index into `files`."""
    files: tuple[str, ...]
    context: pa.Table | None = None
    """Never features: `src_ip`, `src_port`, `dst_ip`, `dst_port`, `protocol` and `time`, or nulls.

    A stream's may have Zeek's `uid` or Suricata's `flow_id` too.
    """
    synthetic: bool = False
    """Whether one of the files is from `fedids data synth`."""
    events: Events | None = None
    """In the `behaviour` schema, what the values were made from."""
    marked: NDArray[np.bool_] | None = None
    """Which flows have their label from an analyst's feedback, if any may."""
    suspects: "Flows | None" = None
    """The input's unlabelled flows that were left out as likely attacks. Every part of the table keeps them all."""

    def __len__(self) -> int:
        return len(self.values)

    def take(self, indices: NDArray[np.integer] | slice) -> Self:
        """A slice shares this table's memory, and indices copy it."""
        context = self.context
        if context is not None:
            context = context[indices] if isinstance(indices, slice) else context.take(from_numpy(indices))
        return replace(
            self,
            values=_taken(self.values, indices),
            labels=self.labels[indices],
            rows=self.rows[indices],
            origins=self.origins[indices],
            context=context,
            events=None if self.events is None else _taken(self.events, indices),
            marked=None if self.marked is None else self.marked[indices],
        )

    def are_marked(self) -> NDArray[np.bool_]:
        return np.zeros(len(self), bool) if self.marked is None else self.marked

    def class_counts(self) -> NDArray[np.int64]:
        return np.bincount(self.labels[self.labels >= 0], minlength=len(self.classes))


def _taken(array: NDArray[Any], indices: NDArray[np.integer] | slice) -> NDArray[Any]:
    """`take` copies a row or a record at once, where indexing goes field by field."""
    return array[indices] if isinstance(indices, slice) else array.take(indices, axis=0)


def concatenate(parts: Iterable[Flows]) -> Flows:
    """Join consecutive parts of one input. Parts from a generator are never all held at once."""
    # A bytearray grows where it lies, so the peak of memory is the size of the result.
    values, labels, rows, origins = (bytearray() for _ in range(4))
    contexts, events, marked = [], [], bytearray()
    for part in parts:
        values += part.values.astype(np.float32, order="C", copy=False).data
        labels += part.labels.astype(np.int16, order="C", copy=False).data
        rows += part.rows.astype(np.int64, order="C", copy=False).data
        origins += part.origins.astype(np.int32, order="C", copy=False).data
        contexts.append((len(part), part.context))
        events.append(part.events)
        marked += np.ascontiguousarray(part.are_marked()).data
    return replace(
        part,
        values=np.frombuffer(values, np.float32).reshape(-1, part.values.shape[1]),
        labels=np.frombuffer(labels, np.int16),
        rows=np.frombuffer(rows, np.int64),
        origins=np.frombuffer(origins, np.int32),
        context=_joined_context(contexts),
        events=None if any(each is None for each in events) else joined_records(cast(list[Events], events)),
        marked=np.frombuffer(marked, bool) if 1 in marked else None,
    )


def _joined_context(contexts: list[tuple[int, pa.Table | None]]) -> pa.Table | None:
    """Where only some files have addresses, the others' flows get nulls."""
    schema = next((context.schema for _, context in contexts if context is not None), None)
    if schema is None:
        return None
    tables = [
        pa.table([pa.nulls(flows, column.type) for column in schema], schema=schema) if context is None else context
        for flows, context in contexts
    ]
    return pa.concat_tables(tables, promote_options="default")
