"""What is remembered of every source's flows, in bounded memory, from one chunk or file to the next."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedids.flows.behaviour.events import Events, days_of, ends_of
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.behaviour.table import WAYS, empty_table

_LATE_SECONDS = 600.0
"""A sensor writes nearly every flow sooner than this after its end."""
_SAMPLE = 100
"""Flows that tell when a file begins or ends."""
_TELLING = 1000
"""Flows that tell whether a log is in order."""

log = logging.getLogger(__name__)


class History:
    """Turns flows into the `behaviour` schema's values. With `daily`, each source starts afresh at midnight UTC."""

    def __init__(self, *, daily: bool = False) -> None:
        self.table, self.daily = empty_table(), daily
        self._first_ends = self._last_ends = np.empty(0)
        self._disordered_chunks = 0
        self._rotated = False

    def rotate(self) -> None:
        """A live log has moved on to a new file. It follows on, unless enough flows come at once to show otherwise."""
        self._rotated = True

    def add(self, events: Events, *, new_file: bool = False) -> NDArray[np.float32]:
        """Values [flows, features] in the events' order. A new file that doesn't follow on has no history."""
        order, fresh = self.arrange(events, new_file=new_file)
        return self.advance(events.take(order), fresh, order)

    def arrange(self, events: Events, *, new_file: bool) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """The order in which to `advance` by these next events and, in that order, which are `fresh`."""
        new_file, self._rotated = new_file or (self._rotated and len(events) >= _SAMPLE), False
        order = self._time_order(events, first=new_file or not len(self._last_ends))
        ends, fresh = ends_of(events)[order], np.zeros(len(events), bool)
        if new_file and not self._follows_on(ends[:_SAMPLE]):
            fresh[:1] = True
            self._first_ends = self._last_ends = np.empty(0)
        self._first_ends = np.concatenate([self._first_ends, ends[:_SAMPLE]])[:_SAMPLE]
        self._last_ends = np.concatenate([self._last_ends, ends[-_SAMPLE:]])[-_SAMPLE:]
        return order, fresh

    def advance(self, events: Events, fresh: NDArray[np.bool_], rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """Each event's values go to its row, or nowhere if that is -1. All is forgotten before one that is `fresh`."""
        from fedids.flows.behaviour.tracks import advance  # Numba is slow to import

        values = np.zeros((rows.max(initial=-1) + 1, len(BEHAVIOUR.features)), np.float32)
        advance(self.table, np.ascontiguousarray(events), fresh, rows, self.daily, values)
        return values

    def arrays(self) -> dict[str, NDArray[Any]]:
        """All that `restore` needs, as views. Of the table, only the tracks in use are among them."""
        table, used = self.table, self.table.state["tracks"][0]
        return {
            "form": np.array([self.daily, len(table.eras), WAYS]),
            "state": table.state,
            "tracks": table.tracks[:used],
            "recent": table.recent[:used],
            "first_ends": self._first_ends,
            "last_ends": self._last_ends,
        }

    def restore(self, saved: Mapping[str, NDArray[Any]]) -> bool:
        """Fill a new history from another's `arrays`. False, and nothing changes, if that was of another kind."""
        own, table = self.arrays(), self.table
        if _layout(saved) != _layout(own) or not np.array_equal(saved["form"], own["form"]):
            return False
        tracks = saved["tracks"]
        table.state[:], table.tracks[: len(tracks)], table.recent[: len(tracks)] = (
            saved["state"],
            tracks,
            saved["recent"],
        )
        table.keys[tracks["place"]], table.slots[tracks["place"]] = tracks["key"], np.arange(len(tracks))
        table.eras[:] = table.state["era"][0]
        self._first_ends, self._last_ends = saved["first_ends"], saved["last_ends"]
        return True

    def _follows_on(self, ends: NDArray[np.float64]) -> bool:
        """A rotated log begins about where the last one stopped, and another capture of the same hours does not."""
        if not len(self._last_ends):
            return True
        began, stopped = np.median(self._first_ends), np.median(self._last_ends)
        return bool(np.median(ends) > stopped - min(_LATE_SECONDS, (stopped - began) / 2))

    def _time_order(self, events: Events, *, first: bool) -> NDArray[np.int64]:
        """As they stand, unless they are shuffled or the newest come first.

        A short stretch of a log in good order can look like either, so only the `first` of a file is trusted to tell.
        """
        may_tell = first or self._disordered_chunks or len(events) >= _TELLING
        if not (may_tell and _are_disordered(events)):
            return np.arange(len(events))
        self._disordered_chunks += 1
        if self._disordered_chunks == 2:
            log.warning(
                "The flows are not in order of time, and only a few megabytes are sorted at once, so scans and beacons "
                "may be missed: sort them by time, the oldest first."
            )
        return np.argsort(ends_of(events), kind="stable")


def arrange_by_source_day(
    events: Events, networks: NDArray[np.integer] | None = None
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """As `History.arrange`, so that no flow's values can depend on another source or day, even when the table is full.

    Nor on another of the `networks`, which has a number for each event. As in detection, a source-day's flows are taken
    as they stand, unless they are out of order.
    """
    keys = [days_of(events), events["source"], *([] if networks is None else [networks])]
    order, fresh = np.lexsort(keys), np.ones(len(events), bool)
    fresh[1:] = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    for members in np.split(order, np.flatnonzero(fresh)[1:]):
        if _are_disordered(own := events.take(members)):
            members[:] = members[np.argsort(ends_of(own), kind="stable")]
    return order, fresh


def _layout(arrays: Mapping[str, NDArray[Any]]) -> dict[str, object]:
    return {name: (array.dtype, array.shape[1:]) for name, array in arrays.items()}


def _are_disordered(events: Events) -> bool:
    starts, ends = events["start"], ends_of(events)
    if len(events) < 10:
        return False
    shuffled = (ends[1:] < starts[:-1] - _LATE_SECONDS).mean() > 0.2
    backwards = any((np.diff(times) < 0).sum() > 9 * (np.diff(times) > 0).sum() for times in (starts, ends))
    return bool(shuffled or backwards)
