"""The app on Flower's own SuperLink and SuperNodes."""

import json
import logging
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from flwr.app import Context, Message, RecordDict

from command import refusal, run
from deployment.federation import Federation, sent
from deployment.stock import StockFlower
from fedids.base.errors import UserError
from fedids.federation.flower.identity import assign_message_id, start_local_run
from fedids.federation.messages import (
    DESCRIBE,
    END,
    EVALUATE,
    HELLO,
    TRAIN,
    ErrorCode,
    Offer,
    Receipt,
    Request,
    TrainRequest,
    pack,
    read_body,
    read_name,
    read_update,
)
from fedids.federation.status import read_status
from fedids.models.model_file import load_model
from fedids.training.optimiser import State
from fedids_client import supernode
from fedids_client.folder import SiteFolder
from fedids_client.partner import Partner
from fedids_server import named_grid, superlink_app
from fedids_server.dispatcher import is_lost
from fedids_server.flower_app import RunConfig
from fedids_server.named_grid import NamedGrid
from fedids_sim.grid import InProcessGrid
from privacy.asking import in_behaviour, plan, start_of
from privacy.logs import network, write_log

ROUNDS = 2
SITES = ("acme", "globex")
PLAN = plan(model="mlp")


def read_json(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The same two sites' flows under `server run`, and then under `flwr run` in folders that have no invite."""
    root = tmp_path_factory.mktemp("stock")
    with StockFlower(root / "flower") as flower, Federation(root) as ours:
        flower.start_superlink()
        for name in SITES:
            ours.add_site(name)
            run("client", "init", root / "stock" / name, "--name", name, "--data", root / f"{name}.csv", "--no-dp")
            flower.start_supernode(root / "stock" / name)
        server = ours.start_server("--rounds", ROUNDS, "--quorum", 2, "--out", root / "ours")
        for process in (server, *map(ours.start_site, SITES)):
            process.ends()
        run("server", "flower-app", root / "app")
        output = flower.run(root / "app", f'sites=2 quorum=2 rounds={ROUNDS} out="{root / "theirs"}"')
    assert "The run is over." in output, output
    return root


def test_stock_processes_give_the_model_and_the_results_of_server_run(both):
    ours, theirs = (load_model(both / each / "model.safetensors") for each in ("ours", "theirs"))
    assert theirs.card == ours.card
    torch.testing.assert_close(theirs.detector.weights(), ours.detector.weights(), rtol=0, atol=1e-6)
    ours, theirs = (read_json(both / each / "results.json") for each in ("ours", "theirs"))
    assert theirs["sites"] == ours["sites"] and [site["name"] for site in theirs["sites"]] == list(SITES)
    assert theirs["runs"]["federated"]["confusion"] == ours["runs"]["federated"]["confusion"]
    assert theirs["without_model"] == {}
    assert (both / "theirs/report.html").exists() and not (both / "theirs/checkpoint.safetensors").exists()


@pytest.mark.parametrize("name", SITES)
def test_a_supernode_logs_its_replies_and_keeps_its_own_copy_of_the_model(both, name):
    site = both / "stock" / name
    log = map(json.loads, (site / "sent.jsonl").read_text().splitlines())
    assert [(entry["type"], entry["round"]) for entry in log] == [
        (DESCRIBE, 0),
        (HELLO, 0),
        (TRAIN, 1),
        (TRAIN, 2),
        (EVALUATE, 2),
        ("query.finish", 2),
    ]
    assert load_model(site / "model.safetensors").calibration is not None
    assert read_json(site / "results.json")["runs"] == read_json(both / name / "results.json")["runs"]
    assert (site / "finished").exists() and not (site / "flower-run").exists()


def test_the_app_holds_no_code_and_has_nothing_installed(both):
    assert [file.name for file in (both / "app").iterdir()] == ["pyproject.toml"]
    assert tomllib.loads((both / "app/pyproject.toml").read_text())["project"]["dependencies"] == []
    assert "name a new folder" in refusal("server", "flower-app", both / "app")


def test_client_run_asks_for_the_invite_that_such_a_site_lacks(both):
    assert "has no invite" in refusal("client", "run", both / "stock/acme")
    assert "it has no invite" in run("client", "status", both / "stock/acme")


# The rest call the same two apps in this process. Like a SuperNode, they carry nothing from one message to the next.


@pytest.fixture(autouse=True)
def logs_as_they_were(monkeypatch, caplog):
    for module in (supernode, superlink_app):
        monkeypatch.setattr(module, "log_through_flower", lambda *packages: None)
    for package in ("fedids_client", "fedids_server"):
        monkeypatch.setattr(logging.getLogger(package), "propagate", True)
    monkeypatch.setattr(named_grid, "POLL_SECONDS", 0)


def context_of(site, run_id=1, **run_config):
    return Context(run_id, 2, {"site": str(site.path)} if site else {}, RecordDict(), run_config)


def ask(site, kind, content=None, **context):
    start_local_run()
    return supernode.app(Message(content or pack(), 2, kind), context_of(site, **context))


def update_of(site, **context):
    start = start_of(PLAN)
    reply = ask(site, TRAIN, pack(TrainRequest(plan=PLAN, round=1, batch=32), start), **context)
    return read_update(reply, start).weights


class Nodes(InProcessGrid):
    run = SimpleNamespace(run_id=1)

    def __init__(self, sites, pool, run_id=1):
        def node(site):
            return lambda message, context: supernode.app(message, context_of(site, run_id))

        self.nodes = {100 - number: node(site) for number, site in enumerate(sites)}
        super().__init__(self.nodes, pool)
        self.replies = {}

    def push_messages(self, messages):
        ids = super().push_messages(messages)
        while replies := super().pull_messages([]):
            self.replies[replies[0].metadata.reply_to_message_id] = replies[0]
        return ids

    def pull_messages(self, message_ids):
        return [self.replies.pop(id) for id in message_ids]


def flwr_run(nodes, run_id=1, **run_config):
    with ThreadPoolExecutor(1) as pool:
        superlink_app.app(Nodes(nodes, pool, run_id), context_of(None, **run_config))


@pytest.fixture
def add_site(tmp_path):
    return Federation(tmp_path).add_site


def test_a_private_run_is_charged_to_the_ledger_and_one_past_the_limit_is_refused(add_site, tmp_path):
    limited, unlimited = add_site("limited", epsilon_limit=3), add_site("unlimited")
    (tmp_path / "private.yaml").write_text("model: mlp\nlocal_steps: 30\nrounds: 9\nepsilon: 2.5\n")
    config = {"sites": 2, "quorum": 2, "rounds": 2, "config": str(tmp_path / "private.yaml")}
    flwr_run([limited, unlimited], out=str(tmp_path / "first"), **config)
    assert sum(charge["steps"] for charge in read_json(limited.path / "ledger.json")["charges"]) == 60
    for site in (limited, unlimited):
        receipts = [json.loads(entry["values"]["body"]["json"]) for entry in sent(site.path)]
        assert [receipt["spending"]["steps"] for receipt in receipts] == [30, 60]
    assert load_model(tmp_path / "first/model.safetensors").card.privacy.epsilon == pytest.approx(2.5, abs=0.05)
    with pytest.raises(UserError, match="Too few sites have the privacy budget left"):
        flwr_run([limited, unlimited], run_id=2, out=str(tmp_path / "second"), **config)
    assert len(sent(limited.path)) == 2 and not (limited.path / "flower-run").exists()


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"epsilon_limit": 3}, ErrorCode.PRIVACY_REQUIRED),
        ({"limits": {"max_steps": 1}}, ErrorCode.TOO_MANY_STEPS),
        ({"min_partners": 3}, ErrorCode.MASKING_REQUIRED),
    ],
)
def test_the_limits_of_site_yaml_decline_a_run_and_status_says_why(add_site, settings, code):
    site = add_site("a", **settings)
    assert ask(site, HELLO, pack(Request(plan=PLAN))).error.code == code
    ask(site, END)
    assert "declined a request" in read_status(site.path, []).last_error
    assert json.loads(site.sent_log.read_text().splitlines()[0])["error"]["code"] == code


def test_changes_to_the_files_wait_for_the_next_run(add_site, tmp_path):
    add_site("other")
    (tmp_path / "flows/today").mkdir(parents=True)
    shutil.copy(add_site("first").data[0], tmp_path / "flows/today/a.csv")
    site = SiteFolder.create(tmp_path / "site", None, [tmp_path / "flows"], name="a", epsilon_limit=None)
    ask(site, DESCRIBE)
    before = update_of(site)
    shutil.copy(tmp_path / "other.csv", tmp_path / "flows/today/a.csv")
    ask(site, HELLO, pack(Request(plan=PLAN)))
    assert update_of(site).equal(before)
    ask(site, DESCRIBE, run_id=2)
    assert not update_of(site, run_id=2).equal(before)
    replaced = ask(site, TRAIN, pack(TrainRequest(plan=PLAN, round=2, batch=32), start_of(PLAN)), run_id=1)
    assert replaced.error.code == ErrorCode.FAILED


def test_a_site_of_sensor_logs_offers_behaviour_and_trains_in_it_privately(tmp_path):
    log = write_log(tmp_path / "conn.log", network())
    site = SiteFolder.create(tmp_path / "site", None, [log], name="a", epsilon_limit=3)
    offer = read_body(ask(site, DESCRIBE), Offer)
    private = in_behaviour(epsilon=3)
    reply = ask(site, TRAIN, pack(TrainRequest(plan=private, round=1, batch=32), start_of(private)))
    assert (offer.schema_name, read_body(reply, Receipt).spending.unit) == ("behaviour", "source-day")
    assert read_status(site.path, []).privacy["epsilon_spent"] > 0


def test_counts_are_given_for_one_model_only(add_site):
    site, weights = add_site("a"), start_of(PLAN).weights
    ask(site, DESCRIBE)
    first, again, other = (
        ask(site, EVALUATE, pack(Request(plan=PLAN), State(each))) for each in (weights, weights, weights + 1)
    )
    assert first.has_content() and again.has_content()
    assert other.error.code == ErrorCode.COUNTS_NOT_SHARED


def test_a_run_config_chooses_nothing_at_a_site(add_site):
    own, other = add_site("own"), add_site("other")
    start_local_run()
    chosen = {"site": str(other.path), "out": str(other.path)}
    replies = [
        supernode.app(Message(pack(), 2, DESCRIBE), Context(1, 2, node_config, RecordDict(), chosen))
        for node_config in ({"site": str(own.path)}, {})
    ]
    assert read_name(replies[0]) == "own" and replies[1].has_error()
    assert not other.sent_log.exists()


def test_the_cause_of_a_fault_stays_at_the_site(add_site, monkeypatch, caplog):
    damaged, gone, failing = map(add_site, ("damaged", "gone", "failing"))
    with damaged.data[0].open("a") as file:
        file.write("1,2,secret\n")
    (gone.path / "site.yaml").unlink()
    reasons = [ask(site, DESCRIBE).error.reason for site in (damaged, gone, None)]
    reasons.append(ask(failing, "query.unknown").error.reason)
    monkeypatch.setattr(Partner, "__init__", lambda *arguments: float("secret"))
    reasons.append(ask(failing, DESCRIBE).error.reason)
    assert reasons == ["FAILED", "NO_SITE", "NO_SITE", "FAILED", "FAILED"]
    assert str(damaged.data[0]) in read_status(damaged.path, []).last_error
    assert not (damaged.path / "flower-run").exists()
    assert all(text in caplog.text for text in ("is not a site's folder", "--node-config", "'secret'"))


def test_a_site_that_fails_to_make_its_report_still_takes_the_model(add_site, tmp_path, monkeypatch):
    site = add_site("a")
    monkeypatch.setattr("fedids_client.outcome.site_outcome", lambda site: float("secret"))
    flwr_run([site], sites=1, rounds=1, model="mlp", out=str(tmp_path / "out"))
    assert read_json(tmp_path / "out/results.json")["without_model"] == {}
    assert load_model(site.received.model).card == load_model(tmp_path / "out/model.safetensors").card
    assert site.received.model.name in read_status(site.path, []).last_error


def test_the_same_run_config_resumes_a_run_that_was_cut_short(add_site, tmp_path, monkeypatch):
    site, config = add_site("a"), {"sites": 1, "rounds": 3, "model": "mlp"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(superlink_app._LoggedBars, "add", lambda *arguments: Mock(side_effect=KeyboardInterrupt))
        flwr_run([site], out=str(tmp_path / "resumed"), **config)
    flwr_run([site], run_id=2, out=str(tmp_path / "resumed"), **config)
    assert [entry["round"] for entry in sent(site.path)] == [1, 2, 3]
    flwr_run([site], run_id=3, out=str(tmp_path / "whole"), **config)
    resumed, whole = (load_model(tmp_path / each / "model.safetensors") for each in ("resumed", "whole"))
    assert resumed.detector.weights().equal(whole.detector.weights())


def test_a_site_declines_secure_aggregation(add_site, caplog):
    masked = plan(secure_aggregation=True, epsilon=3)
    assert ask(add_site("a"), HELLO, pack(Request(plan=masked))).error.code == ErrorCode.MALFORMED
    assert "fedids client run" in caplog.text


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        ({"secure_aggregation": True, "epsilon": 3}, "use `fedids server run`"),
        ({"sites": ""}, "sites=3"),
        ({"sites": 0}, "sites: "),
        ({"out": ""}, "out="),
        ({"quorum": 3}, "raise sites"),
        ({"rounds": "many"}, "rounds: "),
    ],
)
def test_a_run_config_that_cannot_work_is_refused_with_its_fix(given, fix):
    with pytest.raises(UserError, match=fix):
        RunConfig.read({"sites": 2, "out": "run", "model": ""} | given)


def test_a_node_without_a_site_or_with_a_name_that_is_taken_is_left_out(add_site, caplog):
    site = add_site("a")
    with ThreadPoolExecutor(1) as pool:
        nodes = Nodes([site, None, site], pool)
        grid = NamedGrid(nodes)
        (first,) = grid.get_node_ids()
        assert "it needs fedids" in caplog.text and "another is online as a" in caplog.text
        del nodes.nodes[first]
        (second,) = grid.get_node_ids()
    assert second != first and grid.name_of(second) == "a"


def test_a_message_that_the_superlink_will_not_take_counts_as_lost():
    start_local_run()
    message = Message(pack(), 2, HELLO)
    assign_message_id(message, "id")
    grid = NamedGrid(SimpleNamespace(push_messages=lambda messages: [""]))
    (reply,) = grid.pull_messages(grid.push_messages([message]))
    assert is_lost(reply) and reply.metadata.reply_to_message_id == "id"
