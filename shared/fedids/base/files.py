"""Writing a file whole or not at all, and telling its versions apart."""

import glob
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fedids.base.errors import UserError, naming


@contextmanager
def atomic_file(path: Path, *, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once the block has ended without an error."""
    if path.is_dir():
        raise UserError(f"{path} is a folder: name a file to write.")
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        with naming(path), path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with naming(path), open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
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


def remove_partial_copies(path: Path) -> None:
    """Those that a killed `atomic_file` left. Nobody else may be writing `path`."""
    path = path.resolve()
    for partial in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.partial"):
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, *, mode: int = 0o666) -> None:
    with atomic_file(path, mode=mode) as file:
        file.write(content)


def append_line(path: Path, line: str) -> None:
    """Add to a private log. The line is on disk when this returns, and a full disk leaves no half of it."""
    with naming(path), open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        size, rest = file.tell(), f"{line}\n".encode()
        try:
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                file.truncate(size)
            raise


def state_folder() -> Path:
    """Where fedids keeps what belongs to a user, and not to one run or site."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "fedids"


def short_digest(content: bytes) -> str:
    """The start of its SHA-256, as `sha256sum` prints it. Models are known by that of their file."""
    return hashlib.sha256(content).hexdigest()[:16]


def version_of(path: Path) -> tuple[int, ...] | None:
    """It changes when the file is written to or replaced. None while there is none."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
