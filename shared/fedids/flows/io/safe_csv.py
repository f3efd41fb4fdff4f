"""Writing CSV in which a flow's text stays text, in a spreadsheet and in a terminal."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv


def write_csv(table: pa.Table, file: BinaryIO, *, first: bool) -> None:
    """Append rows, after the header if they are the `first`. Text is quoted only if some needs it."""
    quoting = "none"
    for n, column in enumerate(table.columns):
        if not pa.types.is_string(column.type):
            continue
        if pc.any(pc.match_substring_regex(column, r'^[\s=+@-]|[",\pC]')).as_py():
            visible = pc.replace_substring_regex(column, r"\pC", "?")
            inert = pc.replace_substring_regex(visible, r"^\s*[=+@-]", r"'\0")
            table, quoting = table.set_column(n, table.field(n), inert), "needed"
    options = pyarrow.csv.WriteOptions(
        include_header=first, quoting_style=quoting, quoting_header="none", batch_size=8192
    )
    pyarrow.csv.write_csv(table, file, options)
