"""The inputs of commands.py, of any size.

python benchmarks/command_inputs.py DATA FOLDER FLOWS [NAME]...
"""

import gzip
import json
import random
import struct
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/attack_graphs"))
from networks import START, Network

SAMPLE = "cic-ids2017/sample.csv.gz"
BURST, NODES_A_HOST, FLOWS_A_NODE, FLOWS_AN_ALERT, RULES = 20, 11, 40, 20, 100
DAY, BEGAN = 86_400, START.replace(tzinfo=UTC).timestamp()


def address(host: int) -> str:
    return f"10.{host // 62_500}.{host // 250 % 250}.{host % 250 + 1}"


def cic_flows(data: Path, flows: int) -> Iterator[str]:
    """The sample's rows over one day, with a host for every ten. One in twenty is in a burst of attacks."""
    with gzip.open(data / SAMPLE, "rt") as file:
        header, benign, attacks = next(file), [], []
        for row in file:
            (benign if row.endswith("BENIGN\n") else attacks).append(row)
    draw, hosts = random.Random(0), flows // 10
    yield f"Source IP,Destination IP,Timestamp,{header}"
    for n in range(flows):
        if n % BURST == 0:
            attack = draw.random() < 0.05
        if n % BURST == 0 or not attack:
            ends = f"{address(draw.randrange(hosts))},{address(int(hosts ** draw.random()) - 1)}"
        when = START + timedelta(days=(n + draw.random()) / flows)
        yield f"{ends},{when.isoformat()},{draw.choice(attacks if attack else benign)}"


def zeek_log(data: Path, flows: int) -> Iterator[str]:
    """The first day of every network's logs as one day of one network, in order of ending, as Zeek writes them.

    A longer log has several copies of each host.
    """
    day, inside = [], dict[tuple[Path, str], int]()
    for log in sorted(data.glob("networks/*/*")):
        lines = gzip.decompress(log.read_bytes()).decode().splitlines(keepends=True)
        rows = [line.split("\t") for line in lines if not line.startswith("#")]
        for cells in rows:
            start = float(cells[0]) - float(rows[0][0])
            if (end := start + float(cells[8].replace("-", "0"))) < DAY:
                day.append((end, start, inside.setdefault((log, cells[2]), len(inside)), cells[1], cells[3:]))
    yield from (line for line in lines[:8] if line.startswith("#"))
    day.sort()
    copies = range(-(-flows // len(day)))
    yield from islice(
        (
            "\t".join([f"{BEGAN + start + copy:.6f}", f"{uid}{copy}", address(host * len(copies) + copy), *cells])
            for _, start, host, uid, cells in day
            for copy in copies
        ),
        flows,
    )


def _connections(log: Path) -> Iterator[list[str]]:
    with log.open() as lines:
        yield from (line.split("\t") for line in lines if not line.startswith("#"))


def one_way_records(log: Path, records: int) -> Iterator[str]:
    """The log's first connections as nfdump's CSV, with a record for each direction."""

    def lines() -> Iterator[str]:
        for cells in _connections(log):
            when = datetime.fromtimestamp(float(cells[0]), UTC).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]
            shared = [when, cells[8].replace("-", "0"), cells[6].upper()]
            yield ",".join([*shared, *cells[2:6], *cells[16:18]]) + ",1\n"
            if cells[18] != "0":
                yield ",".join([*shared, *cells[4:6], *cells[2:4], *cells[18:20]]) + ",1\n"

    yield "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows\n"
    yield from islice(lines(), records)


def alerts(log: Path) -> Iterator[str]:
    """Suricata's, on some of the log's connections."""
    for cells in islice(_connections(log), 0, None, FLOWS_AN_ALERT):
        when = datetime.fromtimestamp(float(cells[0]), UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")
        ends = {"src_ip": cells[2], "src_port": int(cells[3]), "dest_ip": cells[4], "dest_port": int(cells[5])}
        alert = {"signature": "Test", "category": "Misc Attack", "severity": 1}
        yield json.dumps({"timestamp": when, "event_type": "alert", "proto": cells[6], **ends, "alert": alert}) + "\n"


def rules(**shared: str) -> Iterator[str]:
    yield json.dumps({"rules": [{"source": address(3 * n), "port": 443, **shared} for n in range(RULES)]})


def own_table(flows: int) -> Iterator[str]:
    """Twenty numbers, a word, one of five plants and a label."""
    draw = random.Random(0)
    yield ",".join([*(f"reading {n}" for n in range(20)), "mode", "plant", "Attack"]) + "\n"
    for _ in range(flows):
        kind = draw.choices(range(3), (8, 1, 1))[0]
        numbers = ",".join(f"{draw.random() * (n + 1 + 4 * kind):.3f}" for n in range(20))
        yield f"{numbers},{draw.choice('abcd')},{draw.choice('vwxyz')},{('benign', 'flood', 'probe')[kind]}\n"


def capture(packets: int) -> Iterator[bytes]:
    """A pcap of UDP flows, each of four packets."""
    yield struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    for n in range(packets):
        ip = struct.pack("!BBHHHBBHII", 0x45, 0, 28, 0, 0, 64, 17, 0, 0x0A000000 + n // 4, 0xC0000201)
        frame = bytes(12) + b"\x08\x00" + ip + struct.pack("!HHHH", 40000, 53, 8, 0)
        yield struct.pack("<IIII", 1714550400 + n // 100, 0, len(frame), len(frame)) + frame


def write_graph(folder: Path, nodes: int) -> None:
    """A chain of hosts from the internet, and twice as many links at random, which make cycles."""
    draw, names = random.Random(0), [f"'{address(host)}'" for host in range(nodes // NODES_A_HOST)]
    links = [*pairwise(["internet", *names]), *(tuple(draw.sample(names, 2)) for _ in range(2 * len(names)))]
    Network(list(dict.fromkeys(links))).write(folder)


def write_inputs(data: Path, folder: Path, flows: int, names: list[str]) -> None:
    log = folder / "conn.log"
    files: dict[str, Iterable[str] | Iterable[bytes]] = {
        log.name: zeek_log(data, flows),
        "cic.csv": cic_flows(data, flows),
        "nfdump.csv": one_way_records(log, flows),
        "eve.json": alerts(log),
        "rules.yaml": rules(label="benign"),
        "suppress.yaml": rules(reason="Known"),
        "own.csv": own_table(flows),
        "capture.pcap": capture(flows),
    }
    write_graph(folder / "graph", min(flows, 400_000) // FLOWS_A_NODE)
    for name in names or files:
        with (folder / name).open("wb") as file:
            file.writelines(each.encode() if isinstance(each, str) else each for each in files[name])


if __name__ == "__main__":
    write_inputs(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
