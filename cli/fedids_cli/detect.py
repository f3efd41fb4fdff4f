"""`fedids detect`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from fedids_cli import options


def detect(
    model: options.ModelFile,
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH... | -]", help="Files, zips or folders. [default: standard input]"),
    ] = None,
    format: Annotated[Literal["table", "csv"], Option(help="For people, or for programs.")] = "table",
    every: Annotated[bool, Option("--all", help="List benign flows too.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Where to write. [default: standard output]")] = None,
    config: options.ReadingConfig = None,
    columns: options.Columns = None,
    device: options.Device = None,
) -> None:
    """Run a model on flows, and list those that it calls attacks."""
    import logging

    from fedids.detection.verdicts import judge_stream
    from fedids.detection.writers import write_verdicts
    from fedids.files import output
    from fedids.flows.reader import stream_flows
    from fedids_cli.opening import open_model

    trained, reading = open_model(model, device, config, columns=columns)
    with output(out, inputs=[model, *(paths or [])]) as file:
        flows = stream_flows(paths or [Path("-")], reading, on_bad_row=logging.getLogger(__name__).warning)
        judged, attacks = write_verdicts(judge_stream(trained.detector, flows), file, format, every=every)
    print(f"{attacks:,} of {judged:,} flows look like attacks.", file=sys.stderr)
