"""What a user may choose about a simulation, beyond what every run has."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, ModelWrapValidatorHandler, field_validator, model_validator

from fedids.base.config import Inputs, one_of, word_for
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.models import MODELS
from fedids.training.settings import NEEDS_EVERY_FLOW, RunSettings
from fedids.training.strategies import STRATEGIES
from fedids_sim.recipes.settings import Recipe

MAX_SITES = 1000
HOSTILITIES = ("scaled-sign-flip", "scaled", "sign-flip", "label-flip")
LISTS = {
    "epsilon": "further_epsilons",
    "model": "other_models",
    "strategy": "further_strategies",
    "split": "further_splits",
}
"""The settings that `compare` takes a list of, each with the one that holds its values after the first."""
_OF_ONE_POOL = {"split", "sites", "epsilon", "recipe", "test", "classes", "synthetic_flows"}


class SimulationSettings(RunSettings):
    data: Inputs = ()
    synthetic_flows: int = Field(20_000, ge=100, le=10_000_000)
    """How many flows to make when there is no `data`."""
    other_models: tuple[Annotated[str, one_of(MODELS)], ...] = ()
    baselines: bool = False
    recipe: Recipe | None = None
    """A paper's own way of training, which is run centralised, beside the federation."""
    sites: int = Field(5, ge=1)
    split: str = "dirichlet:0.5"
    hostile: int = Field(0, ge=0)
    hostility: Annotated[str, one_of(HOSTILITIES)] = HOSTILITIES[0]
    seeds: int = Field(1, ge=1, le=100)
    further_epsilons: tuple[Annotated[float, Field(ge=0.05, le=1000)], ...] = ()
    further_strategies: tuple[Annotated[str, one_of(STRATEGIES)], ...] = ()
    further_splits: tuple[str, ...] = ()
    reproducible_noise: bool = False

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Synthetic flows are few, and are learned in fewer rounds. Synthetic networks are sites as they stand."""
        defaults = super().defaults_for(given)
        if given.get("data"):
            return defaults
        if word_for(given, "schema") != BEHAVIOUR.name:
            return defaults | {"rounds": 80}
        if not given.get("epsilon"):
            defaults["rounds"] = 20
        if "sites" not in given:
            defaults["split"] = "by-network"
        return defaults

    @classmethod
    def _takes_long_rounds(cls, given: Mapping[str, Any]) -> bool:
        """Strategies are compared at equal steps, and only one has long rounds."""
        return bool(given.get("data")) and not given.get("further_strategies") and super()._takes_long_rounds(given)

    def as_demo(self, *, compare: bool) -> Self:
        """Without data, `by-network` takes the synthetic networks, and so does a `compare` that needs no one pool."""
        if self.data or self.schema_name or self.init:
            return self
        if "by-network" not in self.splits and (not compare or self.model_fields_set & _OF_ONE_POOL):
            return self
        return self.changed(schema=BEHAVIOUR.name)

    @field_validator("split")
    @classmethod
    def _know_the_split(cls, given: str) -> str:
        split = given.lower().replace(" ", "")
        kind, _, alpha = split.partition(":")
        if kind == "by-column" and (column := given.partition(":")[2].strip()):
            return f"{kind}:{column}"
        if split in ("iid", "by-attack", "by-file", "by-network") or (kind == "dirichlet" and _is_positive(alpha)):
            return split
        names = "iid, by-attack, by-file, by-network, by-column:NAME or dirichlet:ALPHA"
        raise ValueError(f"{given!r:.60} is not {names}, with ALPHA above 0")

    @property
    def models(self) -> list[str]:
        return [self.model, *self.further("model")]

    @property
    def splits(self) -> list[str]:
        return [self.split, *self.further("split")]

    @property
    def listed(self) -> list[str]:
        """The settings that have more than one value."""
        return [key for key in LISTS if self.further(key)]

    def further(self, key: str) -> list[Any]:
        """The distinct values of one of `LISTS`, after its first."""
        return [value for value in dict.fromkeys(getattr(self, LISTS[key])) if value != getattr(self, key)]

    @model_validator(mode="wrap")
    @classmethod
    def _take_lists(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        """Each further value is checked in the first one's place, so a fault names the setting that the user gave."""
        if not isinstance(given, Mapping):
            return handler(given)
        lists = {key: values for key in LISTS if (values := _as_list(given.get(key)))}
        main = {**given, **{key: values[0] for key, values in lists.items()}}
        further = {
            LISTS[key]: [getattr(cls.model_validate(main | {key: value}), key) for value in values[1:]]
            for key, values in lists.items()
            if len(values) > 1
        }
        return handler(main | further)

    @model_validator(mode="after")
    def _continue_one_model(self) -> Self:
        if self.init and len(self.models) > 1:
            raise ValueError("--init fixes the model: leave out --model, or --init")
        return self

    @model_validator(mode="after")
    def _keep_recipes_from_privacy(self) -> Self:
        if self.recipe and self.epsilon:
            raise ValueError(f"a recipe can't be private: {NEEDS_EVERY_FLOW}. Leave out `recipe`, or --epsilon")
        return self

    @model_validator(mode="after")
    def _keep_seeds_in_range(self) -> Self:
        if self.seed + self.seeds > 2**32:
            raise ValueError("seed + seeds must be at most 4294967296")
        return self


def _as_list(given: object) -> list[Any]:
    """The values in a list, a tuple, or text with commas. Anything else has none."""
    if isinstance(given, str):
        return [part.strip() for part in given.split(",") if part.strip()]
    return list(given) if isinstance(given, list | tuple) else []


def _is_positive(text: str) -> bool:
    try:
        return 0 < float(text) < math.inf
    except ValueError:
        return False
