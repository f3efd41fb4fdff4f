"""Learning from a site's flows in `behaviour`, with generated attacks and look-alikes mixed in."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedids.detection.verdicts import predict
from fedids.flows.behaviour.events import channels_of
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.generated.examples import Examples, examples_among, generated_examples
from fedids.flows.table import Flows
from fedids.models.detector import Detector
from fedids.models.starter import starter_detector
from fedids.tasks.flows import Batch, FlowTask

DOUBT = math.log(7 / 3)
"""Training takes this from the benign logit. Attacks are rarer in use, so an alert needs odds of 7 to 3 in training."""
_COMMON_HOSTS = 800
_MIX = (0.6, 0.1, 0.3)
"""Of a batch: the site's flows, attacks generated among them, and hosts that are generated whole."""
_MARKED = 0.02
"""The weight of the flows marked false, beside the site's others. Much more would teach that beacons are benign."""
_GENERATING = threading.Lock()


def task_for(flows: Flows) -> FlowTask:
    return BehaviourTask(flows) if flows.schema.name == BEHAVIOUR.name else FlowTask(flows)


@dataclass(frozen=True)
class BehaviourTask(FlowTask):
    def batches(self, model: Detector, steps: int, size: int, random: np.random.Generator) -> Iterator[Batch]:
        pools = (Examples(self.flows.values, self.flows.labels), self._among_own, common_examples())
        for _ in range(steps):
            own, *others = (round(size * share) for share in _MIX)
            drawn = [np.searchsorted(self._chances, random.random(own) * self._chances[-1])]
            drawn += [random.integers(len(pool.labels), size=n) for pool, n in zip(pools[1:], others, strict=True)]
            values = np.concatenate([pool.values[rows] for pool, rows in zip(pools, drawn, strict=True)])
            labels = np.concatenate([pool.labels[rows] for pool, rows in zip(pools, drawn, strict=True)])
            labels[own:] = as_classes(labels[own:], self.flows.classes)
            yield batch_of(model, Examples(values, labels))

    def loss(self, model: Detector, batch: Batch) -> Tensor:
        return doubting_loss(model, batch)

    @cached_property
    def _chances(self) -> NDArray[np.float64]:
        """Cumulative. A flow counts for less the more its channel has, or one flood would drown the rest."""
        assert self.flows.events is not None
        groups = channels_of(self.flows.events) + self.flows.labels.astype(np.uint64)
        _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        weights, marked = sizes[members] ** -0.25, self.flows.are_marked() & (self.flows.labels == 0)
        if marked.any() and not marked.all():
            weights[marked] *= _MARKED * weights[~marked].sum() / weights[marked].sum()
        return np.cumsum(weights)

    @cached_property
    def _among_own(self) -> Examples:
        assert self.flows.events is not None
        benign = self.flows.events[self.flows.labels == 0]
        generated = examples_among(benign, seed=len(benign)) if len(benign) else common_examples()
        if not len((standing := self._standing_alerts()).labels):
            return generated
        rows = np.linspace(0, len(standing.labels) - 1, len(generated.labels) // 4).astype(np.intp)
        values = np.concatenate([generated.values, standing.values[rows]])
        return Examples(values, np.concatenate([generated.labels, standing.labels[rows]]))

    def _standing_alerts(self) -> Examples:
        """Where some of a file's alerts were marked false, the starter's sure ones that weren't.

        Without them, a model that learns to pass one beacon of a host learns to pass its others too.
        """
        flows, suspects = self.flows, self.flows.suspects
        excused = flows.origins[flows.are_marked() & (flows.labels == 0)]
        if suspects is None or not len(excused):
            return Examples(flows.values[:0], flows.labels[:0])
        assert flows.events is not None and suspects.events is not None
        not_held_out = suspects.events["start"] <= flows.events["start"].max()
        values = suspects.values[np.isin(suspects.origins, excused) & not_held_out]
        found = predict(starter_detector(), values)
        return Examples(values[found.sure], found.classes[found.sure].astype(np.int16))


def common_examples() -> Examples:
    """The same at every site. They depend on nobody's flows."""
    with _GENERATING:
        return _common_examples()


@lru_cache(1)
def _common_examples() -> Examples:
    return generated_examples(_COMMON_HOSTS, seed=1)


def as_classes(labels: NDArray[np.int16], classes: tuple[str, ...]) -> NDArray[np.int16]:
    """From `BEHAVIOUR`'s classes to a run's. An attack that the run has no class for is left out of the loss."""
    fallback = classes.index("attack") if "attack" in classes else -1
    indices = [classes.index(name) if name in classes else fallback for name in BEHAVIOUR.classes]
    return np.array(indices, np.int16)[labels]


def batch_of(model: Detector, examples: Examples) -> Batch:
    x = model.encoder(torch.from_numpy(examples.values).to(model.device))
    return x, model.graph(x, alone=True), torch.from_numpy(examples.labels).to(model.device, torch.long)


def doubting_loss(model: Detector, batch: Batch) -> Tensor:
    x, neighbours, labels = batch
    logits = model.network(x, neighbours)
    doubt = DOUBT * torch.eye(1, logits.shape[1], device=logits.device)
    return torch.nn.functional.cross_entropy(logits - doubt, labels, ignore_index=-1)
