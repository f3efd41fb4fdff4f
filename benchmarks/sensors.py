"""How far the same traffic differs between sensors once read, and how many verdicts that changes.

    fedids simulate --data DATA/cic-ids2017/sample.csv.gz --schema basic --out basic
    python benchmarks/sensors.py DATA basic/model.safetensors

Needs Suricata and the `captures` extra. Captures are metered by both. Zeek logs count payload and IP bytes
side by side, so they are read once as they are and once as NetFlow would give them.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedids.detection.verdicts import judge
from fedids.flows.reader import read_flows
from fedids.flows.reading import ColumnMap, Reading
from fedids.model_file import load_model

SURICATA_CONFIG = "%YAML 1.1\n---\noutputs: [eve-log: {enabled: yes, filename: eve.json, types: [flow]}]\n"


def by_connection(path: Path) -> NDArray[np.float32]:
    flows = read_flows([path], Reading(assume_benign=True), purpose="evaluate", context=True)
    return flows.values[np.lexsort((flows.values[:, 0], flows.context["src_port"]))]


def through_suricata(capture: Path) -> NDArray[np.float32]:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "suricata.yaml")
        config.write_text(SURICATA_CONFIG)
        options = ["-k", "none", "--runmode", "single", "--disable-detection"]
        subprocess.run(
            ["suricata", "-c", config, "-r", capture, "-l", folder, *options], check=True, capture_output=True
        )
        return by_connection(Path(folder, "eve.json"))


def zeek_both_ways(log: Path) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Without the flows whose payload Zeek leaves unset, which is estimated either way."""
    exact = read_flows([log], Reading(assume_benign=True), purpose="evaluate").values
    names = {
        "fwd_packets": "orig_pkts",
        "bwd_packets": "resp_pkts",
        "protocol": "proto",
        "src_ip": "id.orig_h",
    }
    names |= {"dst_port": "id.resp_p", "fwd_bytes": "orig_ip_bytes", "bwd_bytes": "resp_ip_bytes"}
    # A column map allows no unset duration, so any other column stands in, and Zeek's is put back.
    columns = ColumnMap(**names, duration="missed_bytes", duration_unit="s", bytes_count="ip")
    estimated = read_flows([log], Reading(assume_benign=True, columns=columns), purpose="evaluate").values
    estimated[:, 1] = exact[:, 1]
    return exact[exact[:, 1] > 0], estimated[exact[:, 1] > 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("model", type=Path, help="a model in the basic schema")
    options = parser.parse_args()
    detector = load_model(options.model).detector
    pairs = {
        path.name: (by_connection(path), through_suricata(path)) for path in sorted(options.data.glob("captures/*"))
    } | {path.name: zeek_both_ways(path) for path in sorted(options.data.glob("exporters/zeek-*"))}

    print("| traffic | flows | same port and packets | same payload | called attacks | verdicts changed |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (exact, estimated) in pairs.items():
        same = [(exact[:, at] == estimated[:, at]).all(axis=1).sum() for at in ([0, 2, 3], [4, 5])]
        before, after = (judge(detector, values).classes for values in (exact, estimated))
        counts = (len(exact), *same, np.count_nonzero(before), (before != after).sum())
        print(f"| {name}", *(f"{count:,}" for count in counts), sep=" | ", end=" |\n")


if __name__ == "__main__":
    main()
