"""`fedids calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedids.text import printable
from fedids_cli import options
from fedids_cli.opening import open_model


def calibrate(
    model: options.ModelFile,
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Your own normal traffic. Unlabelled flows count as benign.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The model file to write.")],
    refit: Annotated[bool, Option("--refit", help="Learn the novelty score anew too, from these flows alone.")] = False,
    config: options.ReadingConfig = None,
    columns: options.Columns = None,
    device: options.Device = None,
) -> None:
    """Reset a model's thresholds on your own normal traffic."""
    from fedids.calibration.local import describe, recalibrated
    from fedids.files import output
    from fedids.flows.reader import read_flows

    trained, reading = open_model(model, device, config, columns=columns, assume_benign=True)
    with output(out, inputs=[model, *paths]) as file:
        calibrated = recalibrated(trained, read_flows(paths, reading, purpose="evaluate"), refit=refit)
        file.write(calibrated.to_bytes())
    print(*describe(trained, calibrated), printable(f"Wrote {out}"), sep="\n")
