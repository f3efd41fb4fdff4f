"""How verdicts hold up when attacks are disturbed: by noise, or by what an attacker can really change.

Benign flows are left as they are, and the metrics are the classifier's own, for attack against benign.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from typing_extensions import TypedDict

from fedids.base.devices import cores
from fedids.detection.verdicts import Predictor, attack_odds, spans
from fedids.evaluation.evasion import can_be_worked_out, delayed, delayed_events, padded, padded_events, replayed
from fedids.evaluation.metrics import share_of
from fedids.flows.behaviour.events import Events
from fedids.flows.table import Flows
from fedids.models.detector import Detector
from fedids.models.embedder import Embedder

NOISE_SCALE, NOISE_VARIANCES = 0.1, (0.01, 0.05)
"""The attack-graph paper's: x + 0.1 N(0, variance), on the normalised features that its networks take in."""
PADDINGS, DELAYS = (10, 100), (2, 10)


class Robustness(TypedDict):
    change: str
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class _Change:
    name: str
    evade: Callable[..., NDArray[np.float32]] | None = None
    evade_in_events: Callable[[Events], Events] | None = None
    deviation: float = 0.0


_CHANGES = (
    *(_Change(f"Gaussian noise, variance {v}", deviation=NOISE_SCALE * v**0.5) for v in NOISE_VARIANCES),
    *(
        _Change(f"{extra} bytes of padding a packet", partial(padded, extra=extra), partial(padded_events, extra=extra))
        for extra in PADDINGS
    ),
    *(
        _Change(f"{factor} times slower", partial(delayed, factor=factor), partial(delayed_events, factor=factor))
        for factor in DELAYS
    ),
)


def disturb(detector: Detector, flows: Flows, attack_above: float = 0.0) -> list[Robustness]:
    """Precision, recall and F1 with no change, and then under each."""
    attack = flows.labels != 0
    changes = [change for change in _CHANGES if not change.evade or can_be_worked_out(flows.schema)]

    def metrics(change: str, odds: Tensor) -> Robustness:
        called = odds.cpu().numpy() > attack_above
        caught, alerts, attacks = (called & attack).sum(), called.sum(), attack.sum()
        return {
            "change": change,
            "precision": share_of(caught, alerts),
            "recall": share_of(caught, attacks),
            "f1": share_of(2 * caught, alerts + attacks) if attacks else None,
        }

    with ThreadPoolExecutor(cores()) as pool:
        _, before, *_ = Predictor(detector).measure(flows.values, pool.map)
        changed = pool.map(lambda change: metrics(change.name, _odds_after(change, detector, flows, before)), changes)
        return [metrics("none", before), *changed]


@torch.inference_mode()
def _odds_after(change: _Change, detector: Detector, flows: Flows, before: Tensor) -> Tensor:
    """The noise goes on the feature encoding, which is what our networks take in. The graph is built after it."""
    generator, odds = torch.Generator().manual_seed(0), before.clone()
    embedder, anew = Embedder(detector), None
    if change.evade_in_events and detector.spec.behaviour:
        anew = replayed(flows, change.evade_in_events, daily=detector.spec.daily_history)
    for span in spans(detector, len(flows)):
        values, attack = flows.values[span].copy(), flows.labels[span] != 0
        if not attack.any():
            continue
        if anew is not None:
            values[attack] = anew[span][attack]
        elif change.evade:
            values[attack] = change.evade(values[attack], flows.schema)
        x = detector.encoder(torch.from_numpy(values).to(detector.device))
        if change.deviation:
            scales = torch.from_numpy(attack)[:, None] * change.deviation
            x += (scales * torch.randn(x.shape, generator=generator)).to(x.device)
        odds[span] = attack_odds(embedder.of_encoding(x)[0])
    return odds
