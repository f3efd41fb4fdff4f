"""Each head's weighted sum over a flow's neighbours, which is the costly part of graph attention."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def neighbour_sum(messages: Tensor, weights: Tensor, neighbours: Tensor) -> Tensor:
    """Messages [flows, width], weights [heads, places, rows] and neighbours [rows, places] give [rows, width].

    Each head has its own equal part of the width.
    """
    return _NeighbourSum.apply(messages, weights, neighbours)


class _NeighbourSum(torch.autograd.Function):
    """One `embedding_bag` each way, since a message's gradient is the same sum over the reversed edges.

    That takes a third of the time of `embedding_bag`'s own backward pass.
    """

    @staticmethod
    def forward(context: Any, messages: Tensor, weights: Tensor, neighbours: Tensor) -> Tensor:
        context.save_for_backward(messages, weights, neighbours)
        heads, places, rows = weights.shape
        bags = torch.arange(heads, device=weights.device).unsqueeze(1).add(neighbours.unsqueeze(1), alpha=heads)
        parts = messages.detach().reshape(len(messages) * heads, -1)
        by_bag = weights.detach().permute(2, 0, 1).reshape(-1, places)
        return embedding_bag(bags.reshape(-1, places), parts, mode="sum", per_sample_weights=by_bag).view(rows, -1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        messages, weights, neighbours = context.saved_tensors
        (heads, places, rows), flows = weights.shape, len(messages)
        senders, head = neighbours.T.flatten(), torch.arange(heads, device=weights.device).unsqueeze(1)
        products = messages.index_select(0, senders).view(places, rows, -1).mul_(gradient)
        of_weights = products.view(places * rows, heads, -1).sum(2).T.view_as(weights)

        senders, edges = senders.sort(stable=True)
        starts = torch.searchsorted(senders, torch.arange(flows, device=weights.device))
        of_messages = embedding_bag(
            head.add(edges % rows, alpha=heads).flatten(),
            gradient.reshape(rows * heads, -1),
            starts.add(head, alpha=len(edges)).flatten(),
            mode="sum",
            per_sample_weights=weights.detach().flatten(1).gather(1, edges.expand(heads, -1)).flatten(),
        )
        return of_messages.view(heads, flows, -1).transpose(0, 1).flatten(1), of_weights, None
