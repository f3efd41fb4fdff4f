"""k-nearest-neighbour graphs, built inside windows of consecutive flows.

A window needs one matrix product, so the work is linear in the number of flows and a stream needs no index.
A graph is a table of neighbours [flows, 1 + k]: each row holds the flow itself, then its neighbours, nearest first.

A neighbour beyond a radius is left out. How far away the nearest flows lie tells a model which site's mix of
classes it is looking at, and a model that learns that shortcut fails on any other mix.
"""

import math

import torch
from torch import Tensor

_PLACE_BITS = 10
_PLACE = (1 << _PLACE_BITS) - 1
_TAKEN = torch.iinfo(torch.int32).max


def nearest_neighbours(
    points: Tensor, k: int, window: int, radius: float = math.inf, wanted: Tensor | None = None
) -> Tensor:
    """The graph of points [flows, dimensions], as [flows, 1 + k]. `window` is at most 1,024.

    Where a flow has fewer than k neighbours within `radius`, the places left over hold the flow itself.
    If only some flows are `wanted`, the rest get no neighbours, and may still be those of others.
    """
    whole, parts = len(points) - len(points) % window, []
    for start, stop, size in ((0, whole, window), (whole, len(points), len(points) - whole)):
        if start < stop:
            asking = None if wanted is None else wanted[start:stop].view(-1, size)
            places = _within_windows(points[start:stop].unflatten(0, (-1, size)), k, radius, asking)
            parts.append((places + torch.arange(start, stop, size, device=points.device)[:, None, None]).flatten(0, 1))
    return torch.cat(parts)


def no_neighbours(flows: int, k: int, device: torch.device) -> Tensor:
    return torch.arange(flows, device=device)[:, None].expand(-1, 1 + k)


def _within_windows(points: Tensor, k: int, radius: float, wanted: Tensor | None) -> Tensor:
    windows, size, _ = points.shape
    alone = no_neighbours(size, k, points.device).expand(windows, -1, -1)
    if wanted is None:
        return _nearest(points, alone[..., :1], k, radius)
    is_wanted, places = wanted.float().unsqueeze(2).topk(max(1, int(wanted.sum(1).max())), dim=1)
    found = torch.where(is_wanted > 0, _nearest(points, places, k, radius), places)
    return alone.scatter(1, places.expand_as(found), found)


def _nearest(points: Tensor, places: Tensor, k: int, radius: float) -> Tensor:
    """Rows of the graph, for the flows at some places [windows, flows, 1] of each window."""
    size = points.shape[1]
    halves = points.square().sum(-1, keepdim=True) / 2
    ones = torch.ones_like(halves)
    others = torch.cat([points, ones, halves], -1)
    asking = torch.cat(
        [-points.gather(1, places.expand(-1, -1, points.shape[2])), halves.gather(1, places), ones.gather(1, places)],
        -1,
    )
    half_squares = asking @ others.mT
    # Floats that are not negative sort as their bits do. With each flow's place in the lowest bits, one
    # vectorised minimum finds a neighbour, several times faster than `topk`. Distances count to 1 part in 8,000.
    every_place = torch.arange(size, dtype=torch.int32, device=points.device)
    keys = half_squares.view(torch.int32).bitwise_and_(_TAKEN - _PLACE).bitwise_or_(every_place)
    farthest = torch.tensor(radius**2 / 2, device=points.device).view(torch.int32)
    found = [places]
    for _ in range(min(k, size - 1)):
        keys.scatter_(-1, found[-1], _TAKEN)
        nearest = keys.amin(-1, keepdim=True)
        if not (within := nearest <= farthest).any():
            break
        found.append(torch.where(within, nearest & _PLACE, places))
    return torch.cat(found + [places] * (k + 1 - len(found)), -1)


def linked_part(neighbours: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The flows that have a neighbour; those together with their neighbours; and the former's rows of the graph,
    as indices into the latter."""
    if not neighbours.stride(1):  # as from `no_neighbours`
        return neighbours[:0, 0], neighbours[:0, 0], neighbours[:0]
    rows = (neighbours != neighbours[:, :1]).any(1).nonzero()[:, 0]
    graph = neighbours.index_select(0, rows)
    present = neighbours.new_zeros(len(neighbours)).index_fill_(0, graph.flatten(), 1)
    return rows, present.nonzero()[:, 0], present.cumsum(0).take(graph) - 1


def edge_index(neighbours: Tensor) -> Tensor:
    """The same graph as PyTorch Geometric holds it: [2, edges], each edge running from a neighbour to its flow."""
    return torch.stack([neighbours.flatten(), neighbours[:, :1].expand_as(neighbours).flatten()])
