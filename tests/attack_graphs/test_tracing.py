"""A model that two sites trained on their own graphs traces intrusions on a third."""

import json
import re
import shutil

import numpy as np
import pytest
from pandas import read_csv
from playwright.sync_api import sync_playwright

from attack_graphs.networks import Network, background, burst, chain, write_flows
from command import fedids, refusal
from fedids.base.errors import UserError
from fedids.flows.io.reader import read_flows
from fedids.flows.options import ReadOptions
from fedids.flows.times import Clock
from fedids.models.model_file import load_model
from fedids.reports import trace as story
from fedids.tasks.attack_graphs.addresses import read_hosts
from fedids.tasks.attack_graphs.mulval import read_graph
from fedids.tasks.attack_graphs.tracing import trace
from fedids.tasks.nodes import sorting, traffic
from fedids.tasks.nodes.detector import load_node_model
from fedids.tasks.nodes.traffic import TrafficReader
from fedids_sim.attack_graphs.dataset import divide_flows
from fedids_sim.attack_graphs.results import GraphResults
from fedids_sim.synthetic import write_synthetic
from run_files import accuracy_of, typed_results

MARKUP = "<img src=x>"
HOSTS = {"web": "10.0.0.1", "files": "10.0.0.2", MARKUP: "2001:db8::3", "vault": "10.0.0.4"}
WEB, FILES, DESK, VAULT = ADDRESSES = list(HOSTS.values())
ATTACKER = "203.0.113.9"


class Run:
    def __init__(self, folder):
        self.folder, self.model, self.hosts = folder, folder / "model.safetensors", folder / "hosts.yaml"
        with (folder / "train.csv").open("wb") as file:
            write_synthetic(file, 20_000, 0)
        graphs = [Network(chain("payroll", "ledger")), Network(chain("'172.16.0.1'", "'172.16.0.2'"), port=22)]
        graphs = [each.write(folder / f"graph-{n}") for n, each in enumerate(graphs)]
        (folder / "short.yaml").write_text("periods: 2000\nrounds: 40\nbatch: 160\n")
        options = ("--data", folder / "train.csv", "--sites", 2, "--config", folder / "short.yaml", "--out", folder)
        self.printed = fedids("attack-graph", "train", *graphs, *options).stdout
        flows = read_flows([folder / "train.csv"], ReadOptions(), purpose="train")
        test = flows.take(divide_flows(flows, 2, 0)[-1])
        self.detector = load_node_model(self.model, "attack graphs")
        self.benign = test.values[test.labels == 0]
        attacks = test.values[test.labels != 0]
        # These tests are of what is made of evidence, so their attack flows are ones that this small model knows.
        self.attacks = attacks[self.detector.predict_flows(attacks)[1] > 0.95]
        desk = f"'{MARKUP}'"
        links = [*chain("web", "files", desk, "vault"), ("internet", desk), ("files", "web")]
        self.graph = Network(links, port=8443).write(folder / "graph")
        self.hosts.write_text(json.dumps(HOSTS))

    def flows(self, staged, benign=200):
        random = np.random.default_rng(0)
        staged = staged + background(self.benign[:benign], ADDRESSES, 1200, random)
        return write_flows(self.folder / "flows.csv", [staged[n] for n in random.permutation(len(staged))])

    def intrusion(self):
        steps = [(ATTACKER, WEB), (WEB, FILES), (FILES, "2001:DB8:0::3")]
        return [
            flow for n, ends in enumerate(steps) for flow in burst(self.attacks[12 * n :][:12], *ends, 100 + 300 * n)
        ]

    def trace(self, flows, hosts=None, graph=None):
        reader = TrafficReader([flows], ReadOptions(), Clock("UTC"))
        given = read_hosts(self.hosts) if hosts is None else hosts
        return trace(self.detector, read_graph(graph or self.graph), reader, given, 60)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Run(tmp_path_factory.mktemp("run"))


def test_training_reports_its_runs_and_keeps_no_host_name(run):
    results = json.loads((run.folder / "results.json").read_text())
    runs = results["runs"]
    assert min(runs["federated"]["f1"], runs["centralised"]["f1"]) > 0.85 and runs["always benign"]["f1"] == 0
    assert "Federated over 2 sites" in run.printed
    assert sum(band["nodes"] for band in results["uncertainty"]) == runs["federated"]["nodes"] == 1600
    assert results["thresholds"][0]["recall"] > results["thresholds"][-1]["recall"]
    assert np.sum(results["explanation"]["attention"], 2) == pytest.approx(1, abs=0.01)
    assert not any(each["name"].startswith("the word") for each in results["explanation"]["features"][:3])
    assert not any(name in run.model.read_bytes() for name in (b"payroll", b"172.16.0."))


def test_an_intrusion_is_named_in_order_and_drawn(run):
    page_file = run.folder / "trace.html"
    arguments = (run.model, run.graph, run.flows(run.intrusion()), "--hosts", run.hosts, "--out", page_file)
    answer = fedids("attack-graph", "trace", *arguments).stdout.splitlines()[0]
    assert answer == f"Probably compromised, in order: web, files, {MARKUP}."
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(page_file.as_uri())
        assert page.inner_text("#answer") == answer and not page.locator("img").count()
        assert page.locator("g.held").count() == 3 and "netAccess(vault" in "".join(
            page.locator("g.next").all_text_contents()
        )
        page.goto((run.folder / "report.html").as_uri())
        assert page.locator("#attention table").count() == 2 and page.locator("#explanation tbody tr").count() > 10


def test_a_config_gives_the_form_of_times(run):
    flows, config = run.flows(run.intrusion()), run.folder / "times.yaml"
    flows.write_text(re.sub(r"(\d{4})-(\d\d)-(\d\d)T([\d:]{8})[^,]*", r"\3/\2/\1 \4", flows.read_text()))
    config.write_text("time_format: '%d/%m/%Y %H:%M:%S'")
    printed = fedids("attack-graph", "trace", run.model, run.graph, flows, "--hosts", run.hosts, "--config", config)
    assert printed.stdout.startswith("Probably compromised, in order: web, files")


def test_the_path_follows_the_flows_and_not_the_shortcut(run):
    found = story.as_json(run.trace(run.flows(run.intrusion())))
    hops = [step["text"] for step in found["path"] if step["text"].startswith("hacl")]
    assert sorted(hop.split(",")[0] for hop in hops) == ["hacl(files", "hacl(internet", "hacl(web"]
    assert "hacl(internet,web,tcp,8443)" in hops
    assert found["fixes_from_here"][0]["text"].startswith("vulExists(vault")


def test_a_trace_is_the_same_in_small_batches(run, monkeypatch):
    flows = run.flows(run.intrusion() + burst(run.attacks[:15], ATTACKER, VAULT, 0, 61))
    whole = run.trace(flows)
    monkeypatch.setattr(sorting, "_FLOWS_A_BATCH", 10)
    monkeypatch.setattr(traffic, "_FLOWS_A_CHUNK", 30)
    found = run.trace(flows)
    assert len(whole.hosts) == 4 and (found.flows, found.path) == (whole.flows, whole.path)
    assert [vars(each) for each in found.hosts] == [pytest.approx(vars(each), abs=1e-5) for each in whole.hosts]


def test_benign_flows_and_one_stray_attack_flow_name_nobody(run):
    found = run.trace(run.flows(burst(run.attacks[:1], ATTACKER, WEB, 500)))
    assert not found.held and not found.path and story.answer(found).startswith("No privilege")
    assert len(found.next) == 2 and found.fixes.best


def test_evidence_is_carried_and_fades(run):
    def named(gap):
        return [each.host for each in run.trace(run.flows(burst(run.attacks[:15], ATTACKER, WEB, 0, gap), 0)).hosts]

    assert named(61) == ["web"] and named(86_400) == []


def test_hosts_named_by_address_need_no_file(run):
    graph = Network(chain(*(f"'{address}'" for address in (*ADDRESSES, "10.0.0.99")))).write(run.folder / "quoted")
    found = run.trace(run.flows(run.intrusion()), {}, graph)
    assert [each.host for each in found.hosts] == ADDRESSES[:3] and found.unwatched == ["10.0.0.99"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "give their addresses with --hosts"),
        ("web: 10.0.0.256", "not an address"),
        ("web: 10.0.0.1\nfiles: 10.0.0.1", "both at 10.0.0.1"),
        ("web: 10.0.0.1\nFiles: 10.0.0.2", "did you mean 'files'"),
    ],
)
def test_a_wrong_hosts_file_is_refused(run, tmp_path, text, said):
    (tmp_path / "hosts.yaml").write_text(text)
    with pytest.raises(UserError, match=said):
        run.trace(run.flows([]), read_hosts(tmp_path / "hosts.yaml"))


def test_a_model_of_another_kind_gets_one_line(run):
    assert "use it with `fedids attack-graph trace`" in refusal("hosts", "rank", run.model, run.folder / "train.csv")
    with pytest.raises(UserError, match="is a model of attack graphs, not of flows"):
        load_model(run.model)


def test_training_writes_its_tables_and_each_privileges_predictions(run):
    results, predictions = typed_results(run.folder, GraphResults), read_csv(run.folder / "predictions.csv")
    assert accuracy_of(predictions) == next(iter(results["runs"].values()))["accuracy"]
    assert predictions["period"].nunique() == results["data"]["test"]
    assert list(read_csv(run.folder / "metrics.csv")["f1"]) == [each["f1"] for each in results["runs"].values()]
    assert list(read_csv(run.folder / "node-noise.csv")["eta"]) == [each["eta"] for each in results["noise"]]
