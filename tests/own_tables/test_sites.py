"""Real sites with columns of their own."""

import json

import pytest
import yaml

import fedids
from command import refusal, run
from deployment.federation import Federation
from fedids.federation.messages import DESCRIBE, ErrorCode, Plan, pack
from fedids.flows.options import ReadOptions
from fedids.privacy.terms import Noising
from fedids.training.settings import RunSettings, Training
from fedids_server.start import first_detector
from fedids_sim.synthetic import write_synthetic
from own_tables.tables import FLAGS, saved, table
from privacy.asking import Asked

WHOLE = {"epsilon": 3, "rounds": 1, "local_steps": 60, "model": "mlp", "width": 8}


@pytest.fixture
def declared(tmp_path):
    text = run("data", "inspect", saved(table(300, 9), tmp_path / "sample.csv"), *FLAGS, "--declaration")
    (tmp_path / "schema.yaml").write_text(text)
    return yaml.safe_load(text)


def plan_for(declared, **settings):
    settings = RunSettings(**declared, **settings)
    return Plan.of(first_detector(settings, "own", settings.classes, None).spec, settings.part(Training))


def site_with(federation, name, frame, declared):
    saved(frame, federation.root / f"{name}.csv")
    return federation.add_site(name, epsilon_limit=3, reading=declared)


def test_a_real_run(tmp_path, declared):
    with Federation(tmp_path) as federation:
        frames = {"a": table(900, 1), "b": table(900, 2).iloc[:, ::-1].replace("icmp", "quic")}
        for name, frame in frames.items():
            options = ["--name", name, "--invite", federation.folder.path / "invite.yaml", "--no-dp"]
            options += ["--data", saved(frame, tmp_path / f"{name}.csv")]
            if name == "a":
                assert "declares `features`" in refusal("client", "init", tmp_path / name, *options, *FLAGS)
            run("client", "init", tmp_path / name, *options, "--config", tmp_path / "schema.yaml")
            run("server", "admit", federation.folder.path, tmp_path / name / f"{name}.pub")
        assert "declares `features`" in refusal("server", "run", federation.folder.path, *FLAGS)
        federation.start_server(tmp_path / "schema.yaml", "--rounds", 15, "--wait", 200, "--out", tmp_path / "run")
        for name in frames:
            federation.start_site(name)
        for process in federation.processes.values():
            process.ends()
    assert len(json.loads((tmp_path / "run/results.json").read_text())["sites"]) == 2
    for folder in ("run", "b"):
        assert fedids.load(tmp_path / folder / "model.safetensors").evaluate(table(300, 3))["accuracy"] > 0.95


def test_no_answer_depends_on_the_words_and_classes_that_a_site_holds(tmp_path, declared):
    federation = Federation(tmp_path)
    odd = table(900, 2).assign(proto="quic", Kind="worm")
    sites = [Asked(site_with(federation, name, frame, declared)) for name, frame in {"a": table(), "b": odd}.items()]
    offers = [site(DESCRIBE, pack()).content["body"]["json"] for site in sites]
    assert offers[0] == offers[1]
    assert sites[0].join_reply(plan_for(declared, **WHOLE)) == sites[1].join_reply(plan_for(declared, **WHOLE))
    probe = [each | {"words": ["quic"]} if each["name"] == "proto" else each for each in declared["features"]]
    for site in sites:
        assert site.hello(plan_for(declared | {"features": probe}, **WHOLE)).error.code == ErrorCode.WRONG_SCHEMA
        assert site.hello(plan_for(declared | {"classes": ["worm"]}, **WHOLE)).error.code == ErrorCode.WRONG_CLASSES
        assert site.train(plan_for(declared, **WHOLE)).has_content()


def reworded(features):
    return [each | {"words": ["udp", "quic"]} if "words" in each else each | {"scale": 10} for each in features[::-1]]


CHANGES = {
    "another order, words and scales in a new export": (lambda f: f.iloc[::-1, ::-1].drop(columns="id"), reworded),
    "a column dropped": (lambda f: f, lambda features: features[1:]),
    "a column added": (lambda f: f.iloc[:, ::-1], lambda features: [*features, {"name": "sport"}]),
    "relabelled": (lambda f: f.assign(Kind="normal"), lambda features: features),
    "renamed": (
        lambda f: f.rename(columns={"dport": "port"}),
        lambda features: [features[0] | {"name": "port"}, *features[1:]],
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_another_declaration_gets_no_new_budget(tmp_path, declared, change):
    federation, (export, declare) = Federation(tmp_path), CHANGES[change]
    assert Asked(site_with(federation, "a", table(), declared)).train(plan_for(declared, **WHOLE)).has_content()
    other = declared | {"features": declare(declared["features"])}
    assert site_with(federation, "b", export(table()), other).open_ledger().summary()["unspent_flows"] == 0
    assert site_with(federation, "c", export(table(900, 5)), other).open_ledger().summary()["epsilon_spent"] == 0


def test_rows_that_were_one_flow_under_fewer_features_have_all_spent(tmp_path, declared):
    federation, few = Federation(tmp_path), declared | {"features": declared["features"][:3]}
    first = site_with(federation, "a", table(), few)
    assert len(first.flows) < 800 and Asked(first).train(plan_for(few, **WHOLE)).has_content()
    summary = site_with(federation, "b", table(), declared).open_ledger().summary()
    assert (summary["flows"], summary["unspent_flows"]) == (900, 0)


@pytest.mark.parametrize("own_first", [True, False])
def test_a_known_format_has_one_budget_in_its_schema_and_in_own(tmp_path, own_first):
    federation = Federation(tmp_path)
    for name in "ab":
        with (tmp_path / f"{name}.csv").open("wb") as file:
            write_synthetic(file, 400, 0)
    own = ReadOptions(schema="own", label="Label", binary=True, features=[{"name": "Flow Duration"}])
    first, second = (own, {}) if own_first else ({}, own)
    ledger = federation.add_site("a", epsilon_limit=3, reading=first).open_ledger()
    ledger.account("0", 0).charge("0", Noising(2, 0.05), 10)
    assert federation.add_site("b", epsilon_limit=3, reading=second).open_ledger().summary()["unspent_flows"] == 0
