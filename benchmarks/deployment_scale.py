"""How the coordinator's memory and a round's time grow with real site processes on loopback.

    python benchmarks/deployment_scale.py [SITES]...

The default model trains for 30 rounds on 2,000 synthetic flows a site. Each site needs about 400 MB.
"""

import json
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from deployment_processes import enrol, isolate, running, seconds_a_round
from processes import FEDIDS

from fedids_sim.synthetic import write_synthetic

ROUNDS = 30


def measure(count: int, work: Path) -> str:
    files = [work / f"site-{number}.csv" for number in range(count)]
    for seed, file in enumerate(files):
        with file.open("wb") as stream:
            write_synthetic(stream, 2000, seed)
    sites, log = enrol(work, files, "127.0.0.1:9092"), work / "log"
    with ExitStack() as stack:
        options = ["--rounds", ROUNDS, "--wait", 600, "--out", work]
        server = stack.enter_context(running(log, FEDIDS, "server", "run", work / "server", *options))
        for site in sites:
            stack.enter_context(running(log, FEDIDS, "client", "run", site))
        _, status, usage = os.wait4(server.pid, 0)
        assert status == 0, log.read_text()
    used = sum(site["rounds"] for site in json.loads((work / "results.json").read_text())["sites"])
    return (
        f"{count:3} sites  {used} of {count * ROUNDS} updates used  {seconds_a_round(sites[0]):.2f} s a round  "
        f"coordinator {usage.ru_maxrss / 1024:.0f} MB"
    )


if __name__ == "__main__":
    isolate()
    for count in map(int, sys.argv[1:] or (5, 10, 20)):
        with tempfile.TemporaryDirectory() as work:
            print(measure(count, Path(work)), flush=True)
