"""What a site's own history says is normal there. This is the only place that counts across hosts.

The history may hold attacks, so a flow without a label counts as benign only where the model has no case against it.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedids.base.devices import cores
from fedids.detection.verdicts import SURE, Findings, Predictor, attack_odds
from fedids.flows.behaviour.events import PRIVATE, Events, channels_of
from fedids.flows.behaviour.schema import COLUMNS
from fedids.flows.table import UNLABELLED, Flows
from fedids.models.calibration import tails
from fedids.models.calibration.destinations import C2, are_among, destinations_of, excused
from fedids.models.detector import Detector

BUDGET = 0.001
"""The share of a site's ordinary flows that its threshold lets be flagged."""
MOST_LOST = 0.005
"""The share of the history's flagged attacks, known or suspected, that its threshold may let through."""
_MARGIN = 1e-3
MANY_HOSTS, FEWEST_HOSTS = 5, 3
"""That make a destination normal by polling it. At a small site fewer than many will do, if they are most."""
POLLING, LONG_POLLING = 5, 20
"""A host's visits. After the second, the model has had its chance to be sure of a beacon."""
WIDESPREAD = 0.2
"""The share of a site's hosts from which many outweigh even a model that is sure."""
_OWN_DESTINATIONS = 5
"""A public address is one of the site's hosts if it has honest exchanges with so many destinations."""
_SURE_FLOWS = 10
"""From so many, none of a source's flagged flows is taken for a false alarm."""

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class SiteFit:
    normal: Tensor
    """Keys of destinations, sorted."""
    labels: NDArray[np.int16]
    """The flows' own, and benign for those without one that are ordinary."""
    odds: Tensor
    """Each flow's log-odds of an attack, once the normal destinations are excused."""


def fit_site(detector: Detector, flows: Flows) -> SiteFit:
    assert flows.events is not None
    predictor = Predictor(detector)
    with ThreadPoolExecutor(cores()) as pool:
        logits, odds, *rest = predictor.measure(flows.values, pool.map)
    normal = torch.from_numpy(_normal_destinations(flows, flows.events, predictor.decide(logits, odds, *rest)))
    if len(normal):
        to_normal = torch.from_numpy(are_among(flows.events, normal)).to(logits.device)
        logits = excused(logits, to_normal, predictor.names.index(C2))
        odds = attack_odds(logits)
    doubted = _doubted(flows.events, predictor.decide(logits, odds, *rest))
    labels = np.where((flows.labels == UNLABELLED) & ~doubted, 0, flows.labels).astype(np.int16)
    return SiteFit(normal, labels, odds.cpu())


def site_threshold(benign_tail: Tensor, other_odds: Tensor) -> float:
    """On the log-odds of an attack. It rises as far as the benign flows ask and the others allow, up to `SURE`."""
    wanted, flagged = tails.threshold(benign_tail, tails.ODDS, BUDGET) or 0.0, other_odds[other_odds > 0]
    allowed = float(np.quantile(flagged.numpy(), MOST_LOST, method="lower")) - _MARGIN if len(flagged) else math.inf
    return max(0.0, min(wanted, allowed, math.log(SURE / (1 - SURE))))


def _normal_destinations(flows: Flows, events: Events, found: Findings) -> NDArray[np.int64]:
    if C2 not in flows.classes:
        return np.empty(0, np.int64)
    keys, destination = np.unique(destinations_of(events), return_inverse=True)
    beacon, own = found.classes == flows.classes.index(C2), _from_own_hosts(flows, events, found)
    visits, channels = flows.values[:, COLUMNS["channel_visits"]], channels_of(events)

    def any_flow(which: Mask) -> Mask:
        return np.bincount(destination[which], minlength=len(keys)) > 0

    def hosts(least_visits: int) -> NDArray[np.intp]:
        polls = np.flatnonzero(own & (visits >= least_visits) & (beacon | (found.classes == 0)))
        return np.bincount(destination[polls[np.unique(channels[polls], return_index=True)[1]]], minlength=len(keys))

    all_hosts = len(np.unique(events["source"][own]))
    widespread = hosts(POLLING) >= max(MANY_HOSTS, WIDESPREAD * all_hosts)
    enough = min(MANY_HOSTS, max(FEWEST_HOSTS, all_hosts // 2 + 1))
    shared = (hosts(LONG_POLLING) >= enough) & ~any_flow(found.sure)
    vouched_for = any_flow((flows.labels == 0) & (beacon | (visits >= POLLING)))
    return keys[(widespread | shared | vouched_for) & ~any_flow(~np.isin(flows.labels, (0, UNLABELLED)))]


def _from_own_hosts(flows: Flows, events: Events, found: Findings) -> Mask:
    """Strangers who all probe one service, or all call one controller here, make nothing normal."""
    honest = events[(found.classes == 0) & (flows.values[:, COLUMNS["failed"]] == 0)]
    one_a_channel = np.unique(channels_of(honest), return_index=True)[1]
    sources, destinations = np.unique(honest["source"][one_a_channel], return_counts=True)
    return (events["source_scope"] == PRIVATE) | np.isin(events["source"], sources[destinations >= _OWN_DESTINATIONS])


def _doubted(events: Events, found: Findings) -> Mask:
    """Channels that are mostly flagged, or once for sure, and all that is flagged of a source that often is."""
    channel, source = (np.unique(keys, return_inverse=True)[1] for keys in (channels_of(events), events["source"]))
    flagged, sure = found.classes != 0, found.sure
    of_channel = (2 * np.bincount(channel, flagged) >= np.bincount(channel)) | (np.bincount(channel, sure) > 0)
    return of_channel[channel] | (flagged & (np.bincount(source, sure) >= _SURE_FLOWS)[source])
