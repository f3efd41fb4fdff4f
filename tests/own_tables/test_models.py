"""Training on a table's own columns, and using the model."""

import csv
import io
import json

import pytest
import yaml

import fedids
from command import fedids as command
from command import run
from own_tables.tables import FEATURES, FLAGS, LEFT_OUT, OWN, QUICK, saved, table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    data, test = saved(table(), folder / "t.csv"), saved(table(300, 1).iloc[:, ::-1], folder / "test.parquet")
    done = command("simulate", "--data", data, "--test", test, *FLAGS, "--rounds", 15, "--sites", 2, "--out", folder)
    (folder / "stderr").write_text(done.stderr)
    return folder


def test_a_run_learns_and_says_what_it_left_out(folder):
    results = json.loads((folder / "results.json").read_text())
    assert results["runs"]["federated"]["accuracy"] > 0.95
    assert results["data"]["left_out"] == LEFT_OUT
    assert results["data"]["declaration"] == yaml.safe_load((folder / "schema.yaml").read_text())
    (line,) = [line for line in (folder / "stderr").read_text().splitlines() if "Left out" in line]
    assert all(name in line for name in LEFT_OUT)


def test_a_model_finds_its_columns_by_name_and_names_a_missing_one(folder):
    model, frame = fedids.load(folder / "model.safetensors"), table(200, 2).set_axis(range(5, 205))
    verdicts = model.predict(frame)
    assert verdicts.equals(model.predict(frame[FEATURES[::-1]]))
    assert list(model.predict(fedids.read(frame, drop="size", **OWN))["score"]) == list(verdicts["score"])
    assert ((verdicts["verdict"] == "benign") == (frame["Label"] == 0)).mean() > 0.95
    assert model.predict(frame.assign(proto="quic", load=None, urgent=None))["score"].between(0, 1).all()
    for columns in (FEATURES[1:], FEATURES[1:2]):
        with pytest.raises(fedids.UserError, match=r"lacks the columns? 'dport'"):
            model.predict(frame[columns])


def test_detect_evaluate_explain_and_calibrate(folder, tmp_path):
    model, frame = folder / "model.safetensors", table(1500, 3)
    unlabelled = saved(frame.drop(columns=["Kind", "Label"]), tmp_path / "new.csv")
    rows = list(csv.DictReader(io.StringIO(run("detect", model, unlabelled, "--all", "--format", "csv"))))
    assert [(row["src_ip"], int(row["dst_port"])) for row in rows] == list(zip(frame.src_ip, frame.dport, strict=True))
    assert rows[0]["time"].startswith("2024-05-0")
    metrics = json.loads(run("evaluate", model, saved(frame, tmp_path / "new.jsonl"), "--json", "--noise"))
    assert metrics["accuracy"] > 0.95
    assert not any("padding" in each["change"] for each in metrics["robustness"])
    scan = int(frame.index[frame["Kind"] == "Scan (TCP)"][0]) + 1
    assert "size" in run("explain", model, unlabelled, "--row", scan)
    normal = saved(frame[frame["Label"] == 0][FEATURES], tmp_path / "normal.csv")
    run("calibrate", model, normal, "--out", tmp_path / "mine.safetensors")
    assert fedids.load(tmp_path / "mine.safetensors").schema == "own"
    assert "lacks the label column 'Kind'" in command("evaluate", model, unlabelled, expect=2).stderr


def test_init_keeps_the_features_and_needs_no_options(folder):
    given = {"data": table(600, 4).replace("icmp", "quic"), "init": folder / "model.safetensors", "rounds": 2}
    for options in ({}, OWN | {"drop": "id"}, {"config": folder / "schema.yaml"}):
        declaration = fedids.simulate(**given, **options, progress=False).results["data"]["declaration"]
        assert declaration == yaml.safe_load((folder / "schema.yaml").read_text())
    with pytest.raises(fedids.UserError, match="fixes the features"):
        fedids.simulate(**given, drop="size")
    with pytest.raises(fedids.UserError, match="column as a feature"):
        fedids.simulate(**given, split="by-column:proto")


def test_compare_takes_a_frame_or_flows_that_were_read():
    runs = fedids.compare(data=table(), **OWN, **QUICK).results["runs"]
    again = fedids.simulate(data=fedids.read(table(), **OWN), **QUICK).results["runs"]
    assert runs["federated"]["confusion"] == again["federated"]["confusion"]
    assert runs["centralised"]["accuracy"] > 0.95


def test_tune_writes_a_config_that_runs(folder, tmp_path):
    pytest.importorskip("optuna")
    run("tune", "--data", folder / "t.csv", *FLAGS, "--drop", "load", "--rounds", 2, "--trials", 1, "--out", tmp_path)
    declaration = fedids.simulate(tmp_path / "best.yaml", progress=False).results["data"]["declaration"]
    assert {column["name"] for column in declaration["features"]} == set(FEATURES) - {"load"}


def test_a_private_model_holds_only_declared_words_and_classes(folder, tmp_path):
    frame = table()
    frame.loc[:9, "proto"] = "secret"
    for data, options in ((frame, OWN), (frame, OWN | {"binary": True}), (fedids.read(frame, **OWN), {})):
        with pytest.raises(fedids.UserError, match="declares `features` and `classes`"):
            fedids.simulate(data=data, epsilon=3, **options, **QUICK)
    (tmp_path / "schema.yaml").write_text(run("data", "inspect", folder / "t.csv", *FLAGS, "--declaration"))
    model = fedids.simulate(tmp_path / "schema.yaml", data=frame, epsilon=3, **QUICK).model
    assert model.epsilon <= 3 and b"secret" not in model.trained.to_bytes()
