"""`fedids hosts train` and `rank`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fedids.base.progress import progress_bars
from fedids_cli import options
from fedids_cli.attack_graph import Schema, Settings, TimedFlows, Timezone

app = typer.Typer(help="Rank suspicious hosts by who talks to whom.", no_args_is_help=True)


class Format(StrEnum):
    table = "table"
    csv = "csv"


@app.command()
def train(
    paths: Annotated[
        list[Path] | None, Argument(metavar="FLOWS...", help="Labelled flows with addresses and times.")
    ] = None,
    data: Annotated[list[Path] | None, Option(metavar="PATH", help="The same as FLOWS.")] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="gcn, gcn-ew, gat or nn. [default: gcn]")] = None,
    period: Annotated[
        float | None, Option(metavar="SECONDS", help="What one graph covers. [default: 300, less for a short capture]")
    ] = None,
    config: Settings = None,
    schema: Schema = None,
    columns: options.Columns = None,
    timezone: Timezone = None,
    time_format: options.TimeFormat = None,
    rounds: options.Rounds = None,
    seed: options.Seed = None,
    out: options.Out = None,
) -> None:
    """Fit a GNN on host graphs, and score it on held-out periods."""
    given = {name: value for name, value in locals().items() if name not in ("paths", "config")}
    from fedids_sim.nodes.settings import HostSettings

    settings = HostSettings.load(config, given | {"data": [*(paths or ()), *(data or ())]})

    from fedids.reports.results import save_with
    from fedids.reports.run_folder import choose_folder
    from fedids_cli import printing
    from fedids_sim.hosts import report
    from fedids_sim.hosts.experiment import run_experiment

    folder = choose_folder(settings.out, settings.data)
    with progress_bars() as bars:
        outcome = run_experiment(settings, bars)
    results = outcome.results
    save_with(outcome, report.report_of(results), folder, results["data"]["files"])
    wrote = printing.wrote(folder)
    printing.print_findings(report.answer(results), [report.headline(results)], [*report.notes(results), wrote])


@app.command()
def rank(
    model: Annotated[Path, Argument(metavar="MODEL", help="A host model, a behaviour model, or `starter`.")],
    flows: TimedFlows,
    top: Annotated[int, Option(metavar="N", min=1, help="How many hosts to list.")] = 10,
    format: Annotated[Format, Option(help="table lists each host once, and csv lists each period.")] = Format.table,
    timezone: Timezone = None,
    time_format: options.TimeFormat = None,
    config: options.ReadingConfig = None,
    columns: options.Columns = None,
) -> None:
    """List suspicious hosts with their evidence."""
    import sys

    from fedids.flows.config_files import read_options
    from fedids.flows.times import Clock
    from fedids.reports import host_ranking as report
    from fedids.tasks.hosts.ranker import load_ranker
    from fedids.tasks.hosts.ranking import rank_hosts, worst_periods, write_suspects
    from fedids.tasks.nodes.traffic import TrafficReader
    from fedids_cli.printing import print_findings

    ranker = load_ranker(model)
    reading = ranker.reading(read_options(config, {"columns": columns, "time_format": time_format}))
    rankings = rank_hosts(ranker, TrafficReader(flows, reading, Clock(timezone or "UTC", reading.time_format)), top)
    if format == Format.csv:
        write_suspects(rankings, sys.stdout.buffer)
    else:
        worst = worst_periods(rankings)
        print_findings(report.verdict(worst), [report.suspects_table(worst[:top])], [])
