"""trained-on.bin: hashes of the flows that the site's models have trained on, so that none is scored on them.

A run's own hold-out doesn't tell: an earlier run may have had another seed or schema, or logs that were cut otherwise.
"""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedids.base.files import write_atomically
from fedids.flows.duplicates import identities
from fedids.flows.table import Flows

_HASH = np.dtype("<u8")


class TrainedOn:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "trained-on.bin"

    def holds(self, flows: Flows) -> NDArray[np.bool_]:
        return np.isin(identities(flows), self._known)

    def add(self, flows: Flows, held: Iterable[Flows]) -> None:
        """Flows that are no longer `held` are forgotten, so the file is never larger than the site's data asks."""
        kept = [hashes[np.isin(hashes, self._known)] for hashes in map(identities, held)]
        self._known = np.unique(np.concatenate([*kept, identities(flows)]))
        write_atomically(self._path, self._known.astype(_HASH).tobytes(), mode=0o600)

    @cached_property
    def _known(self) -> NDArray[np.uint64]:
        content = self._path.read_bytes() if self._path.exists() else b""
        return np.frombuffer(content, _HASH, len(content) // _HASH.itemsize)
