"""One round: asking the sites to train, and checking what comes back."""

from flwr.app import Message, RecordDict

from fedids.messages import TRAIN, Code, Plan, Receipt, Refusal, TrainRequest, pack, read_body, read_state
from fedids.optimiser import State
from fedids.privacy.masking import Seat
from fedids.shares import batches, shares
from fedids_server import defences
from fedids_server.progress import Progress
from fedids_server.roster import Member, Roster
from fedids_server.strategies import STRATEGIES
from fedids_server.strategies.averaging import Round

LATE = "it was late, or lost its connection"


class Rounds:
    """Rounds in which the coordinator sees each site's update."""

    def __init__(self, plan: Plan, roster: Roster, progress: Progress) -> None:
        self._plan = plan
        self._training = plan.training
        self._roster = roster
        self._progress = progress

    def next_state(self) -> State:
        updates = self._gather()
        bounded = defences.bound(list(updates.values()), self._progress.state)
        return self._aggregate(bounded, shares([member.flows for member in updates]))

    @property
    def _number(self) -> int:
        return self._progress.round + 1

    @property
    def _start(self) -> State:
        """What the sites are sent."""
        state = self._progress.state
        return state if self._training.syncs_moments else State(state.weights)

    def _gather(self) -> dict[Member, State]:
        """A quorum of usable updates, in order of name. Short of one, the sites that gave none are asked again."""
        roster = self._roster
        asked: dict[int, Member] = {}
        answered: set[int] = set()
        updates: dict[str, tuple[Member, State, Receipt]] = {}
        while True:
            members = roster.present()
            wanted = {member.node: member for member in members if member.name not in updates}
            asked |= wanted
            requests = self._requests(members) if wanted else {}
            replies = roster.exchange(TRAIN, {node: requests[node] for node in wanted}, roster.quorum - len(updates))
            answered |= replies.keys()
            for node in sorted(replies):
                member, reply = asked[node], replies.pop(node)
                try:
                    receipt = self._receipt(member, reply)
                    update = read_state(reply, len(self._start.weights), moments=self._training.syncs_moments)
                    updates[member.name] = member, self._checked(update), receipt
                except Refusal as refusal:
                    self._progress.drop(member.name, str(refusal))
            if len(updates) >= roster.quorum:
                break
            roster.regroup(self._number, len(updates))
        for node in asked.keys() - answered:
            self._progress.drop(asked[node].name, LATE)
        for member, _, receipt in updates.values():
            self._progress.use(member, receipt.spending)
        return {member: update for _, (member, update, _) in sorted(updates.items())}

    def _requests(self, members: list[Member], seats: tuple[Seat, ...] = ()) -> dict[int, RecordDict]:
        sent, requests = pack(state=self._start), {}
        for member, batch in zip(members, batches(self._training.batch, [each.flows for each in members]), strict=True):
            body = TrainRequest(plan=self._plan, run=self._progress.run, round=self._number, batch=batch, roster=seats)
            requests[member.node] = pack(body)
            requests[member.node].update(sent)
        return requests

    def _receipt(self, member: Member, reply: Message) -> Receipt:
        if reply.has_error() and reply.error.code == Code.BUDGET_SPENT:
            self._roster.retire(member.name)
        return read_body(self._roster.accepted(reply), Receipt)

    def _checked(self, update: State) -> State:
        if update.moments is not None and update.moments[1].min() < 0:
            raise Refusal(Code.MALFORMED, "a negative second moment")
        if not defences.is_reachable(update, self._progress.state, self._training, self._number):
            raise Refusal(Code.MALFORMED, "a larger change than the round's steps allow")
        return update

    def _aggregate(self, updates: list[State], weights: list[float]) -> State:
        round = Round(self._training, self._number, self._progress.state, updates, weights)
        return STRATEGIES[self._training.strategy](round)
