"""`fedids.read`, and what the API takes wherever it takes flows."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
import pyarrow as pa

from fedids.base.config import InMemory, Input
from fedids.base.errors import UserError, as_user_errors
from fedids.flows.config_files import read_options
from fedids.flows.io.columns import CONTEXT_SPELLINGS, column_key
from fedids.flows.io.reader import LabelledFlows, read_labelled
from fedids.flows.labels import class_of
from fedids.flows.options import ReadOptions
from fedids.flows.schemas import BASIC

if TYPE_CHECKING:  # slow to import, and the command line has no need of it
    import pandas as pd

PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Union[PathLike, "pd.DataFrame", "FlowTable", Sequence[Union[PathLike, "pd.DataFrame"]]]


class FlowTable:
    """Flows in a schema, with their labels, addresses and times. `fedids.read` makes one."""

    def __init__(self, read: LabelledFlows, options: ReadOptions) -> None:
        self._read, self._options = read, options

    def __len__(self) -> int:
        return len(self._read.flows)

    def __repr__(self) -> str:
        return f"<fedids.FlowTable of {len(self):,} flows in the {self.schema} schema>"

    @property
    def schema(self) -> str:
        return self._read.flows.schema.name

    @property
    def classes(self) -> tuple[str, ...]:
        """Those that a run on these flows would have, benign first."""
        return self._read.flows.classes

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each flow: its addresses and time if the input has them, its features, and its `label`.

        Features are in the schema's units. A label is the flow's class or, if it has none, the input's own text.
        In the `own` schema the label column keeps its name, and a word outside the vocabulary is missing.
        In `behaviour`, `duration_us` stands beside the features, so that the frame is a table in `basic` too.
        """
        import pandas as pd

        flows = self._read.flows
        columns = {} if flows.context is None else dict(flows.context.to_pandas().items())
        if self._options.own:  # under the table's own names, a port or a protocol would stand here twice
            features = {column_key(feature.name) for feature in flows.schema.features}
            columns = {key: cells for key, cells in columns.items() if features.isdisjoint(CONTEXT_SPELLINGS[key])}
        for feature, values in zip(flows.schema.features, flows.values.T, strict=True):
            words = feature.vocabulary
            columns[feature.name] = pd.Categorical.from_codes(values.astype(int), words) if words else values
        if flows.events is not None:  # with this, the frame can be read again as a sensor's flows
            columns[BASIC.features[1].name] = flows.events["duration"].astype(np.float64) * 1e6
        codes = [class_of(label, self.classes, self._options) for label in self._read.book.numbers]
        texts = [" / ".join(label) or None for label in self._read.book.numbers]
        names = [self.classes[code] if code >= 0 else text for code, text in zip(codes, texts, strict=True)]
        label = self._options.label or "label"
        return pd.DataFrame(columns | ({label: np.array(names, object)[flows.labels]} if any(names) else {}))


def read(data: Data, *, config: PathLike | None = None, **options: Any) -> FlowTable:
    """Read flows, labelled or not.

    Args:
        data: A file, zip or folder in any format that fedids reads, a pandas DataFrame with such columns, or a list.
        config: A run's YAML file, for its read options.
        **options: Read options, such as `schema`, `binary`, `classes`, `label_map`, `columns` or `assume_benign`.
            With `schema="own"`, `label` names the column of labels, and `drop` and `keep` take lists of columns.
            They stay with the table, and apply wherever it is used.

    Raises:
        UserError: If the input is no flows, or a row can't be read. Its text names the place and the fix.
    """
    with as_user_errors():
        reading = options_for(data, config, options)
        return FlowTable(read_labelled(inputs_of(data), reading, context=True), reading)


def own_options(data: object) -> dict[str, Any]:
    """Those that a `FlowTable` was read with."""
    return data._options.model_dump(exclude_unset=True) if isinstance(data, FlowTable) else {}


def options_for(data: object, config: PathLike | None, given: dict[str, Any]) -> ReadOptions:
    return read_options(Path(config) if config else None, own_options(data) | given)


def inputs_of(data: Data) -> list[Input]:
    if isinstance(data, FlowTable):
        return [InMemory(", ".join(data._read.flows.files), data._read)]
    if isinstance(data, str | os.PathLike):
        return [Path(data).expanduser()]
    if isinstance(data, Sequence):
        if not data:
            raise UserError("The list of flows is empty: give at least one path or DataFrame.")
        inputs = [each for part in data for each in inputs_of(part)]
        for n, each in enumerate(inputs, 1):
            if isinstance(each, InMemory) and len(inputs) > 1:
                each.name += f" {n}"
        return inputs
    import pandas as pd

    if not isinstance(data, pd.DataFrame):
        raise UserError(f"A {type(data).__name__} is no flows: give a path, a pandas DataFrame, or a list of those.")
    columns = [_column(column) for _, column in data.items()]
    return [InMemory("DataFrame", pa.Table.from_arrays(columns, names=list(map(str, data.columns))))]


def paths_of(data: Data) -> list[Path]:
    inputs = inputs_of(data)
    paths = [each for each in inputs if isinstance(each, Path)]
    if len(paths) < len(inputs):
        raise UserError("`detect` reads files: for flows in memory, use `predict` or `incidents`.")
    return paths


def optional_path(given: PathLike | None) -> Path | None:
    return Path(given).expanduser() if given else None


def _column(series: "pd.Series[Any]") -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers among words, which are then read as a file's cells are
        return pa.array(series.map(str, na_action="ignore").astype(object), pa.string(), from_pandas=True)
