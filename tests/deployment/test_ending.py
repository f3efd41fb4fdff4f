"""A coordinator's run that is cut short, or that ends without one of its sites."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from fedids.base.errors import UserError
from fedids.federation.messages import Plan, Request
from fedids.flows.schemas import CIC
from fedids.models.architecture import Architecture
from fedids.models.detector import ModelSpec
from fedids.training.optimiser import State
from fedids.training.settings import Training
from fedids_server import checkpoint, closing
from fedids_server.progress import Progress
from fedids_server.quorum import Quorum
from fedids_server.roster import Roster
from fedids_server.settings import CoordinatorSettings, Waiting
from fedids_sim.grid import InProcessGrid


def plan_of(settings):
    spec = ModelSpec(schema_name="cic", classes=CIC.classes, architecture=settings.part(Architecture))
    return Plan(spec=spec, training=settings.part(Training))


@pytest.mark.parametrize(
    ("given", "said"),
    [({"epsilon": 3}, "epsilon 3.0, not None"), ({"model": "cnn-bilstm"}, "model cnn-bilstm, not gat")],
)
def test_a_forgotten_option_is_named_before_the_defaults_that_follow_from_it(tmp_path, given, said):
    settings = CoordinatorSettings(**given)
    checkpoint.save(tmp_path / "checkpoint", settings, plan_of(settings), Progress(State(torch.zeros(1))))
    with pytest.raises(UserError, match=said):
        checkpoint.load(tmp_path / "checkpoint", CoordinatorSettings())


def test_restart_says_what_it_costs(tmp_path, caplog):
    settings = CoordinatorSettings(epsilon=3)
    checkpoint.save(tmp_path / "checkpoint", settings, plan_of(settings), Progress(State(torch.zeros(1)), round=30))
    with pytest.raises(UserError, match="refunds no privacy: the sites have spent 30%"):
        checkpoint.load(tmp_path / "checkpoint", CoordinatorSettings(epsilon=2))
    checkpoint.warn_of_discarding(tmp_path / "checkpoint")
    assert "--restart discards 30 of 100 rounds and refunds no privacy" in caplog.text


def test_a_checkpoint_with_a_damaged_weight_is_refused(tmp_path):
    settings, path = CoordinatorSettings(), tmp_path / "checkpoint"
    checkpoint.save(path, settings, plan_of(settings), Progress(State(torch.zeros(4))))
    path.write_bytes(path.read_bytes()[:-2] + b"\x01\x00")
    with pytest.raises(UserError, match="is damaged"):
        checkpoint.load(path, settings)


def test_a_site_that_stays_away_is_waited_for_once_and_then_named(monkeypatch, caplog):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(closing, "time", clock)
    quorum = Quorum(Waiting(wait=1000), lambda: ["here", "gone", "idle"])
    connected = ["here", "idle"]
    pending = closing.PendingSites(["here", "gone", "revoked"], quorum, lambda: connected)
    assert pending.awaited() == {"here", "gone"}
    clock.monotonic = lambda: 1001
    assert pending.awaited() == {"here"}

    connected.clear()
    monkeypatch.setattr(quorum, "say", pytest.fail)  # it says so whenever it waits
    plan = plan_of(CoordinatorSettings())
    with ThreadPoolExecutor(1) as pool:
        closing.deliver(Roster(InProcessGrid({}, pool), Request(plan=plan), str, quorum), b"model", pending)
    assert "gone did not get the final model" in caplog.text
