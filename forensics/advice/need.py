"""What a workload uses when nothing is wrong, which a limit must leave it."""

from collections.abc import Iterator

from forensics.evidence.index import Evidence
from forensics.evidence.moments import is_after
from forensics.evidence.workloads import Workload
from forensics.history.loading import history_of
from forensics.problems.root_causes import RootCause

_SETTLED_S = 600  # A younger pod may not have warmed up.


def _levels(evidence: Evidence, problem: RootCause, workload: Workload) -> Iterator[int]:
    for growth in filter(None, (blame.growth for blame in problem.blames.values())):
        grower = growth.grower
        # A pod that grew from its start never showed a level. An agent that leaks began at about its need.
        was_level = growth.run and 4 * (grower.from_ms - growth.run.first_ms) >= grower.to_ms - grower.from_ms
        if was_level or (workload.kind == "DaemonSet" and problem.pattern == "growth"):
            yield grower.from_bytes // len(grower.container_bytes)
    troubled = set(problem.pods)
    others = [pod for pod in workload.pods if pod not in troubled and is_after(problem.end, pod.created, _SETTLED_S)]
    if history := history_of(evidence):
        yield from (run.peak_bytes for run in history.runs_of(others, problem.culprit.container))
    for pod in others:
        rows = evidence.usage.get(pod.node_id, ()) if pod.uid else ()
        yield from (row.used_bytes or 0 for row in rows if row.what == "memory" and row.pod_uid == pod.uid)


def normal_use(evidence: Evidence, problem: RootCause, workload: Workload) -> int | None:
    """Return the most that it held before it grew, or that any untroubled replica held on any node."""
    return max(_levels(evidence, problem, workload), default=0) or None
