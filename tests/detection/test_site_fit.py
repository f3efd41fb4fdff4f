"""Fitting a `behaviour` model to a site whose history has no labels, and holds attacks."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import fedids
import sensor_log
from fedids.base import tensor_file
from fedids.detection.calibration import calibrate
from fedids.detection.site_fit import site_threshold
from fedids.detection.verdicts import SURE
from fedids.flows.io.reader import read_flows
from fedids.flows.options import ReadOptions
from fedids.models.calibration import tails
from fedids.models.calibration.destinations import are_among, excused
from fedids.models.model_file import STARTER, load_model
from fedids_sim.synthetic_networks import write_network
from sensor_log import CONTROLLER, HOSTS, SCANNED, TELEMETRY, UPDATES


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return sensor_log.write_log(tmp_path_factory.mktemp("site") / "conn.log", sensor_log.office())


@pytest.fixture(scope="module")
def later(history):
    return fedids.read(sensor_log.write_log(history.with_name("later.log"), sensor_log.office(seed=1)))


@pytest.fixture(scope="module")
def fitted(history, run):
    path = history.with_name("ours.safetensors")
    return path, run("calibrate", "starter", history, "--out", path)


def flagged(model, flows):
    """The share of the flows to each target."""
    return (fedids.load(model).predict(flows).verdict != "benign").groupby(flows.to_pandas().dst_ip).mean()


def test_what_all_hosts_poll_becomes_normal_and_the_attacks_in_the_history_do_not(fitted, later, run):
    before, after = flagged("starter", later), flagged(fitted[0], later)
    assert before[UPDATES] > 0.1 and after[UPDATES] == 0
    assert all(after[target] > max(0.1, before[target] - 0.02) for target in (CONTROLLER, TELEMETRY, SCANNED))
    normal, left = fitted[1].split("Left flagged")
    assert UPDATES in normal and UPDATES not in left
    assert all(words in left for words in (CONTROLLER, TELEMETRY, "and 2 more", "check-ins, every", "--rules"))


def test_a_rule_marks_one_channel_benign_and_no_other(history, later, run, tmp_path):
    (tmp_path / "rules.yaml").write_text(f"rules: [{{label: benign, target: {TELEMETRY}, port: 8443}}]")
    run("calibrate", "starter", history, "--rules", tmp_path / "rules.yaml", "--out", tmp_path / "model")
    after = flagged(tmp_path / "model", later)
    assert after[TELEMETRY] == after[UPDATES] == 0 and after[CONTROLLER] > 0.1
    (tmp_path / "rules.yaml").write_text(f"rules: [{{label: c2, source: {HOSTS[0]}, target: {UPDATES}}}]")
    assert not len(fedids.load("starter").calibrate(history, rules=tmp_path / "rules.yaml").trained.calibration.normal)


def test_a_normal_destination_excuses_c2_alone(fitted, history, run, tmp_path):
    logits = torch.tensor([[0.0, -9, -9, -9, 5, -9], [0, -9, 5, -9, 4, -9], [0, -9, -9, -9, 5, -9]])
    assert excused(logits, torch.tensor([True, True, False]), 4).argmax(1).tolist() == [0, 2, 4]
    random = np.random.default_rng(0)
    flood = [sensor_log.flow(random, n / 200, HOSTS[0], UPDATES, 8443, answered=False) for n in range(2000)]
    assert flagged(fitted[0], fedids.read(sensor_log.write_log(tmp_path / "flood.log", flood)))[UPDATES] > 0.9
    was_flagged = fedids.load("starter").predict(history).verdict == "c2"
    row = np.flatnonzero(was_flagged & (fedids.read(history).to_pandas().dst_ip == UPDATES))[-1] + 1
    assert "one of this site's normal ones" in run("explain", fitted[0], history, "--row", row)


def test_strangers_who_all_call_one_server_make_nothing_normal(tmp_path):
    random = np.random.default_rng(0)
    flows = [each for n in range(20) for each in sensor_log.beacon(random, f"81.{n}.0.1", "64.0.0.1", 300)]
    log = sensor_log.write_log(tmp_path / "conn.log", flows + sensor_log.browsing(random, HOSTS[0], 100))
    assert not len(fedids.load("starter").calibrate(log).trained.calibration.normal)


def test_the_threshold_rises_for_false_alarms_but_never_over_attacks_or_a_sure_score():
    def threshold(false_alarms, attacks):
        benign = torch.cat([torch.full((5000,), -9.0), torch.full((50,), false_alarms)])
        return site_threshold(tails.count_above(benign, tails.ODDS), torch.tensor(attacks))

    assert threshold(-5.0, []) == 0 and 1 <= threshold(1.0, [5.0]) < 1.1
    assert 0.4 < threshold(1.0, [0.5] * 9 + [5.0] * 100) < 0.5
    assert threshold(8.0, []) == pytest.approx(np.log(SURE / (1 - SURE)))


def test_the_fit_stays_at_the_site_and_gives_no_unknown_unless_asked(fitted, later, run, tmp_path, caplog):
    tensors, card = tensor_file.read(fitted[0])
    assert len(tensors["calibration.normal"]) == 1 and fitted[0].stat().st_mode & 0o777 == 0o600
    run("export", fitted[0], "--out", tmp_path / "public")
    assert tensor_file.read(tmp_path / "public")[0].keys() == tensor_file.read(STARTER)[0].keys()
    model = fedids.load(fitted[0])
    assert "unknown" not in set(model.predict(later).verdict) and not caplog.text
    assert "unknown" in set(model.predict(later, unknown_budget=0.05).verdict)
    tensors["calibration.normal"] = tensors["calibration.normal"].float()
    (tmp_path / "damaged").write_bytes(
        tensor_file.to_bytes(tensors, {k: v for k, v in card.items() if k != "checksum"})
    )
    with pytest.raises(fedids.UserError, match="not a whole"):
        fedids.load(tmp_path / "damaged")


def test_at_the_end_of_a_run_an_assumed_label_vouches_for_nothing(history):
    flows = read_flows([history], ReadOptions(assume_benign=True), purpose="evaluate", context=True)
    detector, targets = load_model(Path("starter")).detector, np.array(flows.context["dst_ip"].to_pylist())

    def normal(flows, **options):
        found = calibrate(detector, flows.take(slice(3000)), flows.take(slice(3000, None)), **options)
        return set(targets[are_among(flows.events, found.normal)])

    assert normal(flows, assume_benign=True) == {UPDATES}
    labels = np.where(targets == CONTROLLER, flows.classes.index("c2"), 0).astype(np.int16)
    assert normal(replace(flows, labels=labels)) == {UPDATES, TELEMETRY}


def test_a_log_of_nothing_but_an_attack_is_refused(tmp_path):
    log = sensor_log.write_log(tmp_path / "conn.log", sensor_log.scan(np.random.default_rng(0), HOSTS[0], SCANNED))
    with pytest.raises(fedids.UserError, match="look like attacks"):
        fedids.load("starter").calibrate(log)


def test_labelled_attacks_that_the_starter_misses_cost_no_incident_of_others(tmp_path):
    with (log := tmp_path / "conn.log").open("wb") as file:
        write_network(file, "office", 6000, 0)
    starter = fedids.load("starter")
    fitted = starter.calibrate(log)
    beacons = [set(each.incidents(log).query("verdict == 'c2'")["target"].dropna()) for each in (starter, fitted)]
    assert fitted.trained.calibration.temperature == 1 and len(beacons[0] - beacons[1]) <= 1 < len(beacons[0])
