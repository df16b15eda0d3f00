"""Whose processes a kernel's task table shows. It names no cgroup, so PIDs and `oom_score_adj` tell the pod."""

from collections import defaultdict
from typing import NamedTuple

from forensics.evidence.index import Evidence
from forensics.evidence.moments import is_after
from forensics.evidence.pods import PodRecord
from forensics.mechanisms.oom import Task
from forensics.verdicts.oom_aftermath import main_pid
from forensics.verdicts.oom_kills import OomVerdict
from parsers.records.kernel import OomTask
from reports.causes import Cause

# The kubelet works these out from a container's request. Whole classes of pods share the ones at either end.
_OWN_ADJUSTMENTS = range(4, 999)
_POD_ADJUSTMENTS = frozenset({-998, -997, *range(2, 1001)})
_SESSION_ADJUSTMENTS = (100, 200)  # systemd gives these to a user's manager and its services.

Owner = tuple[PodRecord, str | None]


class Program(NamedTuple):
    """Processes that belong together, the largest first."""

    tasks: list[Task]
    held_bytes: int
    row: OomTask
    owner: Owner | None
    is_outside_pods: bool


def may_be_siblings(one: Task, other: Task) -> bool:
    """Return whether two tasks may share a container, whose processes all inherit one adjustment."""
    is_decisive = one.oom_score_adj in _OWN_ADJUSTMENTS
    return one.oom_score_adj == other.oom_score_adj and (is_decisive or one.name == other.name)


def _with_adjustment(evidence: Evidence, verdict: OomVerdict, adjustment: int) -> list[Owner]:
    """Return the containers on the node that the kubelet would have given this adjustment."""
    minor, found = evidence.minor(verdict.node_id, verdict.at), []
    for pod in evidence.pods_on.get(verdict.node_id, ()):
        spec = evidence.spec_at(pod, verdict.at)
        for container in spec.running if not is_after(pod.created, verdict.at) else ():
            if spec.adjustment(container, spec.shown.qos_class, verdict.facts.node_memory_bytes, minor) == adjustment:
                found.append((pod, container.name))
    return found


def _owner(evidence: Evidence, verdict: OomVerdict, tasks: list[Task]) -> Owner | None:
    """Return the container that holds most of what these tasks hold, where only one can."""
    total, adjustment = sum(task.pages for task in tasks), tasks[0].oom_score_adj
    died = {line.pid for report in verdict.kill.reports if report.is_group for line in report.deaths}
    died.add(verdict.facts.victim_pid)
    if verdict.pod and 2 * sum(task.pages for task in tasks if task.pid in died) > total:
        return verdict.pod, verdict.container
    if 2 * tasks[0].pages > total:
        for pod in evidence.pods_on.get(verdict.node_id, ()):
            for run in evidence.identity.runs_of.get(pod, ()):
                if main_pid(run) == tasks[0].pid and not is_after(verdict.at, evidence.when(run.endings[0])):
                    return pod, run.name
    if adjustment not in _OWN_ADJUSTMENTS:
        return None
    candidates = _with_adjustment(evidence, verdict, adjustment)
    if verdict.pod and any(task.pid in died for task in tasks):
        candidates.insert(0, (verdict.pod, verdict.container))
    workloads = {(pod.namespace, pod.workload or pod.label, name) for pod, name in candidates}
    is_sure = any(pod.snapshots for pod, _ in candidates)
    return candidates[0] if len(workloads) == 1 and is_sure else None


def programs(evidence: Evidence, verdict: OomVerdict) -> list[Program]:
    """Return the two largest groups of tasks in a whole table."""
    if not verdict.dump or not verdict.dump.is_table_whole:
        return []
    groups: dict[tuple[int, str], list[Task]] = defaultdict(list)
    for task in sorted(verdict.dump.tasks, key=lambda task: (-task.pages, task.pid)):
        groups[task.oom_score_adj, "" if task.oom_score_adj in _OWN_ADJUSTMENTS else task.name].append(task)
    found = []
    for tasks in sorted(groups.values(), key=lambda tasks: -sum(task.pages for task in tasks))[:2]:
        adjustment, is_victim = tasks[0].oom_score_adj, tasks[0].pid == verdict.facts.victim_pid
        if is_victim and verdict.pod:
            is_outside = False
        elif is_victim and verdict.dump.victim_is_outside_pods:
            is_outside = True
        else:
            is_outside = verdict.cause is not Cause.ALLOCATABLE_LIMIT and adjustment not in _POD_ADJUSTMENTS
        is_identifiable = not is_outside and (is_victim or adjustment not in _SESSION_ADJUSTMENTS)
        held = sum(task.pages for task in tasks) * verdict.dump.page_bytes
        row = next(row for row in verdict.dump.rows if (row.pid or 0) == tasks[0].pid)
        found.append(
            Program(tasks, held, row, _owner(evidence, verdict, tasks) if is_identifiable else None, is_outside)
        )
    return found
