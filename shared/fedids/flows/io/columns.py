"""Finding a column by its name."""

import difflib
import re
from collections.abc import Sequence
from functools import lru_cache

from fedids.base.text import shortened
from fedids.flows.io.formats import CONTEXT_FIELDS, FORMATS


@lru_cache(4096)
def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


_OTHER_SPELLINGS = {
    "src_ip": "saddr|srcaddr|source_address|ip.src|ip.src_host",
    "src_port": "sport|tcp.srcport|udp.srcport",
    "dst_ip": "daddr|dstaddr|destination_address|ip.dst|ip.dst_host",
    "dst_port": "dport|dsport|tcp.dstport|udp.dstport",
    "protocol": "proto",
    "time": "stime|start_time|frame.time|datetime",
}
CONTEXT_SPELLINGS = {
    field: tuple(
        dict.fromkeys(
            column_key(spelling)
            for spellings in (*(format.columns.get(field, field) for format in FORMATS), _OTHER_SPELLINGS[field])
            for spelling in spellings.split("|")
        )
    )
    for field in CONTEXT_FIELDS
}
"""The keys of all that tables are known to call addresses, ports, protocols and times."""


def find_column(name: str, header: Sequence[str]) -> int | None:
    """The first column of just that name or, failing that, one that differs only in case and punctuation."""
    exact, similar = _positions(tuple(header))
    return exact.get(name.strip(), similar.get(column_key(name)))


@lru_cache(16)
def _positions(header: tuple[str, ...]) -> tuple[dict[str, int], dict[str, int]]:
    last_first = list(enumerate(header))[::-1]
    similar = {column_key(name): position for position, name in last_first if column_key(name)}
    return {name.strip(): position for position, name in last_first}, similar


def listed(names: Sequence[str]) -> str:
    """Such as `the columns 'a', 'b', 'c', 'd' and 3 more`."""
    return f"the {'columns' if len(names) > 1 else 'column'} {shortened(list(map(repr, names)), 4)}"


def no_such_column(file: str, missing: Sequence[str], header: Sequence[str]) -> str:
    by_lower_case = {name.strip().lower(): name.strip() for name in header}
    nearest = difflib.get_close_matches(missing[0].lower(), by_lower_case, n=1)
    hint = f" The nearest that it has is {by_lower_case[nearest[0]]!r:.60}." if nearest else ""
    return f"{file} lacks {listed(missing)}: check the spelling, or export it again with every column.{hint}"
