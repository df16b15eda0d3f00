"""Why the kernel chose its victim, and who held the memory."""

import re
from collections import defaultdict

from msgspec import Struct

from forensics.mechanisms import oom
from forensics.occurrences.kernel_memory import Dump
from reports.facts import (
    Holder,
    OomFacts,
)

HELPERS = ("pause", "conmon", "pod")  # They share a pod's cgroup, but belong to no container of it.
_HOLDERS = 10
_NOTABLE_SHARE = 1 / 5


class Outscored(Struct, frozen=True):
    victim_bytes: int
    oom_score_adj: int
    score: int
    next_name: str
    next_score: int


class AllTied(Struct, frozen=True):
    """Old kernels raise every score to a floor."""

    oom_score_adj: int


class NotReproduced(Struct, frozen=True):
    pass


class LargestHolder(Struct, frozen=True):
    """The processes of one name that held more than the victim, by the largest of them."""

    processes: int
    pid: int
    oom_score_adj: int


Choice = Outscored | AllTied | NotReproduced


def may_floor_points(kernel_version: str | None, dump: Dump) -> bool:
    found, victim = re.match(r"(\d{1,4})\.(\d{1,4})", kernel_version or ""), dump.report.victim
    return (int(found[1]), int(found[2])) < (5, 9) if found else bool(victim and victim.oom_score_adj is None)


def weigh_tasks(dump: Dump, facts: OomFacts, *, may_be_floored: bool) -> Choice | None:
    """Add the task table's figures to the facts, and return why the victim was chosen where they show it."""
    total = next(iter(dump.total_pages), None)
    victim = next((task for task in dump.tasks if task.pid == facts.victim_pid), None)
    by_size = sorted(dump.tasks, key=lambda task: (-task.pages, task.pid))
    killable = [task for task in by_size if task.oom_score_adj != oom.IMMUNE]
    by_score = sorted(killable, key=lambda task: -oom.points(task, total)) if total else []
    shown = {*by_size[:_HOLDERS], *by_score[:3], victim}
    facts.holders = [
        Holder(
            task.pid,
            task.name,
            task.pages * dump.page_bytes,
            task.oom_score_adj,
            oom.score(task, total) if total and task.oom_score_adj != oom.IMMUNE else None,
        )
        for task in by_size
        if task in shown
    ]
    facts.table_complete, facts.weighed_against_bytes = dump.is_table_whole, total and total * dump.page_bytes
    facts.victim_reproduced = dump.reproduces_victim(may_be_floored=may_be_floored)
    if not victim or not total or facts.victim_reproduced is None:
        return None
    if not facts.victim_reproduced:
        return NotReproduced()
    if by_score[0] is not victim and oom.points(by_score[0], total) <= 1:
        return AllTied(victim.oom_score_adj)
    rival = next((task for task in by_score if task is not victim and task.name not in HELPERS), None)
    if not rival or oom.points(victim, total) < oom.points(rival, total):
        return None
    held = victim.pages * dump.page_bytes
    return Outscored(held, victim.oom_score_adj, oom.score(victim, total), rival.name, oom.score(rival, total))


def find_holder(dump: Dump, facts: OomFacts) -> LargestHolder | None:
    """Add who held the memory to the facts, where that was not the victim."""
    used, victim = dump.used_bytes(), next((task for task in dump.tasks if task.pid == facts.victim_pid), None)
    if not victim or not used or not dump.is_table_whole:
        return None
    by_name: dict[str, list[oom.Task]] = defaultdict(list)
    for task in sorted(dump.tasks, key=lambda task: (-task.pages, task.pid)):
        if task is not victim:
            by_name[task.name].append(task)
    tasks = max(by_name.values(), key=lambda tasks: sum(task.pages for task in tasks), default=[])
    held = sum(task.pages for task in tasks) * dump.page_bytes
    if held <= victim.pages * dump.page_bytes or held <= used * _NOTABLE_SHARE:
        return None
    facts.largest_holder, facts.largest_holder_bytes = tasks[0].name, held
    return LargestHolder(len(tasks), tasks[0].pid, tasks[0].oom_score_adj)
