"""`fedids detect`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

from click import Choice
from typer import Argument, Option

import fedids
from fedids.detection.formats import FORMATS
from fedids_cli import options


def detect(
    model: options.ModelFile,
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH... | -]", help="Files, zips or folders. [default: standard input]"),
    ] = None,
    format: Annotated[
        str, Option(click_type=Choice(FORMATS), help="csv and eve list flows, and the rest incidents.")
    ] = "table",
    every: Annotated[bool, Option("--all", help="List every flow, benign ones too.")] = False,
    home: Annotated[
        list[str] | None, Option(metavar="NETWORK", help="A public network of your own. May be repeated.")
    ] = None,
    suppress: Annotated[
        Path | None, Option(metavar="FILE", help="Rules that silence false alarms. Changes are picked up.")
    ] = None,
    unknown_budget: options.UnknownBudget = None,
    false_positive_budget: options.FalsePositiveBudget = None,
    follow: Annotated[bool, Option("--follow", help="Keep reading a log as it grows, from where it was left.")] = False,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Where --follow keeps its place. [default: in ~/.local/state/fedids]")
    ] = None,
    metrics_file: Annotated[
        Path | None, Option(metavar="FILE", help="For --follow: keep Prometheus metrics in this text file.")
    ] = None,
    metrics_address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="For --follow: serve Prometheus metrics there.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write; --follow appends. [default: standard output]")
    ] = None,
    timezone: options.Timezone = None,
    time_format: options.TimeFormat = None,
    config: options.ReadingConfig = None,
    columns: options.Columns = None,
    device: options.Device = None,
) -> None:
    """Run a model on flows, and raise alerts."""
    given = {name: value for name, value in locals().items() if name not in ("model", "paths", "device")}
    if follow:  # a reload may be asked for while it is still starting
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from fedids.base.devices import share_one_heap

    share_one_heap()
    print(fedids.load(model, device=device or "auto").detect(paths or [Path("-")], **given), file=sys.stderr)
