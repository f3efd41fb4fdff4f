"""One pass over an input: each file is recognised, then parsed and converted block by block."""

import codecs
import logging
import re
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.errors import UserError
from fedids.flows import captures
from fedids.flows.arrays import from_numpy
from fedids.flows.conversion import context_of, features_of
from fedids.flows.delimited import open_delimited
from fedids.flows.json_lines import open_json_lines
from fedids.flows.labels import Label, labels_of
from fedids.flows.layout import Layout, NotFlows, Request, wrong_schema
from fedids.flows.records import Fault, Parsing, Records
from fedids.flows.sources import Source, whole_lines

_MAX_THREADS = 8

log = logging.getLogger(__name__)


@dataclass
class File:
    """What has been seen of one file so far."""

    name: str
    layout: Layout
    container: str
    place_word: str
    lines: int = 0
    flows: int = 0
    set_aside: Counter[str] = field(default_factory=Counter)

    def place(self, line: int) -> str:
        return f"{self.name}, {self.place_word} {line}"


@dataclass
class Block:
    """Consecutive flows of the latest file, without the rows that couldn't be read."""

    values: NDArray[np.float32]
    labels: list[Label]
    label_indices: NDArray[np.intp]
    context: pa.Table | None
    lines: NDArray[np.int64]
    rows: NDArray[np.int64]
    faults: list[Fault]


class Scan:
    """Iterate over it for blocks. A row that can't be read goes to `on_bad_row`, and keeps its number."""

    def __init__(
        self,
        sources: Iterable[Source],
        request: Request,
        on_bad_row: Callable[[str], None],
        on_other_file: Callable[[str], None] = log.warning,
    ) -> None:
        self._sources, self._request = sources, request
        self._on_bad_row, self._on_other_file = on_bad_row, on_other_file
        self._rows = 0
        self.files: list[File] = []
        self.names: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Block]:
        other_files = []
        for source in self._sources:
            with ExitStack() as stack:
                try:
                    parsing = _recognise(source, self._request, stack)
                except NotFlows as error:
                    if source.named:
                        raise
                    other_files.append(str(error))
                else:
                    yield from self._blocks(source, parsing)
        if not self.files:
            raise UserError(other_files[0] if other_files else "The input holds no files: name a file of flows.")
        for reason in other_files:
            self._on_other_file(f"Set aside: {reason}")

    def _blocks(self, source: Source, parsing: Parsing) -> Iterator[Block]:
        layout = parsing.layout
        if self.files and layout.schema is not self.files[0].layout.schema:
            raise wrong_schema(source.name, layout.format, self.files[0].layout.schema)
        file = File(source.name, layout, parsing.container, parsing.place, parsing.lines_before)
        self.files.append(file)
        self.names += (file.name,)
        for records, block in _in_order(parsing, threads=0 if source.live else min(pa.cpu_count(), _MAX_THREADS)):
            for fault in block.faults:
                column = f", column {layout.column(fault.field)!r}" if fault.field else ""
                self._on_bad_row(f"{file.place(file.lines + fault.line + 1)}{column}: {fault.problem}")
            block.lines += file.lines + 1
            block.rows += self._rows + 1
            self._rows += len(block.rows) + len(block.faults)
            file.lines += records.span
            file.flows += len(block.rows)
            file.set_aside += records.set_aside + Counter(unreadable=len(block.faults))
            if len(block.rows):
                yield block


def _recognise(source: Source, request: Request, stack: ExitStack) -> Parsing:
    name = source.name
    first = next(source.chunks, b"")
    if first.startswith(b"PAR1"):
        from fedids.flows.parquet import open_parquet

        return open_parquet(name, _on_disk(source, first, stack), request)
    if first.startswith(captures.MAGICS):
        table = stack.enter_context(closing(captures.metered(name, _on_disk(source, first, stack))))
        parsing = open_delimited(name, whole_lines(name, table), _without_column_map(request))
        layout = replace(parsing.layout, format=replace(parsing.layout.format, name="packet capture"))
        return replace(parsing, layout=layout, container="metered by NFStream", place="flow", lines_before=0)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UserError(f"{name} is UTF-16 text: save it as UTF-8 (in Excel, as CSV UTF-8).")
    if b"\0" in first[:1024]:
        raise NotFlows(f"{name} is a binary file, or not UTF-8: give text, gzip, zip, Parquet, pcap or pcapng.")
    blocks = whole_lines(name, chain([first.removeprefix(codecs.BOM_UTF8)], source.chunks))
    head = next(blocks, b"")
    if not head.strip() and not (head := head + next(blocks, b"")).strip():
        raise NotFlows(f"{name} is empty: give a file that holds flows.")
    if re.match(rb"\s*(\[\s*\{|\{\s*\n)", head):
        raise NotFlows(f"{name} is a JSON document: give one object a line, as `jq -c` writes them.")
    # A log taken up in mid-line starts with the end of an object.
    is_json = any(line.lstrip().startswith(b"{") for line in head.lstrip().split(b"\n", 2)[:2])
    return (open_json_lines if is_json else open_delimited)(name, chain([head], blocks), request)


def _without_column_map(request: Request) -> Request:
    return replace(request, reading=request.reading.model_copy(update={"columns": None}))


def _on_disk(source: Source, first: bytes, stack: ExitStack) -> Path:
    if source.path:
        return source.path
    path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fedids-"))) / "unpacked"
    with path.open("wb") as file:
        file.writelines(chain([first], source.chunks))
    return path


def _in_order(parsing: Parsing, threads: int) -> Iterator[tuple[Records, Block]]:
    """With threads, work ahead of the block that is due."""
    pending: deque[Future[tuple[Records, Block]]] = deque()
    with ThreadPoolExecutor(max(threads, 1)) as pool:
        for job in parsing.jobs:
            pending.append(pool.submit(_convert, job, parsing.layout))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _convert(job: Callable[[], Records], layout: Layout) -> tuple[Records, Block]:
    """Lines and rows count from 0 at the start of the block."""
    records = job()
    values = features_of(records, layout)
    context = context_of(records, layout) if layout.has_context else None
    labels, indices = labels_of(records)
    lines, rows = records.lines, np.arange(len(values))
    faults = sorted({fault.line: fault for fault in reversed(records.faults)}.values())
    if faults:
        bad_lines = np.array([fault.line for fault in faults])
        good = np.flatnonzero(~np.isin(lines, bad_lines))
        values, indices, lines = values[good], indices[good], lines[good]
        rows = np.arange(len(good)) + np.searchsorted(bad_lines, lines)
        context = None if context is None else context.take(from_numpy(good))
    return records, Block(values, labels, indices, context, lines, rows, faults)
