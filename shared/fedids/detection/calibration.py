"""Calibrating on flows that are at hand. Nothing here crosses the wire, since the result describes those flows."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from fedids.base.errors import UserError
from fedids.detection.site_fit import SiteFit, fit_site, site_threshold
from fedids.detection.verdicts import attack_odds, blocks
from fedids.flows.duplicates import fingerprints
from fedids.flows.table import UNLABELLED, Flows, concatenate
from fedids.models.calibration import tails
from fedids.models.calibration.novelty import MOST_PROTOTYPES, SPACES, Novelty, closeness
from fedids.models.calibration.record import Calibration
from fedids.models.detector import Detector
from fedids.models.embedder import Embedder
from fedids.models.model_file import TrainedModel

FEWEST_FLOWS = 50
"""Distinct benign flows, below which there is no novelty score."""
FEWEST_BENIGN = 2 * FEWEST_FLOWS
"""Copies and all, since a third are held out."""
_MOST_FITTED, _MOST_MEASURED = 30_000, 1_000_000
_GROWING_STEPS, _SETTLING_STEPS = 11, 3
_GROWTH = 1.6
_SMALLEST_GROUP = 5
"""Fewer flows don't move a prototype, so that a stray attack among benign flows gets none of its own."""
_WEIGHTS = torch.tensor([2 / 3, 1 / 3])
"""Of the spaces."""
_NUDGE = 1e-3
_SMALLEST_SCALE = 1e-3
_TEMPERATURES = torch.linspace(math.log(1 / 2), math.log(4), 49).exp()
_WORST_LOSS = 20.0
_DOUBT = 10.0
"""The loss charged for the squared logarithm of the temperature, so that a few lucky flows don't move it."""


def calibrate(
    detector: Detector, flows: Flows, held_out: Flows | None = None, seed: int = 0, *, assume_benign: bool = False
) -> Calibration | None:
    """`flows` shape the novelty score, and `held_out`, or else a third of them, set the thresholds.

    In `behaviour`, both show the site's normal destinations. With `assume_benign`, a label of benign may be nobody's
    word, and vouches for none unless it is from feedback. None if too few flows are benign.
    """
    if flows.events is None:
        return _calibrate(detector, flows, held_out, seed)
    both = concatenate([flows, held_out]) if held_out else flows
    if assume_benign:
        assumed = (both.labels == 0) & ~both.are_marked()
        both = replace(both, labels=np.where(assumed, UNLABELLED, both.labels).astype(np.int16))
    fit = fit_site(detector, both)
    both, first = replace(both, labels=fit.labels), len(flows)
    flows, held_out = both.take(slice(first)), None if held_out is None else both.take(slice(first, None))
    found = _calibrate(detector, flows, held_out, seed)
    return found and _at_the_site(found, fit, slice(first if held_out else 0, None))


def _at_the_site(found: Calibration, fit: SiteFit, which: slice = slice(None)) -> Calibration:
    """With the threshold that these of the fit's flows set."""
    odds, benign = fit.odds[which], torch.from_numpy(fit.labels[which] == 0)
    tail = tails.count_above(odds[benign], tails.ODDS)
    return replace(found, odds_tail=tail, normal=fit.normal, threshold=site_threshold(tail, odds[~benign]))


@torch.inference_mode()
def _calibrate(detector: Detector, flows: Flows, held_out: Flows | None, seed: int) -> Calibration | None:
    hashes, shaping = fingerprints(flows.values), flows.labels == 0
    if held_out is None:
        aside = hashes % 3 == 0
        shaping, held_out = shaping & ~aside, flows.take(np.flatnonzero(aside))
    benign = np.flatnonzero(shaping)
    distinct = benign[np.unique(hashes[benign], return_index=True)[1]]  # so in random order
    if len(distinct) < FEWEST_FLOWS or not (held_out.labels == 0).any():
        return None
    sample = flows.take(distinct[:_MOST_FITTED])
    return set_thresholds(detector, held_out, _typical(sample), _fit_novelty(detector, sample.values, seed))


@torch.inference_mode()
def set_thresholds(detector: Detector, held_out: Flows, typical: Tensor, novelty: Novelty) -> Calibration:
    held_out = held_out.take(slice(None, None, -(-len(held_out) // _MOST_MEASURED)))
    score = novelty.to(detector.device)
    results = [
        (logits, score(embeddings)) for logits, embeddings in map(Embedder(detector), blocks(detector, held_out.values))
    ]
    logits, scores = (torch.cat(parts).cpu() for parts in zip(*results, strict=True))
    labels = torch.from_numpy(held_out.labels.astype(np.int64))
    return Calibration(
        typical,
        novelty,
        # A few labelled attacks of one network would soften every score, and other attacks' incidents would not open.
        1.0 if detector.spec.behaviour else _temperature(logits[labels >= 0], labels[labels >= 0]),
        tails.count_above(attack_odds(logits[labels == 0]), tails.ODDS),
        tails.count_above(scores[labels == 0], tails.NOVELTY),
    )


def _typical(flows: Flows) -> Tensor:
    """Medians, but the commonest of words and codes."""
    values = torch.from_numpy(flows.values).nan_to_num(0.0, 0.0, 0.0)
    commonest = torch.tensor([feature.kind in ("category", "code") for feature in flows.schema.features])
    return torch.where(commonest, values.mode(0).values, values.median(0).values)


def _temperature(logits: Tensor, labels: Tensor) -> float:
    """Without attacks it stays 1, since the loss would only ever ask for more confidence."""
    if not labels.any():
        return 1.0
    by_class = logits.T.contiguous()[None]  # with flows last, the softmax is vectorised over them
    losses = [
        cross_entropy(by_class / t, labels[None], reduction="none").clamp_(max=_WORST_LOSS) for t in _TEMPERATURES
    ]
    return float(_TEMPERATURES[(torch.cat(losses).sum(1) + _DOUBT * _TEMPERATURES.log().square()).argmin()])


def _fit_novelty(detector: Detector, values: NDArray[np.float32], seed: int) -> Novelty:
    seen = [embeddings for _, embeddings in map(Embedder(detector), blocks(detector, values))]
    generator, prototypes, usual = torch.Generator().manual_seed(seed), {}, []
    for space in SPACES:
        points = torch.cat([embeddings[space].cpu() for embeddings in seen])
        prototypes[space], distances = _cluster(points, MOST_PROTOTYPES[space], generator)
        usual.append(distances.square().mean().sqrt())
    return Novelty(prototypes, torch.stack(usual).clamp(min=_SMALLEST_SCALE) / _WEIGHTS)


def _cluster(points: Tensor, most: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Centres, and each point's squared distance from the nearest.

    This k-means starts from one centre and splits the widest (Linde, Buzo and Gray). So the first few centres are
    spread over all the rest, which `Novelty.rough` relies on.
    """
    centres, squares = points.mean(0, keepdim=True), torch.linalg.vector_norm(points, dim=1).square()
    for step in range(_GROWING_STEPS + _SETTLING_STEPS):
        close, nearest = closeness(points, centres).max(1)
        distances, members = (squares - close).clamp_(min=0), nearest.bincount(minlength=len(centres))[:, None]
        means = torch.zeros_like(centres).index_add_(0, nearest, points) / members.clamp(min=1)
        centres = torch.where(members >= _SMALLEST_GROUP, means, centres)
        if step < _GROWING_STEPS:
            spread = nearest.bincount(distances, len(centres)) * (members[:, 0] >= 3 * _SMALLEST_GROUP)
            centres = _split(centres, spread, most - len(centres), generator)
    return centres, distances


def _split(centres: Tensor, spread: Tensor, room: int, generator: torch.Generator) -> Tensor:
    count = min(room, math.ceil((_GROWTH - 1) * len(centres)), int((spread > _SMALLEST_SCALE).sum()))
    widest = spread.argsort(descending=True, stable=True)[:count]
    nudges = _NUDGE * torch.randn(count, centres.shape[1], generator=generator)
    return torch.cat([centres.index_add(0, widest, nudges), centres[widest] - nudges])


def recalibrated(model: TrainedModel, flows: Flows, *, refit: bool) -> TrainedModel:
    """The model with thresholds set on these flows. With `refit`, or if it has none, a new novelty score too."""
    fit = None if flows.events is None else fit_site(model.detector, flows)
    flows = replace(flows, labels=fit.labels) if fit else flows
    benign = int((flows.labels == 0).sum())
    if benign < FEWEST_BENIGN:
        rest = len(flows) - benign
        others = f" The other {rest:,} look like attacks, or are labelled so." if rest else ""
        raise UserError(
            f"{benign:,} benign flows are too few to calibrate on: give {FEWEST_BENIGN}, or better 10,000.{others}"
        )
    old = model.calibration
    found: Calibration | None
    if old and not refit:
        found = set_thresholds(model.detector, flows, old.typical, old.novelty)
    elif not (found := _calibrate(model.detector, flows, None, 0)):
        raise UserError("Too few of these benign flows differ from each other: give a longer stretch of traffic.")
    if old and not (flows.labels > 0).any():  # only attacks can set it
        found = replace(found, temperature=old.temperature)
    if fit:
        found = _at_the_site(found, fit)
    return replace(model, calibration=found)
