"""A line of JSON for each incident, as a Detection Finding of the Open Cybersecurity Schema Framework."""

import json
import logging
import time
from collections.abc import Sequence
from datetime import datetime
from itertools import islice, product
from typing import Any

from fedids import __version__
from fedids.detection.formats.writer import Entry, Output, Writer
from fedids.detection.incidents.report import Report
from fedids.detection.techniques import BY_ID
from fedids.flows.addresses import packed_address

VERSION = "1.3.0"
_FINDINGS, _DETECTION_FINDING = 2, 2004
_SEVERITIES = {"low": 2, "medium": 3, "high": 4}
_MOST_EVIDENCES = 10
_LONGEST_IP = 40

log = logging.getLogger(__name__)


class OcsfWriter(Writer):
    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._doubted_times = False

    def report(self, entries: Sequence[Entry]) -> None:
        self.output.file.write("".join(f"{json.dumps(self._finding(entry.report))}\n" for entry in entries).encode())

    def _finding(self, report: Report) -> dict[str, Any]:
        first, last = self._milliseconds(report.first_seen), self._milliseconds(report.last_seen)
        activity, activity_name = (2, "Update") if report.update else (1, "Create")
        info = {
            "uid": report.id,
            "title": report.title + self.output.caveat,
            "desc": report.reason,
            "types": [report.verdict],
            "first_seen_time": first,
            "last_seen_time": last,
            "analytic": {"type_id": 4, "type": "Learning (ML/DL)", "name": "fedids", "uid": report.model},
            "attacks": _attacks(report),
        }
        finding = {
            "category_uid": _FINDINGS,
            "category_name": "Findings",
            "class_uid": _DETECTION_FINDING,
            "class_name": "Detection Finding",
            "activity_id": activity,
            "activity_name": activity_name,
            "type_uid": _DETECTION_FINDING * 100 + activity,
            "type_name": f"Detection Finding: {activity_name}",
            "time": round(time.time() * 1000) if last is None else last,
            "start_time": first,
            "end_time": last,
            "count": report.flows,
            "message": f"{report.title}: {report.reason}",
            "severity_id": _SEVERITIES[report.priority],
            "severity": report.priority.title(),
            "confidence_score": round(report.score * 100),
            "metadata": {
                "version": VERSION,
                "product": {"name": "fedids", "vendor_name": "fedids", "version": __version__},
            },
            "finding_info": _known(info),
            "evidences": _evidences(report),
            "unmapped": report.model_dump(mode="json"),
        }
        return _known(finding)

    def _milliseconds(self, text: str | None) -> int | None:
        """None too for a time that could mean two things."""
        if text and (when := datetime.fromisoformat(text)).tzinfo:
            return round(when.timestamp() * 1000)
        if text and not self._doubted_times:
            self._doubted_times = True
            log.warning("The flows' times have no zone, so findings bear the present time: give it with --timezone.")
        return None


def _attacks(report: Report) -> list[dict[str, Any]] | None:
    if not (technique := BY_ID.get(report.technique or "")):
        return None
    tactic = {"uid": technique.tactic_id, "name": technique.tactic}
    return [{"technique": {"uid": technique.id, "name": technique.name}, "tactic": tactic}]


def _evidences(report: Report) -> list[dict[str, Any]] | None:
    """The busiest pairs. Where both ends are many, who talked to whom is not known, so only the targets are given."""
    port = {"port": next(iter(report.ports))} if report.port_count == 1 else {}
    sources = report.sources if report.source or (report.target and not report.background) else [None]
    pairs = islice(product(sources, report.targets), _MOST_EVIDENCES)
    return [
        _known({"src_endpoint": source and _endpoint(source), "dst_endpoint": _endpoint(target) | port})
        for source, target in pairs
    ] or None


def _endpoint(address: str) -> dict[str, Any]:
    return {"ip" if packed_address(address) and len(address) <= _LONGEST_IP else "name": address}


def _known(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
