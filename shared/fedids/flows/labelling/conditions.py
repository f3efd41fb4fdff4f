"""What a rule asks of a flow, and which rule each flow meets first."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, model_validator

from fedids.base.config import Strict
from fedids.flows.addresses import packed_address
from fedids.flows.arrays import nulls_of, to_numpy, words_of
from fedids.flows.schemas import BASIC, CIC
from fedids.flows.table import Flows
from fedids.flows.times import Clock

NO_PORT = -1


def as_list(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


def _networks(given: Any) -> Any:
    return [ip_network(str(item), strict=False) for item in as_list(given)]


def _whole_time(given: Any) -> Any:
    if not isinstance(given, date) and not (isinstance(given, str) and "-" in given):
        raise ValueError("give the date too, as in 2024-05-01 09:30:00")
    return given


Networks = Annotated[tuple[IPv4Network | IPv6Network, ...], BeforeValidator(_networks), Field(min_length=1)]
Ports = Annotated[tuple[Annotated[int, Field(ge=0, le=65535)], ...], BeforeValidator(as_list), Field(min_length=1)]
Time = Annotated[datetime, BeforeValidator(_whole_time)]


class Conditions(Strict):
    """A flow must meet everything that is named."""

    source: Networks = ()
    target: Networks = ()
    address: Networks = ()
    """Either end."""
    port: Ports = ()
    start: Time | None = None
    end: Time | None = None
    incident: str | None = None
    """The id of the incident for which `fedids mark` wrote the rule. It is no condition."""

    @property
    def narrows(self) -> bool:
        return bool(self.source or self.target or self.address or self.port or self.start or self.end)

    @model_validator(mode="after")
    def _must_narrow(self) -> Self:
        if not self.narrows:
            raise ValueError("name a source, target, address, port, start or end")
        return self


@dataclass(frozen=True)
class Connections:
    """What conditions are about, for each flow. What is unknown meets none."""

    sources: pa.Array
    targets: pa.Array
    ports: NDArray[np.integer]
    starts: NDArray[np.float64]

    @classmethod
    def of(cls, flows: Flows, starts: NDArray[np.float64]) -> Self:
        nobody = pa.nulls(len(flows), pa.string())
        if (context := flows.context) is None:
            return cls(nobody, nobody, ports_of(flows), starts)
        return cls(context["src_ip"].combine_chunks(), context["dst_ip"].combine_chunks(), ports_of(flows), starts)


def ports_of(flows: Flows) -> NDArray[np.int32]:
    """Each flow's destination port, or `NO_PORT`."""
    if flows.events is not None:
        return flows.events["port"].astype(np.int32)
    if flows.schema in (BASIC, CIC):
        return flows.values[:, 0].astype(np.int32)
    if flows.context is None:
        return np.full(len(flows), NO_PORT, np.int32)
    ports = flows.context["dst_port"].combine_chunks()
    return np.where(nulls_of(ports), NO_PORT, to_numpy(ports, np.int32))


class Matcher:
    def __init__(self, rules: Sequence[Conditions], clock: Clock, file: str) -> None:
        self._rules = rules
        self._periods = [
            (
                clock.seconds(rule.start, file) if rule.start else -np.inf,
                clock.seconds(rule.end, file) if rule.end else np.inf,
            )
            for rule in rules
        ]
        self._bounds = [tuple(map(bounds_of, (rule.source, rule.target, rule.address))) for rule in rules]
        self.needs_times = any(rule.start or rule.end for rule in rules)

    def first(self, flows: Connections, eligible: Sequence[NDArray[np.bool_] | bool] = ()) -> NDArray[np.int64]:
        """For each flow, the index of the first rule that it meets, or else the number of rules.

        `eligible` has, for each rule, the flows that meet its further conditions.
        """
        sources, targets = Addresses(flows.sources), Addresses(flows.targets)
        chosen = np.full(len(flows.ports), len(self._rules))
        for index, (rule, (start, end)) in enumerate(zip(self._rules, self._periods, strict=True)):
            match = (chosen > index) & (eligible[index] if eligible else True)
            source, target, either = self._bounds[index]
            if rule.start or rule.end:
                match &= (flows.starts >= start) & (flows.starts < end)
            if rule.source:
                match &= sources.within(source)
            if rule.target and match.any():
                match &= targets.within(target)
            if rule.address:
                match &= sources.within(either) | targets.within(either)
            if rule.port and match.any():
                match &= np.isin(flows.ports, rule.port)
            chosen[match] = index
        return chosen


class Addresses:
    """One end of each flow. A long list of networks costs a search for each, and no pass over the flows."""

    def __init__(self, column: pa.Array) -> None:
        texts, indices = words_of(column)
        self._sorted, ranks = np.unique(np.array([packed_address(text) for text in texts], "S17"), return_inverse=True)
        self._ranks = ranks[indices]

    def within(self, bounds: NDArray[np.bytes_]) -> NDArray[np.bool_]:
        size = len(self._sorted) + 1
        opened = np.bincount(np.searchsorted(self._sorted, bounds[:, 0]), minlength=size)
        closed = np.bincount(np.searchsorted(self._sorted, bounds[:, 1], "right"), minlength=size)
        return (np.cumsum(opened - closed) > 0)[self._ranks]


def bounds_of(networks: Sequence[IPv4Network | IPv6Network]) -> NDArray[np.bytes_]:
    """Each network's first and last address."""
    return np.array([[packed_address(str(network[end])) for end in (0, -1)] for network in networks], "S17")
