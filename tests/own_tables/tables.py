"""Tables with columns of their own."""

import numpy as np
import pandas as pd

FEATURES = ["dport", "proto", "size", "gap", "load", "urgent"]
LEFT_OUT = {"id": "id", "ts": "time", "src_ip": "address", "sport": "source port", "Label": "label"}
OWN = {"schema": "own", "label": "Kind"}
FLAGS = ("--schema", "own", "--label", "Kind")
QUICK = {"model": "mlp", "width": 16, "rounds": 12, "sites": 2, "progress": False}


def table(rows=900, seed=0):
    """Floods have short gaps and scans are small. No column tells all three classes, or all attacks."""
    random = np.random.default_rng(seed)
    kind = random.choice(3, rows, p=[0.5, 0.25, 0.25])
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "ts": 1_714_550_400 + random.integers(0, 86_400, rows),
            "src_ip": [f"192.0.2.{n}" for n in random.integers(1, 200, rows)],
            "sport": random.integers(1024, 65_536, rows),
            "dport": random.choice([22, 80, 443], rows),
            "proto": random.choice(["tcp", "udp", "icmp"], rows),
            "size": np.where(kind == 2, 40, 900) + random.integers(0, 40, rows),
            "gap": (np.where(kind == 1, 1e-5, 1e-3) * random.uniform(1, 3, rows)).round(8),
            "load": np.where(random.random(rows) < 0.1, np.nan, random.random(rows).round(4)),
            "urgent": random.random(rows) < 0.5,
            "Label": np.minimum(kind, 1),
            "Kind": np.array(["BenignTraffic", "SYN Flood", "Scan (TCP)"])[kind],
        }
    )


def saved(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_csv(path, index=False)
    return path
