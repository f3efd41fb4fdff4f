"""The default federated model, trained and calibrated as `fedids simulate` does it, for the benchmarks of detection."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fedids.base.devices import choose_device, cores
from fedids.base.progress import Bars
from fedids.flows.options import ReadOptions
from fedids.models.model_file import Card, TrainedModel
from fedids_server.start import first_detector
from fedids_sim.dataset import Dataset, Division, load_dataset
from fedids_sim.federation import calibrate_on, federate
from fedids_sim.settings import SimulationSettings

CIC_SAMPLE = "cic-ids2017/sample.csv.gz"


def load(**options: object) -> tuple[SimulationSettings, Dataset]:
    settings = SimulationSettings.load(None, options)
    return settings, load_dataset(settings, ReadOptions(), Bars())


def train(
    settings: SimulationSettings, dataset: Dataset, seed: int, without: int = -1, on_round=lambda progress: None
) -> tuple[TrainedModel, Division]:
    """The class `without` is kept from training and from calibration, but stays among the test flows."""
    settings, division = settings.changed(seed=seed), dataset.divide(settings.split, settings.sites, seed)
    sites = {name: flows.take(np.flatnonzero(flows.labels != without)) for name, flows in division.sites.items()}
    held_out = division.validation.take(np.flatnonzero(division.validation.labels != without))
    detector = first_detector(settings, held_out.schema.name, held_out.classes, None).to(choose_device("cpu"))
    with ThreadPoolExecutor(cores()) as pool:
        federate(detector, sites, held_out, settings, pool, on_round)
    calibration = calibrate_on(detector, sites, held_out, seed)
    return TrainedModel(Card(spec=detector.spec), detector, calibration), division
