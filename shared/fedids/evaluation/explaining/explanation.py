"""`fedids explain`: find one flow in the window that `detect` predicts it in, and gather what drove its verdict."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fedids.base.errors import UserError
from fedids.detection.reasons import earlier_flows, reason
from fedids.detection.verdicts import UNKNOWN, Findings, Predictor, predict
from fedids.evaluation.explaining import attention, features
from fedids.flows.io.formats import CONTEXT_FIELDS
from fedids.flows.schema import Feature
from fedids.flows.table import Flows, concatenate
from fedids.models.calibration.destinations import C2
from fedids.models.detector import Detector
from fedids.models.history import HistoryNetwork
from fedids.models.model_file import TrainedModel

SHOWN = 8
_FLOWS_AROUND = 4096


@dataclass(frozen=True)
class Prediction:
    row: int
    verdict: str
    score: float
    context: dict[str, Any]


@dataclass(frozen=True)
class Driver:
    feature: Feature
    value: float
    typical: float
    effect: float
    """What it adds to the log-odds of an attack or, for an unknown flow, its share of the distance from benign."""


@dataclass(frozen=True)
class Neighbour:
    flow: Prediction
    attention: float | None
    mask: float | None


@dataclass(frozen=True)
class EarlierFlow:
    """In `behaviour`, a neighbour among the source's earlier flows, as the model is told of it."""

    description: str
    attention: float | None


@dataclass(frozen=True)
class Behaviour:
    reason: str
    """In words and numbers."""
    earlier: list[EarlierFlow]
    excused: bool
    """Whether it would be `c2`, but for its destination, which is normal at the site."""


@dataclass(frozen=True)
class Explanation:
    flow: Prediction
    behaviour: Behaviour | None
    """None in any other schema."""
    confidence: float
    times_threshold: float | None
    """For an unknown flow, its novelty score over the threshold."""
    drivers: list[Driver]
    neighbours: list[Neighbour] | None
    """None for a model that takes no flows as neighbours."""
    score_alone: float
    parts: list[str]
    heatmap: list[list[float]]
    """Attention among the `parts` of the flow's features, or of its history, for a sequence model."""
    synthetic: bool
    calibrated: bool


def explain(model: TrainedModel, predictor: Predictor, stream: Iterable[Flows], row: int) -> Explanation:
    detector = model.detector
    size = predictor.window
    around, place = _find(stream, row, size)
    flow = place % size
    window = around.take(slice(place - flow, place - flow + size))
    verdicts = predictor(window.values, events=window.events)
    values = torch.tensor(window.values, device=detector.device)
    if (typical := features.typical_values(model, around.values)) is None:
        raise UserError(
            "This model calls every flow near this one an attack, and has no benign values to compare it with: "
            "put a file of normal traffic before this input, and add its number of flows to --row."
        )
    own, verdict = values[flow : flow + 1], verdicts.classes[flow]
    if verdict == UNKNOWN and predictor.novelty:
        effects = features.novelty_shares(detector, predictor.novelty, own)[0]
    else:
        effects = features.shapley_values(detector, own, typical)[0] / predictor.temperature
    order = (effects if verdict else effects.abs()).argsort(descending=True, stable=True)[:SHOWN].tolist()
    with torch.no_grad():
        alone = float((features.odds_alone(detector, own).double() / predictor.temperature).sigmoid())
    steps = attention.step_attention(detector, values, flow)
    return Explanation(
        flow=_prediction(predictor, window, verdicts, flow),
        behaviour=_behaviour(predictor, window, verdicts, flow) if detector.spec.behaviour else None,
        confidence=float(verdicts.confidences[flow]),
        times_threshold=float(verdicts.novelty[flow]) / predictor.thresholds.unknown if verdict == UNKNOWN else None,
        drivers=[
            Driver(window.schema.features[n], float(own[0, n]), float(typical[n]), float(effects[n]))
            for n in order
            if effects[n]
        ],
        neighbours=_neighbours(predictor, window, verdicts, flow),
        score_alone=alone,
        parts=[] if steps is None else _parts(detector, window.schema.features, len(steps)),
        heatmap=[] if steps is None else steps.tolist(),
        synthetic=model.card.synthetic,
        calibrated=model.calibration is not None,
    )


def _find(stream: Iterable[Flows], row: int, window: int) -> tuple[Flows, int]:
    """Some flows, from the start of a window, that hold all of the row's window. And the row's place among them."""
    kept: Flows | None = None
    for chunk in stream:
        kept = concatenate([kept, chunk]) if kept else chunk
        before = int(np.searchsorted(kept.rows, row))
        kept = kept.take(np.arange(max(0, before - _FLOWS_AROUND) // window * window, len(kept)))
        if np.count_nonzero(kept.rows >= row) >= _FLOWS_AROUND:
            break
    if not kept or kept.rows[-1] < row:
        raise UserError(f"There is no row {row:,}: the last flow is row {kept.rows[-1] if kept else 0:,}.")
    place = int(np.searchsorted(kept.rows, row))
    if kept.rows[place] != row:
        raise UserError(
            f"Row {row:,} can't be read, or is part of a later row's flow, so it has no verdict: "
            "`fedids data inspect` says why."
        )
    return kept, place


def _prediction(predictor: Predictor, window: Flows, verdicts: Findings, flow: int) -> Prediction:
    context = {} if window.context is None else window.context.select(CONTEXT_FIELDS).slice(flow, 1).to_pylist()[0]
    return Prediction(
        int(window.rows[flow]), predictor.names[verdicts.classes[flow]], float(verdicts.scores[flow]), context
    )


def _neighbours(predictor: Predictor, window: Flows, verdicts: Findings, flow: int) -> list[Neighbour] | None:
    detector = predictor.detector
    values = torch.tensor(window.values, device=detector.device)
    x = detector.encoder(values)
    if (graph := detector.graph(x)) is None:
        return None
    others = {place: other for place, other in enumerate(graph[flow].tolist()) if other != flow}
    if not others:
        return []
    weights = attention.neighbour_attention(detector, values, flow)
    masks = attention.edge_masks(detector, x, graph, flow)
    return [
        Neighbour(
            _prediction(predictor, window, verdicts, other),
            None if weights is None else float(weights[place]),
            None if masks is None else float(masks[place]),
        )
        for place, other in others.items()
    ]


def _behaviour(predictor: Predictor, window: Flows, verdicts: Findings, flow: int) -> Behaviour:
    assert window.events is not None
    detector, values = predictor.detector, window.values[flow]
    unfitted = predictor.names[predict(detector, window.values).classes[flow]]
    verdict = predictor.names[verdicts.classes[flow]]
    excused = unfitted == C2 and verdict != C2 and bool(predictor.to_normal(window.events)[flow])
    seen = detector.network.neighbours if isinstance(detector.network, HistoryNetwork) else None
    weights = attention.history_attention(detector, torch.tensor(window.values, device=detector.device), flow)
    earlier = [
        EarlierFlow(description, None if weights is None else float(weights[n]))
        for n, description in enumerate(earlier_flows(values)[:seen])
    ]
    return Behaviour(reason(values, verdict), earlier, excused)


def _parts(detector: Detector, all_features: tuple[Feature, ...], steps: int) -> list[str]:
    if isinstance(detector.network, HistoryNetwork):
        ends = {steps - 1: "earlier flows, the latest", 0: "earlier flows, the oldest"}
        return [ends.get(n, "earlier flows") for n in range(steps)]
    groups = [[f.name for n, f in enumerate(all_features) if n * steps // len(all_features) == s] for s in range(steps)]
    return [" to ".join(dict.fromkeys((names[0], names[-1]))) for names in groups]
