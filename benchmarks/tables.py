"""Printing Markdown tables, a row at a time."""

from collections.abc import Mapping, Sequence

import numpy as np


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str, words: int = 1) -> None:
    """The first `words` columns are aligned left."""
    print()
    row(*titles)
    print("|---" * words + "|--:" * (len(titles) - words) + "|")


def usage_row(name: str, flows: int, seconds: float, cpu: float, megabytes: float) -> None:
    row(name, f"{flows:,}", f"{seconds:.1f}", f"{cpu:.1f}", f"{megabytes:,.0f}")


def print_means(title: str, columns: list[str], rows: Mapping[str, list[list[float]]], form: str = ".1%") -> None:
    """Each row holds a list of figures for each seed."""
    heading(title, *columns)
    for name, seeds in rows.items():
        row(name, *(f"{mean:{form}}" for mean in np.mean(seeds, 0)))


def side_by_side(ours: Sequence[float], peer: Sequence[float]) -> list[str]:
    """From shares for each seed: the mean and range of each in percent, and the difference of the means."""
    both = 100 * np.array([ours, peer])
    cells = [f"{seeds.mean():.2f} ({seeds.min():.2f} to {seeds.max():.2f})" for seeds in both]
    return [*cells, f"{both[0].mean() - both[1].mean():+.2f}"]
