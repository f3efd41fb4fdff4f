"""`fedids evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fedids
from fedids_cli import options


def evaluate(
    model: options.ModelFile,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Labelled flows: files, zips or folders.")],
    noise: Annotated[bool, Option("--noise", help="Also disturb the attacks: by noise, padding and delay.")] = False,
    attack_share: Annotated[
        float, Option(metavar="RATE", help="The share of attacks at which precision is given.")
    ] = 0.01,
    unknown_budget: options.UnknownBudget = None,
    false_positive_budget: options.FalsePositiveBudget = None,
    as_json: Annotated[bool, Option("--json", help="Print every metric as JSON.")] = False,
    time_format: options.TimeFormat = None,
    config: options.ReadingConfig = None,
    columns: options.Columns = None,
    assume_benign: options.AssumeBenign = None,
    device: options.Device = None,
) -> None:
    """Score a model on labelled flows."""
    given = {name: value for name, value in locals().items() if name not in ("model", "paths", "as_json", "device")}
    loaded = fedids.load(model, device=device or "auto")
    metrics = loaded.evaluate(paths, **given)
    if as_json:
        print(json.dumps(metrics, indent=1))
        return
    from fedids.reports import summary
    from fedids.reports.assessment import operating_tables
    from fedids_cli.printing import print_table

    runs = {"model": metrics}
    origin = ", trained on synthetic flows," if metrics["synthetic"] else ""
    scored = ", scored as benign or attack" if len(metrics["per_class"]) < len(loaded.classes) else ""
    print(
        f"The model{origin} is right on {summary.percent(metrics['accuracy'])} of {metrics['flows']:,} flows{scored}."
    )
    for table in (
        summary.metrics_table("Overall", runs),
        summary.classes_table(runs),
        summary.ranking_table(runs),
        *operating_tables(metrics),
    ):
        print_table(table)
