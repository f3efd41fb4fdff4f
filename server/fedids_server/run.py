"""A real run, from the first hello to the final model, whichever connection carries its messages."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from flwr.app import Context, RecordDict
from flwr.serverapp import Grid

from fedids.base.devices import choose_device
from fedids.base.errors import UserError
from fedids.base.progress import Bars
from fedids.detection.calibration import calibrate
from fedids.evaluation.flaws import find_flaw
from fedids.evaluation.metrics import confusion_metrics, evaluate
from fedids.evaluation.runs import RunResult
from fedids.federation.messages import Offer, Plan
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.io.reader import read_flows
from fedids.flows.schema import BINARY_CLASSES
from fedids.flows.schemas import SCHEMAS
from fedids.flows.table import Flows
from fedids.models.detector import Detector
from fedids.models.model_file import TrainedModel
from fedids.reports.predictions import predictions_of
from fedids.reports.results import Outcome, amend, assemble, described, save
from fedids.reports.results_format import Absences, Results, SiteDescription
from fedids.reports.run_folder import choose_folder
from fedids.training.settings import Training
from fedids_server import checkpoint, closing
from fedids_server.app import Coordinator, server_app
from fedids_server.progress import Progress
from fedids_server.quorum import Quorum
from fedids_server.settings import CoordinatorSettings, Waiting
from fedids_server.start import earlier_model, final_card, first_detector, hold_out_for, reading_for, settings_for

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Transport:
    """How a run reaches its sites, and knows who they are."""

    grid: Grid
    name_of: Callable[[int], str]
    admitted: Callable[[], Collection[str]]
    commonest_offer: Callable[[Quorum], Offer]


@dataclass(frozen=True)
class Saved:
    results: Results
    written_to: Path
    """The folder that was asked for, unless a useless model would have replaced a good one there."""


@dataclass(frozen=True)
class Finished:
    settings: CoordinatorSettings
    model: TrainedModel
    metrics: RunResult
    sites: list[SiteDescription]
    test: Flows | None
    declined: dict[str, str]
    without_model: dict[str, str]
    """Both give each site's reason."""
    took_model: dict[str, bool] = field(default_factory=dict)

    def absences(self) -> Absences:
        return {"declined": self.declined, "without_model": self.without_model, "took_model": self.took_model}

    def outcome(self) -> Outcome:
        data = described(self.model) | {"test_files": list(self.test.files) if self.test else []}
        runs = {"federated": self.metrics}
        results = assemble(self.settings, self.model, data=data, sites=self.sites, runs=runs, tested=self.test)
        return Outcome(self.model, {**results, **self.absences()}, predictions_of(self.model, self.test))


class ServerRun:
    def __init__(
        self, transport: Transport, settings: CoordinatorSettings, checkpoint_file: Path, *, restart: bool
    ) -> None:
        self._transport = transport
        self._checkpoint = checkpoint_file
        self._given = settings
        """As they were typed, which is how they must be typed again to resume."""
        self._out = choose_folder(settings.out, settings.test)
        self._device = choose_device(settings.device)
        if restart:
            checkpoint.warn_of_discarding(checkpoint_file)
        self._unfinished = None if restart else checkpoint.load(checkpoint_file, settings)
        self.round = self._unfinished[1].round if self._unfinished else 0
        self._earlier = earlier_model(settings)
        self._settings = settings_for(settings, self._earlier)
        if self._unfinished:
            plan = self._unfinished[0]
            planned = plan.training.model_dump() | plan.flow_spec.architecture.model_dump()
            self._settings = self._settings.in_schema(plan.flow_spec.schema_name).changed(**planned)
        self._reading = reading_for(settings, self._earlier)
        if self._unfinished:
            self._reading = self._unfinished[0].spec.reading(self._reading)
        self._test = read_flows(settings.test, self._reading, purpose="evaluate") if settings.test else None
        self._quorum = Quorum(settings.part(Waiting), transport.admitted)

    @property
    def rounds(self) -> int:
        return self._settings.rounds

    def run(self, bars: Bars, on_end: Callable[[], None] = lambda: None) -> Saved:
        """The files are written before any site is told that the run is over, and the checkpoint outlasts `on_end`."""
        grid, coordinator = self._transport.grid, self._coordinator(bars.add("Rounds"))
        context = Context(grid.run.run_id, 0, node_config={}, state=RecordDict(), run_config={})
        try:
            server_app(coordinator)(grid, context)
        except UserError:
            coordinator.roster.dismiss()
            raise
        pending = closing.PendingSites(coordinator.progress.sites, self._quorum, self._connected)
        finished = self._finished(coordinator, pending)
        outcome = finished.outcome()
        written_to = save(outcome, self._out)
        lacking, taken = closing.deliver(coordinator.roster, finished.model.without_summaries().to_bytes(), pending)
        on_end()
        self._checkpoint.unlink()
        log.info("The run is over.")
        finished = replace(
            finished, without_model=lacking, took_model=taken, declined=dict(coordinator.roster.declined)
        )
        results: Results = {**outcome.results, **finished.absences()}
        if results != outcome.results:
            amend(results, written_to)
        return Saved(results, written_to)

    def _coordinator(self, bar: Callable[[int, int], None]) -> Coordinator:
        if self._unfinished:
            plan, detector = self._unfinished[0], self._unfinished[0].flow_spec.build()
            log.info("Resuming after round %d of %d.", self.round, plan.training.rounds)
        else:
            schema, classes = self._schema_and_classes()
            self._settings = self._settings.in_schema(schema)
            log.info("The run's schema is %s.", schema)
            detector = first_detector(self._settings, schema, classes, self._earlier)
            held_out = hold_out_for(self._settings.seed, self._earlier)
            plan = Plan.of(detector.spec, self._settings.part(Training), held_out)
        keep = partial(checkpoint.save, self._checkpoint, self._given, plan)

        def at_start(progress: Progress) -> None:
            if self._earlier and not self._earlier.card.public:
                progress.earlier = self._earlier.card.privacy.model_dump(mode="json")
            keep(progress)

        def after_round(progress: Progress) -> None:
            keep(progress)
            self.round = progress.round
            bar(progress.round, plan.training.rounds)

        return Coordinator(
            plan,
            detector.to(self._device),
            name_of=self._transport.name_of,
            validation=self._test,
            on_round=after_round,
            quorum=self._quorum,
            resumed=self._unfinished[1] if self._unfinished else None,
            on_start=at_start,  # sites pay for a round before it ends, and only a resumed run may fall a little short
        )

    def _schema_and_classes(self) -> tuple[str, tuple[str, ...]]:
        may_fall_back = self._test and self._test.schema.name == BEHAVIOUR.name and not self._reading.schema_name
        if may_fall_back and self._transport.commonest_offer(self._quorum).schema_name != BEHAVIOUR.name:
            self._test = read_flows(self._settings.test, self._reading, purpose="evaluate", history=False)
        if self._test:
            return self._test.schema.name, self._test.classes
        if schema := self._reading.schema_name:
            return schema, self._reading.chosen_classes or SCHEMAS[schema].classes
        offer = self._transport.commonest_offer(self._quorum)
        return offer.schema_name, self._reading.chosen_classes or offer.classes

    def _finished(self, coordinator: Coordinator, pending: closing.PendingSites) -> Finished:
        plan, detector, progress = coordinator.plan, coordinator.detector, coordinator.progress
        assert isinstance(detector, Detector)
        if self._test:
            metrics = evaluate(detector, self._test)
        else:
            if progress.confusion is None:  # kept, since a site that has its model is gone for good
                counts = closing.gather_counts(coordinator.roster, detector.weights(), pending.awaited())
                progress.confusion = sum(counts.values(), np.zeros((2, 2), np.int64)).tolist()
                progress.benign_alone = counts.keys() >= progress.sites.keys() and not any(progress.confusion[1])
                checkpoint.save(self._checkpoint, self._given, plan, progress)
            metrics = confusion_metrics(np.array(progress.confusion), BINARY_CLASSES)
        own_flows = None if plan.training.epsilon else self._test  # a private run's file keeps its ε
        seed, assumed = plan.training.seed, self._settings.assume_benign
        calibration = calibrate(detector, own_flows, seed=seed, assume_benign=assumed) if own_flows else None
        flaw = find_flaw(detector, [metrics["confusion"]], benign_alone=progress.benign_alone)
        card = final_card(plan.flow_spec, plan.held_out, progress, self._earlier, flaw)
        return Finished(
            self._settings,
            TrainedModel(card, detector, calibration),
            {**metrics, "curve": progress.curve, "dropped_updates": progress.dropped},
            [{"name": name, **part} for name, part in sorted(progress.sites.items())],
            self._test,
            declined=dict(coordinator.roster.declined),
            without_model={},
        )

    def _connected(self) -> list[str]:
        return [self._transport.name_of(node) for node in self._transport.grid.get_node_ids()]
