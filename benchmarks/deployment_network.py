"""The default run with a coordinator and 3 sites in separate network namespaces, against its simulation.

    python benchmarks/deployment_network.py CIC_SAMPLE.csv.gz [direct] [delayed] [partitioned]

`delayed` adds 50 ms each way. `partitioned` cuts every site off for 60 s, a quarter of the way through.
Needs Linux, with `unshare`, `nsenter` and `ip`.
"""

import gzip
import json
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from deployment_processes import enrol, isolate, running, seconds_a_round
from processes import FEDIDS

from fedids.base.progress import Bars
from fedids.federation.status import read_status
from fedids.flows.options import ReadOptions
from fedids_sim.dataset import load_dataset
from fedids_sim.settings import SimulationSettings

HOST = "10.9.0.1"
DELAYS = {"direct": None, "delayed": 0.05, "partitioned": 0}
PARTITION_SECONDS = 60


def partition(sample: Path, work: Path) -> tuple[list[Path], Path]:
    """A file for each site, skewed as a simulation's are by default, and a test file."""
    settings = SimulationSettings(data=sample)
    division = load_dataset(settings, ReadOptions(), Bars()).divide(settings.split, 3, seed=0)
    lines = gzip.decompress(sample.read_bytes()).splitlines(keepends=True)
    for name, flows in (division.sites | {"test": division.test}).items():
        (work / f"{name}.csv").write_bytes(b"".join(lines[row] for row in (0, *flows.rows)))
    return [work / f"{name}.csv" for name in division.sites], work / "test.csv"


def new_host(stack: ExitStack, work: Path, number: int) -> list[str]:
    """A namespace with a cable to this one. Returns the words that run a command in it."""
    holder = stack.enter_context(running(work / "hosts.log", "unshare", "--net", "sh", "-c", "echo; sleep 1d"))
    while (work / "hosts.log").read_text().count("\n") < number:
        time.sleep(0.05)
    inside = ["nsenter", "--net", "--target", str(holder.pid)]
    for prefix, command in [
        ([], f"link add near{number} type veth peer name far{number}"),
        ([], f"link set far{number} netns {holder.pid}"),
        ([], f"address add 10.9.{number}.1/24 dev near{number}"),
        ([], f"link set near{number} up"),
        (inside, f"address add 10.9.{number}.2/24 dev far{number}"),
        (inside, f"link set far{number} up"),
        (inside, f"route add default via 10.9.{number}.1"),
    ]:
        subprocess.run([*prefix, "ip", *command.split()], check=True)
    return inside


def deploy(kind: str, work: Path, files: list[Path], test: Path, hosts: list[list[str]]) -> str:
    delay, address = DELAYS[kind], f"{HOST}:9092"
    listen = None if delay is None else "127.0.0.1:9093"
    sites, log = enrol(work, files, address, listen), work / "log"
    with ExitStack() as stack:
        if listen:
            script = Path(__file__).with_name("deployment_relay.py")
            relay = stack.enter_context(running(log, sys.executable, script, address, listen, delay))
        began = time.monotonic()
        commands = [[FEDIDS, "server", "run", work / "server", "--test", test, "--out", work]]
        commands += [[*host, FEDIDS, "client", "run", site] for host, site in zip(hosts, sites, strict=True)]
        processes = [stack.enter_context(running(log, *command)) for command in commands]
        if kind == "partitioned":
            while 4 * (status := read_status(work / "server", [])).round <= status.rounds:
                assert processes[0].poll() is None, log.read_text()
                time.sleep(0.5)
            relay.send_signal(signal.SIGUSR1)
            time.sleep(PARTITION_SECONDS)
            relay.send_signal(signal.SIGUSR2)
        assert not any(process.wait(1800) for process in processes), log.read_text()
        seconds = time.monotonic() - began
    peers = read_status(work / "server", [site.name for site in sites]).peers
    moved = max(peer.bytes_sent + peer.bytes_received for peer in peers)
    return f"{seconds:5.0f} s in all  {seconds_a_round(sites[0]):.3f} s a round  {moved:,} bytes a site"


def accuracy(out: Path) -> str:
    metrics = json.loads((out / "results.json").read_text())["runs"]["federated"]
    return f"{metrics['accuracy']:.3%} ({metrics['errors']} errors)"


def main(sample: str, *kinds: str) -> None:
    isolate()
    subprocess.run(["ip", "address", "add", f"{HOST}/32", "dev", "lo"], check=True)
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        work = Path(name)
        files, test = partition(Path(sample), work)
        hosts = [new_host(stack, work, number) for number in (1, 2, 3)]
        data = [f"--data={file}" for file in files]
        simulate = [FEDIDS, "simulate", *data, "--split", "by-file", "--test", test, "--out", work]
        subprocess.run(simulate, check=True, capture_output=True)
        print(f"{'simulated':<12} {accuracy(work)}", flush=True)
        for kind in kinds or DELAYS:
            costs = deploy(kind, work / kind, files, test, hosts)
            print(f"{kind:<12} {accuracy(work / kind)}  {costs}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
