"""Measure what marking false incidents teaches: python benchmarks/feedback.py DATA [SEED...]

DATA holds networks. Three are sites, and iot has no labels. One of its hosts is given an honest program that polls.
Each false incident of the first model there is marked, and a model is trained again. None is given the suppress file.
Recall is the mean over each capture's kinds of attack that have 50 flows or more, by the captures' own labels.
"""

import gzip
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from poller import POLLER, write_poller

import fedids
from fedids.detection.marking import mark

NETWORKS = Path(sys.argv[1], "networks")
UNLABELLED, OTHERS = "iot", ("home", "campus")
CAPTURES = {
    capture: fedids.read(capture).to_pandas()
    for name in (UNLABELLED, *OTHERS)
    for capture in sorted((NETWORKS / name).iterdir())
}


def without_labels(capture, folder):
    lines = gzip.decompress(capture.read_bytes()).splitlines()
    kept = [
        line.rpartition(b"\t")[0] if line.startswith((b"#fields", b"#types")) or line[:1] != b"#" else line
        for line in lines
    ]
    (folder / capture.stem).write_bytes(b"\n".join(kept) + b"\n")


def trained(site, seed):
    data = [site, *(NETWORKS / name for name in OTHERS)]
    return fedids.simulate(data=data, split="by-network", assume_benign=True, seed=seed).model


def recall(model):
    recalls = []
    for capture, flows in CAPTURES.items():
        flagged = model.predict(fedids.read(capture)).verdict.to_numpy() != "benign"
        kinds = [flows.label.to_numpy() == label for label in set(flows.label) - {"benign"}]
        recalls += [flagged[kind].mean() for kind in kinds if kind.sum() >= 50]
    return fmean(recalls)


def is_false(incident):
    ends = [
        flows[(flows.src_ip == incident.source) & flows.dst_ip.isin(list(incident.targets))]
        for flows in CAPTURES.values()
    ]
    labels = {label for flows in ends for label in flows.label}
    return incident.source == POLLER or labels == {"benign"}


for seed in map(int, sys.argv[2:] or [0]):
    with tempfile.TemporaryDirectory() as scratch:
        site, written = Path(scratch, UNLABELLED), Path(scratch, "incidents.jsonl")
        site.mkdir()
        for capture in (NETWORKS / UNLABELLED).iterdir():
            without_labels(capture, site)
        write_poller(site / "poller.log", jitter=1)
        first = trained(site, seed)
        first.detect([site], written, format="incidents")
        false = [incident for incident in first.incidents(site).itertuples() if is_false(incident)]
        for incident in false:
            mark(written, incident.id, real=False, data=site, suppress=Path(scratch, "suppress.yaml"))
        second = trained(site, seed)
        later = list(second.incidents(site).itertuples())
        print(f"Seed {seed}: recall {recall(first):.2%}, then {recall(second):.2%}")
        for incident in false:
            again = sum(
                each.flows
                for each in later
                if each.source == incident.source and each.targets.keys() & incident.targets.keys()
            )
            print(f"  {incident.verdict} from {incident.source}, {incident.reason}: then {again} flows in incidents")
        bare = sum(map(is_false, second.export().incidents(site).itertuples()))
        print(f"  False incidents of its weights alone, without the site's fit: {bare}", flush=True)
