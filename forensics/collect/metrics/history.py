"""Fetch the history of a plan's scope, from the server that the user named or from the cluster's own."""

from functools import partial

from msgspec.structs import replace

from forensics.collect import services
from forensics.collect.bundle import Bundle
from forensics.collect.gaps import Gap, Permission
from forensics.collect.http import Named
from forensics.collect.kubectl import NODES, Kubectl
from forensics.collect.metrics import fetching
from forensics.collect.metrics.scope import Scope as Scope
from forensics.collect.metrics.scope import scope_of
from forensics.collect.objects import Found
from forensics.collect.plan import Plan
from forensics.collect.running import Refusal, RefusedError
from forensics.collect.targets import Target
from parsers.kubectl.tree import Tree
from reports.document import Finding

_FOLDER = "metrics/"


def found_in_cluster(kubectl: Kubectl, listed: list[Tree], bundle: Bundle) -> Named | None:
    if not (known := services.candidates(listed, services.PROMETHEUSES)):
        return None
    try:
        service = services.first_with_pods(kubectl, known, bundle.since)
    except RefusedError as error:
        needs = Permission("get", "services/proxy") if error.kind is Refusal.FORBIDDEN else "--prometheus URL"
        bundle.gaps.append(Gap(_FOLDER, str(error), needs))
        return None
    return Named(str(service), partial(services.ask, kubectl, service))


def scope_for(plan: Plan, found: list[Found], findings: list[Finding], uids: list[str], cluster: str | None) -> Scope:
    """Cover the time asked for, in which the server may know of more kills, and what led to those that are known."""
    start_s, end_s = int(plan.start.timestamp()), int(min(plan.until or plan.now, plan.now).timestamp())
    known = scope_of(findings, end_s) or Scope(start_s, end_s)
    nodes = [other for other in found if other.target.resource is NODES]
    others = [other.target for other in found if other not in nodes]
    namespaces = {target.namespace for target in others} if found else {plan.namespace}
    return Scope(
        start_s if plan.asks_every_node else min(start_s, known.start_s),
        end_s,
        namespaces=() if nodes else tuple(sorted(filter(None, namespaces))),
        pods=(*(target.name for target in others), *(pod for node in nodes for pod in sorted(node.pods))),
        pod_uids=known.pod_uids if found else (),
        nodes=tuple(dict.fromkeys([*(node.target.name for node in nodes), *known.nodes])),
        times_s=known.times_s,
        known_uids=tuple(uids),
        cluster=cluster,
        is_live=True,
    )


def fetch(server: Named, scope: Scope, bundle: Bundle, prefix: str = "") -> bool:
    """Return whether the server gave any series."""
    has_series = False
    for answer in fetching.fetch(server.ask, scope):
        if isinstance(answer, fetching.MetricsGap):
            bundle.gaps.append(Gap(_FOLDER, f"{server.name} {answer.what}", ""))
        else:
            has_series |= bundle.add(f"{_FOLDER}{prefix}{answer.name}", bundle.metrics.kept(answer.body))
    return has_series


def of_culprits(server: Named, scope: Scope, culprits: list[Target], bundle: Bundle) -> None:
    """Fetch their past, and that of their replicas on other nodes, which a fix is sized from."""
    namespaces, names = {culprit.namespace or "" for culprit in culprits}, (culprit.name for culprit in culprits)
    own = replace(scope, namespaces=tuple(sorted(namespaces)), pods=tuple(names), pod_uids=(), wants_neighbours=False)
    fetch(server, own, bundle, "culprit-")
