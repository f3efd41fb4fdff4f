"""`fedids explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fedids
from fedids_cli import options


def explain(
    model: options.ModelFile,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="The input that was given to detect.")],
    row: Annotated[int, Option(metavar="N", min=1, max=2**62, help="The flow's row, as detect gives it.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write one HTML page.")] = None,
    unknown_budget: options.UnknownBudget = None,
    false_positive_budget: options.FalsePositiveBudget = None,
    time_format: options.TimeFormat = None,
    config: options.ReadingConfig = None,
    columns: options.Columns = None,
) -> None:
    """Say why one flow got its verdict."""
    given = {name: value for name, value in locals().items() if name not in ("model", "paths", "out")}
    found = fedids.load(model, device="cpu").explain(paths, **given)

    from fedids.flows.io.outputs import output
    from fedids.reports import explanation as words
    from fedids_cli.printing import print_table

    if out:
        with output(out, inputs=[model, *paths, config, columns]) as file:
            file.write(words.render(found).encode())
    print(words.answer(found), *words.notes(found), sep="\n")
    for table in words.tables(found):
        print_table(table)
