"""The tables, charts and predictions that a run writes."""

import base64
import re
import shutil

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fedids
from command import run
from fedids.reports.results_format import Results
from run_files import accuracy_of, files_in, typed_results

SMALL = {"model": "mlp", "sites": 2, "rounds": 4, "progress": False}
QUICK = ("--model", "mlp", "--sites", 2, "--rounds", 4)
FORMULA = "=1+1, a.csv"


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    for seed, name in enumerate((FORMULA, "b.csv")):
        run("data", "synth", "--rows", 900, "--seed", seed, "--out", folder / name)
    return folder


@pytest.fixture(scope="module")
def compared(logs, tmp_path_factory):
    return fedids.compare(**SMALL, data=logs, split="by-file", seeds=2, out=tmp_path_factory.mktemp("run"))


def test_the_api_gives_what_the_files_hold(compared):
    assert compared.results == typed_results(compared.folder, Results)
    table, written = compared.table(), pd.read_csv(compared.folder / "metrics.csv", index_col="run")
    pd.testing.assert_frame_equal(table, written, check_dtype=False)
    pd.testing.assert_frame_equal(compared.predictions(), pd.read_csv(compared.folder / "predictions.csv"))
    federated = compared.results["runs"]["federated"]
    assert table.loc["federated", "accuracy"] == federated["accuracy"]
    assert list(table.loc["federated", ["accuracy_low", "accuracy_high"]]) == federated["intervals"]["accuracy"]


def test_predictions_give_the_first_seeds_metrics_and_lead_back_to_the_input(compared, logs):
    predictions = pd.read_csv(compared.folder / "predictions.csv")
    first = pd.read_csv(compared.folder / "per-seed.csv").iloc[0]
    assert (first["run"], first["seed"], first["accuracy"]) == ("federated", 0, accuracy_of(predictions))
    labels = fedids.read(logs).to_pandas()["label"]
    assert list(labels.iloc[predictions["row"] - 1]) == list(predictions["label"])
    assert list(predictions["file"]) == [str(logs / (FORMULA if row <= 900 else "b.csv")) for row in predictions["row"]]
    confusion = pd.read_csv(compared.folder / "confusion.csv").query("run == 'federated' and flows > 0")
    assert confusion.set_index(["label", "verdict"])["flows"].to_dict() == dict(
        predictions.value_counts(["label", "verdict"])
    )


def test_attacks_of_no_class_make_the_predictions_binary_as_the_metrics_are(logs):
    test = pd.read_csv(logs / "b.csv")
    test.iloc[:20, -1] = "Something new"
    done = fedids.simulate(**SMALL, data=logs / FORMULA, test=test)
    predictions, metrics = done.predictions(), done.results["runs"]["federated"]
    assert set(predictions["label"]) == {"benign", "attack"} and list(predictions["row"]) == list(range(1, 901))
    assert accuracy_of(predictions) == metrics["accuracy"]
    assert roc_auc_score(predictions["label"] == "attack", predictions["score"]) == pytest.approx(metrics["auc"])


def test_a_sites_name_stays_text_in_a_spreadsheet(compared):
    for name in ("per-site", "class-mix", "learning-curves", "roc"):
        assert set(pd.read_csv(compared.folder / f"{name}.csv")["site"].dropna()) == {f"'{FORMULA}", "b.csv"}
    assert pd.read_csv(compared.folder / "per-site.csv")["gain"].dtype == float


def test_the_chart_files_are_the_reports_own(compared):
    embedded = re.findall(r'svg\+xml;base64,([^"]+)', (compared.folder / "report.html").read_text())
    charts = [(compared.folder / name).read_bytes() for name in ("learning-curves.svg", "roc.svg")]
    assert list(map(base64.b64decode, embedded)) == charts


def test_an_earlier_runs_files_go_with_it_and_the_users_stay(compared, tmp_path):
    compared.save(tmp_path)
    before = files_in(tmp_path)
    (tmp_path / "notes.csv").write_text("mine")
    run("simulate", *QUICK, "--out", tmp_path)
    (earlier,) = (tmp_path / "earlier").iterdir()
    assert files_in(earlier) == before
    assert before.keys() - files_in(tmp_path).keys() == {"mcnemar.csv", "own-traffic.csv", "per-seed.csv"}
    assert (tmp_path / "notes.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["predictions.csv", "roc.csv"])
def test_no_file_replaces_an_input(logs, tmp_path, name):
    flows = shutil.copy(logs / "b.csv", tmp_path / name)
    for given in (["--data", flows], ["--data", tmp_path], ["--test", flows]):
        with pytest.raises(fedids.UserError, match="is one of the inputs"):
            run("simulate", *QUICK, *given, "--out", tmp_path)
    with pytest.raises(fedids.UserError, match="is one of the inputs"):
        fedids.simulate(**SMALL, data=fedids.read(flows)).save(tmp_path)
    assert files_in(tmp_path) == {name: (logs / "b.csv").read_bytes()}


def test_a_run_inside_its_folder_of_flows_is_not_read_as_flows(compared, logs, tmp_path):
    shutil.copy(logs / "b.csv", tmp_path)
    compared.save(tmp_path / "run")
    again = fedids.simulate(**SMALL, data=tmp_path, out=tmp_path / "run")
    assert again.results["data"]["files"] == [str(tmp_path / "b.csv")]


def test_a_private_comparison_adds_its_charts_and_spending(logs, tmp_path):
    fedids.compare(**SMALL | {"rounds": 2}, data=logs / "b.csv", test=logs / FORMULA, epsilon=(3, 8), out=tmp_path)
    results = typed_results(tmp_path, Results)
    assert {"epsilon-accuracy.svg", "epsilon-recall.svg", "metrics-held-out.csv"} < files_in(tmp_path).keys()
    spent = pd.read_csv(tmp_path / "privacy.csv").rename(columns={"site": "name"})
    assert spent.to_dict("records") == results["privacy"]["sites"]
    assert list(pd.read_csv(tmp_path / "metrics.csv")["epsilon"].fillna(0)) == [3, 8, 0, 0, 0]
