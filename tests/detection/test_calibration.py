"""The novelty score and the thresholds: what they promise, and who gets to see the summaries behind them."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from fedids.base import tensor_file
from fedids.base.errors import UserError
from fedids.detection.budgets import predictor_within
from fedids.detection.calibration import calibrate
from fedids.detection.verdicts import UNKNOWN, predict
from fedids.models.calibration import tails
from fedids.models.embedder import Embedder
from fedids.models.model_file import load_model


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
    assert 0 < (predictor_within(model, unknown=budget)(flows.values).classes[normal] == UNKNOWN).mean() <= 1.5 * budget
    assert (
        0 < (predictor_within(model, false_positives=budget)(flows.values).classes[normal] > 0).mean() <= 1.5 * budget
    )


def test_unknown_is_exactly_the_novel_flows_that_the_classifier_calls_benign(model, flows):
    within, own = predictor_within(model, unknown=0.05), predict(model.detector, flows.values).classes
    with torch.no_grad():
        novelty = model.calibration.novelty(Embedder(model.detector)(torch.from_numpy(flows.values))[1]).numpy()
    expected = np.where((own == 0) & (novelty > within.thresholds.unknown), UNKNOWN, own)
    assert (within(flows.values).classes == expected).all()
    assert (predictor_within(model, unknown=0)(flows.values).classes == own).all()
    assert (within(strange(flows.values)).classes != 0).mean() > 0.9


def test_typical_values_are_medians_and_commonest_codes(model, benign):
    found = calibrate(model.detector, benign, benign).typical
    ports, counts = np.unique(benign.values[:, 0], return_counts=True)
    assert found[0] == ports[counts.argmax()]
    plain = [n for n, feature in enumerate(benign.schema.features) if feature.kind != "code"]
    medians = np.quantile(np.nan_to_num(benign.values, posinf=0), 0.5, 0, method="inverted_cdf")
    np.testing.assert_allclose(found[plain], medians[plain], rtol=1e-3, atol=1e-5)


def test_a_few_strange_flows_among_the_benign_ones_get_no_prototype(model, benign):
    values = benign.values.copy()
    values[:3] = strange(values[:1]) * np.float32([[1.01], [1.02], [1.03]])
    prototypes = calibrate(model.detector, replace(benign, values=values), benign).novelty.prototypes["code"]
    assert torch.cdist(model.detector.encoder(torch.from_numpy(values[:3])), prototypes).min() > 1
    assert calibrate(model.detector, benign.take(np.zeros(500, int)), benign) is None


def test_a_file_with_summaries_says_so_is_private_and_is_exported_without_them(trained, run, tmp_path):
    assert "fedids export" in run("calibrate", trained.uncalibrated, trained.flows, "--out", tmp_path / "own")
    for path in (trained.model, tmp_path / "own"):
        assert tensor_file.read(path)[1]["holds_summaries"] and path.stat().st_mode & 0o777 == 0o600
        run("export", path, "--out", tmp_path / "public")
        tensors, card = tensor_file.read(tmp_path / "public")
        assert not card["holds_summaries"] and not any("calibration" in name for name in tensors)
        assert (tmp_path / "public").read_bytes() == trained.uncalibrated.read_bytes()


@pytest.mark.parametrize("name", ["typical", "scales", "prototypes.code", "odds_tail"])
def test_a_damaged_calibration_is_refused(trained, model, tmp_path, name):
    tensors, card = tensor_file.read(trained.model)
    tensors[f"calibration.{name}"] = tensors[f"calibration.{name}"][..., 1:]
    del card["checksum"]
    (tmp_path / "model").write_bytes(tensor_file.to_bytes(tensors, card))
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

    assert unknown(trained.model) > 200 and "drifted" in caplog.text and "calibrate" not in caplog.text
    run("calibrate", trained.model, tmp_path / "normal.csv", "--out", tmp_path / "own", *options)
    assert unknown(tmp_path / "own") <= 15 and "drifted" not in caplog.text
    assert torch.equal(load_model(tmp_path / "own").detector.weights(), load_model(trained.model).detector.weights())


def test_a_model_without_a_novelty_score_says_so_until_calibrate_adds_one(trained, run, tmp_path, caplog):
    assert "unknown" not in run("detect", trained.uncalibrated, trained.flows) and "no novelty score" in caplog.text
    with pytest.raises(UserError, match="fedids calibrate"):
        run("detect", trained.uncalibrated, trained.flows, "--false-positive-budget", 0.01)
    assert "Learned the novelty score" in run("calibrate", trained.uncalibrated, trained.flows, "--out", tmp_path / "m")
    metrics = json.loads(run("evaluate", tmp_path / "m", trained.flows, "--json", "--unknown-budget", 0.05))
    assert 0 < metrics["with_unknown"]["benign_called_unknown"] <= 0.05


def test_too_few_flows_to_calibrate_on_are_refused(trained, run, tmp_path):
    (tmp_path / "few.csv").write_bytes(b"".join([trained.header, *trained.lines[:50]]))
    with pytest.raises(UserError, match="too few"):
        run("calibrate", trained.model, tmp_path / "few.csv", "--out", tmp_path / "m")
    assert not (tmp_path / "m").exists()
