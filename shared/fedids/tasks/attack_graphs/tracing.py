"""`attack-graph trace`: from flows to the privileges held, the path to them, the next steps and the best fix."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fedids.base.errors import UserError
from fedids.tasks.attack_graphs.addresses import AddressBook, Network
from fedids.tasks.attack_graphs.evidence import Sighting, sightings
from fedids.tasks.attack_graphs.fixes import Fixes, Goals
from fedids.tasks.attack_graphs.graph import AttackGraph
from fedids.tasks.attack_graphs.paths import Derivation, derive, path_to, reachable_next
from fedids.tasks.attack_graphs.pools import Pools
from fedids.tasks.attack_graphs.statements import Statement, bags_of_words, read_statements
from fedids.tasks.attack_graphs.watch import Links, Watch
from fedids.tasks.nodes.detector import NodeDetector
from fedids.tasks.nodes.settings import MAX_PERIOD, MIN_PERIOD
from fedids.tasks.nodes.sorting import in_order_of_time
from fedids.tasks.nodes.traffic import TrafficReader

# How likely a step is taken to be where the model has no say. Only their order of magnitude matters.
_ON_A_COMPROMISED_HOST, _UNSEEN = 0.9, 0.05


@dataclass(frozen=True)
class Compromise:
    host: str
    since: float
    probability: float
    received: int
    sent: int
    """Suspicious flows."""


@dataclass(frozen=True)
class Trace:
    graph: AttackGraph
    flows: int
    when: Callable[[float], str]
    """Writes a time."""
    hosts: list[Compromise]
    """In the order in which they fell."""
    held: dict[int, Sighting]
    path: Derivation
    next: dict[int, int]
    """Each privilege that one more rule would give, with that rule."""
    fixes: Fixes
    fixes_from_here: Fixes | None
    """Against an attacker who keeps what is held. None if nothing is."""
    unwatched: list[str]
    """Hosts with privileges, but with no flow."""


def check_traceable(detector: NodeDetector, period: float) -> None:
    if not MIN_PERIOD <= period <= MAX_PERIOD:
        raise UserError(f"--period {period:g} is out of range: give seconds, from a millisecond to a year.")
    spec = detector.spec
    if spec.schema_name is None:
        raise UserError("This model was trained on the synthetic set, which has no flows: train one with --data.")
    if spec.architecture.plain or not spec.pooled:
        raise UserError("This model follows the paper's recipe, and can't classify pools: train one with the defaults.")


def trace(
    detector: NodeDetector, graph: AttackGraph, reader: TrafficReader, given: Mapping[str, list[Network]], period: float
) -> Trace:
    statements = read_statements(graph, given.keys())
    pools = Pools(graph, statements)
    book = AddressBook({host for statement in statements for host in statement.hosts}, given)
    book.refuse_misspellings(sorted(set(pools.hosts) - book.placed))
    watch = Watch(detector, pools, book)
    batches = in_order_of_time(watch.scored(reader), period)
    held, links = sightings(detector, graph, bags_of_words(statements), pools, batches, period), watch.links
    derivation = derive(graph, _costs(graph, statements, held, links, set(pools.hosts) | book.placed))
    rank = {node: place for place, node in enumerate(derivation)}
    held = dict(sorted(held.items(), key=lambda item: (item[1].since, rank.get(item[0], math.inf))))
    path = {node: derivation[node] for node in path_to(derivation, _furthest(derivation, statements, held))}
    taken = held.keys() | {node for node in path if graph.kinds[node] == "privilege"}
    goals = Goals(graph, statements)
    return Trace(
        graph,
        watch.flows,
        reader.when,
        _compromises(statements, held, links),
        held,
        path,
        reachable_next(graph, taken),
        goals.fixes(),
        goals.fixes(taken) if taken else None,
        sorted(set(pools.hosts) - set(watch.hosts)),
    )


def _costs(
    graph: AttackGraph, statements: Sequence[Statement], held: Mapping[int, Sighting], links: Links, inside: set[str]
) -> list[float]:
    """Minus the logarithm of each node's likelihood. A firewall rule is likely if suspicious flows went through it."""
    compromised = {statements[node].host for node in held}
    chances = [1.0] * len(graph)
    for node, statement in enumerate(statements):
        if node in held:
            chances[node] = min(held[node].probability, 0.999)
        elif graph.kinds[node] == "privilege":
            chances[node] = _ON_A_COMPROMISED_HOST if statement.host in compromised else _UNSEEN
        elif statement.predicate == "hacl" and len(set(statement.hosts)) == 2:
            source, target = (host if host in inside else None for host in statement.hosts)
            chances[node] = 1 - (1 - _UNSEEN) / (1 + links[source, target]) ** 2
    return [-math.log(chance) for chance in chances]


def _furthest(derivation: Derivation, statements: Sequence[Statement], held: Mapping[int, Sighting]) -> list[int]:
    """The held privilege whose path explains the most: over the most compromised hosts, then the longest."""
    compromised = {statements[node].host for node in held}
    scores: dict[int, tuple[int, int, str | None]] = {}
    for node, needs in derivation.items():
        hosts, steps, last = max((scores[need] for need in needs), key=lambda s: s[:2], default=(0, 0, None))
        host = statements[node].host
        fell = bool(needs) and host in compromised and host != last
        scores[node] = hosts + fell, steps + 1, host if fell else last
    reached = [node for node in held if node in derivation]
    return [max(reached, key=lambda node: (scores[node][:2], held[node].since))] if reached else []


def _compromises(statements: Sequence[Statement], held: Mapping[int, Sighting], links: Links) -> list[Compromise]:
    sent, received = Counter[str | None](), Counter[str | None]()
    for (source, target), flows in links.items():
        sent[source] += flows
        received[target] += flows
    by_host: dict[str, list[Sighting]] = {}
    for node, sighting in held.items():
        by_host.setdefault(str(statements[node].host), []).append(sighting)
    return [
        Compromise(host, own[0].since, max(each.probability for each in own), received[host], sent[host])
        for host, own in by_host.items()
    ]
