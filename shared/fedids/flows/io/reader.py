"""Files into flows: all at once for training and evaluation, or chunk by chunk for detection."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.base.config import InMemory, Input
from fedids.base.errors import UserError
from fedids.flows.arrays import from_numpy
from fedids.flows.behaviour.history import History
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.behaviour.timeline import Timeline
from fedids.flows.io.layout import Selection
from fedids.flows.io.pairing.waiting import OnJoin, Paired
from fedids.flows.io.scanning import Block, Progress, Scan, block_of
from fedids.flows.io.sources import Source, open_sources
from fedids.flows.io.synthetic_mark import LOG_COLUMN
from fedids.flows.labelling.feedback import Feedback, feedback_in
from fedids.flows.labels import IGNORED, Label, LabelBook, Purpose, class_of, classes_in, no_benign_label, usable_class
from fedids.flows.options import ReadOptions
from fedids.flows.own.inference import ColumnFindings, with_features
from fedids.flows.schema import BINARY_CLASSES, Schema
from fedids.flows.schemas import BASIC, CIC, SCHEMAS
from fedids.flows.table import UNLABELLED, Flows, concatenate

MAX_CHUNK_FLOWS = 32_768
NO_HISTORY = (
    "Some flows have no addresses, or no time that can be read, so all are read in the basic schema, which can't see "
    "scans or beacons: --schema behaviour says which."
)

log = logging.getLogger(__name__)


def read_flows(
    paths: Sequence[Input],
    reading: ReadOptions,
    *,
    purpose: Purpose,
    progress: Callable[[int, int], None] | None = None,
    context: bool = False,
    history: bool = True,
) -> Flows:
    """Read labelled flows, duplicates and all, and stop at a row that can't be read.

    An attack of none of the classes is an error in training, and `SOME_ATTACK` in evaluation.
    `progress` hears of the bytes read and the bytes in all.
    """
    return read_labelled(paths, reading, progress=progress, context=context, history=history).usable(reading, purpose)


def schema_names_of(schema: Schema) -> tuple[str, ...]:
    """Those that its flows can be given in. The first of CICFlowMeter's features are those of `basic`."""
    return (CIC.name, BASIC.name) if schema is CIC else (schema.name,)


@dataclass(frozen=True)
class LabelledFlows:
    """Flows with their files' own labels, as numbers in `book`, ready to be put in any list of classes."""

    flows: Flows
    book: LabelBook
    inputs: Sequence[Input]
    file_inputs: tuple[int, ...]
    """For each of the flows' files, which of the `inputs` led to it."""
    cells: tuple[pa.Table, ...] = ()
    """The columns that were asked for as text, for one run of flows after another."""
    features_in_cells: frozenset[str] = frozenset()
    findings: ColumnFindings = field(default_factory=ColumnFindings)
    timeline: Timeline | None = None
    """If all are a sensor's flows, with addresses and times."""

    def usable(self, reading: ReadOptions, purpose: Purpose) -> Flows:
        """In their classes, if every label is one that `purpose` can use."""
        labels, classes = self.book.numbers, self.flows.classes
        if reading.own and purpose == "train" and any(labels) and not self.has_benign(reading):
            raise UserError(no_benign_label(labels, reading))
        return self.classed(classes, lambda label, place: usable_class(label, place, classes, reading, purpose))

    def has_benign(self, reading: ReadOptions) -> bool:
        return any(class_of(label, BINARY_CLASSES, reading) == 0 for label in self.book.numbers)

    @property
    def schema_names(self) -> tuple[str, ...]:
        return (BEHAVIOUR.name, BASIC.name) if self.timeline else schema_names_of(self.flows.schema)

    def in_schema(self, name: str | None, *, daily: bool = False, apart: bool = False) -> "LabelledFlows":
        """For `behaviour`, history may be `daily`, and may keep the inputs `apart` as networks of their own."""
        if self.timeline and (name or self.flows.schema.name) == BEHAVIOUR.name:
            networks = self.file_inputs if apart else ()
            return replace(self, flows=self.timeline.in_behaviour(self.flows, daily=daily, networks=networks))
        if self.timeline and name == BASIC.name:
            return replace(self, flows=self.timeline.in_basic(self.flows))
        if name in (None, self.flows.schema.name):
            return self
        if name not in self.schema_names:
            raise UserError(f"These flows are in the {self.flows.schema.name} schema: read them with schema={name!r}.")
        schema = SCHEMAS[name]
        values = self.flows.values[:, : len(schema.features)]
        return replace(self, flows=replace(self.flows, schema=schema, classes=schema.classes, values=values))

    def as_read_by(self, reading: ReadOptions, *, apart: bool = False) -> "LabelledFlows":
        wanted = np.array([class_of(label, (), reading) != IGNORED for label in self.book.numbers])
        flows = self.flows if wanted.all() else self.flows.take(np.flatnonzero(wanted[self.flows.labels]))
        flows = (
            replace(self, flows=flows).in_schema(reading.schema_name, daily=reading.daily_history, apart=apart).flows
        )
        return replace(self, flows=replace(flows, classes=reading.chosen_classes or flows.classes))

    def classed(self, classes: tuple[str, ...], code_of: Callable[[Label, str], int]) -> Flows:
        """`code_of` takes a label and the place where it first stands."""
        codes = np.array(list(map(code_of, self.book.numbers, self.book.places)), np.int16)
        return replace(self.flows, classes=classes, labels=codes[self.flows.labels])


def read_labelled(
    paths: Sequence[Input],
    reading: ReadOptions,
    *,
    progress: Callable[[int, int], None] | None = None,
    context: bool = False,
    cells: tuple[str, ...] | None = (),
    history: bool = True,
    apart: bool = False,
    on_bad_row: Callable[[str], None] | None = None,
) -> LabelledFlows:
    """`cells` are columns to give as text, which the `own` schema then has no feature of. None gives all as well.

    With `history`, a sensor's flows come in `behaviour` if they can, unless the reading names another schema.
    With `on_bad_row`, a row that can't be read is left out. A folder's feedback.yaml labels the flows that it matches.
    """
    if (read := _read_already(paths, reading)) and not reading.own and cells == ():
        return read.as_read_by(reading, apart=apart)
    paths = _original(paths)
    reading, findings = with_features(paths, reading, cells or ())
    findings.warn()
    feedback = feedback_in(paths, reading.time_format)
    selection = Selection(reading, True, context or bool(feedback), cells, events=history and not reading.schema_name)
    scan = Scan(open_sources(paths, progress), selection, on_bad_row or stop_at)
    book, texts, placed = LabelBook(), list[pa.Table](), list[Flows]()
    parts = _numbered_parts(scan, book, reading, feedback, texts, placed)
    if not context:
        parts = (replace(part, context=None) for part in parts)
    if (first := next(parts, None)) is None:
        raise UserError(f"{', '.join(map(str, paths))} holds no flows: `fedids data inspect` shows what it holds.")
    flows = concatenate(chain([first], parts))
    synthetic = any(2 * file.synthetic_flows > file.flows or LOG_COLUMN in file.layout.header for file in scan.files)
    flows = replace(flows, classes=classes_of(scan, book, reading), files=scan.names, synthetic=synthetic)
    in_cells = frozenset(name for file in scan.files for name in file.layout.features_in_cells)
    read = LabelledFlows(flows, book, paths, tuple(file.input for file in scan.files), tuple(texts), in_cells, findings)
    if sum(map(len, placed)) < sum(file.flows for file in scan.files):
        if any(file.layout.has_events for file in scan.files):
            log.warning(NO_HISTORY)
        return read
    as_behaviour = reading.model_copy(update={"schema_name": BEHAVIOUR.name})
    return replace(read, timeline=Timeline(concatenate(placed))).as_read_by(as_behaviour, apart=apart)


def _read_already(paths: Sequence[Input], reading: ReadOptions | None = None) -> LabelledFlows | None:
    """None too if they were read without the addresses and times that the `reading` needs."""
    read = [path.content for path in paths if isinstance(path, InMemory) and isinstance(path.content, LabelledFlows)]
    if read and len(paths) > 1:
        raise UserError("Flows that were read already can't be joined with others: give fedids.read all the inputs.")
    return read[0] if read and (read[0].timeline or not (reading and reading.behaviour)) else None


def _original(paths: Sequence[Input]) -> Sequence[Input]:
    """For flows that were read already, the inputs that they came from."""
    return read.inputs if (read := _read_already(paths)) else paths


def _numbered_parts(
    scan: Scan,
    book: LabelBook,
    reading: ReadOptions,
    feedback: list[Feedback],
    texts: list[pa.Table],
    placed: list[Flows],
) -> Iterator[Flows]:
    """Flows whose labels are numbers in `book`, less those that are set aside.

    Cells go to `texts`, and all flows that have events to `placed`.
    """
    is_wanted = cache(lambda label: class_of(label, (), reading) != IGNORED)
    for block in scan:
        flows = _flows(scan, block, reading, number_labels(scan, block, book))
        for marks in feedback:
            flows = marks.applied(flows, book)
        if block.events is not None:
            placed.append(replace(flows, context=None, events=block.events))
        cells = block.cells
        if not all(wanted := list(map(is_wanted, book.numbers))):
            kept = np.flatnonzero(np.array(wanted)[flows.labels])
            flows, cells = flows.take(kept), cells.take(from_numpy(kept)) if cells.num_columns else cells
        if len(flows):
            texts.append(cells)
            yield flows


def stream_flows(
    paths: Sequence[Input],
    reading: ReadOptions,
    *,
    on_bad_row: Callable[[str], None],
    on_join: OnJoin | None = None,
    skipped: Collection[str] = (),
) -> Iterator[Flows]:
    """Read flows in constant memory, with their context and without their labels. `-` is standard input.

    The `skipped` features may be given as 0.
    """
    if (read := _read_already(paths, reading)) and not reading.own:
        return iter([read.in_schema(reading.schema_name, daily=reading.daily_history).flows])
    return stream_sources(
        open_sources(_original(paths)), reading, on_bad_row=on_bad_row, on_join=on_join, skipped=skipped
    )


def stream_sources(
    sources: Iterable[Source],
    reading: ReadOptions,
    *,
    on_bad_row: Callable[[str], None],
    history: History | None = None,
    progress: Progress | None = None,
    on_join: OnJoin | None = None,
    skipped: Collection[str] = (),
) -> Iterator[Flows]:
    """As `stream_flows`, from any bytes. A `live` source's lines come out before more are asked for.

    If a `history` is given, these flows follow on from those that it has seen. So do their rows from a `progress`.
    """
    selection, latest_file = Selection(reading, labels=False, context=True, skipped=skipped), 0
    scan = Scan(sources, selection, on_bad_row, progress=progress, on_join=on_join)
    for block in scan:
        flows = _flows(scan, block, reading, np.full(len(block.rows), UNLABELLED, np.int16))
        if block.events is not None:
            history = history or History(daily=reading.daily_history)
            values, latest_file = history.add(block.events, new_file=block.file > latest_file), block.file
            flows = replace(flows, schema=BEHAVIOUR, values=values, events=block.events)
        for start in range(0, len(flows), MAX_CHUNK_FLOWS):
            yield flows.take(slice(start, start + MAX_CHUNK_FLOWS))
    for file in scan.files:
        if not file.flows and not file.why_no_flows:
            log.warning("%s holds no flows.", file.name)


def paired_flows(
    released: Iterable[Paired], name: str, reading: ReadOptions, history: History | None
) -> Iterator[Flows]:
    """Those that a `Progress` lets go of between scans, as `stream_sources` would give them."""
    for block in (block_of(paired, reading) for paired in released if len(paired.rows)):
        labels, origins = np.full(len(block.rows), UNLABELLED, np.int16), np.zeros(len(block.rows), np.int32)
        classes = reading.chosen_classes or BASIC.classes
        flows = Flows(BASIC, classes, block.values, labels, block.rows, origins, (name,), block.context)
        if history and block.events is not None:
            flows = replace(flows, schema=BEHAVIOUR, values=history.add(block.events), events=block.events)
        yield flows


def classes_of(scan: Scan, book: LabelBook, reading: ReadOptions) -> tuple[str, ...]:
    """The reading's classes, or else an own table's labels, or those that the formats agree on, or the schema's."""
    if reading.own:
        return reading.chosen_classes or classes_in(book.numbers, reading)
    offered = {file.layout.classes for file in scan.files}
    return reading.chosen_classes or (offered.pop() if len(offered) == 1 else scan.files[0].layout.schema.classes)


def number_labels(scan: Scan, block: Block, book: LabelBook) -> NDArray[np.int16]:
    """Each flow's label as its number in `book`."""
    numbers = np.zeros(len(block.labels), np.int16)
    firsts = np.full(len(block.labels), len(block.lines))
    np.minimum.at(firsts, block.label_indices, np.arange(len(block.lines)))
    for first in np.sort(firsts[firsts < len(block.lines)]).tolist():
        index = block.label_indices[first]
        numbers[index] = book.number(block.labels[index], scan.files[block.file].place(block.lines[first]))
    return numbers[block.label_indices]


def _flows(scan: Scan, block: Block, reading: ReadOptions, labels: NDArray[np.int16]) -> Flows:
    layout = scan.files[block.file].layout
    return Flows(
        layout.schema,
        reading.chosen_classes or layout.classes,
        block.values,
        labels,
        block.rows,
        np.full(len(labels), block.file, np.int32),
        scan.names,
        block.context,
    )


def stop_at(fault: str) -> None:
    raise UserError(f"{fault}: correct or remove that row.")
