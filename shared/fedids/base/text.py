"""Text for people: counts, long lists, and other people's text, which must not act on a terminal."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """The same text on one line, with control characters spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """Such as `1 flow` or `1,200 flows`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def shortened(names: Sequence[str], most: int) -> str:
    """Such as `a, b, c and 12 more`."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
