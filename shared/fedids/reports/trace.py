"""A trace in words and tables, the same in the terminal and on the page."""

import math
from typing import Any

from fedids.base.text import shortened
from fedids.reports.summary import Table, count, percent
from fedids.tasks.attack_graphs.fixes import Fixes
from fedids.tasks.attack_graphs.tracing import Trace

FORMAT_VERSION = 1
MOST_ROWS = 40


def answer(trace: Trace) -> str:
    if not trace.hosts:
        found = f"No privilege is probably held: {count(trace.flows)} flows show no compromised host."
        return f"Only part of the graph is monitored. {found}" if trace.unwatched else found
    return f"Probably compromised, in order: {shortened([each.host for each in trace.hosts], MOST_ROWS)}."


def notes(trace: Trace) -> list[str]:
    found = []
    if trace.unwatched:
        hosts = shortened(trace.unwatched, MOST_ROWS)
        found.append(f"Not monitored, as no flow is to or from them: {hosts}. Check --hosts.")
    if trace.held and not trace.path:
        found.append("The graph has no path to any of these privileges: it may be out of date.")
    return found


def tables(trace: Trace) -> list[Table]:
    """Those that have rows. Only the path is never shortened."""
    texts, kinds, when = trace.graph.texts, trace.graph.kinds, trace.when
    hosts = [[c.host, when(c.since), percent(c.probability, 1), count(c.received), count(c.sent)] for c in trace.hosts]
    held = [[texts[node], when(seen.since), percent(seen.probability, 1)] for node, seen in trace.held.items()]
    steps = [
        [texts[node], texts[needs[0]], "seen" if node in trace.held else "inferred"]
        for node, needs in trace.path.items()
        if kinds[node] == "privilege"
    ]
    upcoming = [[texts[node], texts[rule]] for node, rule in trace.next.items()]
    found = [
        _short("Hosts", ["Host", "Since", "Probability", "Suspicious flows to it", "From it"], hosts),
        _short("Privileges probably held", ["Privilege", "Since", "Probability"], held),
        Table("Likeliest path from the attacker", ["Privilege", "By", "Evidence"], steps),
        _short("Reachable next", ["Privilege", "By"], upcoming),
        _fixes_table(trace, trace.fixes, "Best single fix"),
    ]
    if trace.fixes_from_here:
        found.append(_fixes_table(trace, trace.fixes_from_here, "Best single fix if the attacker keeps what is held"))
    return [table for table in found if table.rows]


def _short(title: str, header: list[str], rows: list[list[str]]) -> Table:
    rest = f" (the first {MOST_ROWS} of {len(rows):,}; --json lists all)" if len(rows) > MOST_ROWS else ""
    return Table(title + rest, header, rows[:MOST_ROWS])


def _fixes_table(trace: Trace, fixes: Fixes, title: str) -> Table:
    digits = fixes.log_paths / math.log(10)
    paths = f"{10**digits:,.0f}" if digits < 9 else f"about 10^{digits:.0f}"
    counted = "" if fixes.exact else ", not counting those that turn back inside a cycle"
    rows = [[trace.graph.texts[fix.fact], percent(fix.share, 1), count(fix.lost)] for fix in fixes.best]
    return Table(f"{title} (paths to the goals: {paths}{counted})", ["Fact", "Paths cut", "Privileges cut off"], rows)


def as_json(trace: Trace) -> dict[str, Any]:
    graph, when = trace.graph, trace.when

    def node(at: int) -> dict[str, Any]:
        return {"id": graph.ids[at], "kind": graph.kinds[at], "text": graph.texts[at]}

    def fixes(found: Fixes | None) -> list[dict[str, Any]]:
        return (
            [
                node(fix.fact) | {"paths_cut": fix.share, "exact": found.exact, "privileges_cut_off": fix.lost}
                for fix in found.best
            ]
            if found
            else []
        )

    return {
        "format_version": FORMAT_VERSION,
        "hosts": [vars(each) | {"since": when(each.since)} for each in trace.hosts],
        "held": [node(at) | {"probability": s.probability, "since": when(s.since)} for at, s in trace.held.items()],
        "path": [node(at) | {"needs": [graph.ids[need] for need in needs]} for at, needs in trace.path.items()],
        "next": [node(at) | {"by": node(rule)} for at, rule in trace.next.items()],
        "fixes": fixes(trace.fixes),
        "fixes_from_here": fixes(trace.fixes_from_here),
        "unwatched": trace.unwatched,
    }
