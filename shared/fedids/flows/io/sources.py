"""From paths to streams of bytes: files, folders, compressed files, zips and standard input."""

import bz2
import gzip
import io
import lzma
import os
import select
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

import pyarrow as pa

from fedids.base.config import InMemory, Input
from fedids.base.errors import UserError
from fedids.base.text import printable

STANDARD_INPUT = Path("-")
FEEDBACK_FILE = "feedback.yaml"
"""In a folder of flows, it holds labels for them."""

MAX_LINE_BYTES = CHUNK_BYTES = 4 << 20
"""With smaller chunks, threads spend a fifth of their time handing the GIL over."""
MAX_FILES = 100_000
MAX_EXPANSION = 500
"""How many times its size an archive may unpack to, past the first 8 MiB."""
_EXEMPT_BYTES = 8 << 20
_PAUSE_SECONDS = 0.005

_zstd_open = partial(pa.CompressedInputStream, compression="zstd")
OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zX": lzma.open,
    b"\x28\xb5\x2f\xfd": _zstd_open,
    b"\x50\x2a\x4d\x18": _zstd_open,  # pzstd begins with a frame to skip
}
COMPRESSED_MAGICS = tuple(OPENERS)


@dataclass(frozen=True)
class Source:
    """One file's content, unpacked."""

    name: str
    chunks: Iterator[bytes]
    path: Path | None = None
    """Where the same bytes lie on disk, if they do."""
    live: bool = False
    """Whether the next chunk may be a long time coming."""
    named: bool = True
    """False for a file found in a folder or a zip."""
    table: pa.Table | None = None
    """In place of bytes, for a DataFrame."""
    input: int = 0
    """Which of the paths led to it."""
    followed: bool = False
    """Whether it is one file of a log that goes on, whose flows may be in the next."""
    lines_before: int = 0
    """Where it is taken up in the middle, the lines that were left out."""
    is_ready: Callable[[float], bool] | None = None
    """For a pipe: whether it has more within so many seconds."""


def open_sources(paths: Sequence[Input], progress: Callable[[int, int], None] | None = None) -> Iterator[Source]:
    """Each source stays open until the next is asked for. `progress` hears of bytes read and in all."""
    files: list[tuple[Input, int]] = [
        (file, n) for n, path in enumerate(paths) for file in (_flow_files(path) if isinstance(path, Path) else [path])
    ]
    sizes = [file.stat().st_size if isinstance(file, Path) and file != STANDARD_INPUT else 0 for file, _ in files]
    done, total = 0, sum(sizes)

    def tell(before: int, within: int) -> None:
        if progress:
            progress(before + within, total)

    for (file, n), size in zip(files, sizes, strict=True):
        if isinstance(file, InMemory):
            yield Source(file.name, iter(()), table=file.content, input=n)
            continue
        if file == STANDARD_INPUT:
            opened = _Opened("standard input", cast(io.BufferedReader, sys.stdin.buffer))
            yield from (replace(source, input=n) for source in opened.sources(None, True))
            continue
        with file.open("rb") as stream:
            opened = _Opened(printable(str(file)), stream, partial(tell, done))
            sources = opened.sources(file if file.is_file() else None, named=file == paths[n])
            yield from (replace(source, input=n) for source in sources)
        tell(done, size)
        done += size


def _is_hidden(parts: Sequence[str]) -> bool:
    return any(part.startswith((".", "~$")) or part == "__MACOSX" for part in parts)


def files_at(path: Path) -> list[Path]:
    if path == STANDARD_INPUT:
        return [path]
    if not path.exists():
        raise UserError(f"{path} does not exist: check the path.")
    if not path.is_dir():
        return [path]
    files = []
    for folder, folders, names in os.walk(path, onerror=_raise):
        folders[:] = [name for name in folders if not _is_hidden([name])]
        files += [file for name in names if not _is_hidden([name]) and (file := Path(folder, name)).is_file()]
        if len(files) > MAX_FILES:
            raise UserError(f"{path} holds over the limit of {MAX_FILES:,} files: name a folder of flows.")
    if not files:
        raise UserError(f"{path} is an empty folder: name a file of flows, or a folder of them.")
    return sorted(files)


def _flow_files(path: Path) -> list[Path]:
    return [file for file in files_at(path) if file.name != FEEDBACK_FILE]


def _raise(error: OSError) -> None:
    raise error


@dataclass
class _Opened:
    """A file or a pipe, which may be an archive."""

    name: str
    stream: io.BufferedReader
    report: Callable[[int], None] | None = None
    unpacked: int = 0
    furthest: int = 0

    def sources(self, path: Path | None, named: bool) -> Iterator[Source]:
        magic = self.stream.peek(4)[:4]
        if magic in (b"PK\x03\x04", b"PK\x05\x06"):
            yield from self._members()
        elif magic.startswith(COMPRESSED_MAGICS):
            yield Source(self.name, self._unpack(self.name, self.stream), named=named)
        elif self.stream.seekable():
            yield Source(self.name, iter(lambda: self._read(self.stream), b""), path, named=named)
        else:
            yield Source(self.name, self._as_it_arrives(), live=True, is_ready=self._more_is_ready)

    def _read(self, stream: IO[bytes]) -> bytes:
        chunk = stream.read(CHUNK_BYTES)
        if self.report and self.stream.seekable():
            self.report(self.stream.tell())
        return chunk

    def _as_it_arrives(self) -> Iterator[bytes]:
        """Gather what a pipe has ready, without waiting for a whole chunk."""
        while first := self.stream.read1(CHUNK_BYTES):
            parts, size = [first], len(first)
            while size < CHUNK_BYTES and len(parts) < 32 and self._more_is_ready():
                parts.append(self.stream.read1(CHUNK_BYTES - size))
                size += len(parts[-1])
            yield b"".join(parts)

    def _more_is_ready(self, seconds: float = _PAUSE_SECONDS) -> bool:
        return os.name == "posix" and bool(select.select([self.stream], [], [], seconds)[0])

    def _members(self) -> Iterator[Source]:
        if not self.stream.seekable():
            raise UserError(f"{self.name} is a zip, which can't be read from a pipe: give its path.")
        try:
            archive = zipfile.ZipFile(self.stream)
            names = archive.namelist()
            if "[Content_Types].xml" in names or "mimetype" in names:
                raise UserError(f"{self.name} is a spreadsheet or a document: save the flows as CSV.")
            if len(names) > MAX_FILES:
                raise UserError(f"{self.name} holds over the limit of {MAX_FILES:,} files: split it.")
            for member in sorted(archive.infolist(), key=lambda member: member.filename):
                if member.is_dir() or _is_hidden(PurePosixPath(member.filename).parts):
                    continue
                if member.flag_bits & 1 or member.compress_type not in (
                    zipfile.ZIP_STORED,
                    zipfile.ZIP_DEFLATED,
                ):
                    raise UserError(f"{self.name} has a password or a rare kind of packing: unpack it first.")
                with archive.open(member) as stream:
                    name = f"{self.name}/{printable(member.filename)}"
                    yield Source(name, self._unpack(name, cast(io.BufferedReader, stream)), named=False)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
            raise _damaged(self.name) from None

    def _unpack(self, name: str, packed: io.BufferedReader) -> Iterator[bytes]:
        try:
            head = packed.peek(4)
            stream = next((opener(packed) for magic, opener in OPENERS.items() if head.startswith(magic)), packed)
            while chunk := self._read(stream):
                self.unpacked += len(chunk)
                if self.stream.seekable() and self._expands_too_far():
                    raise UserError(
                        f"{self.name} unpacks to over the limit of {MAX_EXPANSION} times its size: "
                        "if it really holds flows, unpack it first."
                    )
                yield chunk
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if isinstance(error, OSError) and error.errno:  # of the disk, not of the content
                raise
            raise _damaged(name) from None

    def _expands_too_far(self) -> bool:
        self.furthest = max(self.furthest, self.stream.tell())
        return self.unpacked > _EXEMPT_BYTES + MAX_EXPANSION * self.furthest


def _damaged(name: str) -> UserError:
    return UserError(f"{name} is an archive that is cut off or damaged: copy or download it again.")
