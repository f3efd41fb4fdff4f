"""Which incident each flagged flow is in, if any.

A flow is in up to three streaks of its verdict: its source's to its target, its source's, and its target's. A streak
with enough evidence becomes an incident, and takes those of its flows that no other has. Memory is trimmed after every
so many flows, and nowhere else, so nothing depends on chunks, restarts or the clock.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedids.detection.incidents.batch import Batch
from fedids.detection.incidents.flagged import FLAGGED, Flagged
from fedids.detection.incidents.incident import Incident
from fedids.detection.incidents.kinds import HOUR, UNSURE_WEIGHT, kind_of
from fedids.detection.incidents.streaks import STREAK, UNIT, Keys, Streaks, mixed
from fedids.flows.arrays import joined_records

TRIM_EVERY = 16_384
MOST_STREAKS, MOST_WAITING, MOST_OPEN = 65_536, 32_768, 4096
_MOST_PARTS = 16
PAIR, SOURCE, TARGET = range(3)
_FROM_ONE_PAIR = 2 * UNIT
"""The most evidence that one pair gives to its source or its target, which so need ten pairs."""
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Demands:
    leaks: tuple[float, float, float]
    """For each kind of streak, the seconds in which one sure flow's evidence drains away."""
    evidence: float = 0
    """In sure flows, where that is more than the verdict's kind needs."""


USUAL = Demands((6 * HOUR, HOUR / 2, 60))
ABOVE_THE_BACKGROUND = Demands((5, 5, 5), 50)


class Grouping:
    def __init__(self, demands: Demands) -> None:
        self._evidence = demands.evidence
        self._streaks = [Streaks(leak, np.empty(0, STREAK)) for leak in demands.leaks]
        self._waiting = [np.empty(0, FLAGGED)]
        """The latest flows that are in no incident."""
        self._taken = 0
        self.open: dict[int, Incident] = {}
        self.closed: list[Incident] = []
        """Those that had to make room, for the caller to take away."""

    def add(self, flagged: Flagged, names: Sequence[str]) -> dict[int, int]:
        """For each open incident that grew, the index of its latest flow."""
        began, grown = self._taken, set[int]()
        flagged["place"] = began + np.arange(len(flagged))
        for part in np.split(flagged, range(TRIM_EVERY - began % TRIM_EVERY, len(flagged), TRIM_EVERY)):
            grown.update(self._hand_out(part, self._open_those_due(part, names)))
            self._taken += len(part)
            if self._taken % TRIM_EVERY == 0:
                self._trim(np.nan_to_num(part["end"][-1]))
        return {id: self.open[id].touched - began for id in grown if id in self.open and self.open[id].touched >= began}

    def arrays(self) -> dict[str, NDArray[np.void] | NDArray[np.int64]]:
        """All that `restore` needs, but for the incidents."""
        tables = {f"streaks{level}": streaks.table for level, streaks in enumerate(self._streaks)}
        return {**tables, "waiting": joined_records(self._waiting), "taken": np.array(self._taken)}

    def restore(self, arrays: dict[str, np.ndarray], incidents: Sequence[Incident]) -> None:
        for level, streaks in enumerate(self._streaks):
            streaks.table = arrays[f"streaks{level}"].astype(STREAK, casting="equiv")
        self._waiting, self._taken = [arrays["waiting"].astype(FLAGGED, casting="equiv")], int(arrays["taken"])
        self.open = {incident.id: incident for incident in incidents}

    def _open_those_due(self, flagged: Flagged, names: Sequence[str]) -> bool:
        """Notes each flow's streaks. Returns whether an incident opened."""
        kinds = [kind_of(name) for name in names]
        needed, quiet, by_target, crowds = (
            np.array([getattr(kind, field) for kind in kinds])[flagged["verdict"]]
            for field in ("evidence", "quiet", "by_target", "crowds")
        )
        needed, times = np.maximum(needed, self._evidence) * UNIT, np.nan_to_num(flagged["end"])
        gains = np.where(flagged["sure"], UNIT, int(UNSURE_WEIGHT * UNIT))
        verdicts, sources, targets = (flagged[f"{field}_key"] for field in ("verdict", "source", "target"))
        evidence = np.zeros((len(flagged), 3), np.int64)

        def count(level: int, keys: Keys, among: NDArray[np.bool_]) -> None:
            if among.any():
                columns = (mixed(level, verdicts, keys), times, gains, quiet, flagged["place"])
                found = self._streaks[level].add(*(column[among] for column in columns))  # type: ignore[arg-type]
                flagged["streaks"][among, level], evidence[among, level] = found

        count(PAIR, mixed(sources, targets), by_target)
        room = np.maximum(_FROM_ONE_PAIR - (evidence[:, PAIR] - gains), 0)
        gains = np.where(by_target, np.minimum(gains, room), gains)
        count(SOURCE, sources, ~by_target | (needed > _FROM_ONE_PAIR))
        count(TARGET, targets, crowds)

        before = len(self.open)
        in_a_wider = np.zeros(len(flagged), bool)
        for level in (TARGET, SOURCE, PAIR):
            streaks = np.ascontiguousarray(flagged["streaks"][:, level])
            due = np.flatnonzero((evidence[:, level] >= needed) & ~in_a_wider)
            due = due[self._opened(streaks[due]) == _NEVER]
            ids, firsts = np.unique(streaks[due], return_index=True)
            for id, (verdict, place) in zip(
                ids.tolist(), flagged[["verdict", "place"]][due[firsts]].tolist(), strict=True
            ):
                self.open[id] = Incident(id=id, verdict=names[verdict], opened=place, touched=place)
            in_a_wider |= self._opened(streaks) <= flagged["place"]
        return len(self.open) > before

    def _hand_out(self, flagged: Flagged, to_new_ones: bool) -> list[int]:
        """A flow goes to the incident that could have it first, and of equals to the narrowest."""
        if to_new_ones:
            flagged, self._waiting = joined_records([*self._waiting, flagged]), []
        streaks = np.ascontiguousarray(flagged["streaks"])
        since = np.maximum(self._opened(streaks), flagged["place"][:, None])
        soonest = np.arange(0, since.size, 3) + since.argmin(1)
        owned = since.take(soonest) < _NEVER
        if not (self._waiting and owned.all()):
            self._waiting.append(flagged.compress(~owned))
        if not owned.any():
            return []
        batch = Batch(flagged, np.flatnonzero(owned), streaks.take(soonest[owned]))
        for n, id in enumerate(batch.ids):
            self.open[id].take(batch, n)
        return batch.ids

    def _opened(self, streaks: Keys) -> NDArray[np.int64]:
        """The place at which each became an incident, or `_NEVER`."""
        if not self.open:
            return np.full(streaks.shape, _NEVER)
        ids = np.fromiter(self.open, np.uint64)
        places, order = np.array([incident.opened for incident in self.open.values()]), np.argsort(ids)
        nearest = order[np.searchsorted(ids[order], streaks) % len(ids)]
        return np.where(ids[nearest] == streaks, places[nearest], _NEVER)

    def _trim(self, now: float) -> None:
        excess = sum(map(len, self._waiting)) - MOST_WAITING
        while excess >= len(self._waiting[0]):
            excess -= len(self._waiting.pop(0))
        self._waiting[0] = self._waiting[0][max(excess, 0) :]
        if len(self._waiting) > _MOST_PARTS:
            self._waiting = [joined_records(self._waiting)]
        stalest = sorted(self.open.values(), key=lambda each: (each.touched, each.id))[:-MOST_OPEN]
        self.closed += [self.open.pop(incident.id) for incident in stalest]
        for streaks in self._streaks:
            if stalest:
                streaks.forget(np.array([incident.id for incident in stalest], np.uint64))
            streaks.trim(MOST_STREAKS, now, np.fromiter(self.open, np.uint64))
