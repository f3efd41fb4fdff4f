"""Alerts as Suricata writes them in eve.json. Its schema allows no new keys, so ours go in `alert.metadata`."""

import json
import logging
import zlib
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from fedids.base.errors import UserError
from fedids.detection.formats.community_id import community_ids
from fedids.detection.formats.writer import Output, Writer, context_of
from fedids.detection.incidents.flagged import suricata_ids, zeek_ids
from fedids.detection.techniques import technique_of
from fedids.detection.verdicts import SURE, UNKNOWN, Findings
from fedids.flows.arrays import to_numpy
from fedids.flows.table import Flows
from fedids.flows.times import durations_of

_KEYS = {"src_ip": "src_ip", "src_port": "src_port", "dst_ip": "dest_ip", "dst_port": "dest_port", "protocol": "proto"}
_LOCAL_SIGNATURES = range(1_000_000, 2_000_000)
_LONG_SECONDS = 60
"""A longer flow's alert bears its end, or a SIEM's rule over the last minutes would miss it."""

log = logging.getLogger(__name__)


class EveWriter(Writer):
    """Each distinct value is turned into JSON once, and lines are joined from those pieces."""

    lists_flows = True

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._doubted_times = False

    def use(self, output: Output) -> None:
        super().use(output)
        self._alerts = [self._alert(name) for name in output.names]

    def write(self, flows: Flows, verdicts: Findings) -> None:
        context = context_of(flows)
        times, now = context["time"].to_pylist(), _timestamp(datetime.now(UTC))
        stamps = {text: self._flow_time(text) for text in set(times) if text}
        parts = [_members(key, context[name]) for name, key in _KEYS.items()]
        parts.append([f', "community_id": "{id}"' if id else "" for id in community_ids(context)])
        parts.append([f', "flow_id": {id}' if id else "" for id in suricata_ids(flows).tolist()])
        ends, uids = map("".join, zip(*parts, strict=True)), zeek_ids(flows).to_pylist()
        numbers = (
            flows.rows,
            verdicts.classes,
            verdicts.scores,
            verdicts.confidences,
            verdicts.novelty,
            durations_of(flows),
        )
        lines = []
        for time, members, uid, row, verdict, score, confidence, novelty, duration in zip(
            times, ends, uids, *(column.tolist() for column in numbers), strict=True
        ):
            own = f'"row": ["{row}"], "score": ["{score:.6f}"], "confidence": ["{confidence:.6f}"]'
            if verdict == UNKNOWN:
                own += f', "novelty": ["{novelty:.3f}"]'
            if time and not stamps[time]:
                own += f', "flow_time": [{json.dumps(time)}]'
            if uid not in (None, "", "-"):
                own += f', "zeek_uid": [{json.dumps(uid)}]'
            if (stamp := stamps.get(time)) and duration > _LONG_SECONDS:
                start, stamp = stamp, _later(stamp, duration)
                members += f', "flow": {{"start": "{start}", "end": "{stamp}"}}'
            severity = 3 if verdict == UNKNOWN else 1 if score >= SURE else 2
            lines.append(
                f'{{"timestamp": "{stamp or now}", "event_type": "alert"{members}, '
                f'"alert": {self._alerts[verdict]}, {own}}}, "severity": {severity}}}}}\n'
            )
        self.output.file.write("".join(lines).encode())

    def _alert(self, name: str) -> str:
        """What all alerts of a class share, as JSON that is left open inside `metadata`."""
        output, technique = self.output, technique_of(name)
        metadata = {"verdict": name, "model": output.model}
        if technique:  # named as in the Emerging Threats rules, which SIEMs already parse
            metadata |= {
                "mitre_technique_id": technique.id,
                "mitre_technique_name": technique.name.replace(" ", "_"),
                "mitre_tactic_id": technique.tactic_id,
                "mitre_tactic_name": technique.tactic.replace(" ", "_"),
            }
        alert = {
            "action": "allowed",
            "gid": 1,
            "signature_id": _LOCAL_SIGNATURES[zlib.crc32(name.encode()) % len(_LOCAL_SIGNATURES)],
            "rev": 1,
            "signature": f"FEDIDS {name}{output.caveat}",
            "category": name,
            "metadata": {key: [value] for key, value in metadata.items()},
        }
        return json.dumps(alert).removesuffix("}}")

    def _flow_time(self, text: str) -> str | None:
        """None for a time that could mean two things. The alert then bears the time at which it was raised."""
        try:
            return _timestamp(datetime.fromtimestamp(self.output.clock.parse(text.strip(), "The input"), UTC))
        except (UserError, ValueError, OverflowError) as error:
            if not self._doubted_times:
                log.warning("%s Until then such alerts bear the present time, and the flow's in flow_time.", error)
            self._doubted_times = True
            return None


def _members(key: str, column: pa.Array) -> list[str]:
    """For each flow, a comma and this key with its value, or nothing if it has none."""
    if column.null_count == len(column):
        return [""] * len(column)
    encoded = column.dictionary_encode(null_encoding="encode")
    values = encoded.dictionary.to_pylist()
    if key == "proto":
        values = [name and name.upper().replace("IPV6", "IPv6") for name in values]
    members = ["" if value in (None, "") else f', "{key}": {json.dumps(value)}' for value in values]
    return [members[place] for place in to_numpy(encoded.indices, np.int32).tolist()]


def _later(stamp: str, seconds: float) -> str:
    try:
        return _timestamp(datetime.fromisoformat(stamp) + timedelta(seconds=seconds))
    except OverflowError:
        return stamp


def _timestamp(time: datetime) -> str:
    return time.isoformat(timespec="microseconds").replace("+00:00", "+0000")
