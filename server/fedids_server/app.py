"""The one ServerApp. Simulation and deployment differ only in the `Grid` that carries its messages."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flwr.app import Context, Message
from flwr.serverapp import Grid, ServerApp

from fedids.detector import Detector
from fedids.errors import UserError
from fedids.flows.table import Flows
from fedids.messages import TRAIN, Code, Plan, Refusal, TrainRequest, pack, read_state
from fedids.optimiser import State
from fedids_server import defences
from fedids_server.evaluation import curve_point, is_evaluated
from fedids_server.roster import Member, Roster
from fedids_server.strategies import STRATEGIES
from fedids_server.strategies.averaging import Round

log = logging.getLogger(__name__)

SMALLEST_BATCH = 32


@dataclass
class Progress:
    """All that a run has reached after a round, and all that it needs to go on."""

    state: State
    round: int = 0
    curve: list[dict[str, Any]] = field(default_factory=list)
    dropped: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each site, how many of its updates were dropped, by reason."""


class Coordinator:
    """Trains `detector` by the plan. When `run` returns, the detector holds the final weights."""

    def __init__(
        self,
        plan: Plan,
        detector: Detector,
        *,
        name_of: Callable[[int], str],
        validation: Flows | None = None,
        on_round: Callable[[Progress], None] = lambda progress: None,
    ) -> None:
        self.plan = plan
        self.detector = detector
        self._name_of = name_of
        self._validation = validation
        self._on_round = on_round
        weights = detector.weights()
        moments = weights.new_zeros(2, len(weights)) if plan.training.syncs_moments else None
        self.progress = Progress(State(weights, moments))

    def run(self, grid: Grid) -> None:
        roster, progress = Roster(grid, self.plan, self._name_of), self.progress
        rounds = self.plan.training.rounds
        while progress.round < rounds:
            progress.state = self._train(roster, progress.round + 1)
            progress.round += 1
            if self._validation and is_evaluated(progress.round, rounds):
                self.detector.load_weights(progress.state.weights)
                progress.curve.append(curve_point(progress.round, self.detector, self._validation))
            self._on_round(progress)
        self.detector.load_weights(progress.state.weights)

    def _train(self, roster: Roster, round: int) -> State:
        training, start = self.plan.training, self.progress.state
        members = roster.present()
        sent = pack(state=start if training.syncs_moments else State(start.weights))
        requests = {}
        for member, batch in zip(members, batches(training.batch, members), strict=True):
            requests[member.node] = pack(TrainRequest(plan=self.plan, round=round, batch=batch))
            requests[member.node].update(sent)
        replies = roster.exchange(TRAIN, requests)
        updates = {}
        for member in members:
            try:
                updates[member] = self._checked(replies.pop(member.node), round)
            except Refusal as refusal:
                self._drop(member, str(refusal), round)
        if not updates:
            raise UserError(f"No site gave a usable update in round {round}: try a lower learning_rate.")
        bounded = defences.bound(list(updates.values()), start)
        shares = defences.shares([member.flows for member in updates])
        return STRATEGIES[training.strategy](Round(training, round, start, bounded, shares))

    def _checked(self, reply: Message, round: int) -> State:
        training, start = self.plan.training, self.progress.state
        if reply.has_error():
            raise Refusal(Code.FAILED, f"error {reply.error.code}")
        update = read_state(reply, len(start.weights), moments=training.syncs_moments)
        if not defences.is_reachable(update, start, training, round):
            raise Refusal(Code.MALFORMED, "a larger change than the round's steps allow")
        return update

    def _drop(self, member: Member, reason: str, round: int) -> None:
        counts = self.progress.dropped.setdefault(member.name, {})
        if reason not in counts:
            log.warning("Round %d: dropped the update of %s: %s.", round, member.name, reason)
        counts[reason] = counts.get(reason, 0) + 1


def batches(total: int | None, members: list[Member]) -> list[int]:
    """Each site's flows a step. Sites take the same number of steps, so a batch follows its site's weight."""
    sizes = [member.flows for member in members]
    total = total or int(np.clip(sum(sizes) // 96, 256, 4096))
    return [max(SMALLEST_BATCH, round(total * share)) for share in defences.shares(sizes)]


def server_app(coordinator: Coordinator) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        coordinator.run(grid)

    return app
