"""What a report says about privacy, and what it costs."""

from collections.abc import Mapping

from fedids.base.text import counted
from fedids.evaluation.metrics import Metrics
from fedids.evaluation.runs import RunResult
from fedids.models.privacy_statement import FLOW, SOURCE_DAY
from fedids.privacy.masking import FEWEST_NOISELESS_PARTNERS
from fedids.reports.results_format import Results

LOST_BELOW = 0.5
"""The recall under which a class counts as lost."""
_COVERED = {
    FLOW: "one flow that a site trained on, not a host or an incident",
    SOURCE_DAY: "all that one source address did at a site in one UTC day, not its other days or its part as a target",
}


def privacy_notes(results: Results) -> list[str]:
    privacy, settings, runs = results["privacy"], results["settings"], results["runs"]
    if settings.get("epsilon") is None:
        return _masking_notes(results) if settings["secure_aggregation"] else []
    if settings.get("reproducible_noise"):
        notes = ["The noise was made from the seed, so this model is not private."]
    elif privacy["epsilon"] is None:
        notes = ["This model is not private: a site trained without privacy, so the run has no overall ε."]
    else:
        notes = [
            f"The weights are private at ε={privacy['epsilon']:.3g}, δ={privacy['delta']:g}. That covers "
            f"{_COVERED[privacy.get('unit', FLOW)]}. The counts and scores in this report are exact, and are "
            "not covered."
        ]
    if "centralised" in runs:
        notes.append("Centralised training and the sites alone have no privacy noise.")
    if settings.get("baselines"):
        notes.append("The baselines have no privacy noise.")
    for epsilon, run in private_runs(runs):
        if lost := lost_classes(run):
            notes.append(f"At ε={epsilon:g} these classes are lost, with under half their flows named right: {lost}.")
    return notes


def _masking_notes(results: Results) -> list[str]:
    """Simulated sites have nothing to hide from their user, so they mask with whoever is drawn."""
    few = len(results["sites"]) <= FEWEST_NOISELESS_PARTNERS or results["settings"]["participation"] < 1
    text = f"Real sites would decline this run: without noise, they mask only with the same {FEWEST_NOISELESS_PARTNERS}"
    return [f"{text} or more partners in every round."] if few and "train" in results["data"] else []


def private_runs(runs: Mapping[str, RunResult]) -> list[tuple[float, RunResult]]:
    """The runs of the main model at each ε that was asked for, in order of ε."""
    named = (run for name, run in runs.items() if name == "federated" or name.startswith("federated epsilon"))
    return sorted(((run["epsilon"], run) for run in named if run.get("epsilon")), key=lambda pair: pair[0])


def lost_classes(run: Metrics) -> str:
    return ", ".join(
        f"{name} ({counted(round(own['support']), 'test flow')})"
        for name, own in run["per_class"].items()
        if own["recall"] is not None and own["recall"] < LOST_BELOW
    )
