"""Rounds under secure aggregation, in which the coordinator sees only the sum."""

import logging
import time
from collections.abc import Set

import numpy as np

from fedids.base.errors import UserError
from fedids.federation.messages import TRAIN, ErrorCode, Refusal, read_masked
from fedids.privacy.masking import FEWEST_NOISELESS_PARTNERS, ROUNDING, masked_length, unmask
from fedids.training.optimiser import State
from fedids_server.roster import Member
from fedids_server.rounds import LATE, Rounds

log = logging.getLogger(__name__)

MOST_ABANDONED = 5
"""In a row. Past that the cause is no passing fault, and the rounds that are left are worth keeping."""


def can_mask_together(present: list[Member]) -> list[Member]:
    """The most sites that meet each other's terms: one site's own roster, or else those that demand none."""
    rosters = {frozenset(_roster_of(member)) for member in present if member.join_reply.partners}
    flexible = [member for member in present if not member.join_reply.partners]
    while (able := [member for member in flexible if member.join_reply.min_partners < len(flexible)]) != flexible:
        flexible = able
    groups = [flexible]
    for roster in sorted(rosters, key=sorted):
        members = [member for member in present if member.name in roster and _accepts(member, roster)]
        if len(members) == len(roster):
            groups.append(members)
    return max(groups, key=len)


def _accepts(member: Member, roster: Set[str]) -> bool:
    terms = member.join_reply
    return terms.min_partners < len(roster) and (not terms.partners or _roster_of(member) == roster)


def _roster_of(member: Member) -> set[str]:
    return {member.name, *member.join_reply.partners}


def _lacking(present: list[Member], left_out: Set[str]) -> str:
    if awaited := {name for member in present for name in member.join_reply.partners} - {each.name for each in present}:
        return f"without noise, sites mask only with all their pinned partners. Missing: {', '.join(sorted(awaited))}"
    if any(member.join_reply.partners for member in present):
        return "without noise, each site must pin all the others: run `fedids client trust` there, and restart it"
    return f"secure aggregation needs more partners for {', '.join(sorted(left_out)) or 'a quorum'}"


class MaskedRounds(Rounds):
    """A round needs every site of its roster. One that lacks a site is abandoned, and never asked for again."""

    _abandoned = 0
    _left_out: Set[str] = frozenset()

    def next_state(self) -> State:
        try:
            able = self._enough_partners()
            partners = max(FEWEST_NOISELESS_PARTNERS, *(member.join_reply.min_partners for member in able))
            fixed = any(member.join_reply.partners for member in able)
            members = able if fixed else self._drawn(able, fewest=1 + partners)
            state = self._aggregate(iter([self._mean(members)]), [1.0])
        except Refusal as refusal:
            self._abandoned += 1
            if self._abandoned >= MOST_ABANDONED or not (self._progress.sites or self._number < self._training.rounds):
                raise UserError(f"Secure aggregation keeps failing: {refusal}.") from None
            log.warning("Round %d is abandoned: %s.", self._number, refusal)
            return self._progress.state
        self._abandoned = 0
        return state

    def _enough_partners(self) -> list[Member]:
        """Every site present or, after a wait for more, those whose terms the others can meet."""
        patience = self._roster.patience()
        while True:
            present = self._roster.present()
            members = can_mask_together(present)
            left_out = {member.name for member in present if member not in members}
            if len(members) >= self._roster.quorum and (left_out <= self._left_out or time.monotonic() > patience):
                self._left_out = left_out
                for name in left_out:
                    self._progress.drop(
                        name, "the round lacks partners that it needs, or has one that hasn't pinned it"
                    )
                return members
            self._roster.wait_for(max(2, self._roster.quorum), _lacking(present, left_out), patience)

    def _mean(self, members: list[Member]) -> State:
        key_shares = tuple(member.join_reply.key_share for member in members if member.join_reply.key_share)
        unheard, receipts, faults = {member.node: member for member in members}, {}, {}
        total = np.zeros(masked_length(self._start), np.uint64)
        for node, reply in self._roster.exchange(TRAIN, self._requests(members, key_shares)):
            member = unheard.pop(node)
            try:
                receipts[member] = self._receipt(member, reply)
                total += read_masked(reply, len(total))
            except Refusal as refusal:
                faults[member.name] = str(refusal)
                if reply.has_error() and reply.error.code in (ErrorCode.MALFORMED, ErrorCode.ROSTER_CHANGED):
                    self._roster.greet_again(node)  # it may have a new key for masks, or have pinned another partner
        faults = dict(sorted((faults | {member.name: LATE for member in unheard.values()}).items()))
        for name, reason in faults.items():
            self._progress.drop(name, reason)
        if faults:
            raise Refusal(ErrorCode.FAILED, "; ".join(f"{name}: {reason}" for name, reason in faults.items()))
        mean = self._checked(unmask(total, self._start), slack=len(members) * ROUNDING)
        for member in members:
            self._progress.use(member, receipts[member].spending)
        return mean
