"""The folders of a federation as a released version left them. Their keys were made for these tests and guard nothing.

The site acme trained privately with initech, which was then revoked. After that, globex trained without privacy.
"""

import json
import shutil
from pathlib import Path

import pytest

from command import FEDIDS, refusal, run
from deployment.federation import Process, free_port

STORED = Path(__file__).with_name("stored")
COORDINATOR, PRIVATE_SITE, OPEN_SITE = FOLDERS = ("coordinator-1", "private-site-1", "open-site-1")
ACME = "SHA256:v60xza9mxhPaHAXhtonMebCXLoYs9Yd/L3E3+KKzlJA"
GLOBEX = "SHA256:6O0SY2y11qtLhCthcPGX8YmkLl5z08d9mukkCfutWqA"
INVITE = {
    "address": "127.0.0.1:45649",
    "authority": "SHA256:8fc1a3f52bec6f8bfbf232ccdd7979839318e0bffe8f1e5967679f21558f24aa",
}


@pytest.fixture(autouse=True)
def restored(tmp_path, monkeypatch):
    """Copies in the working folder, with the private modes that git does not keep."""
    for name in FOLDERS:
        shutil.copytree(STORED / name, tmp_path / name)
    shutil.copy(STORED / "flows-1.csv.gz", tmp_path)
    for path in tmp_path.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    monkeypatch.chdir(tmp_path)


def facts(role, folder):
    lines = run(role, "status", folder).splitlines()
    return {label: text.strip() for label, _, text in (line.partition(":") for line in lines)}


def status(role, folder):
    return json.loads(run(role, "status", folder, "--json"))


def test_a_stored_private_site_remembers_what_it_spent():
    found = status("client", PRIVATE_SITE)
    spent = {"epsilon_limit": 3, "delta": 1e-6, "epsilon_spent": 1.563514044, "share_left": 0.862496725}
    assert {key: found["privacy"][key] for key in spent} == pytest.approx(spent)
    assert (found["running"], found["round"], found["rounds"]) == (False, 10, 10)


def test_a_stored_private_site_keeps_its_limit_whatever_its_settings_say():
    settings = Path(PRIVATE_SITE, "site.yaml")
    settings.write_text(settings.read_text().replace("epsilon_limit: 3.0", "epsilon_limit: null"))
    assert "set epsilon_limit to 3 again" in refusal("client", "status", PRIVATE_SITE)


def test_a_stored_site_without_privacy_has_no_budget():
    assert status("client", OPEN_SITE)["privacy"] is None


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        (PRIVATE_SITE, {"site": "acme", "key": ACME, "trusts": "globex, initech"}),
        (OPEN_SITE, {"site": "globex", "key": GLOBEX, "trusts": "acme"}),
    ],
)
def test_a_stored_site_keeps_its_key_its_pins_and_its_invite(folder, expected):
    assert facts("client", folder).items() >= (expected | INVITE).items()


def test_a_stored_site_that_was_rolled_back_stays_held_and_can_take_the_newer_model():
    newer = STORED / "behaviour-2.safetensors"
    Path(OPEN_SITE, "earlier/2027-01-04-171616").mkdir(parents=True)
    shutil.copy(newer, f"{OPEN_SITE}/earlier/2027-01-04-171616/model.safetensors")
    stored = json.loads(Path(shutil.copy(STORED / "models-1.json", f"{OPEN_SITE}/models.json")).read_text())
    found = status("client", OPEN_SITE)
    assert (found["live_model"], found["passed_over"], found["held"]) == (*stored["taken"], stored["passed_over"], True)
    run("client", "accept", OPEN_SITE)
    assert Path(OPEN_SITE, "model.safetensors").read_bytes() == newer.read_bytes()


def test_a_stored_coordinator_keeps_its_authority_and_admits_the_same_sites():
    assert facts("server", COORDINATOR).items() >= INVITE.items()
    found = status("server", COORDINATOR)
    assert [peer["name"] for peer in found["peers"]] == ["acme", "globex"]
    assert (found["running"], found["round"], found["rounds"]) == (False, 10, 10)


def test_a_stored_coordinator_renews_its_certificate_under_the_old_invite():
    assert "Sites need do nothing." in run("server", "renew", COORDINATOR)
    assert Path(COORDINATOR, "server.pem").read_bytes() != (STORED / COORDINATOR / "server.pem").read_bytes()
    assert facts("server", COORDINATOR).items() >= INVITE.items()


def test_a_new_site_inherits_what_a_stored_one_spent_and_new_flows_get_a_new_budget():
    spent = status("client", PRIVATE_SITE)["privacy"]["epsilon_spent"]
    options = ["--name", "again", "--invite", f"{COORDINATOR}/invite.yaml", "--data", "flows-1.csv.gz"]
    run("client", "init", "again", *options, "--epsilon-limit", 3)
    assert status("client", "again")["privacy"]["epsilon_spent"] == pytest.approx(spent)
    run("data", "synth", "--rows", 200, "--seed", 99, "--out", "flows-1.csv.gz")
    assert status("client", PRIVATE_SITE)["privacy"]["share_left"] == 1


def test_stored_sites_train_again_and_keep_their_models():
    shutil.rmtree(COORDINATOR)  # its authority is valid for certain dates only
    run("server", "init", COORDINATOR, "--address", f"127.0.0.1:{free_port()}")
    for site, name in ((PRIVATE_SITE, "acme"), (OPEN_SITE, "globex")):
        shutil.copy(f"{COORDINATOR}/invite.yaml", site)
        run("server", "admit", COORDINATOR, f"{site}/{name}.pub")
    options = ["--init", f"{PRIVATE_SITE}/model.safetensors", "--epsilon", 2, "--rounds", 50, "--out", "run"]
    processes = [Process(Path("server.log"), FEDIDS, "server", "run", COORDINATOR, *options)]
    processes += [Process(Path(f"{site}.log"), FEDIDS, "client", "run", site) for site in (PRIVATE_SITE, OPEN_SITE)]
    try:
        for process in processes:
            process.ends()
    finally:
        for process in processes:
            process.kill()
    assert 2 < status("client", PRIVATE_SITE)["privacy"]["epsilon_spent"] < 3
    for site in (PRIVATE_SITE, OPEN_SITE):
        kept = {path.read_bytes() for path in Path(site).rglob("model.safetensors")}
        assert len(kept) == 2 and (STORED / site / "model.safetensors").read_bytes() in kept
