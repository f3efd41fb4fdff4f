"""What every format of verdicts is given, and what it must do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa

from fedids.detection.incidents.incident import Incident
from fedids.detection.incidents.report import Report
from fedids.detection.verdicts import Findings
from fedids.flows.io.formats import CONTEXT_FIELDS
from fedids.flows.table import Flows
from fedids.flows.times import Clock


@dataclass(frozen=True)
class Entry:
    report: Report
    incident: Incident


@dataclass(frozen=True)
class Totals:
    counts: Mapping[str, int]
    """As from `Alerts.counts`."""
    scattered: Mapping[str, int]
    """By verdict, the flagged flows that are in no incident."""

    def of_the_scattered(self) -> str:
        """A sentence, or nothing if there are none."""
        if not self.scattered:
            return ""
        verdicts = ", ".join(f"{verdict} {flows:,}" for verdict, flows in self.scattered.items())
        return f"Flagged flows too scattered to be an incident: {verdicts}. The formats csv and eve list them."


PageMaker = Callable[[Sequence[Entry], Totals, "Output"], str]


@dataclass(frozen=True)
class Output:
    file: BinaryIO
    names: tuple[str, ...]
    """Indexed by verdict."""
    every: bool
    """Whether benign flows are written too."""
    continued: bool
    """Whether the file already holds what an earlier run wrote."""
    model: str
    synthetic: bool
    clock: Clock
    page: PageMaker | None = None

    @property
    def caveat(self) -> str:
        """For the end of an alert's title."""
        return " (model trained on synthetic flows)" if self.synthetic else ""


class Writer:
    lists_flows = False
    """Whether it is given flows to `write`, or incidents to `report`."""

    def __init__(self, output: Output) -> None:
        self.use(output)

    def use(self, output: Output) -> None:
        """The same file, perhaps for another model."""
        self.output = output

    def write(self, flows: Flows, verdicts: Findings) -> None:
        """Take flows that are to be shown. There is at least one."""
        raise NotImplementedError

    def report(self, entries: Sequence[Entry]) -> None:
        """Take incidents that are new or have grown, in order of rank. There is at least one."""
        raise NotImplementedError

    def finish(self, totals: Totals) -> None:
        """Write whatever has been held back."""


def context_of(flows: Flows) -> dict[str, pa.Array]:
    """Addresses, ports, protocol and time: always the same columns, with nulls for what the input lacks."""
    if flows.context is None:
        return dict.fromkeys(CONTEXT_FIELDS, pa.nulls(len(flows)))
    return {name: flows.context[name].combine_chunks() for name in CONTEXT_FIELDS}
