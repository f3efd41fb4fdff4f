"""A private site's training. The site, not the coordinator, works out the noise that a plan's ε needs."""

from collections import Counter
from collections.abc import Iterator
from typing import Protocol

from torch import Tensor

from fedids.detector import Detector
from fedids.flows.table import Flows
from fedids.messages import Code, Plan, Refusal, TrainRequest
from fedids.privacy.accounting import Budget, calibrate
from fedids.privacy.clipping import can_clip
from fedids.privacy.dp_sgd import noisy_gradients
from fedids.privacy.randomness import Stream
from fedids.privacy.statement import Spending, delta_for

LARGEST_SAMPLE = 8192
"""Expected flows a step. Noise matters little to a site this large, so it samples at a lower rate."""


class Account(Protocol):
    def charge(self, run: str, *, noise_multiplier: float, sample_rate: float, steps: int) -> int:
        """Record the steps or raise a `Refusal`, and return the run's steps so far at these settings."""


class Tally:
    """The account of a simulated site, which has no limit and ends with the process."""

    def __init__(self) -> None:
        self._steps: Counter[tuple[str, float, float]] = Counter()

    def charge(self, run: str, *, noise_multiplier: float, sample_rate: float, steps: int) -> int:
        self._steps[run, noise_multiplier, sample_rate] += steps
        return self._steps[run, noise_multiplier, sample_rate]


class Privacy:
    """Nothing here but `gradients` reads a flow. `key` fixes the noise, which then protects nobody."""

    def __init__(self, declared_flows: int, account: Account, key: bytes | None = None) -> None:
        self.declared_flows = declared_flows
        self.spending: Spending | None = None
        """Of the run that was last trained for."""
        self._account = account
        self._stream = Stream(key)

    def check(self, plan: Plan, detector: Detector) -> None:
        if not can_clip(detector.network):
            raise Refusal(Code.PRIVACY_REQUIRED, "in this model one flow changes the gradients of others.")
        self._terms(plan)

    def gradients(self, request: TrainRequest, detector: Detector, flows: Flows) -> Iterator[Tensor]:
        """A round's gradients. They are paid for before the first is computed."""
        (budget, rate, noise), steps = self._terms(request.plan), request.plan.training.local_steps
        so_far = self._account.charge(request.run, noise_multiplier=noise, sample_rate=rate, steps=steps)
        epsilon = budget.epsilon_after(budget.cost(noise_multiplier=noise, sample_rate=rate, steps=so_far))
        self.spending = Spending(
            epsilon=epsilon, delta=budget.delta, noise_multiplier=noise, sample_rate=rate, steps=so_far
        )
        return noisy_gradients(
            detector,
            flows,
            self._stream,
            steps=steps,
            sample_rate=rate,
            noise_multiplier=noise,
            declared_flows=self.declared_flows,
        )

    def _terms(self, plan: Plan) -> tuple[Budget, float, float]:
        training = plan.training
        if training.epsilon is None:
            raise Refusal(Code.PRIVACY_REQUIRED, "the run has no differential privacy, which this site demands.")
        rate = min(training.sample_rate, LARGEST_SAMPLE / self.declared_flows)
        try:
            budget = Budget.of(training.epsilon, delta_for(training.delta, self.declared_flows))
            return budget, rate, calibrate(budget, sample_rate=rate, steps=training.rounds * training.local_steps)
        except ValueError as error:
            raise Refusal(Code.UNSOUND_BUDGET, f"{error}.") from None
