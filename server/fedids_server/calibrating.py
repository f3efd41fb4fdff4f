"""The coordinator's side of calibration: it puts each question to the sites, and adds up the answers it can trust.

From three answers up, no one site can outweigh the rest. A hostile site can still pass off its own attacks as benign
traffic, and can move a threshold so that between about a quarter of the budget and twice the budget is spent.
Secure aggregation hides the single answers, and so turns these limits off.
"""

import logging
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
import torch
from flwr.app import Message, RecordDict
from torch import Tensor

from fedids.calibration.fitting import calibrate
from fedids.calibration.questions import (
    CALIBRATE,
    FULL_SAY,
    MASKED_UNIT,
    MOST_FLOWS,
    CalibrationRequest,
    Question,
    Shapes,
    Tensors,
    joined,
    parted,
    read_tensors,
    size_of,
)
from fedids.calibration.record import Calibration
from fedids.calibration.tails import is_tail
from fedids.detector import Detector
from fedids.messages import Code, Plan, Refusal, pack, read_masked
from fedids.optimiser import State
from fedids.privacy.masking import unmask
from fedids.shares import MAJORITY_NEEDS
from fedids_server.defences import NORM_BOUND, shrinking
from fedids_server.roster import Roster
from fedids_server.spool import Spool

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_ENOUGH_TO_CHECK = 1000
"""With fewer flows than this, the other sites can't tell what the largest site's tail should look like."""
_LARGEST = 1e12
"""Far above any honest sum, and far enough below the largest float that no sum of squares overflows."""


def gather(roster: Roster, plan: Plan, detector: Detector, sites: Collection[str]) -> Calibration | None:
    """Answers have no noise, so a private run asks for none."""
    if plan.training.epsilon:
        return None
    panel = _Panel(roster, plan, detector, sites)
    return calibrate(panel.ask_masked if plan.training.secure_aggregation else panel.ask, detector, plan.training.seed)


class _Panel:
    """A site that misses a question is not waited for again, and one that fails a question is not heard again."""

    def __init__(self, roster: Roster, plan: Plan, detector: Detector, sites: Collection[str]) -> None:
        self._roster, self._plan, self._detector = roster, plan, detector
        self._awaited, self._failed = set(sites), set[str]()

    def ask(self, question: Question, given: Tensors) -> Tensors:
        shapes = question.answered(self._detector)
        content = self._content(CalibrationRequest(plan=self._plan, question=question), given)
        with Spool() as spool:
            replies = self._roster.reach(self._awaited, CALIBRATE, content)
            answers = dict(self._read(replies, lambda reply: spool.keep(checked(read_tensors(reply, shapes)))))
            self._awaited &= answers.keys()
            return add_up([answers[name] for name in sorted(answers)], shapes)

    def ask_masked(self, question: Question, given: Tensors) -> Tensors:
        """A sum needs every site of its roster, so it is asked for again without those that failed."""
        shapes = question.answered(self._detector)
        size = size_of(shapes)
        while members := [each for each in self._roster.free() if each.name not in self._failed]:
            seats = tuple(each.greeting.seat for each in members if each.greeting.seat)
            request = CalibrationRequest(
                plan=self._plan, question=question, occasion=secrets.token_hex(16), roster=seats
            )
            names = {each.node: each.name for each in members}
            replies = self._roster.exchange(CALIBRATE, dict.fromkeys(names, self._content(request, given)))
            words, missing = np.zeros(size, np.uint64), set(names.values())
            named = ((names[node], reply) for node, reply in replies)
            for name, masked in self._read(named, lambda reply: read_masked(reply, size)):
                words += masked
                missing.remove(name)
            self._failed |= missing
            if not missing:
                total = unmask(words, State(torch.zeros(size))).weights * MASKED_UNIT
                try:
                    return checked(parted(total, shapes), sites=len(members))
                except Refusal as refusal:
                    log.warning("Calibration is abandoned, since a masked sum holds %s.", refusal)
                    self._failed.update(names.values())
        return add_up([], shapes)

    def _content(self, request: CalibrationRequest, given: Tensors) -> RecordDict:
        return pack(
            request, State(joined({"weights": self._detector.weights()} | given, request.shapes(self._detector)))
        )

    def _read(
        self, replies: Iterable[tuple[str, Message]], read: Callable[[Message], Answer]
    ) -> Iterator[tuple[str, Answer]]:
        for name, reply in replies:
            try:
                if name not in self._failed:
                    yield name, read(self._roster.accepted(reply))
            except Refusal as refusal:
                log.warning("%s has no part in calibration: %s.", name, refusal, extra={"site": name})
                self._failed.add(name)


def checked(answer: Tensors, sites: int = 1) -> Tensors:
    for name, part in answer.items():
        kind = name.rpartition(".")[2]
        most = sites * {"say": FULL_SAY, "sites": 1, "counts": MOST_FLOWS}.get(kind, _LARGEST)
        if part.max() > most or part.min() < (-most if kind == "pull" else 0):
            raise Refusal(Code.MALFORMED, "numbers out of range")
        if kind.endswith("_tail") and not (is_tail(part) and part[0] <= sites * MOST_FLOWS):
            raise Refusal(Code.MALFORMED, "counts that no flows could give")
    return answer


def add_up(answers: Sequence[Mapping[str, Tensor]], shapes: Shapes) -> Tensors:
    """The sum, after each site's part has been cut down to size. A site that has nothing to say doesn't count."""
    total = {}
    for name, shape in shapes.items():
        speaking = [answer for answer in answers if answer[name].any()]
        parts = _limited(name, speaking) if len(speaking) >= MAJORITY_NEEDS else [each[name] for each in speaking]
        total[name] = sum(parts, torch.zeros(shape))
    return total


def _limited(name: str, answers: Sequence[Mapping[str, Tensor]]) -> Iterable[Tensor]:
    """The large parts are loaded one at a time."""
    view, _, kind = name.rpartition(".")
    if kind == "counts":
        sizes = torch.stack([answer[name].sum(1, keepdim=True) for answer in answers])
        return (answer[name] * factor for answer, factor in zip(answers, _at_most_half(sizes), strict=True))
    if kind == "pull":
        says = [answer[f"{view}.say"][:, None] for answer in answers]
        factors = shrinking(answer[name] / say.clamp(min=1) for answer, say in zip(answers, says, strict=True))
        return (
            answer[name] * (factor * say.clamp(max=1))
            for answer, say, factor in zip(answers, says, factors, strict=True)
        )
    parts = [answer[name] for answer in answers]
    if kind.endswith("_tail"):
        return _limited_tails(torch.stack(parts))
    if kind == "losses":
        parts = [losses - losses.min() for losses in parts]
    if kind in ("losses", "spread", "distances"):
        return [part * factor for part, factor in zip(parts, shrinking(parts), strict=True)]
    return parts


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
