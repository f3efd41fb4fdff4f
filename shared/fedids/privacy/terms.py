"""The public terms of a site's private training. This module imports nothing heavy."""

import math
from typing import NamedTuple

from fedids.models.privacy_statement import DEFAULT_DELTA

FEWEST_STEPS = 60
"""A private run of fewer is too short to learn. docs/measurements/privacy.md has the measurement."""
_SIZES = (1, 1.5, 2, 3, 5, 7, 10)


class Noising(NamedTuple):
    """All that one private step's cost depends on."""

    noise_multiplier: float
    sample_rate: float


def declared_size(units: int) -> int:
    """The size that a private site makes public: the next of 100, 150, 200, 300, 500, 700, 1,000 and so on."""
    scale = 10 ** max(2, math.floor(math.log10(max(units, 1))))
    return next(int(size * scale) for size in _SIZES if size * scale >= units)


def delta_for(asked: float, declared_units: int) -> float:
    """δ stays below 1 / units, since a mechanism that published one unit at random would meet that."""
    if asked * declared_units < 1:
        return asked
    safe = 10.0 ** -len(str(declared_units))
    if asked > DEFAULT_DELTA:
        raise ValueError(
            f"delta {asked:g} is not below 1 / {declared_units:,}, the declared size: use {safe:g} or less"
        )
    return safe
