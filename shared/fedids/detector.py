"""A whole detector: the fixed code, the graph and a network, for one schema and one list of classes."""

import pkgutil
import threading
from typing import Self

import torch
from pydantic import model_validator
from torch import Tensor, nn

from fedids.config import Strict
from fedids.encoding import Encoder
from fedids.flows.reading import ClassName, Reading, SchemaName
from fedids.flows.schema import BENIGN
from fedids.flows.schemas import SCHEMAS
from fedids.graphs import nearest_neighbours
from fedids.models import MODELS
from fedids.models.network import Network
from fedids.settings import Architecture

_GLOBAL_GENERATOR = threading.Lock()


class Blueprint(Strict):
    """All that is needed to build a detector, but for its weights."""

    schema_name: SchemaName
    classes: tuple[ClassName, ...]
    architecture: Architecture

    @model_validator(mode="after")
    def _start_with_benign(self) -> Self:
        if Reading(classes=self.classes).classes != self.classes:
            raise ValueError(f"classes must start with {BENIGN}, and must not repeat")
        return self

    def build(self) -> "Detector":
        return Detector(self)

    def reading(self, base: Reading | None = None) -> Reading:
        """How to read flows for this detector, keeping the label and column maps of `base`."""
        fixed = {"schema_name": self.schema_name, "classes": self.classes, "binary": False}
        return (base or Reading()).model_copy(update=fixed)


class Detector(nn.Module):
    """Maps values [flows, features], in the order in which they arrived, to logits [flows, classes]."""

    def __init__(self, blueprint: Blueprint, seed: int = 0) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.encoder = Encoder(SCHEMAS[blueprint.schema_name])
        build = pkgutil.resolve_name(MODELS[blueprint.architecture.model].network)
        with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.network: Network = build(blueprint.architecture, self.encoder, len(blueprint.classes))

    @property
    def device(self) -> torch.device:
        return self.encoder.scales.device

    def graph(self, code: Tensor, *, alone: bool = False) -> Tensor | None:
        """The neighbours of the flows in a code [flows, inputs], or None if the network takes none."""
        if not self.network.uses_graph:
            return None
        architecture = self.blueprint.architecture
        if alone:
            return torch.arange(len(code), device=code.device)[:, None].expand(-1, 1 + architecture.neighbours)
        position = self.encoder.position(code.detach())
        radius = architecture.radius * self.encoder.features**0.5
        return nearest_neighbours(position, architecture.neighbours, architecture.window, radius)

    def forward(self, values: Tensor) -> Tensor:
        code = self.encoder(values)
        return self.network(code, self.graph(code))

    def weights(self) -> Tensor:
        """A copy of every parameter, as one vector on the CPU."""
        return nn.utils.parameters_to_vector(self.parameters()).detach().cpu()

    @torch.no_grad()
    def load_weights(self, weights: Tensor) -> None:
        parameters = list(self.parameters())
        for parameter, part in zip(parameters, weights.split([p.numel() for p in parameters]), strict=True):
            parameter.copy_(part.view_as(parameter))
