"""What a name that is not in the cluster may have meant."""

from difflib import get_close_matches
from functools import partial

from forensics.collect.kubectl import (
    CRON_JOBS,
    DAEMON_SETS,
    DEPLOYMENTS,
    JOBS,
    NAMESPACES,
    NODES,
    PODS,
    STATEFUL_SETS,
    Kubectl,
    Listing,
    name_of,
    namespace_of,
)
from forensics.collect.running import RefusedError
from forensics.collect.targets import PREFIXES, Target, resource_called

_USUAL = (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, CRON_JOBS, JOBS, PODS)
_SHOWN = 3
_COMPLETION_S = 3.0


def _targets(kubectl: Kubectl, listing: Listing, patience_s: float = 30) -> list[Target]:
    try:
        listed = kubectl.items(listing, patience_s)
    except RefusedError:
        return []
    return [Target(listing.resource, name_of(item), namespace_of(item) or None) for item in listed]


def not_found(kubectl: Kubectl, target: Target) -> str:
    """Say that a target does not exist, with the nearest names and where it does exist."""
    is_node = target.resource is NODES
    resources = (NODES,) if is_node else tuple(dict.fromkeys((target.resource, *_USUAL)))
    here = [Listing(resource, target.namespace) for resource in resources]
    elsewhere = [Listing(resource, fields=f"metadata.name={target.name}") for resource in {*resources, NODES}]
    answers = kubectl.runner.side_by_side([partial(_targets, kubectl, listing) for listing in (*here, *elsewhere)])
    near = [target for answer in answers[: len(here)] for target in answer]
    same = sorted(other for answer in answers[len(here) :] for other in answer if other.namespace != target.namespace)

    names = list(dict.fromkeys(target.name for target in near))
    close = [*get_close_matches(target.name, names, _SHOWN), *(name for name in names if name.startswith(target.name))]
    nearest = [str(target) for name in dict.fromkeys(close) for target in near if target.name == name][:_SHOWN]
    said = [f"There is no {target}{'' if is_node else f' in namespace {target.namespace}'}, and no trace of one."]
    if same:
        typed = (f"`{target} -n {target.namespace}`" if target.namespace else f"`{target}`" for target in same[:_SHOWN])
        said.append(f"That name exists elsewhere: {', '.join(typed)}.")
    if nearest:
        said.append(f"The nearest: {', '.join(nearest)}.")
    if not same and target.resource in (PODS, NODES):
        instead = "`why -A`" if is_node else "its workload"
        said.append(
            f"If it was deleted, its events lasted an hour: try {instead}, a longer --since, or `analyze`"
            " on a log store's export. `record` keeps the next one."
        )
    return " ".join(said)


def empty_namespace(kubectl: Kubectl, namespace: str) -> str:
    names = [target.name for target in _targets(kubectl, Listing(NAMESPACES))]
    if names and namespace not in names:
        nearest = ", ".join(get_close_matches(namespace, names, _SHOWN, cutoff=0.4))
        return f"There is no namespace {namespace}." + (f" The nearest: {nearest}." if nearest else "")
    return f"There are no pods, events or workloads in namespace {namespace}. Give another with -n, or all with -A."


def completions(kubectl: Kubectl, namespace: str | None, typed: str) -> list[str]:
    """Return the targets that begin as typed. Before a slash, those are kinds and pods."""
    kind, slash, start = typed.rpartition("/")
    if not (resource := resource_called(kind) if slash else PODS):
        return []
    listing = Listing(resource, None if resource is NODES else namespace or kubectl.namespace())
    names = [f"{kind}{slash}{target.name}" for target in _targets(kubectl, listing, _COMPLETION_S)]
    kinds = [] if slash else [f"{prefix}/" for prefix in PREFIXES.values()]
    return [word for word in (*kinds, *names) if word.startswith(f"{kind}{slash}{start}")]
