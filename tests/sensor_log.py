"""A small office's Zeek log, made in memory: people browsing, and whatever else a test adds."""

import numpy as np

FIELDS = (
    *("ts", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "duration"),
    *("orig_bytes", "resp_bytes", "orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes"),
)
HEADER = ("#separator \\x09\n#fields\t" + "\t".join(FIELDS) + "\n").encode()
BEGAN, SPAN = 1_767_600_000, 4 * 3600
HOSTS = [f"10.0.0.{n}" for n in range(10, 18)]


def connection(start, ends, seconds, payloads, packets, *, syn_options=0):
    """The cells of one over TCP. `ends` are the source, its port, the target and its port."""
    ip_bytes = [size + 52 * count + syn_options if count else 0 for size, count in zip(payloads, packets, strict=True)]
    return (start, *ends, "tcp", seconds, *payloads, *packets, *ip_bytes)


def flow(random, at, source, target, port, *, seconds=0.3, sent=300, received=200, answered=True):
    packets = (5 + sent // 1400, 4 + received // 1400) if answered else (1, 0)
    seconds, sent, received = (seconds, sent, received) if answered else (0, 0, 0)
    ends = (source, random.integers(32768, 61000), target, port)
    return connection(BEGAN + at, ends, seconds, (sent, received), packets)


def browsing(random, source, pages=40):
    flows = []
    for at in random.uniform(0, SPAN, pages):
        for _ in range(random.integers(1, 8)):
            target, sizes = f"151.{random.integers(256)}.{random.integers(4)}.9", random.lognormal([1, 7.5, 10], 1)
            shape = {"seconds": round(sizes[0], 3), "sent": int(sizes[1]), "received": int(sizes[2])}
            flows.append(flow(random, at + random.uniform(0, 3), source, target, 443, **shape))
    return flows


def beacon(random, source, target, period=60):
    starts = np.arange(random.uniform(0, period), SPAN, period)
    return [flow(random, at + random.uniform(0, period / 20), source, target, 8443) for at in starts]


def scan(random, source, target, at=5000, ports=412, seconds=9):
    starts = at + np.linspace(0, seconds, ports)
    return [flow(random, start, source, target, port, answered=False) for port, start in enumerate(starts, 1)]


def lines_of(flows):
    """In order of ending, as Zeek writes them."""
    ordered = sorted(flows, key=lambda cells: cells[0] + cells[6])
    return ["\t".join([f"{cells[0]:.6f}", *map(str, cells[1:])]).encode() + b"\n" for cells in ordered]


def write_log(path, flows):
    path.write_bytes(HEADER + b"".join(lines_of(flows)))
    return path


UPDATES, CONTROLLER, TELEMETRY = "52.1.1.1", "185.7.7.7", "34.2.2.2"
SCANNER, SCANNED = "10.0.0.66", "10.0.0.5"


def office(seed=0):
    """Every host polls `UPDATES`, one polls `TELEMETRY`, three call `CONTROLLER`, and `SCANNER` scans once."""
    random = np.random.default_rng(seed)
    parts = [browsing(random, host) + beacon(random, host, UPDATES, 120) for host in HOSTS]
    parts += [beacon(random, host, CONTROLLER) for host in HOSTS[:3]]
    parts += [beacon(random, HOSTS[4], TELEMETRY), scan(random, SCANNER, SCANNED)]
    return [each for part in parts for each in part]
