"""checkpoint.safetensors: an unfinished run as its last finished round left it."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch

from fedids.errors import UserError
from fedids.files import write_atomically
from fedids.messages import Plan
from fedids.optimiser import State
from fedids.private_folder import FORMAT
from fedids_server.progress import Progress
from fedids_server.settings import CoordinatorSettings, Waiting

_KEY = "fedids"
_MAY_CHANGE = {"test", "device", "out", *Waiting.model_fields}
_SETS_DEFAULTS = ("model", "epsilon")
"""These are named first, since a user who changes one has changed settings that they never gave."""


def save(path: Path, settings: CoordinatorSettings, plan: Plan, progress: Progress) -> None:
    described = {
        "format": FORMAT,
        "settings": _binding(settings),
        "plan": plan.model_dump(mode="json", exclude={"version"}),
        "progress": {each.name: getattr(progress, each.name) for each in fields(progress) if each.name != "state"},
    }
    tensors = {name: part.contiguous() for name, part in vars(progress.state).items() if part is not None}
    write_atomically(path, safetensors.torch.save(tensors, {_KEY: json.dumps(described)}), mode=0o600)


def load(path: Path, settings: CoordinatorSettings) -> tuple[Plan, Progress] | None:
    """The unfinished run, if there is one. It must have been started with these settings."""
    if not path.exists():
        return None
    try:
        with safetensors.safe_open(path, "pt") as file:
            described = json.loads((file.metadata() or {})[_KEY])
            state = State(**{name: file.get_tensor(name).clone() for name in file.keys()})  # noqa: SIM118
        if described["format"] != FORMAT:
            raise UserError(f"{path} is from another version of fedids: use that one, or add --restart.")
        plan, progress = Plan.model_validate(described["plan"]), Progress(state, **described["progress"])
        before = dict(described["settings"])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise UserError(f"{path} is damaged: add --restart, to begin again from round 1.") from None
    now = _binding(settings)
    if differing := [key for key in now if before.get(key, now[key]) != now[key]]:
        key = next((key for key in _SETS_DEFAULTS if key in differing), differing[0])
        raise UserError(
            f"An unfinished run, at round {progress.round}, has {key} {before[key]}, not {now[key]}: "
            "give its settings to resume it, or add --restart to discard it."
        )
    return plan, progress


def _binding(settings: CoordinatorSettings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude=_MAY_CHANGE)
