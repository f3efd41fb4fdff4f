"""Between Arrow and NumPy by their buffers, since pyarrow's own conversions import pandas, which is slow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_numpy(array: pa.Array, dtype: type[np.generic]) -> NDArray[Any]:
    """A read-only view of numbers of that type. Where the array has a null, the value is arbitrary."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def nulls_of(array: pa.Array) -> NDArray[np.bool_]:
    return to_numpy(array.is_null().cast(pa.uint8()), np.bool_)


def from_numpy(values: NDArray[Any], present: NDArray[np.bool_] | None = None) -> pa.Array:
    validity = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def from_strings(strings: Sequence[str]) -> pa.Array:
    encoded = [string.encode(errors="replace") for string in strings]
    offsets = np.zeros(len(encoded) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, encoded), np.int32, len(encoded)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def words_of(array: pa.Array) -> tuple[list[str], NDArray[np.int32]]:
    """The distinct strings, and each element's index among them. A null is an empty string."""
    encoded = array.dictionary_encode(null_encoding="encode")
    return [word or "" for word in encoded.dictionary.to_pylist()], to_numpy(encoded.indices, np.int32)
