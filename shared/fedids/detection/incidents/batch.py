"""Flagged flows summed up for each of their incidents, so that no Python runs for each flow."""

from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedids.detection.incidents.flagged import Flagged
from fedids.detection.incidents.streaks import Keys
from fedids.flows.arrays import from_numpy, to_numpy
from fedids.flows.hashing import ODD, row_keys

_SAMPLED = 3
"""The sensor's ids of so many first flows are kept, and of so many last."""


def first_and_last(items: list[Any] | NDArray[Any]) -> list[Any]:
    return [*items[:_SAMPLED], *items[_SAMPLED:][-_SAMPLED:]]


class Batch:
    """`flagged` is in the order of the incidents' `ids`. Every list has one item for each of those."""

    def __init__(self, flagged: Flagged, chosen: NDArray[np.intp], owners: Keys) -> None:
        """The `chosen` flows, of which there is at least one, go to the incidents with the ids `owners`."""
        order = np.argsort(owners, kind="stable")
        self.flagged, owners = flagged.take(chosen[order]), owners[order]
        flagged, is_first = self.flagged, np.append(True, owners[1:] != owners[:-1])
        starts, incidents = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        bounds = np.append(starts, len(owners))
        self.ids, self.bounds = owners[starts].tolist(), bounds.tolist()

        self.outside, self.failed = (
            np.add.reduceat(flagged[field], starts, dtype=np.int64).tolist() for field in ("outside", "failed")
        )
        self.last_places, self.last_zoned = (flagged[field][bounds[1:] - 1].tolist() for field in ("place", "zoned"))
        self.firsts = np.fmin.reduceat(flagged["start"], starts).tolist()
        self.lasts = np.fmax.reduceat(flagged["end"], starts).tolist()

        scores = np.nan_to_num(flagged["score"].round(3))
        best = np.maximum.reduceat(scores, starts)
        with_best = np.flatnonzero(scores == best[incidents])
        self.best_scores = best.tolist()
        self.best_rows = flagged["row"][with_best[np.searchsorted(with_best, starts)]].tolist()

        self.sources, self.targets, self.ports = (
            Tally(flagged[field], incidents, bounds) for field in ("source", "target", "port")
        )
        self._with_id = np.flatnonzero(flagged["sensor_id"].astype("S1").view(np.uint8))
        self._id_bounds = np.searchsorted(self._with_id, bounds).tolist()

    def sensor_ids(self, n: int) -> list[str]:
        """Of the nth incident's first and last flows."""
        flows, ids = self._with_id[self._id_bounds[n] : self._id_bounds[n + 1]], self.flagged["sensor_id"]
        return [ids[flow].decode() for flow in first_and_last(flows)]


class Tally:
    """Each incident's distinct addresses or ports, in the order in which they came, with their flows."""

    def __init__(self, column: NDArray[Any], incidents: NDArray[np.int64], bounds: NDArray[np.int64]) -> None:
        is_text = column.dtype.kind == "S"
        keys = _text_keys(column) if is_text else column.astype(np.uint64)
        numbers = to_numpy(from_numpy(keys * ODD + incidents.astype(np.uint64)).dictionary_encode().indices, np.int32)
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
        distinct, flows = column[firsts], np.bincount(numbers)
        known = distinct != b"" if is_text else distinct >= 0
        self._distinct, self._flows = distinct[known], flows[known].tolist()
        self._names = list(map(bytes.decode if is_text else str, self._distinct.tolist()))
        self._bounds = np.searchsorted(firsts[known], bounds).tolist()

    def of(self, n: int) -> tuple[dict[str, int], NDArray[Any]]:
        """The nth incident's flows by name, and the same items as flagged flows hold them."""
        part = slice(self._bounds[n], self._bounds[n + 1])
        return dict(zip(self._names[part], self._flows[part], strict=True)), self._distinct[part]


def _text_keys(column: NDArray[np.bytes_]) -> Keys:
    """Text is hashed eight bytes at a time, and addresses seldom fill more than two such words."""
    first, *others = column[:, None].view(np.uint64).T
    return row_keys(first, *takewhile(np.any, others))
