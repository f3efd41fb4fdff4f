"""`fedids calibrate`: the questions of a federation's calibration, put to one file of a site's own normal traffic."""

from dataclasses import replace
from functools import partial

from fedids.calibration.answers import FEWEST_FLOWS, Respondent
from fedids.calibration.fitting import calibrate, measure
from fedids.calibration.record import Calibration
from fedids.errors import UserError
from fedids.flows.table import Flows
from fedids.model_file import TrainedModel

FEWEST_BENIGN = 2 * FEWEST_FLOWS


def recalibrated(model: TrainedModel, flows: Flows, *, refit: bool) -> TrainedModel:
    """The model with thresholds set on these flows. With `refit`, or if it has none, a new novelty score too."""
    benign = int((flows.labels == 0).sum())
    if benign < FEWEST_BENIGN:
        raise UserError(f"{benign:,} benign flows are too few to calibrate on: give {FEWEST_BENIGN}, or better 10,000.")
    old = model.calibration
    kept = None if refit else old
    ask = partial(Respondent(flows, flows if kept else None).answer, detector=model.detector)
    found: Calibration | None
    if kept:
        found = measure(ask, kept.typical, kept.novelty)
    elif not (found := calibrate(ask, model.detector)):
        raise UserError("Too few of these benign flows differ from each other: give a longer stretch of traffic.")
    if benign == len(flows):  # without attacks, the loss would only ever ask for more confidence
        found = replace(found, temperature=old.temperature if old else 1.0)
    uncovered = model.card.privacy.model_copy(update={"epsilon": None, "delta": None})  # these figures have no noise
    return replace(model, card=model.card.model_copy(update={"privacy": uncovered}), calibration=found)


def describe(before: TrainedModel, after: TrainedModel) -> list[str]:
    assert after.calibration
    flows = after.calibration.benign_flows
    lines = [f"Set the thresholds on {flows:,} benign flows, enough for budgets down to 1 in {flows + 1:,}."]
    if not before.calibration or before.calibration.novelty is not after.calibration.novelty:
        lines.append("Learned the novelty score and the typical values from the other benign flows.")
    if after.card.synthetic:
        lines.append("The classifier was trained on synthetic flows.")
    return [*lines, "The new file describes these flows, and no privacy guarantee of the run covers that."]
