"""A site's side of secure aggregation: whom it masks with, and that it masks each round only once."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric import ec, x25519
from numpy.typing import NDArray
from torch import Tensor

from fedids.calibration.questions import MASKED_UNIT, CalibrationRequest
from fedids.messages import Code, Refusal, TrainRequest
from fedids.optimiser import State
from fedids.privacy.masking import Seat, mask
from fedids.shares import batches, shares


class Masks:
    """The exchange key lives in memory alone, so a stolen disk opens no mask of the past.

    `trusted` gives the partners' pinned keys by name. `record` is the file that remembers answered rounds.
    """

    def __init__(
        self,
        identity: ec.EllipticCurvePrivateKey,
        trusted: Callable[[], Mapping[str, ec.EllipticCurvePublicKey]],
        *,
        min_partners: int = 1,
        record: Path | None = None,
    ) -> None:
        self.min_partners = max(min_partners, 1)
        self._identity = identity
        self._trusted = trusted
        self._record = record
        self._key = x25519.X25519PrivateKey.generate()
        self._seat: Seat | None = None
        self._verified: dict[Seat, ec.EllipticCurvePublicKey] = {}
        self._answered = set(record.read_text().split()) if record and record.exists() else set()

    def seat(self, name: str, flows: int) -> Seat:
        if self._seat is None or self._seat.flows != flows:
            self._seat = Seat.signed(name, flows, self._key, self._identity)
        return self._seat

    def masked(self, request: TrainRequest, start: State, train: Callable[[], State]) -> NDArray[np.uint64]:
        """Check the round, and only then train."""
        roster = request.roster
        own = self._join(roster, f"{request.run}:{request.round}")
        sizes, place = [seat.flows for seat in roster], roster.index(own)
        if request.batch != batches(request.plan.training.batch, sizes)[place]:
            raise Refusal(
                Code.BATCH_NOT_ALLOWED, "the batch is not this site's share, so it could stand out in the sum."
            )
        share = shares(sizes)[place]
        occasion = request.model_dump_json(exclude={"batch", "roster"}).encode()
        return mask(train(), start, share=share, key=self._key, own=own, roster=roster, occasion=occasion)

    def masked_answer(self, request: CalibrationRequest, given: Tensor, answer: Tensor) -> NDArray[np.uint64]:
        own = self._join(request.roster, f"{request.occasion}:calibration")
        occasion = request.model_dump_json().encode() + given.numpy().tobytes()
        part, nothing = State(answer / MASKED_UNIT), State(answer.new_zeros(len(answer)))
        return mask(part, nothing, share=1.0, key=self._key, own=own, roster=request.roster, occasion=occasion)

    def _join(self, roster: tuple[Seat, ...], round: str) -> Seat:
        own = self._seat
        repeats = min(len({seat.name for seat in roster}), len({seat.exchange_key for seat in roster})) < len(roster)
        if own is None or own not in roster or repeats:
            raise Refusal(Code.MALFORMED, "the roster repeats a site or a key, or lacks this one's present key.")
        self._check_partners([seat for seat in roster if seat != own])
        self._answer_once(round)
        return own

    def _check_partners(self, partners: list[Seat]) -> None:
        if len(partners) < self.min_partners:
            raise Refusal(Code.TOO_FEW_PARTNERS, f"the round has {len(partners)} partners, below min_partners.")
        trusted = self._trusted()
        for seat in partners:
            key = trusted.get(seat.name)
            if key is None or not (self._verified.get(seat) == key or seat.is_signed_by(key)):
                raise Refusal(
                    Code.UNTRUSTED_PARTNER,
                    f"{seat.name!r} has no pinned key, or another one: get its .pub from that partner itself, "
                    "never from the coordinator, and run `fedids client trust`.",
                )
        self._verified = {seat: trusted[seat.name] for seat in partners}

    def _answer_once(self, round: str) -> None:
        """Two answers would give away their difference, or by a second roster the update itself."""
        if round in self._answered:
            raise Refusal(Code.ALREADY_ANSWERED, "this round has been answered before.")
        self._answered.add(round)
        if self._record:
            with self._record.open("a") as file:
                file.write(f"\n{round}")
                file.flush()
                os.fsync(file.fileno())
