"""A site: its flows, and what it does with them when a coordinator asks."""

import math
import threading
import zlib
from typing import TYPE_CHECKING

import numpy as np
import torch

from fedids.federation import messages
from fedids.federation.messages import ErrorCode, JoinReply, Plan, Receipt, Refusal, Request, TrainRequest
from fedids.federation.shares import SMALLEST_BATCH
from fedids.tasks.flows import FlowTask
from fedids.training.optimiser import State, learning_rates
from fedids.training.trainer import Task, Trainer
from fedids_client.masks import Masks

if TYPE_CHECKING:
    from fedids_client.privacy import Privacy

_thread = threading.local()
_CPU = torch.device("cpu")


class Site:
    """A site with its examples in memory, which does whatever a valid request asks."""

    def __init__(self, name: str, task: Task, device: torch.device) -> None:
        self.name = name
        self.task = task
        self.device = device
        self.privacy: Privacy | None = None
        """If set, nothing of the site's flows leaves it but by DP-SGD."""
        self.masks: Masks | None = None
        self.trouble: Refusal | None = None
        """Why the site is not taking part, if it isn't."""
        self.dismissed = False
        """Whether the coordinator's last word was that its run is over."""

    def approve(self, request: Request) -> None:
        """Raise a `Refusal` for a request that this site will not serve. It is called before any work."""
        if self.privacy:
            self.privacy.check(request.plan)

    def offer(self) -> messages.Offer:
        """A simulated site's plan was made for its flows, so it is never asked."""
        raise Refusal(ErrorCode.MALFORMED)

    def size(self) -> int:
        """How many examples the site says it trains on."""
        return self.privacy.declared_units if self.privacy else len(self.task)

    def greet(self, plan: Plan) -> JoinReply:
        masking = self.masks.terms(self.name, self.size()) if self.masks and plan.training.secure_aggregation else {}
        affordable = self.privacy.affordable_rounds(plan) if self.privacy else None
        synthetic = isinstance(self.task, FlowTask) and self.task.flows.synthetic
        return JoinReply(size=self.size(), synthetic=synthetic, affordable_rounds=affordable, **masking)

    def train(self, request: TrainRequest, start: State) -> State:
        training, trainer = request.plan.training, self.trainer(request.plan)
        stride = _stride(request)
        steps = training.local_steps // stride
        if training.epsilon:
            assert self.privacy and isinstance(self.task, FlowTask)
            gradients = self.privacy.gradients(request, trainer, self.task.flows, self.random(request))
        elif self.task:
            gradients = trainer.gradients(self.task, steps, request.batch, self.random(request))
        else:  # none is of the run's classes, which a failure would show
            gradients = (torch.zeros_like(trainer.weights) for _ in range(steps))
        gradients = request.plan.local_rule.adjust(gradients, trainer.weights, start.weights, training)
        rates = learning_rates(training, request.round)
        return trainer.train(start, gradients, rates, training.weight_decay, request.round, stride)

    def random(self, request: TrainRequest) -> np.random.Generator:
        """What draws the batches that get no noise."""
        return np.random.default_rng([request.plan.training.seed, request.round, zlib.crc32(self.name.encode())])

    def receipt(self) -> Receipt:
        return Receipt(spending=self.privacy.spending if self.privacy else None)

    def count(self, plan: Plan, weights: torch.Tensor) -> messages.Counts:
        """How these weights do on the site's held-out flows. A simulated site has none."""
        raise Refusal(ErrorCode.COUNTS_NOT_SHARED)

    def keep(self, request: Request, model: bytes) -> messages.Uptake:
        """Take the final model file. A simulated site has no use for it."""
        return messages.Uptake()

    def trainer(self, plan: Plan) -> Trainer:
        """This thread's model. Simulated sites take turns with it, so memory doesn't hold a model for each.

        A private one stays on the CPU, the only device on which the bound on one flow's effect is tested.
        """
        key = plan.spec, _CPU if plan.training.epsilon else self.device
        if getattr(_thread, "key", None) != key:
            _thread.trainer, _thread.key = Trainer(plan.spec.build().to(key[1])), key
        return _thread.trainer


def _stride(request: TrainRequest) -> int:
    """The coordinator's momentum leaves steps short. A small site joins them, up to about half of a whole step."""
    training = request.plan.training
    if request.batch > SMALLEST_BATCH or training.epsilon:
        return 1
    return math.gcd(training.local_steps, max(1, round(0.5 / (1 - training.server_momentum))))
