"""One site's steps in one round. Centralised training is the same, in a federation of one site."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fedids.detector import Blueprint
from fedids.flows.table import Flows
from fedids.optimiser import BETAS, State, adam_step, learning_rates
from fedids.settings import Training

ALONE = 0.5
"""The share of training steps whose flows have no neighbours. A flow that comes alone must get the same verdict."""
_FLOWS_AT_ONCE = 2048


class Learner:
    """A detector whose parameters are views of one vector. It keeps nothing from one round to the next."""

    betas = BETAS
    rates = staticmethod(learning_rates)

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        self.detector = blueprint.build().to(device)
        self.parameters = list(self.detector.parameters())
        self.weights = self.detector.weights().to(device)
        torch.nn.utils.vector_to_parameters(self.weights, self.parameters)

    def train(self, start: State, gradients: Iterable[Tensor], training: Training, round: int) -> State:
        """Take a round's steps from `start`. `gradients` is lazy: each is taken at the weights of its step."""
        weights = self.weights.copy_(start.weights)
        origin = start.weights.to(weights.device)
        if start.moments is None:
            moments, done = weights.new_zeros(2, len(weights)), 0
        else:
            moments, done = start.moments.to(weights.device, copy=True), (round - 1) * training.local_steps
        steps = zip(self.rates(training, round), gradients, strict=True)
        for step, (rate, gradient) in enumerate(steps, done + 1):
            if training.strategy == "fedprox":
                gradient.add_(weights - origin, alpha=training.proximal_mu)
            adam_step(weights, moments, gradient, step=step, rate=rate, decay=training.weight_decay, betas=self.betas)
        return State(weights.to("cpu", copy=True), None if start.moments is None else moments.cpu())

    def gradients(self, flows: Flows, steps: int, batch: int, random: np.random.Generator) -> Iterator[Tensor]:
        """The gradient of the loss on each of `steps` random batches, each with its own k-NN graph."""
        for code, neighbours, labels in self.batches(flows, steps, batch, random):
            loss = cross_entropy(self.detector.network(code, neighbours), labels)
            parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
            yield torch.cat([part.reshape(-1) for part in parts])

    def batches(
        self, flows: Flows, steps: int, batch: int, random: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor | None, Tensor]]:
        """Each step's code, graph and labels."""
        device = self.weights.device
        together = max(1, _FLOWS_AT_ONCE // batch)
        for done in range(0, steps, together):
            drawn = random.integers(len(flows), size=(min(together, steps - done), batch))
            code = self.detector.encoder(torch.from_numpy(flows.values[drawn]).to(device))
            labels = torch.from_numpy(flows.labels[drawn]).to(device, torch.long)
            for step, alone in enumerate(random.random(len(drawn)) < ALONE):
                yield code[step], self.detector.graph(code[step], alone=alone), labels[step]
