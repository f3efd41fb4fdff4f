"""checkpoint.safetensors: an unfinished run as its last finished round left it."""

import logging
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from fedids.base import tensor_file
from fedids.base.errors import UserError
from fedids.base.files import write_atomically
from fedids.evaluation.flaws import binary_confusion
from fedids.federation.messages import Plan
from fedids.training.optimiser import State
from fedids.training.strategies import STRATEGIES
from fedids_server.progress import Progress
from fedids_server.settings import CoordinatorSettings, Waiting

FORMAT = 2
_MAY_CHANGE = {"test", "device", "out", *Waiting.model_fields}
_SETS_DEFAULTS = ("model", "epsilon")
"""These are named first, since a user who changes one has changed settings that they never gave."""
_OTHER_DEFAULTS_IN_1 = {"width", "rounds", "local_steps", "learning_rate"}

log = logging.getLogger(__name__)


def save(path: Path, settings: CoordinatorSettings, plan: Plan, progress: Progress) -> None:
    described = {
        "format": FORMAT,
        "settings": _binding(settings),
        "plan": plan.model_dump(mode="json", exclude={"version"}),
        "progress": {each.name: getattr(progress, each.name) for each in fields(progress) if each.name != "state"},
    }
    tensors = {name: part for name, part in vars(progress.state).items() if part is not None}
    write_atomically(path, tensor_file.to_bytes(tensors, described), mode=0o600)


def load(path: Path, settings: CoordinatorSettings) -> tuple[Plan, Progress] | None:
    """The unfinished run, if there is one. It must have been started with these settings."""
    if not path.exists():
        return None
    version, before, plan, progress = _read(path)
    now = _binding(settings)
    if version == 1:
        before |= {key: now[key] for key in _OTHER_DEFAULTS_IN_1 - settings.model_fields_set}
    if differing := [key for key in now if before.get(key, now[key]) != now[key]]:
        key = next((key for key in _SETS_DEFAULTS if key in differing), differing[0])
        raise UserError(
            f"An unfinished run, at round {progress.round}, has {key} {before[key]}, not {now[key]}: "
            f"give its settings to resume it, or add --restart, which {_cost_of_discarding(plan, progress)}"
        )
    return plan, progress


def warn_of_discarding(path: Path) -> None:
    with suppress(UserError):  # there is none, or it is damaged
        log.warning("--restart %s", _cost_of_discarding(*_read(path)[2:]))


def _cost_of_discarding(plan: Plan, progress: Progress) -> str:
    lost = f"discards {progress.round} of {plan.training.rounds} rounds"
    if not plan.training.epsilon:
        return f"{lost}."
    return (
        f"{lost} and refunds no privacy: the sites have spent {progress.round / plan.training.rounds:.0%} of what a "
        f"run at ε={plan.training.epsilon:g} costs, and must pay for the new one in full."
    )


def _read(path: Path) -> tuple[int, dict[str, Any], Plan, Progress]:
    try:
        tensors, described = tensor_file.read(path)
        if described["format"] > FORMAT:
            raise UserError(f"{path} is from a newer fedids: use that one, or add --restart.")
        tensor_file.verify(tensors, described, described["format"])
        if described["format"] == 1:
            _migrate(described)
        progress = Progress(State(**tensors), **described["progress"])
        return described["format"], dict(described["settings"]), Plan.model_validate(described["plan"]), progress
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        raise UserError(
            f"{path} is damaged: add --restart, to begin again from round 1. Privacy that was spent stays spent."
        ) from None


def _migrate(described: dict[str, Any]) -> None:
    """Version 1 held the sites' counts by class and their summaries, and its sites held other flows out."""
    described["plan"]["held_out"] = {"certain": False}
    described["plan"]["local_rule"] = STRATEGIES[described["plan"]["training"]["strategy"]].local_rule
    progress = described["progress"]
    progress.pop("calibration", None)
    if progress.get("confusion"):
        progress["confusion"] = binary_confusion(progress["confusion"]).tolist()


def _binding(settings: CoordinatorSettings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude=_MAY_CHANGE)
