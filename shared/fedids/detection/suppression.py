"""`--suppress`: rules that silence flagged flows, read again whenever their file changes."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, StringConstraints

from fedids.base.errors import UserError
from fedids.base.files import version_of
from fedids.flows.labelling.conditions import Conditions, Connections, Matcher, Time, as_list
from fedids.flows.labelling.rule_files import read_rules
from fedids.flows.times import Clock

_REVIEW_SECONDS = 86_400

log = logging.getLogger(__name__)

_Verdict = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class SuppressRule(Conditions):
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    verdict: Annotated[tuple[_Verdict, ...], BeforeValidator(as_list)] = ()
    until: Time | None = None
    """By the clock, where `end` is in the flows' time."""

    @property
    def narrows(self) -> bool:
        return super().narrows or bool(self.verdict)


class Suppression:
    def __init__(self, path: Path, timezone: str | None) -> None:
        if not path.exists():
            raise UserError(f"{path} does not exist: check the path, or make an empty file for rules to come.")
        self._path, self._clock = path, Clock(timezone or "UTC")
        self._used: set[SuppressRule] = set()
        self._expired: set[SuppressRule] = set()
        self._reviewed = time.monotonic()
        self._version = version_of(self._path)
        self._load()

    def covers(self, flows: Connections, verdicts: NDArray[np.integer], names: Sequence[str]) -> NDArray[np.bool_]:
        """Which of these flagged flows a rule silences. `verdicts` are indices into `names`."""
        self.refresh()
        if not self._rules:
            return np.zeros(len(verdicts), bool)
        of_verdicts = {
            wanted: np.array([not wanted or name in wanted for name in names])[verdicts]
            for wanted in {rule.verdict for rule in self._rules}
        }
        eligible = [rule not in self._expired and of_verdicts[rule.verdict] for rule in self._rules]
        chosen = self._matcher.first(flows, eligible)
        covered = chosen < len(self._rules)
        self._used.update(self._rules[index] for index in np.unique(chosen[covered]).tolist())
        return covered

    def refresh(self) -> None:
        """Take up a change to the file, unless it is a bad one, and let rules expire."""
        if (version := version_of(self._path)) != self._version:
            self._version = version
            try:
                self._load()
            except (UserError, OSError) as error:
                log.warning("The earlier rules of --suppress stay in force. %s", error)
        if time.time() >= self._next_expiry:
            self._expire()
        if time.monotonic() > self._reviewed + _REVIEW_SECONDS:
            self.review()

    def review(self) -> None:
        """Point out the rules that have silenced nothing since the start."""
        self._reviewed = time.monotonic()
        for number, rule in enumerate(self._rules, 1):
            if rule not in self._used and rule not in self._expired:
                log.warning("%s is unused: check what it names, or remove it.", self._named(number, rule))

    def _load(self) -> None:
        rules, file = read_rules(self._path, SuppressRule), str(self._path)
        matcher = Matcher(rules, self._clock, file)
        self._expiries = [self._clock.seconds(rule.until, file) if rule.until else np.inf for rule in rules]
        self._rules, self._matcher = rules, matcher
        self._used.intersection_update(rules)
        self._expired.intersection_update(rules)
        self._expire()

    def _expire(self) -> None:
        now = time.time()
        self._next_expiry = min((expiry for expiry in self._expiries if expiry > now), default=np.inf)
        for number, (rule, expiry) in enumerate(zip(self._rules, self._expiries, strict=True), 1):
            if expiry <= now and rule not in self._expired:
                self._expired.add(rule)
                log.warning("%s expired on %s: renew or remove it.", self._named(number, rule), rule.until)

    def _named(self, number: int, rule: SuppressRule) -> str:
        return f"{self._path}: rule {number} ({rule.reason:.60})"
