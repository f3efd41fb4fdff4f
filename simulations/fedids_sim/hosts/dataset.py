"""Labelled traffic as host graphs, divided by time so that no flow is in two parts."""

from dataclasses import replace

import numpy as np

from fedids.base.errors import UserError
from fedids.tasks.hosts.periods import Period, host_graph, sliding_periods
from fedids.tasks.nodes.snapshots import Indices, Snapshot
from fedids.training.holdout import hold_out
from fedids_sim.hosts.traffic import LabelledTraffic

BLOCK = 3
"""Time is partitioned in blocks of this many periods."""
HELD_OUT = (0.15, 0.25)
"""The shares of blocks for validation and for the test."""
_LENGTHS = (300, 60, 10, 2, 0.5, 0.1)
_FEWEST_BLOCKS, _ENOUGH_BLOCKS = 4, 10
_EXAMPLES, _MOST_FLOWS, _MOST_ATTACK_FLOWS, _SPARE_FLOWS = 3000, 256, 32, 16


def choose_period(traffic: LabelledTraffic) -> float:
    """The longest of a few lengths that leaves enough blocks with an attack to hold some out."""
    attacks = traffic.times[traffic.flows.labels != 0]
    return next(
        (each for each in _LENGTHS if len(np.unique(attacks // (BLOCK * each))) >= _ENOUGH_BLOCKS), _LENGTHS[-1]
    )


def divide(traffic: LabelledTraffic, seconds: float, random: np.random.Generator) -> list[list[Period]]:
    """The periods to train, validate and test on. One that straddles two blocks is left out."""
    attacks = traffic.flows.labels != 0
    if attacks.all() or not attacks.any():
        raise UserError(f"These flows are all {'attacks' if attacks.any() else 'benign'}: training needs both kinds.")
    blocks: dict[int, list[Period]] = {}
    for period in sliding_periods(traffic, seconds):
        block, place = divmod(round(2 * period.start / seconds), 2 * BLOCK)
        if place < 2 * BLOCK - 1:
            blocks.setdefault(block, []).append(period)
    listed = list(blocks.values())
    attacked = np.array([any(attacks[period.flows].any() for period in block) for block in listed], np.int16)
    if attacked.sum() < _FEWEST_BLOCKS:
        raise UserError(
            f"The attacks fall in only {attacked.sum()} blocks of {BLOCK} periods of {seconds:g} s, too few to hold "
            "some out: give a longer capture, or a shorter --period."
        )
    return [[period for block in part for period in listed[block]] for part in hold_out(attacked, HELD_OUT, random)]


def normal_volume(traffic: LabelledTraffic, periods: list[Period]) -> int:
    """The median number of flows that a host sends in a period, among hosts that send benign ones."""
    benign = traffic.flows.labels == 0
    sent = np.concatenate(
        [np.unique(traffic.sources[p.flows[benign[p.flows]]], return_counts=True)[1] for p in periods]
    )
    return round(float(np.median(sent))) if len(sent) else 1


def thin(traffic: LabelledTraffic, period: Period, volume: int, random: np.random.Generator) -> Period:
    """Leave each attacker at most `volume` attack flows, chosen at random."""
    is_attack = traffic.flows.labels[period.flows] != 0
    attacks = random.permutation(period.flows[is_attack])
    attacks = attacks[np.argsort(traffic.sources[attacks], kind="stable")]
    senders = traffic.sources[attacks]
    kept = attacks[np.arange(len(attacks)) - np.searchsorted(senders, senders) < volume]
    return replace(period, flows=np.sort(np.concatenate([period.flows[~is_attack], kept])))


def examples(traffic: LabelledTraffic, periods: list[Period], random: np.random.Generator) -> list[Snapshot]:
    """Graphs to train on, half of them with an attack. Attacks are thinned at random, so volume is no shortcut.

    Each also carries a few flows outside any pool, from which the pooling learns what thinning would hide from it.
    """
    labels = traffic.flows.labels
    rows = np.unique(np.concatenate([period.flows for period in periods]))
    classes, inverse, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
    weights = np.where(classes == 0, (sizes[classes != 0] ** 0.5).sum(), sizes**0.5) / sizes
    spare = random.choice(rows, (_EXAMPLES, _SPARE_FLOWS), p=weights[inverse] / weights[inverse].sum())
    kinds = [[period for period in periods if labels[period.flows].any()], periods]
    graphs = []
    for n in range(_EXAMPLES):
        period = kinds[n % 2][random.integers(len(kinds[n % 2]))]
        is_attack = labels[period.flows] != 0
        both = [_sample(period.flows[part], _MOST_FLOWS, random) for part in (is_attack, ~is_attack)]
        volume = int(np.exp(random.uniform(0, np.log(_MOST_ATTACK_FLOWS + 1))))
        graph = host_graph(traffic, thin(traffic, replace(period, flows=np.concatenate(both)), volume, random))[1]
        graphs.append(replace(graph, flows=np.concatenate([graph.flows, spare[n]])))
    return graphs


def _sample(flows: Indices, most: int, random: np.random.Generator) -> Indices:
    return flows if len(flows) <= most else random.choice(flows, most, replace=False)
