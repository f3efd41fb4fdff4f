"""Flows in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.flows.arrays import from_numpy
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
    """Never features: `src_ip`, `src_port`, `dst_ip`, `dst_port`, `protocol` and `time`, or nulls."""

    def __len__(self) -> int:
        return len(self.values)

    def take(self, indices: NDArray[np.integer]) -> Self:
        return replace(
            self,
            values=self.values[indices],
            labels=self.labels[indices],
            rows=self.rows[indices],
            origins=self.origins[indices],
            context=None if self.context is None else self.context.take(from_numpy(indices)),
        )

    def class_counts(self) -> NDArray[np.int64]:
        return np.bincount(self.labels[self.labels >= 0], minlength=len(self.classes))


def concatenate(parts: Sequence[Flows]) -> Flows:
    """Join consecutive parts of one input."""
    return replace(
        parts[-1],
        values=np.concatenate([part.values for part in parts]),
        labels=np.concatenate([part.labels for part in parts]),
        rows=np.concatenate([part.rows for part in parts]),
        origins=np.concatenate([part.origins for part in parts]),
        context=_joined_context(parts),
    )


def _joined_context(parts: Sequence[Flows]) -> pa.Table | None:
    """Where only some files have addresses, the others' flows get nulls."""
    schema = next((part.context.schema for part in parts if part.context is not None), None)
    if schema is None:
        return None
    return pa.concat_tables(
        pa.table([pa.nulls(len(part), column.type) for column in schema], schema=schema)
        if part.context is None
        else part.context
        for part in parts
    )
