"""A coordinator's run that is cut short, or that ends without one of its sites."""

import pytest
import torch

from fedids.detector import Blueprint
from fedids.errors import UserError
from fedids.flows.schemas import CIC
from fedids.messages import Plan
from fedids.optimiser import State
from fedids.settings import Architecture, Training
from fedids_server import checkpoint
from fedids_server.progress import Progress
from fedids_server.settings import CoordinatorSettings


def plan_of(settings):
    blueprint = Blueprint(schema_name="cic", classes=CIC.classes, architecture=settings.part(Architecture))
    return Plan(blueprint=blueprint, training=settings.part(Training))


@pytest.mark.parametrize(
    ("given", "said"),
    [({"epsilon": 3}, "epsilon 3.0, not None"), ({"model": "cnn-bilstm"}, "model cnn-bilstm, not gat")],
)
def test_a_forgotten_option_is_named_before_the_defaults_that_follow_from_it(tmp_path, given, said):
    settings = CoordinatorSettings(**given)
    checkpoint.save(tmp_path / "checkpoint", settings, plan_of(settings), Progress(State(torch.zeros(1))))
    with pytest.raises(UserError, match=said):
        checkpoint.load(tmp_path / "checkpoint", CoordinatorSettings())
