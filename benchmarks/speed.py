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
from functools import cached_property
from pathlib import Path

from processes import FEDIDS, Usage, measure

HERE = Path(__file__).parent
FULL_SIZE = 2_830_743
"""The flows of CIC-IDS2017."""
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

    def simulate(self, *options: object, data: Path | None = None, name: str = "run") -> tuple[Usage, str]:
        """With the accuracy on test flows."""
        usage = measure(FEDIDS, "simulate", "--data", data or self.sample, *options, "--out", self.folder / name)
        results = json.loads((self.folder / name / "results.json").read_text())
        return usage, f"{results['runs']['federated']['accuracy']:.2%} on {results['data']['test']:,} test flows"

    def model(self, name: str) -> Path:
        if not (path := self.folder / name / "model.safetensors").exists():
            self.simulate("--model", name, name=name)
        return path

    def detect(self, model: str, flows: int, times: int = 1) -> Usage:
        command = (FEDIDS, "detect", self.model(model), self.repeated(flows), "--all", "--format", "csv")
        return measure(*command, times=times)


def script(name: str, *arguments: object) -> list[str]:
    return [sys.executable, str(HERE / f"{name}.py"), *map(str, arguments)]


def printed(command: list[str]) -> list[list[float]]:
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return [[float(word) for word in line.split()] for line in lines]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(first: str, *others: str) -> None:
    print()
    row(first, *others)
    print("|---" + "|--:" * len(others) + "|")


def show(name: str, usage: Usage, *further: str) -> None:
    row(name, f"{usage.seconds:.{2 if usage.seconds < 10 else 1}f}", f"{usage.megabytes:,.0f}", *further)


def detect(bench: Bench) -> None:
    heading("2,830,743 flows", "Seconds", "Peak MB", "Times fedids's time")
    show("fedids, `gat`", own := bench.detect("gat", FULL_SIZE, times=3), "")
    for kind, name in (("forest", "a random forest"), ("xgboost", "XGBoost")):
        measure(*script("peers/trees", "train", saved := bench.folder / kind, bench.sample, kind))
        peer = measure(*script("peers/trees", "detect", saved, bench.repeated(FULL_SIZE)), times=3)
        show(f"pandas and {name}", peer, f"{peer.seconds / own.seconds:.2f}")
    show("fedids on 10 million flows", more := bench.detect("gat", 10**7), f"{more.seconds / own.seconds:.2f}")
    bench.repeated(10**7).unlink()


def cnn_bilstm(bench: Bench) -> None:
    heading("2,830,743 flows", "Seconds", "Peak MB", "Flows a second", "Times fedids's time")
    own = bench.detect("cnn-bilstm", FULL_SIZE, times=3)
    peer = measure(*script("peers/plain_cnn_bilstm", bench.model("cnn-bilstm"), bench.repeated(FULL_SIZE)), times=3)
    show("fedids, `cnn-bilstm`", own, f"{FULL_SIZE / own.seconds:,.0f}", "")
    show("pandas and plain PyTorch", peer, f"{FULL_SIZE / peer.seconds:,.0f}", f"{peer.seconds / own.seconds:.2f}")


def starter(bench: Bench) -> None:
    """The five networks' logs, one after another and then again. pandas only reads the file."""
    logs = [gzip.decompress(log.read_bytes()).splitlines(keepends=True) for log in bench.data.glob("networks/*/*")]
    lines = [line for log in logs for line in log if not line.startswith(b"#")]
    header, path = [line for line in logs[0][:10] if line.startswith(b"#")], bench.folder / "conn.log"
    heading("`detect starter`", "Seconds", "Peak MB", "Flows a second", "Times pandas reading it")
    for flows in (1000, 3_000_000):
        with path.open("wb") as file:
            file.writelines(itertools.chain(header, itertools.islice(itertools.cycle(lines), flows)))
        own = measure(FEDIDS, "detect", "starter", path, times=3)
        reading = f"import pandas; pandas.read_csv({str(path)!r}, sep='\\t', comment='#', header=None)"
        peer = measure(sys.executable, "-W", "ignore", "-c", reading, times=3)
        show(f"{flows:,} flows", own, f"{flows / own.seconds:,.0f}", f"{own.seconds / peer.seconds:.1f}")


def start(bench: Bench) -> None:
    heading("Starting up", "Seconds", "Peak MB", "Times the imports' time")
    for name, own, modules in (
        ("`detect` on 100 flows", bench.detect("gat", 100, times=5), "torch, torch_geometric"),
        ("`--help`", measure(FEDIDS, "--help", times=5), "typer"),
    ):
        imports = measure(sys.executable, "-c", f"import {modules}", times=5)
        show(name, own, f"{own.seconds / imports.seconds:.2f}")
        show(f"`import {modules}`", imports, "")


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
    job.__name__.replace("_", "-"): job for job in (learning, detect, cnn_bilstm, starter, start, step, rows, sites)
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
