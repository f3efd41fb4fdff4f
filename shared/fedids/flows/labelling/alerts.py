"""Labels from Suricata's alerts: a flow is an attack if an alert has its `flow_id`, or names its two ends."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import Any

from fedids.base.errors import UserError
from fedids.flows.addresses import packed_address
from fedids.flows.io.json_keys import value_at
from fedids.flows.io.json_lines import parse_event
from fedids.flows.io.lines import whole_lines
from fedids.flows.io.sources import open_sources
from fedids.flows.label_names import ATTACK
from fedids.flows.protocols import protocol_name, protocol_number
from fedids.flows.schema import BENIGN
from fedids.flows.table import Flows
from fedids.flows.times import Clock

SLACK_SECONDS = 2.0
"""Allows for sensors whose clocks differ a little, and for meters that round times to the second."""

_WITH_PORTS = ("tcp", "udp")
"""Not every sensor reads SCTP's."""

_Connection = tuple[int | str, frozenset[tuple[bytes, int | None]]]


def _connection(src_ip: str, src_port: int | None, dst_ip: str, dst_port: int | None, protocol: str) -> _Connection:
    """The same in both directions, since an alert may be on the reply. Zeek calls IPv6's ICMP `icmp` too."""
    if protocol not in _WITH_PORTS:
        src_port = dst_port = None
    number = protocol_number("icmp" if protocol == "ipv6-icmp" else protocol)
    return number, frozenset([(packed_address(src_ip), src_port), (packed_address(dst_ip), dst_port)])


class _Periods:
    """When each connection had alerts."""

    def __init__(self, periods: dict[_Connection, list[tuple[float, float]]]) -> None:
        self._starts: dict[_Connection, list[float]] = {}
        self._latest_ends: dict[_Connection, list[float]] = {}
        for connection, spans in periods.items():
            spans.sort()
            self._starts[connection] = [start for start, _ in spans]
            self._latest_ends[connection] = list(accumulate((end for _, end in spans), max))

    def overlap(self, connection: _Connection, start: float, end: float) -> bool:
        begun = bisect_right(self._starts.get(connection, ()), end)
        return bool(begun) and self._latest_ends[connection][begun - 1] >= start


class AlertLabeller:
    def __init__(self, paths: Sequence[Path], clock: Clock, *, severity: int | None = None) -> None:
        """With `severity`, only alerts of that number or lower count: 1 is the gravest."""
        periods: dict[_Connection, list[tuple[float, float]]] = {}
        without_id: dict[_Connection, list[tuple[float, float]]] = {}
        self._by_id: dict[float, set[_Connection]] = {}
        for place, event in _alert_events(paths):
            try:
                if severity is None or value_at(event, "alert.severity") <= severity:
                    ends = (event["src_ip"], event.get("src_port"), event["dest_ip"], event.get("dest_port"))
                    times = (value_at(event, "flow.start") or event["timestamp"], event["timestamp"])
                    first, last = sorted(clock.seconds(datetime.fromisoformat(time), place) for time in times)
                    connection = _connection(*ends, protocol_name(event["proto"]))
                    period = first - SLACK_SECONDS, last + SLACK_SECONDS
                    periods.setdefault(connection, []).append(period)
                    if event.get("flow_id") is None:
                        without_id.setdefault(connection, []).append(period)
                    else:
                        self._by_id.setdefault(float(event["flow_id"]), set()).add(connection)
            except KeyError:
                continue  # an alert on a packet that couldn't be decoded names no flow
            except (TypeError, ValueError, AttributeError, OverflowError):
                raise UserError(f"{place}: this is not an alert as Suricata writes it: remove the line.") from None
        if not periods:
            grave = f" of severity {severity} or graver" if severity else ""
            fix = "raise --severity" if severity else "give Suricata's eve.json, with alerts enabled"
            raise UserError(f"{paths[0]} holds no alerts{grave} on flows: {fix}.")
        self._clock, self._all, self._without_id = clock, _Periods(periods), _Periods(without_id)
        self._unmatched, self._connections, self._compared_ids = set(periods), len(periods), False

    def label(self, flows: Flows) -> list[str]:
        assert flows.context is not None
        starts, ends = self._clock.periods(flows)
        labels = []
        columns = (flows.context[name].to_pylist() for name in ("src_ip", "src_port", "dst_ip", "dst_port", "protocol"))
        ids = flows.context["flow_id"].to_pylist() if "flow_id" in flows.context.column_names else [None] * len(flows)
        for src_ip, src_port, dst_ip, dst_port, protocol, start, end, flow_id in zip(
            *columns, starts.tolist(), ends.tolist(), ids, strict=True
        ):
            self._compared_ids |= flow_id is not None and bool(self._by_id)
            if flow_id in self._by_id:
                self._unmatched -= self._by_id[flow_id]
                labels.append(ATTACK)
                continue
            if not protocol or (protocol in _WITH_PORTS and src_port is None):
                raise UserError(
                    f"{flows.files[-1]} has flows with no {'source port' if protocol else 'protocol'}, which "
                    "alerts are matched by: export the flows with it, or label them by --rules."
                )
            connection = _connection(src_ip or "", src_port, dst_ip or "", dst_port, protocol)
            if (self._all if flow_id is None else self._without_id).overlap(connection, start, end):
                self._unmatched.discard(connection)
                labels.append(ATTACK)
            else:
                labels.append(BENIGN)
        return labels

    def doubts(self) -> list[str]:
        if not self._unmatched:
            return []
        check = "check that both cover the same period, and that the clocks agree"
        if self._compared_ids:
            check = "they are matched by flow_id, so give the flows and alerts of one run of Suricata"
        return [
            f"{len(self._unmatched):,} of the {self._connections:,} connections with alerts are not "
            f"among the flows: {check}."
        ]


def _alert_events(paths: Sequence[Path]) -> Iterator[tuple[str, dict[str, Any]]]:
    for source in open_sources(paths):
        lines = (line for block in whole_lines(source.name, source.chunks) for line in block.splitlines())
        for number, line in enumerate(lines, 1):
            if b'"alert"' not in line:
                continue
            place = f"{source.name}, line {number}"
            if (event := parse_event(line)) is None:
                raise UserError(f"{place}: it is not one whole JSON object: correct or remove that line.")
            if event.get("event_type") == "alert":
                yield place, event
