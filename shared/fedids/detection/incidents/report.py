"""An incident as it is written: a line of `--format incidents`."""

from datetime import UTC, datetime
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field

from fedids.detection.incidents.incident import Incident
from fedids.detection.incidents.kinds import C2, kind_of
from fedids.detection.incidents.spread import MOST_LISTED
from fedids.detection.reasons import failures, how_many, span
from fedids.detection.techniques import technique_of

Priority = Literal["high", "medium", "low"]
_PRIORITIES = ("high", "medium", "low")
_FEW_PORTS = 3
_EARLIEST, _LATEST = -3e10, 2.5e11
"""Seconds since 1970 that Python can write as a date."""


class Report(BaseModel):
    """docs/reference/incidents.md describes each field."""

    id: str = Field(pattern=r"^[0-9a-f]{12}$")
    verdict: str
    source: str | None
    target: str | None
    first_seen: str | None
    last_seen: str | None
    flows: int
    score: float
    reason: str
    priority: Priority
    background: bool
    technique: str | None
    source_count: int
    target_count: int
    port_count: int
    sources: dict[str, int]
    targets: dict[str, int]
    ports: dict[int, int]
    sensor_ids: list[str]
    row: int
    update: bool
    model: str

    @property
    def rank(self) -> tuple[object, ...]:
        """The least comes first. A beacon means that the attacker is in already."""
        is_c2 = kind_of(self.verdict) is C2
        return _PRIORITIES.index(self.priority), self.background, not is_c2, -self.flows, self.id

    @property
    def from_whom(self) -> str | None:
        return self.source or several(self.source_count)

    @property
    def to_whom(self) -> str | None:
        return self.target or several(self.target_count)

    @property
    def title(self) -> str:
        ends = (("from", self.from_whom), ("to", self.to_whom))
        return " ".join([self.verdict, *(f"{word} {who}" for word, who in ends if who)])


def report_of(incident: Incident, timezone: str | None, model: str) -> Report:
    sources, targets, ports = (
        dict(spread.listed.most_common()) for spread in (incident.sources, incident.targets, incident.ports)
    )
    technique = technique_of(incident.verdict, from_outside=incident.is_from_outside)
    return Report(
        id=f"{incident.id:012x}",
        verdict=incident.verdict,
        source=next(iter(sources)) if len(sources) == 1 and not incident.background else None,
        target=next(iter(targets)) if len(targets) == 1 else None,
        first_seen=_time(incident.first, incident, timezone),
        last_seen=_time(incident.last, incident, timezone),
        flows=incident.flows,
        score=incident.score,
        reason=_reason(incident),
        priority=_priority(incident),
        background=incident.background,
        technique=technique and technique.id,
        source_count=incident.sources.count(),
        target_count=incident.targets.count(),
        port_count=incident.ports.count(),
        sources=sources,
        targets=targets,
        ports={int(port): flows for port, flows in ports.items()},
        sensor_ids=incident.sensor_ids,
        row=incident.row,
        update=incident.written_flows > 0,
        model=model,
    )


def _priority(incident: Incident) -> Priority:
    if incident.within_background:
        return "low"
    from_inside = incident.sources.listed and not incident.is_from_outside
    return "high" if from_inside and incident.verdict != "unknown" else "medium"


def _reason(incident: Incident) -> str:
    """Such as "412 probes to 412 ports in 9 s, 98% unanswered or refused"."""
    words = [how_many(incident.flows, kind_of(incident.verdict).noun)]
    if len(incident.sources.listed) > 1:
        words.append(f"from {several(incident.sources.count())}")
    ports = sorted(int(port) for port in incident.ports.listed if port != "0")
    named = f"port{'s' * (len(ports) > 1)} {', '.join(map(str, ports))}" if ports else ""
    on = f"{incident.ports.count():,} ports" if len(ports) > _FEW_PORTS else named
    hosts = several(incident.targets.count()) if len(incident.targets.listed) > 1 else ""
    if where := " of ".join(filter(None, (on, hosts))):
        words.append(f"to {where}")
    if incident.flows > 1 and incident.last > incident.first:
        words.append(f"in {span(incident.last - incident.first)}")
    rhythm = f", {'the latest ' * bool(hosts)}{incident.rhythm}" if incident.rhythm else ""
    return " ".join(words) + rhythm + failures(incident.failed / incident.flows)


def several(hosts: int) -> str | None:
    return f"{'about ' * (hosts > MOST_LISTED)}{how_many(hosts, 'host')}" if hosts else None


def _time(seconds: float, incident: Incident, timezone: str | None) -> str | None:
    """In UTC with a Z. A time that the input gave without an offset stays as it was, with that of `timezone`."""
    if not _EARLIEST < seconds < _LATEST:
        return None
    time = datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
    if incident.zoned:
        return f"{time.isoformat(timespec='milliseconds')}Z"
    return time.replace(tzinfo=ZoneInfo(timezone) if timezone else None).isoformat(timespec="milliseconds")
