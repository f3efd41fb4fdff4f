"""Whether a run's model is to replace the live one. Both are scored bare, as a calibration has seen the same flows."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedids.detection.verdicts import predict
from fedids.evaluation.flaws import find_flaw
from fedids.evaluation.gains import FEWER_CAUGHT, MORE_FALSE_ALARMS
from fedids.evaluation.metrics import count_confusion
from fedids.evaluation.significance import mcnemar
from fedids.flows.behaviour.events import channels_of
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.generated.examples import generated_examples
from fedids.flows.schema import BENIGN
from fedids.flows.table import Flows
from fedids.models.detector import Detector
from fedids.models.model_file import STARTER, TrainedModel, load_model
from fedids_client.live_model import Decision
from fedids_client.local_flows import LocalFlows
from fedids_client.trained_on import TrainedOn

_LEVEL = 0.05
"""Of the sign test."""
_GENERATED_HOSTS = 100
_Mask = NDArray[np.bool_]


class _Margins(NamedTuple):
    """Shares of the flows. A loss between the two counts only if it is spread over channels beyond chance."""

    level: float
    large: float


_ATTACKS, _ONE_KIND = _Margins(FEWER_CAUGHT, 0.05), _Margins(0.05, 0.05)
_BENIGN = _Margins(MORE_FALSE_ALARMS, 0.01)
_ASSUMED_BENIGN = _Margins(0.01, 0.01)
"""The starter's own alerts are left out of these, and a new alert may be a true one."""
_GENERATED_ATTACKS, _GENERATED_BENIGN = _Margins(0.1, 0.1), _Margins(0.05, 0.05)
"""A model of real traffic may rightly differ from the generator, so these find only what is gross."""
_GENERATED_NAMES = _Margins(0.5, 0.5)
"""A model that has lost a class still flags most of its flows, as the next likeliest."""


@dataclass(frozen=True)
class _Scores:
    """Whether each of some flows was flagged, by the new model and by another."""

    new: _Mask
    other: _Mask
    channels: NDArray[np.intp]

    def loss(self, which: _Mask, what: str, margins: _Margins, *, attacks: bool) -> Iterator[str]:
        """In words, if the new model is worse on these flows."""
        new, other = self.new[which], self.other[which]
        more_flagged = new.astype(int) - other
        more_wrong = -more_flagged if attacks else more_flagged
        if not len(new) or (share := more_wrong.mean()) <= margins.level:
            return
        trials = more_wrong if share > margins.large else np.bincount(self.channels[which], more_wrong)
        test = mcnemar(trials > 0, trials < 0)
        if test["p"] < _LEVEL and test["only_first_wrong"] > test["only_second_wrong"]:
            yield f"it flags {new.mean():.2%} of {len(new):,} {what}, against {other.mean():.2%}"


class Comparison:
    """`held_out` are the flows that the new model's run held out."""

    def __init__(self, flows: LocalFlows, held_out: Flows, trained_on: TrainedOn, *, assume_benign: bool) -> None:
        self._flows, self._held_out, self._trained_on = flows, held_out, trained_on
        self._benign = _ASSUMED_BENIGN if assume_benign else _BENIGN

    def decide(self, new: TrainedModel, live: TrainedModel | None) -> Decision:
        behaviour = new.card.spec.behaviour
        if live and (live.card.flaw or not self._flows.can_give(live.card.spec)):
            live = None
        starter = load_model(STARTER) if behaviour else None
        if not (current := live or starter):
            return Decision(take=True, reason="the site had no sound model for these flows")
        if current.card.spec.behaviour and not behaviour:
            return Decision(take=False, reason="it is not in the behaviour schema, so it can't see scans or beacons")

        name = "the starter" if current.card.public else "the live model"
        flows, scores = self._on_own_flows(new.detector, current.detector)
        losses = [f"{loss} for {name}" for loss in self._own_losses(flows, scores)]
        if starter:
            others = {"the starter": starter.detector}
            if current.card.spec.behaviour:
                others[name] = current.detector
            losses += _generated_losses(new.detector, others)
        confusion = count_confusion((flows.labels != 0).astype(int), scores.new.astype(int), 2).tolist()
        if not losses and (flaw := new.card.flaw or find_flaw(new.detector, [confusion])):
            losses = [f"it {flaw}"]
        if losses:
            return Decision(take=False, reason=losses[0])
        before = name if current.card.public else "the model before it"
        return Decision(take=True, reason=f"it is no worse than {before}: {_figures(flows, scores, behaviour)}")

    def _on_own_flows(self, new: Detector, current: Detector) -> tuple[Flows, _Scores]:
        """Each model sees the flows in its own schema, and with its own kind of history."""
        flows = self._held_out
        as_current = self._flows.as_seen_by(current.spec, flows, new.spec)
        unseen = np.flatnonzero(~self._trained_on.holds(flows) & ~self._trained_on.holds(as_current))
        flows, as_current = flows.take(unseen), as_current.take(unseen)
        keys = flows.rows if flows.events is None else channels_of(flows.events)
        channels = np.unique(keys, return_inverse=True)[1]
        return flows, _Scores(_flagged(new, flows.values), _flagged(current, as_current.values), channels)

    def _own_losses(self, flows: Flows, scores: _Scores) -> Iterator[str]:
        yield from scores.loss(flows.labels != 0, "held-out attack flows", _ATTACKS, attacks=True)
        for label, kind in enumerate(flows.classes[1:], 1):
            yield from scores.loss(flows.labels == label, f"held-out {kind} flows", _ONE_KIND, attacks=True)
        yield from scores.loss(flows.labels == 0, "held-out benign flows", self._benign, attacks=False)


def _generated_losses(new: Detector, others: dict[str, Detector]) -> Iterator[str]:
    """The seed is secret, so no model can be fitted to these. With the starter among `others`, losses can't add up."""
    values, labels = generated_examples(_GENERATED_HOSTS, secrets.randbits(128))
    verdicts, places = _verdicts(new, values), np.arange(len(labels))
    for name, other in others.items():
        theirs = _verdicts(other, values)
        flagged = _Scores(verdicts != BENIGN, theirs != BENIGN, places)
        losses = list(flagged.loss(labels == 0, "generated benign flows", _GENERATED_BENIGN, attacks=False))
        for label, kind in enumerate(BEHAVIOUR.classes[1:], 1):
            which, what = labels == label, f"generated {kind} flows"
            losses += flagged.loss(which, what, _GENERATED_ATTACKS, attacks=True)
            if kind in new.spec.classes:
                named = _Scores(verdicts == kind, theirs == kind, places)
                losses += named.loss(which, f"{what} as {kind}", _GENERATED_NAMES, attacks=True)
        yield from (f"{loss} for {name}" for loss in losses)


def _verdicts(detector: Detector, values: NDArray[np.float32]) -> NDArray[np.str_]:
    return np.array(detector.spec.classes)[predict(detector, values).classes]


def _flagged(detector: Detector, values: NDArray[np.float32]) -> _Mask:
    return predict(detector, values).classes != 0


def _figures(flows: Flows, scores: _Scores, generated: bool) -> str:
    parts = [
        f"{scores.new[which].mean():.2%} of {which.sum():,} held-out {what} flows, against "
        f"{scores.other[which].mean():.2%}"
        for what, which in (("attack", flows.labels != 0), ("benign", flows.labels == 0))
        if which.any()
    ]
    found = f"it flags {', and '.join(parts)}" if parts else "no held-out flow is new to both"
    return f"{found}; it catches each kind of generated attack" if generated else found
