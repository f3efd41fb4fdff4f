"""One flow, or one source's day, moves the clipped sum by at most the clipping norm: the fact that ε rests on."""

import io
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from scipy import stats

from fedids.base import kernels
from fedids.base.devices import choose_device
from fedids.base.progress import Bars
from fedids.federation.messages import Plan
from fedids.flows.behaviour.events import addresses_of, days_of
from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.options import ReadOptions
from fedids.flows.schemas import CIC, SCHEMAS
from fedids.models import MODELS
from fedids.models.architecture import Architecture
from fedids.models.detector import Detector, ModelSpec
from fedids.privacy.accounting import MAX_STEPS, Budget
from fedids.privacy.clipping import clipped_sum
from fedids.privacy.dp_sgd import CLIPPING_NORM, PADDING, draw_batch, draw_flows, gradient_sum, keeps_flows_apart
from fedids.privacy.randomness import Stream
from fedids.privacy.units import SourceDays
from fedids.tasks.behaviour import DOUBT, doubting_loss
from fedids.tasks.flows import FlowTask
from fedids.training.settings import RunSettings, Training
from fedids_client.local_flows import LocalFlows
from fedids_client.site import Site
from fedids_server.start import reading_for
from fedids_sim.dataset import load_dataset
from fedids_sim.settings import SimulationSettings
from fedids_sim.synthetic import synthetic_flows, write_synthetic
from privacy.logs import FIRST_DAY, host_day, network, unlabelled, write_log

PRIVATE_MODELS = [name for name, model in MODELS.items() if model.private]
FLOWS = synthetic_flows(600, ReadOptions())


def private_detector(model, schema="cic", classes=CIC.classes, **sizes):
    choose_device("cpu")
    architecture = RunSettings(model=model, schema=schema, epsilon=1, **sizes).part(Architecture)
    return Detector(ModelSpec.of(SCHEMAS[schema], classes, architecture, ReadOptions()))


def sum_of(detector, flows):
    return gradient_sum(detector, flows, np.arange(len(flows)))


@pytest.mark.parametrize("norm", [0.1, 12, 1e6])
@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_the_fast_sum_equals_a_plain_loop(model, norm):
    detector, flows = private_detector(model), synthetic_flows(24, ReadOptions())
    x, labels = detector.encoder(torch.from_numpy(flows.values)), torch.from_numpy(flows.labels).long()
    expected = 0
    for row in range(len(flows)):
        loss = torch.nn.functional.cross_entropy(detector.network(x[[row]], None), labels[[row]])
        gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(detector.parameters()))])
        expected = expected + gradient * min(1, norm / gradient.norm())
    fast = clipped_sum(detector.network, x, labels, norm=norm, real=torch.ones(len(flows), dtype=torch.bool))
    assert (fast - expected).norm() < 2e-3 * expected.norm()


def at_a_real_site(path):
    return [LocalFlows([path], ReadOptions()).split("cic", CIC.classes, b"key", 0.15)[0]]


def in_a_simulation(path):
    dataset = load_dataset(SimulationSettings(data=path), ReadOptions(), Bars())
    return dataset.divide("dirichlet:2", 2, seed=0, private=True).sites.values()


@pytest.mark.parametrize("partitions", [at_a_real_site, in_a_simulation])
@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_from_the_file_onward_one_flow_moves_the_sum_by_at_most_the_norm(tmp_path, model, partitions):
    detector, text = private_detector(model), io.BytesIO()
    write_synthetic(text, 150, seed=0)
    header, *lines = text.getvalue().splitlines(keepends=True)

    def sums(rows):
        (tmp_path / "flows.csv").write_bytes(b"".join([header, *rows]))
        return torch.cat([sum_of(detector, flows) for flows in partitions(tmp_path / "flows.csv")])

    relabelled = lines[9].rpartition(b",")[0] + b",Heartbleed\n"
    extreme = b",".join([*lines[0].split(b",")[:6], *[b"3e38", b"Infinity", b"-1", b"NaN"] * 19, b"Bot\n"])
    added = [[line, *lines] for line in (lines[40], relabelled, extreme)]
    neighbours, whole = [lines[:n] + lines[n + 1 :] for n in range(0, 150, 25)] + added, sums(lines)
    moves = [float((sums(rows) - whole).norm()) for rows in neighbours]
    assert 0.9 * CLIPPING_NORM < max(moves) <= CLIPPING_NORM * (1 + 1e-4)


def magnify_rounding(detector, generator):
    last = detector.network.classify.weight.data
    last[:] = torch.randn(last.shape[1], generator=generator) * 1e7
    last[1::2] = last[1::2].nextafter(torch.tensor(torch.inf))


def spread_over_all_sizes(detector, generator):
    spread = float(torch.rand((), generator=generator)) ** 2 * 37
    for parameter in detector.parameters():
        scale = 10 ** (spread * (2 * torch.rand((), generator=generator) - 1))
        parameter.data = torch.randn(parameter.shape, generator=generator) * scale


def cancel_in_every_layer(detector, generator):
    """Huge weights in pairs of opposite sign, which leave little but rounding."""
    for parameter in detector.parameters():
        if parameter.dim() == 2 and (pairs := parameter.shape[1] // 2):
            parameter.data *= 10 ** (6 * torch.rand((), generator=generator))
            parameter.data[:, pairs : 2 * pairs] = -parameter.data[:, :pairs]


@pytest.mark.parametrize("hostility", [magnify_rounding, spread_over_all_sizes, cancel_in_every_layer])
@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_a_flow_in_the_place_of_padding_moves_the_sum_by_at_most_the_norm_at_any_weights(model, hostility):
    random, generator, moves = np.random.default_rng(0), torch.Generator().manual_seed(0), []
    for width in (8, 12, 16, 20, 28, 36, 64, 100):
        schema, classes = SCHEMAS[random.choice(["cic", "basic"])], random.choice([2, 3, 5, 13, 17, 200])
        names = ("benign", *(f"attack-{n}" for n in range(1, classes)))
        detector = private_detector(model, schema.name, names, width=width, layers=int(random.integers(1, 3)))
        hostility(detector, generator)
        values = FLOWS.values[:, : len(schema.features)].copy()
        values[0], values[1] = random.choice([3e38, -3e38, 1e-40, np.nan, 0], (2, values.shape[1]))
        flows = replace(FLOWS, values=values, labels=random.integers(classes, size=len(FLOWS)).astype(np.int16))
        batch = draw_batch(Stream(random.bytes(32)), 520, 1, 530) if width == 12 else random.permutation(77) - 10
        whole = gradient_sum(detector, flows, batch := batch.clip(min=PADDING))
        for flow in (0, 1, 2, 3):
            moves.append(float((whole - gradient_sum(detector, flows, np.where(batch == flow, PADDING, batch))).norm()))
    assert 0.5 * CLIPPING_NORM < np.max(moves) <= CLIPPING_NORM


NEWCOMER, NEWCOMERS_DAY = "10.0.0.2", 2
"""It is seen on the days before too."""


def site_of_logs(paths, assume_benign=False):
    flows = LocalFlows(paths, ReadOptions(assume_benign=assume_benign))
    return dict(
        zip(("site", "held out"), flows.split("behaviour", BEHAVIOUR.classes, b"0", 0.15, daily=True), strict=True)
    )


def simulation_of_logs(paths, split):
    settings = SimulationSettings(data=paths, epsilon=1, split=split)
    division = load_dataset(settings, reading_for(settings, None), Bars()).divide(split, 2, seed=0, private=True)
    return division.sites | {"validation": division.validation, "test": division.test}


def file_of(flow):
    return (flow["id.orig_p"] if flow["id.orig_h"] == NEWCOMER else int(flow["id.orig_h"][-1])) % 2


def with_and_without_a_day(folder, parts_of, labelled=True):
    """The added day runs through both files, has attacks and benign flows, and shares its targets with other hosts."""
    others = network(days=(0, 1, 3)) + network(days=(2,), subnet=1)
    added = [*host_day(NEWCOMER, NEWCOMERS_DAY), *host_day(NEWCOMER, NEWCOMERS_DAY, label="scan", flows=500)]
    for flows in (others + added, others):
        flows = flows if labelled else unlabelled(flows)
        halves = ([flow for flow in flows if file_of(flow) == half] for half in (0, 1))
        yield parts_of([write_log(folder / f"{n}.log", half) for n, half in enumerate(halves)])


def is_added(flows):
    (source,), _ = addresses_of(pa.array([NEWCOMER]))
    return (flows.events["source"] == source) & (days_of(flows.events) == FIRST_DAY + NEWCOMERS_DAY)


@pytest.mark.parametrize(
    "where",
    ["site", "unlabelled site", "iid", "dirichlet:2", "by-attack", "by-file", "by-network", "by-column:label"],
)
def test_from_the_log_onward_one_source_day_changes_no_others_values_hold_out_or_site(tmp_path, where):
    labelled = where != "unlabelled site"
    parts_of = (
        partial(site_of_logs, assume_benign=not labelled)
        if "site" in where
        else partial(simulation_of_logs, split=where)
    )
    more, fewer = with_and_without_a_day(tmp_path, parts_of, labelled)
    assert sum(is_added(flows).any() for flows in more.values()) == (2 if where == "by-network" else 1)
    assert more.keys() == fewer.keys()
    for name, flows in more.items():
        others = flows.take(np.flatnonzero(~is_added(flows)))
        assert others.values.tobytes() == fewer[name].values.tobytes()
        assert np.array_equal(others.labels, fewer[name].labels)


@pytest.mark.parametrize("model", ["gat", "cnn-bilstm", "mlp"])
def test_from_the_log_onward_one_source_day_moves_the_sum_by_at_most_the_norm_at_any_weights(tmp_path, model):
    more, fewer = (parts["site"] for parts in with_and_without_a_day(tmp_path, site_of_logs))
    days, generator, moves = (SourceDays(more), SourceDays(fewer)), torch.Generator().manual_seed(0), []
    (added,) = set(days[0].owners[is_added(more)])
    for n, hostility in enumerate([None, magnify_rounding, spread_over_all_sizes, cancel_in_every_layer] * 2):
        detector = private_detector(model, "behaviour", BEHAVIOUR.classes, width=(12, 20)[n // 4])
        if hostility:
            hostility(detector, generator)
        batch = draw_batch(Stream(bytes([n]) * 32), len(days[0]), 1, len(days[0]) + 5)
        without = np.where(batch == added, PADDING, batch - (batch > added))
        sums = [
            gradient_sum(detector, flows, draw_flows(Stream(bytes(32)), each, places), DOUBT)
            for flows, each, places in zip((more, fewer), days, (batch, without), strict=True)
        ]
        moves.append(float(torch.dist(*sums)))
    assert 0.5 * CLIPPING_NORM < np.max(moves) <= CLIPPING_NORM


@pytest.mark.parametrize("model", ["gat", "cnn-bilstm", "mlp"])
def test_in_behaviour_the_unclipped_sum_is_the_gradient_of_the_usual_loss(tmp_path, model):
    flows = site_of_logs([write_log(tmp_path / "conn.log", network(hosts=2))])["site"]
    detector = private_detector(model, "behaviour", BEHAVIOUR.classes)
    x, labels = detector.encoder(torch.from_numpy(flows.values)), torch.from_numpy(flows.labels).long()
    parts = torch.autograd.grad(len(flows) * doubting_loss(detector, (x, None, labels)), list(detector.parameters()))
    expected, real = torch.cat([part.flatten() for part in parts]), torch.ones(len(flows), dtype=torch.bool)
    fast = clipped_sum(detector.network, x, labels, norm=1e6, real=real, doubt=DOUBT)
    assert (fast - expected).norm() < 2e-3 * expected.norm()


def test_a_machine_on_which_rows_change_each_other_is_found_out(monkeypatch):
    specs = [private_detector(model).spec for model in PRIVATE_MODELS]
    assert all(map(keeps_flows_apart, specs))
    monkeypatch.setattr("fedids.features.encoding.sin", lambda x: torch.sin(x) * (1 + 1e-7 * (x.max() > 1000)))
    assert not any(map(keeps_flows_apart, specs))


def test_a_private_step_takes_no_kernel_that_is_meant_for_inference(monkeypatch):
    """Nobody has shown that those keep rows apart."""
    applies, taken = kernels._applies, []
    monkeypatch.setattr(kernels, "_HAS_AVX512", True)
    monkeypatch.setattr(kernels, "_applies", lambda x: taken.append(applies(x)))
    assert all(keeps_flows_apart(private_detector("gat", schema).spec) for schema in ("cic", "behaviour"))
    sum_of(private_detector("gat"), FLOWS)
    assert taken and not any(taken)


def test_a_flows_row_is_random_and_tells_nothing_of_the_other_flows():
    stream = Stream(bytes(32))
    for flows in (2, 6):
        batches = np.array([draw_batch(stream, flows, 1, 6) for _ in range(3000)])
        pairs = (batches == 0).argmax(1) * 6 + (batches == 1).argmax(1)
        assert stats.chisquare(np.unique(pairs, return_counts=True)[1]).pvalue > 0.01 and len(set(pairs)) == 30


@pytest.mark.parametrize(("rate", "flows"), [(1e-6, 100), (0.05, 100), (0.05, 20_000), (0.003, 3_000_000), (0.9, 5000)])
@pytest.mark.parametrize("epsilon", [0.05, 3, 100])
def test_samples_that_outgrow_their_batch_cost_a_millionth_of_delta(epsilon, rate, flows):
    capacity = Budget.of(epsilon, 1e-6).capacity(sample_rate=rate, flows=flows)
    chance = stats.binom.sf(capacity - 1, flows - 1, rate)  # that the others leave no row for one more flow
    assert MAX_STEPS * (1 + np.exp(epsilon)) * chance <= 1e-12


def test_an_empty_sample_gives_zeros():
    assert not gradient_sum(private_detector("gat"), FLOWS.take([]), np.full(40, PADDING)).any()


def test_a_private_site_computes_on_the_cpu_whatever_its_device():
    spec, site = private_detector("mlp").spec, Site("a", FlowTask(FLOWS), torch.device("meta"))
    assert site.trainer(Plan(spec=spec, training=Training(epsilon=3))).weights.device.type == "cpu"
    with pytest.raises(ValueError, match="only on the CPU"):
        sum_of(private_detector("mlp").to("meta"), FLOWS)


def test_the_audit_does_not_refute_the_claim():
    audit = Path(__file__).parents[2] / "benchmarks/privacy_audit.py"
    done = subprocess.run([sys.executable, audit, "0.5"], capture_output=True, text=True)
    assert done.returncode == 0 and "of 400 guesses right" in done.stdout, done.stdout + done.stderr
