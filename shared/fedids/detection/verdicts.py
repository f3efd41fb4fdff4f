"""From flows to verdicts."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedids.flows.behaviour.events import Events
from fedids.models.calibration.destinations import C2, are_among, excused
from fedids.models.calibration.novelty import Novelty
from fedids.models.detector import Detector
from fedids.models.embedder import Embedder

UNKNOWN = -1
"""The verdict on a flow that the classifier calls benign, but that looks unlike benign traffic."""
UNDECIDED = 0.5
"""The least score of an `UNKNOWN` flow: the classifier's word on it is not to be trusted either way."""
SURE = 0.9
"""The score from which a model is sure of an attack."""
_SAMPLED_A_BLOCK = 100
_FLOWS_AT_ONCE = {"cpu": 4096, "cuda": 65_536}

Map = Callable[..., Iterable[tuple[Tensor, ...]]]
"""The built-in `map`, or a thread pool's."""


@dataclass(frozen=True)
class Verdicts:
    classes: NDArray[np.int64]
    """Benign, which is 0, unless the score passes the threshold; then the likeliest attack. Or `UNKNOWN`."""
    scores: NDArray[np.float64]
    """The probability of an attack of any class."""

    @property
    def sure(self) -> NDArray[np.bool_]:
        return self.scores >= SURE


@dataclass(frozen=True)
class Findings(Verdicts):
    """Verdicts, with what else a `Predictor` found."""

    confidences: NDArray[np.float32]
    """The probability of the verdict's own class."""
    novelty: NDArray[np.float32]
    """NaN where it wasn't needed. It is always there for an unknown flow, and for one that is `sampled`."""
    sampled: NDArray[np.bool_]
    """A regular sample of the flows, in which drift can be seen."""

    def take(self, which: slice | NDArray[np.integer]) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))


@dataclass(frozen=True)
class Thresholds:
    attack: float = 0.0
    """On the log-odds of an attack, before the temperature."""
    unknown: float = math.inf
    """On the novelty score."""


class Predictor:
    """A detector with all that turns its logits into verdicts. Several threads may use one."""

    def __init__(
        self,
        detector: Detector,
        thresholds: Thresholds | None = None,
        *,
        temperature: float = 1.0,
        novelty: Novelty | None = None,
        normal: Tensor | None = None,
    ) -> None:
        self.detector, self._normal = detector, normal
        self.thresholds = thresholds or Thresholds()
        self.temperature = temperature
        self.novelty = novelty and novelty.to(detector.device)
        self._embedder = Embedder(detector)
        self.names = (*detector.spec.classes, "unknown")
        """Indexed by verdict."""

    @property
    def window(self) -> int:
        """How many consecutive flows are classified together. In `behaviour`, a flow brings its own neighbours."""
        alone = self.detector.spec.behaviour and not self.detector.network.uses_graph
        return 1 if alone else self.detector.spec.architecture.window

    def __call__(self, values: NDArray[np.float32], each: Map = map, events: Events | None = None) -> Findings:
        """Classify flows [flows, features], each among the others of its window. `events` say where they went."""
        if not len(values):
            return self(np.zeros((1, values.shape[1]), np.float32)).take(slice(0))
        return self.decide(*self.measure(values, each, events))

    def to_normal(self, events: Events) -> NDArray[np.bool_]:
        """Which flows go to one of the site's normal destinations."""
        if self._normal is None or not len(self._normal) or C2 not in self.names:
            return np.zeros(len(events), bool)
        return are_among(events, self._normal)

    def measure(self, values: NDArray[np.float32], each: Map = map, events: Events | None = None) -> list[Tensor]:
        """Logits, log-odds of an attack, novelty scores, and the sample."""
        to_normal = np.zeros(len(values), bool) if events is None else self.to_normal(events)
        results = each(lambda span: self._measure(values[span], to_normal[span]), spans(self.detector, len(values)))
        return [torch.cat(parts) for parts in zip(*results, strict=True)]

    @torch.inference_mode()
    def decide(self, logits: Tensor, odds: Tensor, novelty: Tensor, sampled: Tensor) -> Findings:
        scores, attack = (odds.double() / self.temperature).sigmoid(), odds > self.thresholds.attack
        # With flows last, these reductions are vectorised over them.
        share, likeliest = (logits.T[1:].contiguous() / self.temperature).softmax(0).max(0)
        unknown = ~attack & (novelty > self.thresholds.unknown)
        classes = torch.where(attack, likeliest + 1, UNKNOWN * unknown)
        scores = torch.where(unknown, scores.clamp(min=UNDECIDED), scores)
        confidences = torch.where(attack, scores * share, torch.where(unknown, scores, 1 - scores)).float()
        return Findings(*(part.cpu().numpy() for part in (classes, scores, confidences, novelty, sampled)))

    @torch.inference_mode()
    def _measure(self, block: NDArray[np.float32], to_normal: NDArray[np.bool_]) -> tuple[Tensor, ...]:
        values = torch.from_numpy(np.require(block, requirements=["C", "W"])).to(self.detector.device)
        sampled = torch.zeros(len(values), dtype=torch.bool, device=values.device)
        novelty = values.new_full((len(values),), math.nan)
        logits, embeddings = self._embedder(values)
        if to_normal.any():
            logits = excused(logits, torch.from_numpy(to_normal).to(logits.device), self.names.index(C2))
        odds = attack_odds(logits)
        if not self.novelty:
            return logits, odds, novelty, sampled
        sampled[:: max(1, len(values) // _SAMPLED_A_BLOCK)] = True
        needed = sampled | (self.novelty.rough()(embeddings) > self.thresholds.unknown)
        flows = (needed & (odds <= self.thresholds.attack)).nonzero()[:, 0]
        novelty[flows] = self.novelty({space: points.index_select(0, flows) for space, points in embeddings.items()})
        return logits, odds, novelty, sampled


def predict(detector: Detector, values: NDArray[np.float32]) -> Findings:
    """The classifier's own verdicts, with no calibration."""
    return Predictor(detector)(values)


def attack_odds(logits: Tensor) -> Tensor:
    """The log-odds of any attack against benign."""
    return logits.T[1:].contiguous().logsumexp(0) - logits[:, 0]


def spans(detector: Detector, flows: int) -> list[slice]:
    """Whole windows, as many at once as the caches of the detector's device like."""
    window, size = detector.spec.architecture.window, _FLOWS_AT_ONCE[detector.device.type]
    if detector.network.uses_graph:  # the few flows that get neighbours take many small operations
        size *= 4
    size -= size % window
    return [slice(start, start + size) for start in range(0, flows, size)]


def blocks(detector: Detector, values: NDArray[np.float32]) -> Iterator[Tensor]:
    return (torch.tensor(values[span], device=detector.device) for span in spans(detector, len(values)))
