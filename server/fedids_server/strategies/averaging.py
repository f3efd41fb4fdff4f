"""The strategies that need only the weighted mean of the sites' states."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedids.optimiser import State, adam_step, schedule
from fedids.settings import Training


@dataclass(frozen=True)
class Round:
    """A round whose updates are in."""

    training: Training
    number: int
    start: State
    updates: Sequence[State]
    shares: Sequence[float]
    """Each update's weight. They sum to 1."""


def weighted_sum(tensors: Sequence[Tensor], shares: Sequence[float]) -> Tensor:
    total = torch.zeros_like(tensors[0])
    for tensor, share in zip(tensors, shares, strict=True):
        total.add_(tensor, alpha=share)
    return total


def average(round: Round) -> State:
    """FedAvg (McMahan et al., 2017). Where sites send Adam's moments, those are averaged too."""
    weights = weighted_sum([update.weights for update in round.updates], round.shares)
    moments = [update.moments for update in round.updates if update.moments is not None]
    return State(weights, weighted_sum(moments, round.shares) if moments else None)


def fedadam(round: Round) -> State:
    """FedAdam (Reddi et al., 2021): the mean update is the gradient for an Adam at the coordinator."""
    training, weights = round.training, round.start.weights.clone()
    moments = weights.new_zeros(2, len(weights)) if round.start.moments is None else round.start.moments.clone()
    rate = training.server_learning_rate * schedule(round.number, training.rounds)
    adam_step(weights, moments, weights - average(round).weights, step=round.number, rate=rate, decay=0)
    return State(weights, moments)
