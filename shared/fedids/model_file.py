"""`model.safetensors`: a detector's weights, with its card as JSON in the metadata. It holds no flow."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from fedids import __version__
from fedids.calibration.record import Calibration, take_calibration
from fedids.config import Strict, validate
from fedids.detector import Blueprint, Detector
from fedids.errors import UserError
from fedids.privacy.statement import Statement

FORMAT_VERSION = 1
MAX_BYTES = 1 << 30
_KEY = "fedids"  # one key, because safetensors writes several in no fixed order
_KINDS = {"flows": "fedids detect", "attack graphs": "fedids attack-graph trace", "hosts": "fedids hosts rank"}


class Card(Strict):
    """What a model file says about its weights."""

    format_version: int = FORMAT_VERSION
    written_by: str = __version__
    blueprint: Blueprint
    synthetic: bool = False
    """Whether it was trained on synthetic flows."""
    privacy: Statement = Statement()


@dataclass(frozen=True)
class TrainedModel:
    card: Card
    detector: Detector
    calibration: Calibration | None = None
    """None if no site shared what it takes, as in a private run."""

    def to_bytes(self) -> bytes:
        tensors = {name: weight.detach().cpu().clone() for name, weight in self.detector.state_dict().items()}
        tensors |= self.calibration.tensors() if self.calibration else {}
        return safetensors.torch.save(tensors, {_KEY: self.card.model_dump_json()})


def load_model(path: Path, kind: str = "flows", form: type[Card] = Card) -> TrainedModel:
    if path.is_dir():
        raise UserError(f"{path} is a folder: name the model file, such as {path / 'model.safetensors'}.")
    if not path.exists():
        raise UserError(f"There is no model at {path}: check the path, or train one with `fedids simulate`.")
    return _load(path, str(path), kind, form)


def model_from_bytes(content: bytes, source: str) -> TrainedModel:
    with tempfile.TemporaryDirectory() as folder:  # safetensors reads metadata only from a file
        path = Path(folder, "model.safetensors")
        path.write_bytes(content)
        return _load(path, source)


def _load(path: Path, source: str, kind: str = "flows", form: type[Card] = Card) -> TrainedModel:
    damaged = UserError(f"{source} is not a whole fedids model: name the model.safetensors that a run wrote.")
    if path.stat().st_size > MAX_BYTES:
        raise damaged
    try:
        with safetensors.safe_open(path, "pt") as file:
            written = json.loads((file.metadata() or {})[_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if written["format_version"] > FORMAT_VERSION:
            raise UserError(f"{source} was written by a newer fedids: upgrade this one to read it.")
        if (held := dict(written["blueprint"]).get("kind", "flows")) != kind:
            raise UserError(f"{source} is a model of {held}, not of {kind}: use it with `{_KINDS[held]}`.")
        card = validate(form, written, source)
        detector = card.blueprint.build()
        calibration = take_calibration(tensors, detector)
        detector.load_state_dict(tensors)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        raise damaged from None
    if not all(torch.isfinite(tensor).all() for tensor in tensors.values()):
        raise damaged
    return TrainedModel(card, detector, calibration)
