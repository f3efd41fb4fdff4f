"""Small Zeek logs of many hosts over several days."""

import json

import numpy as np

from sensor_log import FIELDS, connection

DAY, FIRST_DAY = 86_400, 19_000


def host_day(source, day, *, label="benign", flows=12):
    """A host that browses or, as a `scan`, one that finds port after port closed."""
    random = np.random.default_rng([day, *source.encode()])
    scanning = label == "scan"
    gaps = random.exponential(0.05 if scanning else 900, flows)
    for n, start in enumerate((FIRST_DAY + day) * DAY + random.uniform(0, 40_000) + gaps.cumsum()):
        sent, received = (0, 0) if scanning else random.integers(200, 9000, 2).tolist()
        source_port = int(random.integers(40_000, 60_000))
        target = ("10.9.9.9", n + 1) if scanning else (f"198.51.100.{random.integers(1, 200)}", 443)
        seconds, packets = (0.0, (1, 0)) if scanning else (random.uniform(0.1, 9), (9, 9))
        cells = connection(start, (source, source_port, *target), seconds, (sent, received), packets)
        yield dict(zip(FIELDS, cells, strict=True), label=label)


def network(hosts=20, days=(0, 1), subnet=0):
    """Every fifth host scans."""
    return [
        flow
        for day in days
        for host in range(hosts)
        for flow in host_day(f"10.{subnet}.0.{host + 1}", day, **({} if host % 5 else {"label": "scan", "flows": 60}))
    ]


def unlabelled(flows):
    return [{key: value for key, value in flow.items() if key != "label"} for flow in flows]


def write_log(path, flows):
    path.write_text("".join(json.dumps(flow) + "\n" for flow in sorted(flows, key=lambda flow: flow["ts"])))
    return path
