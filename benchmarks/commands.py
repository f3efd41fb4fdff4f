"""Time and peak memory of the commands and of the API's calls, on a small and a large input.

python benchmarks/commands.py DATA [WORD]... [--sizes FLOWS...]

With words, only the rows whose names hold one of them are timed. command_inputs.py describes the inputs. Training stops
after a few rounds, since a round takes as long on any input: speed.py times whole runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from processes import FEDIDS, measure
from tables import heading, usage_row

HERE = Path(__file__).resolve().parent
SIZES = (10_000, 200_000)
PANDAS = "import pandas; pandas.read_csv('conn.log', sep='\\t', comment='#', header=None, low_memory=False)"
# Its arguments are a number of flows and a command, which it stops once each flow has its line.
CATCH_UP = """
import itertools, subprocess, sys
with subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE) as follower:
    assert next(itertools.islice(follower.stdout, int(sys.argv[1]), None))
    follower.terminate()
"""
SHORT = "periods: 1000\nrounds: 20\nbatch: 160\n"

# Each may use what an earlier one wrote.
COMMANDS = """
data synth --network office --rows {flows} --out made.log
data inspect conn.log
data inspect nfdump.csv
data inspect capture.pcap
data inspect own.csv --schema own --label Attack
data label conn.log --rules rules.yaml --out labelled.csv
data label conn.log --alerts eve.json --out labelled.csv
simulate --data own.csv --schema own --label Attack --split by-column:plant --rounds 3 --out own
detect starter conn.log --format incidents --out incidents.json
detect starter conn.log --format ocsf --suppress suppress.yaml
detect starter conn.log --format html
detect starter conn.log --format eve
mark incidents.json {incident} false --data marked --suppress marked.yaml
evaluate starter conn.log
evaluate starter conn.log --noise
explain starter conn.log --row {flows}
calibrate starter conn.log --rules rules.yaml --out fitted.safetensors
hosts train conn.log --schema basic --rounds 20 --out hosts
hosts rank hosts/model.safetensors conn.log
hosts rank starter conn.log
attack-graph train graph --data cic.csv --config short.yaml --out graphs
attack-graph trace graphs/model.safetensors graph cic.csv --out trace.html
server init server --address 127.0.0.1:9092
server status server
client init site --name site --data conn.log --epsilon-limit 3
client status site
"""


def commands(flows: int) -> Iterator[tuple[str, list[object]]]:
    yield "pandas, reading conn.log", [sys.executable, "-c", PANDAS]
    for line in COMMANDS.strip().splitlines():
        incident = Path("incidents.json").exists() and _first_incident()
        yield f"`{line.split(' --out')[0]}`", [FEDIDS, *line.format(flows=flows, incident=incident).split()]
    follow = [FEDIDS, "detect", "starter", "conn.log", "--follow", "--all", "--format", "csv", "--state", "state.json"]
    yield "`detect starter conn.log --follow`, catching up", [sys.executable, "-c", CATCH_UP, flows, *follow]


def _first_incident() -> str:
    with Path("incidents.json").open() as lines:
        return next(incident["id"] for incident in map(json.loads, lines) if incident["source"] and incident["target"])


def time_all(data: Path, flows: int, words: list[str]) -> None:
    """In the current folder, which also stands for the user's own, so that no ledger is left behind."""
    os.environ["XDG_STATE_HOME"] = str(Path("state").resolve())
    measure(sys.executable, HERE / "command_inputs.py", data, ".", flows)
    Path("short.yaml").write_text(SHORT)
    Path("marked").mkdir()
    for name, command in commands(flows):
        if not words or any(word in name for word in words):
            usage_row(name, flows, *measure(*command))
    if not words or "api" in words:
        subprocess.run([sys.executable, HERE / "api_calls.py", ".", str(flows)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve(), help="the folder of public data sets")
    parser.add_argument("words", nargs="*", help="such as hosts, or api")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, metavar="FLOWS")
    options = parser.parse_args()
    heading("command", "flows", "s", "CPU s", "peak MB")
    for flows in options.sizes:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            time_all(options.data, flows, options.words)


if __name__ == "__main__":
    main()
