"""Alerts grouped into incidents, so that a scan or a flood is one line."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

MOST_LISTED = 1000
"""Past this many addresses or ports, an incident stops counting them."""
MANY = 3
"""A source with this many targets is one incident, and so is a target with this many sources."""
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")

Key = tuple[int, object, object]
"""A verdict, a source and a target. Either address may be `SEVERAL`."""
SEVERAL = ...


@dataclass(slots=True)
class Incident:
    verdict: int
    flows: int = 0
    score: float = -1.0
    row: int = 0
    """Of the flow with the highest score."""
    first: str = ""
    last: str = ""
    sources: set[Any] = field(default_factory=set)
    targets: set[Any] = field(default_factory=set)
    ports: set[Any] = field(default_factory=set)
    flows_shown: int = 0
    shown_at: float = -math.inf

    def note(self, row: int, score: float, time: str | None) -> None:
        """ISO 8601 times are put in order. Others can't be, so the period runs from the first seen to the last."""
        if score > self.score:
            self.row, self.score = row, score
        if time and self.first and _ISO_DATE.match(time):
            self.first, self.last = min(self.first, time), max(self.last, time)
        elif time:
            self.first, self.last = self.first or time, time

    def absorb(self, other: "Incident") -> None:
        self.flows += other.flows
        self.flows_shown += other.flows_shown
        self.shown_at = max(self.shown_at, other.shown_at)
        self.note(other.row, other.score, other.first)
        self.note(other.row, other.score, other.last)
        for known, new in ((self.sources, other.sources), (self.targets, other.targets), (self.ports, other.ports)):
            if len(known) <= MOST_LISTED:
                known |= new


class Incidents:
    def __init__(self) -> None:
        self.open: dict[Key, Incident] = {}

    def add(self, verdict: int, row: int, score: float, source: Any, target: Any, port: Any, time: str | None) -> None:
        known = self.open
        key: Key = (verdict, source, target)
        incident = known.get(key) or known.get((verdict, source, SEVERAL)) or known.get((verdict, SEVERAL, target))
        incident = incident or known.setdefault(key, Incident(verdict))
        incident.flows += 1
        incident.note(row, score, time)
        for seen, new in ((incident.sources, source), (incident.targets, target), (incident.ports, port)):
            if len(seen) <= MOST_LISTED:
                seen.add(new)

    def fold(self) -> None:
        """Join the incidents of each scanning source and of each flooded target, the largest groups first."""
        groups: defaultdict[Key, list[Key]] = defaultdict(list)
        for key in self.open:
            verdict, source, target = key
            if SEVERAL not in key:
                groups[verdict, source, SEVERAL].append(key)
                groups[verdict, SEVERAL, target].append(key)
        for wide, members in sorted(groups.items(), key=lambda group: -len(group[1])):
            members = [key for key in members if key in self.open]
            if len(members) >= MANY:
                joined = self.open.setdefault(wide, Incident(wide[0]))
                for key in members:
                    joined.absorb(self.open.pop(key))
