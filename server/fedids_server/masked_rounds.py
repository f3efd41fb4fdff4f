"""Rounds under secure aggregation, in which the coordinator sees only the sum."""

import logging

from fedids.errors import UserError
from fedids.messages import TRAIN, Code, Refusal, read_masked
from fedids.optimiser import State
from fedids.privacy.masking import masked_length, unmask
from fedids_server.roster import Member
from fedids_server.rounds import LATE, Rounds

log = logging.getLogger(__name__)

MOST_ABANDONED = 5
"""In a row. Past that the cause is no passing fault, and the rounds that are left are worth keeping."""


class MaskedRounds(Rounds):
    """A round needs every site of its roster. One that lacks a site is abandoned, and never asked for again."""

    _abandoned = 0

    def next_state(self) -> State:
        try:
            state = self._aggregate([self._mean(self._enough_partners())], [1.0])
        except Refusal as refusal:
            self._abandoned += 1
            if self._abandoned >= MOST_ABANDONED or not (self._progress.sites or self._number < self._training.rounds):
                raise UserError(f"Secure aggregation keeps failing: {refusal}.") from None
            log.warning("Round %d is abandoned: %s.", self._number, refusal)
            return self._progress.state
        self._abandoned = 0
        return state

    def _enough_partners(self) -> list[Member]:
        while True:
            members = self._roster.present()
            needed = max([self._roster.quorum, *(1 + member.greeting.min_partners for member in members)])
            if len(members) >= needed:
                return members
            self._roster.wait_for(needed, f"secure aggregation needs {needed} sites here, and has {len(members)}")

    def _mean(self, members: list[Member]) -> State:
        seats = tuple(member.greeting.seat for member in members if member.greeting.seat)
        replies = self._roster.exchange(TRAIN, self._requests(members, seats))
        masked, receipts, faults = [], {}, {}
        for member in members:
            if member.node not in replies:
                faults[member.name] = LATE
                continue
            try:
                receipts[member] = self._receipt(member, replies[member.node])
                masked.append(read_masked(replies.pop(member.node), masked_length(self._start)))
            except Refusal as refusal:
                faults[member.name] = str(refusal)
        for name, reason in faults.items():
            self._progress.drop(name, reason)
        if faults:
            raise Refusal(Code.FAILED, "; ".join(f"{name}: {reason}" for name, reason in faults.items()))
        mean = self._checked(unmask(masked, self._start))
        for member, receipt in receipts.items():
            self._progress.use(member, receipt.spending)
        return mean
