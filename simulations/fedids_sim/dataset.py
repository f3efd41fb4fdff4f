"""The flows of a simulation: read once, then divided for each seed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedids.errors import UserError
from fedids.flows.duplicates import distinct, fingerprints
from fedids.flows.reader import read_flows
from fedids.flows.reading import Reading
from fedids.flows.table import Flows
from fedids.holdout import HELD_OUT, hold_out
from fedids.privacy.lots import draw_lots
from fedids.progress import Bars
from fedids_sim.settings import SimulationSettings
from fedids_sim.splits import deal
from fedids_sim.synthetic import synthetic_flows


@dataclass(frozen=True)
class Division:
    """One seed's view of the data. No flow is in two of its parts."""

    sites: dict[str, Flows]
    validation: Flows
    test: Flows


@dataclass(frozen=True)
class Dataset:
    flows: Flows
    usable: NDArray[np.int64]
    """The flows that neither repeat an earlier one nor stand in the test files."""
    test: Flows | None
    description: dict[str, Any]

    def divide(self, split: str, sites: int, seed: int, *, private: bool = False) -> Division:
        """By class or, if `private`, by a hash of each flow: one flow more must not move any other."""
        random = np.random.default_rng(seed)
        shares = [HELD_OUT] if self.test else [HELD_OUT, HELD_OUT]
        if private:
            kept, lots = draw_lots(self.flows, str(seed).encode(), self.usable)
            fates = np.digitize(lots[:, 0], 1 - np.cumsum(shares)[::-1])  # 0 is training
            parts, dealing = [kept[fates == part] for part in range(len(shares) + 1)], lots[fates == 0, 1]
        else:
            parts, dealing = hold_out(self.flows.labels[self.usable], shares, random), None
        train, *held_out = (self.usable[part] for part in parts)
        validation, *test = map(self.flows.take, held_out)
        dealt = deal(self.flows, train, split, sites, random, dealing)
        if not all([validation, *test]):
            raise UserError(f"{len(self.usable)} distinct flows are too few to hold some out: give more flows.")
        return Division(dealt, validation, self.test or test[0])


def load_dataset(settings: SimulationSettings, reading: Reading, bars: Bars) -> Dataset:
    if settings.data:
        flows = read_flows(settings.data, reading, purpose="train", progress=bars.add("Reading"))
    else:
        flows = synthetic_flows(settings.synthetic_flows, reading)
    usable = distinct(flows)
    duplicates, test = len(flows) - len(usable), None
    if settings.test:
        like_training = reading.model_copy(update={"schema_name": flows.schema.name, "classes": flows.classes})
        test = read_flows(settings.test, like_training, purpose="evaluate", progress=bars.add("Reading the test"))
        usable = usable[~np.isin(fingerprints(flows.values)[usable], fingerprints(test.values))]
        if not len(usable):
            raise UserError("Every flow of --data is also in --test: leave out --test, and flows are held out for you.")
    description = {
        "synthetic": not settings.data,
        "files": list(flows.files),
        "test_files": list(test.files) if test else [],
        "schema": flows.schema.name,
        "classes": list(flows.classes),
        "flows": len(flows),
        "duplicates": duplicates,
        "also_in_test": len(flows) - duplicates - len(usable),
    }
    return Dataset(flows, usable, test, description)
