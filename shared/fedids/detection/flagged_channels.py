"""What `fedids calibrate` tells of the periodic channels that a `behaviour` model calls `c2`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fedids.base.devices import cores
from fedids.detection.reasons import reason
from fedids.detection.verdicts import Predictor
from fedids.flows.behaviour.events import channels_of
from fedids.flows.table import UNLABELLED, Flows
from fedids.models.calibration.destinations import C2, destinations_of


@dataclass(frozen=True)
class FlaggedChannel:
    """A target and port to which the model, before it was fitted to the site, called some flows `c2`."""

    target: str
    port: int | None
    sources: int
    source: str
    """The one whose behaviour is told."""
    flows: int
    """Those that are still flagged or, if it is `normal`, those that were."""
    behaviour: str
    normal: bool


def flagged_channels(predictor: Predictor, flows: Flows) -> list[FlaggedChannel]:
    """Among the flows that have no label, those with the most flagged flows first."""
    if flows.events is None or flows.context is None or C2 not in flows.classes:
        return []
    with ThreadPoolExecutor(cores()) as pool:
        before = Predictor(predictor.detector)(flows.values, pool.map).classes == flows.classes.index(C2)
    beacons = flows.take(np.flatnonzero(before & (flows.labels == UNLABELLED)))
    assert beacons.events is not None and beacons.context is not None
    normal = predictor.to_normal(beacons.events)
    listed = np.flatnonzero(normal | (predictor(beacons.values, events=beacons.events).classes > 0))
    destinations, channels = destinations_of(beacons.events), channels_of(beacons.events)
    listed = listed[np.argsort(destinations[listed], kind="stable")]
    found = []
    for members in np.split(listed, np.unique(destinations[listed], return_index=True)[1])[1:]:
        last = members[-1]
        ends = beacons.context.slice(last, 1).to_pylist()[0]
        sources, told = len(np.unique(channels[members])), reason(beacons.values[last], C2)
        port = ends["dst_port"] if beacons.events["port"][last] else None
        found.append(
            FlaggedChannel(ends["dst_ip"], port, sources, ends["src_ip"], len(members), told, bool(normal[last]))
        )
    return sorted(found, key=lambda channel: -channel.flows)
