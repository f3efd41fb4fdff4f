"""Files as released versions wrote them, from synthetic flows. They must open in every later release."""

import csv
import gzip
import hashlib
import json
import math
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import fedids
from command import FEDIDS, run
from fedids.base.errors import UserError
from fedids.detection.verdicts import predict
from fedids.models.model_file import load_model
from fedids_client.ledger_files import Book
from fedids_server import checkpoint
from fedids_server.settings import CoordinatorSettings
from following.processes import until

STORED = Path(__file__).with_name("stored")
FLOWS = np.array([[80, 5e4, 6, 5, 900, 4000], [80, 5.1e4, 6, 5, 900, 4000], [22, 3, 1, 0, 0, 0]], np.float32)
BEHAVIOUR = STORED / "behaviour-2.safetensors"
IMPATIENT = (
    "from fedids.flows.io.pairing import waiting; waiting.PATIENCE_SECONDS = 0; "
    "from fedids_cli.main import main; main()"
)
"""The command, without its wait for the other half of each one-way record."""
VERDICTS = {
    "gat-1": "bbbabbbabbbbbbbbbbbbbbbbbbbababbababbbbbbbbbabbabbaababbbabbbbbbbbbbabbbbbbbaabbbbabbbbbbbabbbbbbbbb",
    "open-site-1/model": (
        "abbababbababbabbbbbbabbaabbbbbbbbaabbbubbbabaababaabbabbbbbbbbabbbbaabbbaaubbuaabbbbababbbabbbbbbbbu"
    ),
    "calibrated-private-gat-1": (
        "bbbabbbbabubabbbbbbbbbbbbabbbbbbbbbbbbbbbbbbubbubbbbbuabbbbbbbbbabbbbbbbbbbbaubbbbububbbbbaabbbbbbba"
    ),
}
"""For each of the first 100 stored flows: attack, benign or unknown."""


def table(text):
    return list(csv.DictReader(text.splitlines()))


def log_odds(probability):
    """Scores near 1 differ only in their last digits."""
    return math.log(probability / (1 - probability))


def first_flows(count):
    lines = gzip.decompress((STORED / "flows-1.csv.gz").read_bytes()).splitlines(keepends=True)
    return b"".join(lines[: 1 + count])


@pytest.fixture
def flows(tmp_path):
    (tmp_path / "flows.csv").write_bytes(first_flows(100))
    return tmp_path / "flows.csv"


@pytest.fixture
def netflow(tmp_path):
    """An office's one-way records: five hosts poll for updates, one of them beacons, and another host scans."""
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/netflow.csv").write_bytes(gzip.decompress((STORED / "netflow-2.csv.gz").read_bytes()))
    return tmp_path / "logs/netflow.csv"


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        ("gat-1", [0.07016, 0.07127, 0.07726]),
        ("private-gat-1", [0.10012, 0.10001, 0.12466]),
        ("cnn-bilstm-1", [0.1145, 0.11449, 0.12129]),
    ],
)
def test_a_stored_model_gives_the_scores_that_it_gave(name, scores):
    model = load_model(STORED / f"{name}.safetensors")
    assert predict(model.detector, FLOWS).scores == pytest.approx(scores, abs=1e-4)
    assert (model.calibration is None) == (model.card.privacy.epsilon is not None)


def test_a_stored_ledger_remembers_what_it_spent():
    book = Book.read(STORED / "ledger-1.json")
    assert (book.epsilon, book.epsilon_of(sum(map(book.cost_of, book.charges)))) == pytest.approx(
        (3, 1.6919036624855173)
    )


def test_a_stored_checkpoint_resumes():
    settings = CoordinatorSettings(schema="basic", width=8, epsilon=8, rounds=30)
    plan, progress = checkpoint.load(STORED / "checkpoint-1.safetensors", settings)
    model = load_model(STORED / "private-gat-1.safetensors")
    assert (plan.spec, progress.round) == (model.card.spec, 20)
    assert progress.state.weights.equal(model.detector.weights())
    assert progress.privacy(None) == model.card.privacy


def test_a_stored_checkpoint_of_a_last_round_keeps_its_weights_and_counts():
    settings = CoordinatorSettings(schema="basic", width=8, rounds=10)
    plan, progress = checkpoint.load(STORED / "last-round-checkpoint-1.safetensors", settings)
    assert progress.state.weights.equal(load_model(STORED / "open-site-1/model.safetensors").detector.weights())
    assert (progress.round, progress.confusion, plan.held_out.certain) == (10, [[145, 35], [31, 89]], False)


def test_a_stored_checkpoint_keeps_the_defaults_of_its_release_unless_others_are_asked_for():
    path = STORED / "last-round-checkpoint-1.safetensors"
    training = checkpoint.load(path, CoordinatorSettings(schema="basic"))[0].training
    assert (training.rounds, training.local_steps, training.learning_rate, training.server_momentum) == (10, 8, 0.01, 0)
    with pytest.raises(UserError, match="has width 8, not 64"):
        checkpoint.load(path, CoordinatorSettings(schema="basic", width=64))


def test_a_stored_model_is_exported_without_its_summaries(flows, tmp_path):
    run("export", STORED / "open-site-1/model.safetensors", "--out", tmp_path / "model")
    exported, stored = load_model(tmp_path / "model"), load_model(STORED / "open-site-1/model.safetensors")
    assert exported.calibration is None and exported.detector.weights().equal(stored.detector.weights())


def test_continuing_a_stored_model_says_that_its_held_out_flows_are_not_known(tmp_path):
    options = ["--data", STORED / "flows-1.csv.gz", "--sites", 2, "--rounds", 1, "--out", tmp_path]
    assert "may be too good" in run("simulate", "--init", STORED / "gat-1.safetensors", *options)
    assert "may be too good" in run("simulate", "--init", tmp_path / "model.safetensors", *options)


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        ("gat-1", [0.38221, 0.07453, 0.17278]),
        ("open-site-1/model", [0.82222, 0.55475, 0.09435]),
        ("calibrated-private-gat-1", [0.35864, 0.36073, 0.36654]),
    ],
)
def test_a_stored_calibrated_model_gives_the_verdicts_that_it_gave(name, scores, flows):
    budgets = ("--unknown-budget", 0.05, "--false-positive-budget", 0.1)
    rows = table(run("detect", STORED / f"{name}.safetensors", flows, "--all", "--format", "csv", *budgets))
    assert "".join(row["verdict"][0] for row in rows) == VERDICTS[name]
    assert [float(row["score"]) for row in rows[:3]] == pytest.approx(scores, abs=1e-4)


def test_the_model_of_a_stored_private_site_gives_the_scores_that_it_gave(flows):
    rows = table(run("detect", STORED / "private-site-1/model.safetensors", flows, "--all", "--format", "csv"))
    assert [float(row["score"]) for row in rows[:3]] == pytest.approx([0.1149, 0.11818, 0.12767], abs=1e-4)


def test_a_stored_attack_graph_model_finds_the_privileges_that_it_found(flows):
    printed = run("attack-graph", "trace", STORED / "attack-graph-1.safetensors", STORED / "graph-1", flows, "--json")
    held = {node["id"]: log_odds(node["probability"]) for node in json.loads(printed)["held"]}
    assert held == pytest.approx({5: 19.052, 6: 13.765, 9: 13.163}, abs=0.01)


def test_a_stored_host_model_ranks_hosts_as_it_did(flows):
    rows = table(run("hosts", "rank", STORED / "hosts-1.safetensors", flows, "--format", "csv", "--top", 4))[:4]
    assert [row["host"] for row in rows] == ["198.51.100.81", "198.51.100.44", "203.0.113.157", "203.0.113.123"]
    assert [log_odds(float(row["score"])) for row in rows] == pytest.approx([11.115, 8.329, 6.456, 5.375], abs=0.01)
    assert (rows[0]["start"], rows[0]["end"]) == ("2026-01-05 07:59:57+00:00", "2026-01-05 08:00:02+00:00")


def test_following_resumes_at_the_stored_place(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    log, out = tmp_path.resolve() / "flows.csv", tmp_path.resolve() / "alerts.csv"
    log.write_bytes(first_flows(120))
    out.touch()
    name = hashlib.sha256(f"{log}\0{out}".encode()).hexdigest()[:16]  # as the release named its state
    (tmp_path / "fedids").mkdir()
    shutil.copy(STORED / "follow-1.json", tmp_path / f"fedids/follow-{name}.json")

    model, deadline = STORED / "open-site-1/model.safetensors", time.monotonic() + 120
    command = [FEDIDS, "detect", model, log, "--follow", "--all", "--format", "csv", "--out", out]
    with subprocess.Popen(command) as follower:
        while "\n120," not in out.read_text() and follower.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        follower.terminate()
    assert [int(row["row"]) for row in table(out.read_text())] == list(range(101, 121))


def test_a_stored_behaviour_model_gives_its_verdicts_and_keeps_its_normal_destinations(netflow):
    model = fedids.load(BEHAVIOUR)
    found = model.predict(netflow)
    assert found["verdict"].value_counts().to_dict() == {"benign": 228, "c2": 94, "scan": 60}
    assert found["score"][[0, 100, 300]].tolist() == pytest.approx([0.00262, 0.0018, 0.00178], rel=0.01)
    assert (model.export().predict(netflow)["verdict"] == "c2").sum() == 256
    assert (model.trained.calibration.benign_flows, model.trained.card.held_out.certain) == (226, True)


def test_following_resumes_with_the_stored_history_incidents_and_waiting_records(netflow, tmp_path):
    """It was stopped between the two records of one of the beacon's connections, after the scan."""
    state = Path(shutil.copy(STORED / "follow-2.state", tmp_path))
    options = [BEHAVIOUR, netflow, "--format", "incidents"]
    command = [sys.executable, "-c", IMPATIENT, "detect", *options, "--follow", "--state", state]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as follower:
        try:
            until(lambda: json.loads(state.read_bytes().partition(b"\n")[0])["log"]["offset"] == netflow.stat().st_size)
        finally:
            follower.terminate()
        written, said = follower.communicate()
    beacon, _ = map(json.loads, run("detect", *options).splitlines())
    assert json.loads(written.splitlines()[-1]) == beacon | {"update": True}
    assert said.splitlines()[1:] == ["32 of 116 flows look like attacks."]


def test_stored_marks_label_and_silence_the_flows_that_they_did(netflow):
    shutil.copy(STORED / "feedback-1.yaml", netflow.with_name("feedback.yaml"))
    flows = fedids.read(netflow.parent).to_pandas().dropna(subset="label")
    assert flows.groupby(["label", "dst_ip"]).size().to_dict() == {
        ("benign", "185.7.7.7"): 94,
        ("scan", "10.0.0.5"): 60,
    }
    assert fedids.load(BEHAVIOUR).incidents(netflow, suppress=STORED / "suppress-1.yaml")["verdict"].tolist() == [
        "scan"
    ]


def test_new_results_have_every_key_of_stored_ones(tmp_path):
    run("simulate", "--data", STORED / "flows-1.csv.gz", "--sites", 2, "--rounds", 2, "--out", tmp_path)
    stored, new = (json.loads(path.read_text()) for path in (STORED / "results-1.json", tmp_path / "results.json"))
    assert new["format_version"] == stored["format_version"]
    assert new.keys() >= stored.keys()
    assert new["runs"]["federated"].keys() >= stored["runs"]["federated"].keys()
    for part in ("data", "calibration", "privacy"):
        assert new[part].keys() >= stored[part].keys()
