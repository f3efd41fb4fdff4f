"""Graph attention for private training, where no flow may be another's neighbour.

In a graph of flows, one flow changes its neighbours' gradients, and clipping no longer bounds what it reveals. So
the graph here joins each flow to the k nearest of some anchors, which are parameters of the model. For each head,
with j running over the flow itself and those anchors:

    a_ij = softmax_j(LeakyReLU(key_j · h_i))
    h'_i = concat_heads(a_ii W h_i) + sum_heads sum_j a_ij message_j + W h_i

An anchor is the nearer, the larger the sum of its keys' products. Keys and messages are the rows of `Linear`
layers, whose per-flow gradients `fedids.privacy.clipping` knows.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class AnchorAttention(nn.Module):
    def __init__(self, width: int, heads: int, anchors: int, neighbours: int) -> None:
        super().__init__()
        self.heads, self.far = heads, max(anchors - neighbours, 0)
        self.keys = nn.Linear(width, heads * (1 + anchors))
        self.messages = nn.Linear(heads * anchors, width, bias=False)
        self.own = nn.Linear(width, width)

    def attention(self, hidden: Tensor) -> Tensor:
        """The weights a_ij, as [heads, 1 + anchors, flows]: the flow's own, then zero but for its k anchors."""
        logits = self.keys(hidden).T.contiguous().view(self.heads, -1, len(hidden))
        farthest = logits.detach()[:, 1:].sum(0).topk(self.far, dim=0, largest=False, sorted=False).indices
        unlinked = logits.new_zeros(logits.shape[1:]).scatter_(0, farthest + 1, -torch.inf)
        return (functional.leaky_relu(logits, 0.2) + unlinked).softmax(1)

    def forward(self, hidden: Tensor, neighbours: None = None) -> Tensor:
        weights, own = self.attention(hidden), self.own(hidden).unflatten(1, (self.heads, -1))
        kept = own * (1 + weights[:, 0].T.unsqueeze(2))
        return kept.flatten(1) + self.messages(weights[:, 1:].flatten(0, 1).T)
