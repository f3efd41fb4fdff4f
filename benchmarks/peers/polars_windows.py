"""Detection on a Zeek log as a user of Polars would write it: windows over earlier flows, and a binary XGBoost.

polars_windows.py train|detect MODEL LOG

It has 30 features of the flow, its source and its channel, where `behaviour` has 136 of four tracks and six neighbours.
It prints each pair of addresses that has ten flagged flows.
"""

import sys
from pathlib import Path

import polars as pl
import xgboost
from polars import col

job, model, log = sys.argv[1:]
with Path(log).open() as file:
    names = next(line for line in file if line.startswith("#fields")).split()[1:]
COUNTS = ("duration", "orig_pkts", "resp_pkts", "orig_bytes", "resp_bytes")
SOURCE, CHANNEL = "id.orig_h", "channel"
PAIR = (SOURCE, "id.resp_h")

flows = pl.scan_csv(
    log,
    separator="\t",
    comment_prefix="#",
    quote_char=None,
    has_header=False,
    null_values="-",
    schema=dict.fromkeys(names, pl.String)
    | dict.fromkeys(COUNTS, pl.Float32)
    | {"ts": pl.Float64, "id.resp_p": pl.UInt16},
)
flows = flows.select(
    *PAIR,
    col(COUNTS).fill_null(0),
    *["label"] * (job == "train"),
    time=(col("ts") * 1e6).cast(pl.Datetime("us")),
    source=col(SOURCE).hash(),
    channel=pl.struct(*PAIR, "id.resp_p", "proto").hash(),
    tcp=col("proto") == "tcp",
    udp=col("proto") == "udp",
    web=col("id.resp_p").is_in([80, 443]),
    system=col("id.resp_p") < 1024,
    private=col("id.resp_h").str.contains(r"^(10|192\.168|172\.(1[6-9]|2\d|3[01]))\."),
    failed=col("conn_state").is_in(["S0", "REJ", "RSTOS0", "SH"]).cast(pl.Float32),
    one=pl.lit(1, pl.Float32),
).sort("time")
flows = flows.with_columns(
    new=col(CHANNEL).is_first_distinct().cast(pl.Float32),
    gap=col("time").diff().over(CHANNEL).dt.total_microseconds().cast(pl.Float32).log1p(),
    age=(col("time") - col("time").first().over(CHANNEL)).dt.total_seconds().cast(pl.Float32),
    change=col("orig_bytes").log1p().diff().abs().over(CHANNEL),
).with_columns(failed_new=col("failed") * col("new"))
windows = [
    *(("source", name, span) for name in ("one", "failed", "new", "failed_new") for span in ("1m", "1h")),
    *((CHANNEL, "one", span) for span in ("1m", "1h", "1d")),
    (CHANNEL, "failed", "1h"),
]
table = flows.with_columns(
    *(col(name).rolling_sum_by("time", span).over(key).alias(f"{key} {name} {span}") for key, name, span in windows),
    col("gap", "change").ewm_mean(alpha=0.15).over(CHANNEL).name.suffix(" mean"),
    col("gap").ewm_std(alpha=0.15).over(CHANNEL).name.suffix(" spread"),
).collect()
features = table.drop(*PAIR, "source", CHANNEL, "time", "one", "failed_new", "label", strict=False).cast(pl.Float32)
if job == "train":
    known = table["label"] != "ignore"
    attacks = table["label"].filter(known) != "benign"
    xgboost.XGBClassifier().fit(features.filter(known).to_numpy(), attacks.to_numpy()).save_model(model)
else:
    trees = xgboost.Booster(model_file=model)
    parts = features.iter_slices(100_000)
    scores = pl.concat(pl.Series(trees.inplace_predict(part.to_numpy(order="c"))) for part in parts)
    flagged = table.filter(scores > 0.5).group_by(PAIR).agg(flows=pl.len(), first=col("time").min())
    flagged.filter(col("flows") >= 10).sort("flows", descending=True).write_csv(sys.stdout)
