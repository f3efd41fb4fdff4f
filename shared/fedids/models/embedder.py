"""Running a trained detector."""

import torch
from torch import Tensor, nn

from fedids.base.kernels import for_inference
from fedids.features.graphs import linked_part, no_neighbours
from fedids.models.architecture import Architecture
from fedids.models.detector import Detector
from fedids.models.residual import ResidualNetwork

SETTLED = 0.99
"""A flow that gets so high a probability for one class on its own needs no neighbours."""

ENCODING, HIDDEN = "code", "hidden"
"""The spaces, as model files name them."""
Embeddings = dict[str, Tensor]
"""Points [flows or prototypes, width] in each space of the novelty score."""


class Embedder:
    """Gives logits, and keeps what the network's last layer, `classify`, was given.

    Within the default radius, neighbours have nearly a flow's own features, and all but never overturn a sure verdict.
    So the built-in graph models first classify each flow alone, and neighbours are found for the few that are in doubt.
    """

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._body = for_inference(detector.network)
        self._head, self._body.classify = self._body.get_submodule("classify"), nn.Identity()
        is_built_in = isinstance(self._body, ResidualNetwork) and self._body.uses_graph
        self._alone_first = is_built_in and detector.spec.architecture.radius <= Architecture().radius

    def __call__(self, values: Tensor) -> tuple[Tensor, Embeddings]:
        return self.of_encoding(self._detector.encoder(values))

    @torch.no_grad()
    def of_encoding(self, x: Tensor) -> tuple[Tensor, Embeddings]:
        hidden = self._body(x, self._detector.graph(x, alone=self._alone_first))
        logits = self._head(hidden)
        if self._alone_first and (doubtful := _top_probability(logits) < SETTLED).any():
            neighbours = self._detector.graph(x, wanted=doubtful)
            assert neighbours is not None
            rows, flows, graph = linked_part(neighbours)
            if len(rows):
                own = graph[:, 0]
                among = no_neighbours(len(flows), graph.shape[1] - 1, x.device).contiguous()
                revised = self._body(x.index_select(0, flows), among.index_copy_(0, own, graph)).index_select(0, own)
                hidden[rows], logits[rows] = revised, self._head(revised)
        return logits, {ENCODING: x, HIDDEN: hidden}


def _top_probability(logits: Tensor) -> Tensor:
    return logits.T.contiguous().softmax(0).amax(0)  # with flows last, it is vectorised over them
