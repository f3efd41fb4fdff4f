"""Runs from their first round to their last."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from pandas import read_csv

from command import fedids, refusal
from deployment.federation import Federation
from fedids.base.devices import choose_device
from fedids.evaluation.flaws import binary_confusion
from fedids.flows.io.reader import read_flows
from fedids.flows.options import ReadOptions
from fedids.models.detector import Detector
from fedids.models.model_file import load_model
from fedids.reports.results_format import Results
from fedids.training.holdout import draw
from fedids_client.site import Site
from fedids_sim.federation import federate
from fedids_sim.settings import SimulationSettings
from run_files import accuracy_of, typed_results

ROUNDS = 12
KINDS = {"query.describe", "query.hello", "train", "evaluate", "query.finish"}


def read_json(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A default model's run with no test file, whose coordinator is killed in round 10 and started again."""
    with Federation(tmp_path_factory.mktemp("whole")) as run:
        options = ("--rounds", ROUNDS, "--round-timeout", 600, "--wait", 600, "--out", run.root / "out")
        run.add_site("open")
        run.add_site("shy", share_counts=False)
        run.set_fault("open", "stall in round 10")
        sites = [run.start_site("open", faulty=True), run.start_site("shy")]
        server = run.start_server(*options)
        run.until((run.root / "open/stalled").exists)
        server.kill()
        run.set_fault("open")
        run.other_settings = refusal("server", "run", run.folder.path, "--rounds", ROUNDS + 1)
        for process in (run.start_server(*options), *sites):
            process.ends()
        yield run


def test_a_killed_coordinator_resumes_and_its_sites_reconnect(run):
    assert f"Resuming after round 9 of {ROUNDS}." in run.processes["server"].output
    assert run.processes["shy"].output.count("Connected to the coordinator") >= 2
    assert [site["rounds"] for site in read_json(run.root / "out/results.json")["sites"]] == [ROUNDS, ROUNDS]
    assert not run.folder.checkpoint.exists()


def test_other_settings_do_not_resume_an_unfinished_run(run):
    assert f"has rounds {ROUNDS}, not {ROUNDS + 1}" in run.other_settings and "--restart" in run.other_settings


def test_the_model_is_the_one_that_a_simulation_of_the_same_sites_gives(run, monkeypatch):
    partitions = {}
    for name in ("open", "shy"):
        flows = read_flows([run.root / f"{name}.csv"], ReadOptions(), purpose="train")
        kept, draws = draw(flows, b"0")
        partitions[name] = flows.take(kept[draws[:, 0] >= 0.15])
    monkeypatch.setattr(Site, "size", lambda site: round(0.85 * 1500))
    deployed = load_model(run.root / "out/model.safetensors").detector
    simulated = Detector(deployed.spec).to(choose_device())
    with ThreadPoolExecutor(1) as pool:
        federate(
            simulated, partitions, None, SimulationSettings(data="both", rounds=ROUNDS), pool, lambda progress: None
        )
    torch.testing.assert_close(deployed.weights(), simulated.weights())


def test_each_site_ends_with_the_model_and_a_report_of_its_own(run):
    for name in ("open", "shy"):
        folder = run.root / name
        assert (
            load_model(folder / "model.safetensors").without_summaries().to_bytes()
            == (run.root / "out/model.safetensors").read_bytes()
        )
        metrics = read_json(folder / "results.json")["runs"]["federated"]
        assert metrics["accuracy"] > 0.7
        assert f"{metrics['flows']} held-out synthetic flows at {name}" in (folder / "report.html").read_text()


def test_a_sites_predictions_stay_in_its_folder_and_the_coordinator_has_tables(run):
    for folder in (run.root / "open", run.root / "shy"):
        accuracy = typed_results(folder, Results)["runs"]["federated"]["accuracy"]
        assert accuracy_of(read_csv(folder / "predictions.csv")) == accuracy
        assert (folder / "roc.svg").exists() and folder.stat().st_mode & 0o077 == 0
    accuracy = typed_results(run.root / "out", Results)["runs"]["federated"]["accuracy"]
    assert list(read_csv(run.root / "out/metrics.csv")["accuracy"]) == [accuracy]
    assert not (run.root / "out/predictions.csv").exists()


def test_each_site_calibrates_its_own_copy_and_the_coordinator_has_nothing_to_calibrate_on(run):
    assert load_model(run.root / "out/model.safetensors").calibration is None
    for folder in (run.root / "open", run.root / "shy"):
        benign = read_json(folder / "results.json")["runs"]["federated"]["per_class"]["benign"]["support"]
        assert load_model(folder / "model.safetensors").calibration.benign_flows == benign
        assert {json.loads(line)["type"] for line in (folder / "sent.jsonl").read_text().splitlines()} <= KINDS
        assert not (folder / "received.safetensors").exists()


def test_a_model_trained_on_a_synthetic_file_is_marked(run):
    assert load_model(run.root / "out/model.safetensors").card.synthetic


def test_the_coordinator_scores_on_counts_that_tell_no_attack_from_another(run):
    coordinator, site = (read_json(run.root / name / "results.json")["runs"]["federated"] for name in ("out", "open"))
    assert coordinator["confusion"] == binary_confusion(site["confusion"]).tolist()
    assert f"catches {site['attack_recall']:.2%}" in run.processes["server"].output
    assert "No counts from shy: its site.yaml does not share counts." in run.processes["server"].output


def test_a_site_logs_all_that_it_sends_and_both_sides_print_the_bytes(run):
    sent = [json.loads(line) for line in (run.root / "shy/sent.jsonl").read_text().splitlines()]
    assert {entry["round"] for entry in sent if entry["type"] == "train"} == set(range(1, ROUNDS + 1))
    assert [entry["error"]["name"] for entry in sent if "error" in entry] == ["COUNTS_NOT_SHARED"]
    megabytes = sum(entry["bytes"] for entry in sent) / 1e6
    assert f"{megabytes:.1f} MB sent" in run.processes["shy"].output
    assert "MB received" in run.processes["server"].output.split("\nshy: ")[1]


def test_a_quorum_starts_without_an_absent_site_and_is_scored_on_the_test_file(tmp_path):
    with Federation(tmp_path) as run:
        run.add_site("here")
        run.add_site("absent")
        options = ("--model", "mlp", "--binary", "--rounds", 3, "--quorum", 1, "--wait", 1)
        site = run.start_site("here")
        server = run.start_server(*options, "--test", tmp_path / "absent.csv", "--out", tmp_path / "out")
        assert "Waiting up to 1 s for absent." in server.ends()
        site.ends()
    results = read_json(tmp_path / "out/results.json")
    assert results["runs"]["federated"]["flows"] == 1500
    assert results["data"]["classes"] == ["benign", "attack"]
    own, handed_out = (load_model(tmp_path / name / "model.safetensors").calibration for name in ("out", "here"))
    assert own.benign_flows > 250 > handed_out.benign_flows
    assert '"evaluate"' not in (tmp_path / "here/sent.jsonl").read_text()
    assert "round:       3 of 3" in fedids("server", "status", run.folder.path).stdout


def test_a_damaged_checkpoint_is_refused_with_its_fix(tmp_path):
    folder = Federation(tmp_path).folder
    folder.checkpoint.write_bytes(b"half a file")
    assert "is damaged: add --restart" in refusal("server", "run", folder.path)
