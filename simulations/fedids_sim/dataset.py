"""The flows of a simulation: read once, then divided for each seed."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from fedids.base.errors import UserError
from fedids.base.progress import Bars
from fedids.flows.duplicates import distinct, identities
from fedids.flows.io.reader import read_flows, read_labelled
from fedids.flows.options import ReadOptions
from fedids.flows.own.declaration import columns_of
from fedids.flows.own.inference import ColumnFindings
from fedids.flows.table import Flows
from fedids.models.model_file import HELD_OUT, HoldOut, TrainedModel
from fedids.privacy.units import SourceDays
from fedids.reports.results_format import DataDescription
from fedids.tasks.suspects import suspects
from fedids.training.holdout import draw, from_the_end, furthest_from_the_end
from fedids_server.start import hold_out_for
from fedids_sim.settings import SimulationSettings
from fedids_sim.splits import Sites, column_of, named_sites, partition
from fedids_sim.synthetic import synthetic_flows
from fedids_sim.synthetic_networks import read_networks


@dataclass(frozen=True)
class Division:
    """One seed's view of the data. No flow is in two of its parts."""

    sites: dict[str, Flows]
    validation: Flows
    test: Flows
    held_out: HoldOut
    own: dict[str, NDArray[np.intp]] = field(default_factory=dict)
    """If the input names the sites, each one's places among the test flows. With test files, as below."""
    own_validation: dict[str, NDArray[np.intp]] = field(default_factory=dict)
    """Its places among the validation flows."""


@dataclass(frozen=True)
class Dataset:
    flows: Flows
    usable: NDArray[np.int64]
    """The flows that neither repeat an earlier one nor stand in the test files."""
    test: Flows | None
    description: DataDescription
    named: dict[str, Sites | None] = field(default_factory=dict)
    """By split, the sites that the input names."""
    daily: bool = False
    """Whether history restarts each day. Each source's day is then held out whole, or goes whole to one site."""

    def divide(
        self, split: str, sites: int, seed: int, *, private: bool = False, earlier: TrainedModel | None = None
    ) -> Division:
        """If `private`, a flow's site comes from its hash too: one flow more must not move any other."""
        from_end = not private and self._holds_out_ends(earlier)
        held_out = hold_out_for(seed, earlier, HELD_OUT if self.test else 2 * HELD_OUT, from_end=from_end)
        leaders = None
        if from_end:
            kept, draws = self.usable, furthest_from_the_end(self.flows)[self.usable, None]
        elif self.flows.events is None:
            kept, draws = draw(self.flows, held_out.key, self.usable)
        elif self.daily:
            days = SourceDays(self.flows)
            kept, draws = self.usable, days.draws(held_out.key)[self.usable]
            leaders = days.leaders(preferred=self.flows.labels != 0)
        elif private:
            raise ValueError("a private run needs flows that were read with daily_history")
        else:
            kept, draws = self.usable, from_the_end(self.flows)[self.usable, None]
        trained_on = draws[:, 0] >= held_out.share
        tested = draws[:, 0] < (0 if self.test else held_out.share / 2)
        validation = self.flows.take(kept[~trained_on & ~tested])
        test = self.test or self.flows.take(kept[tested])
        if self.daily and not (validation and test and trained_on.any()):
            raise UserError(
                f"{len(SourceDays(self.flows))} source-days are too few to hold some out whole: give logs of more "
                "hosts or days."
            )
        random, named = np.random.default_rng(seed), self.named.get(split)
        site_draws = draws[trained_on, 1] if private or self.daily else None
        partitioned = partition(self.flows, kept[trained_on], split, sites, random, site_draws, named, leaders)
        if not (validation and test):
            raise UserError(f"{len(self.usable)} distinct flows are too few to hold some out: give more flows.")
        if not named:
            return Division(partitioned, validation, test, held_out)
        own_validation = named.places(kept[~trained_on & ~tested])
        own = own_validation if self.test else named.places(kept[tested])
        return Division(
            partitioned, validation, test, held_out, {name: own[name] for name in partitioned}, own_validation
        )

    def whole_networks(self) -> dict[str, Flows]:
        """All the flows of each `by-network` site, held out or not."""
        named = self.named["by-network"]
        assert named
        return {name: self.flows.take(self.usable[places]) for name, places in named.places(self.usable).items()}

    def _holds_out_ends(self, earlier: TrainedModel | None) -> bool:
        """In a schema without history. A run that continues a model holds flows out in that model's way."""
        if earlier and earlier.card.held_out:
            return earlier.card.held_out.from_end
        return self.flows.events is None and "by-network" in self.named


def load_dataset(
    settings: SimulationSettings, reading: ReadOptions, bars: Bars, earlier: TrainedModel | None = None
) -> Dataset:
    splits = settings.splits
    columns = tuple(dict.fromkeys(filter(None, map(column_of, splits))))
    unused = set(earlier.card.spec.unused if earlier else ())
    named, findings, suspected = {}, ColumnFindings(), None
    if settings.data:
        read = read_labelled(
            settings.data, reading, progress=bars.add("Reading"), cells=columns, apart="by-network" in splits
        )
        flows, findings = read.usable(reading, "train"), read.findings
        named = {split: named_sites(split, read) for split in splits}
        unused |= read.features_in_cells
        suspected = suspects(read, reading, apart="by-network" in splits)
    elif reading.behaviour and not columns:
        read = read_networks(settings.synthetic_flows, reading)
        flows, named = read.usable(reading, "train"), {split: named_sites(split, read) for split in splits}
    elif columns or "by-network" in splits:
        raise UserError("by-network and by-column find the sites in your own flows: name those with --data.")
    else:
        reading.require_own_schema()
        flows = synthetic_flows(settings.synthetic_flows, reading)
    like_training = reading.fixed(flows.schema.name, flows.classes, columns_of(flows.schema) if reading.own else None)
    flows = _without(flows, unused)
    if earlier and flows.schema != earlier.card.spec.flow_schema:
        raise UserError(
            f"{settings.init} has the sites' column as a feature: use another --split, or leave out --init."
        )
    if settings.init and not flows.labels.any() and flows.events is None:
        raise UserError(
            f"These flows are all benign, and training on them would wipe what {settings.init} knows of attacks: add "
            "labelled attacks, or use `fedids calibrate` to fit it to your normal traffic."
        )
    usable = distinct(flows) if flows.events is None else np.arange(len(flows))  # repeats make a scan or a beacon
    duplicates, test = len(flows) - len(usable), None
    if suspected is not None:
        usable, flows = usable[~suspected[usable]], replace(flows, suspects=flows.take(np.flatnonzero(suspected)))
        if not len(usable):
            raise UserError(
                "Every flow looks like an attack, so none is assumed benign: label them, or add other logs."
            )
    trusted = len(usable)
    if settings.test:
        test = read_flows(settings.test, like_training, purpose="evaluate", progress=bars.add("Reading the test"))
        test = _without(test, unused)
        usable = usable[~np.isin(identities(flows)[usable], identities(test))]
        if not len(usable):
            raise UserError("Every flow of --data is also in --test: leave out --test, and flows are held out for you.")
    description: DataDescription = {
        "synthetic": flows.synthetic,
        "files": list(flows.files),
        "test_files": list(test.files) if test else [],
        "schema": flows.schema.name,
        "classes": list(flows.classes),
        "flows": len(flows),
        "duplicates": duplicates,
        "also_in_test": trusted - len(usable),
    }
    if reading.own:
        description["declaration"] = like_training.declaration()
        description["left_out"], description["giveaways"] = findings.left_out, findings.giveaways
    return Dataset(flows, usable, test, description, named, daily=reading.daily_history and flows.events is not None)


def _without(flows: Flows, features: Collection[str]) -> Flows:
    """A built-in schema can't lose a feature, so one that names the sites is blanked."""
    if not features:
        return flows
    blanked = np.array([feature.name in features for feature in flows.schema.features])
    return replace(flows, schema=flows.schema.without(features), values=np.where(blanked, np.float32(-1), flows.values))
