"""What pairing one-way records costs, against reading the same records as flows of their own.

python benchmarks/pairing.py [RECORDS]...
"""

import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.csv
from tables import heading, row

from fedids.flows.io.reader import stop_at, stream_sources
from fedids.flows.io.sources import Source
from fedids.flows.options import ColumnMap, ReadOptions

_AT_ONCE = 20_000
_COLUMNS = {"src_ip": "IPV4_SRC_ADDR", "src_port": "L4_SRC_PORT", "dst_ip": "IPV4_DST_ADDR", "dst_port": "L4_DST_PORT"}
_COLUMNS |= {"fwd_packets": "IN_PKTS", "fwd_bytes": "IN_BYTES", "bwd_packets": "OUT_PKTS", "bwd_bytes": "OUT_BYTES"}
_COLUMNS |= {"protocol": "PROTOCOL", "time": "FLOW_START_MILLISECONDS", "duration": "FLOW_DURATION_MILLISECONDS"}
_UNPAIRED = ColumnMap.model_validate(_COLUMNS | {"duration_unit": "ms", "time_unit": "ms", "bytes_count": "ip"})


def export(records: int, spent: list[float]) -> Iterator[bytes]:
    """Each chunk's connections are answered in the next. `spent` gets the time that writing them takes."""
    hosts = pa.array([f"10.0.{n >> 8}.{n & 255}" for n in range(4096)])
    for chunk in range(records // _AT_ONCE):
        began, chance = time.thread_time(), np.random.default_rng(chunk // 2)
        ends = [
            (hosts.take(chance.integers(4096, size=_AT_ONCE)), ports)
            for ports in (chance.integers(32768, 65536, _AT_ONCE), np.full(_AT_ONCE, 443))
        ]
        source, target = ends[::-1] if chunk % 2 else ends
        packets, none = chance.integers(1, 50, _AT_ONCE), np.zeros(_AT_ONCE, int)
        starts = 1714550400_000 + chunk // 2 * _AT_ONCE + np.arange(_AT_ONCE)
        columns = [*source, *target, packets, 500 * packets, none, none, none + 6, starts, 10 * packets]
        options = pyarrow.csv.WriteOptions(include_header=not chunk, quoting_style="none")
        pyarrow.csv.write_csv(pa.table(columns, list(_COLUMNS.values())), text := pa.BufferOutputStream(), options)
        content = text.getvalue().to_pybytes()
        spent.append(time.thread_time() - began)
        yield content


def measure(records: int, *, paired: bool) -> list[str]:
    reading = ReadOptions(columns=None if paired else _UNPAIRED)
    for count in (2 * _AT_ONCE, records):  # the first loads all that is needed
        began, spent = time.process_time(), list[float]()
        flows = sum(map(len, stream_sources([Source("export", export(count, spent))], reading, on_bad_row=stop_at)))
    seconds, peak = time.process_time() - began - sum(spent), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return [f"{records:,}", "paired" if paired else "only read", f"{flows:,}", f"{seconds:.1f}", f"{peak / 1024:.0f}"]


if __name__ == "__main__":
    heading("records", "", "flows", "CPU seconds", "peak MiB", words=2)
    for records in map(int, sys.argv[1:] or (1_000_000, 10_000_000)):
        for paired in (False, True):
            with ProcessPoolExecutor(1) as pool:
                row(*pool.submit(measure, records, paired=paired).result())
