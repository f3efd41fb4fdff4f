"""From the labels that files hold to a run's classes."""

import logging
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fedids.base.errors import UserError
from fedids.base.text import shortened
from fedids.flows.arrays import from_numpy, to_numpy, words_of
from fedids.flows.io.formats import LABEL_FIELDS
from fedids.flows.io.records import Records
from fedids.flows.label_names import ATTACK, UNLABELLED_KEYS, class_name_for, label_key, meanings
from fedids.flows.options import MAX_CLASSES, ReadOptions
from fedids.flows.schema import BENIGN, BINARY_CLASSES
from fedids.flows.table import SOME_ATTACK, UNLABELLED

Label = tuple[str, ...]
"""A flow's label cells, the narrowest first. Empty for a flow without a label."""
Purpose = Literal["train", "evaluate"]

IGNORE = "ignore"
"""As a label, or in a `label_map`, sets flows aside."""
IGNORED, UNKNOWN_LABEL = -3, -4
MAX_LABELS = 10_000

log = logging.getLogger(__name__)


def labels_of(records: Records) -> tuple[list[Label], NDArray[np.intp]]:
    """A block's distinct labels, and each record's index among them."""
    labels: list[Label] = [()]
    indices = np.zeros(len(records.lines), np.intp)
    for field in LABEL_FIELDS:
        if field in records.texts:
            words, of_field = words_of(records.texts[field])
            cells = [() if label_key(word) in UNLABELLED_KEYS else (word.strip(),) for word in words]
            if labels == [()]:
                labels, indices = list(cells), of_field.astype(np.intp)
            else:
                pairs = from_numpy(indices * len(words) + of_field).dictionary_encode()
                labels = [labels[n // len(words)] + cells[n % len(words)] for n in pairs.dictionary.to_pylist()]
                indices = to_numpy(pairs.indices, np.int32).astype(np.intp)
    return labels, indices


def class_of(label: Label, classes: tuple[str, ...], reading: ReadOptions) -> int:
    """An index into `classes`, or `UNLABELLED`, `SOME_ATTACK`, `IGNORED` or `UNKNOWN_LABEL`."""
    mapping = {label_key(text): name for text, name in reading.label_map.items()}
    mapped = [mapping[key] for key in map(label_key, label or [""]) if key in mapping][:1]
    if list(map(label_key, mapped or label)) == [IGNORE]:
        return IGNORED
    if not label and not mapped:
        return 0 if reading.assume_benign else UNLABELLED
    names = [name for text in mapped or label for name in (text, *meanings(text))]
    if reading.own and BENIGN not in names:  # any label of a table's own that is not benign is an attack
        names[1:1] = [class_name_for(names[0])]
        names += [ATTACK] if ATTACK in classes else []
    declared = {label_key(name) for name in reading.classes or ()} - {BENIGN}
    if BENIGN not in names and (mapped or declared & set(map(label_key, names))):
        names.append(ATTACK)
    if BENIGN in names and ATTACK in names:  # two label columns that disagree
        return UNKNOWN_LABEL
    index_of = {label_key(name): index for index, name in enumerate(classes)}
    # The catch-all comes last, so that a narrower class from either column wins.
    for name in sorted(names, key=lambda name: name == ATTACK):
        if label_key(name) in index_of:
            return index_of[label_key(name)]
    return SOME_ATTACK if ATTACK in names else UNKNOWN_LABEL


def classes_in(labels: Iterable[Label], reading: ReadOptions) -> tuple[str, ...]:
    """The classes of a table's own labels: benign, and then one for each other label, in alphabetical order."""
    mapping = {label_key(text): name for text, name in reading.label_map.items()}
    names = set()
    for label in labels:
        if class_of(label, BINARY_CLASSES, reading) == 1:
            text = label[0] if label else ""
            names.add(mapping.get(label_key(text)) or class_name_for(text))
    attacks = sorted({label_key(name): name for name in sorted(names)}.values())
    if len(attacks) >= MAX_CLASSES:
        raise UserError(
            f"{reading.label!r} has {len(attacks):,} labels of attacks, and a model at most {MAX_CLASSES} classes: "
            "name the right column with --label, pass --binary, or group them under `label_map` in a config."
        )
    return BINARY_CLASSES if attacks in ([], ["1"], ["true"]) else (BENIGN, *attacks)


def no_benign_label(labels: Iterable[Label], reading: ReadOptions) -> str:
    shown = shortened([f"{label[0]!r:.40}" for label in labels if label], 8)
    return (
        f"None of the labels in {reading.label!r} is known to mean benign ({shown}): "
        "say which does in a config, as in `label_map: {YOUR-LABEL: benign}`."
    )


def usable_class(label: Label, place: str, classes: tuple[str, ...], reading: ReadOptions, purpose: Purpose) -> int:
    """Like `class_of`, but refuse a label that `purpose` can't use. `place` is where it first stands."""
    code = class_of(label, classes, reading)
    text = f"{' / '.join(label)!r:.80}"
    if code == UNLABELLED and reading.own:
        raise UserError(
            f"{place}: this flow has no label in the column {reading.label!r}: "
            "give it one, or pass --assume-benign if it is normal traffic."
        )
    if code == UNLABELLED:
        raise UserError(
            f"{place}: this flow has no label: label the file with `fedids data label`, from Suricata's "
            "alerts or a list of addresses and periods, or pass --assume-benign if it is normal traffic."
        )
    if code == UNKNOWN_LABEL:
        fix = f"map it under `label_map` in a config, to one of {', '.join(classes)} or {IGNORE}"
        if purpose == "train":
            raise UserError(f"{place}: unknown label {text}: {fix}, or list it under `classes`.")
        log.warning("%s: unknown label %s counts as an attack: if it is not one, %s.", place, text, fix)
        return SOME_ATTACK
    if code == SOME_ATTACK and purpose == "train":
        raise UserError(
            f"{place}: the label {text} is an attack, but none of {', '.join(classes[1:])}: "
            "pass --binary, or set `classes` or `label_map` in a config."
        )
    return code


class LabelBook:
    """Numbers an input's labels as they come, since its classes are settled only when every file is open."""

    def __init__(self) -> None:
        self.numbers: dict[Label, int] = {}
        self.places: list[str] = []

    def number(self, label: Label, place: str) -> int:
        if label not in self.numbers:
            if len(self.numbers) == MAX_LABELS:
                raise UserError(f"{place}: over {MAX_LABELS:,} different labels: is that the label column?")
            self.numbers[label] = len(self.numbers)
            self.places.append(place)
        return self.numbers[label]
