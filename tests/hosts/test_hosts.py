"""Host graphs, and ranking hosts that training never met."""

import csv
import io
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from pandas import read_csv

import sensor_log
from attack_graphs.networks import burst, write_flows
from command import fedids
from command import run as in_process
from fedids import read as read_frame
from fedids.base.errors import UserError
from fedids.flows.options import ReadOptions
from fedids.flows.times import Clock
from fedids.reports import host_ranking
from fedids.tasks.hosts.periods import host_graph, sliding_periods
from fedids.tasks.hosts.ranker import load_ranker
from fedids.tasks.hosts.ranking import rank_hosts, worst_periods
from fedids.tasks.nodes import sorting
from fedids.tasks.nodes import traffic as reading
from fedids.tasks.nodes.traffic import TrafficReader
from fedids_sim.hosts import report
from fedids_sim.hosts.dataset import divide, thin
from fedids_sim.hosts.results import HostResults
from fedids_sim.hosts.traffic import read_traffic
from fedids_sim.synthetic import synthetic_flows
from run_files import accuracy_of, typed_results


@pytest.fixture(scope="module")
def flows():
    return synthetic_flows(8000, ReadOptions())


def office(path, flows, rows, attacks):
    """Forty hosts talk at random for a second for each ten flows. `attacks` are bursts of flows."""
    random = np.random.default_rng(0)
    benign = flows.values[flows.labels == 0][rows]
    staged = [(n / 10, *(f"10.0.0.{m}" for m in random.choice(40, 2, replace=False)), v) for n, v in enumerate(benign)]
    return write_flows(path, staged + attacks, ["BENIGN"] * len(staged) + ["DDoS"] * len(attacks))


def read(path):
    return read_traffic([path], ReadOptions(assume_benign=True), Clock("UTC"))


def rank(ranker, *paths, top):
    return list(rank_hosts(ranker, TrafficReader(paths, ranker.reading(ReadOptions()), Clock("UTC")), top))


def suspects(rankings):
    return [each for ranking in rankings for each in ranking.suspects]


def periods_of(rankings):
    return sum((ranking.periods for ranking in rankings), Counter())


@pytest.fixture(scope="module")
def run(flows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    attack = flows.values[flows.labels == flows.classes.index("ddos")]
    bursts = [burst(attack[12 * n :][:12], f"203.0.113.{n}", f"10.0.0.{n}", 10 * n, 0.1) for n in range(40)]
    train = office(folder / "train.csv", flows, slice(4000), [flow for each in bursts for flow in each])
    fedids("hosts", "train", train, "--period", 4, "--rounds", 25, "--out", folder)
    office(folder / "new.csv", flows, slice(4000, 4300), burst(attack[-5:], "=cmd|x", "10.0.0.7", 13, 0.1))
    return folder


def test_training_beats_flow_count(run):
    results = json.loads((run / "results.json").read_text())
    assert results["runs"]["centralised"]["first"] > 0.7 > 0.3 > results["runs"]["flow count"]["first"]
    assert (
        results["data"]["attackers"] == 40
        and report.answer(results).replace("'", "&#39;") in (run / "report.html").read_text()
    )


def test_training_writes_its_tables_and_each_hosts_predictions(run):
    runs, predictions = typed_results(run, HostResults)["runs"], read_csv(run / "predictions.csv")
    assert accuracy_of(predictions) == runs["centralised"]["accuracy"]
    assert (predictions.query("host.str.startswith('203.')")["label"] == "attack").all()
    assert list(read_csv(run / "metrics.csv")["first"]) == [each["first"] for each in runs.values()]
    assert (run / "roc.svg").exists()


def test_rank_puts_a_new_attacker_or_its_victim_first_with_evidence(run):
    printed = fedids("hosts", "rank", run / "model.safetensors", run / "new.csv", "--format", "csv", "--top", 2).stdout
    lines = [line for line in csv.DictReader(io.StringIO(printed)) if line["start"].endswith("09:00:12+00:00")]
    assert {line["host"] for line in lines} == {"'=cmd|x", "10.0.0.7"}
    assert all(int(row) > 300 for line in lines for row in line["rows"].split()) and lines[0]["rows"]


def test_renaming_every_address_changes_no_score(run, tmp_path):
    header, *rows = csv.reader((run / "new.csv").open())
    old = sorted({address for row in rows for address in row[:2]})
    names = {
        name: f"2001:db8::{n + 1:x}"
        for name, n in zip(old, np.random.default_rng(1).permutation(len(old)), strict=True)
    }
    with (tmp_path / "renamed.csv").open("w") as file:
        csv.writer(file).writerows([header, *([names[row[0]], names[row[1]], *row[2:]] for row in rows)])
    detector = load_ranker(run / "model.safetensors")
    ranking, renamed = (rank(detector, path, top=100) for path in (run / "new.csv", tmp_path / "renamed.csv"))
    before, after = suspects(ranking), suspects(renamed)
    assert [
        replace(each, host=names[each.host], peers=[names[peer] for peer in each.peers]) for each in before
    ] == after
    assert len({each.score for each in before}) > 100
    assert host_ranking.suspects_table(worst_periods(ranking)).rows[0][0] in ("=cmd|x", "10.0.0.7")


def test_suspicious_periods_are_counted_whatever_the_number_of_hosts_listed(run):
    detector, path = load_ranker(run / "model.safetensors"), run / "train.csv"
    everyone = suspects(rank(detector, path, top=1000))
    expected = Counter(each.host for each in everyone if each.score >= 0.5)
    listed = {each.host: periods for each, periods in worst_periods(rank(detector, path, top=1))}
    assert listed == {host: expected[host] for host in listed}
    assert sum(listed.values()) > sum(each.rank == 1 and each.score >= 0.5 for each in everyone)


def test_the_ranking_is_the_same_in_small_batches_and_from_files_in_any_order(run, tmp_path, monkeypatch):
    ranker = load_ranker(run / "model.safetensors")
    header, *rows = (run / "new.csv").read_text().splitlines(keepends=True)
    rows = list({row.split(",")[2]: row for row in rows}.values())  # flows of one instant keep the input's order
    parts = np.array_split(np.random.default_rng(0).permutation(len(rows)), 3)
    for name, part in {"whole": range(len(rows)), **dict(zip("abc", parts, strict=True))}.items():
        (tmp_path / name).write_text("".join([header, *(rows[n] for n in part)]))
    (whole, _) = expected = rank(ranker, tmp_path / "whole", top=100)
    monkeypatch.setattr(sorting, "_FLOWS_A_BATCH", 30)
    monkeypatch.setattr(reading, "_FLOWS_A_CHUNK", 70)
    rankings = rank(ranker, *(tmp_path / name for name in "abc"), top=100)
    assert len(rankings) > 5 and periods_of(rankings) == periods_of(expected) and whole.periods
    before, after = ({(each.start, each.host): each for each in suspects(found)} for found in (expected, rankings))
    assert len(suspects(rankings)) == len(before)
    places = np.concatenate(parts) + 1
    for key, each in before.items():
        assert after[key].score == pytest.approx(each.score, abs=1e-5)
        assert replace(after[key], score=each.score, rank=each.rank, rows=each.rows) == each
        assert sorted(places[np.array(after[key].rows, int) - 1]) == sorted(each.rows)


def test_a_piped_log_has_each_flow_in_the_periods_of_its_start_however_late_it_is_written():
    random = np.random.default_rng(0)
    lasting = sensor_log.flow(random, 400, "10.0.0.200", "151.0.0.9", 22, seconds=4 * 3600)
    log = sensor_log.HEADER + b"".join(sensor_log.lines_of([*sensor_log.office(), lasting]))
    printed = fedids("hosts", "rank", "starter", "-", "--format", "csv", "--top", 1000, input=log.decode()).stdout
    lines = read_csv(io.StringIO(printed))
    assert lines.start.is_monotonic_increasing and lines.flows.sum() == 4 * (len(sensor_log.office()) + 1)
    assert [start[11:19] for start in lines.start[lines.host == "10.0.0.200"]] == ["08:02:30", "08:05:00"]


def test_an_edge_weighs_the_sigmoid_of_its_last_flow(flows, tmp_path):
    staged = [(when, *ends, flows.values[0]) for when, ends in ((0, "ab"), (5, "ba"), (0, "cb"), (9, "cc"))]
    traffic = read(write_flows(tmp_path / "flows.csv", staged))
    periods = list(sliding_periods(traffic, 10))
    assert [len(period.flows) for period in periods] == [2, 4, 2]
    hosts, graph = host_graph(traffic, periods[1])
    weights = {
        "".join(traffic.addresses[at] for at in hosts[edge]): w
        for edge, w in zip(graph.edges.T, graph.weights, strict=True)
    }
    assert weights == pytest.approx({"ab": 0.5, "ba": 0.5, "bc": 1 / (1 + np.e**2), "cb": 1 / (1 + np.e**2)})


def test_parts_share_no_flow_and_thinning_keeps_the_benign(run):
    traffic, random = read(run / "train.csv"), np.random.default_rng(0)
    parts = divide(traffic, 4, random)
    rows = [set(np.concatenate([period.flows for period in part])) for part in parts]
    assert sum(map(len, rows)) == len(set().union(*rows)) == len(traffic.times)
    for period in parts[2]:
        before, after = (traffic.flows.labels[each.flows] != 0 for each in (period, thin(traffic, period, 2, random)))
        assert (~after).sum() == (~before).sum() and after.sum() == min(before.sum(), 2)
    with pytest.raises(UserError, match="a shorter --period"):
        divide(traffic, 300, random)


@pytest.mark.parametrize(("column", "said"), [(0, "flow 1 has no source address"), (2, "flow 1 has no time")])
def test_a_flow_without_an_address_or_a_time_is_named(run, tmp_path, column, said):
    header, row, *_ = csv.reader((run / "new.csv").open())
    row[column] = ""
    (tmp_path / "flows.csv").write_text(f"{','.join(header)}\n{','.join(row)}\n")
    with pytest.raises(UserError, match=said):
        rank(load_ranker(run / "model.safetensors"), tmp_path / "flows.csv", top=1)


def test_a_scan_that_a_host_model_has_not_learned_is_found_across_its_flows(tmp_path):
    """Its attacks are all large uploads, so no single probe looks like one."""
    random, busy = np.random.default_rng(0), sensor_log.HOSTS[:4]
    normal = [each for host in busy for each in sensor_log.browsing(random, host)]
    failures = [
        sensor_log.flow(random, 9 * n, busy[n % 4], f"151.0.{n % 9}.9", 443, answered=False) for n in range(1600)
    ]
    uploads = [sensor_log.flow(random, 400 * n, "10.0.0.99", "185.7.7.7", 443, sent=10**7) for n in range(36)]
    frame = read_frame(
        sensor_log.write_log(tmp_path / "train.log", normal + failures + uploads), schema="basic"
    ).to_pandas()
    frame.assign(label=np.where(frame.src_ip == "10.0.0.99", "attack", "benign")).to_csv(
        tmp_path / "train.csv", index=False
    )
    in_process("hosts", "train", tmp_path / "train.csv", "--rounds", 15, "--out", tmp_path)
    ranker = load_ranker(tmp_path / "model.safetensors")
    log = sensor_log.write_log(tmp_path / "conn.log", normal + sensor_log.scan(random, "10.0.0.66", "10.0.0.5"))
    assert not periods_of(rank(replace(ranker, behaviour=None), log, top=5))["10.0.0.66"]
    first, periods = worst_periods(rank(ranker, log, top=5))[0]
    assert (first.host, periods) == ("10.0.0.66", 2) and first.sent > 300
