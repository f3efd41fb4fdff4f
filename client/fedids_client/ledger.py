"""ledger.json: the privacy that a site may ever spend, and all that it has spent.

It is a Rényi filter: a charge that would pass the allowance is declined, whoever chose its settings and however.
"""

import hashlib
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from pydantic import Field, ValidationError

from fedids.config import Strict
from fedids.errors import UserError
from fedids.files import write_atomically
from fedids.privacy.statement import DEFAULT_DELTA, delta_for
from fedids.private_folder import FORMAT, Format

if TYPE_CHECKING:
    from fedids.privacy.accounting import Budget

MAX_ENTRIES = 10_000


class Entry(Strict):
    run: str
    noise_multiplier: float = Field(gt=0)
    sample_rate: float = Field(gt=0, le=1)
    steps: int = Field(ge=1)
    cost: float = Field(ge=0)
    """Rényi divergence at the ledger's order."""


class Book(Strict):
    format: Format
    epsilon: float
    delta: float
    order: int
    allowance: float
    declared_flows: int
    holdout_key: str
    entries: tuple[Entry, ...] = ()
    checksum: str = ""

    @property
    def used(self) -> float:
        """The share of the allowance that is spent."""
        return sum(entry.cost for entry in self.entries) / self.allowance

    @property
    def spent(self) -> float:
        """The ε of all charges so far. It is the cost at this order, plus a constant that δ sets."""
        return self.epsilon - (1 - self.used) * self.allowance if self.entries else 0.0

    def budget(self) -> "Budget":
        from fedids.privacy.accounting import Budget  # Opacus is slow to import, and `status` has no need of it

        return Budget(self.epsilon, self.delta, self.order)

    def sealed(self) -> "Book":
        digest = hashlib.sha256(self.model_dump_json(exclude={"checksum"}).encode()).hexdigest()
        return self.model_copy(update={"checksum": digest})


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self, epsilon: float, declared_flows: int) -> None:
        from fedids.privacy.accounting import Budget

        budget = Budget.of(epsilon, delta_for(DEFAULT_DELTA, declared_flows))
        terms = {"epsilon": epsilon, "delta": budget.delta, "order": budget.order, "allowance": budget.allowance}
        book = {"format": FORMAT, "declared_flows": declared_flows, "holdout_key": secrets.token_hex(32)} | terms
        self._write(Book.model_validate(book))

    def read(self) -> Book:
        try:
            book = Book.model_validate_json(self.path.read_bytes())
            if book == book.sealed():
                return book
        except (FileNotFoundError, ValidationError):
            pass
        raise UserError(
            f"The privacy ledger {self.path} is missing, damaged or from a newer fedids, so this site can't know "
            "what it has spent: put back its latest state, or retire these flows and make a new site for new ones."
        )

    def charge(self, run: str, *, noise_multiplier: float, sample_rate: float, steps: int) -> int:
        """The charge is on disk when this returns."""
        from fedids.messages import Code, Refusal

        with FileLock(self.path.with_suffix(".lock"), mode=0o600):
            book = self.read()
            entries = {(entry.run, entry.noise_multiplier, entry.sample_rate): entry for entry in book.entries}
            key = run, noise_multiplier, sample_rate
            steps += entries[key].steps if key in entries else 0
            cost = book.budget().cost(noise_multiplier=noise_multiplier, sample_rate=sample_rate, steps=steps)
            entries[key] = Entry(
                run=run, noise_multiplier=noise_multiplier, sample_rate=sample_rate, steps=steps, cost=max(cost, 0)
            )
            charged = book.model_copy(update={"entries": tuple(entries.values())})
            if charged.used > 1 or len(entries) > MAX_ENTRIES:
                raise Refusal(Code.BUDGET_SPENT, f"another round would pass this site's limit of ε={book.epsilon:g}.")
            self._write(charged)
        return steps

    def _write(self, book: Book) -> None:
        write_atomically(self.path, book.sealed().model_dump_json(indent=1).encode(), mode=0o600)
