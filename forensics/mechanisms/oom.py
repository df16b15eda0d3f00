"""The kernel's choice of a victim, and the bias that the kubelet gives it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

IMMUNE = -1000


class Task(NamedTuple):
    pid: int
    name: str
    pages: int  # Resident, swapped and page tables.
    oom_score_adj: int


def points(task: Task, total_pages: int) -> int:
    """Return `oom_badness` (mm/oom_kill.c). Each point of adjustment weighs 0.1% of the exhausted memory."""
    return task.pages + task.oom_score_adj * (total_pages // 1000)


def score(task: Task, total_pages: int) -> int:
    """Return the score that kernels through 5.0 print.

    >>> score(Task(1, "a", 3160 + 47 + 4, 0), total_pages=1280)
    2508
    """
    return points(task, total_pages) * 1000 // total_pages


def chosen(tasks: Sequence[Task], total_pages: int, *, floored: bool = False) -> set[int]:
    """Return the PIDs that tie for the highest badness.

    Through 5.4, points below 1 were raised to 1, so a Guaranteed pod's processes could all tie.
    """
    rated = {task.pid: points(task, total_pages) for task in tasks if task.oom_score_adj != IMMUNE}
    if floored:
        rated = {pid: max(1, value) for pid, value in rated.items()}
    highest = max(rated.values(), default=0)
    return {pid for pid, value in rated.items() if value == highest}


def kubelet_adjustment(
    qos_class: str, request_bytes: int | None, capacity_bytes: int | None, *, node_critical: bool, minor: int | None
) -> int | None:
    """Return the `oom_score_adj` of `GetContainerOOMScoreAdjust` (pkg/kubelet/qos/policy.go).

    >>> kubelet_adjustment("Burstable", 512 << 20, 16 << 30, node_critical=False, minor=30)
    969
    """
    guaranteed = -998 if minor is not None and minor < 20 else -997
    if node_critical or qos_class == "Guaranteed":
        return guaranteed
    if qos_class == "BestEffort":
        return 1000
    if request_bytes is None or not capacity_bytes:
        return None
    return min(999, max(1000 + guaranteed, 1000 - 1000 * request_bytes // capacity_bytes))


def dominant[Key](breakdown: Mapping[Key, int], used_bytes: int) -> Key | None:
    """Return the largest kind of memory, unless the statistics account for too little of what was used."""
    if not breakdown:
        return None
    largest = max(breakdown, key=lambda kind: breakdown[kind])
    unexplained = used_bytes - sum(breakdown.values())
    return largest if breakdown[largest] > max(unexplained, 0) else None
