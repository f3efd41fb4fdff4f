"""Make `starter` from generated behaviour alone: `python -m fedids_sim.starter FILE`. It reads no data."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fedids.base.devices import borrowed_process
from fedids.base.files import write_atomically
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.generated.examples import Examples, generated_examples
from fedids.models.architecture import Architecture
from fedids.models.detector import Detector, ModelSpec
from fedids.models.model_file import Card, TrainedModel
from fedids.tasks.behaviour import batch_of, doubting_loss
from fedids.tasks.flows import Batch
from fedids.training.optimiser import State, learning_rates
from fedids.training.settings import Training
from fedids.training.trainer import Trainer

HOSTS, STEPS, BATCH = 7000, 16_000, 512
FURTHER_DOUBT = math.log(2.5)
"""Beyond that of any run, since the starter has seen no real benign traffic."""


@dataclass(frozen=True)
class _GeneratedTask:
    examples: Examples

    def __len__(self) -> int:
        return len(self.examples.labels)

    def batches(self, model: Detector, steps: int, size: int, random: np.random.Generator) -> Iterator[Batch]:
        for _ in range(steps):
            drawn = random.integers(len(self), size=size)
            yield batch_of(model, Examples(self.examples.values[drawn], self.examples.labels[drawn]))

    def loss(self, model: Detector, batch: Batch) -> Tensor:
        return doubting_loss(model, batch)


def make_starter(*, hosts: int = HOSTS, steps: int = STEPS, seed: int = 0, model: str = "gat") -> TrainedModel:
    spec = ModelSpec(schema_name=BEHAVIOUR.name, classes=BEHAVIOUR.classes, architecture=Architecture(model=model))
    detector, training = spec.build(seed), Training(rounds=steps // 10, local_steps=10)
    trainer, task = Trainer(detector), _GeneratedTask(generated_examples(hosts, seed + 2))
    rates = [rate for round in range(training.rounds) for rate in learning_rates(training, round + 1)]
    with borrowed_process():
        gradients = trainer.gradients(task, len(rates), BATCH, np.random.default_rng(seed))
        trainer.train(State(detector.weights()), gradients, rates, training.weight_decay, round=1)
    _adjust_classes(detector)
    return TrainedModel(Card(spec=spec, public=True), detector)


@torch.no_grad()
def _adjust_classes(detector: Detector) -> None:
    """With no example of it, `attack` has grown too unlikely for a run to learn. It becomes the others' mean."""
    classify = detector.network.get_submodule("classify")
    for rows in classify.parameters():
        rows[-1] = rows[1:-1].mean(0)
    classify.get_parameter("bias")[0] += FURTHER_DOUBT


if __name__ == "__main__":
    write_atomically(Path(sys.argv[1]), make_starter().to_bytes())
