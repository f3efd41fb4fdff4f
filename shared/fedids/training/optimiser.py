"""AdamW on one flat vector, whose state can travel between sites.

On a model this small, `torch.optim` spends more time on its list of tensors than on arithmetic.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fedids.training.settings import Training

BETAS = (0.9, 0.99)
EPSILON = 1e-8
LONGEST_STEP = 2.0
"""No weight moves by more than this many learning rates in a step, so a coordinator can check an update."""
WARM_UP = 0.05


@dataclass(frozen=True)
class State:
    """Weights, with Adam's running mean and mean square of their gradient where those are kept."""

    weights: Tensor
    moments: Tensor | None = None
    """[2, weights]"""
    velocity: Tensor | None = None
    """Of `server_momentum`. It never leaves the coordinator."""


def schedule(step: int, steps: int) -> float:
    """The share of the learning rate at a step, counted from 1: a linear warm-up, then a cosine decay."""
    return min(1.0, step / (WARM_UP * steps)) * (1 + math.cos(math.pi * (step - 1) / steps)) / 2


def learning_rates(training: Training, round: int) -> list[float]:
    """The rate at each local step of a round, counted from 1. `server_momentum` makes up the rest of a step."""
    done, steps = (round - 1) * training.local_steps, training.steps
    rate = training.learning_rate * (1 - training.server_momentum)
    return [rate * schedule(done + step + 1, steps) for step in range(training.local_steps)]


def with_momentum(start: State, end: State, momentum: float) -> State:
    """Nesterov's momentum on a round's change, as in DiLoCo (Douillard et al., 2023).

    Sites can then take short steps, and so drift apart little, while what they agree on adds up over the rounds.
    """
    if not momentum:
        return end
    change = end.weights - start.weights
    velocity = change if start.velocity is None else change + momentum * start.velocity
    return replace(end, weights=end.weights + momentum * velocity, velocity=velocity)


@torch.no_grad()
def adam_step(
    weights: Tensor,
    moments: Tensor,
    gradient: Tensor,
    *,
    step: int,
    rate: float,
    decay: float,
    betas: tuple[float, float] = BETAS,
) -> None:
    """Change `weights` and `moments` in place. `step` counts from 1, since the moments were zero."""
    mean, square = moments
    mean.lerp_(gradient, 1 - betas[0])
    square.mul_(betas[1]).addcmul_(gradient, gradient, value=1 - betas[1])
    unbias = math.sqrt(1 - betas[1] ** step) / (1 - betas[0] ** step)
    direction = (mean / square.sqrt().add_(EPSILON)).clamp_(-LONGEST_STEP / unbias, LONGEST_STEP / unbias)
    weights.mul_(1 - rate * decay).add_(direction, alpha=-rate * unbias)
