"""k-nearest-neighbour graphs, built inside windows of consecutive flows.

A window needs one matrix product, so the work is linear in the number of flows and a stream needs no index.
A graph is a table of neighbours [flows, 1 + k]: each row holds the flow itself, then its neighbours, nearest first.
"""

import torch
from torch import Tensor

_PLACE_BITS = 10
_PLACE = (1 << _PLACE_BITS) - 1
_TAKEN = torch.iinfo(torch.int32).max


def nearest_neighbours(points: Tensor, k: int, window: int) -> Tensor:
    """The graph of points [..., flows, dimensions], as [..., flows, 1 + k]. `window` is at most 1,024.

    In a window of k flows or fewer, the places that are left over hold the flow itself.
    """
    flows = points.shape[-2]
    whole = flows - flows % window
    parts = []
    if whole:
        places = _within_windows(points[..., :whole, :].unflatten(-2, (-1, window)), k)
        starts = torch.arange(0, whole, window, device=points.device)
        parts.append((places + starts[:, None, None]).flatten(-3, -2))
    if whole < flows:
        parts.append(_within_windows(points[..., whole:, :], k) + whole)
    return torch.cat(parts, -2)


def _within_windows(points: Tensor, k: int) -> Tensor:
    size = points.shape[-2]
    own = torch.arange(size, dtype=torch.int32, device=points.device)
    halves = points.square().sum(-1, keepdim=True) / 2
    ones = torch.ones_like(halves)
    distances = torch.cat([points, halves, ones], -1) @ torch.cat([-points, ones, halves], -1).mT
    # Floats that are not negative sort as their bits do. With each flow's place in the lowest bits, one
    # vectorised minimum finds a neighbour, several times faster than `topk`. Distances count to 1 part in 8,000.
    keys = distances.view(torch.int32).bitwise_and_(_TAKEN - _PLACE).bitwise_or_(own)
    found = [own.long().expand(keys.shape[:-1]).unsqueeze(-1)]
    for _ in range(min(k, size - 1)):
        keys.scatter_(-1, found[-1], _TAKEN)
        found.append((keys.amin(-1, keepdim=True) & _PLACE).long())
    return torch.cat(found + found[:1] * (k + 1 - len(found)), -1)


def isolate(neighbours: Tensor, alone: Tensor) -> Tensor:
    """Leave the flows marked in `alone` [..., flows] with no neighbour but themselves."""
    return torch.where(alone.unsqueeze(-1), neighbours[..., :1], neighbours)


def edge_index(neighbours: Tensor) -> Tensor:
    """The same graph as PyTorch Geometric holds it: [2, edges], each edge running from a neighbour to its flow."""
    return torch.stack([neighbours.flatten(), neighbours[:, :1].expand_as(neighbours).flatten()])
