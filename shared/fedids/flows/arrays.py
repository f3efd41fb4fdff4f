"""Between Arrow and NumPy by their buffers, since pyarrow's own conversions import pandas, which is slow."""

from collections.abc import Callable, Sequence, Sized
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray


def to_numpy(array: pa.Array, dtype: type[np.generic]) -> NDArray[Any]:
    """A read-only view of numbers of that type. Where the array has a null, the value is arbitrary."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def flags_of(array: pa.Array) -> NDArray[np.bool_]:
    return to_numpy(array.cast(pa.uint8()), np.bool_)


def nulls_of(array: pa.Array) -> NDArray[np.bool_]:
    return flags_of(array.is_null())


def cast_if_all_can(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """A cast that fails is slow, so the first cell says whether it is worth trying."""
    with suppress(pa.ArrowInvalid):
        cells[:1].cast(kind)
        return cells.cast(kind)
    return None


def valid_utf8(block: bytes) -> bytes:
    return block if block.isascii() else block.decode(errors="replace").encode()


def copied_buffer(block: bytes) -> pa.Buffer:
    """Arrow's reading thread may free its input as Python exits, which aborts if Python owns the memory."""
    buffer = pa.allocate_buffer(len(block))
    memoryview(buffer).cast("B")[:] = block
    return buffer


def from_numpy(values: NDArray[Any], present: NDArray[np.bool_] | None = None) -> pa.Array:
    validity = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def from_strings(strings: Sequence[str]) -> pa.Array:
    if (joined := "".join(strings)).isascii():
        return _from_joined(pa.string(), joined.encode(), strings)
    return from_bytes([string.encode(errors="replace") for string in strings]).view(pa.string())


def from_bytes(cells: Sequence[bytes]) -> pa.Array:
    return _from_joined(pa.binary(), b"".join(cells), cells)


def _from_joined(kind: pa.DataType, joined: bytes, cells: Sequence[Sized]) -> pa.Array:
    offsets = np.zeros(len(cells) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, cells), np.int32, len(cells)), out=offsets[1:])
    return pa.Array.from_buffers(kind, len(cells), [None, pa.py_buffer(offsets), pa.py_buffer(joined)])


class Words(NamedTuple):
    """A column of text as its distinct strings, and each element's index among them."""

    words: list[str]
    indices: NDArray[np.int32]

    def mapped(self, function: Callable[[str], Any], dtype: DTypeLike) -> NDArray[Any]:
        """The function of each element, called once for each word."""
        return np.fromiter(map(function, self.words), dtype, len(self.words)).take(self.indices)

    def among(self, *words: str) -> NDArray[np.bool_]:
        return self.mapped(words.__contains__, bool)


def words_of(array: pa.Array) -> Words:
    """A null is an empty string."""
    encoded = array.dictionary_encode(null_encoding="encode")
    return Words([word or "" for word in encoded.dictionary.to_pylist()], to_numpy(encoded.indices, np.int32))


def joined_records(parts: Sequence[NDArray[np.void]]) -> NDArray[np.void]:
    """`np.concatenate`, which would copy structured arrays field by field."""
    return np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in parts]).view(parts[0].dtype)
