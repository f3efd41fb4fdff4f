"""Writing a file whole or not at all."""

import os
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from fedids.errors import UserError


@contextmanager
def atomic_file(path: Path, *, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once the block has ended without an error."""
    if path.is_dir():
        raise UserError(f"{path} is a folder: name a file to write.")
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        if os.name == "posix":  # the new name must outlast a power cut too
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, *, mode: int = 0o666) -> None:
    with atomic_file(path, mode=mode) as file:
        file.write(content)


def refuse_input_as_output(path: Path | None, inputs: Iterable[Path]) -> None:
    if path and path.resolve() in {each.resolve() for each in inputs}:
        raise UserError(f"{path} is one of the inputs: give --out another name.")


def output(path: Path | None, inputs: Iterable[Path] = ()) -> AbstractContextManager[BinaryIO]:
    """A command's `--out` file, which may not be one of its inputs, or else standard output."""
    refuse_input_as_output(path, inputs)
    return atomic_file(path) if path else nullcontext(sys.stdout.buffer)
