"""`fedids evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedids_cli import options


def evaluate(
    model: options.ModelFile,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Labelled flows: files, zips or folders.")],
    as_json: Annotated[bool, Option("--json", help="Print every figure as JSON.")] = False,
    config: options.ReadingConfig = None,
    columns: options.Columns = None,
    assume_benign: options.AssumeBenign = None,
    device: options.Device = None,
) -> None:
    """Score a model on labelled flows."""
    import json

    from fedids import metrics
    from fedids.flows.reader import read_flows
    from fedids_cli.opening import open_model
    from fedids_cli.printing import print_table
    from fedids_sim.report import summary

    trained, reading = open_model(model, device, config, columns=columns, assume_benign=assume_benign)
    flows = read_flows(paths, reading, purpose="evaluate")
    figures = metrics.evaluate(trained.detector, flows)
    if as_json:
        print(json.dumps(figures | {"synthetic": trained.card.synthetic}, indent=1))
        return
    runs = {"model": figures}
    origin = ", trained on synthetic flows," * trained.card.synthetic
    scored = ", scored as benign or attack" * (len(figures["per_class"]) < len(flows.classes))
    print(f"The model{origin} is right on {summary.percent(figures['accuracy'])} of {len(flows):,} flows{scored}.")
    for table in (
        summary.figures_table("Overall", runs),
        summary.classes_table(runs),
        summary.ranking_table(runs),
    ):
        print_table(table)
