"""No run misleads about its model, or loses another run's."""

import json
import os
import shutil
from contextlib import chdir

import numpy as np
import pytest

from command import fedids, refusal, run
from fedids.base.errors import UserError
from fedids.base.progress import Bars
from fedids.evaluation.flaws import find_flaw
from fedids.flows.duplicates import fingerprints
from fedids.flows.options import ReadOptions
from fedids.models.model_file import load_model
from fedids_sim.dataset import load_dataset
from fedids_sim.settings import SimulationSettings
from run_files import files_in

QUICK = ("--sites", 2, "--rounds", 5, "--model", "mlp")


@pytest.fixture(autouse=True)
def flows(first_run, tmp_path, monkeypatch):
    """flows.csv and normal.csv, which is its benign part, in the working folder."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(first_run / "flows.csv", tmp_path)
    header, *lines = (tmp_path / "flows.csv").read_text().splitlines(keepends=True)
    (tmp_path / "normal.csv").write_text(header + "".join(line for line in lines if "BENIGN" in line))
    return header, lines


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("first")):
        run("data", "synth", "--rows", 3000, "--out", "flows.csv")
        run("simulate", "--data", "flows.csv", *QUICK, "--out", "run")
    return folder


@pytest.fixture
def good(first_run, tmp_path):
    return files_in(shutil.copytree(first_run / "run", tmp_path / "run"))


def test_a_run_keeps_the_files_that_it_replaces_and_its_own_init(good, tmp_path):
    for _ in range(2):
        run("simulate", "--data", "flows.csv", *QUICK, "--init", "run/model.safetensors", "--out", "run")
    first, second = sorted((tmp_path / "run/earlier").iterdir())
    assert files_in(first) == good and (first / "model.safetensors").stat().st_mode & 0o777 == 0o600
    assert len({files_in(each)["model.safetensors"] for each in (first, second, tmp_path / "run")}) == 3


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--data", "normal.csv", *QUICK], "mlp was trained on benign flows alone"),
        (["--data", "flows.csv", "--epsilon", 1, "--rounds", 5], "gat catches no attack"),
    ],
)
def test_a_useless_model_is_called_one_and_replaces_no_other(good, tmp_path, options, said, caplog):
    printed = run("simulate", *options, "--out", "run")
    assert said in printed.splitlines()[0] and "of the attacks" not in printed
    (rejected,) = (tmp_path / "run/rejected").iterdir()
    assert files_in(tmp_path / "run") == good and rejected.name in printed
    assert said in (rejected / "report.html").read_text()
    run("detect", rejected / "model.safetensors", "flows.csv")
    assert said.split(" ", 1)[1] in caplog.text


def test_benign_flows_alone_do_not_wipe_a_model(good):
    assert "would wipe" in refusal("simulate", "--data", "normal.csv", "--init", "run/model.safetensors")


def test_a_good_model_scored_on_benign_flows_alone_claims_no_accuracy(good, flows, tmp_path):
    (tmp_path / "test.csv").write_text(flows[0] + "".join(line for line in flows[1][:300] if "BENIGN" in line))
    printed = run("simulate", "--data", "flows.csv", "--test", "test.csv", *QUICK, "--out", "run")
    assert "which hold no attack to score it on" in printed.splitlines()[0] and "rejected" not in printed


def test_a_flaw_shows_without_any_flows_to_score_on(good, tmp_path):
    detector = load_model(tmp_path / "run/model.safetensors").detector
    assert find_flaw(detector, []) is None
    assert find_flaw(detector, [[[0, 500], [0, 30]]]) == "flags every flow"
    detector.network.classify.bias.data[0] = 1000
    assert find_flaw(detector, []) == "catches no attack"


@pytest.mark.parametrize("first", [{}, {"test": "normal.csv"}, {"epsilon": 3}], ids=["plain", "tested", "private"])
def test_no_flow_that_a_model_trained_on_is_held_out_when_it_continues(flows, tmp_path, first):
    header, lines = flows
    (tmp_path / "half.csv").write_text(header + "".join(lines[::2]))
    options = [part for key, value in first.items() for part in (f"--{key}", value)]
    run("simulate", "--data", "half.csv", "--sites", 2, "--rounds", 1, "--seed", 7, *options, "--out", "run")
    model = load_model(tmp_path / "run/model.safetensors")
    before = load_dataset(SimulationSettings(data="half.csv", **first), ReadOptions(), Bars()).divide("iid", 1, 7)
    after = load_dataset(SimulationSettings(data="flows.csv"), ReadOptions(), Bars()).divide("iid", 1, 0, earlier=model)
    held_out = np.concatenate([fingerprints(part.values) for part in (after.validation, after.test)])
    assert len(held_out) > 350 and not np.isin(fingerprints(before.sites["site-1"].values), held_out).any()


def test_init_takes_the_stored_models_own_defaults(tmp_path):
    run("simulate", "--model", "cnn", "--data", "flows.csv", "--epsilon", 3, "--rounds", 1, "--out", "a")
    run("simulate", "--init", "a/model.safetensors", "--data", "flows.csv", "--epsilon", 3, "--rounds", 1, "--out", "b")
    first, second = (json.loads((tmp_path / name / "results.json").read_text())["settings"] for name in "ab")
    assert {key for key in first if first[key] != second[key]} == {"init", "out"}


def test_a_model_is_marked_synthetic_by_its_files_servers(good, flows, tmp_path):
    assert load_model(tmp_path / "run/model.safetensors").card.synthetic
    (tmp_path / "own.csv").write_text("".join([flows[0], *flows[1]]).replace("198.51.100.", "10.0.0."))
    run("simulate", "--data", "own.csv", "--rounds", 1, "--out", "own")
    assert not load_model(tmp_path / "own/model.safetensors").card.synthetic


def test_any_damage_to_a_model_is_noticed(good, tmp_path):
    whole, random = good["model.safetensors"], np.random.default_rng(0)
    changes = [(b"bot", b"bou"), (b'format_version\\": 2', b'format_version\\": 1'), (b"checksum", b"checksun")]
    damaged = [whole.replace(*change, 1) for change in changes]
    for place in random.integers(10_000, len(whole), 20):
        damaged.append(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
    for content in damaged:
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(UserError, match="not a whole fedids model"):
            load_model(tmp_path / "model")


@pytest.mark.parametrize("command", [["detect"], ["calibrate"], ["explain", "--row", 1]])
def test_out_can_not_replace_an_input_by_any_name(good, tmp_path, command):
    (tmp_path / "logs/day").mkdir(parents=True)
    os.link("flows.csv", "logs/day/flows.csv")
    for out in ("logs/day/flows.csv", "flows.csv"):
        with pytest.raises(UserError, match="is one of the inputs"):
            run(*command, "run/model.safetensors", "logs", "--out", out)
    assert (tmp_path / "flows.csv").read_text().startswith("Source IP")


def test_out_can_not_replace_standard_input(good, tmp_path):
    with (tmp_path / "flows.csv").open() as file:
        assert (
            "one of the inputs"
            in fedids("detect", "run/model.safetensors", "--out", "flows.csv", stdin=file, expect=2).stderr
        )


@pytest.mark.parametrize("command", [["detect"], ["evaluate"], ["explain", "--row", 1], ["calibrate", "--out", "m"]])
def test_a_misspelt_key_in_a_config_is_refused(good, tmp_path, command):
    (tmp_path / "run.yaml").write_text("rounds: 5\nquorum: 2\nlabel_map: {}\n")
    run(*command, "run/model.safetensors", "flows.csv", "--config", "run.yaml")
    (tmp_path / "run.yaml").write_text("rounds: 5\nlable_map: {}\n")
    with pytest.raises(UserError, match="unknown key 'lable_map': did you mean 'label_map'"):
        run(*command, "run/model.safetensors", "flows.csv", "--config", "run.yaml")


def test_a_full_disk_is_worth_a_restart_and_loses_nothing(good, tmp_path):
    (tmp_path / "run/report.html").unlink()
    (tmp_path / "run/report.html").symlink_to("/dev/full")
    done = fedids("simulate", "--data", "flows.csv", *QUICK, "--seed", 1, "--out", "run", expect=75)
    assert done.stderr.splitlines()[-1] == "fedids: run/report.html: No space left on device."
    assert files_in(tmp_path / "run") == {name: content for name, content in good.items() if name != "report.html"}
