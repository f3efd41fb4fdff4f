"""`fedids mark`: an analyst's word on an incident, as a rule that suppresses it and a rule that labels its flows."""

import json
import re
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from filelock import FileLock

from fedids.base.config import validate
from fedids.base.errors import UserError
from fedids.base.files import write_atomically
from fedids.detection.incidents.report import Report
from fedids.detection.suppression import SuppressRule
from fedids.flows.addresses import packed_address
from fedids.flows.io.sources import FEEDBACK_FILE, MAX_LINE_BYTES
from fedids.flows.label_names import ATTACK
from fedids.flows.labelling.rule_files import with_rule
from fedids.flows.labelling.rules import Rule
from fedids.flows.schema import BENIGN

_FEW_PORTS = 10


def mark(
    incidents: Path,
    id: str,
    *,
    real: bool,
    data: Path,
    suppress: Path | None,
    reason: str | None = None,
    until: str | None = None,
) -> str:
    """Replaces any earlier mark of that incident. Returns what was done."""
    if not data.is_dir():
        raise UserError(f"{data} is not a folder: give --data the folder of flows that the site trains on.")
    if not (real or suppress):
        raise UserError("Name the file that the detector reads with --suppress, so that this incident is silenced.")
    if real and until:
        raise UserError("--until is for a false incident: leave it out.")
    report = find(incidents, id)
    reason = reason or f"marked {'true' if real else 'false'}: {report.reason}"
    if not (silence := suppress_rule(report, reason)):
        why = "sums up the internet's probing" if report.background else "has too many sources, or no addresses"
        raise UserError(f"Incident {report.id} {why}, so no rule fits it alone: write one by hand.")
    expiry = {"until": until} if until else {}
    validate(SuppressRule, silence | expiry, "")
    label = _label_rule(report, real, reason) | ({"end": until} if until else {})
    validate(Rule, label, f"Incident {report.id}")
    rules: dict[Path, dict[str, Any] | None] = {data / FEEDBACK_FILE: label}
    if suppress and suppress.resolve() == (data / FEEDBACK_FILE).resolve():
        raise UserError(f"{suppress} is for labels: give --suppress another file.")
    if suppress and (suppress.exists() or not real):
        rules[suppress] = None if real else silence | expiry
    _write(rules, report.id)
    silenced = "" if real else f"{suppress} silences it, and "
    return (
        f"{report.id}, {report.title}, is marked {'true' if real else 'false'}: "
        f"{silenced}{data / FEEDBACK_FILE} labels its flows {label['label']} for the next training."
    )


def find(incidents: Path, id: str) -> Report:
    """The last that the file says of it, in the format `incidents` or `ocsf`."""
    id, found = id.strip().lower(), None
    if not re.fullmatch(r"[0-9a-f]{12}", id):
        raise UserError(f"{id!r:.40} is not an incident's id: give the 12 characters that `fedids detect` wrote.")
    with incidents.open("rb") as file:
        for line in iter(lambda: file.readline(MAX_LINE_BYTES), b""):
            if id.encode() in line and (written := _fields(line)).get("id") == id:
                found = written
    if not found:
        raise UserError(f"{incidents} has no incident {id}: give a file from `detect --format incidents` or `ocsf`.")
    return validate(Report, found, f"{incidents}, incident {id}")


def suppress_rule(report: Report, reason: str) -> dict[str, Any] | None:
    """The narrowest rule that covers the incident, or None if its ends can't be named."""
    sources, targets = _addresses(report.sources), _addresses(report.targets)
    if report.background or not targets or not sources or len(sources) < report.source_count:
        return None
    rule = {"verdict": report.verdict, "source": _one_or_more(sources)}
    if len(targets) == report.target_count:
        rule["target"] = _one_or_more(targets)
    return rule | _ports(report) | {"reason": reason, "incident": report.id}


def _label_rule(report: Report, real: bool, reason: str) -> dict[str, Any]:
    """It always names the targets, or it would label all that the source did. An honest channel stays honest later."""
    label = BENIGN if not real else ATTACK if report.verdict == "unknown" else report.verdict
    sources, targets = (_one_or_more(_addresses(ends)) for ends in (report.sources, report.targets))
    rule = {"label": label, "source": sources, "target": targets} | _ports(report)
    if report.first_seen:
        rule["start"] = _as_in_the_flows(report.first_seen, -1)
    if report.last_seen and real:
        rule["end"] = _as_in_the_flows(report.last_seen, 1)
    return rule | {"reason": reason, "incident": report.id}


def _write(rules: dict[Path, dict[str, Any] | None], id: str) -> None:
    """Neither file changes if the other can't be read."""
    with ExitStack() as locks:
        for path in rules:
            locks.enter_context(FileLock(path.with_name(f".{path.name}.lock")))
        for path, content in {path: with_rule(path, id, rule) for path, rule in rules.items()}.items():
            write_atomically(path, content, mode=path.stat().st_mode & 0o777 if path.exists() else 0o666)


def _fields(line: bytes) -> dict[str, Any]:
    """Nothing for a line that a crash cut short."""
    try:
        written = json.loads(line)
        return dict(written.get("unmapped", written))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {}


def _addresses(texts: Iterable[str]) -> list[str]:
    return [text for text in texts if packed_address(text)]


def _ports(report: Report) -> dict[str, Any]:
    return {"port": _one_or_more(sorted(report.ports))} if 0 < report.port_count <= _FEW_PORTS else {}


def _one_or_more(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def _as_in_the_flows(text: str, milliseconds: int) -> str:
    """Without an offset that only --timezone gave it."""
    try:
        time = datetime.fromisoformat(text) + timedelta(milliseconds=milliseconds)
    except (ValueError, OverflowError):
        raise UserError(f"{text!r:.40} is not a time: give the incidents as `fedids detect` wrote them.") from None
    return time.replace(tzinfo=UTC if text.endswith("Z") else None).isoformat(timespec="milliseconds")
