"""DIR/model.safetensors, and models.json, which says how each model came to be live or was passed over."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated

from filelock import FileLock
from pydantic import BaseModel

from fedids.base.config import Strict
from fedids.base.errors import UserError
from fedids.base.files import short_digest, write_atomically
from fedids.federation.folders import up_to
from fedids.federation.status import ModelStatus
from fedids.reports.run_folder import EARLIER, MODEL, REJECTED, bring_back, new_folder

HELD = "the site was rolled back, and takes no model until `fedids client accept`"
_BY_HAND = "it was put here by hand, or by an earlier fedids"


class Decision(Strict):
    take: bool
    reason: str


class Record(BaseModel):
    format: Annotated[int, up_to(1)] = 1
    taken: list[ModelStatus] = []
    """The live model last, and before it those that a rollback goes back to."""
    passed_over: ModelStatus | None = None
    """The latest model, if that is not the live one."""
    held: bool = False


class LiveModel:
    def __init__(self, folder: Path) -> None:
        self.path = folder / MODEL
        self._folder, self._file = folder, folder / "models.json"

    def record(self) -> Record:
        """True of the file that is there now, whoever put it there."""
        try:
            record = Record.model_validate_json(self._file.read_bytes()) if self._file.exists() else Record()
        except ValueError:
            raise UserError(
                f"{self._file} is damaged or from a newer fedids: remove it. The live model stays, and a hold ends."
            ) from None
        if self.path.is_file() and not (record.taken and record.taken[-1].file == short_digest(self.path.read_bytes())):
            record.taken.append(_entry(self.path, _BY_HAND, datetime.fromtimestamp(self.path.stat().st_mtime)))
        return record

    def unless_held(self, decision: Decision) -> Decision:
        return Decision(take=False, reason=HELD) if decision.take and self.record().held else decision

    def settle(self, decision: Decision, write: Callable[[Path], Path], *, repeats: bool) -> tuple[Decision, Path]:
        """`write` a run's files, and return where they went. No rollback goes to a model that the new one `repeats`."""
        with self._changing() as record:
            decision = self.unless_held(decision)
            folder = write(self._folder if decision.take else new_folder(self._folder / REJECTED))
            if decision.take and folder != self._folder:
                decision = Decision(take=False, reason="its report calls it useless")
            entry = _entry(folder / MODEL, decision.reason)
            if decision.take:
                record.taken = [*(record.taken[:-1] if repeats else record.taken), entry]
            record.passed_over = None if decision.take else entry
        return decision, folder

    def fall_back_on(self, starter: Path) -> None:
        """So that a detector has a model to load, whatever becomes of the first run's."""
        with self._changing() as record:
            if not self.path.exists():
                write_atomically(self.path, starter.read_bytes())
                record.taken.append(_entry(self.path, "it is the starter, since the site had no other"))

    def roll_back(self, why: str | None) -> ModelStatus:
        """Make the model before the live one live, and hold it against later runs."""
        with self._changing() as record:
            kept = self._kept()
            older = [each for each in record.taken[: -1 if self.path.exists() else None] if each.file in kept]
            if not older:
                raise UserError(f"{self._folder / EARLIER} holds no model that was live before this one.")
            reason = f"the site was rolled back from {record.taken[-1].file}" + (f": {why}" if why else "")
            left, record.held = record.taken[-1], True
            self._write(record)  # a hold that a crash leaves is safe
            bring_back(self._folder, kept[older[-1].file])
            record.taken = [*older[:-1], _entry(self.path, reason)]
            record.passed_over = record.passed_over or left.model_copy(update={"reason": HELD})
        return record.taken[-1]

    def accept(self) -> ModelStatus:
        """Make the latest model live, though it was refused or rolled back, and end any hold."""
        with self._changing() as record:
            if not record.passed_over or not (folder := self._kept().get(record.passed_over.file)):
                raise UserError("No newer model is kept than the live one. To end a hold, add --next.")
            bring_back(self._folder, folder)
            record.taken.append(_entry(self.path, "it was accepted by hand"))
            record.passed_over, record.held = None, False
        return record.taken[-1]

    def release(self) -> None:
        with self._changing() as record:
            record.held = False
            if record.passed_over and record.passed_over.reason == HELD:
                record.passed_over = record.passed_over.model_copy(update={"reason": "the site was rolled back"})

    def _kept(self) -> dict[str, Path]:
        files = (file for place in (REJECTED, EARLIER) for file in sorted((self._folder / place).glob(f"*/{MODEL}")))
        return {short_digest(file.read_bytes()): file.parent for file in files}

    @contextmanager
    def _changing(self) -> Iterator[Record]:
        """It has its own lock, since a rollback needn't wait for `client run` to stop."""
        with FileLock(self._folder / "models.lock", mode=0o600):
            record = self.record()
            yield record
            self._write(record)

    def _write(self, record: Record) -> None:
        write_atomically(self._file, record.model_dump_json(indent=1).encode(), mode=0o600)


def _entry(model: Path, reason: str, time: datetime | None = None) -> ModelStatus:
    return ModelStatus(
        file=short_digest(model.read_bytes()), time=f"{time or datetime.now():%Y-%m-%d %H:%M:%S}", reason=reason
    )
