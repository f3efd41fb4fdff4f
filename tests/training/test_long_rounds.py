"""Fewer and longer rounds, and what they put on the wire."""

import pytest
import torch
from flwr.app import Message

from fedids.federation.flower.identity import start_local_run
from fedids.federation.flower.wire import pull_response
from fedids.federation.messages import TRAIN, Receipt, TrainRequest, pack, pack_update, read_state, read_update
from fedids.flows.options import ReadOptions
from fedids.flows.schemas import CIC
from fedids.models.starter import starter_detector
from fedids.privacy.masking import masked_length
from fedids.tasks.flows import FlowTask
from fedids.training.optimiser import State, learning_rates, with_momentum
from fedids.training.settings import RunSettings
from fedids_client.site import Site
from fedids_server.start import first_detector
from fedids_sim.experiment import _for_one_site, _variants
from fedids_sim.settings import SimulationSettings
from fedids_sim.synthetic import synthetic_flows
from privacy.asking import plan, start_of


def as_message(content):
    start_local_run()
    return Message(content, 2, TRAIN)


@pytest.mark.parametrize(
    ("given", "rounds", "steps", "momentum"),
    [
        ({}, 50, 48, 5 / 6),
        ({"rounds": "10"}, 10, 48, 5 / 6),
        ({"rounds": 100}, 100, 24, 2 / 3),
        ({"rounds": 200}, 200, 8, 0),
        ({"local_steps": 8}, 200, 8, 0),
        ({"strategy": "median"}, 200, 8, 0),
        ({"model": "cnn-bilstm"}, 150, 8, 0),
        ({"schema": "own", "label": "attack"}, 400, 8, 0),
        ({"schema": "behaviour"}, 100, 8, 0),
        ({"epsilon": 3}, 100, 4, 0),
        ({"epsilon": 3, "rounds": 200}, 200, 2, 0),
    ],
    ids=str,
)
def test_the_defaults_follow_the_rounds_that_are_asked_for(given, rounds, steps, momentum):
    settings = RunSettings(**given)
    assert (settings.rounds, settings.local_steps, settings.server_momentum) == pytest.approx((rounds, steps, momentum))


@pytest.mark.parametrize("given", [{}, {"epsilon": 3}], ids=str)
def test_a_run_that_finds_its_flows_in_behaviour_has_the_starters_shape(given):
    settings = RunSettings(**given).in_schema("behaviour")
    assert first_detector(settings, "behaviour", ("benign", "attack"), None).spec.architecture == (
        starter_detector().spec.architecture
    )


def test_a_default_run_moves_few_megabytes_a_site_masked_or_not():
    settings = RunSettings()
    weights = first_detector(settings, "cic", CIC.classes, None).weights()
    start = State(weights, torch.zeros(2, len(weights)))
    sent = len(pull_response(as_message(pack(TrainRequest(plan=plan(), round=1, batch=32), start))))
    reply = len(pull_response(as_message(pack_update(Receipt(), start, start))))
    assert settings.rounds * (sent + reply) < 20e6
    assert settings.rounds * (sent + 8 * masked_length(start)) < 31e6


@pytest.mark.parametrize("size", [0, 1e-6, 1, 1e6])
def test_a_state_and_an_update_of_any_size_arrive_nearly_as_they_left(size):
    torch.manual_seed(0)
    start = State(torch.randn(999) * size, torch.rand(2, 999) * size**2)
    update = State(start.weights + torch.randn(999) * size, start.moments * 2)
    down = read_state(as_message(pack(state=start)), 999, moments=True)
    up = read_update(as_message(pack_update(Receipt(), update, start)), start)
    assert down.weights.equal(start.weights)
    torch.testing.assert_close(up.weights, update.weights, rtol=0, atol=1e-4 * size)
    torch.testing.assert_close((down.moments, up.moments), (start.moments, update.moments), rtol=2**-8, atol=0)


def test_the_coordinators_momentum_is_nesterovs():
    torch.manual_seed(0)
    state, weights = State(torch.zeros(5)), torch.zeros(5)
    optimiser = torch.optim.SGD([weights], lr=1, momentum=0.8, nesterov=True)
    for change in torch.randn(6, 5):
        state, weights.grad = with_momentum(state, State(state.weights + change), 0.8), -change
        optimiser.step()
    torch.testing.assert_close(state.weights, weights)


def test_a_small_site_goes_as_far_in_a_third_of_the_steps():
    class Downhill(FlowTask):
        def loss(self, model, batch):
            sizes.append(len(batch[0]))
            return sum(parameter.sum() for parameter in model.parameters())

    sizes, each = [], plan(model="mlp", width=8, weight_decay=0)
    site, start = Site("a", Downhill(synthetic_flows(100, ReadOptions())), torch.device("cpu")), start_of(each)
    small, large = (site.train(TrainRequest(plan=each, round=1, batch=batch), start) for batch in (32, 33))
    assert sizes == [32] * 16 + [33] * 48
    for update in (small, large):
        torch.testing.assert_close(update.weights, start.weights - sum(learning_rates(each.training, 1)))
    torch.testing.assert_close(small.moments, large.moments)


@pytest.mark.parametrize("strategy", ["synced-adam", "fedavg", "synced-adam,fedavg", "fedprox,synced-adam"])
@pytest.mark.parametrize("rounds", [{}, {"rounds": 20}], ids=str)
def test_all_runs_of_a_comparison_take_the_same_steps(strategy, rounds):
    settings = SimulationSettings(data="flows.csv", strategy=strategy, **rounds)
    runs = [settings, _for_one_site(settings), *_variants(settings).values()]
    assert len({(run.rounds, run.local_steps, run.learning_rate, run.width) for run in runs}) == 1
