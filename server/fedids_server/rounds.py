"""One round: asking the sites to train, and checking what comes back."""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction

import numpy as np
from flwr.app import Message, RecordDict
from torch import Tensor

from fedids.base.errors import UserError
from fedids.federation import messages
from fedids.federation.messages import ErrorCode, Plan, Receipt, Refusal, TrainRequest, pack, read_update
from fedids.federation.shares import MAJORITY_NEEDS, batches, shares
from fedids.privacy.masking import KeyShare, sizes_of
from fedids.training.optimiser import State, with_momentum
from fedids.training.settings import Training
from fedids.training.strategies import STRATEGIES
from fedids.training.strategies.averaging import Round
from fedids_server import defences
from fedids_server.progress import Progress
from fedids_server.roster import Member, Roster
from fedids_server.update_buffer import UpdateBuffer

LATE = "it was late, or lost its connection"


def sites_a_round(training: Training, sites: int) -> int:
    return min(sites, max(round(training.participation * sites), MAJORITY_NEEDS))


class Rounds:
    """Rounds in which the coordinator sees each site's update."""

    def __init__(self, plan: Plan, roster: Roster, progress: Progress) -> None:
        self._plan = plan
        self._training = plan.training
        self._strategy = STRATEGIES[plan.training.strategy].start()
        self._roster = roster
        self._progress = progress

    def next_state(self) -> State:
        with UpdateBuffer() as buffer:
            changes = self._gather(buffer)
            bounded = defences.bound(list(changes.values()), self._progress.state)
            return self._aggregate(bounded, shares([member.size for member in changes]))

    @property
    def _number(self) -> int:
        return self._progress.round + 1

    @property
    def _start(self) -> State:
        """What the sites are sent."""
        state = self._progress.state
        return State(state.weights, state.moments if self._plan.local_rule.syncs_moments else None)

    def _drawn(self, members: list[Member], fewest: int = 0) -> list[Member]:
        """This round's share of the sites: enough for the defences, and the same again if the run is resumed."""
        count = max(sites_a_round(self._training, len(members)), fewest)
        order = np.random.default_rng([self._training.seed, self._number]).permutation(len(members))
        return [members[n] for n in sorted(order[:count])]

    def _gather(self, buffer: UpdateBuffer) -> dict[Member, Mapping[str, Tensor]]:
        """A quorum of usable updates, in order of name. Short of one, every site that gave none is asked."""
        roster, start = self._roster, self._start
        present = roster.present()
        members = self._drawn(present)
        share = Fraction(len(members), len(present)) if present else 1
        asked: dict[int, Member] = {}
        answered: set[int] = set()
        updates: dict[str, tuple[Member, Mapping[str, Tensor], Receipt]] = {}
        while True:
            wanted = {member.node: member for member in members if member.name not in updates}
            asked |= wanted
            requests = self._requests(members) if wanted else {}
            requests = {node: request for node, request in requests.items() if node in wanted}
            for node, reply in roster.exchange(
                messages.TRAIN, requests, math.ceil(share * roster.quorum) - len(updates)
            ):
                answered.add(node)
                member = asked[node]
                try:
                    receipt = self._receipt(member, reply)
                    update = self._checked(read_update(reply, start))
                    updates[member.name] = member, buffer.keep(defences.as_change(update, start)), receipt
                except Refusal as refusal:
                    self._progress.drop(member.name, str(refusal))
            if len(updates) >= (needed := math.ceil(share * roster.quorum)):
                break
            if len(members) == len(present):
                roster.regroup(self._number, len(updates), needed)
            members = present = roster.present()
        for node in asked.keys() - answered:
            self._progress.drop(asked[node].name, LATE)
        in_order = [updates[name] for name in sorted(updates)]
        for member, _, receipt in in_order:
            self._progress.use(member, receipt.spending)
        return {member: change for member, change, _ in in_order}

    def _requests(self, members: list[Member], roster: tuple[KeyShare, ...] = ()) -> dict[int, RecordDict]:
        """The largest batch comes first, so that simulated sites finish together."""
        sent, requests = pack(state=self._start), {}
        weights = sizes_of(roster) if roster else [member.size for member in members]
        sizes = batches(self._training.batch, weights)
        for member, batch in sorted(zip(members, sizes, strict=True), key=lambda pair: -pair[1]):
            body = TrainRequest(plan=self._plan, run=self._progress.run, round=self._number, batch=batch, roster=roster)
            requests[member.node] = RecordDict({**pack(body), **sent})
        return requests

    def _receipt(self, member: Member, reply: Message) -> Receipt:
        if reply.has_error() and reply.error.code == ErrorCode.BUDGET_SPENT:
            self._roster.retire(member.name)
        receipt = messages.read_body(self._roster.accepted(reply), Receipt)
        if self._training.epsilon and not receipt.spending:
            raise Refusal(ErrorCode.MALFORMED, "an update without noise, in a private run")
        return receipt

    def _checked(self, update: State, slack: float = 0) -> State:
        if update.moments is not None and update.moments[1].min() < 0:
            raise Refusal(ErrorCode.MALFORMED, "a negative second moment")
        if not defences.is_reachable(update, self._progress.state, self._training, self._number, slack):
            raise Refusal(ErrorCode.MALFORMED, "a larger change than the round's steps allow")
        return update

    def _aggregate(self, updates: Iterator[State], weights: list[float]) -> State:
        round = Round(self._training, self._number, self._progress.state, updates, weights)
        state, start = self._strategy(round), self._start
        if not (
            isinstance(state, State) and state.weights.shape == start.weights.shape and state.weights.isfinite().all()
        ):
            raise UserError(
                f"The strategy {self._training.strategy} must give a State of finite weights, as many as it got."
            )
        if start.moments is not None and state.moments is None:
            raise UserError(
                f"The strategy {self._training.strategy} gave no moments: average those too, or register it as a "
                "fedids.Strategy with local_rule=fedids.LocalRule.ADAM."
            )
        state = State(state.weights.float(), None if state.moments is None else state.moments.float())
        return with_momentum(self._progress.state, state, self._training.server_momentum)
