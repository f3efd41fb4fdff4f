"""YAML files of `rules` that both people and `fedids mark` write to."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml

from fedids.base.config import MAX_BYTES, read_yaml, validate
from fedids.base.errors import UserError
from fedids.flows.labelling.conditions import Conditions

Kind = TypeVar("Kind", bound=Conditions)
_OPENING = re.compile(r"^rules:[ \t]*(?:\[\])?(?P<comment>[ \t]*#.*)?\r?$", re.MULTILINE)
_FIRST_ITEM = re.compile(r"^( *)- ", re.MULTILINE)


def read_rules(path: Path, kind: type[Kind]) -> list[Kind]:
    """There may be none."""
    return [validate(kind, rule, f"{path}: rule {number}") for number, rule in enumerate(_written(path), 1)]


def rule_line(rule: Mapping[str, Any]) -> str:
    """As an item of `rules`, on one line."""
    rule = {key: " ".join(value.split()) if isinstance(value, str) else value for key, value in rule.items()}
    return "- " + yaml.safe_dump(rule, default_flow_style=True, sort_keys=False, width=MAX_BYTES).strip()


def with_rule(path: Path, incident: str, rule: Mapping[str, Any] | None) -> bytes:
    """The file's text with `rule` first, and without any earlier rule for that incident.

    Comments and layout are kept, unless the list is written in a way that can't be edited line by line.
    """
    text, old = (path.read_text(errors="replace"), _written(path)) if path.exists() else ("", [])
    new = yaml.safe_load(rule_line(rule)) if rule else []
    wanted = [*new, *(each for each in old if each.get("incident") != incident)]
    ours = re.compile(rf" *- \{{.*\bincident: '?{re.escape(incident)}\b")
    text = "".join(line for line in text.splitlines(keepends=True) if not ours.match(line))
    if not _OPENING.search(text):
        text = f"{text.rstrip()}\nrules:\n".lstrip()
    indent = item[1] if (item := _FIRST_ITEM.search(text)) else "  "
    added = "".join(f"\n{indent}{rule_line(each)}" for each in new)
    text = _OPENING.sub(lambda opening: f"rules:{opening['comment'] or ''}{added}", text, count=1)
    if not _holds(text, wanted):
        text = "rules:\n" + "".join(f"  {rule_line(each)}\n" for each in wanted)
    if len(content := text.encode()) > MAX_BYTES:
        raise UserError(f"{path} would be over the limit of 1 MiB: remove some of its rules.")
    return content


def _holds(text: str, rules: list[Any]) -> bool:
    try:
        return (yaml.safe_load(text)["rules"] or []) == rules and len(re.findall(r"^\W?rules\W?:", text, re.M)) == 1
    except (yaml.YAMLError, KeyError, TypeError):
        return False


def _written(path: Path) -> list[Any]:
    rules = read_yaml(path, ["rules"]).get("rules") or []
    if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
        raise UserError(
            f"{path}: `rules` is not a list of rules: begin each with `- `, and give it `key: value` lines."
        )
    return rules
