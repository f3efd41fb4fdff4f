"""A column of text as numbers and words, where nothing says which it holds."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.flows.arrays import nulls_of, to_numpy, words_of
from fedids.flows.io.records import EMPTY_CELLS, parse_number, plain_word
from fedids.flows.own.declaration import MAX_WORD_LENGTH

EMPTY = "-"
_EMPTY_WORDS = {*map(str.lower, EMPTY_CELLS), "nan", "<na>", "#n/a"}
_PLAIN_NUMBER = r"^ *(?P<number>-?\d+(?:\.\d*)?(?:[eE][-+]?\d\d?)?) *$"


def without_zero_fraction(cell: str) -> str:
    """pandas writes 6 as 6.0 in a column that has an empty cell."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)


def word_of(cell: str) -> str:
    """A cell as a category's word. Every way of leaving it empty is one word."""
    word = without_zero_fraction(plain_word(cell))[:MAX_WORD_LENGTH]
    return EMPTY if word in _EMPTY_WORDS else word


@dataclass(frozen=True)
class Cells:
    numbers: NDArray[np.float64]
    """NaN for a cell that is empty or a word."""
    words: list[str]
    word_indices: NDArray[np.intp]
    """Each cell's index in `words`, or -1 for one that is empty or a number."""

    @classmethod
    def of(cls, texts: pa.Array) -> "Cells":
        import pyarrow.compute as pc

        plain = pc.extract_regex(texts, _PLAIN_NUMBER).flatten()[0]
        odd = nulls_of(plain)
        numbers = to_numpy(plain.cast(pa.float64()), np.float64).copy()
        cells, indices = words_of(texts.filter(plain.is_null()))
        parsed = np.array([_number_in(cell) for cell in cells], np.float64)
        numbers[odd] = parsed[indices]
        words: dict[str, int] = {}
        numbered = [
            words.setdefault(word, len(words)) if word != EMPTY and np.isnan(number) else -1
            for word, number in zip(map(word_of, cells), parsed, strict=True)
        ]
        word_indices = np.full(len(texts), -1)
        word_indices[odd] = np.array(numbered, np.intp)[indices]
        return cls(numbers, list(words), word_indices)

    @cached_property
    def filled(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.numbers) | (self.word_indices >= 0)

    @cached_property
    def finite(self) -> NDArray[np.float64]:
        return self.numbers[np.isfinite(self.numbers)]

    @cached_property
    def whole(self) -> bool:
        return bool((self.finite == np.floor(self.finite)).all())

    @cached_property
    def numeric(self) -> bool:
        """A few words among many numbers are mistakes, which the reader then names."""
        worded = np.count_nonzero(self.word_indices >= 0)
        return not worded or (worded <= 0.02 * self.filled.sum() and len(np.unique(self.finite)) > 20)

    @cached_property
    def ranks(self) -> NDArray[np.intp]:
        """Equal for equal cells, counted from 0, and in the order of the numbers."""
        ranks = np.unique(self.numbers, return_inverse=True)[1]  # words and empty cells are NaN, which comes last
        return np.unique(ranks + 1 + self.word_indices, return_inverse=True)[1]

    @property
    def distinct(self) -> int:
        return int(self.ranks.max()) + 1


def _number_in(cell: str) -> float:
    for decimal in ".,":
        with suppress(ValueError):
            return parse_number(cell.strip(), decimal)
    return np.nan
