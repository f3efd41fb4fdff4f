"""Whatever makes detection quick must leave its results as the plain network's."""

import numpy as np
import pytest
import torch

from fedids.flows.options import ReadOptions
from fedids.flows.schemas import CIC, REDUNDANT_IN_CIC, SCHEMAS
from fedids.models import MODELS, embedder
from fedids.models.architecture import Architecture
from fedids.models.detector import ModelSpec
from fedids.models.embedder import Embedder


def detector_of(model, schema=CIC, **shape):
    return ModelSpec.of(schema, schema.classes, Architecture(model=model, **shape), ReadOptions()).build()


def near_copies(flows, features):
    """A few kinds of flow, so that most have neighbours."""
    random = np.random.default_rng(0)
    kinds = np.exp(random.uniform(0, 5, (40, features))).round()
    return torch.tensor(kinds[random.integers(40, size=flows)] * random.uniform(1, 1.1, (flows, features))).float()


@pytest.mark.parametrize(
    ("model", "schema"), [*((model, "cic") for model in MODELS.built_in), ("gat", "behaviour"), ("mlp", "nsl-kdd")]
)
def test_inference_gives_the_networks_own_logits(model, schema):
    detector = detector_of(model, SCHEMAS[schema])
    values = near_copies(300, detector.encoder.features)
    with torch.inference_mode():
        quick = Embedder(detector)(values)[0]
    torch.testing.assert_close(quick, detector(values).detach(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("model", ["gat", "gcn", "sage"])
def test_flows_in_doubt_get_their_neighbours_and_the_rest_are_classified_alone(model, monkeypatch):
    detector, values = detector_of(model), near_copies(700, len(CIC.features))
    x = detector.encoder(values)
    alone, linked = (detector.network(x, detector.graph(x, alone=each)).detach() for each in (True, False))
    sureness = alone.softmax(1).amax(1)
    monkeypatch.setattr(embedder, "SETTLED", float(sureness.sort().values[349:351].mean()))
    assert not torch.allclose(alone, linked, atol=1e-3)
    expected = torch.where((sureness < embedder.SETTLED)[:, None], linked, alone)
    torch.testing.assert_close(Embedder(detector)(values)[0], expected, atol=1e-4, rtol=1e-4)


def test_with_a_wider_radius_every_flow_gets_its_neighbours(monkeypatch):
    monkeypatch.setattr(embedder, "SETTLED", 0)
    detector, values = detector_of("gat", radius=0.1), near_copies(300, len(CIC.features))
    torch.testing.assert_close(Embedder(detector)(values)[0], detector(values).detach())


def test_only_the_skipped_features_have_no_effect():
    detector, values = detector_of("gat"), near_copies(1, len(CIC.features))
    changed = values + 1000 * torch.eye(len(CIC.features))
    without_effect = (detector.encoder(changed) == detector.encoder(values)).all(1).nonzero()[:, 0]
    assert {CIC.features[n].name for n in without_effect} == set(REDUNDANT_IN_CIC)


def test_a_model_that_names_no_skipped_features_sees_them_all():
    stored = detector_of("gat").spec.model_dump(exclude={"skipped"})
    assert set(ModelSpec.model_validate(stored).build().encoder.owners) == set(range(len(CIC.features)))


@pytest.mark.parametrize("skipped", [["Flow Duration"], REDUNDANT_IN_CIC * 2], ids=["needed", "repeated"])
def test_a_plan_or_a_model_file_can_skip_no_more_than_the_redundant_features(skipped):
    with pytest.raises(ValueError, match="skipped"):
        ModelSpec.model_validate(detector_of("gat").spec.model_dump() | {"skipped": skipped})
