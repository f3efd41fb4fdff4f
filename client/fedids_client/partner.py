"""A real site: its flows come from its own files, and site.yaml decides what it does with them."""

import logging

import numpy as np
import torch

from fedids.errors import UserError
from fedids.files import write_atomically
from fedids.flows.reader import read_flows, stop_at, stream_flows
from fedids.flows.reading import Reading
from fedids.messages import Code, Counts, Offer, Plan, Refusal, Request, TrainRequest
from fedids.model_file import TrainedModel, model_from_bytes
from fedids.optimiser import State
from fedids_client import policy
from fedids_client.folder import SiteFolder
from fedids_client.holdings import check_files, open_holdings, private_holdings
from fedids_client.masks import Masks
from fedids_client.site import Site

log = logging.getLogger(__name__)


class Partner(Site):
    """It checks its files when it starts, and loads them once a plan has named the schema and the classes."""

    def __init__(self, folder: SiteFolder, device: torch.device) -> None:
        self.round = self.rounds = 0
        self.final: tuple[Plan, TrainedModel] | None = None
        self._folder = folder
        self._loaded: Reading | None = None
        settings = folder.settings
        super().__init__(settings.name, check_files(folder.data, settings.reading)[0], device)
        self._offer = super().offer()
        self.masks = Masks(
            folder.key, folder.trusted, min_partners=settings.min_partners, record=folder.path / "answered.txt"
        )
        if folder.ledger:
            from fedids_client.privacy import Privacy  # Opacus is slow to import

            book = folder.ledger.read()
            self.privacy = Privacy(book.declared_flows, folder.ledger)
            # Whatever in the files could stop a run stops it now, before the coordinator could see it happen.
            if len(read_flows(folder.data, settings.reading, purpose="evaluate")) * book.delta >= 1:
                raise UserError(f"The flows have outgrown this site's δ of {book.delta:g}: give new ones a new site.")

    def offer(self) -> Offer:
        return self._offer

    def approve(self, request: Request) -> None:
        policy.check(request, self._folder.settings)
        reading = request.plan.blueprint.reading(self._folder.settings.reading)
        if reading != self._loaded:
            self._load(reading)
        super().approve(request)
        self.rounds = request.plan.training.rounds

    def train(self, request: TrainRequest, start: State) -> State:
        update = super().train(request, start)
        self.round = request.round
        return update

    def random(self, request: TrainRequest) -> np.random.Generator:
        """Under secure aggregation no update may be repeatable, or two rosters' sums would differ by exactly one."""
        return np.random.default_rng() if request.plan.training.secure_aggregation else super().random(request)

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
        data, ledger = self._folder.data, self._folder.ledger
        if ledger:
            if reading.schema_name != self._offer.schema_name:  # its rows were checked in that schema alone
                raise Refusal(Code.WRONG_SCHEMA, f"set reading.schema in site.yaml to {reading.schema_name}.")
            self.flows, self.held_out = private_holdings(data, reading, bytes.fromhex(ledger.read().holdout_key))
        else:
            code = Code.WRONG_SCHEMA
            try:
                next(stream_flows(data, reading, on_bad_row=stop_at), None)
                code = Code.WRONG_CLASSES
                self.flows, self.held_out = open_holdings(data, reading)
            except UserError as error:
                raise Refusal(code, f"{error} This site's config is `reading` in site.yaml.") from None
        self._loaded = reading
        log.info("Training on %s flows, with %s held out.", f"{len(self.flows):,}", f"{len(self.held_out):,}")
