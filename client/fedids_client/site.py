"""A site: its flows, and what it does with them when a coordinator asks."""

import threading
import zlib

import numpy as np
import torch

from fedids.detection.verdicts import judge
from fedids.detector import Blueprint
from fedids.flows.table import Flows
from fedids.messages import Code, Counts, Greeting, Offer, Plan, Refusal, Request, TrainRequest
from fedids.metrics import count_confusion
from fedids.optimiser import State
from fedids.training import Learner

_thread = threading.local()


class Site:
    """A site with its flows in memory, which does whatever a valid request asks."""

    def __init__(self, name: str, flows: Flows, device: torch.device, held_out: Flows | None = None) -> None:
        self.name = name
        self.flows = flows
        self.held_out = held_out
        self.device = device

    def approve(self, request: Request) -> None:
        """Raise a `Refusal` for a request that this site will not serve. It is called before any work."""
        blueprint = request.plan.blueprint
        if blueprint.schema_name != self.flows.schema.name:
            raise Refusal(Code.WRONG_SCHEMA)
        if blueprint.classes != self.flows.classes:
            raise Refusal(Code.WRONG_CLASSES)

    def offer(self) -> Offer:
        return Offer(schema_name=self.flows.schema.name, classes=self.flows.classes)

    def greet(self, plan: Plan) -> Greeting:
        return Greeting(flows=len(self.flows))

    def train(self, request: TrainRequest, start: State) -> State:
        training, learner = request.plan.training, self.learner(request.plan.blueprint)
        random = np.random.default_rng([training.seed, request.round, zlib.crc32(self.name.encode())])
        gradients = learner.gradients(self.flows, training.local_steps, request.batch, random)
        return learner.train(start, gradients, training, request.round)

    def count(self, plan: Plan, weights: torch.Tensor) -> Counts:
        """How these weights do on the site's held-out flows."""
        classes = len(plan.blueprint.classes)
        if not self.held_out:
            return Counts(confusion=[[0] * classes] * classes)
        detector = self.learner(plan.blueprint).detector
        detector.load_weights(weights)
        verdicts = judge(detector, self.held_out.values)
        return Counts(confusion=count_confusion(self.held_out.labels, verdicts.classes, classes).tolist())

    def keep(self, plan: Plan, model: bytes) -> None:
        """Take the final model file. A simulated site has no use for it."""

    def learner(self, blueprint: Blueprint) -> Learner:
        """This thread's model. Simulated sites take turns with it, so memory doesn't hold a model for each."""
        if getattr(_thread, "key", None) != (blueprint, self.device):
            _thread.learner = Learner(blueprint, self.device)
            _thread.key = (blueprint, self.device)
        return _thread.learner
