"""Drawing a lot for each flow by itself, so that one flow more or less changes no other flow's fate."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from fedids.flows.duplicates import canonical_bits
from fedids.flows.table import Flows


def draw_lots(flows: Flows, key: bytes) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The indices of the distinct flows, and for each two independent numbers in [0, 1): [flows, 2].

    Both come from a keyed hash of the flow's features, which nobody without the key can steer.
    """
    values = canonical_bits(flows.values).astype("<u4", copy=False)
    hashed = b"".join(hashlib.blake2b(row.data, key=key, digest_size=16).digest() for row in values)
    digests = np.frombuffer(hashed, "<u8").reshape(-1, 2)
    labelled = np.column_stack([digests, flows.labels.astype("<u8")])
    kept = np.sort(np.unique(labelled.view("V24"), return_index=True)[1])
    return kept, (digests[kept] >> 11) * 2.0**-53
