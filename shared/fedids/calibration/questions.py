"""What sites are asked after the last round. Answers add up, so only their sum is needed.

    topic       given                         answer
    typical     a range of each feature       how many benign flows fall in each part of the range
    prototypes  the prototypes so far         where the benign flows around each would move it
    scores      the finished novelty score    tails of held-out benign flows, and the loss at each temperature

What is given and what is answered are named tensors, whose shapes follow from the question.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Literal

import torch
from flwr.app import Message
from pydantic import Field
from torch import Tensor

from fedids.calibration.tails import RUNGS
from fedids.config import Strict
from fedids.detector import Detector
from fedids.messages import Request, read_state
from fedids.novelty import MOST_PROTOTYPES, VIEWS, view_widths
from fedids.privacy.masking import Seat

CALIBRATE = "query.calibrate"

BINS = 256
TEMPERATURES = torch.linspace(math.log(1 / 2), math.log(4), 49).exp()
MOST_FLOWS = 200_000
"""A site answers from a sample of at most this many flows."""
FULL_SAY = 32
"""A site's say in moving a prototype is its number of flows there, up to this."""

MASKED_UNIT = 2.0**20
"""Answers are masked in this unit, so that a sum of up to a billion fits."""

Tensors = dict[str, Tensor]
Shapes = dict[str, tuple[int, ...]]

_Count = Annotated[int, Field(ge=1, le=max(MOST_PROTOTYPES.values()))]


class Question(Strict):
    topic: Literal["typical", "prototypes", "scores"]
    prototypes: tuple[_Count, _Count] = (1, 1)
    """How many are given in each view."""

    def given(self, detector: Detector) -> Shapes:
        if self.topic == "typical":
            return {"low": (detector.encoder.features,), "step": (1,)}
        shapes = self._prototype_shapes(detector)
        return shapes | {"scales": (len(VIEWS),)} if self.topic == "scores" else shapes

    def answered(self, detector: Detector) -> Shapes:
        if self.topic == "typical":
            return {"counts": (detector.encoder.features, BINS + 2)}
        if self.topic == "scores":
            return {"odds_tail": (RUNGS + 1,), "novelty_tail": (RUNGS + 1,), "losses": (len(TEMPERATURES),)}
        shapes: Shapes = {"distances": (len(VIEWS),), "sites": (1,)}
        for view, shape in self._prototype_shapes(detector).items():
            shapes |= {f"{view}.say": shape[:1], f"{view}.pull": shape, f"{view}.spread": shape[:1]}
        return shapes

    def _prototype_shapes(self, detector: Detector) -> Shapes:
        widths = view_widths(detector)
        return {view: (count, widths[view]) for view, count in zip(VIEWS, self.prototypes, strict=True)}


class CalibrationRequest(Request):
    """Travels with one vector: the model's weights, then what the question gives. The reply is one vector too."""

    question: Question
    occasion: str = Field("0", pattern=r"^[0-9a-f]{1,32}$")
    roster: tuple[Seat, ...] = Field((), max_length=1000)
    """Under secure aggregation, every site that is asked on this occasion."""

    def shapes(self, detector: Detector) -> Shapes:
        return {"weights": (sum(weight.numel() for weight in detector.parameters()),)} | self.question.given(detector)


def size_of(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def joined(tensors: Mapping[str, Tensor], shapes: Shapes) -> Tensor:
    return torch.cat([tensors[name].float().flatten() for name in shapes])


def parted(vector: Tensor, shapes: Shapes) -> Tensors:
    parts = vector.split([math.prod(shape) for shape in shapes.values()])
    return {name: part.view(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


def read_tensors(message: Message, shapes: Shapes) -> Tensors:
    """Raises a `Refusal` unless the message holds finite numbers of exactly these shapes."""
    return parted(read_state(message, size_of(shapes), moments=False).weights, shapes)
