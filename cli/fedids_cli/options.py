"""Options that several commands share. None stands for "not given", so that CONFIG or a default applies."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from fedids.base.errors import UserError
from fedids.models import MODELS
from fedids.training.strategies import STRATEGIES

_FLOW_SUFFIXES = {".arff", ".csv", ".jsonl", ".log", ".parquet", ".pcap", ".pcapng", ".tsv"}
_ARCHIVE_SUFFIXES = {".bz2", ".gz", ".xz", ".zip", ".zst"}


def _not_flows(given: Path | None) -> Path | None:
    """`--data *.csv` leaves its second file in CONFIG's place."""
    if given and (given.suffix.lower() in _FLOW_SUFFIXES | _ARCHIVE_SUFFIXES or given.is_dir()):
        raise UserError(f"{given} stands where a YAML config belongs: put --data or --test before each path of flows.")
    return given


Config = Annotated[
    Path | None,
    Argument(callback=_not_flows, help="A YAML file of settings. An option overrides it.", show_default=False),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model.safetensors, or `starter`.")]

Data = Annotated[
    list[Path] | None,
    Option(metavar="PATH", help="Labelled flows: a file, zip or folder. May be repeated. [default: synthetic]"),
]
Sites = Annotated[int | None, Option(metavar="N", help="How many sites. [default: 5]")]
Split = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="iid, dirichlet:ALPHA, by-attack, by-file, by-network or by-column:NAME. `compare` takes a list. "
        "[default: dirichlet:0.5]",
    ),
]
Test = Annotated[list[Path] | None, Option(metavar="PATH", help="Labelled flows to score on. May be repeated.")]
Model = Annotated[
    str | None,
    Option(metavar="NAME", help=f"{', '.join(MODELS.built_in)}, or a plug-in. `compare` takes a list. [default: gat]"),
]
Schema = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="cic, nsl-kdd, unsw-nb15, behaviour, basic, or own for any table. [default: by the files' format]",
    ),
]
Label = Annotated[str | None, Option(metavar="COLUMN", help="With --schema own, the column of labels.")]
Drop = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="With --schema own, a column that is no feature. May be repeated.")
]
Keep = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="With --schema own, a column to use that would be left out. May be repeated."),
]
Binary = Annotated[bool | None, Option("--binary", help="Tell benign from attack, and no more.")]
Strategy = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help=f"{', '.join(STRATEGIES.built_in)}, or a plug-in. `compare` takes a list. [default: synced-adam]",
    ),
]
Rounds = Annotated[int | None, Option(metavar="N", help="Rounds of training. [default: by the model and data]")]
Participation = Annotated[
    float | None, Option(metavar="SHARE", help="The share of the sites that trains in each round. [default: 1]")
]
Init = Annotated[Path | None, Option(metavar="MODEL", help="Continue from an earlier model, or from `starter`.")]
Epsilon = Annotated[
    str | None, Option(metavar="E", help="Train with differential privacy. `compare` takes a list, such as 1,3,8.")
]
Delta = Annotated[float | None, Option(metavar="D", help="The δ that goes with --epsilon. [default: 1e-6]")]
SecureAggregation = Annotated[
    bool | None, Option("--secure-aggregation", help="Let the coordinator see only the sum of the updates.")
]
Seed = Annotated[int | None, Option(metavar="N", help="The same seed gives the same result. [default: 0]")]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None, Option(metavar="NAME", help="auto, cpu or cuda. [default: auto]")
]
Out = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="Where to write the run. Files that it replaces go to DIR/earlier. [default: runs/DATE-TIME]",
    ),
]
Once = Annotated[bool, Option("--once", help="Do nothing if the last run in DIR has finished. For a service.")]


UnknownBudget = Annotated[
    float | None,
    Option(
        metavar="RATE",
        help="The share of benign flows that may be called unknown; 0 for none. [default: 0.001; 0 in behaviour]",
    ),
]
FalsePositiveBudget = Annotated[
    float | None,
    Option(
        metavar="RATE",
        help="The share of benign flows that may be called attacks. [default: the model's own threshold]",
    ),
]
AssumeBenign = Annotated[bool | None, Option("--assume-benign", help="Take unlabelled flows as normal traffic.")]
Columns = Annotated[Path | None, Option(metavar="FILE", help="A YAML map of your own table's columns.")]
Timezone = Annotated[str | None, Option(metavar="NAME", help="Of times with no offset, such as Europe/Paris.")]
TimeFormat = Annotated[
    str | None, Option(metavar="FORMAT", help="Of flows' times that are not ISO 8601, such as '%d/%m/%Y %H:%M'.")
]
ReadingConfig = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A run's config, for how its files are read.")
]
