"""A running detector takes up new models, tells of itself, and runs under the units in the manual."""

import configparser
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from dataclasses import replace
from pathlib import Path

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

import fedids
from command import FEDIDS, run
from fedids.base.errors import UserError
from fedids.base.files import short_digest
from fedids.detection.following.metrics import COUNTERS, GAUGES
from fedids.models.model_file import STARTER, load_model
from sensor_log import HEADER

ROOT = Path(__file__).parents[2]
UNITS = {
    name: text
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))
    for text in re.findall(r"```\w*\n((?:#.*\n)*\[Unit\]\n(?:.*\n)*?)```", page.read_text())
    for name in [re.match(r"# /etc/systemd/system/(\S+)", text)[1]]
}


def values(text):
    return {sample.name: sample for family in text_string_to_metric_families(text) for sample in family.samples}


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def test_new_models_are_taken_up_with_place_and_history_and_bad_ones_are_not(tmp_path, started, lines):
    log, out, link, file = (tmp_path / name for name in ("conn.log", "eve.json", "model", "first"))
    starter, address = load_model(STARTER), free_address()
    second, third = (replace(starter, card=starter.card.model_copy(update={"public": n})) for n in (False, True))
    second, third = second.to_bytes(), replace(third, card=third.card.model_copy(update={"synthetic": True})).to_bytes()
    shutil.copy(STARTER, file)
    link.symlink_to(file)

    def metrics():
        return values(httpx.get(f"http://{address}/metrics", trust_env=False).text)

    def rename_over(content):
        (tmp_path / "new").write_bytes(content)
        (tmp_path / "new").replace(file)

    def move_link():
        (tmp_path / "third").write_bytes(third)
        (tmp_path / "new").symlink_to(tmp_path / "third")
        (tmp_path / "new").replace(link)

    steps = [
        (lambda: process.send(signal.SIGHUP), "holds it"),
        (lambda: file.write_bytes(second[:-99]), "not a whole fedids model"),
        (lambda: rename_over(second), f"{short_digest(second)} is now in use"),
        (lambda: rename_over((ROOT / "tests/stored/gat-1.safetensors").read_bytes()), "schema, not behaviour"),
        (move_link, f"{short_digest(third)} is now in use"),
    ]
    log.write_bytes(HEADER + b"a\tbad row\n")
    options = ["--state", tmp_path / "state", "--metrics-address", address, "--metrics-file", tmp_path / "fedids.prom"]
    with started(
        tmp_path / "errors", "detect", link, log, "--follow", "--format", "eve", "--out", out, *options
    ) as process:
        process.until((tmp_path / "state").exists)
        for number, (change, said) in enumerate(steps):
            change()
            process.until(lambda said=said: said in process.said)
            with log.open("ab") as writer:
                writer.writelines(lines[500 * number : 500 * (number + 1)])
            process.until(lambda flows=500 * (number + 1): metrics()["fedids_flows_total"].value == flows)
        process.until(lambda: metrics()["fedids_quiet_seconds"].value > 0.2)
        assert process.end() == 0

    def alerts(text):
        return [(each["src_port"], each["alert"]["category"]) for each in map(json.loads, text.splitlines())]

    assert alerts(out.read_text()) == alerts(run("detect", "starter", log, "--format", "eve"))
    names = list(dict.fromkeys(re.findall(r'"model": ?\["(\w+)"', out.read_text())))
    assert names == [short_digest(each) for each in (STARTER.read_bytes(), second, third)]
    last = values((tmp_path / "fedids.prom").read_text())
    counts = [last[f"fedids_{name}_total"].value for name in ("flows", "bad_rows", "model_loads", "model_refusals")]
    assert counts == [2500, 1, 2, 2] and last["fedids_model_info"].labels["model"] == short_digest(third)
    assert last["fedids_lag_bytes"].value == last["fedids_model_refused"].value == 0


def test_a_daily_model_is_taken_up_with_a_fresh_history_and_metrics_go_nowhere_unasked(tmp_path, started, lines):
    log, out, model, starter = tmp_path / "conn.log", tmp_path / "out", tmp_path / "model", load_model(STARTER)
    shutil.copy(STARTER, model)
    card = starter.card.model_copy(update={"spec": starter.card.spec.model_copy(update={"daily_history": True})})
    log.write_bytes(HEADER + b"".join(lines[:100]))
    options = ["--follow", "--all", "--format", "csv", "--out", out, "--state", tmp_path / "state"]
    with started(tmp_path / "errors", "detect", model, log, *options) as process:
        process.until(lambda: out.exists() and "\n100," in out.read_text())
        model.write_bytes(replace(starter, card=card).to_bytes())
        process.send(signal.SIGHUP)
        process.until(lambda: "starts afresh" in process.said)
        with log.open("ab") as writer:
            writer.writelines(lines[100:200])
        process.until(lambda: "\n200," in out.read_text())
        assert not psutil.Process(process.pid).net_connections() and process.end() == 0
    assert [line.split(",")[0] for line in out.read_text().splitlines()[1:]] == list(map(str, range(1, 201)))
    assert {path.name for path in tmp_path.iterdir()} <= {"conn.log", "out", "model", "errors", "state", "state.lock"}


def test_metrics_that_can_go_nowhere_are_refused(tmp_path):
    log, model = tmp_path / "conn.log", fedids.load("starter")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, said in (
            ({"metrics_address": "9464"}, "not a host and a port"),
            ({"metrics_address": f"127.0.0.1:{taken.getsockname()[1]}"}, "can't be served"),
            ({"metrics_file": log}, "a name of its own"),
            ({"metrics_file": tmp_path}, "is a folder"),
            ({"metrics_file": tmp_path / "fedids.prom", "follow": False}, "is for --follow"),
        ):
            with pytest.raises(UserError, match=said):
                model.detect([log], tmp_path / "out", **{"follow": True, "state": tmp_path / "state"} | options)


def test_the_manual_names_every_metric():
    page = (ROOT / "docs/reference/following.md").read_text()
    assert all(f"`fedids_{name}_total`" in page for name in COUNTERS)
    assert all(f"`fedids_{name}`" in page for name in GAUGES)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_finds_no_fault_in_any_unit_of_the_manual(tmp_path):
    assert {"fedids-site.service", "fedids-coordinator.service", "fedids-detect.service"} <= UNITS.keys()
    for name, text in UNITS.items():
        (tmp_path / name).write_text(text.replace("/opt/fedids/bin/fedids", FEDIDS))
    done = subprocess.run(["systemd-analyze", "verify", *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.returncode == 0 and "fedids" not in done.stdout + done.stderr, done.stderr


def test_the_detectors_unit_writes_only_where_its_hardening_lets_it(tmp_path, started, lines):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(re.sub(r"(?<= )/(?=var|opt/zeek)|(?<==)/(?=var)", f"{tmp_path}/", UNITS["fedids-detect.service"]))
    service, places = unit["Service"], {"State": "lib", "Cache": "cache", "Logs": "log"}
    state, cache, logs = (tmp_path / "var" / place / service[f"{kind}Directory"] for kind, place in places.items())
    assert dict(each.split("=") for each in service["Environment"].split())["NUMBA_CACHE_DIR"] == str(cache)
    arguments = shlex.split(service["ExecStart"].replace("\\\n", " "))[1:]
    for path, content in ((Path(arguments[1]), STARTER.read_bytes()), (Path(arguments[2]), HEADER + b"".join(lines))):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    before = {path for path in tmp_path.rglob("*") if path.is_file()}
    with started(tmp_path / "errors", *arguments) as process:
        process.until(lambda: any(os.path.getsize(path) for path in logs.glob("*")))  # noqa: PTH202
        assert process.end() == 0
    written = {path for path in tmp_path.rglob("*") if path.is_file()} - before - {tmp_path / "errors"}
    assert {path.parent for path in written} == {state, logs}
