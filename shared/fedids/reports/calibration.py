"""What `fedids calibrate` says."""

import math
from collections.abc import Sequence

from fedids.base.text import printable
from fedids.detection.flagged_channels import FlaggedChannel
from fedids.models.model_file import HOLDS_SUMMARIES, TrainedModel
from fedids.reports.summary import Table, count

_LISTED = 20


def findings(before: TrainedModel, after: TrainedModel) -> list[str]:
    calibration = after.calibration
    assert calibration
    flows = calibration.benign_flows
    lines = [f"Set the thresholds on {flows:,} benign flows, enough for budgets down to 1 in {flows + 1:,}."]
    if after.card.spec.behaviour:
        score = 1 / (1 + math.exp(-calibration.threshold / calibration.temperature))
        lines.append("Flows without a label that look like attacks were left out of those.")
        lines.append(
            f"A flow is flagged above a score of {score:.2f}. Normal destinations: {len(calibration.normal):,}."
        )
    elif not before.calibration or before.calibration.novelty is not calibration.novelty:
        lines.append("Learned the novelty score and the typical values from the other benign flows.")
    if after.card.synthetic:
        lines.append("The classifier was trained on synthetic flows.")
    return [*lines, HOLDS_SUMMARIES]


def channel_tables(channels: Sequence[FlaggedChannel]) -> list[Table]:
    titles = {True: "Looked like c2, but are normal here", False: "Left flagged as c2"}
    tables = []
    for normal, title in titles.items():
        if chosen := [channel for channel in channels if channel.normal == normal]:
            cut = f" (the first {_LISTED} of {len(chosen):,})" if len(chosen) > _LISTED else ""
            header = ["Target", "Port", "From", "Flows", "Behaviour"]
            tables.append(Table(title + cut, header, list(map(_row, chosen[:_LISTED]))))
    return tables


def advice(channels: Sequence[FlaggedChannel]) -> list[str]:
    """Its example is no channel of the user's, since any of those may be a real beacon."""
    if all(channel.normal for channel in channels):
        return []
    return [
        "Those left flagged may be real beacons: find out what makes each. To mark one that proves honest, give",
        "--rules a YAML file such as: rules: [{label: benign, target: 192.0.2.7, port: 443}]",
    ]


def _row(channel: FlaggedChannel) -> list[str]:
    sources = printable(channel.source[:64]) + (f" and {channel.sources - 1:,} more" if channel.sources > 1 else "")
    return [printable(channel.target[:64]), str(channel.port or ""), sources, count(channel.flows), channel.behaviour]
