"""A whole detector: the feature encoding, the graph and a network, for one schema and one list of classes."""

import threading
from typing import Any, Self

import torch
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator
from torch import Tensor, nn

from fedids.base.config import Strict
from fedids.base.errors import UserError
from fedids.features.encoding import Encoder
from fedids.features.graphs import nearest_neighbours, no_neighbours
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.options import ClassName, ReadOptions, SchemaName
from fedids.flows.own.declaration import MAX_FEATURES, OWN, ColumnName, Columns, columns_of, schema_of
from fedids.flows.schema import BENIGN, Schema
from fedids.flows.schemas import CIC, REDUNDANT_IN_CIC, SCHEMAS
from fedids.models import MODELS
from fedids.models.architecture import Architecture
from fedids.models.network import Network
from fedids.models.privacy_statement import Unit, unit_of

_GLOBAL_GENERATOR = threading.Lock()


class ModelSpec(Strict):
    """All that is needed to build a detector, but for its weights."""

    schema_name: SchemaName
    classes: tuple[ClassName, ...]
    architecture: Architecture
    unused: tuple[ColumnName, ...] = Field((), max_length=MAX_FEATURES)
    """Features of a built-in schema that the model doesn't see."""
    skipped: tuple[ColumnName, ...] = Field((), max_length=len(REDUNDANT_IN_CIC))
    """Features of `cic` that add nothing to the others. They are not encoded, and need not be read."""
    daily_history: bool = False
    """In `behaviour`, whether each source starts afresh every day."""
    features: Columns | None = None
    """This and the rest are of the `own` schema."""
    label: ColumnName | None = None
    label_map: tuple[tuple[str, ClassName], ...] = Field((), max_length=10_000)

    @classmethod
    def of(cls, schema: Schema, classes: tuple[str, ...], architecture: Architecture, reading: ReadOptions) -> Self:
        own: dict[str, Any] = {}
        if schema.name == OWN:
            own = {"features": columns_of(schema), "label": reading.label, "label_map": [*reading.label_map.items()]}
        if schema.name == BEHAVIOUR.name:
            own = {"daily_history": reading.daily_history}
        if schema.name == CIC.name and MODELS[architecture.model].skips_redundant:
            own = {"skipped": REDUNDANT_IN_CIC}
        return cls(schema_name=schema.name, classes=classes, architecture=architecture, unused=schema.unused, **own)

    @property
    def behaviour(self) -> bool:
        return self.schema_name == BEHAVIOUR.name

    @property
    def unit(self) -> Unit:
        """What ε covers, if the model is trained privately."""
        return unit_of(self.schema_name)

    @property
    def flow_schema(self) -> Schema:
        return schema_of(self.features) if self.features else SCHEMAS[self.schema_name].without(self.unused)

    @model_serializer(mode="wrap")
    def _omit_what_is_empty(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A model of a built-in schema is then stored as it always was."""
        return {key: value for key, value in handler(self).items() if value}

    @model_validator(mode="after")
    def _declare_own_features(self) -> Self:
        if (self.schema_name == OWN) != bool(self.features):
            raise ValueError(f"the {OWN} schema needs `features`, and no other takes them")
        return self

    @model_validator(mode="after")
    def _skip_only_what_is_redundant(self) -> Self:
        if not set(self.skipped) <= set(REDUNDANT_IN_CIC if self.schema_name == CIC.name else ()):
            raise ValueError(f"only the redundant features of {CIC.name} can be skipped")
        return self

    @model_validator(mode="after")
    def _start_with_benign(self) -> Self:
        if ReadOptions(classes=self.classes).classes != self.classes:
            raise ValueError(f"classes must start with {BENIGN}, and must not repeat")
        return self

    def build(self, seed: int = 0) -> "Detector":
        return Detector(self, seed)

    def reading(self, base: ReadOptions | None = None) -> ReadOptions:
        """How to read flows for this detector, keeping the label and column maps of `base`."""
        base = base or ReadOptions()
        labels = {"label": base.label or self.label, "label_map": dict(self.label_map) | base.label_map}
        return base.model_copy(update=labels | {"daily_history": self.daily_history}).fixed(
            self.schema_name, self.classes, self.features
        )


class FlatModule(nn.Module):
    """A model whose weights travel as one vector."""

    def weights(self) -> Tensor:
        """A copy of every parameter, as one vector on the CPU."""
        return nn.utils.parameters_to_vector(self.parameters()).detach().cpu()

    @torch.no_grad()
    def load_weights(self, weights: Tensor) -> None:
        parameters = list(self.parameters())
        for parameter, part in zip(parameters, weights.split([p.numel() for p in parameters]), strict=True):
            parameter.copy_(part.view_as(parameter))


class Detector(FlatModule):
    """Maps values [flows, features], in the order in which they arrived, to logits [flows, classes]."""

    def __init__(self, spec: ModelSpec, seed: int = 0) -> None:
        super().__init__()
        self.spec = spec
        self.encoder = Encoder(spec.flow_schema, spec.skipped)
        if (name := spec.architecture.model) not in MODELS:
            raise UserError(f"The model {name} is not installed: install the package that has it, or register it.")
        build = MODELS[name].network_class(behaviour=spec.behaviour)
        with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.network: Network = build(spec.architecture, self.encoder, len(spec.classes))
        if not isinstance(getattr(self.network, "classify", None), nn.Linear):
            raise UserError(f"The model {name} can't be used: its last layer must be a Linear named `classify`.")
        if (
            kept := self.network.state_dict().keys()
            - dict(self.network.named_parameters(remove_duplicate=False)).keys()
        ):
            raise UserError(
                f"The model {name} keeps {min(kept)}, which is no parameter, so sites would not share it: "
                "use LayerNorm in place of BatchNorm, and make constant buffers with persistent=False."
            )
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.encoder.scales.device

    def graph(self, x: Tensor, *, alone: bool = False, wanted: Tensor | None = None) -> Tensor | None:
        """The neighbours of the flows in an encoding x [flows, inputs], or None if the network takes none.

        No flow has any if they are `alone`, and only some if those are `wanted`.
        """
        if not self.network.uses_graph:
            return None
        architecture = self.spec.architecture
        if alone:
            return no_neighbours(len(x), architecture.neighbours, x.device)
        position = self.encoder.position(x.detach())
        radius = architecture.radius * len(self.encoder.seen) ** 0.5
        return nearest_neighbours(position, architecture.neighbours, architecture.window, radius, wanted)

    def forward(self, values: Tensor) -> Tensor:
        x = self.encoder(values)
        return self.network(x, self.graph(x))
