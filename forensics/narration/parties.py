"""How sentences name a culprit, a victim and where they were."""

from forensics.problems.root_causes import RootCause
from reports.facts import OomFacts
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


def unnamed_container(problem: RootCause) -> str:
    """Name a container by its process, where nothing names its pod."""
    facts, holding = problem.telling.facts, problem.blame.holding
    process = holding.process if holding else facts.victim_name if isinstance(facts, OomFacts) else None
    if process and not process.startswith("runc"):
        return f"the container that runs {process}"
    return "an unnamed pod" if holding else "a container"


def target_of(party: Party, problem: RootCause) -> str:
    is_unnamed = not party.name and not party.container
    return (
        unnamed_container(problem).replace("a container", "the container").replace("an unnamed", "the")
        if is_unnamed
        else container_of(party)
    )
