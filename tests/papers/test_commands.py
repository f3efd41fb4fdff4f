"""`compare` with several runs, and `tune`, as a user runs them."""

import json
import statistics
from pathlib import Path

import pytest
import yaml

from command import fedids, refusal
from fedids.base.errors import UserError
from fedids.base.progress import Bars
from fedids_sim import scoring
from fedids_sim.dataset import load_dataset
from fedids_sim.experiment import run_experiment
from fedids_sim.settings import SimulationSettings
from fedids_sim.tuning import search_space, tune

KNN = Path(__file__).parents[2] / "configs/papers/knn-flow-graphs.yaml"
SMALL = {"synthetic_flows": 600, "sites": 2, "rounds": 3, "local_steps": 2, "batch": 64}


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    config = yaml.safe_load(KNN.read_text()) | SMALL
    config["recipe"]["epochs"] = 2
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    options = ("--model", "gat, SAGE", "--baselines", "--seeds", 2, "--binary", "--out", folder)
    printed = fedids("compare", folder / "config.yaml", *options).stdout
    return printed, json.loads((folder / "results.json").read_text()), (folder / "report.html").read_text()


def test_every_run_is_scored_on_the_same_flows(compared):
    runs = compared[1]["runs"]
    assert list(runs) == [
        *("federated", "federated sage", "centralised", "centralised sage", "alone", "recipe", "recipe sage"),
        *("random forest", "svm", "logistic regression", "gradient boosting"),
    ]
    assert len({run["flows"] for run in runs.values()}) == 1
    assert runs["federated"]["auc"] != runs["federated sage"]["auc"]
    assert runs["recipe"]["course"]["graph_recall"] > 0.99


def test_means_have_intervals(compared):
    for run in compared[1]["runs"].values():
        low, high = run["intervals"]["accuracy"]
        assert low <= run["accuracy"] <= high
        assert run["accuracy"] == pytest.approx(statistics.mean(seed["accuracy"] for seed in run["seeds"]))


def test_mcnemars_counts_agree_with_each_seeds_errors(compared):
    runs, pairs = compared[1]["runs"], compared[1]["mcnemar"]
    assert len(pairs) == 45
    for pair in pairs:
        for test, first, second in zip(
            pair["seeds"], *(runs[pair[n]]["seeds"] for n in ("first", "second")), strict=True
        ):
            assert test["only_first_wrong"] - test["only_second_wrong"] == first["errors"] - second["errors"]


def test_the_terminal_and_the_page_tell_the_same(compared):
    for text in (compared[0], compared[2]):
        for words in ("95% intervals", "Federated against Federated sage", "Recipe sage (centralised)", "synthetic"):
            assert words in text


def test_each_model_takes_its_own_defaults_and_the_users_choices():
    settings = SimulationSettings.load(None, {"model": "cnn-bilstm,gat", "rounds": 150, "data": "flows.csv"})
    gat = settings.changed(model="gat")
    assert (settings.width, gat.width, gat.rounds) == (48, 64, 150)


def test_a_faulty_model_in_a_list_is_refused_before_any_training():
    assert "did you mean 'sage'" in refusal("compare", "--model", "gat,sag")
    with pytest.raises(UserError, match="gcn can't train privately"):
        SimulationSettings.load(None, {"model": "gat,gcn", "epsilon": "3", "data": "not read.csv"})
    other_paper = SimulationSettings.load(KNN.with_name("cnn-lstm-dnn.yaml"), SMALL | {"model": "cnn,gcn"})
    with pytest.raises(UserError, match="The recipe has no gcn"):
        run_experiment(other_paper, Bars(), compare=True)


@pytest.mark.parametrize("model", ["gcn", "sage", "cnn-lstm-dnn", "cnn-bilstm-no-attention", "cnn", "rnn"])
def test_each_model_learns_federated(model):
    rounds = 20 if model in ("gcn", "sage") else 14
    settings = SimulationSettings(model=model, synthetic_flows=4000, sites=2, split="iid", rounds=rounds, binary=True)
    assert run_experiment(settings, Bars(), compare=False).results["runs"]["federated"]["auc"] > 0.9


def test_a_resumed_search_goes_as_an_unbroken_one_and_its_best_config_repeats_its_score(tmp_path):
    settings = SimulationSettings(**SMALL, model="mlp")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(SMALL | {"model": "mlp"}))
    tune(settings, tmp_path / "unbroken", Bars(), trials=7, metric="accuracy")
    tune(settings, tmp_path / "resumed", Bars(), trials=5, metric="accuracy")
    printed = fedids("tune", tmp_path / "config.yaml", "--trials", 7, "--out", tmp_path / "resumed").stdout
    assert "best of 7 trials" in printed and "synthetic validation flows" in printed
    assert printed.splitlines()[-1].startswith("Wrote trials.json and best.yaml")
    unbroken, resumed = (json.loads((tmp_path / name / "trials.json").read_text()) for name in ("unbroken", "resumed"))
    assert unbroken == resumed
    assert len({str(trial["chosen"]) for trial in resumed["trials"]}) == 7

    best = SimulationSettings.load(tmp_path / "resumed/best.yaml", {})
    curve = run_experiment(best, Bars(), compare=False).results["runs"]["federated"]["curve"]
    assert curve[-1]["accuracy"] == max(trial["score"] for trial in resumed["trials"])
    with pytest.raises(UserError, match="differs in rounds"):
        tune(settings.changed(rounds=4), tmp_path / "resumed", Bars(), trials=8, metric="accuracy")


def test_a_search_scores_validation_flows_only(tmp_path, monkeypatch):
    settings, seen, measure = SimulationSettings(**SMALL, model="mlp"), set(), scoring.measure
    monkeypatch.setattr(scoring, "measure", lambda flows, given: seen.update(flows.rows) or measure(flows, given))
    tune(settings, tmp_path, Bars(), trials=1, metric="macro_f1")
    assert seen == set(load_dataset(settings, settings, Bars()).divide(settings.split, 2, 0).validation.rows)


def test_the_best_config_finds_its_earlier_model_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier = run_experiment(SimulationSettings(**SMALL, model="mlp"), Bars(), compare=False).model
    Path("earlier").write_bytes(earlier.to_bytes())
    tune(SimulationSettings(**SMALL, model="mlp", init="earlier"), Path("search"), Bars(), trials=1, metric="accuracy")
    monkeypatch.chdir("search")
    assert SimulationSettings.load(Path("best.yaml"), {}).init.read_bytes() == earlier.to_bytes()


def test_a_setting_that_the_user_gave_is_held():
    assert list(search_space(SimulationSettings(width=32))) == ["learning_rate", "weight_decay", "layers", "neighbours"]
