"""Networks for `behaviour`, where each flow comes with its nearest neighbours among its source's earlier flows.

The graph is a star for each flow, which `fedids.flows.behaviour.tracks` builds alike for training and detection.
With e_ij the edge from neighbour j to flow i, attention is that of GATv2 (Brody et al., 2022). For each head:

    m_ij = ReLU(W e_ij + Q h_i)
    a_ij = softmax_j(att · m_ij)
    h'_i = h_i + ReLU(LayerNorm(R h_i + O concat_heads(sum_j a_ij m_ij)))

A flow's row holds all that its logits depend on, so these train privately as they are.
"""

import torch
from torch import Tensor, nn

from fedids.base.kernels import tile
from fedids.features.encoding import Encoder
from fedids.flows.behaviour.schema import EDGE_WIDTH, FIRST_EDGE, NEIGHBOURS
from fedids.models.architecture import Architecture
from fedids.models.cnn_bilstm import BiLstm, Convolution, SelfAttention
from fedids.models.network import Network, dense

_GAP = 1
"""Among an edge's features."""
_CHANNELS = 8
"""Of a message, for each head."""


class HistoryNetwork(Network):
    def __init__(self, architecture: Architecture, encoder: Encoder, classes: int) -> None:
        super().__init__(architecture, encoder, classes)
        self.neighbours = min(architecture.neighbours, NEIGHBOURS)
        self.embed = dense(encoder.width - NEIGHBOURS * EDGE_WIDTH, architecture.width)
        self.classify = nn.Linear(architecture.width, classes)

    def parts(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The flow with its tracks as [flows, width], and its edges [flows, k, `EDGE_WIDTH`], nearest first."""
        own, edges, waves = x.tensor_split((FIRST_EDGE, FIRST_EDGE + NEIGHBOURS * EDGE_WIDTH), 1)
        edges = edges[:, : self.neighbours * EDGE_WIDTH].reshape(len(x), -1, EDGE_WIDTH)
        return self.embed(torch.cat([own, waves], 1)), edges


class EdgeAttention(nn.Module):
    """A place without a neighbour is an edge of zeros, to which a head can attend when none has anything to say."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.from_edge = nn.Linear(EDGE_WIDTH, heads * _CHANNELS)
        self.from_flow = nn.Linear(width, heads * _CHANNELS, bias=False)
        self.score = nn.Linear(heads * _CHANNELS, heads, bias=False)
        self.combine = dense(width + heads * _CHANNELS, width)

    def attention(self, hidden: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        """The weights [flows, k, heads] and the messages [flows, k, heads * channels]."""
        messages, own = self.from_edge(edges), self.from_flow(hidden).unsqueeze(1)
        # Clipping needs the gradient at each layer's output, which is lost if that is a view and is written over.
        messages = (messages + own if messages.requires_grad else messages.add_(own)).relu_()
        scores = self.score(messages).permute(1, 2, 0)  # with flows last, the softmax is vectorised over them
        return scores.softmax(0).permute(2, 0, 1), messages

    def forward(self, hidden: Tensor, edges: Tensor) -> Tensor:
        weights, messages = self.attention(hidden, edges)
        gathered = tile(weights, _CHANNELS).mul_(messages).sum(1)
        return hidden + self.combine(torch.cat([hidden, gathered], 1))


class HistoryGat(HistoryNetwork):
    def __init__(self, architecture: Architecture, encoder: Encoder, classes: int) -> None:
        super().__init__(architecture, encoder, classes)
        layers = range(architecture.layers)
        self.layers = nn.ModuleList(EdgeAttention(architecture.width, architecture.heads) for _ in layers)

    def forward(self, x: Tensor, neighbours: Tensor | None) -> Tensor:
        hidden, edges = self.parts(x)
        for layer in self.layers:
            hidden = layer(hidden, edges)
        return self.classify(hidden)


class HistoryCnnBiLstm(HistoryNetwork):
    """Reads the same neighbours as a sequence in time."""

    def __init__(self, architecture: Architecture, encoder: Encoder, classes: int) -> None:
        super().__init__(architecture, encoder, classes)
        width, channels = architecture.width, architecture.width // 4 * 2
        self.convolution = Convolution(EDGE_WIDTH, channels)
        self.lstm = BiLstm(channels)
        self.attend = SelfAttention(channels)
        self.combine = dense(width + channels, width)
        self.layers = nn.ModuleList(dense(width, width) for _ in range(architecture.layers - 1))

    def forward(self, x: Tensor, neighbours: Tensor | None) -> Tensor:
        hidden, edges = self.parts(x)
        oldest_first = edges[:, :, _GAP].argsort(dim=1, descending=True, stable=True)
        steps = edges.gather(1, oldest_first.unsqueeze(2).expand_as(edges))
        steps = nn.functional.pad(steps, (0, 0, self.neighbours % 2, 0))  # pooling takes pairs
        hidden = hidden + self.combine(torch.cat([hidden, self.attend(self.lstm(self.convolution(steps)))], 1))
        for layer in self.layers:
            hidden = hidden + layer(hidden)
        return self.classify(hidden)
