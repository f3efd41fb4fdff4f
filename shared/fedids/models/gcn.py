"""The graph convolutional network of Kipf and Welling (2017), on each window's k-NN graph.

Every flow has 1 + k incoming edges, so the normalised adjacency is a plain mean over flow i and its neighbours:

    h'_i = W mean_j(h_j) + b
"""

from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional

from fedids.encoding import Encoder
from fedids.models.network import Network, dense
from fedids.settings import Architecture


class GraphConvolution(nn.Module):
    """PyTorch Geometric's `GCNConv`, for graphs in which every flow has k neighbours.

    Shapes: hidden [flows, inputs] and neighbours [flows, 1 + k] give [flows, outputs].
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.lin = nn.Linear(inputs, outputs)

    def forward(self, hidden: Tensor, neighbours: Tensor) -> Tensor:
        return self.lin(functional.embedding_bag(neighbours, hidden, mode="mean"))


class Gcn(Network):
    """Each layer is added to its input, which keeps a path for the flow's own features."""

    uses_graph = True
    layer: ClassVar[type[nn.Module]] = GraphConvolution

    def __init__(self, architecture: Architecture, encoder: Encoder, classes: int) -> None:
        super().__init__(architecture, encoder, classes)
        width, layers = architecture.width, range(architecture.layers)
        self.embed = dense(encoder.width, width)
        self.layers = nn.ModuleList(self.layer(width, width) for _ in layers)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in layers)
        self.classify = nn.Linear(width, classes)

    def forward(self, code: Tensor, neighbours: Tensor | None) -> Tensor:
        hidden = self.embed(code)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            hidden = hidden + norm(layer(hidden, neighbours)).relu_()
        return self.classify(hidden)
