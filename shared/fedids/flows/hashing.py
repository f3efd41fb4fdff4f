"""Fast 64-bit hashes of columns. They are not cryptographic, and stored files depend on every bit of them."""

import numpy as np
from numpy.typing import NDArray

ODD = np.uint64(0x9E3779B97F4A7C15)


def row_keys(*columns: NDArray[np.unsignedinteger]) -> NDArray[np.uint64]:
    """One key for each row of the columns."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = (keys ^ keys >> 32 ^ column) * ODD
    return keys


def scramble(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser, in place."""
    words ^= words >> 30
    words *= 0xBF58476D1CE4E5B9
    words ^= words >> 27
    words *= 0x94D049BB133111EB
    words ^= words >> 31
    return words
