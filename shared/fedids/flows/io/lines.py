"""From chunks of text to blocks of whole lines, less what a crash or a rotation leaves in a log."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from fedids.flows.io.sources import MAX_LINE_BYTES

_OVERLONG = f"over the limit of {MAX_LINE_BYTES >> 20} MiB for a line"
_NULS = re.compile(rb"\0+")

log = logging.getLogger(__name__)


def count_lines(block: bytes) -> int:
    """`len(block.splitlines())`, many times faster."""
    codes = np.frombuffer(block, np.uint8)
    ends = codes[:-1] == ord("\n")
    if b"\r" in block:
        ends |= (codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))
    return int(np.count_nonzero(ends)) + 1


def whole_lines(
    file: str, chunks: Iterable[bytes], set_aside: Counter[str] | None = None, lines_before: int = 0
) -> Iterator[bytes]:
    """Hold back nothing but an unfinished line. An overlong one is left blank, so that the rest keep their numbers."""
    set_aside = Counter() if set_aside is None else set_aside
    for block in _blocks(_NULS.sub(b"\0", chunk) if b"\0" in chunk else chunk for chunk in chunks):
        if block is None:
            log.warning("%s, line %d: skipped, as it is %s.", file, lines_before + 1, _OVERLONG)
            set_aside.update({_OVERLONG: 1, "blank": -1})
            block = b"\n"
        elif b"\0" in block:
            block = _without_nuls(file, block, set_aside, lines_before)
        if block:
            yield block
            lines_before += count_lines(block)


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes | None]:
    """None stands for an overlong line."""
    rest, skipping = b"", False
    for chunk in chunks:
        newline = b"\n" if b"\n" in chunk else b"\r"
        # A carriage return at the very end may yet be followed by its line feed.
        end = chunk.rfind(newline, 0, len(chunk) - (newline == b"\r")) + 1
        if not skipping and len(rest) + (chunk.find(newline) if end else len(chunk)) > MAX_LINE_BYTES:
            rest, skipping = b"", True
            yield None
        if end:
            start = chunk.find(newline) + 1 if skipping else 0
            yield rest + memoryview(chunk)[start:end]
            rest, skipping = chunk[end:], False
        elif not skipping:
            rest += chunk
    yield rest


def _without_nuls(file: str, block: bytes, set_aside: Counter[str], lines_before: int) -> bytes:
    """The record after NULs is whole. What stands before them on its line was being written when the writer stopped."""
    lines = block.splitlines(keepends=True)
    for index, line in enumerate(lines):
        if b"\0" in line:
            text = line.rstrip(b"\r\n")
            cut, _, record = text.strip(b"\0").rpartition(b"\0")
            lines[index] = record + line[len(text) :]
            if cut.strip():
                log.warning("%s, line %d: skipped a record that NULs cut off.", file, lines_before + index + 1)
                set_aside["cut off by NULs"] += 1
    return b"".join(lines)
