"""Plain attacks and normal flows, written by hand and not by the generator, as each sensor would log them."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd

import fedids
from fedids.flows.behaviour.schema import COLUMNS
from fedids.flows.io.reader import stop_at, stream_flows
from fedids.flows.options import ReadOptions
from sensor_log import FIELDS, connection

NOON = 1_714_564_800.0


def flows(times, source="10.0.0.5", target="203.0.113.9", port=443, sent=400, received=900, duration=0.2):
    """TCP connections. With nothing `received`, they are single unanswered SYNs."""
    frame = pd.DataFrame({"ts": NOON + np.asarray(times, float), "source": source, "target": target, "port": port})
    frame["source_port"] = 20_000 + np.arange(len(frame)) * 7 % 40_000
    answered = np.broadcast_to(received, len(frame)) > 0
    frame["sent"], frame["received"], frame["duration"] = sent * answered, received, duration * answered
    frame["fwd"], frame["bwd"] = np.where(answered, 6, 1), np.where(answered, 5 + frame["received"] // 1400, 0)
    return frame


def scan(count=200, start=0, **given):
    return flows(start + np.arange(count) / 100, target="10.0.0.9", port=np.arange(count) + 1, received=0, **given)


def beacon(count=20, period=60, jitter=0.1, **given):
    return flows(np.cumsum(period * np.random.default_rng(0).uniform(1 - jitter, 1 + jitter, count)), **given)


def browsing(count=400, seconds=1200, **given):
    random = np.random.default_rng(1)
    times = np.sort(random.uniform(0, seconds, count // 10).repeat(10) + random.exponential(1, count))
    targets = [f"198.51.{n % 7}.{n}" for n in random.integers(1, 120, count)]
    sent, received = (random.lognormal(mean, 1.2, count).astype(int) + 100 for mean in (7, 9))
    return flows(times, target=targets, sent=sent, received=received, duration=random.exponential(9, count), **given)


def together(*frames):
    """In order of ending, as Zeek writes them."""
    frame = pd.concat(frames)
    return frame.iloc[np.argsort(frame["ts"] + frame["duration"], kind="stable")].reset_index(drop=True)


def _cells(f):
    ends = (f.source, f.source_port, f.target, f.port)
    return connection(f.ts, ends, f.duration, (f.sent, f.received), (f.fwd, f.bwd), syn_options=8)


def _ip_bytes(flow):
    return _cells(flow)[-2:]


def as_zeek(frame):
    if "label" in frame:
        rows = [(*FIELDS, "label"), *((*_cells(f), f.label) for f in frame.itertuples())]
    else:
        rows = [FIELDS, *map(_cells, frame.itertuples())]
    return "".join(",".join(map(str, cells)) + "\n" for cells in rows)


def as_suricata(frame):
    def event(f):
        start, end = (datetime.fromtimestamp(at, UTC).strftime("%FT%T.%f%z") for at in (f.ts, f.ts + f.duration))
        sent, received = _ip_bytes(f)
        counts = {"pkts_toserver": f.fwd, "pkts_toclient": f.bwd, "start": start, "end": end}
        counts |= {"bytes_toserver": sent + 14 * f.fwd, "bytes_toclient": received + 14 * f.bwd}
        ends = {"src_ip": f.source, "src_port": f.source_port, "dest_ip": f.target, "dest_port": f.port}
        return json.dumps({"event_type": "flow", "proto": "TCP", **ends, "flow": counts}) + "\n"

    return "".join(map(event, frame.itertuples()))


def as_netflow(frame):
    lines = [
        "IPV4_SRC_ADDR,L4_SRC_PORT,IPV4_DST_ADDR,L4_DST_PORT,PROTOCOL,IN_PKTS,OUT_PKTS,IN_BYTES,OUT_BYTES,"
        "FLOW_START_MILLISECONDS,FLOW_DURATION_MILLISECONDS"
    ]
    for f in frame.itertuples():
        times = int(f.ts * 1000), int(f.duration * 1000)
        lines.append(
            ",".join(map(str, [f.source, f.source_port, f.target, f.port, 6, f.fwd, f.bwd, *_ip_bytes(f), *times]))
        )
    return "\n".join(lines) + "\n"


def saved(folder, *frames, form=as_zeek):
    paths = [folder / f"{len(list(folder.iterdir())) + n}.log" for n in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        path.write_text(form(frame))
    return paths


def values_of(paths, feature=None, **options):
    chunks = stream_flows(paths, ReadOptions(schema="behaviour", **options), on_bad_row=stop_at)
    values = np.concatenate([chunk.values for chunk in chunks])
    return values[:, COLUMNS[feature]] if feature else values


def verdicts_of(paths):
    return fedids.load("starter").predict(paths)["verdict"].to_numpy()
