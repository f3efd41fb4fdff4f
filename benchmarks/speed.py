"""The tables of docs/measurements/speed.md: fedids beside each peer, as whole processes, in one run.

python benchmarks/speed.py DATA [JOB...]
"""

import argparse
import gzip
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from processes import FEDIDS, Usage, measure
from tables import heading, row

HERE = Path(__file__).parent
FULL_SIZE = 2_830_743
"""The flows of CIC-IDS2017."""
NETWORKS_SIZE = 246_123
PLAIN_LOOP_SECONDS = 480


class Bench:
    """The inputs, each made when it is first needed."""

    def __init__(self, data: Path, folder: Path) -> None:
        self.data, self.folder = data, folder

    @cached_property
    def sample(self) -> Path:
        with gzip.open(self.data / "cic-ids2017/sample.csv.gz") as packed, (self.folder / "sample").open("wb") as file:
            file.writelines(packed)
        return Path(file.name)

    def repeated(self, flows: int) -> Path:
        """So many of the sample's rows. They are never held here, which would count in every child's memory."""
        if not (path := self.folder / f"{flows}.csv").exists():
            with self.sample.open("rb") as rows, path.open("wb") as file:
                file.write(header := next(rows))
                for done in range(0, flows, sum(1 for _ in rows)):
                    rows.seek(len(header))
                    file.writelines(itertools.islice(rows, flows - done))
        return path

    def zeek_log(self, flows: int) -> Path:
        """The five networks' captures, over and over, each moved in time to follow the last."""
        if not (path := self.folder / f"{flows}.log").exists():
            with path.open("wb") as file:
                lines = self._zeek_lines()
                file.write(next(lines))
                file.writelines(itertools.islice(lines, flows))
        return path

    def _zeek_lines(self) -> Iterator[bytes]:
        """The header comes first."""
        captures, now = sorted(self.data.glob("networks/*/*")), 1.6e9
        for n, capture in enumerate(itertools.cycle(captures)):
            lines = gzip.decompress(capture.read_bytes()).splitlines(keepends=True)
            if not n:
                yield b"".join(itertools.takewhile(lambda line: line.startswith(b"#"), lines))
            records = [line.split(b"\t", 1) for line in lines if not line.startswith(b"#")]
            starts = [float(start) for start, _ in records]
            shift = now - min(starts)
            yield from (b"%.6f\t%s" % (start + shift, rest) for start, (_, rest) in zip(starts, records, strict=True))
            now = max(starts) + shift + 1

    def simulate(self, *options: object, data: Path | None = None, name: str = "run") -> tuple[Usage, str]:
        """With the accuracy on test flows."""
        usage = measure(FEDIDS, "simulate", "--data", data or self.sample, *options, "--out", self.folder / name)
        results = json.loads((self.folder / name / "results.json").read_text())
        return usage, f"{results['runs']['federated']['accuracy']:.2%} on {results['data']['test']:,} test flows"

    def model(self, name: str) -> Path:
        if not (path := self.folder / name / "model.safetensors").exists():
            self.simulate("--model", name, name=name)
        return path

    def detect(self, model: str, flows: int) -> list[object]:
        return ["detect", self.model(model), self.repeated(flows), "--all", "--format", "csv"]


def script(name: str, *arguments: object) -> list[str]:
    return [sys.executable, str(HERE / f"{name}.py"), *map(str, arguments)]


def printed(command: list[str]) -> list[list[float]]:
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return [[float(word) for word in line.split()] for line in lines]


def show(name: str, usage: Usage, *further: str) -> None:
    row(name, f"{usage.seconds:.{2 if usage.seconds < 10 else 1}f}", f"{usage.megabytes:,.0f}", *further)


def race(flows: int, own: list[object], peer_name: str, peer: list[str], times: int) -> None:
    """They take turns, so that a busy spell of the machine slows both."""
    turns = [(measure(FEDIDS, *own), measure(*peer)) for _ in range(times)]
    ours, theirs = (sorted(usages)[times // 2] for usages in zip(*turns, strict=True))
    show(f"fedids, {flows:,} flows", ours, f"{flows / ours.seconds:,.0f}", "")
    show(peer_name, theirs, f"{flows / theirs.seconds:,.0f}", f"{theirs.seconds / ours.seconds:.2f}")


def detect(bench: Bench) -> None:
    heading("`gat`", "Seconds", "Peak MB", "Flows a second", "Times fedids's time")
    measure(*script("peers/arrow_xgboost", "train", trees := bench.folder / "cic.ubj", bench.sample))
    for flows, times in ((100, 5), (FULL_SIZE, 5), (10**7, 1)):
        peer = script("peers/arrow_xgboost", "detect", trees, bench.repeated(flows))
        race(flows, bench.detect("gat", flows), "Arrow and XGBoost", peer, times)
    bench.repeated(10**7).unlink()


def cnn_bilstm(bench: Bench) -> None:
    heading("`cnn-bilstm`", "Seconds", "Peak MB", "Flows a second", "Times fedids's time")
    peer = script("peers/plain_cnn_bilstm", bench.model("cnn-bilstm"), bench.repeated(FULL_SIZE))
    race(FULL_SIZE, bench.detect("cnn-bilstm", FULL_SIZE), "pandas and plain PyTorch", peer, 1)


def starter(bench: Bench) -> None:
    heading("`starter`", "Seconds", "Peak MB", "Flows a second", "Times fedids's time")
    measure(*script("peers/polars_windows", "train", trees := bench.folder / "zeek.ubj", bench.zeek_log(NETWORKS_SIZE)))
    for flows, times in ((1000, 5), (10**7, 3)):
        peer = script("peers/polars_windows", "detect", trees, bench.zeek_log(flows))
        race(flows, ["detect", "starter", bench.zeek_log(flows)], "Polars and XGBoost", peer, times)


def predict(bench: Bench) -> None:
    heading("In one process", "`predict` on a DataFrame, s", "`detect` on the file, s", "Times predict's time")
    for flows in (100, 10**6):
        for name, model, path in (
            ("`gat`", bench.model("gat"), bench.repeated(flows)),
            ("`starter`", "starter", bench.zeek_log(flows)),
        ):
            ((own, peer),) = printed(script("predicting", model, path))
            row(f"{name}, {flows:,} flows", f"{own:.3g}", f"{peer:.3g}", f"{peer / own:.2f}")


def learning(bench: Bench) -> None:
    def curve(command: list[str]) -> list[tuple[float, float]]:
        began = time.time()
        return [(at - began, accuracy) for at, accuracy in printed(command)]

    heading("On the CIC sample", "Seconds", "Peak MB", "Accuracy", "Times sooner")
    peer = curve(script("peers/plain_fedavg", bench.sample, PLAIN_LOOP_SECONDS))
    seconds, best = max(peer, key=lambda point: point[1])
    row("The plain loop, to its best accuracy", f"{seconds:.0f}", "", f"{best:.2%}", "")
    sooner, accuracy = next(point for point in curve(script("learning", bench.sample)) if point[1] >= best)
    row("fedids, to as much", f"{sooner:.1f}", "", f"{accuracy:.2%}", f"{seconds / sooner:.0f}")
    usage, scored = bench.simulate(name="gat")
    show("`simulate`, the whole run", usage, scored, f"{seconds / usage.seconds:.0f}")
    show("`simulate --epsilon 3`", *bench.simulate("--epsilon", 3), "")
    show("`compare` on synthetic flows, the demo", measure(FEDIDS, "compare", "--out", bench.folder / "run"), "", "")


def step(bench: Bench) -> None:
    heading("Graphs, flows", "Step, ms", "With `GATConv`", "Times faster", "Layer, ms", "`GATConv`", "Times faster")
    for graphs, batch in itertools.product(("training", "full"), (205, 1029, 4096)):
        own, peer = (printed(script("gat_step", bench.sample, batch, graphs, kind))[0] for kind in ("ours", "GATConv"))
        cells = [f"{figure:.2f}" for a, b in zip(own, peer, strict=True) for figure in (1000 * a, 1000 * b, b / a)]
        row(f"{graphs}, {batch:,}", *cells)


def rows(bench: Bench) -> None:
    heading("`simulate` on synthetic flows", "Seconds", "Peak MB", "Accuracy")
    for flows in (FULL_SIZE // 10, FULL_SIZE):
        measure(FEDIDS, "data", "synth", "--rows", flows, "--out", made := bench.folder / "made.csv")
        show(f"{flows:,}", *bench.simulate(data=made))
    show(f"{FULL_SIZE:,}, `--epsilon 3`", *bench.simulate("--epsilon", 3, data=made))


def sites(bench: Bench) -> None:
    heading("`simulate` on the CIC sample", "Seconds", "Peak MB", "Accuracy")
    for options in ("--sites 5", "--sites 100", "--sites 100 --participation 0.2"):
        show(f"`{options}`", *bench.simulate(*options.split()))


JOBS = {
    job.__name__.replace("_", "-"): job for job in (learning, detect, cnn_bilstm, starter, predict, step, rows, sites)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cic-ids2017/sample.csv.gz")
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=f"any of {', '.join(JOBS)}")
    options = parser.parse_args()
    if unknown := set(options.jobs) - JOBS.keys():
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.data, Path(folder))
        for job in options.jobs:
            JOBS[job](bench)


if __name__ == "__main__":
    main()
