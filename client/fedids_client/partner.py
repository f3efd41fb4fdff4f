"""A real site: its flows come from its own files, and site.yaml decides what it does with them."""

import logging

import numpy as np
import torch

from fedids.errors import UserError
from fedids.files import write_atomically
from fedids.flows.duplicates import distinct
from fedids.flows.reader import read_flows, stop_at, stream_flows
from fedids.flows.reading import Reading
from fedids.holdout import hold_out
from fedids.messages import Code, Counts, Offer, Plan, Refusal, Request, TrainRequest
from fedids.model_file import TrainedModel, model_from_bytes
from fedids.optimiser import State
from fedids_client import policy
from fedids_client.folder import SiteFolder
from fedids_client.site import Site

log = logging.getLogger(__name__)

HELD_OUT = 0.15


class Partner(Site):
    """It checks its files when it starts, and loads them once a plan has named the schema and the classes."""

    def __init__(self, folder: SiteFolder, device: torch.device) -> None:
        self.round = self.rounds = 0
        self.final: tuple[Plan, TrainedModel] | None = None
        self._folder = folder
        self._loaded: Reading | None = None
        none = None
        for chunk in stream_flows(folder.data, folder.settings.reading, on_bad_row=stop_at):
            none = chunk.take(np.arange(0))
        if none is None:
            raise UserError(f"The data in {folder.path / 'site.yaml'} holds no flows: name other files there.")
        super().__init__(folder.settings.name, none, device)
        self._offer = super().offer()

    def offer(self) -> Offer:
        return self._offer

    def approve(self, request: Request) -> None:
        policy.check(request, self._folder.settings)
        reading = request.plan.blueprint.reading(self._folder.settings.reading)
        if reading != self._loaded:
            self._load(reading)
        self.rounds = request.plan.training.rounds

    def train(self, request: TrainRequest, start: State) -> State:
        update = super().train(request, start)
        self.round = request.round
        return update

    def count(self, plan: Plan, weights: torch.Tensor) -> Counts:
        if not self._folder.settings.share_counts:
            raise Refusal(Code.COUNTS_NOT_SHARED, "share_counts is false in site.yaml.")
        return super().count(plan, weights)

    def keep(self, plan: Plan, model: bytes) -> None:
        try:
            trained = model_from_bytes(model, "The coordinator's model")
        except UserError:
            raise Refusal(Code.MALFORMED, "the final model is damaged.") from None
        if trained.card.blueprint != plan.blueprint:
            raise Refusal(Code.MALFORMED, "the final model is not the one that was planned.")
        write_atomically(self._folder.path / "model.safetensors", trained.to_bytes())
        self.final = plan, trained

    def _load(self, reading: Reading) -> None:
        code = Code.WRONG_SCHEMA
        try:
            next(stream_flows(self._folder.data, reading, on_bad_row=stop_at), None)
            code = Code.WRONG_CLASSES
            flows = read_flows(self._folder.data, reading, purpose="train")
        except UserError as error:
            raise Refusal(code, f"{error} This site's config is `reading` in site.yaml.") from None
        usable = distinct(flows)
        train, held_out = hold_out(flows.labels[usable], [HELD_OUT], np.random.default_rng(0))
        self.flows, self.held_out, self._loaded = flows.take(usable[train]), flows.take(usable[held_out]), reading
        log.info("Training on %s flows, with %s held out.", f"{len(train):,}", f"{len(held_out):,}")
