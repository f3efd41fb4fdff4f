"""Files as released versions wrote them, from synthetic flows. They must open in every later release."""

from pathlib import Path

import numpy as np
import pytest

from fedids.detection.verdicts import judge
from fedids.model_file import load_model
from fedids_client.ledger import Ledger
from fedids_server import checkpoint
from fedids_server.settings import CoordinatorSettings

STORED = Path(__file__).with_name("stored")
FLOWS = np.array([[80, 5e4, 6, 5, 900, 4000], [80, 5.1e4, 6, 5, 900, 4000], [22, 3, 1, 0, 0, 0]], np.float32)


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        ("gat-1", [0.07016, 0.07127, 0.07726]),
        ("private-gat-1", [0.10012, 0.10001, 0.12466]),
        ("cnn-bilstm-1", [0.1145, 0.11449, 0.12129]),
    ],
)
def test_a_stored_model_gives_the_scores_that_it_gave(name, scores):
    model = load_model(STORED / f"{name}.safetensors")
    assert judge(model.detector, FLOWS).scores == pytest.approx(scores, abs=1e-4)
    assert (model.calibration is None) == (model.card.privacy.epsilon is not None)


def test_a_stored_ledger_remembers_what_it_spent():
    book = Ledger(STORED / "ledger-1.json").read()
    assert (book.epsilon, book.spent) == pytest.approx((3, 1.6919036624855173))


def test_a_stored_checkpoint_resumes():
    settings = CoordinatorSettings(schema="basic", width=8, epsilon=8, rounds=30)
    plan, progress = checkpoint.load(STORED / "checkpoint-1.safetensors", settings)
    model = load_model(STORED / "private-gat-1.safetensors")
    assert (plan.blueprint, progress.round) == (model.card.blueprint, 20)
    assert progress.state.weights.equal(model.detector.weights())
    assert progress.privacy(None) == model.card.privacy
