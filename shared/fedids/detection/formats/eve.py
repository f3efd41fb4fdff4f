"""Alerts as Suricata writes them in eve.json. Its schema allows no new keys, so ours go in `alert.metadata`."""

import json
import logging
import zlib
from datetime import UTC, datetime
from typing import Any

from fedids.detection.formats.writer import Output, Writer, context_of
from fedids.detection.techniques import technique_of
from fedids.detection.verdicts import UNKNOWN, Findings
from fedids.errors import UserError
from fedids.flows.table import Flows

_KEYS = {"src_ip": "src_ip", "src_port": "src_port", "dst_ip": "dest_ip", "dst_port": "dest_port", "protocol": "proto"}
_LOCAL_SIGNATURES = range(1_000_000, 2_000_000)
_SURE = 0.9

log = logging.getLogger(__name__)


class EveWriter(Writer):
    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._alerts = [self._alert(name) for name in output.names]
        self._doubted_times = False

    def write(self, flows: Flows, verdicts: Findings) -> None:
        context = {name: column.to_pylist() for name, column in context_of(flows).items()}
        context["protocol"] = [name and name.upper().replace("IPV6", "IPv6") for name in context["protocol"]]
        now = _timestamp(datetime.now(UTC))
        stamps = {text: self._flow_time(text) for text in set(context["time"]) if text}
        numbers = (flows.rows, verdicts.classes, verdicts.scores, verdicts.confidences, verdicts.novelty)
        lines = []
        for n, (row, verdict, score, confidence, novelty) in enumerate(
            zip(*(x.tolist() for x in numbers), strict=True)
        ):
            time, alert = context["time"][n], self._alerts[verdict]
            own = {"row": [str(row)], "score": [f"{score:.6f}"], "confidence": [f"{confidence:.6f}"]}
            if verdict == UNKNOWN:
                own["novelty"] = [f"{novelty:.3f}"]
            if time and not stamps[time]:
                own["flow_time"] = [time]
            severity = 3 if verdict == UNKNOWN else 1 if score >= _SURE else 2
            event = {"timestamp": stamps.get(time) or now, "event_type": "alert"}
            event |= {key: context[name][n] for name, key in _KEYS.items() if context[name][n] not in (None, "")}
            alert = alert | {"severity": severity, "metadata": alert["metadata"] | own}
            lines.append(json.dumps(event | {"alert": alert}) + "\n")
        self.output.file.write("".join(lines).encode())

    def _alert(self, name: str) -> dict[str, Any]:
        output, technique = self.output, technique_of(name)
        metadata = {"verdict": name, "model": output.model}
        if technique:  # named as in the Emerging Threats rules, which SIEMs already parse
            metadata |= {
                "mitre_technique_id": technique.id,
                "mitre_technique_name": technique.name.replace(" ", "_"),
                "mitre_tactic_id": technique.tactic_id,
                "mitre_tactic_name": technique.tactic.replace(" ", "_"),
            }
        return {
            "action": "allowed",
            "gid": 1,
            "signature_id": _LOCAL_SIGNATURES[zlib.crc32(name.encode()) % len(_LOCAL_SIGNATURES)],
            "rev": 1,
            "signature": f"FEDIDS {name}" + " (model trained on synthetic flows)" * output.synthetic,
            "category": name,
            "metadata": {key: [value] for key, value in metadata.items()},
        }

    def _flow_time(self, text: str) -> str | None:
        """None for a time that could mean two things. The alert then bears the time at which it was raised."""
        try:
            return _timestamp(datetime.fromtimestamp(self.output.clock.parse(text.strip(), "The input"), UTC))
        except (UserError, ValueError, OverflowError) as error:
            if not self._doubted_times:
                log.warning("%s Until then such alerts bear the present time, and the flow's in flow_time.", error)
            self._doubted_times = True
            return None


def _timestamp(time: datetime) -> str:
    return time.isoformat(timespec="microseconds").replace("+00:00", "+0000")
