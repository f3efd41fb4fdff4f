"""Inferring a table's features from a sample of its rows, where no config declares them."""

import logging
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.base.config import Input
from fedids.base.errors import UserError
from fedids.flows.arrays import from_numpy, words_of
from fedids.flows.io.columns import find_column, no_such_column
from fedids.flows.io.layout import Selection
from fedids.flows.io.scanning import Scan
from fedids.flows.io.sources import STANDARD_INPUT, open_sources
from fedids.flows.labels import IGNORED, UNLABELLED, Label, class_of
from fedids.flows.options import ReadOptions
from fedids.flows.own.cells import Cells, word_of
from fedids.flows.own.declaration import MAX_FEATURES, MAX_NAME_LENGTH, MAX_WORDS, Column
from fedids.flows.own.leaks import gives_label_away, name_words, why_left_out
from fedids.flows.schema import BINARY_CLASSES

SAMPLE_CELLS = 5_000_000
FEW_VALUES = 64
MOST_WORDS = 64
"""Of one column. Rarer ones are read as none of these."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ColumnFindings:
    left_out: dict[str, str] = field(default_factory=dict)
    """The columns that nobody asked to drop, each with what it is."""
    giveaways: list[str] = field(default_factory=list)
    """Features that tell the label by themselves."""

    def warn(self) -> None:
        if self.left_out:
            columns = ", ".join(f"{name} ({reason})" for name, reason in self.left_out.items())
            log.warning("Left out of the features: %s. To use one, pass --keep COLUMN.", columns)
        if self.giveaways:
            log.warning(
                "The label is given away by %s alone, so scores may not hold on other traffic: if that is an artefact "
                "of how the table was made, pass --drop COLUMN.",
                " and by ".join(self.giveaways),
            )


def with_features(
    paths: Sequence[Input], reading: ReadOptions, never: Sequence[str] = ()
) -> tuple[ReadOptions, ColumnFindings]:
    """`reading`, with the features of the `own` schema settled. The columns in `never` are dropped too."""
    reading.require_own_schema()
    if not reading.own:
        return reading, ColumnFindings()
    if reading.label is None and not (reading.features and reading.assume_benign):
        raise UserError("--schema own needs to know which column holds the labels: name it with --label COLUMN.")
    reading = reading.model_copy(update={"drop": (*reading.drop, *never)})
    features, findings = (
        (declared_features(reading), ColumnFindings()) if reading.features else _inferred(paths, reading)
    )
    if not features:
        left_out = "".join(f"{name} ({reason}), " for name, reason in findings.left_out.items())
        raise UserError(f"No column is left as a feature: {left_out}pass --keep COLUMN, or drop fewer.")
    return reading.model_copy(update={"features": features, "drop": (), "keep": ()}), findings


def declared_features(reading: ReadOptions) -> tuple[Column, ...]:
    """Less those that are dropped."""
    declared = reading.features or ()
    names = [column.name for column in declared]
    for name in reading.keep:
        if find_column(name, names) is None:
            raise UserError(f"--keep can't add {name!r} to declared features: list it under `features` in the config.")
    if reading.label in names:
        raise UserError(f"{reading.label!r} is both the label and a feature: take it out of `features`.")
    dropped = {find_column(name, names) for name in reading.drop}
    return tuple(column for n, column in enumerate(declared) if n not in dropped)


def _inferred(paths: Sequence[Input], reading: ReadOptions) -> tuple[tuple[Column, ...], ColumnFindings]:
    file, sample, everywhere = _sample(paths, reading)
    names = sample.column_names

    def named(name: str) -> str:
        if (position := find_column(name, names)) is None:
            raise UserError(no_such_column(file, [name], names))
        return names[position]

    label = named(reading.label or "")
    dropped, kept = {label, *map(named, reading.drop)}, set(map(named, reading.keep))
    if both := kept & dropped:
        raise UserError(f"{min(both)!r} is the label, is dropped or names the sites: leave it out of --keep.")
    sample = _without_headers(sample)
    labels = _labels(sample[label].combine_chunks(), reading)
    findings, chosen = ColumnFindings(), {}
    for name in (name for name in names if name not in dropped):
        cells = Cells.of(sample[name].combine_chunks())
        reason = why_left_out(name, cells, labels) or _unusable(name, cells, everywhere)
        if reason and not (name in kept and len(name) <= MAX_NAME_LENGTH):
            findings.left_out[name] = reason
            continue
        chosen[name] = cells
        if gives_label_away(cells, labels):
            findings.giveaways.append(name)
    if len(chosen) > MAX_FEATURES:
        raise UserError(f"{file} has {len(chosen):,} features, over the limit of {MAX_FEATURES:,}: remove some.")
    most = min(MOST_WORDS, MAX_WORDS // max(1, sum(not cells.numeric for cells in chosen.values())))
    columns = (
        _number(name, cells) if cells.numeric else _category(name, sample[name].combine_chunks(), most)
        for name, cells in chosen.items()
    )
    return tuple(columns), findings


def _sample(paths: Sequence[Input], reading: ReadOptions) -> tuple[str, pa.Table, set[str]]:
    """The first file's name, evenly spaced rows of all files as text, and the columns that every file has."""
    for path in paths:
        if isinstance(path, Path) and (path == STANDARD_INPUT or path.is_fifo()):
            raise UserError("Inferring features reads the input twice: give a file, or declare `features` in a config.")
    selection = Selection(reading, labels=True, context=False, cells=None)
    scan = Scan(open_sources(paths), selection, lambda fault: None, lambda file: None)
    parts: list[tuple[pa.Table, NDArray[np.int64]]] = []
    names: list[str] = []
    stride, everywhere = 1, set[str]()
    for block in scan:
        if not names:
            names, everywhere = block.cells.column_names, set(block.cells.column_names)
        positions = [find_column(name, block.cells.column_names) for name in names]
        everywhere -= {name for name, position in zip(names, positions, strict=True) if position is None}
        columns = [pa.nulls(len(block.rows), pa.string()) if at is None else block.cells[at] for at in positions]
        parts.append(_thinned(pa.table(columns, names=names), block.rows - 1, stride))
        while sum(len(rows) for _, rows in parts) * len(names) > SAMPLE_CELLS:
            stride *= 2
            parts = [_thinned(*part, stride) for part in parts]
    if not parts:
        raise UserError(f"{', '.join(map(str, paths))} holds no flows: give a table with rows under its header.")
    return scan.names[0], pa.concat_tables(table for table, _ in parts), everywhere


def _thinned(table: pa.Table, rows: NDArray[np.int64], stride: int) -> tuple[pa.Table, NDArray[np.int64]]:
    kept = np.flatnonzero(rows % stride == 0)
    return table.take(from_numpy(kept)), rows[kept]


def _without_headers(sample: pa.Table) -> pa.Table:
    """A repeated header is a row like any other to a parser that takes all cells as text."""
    is_header = np.ones(len(sample), bool)
    for name in sample.column_names[-2:]:
        cells, indices = words_of(sample[name].combine_chunks())
        is_header &= np.array([cell.strip() == name for cell in cells])[indices]
    return sample if is_header.all() else sample.take(from_numpy(np.flatnonzero(~is_header)))


def _labels(texts: pa.Array, reading: ReadOptions) -> NDArray[np.intp]:
    """0 for benign, a number for each other label, and -1 for a row that is not trained on."""
    cells, indices = words_of(texts)
    labels: list[Label] = [(cell.strip(),) if cell.strip(" -") else () for cell in cells]
    codes = [class_of(label, BINARY_CLASSES, reading) for label in labels]
    shared = {0: 0, IGNORED: -1, UNLABELLED: -1}
    numbers = [shared.get(code, n) for n, code in enumerate(codes, 1)]
    return np.array(numbers, np.intp)[indices]


def _unusable(name: str, cells: Cells, everywhere: set[str]) -> str | None:
    if name not in everywhere:
        return "not in every file"
    if len(name) > MAX_NAME_LENGTH:
        return f"a name of over {MAX_NAME_LENGTH} characters"
    if not cells.filled.any():
        return "empty"
    return "constant" if cells.words and cells.distinct == 1 else None


def _category(name: str, texts: pa.Array, most: int) -> Column:
    cells, indices = words_of(texts)
    counts = Counter[str]()
    for cell, count in zip(cells, np.bincount(indices).tolist(), strict=True):
        counts[word_of(cell)] += count
    commonest = sorted(counts, key=lambda word: (-counts[word], word))[:most]
    return Column(name=name, kind="category", words=tuple(sorted(commonest)))


def _number(name: str, cells: Cells) -> Column:
    """The kind goes by the values alone, and never by the labels."""
    numbers = cells.finite
    sizes = np.abs(numbers[numbers != 0])
    if not len(sizes):
        return Column(name=name)
    if cells.whole and numbers.min() >= 0 and numbers.max() <= 1:
        return Column(name=name, kind="share")
    if cells.whole and np.median(sizes) < 2**16 and _exact_values_recur(sizes):
        # Bits tell apart the ports, windows and sizes that a logarithm blurs.
        coded = numbers.max() > 255 or re.search(r"\b(port|flags)$", name_words(name))
        return Column(name=name, kind="code" if coded and numbers.min() >= -1 else "signature")
    lowest, low, middle, high, highest = np.quantile(numbers, [0.01, 0.25, 0.5, 0.75, 0.99]).tolist()
    small = float(np.quantile(sizes, 0.1))
    spans_magnitudes = lowest >= 0 and np.quantile(sizes, 0.9) > 30 * small
    if 1e-11 < high - low < 1e11 and highest - lowest < 8 * (high - low) and not spans_magnitudes:
        digits = 1 - math.floor(math.log10(high - low))
        return Column(name=name, kind="level", centre=round(middle, digits), scale=float(f"{1 / (high - low):.1g}"))
    if small < 0.01:  # the logarithm flattens all that is far below 1, such as a duration in seconds
        return Column(name=name, scale=10.0 ** min(12, math.ceil(-math.log10(small))))
    return Column(name=name, kind="share" if numbers.min() >= 0 and numbers.max() <= 1 else "amount")


def _exact_values_recur(sizes: NDArray[np.float64]) -> bool:
    """Whether whole numbers are few, or heap up at some values. Fine detail of any others would be noise to learn."""
    values, counts = np.unique(sizes, return_counts=True)
    next_to = np.diff(values) == 1
    beside = np.maximum(np.append(counts[1:] * next_to, 0), np.append(0, counts[:-1] * next_to))
    heaped = counts[counts > 3 * beside + 5].sum()
    return bool(len(values) <= FEW_VALUES or heaped > len(sizes) / 10)
