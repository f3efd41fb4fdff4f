"""Evidence that adds up for each key, and drains away with time, as in a leaky bucket.

A streak is one key's flagged flows with no long silence between them. All sums are in whole numbers, so they don't
depend on how the flows are cut into chunks.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedids.flows.hashing import ODD, scramble

UNIT = 1000
"""The evidence of one sure flow."""
STREAK = np.dtype([("key", "u8"), ("id", "u8"), ("time", "f8"), ("drained", "i8"), ("evidence", "i8"), ("place", "i8")])

Keys = NDArray[np.uint64]


def mixed(*parts: Keys | int) -> Keys:
    """A hash of each row of the parts, by SplitMix64's finaliser. Ids are made of it, so it must not change."""
    keys = np.zeros(1, np.uint64)
    for part in parts:
        keys = scramble((keys ^ np.uint64(part)) + ODD)
    return keys


@dataclass
class Streaks:
    leak: float
    """The seconds in which one sure flow's evidence drains away."""
    table: NDArray[np.void]
    """Each key's latest streak, in the order of the keys."""

    def add(
        self,
        keys: Keys,
        times: NDArray[np.float64],
        gains: NDArray[np.int64],
        quiet: NDArray[np.float64],
        places: NDArray[np.int64],
    ) -> tuple[Keys, NDArray[np.int64]]:
        """Each flow's streak, as an id of its key and its first time, and the evidence with that flow."""
        order = np.argsort(keys, kind="stable")
        keys, times, gains, quiet = keys[order], times[order], gains[order], quiet[order]
        is_first = np.append(True, keys[1:] != keys[:-1])
        firsts = np.flatnonzero(is_first)
        slots = np.searchsorted(self.table["key"], keys[firsts])
        known = slots < len(self.table)
        known[known] = self.table["key"][slots[known]] == keys[firsts[known]]
        earlier, before = self.table[slots[known]], np.roll(times, 1)
        before[firsts] = np.inf
        before[firsts[known]] = earlier["time"]
        begins = abs(times - before) > quiet
        goes_on = ~begins[firsts[known]]
        carried, earlier = firsts[known][goes_on], earlier[goes_on]
        heads = np.flatnonzero(begins | is_first)
        runs = np.cumsum(begins | is_first) - 1

        ids = mixed(keys, np.rint(times * 1000).astype(np.int64).view(np.uint64)) >> 16
        ids[carried] = earlier["id"]
        ids = ids[heads][runs]

        # Flows come a little out of order, so only the latest time so far drains evidence.
        drained = self._drained(times)
        drained[carried] = np.maximum(drained[carried], earlier["drained"])
        lift = runs * (np.ptp(drained) + 1)
        drained = np.maximum.accumulate(drained + lift) - lift
        gains[carried] += np.maximum(earlier["evidence"] - (drained[carried] - earlier["drained"]), 0)
        leaks = np.diff(drained, prepend=0)
        leaks[heads] = gains.sum()
        sums = np.cumsum(gains - leaks)
        evidence = sums - np.minimum.accumulate(sums - gains)  # Lindley's recursion, without the loop

        lasts, latest = np.append(firsts[1:], len(keys)) - 1, np.empty(len(firsts), STREAK)
        for field, column in zip(
            latest.dtype.names or (), (keys, ids, times, drained, evidence, places[order]), strict=True
        ):
            latest[field] = column[lasts]
        self.table[slots[known]] = latest[known]
        if not known.all():
            self.table = np.insert(self.table, slots[~known], latest[~known])
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return ids[back], evidence[back]

    def trim(self, most: int, now: float, spared: Keys) -> None:
        """Forget those with the least evidence left, and of equals the stalest."""
        if len(table := self.table) > most:
            left = np.maximum(table["evidence"] - np.maximum(self._drained(np.array(now)) - table["drained"], 0), 0)
            order = np.lexsort((table["place"], left, np.isin(table["id"], spared)))
            self.table = table[np.sort(order[-most:])]

    def forget(self, ids: Keys) -> None:
        self.table = self.table[~np.isin(self.table["id"], ids)]

    def _drained(self, times: NDArray[np.float64]) -> NDArray[np.int64]:
        return np.floor(times * (UNIT / self.leak)).astype(np.int64)
