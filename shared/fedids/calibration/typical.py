"""Each feature's typical value, found from counts alone by narrowing a range around it three times."""

from collections.abc import Callable

import torch
from torch import Tensor

from fedids.calibration.questions import BINS, Tensors
from fedids.detector import Detector
from fedids.flows.schemas import SCHEMAS

_LOWEST, _FIRST_STEP, _PASSES = -2.0, 1 / 8, 3


def places(values: Tensor, detector: Detector) -> Tensor:
    """Where values lie on the scale that is counted: a signed logarithm, or one first bin for each word."""
    values = values.nan_to_num(0.0, 0.0, 0.0).double()
    return torch.where(_of_kind(detector, "category"), values * _FIRST_STEP, values.abs().log1p().copysign(values))


def find_typical(count: Callable[[Tensors], Tensor], detector: Detector) -> Tensor | None:
    """Medians, but the commonest of words and codes. `count` gives [features, below + BINS + above]."""
    commonest = _of_kind(detector, "category", "code")
    low, step = torch.full(commonest.shape, _LOWEST), _FIRST_STEP
    for _ in range(_PASSES):
        counts = count({"low": low, "step": torch.tensor([step])})
        if not counts.any():
            return None
        median = (counts.cumsum(1) < counts.sum(1, keepdim=True) / 2).sum(1) - 1
        low = low + step * torch.where(commonest, counts[:, 1:-1].argmax(1), median.clamp(0, BINS - 1))
        step /= BINS
    numbers = low.double().abs().expm1().copysign(low)
    numbers = torch.where(_of_kind(detector, "category"), low / _FIRST_STEP, numbers)
    return torch.where(commonest, numbers.round(), torch.tensor([float(f"{n:.4g}") for n in numbers.tolist()])).float()


def _of_kind(detector: Detector, *kinds: str) -> Tensor:
    return torch.tensor([feature.kind in kinds for feature in SCHEMAS[detector.blueprint.schema_name].features])
