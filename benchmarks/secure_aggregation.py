"""What secure aggregation adds to a real round: 4 site processes on loopback, the default model and batch.

python benchmarks/secure_aggregation.py
"""

import itertools
import tempfile
from contextlib import ExitStack
from pathlib import Path

from deployment_processes import enrol, isolate, running, seconds_a_round
from processes import FEDIDS

from fedids_client.folder import SiteFolder
from fedids_sim.synthetic import write_synthetic


def measure(work: Path, *options: str) -> float:
    files = [work / f"site-{number}.csv" for number in range(4)]
    for seed, file in enumerate(files):
        with file.open("wb") as stream:
            write_synthetic(stream, 29_000, seed)  # as many to train on as in the CIC-IDS2017 sample
    sites, log = enrol(work, files, "127.0.0.1:9092"), work / "log"
    for site, partner in itertools.permutations(map(SiteFolder, sites), 2):
        site.trust(partner.public_key)
    with ExitStack() as stack:
        command = [FEDIDS, "server", "run", work / "server", "--rounds", 50, "--out", work, *options]
        server = stack.enter_context(running(log, *command))
        for site in sites:
            stack.enter_context(running(log, FEDIDS, "client", "run", site))
        assert server.wait() == 0, log.read_text()
    return seconds_a_round(sites[0])


if __name__ == "__main__":
    isolate()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        plain, masked = measure(Path(first)), measure(Path(second), "--secure-aggregation")
    print(f"plain {plain:.3f} s a round, masked {masked:.3f} s: {masked / plain - 1:+.0%}")
