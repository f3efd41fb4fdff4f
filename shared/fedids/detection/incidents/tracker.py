"""All the incidents of one input: those of inside hosts kept apart from the internet's probing, and which to write."""

import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from fedids.detection.incidents.batch import Batch
from fedids.detection.incidents.flagged import Flagged
from fedids.detection.incidents.grouping import ABOVE_THE_BACKGROUND, USUAL, Grouping
from fedids.detection.incidents.incident import Incident
from fedids.detection.incidents.kinds import C2, DAY, Kind, kind_of
from fedids.detection.incidents.streaks import mixed
from fedids.detection.reasons import rhythm

_MOST_DAYS = 1024
_OVER_SECONDS, _OVER_GAPS = 600, 10
"""An incident seems over after a silence of both."""
_SAVED = TypeAdapter(list[list[Incident]])


class Tracker:
    """Probing has a `Grouping` of its own, so that a million scanners can't push a slow beacon out of memory."""

    def __init__(self) -> None:
        self._usual, self._probing = Grouping(USUAL), Grouping(ABOVE_THE_BACKGROUND)
        self._days: dict[int, Incident] = {}
        self._closed: list[Incident] = []
        self.now = -math.inf
        """The latest flow's time."""

    def add(self, flagged: Flagged, names: Sequence[str], values: NDArray[np.float32] | None) -> None:
        """`values` are the flows' features, if they are in `behaviour`."""
        probing = flagged["outside"] & np.array([kind_of(name).probing for name in names])[flagged["verdict"]]
        if probing.any():
            self._sum_up(probes := flagged.compress(probing), names)
            self._probing.add(probes, names)
        if len(rest := np.flatnonzero(~probing)):
            for id, latest in self._usual.add(flagged.take(rest), names).items():
                if values is not None and kind_of((incident := self._usual.open[id]).verdict) is C2:
                    incident.rhythm = rhythm(values[rest[latest]])

    def closed(self) -> list[Incident]:
        """Those that had to make room since this was last asked, and have something unwritten."""
        closed = [*self._closed, *self._usual.closed, *self._probing.closed]
        self._closed, self._usual.closed, self._probing.closed = [], [], []
        return list(filter(_has_news, closed))

    def unwritten(self) -> list[Incident]:
        return list(filter(_has_news, self._open()))

    def due(self) -> list[Incident]:
        """Those that are new, have doubled, were last written a day ago, or seem over."""

        def is_due(incident: Incident) -> bool:
            silence = max(_OVER_SECONDS, _OVER_GAPS * (incident.last - incident.first) / incident.flows)
            late = self.now > min(incident.written_at + DAY, incident.last + silence)
            return incident.flows >= 2 * incident.written_flows or (incident.dated and late)

        return list(filter(is_due, self.unwritten()))

    def state(self) -> bytes:
        groups = [list(group.values()) for group in (self._usual.open, self._probing.open, self._days)]
        arrays: dict[str, Any] = {"incidents": np.frombuffer(_SAVED.dump_json(groups), np.uint8), "now": self.now}
        for name, grouping in self._groupings().items():
            arrays |= {f"{name}.{key}": array for key, array in grouping.arrays().items()}
        np.savez(saved := io.BytesIO(), **arrays)
        return saved.getvalue()

    @classmethod
    def restored(cls, state: bytes) -> "Tracker":
        tracker, arrays = cls(), dict(np.load(io.BytesIO(state)))
        *groups, days = _SAVED.validate_json(arrays["incidents"].tobytes())
        for (name, grouping), incidents in zip(tracker._groupings().items(), groups, strict=True):
            grouping.restore({key.removeprefix(f"{name}."): array for key, array in arrays.items()}, incidents)
        tracker._days, tracker.now = {day.id: day for day in days}, float(arrays["now"])
        return tracker

    def _groupings(self) -> dict[str, Grouping]:
        return {"usual": self._usual, "probing": self._probing}

    def _open(self) -> Iterator[Incident]:
        for group in (self._usual.open, self._probing.open, self._days):
            yield from group.values()

    def _sum_up(self, flagged: Flagged, names: Sequence[str]) -> None:
        """One incident for each verdict and UTC day."""
        days = (np.nan_to_num(flagged["end"]) // DAY).astype(np.int64).view(np.uint64)
        ids = mixed(flagged["verdict_key"], days) >> np.uint64(16)
        batch = Batch(flagged, np.arange(len(ids)), ids)
        for n, id in enumerate(batch.ids):
            if id not in self._days:
                verdict = names[batch.flagged["verdict"][batch.bounds[n]]]
                self._days[id] = Incident(id=id, verdict=verdict, background=True)
            self._days[id].take(batch, n)
        for day in sorted(self._days.values(), key=lambda day: day.last)[:-_MOST_DAYS]:
            self._closed.append(self._days.pop(day.id))


def _has_news(incident: Incident) -> bool:
    least = Kind().evidence if incident.background else 1
    return incident.flows > incident.written_flows and incident.flows >= least
