"""Whole simulated federations, in this process."""

import gc
from collections import defaultdict

import numpy as np
import pytest
import torch
from flwr.app import Array

from fedids.base.errors import UserError
from fedids.base.files import write_atomically
from fedids.base.progress import Bars
from fedids.federation.messages import Receipt
from fedids.federation.shares import shares
from fedids.training.optimiser import LONGEST_STEP, State, learning_rates
from fedids_client.site import Site
from fedids_server import defences
from fedids_server import update_buffer as buffer
from fedids_sim import grid
from fedids_sim.experiment import run_experiment
from fedids_sim.settings import SimulationSettings

SMALL = {"synthetic_flows": 4000, "rounds": 25, "sites": 3, "model": "mlp", "width": 48, "binary": False}
ALWAYS_BENIGN = 0.62


def simulate(**settings):
    return run_experiment(SimulationSettings(**SMALL | settings), Bars(), compare=False)


def federated(**settings):
    return simulate(**settings).results["runs"]["federated"]


@pytest.mark.parametrize(("model", "binary"), [("gat", True), ("cnn-bilstm", False)])
def test_the_other_models_learn(model, binary):
    run = federated(model=model, binary=binary, sites=2, rounds=30)
    assert run["accuracy"] > ALWAYS_BENIGN + 0.08
    assert len(run["per_class"]) == (2 if binary else 13)


def test_the_learning_curve_has_the_first_round_and_the_last():
    assert [point["round"] for point in federated()["curve"]][::20] == [1, 25]


def test_an_update_without_noise_is_not_used_in_a_private_run(monkeypatch):
    honestly = Site.receipt
    monkeypatch.setattr(Site, "receipt", lambda site: Receipt() if site.name == "site-2" else honestly(site))
    results = simulate(epsilon=3, rounds=2).results
    assert results["runs"]["federated"]["dropped_updates"] == {
        "site-2": {"an update without noise, in a private run": 2}
    }
    assert [site["name"] for site in results["privacy"]["sites"]] == ["site-1", "site-3"]


def test_sites_with_only_benign_traffic_take_part():
    results = simulate(split="by-attack", sites=14, rounds=3).results
    assert sum(site["flows"] == site["classes"]["benign"] for site in results["sites"]) == 2
    assert results["runs"]["federated"]["dropped_updates"] == {}


@pytest.mark.parametrize("masked", [False, True])
def test_a_share_of_the_sites_trains_in_each_round(masked, monkeypatch):
    rounds, train = defaultdict(list), Site.train

    def noting(site, request, start):
        rounds[request.round].append(site.name)
        return train(site, request, start)

    monkeypatch.setattr(Site, "train", noting)
    run = federated(sites=15, participation=0.2, secure_aggregation=masked, split="iid")
    assert [len(set(names)) for names in rounds.values()] == [4 if masked else 3] * 25
    assert len({name for names in rounds.values() for name in names}) >= 14
    assert run["accuracy"] > ALWAYS_BENIGN + 0.08


def test_honest_masked_rounds_are_used_when_steps_are_as_short_as_the_masks_rounding(monkeypatch, caplog):
    def longest_steps(site, request, start):
        reach = LONGEST_STEP * sum(learning_rates(request.plan.training, request.round))
        return State(start.weights + reach, start.moments)

    monkeypatch.setattr(Site, "train", longest_steps)
    short = {"rounds": 10, "local_steps": 1, "learning_rate": 1e-7, "synthetic_flows": 600}
    simulate(**short, split="iid", sites=4, secure_aggregation=True)
    assert "abandoned" not in caplog.text


def test_a_round_whose_drawn_sites_all_fail_asks_the_others():
    run = federated(sites=10, hostile=9, participation=0.1, split="iid")
    assert len(run["dropped_updates"]) == 9
    assert run["accuracy"] > ALWAYS_BENIGN


def test_sites_that_sit_rounds_out_spend_less_privacy():
    privacy = simulate(sites=6, participation=0.5, epsilon=3, rounds=10, split="iid").results["privacy"]
    assert sum(site["steps"] for site in privacy["sites"]) == 10 * 3 * 2
    assert privacy["epsilon"] == max(site["epsilon"] for site in privacy["sites"]) < 3


def arrays():
    """Listing all objects would take hold of tuples that another thread is still building."""
    return sum(type(each) is Array for each in gc.get_referrers(Array))


def test_memory_holds_no_update_for_each_site(monkeypatch):
    def run():
        return simulate(sites=40, rounds=1, split="iid").model.to_bytes()

    def counting(*arguments):
        held.append(arrays())
        return as_change(*arguments)

    in_memory, held, as_change = run(), [], defences.as_change
    monkeypatch.setattr(grid, "cores", lambda: 1)
    monkeypatch.setattr(buffer, "IN_MEMORY", 1)
    monkeypatch.setattr(defences, "as_change", counting)
    gc.collect()
    before = arrays()
    assert run() == in_memory
    assert 0 < max(held) - before < 20, "of the 80 arrays that the sites send"


def test_a_seed_gives_one_result():
    first, again, other = (simulate(model="gat", rounds=3, seed=seed).model.to_bytes() for seed in (1, 1, 2))
    assert first == again != other


def test_messages_are_freed_without_the_garbage_collector():
    gc.collect()
    gc.disable()
    try:
        before = arrays()
        simulate(rounds=3)
        assert arrays() == before
    finally:
        gc.enable()


def test_several_seeds_give_the_mean():
    each = [federated(rounds=3, seed=seed)["accuracy"] for seed in (4, 5)]
    assert federated(rounds=3, seed=4, seeds=2)["accuracy"] == pytest.approx(np.mean(each))


def test_a_hostile_site_is_named_and_does_no_harm():
    run = federated(split="iid", sites=5, hostile=1)
    assert run["dropped_updates"].keys() == {"site-5"}
    assert run["accuracy"] > ALWAYS_BENIGN + 0.1


def test_init_continues_from_an_earlier_model(tmp_path):
    earlier = simulate()
    write_atomically(tmp_path / "model", earlier.model.to_bytes())
    continued = federated(init=tmp_path / "model", rounds=1, learning_rate=1e-6)
    assert continued["accuracy"] == pytest.approx(earlier.results["runs"]["federated"]["accuracy"], abs=0.005)
    with pytest.raises(UserError, match="has model mlp, not gat"):
        simulate(init=tmp_path / "model", model="gat")
    with pytest.raises(UserError, match="is not private"):
        simulate(init=tmp_path / "model", epsilon=3)


@pytest.mark.parametrize("seed", range(10))
def test_no_site_of_three_or_more_holds_over_half(seed):
    random = np.random.default_rng(seed)
    weights = shares((10 ** random.uniform(0, 12, 3 + seed)).astype(int).tolist())
    assert sum(weights) == pytest.approx(1)
    assert max(weights) <= 0.5


def test_updates_and_moments_are_cut_to_a_multiple_of_the_median():
    start = State(torch.full((4,), 7.0))
    updates = [State(start.weights + size, torch.full((2, 4), size)) for size in (1.0, 2.0, 1e6)]
    first, _, hostile = defences.bound([defences.as_change(update, start) for update in updates], start)
    assert (first.weights[0], first.moments[1, 0]) == (8, 1)
    assert [float(hostile.weights[0]), *hostile.moments[:, 0].tolist()] == pytest.approx([7 + 6, 6, 18])


def test_the_default_model_on_the_cic_sample_under_heavy_skew(real_data):
    settings = SimulationSettings(data=real_data / "cic-ids2017/sample.csv.gz", split="by-attack")
    assert run_experiment(settings, Bars(), compare=False).results["runs"]["federated"]["accuracy"] >= 0.9965
