"""A flow's behaviour in words and numbers, from its features in the `behaviour` schema alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedids.base.text import counted
from fedids.flows.behaviour.schema import COLUMNS, NEIGHBOURS

_HOUR = 3600
_UNITS = (("days", 86_400, 2 * 86_400), ("h", _HOUR, 2 * _HOUR), ("min", 60, 600), ("s", 1, 0))
"""Each one's name, its seconds, and the seconds from which it is used."""
_MANY = 10
_FEWEST_GAPS = 3
"""That make a rhythm."""


@dataclass(frozen=True)
class _Features:
    """Those of one flow whose names begin alike."""

    values: NDArray[np.float32]
    owner: str

    def __getitem__(self, name: str) -> float:
        return float(self.values[COLUMNS[f"{self.owner}_{name}"]])


def reason(values: NDArray[np.float32], verdict: str) -> str:
    """Such as "412 ports in 9 s, 98% unanswered or refused". It tells of the source's flows up to this one.

    The verdict chooses what is worth telling. Counts fade with time, so over more than an hour they are approximate.
    """
    channel, target, port = (_Features(values, track) for track in ("channel", "target", "port"))
    ports, hosts = target["new_channels_hour"], port["new_channels_hour"]
    has_rhythm = channel["visits"] > _FEWEST_GAPS
    if verdict == "scan" or (verdict != "c2" and max(ports, hosts) > max(_MANY, channel["flows_hour"])):
        if max(ports, hosts) >= max(2, channel["flows_hour"] / 2):
            track, noun = (target, "port") if ports >= hosts else (port, "host")
            return _tally(track, "new_channels", noun, "" if track is target else " on one port")
        source = _Features(values, "source")
        if source["new_channels_day"] >= 2:
            return _tally(source, "new_channels", "service")
    if has_rhythm and verdict != "dos" and (verdict == "c2" or channel["flows_day"] < 2 * channel["visits"]):
        noun = "check-in" if verdict == "c2" else "visit"
        return f"{how_many(channel['visits'], noun)}, {rhythm(values)}{failures(channel['failed_day'])}"
    if verdict in ("c2", "brute-force", "dos") and port["flows_hour"] > 2 * channel["flows_hour"]:
        return _tally(port, "flows", "connection", " on one port of several hosts")
    return _tally(channel, "flows", "connection", " to one service")


def rhythm(values: NDArray[np.float32]) -> str:
    """Of the flow's channel, such as "every 60 s ± 3%". Empty if it has had too few visits."""
    channel = _Features(values, "channel")
    if channel["visits"] <= _FEWEST_GAPS:
        return ""
    return f"every {span(channel['period'])} ± {channel['period_spread']:.0%}"


def earlier_flows(values: NDArray[np.float32]) -> list[str]:
    """A flow's neighbours among its source's earlier flows, the nearest first."""
    edges = (_Features(values, f"neighbour{n + 1}") for n in range(NEIGHBOURS))
    return [_neighbour(edge) for edge in edges if edge["exists"]]


def _neighbour(edge: _Features) -> str:
    target = "same target" if edge["same_target"] else "same subnet" if edge["same_subnet"] else "another target"
    port = "same port" if edge["same_port"] else "another port"
    failed = ", unanswered or refused" if edge["failed"] else ""
    return f"{span(edge['gap'])} apart, {target}, {port}{failed}"


def _tally(track: _Features, counted: str, noun: str, where: str = "") -> str:
    """Over the whole life of a young track, or else over the shortest horizon that holds much of the count."""
    minute, hour, day = (track[f"{counted}_{horizon}"] for horizon in ("minute", "hour", "day"))
    if track["age"] <= 60 or (track["age"] <= _HOUR and minute < max(_MANY, day / 2)):
        when = f" in {span(track['age'])}" if round(day) > 1 else ""
        return f"{how_many(day, noun)}{where}{when}{failures(track['failed_day'])}"
    horizon = "minute" if minute >= max(_MANY, hour / 20) else "hour" if hour >= _MANY else "day"
    count = how_many(track[f"{counted}_{horizon}"], noun)
    return f"about {count}{where} in the last {horizon}{failures(track[f'failed_{horizon}'])}"


def how_many(count: float, noun: str) -> str:
    return counted(max(1, round(count)), noun)


def failures(share: float) -> str:
    return f", {share:.0%} unanswered or refused" if share >= 0.05 else ""


def span(seconds: float) -> str:
    unit, size = next((unit, size) for unit, size, least in _UNITS if seconds >= least)
    number = seconds / size
    return f"{number:,.0f} {unit}" if number >= 9.5 else f"{round(number, 3):.2g} {unit}"
