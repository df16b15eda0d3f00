"""How sentences name a culprit, a victim and where they were."""

from forensics.problems.root_causes import RootCause
from reports.problems import Party
from reports.spelling import count, qualified


def party_name(party: Party) -> str:
    if party.type != "workload":
        return party.name or "something outside pods"
    kind, _, name = (party.name or "").partition("/")
    if not name:
        return "the pod"
    whole = qualified(party.namespace, name) or name
    return whole if kind == "Pod" else f"{kind} {whole}"


def container_of(party: Party) -> str:
    if not party.name:
        return f"container {party.container}" if party.container else "the pod"
    return f"container {party.container} of {party_name(party)}" if party.container else party_name(party)


def where(problem: RootCause) -> str:
    nodes = problem.nodes
    return count(len(nodes), "node") if len(nodes) > 1 else nodes[0] if nodes else "the node"
