"""The novelty score: how far a flow lies from the nearest prototype of benign traffic.

A flow is seen in two spaces. Its encoding shows anything odd, and the network's last hidden layer shows oddities of the
kind that tell attacks apart. In each space the squared distance to the nearest prototype is divided by its usual size
among benign flows, and the score is a weighted mean of the two.
A prototype is a mean of several flows. Those can be so alike that it shows their exact ports and sizes.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fedids.base.kernels import linear
from fedids.models.detector import Detector
from fedids.models.embedder import ENCODING, HIDDEN, Embeddings

MOST_PROTOTYPES = {ENCODING: 256, HIDDEN: 64}
SPACES = tuple(MOST_PROTOTYPES)


def last_layer(detector: Detector) -> nn.Linear:
    layer = detector.network.classify
    assert isinstance(layer, nn.Linear)
    return layer


def embedding_widths(detector: Detector) -> dict[str, int]:
    return {ENCODING: detector.encoder.width, HIDDEN: last_layer(detector).in_features}


def closeness(points: Tensor, prototypes: Tensor) -> Tensor:
    """[points, prototypes]: |point|² less the squared distance, which is one matrix product."""
    return linear(points, 2 * prototypes, -prototypes.square().sum(1))


@dataclass(frozen=True)
class Novelty:
    prototypes: Embeddings
    scales: Tensor
    """For each space, the usual squared distance of a benign flow, over the weight of the space."""

    def __call__(self, embeddings: Embeddings) -> Tensor:
        distances = [
            torch.linalg.vector_norm(embeddings[space], dim=1).square()
            - closeness(embeddings[space], prototypes).amax(1)
            for space, prototypes in self.prototypes.items()
        ]
        return (torch.stack(distances, 1).clamp(min=0) / self.scales).sum(1)

    def rough(self) -> "Novelty":
        """A score that is never lower, for an eighth of the work. The first prototypes are spread over all the rest."""
        return Novelty({space: each[: -(-len(each) // 8)] for space, each in self.prototypes.items()}, self.scales)

    def to(self, device: torch.device) -> "Novelty":
        return Novelty({space: points.to(device) for space, points in self.prototypes.items()}, self.scales.to(device))
