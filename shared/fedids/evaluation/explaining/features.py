"""How much each feature adds to a flow's score, against a flow with typical benign values."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedids.detection.verdicts import attack_odds, predict
from fedids.flows.behaviour.events import EVENT, PRIVATE, TCP
from fedids.flows.behaviour.history import History
from fedids.flows.table import Flows
from fedids.models.calibration.novelty import Novelty, closeness
from fedids.models.detector import Detector
from fedids.models.embedder import ENCODING
from fedids.models.model_file import TrainedModel

TOP = 5
_FLOWS_A_CLASS, _FLOWS_FOR_TYPICAL = 12, 20_000


def odds_alone(detector: Detector, values: Tensor) -> Tensor:
    """The log-odds of an attack for flows that are each in a window of their own."""
    x = detector.encoder(values)
    return attack_odds(detector.network(x, detector.graph(x, alone=True)))


def shapley_values(detector: Detector, values: Tensor, typical: Tensor, orders: int = 32) -> Tensor:
    """[flows, features] in log-odds. Each flow's sum is its log-odds alone, less those of the typical flow.

    Gradients would mislead: the encoding has fast waves, bits and words.
    """
    from captum.attr import ShapleyValueSampling  # brings matplotlib with it

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return (
            ShapleyValueSampling(lambda mixed: odds_alone(detector, mixed))
            .attribute(
                values.nan_to_num(0.0, 0.0, 0.0).to(detector.device),
                baselines=typical[None].to(detector.device),
                n_samples=orders,
                perturbations_per_eval=max(1, min(values.shape[1], 2048 // len(values))),
            )
            .cpu()
        )


def novelty_shares(detector: Detector, novelty: Novelty, values: Tensor) -> Tensor:
    """[flows, features]: each feature's share of the squared distance from the encoding to its nearest prototype."""
    x, prototypes = detector.encoder(values.to(detector.device)).cpu(), novelty.prototypes[ENCODING].cpu()
    squares = (x - prototypes[closeness(x, prototypes).argmax(1)]).square()
    by_feature = torch.zeros(values.shape).index_add_(1, torch.tensor(detector.encoder.owners), squares)
    return by_feature / by_feature.sum(1, keepdim=True).clamp(min=1e-12)


def typical_values(model: TrainedModel, values: NDArray[np.float32]) -> Tensor | None:
    """The model's own or, if it has none, the medians of those of these flows that it calls benign.

    In `behaviour` those could be an attack's first flows, so a plain web request stands in.
    """
    if model.calibration:
        return model.calibration.typical
    if model.card.spec.behaviour:
        return _web_request()
    values = values[:_FLOWS_FOR_TYPICAL]
    benign = torch.from_numpy(values[predict(model.detector, values).classes == 0])
    return benign.nan_to_num(0.0, 0.0, 0.0).median(0).values if len(benign) else None


def _web_request() -> Tensor:
    """The features of one that was answered, from a host with no history."""
    event = np.zeros(1, EVENT)
    ends = {"source": 1, "source_scope": PRIVATE, "source_port": 50_000, "target": 2, "port": 443, "protocol": TCP}
    sizes = {"duration": 1, "fwd_packets": 12, "bwd_packets": 14, "fwd_bytes": 1500, "bwd_bytes": 9000}
    for name, value in (ends | sizes).items():
        event[name] = value
    return torch.from_numpy(History().add(event)[0])


def top_features(model: TrainedModel, flows: Flows | None) -> dict[str, list[str]]:
    """For each class of attack among labelled flows, the features that add most to the scores of a few of them."""
    if not flows or (typical := typical_values(model, flows.values)) is None:
        return {}
    random = np.random.default_rng(0)
    members = {name: np.flatnonzero(flows.labels == n) for n, name in enumerate(flows.classes) if n}
    drawn = {name: random.permutation(rows)[:_FLOWS_A_CLASS] for name, rows in members.items() if len(rows)}
    if not drawn:
        return {}
    values = torch.from_numpy(flows.values[np.concatenate(list(drawn.values()))])
    effects = shapley_values(model.detector, values, typical, orders=4).split(list(map(len, drawn.values())))
    return {
        name: [flows.schema.features[n].name for n in effect.mean(0).topk(TOP).indices.tolist()]
        for name, effect in zip(drawn, effects, strict=True)
    }
