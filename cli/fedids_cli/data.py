"""`fedids data`: commands that work on flow files."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedids.base.errors import UserError
from fedids.base.text import counted, printable
from fedids_cli import options

if TYPE_CHECKING:
    from fedids.flows.io.inspection import Inspection

app = typer.Typer(help="Inspect, label, fetch or make flows.", no_args_is_help=True)

_MAX_LABELS_SHOWN = 20

Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, zips or folders; - is standard input.")]
SchemaName = Annotated[str | None, typer.Option(help="cic, nsl-kdd, unsw-nb15 or basic. Default: the files' own.")]


class DataSet(StrEnum):
    NSL_KDD = "nsl-kdd"


@app.command(short_help="Show the format, flows, classes and duplicates.")
def inspect(
    paths: Paths,
    config: options.ReadingConfig = None,
    schema: options.Schema = None,
    label: options.Label = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    columns: options.Columns = None,
    time_format: options.TimeFormat = None,
    binary: Annotated[bool, typer.Option("--binary", help="Count benign against attack.")] = False,
    assume_benign: Annotated[bool, typer.Option("--assume-benign", help="Count unlabelled flows as benign.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    declaration: Annotated[
        bool, typer.Option("--declaration", help="With --schema own, print the features and classes as a config.")
    ] = False,
) -> None:
    """Show the format, flows, classes and duplicates, and what was set aside."""
    import dataclasses
    import json

    from fedids.flows.config_files import declaration_yaml, read_options
    from fedids.flows.io import inspection
    from fedids.flows.own.inference import ColumnFindings

    given = {"schema": schema, "columns": columns, "binary": binary, "assume_benign": assume_benign}
    reading = read_options(config, given | {"label": label, "drop": drop, "keep": keep, "time_format": time_format})
    if declaration and not reading.own:
        raise UserError("Only a table's own features are declared: add --schema own --label COLUMN.")
    found = inspection.inspect(paths, reading)
    if declaration and found.declaration:
        ColumnFindings(found.left_out, found.giveaways).warn()
        print(declaration_yaml(found.declaration), end="")
        return
    print(json.dumps(dataclasses.asdict(found), indent=2) if as_json else "\n".join(_describe(found)))


@app.command()
def label(
    paths: Paths,
    alerts: Annotated[list[Path] | None, typer.Option(help="Suricata's eve.json. May be repeated.")] = None,
    rules: Annotated[Path | None, typer.Option(help="A YAML list of addresses and periods.")] = None,
    out: Annotated[Path | None, typer.Option(help="The CSV to write. Default: standard output.")] = None,
    severity: Annotated[int | None, typer.Option(min=1, help="Count only alerts this grave; 1 is gravest.")] = None,
    timezone: options.Timezone = None,
    time_format: options.TimeFormat = None,
    config: options.ReadingConfig = None,
    schema: SchemaName = None,
    columns: options.Columns = None,
) -> None:
    """Label flows by Suricata's alerts or by rules. Flows that nothing matches are benign."""
    from fedids.flows.config_files import read_options
    from fedids.flows.io.outputs import output
    from fedids.flows.labelling.alerts import AlertLabeller
    from fedids.flows.labelling.rules import Rules
    from fedids.flows.labelling.writing import write_labelled
    from fedids.flows.times import Clock

    if bool(alerts) == bool(rules):
        raise UserError("Say where the labels come from: give either --alerts eve.json or --rules FILE.")
    reading = read_options(config, {"schema": schema, "columns": columns, "time_format": time_format})
    clock = Clock(timezone, reading.time_format)
    if reading.own:
        raise UserError("`data label` writes a built-in schema: leave out --schema own.")
    labeller = Rules(rules, clock) if rules else AlertLabeller(alerts or (), clock, severity=severity)
    with output(out, inputs=[*paths, *(alerts or ()), rules, config, columns]) as file:
        counts = write_labelled(paths, reading, labeller, file)
    tally = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    print(f"Labelled {counts.total():,} flows: {tally}.", *labeller.doubts(), sep="\n", file=sys.stderr)


@app.command(short_help="Download a public data set.")
def fetch(
    name: Annotated[DataSet, typer.Argument(metavar="nsl-kdd", help="The data set.")],
    out: Annotated[Path | None, typer.Option(help="The folder to write to. Default: data/nsl-kdd.")] = None,
    url: Annotated[str | None, typer.Option("--from", metavar="URL", help="A mirror of its files.")] = None,
) -> None:
    """Download a public data set, check its SHA-256 digests, and print the files' paths."""
    from fedids.flows.io.fetching import fetch_nsl_kdd

    print(*fetch_nsl_kdd(out or Path("data", name), url), sep="\n")


def _describe(found: "Inspection") -> Iterator[str]:
    for file in found.files:
        yield f"{file.name}: {file.format} ({file.container}), {counted(file.flows, 'flow')}"
        if file.payload_estimated:
            yield "  its byte counts include headers, so the payload is estimated"
        if file.joined:
            yield f"  {counted(file.joined, 'one-way record')} joined to the same connection's next"
        for reason, count in file.set_aside.items():
            yield f"  set aside: {counted(count, file.unit)}, {reason}"
    yield from found.other_files
    yield f"\nschema       {found.schema}, {found.features} features"
    if found.left_out:
        columns = ", ".join(f"{name} ({reason})" for name, reason in found.left_out.items())
        yield printable(f"left out     {columns}; to use one, pass --keep COLUMN")
    if found.giveaways:
        yield printable(f"giveaways    {', '.join(found.giveaways)}; each tells the label alone, so consider --drop")
    yield f"flows        {found.flows:,}"
    if found.duplicates is not None:
        yield f"duplicates   {found.duplicates:,}"
    yield f"fingerprint  {found.fingerprint}\n"

    counts = [(name, count, "") for name, count in found.classes.items()]
    if found.ignored:
        counts.append(("ignored", found.ignored, "neither trained on nor scored"))
    if found.unlabelled:
        counts.append(("unlabelled", found.unlabelled, "to train, use `fedids data label` or --assume-benign"))
    for labels, advice in (
        (found.other_attacks, "another attack: to train, use --binary, classes or label_map"),
        (found.unknown_labels, "unknown label: to train, use classes or label_map"),
    ):
        counts += [(f"{text!r:.40}", count, advice) for text, count in labels.items()][:_MAX_LABELS_SHOWN]
    width = max(len(name) for name, _, _ in counts)
    for name, count, advice in counts:
        yield f"{name:<{width}}  {count:>10,}  {advice}".rstrip()
    if found.first_faults:
        yield "\nThe first unreadable rows, at which training would stop:"
        yield from (f"  {fault}" for fault in found.first_faults)
