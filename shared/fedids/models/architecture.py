"""What a user may choose about a model. This module imports no heavy library."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, ModelWrapValidatorHandler, model_validator

from fedids.base.config import Strict, word_for
from fedids.base.registry import NAME
from fedids.models import MODELS, ModelEntry


class Architecture(Strict):
    """The shape of a model. A size that is left out takes the model's own default, from `MODELS`."""

    model: str = Field("gat", pattern=NAME)
    """Reading a plan or a model file imports no plug-in. That waits until the model is allowed, and is built."""
    width: int = Field(96, ge=8, le=1024, multiple_of=4)
    layers: int = Field(1, ge=1, le=8)
    heads: int = Field(4, ge=1, le=16)
    neighbours: int = Field(5, ge=1, le=64)
    window: int = Field(256, ge=2, le=1024)
    radius: float = Field(0.03, ge=0, le=1000)
    """How far a neighbour may be, as the root mean square difference of the features' scaled logarithms."""
    anchors: int = Field(0, ge=0, le=1024)
    """If not 0, a gat takes its neighbours from this many learned anchors, and never from other flows."""

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults that depend on other settings."""
        entry = cls._entry_for(word_for(given, "model", "gat"))
        return {**entry.defaults, **((entry.private or {}) if given.get("epsilon") else {})} if entry else {}

    @classmethod
    def _entry_for(cls, model: str) -> ModelEntry | None:
        return MODELS.built_in.get(model)

    @model_validator(mode="wrap")
    @classmethod
    def _fill_in_defaults(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        """They don't count as set, so a copy with another model or ε takes its own."""
        if not isinstance(given, Mapping):
            return handler(given)
        defaults = {k: v for k, v in cls.defaults_for(given).items() if k in cls.model_fields and k not in given}
        settings = handler({**defaults, **given})
        settings.model_fields_set.difference_update(defaults)
        return settings

    @model_validator(mode="after")
    def _share_width_between_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads, {self.heads}")
        return self
