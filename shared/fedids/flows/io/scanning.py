"""One pass over an input: each file is recognised, then parsed and converted block by block."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.base.errors import UserError
from fedids.flows.arrays import from_numpy
from fedids.flows.behaviour.events import Events
from fedids.flows.io import no_flows, synthetic_mark, zeek
from fedids.flows.io.conversion import context_of, features_of
from fedids.flows.io.event_fields import events_of
from fedids.flows.io.formats import ZEEK
from fedids.flows.io.layout import Layout, NotFlows, Selection, wrong_schema
from fedids.flows.io.pairing.batches import Halves, halves_of
from fedids.flows.io.pairing.waiting import OnJoin, Paired, Waiting
from fedids.flows.io.recognition import recognise
from fedids.flows.io.records import Fault, Parsing, Records
from fedids.flows.io.sources import Source
from fedids.flows.labels import Label, labels_of
from fedids.flows.options import ReadOptions

_MAX_THREADS = 8
_TICK_SECONDS = 0.2
_BACKLOG_LINES = 1000
"""So many at once from a live source show that more have been written already."""
_SAMPLED = (
    "%s holds sampled records, whose counts are taken as they stand. Most packets and short flows are missing, so a "
    "flow may look unanswered, and scans and beacons may be missed: export without sampling."
)

log = logging.getLogger(__name__)


@dataclass
class File:
    """What has been seen of one file so far."""

    name: str
    layout: Layout
    container: str
    place_word: str
    lines: int = 0
    input: int = 0
    """Which of the paths led to it."""
    flows: int = 0
    synthetic_flows: int = 0
    joined: int = 0
    """Records that became part of a later one's flow."""
    sampled: bool = False
    set_aside: Counter[str] = field(default_factory=Counter)
    unit: str = "line"
    """What is set aside."""
    first_fault: str = ""
    followed: bool = False

    @property
    def why_no_flows(self) -> str | None:
        """If it held data, and none gave a flow."""
        cause = None if self.flows or self.joined else no_flows.cause(self.set_aside, self.unit, self.first_fault)
        return cause and f"{self.name} holds no flows. {cause}"

    def place(self, line: int) -> str:
        return f"{self.name}, {self.place_word} {line}"


@dataclass
class Block:
    """Consecutive flows of one file, without the rows that couldn't be read."""

    values: NDArray[np.float32]
    labels: list[Label]
    label_indices: NDArray[np.intp]
    context: pa.Table | None
    lines: NDArray[np.int64]
    rows: NDArray[np.int64]
    faults: list[Fault]
    synthetic_flows: int
    cells: pa.Table
    """The selection's `cells`."""
    events: Events | None
    file: int = 0
    """Its index among the scan's."""
    halves: Halves | None = None
    """In place of all but `lines`, `rows` and `faults`, until one-way records are paired."""


@dataclass
class Progress:
    """How far a log has been read. Whoever keeps one between scans sees to the records that still wait."""

    waiting: Waiting
    rows: int = 0


class Scan:
    """Iterate over it for blocks. A row that can't be read goes to `on_bad_row`, and keeps its number."""

    def __init__(
        self,
        sources: Iterable[Source],
        selection: Selection,
        on_bad_row: Callable[[str], None],
        on_other_file: Callable[[str], None] = log.warning,
        *,
        progress: Progress | None = None,
        on_join: OnJoin | None = None,
    ) -> None:
        self._sources, self._selection = sources, selection
        self._on_bad_row, self._on_other_file = on_bad_row, on_other_file
        self._progress, self._is_whole_input = progress or Progress(Waiting(selection.reading, on_join)), not progress
        self.files: list[File] = []
        self.names: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Block]:
        try:
            yield from self._files()
        except (UserError, KeyboardInterrupt):
            yield from self._last_flows()
            raise

    def _last_flows(self) -> Iterator[Block]:
        return self._paired(self._progress.waiting.all() if self._is_whole_input else ())

    def _paired(self, released: Iterable[Paired]) -> Iterator[Block]:
        for paired in released:
            if self._is_whole_input:
                self.files[paired.batch.file].flows -= paired.joined
                self.files[paired.batch.file].joined += paired.joined
            if len(paired.rows):
                yield block_of(paired, self._selection.reading)

    def _pair(self, source: Source, block: Block, halves: Halves, span: int) -> Iterator[Block]:
        file, waiting = self.files[-1], self._progress.waiting
        if halves.sampled and not file.sampled:
            file.sampled = True
            log.warning(_SAMPLED, file.name)
        halves.batch.lines, halves.batch.file, halves.connections["row"] = block.lines, len(self.files) - 1, block.rows
        yield from self._paired(waiting.add(halves))
        if source.live and span < _BACKLOG_LINES:
            yield from self._paired(waiting.overdue())
        while waiting and source.is_ready and not source.is_ready(_TICK_SECONDS):
            yield from self._paired(waiting.overdue())

    def _files(self) -> Iterator[Block]:
        other_files: dict[str, NotFlows] = {}
        refusals: dict[int, str] = {}
        for source in self._sources:
            with ExitStack() as stack:
                try:
                    parsing = recognise(source, self._selection, stack)
                except NotFlows as error:
                    is_other_log = isinstance(error, zeek.OtherLog)
                    if source.named and not is_other_log:
                        raise
                    other_files[source.name] = error
                    if not is_other_log:
                        refusals.setdefault(source.input, str(error))
                else:
                    yield from self._blocks(source, parsing)
        yield from self._last_flows()
        self._account_for(other_files, refusals)

    def _account_for(self, other_files: dict[str, NotFlows], refusals: dict[int, str]) -> None:
        """Each input that holds data must have given a flow. `refusals` has a reason for those with other files."""
        if not self.files:
            raise UserError(str(next(iter(other_files.values()), "The input holds no files: name a file of flows.")))
        fruitful = {file.input for file in self.files if file.flows or file.joined or file.followed}
        causes = [(file.input, cause) for file in self.files if (cause := file.why_no_flows)]
        recognised = {file.input for file in self.files}
        for input, cause in [*causes, *(each for each in refusals.items() if each[0] not in recognised)]:
            if input not in fruitful:
                raise UserError(cause)
        beside_zeek = any(file.layout.format is ZEEK for file in self.files)
        for line in [*(cause for _, cause in causes), *no_flows.other_files(other_files, beside_zeek=beside_zeek)]:
            self._on_other_file(line)

    def _blocks(self, source: Source, parsing: Parsing) -> Iterator[Block]:
        layout = parsing.layout
        if self.files and layout.schema != self.files[0].layout.schema:
            raise wrong_schema(source.name, layout.format, self.files[0].layout.schema)
        file = File(source.name, layout, parsing.container, parsing.place, parsing.lines_before, source.input)
        file.unit, file.followed = parsing.unit, source.followed
        self.files.append(file)
        self.names += (file.name,)
        yield from self._paired(
            self._progress.waiting.begin_file(layout.format.counting if layout.format.pairing else None)
        )
        threads = 0 if source.live else min(pa.cpu_count(), _MAX_THREADS)
        for records, block in _in_order(parsing, self._selection.reading, threads):
            for fault in block.faults:
                column = f", column {(records.layout or layout).column(fault.field)!r}" if fault.field else ""
                problem = f"{file.place_word} {file.lines + fault.line + 1}{column}: {fault.problem}"
                file.first_fault = file.first_fault or problem
                self._on_bad_row(f"{file.name}, {problem}")
            block.lines += file.lines + 1
            block.rows += self._progress.rows + 1
            self._progress.rows += len(block.rows) + len(block.faults) + records.numbered_aside
            block.file = len(self.files) - 1
            file.lines += records.span
            file.flows += len(block.rows)
            file.synthetic_flows += block.synthetic_flows
            file.set_aside += records.set_aside + Counter(unreadable=len(block.faults))
            if block.halves:
                yield from self._pair(source, block, block.halves, records.span)
            elif len(block.rows):
                yield block
        file.set_aside += parsing.set_aside


def block_of(paired: Paired, reading: ReadOptions) -> Block:
    block = _convert(lambda: paired.records, paired.batch.layout, reading)[1]
    labels, indices = paired.labels, paired.label_indices
    return replace(block, labels=labels, label_indices=indices, rows=paired.rows, file=paired.batch.file)


def _in_order(parsing: Parsing, reading: ReadOptions, threads: int) -> Iterator[tuple[Records, Block]]:
    """With threads, work ahead of the block that is due."""
    pending: deque[Future[tuple[Records, Block]]] = deque()
    with ThreadPoolExecutor(max(threads, 1)) as pool:
        for job in parsing.jobs:
            pending.append(pool.submit(_convert, job, parsing.layout, reading))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _convert(job: Callable[[], Records], layout: Layout, reading: ReadOptions) -> tuple[Records, Block]:
    """Lines and rows count from 0 at the start of the block."""
    records = job()
    layout = records.layout or layout
    if layout.format.pairing:
        return records, _unpaired(records, layout, reading)
    values = features_of(records, layout, reading)
    context = context_of(records, layout) if layout.has_context else None
    events = events_of(records, layout, values, reading) if layout.has_events else None
    labels, indices = labels_of(records)
    servers = records.texts.get("dst_ip") if layout.may_be_synthetic else None
    synthetic = 0 if servers is None else synthetic_mark.count_marked(servers, values[:, 0])
    cells = pa.table({name: records.texts[field] for name, field in layout.cell_fields.items()})
    lines, rows = records.lines, np.arange(len(values))
    faults = records.first_faults()
    if faults:
        bad_lines = np.array([fault.line for fault in faults])
        good = np.flatnonzero(~np.isin(lines, bad_lines))
        values, indices, lines = values[good], indices[good], lines[good]
        rows = np.arange(len(good)) + np.searchsorted(bad_lines, lines)
        context = None if context is None else context.take(from_numpy(good))
        events = None if events is None else events[good]
        cells = cells.take(from_numpy(good)) if cells.num_columns else cells
    return records, Block(values, labels, indices, context, lines, rows, faults, synthetic, cells, events)


def _unpaired(records: Records, layout: Layout, reading: ReadOptions) -> Block:
    halves, faults = halves_of(records, layout, reading), records.first_faults()
    numbered = np.union1d(records.lines, [fault.line for fault in faults]) if faults else records.lines
    lines, none = halves.batch.lines, np.zeros(0, np.intp)
    values, rows = np.zeros((0, 0), np.float32), np.searchsorted(numbered, lines)
    return Block(values, [], none, None, lines.copy(), rows, faults, 0, pa.table({}), None, halves=halves)
