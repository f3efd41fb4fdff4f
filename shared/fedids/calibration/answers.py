"""A site's side of calibration.

No answer holds a flow. The only numbers that tie several features together are means of at least `SMALLEST_GROUP`
distinct flows, and each question is answered from a fresh random half of the flows, so that two answers don't differ
by one flow. That is care, not a guarantee: a site under differential privacy must refuse these questions.
"""

import zlib

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from fedids.calibration import tails
from fedids.calibration.questions import BINS, FULL_SAY, MOST_FLOWS, TEMPERATURES, Question, Tensors
from fedids.calibration.typical import places
from fedids.detection.verdicts import attack_odds, blocks
from fedids.detector import Detector
from fedids.flows.duplicates import fingerprints
from fedids.flows.table import Flows
from fedids.novelty import VIEWS, Novelty, Viewer, closeness

SMALLEST_GROUP = 5
FEWEST_FLOWS = 50
"""A site with fewer distinct benign flows says nothing about them."""
_FLOWS_A_STEP = 6144
_SET_ASIDE = 3
"""Without held-out flows, one flow in this many is kept from the score, to set its thresholds."""
_WORST_LOSS = 20.0


class Respondent:
    """Answers from `flows`, which shape the novelty score, and `held_out`, which set the thresholds."""

    def __init__(self, flows: Flows, held_out: Flows | None) -> None:
        hashes = fingerprints(flows.values)
        fitting = flows.labels == 0
        if not held_out:
            aside = hashes % _SET_ASIDE == 0
            held_out, fitting = flows.take(np.flatnonzero(aside)), fitting & ~aside
        distinct = np.flatnonzero(fitting)[np.unique(hashes[fitting], return_index=True)[1]]
        self.flows = flows
        self._benign = distinct[: MOST_FLOWS * (len(distinct) >= FEWEST_FLOWS)]  # in order of hash, so at random
        self._held_out = held_out

    @torch.inference_mode()
    def answer(self, question: Question, given: Tensors, detector: Detector) -> Tensors:
        zeros = {name: torch.zeros(shape) for name, shape in question.answered(detector).items()}
        if question.topic == "scores":
            return zeros | self._scores(given, detector)
        if not len(self._benign):
            return zeros
        return self._typical(given, detector) if question.topic == "typical" else self._pulls(given, detector)

    def _typical(self, given: Tensors, detector: Detector) -> Tensors:
        values = torch.from_numpy(self.flows.values[self._benign[:_FLOWS_A_STEP]])
        bins = ((places(values, detector) - given["low"]) / given["step"]).floor().nan_to_num().clamp(-1, BINS) + 1
        counts = torch.zeros(values.shape[1], BINS + 2)
        return {"counts": counts.scatter_add_(1, bins.long().T, torch.ones(bins.T.shape))}

    def _pulls(self, given: Tensors, detector: Detector) -> Tensors:
        """One step of k-means in each view."""
        random = np.random.default_rng([zlib.crc32(given[view].numpy().tobytes()) for view in VIEWS])
        drawn = random.choice(self._benign, min(len(self._benign) // 2, _FLOWS_A_STEP), replace=False)
        _, views = Viewer(detector)(torch.from_numpy(self.flows.values[drawn]).to(detector.device))
        answer, usual = {"sites": torch.ones(1)}, []
        for view in VIEWS:
            points, prototypes = views[view].cpu(), given[view]
            nearest = torch.from_numpy(closeness(points, prototypes).numpy().argmax(1))
            offsets = points - prototypes[nearest]
            distances = torch.linalg.vector_norm(offsets, dim=1).square()
            members = nearest.bincount(minlength=len(prototypes))
            say = members.clamp(max=FULL_SAY) * (members >= SMALLEST_GROUP)
            mean = torch.zeros_like(prototypes).index_add_(0, nearest, offsets) / members.clamp(min=1)[:, None]
            spread = nearest.bincount(distances, len(prototypes)) * (members >= 3 * SMALLEST_GROUP)
            answer |= {f"{view}.say": say.float(), f"{view}.pull": mean * say[:, None], f"{view}.spread": spread}
            usual.append(distances.square().mean().sqrt())
        return answer | {"distances": torch.stack(usual)}

    def _scores(self, given: Tensors, detector: Detector) -> Tensors:
        stride = max(1, -(-len(self._held_out) // MOST_FLOWS))
        labels = torch.from_numpy(self._held_out.labels[::stride].astype(np.int64))
        if len(labels) < SMALLEST_GROUP:
            return {}
        novelty = Novelty({view: given[view] for view in VIEWS}, given["scales"])
        logits, scores = _run(detector, novelty.to(detector.device), self._held_out.values[::stride])
        benign, known = labels == 0, labels >= 0
        # With flows last, the softmax is vectorised over them.
        by_class, truth = logits[known].T.contiguous()[None], labels[known][None]
        losses = (cross_entropy(by_class / t, truth, reduction="none").clamp_(max=_WORST_LOSS) for t in TEMPERATURES)
        return {
            "odds_tail": tails.count_above(attack_odds(logits[benign]), tails.ODDS),
            "novelty_tail": tails.count_above(scores[benign], tails.NOVELTY),
            "losses": torch.stack([each.sum() for each in losses]),
        }


def _run(detector: Detector, novelty: Novelty, values: NDArray[np.float32]) -> tuple[Tensor, Tensor]:
    results = [(logits, novelty(views)) for logits, views in map(Viewer(detector), blocks(detector, values))]
    logits, scores = (torch.cat(parts).cpu() for parts in zip(*results, strict=True))
    return logits, scores
