"""`detect --suppress`, and `fedids mark` through to the next model."""

import json
import shutil
import subprocess
import time

import numpy as np
import pytest
import yaml

import fedids
from command import FEDIDS
from fedids.base.errors import UserError
from fedids.flows.options import ReadOptions
from fedids_client.local_flows import LocalFlows
from sensor_log import (
    CONTROLLER,
    HOSTS,
    SCANNED,
    SCANNER,
    SPAN,
    TELEMETRY,
    beacon,
    browsing,
    flow,
    lines_of,
    scan,
    write_log,
)


def traffic():
    random = np.random.default_rng(0)
    flows = [each for host in HOSTS[:3] for each in browsing(random, host)] + scan(random, SCANNER, SCANNED)
    polls = [
        flow(random, at, HOSTS[0], TELEMETRY, 8443, seconds=4, sent=9000, received=70) for at in range(0, SPAN, 90)
    ]
    return flows + polls + beacon(random, HOSTS[0], CONTROLLER)


@pytest.fixture(scope="module")
def first_day(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("first-day")
    (folder / "logs").mkdir()
    write_log(folder / "logs/conn.log", traffic())
    run("detect", "starter", folder / "logs", "--format", "incidents", "--out", folder / "incidents.jsonl")
    return folder


@pytest.fixture
def ids(first_day, tmp_path, monkeypatch):
    """In a copy of that folder, each incident's id by its target."""
    monkeypatch.chdir(shutil.copytree(first_day, tmp_path, dirs_exist_ok=True))
    return {each["target"]: each["id"] for each in map(json.loads, (tmp_path / "incidents.jsonl").open())}


@pytest.fixture
def mark(run, ids):
    def mark(target, truth, *more):
        return run("mark", "incidents.jsonl", ids[target], truth, "--data", "logs", "--suppress", "quiet.yaml", *more)

    return mark


def targets(model="starter", **options):
    model = fedids.load(model) if isinstance(model, str) else model
    return set(model.incidents("logs", **options).target)


@pytest.mark.parametrize(
    ("rule", "silenced", "said"),
    [
        ({"target": "34.0.0.0/8", "port": 8443}, {TELEMETRY}, ""),
        ({"verdict": "c2", "until": "2999-01-01"}, {TELEMETRY, CONTROLLER}, ""),
        ({"address": SCANNED, "verdict": ["scan", "dos"], "start": "2026-01-01"}, {SCANNED}, ""),
        ({"source": SCANNER, "verdict": "c2"}, set(), "rule 1 (known) is unused"),
        ({"source": SCANNER, "until": "2020-01-01"}, set(), "rule 1 (known) expired"),
    ],
)
def test_a_rule_silences_what_it_names_and_is_pointed_out_if_stale(ids, tmp_path, caplog, rule, silenced, said):
    (tmp_path / "quiet.yaml").write_text(yaml.safe_dump({"rules": [rule | {"reason": "known"}]}))
    assert targets(suppress="quiet.yaml") == set(ids) - silenced
    assert said in caplog.text and bool(said) == bool(caplog.text)


def test_no_rule_is_called_unused_when_no_flow_came(tmp_path, caplog):
    write_log(tmp_path / "conn.log", [])
    (tmp_path / "quiet.yaml").write_text("rules: [{source: 10.0.0.1, reason: known}]")
    summary = fedids.load("starter").detect(tmp_path / "conn.log", tmp_path / "out", suppress=tmp_path / "quiet.yaml")
    assert "0 of 0" in summary and "rule 1" not in caplog.text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("rules: [{source: 10.0.0.1}]", "reason"),
        ("rules: [{reason: all}]", "name a source"),
        ("rules: [{source: 10.0.0.1, reason: x, label: benign}]", "unknown key 'label'"),
        ("rule: []", "did you mean 'rules'"),
        ("rules: 3", "not a list"),
    ],
)
def test_a_bad_rule_is_refused(ids, tmp_path, text, said):
    (tmp_path / "quiet.yaml").write_text(text)
    with pytest.raises(UserError, match=said):
        targets(suppress="quiet.yaml")


def test_suppressed_flows_are_counted_and_only_listed_with_all(mark, run, tmp_path):
    mark(TELEMETRY, "false")
    summary = fedids.load("starter").detect([tmp_path / "logs"], tmp_path / "out", format="csv", suppress="quiet.yaml")
    every = run("detect", "starter", "logs", "--format", "csv", "--all", "--suppress", "quiet.yaml").splitlines()
    flagged = sum(TELEMETRY in line and ",benign," not in line for line in every)
    assert f"suppressed {flagged}." in summary and TELEMETRY not in (tmp_path / "out").read_text()
    assert len(every) == len(traffic()) + 1


@pytest.mark.parametrize(
    "text",
    ["", "# ours\nrules: []\n", "# ours\nrules:\n- port: 1  # ours\n  reason: x", "rules: [{port: 1, reason: x}]"],
)
def test_marking_keeps_the_other_rules_and_can_be_taken_back(mark, ids, tmp_path, text):
    quiet = tmp_path / "quiet.yaml"
    quiet.write_text(text)
    quiet.chmod(0o640)
    before = (yaml.safe_load(text) or {}).get("rules", [])
    for reason in ("first", "it's: {ours}\n# really"):
        mark(TELEMETRY, "false", "--reason", reason)
    new, *rest = yaml.safe_load(quiet.read_text())["rules"]
    assert rest == before and (new["reason"], new["target"], new["incident"]) == (
        "it's: {ours} # really",
        TELEMETRY,
        ids[TELEMETRY],
    )
    mark(TELEMETRY, "true")
    assert (yaml.safe_load(quiet.read_text())["rules"] or []) == before and quiet.stat().st_mode & 0o777 == 0o640
    assert quiet.read_text().count("# ours") == text.count("# ours")
    assert [rule["label"] for rule in yaml.safe_load((tmp_path / "logs/feedback.yaml").read_text())["rules"]] == ["c2"]


def test_a_mistaken_mark_changes_nothing(mark, ids, run, tmp_path):
    with pytest.raises(UserError, match="has no incident 000000000000"):
        run("mark", "incidents.jsonl", "0" * 12, "true", "--data", "logs")
    with pytest.raises(UserError, match="--suppress"):
        run("mark", "incidents.jsonl", ids[TELEMETRY], "false", "--data", "logs")
    with pytest.raises(UserError, match="until"):
        mark(TELEMETRY, "false", "--until", "soon")
    (tmp_path / "quiet.yaml").write_text("rules: [")
    with pytest.raises(UserError, match="not valid YAML"):
        mark(TELEMETRY, "false")
    assert not (tmp_path / "logs/feedback.yaml").exists()


def test_marks_label_only_their_own_flows_in_their_own_folder(mark, tmp_path):
    shutil.copytree("logs", "elsewhere")
    mark(SCANNED, "true")
    mark(CONTROLLER, "true")
    flows = fedids.read(["logs", "elsewhere"], assume_benign=True).to_pandas()
    ours, theirs = flows.iloc[: len(traffic())], flows.iloc[len(traffic()) :]
    for label, target in (("scan", SCANNED), ("c2", CONTROLLER)):
        assert set(ours.dst_ip[ours.label == label]) == {target} and (ours.label == label).sum() > 220
    assert set(theirs.label) == {"benign"}


def test_a_real_site_trains_on_marked_flows_that_it_would_have_left_out(mark, tmp_path):
    def marked_and_all():
        site = LocalFlows([tmp_path / "logs"], ReadOptions(assume_benign=True), for_ledger=False)
        flows = site.split("behaviour", site.classes["behaviour"], b"key", 0.1)[0]
        return flows.are_marked().sum(), (flows.events["port"] == 8443).sum()

    assert marked_and_all() == (0, 0)
    mark(TELEMETRY, "false")
    marked, polls = marked_and_all()
    assert 100 < marked <= polls <= 160


def test_the_next_model_drops_a_false_incident_and_keeps_the_true_ones(mark, ids):
    mark(TELEMETRY, "false")
    run = fedids.simulate(data="logs", assume_benign=True, sites=2, split="iid", rounds=10)
    assert targets(run.model) == set(ids) - {TELEMETRY}


def test_a_running_detector_takes_up_a_mark_and_outlives_a_bad_edit(mark, ids, tmp_path):
    log, out, errors, quiet = (tmp_path / name for name in ("logs/conn.log", "out", "errors", "quiet.yaml"))
    for path in (out, quiet):
        path.touch()

    def wait_for(path, text):
        deadline = time.monotonic() + 120
        while text not in path.read_text():
            assert detector.poll() is None and time.monotonic() < deadline, errors.read_text()
            time.sleep(0.05)

    command = [FEDIDS, "detect", "starter", log, "--follow", "--format", "incidents", "--suppress", quiet, "--out", out]
    with errors.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as detector:
        try:
            for id in ids.values():
                wait_for(out, id)
            mark(TELEMETRY, "false")
            time.sleep(0.5)
            quiet.write_text("rules: [")
            wait_for(errors, "stay in force")
            before, random = out.read_text(), np.random.default_rng(1)
            later = [(start + 4 * 3600, *rest) for start, *rest in traffic() if rest[2] in (TELEMETRY, CONTROLLER)]
            with log.open("ab") as file:
                file.write(b"".join(lines_of(later + scan(random, "10.0.0.99", SCANNED, at=30_000))))
            wait_for(out, "10.0.0.99")
        finally:
            detector.terminate()
    after = out.read_text().removeprefix(before)
    assert ids[CONTROLLER] in after and TELEMETRY not in after
