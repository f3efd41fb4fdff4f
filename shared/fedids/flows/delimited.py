"""Tables in text: CSV with any common delimiter, Zeek's TSV and ARFF.

pyarrow parses a clean block. A block that it refuses is read line by line, to say what each line is.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, compress

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fedids.errors import UserError
from fedids.flows.formats import KDD, Format
from fedids.flows.layout import Layout, Request, column_key, identify, lay_out, unknown_format
from fedids.flows.reading import Reading
from fedids.flows.records import EMPTY_CELLS, Fault, Parsing, Records, has_decimal_comma
from fedids.flows.schema import BINARY_CLASSES

MAX_TITLE_LINES = 200
MAX_COLUMNS = 5000
MAX_LINES_IN_CELL = 50

_DELIMITERS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}
_ZEEK_HEADER = "#fields"
_IOT23_GAP = "   "
"""IoT-23 appends its labels to Zeek's lines with three spaces in place of a tab."""
_ARFF_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('[^']*'|"[^"]*"|\S+)(.*)""", re.IGNORECASE)
_NUMBER = re.compile(r"\s*-?\d[\d.,]*\s*")
_LINES_FOR_DECIMALS = 2000


@dataclass(frozen=True)
class _Header:
    format: Format
    names: list[str]
    delimiter: str
    spaced: bool = False


def open_delimited(file: str, blocks: Iterator[bytes], request: Request) -> Parsing:
    """Read as far as the header, or as the first row of NSL-KDD, which has none."""
    above: list[str] = []
    head = b""
    for block in blocks:
        head += block
        lines = head.splitlines(keepends=True)
        for line in lines[len(above) : MAX_TITLE_LINES]:
            above.append(line.decode(errors="replace").rstrip("\r\n"))
            if header := _arff_header(above, request.reading) or _header(above[-1], request.reading):
                start = _first_row(above, header)
                layout = lay_out(file, header.format, header.names, request)
                sample = lines[start : start + _LINES_FOR_DECIMALS]
                decimal = _decimal_mark(sample, header.delimiter, layout)
                table = _Table(file, layout, request.reading, header.delimiter, decimal, header.spaced)
                rest = filter(None, chain([b"".join(lines[start:])], blocks))
                jobs = (partial(table.parse, block) for block in rest)
                container = "ARFF" if above[-1].lower().startswith("@data") else _DELIMITERS[header.delimiter]
                return Parsing(layout, container + ", decimal commas" * (decimal == ","), jobs, "line", start)
        if len(above) >= MAX_TITLE_LINES or len(head) > 4 << 20:
            break
    raise unknown_format(file)


def _split(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split(delimiter)
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell of over 128 KiB
        return [line]


def _header(line: str, reading: Reading) -> _Header | None:
    spaced = line.startswith(_ZEEK_HEADER) and bool(re.search(rf"\w{_IOT23_GAP}label", line))
    for delimiter in _DELIMITERS:
        if not 3 <= line.count(delimiter) < MAX_COLUMNS:
            continue
        cells = _split(line.replace(_IOT23_GAP, "\t") if spaced else line, delimiter)
        if names := _kdd_names(cells):
            return _Header(KDD, names, delimiter)
        names = cells[1:] if cells[0].strip() == _ZEEK_HEADER else cells
        if format := identify(names, reading):
            return _Header(format, names, delimiter, spaced)
    return None


def _kdd_names(cells: list[str]) -> list[str] | None:
    """Names for a row of NSL-KDD: 41 features, perhaps an index before and a label and difficulty after."""
    features = [feature.name for feature in KDD.schema.features]
    for index in (0, 1):
        row = [cell.strip().lower() for cell in cells[index:]]
        filled = len(row) - next((n for n, cell in enumerate(reversed(row)) if cell), len(row))
        if 41 <= filled <= 43 and row[1] in ("tcp", "udp", "icmp"):
            names = [*["index"] * index, *features, "label", "difficulty"][: len(cells)]
            return names + [""] * (len(cells) - len(names))
    return None


def _arff_header(lines: list[str], reading: Reading) -> _Header | None:
    if not lines[-1].lower().startswith("@data"):
        return None
    attributes = [match for line in lines if (match := _ARFF_ATTRIBUTE.match(line))]
    names = [match[1].strip("'\"") for match in attributes]
    if not (format := identify(names, reading)):
        return None
    if set(re.findall(r"\w+", attributes[-1][2])) == {"normal", "anomaly"}:
        format = replace(format, classes=BINARY_CLASSES)
    return _Header(format, names, ",")


def _first_row(lines: list[str], header: _Header) -> int:
    """Lines that look like flows are never taken for a title, even above the header."""
    for index, line in enumerate(lines):
        cells = _split(line, header.delimiter)
        numbered_columns = ",0,1,2,3,4,5," in f",{','.join(cells)},"
        if not numbered_columns and sum(map(bool, map(_NUMBER.fullmatch, cells))) > len(header.names) / 3:
            return index
    return len(lines)


def _decimal_mark(lines: list[bytes], delimiter: str, layout: Layout) -> str:
    positions = {layout.positions[field] for field in layout.number_fields}
    for line in lines:
        if (b'"' if delimiter == "," else b",") in line:
            cells = _split(line.decode(errors="replace").rstrip("\r\n"), delimiter)
            numbers = [cell.strip() for position, cell in enumerate(cells) if position in positions]
            if any(map(has_decimal_comma, numbers)):
                return ","
            if any("." in cell for cell in numbers) and delimiter == ",":
                break
    return "."


@dataclass(frozen=True)
class _Table:
    file: str
    layout: Layout
    reading: Reading
    delimiter: str
    decimal: str
    spaced: bool

    def parse(self, block: bytes) -> Records:
        if self.spaced:
            block = block.replace(_IOT23_GAP.encode(), b"\t")
        return self._parse_clean(block) or self._parse_by_line(block)

    @cached_property
    def _arrow_options(self) -> tuple[object, ...]:
        types = {
            str(position): pa.string() if field in self.layout.text_fields else pa.float64()
            for field, position in self.layout.positions.items()
        }
        names = [str(position) for position in range(len(self.layout.header))]
        return (
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=EMPTY_CELLS,
                decimal_point=self.decimal,
            ),
        )

    def _parse_clean(self, block: bytes) -> Records | None:
        # Arrow's reading thread may free its input as Python exits, which aborts if Python owns the memory.
        buffer = pa.allocate_buffer(len(block))
        memoryview(buffer).cast("B")[:] = block
        try:
            (batch,) = pyarrow.csv.read_csv(pa.BufferReader(buffer), *self._arrow_options).to_batches()
        except ValueError:
            return None
        lines = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")) + (not block.endswith(b"\n"))
        if len(batch) != lines:  # some are blank, or a quote took them in
            return None
        records = Records(len(batch), np.arange(len(batch)))
        for field, position in self.layout.positions.items():
            records.add_array(field, batch.column(str(position)))
        return None if self.layout.never_empty & records.empty.keys() else records

    def _parse_by_line(self, block: bytes) -> Records:
        lines = block.splitlines()
        width = len(self.layout.header)
        rows, kept, faults, set_aside = [], [], [], Counter[str]()
        set_aside["blank"] = lines.count(b"")
        for index, line in self._rows(lines):
            if not line.strip(f'{self.delimiter} \t"\x1a\ufeff'):
                set_aside["blank"] += 1
                continue
            cells = _split(line, self.delimiter)
            if kind := self._other_than_flow(cells):
                set_aside[kind] += 1
            elif len(cells) < width or "".join(cells[width:]).strip():
                cause = " (is a quote left open?)" * (line.count('"') % 2)
                faults.append(Fault(index, None, f"it should have {width} cells, but has {len(cells)}{cause}"))
            else:
                rows.append(cells)
                kept.append(index)
        records = Records(len(lines), np.array(kept, np.int64), faults=faults, set_aside=set_aside)
        columns = {field: [row[at] for row in rows] for field, at in self.layout.positions.items()}
        records.add_cells(self.layout, columns, self.decimal)
        return records

    def _rows(self, lines: list[bytes]) -> Iterator[tuple[int, str]]:
        """Lines that aren't empty. A quoted cell may span some, but a stray quote never takes in a flow."""
        delimiter, width, end = self.delimiter.encode(), len(self.layout.header), 0
        for index in compress(range(len(lines)), lines):
            if index < end:
                continue
            end = index + 1
            if lines[index].count(b'"') % 2:
                for last, line in enumerate(lines[end : index + MAX_LINES_IN_CELL], end):
                    if min(line.count(delimiter), lines[index].count(delimiter)) >= width // 2:
                        break
                    if line.count(b'"') % 2:
                        whole = b" ".join(lines[index : last + 1]).decode(errors="replace")
                        end = last + 1 if len(_split(whole, self.delimiter)) == width else end
                        break
            yield index, b" ".join(lines[index:end]).decode(errors="replace")

    def _other_than_flow(self, cells: list[str]) -> str | None:
        """Whether a line is a comment or the header again. A different header is an error."""
        first = cells[0].strip().lstrip("\ufeff")
        names = cells[1:] if first == _ZEEK_HEADER else cells
        if first.startswith(("#", "%", "@")) and first != _ZEEK_HEADER:
            is_row = len(cells) >= len(self.layout.header) and any(map(_NUMBER.fullmatch, cells[1:]))
            return None if is_row else "comment"
        if len(names) < 4 or len(names) > MAX_COLUMNS or any(map(_NUMBER.fullmatch, names)):
            return None
        keys = [column_key(name) for name in names]
        header, positions = self.layout.header, self.layout.positions.values()
        if all(at < len(keys) and keys[at] == column_key(header[at]) for at in positions):
            return "repeated header"
        if self._header_keys.intersection(keys) and identify(names, self.reading):
            raise UserError(f"{self.file} has a second header with other columns: save each table on its own.")
        return None

    @cached_property
    def _header_keys(self) -> set[str]:
        return {column_key(name) for name in self.layout.header} - {""}
