"""What `hosts train` and `hosts rank` show."""

from collections.abc import Iterable

from fedids.hosts.ranking import Suspect
from fedids_sim.report.summary import Results, Table, count, decimal, percent


def answer(results: Results) -> str:
    runs, data = results["runs"], results["data"]
    return (
        f"With attacks thinned to a normal host's volume, {results['settings']['model']} ranks an attacker or a victim "
        f"first in {percent(runs['centralised']['first'], 1)} of {count(data['test_with_attack'])} held-out periods "
        f"with an attack, and flow count does in {percent(runs['flow count']['first'], 1)}."
    )


def notes(results: Results) -> list[str]:
    data, run = results["data"], results["runs"]["centralised"]
    return [
        f"Periods last {data['period']:g} s. Flows that the median host sends in one: {count(data['normal_volume'])}.",
        f"The attack flows come from {count(data['attackers'])} of {count(data['hosts'])} addresses, and "
        f"{percent(data['busiest_attacker_share'], 0)} from the busiest. Few attackers say little about others.",
        f"At a score of 0.5, F1 on hosts is {decimal(run['f1'])}, with {percent(run['false_positive_rate'])} "
        "false positives.",
    ]


def headline(results: Results) -> Table:
    names = {"centralised": results["settings"]["model"]}
    rows = [
        [names.get(name, name), percent(run["first"], 1), percent(run["first_unthinned"], 1)]
        for name, run in results["runs"].items()
    ]
    return Table("An attacker or a victim is first", ["Ranked by", "Attacks thinned", "As captured"], rows)


def render(results: Results) -> str:
    from fedids_sim.report.charts import roc_curves  # matplotlib is slow to import
    from fedids_sim.report.page import TEMPLATES

    return TEMPLATES.get_template("hosts.html").render(
        results,
        answer=answer(results),
        notes=notes(results),
        headline=headline(results),
        roc_curves=roc_curves(results["runs"]),
    )


def suspects_table(suspects: Iterable[tuple[Suspect, int]]) -> Table:
    rows = [
        [
            each.host,
            decimal(each.score, 4),
            count(periods),
            each.start,
            count(each.flows),
            count(each.sent),
            count(each.received),
            *(" ".join(map(str, listed)) for listed in (each.peers, each.ports, each.rows)),
        ]
        for each, periods in suspects
    ]
    header = ["Host", "Score", "Suspicious periods", "Worst period", "Flows", "Suspicious: sent", "Received"]
    return Table("Hosts, most suspicious first", [*header, "Peers", "Ports", "Rows"], rows)


def verdict(suspects: list[tuple[Suspect, int]]) -> str:
    if not any(periods for _, periods in suspects):
        return "No host is suspicious: none has a score of 0.5 in any period."
    first = suspects[0][0]
    return f"The most suspicious host is {first.host}, from {first.start}. Victims score high as attackers do."
