"""Measure incidents on networks that the model never saw: python benchmarks/incidents.py DATA FOLDER

DATA holds networks. FOLDER keeps the five models, each trained without one network, for the next run.
An attack is a capture's flows of one label, if there are 50. It is found if an incident holds more of its flows than
benign ones. An incident is false if it holds more benign flows than attacks, and unlabelled if it holds neither.
"""

import sys
from collections import Counter
from pathlib import Path

import pandas as pd
from tables import heading, row

import fedids

NETWORKS, FOLDER = sorted(Path(sys.argv[1], "networks").iterdir()), Path(sys.argv[2])


def trained_without(network):
    if not (out := FOLDER / network.name).exists():
        fedids.simulate(data=[other for other in NETWORKS if other != network], split="by-network").save(out)
    return fedids.load(out / "model.safetensors")


def flagged_flows(model, capture):
    """With their labels, those marked `ignore` too."""
    flows = fedids.read(
        capture,
        schema="basic",
        classes=["scan", "brute-force", "dos", "c2", "unscored"],
        label_map={"ignore": "unscored"},
    ).to_pandas()
    flows["verdict"], flows["time"] = model.predict(capture).verdict.to_numpy(), pd.to_datetime(flows.time, utc=True)
    return flows[flows.verdict != "benign"], flows.label.value_counts()


def labels_in(incident, flows):
    slack = pd.Timedelta(milliseconds=1)
    held = (flows.verdict == incident.verdict) & flows.time.between(
        incident.first_seen - slack, incident.last_seen + slack
    )
    for column, listed, count in (
        ("src_ip", incident.sources, incident.source_count),
        ("dst_ip", incident.targets, incident.target_count),
    ):
        if len(listed) == count:
            held &= flows[column].isin(list(listed))
    return Counter(flows.label[held])


def measure(model, network):
    counts = Counter()
    for capture in sorted(network.iterdir()):
        (flows, sizes), found = flagged_flows(model, capture), set()
        for incident in model.incidents(capture).itertuples():
            labels = labels_in(incident, flows)
            benign, _ = labels.pop("benign", 0), labels.pop("unscored", 0)
            found |= {label for label, held in labels.items() if held > benign}
            counts["false" if benign > labels.total() else "true" if labels else "unlabelled"] += 1
            if benign > labels.total():
                print(f"  false in {capture.name}: {incident.verdict} from {incident.source}, {incident.reason}")
        attacks = {label for label, size in sizes.items() if size >= 50} - {"benign", "unscored"}
        for label in attacks - found:
            print(f"  missed in {capture.name}: {sizes[label]:,} flows of {label}")
        counts.update(
            attacks=len(attacks), found=len(attacks & found), benign=sizes.get("benign", 0), flagged=len(flows)
        )
    return counts


heading(
    "Network, model", "attacks found", "flagged flows", "incidents: true, unlabelled, false", "false for 10,000 benign"
)
for network in NETWORKS:
    for name, model in (("left out", trained_without(network)), ("starter", fedids.load("starter"))):
        n = measure(model, network)
        incidents = f"{n['true']}, {n['unlabelled']}, {n['false']}"
        rate = f"{n['false'] / n['benign'] * 10_000:.2f}"
        row(f"{network.name}, {name}", f"{n['found']} of {n['attacks']}", f"{n['flagged']:,}", incidents, rate)
