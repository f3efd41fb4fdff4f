"""A whole input as events, from which its flows can be had in `behaviour` or in `basic`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedids.flows.behaviour.history import History, arrange_by_source_day
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.schemas import BASIC
from fedids.flows.table import Flows


@dataclass(frozen=True)
class Timeline:
    everything: Flows
    """In `basic`, with their events. Flows whose label is `ignore` are among them, since they were on the wire."""

    def in_basic(self, flows: Flows) -> Flows:
        values = self.everything.values[self._places(flows)]
        return replace(flows, schema=BASIC, classes=BASIC.classes, values=values, events=None)

    def in_behaviour(self, flows: Flows, *, daily: bool, networks: Sequence[int] = ()) -> Flows:
        """`networks` has a number for each file. No history runs from one network into the next."""
        events, places = self.everything.events, self._places(flows)
        assert events is not None
        if daily:
            origins = np.array(networks)[self.everything.origins] if networks else None
            order, fresh = arrange_by_source_day(events, origins)
        else:
            order, fresh = self._file_by_file(networks)
        rows = np.full(len(events), -1)
        rows[places] = np.arange(len(places))
        values = History(daily=daily).advance(events.take(order), fresh, rows[order])
        return replace(flows, schema=BEHAVIOUR, classes=BEHAVIOUR.classes, values=values, events=events.take(places))

    def _places(self, flows: Flows) -> NDArray[np.intp]:
        return np.searchsorted(self.everything.rows, flows.rows)

    def _file_by_file(self, networks: Sequence[int]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        events, origins = self.everything.events, self.everything.origins
        assert events is not None
        order, fresh, history = np.empty(len(events), np.int64), np.empty(len(events), bool), History()
        starts = np.unique(origins, return_index=True)[1].tolist()
        for start, end in zip(starts, [*starts[1:], len(events)], strict=True):
            new_network = bool(networks and start and networks[origins[start]] != networks[origins[start - 1]])
            history = History() if new_network else history
            order[start:end], fresh[start:end] = history.arrange(events[start:end], new_file=True)
            order[start:end] += start
            fresh[start] |= new_network
        return order, fresh
