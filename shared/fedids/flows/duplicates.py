"""Finding flows that repeat, which would otherwise fall on both sides of a split."""

import numpy as np
from numpy.typing import NDArray

from fedids.flows.behaviour.events import channels_of
from fedids.flows.hashing import scramble
from fedids.flows.table import Flows

_ROWS_AT_ONCE = 1024


def fingerprints(values: NDArray[np.float32]) -> NDArray[np.uint64]:
    """A 64-bit hash of each flow's features. Every NaN is alike, and so are 0.0 and -0.0."""
    result = np.empty(len(values), np.uint64)
    salts = scramble(np.arange(1, values.shape[1] + 1, dtype=np.uint64))
    for start in range(0, len(values), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        result[part] = scramble(canonical_bits(values[part]) + salts).sum(axis=1)
    return result


def identities(flows: Flows) -> NDArray[np.uint64]:
    """A hash by which a flow is known again in another input.

    In `behaviour` its values change with the logs around it, so there its time, addresses and ports stand for it.
    """
    if (events := flows.events) is None:
        return fingerprints(flows.values)
    return channels_of(events) + events["start"].view(np.uint64) + (events["source_port"].astype(np.uint64) << 48)


def distinct(flows: Flows) -> NDArray[np.int64]:
    """The index of the first flow with each combination of features and label, in order.

    Flows are compared by hash. Among ten million, the chance that two different ones meet is 3 in a million.
    """
    return first_occurrences(fingerprints(flows.values), flows.labels)


def first_occurrences(hashes: NDArray[np.uint64], labels: NDArray[np.int16]) -> NDArray[np.int64]:
    keys = hashes + scramble(labels.astype(np.uint64))
    return np.sort(np.unique(keys, return_index=True)[1])


def canonical_bits(values: NDArray[np.float32]) -> NDArray[np.uint32]:
    """The bits to hash: one pattern for every NaN, and one for 0.0 and -0.0."""
    canonical = np.add(values, 0, dtype=np.float32, order="C")
    canonical[np.isnan(canonical)] = np.nan
    return canonical.view(np.uint32)
