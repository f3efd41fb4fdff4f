"""The loss of a model of nodes, as gradients for the one training step."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from fedids.nodes.detector import NodeDetector
from fedids.nodes.snapshots import Snapshot


def gradients(
    detector: NodeDetector,
    batches: Iterable[Snapshot],
    values: NDArray[np.float32],
    attacks: NDArray[np.bool_],
    beta: float,
) -> Iterator[Tensor]:
    """The paper's cross-entropy, in which an attacked node weighs `beta`, plus that of the flows' own labels."""
    parameters = list(detector.parameters())
    for batch in batches:
        nodes, flows = detector(detector.encode(values[batch.flows]), batch)
        labels = torch.from_numpy(batch.labels(attacks)).float()
        loss = binary_cross_entropy_with_logits(nodes, labels, pos_weight=torch.tensor(beta))
        if flows is not None and len(flows):
            loss = loss + binary_cross_entropy_with_logits(flows, torch.from_numpy(attacks[batch.flows]).float())
        yield torch.nn.utils.parameters_to_vector(part.contiguous() for part in torch.autograd.grad(loss, parameters))
