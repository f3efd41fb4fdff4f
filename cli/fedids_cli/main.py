"""The entry point. Commands import the library only when they run, which keeps `--help` quick."""

import sys

import typer

from fedids.errors import UserError
from fedids_cli import data

app = typer.Typer(
    help="Train one intrusion detector across sites that cannot share their traffic.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(data.app, name="data")


def main() -> None:
    try:
        app()
    except UserError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")


def _refuse(message: str) -> None:
    print(f"fedids: {message}", file=sys.stderr)
    sys.exit(2)
