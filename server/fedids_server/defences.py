"""Limits on how far one site can move the model. They are on under every strategy."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch
from torch import Tensor

from fedids.federation.shares import MAJORITY_NEEDS
from fedids.training.optimiser import LONGEST_STEP, State, learning_rates
from fedids.training.settings import Training

NORM_BOUND = 3.0
"""The multiple of the round's median norm to which updates and moments are cut."""


def is_reachable(update: State, start: State, training: Training, round: int, slack: float = 0) -> bool:
    """Whether the round's steps could have led to within `slack` of here. An honest site never fails this."""
    reach = sum(learning_rates(training, round)) * (LONGEST_STEP + training.weight_decay * start.weights.abs())
    rounding = 2 * training.local_steps * torch.finfo(torch.float32).eps * start.weights.abs()
    return bool(((update.weights - start.weights).abs() <= 1.01 * reach + rounding + slack).all())


def as_change(update: State, start: State) -> dict[str, Tensor]:
    """An update's parts, as `bound` takes them."""
    moments = {} if update.moments is None else dict(zip(("mean", "square"), update.moments, strict=True))
    return {"change": update.weights - start.weights} | moments


def bound(changes: Sequence[Mapping[str, Tensor]], start: State) -> Iterator[State]:
    """The updates one by one, each part shrunk to at most `NORM_BOUND` times the median of its kind."""
    factors = {
        name: shrinking((parts[name] for parts in changes), power=2 if name == "square" else 1) for name in changes[0]
    }
    for n, parts in enumerate(changes):
        change, *moments = (part * factors[name][n] for name, part in parts.items())
        yield State(start.weights + change, torch.stack(moments) if moments else None)


def shrinking(vectors: Iterable[Tensor], power: int = 1) -> list[float]:
    """What each vector must be multiplied by. Among fewer than three, the median could be the hostile one's."""
    norms = [float(torch.linalg.vector_norm(vector, dtype=torch.float64)) for vector in vectors]
    limit = NORM_BOUND**power * statistics.median_low(norms) if len(norms) >= MAJORITY_NEEDS else math.inf
    return [limit / norm if norm > limit else 1.0 for norm in norms]
