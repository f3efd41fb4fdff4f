"""Measures the rows of the papers' page, and keeps each one's verdicts in a folder so that a stopped run resumes."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedids.base.devices import choose_device, cores
from fedids.base.files import atomic_file
from fedids.base.progress import Bars
from fedids.detection.verdicts import Verdicts, predict
from fedids.flows.io.reader import read_flows
from fedids.flows.options import ReadOptions
from fedids.flows.schema import BINARY_CLASSES
from fedids.flows.table import Flows, concatenate
from fedids_server.start import first_detector
from fedids_sim.baselines import BASELINES, baseline_verdicts
from fedids_sim.dataset import Dataset, load_dataset
from fedids_sim.federation import federate
from fedids_sim.recipes.preparation import Prepared
from fedids_sim.recipes.training import follow
from fedids_sim.settings import SimulationSettings

FORMAT_VERSION = 2
"""Rows of version 1 may be of recipes that were cut short."""
CONFIGS = Path(__file__).parents[1] / "configs/papers"
FILES = dict.fromkeys(("cic", "cic-binary"), "cic-ids2017/sample.csv.gz") | {"nsl-kdd": "nsl-kdd/KDDTrain+.txt.gz"}
OFFICIAL_TEST = "nsl-kdd/KDDTest+.txt.gz"
SEED = 0


@dataclass(frozen=True)
class Row:
    data: str
    way: str
    """`federated`, `centralised`, or the name of a file in configs/papers."""
    model: str
    """A model or, under a paper's name, a baseline."""

    def __str__(self) -> str:
        return f"{self.data}.{self.way}.{self.model.replace(' ', '-')}.{SEED}"


@dataclass(frozen=True)
class Prediction:
    classes: tuple[str, ...]
    labels: NDArray[np.integer]
    verdicts: Verdicts


def load(row: Row, folder: Path, test: str = "held_out") -> tuple[Prediction, dict[str, Any]]:
    """A row's verdicts on `held_out` or on `official` flows, and how its training went."""
    with np.load(folder / f"{row}.npz") as kept:
        facts, verdicts = json.loads(kept["facts"].item()), Verdicts(kept[f"{test}.classes"], kept[f"{test}.scores"])
        return Prediction(tuple(facts["classes"]), kept[f"{test}.labels"], verdicts), facts


def is_measured(row: Row, folder: Path) -> bool:
    return (folder / f"{row}.npz").exists() and load(row, folder)[1]["format_version"] == FORMAT_VERSION


def measure(row: Row, data: Path, folder: Path) -> None:
    """Train on 70% of the flows. Every row of a data set has the same flows, whatever its classes."""
    config = None if row.way in ("federated", "centralised") else CONFIGS / f"{row.way}.yaml"
    model = None if row.model in BASELINES else row.model
    options = {"data": data / FILES[row.data], "binary": row.data == "cic-binary", "model": model, "seed": SEED}
    settings = SimulationSettings.load(config, options)
    division = _dataset(data / FILES[row.data]).divide(settings.split, settings.sites, SEED)
    train, tests = concatenate(list(division.sites.values())), {"held_out": division.test}
    if row.data == "nsl-kdd":
        tests["official"] = read_flows([data / OFFICIAL_TEST], ReadOptions(), purpose="evaluate")
    began, facts = time.process_time(), {}
    if settings.recipe is None:
        detector = first_detector(settings, train.schema.name, train.classes, None).to(choose_device())
        sites = division.sites if row.way == "federated" else {"all sites": train}
        with ThreadPoolExecutor(cores()) as pool:
            federate(detector, sites, train.take(np.arange(0)), settings, pool, lambda progress: None)
        verdicts = [predict(detector, test.values) for test in tests.values()]
    else:
        train, validation = _merged(train, settings), _merged(division.validation, settings)
        tests = {name: _merged(test, settings) for name, test in tests.items()}
        if model is None:
            verdicts = baseline_verdicts(row.model, Prepared(train, settings.recipe, SEED), [*tests.values()], SEED)
        else:
            recipe = settings.recipe
            followed = follow(recipe, model, train, validation, [*tests.values()], seed=SEED, device=choose_device())
            verdicts, facts = followed.verdicts, followed.course | {"paper_epochs": recipe.epochs}
    facts |= {"format_version": FORMAT_VERSION, "classes": train.classes, "cpu_seconds": time.process_time() - began}
    arrays = {}
    for (name, test), given in zip(tests.items(), verdicts, strict=True):
        arrays |= {f"{name}.labels": test.labels, f"{name}.classes": given.classes, f"{name}.scores": given.scores}
    with atomic_file(folder / f"{row}.npz") as file:
        np.savez_compressed(file, facts=json.dumps(facts), **arrays)


@cache
def _dataset(path: Path) -> Dataset:
    return load_dataset(SimulationSettings(data=(path,)), ReadOptions(), Bars())


def _merged(flows: Flows, settings: SimulationSettings) -> Flows:
    """In the paper's classes. Merging after the split keeps it the same as that of the other rows."""
    if settings.binary:
        return replace(flows, classes=BINARY_CLASSES, labels=flows.labels.clip(max=1))
    classes = settings.classes or flows.classes
    numbers = np.array([classes.index(settings.label_map.get(name, name)) for name in flows.classes], np.int16)
    return replace(flows, classes=classes, labels=numbers[flows.labels])
