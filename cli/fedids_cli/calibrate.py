"""`fedids calibrate`, which adds summaries of your flows to a model, and `export`, which takes them out."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fedids
from fedids.base.text import printable
from fedids_cli import options


def calibrate(
    model: options.ModelFile,
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PATH...", help="Your own traffic. Only a behaviour model copes with unlabelled attacks in it."
        ),
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The model file to write.")],
    refit: Annotated[bool, Option("--refit", help="Learn the novelty score anew too, from these flows alone.")] = False,
    rules: Annotated[
        Path | None, Option(metavar="FILE", help="Rules as for `data label`, to mark channels as benign or as attacks.")
    ] = None,
    timezone: Annotated[str | None, Option(metavar="NAME", help="For --rules: of times with no offset.")] = None,
    time_format: options.TimeFormat = None,
    config: options.ReadingConfig = None,
    columns: options.Columns = None,
    device: options.Device = None,
) -> None:
    """Fit a model to your own traffic."""
    from fedids.flows.io.outputs import refuse_input_as_output
    from fedids.reports import calibration as report
    from fedids_cli.printing import print_table

    refuse_input_as_output(out, [model, *paths, rules, config, columns])
    before = fedids.load(model, device=device or "auto")
    after = before.calibrate(
        paths, refit=refit, rules=rules, timezone=timezone, time_format=time_format, config=config, columns=columns
    )
    after.save(out)
    print(*report.findings(before.trained, after.trained), sep="\n")
    for table in report.channel_tables(after.channels):
        print_table(table)
    print(*report.advice(after.channels), printable(f"Wrote {out}"), sep="\n")


def export(
    model: options.ModelFile, out: Annotated[Path, Option(metavar="FILE", help="The model file to write.")]
) -> None:
    """Copy a model without the summaries of your flows, to hand it on."""
    from fedids.flows.io.outputs import refuse_input_as_output

    refuse_input_as_output(out, [model])
    exported = fedids.load(model, device="cpu").export()
    exported.save(out)
    weights = f"are private at ε={exported.epsilon:.3g}" if exported.epsilon else "have no privacy guarantee"
    print(printable(f"Wrote {out}, which holds no summaries of flows. Its weights {weights}."))
