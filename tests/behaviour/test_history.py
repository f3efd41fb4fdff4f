"""What a flow's history holds, and what it never does."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import fedids
from behaviour.traffic import as_zeek, beacon, browsing, flows, saved, scan, together, values_of
from command import run
from fedids.flows.arrays import from_strings
from fedids.flows.behaviour.events import EVENT, MULTICAST, PRIVATE, PUBLIC, addresses_of
from fedids.flows.behaviour.history import History
from fedids.flows.behaviour.schema import COLUMNS
from fedids.flows.behaviour.table import BUCKETS, WAYS

MIXED = together(browsing(), beacon(), scan(start=300, source="10.0.0.6"))


def test_the_features_of_a_scan_and_a_beacon_are_what_they_are_called(tmp_path):
    def last(frame):
        return dict(zip(COLUMNS, values_of(saved(tmp_path, frame))[-1], strict=True))

    scanning, beaconing = last(scan(200)), last(beacon(30, jitter=0))
    expected = {"target_new_channels_hour": 200, "source_failed_minute": 1, "source_age": 1.99, "channel_flows_day": 1}
    expected |= {"neighbour1_gap": 0.01, "neighbour1_same_target": 1, "neighbour1_same_port": 0, "failed": 1}
    assert {name: scanning[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    expected = {"channel_visits": 30, "channel_period": 60, "channel_period_spread": 0, "channel_usual_idle": 59.9}
    expected |= {"channel_flows_minute": 1 / (1 - np.exp(-1)), "fwd_payload_bytes": 400, "source_failed_day": 0}
    expected |= {"neighbour1_gap": 60, "neighbour4_gap": 240, "neighbour5_exists": 0, "channel_size_change": 0}
    assert {name: beaconing[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-5)


def test_it_looks_only_backwards_and_only_at_the_same_source(tmp_path):
    whole = values_of(saved(tmp_path, MIXED))
    assert np.array_equal(values_of(saved(tmp_path, MIXED[:300])), whole[:300])
    own = (MIXED["source"] == "10.0.0.5").to_numpy()
    assert np.array_equal(values_of(saved(tmp_path, MIXED[own])), whole[own])


def test_no_address_is_a_feature(tmp_path):
    moved = MIXED.replace({r"^10\.0\.0\.": "192.168.7.", r"^198\.51\.": "93.184."}, regex=True)
    assert np.array_equal(values_of(saved(tmp_path, moved)), values_of(saved(tmp_path, MIXED)))


@pytest.mark.parametrize("seed", range(4))
def test_rotated_files_give_what_one_file_does_in_training_too(tmp_path, seed):
    cuts = [0, *np.sort(np.random.default_rng(seed).choice(np.arange(1, len(MIXED)), 4, replace=False)), len(MIXED)]
    paths = saved(tmp_path, *(MIXED[start:end] for start, end in pairwise(cuts)))
    whole = values_of(saved(tmp_path, MIXED))
    assert np.array_equal(values_of(paths), whole)
    assert np.array_equal(fedids.read(paths).to_pandas()["source_flows_hour"], whole[:, COLUMNS["source_flows_hour"]])


@pytest.mark.parametrize("shift", [0, -500, -86_400, 30 * 86_400])
def test_history_does_not_run_into_another_capture(tmp_path, shift):
    other = MIXED.assign(ts=MIXED["ts"] + shift)
    alone = values_of(saved(tmp_path, other))
    assert np.array_equal(values_of(saved(tmp_path, MIXED, other))[len(MIXED) :], alone)
    if abs(shift) > 7200:  # so far apart, they can be told even in one file or pipe
        assert np.array_equal(values_of(saved(tmp_path, pd.concat([MIXED, other])))[len(MIXED) :], alone)


def test_a_long_flow_that_is_written_late_hides_no_period(tmp_path):
    frame = together(beacon(400, jitter=0), flows([5], duration=20_000))
    assert values_of(saved(tmp_path, frame), "channel_period")[-60:] == pytest.approx(60, rel=1e-3)


@pytest.mark.parametrize("order", [slice(None, None, -1), np.random.default_rng(0).permutation(100)])
def test_a_file_that_is_shuffled_or_has_the_newest_first_gives_the_same_values(tmp_path, order):
    frame = beacon(100)
    assert np.array_equal(values_of(saved(tmp_path, frame.iloc[order])), values_of(saved(tmp_path, frame))[order])


def test_a_daily_history_begins_again_at_midnight(tmp_path):
    visits = values_of(saved(tmp_path, beacon(20, 3600, jitter=0)), "channel_visits", daily_history=True)
    assert visits.tolist() == [*range(1, 12), *range(1, 10)]


@pytest.mark.parametrize("flooded", ["source", "target"])
def test_a_flood_of_new_addresses_pushes_out_no_slow_beacon(flooded):
    """Between two check-ins come more new tracks than the table holds."""
    history, check_in, flood = History(), np.zeros(1, EVENT), np.zeros(BUCKETS * WAYS // 2 + 1000, EVENT)
    check_in[["source", "target", "port", "fwd_packets", "bwd_packets", "fwd_bytes"]] = 1, 2, 443, 6, 5, 400
    flood[["source", "target", "port", "fwd_packets"]] = 1, 3, 23, 1
    for visit in range(3):
        check_in["start"] = 3600 * visit
        assert history.add(check_in)[0, COLUMNS["channel_visits"]] == visit + 1
        flood["start"] = np.linspace(3600 * visit, 3600 * visit + 3599, len(flood))
        flood[flooded] = np.arange(len(flood)) + 10**7 * (visit + 1)
        if visit < 2:
            history.advance(flood, np.zeros(len(flood), bool), np.full(len(flood), -1))
    assert history.table.state["tracks"] > 0.99 * BUCKETS * WAYS


def test_ignored_flows_are_context_and_repeats_are_kept(tmp_path):
    frame = flows([0, 0, 0, 0]).assign(label=["ignore", "ignore", "c2", "c2"], source_port=5000)
    table = fedids.read(saved(tmp_path, frame))
    assert (table.schema, table.to_pandas()["channel_flows_minute"].tolist()) == ("behaviour", [3, 4])
    assert fedids.read(saved(tmp_path, frame), schema="basic").to_pandas()["label"].tolist() == ["attack"] * 2


def test_addresses_have_one_key_for_every_spelling_and_the_right_scope():
    scopes = {
        PRIVATE: "10.1.2.3 172.31.0.1 192.168.0.1 100.64.0.1 169.254.1.1 0.0.0.0 :: fe80::1 fd00::1",
        MULTICAST: "224.0.0.251 255.255.255.255 192.168.1.255 ff02::1:2",
        PUBLIC: "172.32.0.1 8.8.8.255 2001:db8::1 host-17",
    }
    for scope, texts in scopes.items():
        assert addresses_of(from_strings(texts.split()))[1].tolist() == [scope] * len(texts.split())
    keys, _ = addresses_of(from_strings(["2001:db8::1", "2001:0DB8:0000:0000:0000:0000:0000:0001", "2001:db9::1"]))
    assert keys[0] == keys[1] != keys[2]


def test_times_that_cannot_be_read_name_the_fix(tmp_path, caplog):
    frame = beacon(jitter=0)
    (path := tmp_path / "conn.csv").write_text(as_zeek(frame))
    written = pd.to_datetime(frame["ts"], unit="s").dt.strftime("%d/%m/%Y %H:%M:%S")
    (odd := tmp_path / "odd.csv").write_text(as_zeek(frame.assign(ts=written)))
    with pytest.raises(fedids.UserError, match="--time-format"):
        values_of([odd])
    assert np.array_equal(values_of([odd], time_format="%d/%m/%Y %H:%M:%S"), values_of([path]))
    assert fedids.read(odd).schema == "basic" and "can't see scans or beacons" in caplog.text


def test_every_command_that_asks_for_the_form_of_times_takes_it(tmp_path):
    written = pd.to_datetime(MIXED["ts"], unit="s").dt.strftime("%d/%m/%Y %H:%M:%S")
    (odd := tmp_path / "odd.csv").write_text(as_zeek(MIXED.assign(ts=written)))
    form = "--time-format", "%d/%m/%Y %H:%M:%S"
    assert run("explain", "starter", odd, "--row", 9, *form).startswith("Row 9")
    assert f"{len(MIXED):,} flows" in run("evaluate", "starter", odd, "--assume-benign", *form)
    assert "Normal destinations" in run("calibrate", "starter", odd, "--out", tmp_path / "ours.safetensors", *form)
    site = tmp_path / "site", "--name", "acme", "--data", odd, "--schema", "behaviour", "--assume-benign", "--no-dp"
    run("client", "init", *site, *form)
    assert form[1] in (tmp_path / "site/site.yaml").read_text()


def test_flows_without_addresses_stay_basic_and_the_starter_says_what_they_lack(tmp_path):
    frame = pd.read_csv(saved(tmp_path, beacon())[0]).drop(columns="id.orig_h")
    assert fedids.read(frame).schema == "basic"
    with pytest.raises(fedids.UserError, match="has no source address"):
        fedids.load("starter").predict(frame)
