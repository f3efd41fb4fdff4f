"""The addresses or ports of an incident, in bounded memory."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from fedids.detection.incidents.flagged import FLAGGED
from fedids.detection.incidents.streaks import mixed

MOST_LISTED = 100
_BITS = 1 << 16


class Spread(BaseModel):
    """Addresses. If not all are listed, their number is estimated by linear counting (Whang et al., 1990)."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    listed: Counter[str] = Field(default_factory=Counter)
    """The flows of each of the first."""
    bits: bytes = b""
    """One for each, once there are more than are listed."""

    def add(self, flows: dict[str, int], column: NDArray[Any]) -> None:
        """`column` has the keys of `flows`, as flagged flows hold them."""
        listed = self.listed
        for item in listed.keys() & flows.keys() if self.bits else flows:
            listed[item] += flows[item]
        if len(listed) > MOST_LISTED:
            self.listed = Counter(dict(list(listed.items())[:MOST_LISTED]))
            self._set_bits(np.array(list(self.listed), column.dtype))
        if self.bits:
            self._set_bits(column)

    def count(self) -> int:
        return max(self._counted(int.from_bytes(self.bits).bit_count()), len(self.listed) + bool(self.bits))

    def busiest(self) -> str:
        """Empty if there is none."""
        return max(self.listed, key=self.listed.__getitem__, default="")

    @classmethod
    def count_together(cls, spreads: Sequence[Self]) -> int:
        listed = {item for spread in spreads for item in spread.listed}
        if not (bits := reduce(or_, (int.from_bytes(spread.bits) for spread in spreads))):
            return len(listed)
        together = cls(bits=bits.to_bytes(_BITS // 8))
        together._set_bits(np.array(list(listed), FLAGGED["source"]))
        return together.count()

    def _set_bits(self, column: NDArray[Any]) -> None:
        bits = np.unpackbits(np.frombuffer(self.bits or bytes(_BITS // 8), np.uint8))
        bits[self._slots(column)] = 1
        self.bits = np.packbits(bits).tobytes()

    @staticmethod
    def _slots(column: NDArray[Any]) -> NDArray[Any]:
        return mixed(*column.view(np.uint64).reshape(-1, column.itemsize // 8).T) % _BITS

    @staticmethod
    def _counted(used: int) -> int:
        return round(-_BITS * math.log(max(_BITS - used, 1) / _BITS))


class Ports(Spread):
    """Each has a bit of its own, so their number is exact."""

    @staticmethod
    def _slots(column: NDArray[Any]) -> NDArray[Any]:
        return column % _BITS

    @staticmethod
    def _counted(used: int) -> int:
        return used
