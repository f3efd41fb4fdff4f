"""`fedids attack-graph train` and `trace`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fedids.base.progress import progress_bars
from fedids_cli import options

app = typer.Typer(
    help="Say which host of a MulVAL attack graph is compromised, and by what path.",
    short_help="Trace an attack through a MulVAL attack graph.",
    no_args_is_help=True,
)

_GRAPH = "MulVAL's VERTICES.CSV, ARCS.CSV or AttackGraph.dot, or their folder."
Settings = Annotated[Path | None, Option("--config", metavar="FILE", help="A YAML file. An option overrides it.")]
TimedFlows = Annotated[list[Path], Argument(metavar="FLOWS...", help="Flows with addresses and times.")]
Timezone = Annotated[str | None, Option(metavar="NAME", help="Of times without an offset. [default: UTC]")]
Schema = Annotated[str | None, Option(metavar="NAME", help="A built-in one, such as basic. [default: the flows' own]")]


@app.command()
def train(
    graphs: Annotated[list[Path], Argument(metavar="GRAPH...", help=f"{_GRAPH} Sites take several in turn.")],
    data: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Labelled flows. May be repeated. [default: synthetic]")
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="gat, gcn, gcn-ew or nn. [default: gat]")] = None,
    sites: Annotated[int | None, Option(metavar="N", help="Also federate over this many simulated sites.")] = None,
    config: Settings = None,
    schema: Schema = None,
    columns: options.Columns = None,
    rounds: options.Rounds = None,
    seed: options.Seed = None,
    out: options.Out = None,
) -> None:
    """Train a model that predicts which privileges are held."""
    given = {name: value for name, value in locals().items() if name not in ("graphs", "config")}
    from fedids_sim.nodes.settings import AttackGraphSettings

    settings = AttackGraphSettings.load(config, given)

    from fedids.reports.results import save_with
    from fedids.reports.run_folder import choose_folder
    from fedids_cli import printing
    from fedids_sim.attack_graphs import report
    from fedids_sim.attack_graphs.experiment import run_experiment

    folder = choose_folder(settings.out, [*graphs, *settings.data])
    with progress_bars() as bars:
        outcome = run_experiment(graphs, settings, bars)
    results = outcome.results
    save_with(outcome, report.report_of(results), folder, results["data"]["files"])
    wrote = printing.wrote(folder)
    printing.print_findings(report.answer(results), [report.headline(results), report.noise_table(results)], [wrote])


@app.command(short_help="Find the privileges held, the likeliest path and what to fix.")
def trace(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model from `fedids attack-graph train`.")],
    graph: Annotated[Path, Argument(metavar="GRAPH", help=_GRAPH)],
    flows: TimedFlows,
    hosts: Annotated[Path | None, Option(metavar="FILE", help="YAML lines like `webServer: 10.0.0.5`.")] = None,
    period: Annotated[float, Option(metavar="SECONDS", help="Pool flows over this long.")] = 60,
    as_json: Annotated[bool, Option("--json", help="Print everything as JSON.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Also draw it in this HTML page.")] = None,
    timezone: Timezone = None,
    time_format: options.TimeFormat = None,
    config: options.ReadingConfig = None,
    columns: options.Columns = None,
) -> None:
    """Find the privileges held, the likeliest path, what is reachable next and what to fix."""
    import gc
    import json

    gc.disable()  # a large graph is many small lists, and each collection would walk through all of torch as well

    from fedids.flows.config_files import read_options
    from fedids.flows.io.outputs import output
    from fedids.flows.times import Clock
    from fedids.reports import trace as story
    from fedids.tasks.attack_graphs import tracing
    from fedids.tasks.attack_graphs.addresses import read_hosts
    from fedids.tasks.attack_graphs.mulval import graph_files, read_graph
    from fedids.tasks.nodes.detector import load_node_model
    from fedids.tasks.nodes.traffic import TrafficReader
    from fedids_cli.printing import print_findings

    attack_graph, addresses = read_graph(graph), read_hosts(hosts) if hosts else {}
    page = output(out, [model, *graph_files(graph), *flows, hosts, config, columns])
    detector = load_node_model(model, "attack graphs")
    tracing.check_traceable(detector, period)
    reading = detector.spec.reading(read_options(config, {"columns": columns, "time_format": time_format}))
    reader = TrafficReader(flows, reading, Clock(timezone or "UTC", reading.time_format))
    found = tracing.trace(detector, attack_graph, reader, addresses, period)
    if as_json:
        print(json.dumps(story.as_json(found), indent=1))
    else:
        print_findings(story.answer(found), story.tables(found), story.notes(found))
    if out:
        from fedids.reports.trace_drawing import render

        with page as file:
            file.write(render(found).encode())
