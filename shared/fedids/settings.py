"""What a user may choose about a run. This module imports no heavy library."""

import difflib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fedids.config import Strict, read_yaml, validate
from fedids.flows.reading import Reading
from fedids.models import MODELS


def one_of(names: Collection[str]) -> AfterValidator:
    def check(given: str) -> str:
        name = given.strip().lower()
        if name not in names:
            nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)[0]
            raise ValueError(f"{given!r:.60} is not one of {', '.join(names)}: did you mean {nearest!r}?")
        return name

    return AfterValidator(check)


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str | Path) else given


UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Paths = Annotated[tuple[UserPath, ...], BeforeValidator(_listed)]

SYNCED_STRATEGIES = ("synced-adam", "median", "trimmed-mean", "multi-krum")
STRATEGIES = (*SYNCED_STRATEGIES, "fedavg", "fedprox", "fedadam")


class Architecture(Strict):
    """The shape of a model. A size that is left out takes the model's own default, from `MODELS`."""

    model: Annotated[str, one_of(MODELS)] = "gat"
    width: int = Field(96, ge=8, le=1024, multiple_of=4)
    layers: int = Field(1, ge=1, le=8)
    heads: int = Field(4, ge=1, le=16)
    neighbours: int = Field(5, ge=1, le=64)
    window: int = Field(256, ge=2, le=1024)
    radius: float = Field(0.03, ge=0, le=1000)
    """How far a neighbour may be, as the root mean square difference of the features' scaled logarithms."""

    @model_validator(mode="before")
    @classmethod
    def _start_from_the_models_defaults(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        entry = MODELS.get(str(given.get("model", "gat")).strip().lower())
        defaults = {key: value for key, value in entry.defaults.items() if key in cls.model_fields} if entry else {}
        return {**defaults, **given}

    @model_validator(mode="after")
    def _share_width_between_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads, {self.heads}")
        return self


class Training(Strict):
    """How a federation trains. docs/training.md explains each setting."""

    strategy: Annotated[str, one_of(STRATEGIES)] = "synced-adam"
    rounds: int = Field(200, ge=1, le=100_000)
    local_steps: int = Field(8, ge=1, le=10_000)
    batch: int | None = Field(None, ge=1, le=65_536)
    """Flows a step, over all sites together. None chooses it from the number of flows."""
    learning_rate: float = Field(0.01, gt=0, le=1)
    weight_decay: float = Field(0.05, ge=0, le=1)
    proximal_mu: float = Field(0.01, ge=0, le=100)
    server_learning_rate: float = Field(0.02, gt=0, le=10)
    seed: int = Field(0, ge=0, lt=2**32)

    @property
    def syncs_moments(self) -> bool:
        """Whether Adam's moments travel with the weights. Otherwise each round starts them from zero."""
        return self.strategy in SYNCED_STRATEGIES


Part = TypeVar("Part", bound=Strict)


class RunSettings(Reading, Architecture, Training):
    """The settings that simulated and real runs share."""

    test: Paths = ()
    init: UserPath | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    out: UserPath | None = None

    @classmethod
    def load(cls, config: Path | None, options: Mapping[str, Any]) -> Self:
        """Read CONFIG, if there is one, and lay over it the options that were given."""
        written = read_yaml(config) if config else {}
        given = {key: value for key, value in options.items() if value is not None and value != []}
        if config:
            validate(cls, {key: value for key, value in written.items() if key not in given}, str(config))
        return validate(cls, written | given, "")

    def part(self, kind: type[Part]) -> Part:
        """The settings of one of this class's parents, such as `Architecture`."""
        return kind.model_validate(self.model_dump(include=set(kind.model_fields)))

    def changed(self, **changes: Any) -> Self:
        return validate(type(self), self.model_dump(exclude_unset=True) | changes, "")
