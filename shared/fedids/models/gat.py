"""The graph attention network of Veličković et al. (2018), on each window's k-NN graph.

For each head, with j running over flow i and its neighbours:

    a_ij = softmax_j(LeakyReLU(att_src · W h_j + att_dst · W h_i))
    h'_i = concat_heads(sum_j a_ij W h_j) + R h_i + b

The term R h_i keeps a path for the flow's own features. Without it, benign neighbours drown a lone attack.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedids.base.kernels import linear
from fedids.features.encoding import Encoder
from fedids.features.graphs import linked_part
from fedids.models.anchors import AnchorAttention
from fedids.models.architecture import Architecture
from fedids.models.neighbour_sum import neighbour_sum
from fedids.models.residual import ResidualNetwork

if TYPE_CHECKING:
    from torch_geometric.nn import GATConv


class GraphAttention(nn.Module):
    """PyTorch Geometric's `GATConv`, parameter for parameter, for graphs in which every flow has k neighbours.

    Many flows have no neighbour but themselves, and for them the layer is one matrix product, (W + R) h_i + b.
    Attention is worked out for the others only, as a correction to that.
    Shapes: hidden [flows, width] and neighbours [flows, 1 + k] give [flows, width].
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.channels = heads, width // heads
        self.lin = nn.Linear(width, width, bias=False)
        self.res = nn.Linear(width, width, bias=False)
        bound = (6 / (heads + self.channels)) ** 0.5
        self.att_src = nn.Parameter(torch.empty(1, heads, self.channels).uniform_(-bound, bound))
        self.att_dst = nn.Parameter(torch.empty(1, heads, self.channels).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(width))

    def attention(self, hidden: Tensor, neighbours: Tensor) -> Tensor:
        """The weights a_ij of some rows of a graph, as [heads, 1 + k, rows]. With rows last, it is vectorised."""
        by_head = self.lin.weight.view(self.heads, self.channels, -1)
        directions = torch.bmm(torch.stack([self.att_src, self.att_dst], 2)[0], by_head).flatten(0, 1)
        ends = (directions @ hidden.T).gather(1, neighbours.T.flatten().expand(len(directions), -1))
        sources, targets = ends.view(self.heads, 2, -1, len(neighbours)).unbind(1)
        return functional.leaky_relu(sources + targets[:, :1], 0.2).softmax(1)

    def forward(self, hidden: Tensor, neighbours: Tensor) -> Tensor:
        alone = linear(hidden, self.lin.weight + self.res.weight, self.bias)
        rows, flows, graph = linked_part(neighbours)
        if not len(rows):
            return alone
        hidden = hidden.index_select(0, flows)
        own = torch.eye(graph.shape[1], 1, device=hidden.device)
        return alone.index_add_(0, rows, neighbour_sum(self.lin(hidden), self.attention(hidden, graph) - own, graph))

    def as_pyg(self) -> "GATConv":
        """PyG's layer on these same parameters, for any `edge_index` that includes self-loops."""
        from torch_geometric.nn import GATConv  # seconds to import

        width = self.heads * self.channels
        layer = GATConv(width, self.channels, self.heads, add_self_loops=False, residual=True)
        layer.load_state_dict(self.state_dict(keep_vars=True), assign=True)
        return layer


class Gat(ResidualNetwork):
    """With `anchors`, as in private training, a flow's neighbours are anchors and no graph of flows is built."""

    def __init__(self, architecture: Architecture, encoder: Encoder, classes: int) -> None:
        super().__init__(architecture, encoder, classes)
        self.uses_graph = not architecture.anchors

    def layer(self, architecture: Architecture) -> nn.Module:
        if architecture.anchors:
            return AnchorAttention(
                architecture.width, architecture.heads, architecture.anchors, architecture.neighbours
            )
        return GraphAttention(architecture.width, architecture.heads)
