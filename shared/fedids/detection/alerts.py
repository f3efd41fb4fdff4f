"""`fedids detect`, from its input to its output."""

import io
import logging
import pkgutil
import sys
import time
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from fedids.base.errors import UserError, naming
from fedids.detection.drift import Drift
from fedids.detection.formats import FORMATS
from fedids.detection.formats.writer import Entry, Output, PageMaker, Totals, Writer
from fedids.detection.incidents.flagged import Recorder
from fedids.detection.incidents.incident import Incident
from fedids.detection.incidents.report import report_of
from fedids.detection.incidents.tracker import Tracker
from fedids.detection.streaming import StreamingDetector
from fedids.detection.suppression import Suppression
from fedids.detection.verdicts import UNKNOWN, Findings, Predictor
from fedids.flows.arrays import from_strings
from fedids.flows.io.outputs import output, refuse_input_as_output
from fedids.flows.io.sources import STANDARD_INPUT, open_sources
from fedids.flows.labelling.conditions import NO_PORT, Connections
from fedids.flows.options import ReadOptions
from fedids.flows.table import Flows
from fedids.flows.times import Clock
from fedids.models.model_file import TrainedModel

_LOOK_SECONDS = 10
"""How often incidents are looked over on live input that never pauses."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Style:
    format: str
    every: bool
    clock: Clock
    model: str
    home: Sequence[IPv4Network | IPv6Network] = ()
    suppress: Path | None = None
    page: PageMaker | None = None
    """For `html`. Pages are a higher layer's."""

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise UserError(f"There is no format {self.format!r:.40}: choose one of {', '.join(FORMATS)}.")
        if self.every and self.format not in ("table", "csv"):
            raise UserError("A benign flow is no alert: leave out --all, or use --format csv.")


def home_networks(given: str | Sequence[str] | None) -> list[IPv4Network | IPv6Network]:
    texts = ",".join([given] if isinstance(given, str) else given or ()).replace(",", " ").split()
    try:
        return [ip_network(text, strict=False) for text in texts]
    except ValueError as error:
        raise UserError(f"--home: {error}: give one such as 192.0.2.0/24.") from None


class Alerts:
    """Takes verdicts in order: suppresses, counts and groups them, writes what is shown, and watches for drift."""

    def __init__(
        self,
        model: TrainedModel,
        predictor: Predictor,
        style: Style,
        file: BinaryIO,
        *,
        followed: bool = False,
        continued: bool = False,
    ) -> None:
        if style.clock.timezone:
            style.clock.seconds(datetime(2000, 1, 1), "")  # refuses an unknown zone now, not at the first alert
        self.predictor = predictor
        self._output = Output(
            file, predictor.names, style.every, continued, style.model, model.card.synthetic, style.clock, style.page
        )
        self._writer: Writer = pkgutil.resolve_name(f"{__package__}.formats.{FORMATS[style.format]}")(self._output)
        self._drift = Drift(model.calibration if predictor.novelty else None)
        self._suppression = Suppression(style.suppress, style.clock.timezone) if style.suppress else None
        self._recorder, self._tracker = Recorder(style.home, style.clock.time_format), Tracker()
        self._counts = dict.fromkeys(("flows", "attacks", "unknown", "suppressed", "incidents"), 0)
        self._scattered = Counter[str]()
        """By verdict, the flagged flows that are in no incident that has been written."""
        self._looked, self._changed = time.monotonic(), False
        self._groups = followed or not self._writer.lists_flows
        """Whether flows are grouped into incidents. A follower counts those, whatever it writes."""

    def add(self, flows: Flows, verdicts: Findings) -> None:
        self._drift.add(verdicts)
        shown = self._group(flows, verdicts)
        self._counts["flows"] += len(flows)
        self._counts["attacks"] += int((verdicts.classes[shown] > 0).sum())
        self._counts["unknown"] += int((verdicts.classes[shown] == UNKNOWN).sum())
        if self._output.every:
            self._writer.write(flows, verdicts)
        elif len(shown) and self._writer.lists_flows:
            self._writer.write(flows.take(shown), verdicts.take(shown))
        self._report(self._tracker.closed())
        self._changed = True
        self._output.file.flush()

    def pause(self, *, quiet: bool) -> None:
        if self._suppression:
            self._suppression.refresh()
        if self._changed and (quiet or time.monotonic() > self._looked + _LOOK_SECONDS):
            self._looked, self._changed = time.monotonic(), False
            self._report(self._tracker.due())
        self._output.file.flush()

    def settle(self) -> None:
        """Write every incident that has grown since it was last written, as before stopping."""
        self._report(self._tracker.unwritten())
        self._output.file.flush()

    def state(self) -> bytes:
        """The open incidents and the evidence for those to come, as of the last flow that was added."""
        return self._tracker.state()

    def restore(self, state: bytes) -> None:
        """Go on from another's `state`, before any flow is added."""
        try:
            self._tracker = Tracker.restored(state) if state else Tracker()
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
            log.warning("The saved incidents can't be read: those that go on will be written again, under new ids.")

    def replace_model(self, model: TrainedModel, predictor: Predictor, name: str) -> None:
        """The verdicts from here on are another model's. Incidents go on."""
        self.predictor = predictor
        self._drift = Drift(model.calibration if predictor.novelty else None)
        self._output = replace(self._output, names=predictor.names, model=name, synthetic=model.card.synthetic)
        self._writer.use(self._output)

    def counts(self) -> Mapping[str, int]:
        """Since this process began. Suppressed flows are neither `attacks` nor `unknown`."""
        return dict(self._counts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *error: object) -> None:
        if kind and not self._counts["flows"]:
            return
        self.settle()
        self._writer.finish(Totals(self.counts(), dict((+self._scattered).most_common())))
        self._output.file.flush()
        self._drift.review()
        if self._suppression and self._counts["flows"] and not kind:
            self._suppression.review()

    def summary(self) -> str:
        flows, attacks, unknown, suppressed = (
            self._counts[key] for key in ("flows", "attacks", "unknown", "suppressed")
        )
        rest = f", and {unknown:,} more are unlike benign traffic." if unknown else "."
        silenced = f" Rules suppressed {suppressed:,}." if suppressed else ""
        return f"{attacks:,} of {flows:,} flows look like attacks{rest}{silenced}"

    def _group(self, flows: Flows, verdicts: Findings) -> NDArray[np.intp]:
        """Returns the indices of the flagged flows that no rule suppresses."""
        if len(flows) and np.isfinite(now := self._recorder.times(flows.take(slice(-1, None)))[0][0]):
            self._tracker.now = float(now)
        shown = np.flatnonzero(verdicts.classes)
        if not len(shown) or not (self._groups or self._suppression):
            return shown
        names, flagged_flows = self.predictor.names, flows.take(shown)
        flagged, ends = self._recorder.records(flagged_flows, verdicts.take(shown), names)
        values = None if flows.events is None else flagged_flows.values
        if self._suppression and not (kept := ~self._suppression.covers(ends, flagged["verdict"], names)).all():
            self._counts["suppressed"] += int((~kept).sum())
            shown, flagged, values = shown[kept], flagged[kept], None if values is None else values[kept]
        if self._groups:
            counts = np.bincount(flagged["verdict"] % len(names)).tolist()
            self._scattered.update(dict(zip(names, counts, strict=False)))
            self._tracker.add(flagged, names, values)
        return shown

    def _report(self, incidents: list[Incident]) -> None:
        output, entries = self._output, []
        for incident, silenced in zip(incidents, self._silenced(incidents), strict=True):
            if not (silenced or self._writer.lists_flows):
                entries.append(Entry(report_of(incident, output.clock.timezone, output.model), incident))
            self._counts["incidents"] += not incident.written_flows
            if incident.background or not incident.within_background:
                self._scattered[incident.verdict] -= incident.flows - incident.written_flows
            incident.written_flows, incident.written_at = incident.flows, self._tracker.now
        if entries:
            self._writer.report(sorted(entries, key=lambda entry: entry.report.rank))

    def _silenced(self, incidents: list[Incident]) -> list[bool]:
        """Whether a rule has come since each was last written. Its busiest ends stand for all its flows."""
        if not self._suppression or not any(incident.written_flows for incident in incidents):
            return [False] * len(incidents)
        ends = Connections(
            from_strings([each.sources.busiest() for each in incidents]),
            from_strings([each.targets.busiest() for each in incidents]),
            np.array([int(each.ports.busiest() or NO_PORT) for each in incidents]),
            np.array([each.last for each in incidents]),
        )
        covered = self._suppression.covers(ends, np.arange(len(incidents)), [each.verdict for each in incidents])
        return [
            is_covered and each.written_flows > 0 and not each.background
            for each, is_covered in zip(incidents, covered.tolist(), strict=True)
        ]


def detect_in(paths: Sequence[Path], reading: ReadOptions, alerts: Alerts) -> None:
    """Classify files, or standard input, to the end."""
    with alerts, StreamingDetector(alerts.predictor, alerts) as streaming:
        streaming.watch(open_sources(paths), reading, log.warning)


@contextmanager
def destination(out: Path | None, paths: Sequence[Path], other_inputs: Sequence[Path | None]) -> Iterator[BinaryIO]:
    """`out` is written whole or not at all, unless the input is a pipe: then its reader can't wait for the end."""
    piped = any(not sys.stdin.seekable() if path == STANDARD_INPUT else path.is_fifo() for path in paths)
    if not (out and piped and (out.is_file() or not out.exists())):
        with output(out, [*paths, *other_inputs]) as file:
            yield file
        return
    refuse_input_as_output(out, [*paths, *other_inputs])
    out.parent.mkdir(parents=True, exist_ok=True)
    with naming(out), _Overwriting(io.FileIO(out, "a")) as live:
        yield live
        live.write(b"")


class _Overwriting(io.BufferedWriter):
    """Empties its file only when there is something to put in its place."""

    _begun = False

    def write(self, content: Any) -> int:
        if not self._begun:
            self._begun = True
            self.truncate(0)
        return super().write(content)
