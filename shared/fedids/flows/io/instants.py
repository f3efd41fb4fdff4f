"""Columns of times as microseconds since 1970, and back as text."""

import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.flows.arrays import cast_if_all_can, from_numpy, from_strings, nulls_of, to_numpy, words_of
from fedids.flows.io.formats import MICROSECONDS
from fedids.flows.options import TimeUnit

LAST_MICROSECOND = 2.5e17
"""In the year 9892."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def instants_of(
    times: pa.Array, unit: TimeUnit | None, time_format: str | None
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Microseconds, NaN for what is no time, and whether each has a zone. One that has none is taken for UTC."""
    instants, zoned = _all_alike(times, unit) if not time_format else (None, False)
    if instants is None:
        words, indices = words_of(times)
        parsed = np.array([_parse(word.strip(), unit, time_format) for word in words]).reshape(-1, 2)
        instants, zones = parsed[indices, 0], parsed[indices, 1] > 0
    else:
        zones = np.full(len(times), zoned)
    return np.where(nulls_of(times) | ~(abs(instants) < LAST_MICROSECOND), np.nan, instants), zones


def in_microseconds(counts: NDArray[np.float64], unit: TimeUnit | None) -> NDArray[np.float64]:
    """Without a unit, each is in the largest that puts it before the year 2286."""
    if unit:
        return np.rint(counts * MICROSECONDS[unit])
    units = list(MICROSECONDS.values())
    return np.rint(counts * np.select([counts * size < 1e16 for size in units], units, units[-1]))


def iso_times(instants: NDArray[np.float64], *, zone: str = "Z") -> pa.Array:
    """Such as 2024-05-01T08:00:00.250000Z, and null for NaN."""
    import pyarrow.compute as pc

    known = abs(instants) < LAST_MICROSECOND
    text = from_numpy(np.where(known, instants, 0).astype(np.int64), known).view(pa.timestamp("us")).cast(pa.string())
    text = pc.binary_replace_slice(text, 10, 11, "T")
    return pc.binary_replace_slice(text, 26, 26, zone) if zone else text


def times_as_text(instants: NDArray[np.float64], zoned: NDArray[np.bool_], time_format: str | None) -> pa.Array:
    """What `instants_of` reads back, with the same `time_format`. Null for NaN."""
    if time_format:
        known = np.isfinite(instants)
        distinct, indices = np.unique(np.where(known, instants, 0), return_inverse=True)
        words = [(_EPOCH + timedelta(microseconds=each)).strftime(time_format) for each in distinct.tolist()]
        return from_strings(words).take(from_numpy(indices, known))
    if zoned.all() or not zoned.any():
        return iso_times(instants, zone="Z" if zoned.all() else "")
    both = pa.concat_arrays([iso_times(instants, zone=""), iso_times(instants)])
    return both.take(from_numpy(np.arange(len(zoned)) + len(zoned) * zoned))


def counts_of(times: pa.Array) -> NDArray[np.float64] | None:
    """If all are numbers."""
    return None if (counts := cast_if_all_can(times, pa.float64())) is None else to_numpy(counts, np.float64)


def _all_alike(times: pa.Array, unit: TimeUnit | None) -> tuple[NDArray[np.float64] | None, bool]:
    if (counts := counts_of(times)) is not None:
        with np.errstate(all="ignore"):
            return in_microseconds(counts, unit), True
    instants, zoned = iso_instants(times)
    return None if instants is None else instants.astype(np.float64), zoned


def iso_instants(times: pa.Array) -> tuple[NDArray[np.int64] | None, bool]:
    """Microseconds, if all are ISO 8601 and either all or none have an offset. And whether they have."""
    for zone in ("UTC", None):
        if (instants := cast_if_all_can(times, pa.timestamp("us", zone))) is not None:
            return to_numpy(instants, np.int64), zone is not None
    return None, False


def _parse(text: str, unit: TimeUnit | None, time_format: str | None) -> tuple[float, bool]:
    with suppress(ValueError):
        if time_format or not text.replace(".", "").isdigit():  # to Python, some counts are dates without dashes
            time = datetime.strptime(text, time_format) if time_format else datetime.fromisoformat(text)
            return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) / timedelta(microseconds=1), bool(time.tzinfo)
    with suppress(ValueError), np.errstate(all="ignore"):
        return float(in_microseconds(np.array(float(text.replace(",", "."))), unit)), True
    return math.nan, False
