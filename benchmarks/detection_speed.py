"""`fedids detect --all --format csv` against pandas with a random forest and with XGBoost, as whole processes.

python benchmarks/detection_speed.py DATA MODEL...      each MODEL trained on the CIC sample
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

# What a user of each peer would write. Its arguments are: train or detect, the model's file, and the flows.
PEER = """
import sys, joblib, numpy as np, pandas as pd
job, model, flows = sys.argv[1:]
table = pd.read_csv(flows)
values = np.nan_to_num(table.iloc[:, :-1].to_numpy(np.float32), posinf=0, neginf=0)
if job == "train":
    labels, names = pd.factorize(table.iloc[:, -1], sort=True)
    {make}
    joblib.dump((peer.fit(values, labels), np.array(names)), model)
else:
    peer, names = joblib.load(model)
    odds = peer.predict_proba(values)
    verdicts = {{"row": table.index + 1, "verdict": names[odds.argmax(1)], "score": (1 - odds[:, 0]).round(6)}}
    pd.DataFrame(verdicts).to_csv(sys.stdout, index=False)
"""
PEERS = {
    "sklearn": "from sklearn.ensemble import RandomForestClassifier as F; peer = F(100, max_depth=20, n_jobs=-1)",
    "xgboost": "from xgboost import XGBClassifier; peer = XGBClassifier()",
}
FEDIDS = Path(sys.executable).with_name("fedids")


def run(*command: object) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak megabytes."""
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def show(name: str, figures: tuple[float, float, float], peer: tuple[float, float, float]) -> None:
    wall, cpu, memory = figures
    print(
        f"| {name} | {wall:.1f} | {cpu:.1f} | {memory:,.0f} | {peer[0] / wall:.2f} | {peer[1] / cpu:.2f} |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--copies", type=int, default=20, help="how many times over to write the sample's rows")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sample, small, large, saved = (Path(folder, name) for name in ("sample.csv", "small.csv", "large.csv", "peer"))
        # The rows are never held here: a child's peak memory starts from its parent's.
        with gzip.open(options.data / "cic-ids2017/sample.csv.gz") as packed, sample.open("wb") as file:
            file.writelines(packed)
        with sample.open("rb") as rows, large.open("wb") as file:
            small.write_bytes(b"".join(next(rows) for _ in range(101)))
            for copy in range(options.copies):
                rows.seek(0)
                file.writelines(row for n, row in enumerate(rows) if n or not copy)
        print("| job | s | CPU s | peak MB | times faster | in CPU time |\n|---|--:|--:|--:|--:|--:|")
        forest = None
        for library in filter(find_spec, PEERS):
            peer = (sys.executable, "-c", PEER.format(make=PEERS[library]))
            run(*peer, "train", saved, sample)
            figures = run(*peer, "detect", saved, large)
            show(f"pandas and {library}", figures, forest := forest or figures)
        for model in options.models:
            show(f"fedids, {model}", run(FEDIDS, "detect", model, large, "--all", "--format", "csv"), forest)
        imports = run(sys.executable, "-c", "import torch, torch_geometric")
        show("importing torch and PyG", imports, imports)
        show("fedids on 100 flows", run(FEDIDS, "detect", options.models[0], small), imports)


if __name__ == "__main__":
    main()
