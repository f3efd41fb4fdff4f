"""Privacy and secure aggregation between real processes."""

import json
import time
from itertools import permutations

from safetensors import safe_open

from command import fedids, refusal
from deployment.federation import Federation, sent
from fedids.models.model_file import load_model
from fedids_client.ledger_files import Book


def test_a_private_masked_run_outlives_a_killed_site_and_a_spent_one(tmp_path):
    with Federation(tmp_path) as federation:
        limits = {"a": 3, "b": 3, "c": 2.4}
        folders = {
            name: federation.add_site(name, epsilon_limit=limit, min_partners=1) for name, limit in limits.items()
        }
        fedids("client", "trust", tmp_path / "a", tmp_path / "b/b.pub")
        for name, other in ("ac", "ba", "bc", "ca", "cb"):
            folders[name].trust(folders[other].public_key)
        options = ["--epsilon", 3, "--secure-aggregation", "--rounds", 30, "--wait", 200, "--out", tmp_path / "run"]
        server = federation.start_server(*options)
        for name in limits:
            federation.start_site(name, faulty=name == "b")
        federation.until_rounds_pass(2)
        federation.stall("b")
        federation.processes["b"].kill()
        charged = Book.read(tmp_path / "b/ledger.json").charges[0].steps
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
        assert folders[name].open_ledger().summary()["epsilon_spent"] <= limit
        assert {key for entry in sent(tmp_path / name) for key in entry["arrays"]} == {"masked"}
        assert not sent(tmp_path / name, "evaluate")
    assert "spent of 3 at δ=1e-06; 0." in fedids("client", "status", tmp_path / "a").stdout
    (tmp_path / "a/ledger.json").unlink()
    assert "ledger" in refusal("client", "run", tmp_path / "a")


def card_of(path):
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["fedids"])


def test_a_good_private_model_is_not_lost_to_a_run_that_is_too_short_or_too_dear(tmp_path):
    with Federation(tmp_path) as federation:
        limited = federation.add_site("limited", epsilon_limit=8)
        federation.add_site("open")
        options = ["--binary", "--quorum", 2, "--test", tmp_path / "open.csv", "--out", tmp_path / "run"]
        sites = {name: federation.start_site(name) for name in ("limited", "open")}
        assert "too few steps to learn" in federation.start_server(*options, "--epsilon", 7, "--rounds", 2).ends(2)
        assert "too few to learn" in sites["limited"].ends(2).splitlines()[-1]
        assert limited.open_ledger().summary()["share_left"] == 1

        sites["limited"] = federation.start_site("limited")
        for process in (federation.start_server(*options, "--epsilon", 7, "--rounds", 50), *sites.values()):
            process.ends()
        run, own = card_of(tmp_path / "run/model.safetensors"), card_of(tmp_path / "open/model.safetensors")
        assert [site["steps"] for site in run["privacy"]["sites"]] == [200, 200] and not run["flaw"]
        assert (run["holds_summaries"], own["holds_summaries"], own["privacy"]["epsilon"]) == (False, True, None)
        assert 6.9 < run["privacy"]["epsilon"] <= 7
        assert (tmp_path / "open/model.safetensors").stat().st_mode & 0o777 == 0o600
        fedids("export", tmp_path / "open/model.safetensors", "--out", tmp_path / "exported")
        assert (tmp_path / "exported").read_bytes() == (tmp_path / "run/model.safetensors").read_bytes()

        models, spent = {path: path.read_bytes() for path in tmp_path.rglob("model.*")}, limited.open_ledger().summary()
        site, _ = (federation.start_site(name) for name in ("limited", "open"))
        assert "so nothing is spent" in federation.start_server(*options, "--epsilon", 7).ends(2).splitlines()[-1]
        assert "of its 100 rounds" in site.ends(2).splitlines()[-1]
        assert "of its 100 rounds" in fedids("client", "status", limited.path).stdout
    assert limited.open_ledger().summary() == spent and not federation.folder.checkpoint.exists()
    assert models == {path: path.read_bytes() for path in tmp_path.rglob("model.*")}


def test_without_noise_no_sum_is_made_until_every_pinned_partner_is_back(tmp_path):
    with Federation(tmp_path) as federation:
        folders = [federation.add_site(name, min_partners=3) for name in "abc"]
        options = ["--secure-aggregation", "--model", "mlp", "--rounds", 8, "--wait", 1, "--out", tmp_path / "run"]
        assert "admit more, or add --epsilon" in refusal("server", "run", federation.folder.path, *options)
        folders += [federation.add_site(name, min_partners=3) for name in "de"]
        for folder, other in permutations(folders, 2):
            folder.trust(other.public_key)
        assert "--participation" in refusal("server", "run", federation.folder.path, *options, "--participation", 0.5)
        server = federation.start_server(*options)
        for name in "abcde":
            federation.start_site(name, faulty=name == "e")
        federation.stall("e", "stall in round 3")
        mark = len(server.output)
        federation.processes["e"].kill()
        federation.until_said("mask only with all their pinned partners. Missing: e", after=mark)
        time.sleep(2)
        assert [entry["round"] for entry in sent(tmp_path / "a")] == [1, 2, 3]
        federation.start_site("e")
        for process in federation.processes.values():
            process.ends()
    assert [site["rounds"] for site in json.loads((tmp_path / "run/results.json").read_text())["sites"]] == [7] * 5
    assert "no flows to score it on" in server.output and "n/a" not in server.output
