"""The one training loop: a site's steps in a round. Centralised training is the same, in a federation of one site."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from fedids.training.optimiser import BETAS, State, adam_step


class Task(Protocol):
    """What a model learns from. It is a number of examples, such as flows, or periods on a graph."""

    def __len__(self) -> int: ...

    def batches(self, model: Any, steps: int, size: int, random: np.random.Generator) -> Iterable[Any]: ...

    def loss(self, model: Any, batch: Any) -> Tensor: ...


class Trainer:
    """Makes a model's parameters views of one vector. It keeps nothing from one round to the next."""

    def __init__(self, model: nn.Module, betas: tuple[float, float] = BETAS) -> None:
        self.model, self._betas, self._parameters = model, betas, list(model.parameters())
        self.weights = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self._parameters)

    def gradients(self, task: Task, steps: int, size: int, random: np.random.Generator) -> Iterator[Tensor]:
        for batch in task.batches(self.model, steps, size, random):
            parts = torch.autograd.grad(task.loss(self.model, batch), self._parameters, materialize_grads=True)
            yield torch.cat([part.reshape(-1) for part in parts])

    def train(
        self,
        start: State,
        gradients: Iterable[Tensor],
        rates: Sequence[float],
        decay: float,
        round: int,
        stride: int = 1,
    ) -> State:
        """Take a step at each rate. `gradients` is lazy: each is taken at the weights of its step.

        With a `stride`, one step stands for that many: it goes as far as they would, and its moments forget as much.
        """
        rates = [sum(rates[n : n + stride]) for n in range(0, len(rates), stride)]
        betas = self._betas[0] ** stride, self._betas[1] ** stride
        weights = self.weights.copy_(start.weights)
        if start.moments is None:
            moments, done = weights.new_zeros(2, len(weights)), 0
        else:
            moments, done = start.moments.to(weights.device, copy=True), (round - 1) * len(rates)
        self.model.train()
        for step, (rate, gradient) in enumerate(zip(rates, gradients, strict=True), done + 1):
            adam_step(weights, moments, gradient, step=step, rate=rate, decay=decay, betas=betas)
        self.model.eval()
        return State(weights.to("cpu", copy=True), None if start.moments is None else moments.cpu())
