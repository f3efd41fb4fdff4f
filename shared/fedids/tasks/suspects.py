"""Attacks among flows that were only assumed to be benign, which must not be taught as normal."""

import logging

import numpy as np
from numpy.typing import NDArray

from fedids.detection.verdicts import Predictor
from fedids.flows.behaviour.events import TCP, channels_of
from fedids.flows.io.reader import LabelledFlows
from fedids.flows.labels import class_of
from fedids.flows.options import ReadOptions
from fedids.flows.schema import BINARY_CLASSES
from fedids.flows.table import UNLABELLED, Flows
from fedids.models.starter import starter_detector
from fedids.privacy.units import SourceDays

_FEWEST_ALARMS, _SHARE_OF_A_DAY = 20, 0.05
"""Of a source's TCP on one day. With so much flagged, the rest may be its malware's too."""
_PLAINLY_BENIGN = 0.002
"""A score below which a flow of such a source teaches nothing that the starter doesn't hold already."""

log = logging.getLogger(__name__)


def suspects(read: LabelledFlows, reading: ReadOptions, *, apart: bool = False) -> NDArray[np.bool_]:
    """The unlabelled flows that the starter flags, the rest of their channels, and their sources' doubtful ones.

    Both are taken a day at a time, so the answer for a flow depends on no other source or day.
    With `apart`, each input is a network of its own, since networks share private addresses.
    """
    flows, as_written = read.flows, reading.model_copy(update={"assume_benign": False})
    unlabelled = np.array([class_of(label, BINARY_CLASSES, as_written) == UNLABELLED for label in read.book.numbers])
    found = np.zeros(len(flows), bool)
    if flows.events is None or not len(assumed := np.flatnonzero(unlabelled[flows.labels])):
        return found
    networks = np.array(read.file_inputs)[flows.origins[assumed]] if apart else np.zeros(len(assumed), int)
    for network in np.unique(networks):
        own = assumed[networks == network]
        found[own] = _in_one_network(flows.take(own), daily=reading.daily_history)
    if found.any():
        log.warning(
            "%s of the unlabelled flows look like attacks or come from their sources, and are left out: "
            "`fedids detect starter` shows them, and `fedids data label` labels them.",
            f"{found.sum():,}",
        )
    return found


def _in_one_network(flows: Flows, *, daily: bool) -> NDArray[np.bool_]:
    assert flows.events is not None
    starter, scores = Predictor(starter_detector()), np.zeros(len(flows))
    days = SourceDays(flows)
    # A verdict's rounding depends on its place in a batch, which in a private run no other source may move.
    for part in days.members() if daily else [np.arange(len(flows))]:
        scores[part] = starter(flows.values[part]).scores
    flagged = scores > 0.5
    # With its source-day beside it, since a flow can be made to have the key of another source's channel.
    keys = np.column_stack([days.owners.astype(np.uint64), channels_of(flows.events)])
    channels = np.unique(keys.view("V16")[:, 0], return_inverse=True)[1]
    is_tcp = flows.events["protocol"] == TCP
    alarms, connections = (np.bincount(days.owners, which) for which in (flagged & is_tcp, is_tcp))
    taken_over = alarms >= np.maximum(_FEWEST_ALARMS, _SHARE_OF_A_DAY * connections)
    mostly_flagged = np.bincount(channels, flagged) > np.bincount(channels) / 2
    return flagged | mostly_flagged[channels] | (taken_over[days.owners] & (scores > _PLAINLY_BENIGN))
