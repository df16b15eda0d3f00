"""What history is wanted, worked out from the findings or from a time range."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from reports.document import Finding

HOUR_S = 3600
DAY_S = 24 * HOUR_S
LONGEST_RANGE_S = 15 * DAY_S
_AUDIT_RANGE_S = 7 * DAY_S
_AFTER_S = 15 * 60
_AT_OWN_LIMIT = ("container_limit", "pod_limit")
_OF_THE_NODE = ("node_memory", "allocatable_limit", "memory_pressure", "userspace_killer", "disk_pressure")


class Scope(Struct, frozen=True):
    """Times are seconds since 1970. With no namespace and no pod, it is the cluster's."""

    start_s: int  # Of the search for incidents. What led to one is fetched from further back.
    end_s: int
    namespaces: tuple[str, ...] = ()
    pods: tuple[str, ...] = ()  # Pods' or workloads' names. Each stands for all replicas of all revisions.
    pod_uids: tuple[str, ...] = ()  # Of pods whose names are unknown.
    nodes: tuple[str, ...] = ()  # Those that may have run short, the worst first: all their pods are wanted.
    is_audit: bool = False  # Every container's trend is wanted, instead of those that were killed or evicted.
    times_s: tuple[int, ...] = ()  # Of the incidents that are known already.
    known_uids: tuple[str, ...] = ()  # Of any pods of this cluster.
    cluster: str | None = None
    wants_neighbours: bool = True
    is_live: bool = False  # So another cluster's series must not come.


def _seconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp())


def _is_of_its_node(finding: Finding) -> bool:
    is_open = finding.cause == "undetermined" and finding.kind in ("oom_kill", "eviction")
    return is_open or finding.cause in _OF_THE_NODE or finding.kind == "image_gc"


def scope_of(
    findings: Sequence[Finding], now_s: int, since: str | None = None, until: str | None = None
) -> Scope | None:
    """Return the scope of the findings about memory or disks, or None where there is none. Times are ISO 8601."""
    if not (about := [finding for finding in findings if _is_of_its_node(finding) or finding.cause in _AT_OWN_LIMIT]):
        return None
    firsts = [_seconds(time) for finding in about if (time := finding.time or finding.time_earliest)]
    lasts = [_seconds(time) for finding in about if (time := finding.time or finding.time_latest)]
    end_s = max(lasts) + _AFTER_S if len(lasts) == len(about) else now_s
    end_s = min(end_s, _seconds(until) + _AFTER_S if until else end_s, now_s)
    first_s = min([*firsts, end_s]) - _AFTER_S if len(firsts) == len(about) else min([*firsts, end_s]) - 7 * DAY_S
    first_s = min(max(first_s, _seconds(since)), end_s - 1) if since else first_s
    nodes = Counter(finding.node for finding in about if finding.node and _is_of_its_node(finding))
    named = [finding for finding in about if finding.pod]
    namespaces = {finding.namespace or "" for finding in named}
    return Scope(
        first_s,
        end_s,
        tuple(sorted(namespaces)) if all(namespaces) else (),
        tuple(sorted({finding.pod or "" for finding in named})),
        tuple(sorted({finding.pod_uid for finding in about if finding.pod_uid and not finding.pod})),
        tuple(node for node, _ in nodes.most_common()),
        times_s=tuple(time_s for time_s in {*firsts, *lasts} if time_s >= max(first_s, end_s - LONGEST_RANGE_S)),
        known_uids=tuple(dict.fromkeys(finding.pod_uid for finding in about if finding.pod_uid)),
    )


def scope_of_range(
    now_s: int, since: str | None, until: str | None, namespaces: Sequence[str] = (), *, is_audit: bool = False
) -> Scope:
    """Return the scope for a time range alone, in which the server is searched for kills and evictions."""
    end_s = min(_seconds(until), now_s) if until else now_s
    start_s = _seconds(since) if since else end_s - (_AUDIT_RANGE_S if is_audit else DAY_S)
    return Scope(min(start_s, end_s - 1), end_s, tuple(namespaces), is_audit=is_audit)
