"""The commands that `collect --dry-run` prints."""

import shlex
from collections.abc import Iterator

from forensics.collect import kubelet, log_queries
from forensics.collect.kubectl import (
    CONTROLLER_REVISIONS,
    EVENTS,
    LIMIT_RANGES,
    NODES,
    PODS,
    QUOTAS,
    SERVICES,
    VOLUMES,
    WORKLOADS,
    ApiResource,
    Kubectl,
    Listing,
)
from forensics.collect.plan import Plan


def commands(plan: Plan, kubectl: Kubectl) -> Iterator[str]:
    """Yield what `collect` would run. Words in capitals stand for what earlier answers name."""
    resources: tuple[ApiResource, ...] = (NODES, PODS, EVENTS, *WORKLOADS, CONTROLLER_REVISIONS, LIMIT_RANGES, QUOTAS)
    resources += (VOLUMES, SERVICES) if plan.finds_prometheus or plan.asks_log_store else (VOLUMES,)
    paths = [Listing(resource).path() for resource in resources]
    of_kubelet = (
        "configz",
        "stats/summary",
        "metrics/cadvisor",
        log_queries.newest_path("UNIT"),
        "logs/?query=UNIT&sinceTime=TIME",
        "logs/",
        "logs/SYSLOG",
        "logs/journal/",
        "logs/journal/MACHINE/",
        "logs/journal/MACHINE/JOURNAL",
    )
    paths += [kubelet.proxied(node, path) for node in dict.fromkeys(plan.nodes or ["NODE"]) for path in of_kubelet]
    if plan.finds_prometheus:
        paths.append("/api/v1/namespaces/NAMESPACE/services/PROMETHEUS/proxy/api/v1/QUERY")
    return (shlex.join(kubectl.command("get", "--raw", path)) for path in paths)
