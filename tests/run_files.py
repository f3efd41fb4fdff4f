"""Checks of the files that any kind of run writes."""

import json

from pydantic import TypeAdapter


def typed_results(folder, kind):
    """results.json, which must have the keys and types of `kind`, and no others."""
    text = (folder / "results.json").read_text()
    TypeAdapter(kind).validate_json(text, strict=True, extra="forbid")
    return json.loads(text)


def accuracy_of(predictions):
    return (predictions["label"] == predictions["verdict"]).mean()


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
