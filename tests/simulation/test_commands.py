"""`compare` and its report, as a user meets them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from command import fedids, refusal, run
from fedids import __version__, load
from fedids.base.errors import UserError
from fedids.reports.results_format import Results
from fedids_sim.settings import SimulationSettings
from run_files import typed_results

CONFIGS = Path(__file__).parents[2] / "configs"
MARKUP = "<img src=x onerror=alert(1)>$_$[bold].csv"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    printed = fedids("compare", "--out", out).stdout
    return out, printed, json.loads((out / "results.json").read_text())


@pytest.fixture(scope="module")
def page():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


@pytest.fixture(scope="module")
def flows(tmp_path_factory):
    path = tmp_path_factory.mktemp("flows") / "flows.csv"
    fedids("data", "synth", "--rows", 600, "--out", path)
    return path


def test_the_demo_shows_different_networks_and_says_that_they_are_made_up(demo):
    out, printed, results = demo
    assert results == typed_results(out, Results)
    assert (results["data"]["schema"], results["settings"]["split"]) == ("behaviour", "by-network")
    kinds = {site["name"]: {name for name, flows in site["classes"].items() if flows} for site in results["sites"]}
    assert list(kinds) == ["office", "campus", "server", "devices"]
    assert len(set(map(frozenset, kinds.values()))) == 4
    federated = results["runs"]["federated"]
    assert federated["recall_by_kind"] > 0.9 and federated["false_positive_rate"] < 0.02
    assert f"catches {federated['attack_recall']:.2%}" in printed.splitlines()[0]
    assert "synthetic" in printed.splitlines()[0] and "same generator" in printed
    assert results["data"]["synthetic"]
    assert results["privacy"]["epsilon"] is None


def test_each_network_is_left_out_and_scored_on_all_its_flows(demo):
    out, _, results = demo
    networks, mean = results["left_out"]["networks"], results["left_out"]["mean"]
    assert sum(runs["federated"]["flows"] for runs in networks.values()) == results["data"]["flows"]
    assert {runs["federated"]["setup"]["sites"] for runs in networks.values()} == {3}
    written = pd.read_csv(out / "left-out.csv").fillna({"network": "mean"}).set_index(["run", "network"])
    for name in ("starter", "federated"):
        recalls = [runs[name]["recall_by_kind"] for runs in networks.values()]
        assert mean[name]["recall_by_kind"] == pytest.approx(sum(recalls) / 4)
        assert list(written["recall_by_kind"][name]) == pytest.approx([*recalls, mean[name]["recall_by_kind"]])


def test_the_demos_model_and_the_starter_run_on_a_generated_log(demo, tmp_path):
    log = tmp_path / "conn.log"
    run("data", "synth", "--network", "office", "--rows", 3000, "--seed", 1, "--out", log)
    labels = pd.read_csv(log, sep="\t", comment="#", header=None).iloc[:, -2]
    # The starter takes the office's honest agent for a beacon.
    for model, false_alarms in (("starter", 0.2), (demo[0] / "model.safetensors", 0.02)):
        flagged = load(model).predict(log)["verdict"].isin(["scan", "c2"])
        assert flagged[labels.isin(["scan", "c2"]).to_numpy()].mean() > 0.8
        assert flagged[(labels == "benign").to_numpy()].mean() < false_alarms


def test_the_report_gives_the_answer_first_and_needs_nothing_else(demo, page):
    out, printed, results = demo
    requests, faults = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: faults.append(message.text))
    page.goto((out / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert not faults
    assert page.locator("p").first.inner_text() == printed.splitlines()[0]
    table = page.locator("#answer table")
    assert f"{results['runs']['centralised']['accuracy']:.2%}" in table.inner_text()
    assert table.bounding_box()["y"] + table.bounding_box()["height"] < page.viewport_size["height"]
    assert page.locator("#learning img, #roc img").evaluate_all("all => all.map(i => i.naturalWidth > 0)") == [True] * 2
    assert page.locator("#sites .mix").count() == 4
    assert page.locator("#own-traffic tbody tr").count() == 4 * 3
    assert page.locator("#left-out tbody tr").count() == 5 * 2
    assert page.locator("#classes tbody tr").count() == 6
    cells = page.locator("#confusion td").all_inner_texts()
    assert sum(int(cell.replace(",", "") or 0) for cell in cells) == results["data"]["test"]
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_test_file_is_reported_beside_the_held_out_flows_and_names_stay_text(flows, page, tmp_path):
    shutil.copy(flows, tmp_path / MARKUP)
    for name, seed in (("other.csv", 1), ("test.csv", 2)):
        fedids("data", "synth", "--rows", 400, "--seed", seed, "--out", tmp_path / name)
    (tmp_path / "run.yaml").write_text("rounds: 50\nsplit: by-file\ntest: test.csv\n")
    printed = fedids("compare", "run.yaml", "--data", MARKUP, "--data", "other.csv", "--rounds", 2, cwd=tmp_path).stdout
    (out,) = (tmp_path / "runs").iterdir()
    results = json.loads((out / "results.json").read_text())
    federated, alone = results["runs"]["federated"], results["runs"]["alone"]
    assert (results["settings"]["rounds"], federated["flows"], alone["flows"]) == (2, 400, 400)
    assert federated["held_out"]["flows"] == alone["held_out"]["flows"] == pytest.approx(150, abs=35)
    assert sum(own["flows"] for own in alone["by_site"].values()) == federated["held_out"]["flows"]
    assert MARKUP in printed
    page.goto((out / "report.html").as_uri())
    assert page.locator("#answer table").count() == 2
    assert page.locator("#sites tbody th").first.inner_text() == MARKUP
    scored = json.loads(fedids("evaluate", out / "model.safetensors", tmp_path / "test.csv", "--json").stdout)
    assert scored["confusion"] == federated["confusion"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--data", "absent.csv"], "absent.csv"),
        (["--data", "flows.csv", "--sites", 900], "use fewer sites"),
        (["--model", "gta"], "did you mean 'gat'"),
        (["--split", "dirichlet:0"], "ALPHA above 0"),
        (["--rounds", "many"], "--rounds"),
        (["--out", "flows.csv/run"], "choose another folder"),
        (["absent.yaml"], "absent.yaml"),
        (["--data", "flows.csv", "conn.log.zst"], "conn.log.zst stands where a YAML config belongs"),
        (["--data", "flows.csv", "b.csv", "c.csv"], "b.csv stands where a YAML config belongs: put --data"),
    ],
)
def test_a_mistake_gets_one_line(flows, options, words):
    assert words in refusal("simulate", *options, cwd=flows.parent)
    assert not (flows.parent / "runs").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("round: 5", "unknown key 'round': did you mean 'rounds'"),
        ("rounds: 5\nrounds: 6", "line 2.*set twice"),
        ("sites: 0", "sites: .*greater than or equal to 1"),
        ("- gat", "key: value"),
        ("a: " + "[" * 5000, "nested over"),
        ("a: &a [1]\nb: *a", "alias"),
    ],
    ids=range(6),
)
def test_a_bad_config_is_named(tmp_path, text, words):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(UserError, match=f"run.yaml.*{words}"):
        SimulationSettings.load(tmp_path / "run.yaml", {})


@pytest.mark.parametrize("config", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.name)
def test_the_configs_are_valid(config):
    assert SimulationSettings.load(config, {}).model_fields_set


def test_help_imports_nothing_heavy_and_telemetry_is_off():
    script = "import os, sys, fedids_cli.main; print(os.environ['FLWR_TELEMETRY_ENABLED'], *sys.modules)"
    telemetry, *modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert telemetry == "0"
    assert not {"torch", "numpy", "pydantic", "flwr", "pyarrow"} & set(modules)


def test_help_shows_brackets_as_they_are():
    shown = fedids("evaluate", "--help").stdout
    assert "[default: 0.01]" in shown and "\\" not in shown


def test_the_version_is_shown():
    assert fedids("--version").stdout == f"fedids {__version__}\n"


def test_arguments_have_help_and_a_typo_gets_one_suggestion():
    assert "Files, zips or folders" in fedids("detect", "--help").stdout
    assert refusal("simulat").count("Did you mean 'simulate'") == 1
