"""Starting the processes of a benchmark's federation, in a network of its own."""

import json
import os
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from fedids_client.folder import SiteFolder
from fedids_server.folder import ServerFolder


def isolate() -> None:
    """Run this script again in a new network namespace, unless it is in that one already."""
    if not os.environ.get("FEDIDS_ISOLATED"):
        os.environ["FEDIDS_ISOLATED"] = "1"
        os.execvp("unshare", ["unshare", "--net", "--map-root-user", sys.executable, *sys.argv])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


@contextmanager
def running(log: Path, *command: object) -> Iterator[subprocess.Popen]:
    with log.open("ab") as output:
        process = subprocess.Popen([*map(str, command)], stdout=output, stderr=output, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(15)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def enrol(work: Path, files: list[Path], address: str, listen: str | None = None, **settings: object) -> list[Path]:
    """Make work/server, and a site for each file. Returns the sites' folders."""
    server = ServerFolder.create(work / "server", address, listen, None)
    for file in files:
        given = {"name": file.stem, "epsilon_limit": None, "share_counts": True} | settings
        site = SiteFolder.create(work / file.stem, server.path / "invite.yaml", [file], **given)
        server.admissions.admit(site.public_key)
    return [work / file.stem for file in files]


def seconds_a_round(site: Path) -> float:
    """The median time between a site's updates, from its own log."""
    sent = map(json.loads, (site / "sent.jsonl").read_text().splitlines())
    times = [datetime.fromisoformat(entry["time"]) for entry in sent if entry["type"] == "train"]
    return statistics.median((later - earlier).total_seconds() for earlier, later in pairwise(times))
