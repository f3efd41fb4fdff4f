"""What a site's security team has to read: the commands of a site and an analyst load no code of simulations."""

import subprocess
import sys
from pathlib import Path

import pytest

from deployment.federation import Federation, Process

STORED = Path(__file__).with_name("stored")
FLOWS = STORED / "flows-1.csv.gz"
WITHOUT = (
    "import sys; sys.modules.update(dict.fromkeys(sys.argv.pop(1).split())); from fedids_cli.main import main; main()"
)


def without(packages, *arguments):
    return [sys.executable, "-c", WITHOUT, packages, *map(str, arguments)]


@pytest.mark.parametrize(
    "arguments",
    [
        ["detect", STORED / "gat-1.safetensors", FLOWS],
        ["evaluate", STORED / "gat-1.safetensors", FLOWS],
        ["explain", STORED / "gat-1.safetensors", FLOWS, "--row", 1, "--out", "why.html"],
        ["hosts", "rank", STORED / "hosts-1.safetensors", FLOWS],
        ["attack-graph", "trace", STORED / "attack-graph-1.safetensors", STORED / "graph-1", FLOWS, "--out", "t.html"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_using_a_model_needs_the_library_alone(tmp_path, arguments):
    (tmp_path / "run.yaml").write_text("rounds: 5\nsites: 3\nquorum: 2\n")
    command = without("fedids_sim fedids_server fedids_client", *arguments, "--config", "run.yaml")
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout, done.stderr


def test_marking_an_incident_waits_for_no_heavy_library(tmp_path):
    (tmp_path / "incidents.jsonl").touch()
    command = without("torch numba pandas matplotlib", "mark", "incidents.jsonl", "0" * 12, "true", "--data", ".")
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "incidents.jsonl" in done.stderr, done.stderr


def test_a_site_and_a_coordinator_each_need_only_their_own_package(tmp_path):
    with Federation(tmp_path) as federation:
        site, server = federation.add_site("a").path, federation.folder.path
        commands = {
            "a": without("fedids_sim fedids_server", "client", "run", site),
            "server": without(
                "fedids_sim fedids_client", "server", "run", server, "--rounds", 2, "--out", tmp_path / "run"
            ),
        }
        federation.processes |= {name: Process(tmp_path / f"{name}.log", *each) for name, each in commands.items()}
        assert all("Wrote " in process.ends() for process in federation.processes.values())
