"""An empirical lower bound on ε from one run, by canary flows (Steinke, Nasr and Jagielski, 2023).

    python benchmarks/privacy_audit.py [EPSILON]

Each canary joins a site's flows on the toss of a coin. A dishonest coordinator, who knows every canary, sends the
same weights in every round, reads the noised gradient from the first moment in each reply, and guesses which
canaries are there. Right guesses bound ε from below, with 95% confidence.
"""

import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import torch
from flwr.app import Context, Message, RecordDict
from scipy import optimize, special, stats

from fedids.detector import Blueprint, Detector
from fedids.devices import choose_device
from fedids.flower_internals import start_local_run
from fedids.flows.reading import Reading
from fedids.messages import TRAIN, Plan, TrainRequest, pack, read_state
from fedids.optimiser import BETAS, State
from fedids.privacy.dp_sgd import gradient_sum
from fedids.privacy.randomness import Stream
from fedids.settings import Architecture, RunSettings, Training
from fedids_client.app import client_app
from fedids_client.privacy import Privacy, Tally
from fedids_client.site import Site
from fedids_sim.synthetic import synthetic_flows

CANARIES, GUESSES, CONFIDENCE = 1000, 300, 0.95


def right_guesses(settings: RunSettings, *, noisy: bool) -> int:
    random, ordinary = np.random.default_rng(0), synthetic_flows(CANARIES, Reading())
    values = np.exp(random.uniform(0, 11, ordinary.values.shape)).astype(np.float32)
    canaries = replace(ordinary, values=values, labels=random.integers(13, size=CANARIES).astype(np.int16))
    present = random.random(CANARIES) < 0.5
    site = Site("audited", canaries.take(np.flatnonzero(present)), choose_device("cpu"))
    site.privacy = Privacy(CANARIES, Tally())

    blueprint = Blueprint(schema_name="cic", classes=canaries.classes, architecture=settings.part(Architecture))
    plan, detector = Plan(blueprint=blueprint, training=settings.part(Training)), Detector(blueprint)
    start = State(detector.weights(), torch.zeros(2, len(detector.weights())))
    app, context, total = client_app(site), Context(1, 2, {}, RecordDict(), {}), 0
    for round in range(1, settings.rounds + 1):
        reply = app(Message(pack(TrainRequest(plan=plan, round=round, batch=32), start), 2, TRAIN), context)
        total = total + read_state(reply, len(start.weights), moments=True).moments[0].double()

    own = torch.stack([gradient_sum(detector, canaries.take([row])) for row in range(CANARIES)])
    # The best linear estimate of who is there, given the noise that the site says it added.
    draws = settings.sample_rate * settings.rounds
    seen = total / (1 - BETAS[0]) * settings.sample_rate * CANARIES / draws - own.sum(0) / 2
    ridge = 4 * noisy * settings.rounds * (site.privacy.spending.noise_multiplier / draws) ** 2
    ranked = torch.linalg.solve(own @ own.T + ridge * torch.eye(CANARIES), own @ seen).argsort().numpy()
    return int((~present[ranked[: GUESSES // 2]]).sum() + present[ranked[-GUESSES // 2 :]].sum())


def lower_bound(right: int, delta: float) -> float:
    """The largest ε that so many right guesses rule out."""

    def surprise(epsilon: float) -> float:
        chance = stats.binom.sf(right - 1, GUESSES, special.expit(epsilon)) + 2 * CANARIES * delta
        return chance - (1 - CONFIDENCE)

    return 0.0 if surprise(0) > 0 else optimize.brentq(surprise, 0, 30)


if __name__ == "__main__":
    start_local_run()
    settings = RunSettings(epsilon=float(sys.argv[1]) if sys.argv[1:] else 3, rounds=400, local_steps=1)
    with_noise = right_guesses(settings, noisy=True)
    with mock.patch.object(Stream, "gaussian", lambda _, count: torch.zeros(count)):
        without = right_guesses(settings, noisy=False)
    bounds = [lower_bound(right, settings.delta) for right in (with_noise, without)]
    print(f"claimed        ε = {settings.epsilon:g}")
    print(f"with noise     ε ≥ {bounds[0]:.2f}  ({with_noise} of {GUESSES} guesses right)")
    print(f"without noise  ε ≥ {bounds[1]:.2f}  ({without} of {GUESSES})")
    sys.exit(bounds[0] >= settings.epsilon)
