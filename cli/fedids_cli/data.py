"""`fedids data`: commands that work on flow files."""

import typer

app = typer.Typer(help="Inspect, label, fetch or make flows.", no_args_is_help=True)
