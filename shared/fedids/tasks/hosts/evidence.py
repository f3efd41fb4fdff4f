"""A host's score from the verdicts of a `behaviour` model on its flows."""

import numpy as np
from numpy.typing import NDArray

from fedids.detection.verdicts import SURE
from fedids.tasks.nodes.snapshots import Indices

Odds = NDArray[np.float64]
_LEAST = 1e-12


def host_odds(scores: NDArray[np.float64], flagged: NDArray[np.bool_], ends: Indices, learned: Odds | None) -> Odds:
    """Log-odds for the nodes of a host graph, whose flows have these verdicts and `ends` [flows, 2].

    A sender weighs the sum of its flagged flows' scores, and is suspicious from one sure flow. A receiver weighs
    half of what any one sender sent it, so it never outranks its attacker. If a host model has `learned` odds,
    they stand, and a suspicious sender's are added to the highest of its own and its targets'.
    """
    hosts = ends.max() + 1
    sent, received = np.bincount(ends[:, 0], scores * flagged, hosts), np.zeros(hosts)
    np.maximum.at(sent, ends[:, 0], scores / 2)  # which puts hosts with nothing flagged in order too
    pairs, pair = np.unique(ends[flagged, 0] * hosts + ends[flagged, 1], return_inverse=True)
    senders, targets = np.divmod(pairs, hosts)
    np.maximum.at(received, targets, np.bincount(pair, scores[flagged]) / 2)
    as_sender, as_receiver = (np.log(np.maximum(weights, _LEAST) / SURE) for weights in (sent, received))
    if learned is None:
        return np.maximum(as_sender, as_receiver)
    around = np.maximum(learned, 0)
    np.maximum.at(around, senders, learned[targets])
    as_victim = np.where(as_receiver >= 0, np.maximum(learned, as_receiver), learned)
    return np.where(as_sender >= 0, np.maximum(around + as_sender, as_victim), as_victim)
