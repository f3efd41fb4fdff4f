"""The asking side of calibration. It sees only the sum of the answers, of a federation or of one site's own file."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from fedids.calibration.questions import TEMPERATURES, Question, Tensors
from fedids.calibration.record import Calibration
from fedids.calibration.typical import find_typical
from fedids.detector import Detector
from fedids.novelty import MOST_PROTOTYPES, VIEWS, Novelty, Views, view_widths

Ask = Callable[[Question, Tensors], Tensors]
"""Puts a question, with what is given, and returns the sum of the answers."""

_GROWING_STEPS, _SETTLING_STEPS = 11, 3
_GROWTH = 1.6
_WEIGHTS = torch.tensor([2 / 3, 1 / 3])
"""Of the views."""
_NUDGE = 1e-3
_SMALLEST_SCALE = 1e-3
_DOUBT = 10.0
"""The loss charged for the squared logarithm of the temperature, so that a few lucky flows don't move it."""


def calibrate(ask: Ask, detector: Detector, seed: int = 0) -> Calibration | None:
    """None if no site has enough benign flows, or none will answer."""
    typical = find_typical(lambda given: ask(Question(topic="typical"), given)["counts"], detector)
    novelty = None if typical is None else _fit_novelty(ask, detector, seed)
    return None if typical is None or novelty is None else measure(ask, typical, novelty)


def measure(ask: Ask, typical: Tensor, novelty: Novelty) -> Calibration:
    """Complete a calibration with what held-out flows show."""
    question = Question(topic="scores", prototypes=_counts(novelty.prototypes))
    total = ask(question, novelty.prototypes | {"scales": novelty.scales})
    temperature = float(TEMPERATURES[(total["losses"] + _DOUBT * TEMPERATURES.log().square()).argmin()])
    return Calibration(typical, novelty, temperature, total["odds_tail"], total["novelty_tail"])


def _fit_novelty(ask: Ask, detector: Detector, seed: int) -> Novelty | None:
    """k-means that starts from one prototype and splits the widest (Linde, Buzo and Gray), so no flow seeds it."""
    generator = torch.Generator().manual_seed(seed)
    prototypes = {view: torch.zeros(1, width) for view, width in view_widths(detector).items()}
    for step in range(_GROWING_STEPS + _SETTLING_STEPS):
        total = ask(Question(topic="prototypes", prototypes=_counts(prototypes)), prototypes)
        if total["sites"] < 0.5:
            return None
        for view, points in prototypes.items():
            moved = points + total[f"{view}.pull"] / total[f"{view}.say"].clamp(min=1)[:, None]
            room = (MOST_PROTOTYPES[view] - len(points)) * (step < _GROWING_STEPS)
            prototypes[view] = _split(moved, total[f"{view}.spread"], room, generator)
    return Novelty(prototypes, (total["distances"] / total["sites"]).clamp(min=_SMALLEST_SCALE) / _WEIGHTS)


def _split(points: Tensor, spread: Tensor, room: int, generator: torch.Generator) -> Tensor:
    count = min(room, math.ceil((_GROWTH - 1) * len(points)), int((spread > _SMALLEST_SCALE).sum()))
    widest = spread.argsort(descending=True, stable=True)[:count]
    nudges = _NUDGE * torch.randn(count, points.shape[1], generator=generator)
    return torch.cat([points.index_add(0, widest, nudges), points[widest] - nudges])


def _counts(prototypes: Views) -> tuple[int, int]:
    code, hidden = (len(prototypes[view]) for view in VIEWS)
    return code, hidden
