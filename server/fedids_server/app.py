"""The one ServerApp. Simulation and deployment differ only in the `Grid` that carries its messages."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flwr.app import Context, Message, RecordDict
from flwr.serverapp import Grid, ServerApp

from fedids.detector import Detector
from fedids.flows.table import Flows
from fedids.messages import TRAIN, Code, Plan, Refusal, TrainRequest, pack, read_state
from fedids.optimiser import State
from fedids_server import defences
from fedids_server.attendance import Attendance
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
    sites: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each site that has had an update used, its `flows`, and in how many `rounds`."""
    confusion: list[list[int]] | None = None
    """The sum of the sites' counts, if they were asked for after the last round."""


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
        attendance: Attendance | None = None,
    ) -> None:
        self.plan = plan
        self.detector = detector
        self._name_of = name_of
        self._validation = validation
        self._on_round = on_round
        self._attendance = attendance
        weights = detector.weights()
        moments = weights.new_zeros(2, len(weights)) if plan.training.syncs_moments else None
        self.progress = Progress(State(weights, moments))

    def run(self, grid: Grid) -> None:
        self.roster = Roster(grid, self.plan, self._name_of, self._attendance)
        progress = self.progress
        rounds = self.plan.training.rounds
        while progress.round < rounds:
            progress.state = self._train(self.roster, progress.round + 1)
            progress.round += 1
            if self._validation and is_evaluated(progress.round, rounds):
                self.detector.load_weights(progress.state.weights)
                progress.curve.append(curve_point(progress.round, self.detector, self._validation))
            self._on_round(progress)
        self.detector.load_weights(progress.state.weights)

    def _train(self, roster: Roster, round: int) -> State:
        training, start = self.plan.training, self.progress.state
        updates = self._gather(roster, round)
        bounded = defences.bound(list(updates.values()), start)
        shares = defences.shares([member.flows for member in updates])
        return STRATEGIES[training.strategy](Round(training, round, start, bounded, shares))

    def _gather(self, roster: Roster, round: int) -> dict[Member, State]:
        """A quorum of usable updates, in order of name. Short of one, the sites that gave none are asked again."""
        asked: dict[int, Member] = {}
        answered: set[int] = set()
        updates: dict[str, tuple[Member, State]] = {}
        while True:
            members = roster.present()
            wanted = {member.node: member for member in members if member.name not in updates}
            asked |= wanted
            requests = self._requests(members, round) if wanted else {}
            replies = roster.exchange(TRAIN, {node: requests[node] for node in wanted}, roster.quorum - len(updates))
            answered |= replies.keys()
            for node in sorted(replies):
                try:
                    update = self._checked(roster.accepted(replies.pop(node)), round)
                    updates[asked[node].name] = asked[node], update
                except Refusal as refusal:
                    self._drop(asked[node], str(refusal), round)
            if len(updates) >= roster.quorum:
                break
            roster.regroup(round, len(updates))
        for node in asked.keys() - answered:
            self._drop(asked[node], "it was late, or lost its connection", round)
        for name, (member, _) in updates.items():
            rounds = self.progress.sites.get(name, {}).get("rounds", 0)
            self.progress.sites[name] = {"flows": member.flows, "rounds": rounds + 1}
        return dict(updates[name] for name in sorted(updates))

    def _requests(self, members: list[Member], round: int) -> dict[int, RecordDict]:
        training, start = self.plan.training, self.progress.state
        sent = pack(state=start if training.syncs_moments else State(start.weights))
        requests = {}
        for member, batch in zip(members, batches(training.batch, members), strict=True):
            requests[member.node] = pack(TrainRequest(plan=self.plan, round=round, batch=batch))
            requests[member.node].update(sent)
        return requests

    def _checked(self, reply: Message, round: int) -> State:
        training, start = self.plan.training, self.progress.state
        update = read_state(reply, len(start.weights), moments=training.syncs_moments)
        if not defences.is_reachable(update, start, training, round):
            raise Refusal(Code.MALFORMED, "a larger change than the round's steps allow")
        return update

    def _drop(self, member: Member, reason: str, round: int) -> None:
        counts = self.progress.dropped.setdefault(member.name, {})
        if reason not in counts:
            log.warning(
                "Round %d: dropped the update of %s: %s.", round, member.name, reason, extra={"site": member.name}
            )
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
