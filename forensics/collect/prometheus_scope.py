"""Work out from the findings what history to ask for."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from forensics.collect.prometheus import HOUR_S, LONGEST_RANGE_S, Scope
from reports.document import Finding

DEFAULT_RANGE_S = 24 * HOUR_S
AUDIT_RANGE_S = 7 * 24 * HOUR_S
# A leak can take days, and the revision before it lies further back still.
_BEFORE_S = 7 * 24 * HOUR_S
_AFTER_S = 15 * 60
_KINDS = ("oom_kill", "eviction", "node_pressure")
_AT_OWN_LIMIT = ("container_limit", "pod_limit")
_OF_THE_NODE = ("node_memory", "allocatable_limit", "memory_pressure", "userspace_killer", "undetermined")


def _seconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp())


def scope_of(
    findings: Sequence[Finding], now_s: int, since: str | None = None, until: str | None = None
) -> Scope | None:
    """Return the scope of the findings about memory, or None where there is none. Times are ISO 8601."""
    about = [
        finding for finding in findings if finding.kind in _KINDS and finding.cause in (*_AT_OWN_LIMIT, *_OF_THE_NODE)
    ]
    if not about:
        return None
    firsts = [_seconds(time) for finding in about if (time := finding.time or finding.time_earliest)]
    lasts = [_seconds(time) for finding in about if (time := finding.time or finding.time_latest)]
    end_s = max(lasts) + _AFTER_S if len(lasts) == len(about) else now_s
    end_s = min(end_s, _seconds(until) + _AFTER_S if until else end_s, now_s)
    first_s = min([*firsts, end_s])
    first_s = min(max(first_s, _seconds(since)), end_s) if since else first_s
    nodes = Counter(finding.node for finding in about if finding.node and finding.cause in _OF_THE_NODE)
    named = [finding for finding in about if finding.pod]
    return Scope(
        min(max(first_s - _BEFORE_S, end_s - LONGEST_RANGE_S), first_s),
        end_s,
        tuple(sorted({finding.namespace or "" for finding in named}))
        if all(finding.namespace for finding in named)
        else (),
        tuple(sorted({finding.pod or "" for finding in named})),
        tuple(sorted({finding.pod_uid for finding in about if finding.pod_uid and not finding.pod})),
        tuple(node for node, _ in nodes.most_common()),
    )


def scope_of_range(
    now_s: int, since: str | None, until: str | None, namespaces: Sequence[str] = (), *, is_audit: bool = False
) -> Scope:
    """Return the scope for a time range alone, in which the server is searched for kills and evictions."""
    end_s = min(_seconds(until), now_s) if until else now_s
    start_s = _seconds(since) if since else end_s - (AUDIT_RANGE_S if is_audit else DEFAULT_RANGE_S)
    return Scope(min(start_s, end_s - 1), end_s, tuple(namespaces), is_audit=is_audit)
