"""How far the same traffic differs between sensors once read, and how many verdicts that changes.

python benchmarks/sensors.py DATA

Needs Suricata, which meters the captures as fedids does. Zeek's logs and the CIC sample count
both payload and headers, so they are read once as they are and once with IP bytes, as NetFlow counts them.
Two models judge them: one trained on the CIC sample as it is, and one with half of it read as NetFlow.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from processes import FEDIDS
from tables import heading, row

from fedids.detection.verdicts import predict
from fedids.flows.io.reader import read_flows
from fedids.flows.options import ColumnMap, ReadOptions
from fedids.flows.schemas import BASIC
from fedids.flows.table import Flows
from fedids.models.detector import Detector
from fedids.models.model_file import load_model

Values = NDArray[np.float32]

IN_BASIC = ReadOptions(schema="basic", assume_benign=True)
SURICATA_CONFIG = "%YAML 1.1\n---\noutputs: [eve-log: {enabled: yes, filename: eve.json, types: [flow]}]\n"


def by_connection(path: Path) -> Values:
    flows = read_flows([path], IN_BASIC, purpose="evaluate", context=True)
    return flows.values[np.lexsort((flows.values[:, 0], flows.context["src_port"]))]


def through_suricata(capture: Path) -> Values:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "suricata.yaml")
        config.write_text(SURICATA_CONFIG)
        options = ["-k", "none", "--runmode", "single", "--disable-detection"]
        subprocess.run(
            ["suricata", "-c", config, "-r", capture, "-l", folder, *options], check=True, capture_output=True
        )
        return by_connection(Path(folder, "eve.json"))


def zeek_both_ways(log: Path) -> tuple[Values, Values]:
    """Without the flows whose payload Zeek leaves unset, which is estimated either way."""
    exact = read_flows([log], IN_BASIC, purpose="evaluate").values
    names = {
        "fwd_packets": "orig_pkts",
        "bwd_packets": "resp_pkts",
        "protocol": "proto",
        "src_ip": "id.orig_h",
    }
    names |= {"dst_port": "id.resp_p", "fwd_bytes": "orig_ip_bytes", "bwd_bytes": "resp_ip_bytes"}
    # A column map allows no unset duration, so any other column stands in, and Zeek's is put back.
    columns = ColumnMap(**names, duration="missed_bytes", duration_unit="s", bytes_count="ip")
    estimated = read_flows([log], IN_BASIC.model_copy(update={"columns": columns}), purpose="evaluate").values
    estimated[:, 1] = exact[:, 1]
    return exact[exact[:, 1] > 0], estimated[exact[:, 1] > 0]


def as_netflow(cic: Flows) -> tuple[NDArray[np.bool_], Values]:
    """Which flows are TCP, less the few whose header lengths overflowed, and those flows read as NetFlow."""
    at = [feature.name for feature in cic.schema.features].index
    headers = cic.values[:, [at("Fwd Header Length"), at("Bwd Header Length")]]
    tcp = (cic.values[:, at("Init_Win_bytes_forward")] >= 0) & (headers >= 0).all(axis=1)
    port, duration, packets, payload = np.hsplit(cic.values[tcp, :6].astype(np.float64), [1, 2, 4])
    ip_bytes = payload + headers[tcp] + 20 * packets
    names = "L4_DST_PORT,FLOW_DURATION_MILLISECONDS,IN_PKTS,OUT_PKTS,IN_BYTES,OUT_BYTES,PROTOCOL"
    with tempfile.TemporaryDirectory() as folder:
        table = np.hstack([port, duration / 1000, packets, ip_bytes, np.full_like(port, 6)])
        np.savetxt(netflow := Path(folder, "netflow.csv"), table, "%.3f", ",", header=names, comments="")
        return tcp, read_flows([netflow], IN_BASIC, purpose="evaluate").values


def trained_on(values: Values, labels: NDArray[np.int16]) -> Detector:
    names = ",".join([*(feature.name for feature in BASIC.features), "label"])
    with tempfile.TemporaryDirectory() as folder:
        table = np.column_stack([values, labels])
        np.savetxt(data := Path(folder, "flows.csv"), table, "%.10g", ",", header=names, comments="")
        command = [FEDIDS, "simulate", "--data", data, "--out", f"{folder}/run"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return load_model(Path(folder, "run/model.safetensors")).detector


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    data = parser.parse_args().data
    pairs = {path.name: (by_connection(path), through_suricata(path)) for path in sorted(data.glob("captures/*"))}
    pairs |= {path.name: zeek_both_ways(path) for path in sorted(data.glob("exporters/zeek-*"))}
    cic = read_flows([data / "cic-ids2017/sample.csv.gz"], ReadOptions(binary=True), purpose="train")
    tcp, netflow = as_netflow(cic)
    pairs["CIC sample, TCP"] = (cic.values[tcp, :6], netflow)

    mixed = cic.values[:, :6].copy()
    mixed[np.flatnonzero(tcp)[::2]] = netflow[::2]
    detectors = [trained_on(values, cic.labels) for values in (cic.values[:, :6], mixed)]

    verdicts = ("one meter: attacks", "changed", "both meters: attacks", "changed")
    heading("traffic", "flows", "same port and packets", "same payload", *verdicts)
    for name, (exact, estimated) in pairs.items():
        counts = [len(exact), *((exact[:, at] == estimated[:, at]).all(axis=1).sum() for at in ([0, 2, 3], [4, 5]))]
        for detector in detectors:
            before, after = (predict(detector, values).classes for values in (exact, estimated))
            counts += [np.count_nonzero(before), (before != after).sum()]
        row(name, *(f"{count:,}" for count in counts))


if __name__ == "__main__":
    main()
