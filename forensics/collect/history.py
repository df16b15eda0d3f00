"""Fetch the history of a plan's scope, from the server that the user named or from the cluster's own."""

from functools import partial
from typing import NamedTuple

from forensics.collect import prometheus, services, strip
from forensics.collect.bundle import Bundle
from forensics.collect.gaps import Gap, Permission
from forensics.collect.kubectl import NODES, SERVICES, Kubectl, Listing
from forensics.collect.objects import Found
from forensics.collect.plan import Plan
from forensics.collect.prometheus_scope import scope_of
from forensics.collect.running import Refusal, RefusedError
from reports.document import Finding

_FOLDER = "metrics/"
_BY_URL = "--prometheus URL"


class Store(NamedTuple):
    """A Prometheus, under a name that holds no credential."""

    name: str
    ask: prometheus.Ask


def found_in_cluster(kubectl: Kubectl, bundle: Bundle) -> Store | None:
    permission = Permission("list", "services")
    try:
        if not (known := services.candidates(kubectl.items(Listing(SERVICES)))):
            return None
        permission = Permission("get", "services/proxy")
        service = services.first_with_pods(kubectl, known, bundle.since)
    except RefusedError as error:
        bundle.gaps.append(Gap(_FOLDER, str(error), permission if error.kind is Refusal.FORBIDDEN else _BY_URL))
        return None
    return Store(str(service), partial(services.ask, kubectl, service))


def _scope(plan: Plan, found: list[Found], findings: list[Finding]) -> prometheus.Scope:
    """Cover the time asked for, in which the server may know of more kills, and what led to those that are known."""
    start_s, end_s = int(plan.start.timestamp()), int(min(plan.until or plan.now, plan.now).timestamp())
    known = scope_of(findings, end_s) or prometheus.Scope(start_s, end_s)
    nodes = [other for other in found if other.target.resource is NODES]
    others = [other.target for other in found if other not in nodes]
    namespaces = {target.namespace for target in others} if found else {plan.namespace}
    return prometheus.Scope(
        start_s if plan.asks_every_node else min(start_s, known.start_s),
        end_s,
        namespaces=() if nodes else tuple(sorted(filter(None, namespaces))),
        pods=(*(target.name for target in others), *(pod for node in nodes for pod in sorted(node.pods))),
        pod_uids=known.pod_uids if found else (),
        nodes=tuple(dict.fromkeys([*(node.target.name for node in nodes), *known.nodes])),
    )


def fetch(store: Store, plan: Plan, found: list[Found], findings: list[Finding], bundle: Bundle) -> bool:
    """Return whether the store gave any series."""
    metrics, has_series = strip.Metrics(), False
    for answer in prometheus.fetch(store.ask, _scope(plan, found, findings)):
        if isinstance(answer, prometheus.MetricsGap):
            bundle.gaps.append(Gap(_FOLDER, f"{store.name} {answer.what}", ""))
        else:
            has_series |= bundle.add(f"{_FOLDER}{answer.name}", metrics.kept(answer.body))
    return has_series
