"""The novelty score and the thresholds: what they promise, what sites send for them, and what a hostile one can do."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from fedids.calibration import tails
from fedids.calibration.answers import Respondent
from fedids.calibration.fitting import calibrate
from fedids.calibration.questions import CALIBRATE, FULL_SAY, MOST_FLOWS, Question
from fedids.detection.budgets import judge_within
from fedids.detection.verdicts import UNKNOWN, judge
from fedids.detector import Detector
from fedids.errors import UserError
from fedids.messages import Code, Refusal
from fedids.model_file import load_model
from fedids.novelty import Viewer
from fedids_client.site import Site
from fedids_server.calibrating import add_up, checked
from fedids_sim.federation import federate
from fedids_sim.grid import InProcessGrid
from fedids_sim.settings import SimulationSettings
from fedids_sim.synthetic import synthetic_flows


def strange(values):
    """The same flows on a network that is unlike the one trained on."""
    return values * np.where(np.arange(values.shape[1]) % 3 == 1, 20, 1).astype(np.float32)


@pytest.fixture(scope="module")
def benign(flows):
    return flows.take(np.flatnonzero(flows.labels == 0))


@pytest.mark.parametrize("budget", [0.001, 0.01, 0.1])
def test_a_threshold_keeps_its_budget_nine_times_in_ten_and_wastes_little(budget):
    generator, spent = torch.Generator().manual_seed(0), []
    for _ in range(100):
        tail = tails.count_above(torch.randn(20_000, generator=generator), tails.ODDS)
        spent.append(float(torch.special.ndtr(-torch.tensor(tails.threshold(tail, tails.ODDS, budget)))))
    assert np.quantile(spent, 0.85) <= budget < 2 * np.mean(spent)
    assert (
        tails.threshold(tails.count_above(torch.zeros(round(0.9 / budget) - 1), tails.ODDS), tails.ODDS, budget) is None
    )


@pytest.mark.parametrize("budget", [0.01, 0.05])
def test_budgets_hold_on_new_flows(model, flows, budget):
    normal = flows.labels == 0
    assert 0 < (judge_within(model, unknown=budget)(flows.values).classes[normal] == UNKNOWN).mean() <= 1.5 * budget
    assert 0 < (judge_within(model, false_positives=budget)(flows.values).classes[normal] > 0).mean() <= 1.5 * budget


def test_unknown_is_exactly_the_novel_flows_that_the_classifier_calls_benign(model, flows):
    within, own = judge_within(model, unknown=0.05), judge(model.detector, flows.values).classes
    with torch.no_grad():
        novelty = model.calibration.novelty(Viewer(model.detector)(torch.from_numpy(flows.values))[1]).numpy()
    expected = np.where((own == 0) & (novelty > within.thresholds.unknown), UNKNOWN, own)
    assert (within(flows.values).classes == expected).all()
    assert (judge_within(model, unknown=0)(flows.values).classes == own).all()
    assert (within(strange(flows.values)).classes != 0).mean() > 0.9


def test_typical_values_are_medians_and_commonest_codes(model, benign):
    found = calibrate(lambda *asked: Respondent(benign, benign).answer(*asked, model.detector), model.detector).typical
    ports, counts = np.unique(benign.values[:, 0], return_counts=True)
    assert found[0] == ports[counts.argmax()]
    plain = [n for n, feature in enumerate(benign.schema.features) if feature.kind != "code"]
    medians = np.quantile(np.nan_to_num(benign.values, posinf=0), 0.5, 0, method="inverted_cdf")
    np.testing.assert_allclose(found[plain], medians[plain], rtol=1e-3, atol=1e-5)


def test_a_site_says_nothing_of_a_few_flows_or_of_copies_of_one(model, benign):
    detector, question = model.detector, Question(topic="prototypes", prototypes=(2, 1))
    values = benign.values[:400].copy()
    values[:100] = strange(values[0:1])
    values[100:103] = strange(values[0:1]) * np.float32([[1.01], [1.02], [1.03]])
    codes = detector.encoder(torch.from_numpy(values))
    for nudge in range(5):
        given = {"code": torch.stack([codes[103:].mean(0), codes[0] + nudge / 1000]), "hidden": torch.zeros(1, 96)}
        answer = Respondent(replace(benign.take(np.arange(400)), values=values), benign).answer(
            question, given, detector
        )
        assert answer["code.say"].tolist() == [FULL_SAY, 0] and not answer["code.pull"][1].any()
    small = Respondent(benign.take(np.arange(20)), benign).answer(question, given, detector)
    assert not any(part.any() for part in small.values())


def test_no_prototype_is_a_flow(model, flows):
    codes = model.detector.encoder(torch.from_numpy(synthetic_flows(20_000, model.card.blueprint.reading()).values))
    assert torch.cdist(model.calibration.novelty.prototypes["code"], codes).min() > 1


def test_masked_answers_add_up_and_a_site_that_declines_is_left_out(model, benign, monkeypatch):
    holdings = {name: benign.take(np.arange(n, 1500, 3)) for n, name in enumerate("abc")}
    honestly, sent, ask = Site.respondent, [], InProcessGrid.pull_messages

    def respondent(site):
        if site.name == "c":
            raise Refusal(Code.STATISTICS_NOT_SHARED)
        return honestly(site)

    def pull(grid, ids):
        replies = ask(grid, ids)
        sent.extend(reply for reply in replies if reply.metadata.message_type == CALIBRATE and reply.has_content())
        return replies

    monkeypatch.setattr(Site, "respondent", respondent)
    monkeypatch.setattr(InProcessGrid, "pull_messages", pull)
    found, held_out = [], benign.take(np.arange(1500, 3000))
    for masked in (False, True):
        sent.clear()
        settings = SimulationSettings(rounds=1, secure_aggregation=masked)
        with ThreadPoolExecutor(1) as pool:
            detector = Detector(model.card.blueprint)
            found.append(federate(detector, holdings, held_out, settings, pool, lambda _: None, calibrate=True)[1])
        arrays = {name for reply in sent for record in reply.content.array_records.values() for name in record}
        assert arrays == {"masked" if masked else "weights"}
    plain, hidden = found
    assert hidden.benign_flows == plain.benign_flows == 1000 and torch.equal(hidden.typical, plain.typical)
    torch.testing.assert_close(hidden.novelty.scales, plain.novelty.scales, rtol=0.3, atol=0)


HOSTILE = {
    "honest": lambda name, part: part,
    "far away": lambda name, part: part + 1e6 if name.endswith(("pull", "spread", "distances")) else part,
    "backwards": lambda name, part: -100 * part if name.endswith("pull") else part,
    "all novel": lambda name, part: torch.full_like(part, MOST_FLOWS) if name.endswith("tail") else part,
    "none novel": lambda name, part: MOST_FLOWS * (torch.arange(len(part)) == 0.0) if name.endswith("tail") else part,
}


@pytest.mark.parametrize("hostility", HOSTILE)
def test_one_hostile_site_does_not_ruin_the_score(model, benign, hostility):
    sites = [
        Respondent(benign.take(np.arange(n, 2000, 4)), benign.take(np.arange(2000 + n, 3500, 4))) for n in range(4)
    ]

    def ask(question, given):
        *answers, last = (site.answer(question, given, model.detector) for site in sites)
        last = {name: HOSTILE[hostility](name, part).float() for name, part in last.items()}
        return add_up([checked(answer) for answer in (*answers, last)], question.answered(model.detector))

    within = judge_within(replace(model, calibration=calibrate(ask, model.detector)), unknown=0.02)
    assert 0.002 < (within(benign.values[2000:]).classes == UNKNOWN).mean() < 0.045
    assert (within(strange(benign.values)).classes != 0).mean() > (0.7 if hostility == "honest" else 0.3)


@pytest.mark.parametrize(
    "answer",
    [{"code.say": [33.0]}, {"counts": [-1.0]}, {"code.pull": [-1e30]}, {"odds_tail": list(range(tails.RUNGS + 1))}],
)
def test_an_impossible_answer_is_refused(answer):
    with pytest.raises(Refusal):
        checked({name: torch.tensor(part) for name, part in answer.items()})


@pytest.mark.parametrize("name", ["typical", "scales", "prototypes.code", "odds_tail"])
def test_a_damaged_calibration_is_refused(trained, model, tmp_path, name):
    tensors = safetensors.torch.load_file(trained.model)
    tensors[f"calibration.{name}"] = tensors[f"calibration.{name}"][..., 1:].contiguous()
    safetensors.torch.save_file(tensors, tmp_path / "model", {"fedids": model.card.model_dump_json()})
    with pytest.raises(UserError, match="not a whole fedids model"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize("options", [[], ["--refit"]])
def test_drift_is_reported_until_calibrate_has_seen_the_traffic(trained, run, benign, tmp_path, caplog, options):
    values = benign.values * np.where(np.arange(benign.values.shape[1]) >= 69, 0, 1) + (np.arange(77) >= 69) * 1e6
    header = ",".join(feature.name for feature in benign.schema.features)
    for name, part in (("normal.csv", values[:2600]), ("later.csv", values[2600:])):
        np.savetxt(tmp_path / name, part, "%.9g", ",", header=header, comments="")

    def unknown(model):
        caplog.clear()
        return run("detect", model, tmp_path / "later.csv", "--format", "csv", "--unknown-budget", 0.01).count(
            "unknown"
        )

    assert unknown(trained.model) > 200 and "drifted" in caplog.text
    run("calibrate", trained.model, tmp_path / "normal.csv", "--out", tmp_path / "own", *options)
    assert unknown(tmp_path / "own") <= 15 and "drifted" not in caplog.text
    assert torch.equal(load_model(tmp_path / "own").detector.weights(), load_model(trained.model).detector.weights())


def test_a_model_without_a_novelty_score_says_so_until_calibrate_adds_one(trained, run, tmp_path, caplog):
    assert "unknown" not in run("detect", trained.uncalibrated, trained.flows) and "no novelty score" in caplog.text
    with pytest.raises(UserError, match="fedids calibrate"):
        run("detect", trained.uncalibrated, trained.flows, "--false-positive-budget", 0.01)
    assert "Learned the novelty score" in run("calibrate", trained.uncalibrated, trained.flows, "--out", tmp_path / "m")
    figures = json.loads(run("evaluate", tmp_path / "m", trained.flows, "--json", "--unknown-budget", 0.05))
    assert 0 < figures["with_unknown"]["benign_called_unknown"] <= 0.05


def test_too_few_flows_to_calibrate_on_are_refused(trained, run, tmp_path):
    (tmp_path / "few.csv").write_bytes(b"".join([trained.header, *trained.lines[:50]]))
    with pytest.raises(UserError, match="too few"):
        run("calibrate", trained.model, tmp_path / "few.csv", "--out", tmp_path / "m")
    assert not (tmp_path / "m").exists()
