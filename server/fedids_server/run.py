"""`fedids server run`: the ServerApp over a SuperLink, from the first greeting to the final model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import torch
from flwr.app import Context, RecordDict

from fedids.calibration.record import take_calibration
from fedids.detector import Detector
from fedids.devices import choose_device
from fedids.flower_internals.superlink import SuperLink
from fedids.flows.reader import read_flows
from fedids.flows.schemas import SCHEMAS
from fedids.flows.table import Flows
from fedids.messages import Plan
from fedids.metrics import Figures, confusion_figures, evaluate
from fedids.model_file import TrainedModel
from fedids.progress import Bars
from fedids.settings import Training
from fedids.status import Peer, Status, publishing
from fedids_server import calibrating, checkpoint, closing
from fedids_server.app import Coordinator, server_app
from fedids_server.attendance import Attendance
from fedids_server.folder import ServerFolder
from fedids_server.gateway import Gateway
from fedids_server.listener import Port
from fedids_server.progress import Progress
from fedids_server.settings import CoordinatorSettings, Waiting
from fedids_server.start import earlier_model, final_card, first_detector, reading_for
from fedids_server.survey import commonest_offer

log = logging.getLogger(__name__)

RENEW_WITHIN = timedelta(days=30)


@dataclass(frozen=True)
class Finished:
    model: TrainedModel
    figures: Figures
    sites: list[dict[str, object]]
    test: Flows | None


class ServerRun:
    def __init__(self, folder: ServerFolder, settings: CoordinatorSettings, *, restart: bool) -> None:
        self._folder = folder
        self._settings = settings
        self._device = choose_device(settings.device)
        self._unfinished = None if restart else checkpoint.load(folder.checkpoint, settings)
        self._round = self._unfinished[1].round if self._unfinished else 0
        self._earlier = earlier_model(settings)
        self._reading = reading_for(settings, self._earlier)
        if self._unfinished:
            self._reading = self._unfinished[0].blueprint.reading(self._reading)
        self._test = read_flows(settings.test, self._reading, purpose="evaluate") if settings.test else None
        self._link = SuperLink()
        self._gateway = Gateway(self._link, folder.admissions)
        self._attendance = Attendance(settings.part(Waiting), lambda: folder.admissions.admitted().values())

    def run(self, port: Port, bars: Bars, keep: Callable[[Finished], None]) -> Finished:
        """`keep` stores the outcome. It is called before any site is told that the run is over."""
        folder = self._folder
        with publishing(folder.path, logging.getLogger(__package__), self.status), port.serving(self._gateway):
            log.info("Sites can connect at %s.", folder.invite.address)
            if folder.expiry < datetime.now(UTC) + RENEW_WITHIN:
                log.warning("The certificate ends on %s: run `fedids server renew`.", folder.expiry.date())
            coordinator = self._coordinator(bars.add("Rounds"))
            context = Context(self._link.run.run_id, 0, node_config={}, state=RecordDict(), run_config={})
            server_app(coordinator)(self._link, context)
            owed = closing.Owed(coordinator.progress.sites, self._attendance, self._connected)
            finished = self._finished(coordinator, owed)
            keep(finished)
            closing.deliver(coordinator.roster, coordinator.plan, finished.model.to_bytes(), owed)
            folder.checkpoint.unlink()
            log.info("The run is over.")
        return finished

    def status(self) -> Status:
        online = set(self._link.get_node_ids())
        peers = {
            caller.name: Peer(
                name=caller.name,
                connected=caller.node in online,
                bytes_sent=caller.bytes_to,
                bytes_received=caller.bytes_from,
            )
            for caller in list(self._gateway.callers.values())
        }
        return Status(round=self._round, rounds=self._settings.rounds, peers=[peers[name] for name in sorted(peers)])

    def _coordinator(self, bar: Callable[[int, int], None]) -> Coordinator:
        if self._unfinished:
            plan, detector = self._unfinished[0], Detector(self._unfinished[0].blueprint)
        else:
            detector = first_detector(self._settings, *self._schema_and_classes(), self._earlier)
            plan = Plan(blueprint=detector.blueprint, training=self._settings.part(Training))

        def after_round(progress: Progress) -> None:
            checkpoint.save(self._folder.checkpoint, self._settings, plan, progress)
            self._round = progress.round
            bar(progress.round, plan.training.rounds)

        coordinator = Coordinator(
            plan,
            detector.to(self._device),
            name_of=self._link.name_of,
            validation=self._test,
            on_round=after_round,
            attendance=self._attendance,
        )
        if self._unfinished:
            coordinator.progress = self._unfinished[1]
            log.info("Resuming after round %d of %d.", self._round, plan.training.rounds)
        return coordinator

    def _schema_and_classes(self) -> tuple[str, tuple[str, ...]]:
        if self._test:
            return self._test.schema.name, self._test.classes
        if schema := self._reading.schema_name:
            return schema, self._reading.chosen_classes or SCHEMAS[schema].classes
        offer = commonest_offer(self._link, self._link.name_of, self._attendance)
        return offer.schema_name, self._reading.chosen_classes or offer.classes

    def _finished(self, coordinator: Coordinator, owed: closing.Owed) -> Finished:
        plan, detector, progress = coordinator.plan, coordinator.detector, coordinator.progress
        if self._test:
            figures = evaluate(detector, self._test)
        else:
            if progress.confusion is None:  # kept, since a site that has its model is gone for good
                counts = closing.gather_counts(coordinator.roster, plan, progress.state.weights, owed.awaited())
                progress.confusion = counts.tolist()
                checkpoint.save(self._folder.checkpoint, self._settings, plan, progress)
            figures = confusion_figures(np.array(progress.confusion), plan.blueprint.classes)
        if progress.calibration is None:  # kept for the same reason
            found = calibrating.gather(coordinator.roster, plan, detector, owed.awaited())
            progress.calibration = {name: part.tolist() for name, part in found.tensors().items()} if found else {}
            checkpoint.save(self._folder.checkpoint, self._settings, plan, progress)
        kept = take_calibration({name: torch.tensor(part) for name, part in progress.calibration.items()}, detector)
        card = final_card(plan.blueprint, progress, self._earlier)
        return Finished(
            TrainedModel(card, detector, kept),
            figures | {"curve": progress.curve, "dropped_updates": progress.dropped},
            [{"name": name, **part} for name, part in sorted(progress.sites.items())],
            self._test,
        )

    def _connected(self) -> list[str]:
        return [self._link.name_of(node) for node in self._link.get_node_ids()]
