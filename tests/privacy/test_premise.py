"""One flow moves the clipped sum by at most the clipping norm: the fact that ε rests on."""

import io

import numpy as np
import pytest
import torch

from fedids.detector import Blueprint, Detector
from fedids.devices import choose_device
from fedids.flows.reading import Reading
from fedids.flows.schemas import CIC
from fedids.models import MODELS
from fedids.privacy.clipping import clipped_sum
from fedids.privacy.dp_sgd import CLIPPING_NORM, gradient_sum
from fedids.progress import Bars
from fedids.settings import Architecture, RunSettings
from fedids_client.holdings import private_holdings
from fedids_sim.dataset import load_dataset
from fedids_sim.settings import SimulationSettings
from fedids_sim.synthetic import synthetic_flows, write_synthetic

PRIVATE_MODELS = [name for name, model in MODELS.items() if model.private]


def private_detector(model):
    architecture = RunSettings(model=model, epsilon=1).part(Architecture)
    return Detector(Blueprint(schema_name="cic", classes=CIC.classes, architecture=architecture))


@pytest.mark.parametrize("norm", [0.1, 12, 1e6])
@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_the_fast_sum_equals_a_plain_loop(model, norm):
    detector, flows = private_detector(model), synthetic_flows(24, Reading())
    code, labels = detector.encoder(torch.from_numpy(flows.values)), torch.from_numpy(flows.labels).long()
    expected = 0
    for row in range(len(flows)):
        loss = torch.nn.functional.cross_entropy(detector.network(code[[row]], None), labels[[row]])
        gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(detector.parameters()))])
        expected = expected + gradient * min(1, norm / gradient.norm())
    assert (clipped_sum(detector.network, code, labels, norm=norm) - expected).norm() < 1e-3 * expected.norm()


def at_a_real_site(path):
    return [private_holdings([path], Reading(), b"key")[0]]


def in_a_simulation(path):
    dataset = load_dataset(SimulationSettings(data=path), Reading(), Bars())
    return dataset.divide("dirichlet:2", 2, seed=0, private=True).sites.values()


@pytest.mark.parametrize("holdings", [at_a_real_site, in_a_simulation])
@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_from_the_file_onward_one_flow_moves_the_sum_by_at_most_the_norm(tmp_path, model, holdings):
    detector, text = private_detector(model), io.BytesIO()
    write_synthetic(text, 150, seed=0)
    header, *lines = text.getvalue().splitlines(keepends=True)

    def sums(rows):
        (tmp_path / "flows.csv").write_bytes(b"".join([header, *rows]))
        return torch.cat([gradient_sum(detector, flows) for flows in holdings(tmp_path / "flows.csv")])

    relabelled = lines[9].rpartition(b",")[0] + b",Heartbleed\n"
    extreme = b",".join([*lines[0].split(b",")[:6], *[b"3e38", b"Infinity", b"-1", b"NaN"] * 19, b"Bot\n"])
    added = [[line, *lines] for line in (lines[40], relabelled, extreme)]
    neighbours, whole = [lines[:n] + lines[n + 1 :] for n in range(0, 150, 25)] + added, sums(lines)
    moves = [float((sums(rows) - whole).norm()) for rows in neighbours]
    assert 0.9 * CLIPPING_NORM < max(moves) <= CLIPPING_NORM * (1 + 1e-4)


@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_it_holds_at_any_weights_that_a_coordinator_sends(model):
    detector, flows = private_detector(model), synthetic_flows(12, Reading())
    random = torch.Generator().manual_seed(0)
    for spread in (0, 3, 10, 20, 37) * 3:
        for parameter in detector.parameters():
            scale = 10 ** (spread * (2 * torch.rand((), generator=random) - 1))
            parameter.data = torch.randn(parameter.shape, generator=random) * scale
        assert gradient_sum(detector, flows).isfinite().all()
        assert all(gradient_sum(detector, flows.take([row])).norm() <= CLIPPING_NORM * (1 + 1e-4) for row in (0, 5))


@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_weights_that_magnify_rounding_do_not_let_one_flow_move_the_others(model):
    choose_device("cpu")
    detector, flows = private_detector(model), synthetic_flows(520, Reading())
    last = detector.network.classify
    last.weight.data[:] = torch.randn(last.in_features, generator=torch.Generator().manual_seed(0)) * 1e7
    last.weight.data[1::2] = last.weight.data[1::2].nextafter(torch.tensor(torch.inf))
    for size in (3, 7, 31, 255, 513):
        with_it, without = (gradient_sum(detector, flows.take(np.arange(first, size))) for first in (0, 1))
        assert (with_it - without).norm() <= CLIPPING_NORM * (1 + 1e-3)


def test_an_empty_sample_gives_zeros():
    assert not gradient_sum(private_detector("gat"), synthetic_flows(1, Reading()).take([])).any()
