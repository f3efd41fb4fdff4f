import pytest
import torch

from fedids.features.graphs import edge_index, nearest_neighbours
from fedids.models.gat import GraphAttention


@pytest.mark.parametrize("seed", range(20))
def test_neighbours_are_the_nearest_within_the_window_and_the_radius(seed):
    random = torch.Generator().manual_seed(seed)
    flows, window, k = (int(torch.randint(1, top, (), generator=random)) + 1 for top in (200, 70, 7))
    points, radius = torch.randn(flows, 5, generator=random), (1.5, float("inf"))[seed % 2]
    graph = nearest_neighbours(points, k, window, radius)
    assert graph.shape == (flows, 1 + k)
    for flow, (own, *found) in enumerate(graph.tolist()):
        start = flow - flow % window
        distance = {j: float((points[j] - points[flow]).norm()) for j in range(start, min(start + window, flows))}
        del distance[flow]
        others = [j for j in found if j != flow]
        assert own == flow
        assert len(set(others)) == len(others)
        nearest = sorted(d for d in distance.values() if d <= radius)[:k]
        assert [distance[j] for j in others] == pytest.approx(nearest, rel=1e-3)


def test_identical_flows_are_each_others_neighbours():
    graph = nearest_neighbours(torch.full((8, 77), 3.7), 5, 256, radius=0.26)
    assert all(len(set(row)) == 6 for row in graph.tolist())


@pytest.mark.parametrize("share", [0, 0.05, 0.5, 1])
def test_flows_that_are_not_wanted_get_no_neighbours_and_the_rest_get_their_own(share):
    random = torch.Generator().manual_seed(0)
    points, wanted = torch.randn(150, 4, generator=random), torch.rand(150, generator=random) < share
    whole, part = nearest_neighbours(points, 5, 32, 1.5), nearest_neighbours(points, 5, 32, 1.5, wanted)
    assert torch.equal(part, torch.where(wanted[:, None], whole, whole[:, :1]))


@pytest.mark.parametrize("alone", [0, 0.3, 0.95, 1])
@pytest.mark.parametrize(("flows", "width", "heads"), [(1, 8, 4), (4, 12, 1), (300, 96, 4)])
def test_the_fast_layer_equals_pygs_in_output_attention_and_gradients(flows, width, heads, alone):
    torch.manual_seed(flows)
    layer = GraphAttention(width, heads).double()
    torch.nn.init.normal_(layer.bias)
    hidden = torch.randn(flows, width, dtype=torch.float64, requires_grad=True)
    graph = nearest_neighbours(hidden.detach().float(), 5, 64)
    graph = torch.where(torch.rand(flows, 1) < alone, graph[:, :1], graph)
    ours = layer(hidden, graph)
    theirs, (_, attention) = layer.as_pyg()(hidden, edge_index(graph), return_attention_weights=True)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(layer.attention(hidden, graph).permute(2, 1, 0).flatten(0, 1), attention)
    inputs = [hidden, *layer.parameters()]
    gradients = (torch.autograd.grad(output.sin().sum(), inputs, materialize_grads=True) for output in (ours, theirs))
    torch.testing.assert_close(*gradients)
