"""Writing flows with their new labels, as a CSV that fedids reads back to the same features."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, Protocol

import pyarrow as pa

from fedids.base.errors import UserError
from fedids.flows.arrays import from_numpy, from_strings
from fedids.flows.io.formats import CONTEXT_FIELDS
from fedids.flows.io.reader import stop_at, stream_flows
from fedids.flows.io.safe_csv import write_csv
from fedids.flows.label_names import ATTACK, meanings
from fedids.flows.options import ReadOptions
from fedids.flows.schema import BENIGN
from fedids.flows.schemas import BASIC, CIC
from fedids.flows.table import Flows


class Labeller(Protocol):
    def label(self, flows: Flows) -> list[str]:
        """A class name for each flow."""

    def doubts(self) -> list[str]:
        """After the last flow, what suggests that the labels are not what the user meant."""


def write_labelled(paths: Sequence[Path], reading: ReadOptions, labeller: Labeller, out: BinaryIO) -> Counter[str]:
    """Return how many flows got each label."""
    if reading.behaviour:  # history is worked out when the labelled flows are read
        reading = reading.model_copy(update={"schema_name": BASIC.name})
    counts = Counter[str]()
    for flows in stream_flows(paths, reading, on_bad_row=stop_at):
        context = flows.context
        if context is None or flows.schema not in (BASIC, CIC) or context["src_ip"].null_count == len(flows):
            raise UserError(f"{flows.files[-1]} has no addresses to label by: export the flows with them.")
        labels = labeller.label(flows)
        verdicts = {label: BENIGN if meanings(label) == [BENIGN] else ATTACK for label in set(labels)}
        # The destination port is the first feature.
        columns = {name: context[name] for name in CONTEXT_FIELDS if name != "dst_port"}
        columns |= {feature.name: from_numpy(flows.values[:, n]) for n, feature in enumerate(flows.schema.features)}
        columns["label"] = from_strings([verdicts[label] for label in labels])
        columns["attack_type"] = from_strings(["" if label == verdicts[label] else label for label in labels])
        write_csv(pa.table(columns), out, first=not counts)
        counts.update(labels)
    if not counts:
        raise UserError(f"{paths[0]} holds no flows to label: `fedids data inspect` shows what it holds.")
    return counts
