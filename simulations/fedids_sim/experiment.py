"""`simulate` and `compare`: train every run of an experiment, and score them all on the same flows."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from fedids.base.devices import choose_device, cores
from fedids.base.errors import UserError
from fedids.base.progress import Bars
from fedids.detection.verdicts import Verdicts, predict
from fedids.evaluation.flaws import find_flaw
from fedids.evaluation.means import left_out_over, over_seeds
from fedids.evaluation.metrics import Metrics, measure
from fedids.evaluation.runs import RunResult, Setup, TrainingRecord, privacy_record
from fedids.evaluation.significance import paired_tests
from fedids.flows.table import Flows, concatenate
from fedids.models.model_file import TrainedModel
from fedids.reports.predictions import predictions_table
from fedids.reports.results import Outcome, assemble, federated_setup, starter_setup
from fedids.reports.results_format import DataDescription, SiteDescription
from fedids.reports.summary import run_title
from fedids.tasks.behaviour import task_for
from fedids.tasks.flows import FlowTask
from fedids.tasks.starter import starter_verdicts
from fedids_server.progress import Progress
from fedids_server.start import earlier_model, final_card, first_detector, reading_for, settings_for
from fedids_sim.dataset import Dataset, Division, load_dataset
from fedids_sim.federation import calibrate_on, federate
from fedids_sim.paper_runs import paper_runs
from fedids_sim.scoring import Scored, score, score_alone, scored_flows, seen_from
from fedids_sim.settings import LISTS, SimulationSettings


def run_experiment(settings: SimulationSettings, bars: Bars, *, compare: bool) -> Outcome:
    """The model is the federated one of the first seed, and the metrics are means over the seeds."""
    if settings.listed and not compare:
        raise UserError(f"`simulate` trains one model: give one --{settings.listed[0]}, or use `fedids compare`.")
    settings, earlier, dataset = prepare(settings, bars, compare=compare)
    networks = dataset.whole_networks() if compare and "by-network" in settings.splits else {}
    with _Runner(settings, earlier, bars) as runner:
        seeds: list[dict[str, Scored]] = []
        left_out: list[dict[str, dict[str, RunResult]]] = []
        for seed in range(settings.seed, settings.seed + settings.seeds):
            divisions = {split: _divide(dataset, settings, split, seed, earlier) for split in settings.splits}
            one_seed = settings.changed(seed=seed, seeds=1)
            trained, runs = runner.train_all(divisions, one_seed, compare=compare, saved=not seeds)
            if dataset.flows.events is not None:
                runs["starter"] = _starter_run(divisions[settings.split], settings)
            if len(networks) > 1:
                left_out.append(runner.leave_each_out(divisions["by-network"], networks, one_seed))
            if not seeds:
                main, division = trained, divisions[settings.split]
                data, sites = _with_sizes(dataset.description, division), _class_mixes(division, settings.hostile)
                tested = division.test
            seeds.append(runs)
    means = {name: over_seeds([each[name].metrics for each in seeds]) for name in seeds[0]}
    results = assemble(settings, main.model, data=data, sites=sites, runs=means, tested=tested)
    mistakes = [{name: run.mistakes for name, run in each.items() if run.mistakes is not None} for each in seeds]
    results["mcnemar"] = paired_tests(mistakes)
    if left_out:
        results["left_out"] = left_out_over(left_out)
    return Outcome(main.model, results, predictions_table(tested, main.verdicts[0]))


def prepare(
    settings: SimulationSettings, bars: Bars, *, compare: bool = False
) -> tuple[SimulationSettings, TrainedModel | None, Dataset]:
    """The settings with the defaults that depend on the flows, the model of `init`, and the flows."""
    settings = settings.as_demo(compare=compare)
    choose_device(settings.device)  # refuses a missing one before any reading
    earlier = earlier_model(settings)
    settings = settings_for(settings, earlier)
    _variants(settings)  # and this a faulty one
    dataset = load_dataset(settings, reading_for(settings, earlier), bars, earlier)
    return settings.in_schema(dataset.flows.schema.name), earlier, dataset


def _starter_run(division: Division, settings: SimulationSettings) -> Scored:
    tests = scored_flows(division, settings)
    return score(tests, list(map(starter_verdicts, tests)), {"setup": starter_setup()}, division.own)


def validation_metrics(settings: SimulationSettings, dataset: Dataset, earlier: TrainedModel | None) -> list[Metrics]:
    """How each seed's federated model does on its validation flows. No test flow is scored."""
    found: list[Metrics] = []
    with _Runner(settings, earlier, Bars()) as runner:
        for seed in range(settings.seed, settings.seed + settings.seeds):
            division = _divide(dataset, settings, settings.split, seed, earlier)
            blind = {settings.split: replace(division, test=division.validation, own={})}
            _, runs = runner.train_all(blind, settings.changed(seed=seed, seeds=1, test=()), compare=False)
            found.append(runs["federated"].metrics)
    return found


def _divide(
    dataset: Dataset, settings: SimulationSettings, split: str, seed: int, earlier: TrainedModel | None
) -> Division:
    """Every split holds out the same flows."""
    return dataset.divide(split, settings.sites, seed, private=bool(settings.epsilon), earlier=earlier)


def _variants(settings: SimulationSettings) -> dict[str, SimulationSettings]:
    """The further federated runs of a comparison, by their names in results.json."""
    variants: dict[str, SimulationSettings] = {}
    for key in LISTS:
        variants |= {_variant_name(key, value): settings.changed(**{key: value}) for value in settings.further(key)}
        if key == "epsilon" and settings.epsilon:
            variants["federated without privacy"] = settings.changed(epsilon=None)
    return variants


def _for_one_site(settings: SimulationSettings) -> SimulationSettings:
    """It has nobody to drift from, so it needs no strategy but plain Adam, at the steps that the federation's takes."""
    single = settings.changed(hostile=0, server_momentum=0, epsilon=None, secure_aggregation=False)
    if single.strategy == "synced-adam":
        return single
    return single.changed(strategy="synced-adam", local_steps=single.local_steps)


def _variant_name(key: str, value: str | float) -> str:
    if key == "model":
        return f"federated {value}"
    return f"federated {key} {value if isinstance(value, str) else format(value, 'g')}"


@dataclass(frozen=True)
class _Trained:
    model: TrainedModel
    scored: Scored
    verdicts: Sequence[Verdicts]
    """On each of the `scored_flows`."""


class _Stopped(Exception):
    """Ends a run's thread once the experiment has failed or been interrupted."""


class _Runner:
    """Runs federations side by side. Their sites share one thread for each core."""

    def __init__(self, settings: SimulationSettings, earlier: TrainedModel | None, bars: Bars) -> None:
        self._device = choose_device(settings.device)
        self._earlier = earlier
        self._bars = bars
        self._several_seeds = settings.seeds > 1
        self._coordinators = ThreadPoolExecutor(cores())
        self._sites = ThreadPoolExecutor(cores())
        self._stopping = threading.Event()
        self._tasks: dict[int, FlowTask] = {}

    def __enter__(self) -> "_Runner":
        return self

    def __exit__(self, *error: object) -> None:
        self._stopping.set()
        self._coordinators.shutdown(cancel_futures=True)
        self._sites.shutdown()

    def train_all(
        self, divisions: Mapping[str, Division], settings: SimulationSettings, *, compare: bool, saved: bool = False
    ) -> tuple[_Trained, dict[str, Scored]]:
        """The main run, and the scores of all. `divisions` has one for each split."""
        division = divisions[settings.split]
        self._tasks = {id(flows): task_for(flows) for each in divisions.values() for flows in each.sites.values()}

        def start(
            name: str, partitions: Mapping[str, Flows], settings: SimulationSettings, setup: Setup, saved: bool = False
        ) -> Future[_Trained]:
            return self._coordinators.submit(self._train, division, name, partitions, settings, setup, saved)

        def start_federated(name: str, settings: SimulationSettings, saved: bool = False) -> Future[_Trained]:
            sites = divisions[settings.split].sites
            return start(run_title(name), sites, settings, federated_setup(settings, len(sites), settings.split), saved)

        papers = paper_runs(division, settings, self._device, self._bars)  # first, as they may refuse these flows
        federated = start_federated("federated", settings, saved).result()
        runs = {"federated": federated.scored}
        if compare:
            others = {name: start_federated(name, each) for name, each in _variants(settings).items()}
            runs |= {name: job.result().scored for name, job in others.items()}
            single = _for_one_site(settings)
            everything = {"all sites": concatenate(list(division.sites.values()))}
            singles = {"centralised": single}
            singles |= {f"centralised {model}": single.changed(model=model) for model in settings.further("model")}
            pooled = {
                name: start(run_title(name), everything, each, _centralised_setup(each))
                for name, each in singles.items()
            }
            setup: Setup = {**_centralised_setup(single), "training": "alone", "split": settings.split}
            alone = {
                name: self._coordinators.submit(
                    self._train, seen_from(name, division, settings), f"{name} alone", {name: flows}, single, setup
                )
                for name, flows in division.sites.items()
            }
            runs |= {name: job.result().scored for name, job in pooled.items()}
            each = {name: (job.result().scored, job.result().verdicts[-1]) for name, job in alone.items()}
            runs["alone"] = score_alone(each, division, settings, setup)
        return federated, runs | papers

    def leave_each_out(
        self, division: Division, networks: Mapping[str, Flows], settings: SimulationSettings
    ) -> dict[str, dict[str, RunResult]]:
        """By network, how a federation of the others does on all its flows, and how the starter does."""
        hostile = list(division.sites)[len(division.sites) - settings.hostile :]
        jobs = {}
        for name, flows in networks.items():
            others = {site: own for site, own in division.sites.items() if site != name}
            if others.keys() - hostile:
                # Masks cancel in the sum, so they would only cost time.
                each = settings.changed(hostile=len(others.keys() & hostile), secure_aggregation=False, test=())
                unseen = Division(others, flows.take(slice(0)), flows, division.held_out)
                setup = federated_setup(each, len(others), "by-network")
                jobs[name] = self._coordinators.submit(self._train, unseen, f"Without {name}", others, each, setup)
        found: dict[str, dict[str, RunResult]] = {name: {} for name in jobs}
        for name, job in jobs.items():
            if (flows := networks[name]).events is not None:
                found[name]["starter"] = {**measure(flows, starter_verdicts(flows)), "setup": starter_setup()}
            found[name]["federated"] = job.result().scored.metrics
        return found

    def _train(
        self,
        division: Division,
        title: str,
        partitions: Mapping[str, Flows],
        settings: SimulationSettings,
        setup: Setup,
        saved: bool = False,
    ) -> _Trained:
        began, test = time.perf_counter(), division.test
        detector = first_detector(settings, test.schema, test.classes, self._earlier).to(self._device)
        bar = self._bars.add(f"{title}, seed {settings.seed}" if self._several_seeds else title)
        on_round = partial(self._after_round, bar, settings.rounds)
        progress = federate(detector, partitions, division.validation, settings, self._sites, on_round, self._task_of)
        seconds, tests = round(time.perf_counter() - began, 1), scored_flows(division, settings)
        record: TrainingRecord = {
            "setup": setup,
            "curve": progress.curve,
            "dropped_updates": progress.dropped,
            "seconds": seconds,
        }
        verdicts = [predict(detector, flows.values) for flows in tests]
        scored = score(tests, verdicts, record, division.own)
        confusions = [each["confusion"] for each in (scored.metrics, scored.metrics.get("held_out")) if each]
        flaw = find_flaw(
            detector, confusions, benign_alone=not any(flows.labels.any() for flows in partitions.values())
        )
        card = final_card(detector.spec, division.held_out, progress, self._earlier, flaw)
        calibration = None
        if settings.epsilon:  # its file holds no summaries, and so keeps its ε
            scored.metrics.update({"epsilon": settings.epsilon, "privacy": privacy_record(card.privacy)})
        elif saved:
            calibration = calibrate_on(
                detector, partitions, division.validation, settings.seed, assume_benign=settings.assume_benign
            )
        return _Trained(TrainedModel(card, detector, calibration), scored, verdicts)

    def _task_of(self, flows: Flows) -> FlowTask:
        """A site keeps its task through a seed's runs, so what is generated among its flows is generated once."""
        return self._tasks.get(id(flows)) or task_for(flows)

    def _after_round(self, bar: Callable[[int, int], None], rounds: int, progress: Progress) -> None:
        if self._stopping.is_set():
            raise _Stopped
        bar(progress.round, rounds)


def _centralised_setup(settings: SimulationSettings) -> Setup:
    return {**federated_setup(settings, sites=1), "training": "centralised", "strategy": None}


def _with_sizes(description: DataDescription, division: Division) -> DataDescription:
    train = sum(len(flows) for flows in division.sites.values())
    return {**description, "train": train, "validation": len(division.validation), "test": len(division.test)}


def _class_mixes(division: Division, hostile: int) -> list[SiteDescription]:
    return [
        {
            "name": name,
            "flows": len(flows),
            "classes": dict(zip(flows.classes, flows.class_counts().tolist(), strict=True)),
            "hostile": n >= len(division.sites) - hostile,
        }
        for n, (name, flows) in enumerate(division.sites.items())
    ]
