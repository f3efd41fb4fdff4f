"""`import fedids`, as a researcher uses it."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import command
import fedids
from fedids.flows.config_files import OTHER_KEYS
from fedids.flows.options import ReadOptions
from fedids_server.settings import CoordinatorSettings
from fedids_sim.nodes.settings import AttackGraphSettings, HostSettings
from fedids_sim.settings import SimulationSettings

ROOT = Path(__file__).parents[1]
QUICK = {"rounds": 4, "sites": 2, "progress": False}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("api") / "flows.csv"
    command.run("data", "synth", "--rows", 3000, "--out", path)
    return path


@pytest.fixture
def frame(path):
    return pd.read_csv(path)


@pytest.fixture(scope="module")
def run(path):
    return fedids.simulate(data=path, out=path.with_name("run"), **QUICK)


def python(script, cwd):
    done = subprocess.run([sys.executable, "-c", script], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(("page", "fewest"), [("reference/api.md", 3), ("guides/research.md", 1)])
def test_the_manuals_examples_run_and_print_nothing(path, page, fewest):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert len(examples) >= fewest and python("\n".join(examples), path.parent).stdout == ""


def test_a_path_a_frame_their_parts_and_a_table_give_the_model_that_the_command_gives(path, frame, tmp_path):
    command.run("simulate", "--data", path, "--rounds", 4, "--sites", 2, "--out", tmp_path)
    for data in (str(path), frame, [frame[:1000], frame[1000:]], fedids.read(frame)):
        fedids.simulate(data=data, **QUICK).model.save(tmp_path / "own")
        assert (tmp_path / "own").read_bytes() == (tmp_path / "model.safetensors").read_bytes()


def test_results_are_those_that_are_saved(run):
    assert run.results == json.loads((run.folder / "results.json").read_text())


def test_predict_gives_detects_verdicts_on_the_frames_index(run, path, frame):
    expected = pd.read_csv(
        io.StringIO(command.run("detect", run.folder / "model.safetensors", path, "--all", "--format", "csv"))
    )
    frame.index = [f"flow {n % 7}" for n in frame.index]
    before, found = frame.copy(), run.model.predict(frame)
    assert found.index.equals(frame.index) and frame.equals(before)
    assert found.verdict.tolist() == expected.verdict.tolist()
    np.testing.assert_allclose(found.score, expected.score, atol=1e-6)
    assert list(run.model.predict(frame[:0]).columns) == ["verdict", "score"]


def test_detect_takes_paths_as_text_and_writes_over_no_input(run, path, tmp_path):
    summary = run.model.detect(str(path), str(tmp_path / "all.csv"), format="csv", every=True)
    assert "of 3,000 flows" in summary
    assert pd.read_csv(tmp_path / "all.csv").verdict.tolist() == run.model.predict(path).verdict.tolist()
    (rules := tmp_path / "quiet.yaml").write_text("rules: []")
    with pytest.raises(fedids.UserError, match=r"quiet\.yaml"):
        run.model.detect([str(path)], str(rules), suppress=str(rules))
    assert rules.read_text() == "rules: []"


FRAMES = {
    "reordered, without labels": lambda frame: frame.drop(columns="Label").iloc[:, ::-1],
    "as text": lambda frame: frame.astype(str),
    "as objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "in Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "in two chunks": lambda frame: pd.concat([frame[:100], frame[100:]]),
    "categorical": lambda frame: frame.astype({"Label": "category", "Destination Port": "category"}),
    "with times": lambda frame: frame.assign(Timestamp=pd.to_datetime(frame.Timestamp)),
    "words among numbers": lambda frame: frame.assign(
        **{"Flow Duration": [str(frame["Flow Duration"][0]), *frame["Flow Duration"][1:]]}
    ),
    "with lists beside": lambda frame: frame.assign(notes=[[1, "a"]] * len(frame)),
    "read back": lambda frame: fedids.read(frame).to_pandas(),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_as_people_hold_it_gives_the_same_verdicts(run, frame, kind):
    assert run.model.predict(FRAMES[kind](frame[:300])).equals(run.model.predict(frame[:300]))


def test_a_table_keeps_its_options_and_takes_others(frame):
    flows = fedids.read(frame, label_map={"DDoS": "ignore"})
    assert len(flows) == (frame.Label != "DDoS").sum() and "ddos" not in set(flows.to_pandas().label)
    run = fedids.simulate(data=flows, schema="basic", binary=True, test=frame[:50], **QUICK)
    assert (run.model.schema, run.model.classes, run.results["data"]["flows"]) == (
        "basic",
        ("benign", "attack"),
        len(flows),
    )
    assert len(run.model.predict(flows)) == len(flows)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda model, frame: fedids.read("absent.csv"), "absent.csv does not exist"),
        (lambda model, frame: fedids.read(frame.to_numpy()), "ndarray is no flows"),
        (lambda model, frame: fedids.read(frame, shema="basic"), "did you mean 'schema'"),
        (lambda model, frame: fedids.load("absent"), "There is no model"),
        (lambda model, frame: fedids.simulate("absent.yaml"), "absent.yaml"),
        (lambda model, frame: fedids.simulate(data=[]), "empty"),
        (lambda model, frame: fedids.simulate(data=frame[:0]), "holds no flows"),
        (lambda model, frame: fedids.simulate(data=frame.drop(columns="Label")), "has no label"),
        (lambda model, frame: model.predict(frame.drop(columns="Flow Duration")), "lacks the column 'Flow Duration'"),
        (lambda model, frame: model.predict(frame.assign(**{"Destination Port": "http"})), "DataFrame, row 1, column"),
        (lambda model, frame: model.predict(fedids.read(frame, schema="basic")), "schema='cic'"),
        (lambda model, frame: model.predict(frame, unknown_budget=5), "not a share"),
        (lambda model, frame: model.detect(frame, None), "use `predict`"),
        (lambda model, frame: model.save("/dev/full"), "No space left"),
    ],
)
def test_a_mistake_raises_an_error_that_names_it(run, frame, call, said):
    with pytest.raises(fedids.UserError, match=said):
        call(run.model, frame)


def test_the_process_is_left_as_it_was_found_even_in_an_event_loop(path):
    script = """
import asyncio, logging, os, pickle, random, signal, numpy, pyarrow, torch, fedids
from flwr.serverapp.strategy import FedAvg

def state():
    generators = random.getstate(), pickle.dumps(numpy.random.get_state()), torch.get_rng_state().tolist()
    threads = torch.get_num_threads(), pyarrow.cpu_count(), torch.is_grad_enabled()
    return generators, threads, logging.root.handlers[:], signal.getsignal(signal.SIGINT), os.listdir()

async def cell():
    fedids.register_strategy("theirs", FedAvg())
    fedids.compare(data="flows.csv", rounds=2, sites=2, epsilon=3, strategy="theirs", baselines=True, progress=False)
    model = fedids.load("run/model.safetensors").calibrate("flows.csv")
    model.predict("flows.csv"), model.evaluate("flows.csv", noise=True), model.explain("flows.csv", 1)

torch.set_num_threads(3)
before = state()
asyncio.run(cell())
assert state() == before
"""
    fedids.simulate(data=path, out=path.with_name("run"), **QUICK)
    done = python(script, path.parent)
    assert (done.stdout, done.stderr) == (
        "",
        "This model was trained on synthetic flows: don't trust it on real ones.\n",
    )


def test_every_public_name_is_documented_and_typed(tmp_path):
    assert all(getattr(fedids, name).__doc__ for name in fedids.__all__)
    (tmp_path / "use.py").write_text(
        "import fedids\nfedids.load('m').predict('f')\nfedids.simulate().model.predcit('f')\n"
    )
    # With the options of `make lint`, mypy can use the cache that it left.
    check = [sys.executable, "-m", "mypy", tmp_path / "use.py"]
    found = subprocess.run(check, cwd=ROOT, capture_output=True, text=True).stdout
    assert 'use.py:3: error: "Model" has no attribute "predcit"' in found and "Found 1 error" in found


def test_a_config_of_any_run_serves_for_reading():
    kinds = SimulationSettings, CoordinatorSettings, AttackGraphSettings, HostSettings
    assert set(OTHER_KEYS) == {key for kind in kinds for key in kind.known_keys()} - set(ReadOptions.known_keys())
