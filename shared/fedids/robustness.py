"""How verdicts hold up when attacks are disturbed: by noise, or by what an attacker can really change.

Benign flows are left as they are, and the figures are the classifier's own, for attack against benign.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedids.detection.verdicts import attack_odds, blocks
from fedids.detector import Detector
from fedids.evasion import delayed, padded
from fedids.flows.table import Flows
from fedids.metrics import Figures

NOISE_SCALE, NOISE_VARIANCES = 0.1, (0.01, 0.05)
"""The attack-graph paper's: x + 0.1 N(0, variance), on the normalised features that its networks take in."""
PADDINGS, DELAYS = (10, 100), (2, 10)


def disturb(detector: Detector, flows: Flows, attack_above: float = 0.0) -> list[Figures]:
    """Precision, recall and F1 with no change, and then under each."""
    attack = flows.labels != 0

    def tried(change: str, values: NDArray[np.float32], deviation: float = 0.0) -> Figures:
        called = _odds(detector, values, attack * deviation).numpy() > attack_above
        caught, alerts, attacks = int((called & attack).sum()), int(called.sum()), int(attack.sum())
        return {
            "change": change,
            "precision": caught / alerts if alerts else None,
            "recall": caught / attacks if attacks else None,
            "f1": 2 * caught / (alerts + attacks) if attacks else None,
        }

    evasions: dict[str, Callable[..., NDArray[np.float32]]] = {
        **{f"{extra} bytes of padding a packet": partial(padded, extra=extra) for extra in PADDINGS},
        **{f"{factor} times slower": partial(delayed, factor=factor) for factor in DELAYS},
    }
    return [
        tried("none", flows.values),
        *(tried(f"Gaussian noise, variance {v}", flows.values, NOISE_SCALE * v**0.5) for v in NOISE_VARIANCES),
        *(
            tried(change, np.where(attack[:, None], evade(flows.values, flows.schema), flows.values))
            for change, evade in evasions.items()
        ),
    ]


@torch.inference_mode()
def _odds(detector: Detector, values: NDArray[np.float32], deviations: NDArray[np.float64]) -> Tensor:
    """The noise goes on the code, which is what our networks take in. The graph is built after it."""
    generator, odds = torch.Generator().manual_seed(0), []
    for block, scale in zip(blocks(detector, values), blocks(detector, deviations.astype(np.float32)), strict=True):
        code = detector.encoder(block)
        if scale.any():
            code += scale[:, None] * torch.randn(code.shape, generator=generator).to(code.device)
        odds.append(attack_odds(detector.network(code, detector.graph(code))))
    return torch.cat(odds).cpu()
