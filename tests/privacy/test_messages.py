"""What a real site's ClientApp gives a dishonest coordinator."""

import shutil

import numpy as np
import pytest
import torch
from cryptography.hazmat.primitives.asymmetric import ec, x25519
from flwr.app import Context, Message, RecordDict

from deployment.federation import Federation
from fedids import messages
from fedids.detector import Blueprint, Detector
from fedids.errors import UserError
from fedids.flower_internals import start_local_run
from fedids.flows.schemas import CIC
from fedids.messages import EVALUATE, HELLO, TRAIN, Code, Greeting, Plan, Request, TrainRequest, pack, read_body
from fedids.optimiser import State
from fedids.privacy.masking import Seat, mask, masked_length, unmask
from fedids.privacy.randomness import Stream
from fedids.progress import Bars
from fedids.settings import Architecture, RunSettings, Training
from fedids.shares import shares
from fedids_client.app import client_app
from fedids_client.folder import SiteFolder
from fedids_client.partner import Partner
from fedids_sim.experiment import run_experiment
from fedids_sim.settings import SimulationSettings


def plan(classes=CIC.classes, **settings):
    settings = RunSettings(**settings)
    blueprint = Blueprint(schema_name="cic", classes=classes, architecture=settings.part(Architecture))
    return Plan(blueprint=blueprint, training=settings.part(Training))


def start_of(plan):
    weights = Detector(plan.blueprint).weights()
    return State(weights, torch.zeros(2, len(weights)))


class Asked:
    def __init__(self, folder):
        start_local_run()
        self.site = Partner(folder, torch.device("cpu"))
        self.app = client_app(self.site)

    def __call__(self, kind, content):
        return self.app(Message(content, 2, kind), Context(1, 2, {}, RecordDict(), {}))

    def train(self, plan, start=None, **request):
        return self(
            TRAIN, pack(TrainRequest(**{"plan": plan, "round": 1, "batch": 32} | request), start or start_of(plan))
        )

    def seat(self, plan):
        return read_body(self(HELLO, pack(Request(plan=plan))), Greeting).seat


def visible(reply):
    return (reply.error.code, reply.error.reason) if reply.has_error() else reply.content.object_id


def test_with_the_gradient_sum_held_fixed_no_message_depends_on_the_flows(tmp_path, monkeypatch):
    """So the noised sum is the only way out: two sites with different flows then say the very same."""
    first = Federation(tmp_path).add_site("a", epsilon_limit=8)
    shutil.copytree(first.path, tmp_path / "twin")
    asked = [Asked(first)]
    asked[0](HELLO, pack(Request(plan=plan(epsilon=3))))
    header, *lines = (tmp_path / "a.csv").read_text().splitlines(keepends=True)
    (tmp_path / "b.csv").write_text("".join([header, *(line for line in lines[700:] if "BENIGN" in line)]))
    twin = SiteFolder(tmp_path / "twin")
    twin.data = [tmp_path / "b.csv"]
    asked.append(Asked(twin))
    monkeypatch.setattr("fedids.privacy.dp_sgd.gradient_sum", lambda detector, _: detector.weights().double())
    monkeypatch.setattr(Stream, "gaussian", lambda _, count: torch.ones(count, dtype=torch.float64))
    kinds = [value for name, value in vars(messages).items() if name.isupper() and str(value).startswith("query.")]
    for each in (plan(epsilon=3), plan(("benign", "bot"), epsilon=3), plan(), plan(epsilon=1000)):
        for kind in (*kinds, EVALUATE):
            content = pack(Request(plan=each), State(start_of(each).weights))
            assert visible(asked[0](kind, content)) == visible(asked[1](kind, content))
        assert visible(asked[0].train(each)) == visible(asked[1].train(each))
    assert asked[0].train(plan(epsilon=3)).has_content()


def test_an_update_carries_the_noise_that_it_claims_and_is_charged_first(tmp_path):
    folder = Federation(tmp_path).add_site("a", epsilon_limit=1)
    asked, private = Asked(folder), plan(epsilon=1, local_steps=1)
    replies = [asked.train(private) for _ in range(2)]
    spending = read_body(replies[1], messages.Receipt).spending
    size = len(start_of(private).weights)
    first, second = (messages.read_state(reply, size, moments=True).moments[0] / 0.1 for reply in replies)
    noise = (first - second).std() / 2**0.5 * spending.sample_rate * folder.ledger.read().declared_flows
    assert float(noise) == pytest.approx(spending.noise_multiplier, rel=0.03)
    assert spending.steps == folder.ledger.read().entries[0].steps == 2


def test_a_site_declines_past_its_limit_in_any_run_and_nothing_resets_it(tmp_path):
    federation = Federation(tmp_path)
    folder, private = federation.add_site("a", epsilon_limit=2), plan(epsilon=2, rounds=2)
    graph_of_flows = private.model_copy(update={"blueprint": plan().blueprint})
    assert Asked(folder).train(graph_of_flows).error.code == Code.PRIVACY_REQUIRED
    assert Asked(folder).train(plan(epsilon=50, rounds=1)).error.code == Code.BUDGET_SPENT
    assert [Asked(folder).train(private, run=run).has_content() for run in "abc"] == [True, True, False]
    for limit in (None, 100):
        federation.edit_site("a", epsilon_limit=limit)
        with pytest.raises(UserError, match="fixes this site's limit"):
            SiteFolder(folder.path)
    (folder.path / "site.yaml").unlink()
    assert federation.add_site("a", epsilon_limit=2).ledger.read().used > 0.9


@pytest.mark.parametrize("sizes", [(1, 1), (3, 10**12), (1, 50, 10**9, 10**9), tuple(range(1, 21))], ids=len)
def test_masks_cancel_to_the_plain_sum_at_any_size_and_hide_each_part(sizes):
    torch.manual_seed(0)
    identity, keys = ec.generate_private_key(ec.SECP384R1()), [x25519.X25519PrivateKey.generate() for _ in sizes]
    roster = [Seat.signed(f"site-{n}", size, keys[n], identity) for n, size in enumerate(sizes)]
    start, weights = State(torch.randn(2000), torch.zeros(2, 2000)), shares(sizes)
    updates = [State(start.weights + torch.randn(2000), torch.rand(2, 2000) * 1e-9) for _ in sizes]
    masked = [
        mask(update, start, share=share, key=key, own=seat, roster=roster, occasion=b"")
        for update, share, key, seat in zip(updates, weights, keys, roster, strict=True)
    ]
    mean = unmask(sum(masked), start)
    assert (mean.weights - sum(w * u.weights for w, u in zip(weights, updates, strict=True))).abs().max() < 1e-5
    assert (mean.moments - sum(w * u.moments for w, u in zip(weights, updates, strict=True))).abs().max() < 1e-14
    assert np.unpackbits(masked[0].view(np.uint8)).reshape(-1, 64).mean(0) == pytest.approx(0.5, abs=0.04)
    assert unmask(sum(masked[1:]), start).weights.abs().median() > 100


def test_a_partner_that_copies_anothers_key_cancels_no_mask():
    identity, (a, b) = ec.generate_private_key(ec.SECP384R1()), [x25519.X25519PrivateKey.generate() for _ in range(2)]
    roster = [Seat.signed(name, 1, key, identity) for name, key in zip("abc", (a, b, a), strict=True)]
    nothing = State(torch.zeros(100))
    assert mask(nothing, nothing, share=1, key=b, own=roster[1], roster=roster, occasion=b"").all()


@pytest.fixture
def partners(tmp_path):
    federation = Federation(tmp_path)
    folders = [federation.add_site(name, min_partners=2) for name in "abc"]
    for folder in folders:
        for other in folders:
            if other is not folder:
                folder.trust(other.public_key)
    masked, asked = plan(secure_aggregation=True, local_steps=1, batch=96), [Asked(folder) for folder in folders]
    return folders, asked, masked, tuple(each.seat(masked) for each in asked)


def test_a_site_refuses_rosters_that_would_expose_it(partners):
    folders, (a, *_), masked, roster = partners
    impostor = Seat.signed("c", 1, x25519.X25519PrivateKey.generate(), ec.generate_private_key(ec.SECP384R1()))
    for seats, code in [
        (roster[:2], Code.TOO_FEW_PARTNERS),
        ((*roster[:2], roster[1]), Code.MALFORMED),
        (roster[1:], Code.MALFORMED),
        ((*roster[:2], impostor), Code.UNTRUSTED_PARTNER),
        ((*roster[:2], roster[2].model_copy(update={"flows": 1})), Code.UNTRUSTED_PARTNER),
    ]:
        assert a.train(masked, roster=seats).error.code == code
    assert a.train(masked, roster=roster, round=2, batch=8192).error.code == Code.BATCH_NOT_ALLOWED
    assert a.train(plan()).error.code == Code.MASKING_REQUIRED
    assert a(EVALUATE, pack(Request(plan=masked), State(start_of(masked).weights))).error.code == Code.COUNTS_NOT_SHARED
    assert list(a.train(masked, roster=roster).content["state"]) == ["masked"]
    assert a.train(masked, roster=roster).error.code == Code.ALREADY_ANSWERED
    restarted = Asked(folders[0])
    assert restarted.train(masked, roster=(restarted.seat(masked), *roster[1:])).error.code == Code.ALREADY_ANSWERED


def test_masks_cancel_only_if_all_were_told_the_same(partners):
    _, asked, masked, roster = partners
    start = start_of(masked)
    lies = [
        {},
        {"run": "f"},
        {"round": 99},
        {"roster": roster[::-1]},
        {"start": State(start.weights + 1e-3, start.moments)},
        {"plan": plan(secure_aggregation=True, local_steps=1, batch=96, learning_rate=1e-9)},
    ]
    for round, lie in enumerate(lies, 1):
        told = {"plan": masked, "roster": roster, "round": round}
        replies = [asked[0].train(**told | lie), *(each.train(**told) for each in asked[1:])]
        mean = unmask(sum(messages.read_masked(reply, masked_length(start)) for reply in replies), start)
        assert bool((mean.weights - start.weights).abs().median() > 100) == bool(lie)


@pytest.mark.parametrize("strategy", ["synced-adam", "fedadam"])
def test_a_masked_simulation_gives_the_plain_ones_model(strategy):
    small = {"synthetic_flows": 2000, "sites": 2, "rounds": 1, "strategy": strategy}
    plain, masked = (
        run_experiment(
            SimulationSettings(**small, secure_aggregation=on), Bars(), compare=False
        ).model.detector.weights()
        for on in (False, True)
    )
    assert (plain - masked).abs().quantile(0.99 if strategy == "fedadam" else 1.0) < 1e-5
