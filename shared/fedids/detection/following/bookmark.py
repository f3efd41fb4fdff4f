"""What `detect --follow` keeps on disk: its place in the log and in the output, and all that it remembers up to there.

The places are a line of JSON. The open incidents and the history follow in the same file, as NumPy's .npz, so that
none can be ahead of another.
"""

import io
import json
import logging
import os
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal, cast

import numpy as np
from filelock import FileLock, Timeout

from fedids.base.config import Strict
from fedids.base.errors import UserError, naming
from fedids.base.files import atomic_file, remove_partial_copies, short_digest, state_folder
from fedids.detection.following.appending import Appender, Extent
from fedids.detection.following.position import Position
from fedids.flows.behaviour.history import History
from fedids.flows.io.outputs import refuse_input_as_output

_PART = "part-"

log = logging.getLogger(__name__)


class _Places(Strict):
    format: Literal[2] = 2
    log: Position
    output: Extent | None = None


@dataclass(frozen=True)
class Saved:
    position: Position
    parts: Mapping[str, bytes] = field(default_factory=dict)
    """Whatever else was under way, such as incidents."""


class Bookmark:
    """It has the `output`, which is `continued` if it already holds something."""

    def __init__(self, path: Path, out: Path | None, stack: ExitStack) -> None:
        self._path, self._appender = path, None
        self.output: BinaryIO = sys.stdout.buffer
        if out and out.exists() and not out.is_file():  # a pipe or a device
            self.output = stack.enter_context(out.open("ab"))
        elif out:
            out.parent.mkdir(parents=True, exist_ok=True)
            with self._opened() as file:
                extent = _places(file).output if file else None
            self._appender = Appender(out, extent)
            self.output = stack.enter_context(io.BufferedWriter(self._appender))
        self.continued = bool(self._appender and self._appender.continued)

    def load(self, history: History | None = None) -> Saved | None:
        """A new `history` is filled with the one that was saved."""
        with self._opened() as file:
            if not file:
                return None
            position = _places(file).log
            arrays = dict(np.load(file)) if file.peek(1) else {}
        names = [name for name in arrays if name.startswith(_PART)]
        parts = {name.removeprefix(_PART): arrays.pop(name).tobytes() for name in names}
        if history and not history.restore(arrays):
            log.warning("%s holds no history that this model can use: it starts afresh from there.", self._path)
        return Saved(position, parts)

    def save(self, saved: Saved, history: History | None = None, *, last: bool = False) -> None:
        """The alerts reach the disk first, so that a crash loses none. Nothing is written after the `last` save."""
        self.output.flush()
        places = _Places(log=saved.position, output=self._appender.sync(last=last) if self._appender else None)
        arrays: dict[str, Any] = {_PART + name: np.frombuffer(part, np.uint8) for name, part in saved.parts.items()}
        with atomic_file(self._path, mode=0o600) as file:
            file.write(places.model_dump_json().encode() + b"\n")
            np.savez(file, **arrays, **cast(dict[str, Any], history.arrays() if history else {}))

    def keep_output(self) -> None:
        if self._appender:
            self._appender.keep_all()

    @contextmanager
    def _opened(self) -> Iterator[io.BufferedReader | None]:
        if not self._path.exists():
            yield None
            return
        try:
            with self._path.open("rb") as file:
                yield file
        except (ValueError, TypeError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
            raise UserError(
                f"{self._path} is not a position that this fedids wrote: remove it, or give another --state."
            ) from None


@contextmanager
def bookmarked(
    followed: Path, out: Path | None, state: Path | None, other_inputs: Sequence[Path | None]
) -> Iterator[Bookmark]:
    """One process at a time may have it."""
    refuse_input_as_output(out, [followed, state, *other_inputs])
    state = state or _default_state(followed, out)
    state.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(state.with_name(f"{state.name}.lock")).acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another fedids is following {followed}: stop it, or give this one its own --state.") from None
    with lock, naming(out or "standard output"), ExitStack() as stack:
        remove_partial_copies(state)
        yield Bookmark(state, out, stack)


def _places(file: BinaryIO) -> _Places:
    written = json.loads(file.readline())
    if written["format"] == 1:
        del written["format"]
        written = {"log": written}
    return _Places.model_validate_json(json.dumps(written))


def _default_state(followed: Path, out: Path | None) -> Path:
    # The log's own name is not resolved: it may be a link that rotation moves.
    pair = f"{followed.parent.resolve() / followed.name}\0{out and out.resolve()}"
    return state_folder() / f"follow-{short_digest(os.fsencode(pair))}.json"
