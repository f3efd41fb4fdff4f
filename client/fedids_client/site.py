"""A site: its flows, and what it does with them when a coordinator asks."""

import threading
import zlib
from typing import TYPE_CHECKING

import numpy as np
import torch
from flwr.app import Message

from fedids.calibration.answers import Respondent
from fedids.detection.verdicts import judge
from fedids.detector import Blueprint
from fedids.flows.table import Flows
from fedids.messages import (
    Body,
    Code,
    Counts,
    Greeting,
    Offer,
    Plan,
    Receipt,
    Refusal,
    Request,
    TrainRequest,
    read_body,
)
from fedids.metrics import count_confusion
from fedids.optimiser import State
from fedids.training import Learner
from fedids_client.masks import Masks

if TYPE_CHECKING:
    from fedids_client.privacy import Privacy

_thread = threading.local()


class Site:
    """A site with its flows in memory, which does whatever a valid request asks."""

    def __init__(self, name: str, flows: Flows, device: torch.device, held_out: Flows | None = None) -> None:
        self.name = name
        self.flows = flows
        self.held_out = held_out
        self.device = device
        self.privacy: Privacy | None = None
        """If set, nothing of the site's flows leaves it but by DP-SGD."""
        self.masks: Masks | None = None
        self._respondent: Respondent | None = None

    def read(self, message: Message, kind: type[Body]) -> Body:
        """The request in a message. A plan for anything but a detector of flows is malformed."""
        return read_body(message, kind)

    def approve(self, request: Request) -> None:
        """Raise a `Refusal` for a request that this site will not serve. It is called before any work."""
        blueprint = request.plan.blueprint
        if blueprint.schema_name != self.flows.schema.name:
            raise Refusal(Code.WRONG_SCHEMA)
        if blueprint.classes != self.flows.classes:
            raise Refusal(Code.WRONG_CLASSES)
        if self.privacy:
            self.privacy.check(request.plan, self.learner(blueprint).detector)

    def offer(self) -> Offer:
        return Offer(schema_name=self.flows.schema.name, classes=self.flows.classes)

    def greet(self, plan: Plan) -> Greeting:
        flows = self.privacy.declared_flows if self.privacy else len(self.flows)
        if plan.training.secure_aggregation and self.masks:
            return Greeting(flows=flows, seat=self.masks.seat(self.name, flows), min_partners=self.masks.min_partners)
        return Greeting(flows=flows)

    def train(self, request: TrainRequest, start: State) -> State:
        training, learner = request.plan.training, self.learner(request.plan.blueprint)
        if self.privacy:
            gradients = self.privacy.gradients(request, learner.detector, self.flows)
        else:
            gradients = learner.gradients(self.flows, training.local_steps, request.batch, self.random(request))
        return learner.train(start, gradients, training, request.round)

    def random(self, request: TrainRequest) -> np.random.Generator:
        """What draws the batches of a round without privacy."""
        return np.random.default_rng([request.plan.training.seed, request.round, zlib.crc32(self.name.encode())])

    def receipt(self) -> Receipt:
        return Receipt(spending=self.privacy.spending if self.privacy else None)

    def count(self, plan: Plan, weights: torch.Tensor) -> Counts:
        """How these weights do on the site's held-out flows."""
        if self.privacy or plan.training.secure_aggregation:
            raise Refusal(Code.COUNTS_NOT_SHARED, "counts have neither noise nor a mask, so they stay here.")
        classes = len(plan.blueprint.classes)
        if not self.held_out:
            return Counts(confusion=[[0] * classes] * classes)
        detector = self.learner(plan.blueprint).detector
        detector.load_weights(weights)
        verdicts = judge(detector, self.held_out.values)
        return Counts(confusion=count_confusion(self.held_out.labels, verdicts.classes, classes).tolist())

    def respondent(self) -> Respondent:
        if self.privacy:
            raise Refusal(Code.STATISTICS_NOT_SHARED, "a site under differential privacy answers no such question.")
        if not self._respondent or self._respondent.flows is not self.flows:
            self._respondent = Respondent(self.flows, self.held_out)
        return self._respondent

    def keep(self, plan: Plan, model: bytes) -> None:
        """Take the final model file. A simulated site has no use for it."""

    def learner(self, blueprint: Blueprint) -> Learner:
        """This thread's model. Simulated sites take turns with it, so memory doesn't hold a model for each."""
        if getattr(_thread, "key", None) != (blueprint, self.device):
            _thread.learner = Learner(blueprint, self.device)
            _thread.key = (blueprint, self.device)
        return _thread.learner
