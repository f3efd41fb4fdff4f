"""Privacy and secure aggregation between real processes."""

import json

from command import fedids, refusal
from deployment.federation import Federation, sent
from fedids.model_file import load_model


def test_a_private_masked_run_outlives_a_killed_site_and_a_spent_one(tmp_path):
    with Federation(tmp_path) as federation:
        limits = {"a": 3, "b": 3, "c": 2.4}
        folders = {
            name: federation.add_site(name, epsilon_limit=limit, min_partners=1) for name, limit in limits.items()
        }
        fedids("client", "trust", tmp_path / "a", tmp_path / "b/b.pub")
        for name, other in ("ac", "ba", "bc", "ca", "cb"):
            folders[name].trust(folders[other].public_key)
        options = ["--epsilon", 3, "--secure-aggregation", "--rounds", 60, "--wait", 200, "--out", tmp_path / "run"]
        server = federation.start_server(*options)
        for name in limits:
            federation.start_site(name, faulty=name == "b")
        federation.until_rounds_pass(2)
        federation.stall("b")
        federation.processes["b"].kill()
        charged = folders["b"].ledger.read().entries[0].steps
        assert charged >= 2 * len(sent(tmp_path / "b")) > 0
        federation.start_site("b")
        output = server.ends()
        assert "is abandoned: b" in output
        assert "c: it has reached its privacy limit" in output
        for name in limits:
            federation.processes[name].ends()

    privacy = json.loads((tmp_path / "run/results.json").read_text())["privacy"]
    assert 2.9 < privacy["epsilon"] <= 3
    assert load_model(tmp_path / "c/model.safetensors").card.privacy.epsilon == privacy["epsilon"]
    for name, limit in limits.items():
        assert folders[name].ledger.read().spent <= limit
        assert {key for entry in sent(tmp_path / name) for key in entry["arrays"]} == {"masked"}
        assert not sent(tmp_path / name, "evaluate")
    assert "spent of 3 at δ=1e-06; 0." in fedids("client", "status", tmp_path / "a").stdout
    (tmp_path / "a/ledger.json").unlink()
    assert "ledger" in refusal("client", "run", tmp_path / "a")


def test_a_run_ends_when_the_only_site_that_came_is_spent(tmp_path):
    with Federation(tmp_path) as federation:
        federation.add_site("a", epsilon_limit=2.5)
        federation.add_site("absent")
        options = ["--epsilon", 3, "--rounds", 60, "--quorum", 1, "--wait", 1, "--out", tmp_path / "run"]
        server = federation.start_server(*options)
        site = federation.start_site("a")
        assert "too few sites have privacy left" in server.ends()
        site.ends()
    assert 0 < load_model(tmp_path / "a/model.safetensors").card.privacy.sites[0].steps < 120
