"""An honest program that looks like a beacon, for the benchmarks of feedback."""

import json
from pathlib import Path
from random import Random

POLLER = "192.168.1.50"


def write_poller(log: Path, *, jitter: float) -> None:
    """Every minute for 8 hours, up to `jitter` seconds late, as Zeek's JSON."""
    random = Random(0)
    flow = {"id.orig_h": POLLER, "id.resp_h": "198.51.100.7", "id.resp_p": 443, "proto": "tcp", "duration": 0.3}
    flow |= {"orig_pkts": 7, "resp_pkts": 6, "orig_bytes": 610, "resp_bytes": 3400}
    flow |= {"orig_ip_bytes": 980, "resp_ip_bytes": 3720}
    polls = ({"ts": 1.6e9 + 60 * n + jitter * random.random(), "id.orig_p": 40_000 + n} | flow for n in range(480))
    log.write_text("".join(f"{json.dumps(poll)}\n" for poll in polls))
