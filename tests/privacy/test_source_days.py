"""Real sites in `behaviour`, and what their ledgers and models say of a source's day."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from deployment.federation import Federation
from fedids.base.errors import UserError
from fedids.base.progress import Bars
from fedids.federation.messages import ErrorCode, Offer, Receipt, read_body, read_update
from fedids.flows.behaviour.schema import BEHAVIOUR, COLUMNS
from fedids.flows.io.reader import read_flows, stream_flows
from fedids.flows.options import ReadOptions
from fedids.flows.schemas import BASIC, CIC
from fedids.models.model_file import STARTER, load_model
from fedids.models.privacy_statement import PrivacyStatement
from fedids.privacy.dp_sgd import keeps_flows_apart
from fedids.privacy.terms import Noising
from fedids.training.settings import RunSettings
from fedids_client.folder import SiteFolder
from fedids_client.privacy import own_weight
from fedids_server.start import earlier_model
from fedids_server.survey import choose_offer
from fedids_sim.experiment import prepare, run_experiment
from fedids_sim.settings import SimulationSettings
from privacy.asking import Asked, in_behaviour, plan, start_of
from privacy.logs import host_day, network, unlabelled, write_log


def site_with(folder, flows, name="a", **settings):
    log = write_log(folder / f"{name}.log", flows)
    return SiteFolder.create(folder / name, None, [log], **{"name": name, "epsilon_limit": None} | settings)


PRIVATE, PRIVATE_BASIC = in_behaviour(epsilon=3), plan(BASIC.classes, "basic", epsilon=3)


def test_a_site_keeps_repeats_holds_out_its_last_flows_and_still_serves_basic(tmp_path):
    flows = network(days=(0,)) + list(host_day("10.0.7.7", 0, label="scan"))
    for flow in flows[-12:-1]:
        flow["label"] = "ignore"
    asked = Asked(site_with(tmp_path, flows))
    assert asked.site.offer() == Offer(schema_name="behaviour", classes=BEHAVIOUR.classes, basic_classes=BASIC.classes)
    asked.hello(in_behaviour())
    trained_on, held_out = asked.site.task.flows, asked.site.held_out
    assert len(trained_on) + len(held_out) == len(flows) - 11
    assert trained_on.events["start"].max() < held_out.events["start"].min()
    after_ignored = np.concatenate(
        [each.values[abs(each.events["start"] - flows[-1]["ts"]) < 1e-6] for each in (trained_on, held_out)]
    )
    assert after_ignored[:, COLUMNS["source_flows_day"]] == pytest.approx([12], abs=0.01)

    pinned = Asked(site_with(tmp_path, flows, "b", reading={"schema": "basic"}))
    sizes = {each.join_reply(plan(BASIC.classes, "basic")).size for each in (asked, pinned)}
    assert len(sizes) == 1 and sizes.pop() < 0.85 * (len(flows) - 3 * 60)
    assert np.array_equal(asked.site.task.flows.values, pinned.site.task.flows.values)
    assert pinned.hello(in_behaviour()).error.code == ErrorCode.WRONG_SCHEMA


def test_a_private_model_trains_on_the_values_that_detection_gives_it(tmp_path):
    """Long flows end out of turn, and a log may have the newest first."""
    flows = [flow | {"duration": 3000 * (n % 3 == 0)} for n, flow in enumerate(network())]
    log, reading = write_log(tmp_path / "conn.log", flows), ReadOptions(schema="behaviour", daily_history=True)
    (detected,) = stream_flows([log], reading, on_bad_row=pytest.fail)
    assert np.array_equal(read_flows([log], reading, purpose="train").values, detected.values)
    in_order = read_flows([write_log(log, network(hosts=1))], reading, purpose="train").values
    log.write_text("".join(reversed(log.read_text().splitlines(keepends=True))))
    assert np.array_equal(read_flows([log], reading, purpose="train").values[::-1], in_order)


def test_a_site_without_labels_is_told_the_way_and_teaches_no_scan_as_normal(tmp_path):
    with pytest.raises(UserError, match=r"no label: pass --assume-benign .* generated"):
        site_with(tmp_path, unlabelled(network()))
    asked = Asked(site_with(tmp_path, unlabelled(network()), reading={"assume_benign": True}))
    assert asked.train(in_behaviour(local_steps=1)).has_content()
    failed = asked.site.task.flows.values[:, COLUMNS["failed"]]
    assert failed.sum() < 0.3 * 8 * 60 and (failed == 0).sum() > 250


def test_neither_a_flow_without_an_address_nor_a_busy_host_shows_in_what_a_private_site_says(tmp_path):
    odd = [*host_day("10.0.7.7", 0, label="scan", flows=3000), network()[0] | {"id.resp_h": ""}]
    sites = [
        Asked(site_with(tmp_path, flows, name, epsilon_limit=8))
        for name, flows in (("a", network()), ("b", network() + odd))
    ]
    assert sites[0].site.offer() == sites[1].site.offer()
    assert sites[0].join_reply(PRIVATE) == sites[1].join_reply(PRIVATE)
    assert sites[0].join_reply(PRIVATE).size == 100


@pytest.mark.parametrize("limit", [3, None])
def test_a_private_plan_needs_a_daily_history(tmp_path, limit):
    endless = PRIVATE.model_copy(update={"spec": PRIVATE.spec.model_copy(update={"daily_history": False})})
    asked = Asked(site_with(tmp_path, network(), epsilon_limit=limit))
    assert asked.train(endless).error.code == ErrorCode.NOT_PRIVATE


def test_a_site_adds_the_noise_that_it_claims_and_little_of_it_when_its_hosts_are_few(tmp_path):
    asked, each = Asked(site_with(tmp_path, network())), in_behaviour(epsilon=1, local_steps=1)
    replies, size = [asked.train(each) for _ in range(2)], len(start_of(each).weights)
    first, second = (read_update(reply, start_of(each)).moments[0] / 0.1 for reply in replies)
    spending = read_body(replies[0], Receipt).spending
    weight = own_weight(Noising(spending.noise_multiplier, spending.sample_rate), 100, size)
    noise = float((first - second).std()) / 2**0.5 * spending.sample_rate * 100
    assert noise == pytest.approx(weight * spending.noise_multiplier, rel=0.03)
    assert spending.unit == "source-day" and weight < 0.01 < 0.9 < own_weight(Noising(2, 0.05), 100_000, size)


def test_a_source_day_stays_charged_however_its_log_grows_or_is_cut(tmp_path):
    flows = network()
    first = site_with(tmp_path, flows[::2], epsilon_limit=3)
    assert Asked(first).train(PRIVATE).has_content()
    assert json.loads((first.path / "ledger.json").read_text())["charges"][0]["unit"] == "source-day"
    spent = first.open_ledger().summary()
    later = site_with(tmp_path, flows[1::2] + network(days=(2,)), "b", epsilon_limit=3).open_ledger().summary()
    assert later == spent | {"flows": 60, "unspent_flows": 20} and spent["epsilon_spent"] > 0


def test_a_coordinator_cannot_choose_the_weaker_unit_for_a_new_site(tmp_path):
    asked = Asked(site_with(tmp_path, network(), epsilon_limit=8))
    assert asked.site.offer() == Offer(schema_name="behaviour", classes=PRIVATE.spec.classes)
    assert asked.hello(PRIVATE_BASIC).error.code == ErrorCode.OTHER_UNIT


@pytest.mark.parametrize(
    ("first", "then", "pinned"),
    [(PRIVATE, PRIVATE_BASIC, False), (PRIVATE, PRIVATE_BASIC, True), (PRIVATE_BASIC, PRIVATE, True)],
)
def test_flows_that_were_charged_in_one_unit_are_barred_in_the_other(tmp_path, first, then, pinned):
    reading = {"schema": first.spec.schema_name} if pinned else {}
    assert Asked(site_with(tmp_path, network(), epsilon_limit=8, reading=reading)).train(first).has_content()
    again = Asked(site_with(tmp_path, network(), "b", epsilon_limit=8))
    assert again.train(then).error.code == ErrorCode.OTHER_UNIT
    assert f"--schema {first.spec.schema_name}" in str(again.site.trouble)
    assert again.site.offer() == Offer(schema_name=first.spec.schema_name, classes=first.spec.classes)

    consent = {"schema": "basic"} if then is PRIVATE_BASIC else {}
    grown = Asked(site_with(tmp_path, network(days=range(6)), "c", epsilon_limit=8, reading=consent))
    assert grown.train(then).has_content()
    new = Asked(site_with(tmp_path, network(days=range(2, 6)), "d"))
    new.hello(then)
    assert set(map(bytes, grown.site.task.flows.values)) <= set(map(bytes, new.site.task.flows.values))


def test_a_ledger_that_was_put_back_catches_up_in_the_unit_that_was_sent(tmp_path):
    folder = site_with(tmp_path, network(), epsilon_limit=3)
    spending = {"epsilon": 1, "delta": 1e-6, "noise_multiplier": 2, "sample_rate": 0.05, "steps": 9}
    body = json.dumps({"spending": spending | {"unit": "source-day"}})
    folder.sent_log.write_text(json.dumps({"run": "1", "values": {"body": {"json": body}}}) + "\n")
    ledger = folder.open_ledger()
    assert ledger.was_old and ledger.costs("source-day").min() > 0 and ledger.is_barred("flow")


@pytest.mark.parametrize(
    ("kinds", "quorum", "chosen"),
    [
        ("sensor sensor", 2, "behaviour"),
        ("sensor sensor plain", 2, "basic"),
        ("sensor pinned", 2, "behaviour"),
        ("cic cic sensor", 2, "cic"),
        ("cic cic sensor", 3, "basic"),
    ],
)
def test_the_coordinator_chooses_a_schema_that_its_sites_can_give(kinds, quorum, chosen):
    offers = {
        "sensor": Offer(schema_name="behaviour", classes=BEHAVIOUR.classes, basic_classes=BASIC.classes),
        "pinned": Offer(schema_name="behaviour", classes=BEHAVIOUR.classes),
        "plain": Offer(schema_name="basic", classes=BASIC.classes),
        "cic": Offer(schema_name="cic", classes=CIC.classes, basic_classes=BASIC.classes),
    }
    assert choose_offer({str(n): offers[kind] for n, kind in enumerate(kinds.split())}, quorum).schema_name == chosen


@pytest.mark.parametrize("model", ["gat", "cnn-bilstm", "mlp"])
def test_the_networks_keep_flows_apart_without_anchors(model):
    spec = in_behaviour(epsilon=3, model=model).spec
    assert spec.daily_history and not spec.architecture.anchors and keeps_flows_apart(spec)


def test_a_private_run_starts_from_the_starter_and_adds_up_only_in_its_own_unit(tmp_path):
    log, starter = write_log(tmp_path / "conn.log", network()), load_model(STARTER)

    def simulate(**given):
        settings = SimulationSettings(data=log, epsilon=1, rounds=2, sites=2, split="iid", **given)
        return run_experiment(settings, Bars(), compare=False)

    outcome = simulate()
    card = outcome.model.card
    assert torch.dist(outcome.model.detector.weights(), starter.detector.weights(), float("inf")) < 0.05
    assert (card.public, card.spec.daily_history, outcome.results["privacy"]["unit"]) == (False, True, "source-day")
    assert simulate(init=Path("starter")).model.card.privacy == card.privacy

    path = tmp_path / "model.safetensors"
    path.write_bytes(outcome.model.to_bytes())
    assert simulate(init=path).model.card.privacy.epsilon == pytest.approx(2 * card.privacy.epsilon)
    with pytest.raises(UserError, match="one source-day and this run's one flow"):
        earlier_model(RunSettings(init=path, epsilon=1, schema="basic"))
    by_flow = card.model_copy(update={"privacy": PrivacyStatement(epsilon=1, delta=1e-6)})
    path.write_bytes(replace(outcome.model, card=by_flow).to_bytes())
    with pytest.raises(UserError, match="use --init starter"):
        earlier_model(RunSettings(init=path, epsilon=1))


def test_a_real_private_run_of_a_labelled_site_and_an_unlabelled_one(tmp_path):
    with Federation(tmp_path) as federation:
        write_log(tmp_path / "a.csv", network())
        write_log(tmp_path / "b.csv", unlabelled(network(subnet=1)))
        limited = federation.add_site("a", epsilon_limit=8)
        federation.add_site("b", reading={"assume_benign": True})
        server = federation.start_server("--epsilon", 1, "--rounds", 2, "--out", tmp_path / "run")
        for process in (server, *map(federation.start_site, "ab")):
            process.ends()
    for folder in ("run", "a", "b"):
        card = load_model(tmp_path / folder / "model.safetensors").card
        assert (card.spec.daily_history, card.privacy.unit, len(card.privacy.sites)) == (True, "source-day", 2)
    assert limited.open_ledger().summary()["unit"] == "source-day"


def test_one_flow_that_was_charged_elsewhere_does_not_open_basic(tmp_path):
    first = site_with(tmp_path, network(), epsilon_limit=8, reading={"schema": "basic"})
    assert Asked(first).train(PRIVATE_BASIC).has_content()
    browsing = [flow for flow in network(days=(5,), subnet=3) if flow["label"] == "benign"]
    other = Asked(
        site_with(tmp_path, [*browsing, *host_day("10.3.0.99", 5, label="scan", flows=1)], "b", epsilon_limit=8)
    )
    assert other.hello(PRIVATE_BASIC).error.code == ErrorCode.OTHER_UNIT


def test_a_scan_on_one_network_leaves_out_nothing_of_its_namesake_on_another(tmp_path):
    def kept_of_the_second(added):
        logs = [
            write_log(tmp_path / name, unlabelled(flows)) for name, flows in (("a", network() + added), ("b", busy))
        ]
        settings = SimulationSettings(data=logs, split="by-network", epsilon=3, assume_benign=True)
        dataset = prepare(settings, Bars())[2]
        return dataset.whole_networks()["b"].values.tobytes()

    busy = [*network(days=(1,)), *host_day("10.0.0.2", 0, flows=60), *host_day("10.0.0.2", 0, label="scan", flows=15)]
    assert kept_of_the_second([]) == kept_of_the_second(list(host_day("10.0.0.2", 0, label="scan", flows=200)))
