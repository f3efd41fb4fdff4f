"""How good verdicts are. A metric that the flows can't give, such as recall without attacks, is None."""

from typing import NotRequired

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from fedids.detection.verdicts import Verdicts, predict
from fedids.flows.schema import BINARY_CLASSES
from fedids.flows.table import SOME_ATTACK, Flows
from fedids.models.detector import Detector

FALSE_POSITIVE_RATES = ("0.001", "0.01")
FEWEST_OF_A_KIND = 50
_ROC_RATES = np.concatenate([[0], np.logspace(-5, 0, 101)])


class ClassMetrics(TypedDict):
    f1: float
    precision: float | None
    recall: float | None
    support: float


class RankingMetrics(TypedDict, total=False):
    """Of the scores, which a coordinator that has only the sites' counts doesn't know."""

    auc: float | None
    recall_at_false_positive_rate: dict[str, float | None]
    roc: list[list[float]] | None
    """Pairs of a false positive rate and the recall within it."""


class Metrics(RankingMetrics):
    """Counts are whole numbers, except in a mean over several models, which also has no `confusion` or `roc`."""

    accuracy: float | None
    macro_f1: float | None
    binary_accuracy: float | None
    false_positive_rate: float | None
    attack_recall: float | None
    recall_by_kind: float | None
    attack_precision: float | None
    errors: float
    flows: float
    per_class: dict[str, ClassMetrics]
    confusion: NotRequired[list[list[int]]]


def evaluate(detector: Detector, flows: Flows) -> Metrics:
    """Classify labelled flows and measure the verdicts."""
    return measure(flows, predict(detector, flows.values))


def measure(flows: Flows, verdicts: Verdicts) -> Metrics:
    labels, predicted, classes = as_scored(flows, verdicts)
    confusion = count_confusion(labels, predicted, len(classes))
    return {
        **confusion_metrics(confusion, classes),
        "recall_by_kind": recall_by_kind(flows, verdicts.classes != 0),
        **ranking_metrics(labels != 0, verdicts.scores),
    }


def recall_by_kind(flows: Flows, flagged: NDArray[np.bool_]) -> float | None:
    """The mean recall over each file's classes of attack that have enough flows, so that no flood hides the misses."""
    attacks = flows.labels != 0
    keys = flows.origins[attacks].astype(np.int64) * 2**16 + flows.labels[attacks]
    _, kinds, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    recalls = (np.bincount(kinds, flagged[attacks]) / sizes)[sizes >= FEWEST_OF_A_KIND]
    return share_of(recalls.sum(), len(recalls))


def as_scored(flows: Flows, verdicts: Verdicts) -> tuple[NDArray[np.int64], NDArray[np.int64], tuple[str, ...]]:
    """The labels, the verdicts, and the classes that both index.

    If some attacks have no class of the model's, all flows are scored as benign or attack.
    """
    labels = flows.labels.astype(np.int64)
    if (labels == SOME_ATTACK).any():
        return (labels != 0).astype(np.int64), (verdicts.classes != 0).astype(np.int64), BINARY_CLASSES
    return labels, verdicts.classes, flows.classes


def count_confusion(labels: NDArray[np.integer], predicted: NDArray[np.integer], classes: int) -> NDArray[np.int64]:
    """Counts [true class, verdict]."""
    cells = labels.astype(np.int64) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def confusion_metrics(confusion: NDArray[np.int64], classes: tuple[str, ...]) -> Metrics:
    """All that counts alone can tell. Macro-F1 is the mean over the classes that have flows."""
    right, support, called = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    flows, caught = support.sum(), confusion[1:, 1:].sum()
    f1 = 2 * right / np.maximum(support + called, 1)
    return {
        "accuracy": share_of(right.sum(), flows),
        "macro_f1": share_of(f1[support > 0].sum(), (support > 0).sum()),
        "binary_accuracy": share_of(right[0] + caught, flows),
        "false_positive_rate": share_of(support[0] - right[0], support[0]),
        "attack_recall": share_of(caught, support[1:].sum()),
        "recall_by_kind": None,
        "attack_precision": share_of(caught, called[1:].sum()),
        "errors": int(flows - right.sum()),
        "flows": int(flows),
        "per_class": {
            name: {
                "f1": float(f1[i]),
                "precision": share_of(right[i], called[i]),
                "recall": share_of(right[i], support[i]),
                "support": int(support[i]),
            }
            for i, name in enumerate(classes)
        },
        "confusion": confusion.tolist(),
    }


def ranking_metrics(attack: NDArray[np.bool_], scores: NDArray[np.float64]) -> RankingMetrics:
    if attack.all() or not attack.any():
        return {
            "auc": None,
            "recall_at_false_positive_rate": dict.fromkeys(FALSE_POSITIVE_RATES),
            "roc": None,
        }
    from sklearn.metrics import roc_curve  # slow to import

    false, true, _ = roc_curve(attack, scores, drop_intermediate=False)

    def recall_within(rate: float) -> float:
        return float(true[np.searchsorted(false, rate, side="right") - 1])

    return {
        "auc": float(np.trapezoid(true, false)),
        "recall_at_false_positive_rate": {rate: recall_within(float(rate)) for rate in FALSE_POSITIVE_RATES},
        "roc": [[float(rate), recall_within(rate)] for rate in _ROC_RATES],
    }


def share_of(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
