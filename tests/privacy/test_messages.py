"""What a real site's ClientApp gives a dishonest coordinator."""

from itertools import permutations

import numpy as np
import pytest
import torch
from cryptography.hazmat.primitives.asymmetric import ec, x25519

from deployment.federation import Federation
from fedids.base.progress import Bars
from fedids.federation import messages
from fedids.federation.messages import EVALUATE, Counts, ErrorCode, Request, pack, read_body
from fedids.federation.shares import shares
from fedids.flows.schemas import CIC
from fedids.privacy.masking import KeyShare, mask, masked_length, unmask
from fedids.privacy.randomness import Stream
from fedids.training.optimiser import State
from fedids_client.folder import SiteFolder
from fedids_sim.experiment import run_experiment
from fedids_sim.settings import SimulationSettings
from fedids_sim.synthetic import write_synthetic
from privacy.asking import Asked, plan, start_of

RANDOM_WORDS = 55
"""Changes that are read from random words are even over ±128, with a median size of 64."""


def visible(reply):
    return (reply.error.code, reply.error.reason) if reply.has_error() else reply.content.object_id


def test_with_the_gradient_sum_held_fixed_no_message_depends_on_the_flows(tmp_path, monkeypatch):
    """So the noised sum is the only way out: two sites with different flows then say the very same."""
    federation = Federation(tmp_path)
    first = federation.add_site("a", epsilon_limit=8)
    header, *lines = (tmp_path / "a.csv").read_text().splitlines(keepends=True)
    benign = "".join(line.rpartition(",")[0] + ",BENIGN\n" for line in lines[400:])
    (tmp_path / "b.csv").write_text(header + benign)
    asked = [Asked(first)]
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    asked.append(Asked(federation.add_site("b", epsilon_limit=8)))
    monkeypatch.setattr("fedids.privacy.dp_sgd.gradient_sum", lambda detector, *_: detector.weights().double())
    monkeypatch.setattr(Stream, "gaussian", lambda _, count: torch.ones(count, dtype=torch.float64))
    kinds = [value for name, value in vars(messages).items() if name.isupper() and str(value).startswith("query.")]
    for each in (plan(epsilon=3), plan(("benign", "bot"), epsilon=3), plan(), plan(epsilon=1000)):
        for kind in (*kinds, EVALUATE):
            content = pack(Request(plan=each), State(start_of(each).weights))
            assert visible(asked[0](kind, content)) == visible(asked[1](kind, content))
        assert visible(asked[0].train(each)) == visible(asked[1].train(each))
    assert asked[0].train(plan(epsilon=3)).has_content()


@pytest.mark.parametrize("limit", [1, None])
def test_in_a_private_run_every_site_adds_the_noise_that_it_claims_and_sends_no_count(tmp_path, limit):
    folder = Federation(tmp_path).add_site("a", epsilon_limit=limit)
    asked, private = Asked(folder), plan(epsilon=1, local_steps=1)
    replies = [asked.train(private) for _ in range(2)]
    spending = read_body(replies[1], messages.Receipt).spending
    first, second = (messages.read_update(reply, start_of(private)).moments[0] / 0.1 for reply in replies)
    noise = (first - second).std() / 2**0.5 * spending.sample_rate * asked.join_reply(private).size
    assert float(noise) == pytest.approx(spending.noise_multiplier, rel=0.03)
    assert (spending.steps, asked.join_reply(private).size) == (2, 1500)
    weights = State(start_of(private).weights)
    assert asked(EVALUATE, pack(Request(plan=private), weights)).error.code == ErrorCode.COUNTS_NOT_SHARED


@pytest.mark.parametrize("label", ["Bot", "Flood-7", "normal"])
def test_no_list_of_classes_shows_which_attacks_a_site_holds(tmp_path, label):
    federation = Federation(tmp_path)
    federation.add_site("a")
    header, *lines = (tmp_path / "a.csv").read_text().splitlines(keepends=True)
    (tmp_path / "b.csv").write_text(header + "".join(f"{line.rpartition(',')[0]},{label}\n" for line in lines))
    for name in "ab":
        asked, answers = Asked(federation.add_site(name) if name == "b" else SiteFolder(tmp_path / name)), set()
        for attack in (*CIC.classes[1:], "attack", "flood-7", "normal"):
            each = plan(("benign", attack), model="mlp", width=8)
            asked.site.counted = None
            counts = read_body(asked(EVALUATE, pack(Request(plan=each), State(start_of(each).weights))), Counts)
            answers.add((asked.join_reply(each), *map(sum, counts.confusion), asked.train(each).has_content()))
        assert len(answers) == 1


def test_a_site_counts_for_one_model_only(tmp_path):
    asked, each = Asked(Federation(tmp_path).add_site("a")), plan()
    weights = start_of(each).weights
    replies = [asked(EVALUATE, pack(Request(plan=each), State(w))) for w in (weights, weights, -weights)]
    assert [reply.has_content() for reply in replies] == [True, True, False]


def test_a_site_trains_on_what_its_files_held_when_it_started(tmp_path):
    folder = Federation(tmp_path).add_site("a")
    before, after = Asked(folder), Asked(folder)
    update = visible(before.train(plan(schema="basic")))
    (tmp_path / "a.csv").unlink()
    assert visible(after.train(plan(schema="basic"))) == update


@pytest.mark.parametrize("sizes", [(1, 1), (3, 10**12), (1, 50, 10**9, 10**9), tuple(range(1, 21))], ids=len)
@pytest.mark.parametrize("moments", [True, False])
def test_masks_cancel_to_the_plain_sum_at_any_size_and_hide_each_part(sizes, moments):
    torch.manual_seed(0)
    identity, keys = ec.generate_private_key(ec.SECP384R1()), [x25519.X25519PrivateKey.generate() for _ in sizes]
    roster = [KeyShare.signed(f"site-{n}", size, keys[n], identity) for n, size in enumerate(sizes)]
    start, weights = State(torch.randn(8001), torch.zeros(2, 8001) if moments else None), shares(sizes)
    updates = [
        State(start.weights + torch.randn(8001), torch.stack([torch.randn(8001) * 1e-3, torch.rand(8001) * 1e-9]))
        if moments
        else State(start.weights + torch.randn(8001))
        for _ in sizes
    ]
    masked = [
        mask(update, start, share=share, key=key, own=key_share, roster=roster, nonce=b"")
        for update, share, key, key_share in zip(updates, weights, keys, roster, strict=True)
    ]
    mean = unmask(sum(masked), start)
    assert (mean.weights - sum(w * u.weights for w, u in zip(weights, updates, strict=True))).abs().max() < 1e-5
    if moments:
        errors = (mean.moments - sum(w * u.moments for w, u in zip(weights, updates, strict=True))).abs().amax(1)
        assert errors[0] < len(sizes) * 2**-24 and errors[1] < 1e-14
    assert np.unpackbits(masked[0].view(np.uint8)).reshape(-1, 64).mean(0) == pytest.approx(0.5, abs=0.04)
    assert unmask(sum(masked[1:]), start).weights.abs().median() > RANDOM_WORDS


def test_a_partner_that_copies_anothers_key_cancels_no_mask():
    identity, (a, b) = ec.generate_private_key(ec.SECP384R1()), [x25519.X25519PrivateKey.generate() for _ in range(2)]
    roster = [KeyShare.signed(name, 1, key, identity) for name, key in zip("abc", (a, b, a), strict=True)]
    nothing = State(torch.zeros(100))
    assert mask(nothing, nothing, share=1, key=b, own=roster[1], roster=roster, nonce=b"").all()


def pinned(root, **min_partners):
    federation = Federation(root)
    folders = [federation.add_site(name, min_partners=least) for name, least in min_partners.items()]
    for folder, other in permutations(folders, 2):
        folder.trust(other.public_key)
    masked, asked = plan(secure_aggregation=True, local_steps=1, batch=96), [Asked(folder) for folder in folders]
    return folders, asked, masked


@pytest.fixture
def partners(tmp_path):
    folders, asked, masked = pinned(tmp_path, a=2, b=2, c=2, d=2, e=2)
    return folders, asked, masked, tuple(each.key_share(masked) for each in asked)


def test_a_site_refuses_rosters_that_would_expose_it(partners):
    folders, (a, *_), masked, roster = partners
    impostor = KeyShare.signed(
        "e", 1, x25519.X25519PrivateKey.generate(), ec.generate_private_key(ec.SECP384R1()), guarded=True
    )
    for key_shares, code in [
        (roster[:3], ErrorCode.TOO_FEW_PARTNERS),
        (roster[:4], ErrorCode.ROSTER_CHANGED),
        ((*roster, roster[1]), ErrorCode.MALFORMED),
        (roster[1:], ErrorCode.MALFORMED),
        ((*roster[:4], impostor), ErrorCode.UNTRUSTED_PARTNER),
        ((*roster[:4], roster[4].model_copy(update={"flows": 1})), ErrorCode.UNTRUSTED_PARTNER),
    ]:
        assert a.train(masked, roster=key_shares).error.code == code
    assert a.train(masked, roster=roster, round=2, batch=8192).error.code == ErrorCode.BATCH_NOT_ALLOWED
    assert a.train(plan()).error.code == ErrorCode.MASKING_REQUIRED
    assert (
        a(EVALUATE, pack(Request(plan=masked), State(start_of(masked).weights))).error.code
        == ErrorCode.COUNTS_NOT_SHARED
    )
    assert list(a.train(masked, roster=roster).content["state"]) == ["masked"]
    assert a.train(masked, roster=roster).error.code == ErrorCode.ALREADY_ANSWERED
    restarted = Asked(folders[0])
    assert (
        restarted.train(masked, roster=(restarted.key_share(masked), *roster[1:])).error.code
        == ErrorCode.ALREADY_ANSWERED
    )


def test_without_noise_all_sites_weigh_the_same_whatever_sizes_they_have_signed(tmp_path):
    for name, flows in zip("abcd", (200, 500, 1100, 2300), strict=True):
        with (tmp_path / f"{name}.csv").open("wb") as file:
            write_synthetic(file, flows, seed=flows)
    _, asked, masked = pinned(tmp_path, a=3, b=3, c=3, d=3)
    roster = (
        asked[0].key_share(plan(secure_aggregation=True, epsilon=3)),
        *(each.key_share(masked) for each in asked[1:]),
    )
    start = start_of(masked)
    total = sum(messages.read_masked(each.train(masked, roster=roster), masked_length(start)) for each in asked)
    quarters = (unmask(total, start).weights - start.weights)[-13:] / (masked.training.learning_rate / 10) * 4
    assert quarters.abs().max() > 1 and (quarters - quarters.round()).abs().max() < 0.05


def test_a_trace_of_noise_does_not_buy_a_smaller_roster(partners):
    _, asked, _, _ = partners
    faint = plan(secure_aggregation=True, local_steps=1, batch=96, epsilon=1000)
    assert (
        asked[0].train(faint, roster=tuple(each.key_share(faint) for each in asked[:4])).error.code
        == ErrorCode.ROSTER_CHANGED
    )


@pytest.mark.parametrize("least", [0, 1, 2])
def test_without_noise_a_site_needs_three_partners_whatever_it_asked_for(tmp_path, least):
    _, (a, *_), masked = pinned(tmp_path, a=least, b=least, c=least)
    assert a.hello(masked).error.code == ErrorCode.TOO_FEW_PARTNERS


def test_a_partner_that_would_answer_unmasked_does_not_count(tmp_path):
    _, asked, masked = pinned(tmp_path, a=3, b=3, c=3, d=0)
    roster = tuple(each.key_share(masked) for each in asked)
    assert asked[0].train(masked, roster=roster).error.code == ErrorCode.TOO_FEW_PARTNERS
    forged = (*roster[:3], roster[3].model_copy(update={"guarded": True}))
    assert asked[0].train(masked, roster=forged).error.code == ErrorCode.UNTRUSTED_PARTNER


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
        assert bool((mean.weights - start.weights).abs().median() > RANDOM_WORDS) == bool(lie)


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
