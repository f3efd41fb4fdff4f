"""A dishonest coordinator guesses whether a site holds one flow. Its right guesses bound ε from below.

    python benchmarks/privacy_audit.py [EPSILON] [--in-order]

It knows all the site's other flows, and has a copy of fedids on a like machine. It asks for one step on every flow,
and sends weights whose last layer magnifies rounding ten million times, so that a flow which only moves to another
row of its batch gets another gradient. It rehearses on its copy at several widths, with ordinary weights too, and
attacks with whatever did best. The exit code is 1 if the claim is refuted.

As a control, `--in-order` gives the sample the first rows of its batch, as fedids 0.1.0 did.
"""

import argparse
import itertools
import sys
from dataclasses import dataclass
from unittest import mock

import numpy as np
import torch
from flwr.app import Context, Message, RecordDict
from scipy import stats

from fedids.base.devices import choose_device
from fedids.federation.flower.identity import start_local_run
from fedids.federation.messages import TRAIN, Plan, TrainRequest, pack, read_update
from fedids.flows.options import ReadOptions
from fedids.flows.table import Flows
from fedids.models.architecture import Architecture
from fedids.models.detector import Detector, ModelSpec
from fedids.tasks.flows import FlowTask
from fedids.training.optimiser import State
from fedids.training.settings import RunSettings, Training
from fedids_client.app import client_app
from fedids_client.privacy import Privacy, Tally
from fedids_client.site import Site
from fedids_sim.synthetic import synthetic_flows

FLOWS, GUESSES, REHEARSALS, CONFIDENCE = 2000, 400, 30, 0.95
NEXT_TO_NO_NOISE = 1000


@dataclass(frozen=True)
class Attack:
    flows: Flows
    """The first is the one in question."""
    model: str
    width: int
    hostile: bool

    def gradient(self, present: bool, epsilon: float) -> torch.Tensor:
        """What the site's reply shows of its noised gradient."""
        settings = RunSettings(
            model=self.model, width=self.width, epsilon=epsilon, rounds=1, local_steps=1, sample_rate=1
        )
        spec = ModelSpec(schema_name="cic", classes=self.flows.classes, architecture=settings.part(Architecture))
        detector = Detector(spec)
        if self.hostile:
            magnify_rounding(detector)
        site = Site("audited", FlowTask(self.flows.take(slice(0 if present else 1, None))), choose_device("cpu"))
        site.privacy = Privacy(FLOWS, Tally())
        request = TrainRequest(plan=Plan(spec=spec, training=settings.part(Training)), round=1, batch=32)
        start = State(detector.weights(), torch.zeros(2, len(detector.weights())))
        reply = client_app(site)(Message(pack(request, start), 2, TRAIN), Context(1, 2, {}, RecordDict(), {}))
        return read_update(reply, start).moments[0].double()

    def right_guesses(self, epsilon: float, guesses: int) -> int:
        """It says whichever of the two gradients that its copy gives is nearer."""
        without, with_it = (sum(self.gradient(each, NEXT_TO_NO_NOISE) for _ in range(3)) / 3 for each in (False, True))
        tosses = np.random.default_rng().random(guesses) < 0.5
        replies = (self.gradient(present, epsilon) for present in tosses)
        return int((tosses == [bool(seen.dist(with_it) < seen.dist(without)) for seen in replies]).sum())


def magnify_rounding(detector: Detector) -> None:
    """Every class gets the same huge weights, but for their last bit, so rounding picks the likeliest class."""
    weights = detector.network.classify.weight.data
    weights[:] = torch.randn(weights.shape[1], generator=torch.Generator().manual_seed(0)) * 1e7
    weights[1::2] = weights[1::2].nextafter(torch.tensor(torch.inf))


def lower_bound(right: int, guesses: int, delta: float = 1e-6) -> float:
    """No guess can be right with a chance over (e^ε + δ) / (1 + e^ε). The chance is bounded by Clopper and Pearson."""
    chance = stats.binomtest(right, guesses, alternative="greater").proportion_ci(CONFIDENCE).low
    return float(np.log(max(1, (chance - delta) / (1 - chance))))


if __name__ == "__main__":
    start_local_run()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("epsilon", type=float, nargs="?", default=0.25)
    parser.add_argument("--in-order", action="store_true")
    options = parser.parse_args()
    if options.in_order:
        mock.patch("fedids.privacy.randomness.Stream.permutation", lambda _, count: np.arange(count)).start()
    claim, flows = options.epsilon, synthetic_flows(FLOWS, ReadOptions())
    attacks = [Attack(flows, *each) for each in itertools.product(("gat", "mlp"), (8, 12, 20), (True, False))]
    best = max(attacks, key=lambda attack: attack.right_guesses(claim, REHEARSALS))
    right = best.right_guesses(claim, GUESSES)
    weights = "hostile" if best.hostile else "ordinary"
    print(f"{best.model} of width {best.width}, {weights} weights: {right} of {GUESSES} guesses right")
    print(f"claimed ε = {claim:g}, shown ε ≥ {lower_bound(right, GUESSES):.2f}")
    sys.exit(lower_bound(right, GUESSES) > claim)
