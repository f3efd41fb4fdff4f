"""What a user may choose about a run. This module imports no heavy library."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fedids.base.config import Inputs, Loadable, Strict, UserPath, one_of, word_for
from fedids.base.registry import NAME
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.options import ReadOptions
from fedids.flows.own.declaration import OWN
from fedids.models import MODELS, ModelEntry
from fedids.models.architecture import Architecture
from fedids.models.privacy_statement import DEFAULT_DELTA
from fedids.training.long_rounds import long_rounds
from fedids.training.strategies import STRATEGIES

NEEDS_EVERY_FLOW = "its scaling, batch statistics, class balance, graph and early stopping look at all flows together"
_LIGHT_WIDTH = 64
_FROM_THE_STARTER: dict[str, Any] = {"rounds": 100, "learning_rate": 0.003}
_PRIVATE_BEHAVIOUR: dict[str, Any] = {"anchors": 0, "learning_rate": 0.01}
_PRIVATELY_FROM_THE_STARTER: dict[str, Any] = {"width": Architecture().width, "learning_rate": 0.002}


class Training(Strict):
    """How a federation trains. docs/reference/training.md explains each setting."""

    strategy: str = Field("synced-adam", pattern=NAME)
    rounds: int = Field(200, ge=1, le=100_000)
    participation: float = Field(1.0, gt=0, le=1)
    """The share of the sites that is drawn for each round."""
    local_steps: int = Field(8, ge=1, le=10_000)
    batch: int | None = Field(None, ge=1, le=65_536)
    """Flows a step, over all sites together. None chooses it from the number of flows."""
    learning_rate: float = Field(0.01, gt=0, le=1)
    weight_decay: float = Field(0.05, ge=0, le=1)
    proximal_mu: float = Field(0.01, ge=0, le=100)
    server_learning_rate: float = Field(0.02, gt=0, le=10)
    server_momentum: float = Field(0.0, ge=0, le=0.99)
    seed: int = Field(0, ge=0, lt=2**32)
    epsilon: float | None = Field(None, ge=0.05, le=1000)
    delta: float = Field(DEFAULT_DELTA, ge=1e-15, lt=1)
    sample_rate: float = Field(0.05, ge=1e-6, le=1)
    """The share of its flows that a private site draws for a step. It takes the place of `batch`."""
    secure_aggregation: bool = False

    @property
    def steps(self) -> int:
        return self.rounds * self.local_steps


class RunSettings(ReadOptions, Architecture, Training, Loadable):
    """The settings that simulated and real runs share."""

    model: Annotated[str, one_of(MODELS)] = "gat"
    strategy: Annotated[str, one_of(STRATEGIES)] = "synced-adam"
    test: Inputs = ()
    init: UserPath | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    out: UserPath | None = None

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Nobody chose the encoding of a table's own features, and a model takes longer to learn from it."""
        schema, model, private = word_for(given, "schema"), word_for(given, "model", "gat"), bool(given.get("epsilon"))
        defaults, entry = super().defaults_for(given), cls._entry_for(model)
        if schema == OWN:
            return {"rounds": 400} | defaults
        if schema == BEHAVIOUR.name and private:
            return defaults | _PRIVATE_BEHAVIOUR | (_PRIVATELY_FROM_THE_STARTER if model == "gat" else {})
        if schema == BEHAVIOUR.name:
            return defaults | (_FROM_THE_STARTER if model == "gat" else {})
        if not (entry and entry.light):
            return defaults
        asked = int(given["rounds"]) if word_for(given, "rounds").isdecimal() else None
        longer = long_rounds(asked, private=private) if cls._takes_long_rounds(given) else {}
        return defaults | {"width": _LIGHT_WIDTH} | longer

    @classmethod
    def _takes_long_rounds(cls, given: Mapping[str, Any]) -> bool:
        return word_for(given, "strategy", "synced-adam") == "synced-adam" and "local_steps" not in given

    def in_schema(self, name: str) -> Self:
        """Once the flows' schema is known. Only `behaviour` is ever found to have defaults of its own."""
        return self.changed(schema=name) if name == BEHAVIOUR.name else self

    @classmethod
    def _entry_for(cls, model: str) -> ModelEntry | None:
        """The user chose this model, so a plug-in may be imported."""
        return MODELS.get(model)

    @model_validator(mode="after")
    def _see_only_sums_when_masked(self) -> Self:
        if self.secure_aggregation and STRATEGIES[self.strategy].needs_each_update:
            raise ValueError(f"{self.strategy} needs each site's update, which secure aggregation hides: use one only")
        return self

    @model_validator(mode="after")
    def _keep_flows_apart_when_private(self) -> Self:
        private = MODELS[self.model].private
        if self.epsilon and private is None and self.model not in MODELS.built_in:
            raise ValueError(
                f"{self.model} doesn't say that it can train privately: see `private` in docs/reference/api.md"
            )
        if self.epsilon and (private is None or (private.get("anchors") and not (self.anchors or self.behaviour))):
            raise ValueError(
                f"{self.model} can't train privately as it is: in a graph of flows one flow changes the gradients of "
                "others, which breaks the guarantee. Use gat with anchors above 0, as is its private default"
            )
        return self
