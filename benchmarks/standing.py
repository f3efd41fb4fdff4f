"""A standing federation of three networks, as real processes: two runs, new logs between, then sabotaged models.

python benchmarks/standing.py path/to/networks

One site also logs an honest program that polls, with no labels. Its incident is marked false after the first run, and
no model is given the rule that silences it. Recall is by kind, on all that the three sites hold in the end.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import torch
from deployment_processes import enrol, isolate, running
from poller import write_poller
from processes import FEDIDS

import fedids
from fedids.evaluation.metrics import recall_by_kind
from fedids.flows.io.reader import read_flows
from fedids.flows.options import ReadOptions
from fedids.models.model_file import load_model
from fedids_client.folder import SiteFolder

LATER = {
    "iot": ("honeypot-5.log.gz", "malware-8.log.gz"),
    "campus": ("normal-44.log.gz",),
    "home": ("miuref-169.log.gz", "normal-7.log.gz"),
}
"""The logs that each site gets only after the first run."""
SABOTAGES = {"catches nothing": ("benign", 50), "blind to c2": ("c2", -50), "blind to dos": ("dos", -50)}
"""A class, and what is added to its logit."""


def false_incidents(site: Path, log: Path, out: Path) -> list[str]:
    """Their ids, as the site's live model raises them."""
    fedids.load(site / "model.safetensors").detect([log], out, format="incidents")
    return sorted({json.loads(line)["id"] for line in out.read_text().splitlines()})


def recall(sites: list[Path], networks: Path) -> str:
    """Of each site's live model, as calibrated there."""
    found = []
    for site in sites:
        logs = networks / site.name
        flagged = fedids.load(site / "model.safetensors").predict(fedids.read(logs)).verdict.to_numpy() != "benign"
        found.append(
            f"{site.name} {recall_by_kind(read_flows([logs], ReadOptions(), purpose='evaluate'), flagged):.2%}"
        )
    return ", ".join(found)


def run(work: Path, name: str, sites: list[Path], *options: object) -> None:
    """Hold one run, and print what each site made of its model."""
    began, out = time.monotonic(), work / name
    before = [finished_runs(site) for site in sites]
    command = [FEDIDS, "server", "run", work / "server", "--out", out, "--quorum", len(sites), *options]
    with running(work / "server.log", *command) as server:
        if server.wait():
            sys.exit((work / "server.log").read_text())
    while any(finished_runs(site) == count for site, count in zip(sites, before, strict=True)):
        time.sleep(0.5)
    took = json.loads((out / "results.json").read_text())["took_model"]
    print(f"\n{name}, in {time.monotonic() - began:.0f} s. The coordinator's report has {took}.")
    for site in sites:
        record = SiteFolder(site).live_model.record()
        verdict = f"refused: {record.passed_over.reason}" if record.passed_over else f"took: {record.taken[-1].reason}"
        print(f"  {site.name} {verdict}", flush=True)


def finished_runs(site: Path) -> int:
    return site.with_suffix(".log").read_text().count("The run is over.")


def sabotaged(model: Path, kind: str, shift: float, out: Path) -> Path:
    trained = load_model(model)
    with torch.no_grad():
        trained.detector.network.classify.bias[trained.card.spec.classes.index(kind)] += shift
    out.write_bytes(trained.to_bytes())
    return out


def main(networks: Path, work: Path) -> None:
    for name, later in LATER.items():
        shutil.copytree(networks / name, work / "logs" / name, ignore=shutil.ignore_patterns(*later))
        (work / "logs" / name).chmod(0o700)
    sites = enrol(work, [work / "logs" / name for name in LATER], "127.0.0.1:9092", share_decision=True)
    write_poller(polls := work / "logs/iot/poller.log", jitter=0)
    settings = work / "iot/site.yaml"
    settings.write_text(settings.read_text().replace("reading:\n", "reading:\n  assume_benign: true\n"))
    with ExitStack() as stack:
        processes = [
            stack.enter_context(running(site.with_suffix(".log"), FEDIDS, "client", "run", site, "--stay"))
            for site in sites
        ]
        run(work, "first", sites)
        false = false_incidents(work / "iot", polls, incidents := work / "incidents.jsonl")
        print(f"  False incidents of the poller: {len(false)}. Recall: {recall(sites, networks)}")
        for id in false:
            rules = ("--data", polls.parent, "--suppress", work / "suppress.yaml", "--reason", "Our own poller")
            subprocess.run([FEDIDS, "mark", incidents, id, "false", *rules], check=True)
        for name, later in LATER.items():
            for file in later:
                shutil.copy(networks / name / file, work / "logs" / name)
        run(work, "second", sites, "--init", work / "first/model.safetensors")
        false = false_incidents(work / "iot", polls, incidents)
        print(f"  False incidents of the poller: {len(false)}. Recall: {recall(sites, networks)}")
        for name, (kind, shift) in SABOTAGES.items():
            start = sabotaged(work / "second/model.safetensors", kind, shift, work / "sabotaged.safetensors")
            run(work, name, sites, "--init", start, "--rounds", 1)
        print(f"\nSites still running, and never restarted: {sum(each.poll() is None for each in processes)}")


if __name__ == "__main__":
    isolate()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(sys.argv[2] if sys.argv[2:] else folder))
