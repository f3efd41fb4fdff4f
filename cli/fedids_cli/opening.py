"""Opening what a command was given: a model, and the settings by which flows are read."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedids.flows.reading import Reading
    from fedids.model_file import TrainedModel


def reading_from(config: Path | None, **options: object) -> "Reading":
    from fedids.config import read_yaml, validate
    from fedids.flows.reading import Reading

    keys = {field.alias or name for name, field in Reading.model_fields.items()}
    settings = {key: value for key, value in read_yaml(config).items() if key in keys} if config else {}
    settings |= {key: value for key, value in options.items() if value}
    return validate(Reading, settings, str(config or ""))


def open_model(
    path: Path, device: str | None, config: Path | None, **options: object
) -> tuple["TrainedModel", "Reading"]:
    """The model on its device, and how to read flows for it."""
    reading = reading_from(config, **options)

    from fedids.devices import choose_device
    from fedids.model_file import load_model

    chosen = choose_device(device or "auto")
    model = load_model(path)
    model.detector.to(chosen)
    if model.card.synthetic:
        logging.getLogger(__name__).warning("This model was trained on synthetic flows: don't trust it on real ones.")
    return model, model.card.blueprint.reading(reading)
