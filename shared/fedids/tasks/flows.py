"""Learning to classify flows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedids.flows.table import Flows
from fedids.models.detector import Detector

WITH_NEIGHBOURS = 0.5
"""The share of training steps that have a graph. A flow that comes alone must get the same verdict.

It is less for a batch that fills only part of a window, in which the search would find little.
"""
_FLOWS_AT_ONCE = 2048

Batch = tuple[Tensor, Tensor | None, Tensor]
"""Encoded flows, their graph and their labels."""


@dataclass(frozen=True)
class FlowTask:
    flows: Flows

    def __len__(self) -> int:
        return len(self.flows)

    def batches(self, model: Detector, steps: int, size: int, random: np.random.Generator) -> Iterator[Batch]:
        together = max(1, _FLOWS_AT_ONCE // size)
        with_neighbours = WITH_NEIGHBOURS * min(1, size / model.spec.architecture.window)
        for done in range(0, steps, together):
            drawn = random.integers(len(self), size=(min(together, steps - done), size))
            x = model.encoder(torch.from_numpy(self.flows.values[drawn]).to(model.device))
            labels = torch.from_numpy(self.flows.labels[drawn]).to(model.device, torch.long)
            for step, alone in enumerate(random.random(len(drawn)) < 1 - with_neighbours):
                yield x[step], model.graph(x[step], alone=alone), labels[step]

    def loss(self, model: Detector, batch: Batch) -> Tensor:
        x, neighbours, labels = batch
        return torch.nn.functional.cross_entropy(model.network(x, neighbours), labels)
