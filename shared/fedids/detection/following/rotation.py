"""Which of a log's files hold its place, and which are still to be read, while they are renamed, copied and compressed.

Names and times only narrow the search and put files in order. A file is told from another by its first lines.
"""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from fedids.detection.following.log_file import CutShort, LogFile, are_alike
from fedids.detection.following.names import Listing, LogNames, number_of, oldest_first
from fedids.detection.following.position import Position, mark_of

_REMEMBERED = 256
"""Files that stay known as read, should they come back with a new time."""
_SLACK_NS = 3600 * 10**9
"""For clocks that are set back, and programs that round a file's time."""
_WRITING_SECONDS = 30


class Moving(Exception):
    """Files changed places while they were looked at."""


@dataclass(frozen=True)
class Entry:
    path: Path
    status: os.stat_result
    opening: str = ""
    header: bytes = b""
    compressed: bool = False
    live: bool = False
    fault: str = ""

    def open(self) -> LogFile:
        try:
            file = LogFile(self.path)
        except FileNotFoundError:
            raise Moving from None
        if not (are_alike(file.opening, self.opening) and os.path.samestat(file.status(), self.status)):
            file.close()
            raise Moving
        return file


@dataclass(frozen=True)
class Survey:
    """A log's recent files at one moment."""

    entries: list[Entry]
    own: list[Entry]
    """Copies of the file that the position lies in, the best first."""
    unread: list[Entry]
    """The best copy of each, the oldest first."""

    def next_position(self, old: Position, file: LogFile) -> Position:
        """At the start of `file`, which is the first of the unread."""
        passed = [*(old.passed or ()), *filter(None, [old.opening])]
        present = [each for each in passed[:-_REMEMBERED] if any(are_alike(each, e.opening) for e in self.entries)]
        return Position(
            opening=file.opening,
            inode=file.status().st_ino,
            offset=file.start,
            mark=mark_of(b""),
            header=file.header.decode("latin-1") or old.header,
            modified_ns=min(entry.status.st_mtime_ns for entry in self.unread),
            passed=(*present, *passed[-_REMEMBERED:]),
        )

    def has_moved_from_live(self, copy: Entry, position: Position) -> bool:
        """Whether the file that the position was in is still being written, though its lines are in `copy`."""
        return any(entry.live and entry is not copy and entry.status.st_ino == position.inode for entry in self.entries)

    def missing_numbers(self) -> list[int]:
        """Those of logrotate's that should lie between the position's file and the next."""
        numbers = {number_of(entry.path) for entry in self.entries}
        own = number_of(self.own[0].path)
        following = 0 if self.unread[0].live else number_of(self.unread[0].path)
        if own is None or following is None:
            return []
        return [number for number in range(following + 1, own) if number not in numbers]


class Rotation:
    def __init__(self, names: LogNames, on_gap: Callable[[str], None]) -> None:
        self._names, self._on_gap = names, on_gap
        self._known: dict[tuple[int, int, int, int], Entry] = {}
        self._reported: set[int] = set()

    def first_position(self) -> Position:
        """Past every file that is older than the one which was named or, for a pattern, than the newest."""
        listing = self._names.listing()
        order, first = oldest_first(listing), self._names.live(listing)
        if self._names.series and self._names.given in listing:
            first = self._names.given
        wanted = set(order[order.index(first) :] if self._names.series and first else listing.keys() & {first})
        newest = max((status.st_mtime_ns for status in listing.values()), default=0)
        since = min((listing[path].st_mtime_ns for path in wanted), default=newest)
        near = {path for path, status in listing.items() if status.st_mtime_ns >= since - _SLACK_NS}
        entries = self._entries({path: listing[path] for path in order if path in near or path in order[-_REMEMBERED:]})
        ahead = [entry.opening for entry in entries if entry.path in wanted]
        passed = [e.opening for e in entries if e.opening and not any(are_alike(e.opening, each) for each in ahead)]
        return Position(modified_ns=since, passed=tuple(passed))

    def upgraded(self, old: Position) -> Position:
        """Version 1 knew a file by its inode or its mark, and took the files that were changed later to be unread."""
        entries = [entry for entry in self._entries(self._names.listing(old.modified_ns - _SLACK_NS)) if entry.opening]
        likeliest = sorted(entries, key=lambda entry: entry.status.st_ino != old.inode) if old.rows else []
        own = next((entry.opening for entry in likeliest if _holds(entry, old)), "gone" if old.rows else "")
        earlier = [entry for entry in entries if entry.status.st_mtime_ns <= old.modified_ns and not entry.live]
        passed = tuple(entry.opening for entry in earlier if not are_alike(entry.opening, own))
        return old.model_copy(update={"opening": own, "passed": passed})

    def survey(self, position: Position) -> Survey:
        since = position.modified_ns - _SLACK_NS
        entries = self._entries(self._names.listing(since))
        again = self._entries(self._names.listing(since))
        if _identities(entries) != _identities(again):
            raise Moving
        self._report_faults(entries, position)
        best_first = sorted(entries, key=lambda entry: (not entry.live, entry.compressed, -entry.status.st_size))
        own = [entry for entry in best_first if are_alike(entry.opening, position.opening)]
        own.sort(key=lambda entry: entry.compressed or entry.status.st_ino != position.inode)
        unread: dict[Path, Entry] = {}
        for entry in best_first:
            if entry.live:  # whatever is written under the log's own name is new
                known = (position.passed or ()) if self._names.series else ()
            else:
                known = (position.opening, *(position.passed or ()), *(each.opening for each in unread.values()))
            if entry.opening and not any(are_alike(entry.opening, each) for each in known):
                unread[entry.path] = entry
        rotated = oldest_first({path: entry.status for path, entry in unread.items() if not entry.live})
        return Survey(entries, own, [*(unread[path] for path in rotated), *(e for e in unread.values() if e.live)])

    def _entries(self, listing: Listing) -> list[Entry]:
        live, known, entries = self._names.live(listing), {}, []
        for path, status in listing.items():
            key = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            # A file that is emptied and filled again within one tick of the clock looks unchanged.
            entry = known[key] = (path != live and self._known.get(key)) or _look_at(path, status)
            entries.append(replace(entry, path=path, live=path == live))
        self._known = known
        return entries

    def _report_faults(self, entries: list[Entry], position: Position) -> None:
        for entry in entries:
            is_due = entry.live or entry.status.st_mtime_ns >= position.modified_ns
            if entry.fault and is_due and entry.status.st_ino not in self._reported:
                if entry.compressed and is_being_written(entry.status):
                    continue
                self._reported.add(entry.status.st_ino)
                self._on_gap(f"{entry.path} {entry.fault}")


def is_being_written(status: os.stat_result) -> bool:
    return abs(time.time() - status.st_mtime) < _WRITING_SECONDS


def _look_at(path: Path, status: os.stat_result) -> Entry:
    try:
        with LogFile(path) as file:
            fault = "is damaged: its flows were lost." if file.damaged and not file.opening else ""
            return Entry(path, status, file.opening, file.header, file.compressed, fault=fault)
    except FileNotFoundError:
        raise Moving from None
    except PermissionError:
        fault = "may not be read, so its flows are missed: give this user the right to read every file of the log."
        return Entry(path, status, fault=fault if status.st_size else "")


def _identities(entries: list[Entry]) -> set[tuple[Path, int, str]]:
    return {(entry.path, entry.status.st_ino, entry.opening) for entry in entries}


def _holds(entry: Entry, position: Position) -> bool:
    try:
        with entry.open() as file:
            return file.go_to(position) is not None
    except CutShort:
        return False
