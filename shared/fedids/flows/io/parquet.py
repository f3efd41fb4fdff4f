"""Parquet files and tables in memory, with the columns of any format."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from fedids.base.errors import UserError
from fedids.flows.arrays import cast_if_all_can, from_strings
from fedids.flows.io.json_keys import flattened
from fedids.flows.io.layout import Layout, Selection, identify, lay_out, unknown_format
from fedids.flows.io.records import EMPTY_CELLS, Parsing, Records

_ROWS_AT_ONCE = 10_000
"""Not a power of two, whose columns would collide in the cache as they are turned into rows."""


def open_parquet(file: str, path: Path, selection: Selection) -> Parsing:
    try:
        parquet = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16)
        names = _as_mapped(parquet.schema_arrow.empty_table(), selection).column_names
    except (pa.ArrowException, OSError):
        raise _damaged(file) from None
    layout = _lay_out(file, names, selection)
    return Parsing(layout, "Parquet", _jobs(file, parquet, layout), "row")


def open_table(name: str, table: pa.Table, selection: Selection) -> Parsing:
    table = _as_mapped(table, selection)
    layout = _lay_out(name, table.schema.names, selection)
    jobs = (partial(_parse, name, layout, batch) for batch in table.to_batches(_ROWS_AT_ONCE))
    return Parsing(layout, "table", jobs, "row")


def _as_mapped(table: pa.Table, selection: Selection) -> pa.Table:
    """A column map may name nested keys."""
    return flattened(table) if selection.reading.columns and not selection.reading.own else table


def _lay_out(file: str, names: list[str], selection: Selection) -> Layout:
    if not (format := identify(names, selection.reading)):
        raise unknown_format(file, names, selection.reading)
    return lay_out(file, format, names, selection)


def _jobs(file: str, parquet: pyarrow.parquet.ParquetFile, layout: Layout) -> Iterator[Callable[[], Records]]:
    columns = list({layout.header[position] for position in layout.positions.values()})
    try:
        with parquet:
            for batch in parquet.iter_batches(_ROWS_AT_ONCE, columns=columns):
                if set(columns) <= set(batch.schema.names):
                    yield partial(_parse, file, layout, batch)
                else:
                    flat = flattened(pa.Table.from_batches([batch])).to_batches()
                    yield from (partial(_parse, file, layout, each) for each in flat)
    except (pa.ArrowException, OSError):
        raise _damaged(file) from None


def _parse(file: str, layout: Layout, batch: pa.RecordBatch) -> Records:
    records = Records(len(batch), np.arange(len(batch)))
    names = batch.schema.names
    for field, position in layout.positions.items():
        array = batch.column(names.index(layout.header[position]))
        kind = array.type
        numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
        try:
            if pa.types.is_nested(kind) and field in layout.cell_fields.values():
                records.add_array(field, pa.nulls(len(array), pa.string()))
            elif field in layout.text_fields:
                records.add_array(field, array.cast(pa.string()))
            elif numeric:
                records.add_array(field, array.cast(pa.float64(), safe=False))
            elif pa.types.is_temporal(kind):
                raise pa.ArrowInvalid
            elif (numbers := _plain_numbers(cells := array.cast(pa.string()))) is not None:
                records.add_array(field, numbers)
            else:
                records.add_cells(layout, {field: [cell or "" for cell in cells.to_pylist()]})
        except pa.ArrowException:
            column = layout.column(field)
            raise UserError(f"{file}, column {column!r}: save it as numbers or text, not as {kind}.") from None
    return records


def _plain_numbers(cells: pa.Array) -> pa.Array | None:
    """pandas keeps a column of numbers as text if some cells have a mark such as `-`."""
    filled = pc.if_else(pc.is_in(cells, from_strings(EMPTY_CELLS)), pa.nulls(len(cells), cells.type), cells)
    return cast_if_all_can(filled, pa.float64())


def _damaged(file: str) -> UserError:
    return UserError(f"{file} is a Parquet file that is cut off or damaged: copy it again.")
