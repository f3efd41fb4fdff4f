"""Limits on how far one site can move the model. They are on under every strategy."""

import statistics
from collections.abc import Sequence

import torch
from torch import Tensor

from fedids.optimiser import LONGEST_STEP, State, learning_rates
from fedids.settings import Training
from fedids.shares import MAJORITY_NEEDS

NORM_BOUND = 3.0
"""The multiple of the round's median norm to which updates and moments are cut."""


def is_reachable(update: State, start: State, training: Training, round: int) -> bool:
    """Whether the round's steps could have led here. An honest site never fails this, however odd its flows."""
    reach = sum(learning_rates(training, round)) * (LONGEST_STEP + training.weight_decay * start.weights.abs())
    rounding = 2 * training.local_steps * torch.finfo(torch.float32).eps * start.weights.abs()
    return bool(((update.weights - start.weights).abs() <= 1.01 * reach + rounding).all())


def bound(updates: Sequence[State], start: State) -> list[State]:
    """Shrink each change of weights, and each moment, to at most `NORM_BOUND` times the median of its kind."""
    if len(updates) < MAJORITY_NEEDS:
        return list(updates)
    changes = shrunk([update.weights - start.weights for update in updates])
    moments = [update.moments for update in updates if update.moments is not None]
    if not moments:
        return [State(start.weights + change) for change in changes]
    means, squares = shrunk([both[0] for both in moments]), shrunk([both[1] for both in moments], power=2)
    return [
        State(start.weights + change, torch.stack([mean, square]))
        for change, mean, square in zip(changes, means, squares, strict=True)
    ]


def shrunk(vectors: list[Tensor], power: int = 1) -> list[Tensor]:
    norms = [float(torch.linalg.vector_norm(vector, dtype=torch.float64)) for vector in vectors]
    limit = NORM_BOUND**power * statistics.median_low(norms)
    return [vector * (limit / norm) if norm > limit else vector for vector, norm in zip(vectors, norms, strict=True)]
