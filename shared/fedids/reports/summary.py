"""The answer in words and tables, the same in the terminal and on the page. Its input is results.json."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from fedids.base.text import counted
from fedids.evaluation.metrics import FEWEST_OF_A_KIND, Metrics
from fedids.evaluation.runs import Headline, Privacy, RunResult
from fedids.evaluation.significance import PairedTest
from fedids.models.model_file import HOLDS_SUMMARIES
from fedids.reports.privacy import privacy_notes
from fedids.reports.results_format import Results
from fedids.reports.sites import better_choices, choices_by_site
from fedids.reports.tables import left_out_runs
from fedids.training.settings import NEEDS_EVERY_FLOW

_DETECTION = ["Attacks caught", "Caught, by kind", "False alarms"]
_RIVALS = {"alone": "training alone", "starter": "the starter"}
_MOST_SITES_NAMED = 5


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def percent(share: float | None, digits: int = 2) -> str:
    return "n/a" if share is None else f"{share:.{digits}%}"


def decimal(value: float | None, digits: int = 3) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"


def count(number: float) -> str:
    return f"{number:,.1f}".removesuffix(".0")


def run_title(name: str) -> str:
    if name.startswith("recipe"):
        return f"{name.capitalize()} (centralised)"
    return {"alone": "Each site alone", "svm": "SVM"}.get(name, name[0].upper() + name[1:])


def tested_on(results: Results) -> str:
    """The flows that the headline metrics come from, as a noun phrase."""
    data, flows = results["data"], count(results["runs"]["federated"]["flows"])
    if data["test_files"]:
        return f"the {flows} flows of {file_names(data['test_files'])}"
    return f"{flows} held-out synthetic flows" if data["synthetic"] else f"{flows} held-out flows"


def file_names(files: list[str]) -> str:
    return ", ".join(Path(file).name for file in files) if len(files) <= 3 else f"{len(files)} files"


def answer(results: Results) -> str:
    sites, model = len(results["sites"]), results["settings"]["model"]
    synthetic = " of synthetic flows" if results["data"]["synthetic"] and results["data"]["test_files"] else ""
    private = f" at ε={epsilon:.3g}" if (epsilon := results["privacy"]["epsilon"]) else ""
    text = f"Federated over {counted(sites, 'site')}{synthetic}{private}, {model}"
    if "site" in results["data"]:  # a site's own report, which knows nothing of the other sites
        text = f"The federation's {model}"
    return " ".join([f"{text} {_how_it_does(results)}.", *_on_other_networks(results), *_who_loses(results)])


def _how_it_does(results: Results) -> str:
    run, flaw = results["runs"]["federated"], results["flaw"]
    flows = tested_on(results) + (f" at {results['data']['site']}" if "site" in results["data"] else "")
    if flaw:
        return f"{flaw}, so it can't tell attacks from normal traffic"
    if not run["flows"]:
        return "was trained, but there were no flows to score it on"
    if run["attack_recall"] is None:
        return f"flags {percent(run['false_positive_rate'])} of {flows}, which hold no attack to score it on"
    return f"{_detects(run)}, on {flows}"


def _detects(run: Metrics) -> str:
    by_kind = "" if run["recall_by_kind"] is None else f" ({percent(run['recall_by_kind'])} by kind)"
    found = {
        f"catches {percent(run['attack_recall'])} of the attacks{by_kind}": run["attack_recall"],
        f"raises false alarms on {percent(run['false_positive_rate'])} of the benign flows": run["false_positive_rate"],
    }
    return " and ".join(text for text, share in found.items() if share is not None)


def _on_other_networks(results: Results) -> list[str]:
    if "left_out" not in results or results["flaw"]:
        return []
    mean = results["left_out"]["mean"]["federated"]
    return [f"On a network that it never saw, a federation {_detects(mean)}, on average."]


def _who_loses(results: Results) -> list[str]:
    """Each site is named once. A site's own report has one site, whose flows are all that it scores."""
    runs, site = results["runs"], results["data"].get("site")
    sites: Mapping[str, Mapping[str, Metrics]] = {site: runs} if site else choices_by_site(results)
    losers = {name: better[-1] for name, choices in sites.items() if (better := better_choices(choices))}
    found = []
    for rival, words in _RIVALS.items():
        if names := [name for name, best in losers.items() if best == rival]:
            lose, their = ("loses", "its") if len(names) == 1 else ("lose", "their")
            found.append(f"On {their} own traffic, {_listed(names)} {lose} by federating, against {words}.")
    return found


def _listed(sites: list[str]) -> str:
    if len(sites) > _MOST_SITES_NAMED:
        sites = [*sites[: _MOST_SITES_NAMED - 1], f"{len(sites) - _MOST_SITES_NAMED + 1:,} more sites"]
    return " and ".join(filter(None, (", ".join(sites[:-1]), sites[-1])))


def notes(results: Results) -> list[str]:
    """What a reader must know before trusting the metrics."""
    data, federated, found = results["data"], results["runs"]["federated"], []
    if data["synthetic"]:
        found.append("The training flows are synthetic: these metrics say nothing about real traffic.")
    if data["synthetic"] and "starter" in results["runs"]:
        found.append("The starter was made by the same generator as the synthetic networks, which flatters it.")
    if federated["recall_by_kind"] is not None:
        found.append(
            f"By kind is the mean over each file's classes of attack that have {FEWEST_OF_A_KIND} scored flows or more."
        )
    if federated["flows"] and len(federated["per_class"]) < len(data["classes"]):
        by_sites = "declined" in results and not data["test_files"]
        why = "Sites don't say which attacks they hold" if by_sites else "Some test attacks are of none of the classes"
        found.append(f"{why}, so all flows are scored as benign or attack.")
    if results["held_out"] and not results["held_out"]["certain"]:
        found.append("This run continues one that may have held out other flows, so held-out metrics may be too good.")
    no_novelty = "Novelty detection is off: `fedids calibrate` adds a novelty score and thresholds from your traffic."
    found.append(HOLDS_SUMMARIES if results["calibration"] else no_novelty)
    if "seeds" in federated:
        found.append(f"Metrics are means over {len(federated['seeds'])} seeds. The model saved is the first seed's.")
    for site, reasons in federated.get("dropped_updates", {}).items():
        found += [f"Dropped {counted(n, 'update')} from {site}: {reason}." for reason, n in reasons.items()]
    found += [f"{site} declined the run: {reason}." for site, reason in results.get("declined", {}).items()]
    found += [f"{site} did not get the model: {reason}." for site, reason in results.get("without_model", {}).items()]
    for site, taken in results.get("took_model", {}).items():
        found.append(f"{site} took the model." if taken else f"{site} did not take the model, and keeps its own.")
    return _main_run_notes(results) + found + _site_notes(results) + _recipe_notes(results) + privacy_notes(results)


def _main_run_notes(results: Results) -> list[str]:
    """Which of the listed values the run that is just called Federated has."""
    settings, main = results["settings"], results["runs"]["federated"]["setup"]
    values = {
        "other_models": f"with model {main['model']}",
        "further_strategies": f"with strategy {main['strategy']}",
        "further_splits": f"on split {main['split']}",
        "further_epsilons": f"at ε={main['epsilon']:g}" if main["epsilon"] else "without privacy",
    }
    listed = [text for key, text in values.items() if settings.get(key)]
    if not listed:
        return []
    found = [
        f"Federated, with nothing beside it, is the run {', '.join(listed)}. Its model is the one saved, and each "
        "other federated run differs from it in the one setting that it names, and in the defaults that go with that, "
        "such as the rounds and their steps."
    ]
    if settings.get("further_splits"):
        found.append(f"The sites that are listed, and that train alone, are those of the split {main['split']}.")
    return found


def _site_notes(results: Results) -> list[str]:
    runs, init, found = results["runs"], results["settings"].get("init"), []
    if "alone" in runs and "by_site" not in runs["alone"]:
        found.append(
            "This split deals out one pool of flows, so no site has traffic of its own, and Each site alone is the "
            "mean of their models on everybody's. To see what a site gains, use --split by-network."
        )
    elif "alone" in runs and results["data"]["test_files"]:
        found.append("On the test files, Each site alone is the mean of the sites' models.")
    if "starter" in runs and results["settings"].get("epsilon"):
        found.append(
            "Here the starter too has only each day's history, so `fedids evaluate starter` may find it better."
        )
    if init not in (None, "starter") and "left_out" in results:
        found.append(f"Every federation starts from {init}, which may have trained on the network that is left out.")
    return found


def _recipe_notes(results: Results) -> list[str]:
    courses = {name: run["course"] for name, run in results["runs"].items() if "course" in run}
    if not courses:
        return []
    found = [f"A recipe can't be federated: {NEEDS_EVERY_FLOW}. The other networks train in our way."]
    for name, course in courses.items():
        ended = "stopped early, after" if course["stopped_early"] else "ran all of its"
        recall = f" Its graph's recall is {percent(course['graph_recall'], 1)}." if "graph_recall" in course else ""
        found.append(
            f"{run_title(name)} {ended} {course['epochs']} epochs, and kept epoch {course['best_epoch']}.{recall}"
        )
    if results["data"]["test_files"]:
        found.append("A recipe chooses its epoch on the held-out flows, so its metrics on those are optimistic.")
    return found


def _detection(run: Metrics) -> list[str]:
    return [percent(run[key]) for key in ("attack_recall", "recall_by_kind", "false_positive_rate")]


def metrics_table(title: str, runs: Mapping[str, Metrics]) -> Table:
    rows = [
        [run_title(name), *_detection(run), percent(run["accuracy"]), count(run["errors"]), decimal(run["macro_f1"])]
        for name, run in runs.items()
    ]
    return Table(title, ["", *_DETECTION, "Accuracy", "Errors", "Macro-F1"], rows)


def headline_tables(results: Results) -> list[Table]:
    """The test metrics and, apart from them, those of the training files' held-out flows."""
    scored = results["runs"]["federated"]["flows"]
    tables = [metrics_table(f"On {tested_on(results)}", results["runs"])] if scored else []
    held_out = {name: run["held_out"] for name, run in results["runs"].items() if "held_out" in run}
    if held_out:
        flows = count(held_out["federated"]["flows"])
        tables.append(metrics_table(f"On {flows} flows held out of the training data", held_out))
    return tables


def chance_tables(results: Results) -> list[Table]:
    """Whether the differences are more than chance, once there are several seeds or further runs."""
    tables = [intervals_table(results["runs"])] if "intervals" in results["runs"]["federated"] else []
    if sum(len(pair["seeds"]) for pair in results.get("mcnemar", ())) > 1:
        tables.append(mcnemar_table(results["mcnemar"]))
    return tables


def intervals_table(runs: Mapping[str, RunResult]) -> Table:
    shown: dict[Headline, Callable[[float], str]] = {"attack_recall": percent, "recall_by_kind": percent}
    shown |= {"false_positive_rate": percent, "accuracy": percent, "macro_f1": decimal}
    rows = [
        [
            run_title(name),
            *(" to ".join(map(show, run["intervals"][key] or ())) or "n/a" for key, show in shown.items()),
        ]
        for name, run in runs.items()
    ]
    header = ["", *_DETECTION, "Accuracy", "Macro-F1"]
    return Table("95% intervals of the means on the test flows", header, rows)


def mcnemar_table(pairs: list[PairedTest]) -> Table:
    """results.json holds every pair of runs. This shows those with the federated run, and those between recipes."""
    rows = [
        [
            f"{run_title(pair['first'])} against {run_title(pair['second'])}",
            *(
                ", ".join(count(seed[key]) for seed in pair["seeds"])
                for key in ("only_first_wrong", "only_second_wrong")
            ),
            ", ".join(f"{seed['p']:.2g}" for seed in pair["seeds"]),
        ]
        for pair in pairs
        if pair["first"] == "federated" or all(pair[run].startswith("recipe") for run in ("first", "second"))
    ]
    title = "McNemar's test on the test flows" + (", seed by seed" if len(pairs[0]["seeds"]) > 1 else "")
    return Table(title, ["", "Only the first is wrong", "Only the second", "p"], rows)


def sites_table(results: Results) -> Table:
    rows = [
        [f"{site['name']} (hostile)" if site.get("hostile") else site["name"], count(site["flows"])]
        for site in results["sites"]
    ]
    return Table("The sites", ["Site", "Flows"], rows)


def own_traffic_table(results: Results) -> Table:
    """It has no rows unless the input names the sites."""
    rows = []
    for site, choices in choices_by_site(results).items():
        *others, federated = _group(site, choices)
        rows += [*([*row, ""] for row in others), [*federated, ", ".join(better_choices(choices))]]
    return Table("Each site, on its own held-out traffic", ["Site", "Flows", "Model", *_DETECTION, "Loses to"], rows)


def left_out_table(results: Results) -> Table:
    """It has no rows unless networks were left out."""
    rows = [row for network, runs in left_out_runs(results) for row in _group(network or "Mean", runs)]
    return Table("Each network, left out of the federation", ["Network", "Flows", "Model", *_DETECTION], rows)


def _group(name: str, runs: Mapping[str, Metrics]) -> list[list[str]]:
    """A row for each run on the same flows, of which the first names them."""
    rows = [["", "", model.capitalize(), *_detection(run)] for model, run in runs.items()]
    rows[0][:2] = name, count(round(next(iter(runs.values()))["flows"]))
    return rows


def spending_table(privacy: Privacy) -> Table:
    keys: Final = ("epsilon", "delta", "noise_multiplier", "sample_rate", "steps")
    rows = [[site["name"], *(f"{site[key]:.6g}" for key in keys)] for site in privacy["sites"]]
    return Table("Privacy spent", ["Site", "ε", "δ", "Noise multiplier", "Sample rate", "Steps"], rows)


def classes_table(runs: Mapping[str, Metrics]) -> Table:
    rows = [
        [name, count(own["support"])]
        + [decimal(run["per_class"][name]["f1"] if own["support"] else None) for run in runs.values()]
        for name, own in next(iter(runs.values()))["per_class"].items()
    ]
    return Table("F1 for each class", ["Class", "Flows", *map(run_title, runs)], rows)


def ranking_table(runs: Mapping[str, Metrics]) -> Table:
    rows = [
        [
            run_title(name),
            *map(percent, run["recall_at_false_positive_rate"].values()),
            decimal(run["auc"], 5),
        ]
        for name, run in runs.items()
        if "auc" in run
    ]
    header = ["", "Recall at 0.1% false positives", "Recall at 1% false positives", "AUC"]
    return Table("Attacks caught within a budget of false positives", header, rows)
