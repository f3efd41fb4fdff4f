"""The manual's links lead somewhere, and its commands exist."""

import re
import shlex
from pathlib import Path

import click
import typer

import command
from fedids_cli.main import app

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS.rglob("*.md")]
SOURCE = ("shared", "server", "client", "simulations", "cli", "benchmarks", "configs", "tests")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    return re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def exists(link, folder, page=None):
    name, _, anchor = link.partition("#")
    target = folder / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def commands(page):
    """The arguments of each `fedids` in the page's shell examples."""
    examples = "".join(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))
    lines = re.findall(r"(?:^|[|&] )fedids ([^&\n]*)", examples, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def test_every_link_leads_to_a_file_and_its_heading():
    assert not [(page.name, link) for page in PAGES for link in links(page) if not exists(link, page.parent, page)]


def test_the_readme_lists_every_page():
    assert set(DOCS.rglob("*.md")) <= {ROOT / link for link in links(ROOT / "README.md")}


def test_every_page_that_the_source_names_exists():
    files = [file for folder in SOURCE for file in (ROOT / folder).rglob("*")]
    texts = [file.read_text() for file in files if file.suffix in (".py", ".yaml", ".html", ".jinja")]
    named = {link for text in texts for link in re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", text)}
    assert named and not [link for link in named if not exists(link, ROOT)]


def test_every_script_and_config_that_the_manual_names_exists():
    pattern = r"\b(?:benchmarks|configs|tests)/[\w/-]+\.(?:py|yaml)\b"
    named = {name for page in PAGES for name in re.findall(pattern, page.read_text())}
    assert named and not [name for name in named if not (ROOT / name).exists()]


def test_every_example_uses_a_command_and_options_that_exist():
    examples, fedids = [arguments for page in PAGES for arguments in commands(page)], typer.main.get_command(app)
    assert examples
    for arguments in examples:
        found, words = fedids, iter(arguments)
        while isinstance(found, click.Group):
            found = found.commands[next(words)]
        options = {name for parameter in found.params for name in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options, arguments


def test_the_guide_to_detection_runs_as_written_up_to_following(tmp_path, monkeypatch):
    page = DOCS / "guides/detect.md"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    printed = "".join(command.run(*arguments) for arguments in commands(page) if "--follow" not in arguments)
    shown = re.findall(r"\b[0-9a-f]{12} +\d+\b", page.read_text())
    assert shown and all(" ".join(id_and_row.split()) in " ".join(printed.split()) for id_and_row in shown)
