"""The keys of results.json, which docs/reference/files.md describes."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from fedids.evaluation.runs import LeftOut, Privacy, RunResult
from fedids.evaluation.significance import PairedTest
from fedids.models.model_file import Flaw

FORMAT_VERSION = 1


class DataSource(TypedDict):
    """What every kind of run says of its data."""

    synthetic: bool
    files: list[str]


class DataDescription(DataSource):
    test_files: list[str]
    schema: str
    classes: list[str]
    site: NotRequired[str]
    """In a site's own results. The counts below are a simulation's."""
    flows: NotRequired[int]
    duplicates: NotRequired[int]
    also_in_test: NotRequired[int]
    train: NotRequired[int]
    validation: NotRequired[int]
    test: NotRequired[int]
    declaration: NotRequired[dict[str, object]]
    """With the two below, under the schema `own`."""
    left_out: NotRequired[dict[str, str]]
    giveaways: NotRequired[list[str]]


class SiteDescription(TypedDict):
    name: str
    flows: int
    classes: NotRequired[dict[str, int]]
    hostile: NotRequired[bool]
    rounds: NotRequired[int]


class CalibrationSummary(TypedDict):
    temperature: float
    benign_flows: int


class HeldOut(TypedDict):
    seed: int
    share: float
    certain: bool


class Absences(TypedDict, total=False):
    """At a coordinator. The first two give each site's reason."""

    declined: dict[str, str]
    without_model: dict[str, str]
    took_model: dict[str, bool]
    """Of the sites that say."""


class Header(TypedDict):
    """What the results of every kind of run begin with."""

    format_version: int
    written_by: str
    settings: dict[str, Any]
    """CONFIG's keys, which each kind of run checks with its own class of settings."""


class Results(Header, Absences):
    """Of a run on flows."""

    data: DataDescription
    sites: list[SiteDescription]
    runs: dict[str, RunResult]
    top_features: dict[str, list[str]]
    calibration: CalibrationSummary | None
    privacy: Privacy
    held_out: HeldOut | None
    flaw: Flaw | None
    mcnemar: NotRequired[list[PairedTest]]
    left_out: NotRequired[LeftOut]
