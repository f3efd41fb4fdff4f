"""After the last round of a real run: the sites' counts come in, and the final model goes out."""

import logging
import time
from collections.abc import Callable, Collection, Iterable

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fedids.messages import EVALUATE, FINISH, Code, Counts, Plan, Refusal, Request, pack, read_body
from fedids.optimiser import State
from fedids_server.attendance import Attendance
from fedids_server.roster import Roster

log = logging.getLogger(__name__)


class Owed:
    """The sites that have trained and are still admitted. The last exchanges share one wait for them."""

    def __init__(
        self, trained: Collection[str], attendance: Attendance, connected: Callable[[], Iterable[str]]
    ) -> None:
        self._trained, self._attendance, self._connected = trained, attendance, connected
        self._until = time.monotonic() + attendance.waiting.wait

    def all(self) -> set[str]:
        return set(self._trained) & set(self._attendance.admitted())

    def awaited(self) -> set[str]:
        return self.all() if time.monotonic() < self._until else self.all() & set(self._connected())


def gather_counts(roster: Roster, plan: Plan, weights: Tensor, sites: Collection[str]) -> NDArray[np.int64]:
    """The sum of the confusion matrices of those sites that agree to send one. Counts have no mask."""
    classes = len(plan.blueprint.classes)
    total = np.zeros((classes, classes), np.int64)
    request = pack(Request(plan=plan), State(weights))
    for name, reply in () if plan.training.secure_aggregation else roster.reach(sites, EVALUATE, request):
        try:
            confusion = read_body(roster.accepted(reply), Counts).confusion
            if [len(row) for row in confusion] != [classes] * classes:
                raise Refusal(Code.MALFORMED, "a matrix of the wrong shape")
            total += confusion
        except Refusal as refusal:
            log.warning("No counts from %s: %s.", name, refusal, extra={"site": name})
    if not total.any():
        log.warning("No site sent counts, so the model is not scored: use --test, or `fedids evaluate`.")
    return total


def deliver(roster: Roster, plan: Plan, model: bytes, owed: Owed) -> None:
    replies = dict(roster.reach(owed.awaited(), FINISH, pack(Request(plan=plan), model=model)))
    for name in sorted({*owed.all(), *replies}):
        if name not in replies or replies[name].has_error():
            log.warning("%s did not take the final model: send it model.safetensors.", name, extra={"site": name})
