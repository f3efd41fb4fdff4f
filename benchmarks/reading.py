"""Each reader and `fedids data` job, in CPU seconds, against a library that only parses or writes the same file.

python benchmarks/reading.py DATA
"""

import argparse
import gzip
import io
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from tables import heading, row

from fedids.flows.io.inspection import inspect
from fedids.flows.io.reader import read_flows
from fedids.flows.labelling.alerts import AlertLabeller
from fedids.flows.labelling.rules import Rules
from fedids.flows.labelling.writing import write_labelled
from fedids.flows.options import ReadOptions
from fedids.flows.times import Clock
from fedids_sim.synthetic import write_synthetic

CONFIGS = Path(__file__).parents[1] / "configs"
TABLES = {  # each file, and how many lines stand above its rows
    "CIC-IDS2017": ("cic-ids2017/sample.csv.gz", 1),
    "CIC with addresses and times": ("cic-ids2017-corrected/benign.csv.gz", 1),
    "CSE-CIC-IDS2018": ("exporters/cse-cic-ids2018-slowloris.csv", 1),
    "NSL-KDD": ("nsl-kdd/KDDTrain+.txt.gz", 0),
    "ARFF": ("nsl-kdd/KDDTest+.arff.gz", 44),
    "UNSW-NB15": ("unsw-nb15/UNSW_NB15_training-set.csv.gz", 1),
    "NetFlow": ("exporters/netflow-v2-bot-iot.csv", 1),
    "Zeek TSV": ("exporters/zeek-conn.log", 8),
    "Zeek JSON": ("exporters/zeek-conn-json.log", 0),
    "Suricata EVE": ("exporters/suricata-eve.json", 0),
}
NETFLOW_MAP = {
    **{"dst_port": "L4_DST_PORT", "protocol": "PROTOCOL", "duration": "DURATION_IN", "duration_unit": "ms"},
    **{"fwd_packets": "IN_PKTS", "bwd_packets": "OUT_PKTS", "fwd_bytes": "IN_BYTES", "bwd_bytes": "OUT_BYTES"},
    "bytes_count": "ip",
}

Case = tuple[str, Callable[[], int], str, Callable[[], object]]
"""A name, our job (which returns its flows), the peer's name and its job."""


def lengthened(path: Path, above: int, count: int) -> list[bytes]:
    """The file's lines, with its rows repeated to `count`. Each repeat has its own addresses and times."""
    content = path.read_bytes()
    lines = (gzip.decompress(content) if path.suffix == ".gz" else content).splitlines(keepends=True)
    body = b"".join(line for line in lines[above : above + count] if not line.startswith(b"#"))
    rows: list[bytes] = []
    for n in range(count // body.count(b"\n") + 1):
        moved = body.replace(b"192.168.", b"10.%d." % (n % 256)).replace(b'"2021-', b'"%d-' % (2021 + n))
        rows += re.sub(rb"\n1\d{3}(?=\d{6}\.)", b"\n%d" % (1000 + n), moved).splitlines(keepends=True)
    return lines[:above] + rows[:count]


def capture(count: int) -> Iterator[bytes]:
    """A pcap of UDP flows, each of four packets."""
    yield struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    for n in range(4 * count):
        ip = struct.pack("!BBHHHBBHII", 0x45, 0, 28, 0, 0, 64, 17, 0, 0x0A000000 + n // 4, 0xC0000201)
        frame = bytes(12) + b"\x08\x00" + ip + struct.pack("!HHHH", 40000, 53, 8, 0)
        yield struct.pack("<IIII", 1714550400 + n // 100, 0, len(frame), len(frame)) + frame


def read(path: Path, **settings: object) -> int:
    return len(read_flows([path], ReadOptions(assume_benign=True, **settings), purpose="evaluate", context=True))


def arrow(path: object, above: int = 1, delimiter: str = ",", decimal: str = ".") -> pa.Table:
    reading = pyarrow.csv.ReadOptions(skip_rows=above, autogenerate_column_names=True)
    converting = pyarrow.csv.ConvertOptions(decimal_point=decimal)
    return pyarrow.csv.read_csv(path, reading, pyarrow.csv.ParseOptions(delimiter=delimiter), converting)


def cases(data: Path, folder: Path, count: int) -> Iterator[Case]:
    def saved(name: str, lines: list[bytes]) -> Path:
        (folder / name).write_bytes(b"".join(lines))
        return folder / name

    for name, (file, above) in TABLES.items():
        path = saved(name, lengthened(data / file, above, count))
        peer = partial(arrow, path, above, "\t" if "TSV" in name else ",")
        yield name, partial(read, path), "pyarrow", partial(pyarrow.json.read_json, path) if "json" in file else peer
    cic, zeek, eve, netflow = (folder / name for name in ("CIC-IDS2017", "Zeek TSV", "Suricata EVE", "NetFlow"))
    yield "a column map", partial(read, netflow, columns=NETFLOW_MAP), "pyarrow", partial(arrow, netflow)

    header, *rows = cic.read_bytes().splitlines(keepends=True)
    path = saved("cic.gz", [gzip.compress(cic.read_bytes(), 1)])
    yield "CIC, gzip", partial(read, path), "pyarrow", partial(arrow, path)
    with zipfile.ZipFile(path := folder / "cic.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(cic, "cic.csv")
    yield "CIC, zip", partial(read, path), "pandas", partial(pd.read_csv, path)
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(cic), path := folder / "cic.parquet")
    yield "CIC, Parquet", partial(read, path), "pyarrow", lambda: pyarrow.parquet.ParquetFile(path).read()
    path = saved("commas", [cic.read_bytes().translate(bytes.maketrans(b",.", b";,"))])
    yield "CIC, semicolons and decimal commas", partial(read, path), "pyarrow", partial(arrow, path, 1, ";", ",")
    odd = cycle([b"\n", b"# a comment\n", header, b"," * header.count(b",") + b"\n"])
    path = saved("odd", [header, *(line if n % 500 else line + next(odd) for n, line in enumerate(rows))])
    peer = partial(pd.read_csv, path, comment="#", low_memory=False)
    yield "CIC, an odd line in every 500", partial(read, path), "pandas", peer
    (folder / "many").mkdir()
    files = [saved(f"many/{at}", [header, *rows[at : at + 100]]) for at in range(0, count // 4, 100)]
    yield "CIC, 100 flows a file", partial(read, folder / "many"), "pyarrow", lambda: list(map(arrow, files))

    if find_spec("nfstream"):
        path = saved("capture", list(capture(count // 10)))
        script = f"import nfstream; list(nfstream.NFStreamer({str(path)!r}, n_dissections=0, n_meters=1))"
        yield "pcap", partial(read, path), "NFStream", partial(subprocess.check_call, [sys.executable, "-c", script])

    def label(path: Path, labeller: Callable[[], AlertLabeller | Rules]) -> int:
        return write_labelled([path], ReadOptions(), labeller(), io.BytesIO()).total()

    def copy(path: Path, above: int, delimiter: str) -> None:
        pyarrow.csv.write_csv(arrow(path, above, delimiter), io.BytesIO())

    yield "data inspect, CIC", lambda: inspect([cic], ReadOptions()).flows, "pyarrow", partial(arrow, cic)
    rules = partial(Rules, CONFIGS / "labels/exercise.yaml", Clock())
    yield "data label --rules, Zeek", partial(label, zeek, rules), "pyarrow, copying", partial(copy, zeek, 8, "\t")
    ours = partial(label, eve, partial(AlertLabeller, [eve], Clock()))
    yield "data label --alerts, EVE", ours, "json", lambda: list(map(json.loads, eve.read_bytes().splitlines()))
    made = io.BytesIO()
    write_synthetic(made, count, 0)
    peer = partial(copy, saved("synthetic", [made.getvalue()]), 1, ",")
    yield "data synth", lambda: write_synthetic(io.BytesIO(), count, 0) or count, "pyarrow, copying", peer


def cpu_seconds(job: Callable[[], object]) -> tuple[float, object]:
    """Of all threads and child processes, and the job's result."""
    began = time.process_time() + sum(os.times()[2:4])
    result = job()
    return time.process_time() + sum(os.times()[2:4]) - began, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--rows", type=int, default=100_000, help="in each input")
    parser.add_argument("--repeats", type=int, default=2, help="the best of these is reported")
    options = parser.parse_args()
    heading("input", "flows", "flows a CPU second", "peer", "time, as a multiple of the peer's")
    with tempfile.TemporaryDirectory() as folder:
        for name, ours, peer_name, peer in cases(options.data, Path(folder), options.rows):
            runs = [(cpu_seconds(ours), cpu_seconds(peer)[0]) for _ in range(options.repeats)]
            (seconds, flows), peer_seconds = map(min, zip(*runs, strict=True))
            rate = round(flows / seconds, -3)
            row(name, f"{flows:,}", f"{rate:,.0f}", peer_name, f"{seconds / peer_seconds:.1f}")


if __name__ == "__main__":
    main()
