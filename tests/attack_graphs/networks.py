"""Attack graphs in MulVAL's formats, and flows staged on their hosts."""

import csv
from datetime import datetime, timedelta

from fedids.flows.schemas import CIC

FORMS = {"LEAF": "box", "AND": "ellipse", "OR": "diamond"}
START = datetime(2026, 3, 2, 9)


class Network:
    """A network in which each host runs one vulnerable service, and `links` say who may reach whom."""

    def __init__(self, links=(), port=443):
        self.nodes, self.arcs, self._ids = [], [], {}
        for source, target in links:
            origin = self.fact("attackerLocated(internet)") if source == "internet" else self.shell(source)
            access = self.privilege(f"netAccess({target},tcp,{port})")
            firewall = self.fact(f"hacl({source},{target},tcp,{port})")
            self.rule(
                "RULE 6 (direct network access)" if source == "internet" else "RULE 5 (multi-hop access)",
                access,
                origin,
                firewall,
            )
        for target in dict.fromkeys(target for _, target in links):
            self.rule(
                "RULE 2 (remote exploit of a server program)",
                self.shell(target),
                self.privilege(f"netAccess({target},tcp,{port})"),
                self.fact(f"networkServiceInfo({target},daemon,tcp,{port},svc)"),
                self.fact(f"vulExists({target},'CVE-0000-0001',daemon,remoteExploit,privEscalation)"),
            )

    def _node(self, text, kind):
        if kind == "AND" or text not in self._ids:
            self.nodes.append((text, kind))
            self._ids[text] = len(self.nodes)
        return self._ids[text]

    def fact(self, text):
        return self._node(text, "LEAF")

    def privilege(self, text):
        return self._node(text, "OR")

    def shell(self, host):
        return self.privilege(f"execCode({host},svc)")

    def rule(self, text, consequence, *preconditions):
        rule = self._node(text, "AND")
        self.arcs += [(rule, consequence), *((precondition, rule) for precondition in preconditions)]

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        nodes = [(n, text, kind, int(kind == "LEAF")) for n, (text, kind) in enumerate(self.nodes, 1)]
        dot = [f'\t{n} [label="{n}:{text}:{metric}",shape={FORMS[kind]}];' for n, text, kind, metric in nodes]
        dot += [f"\t{first} -> \t{then};" for first, then in self.arcs]
        (folder / "AttackGraph.dot").write_text("\n".join(["digraph G {", *dot, "}\n"]))
        (folder / "VERTICES.CSV").write_text("".join('{},"{}","{}",{}\n'.format(*node) for node in nodes))
        (folder / "ARCS.CSV").write_text("".join(f"{then},{first},-1\n" for first, then in self.arcs))
        return folder


def chain(*hosts):
    return list(zip(("internet", *hosts), hosts, strict=False))


def write_flows(path, staged, labels=None):
    """Each flow is (seconds, source, target, values in the cic schema)."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        names = [feature.name for feature in CIC.features]
        writer.writerow(["Source IP", "Destination IP", "Timestamp", *names, *["Label"] * bool(labels)])
        for n, (seconds, source, target, values) in enumerate(staged):
            when = (START + timedelta(seconds=float(seconds))).isoformat()
            writer.writerow([source, target, when, *values.tolist(), *(labels[n : n + 1] if labels else ())])
    return path


def background(values, addresses, seconds, random):
    """These flows, from one client to the addresses at random, spread over so many seconds."""
    times, targets = random.uniform(0, seconds, len(values)), random.choice(addresses, len(values))
    return [(when, "192.0.2.50", target, flow) for when, target, flow in zip(times, targets, values, strict=True)]


def burst(values, source, target, start, gap=1):
    return [(start + n * gap, source, target, flow) for n, flow in enumerate(values)]
