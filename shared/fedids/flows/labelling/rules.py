"""Labels from a YAML list of addresses and periods."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedids.base.errors import UserError
from fedids.flows.labelling.conditions import Conditions, Connections, Matcher
from fedids.flows.labelling.rule_files import read_rules
from fedids.flows.options import ClassName
from fedids.flows.schema import BENIGN
from fedids.flows.table import Flows
from fedids.flows.times import Clock


class Rule(Conditions):
    label: ClassName
    reason: str | None = None


class Rules:
    """The first rule that matches a flow gives its label."""

    def __init__(self, path: Path, clock: Clock) -> None:
        if not (rules := read_rules(path, Rule)):
            raise UserError(f"{path} has no rules: write one such as `rules: [{{label: scan, source: 10.0.0.7}}]`.")
        self.labels = [rule.label for rule in rules]
        self._clock, self._matcher = clock, Matcher(rules, clock, str(path))
        self._matched = np.zeros(len(rules) + 1, bool)

    def label(self, flows: Flows) -> list[str]:
        labels = [*self.labels, BENIGN]
        return [labels[index] for index in self.first_matches(flows).tolist()]

    def first_matches(self, flows: Flows) -> NDArray[np.int64]:
        """For each flow, the index of the first rule that matches it, or else the number of rules."""
        starts = self._clock.periods(flows)[0] if self._matcher.needs_times else np.zeros(len(flows))
        chosen = self._matcher.first(Connections.of(flows, starts))
        self._matched[chosen] = True
        return chosen

    def doubts(self) -> list[str]:
        return [
            f"Rule {index + 1} ({self.labels[index]}) labelled no flow: check its addresses and times."
            for index in np.flatnonzero(~self._matched[:-1]).tolist()
        ]
