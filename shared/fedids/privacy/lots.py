"""Drawing a lot for each flow by itself, so that one flow more or less changes no other flow's fate."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from fedids.flows.duplicates import canonical_bits
from fedids.flows.table import Flows

_FLOWS_AT_ONCE = 8192


def draw_lots(
    flows: Flows, key: bytes, among: NDArray[np.int64] | None = None
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The places in `among` of the distinct flows, and for each two independent numbers in [0, 1): [flows, 2].

    Both come from a keyed hash of the flow's features, which nobody without the key can steer.
    """
    among, hashed = np.arange(len(flows)) if among is None else among, bytearray()
    for start in range(0, len(among), _FLOWS_AT_ONCE):
        for row in canonical_bits(flows.values[among[start : start + _FLOWS_AT_ONCE]]).astype("<u4", copy=False):
            hashed += hashlib.blake2b(row.data, key=key, digest_size=16).digest()
    digests = np.frombuffer(hashed, "<u8").reshape(-1, 2)
    labelled = np.column_stack([digests, flows.labels[among].astype("<u8")])
    kept = np.sort(np.unique(labelled.view("V24"), return_index=True)[1])
    return kept, (digests[kept] >> 11) * 2.0**-53
