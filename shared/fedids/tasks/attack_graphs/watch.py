"""Laying flows over an attack graph's hosts as they are read."""

from array import array
from collections import Counter
from collections.abc import Iterator

import numpy as np

from fedids.base.errors import UserError
from fedids.tasks.attack_graphs.addresses import AddressBook
from fedids.tasks.attack_graphs.pools import OUTSIDE, Pools
from fedids.tasks.nodes.detector import SUSPICIOUS, NodeDetector
from fedids.tasks.nodes.sorting import records_of
from fedids.tasks.nodes.traffic import Records, TrafficReader

Links = Counter[tuple[str | None, str | None]]
"""Suspicious flows by source and target host. None is any address outside the graph."""


class Watch:
    """Its counts are complete once `scored` has ended."""

    def __init__(self, detector: NodeDetector, pools: Pools, book: AddressBook) -> None:
        self._detector, self._pools, self._book = detector, pools, book
        self.flows = 0
        self.links = Links()
        self.hosts: list[str | None] = []
        """The host at each of the reader's addresses."""

    def scored(self, reader: TrafficReader) -> Iterator[Records]:
        """The flows that fall into a pool, as `Traffic` between the pools' hosts, with `additions` and `chances`."""
        numbers: dict[str | None, int] = {host: number for number, host in enumerate(self._pools.hosts)}
        places, pooled = array("q"), 0
        for flows in reader.chunks():
            traffic = reader.traffic_of(flows)
            new = [self._book.host_at(address) for address in reader.addresses[len(self.hosts) :]]
            self.hosts += new
            places.extend(numbers.get(host, OUTSIDE) for host in new)
            sources, targets = np.take(places, [traffic.sources, traffic.targets])
            additions, chances = self._detector.predict_flows(flows.values)
            suspicious = chances >= SUSPICIOUS
            ends = zip(traffic.sources[suspicious].tolist(), traffic.targets[suspicious].tolist(), strict=True)
            self.links.update((self.hosts[source], self.hosts[target]) for source, target in ends)
            columns = {"sources": sources, "targets": targets, "additions": additions.numpy(), "chances": chances}
            records = records_of(vars(traffic) | columns).compress((sources != OUTSIDE) | (targets != OUTSIDE))
            self.flows, pooled = self.flows + len(flows), pooled + len(records)
            yield records
        if not pooled:
            raise UserError(
                f"No flow is to or from a host of the graph ({', '.join(self._pools.hosts[:3]) or 'it names none'}): "
                "give their addresses with --hosts, a YAML file of lines like `webServer: 10.0.0.5`."
            )
