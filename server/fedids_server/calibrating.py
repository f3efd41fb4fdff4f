"""The coordinator's side of calibration: it puts each question to the sites, and adds up the answers it can trust.

From three answers up, no one site can outweigh the rest. A hostile site can still pass off its own attacks as benign
traffic, and can move a threshold so that between about a quarter of the budget and twice the budget is spent.
"""

import logging
from collections.abc import Collection

import torch
from torch import Tensor

from fedids.calibration.fitting import calibrate
from fedids.calibration.questions import (
    CALIBRATE,
    FULL_SAY,
    MOST_FLOWS,
    CalibrationRequest,
    Question,
    Shapes,
    Tensors,
    may_ask,
    pack_tensors,
    read_tensors,
)
from fedids.calibration.record import Calibration
from fedids.calibration.tails import is_tail
from fedids.detector import Detector
from fedids.messages import Code, Plan, Refusal
from fedids.shares import MAJORITY_NEEDS
from fedids_server.defences import NORM_BOUND, shrunk
from fedids_server.roster import Roster

log = logging.getLogger(__name__)

_ENOUGH_TO_CHECK = 1000
"""With fewer flows than this, the other sites can't tell what the largest site's tail should look like."""
_LARGEST = 1e12
"""Far above any honest sum, and far enough below the largest float that no sum of squares overflows."""


def gather(roster: Roster, plan: Plan, detector: Detector, sites: Collection[str]) -> Calibration | None:
    """A site that misses a question is not waited for again, and one that fails a question is not heard again."""
    if not may_ask(plan):
        return None
    weights, awaited, failed = {"weights": detector.weights()}, set(sites), set[str]()

    def ask(question: Question, given: Tensors) -> Tensors:
        request, shapes = CalibrationRequest(plan=plan, question=question), question.answered(detector)
        replies = roster.reach(awaited, CALIBRATE, pack_tensors(weights | given, request.shapes(detector), request))
        answers = []
        for name in sorted(replies.keys() - failed):
            try:
                answers.append(checked(read_tensors(roster.accepted(replies[name]), shapes)))
            except Refusal as refusal:
                log.warning("%s has no part in calibration: %s.", name, refusal, extra={"site": name})
                failed.add(name)
        awaited.intersection_update(replies.keys() - failed)
        return add_up(answers, shapes)

    return calibrate(ask, detector, plan.training.seed)


def checked(answer: Tensors) -> Tensors:
    for name, part in answer.items():
        kind = name.rpartition(".")[2]
        most = {"say": FULL_SAY, "sites": 1, "counts": MOST_FLOWS}.get(kind, _LARGEST)
        if part.max() > most or part.min() < (-most if kind == "pull" else 0):
            raise Refusal(Code.MALFORMED, "numbers out of range")
        if kind.endswith("_tail") and not (is_tail(part) and part[0] <= MOST_FLOWS):
            raise Refusal(Code.MALFORMED, "counts that no flows could give")
    return answer


def add_up(answers: list[Tensors], shapes: Shapes) -> Tensors:
    """The sum, after each site's part has been cut down to size. A site that has nothing to say doesn't count."""
    total = {}
    for name, shape in shapes.items():
        speaking = [answer for answer in answers if answer[name].any()]
        parts = _limited(name, speaking) if len(speaking) >= MAJORITY_NEEDS else [each[name] for each in speaking]
        total[name] = sum(parts, torch.zeros(shape))
    return total


def _limited(name: str, answers: list[Tensors]) -> list[Tensor]:
    parts = [answer[name] for answer in answers]
    view, _, kind = name.rpartition(".")
    if kind == "counts":
        counts = torch.stack(parts)
        return list(counts * _at_most_half(counts.sum(2, keepdim=True)))
    if kind.endswith("_tail"):
        return _limited_tails(torch.stack(parts))
    if kind == "pull":
        says = [answer[f"{view}.say"][:, None] for answer in answers]
        moves = shrunk([pull / say.clamp(min=1) for pull, say in zip(parts, says, strict=True)])
        return [move * say for move, say in zip(moves, says, strict=True)]
    if kind == "losses":
        return shrunk([losses - losses.min() for losses in parts])
    return shrunk(parts) if kind in ("spread", "distances") else parts


def _limited_tails(tails: Tensor) -> list[Tensor]:
    """No site has over half the flows, nor much over three times as many above a rung as all the others."""
    if tails[:, 0].sum() - tails[:, 0].max() < _ENOUGH_TO_CHECK:
        return list(tails)
    tails = tails * _at_most_half(tails[:, :1])
    others = tails.double().sum(0) - tails
    return list(tails.minimum(NORM_BOUND * others + 1).float().cummin(1).values)


def _at_most_half(sizes: Tensor) -> Tensor:
    """For each site, what its size must be multiplied by, so as not to exceed the others' together."""
    return ((sizes.sum(0) - sizes) / sizes.clamp(min=1)).clamp(max=1)
