"""DP-SGD's gradient (Abadi et al., 2016). All that a private site sends is computed from these, and no flow."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fedids.detector import Detector
from fedids.flows.table import Flows
from fedids.privacy.clipping import can_clip, clipped_sum
from fedids.privacy.randomness import Stream

CLIPPING_NORM = 1.0
_FLOWS_AT_ONCE = 512
"""Always this many, with padding. Kernels round differently for each shape, and a coordinator can send weights that
magnify rounding: one flow more would then change the gradients of the others."""


def gradient_sum(detector: Detector, flows: Flows) -> Tensor:
    """The clipped gradients of these flows, summed in float64. No flows give zeros."""
    assert can_clip(detector.network)
    total = torch.zeros(sum(p.numel() for p in detector.parameters()), dtype=torch.float64, device=detector.device)
    for start in range(0, len(flows), _FLOWS_AT_ONCE):
        rows = np.arange(start, start + _FLOWS_AT_ONCE).clip(max=len(flows) - 1)
        code = detector.encoder(torch.from_numpy(flows.values[rows]).to(detector.device))
        labels = torch.from_numpy(flows.labels[rows]).to(detector.device, torch.long)
        total += clipped_sum(detector.network, code, labels, norm=CLIPPING_NORM, flows=len(flows) - start)
    return total


def noisy_gradients(
    detector: Detector,
    flows: Flows,
    stream: Stream,
    *,
    steps: int,
    sample_rate: float,
    noise_multiplier: float,
    declared_flows: int,
) -> Iterator[Tensor]:
    """Each is taken at the detector's weights of the moment, on a Poisson sample, which may be empty.

    The divisor comes from the declared size, since the true one changes with a single flow.
    """
    for _ in range(steps):
        total = gradient_sum(detector, flows.take(stream.poisson_sample(len(flows), sample_rate)))
        total.add_(stream.gaussian(len(total)).to(total.device), alpha=noise_multiplier * CLIPPING_NORM)
        yield total.div_(sample_rate * declared_flows).float()
