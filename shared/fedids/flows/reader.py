"""Files into flows."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow.csv

from fedids.flows.label_names import meanings
from fedids.flows.reading import Reading
from fedids.flows.schemas import BASIC, CIC, NSL_KDD
from fedids.flows.table import SOME_ATTACK, Flows, concatenate


def read_flows(
    paths: Sequence[Path],
    reading: Reading,
    *,
    purpose: Literal["train", "evaluate"],
    progress: Callable[[int, int], None] | None = None,
) -> Flows:
    return concatenate([_read(path, paths, reading) for path in paths])


def stream_flows(
    paths: Sequence[Path], reading: Reading, *, on_bad_row: Callable[[str], None]
) -> Iterator[Flows]:
    for path in paths:
        yield _read(path, paths, reading)


def _read(path: Path, paths: Sequence[Path], reading: Reading) -> Flows:
    table = pyarrow.csv.read_csv(path)
    if table.num_columns < 50:
        table = pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(autogenerate_column_names=True))
        schema, columns, label = NSL_KDD, table.columns, table.column(41)
    else:
        names = [name.strip() for name in table.column_names]
        schema, label = BASIC if reading.schema_name == "basic" else CIC, table.column(names.index("Label"))
        columns = [table.column(names.index(feature.name)) for feature in CIC.features]
    values = np.empty((len(table), len(schema.features)), np.float32)
    for i, feature in enumerate(schema.features):
        words = {word: n for n, word in enumerate(feature.vocabulary)}
        values[:, i] = [words.get(word, -1) for word in columns[i].to_pylist()] if words else columns[i]
    classes = reading.chosen_classes or schema.classes
    codes = {
        text: next((classes.index(name) for name in meanings(text) if name in classes), SOME_ATTACK)
        for text in label.unique().to_pylist()
    }
    labels = np.array([codes[text] for text in label.to_pylist()], np.int16)
    origins = np.full(len(table), paths.index(path), np.int32)
    return Flows(schema, classes, values, labels, np.arange(len(table)) + 1, origins, tuple(map(str, paths)))
