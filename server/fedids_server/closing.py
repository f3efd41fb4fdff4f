"""After the last round of a real run: the sites' counts come in, and the final model goes out."""

import logging
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fedids.messages import EVALUATE, FINISH, Code, Counts, Plan, Refusal, Request, pack, read_body
from fedids.optimiser import State
from fedids_server.roster import Roster

log = logging.getLogger(__name__)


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


def deliver(roster: Roster, plan: Plan, model: bytes, sites: Collection[str]) -> None:
    replies = dict(roster.reach(sites, FINISH, pack(Request(plan=plan), model=model)))
    for name in sorted({*sites, *replies}):
        if name not in replies or replies[name].has_error():
            log.warning("%s did not take the final model: send it model.safetensors.", name, extra={"site": name})
