"""Taking up a model file that has been replaced, unless the new one can't be used."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fedids.base.errors import UserError, as_user_errors
from fedids.base.files import short_digest, version_of
from fedids.detection.verdicts import Predictor
from fedids.models.model_file import TrainedModel, model_bytes, model_from_bytes

_SETTLING_SECONDS = 0.5
"""How long a changed file is left alone, since it may still be being copied."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LiveModel:
    model: TrainedModel
    predictor: Predictor
    name: str


class Reloader:
    """The `path` is looked up anew each time, so it may be written over, renamed over, or a link that is moved."""

    def __init__(self, path: Path | None, live: LiveModel, predictor_of: Callable[[TrainedModel], Predictor]) -> None:
        self._path, self.live, self._predictor_of = path, live, predictor_of
        self._asked = False
        self.loads = self.refusals = 0
        self.is_refused = False
        """Whether the file holds something other than the live model."""
        self._seen, self._seen_at = self._version(), -math.inf
        self._tried: tuple[int, ...] | None = ()
        """No version at first, since the file may have been replaced while the live model was being set up."""

    def ask(self) -> None:
        """Have the file read even if it looks unchanged. It takes no lock, so a signal handler may call it."""
        self._asked = True

    def new_model(self) -> LiveModel | None:
        """One that is live from now on."""
        now, version, asked = time.monotonic(), self._version(), self._asked
        if version != self._seen:
            self._seen, self._seen_at = version, now
        if not self._path or not (asked or (version != self._tried and now > self._seen_at + _SETTLING_SECONDS)):
            return None
        self._asked, self._tried = False, version
        try:
            new = self._load(self._path)
        except UserError as error:
            self.refusals, self.is_refused = self.refusals + 1, True
            log.warning("Model %s stays in use. %s", self.live.name, error)
            return None
        if new:
            log.warning("Model %s is now in use, in place of %s.", new.name, self.live.name)
            self.live, self.loads = new, self.loads + 1
        elif asked or self.is_refused:
            log.warning("Model %s stays in use, as %s holds it.", self.live.name, self._path)
        self.is_refused = False
        return new

    def _load(self, path: Path) -> LiveModel | None:
        with as_user_errors():
            content = model_bytes(path)
            if (name := short_digest(content)) == self.live.name:
                return None
            model = model_from_bytes(content, str(path))
        old, new = self.live.model.card.spec, model.card.spec
        if (new.schema_name, new.features) != (old.schema_name, old.features):
            same = new.schema_name == old.schema_name
            difference = "has other features" if same else f"is for the {new.schema_name} schema, not {old.schema_name}"
            raise UserError(f"{path} {difference}: to use it, restart fedids.")
        model.detector.to(self.live.model.detector.device)
        return LiveModel(model, self._predictor_of(model), name)

    def _version(self) -> tuple[int, ...] | None:
        return version_of(self._path) if self._path else None
