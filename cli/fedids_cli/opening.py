"""Opening a model for the commands that run one."""

import logging
from pathlib import Path

from fedids.devices import choose_device
from fedids.flows.reading import Reading
from fedids.model_file import TrainedModel, load_model
from fedids_cli.data import _reading


def open_model(path: Path, device: str | None, config: Path | None, **options: object) -> tuple[TrainedModel, Reading]:
    """The model on its device, and how to read flows for it."""
    chosen = choose_device(device or "auto")
    model = load_model(path)
    model.detector.to(chosen)
    if model.card.synthetic:
        logging.getLogger(__name__).warning("This model was trained on synthetic flows: don't trust it on real ones.")
    return model, model.card.blueprint.reading(_reading(config, **options))
