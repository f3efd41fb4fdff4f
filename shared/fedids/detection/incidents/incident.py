"""One incident, as it grows."""

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from fedids.detection.incidents.batch import Batch, first_and_last
from fedids.detection.incidents.kinds import kind_of
from fedids.detection.incidents.spread import Ports, Spread

_MOST_STEPS = 64


class Incident(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    id: int
    verdict: str
    opened: int = 0
    """The place of the flow that opened it."""
    touched: int = 0
    """The place of its latest flow."""
    background: bool = False
    """Whether it is the sum of a day's probing from the internet."""
    flows: int = 0
    from_outside: int = 0
    failed: int = 0
    score: float = 0
    row: int = 0
    """Of the first flow with the highest score."""
    first: float = math.inf
    last: float = -math.inf
    zoned: bool = False
    rhythm: str = ""
    sources: Spread = Field(default_factory=Spread)
    targets: Spread = Field(default_factory=Spread)
    ports: Ports = Field(default_factory=Ports)
    sensor_ids: list[str] = Field(default_factory=list)
    step: int = 1
    """Seconds. It doubles as the incident grows."""
    timeline: Counter[int] = Field(default_factory=Counter)
    """The flows that began in each step since 1970."""
    written_flows: int = 0
    written_at: float = -math.inf
    """In the flows' time."""

    @property
    def dated(self) -> bool:
        return self.first <= self.last

    @property
    def is_from_outside(self) -> bool:
        return self.from_outside == self.flows

    @property
    def within_background(self) -> bool:
        """Whether it is probing from the internet, whose flows a day's sum counts too."""
        return self.is_from_outside and kind_of(self.verdict).probing

    def take(self, batch: Batch, n: int) -> None:
        """Add the flows of the batch's nth incident."""
        flagged = batch.flagged[batch.bounds[n] : batch.bounds[n + 1]]
        self.flows += len(flagged)
        self.from_outside += batch.outside[n]
        self.failed += batch.failed[n]
        self.touched, self.zoned = batch.last_places[n], batch.last_zoned[n]
        if batch.best_scores[n] > self.score:
            self.score, self.row = batch.best_scores[n], batch.best_rows[n]
        self.sources.add(*batch.sources.of(n))
        self.targets.add(*batch.targets.of(n))
        self.ports.add(*batch.ports.of(n))
        self.sensor_ids = first_and_last([*self.sensor_ids, *batch.sensor_ids(n)])
        if math.isfinite(batch.firsts[n]):
            self._place(flagged["start"], batch.firsts[n], batch.lasts[n])

    def _place(self, starts: NDArray[np.float64], first: float, last: float) -> None:
        self.first, self.last, step = min(self.first, first), max(self.last, last), self.step
        while self.last - self.first > _MOST_STEPS * step:
            step *= 2
        if step != self.step:
            coarser = Counter[int]()
            for index, flows in self.timeline.items():
                coarser[index * self.step // step] += flows
            self.step, self.timeline = step, coarser
        steps = np.floor(starts[np.isfinite(starts)] / step)
        self.timeline.update(steps.astype(np.int64).tolist())
