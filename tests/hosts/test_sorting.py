"""Flows in order of time, a few periods at once."""

import sqlite3
import tracemalloc
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from fedids.base.errors import TemporaryError, UserError
from fedids.flows.times import Clock
from fedids.tasks.nodes import sorting
from fedids.tasks.nodes.sorting import in_order_of_time, records_of


@pytest.mark.parametrize("seed", range(20))
def test_batches_are_a_stable_sort_cut_between_periods(seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(sorting, "_FLOWS_A_BATCH", int(random.integers(1, 100)))
    times, seconds = random.normal(0, 300, 500).round(), random.choice([0.001, 7.5, 60, 1e4])
    records = records_of({"times": times, "rows": np.arange(500), "pairs": random.random((500, 2))})
    batches = list(in_order_of_time(np.split(records, np.sort(random.integers(500, size=9))), seconds))
    assert np.array_equal(np.concatenate(batches), records[np.argsort(times, kind="stable")])
    assert sum(len(np.unique(batch["times"] // seconds)) for batch in batches) == len(np.unique(times // seconds))


def test_a_shuffled_input_is_never_held():
    random = np.random.default_rng(0)
    chunks = (records_of({"times": random.uniform(0, 100, 10_000)}) for _ in range(100))
    tracemalloc.start()
    flows, (_, peak) = sum(map(len, in_order_of_time(chunks, 1))), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert flows == 10**6 and peak < 8 * flows / 4


def test_a_full_disk_is_named(monkeypatch):
    database = sqlite3.connect("")
    database.execute("PRAGMA max_page_count = 5")
    monkeypatch.setattr(sqlite3, "connect", lambda name: database)
    with pytest.raises(TemporaryError, match=r"disk is full.*TMPDIR"):
        list(in_order_of_time([records_of({"times": np.arange(10_000.0)})], 60))


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris", "Asia/Kathmandu", "America/St_Johns"])
@pytest.mark.parametrize("offset", ["", "Z", "-03:30"])
def test_a_column_of_times_is_read_as_each_alone_is(zone, offset):
    random, clock = np.random.default_rng(0), Clock(zone)
    seconds = random.integers(0, 365, 20).repeat(10) * 86_400 + random.uniform(0, 150, 200)
    texts = [(datetime(2024, 1, 1, 12) + timedelta(seconds=each)).isoformat() + offset for each in seconds]
    assert clock.parse_all(pa.array(texts), "log").tolist() == [clock.parse(text, "log") for text in texts]


def test_a_time_that_came_twice_is_refused_in_a_column():
    with pytest.raises(UserError, match="02:00:01 came twice"):
        Clock("Europe/Paris").parse_all(pa.array(["2024-10-27T01:59:59", "2024-10-27T02:00:01"]), "log")
