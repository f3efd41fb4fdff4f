"""Training by a paper's recipe. An epoch is a round of the one `Learner`, on all flows at once."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fedids.detection.verdicts import Verdicts
from fedids.errors import UserError
from fedids.flows.table import Flows
from fedids.optimiser import State
from fedids.settings import Training
from fedids.training import Learner
from fedids_sim.recipes.networks import network_of
from fedids_sim.recipes.preparation import Prepared, likeliest
from fedids_sim.recipes.settings import GRAPH_MODELS, Recipe
from fedids_sim.recipes.site_graph import recall, site_graph

_FLOWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Followed:
    verdicts: list[Verdicts]
    """For each of the tests."""
    course: dict[str, Any]
    """`epochs` run, the `best_epoch`, `stopped_early`, each epoch's `validation_loss`, and any `graph_recall`."""


class _RecipeLearner(Learner):
    """Adam as it comes, at a constant rate. Flows are in parts: 0 to train on, 1 to validate, then the tests.

    A graph spans all parts, as in node classification. The loss sees the labels of part 0 alone.
    """

    betas = (0.9, 0.999)

    @staticmethod
    def rates(training: Training, round: int) -> list[float]:
        return [training.learning_rate] * training.local_steps

    def __init__(self, network: nn.Module, parts: Sequence[Tensor], graph: Tensor | None) -> None:
        self.network, self.graph = network, graph
        self.features, self.sizes = torch.cat(list(parts)), [len(part) for part in parts]
        self.parameters = list(network.parameters())
        self.weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self.parameters)

    def epoch(self, batches: Sequence[Tensor], loss_of: Callable[[Tensor, Tensor], Tensor]) -> Iterator[Tensor]:
        self.network.train()
        for rows in batches:
            if self.graph is None:
                logits = self.network(self.features[rows], None)
            else:
                logits = self.network(self.features, self.graph)[rows]
            gradients = torch.autograd.grad(loss_of(logits, rows), self.parameters, materialize_grads=True)
            yield nn.utils.parameters_to_vector([part.contiguous() for part in gradients])

    @torch.no_grad()
    def logits(self, part: int) -> Tensor:
        self.network.eval()
        if self.graph is not None:
            return self.network(self.features, self.graph).split(self.sizes)[part]
        blocks = self.features.split(self.sizes)[part].split(_FLOWS_AT_ONCE)
        return torch.cat([self.network(block, None) for block in blocks])


def follow(
    recipe: Recipe,
    model: str,
    train: Flows,
    validation: Flows,
    tests: Sequence[Flows],
    *,
    seed: int,
    device: torch.device,
    on_epoch: Callable[[int, int], None] = lambda done, total: None,
) -> Followed:
    """Train, and judge the tests with the epoch of the lowest validation loss.

    Dropout draws from torch's global generator, so a seed gives one result only if no other thread uses that.
    """
    prepared, classes = Prepared(train, recipe, seed), len(train.classes)
    parts = [prepared.features, *map(prepared, (validation, *tests))]
    course: dict[str, Any] = {}
    graph = None
    if model in GRAPH_MODELS:
        points = np.concatenate(parts)
        neighbours = site_graph(points, recipe.neighbours)
        course["graph_recall"] = recall(points, neighbours, np.random.default_rng(seed))
        graph = torch.from_numpy(neighbours).to(device)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = network_of(model, recipe, parts[0].shape[1], classes).to(device)
        learner = _RecipeLearner(network, [torch.from_numpy(part).to(device) for part in parts], graph)
        labels = [torch.from_numpy(each).to(device, torch.long) for each in (prepared.labels, validation.labels)]
        course |= _fit(learner, recipe, recipe.learning_rates[model], labels, classes, on_epoch)
    logits = (learner.logits(2 + n).cpu().numpy() for n in range(len(tests)))
    return Followed([likeliest(each, np.arange(classes)) for each in logits], course)


def _fit(
    learner: _RecipeLearner,
    recipe: Recipe,
    rate: float,
    labels: Sequence[Tensor],
    classes: int,
    on_epoch: Callable[[int, int], None],
) -> dict[str, Any]:
    network, (trained, validated) = learner.network, labels
    counts = trained.bincount(minlength=classes)
    weights = (counts > 0) / counts.clamp(min=1) if recipe.class_weights else None
    penalised = [layer.weight for layer in getattr(network, "dense", ())] if recipe.l2 else []

    def loss_of(logits: Tensor, rows: Tensor) -> Tensor:
        return cross_entropy(logits, trained[rows], weights) + recipe.l2 * sum(w.square().sum() for w in penalised)

    steps = max(1, len(trained) // recipe.batch) if learner.graph is None else 1
    training = Training.model_construct(local_steps=steps, learning_rate=rate, weight_decay=0)
    state = State(learner.weights.clone(), learner.weights.new_zeros(2, len(learner.weights)))
    losses: list[float] = []
    best, kept, patience = 0, {}, recipe.patience or math.inf
    while len(losses) < recipe.epochs and len(losses) - best < patience:
        batches = torch.randperm(len(trained)).to(trained.device).tensor_split(steps)
        state = learner.train(state, learner.epoch(batches, loss_of), training, len(losses) + 1)
        losses.append(cross_entropy(learner.logits(1), validated, weights).item())
        if not math.isfinite(losses[-1]):
            raise UserError(f"The recipe diverged in epoch {len(losses)}: lower its `learning_rates`.")
        if not best or losses[-1] < losses[best - 1]:
            best, kept = len(losses), copy.deepcopy(network.state_dict())
        on_epoch(len(losses), recipe.epochs)
    network.load_state_dict(kept)
    stopped = len(losses) - best >= patience
    return {"epochs": len(losses), "best_epoch": best, "stopped_early": stopped, "validation_loss": losses}
