"""Putting any number of flows in order of time, with only a few periods of them in memory.

No period is complete before the input ends: a sensor writes a flow when it ends, which may be days after its start, and
files come in any order. So what was made of each flow waits in a temporary SQLite database, which has no name in any
folder and goes with the process.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedids.base.errors import TemporaryError
from fedids.tasks.nodes.traffic import Records

_FLOWS_A_BATCH = 16_384


def records_of(columns: Mapping[str, NDArray[Any]]) -> Records:
    kinds = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    records = np.empty(len(columns["times"]), np.dtype(kinds, align=True))
    for name, column in columns.items():
        records[name] = column
    return records


def in_order_of_time(chunks: Iterable[Records], seconds: float) -> Iterator[Records]:
    """The same records by their `times`, in batches of whole periods of `seconds`. Ties keep the input's order."""
    try:
        with closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE parts (period INTEGER, records BLOB)")
            database.execute("CREATE INDEX by_period ON parts (period)")
            kind = None
            for chunk in chunks:
                kind = chunk.dtype
                database.executemany("INSERT INTO parts VALUES (?, ?)", _by_period(chunk, seconds))
            if kind:
                yield from _batches(database.execute("SELECT * FROM parts ORDER BY period, rowid"), kind)
    except sqlite3.OperationalError as error:
        raise TemporaryError(
            f"The flows can't be sorted by time in a temporary file ({error}): "
            "set TMPDIR to a folder with room for 200 bytes a flow."
        ) from error


def _by_period(records: Records, seconds: float) -> Iterator[tuple[int, bytes]]:
    records = _sorted(records)
    periods, starts = np.unique((records["times"] // seconds).astype(np.int64), return_index=True)
    content, bounds = records.tobytes(), (np.append(starts, len(records)) * records.itemsize).tolist()
    return zip(periods.tolist(), (content[start:end] for start, end in pairwise(bounds)), strict=True)


def _batches(parts: Iterable[tuple[int, bytes]], kind: np.dtype[np.void]) -> Iterator[Records]:
    batch = bytearray()
    for _, period in groupby(parts, itemgetter(0)):
        for _, records in period:
            batch += records
        if len(batch) >= _FLOWS_A_BATCH * kind.itemsize:
            yield _sorted(np.frombuffer(batch, kind))
            batch = bytearray()
    if batch:
        yield _sorted(np.frombuffer(batch, kind))


def _sorted(records: Records) -> Records:
    return records.take(np.argsort(records["times"], kind="stable"))
