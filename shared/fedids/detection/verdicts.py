"""From flows to verdicts."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from fedids.detector import Detector
from fedids.devices import cores
from fedids.flows.table import Flows, concatenate

_FLOWS_AT_ONCE = {"cpu": 2048, "cuda": 65_536}


@dataclass(frozen=True)
class Verdicts:
    classes: NDArray[np.int64]
    """Benign, which is 0, unless an attack is the more likely; then the likeliest attack."""
    scores: NDArray[np.float64]
    """The probability of an attack of any class."""


@torch.inference_mode()
def judge(detector: Detector, values: NDArray[np.float32]) -> Verdicts:
    """Judge flows [flows, features], each among the others of its window."""
    window = detector.blueprint.architecture.window
    block = _FLOWS_AT_ONCE[detector.device.type] // window * window
    classes, scores = np.empty(len(values), np.int64), np.empty(len(values), np.float64)
    for start in range(0, len(values), block):
        part = slice(start, start + block)
        logits = detector(torch.tensor(values[part], device=detector.device))
        odds = logits[:, 1:].logsumexp(1) - logits[:, 0]
        classes[part] = torch.where(odds > 0, logits[:, 1:].argmax(1) + 1, 0).cpu().numpy()
        scores[part] = odds.double().sigmoid().cpu().numpy()
    return Verdicts(classes, scores)


def judge_stream(detector: Detector, stream: Iterable[Flows]) -> Iterator[tuple[Flows, Verdicts]]:
    """Judge a stream in order, on every core, in constant memory."""
    waiting: deque[tuple[Flows, Future[Verdicts]]] = deque()
    with ThreadPoolExecutor(cores()) as pool:
        for flows in _whole_windows(stream, detector.blueprint.architecture.window):
            waiting.append((flows, pool.submit(judge, detector, flows.values)))
            if len(waiting) > cores():
                judged, verdicts = waiting.popleft()
                yield judged, verdicts.result()
        for judged, verdicts in waiting:
            yield judged, verdicts.result()


def _whole_windows(stream: Iterable[Flows], window: int) -> Iterator[Flows]:
    """Cut a stream at the ends of windows, so that no verdict depends on how the input was read."""
    rest: Flows | None = None
    for chunk in stream:
        flows = concatenate([rest, chunk]) if rest else chunk
        whole = len(flows) - len(flows) % window
        if whole:
            yield flows.take(np.arange(whole))
        rest = flows.take(np.arange(whole, len(flows)))
    if rest:
        yield rest
