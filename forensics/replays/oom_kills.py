"""Replay OOM kills."""

from forensics.history.queries import RunHistory, Shape
from forensics.mechanisms import oom
from forensics.replays import reasons
from forensics.replays.case import Case, Replay
from forensics.replays.past import HEADROOM, reached_limit, runs_before
from forensics.replays.reasons import Plain, Risk
from forensics.verdicts.oom_kills import OomVerdict
from forensics.verdicts.task_holders import may_be_siblings
from reports.causes import SHARED_MEMORY, Cause
from reports.facts import OomFacts


def _by_samples(run: RunHistory, was: int, limit: int) -> Replay | None:
    """Replay a higher limit, or with 0 none, against the run before the kill."""
    if run.shape is Shape.GROWTH and run.growth_bytes_per_hour:
        why = reasons.GrowsOn(run.growth_bytes_per_hour, run.life.until_ms - run.first_ms, was, limit)
        return Replay("changed" if limit else "unknown", why)
    if run.shape is Shape.TIGHT and (not limit or limit >= HEADROOM * run.peak_bytes):
        return Replay("avoided", reasons.HasHeadroom(run.level_bytes or run.peak_bytes, run.peak_bytes, limit))
    return Replay("unknown", reasons.SpikeUnsampled(run.level_bytes or 0, was)) if run.shape is Shape.SPIKE else None


def memory_limit(case: Case, verdict: OomVerdict) -> Replay | None:
    limits, facts = case.changes.limits.get(case.pod.label, {}), verdict.facts
    if not limits or verdict.cause not in (Cause.CONTAINER_LIMIT, Cause.POD_LIMIT, Cause.UNDETERMINED):
        return None
    name, was = verdict.container or next(iter(limits)), facts.container_limit_bytes or facts.limit_bytes
    if name not in limits:
        return Replay("unknown", Plain.PART_OF_POD_LIMIT) if verdict.cause is Cause.POD_LIMIT else None
    run = runs_before(case.evidence, [verdict]).get(verdict)
    was = was or (run.limit_bytes if run else None)
    if was is None or (verdict.cause is Cause.UNDETERMINED and not reached_limit(run)):
        return Replay("unknown", Plain.DEMAND_UNKNOWN)
    if 0 < limits[name] <= was:
        return Replay("still_happens", reasons.NotEnough(was, limits[name]))
    return (run and _by_samples(run, was, limits[name])) or Replay("unknown", reasons.MayBeEnough(was, limits[name]))


def oom_ranking(case: Case, verdict: OomVerdict) -> Replay | None:
    """Return whom the kernel would kill under the changed requests.

    A request sets the adjustment of every process in its container.
    """
    requests, facts, dump = case.changes.requests.get(case.pod.label, {}), verdict.facts, verdict.dump
    request = requests.get(verdict.container or next(iter(requests), ""))
    if request is None or request == (facts.request_bytes or 0) or verdict.cause not in SHARED_MEMORY:
        return None
    adjustment = oom.kubelet_adjustment(
        "Burstable", request, facts.node_memory_bytes, node_critical=False, minor=case.before.minor
    )
    if not dump or adjustment is None or not facts.victim_reproduced:
        return Replay("unknown", Plain.TABLE_UNKNOWN)
    victim = next(task for task in dump.tasks if task.pid == facts.victim_pid)
    moved = {task.pid for task in dump.tasks if may_be_siblings(task, victim)}
    tasks = [task._replace(oom_score_adj=adjustment) if task.pid in moved else task for task in dump.tasks]
    if (chosen := oom.chosen(tasks, dump.total_pages[0])) & moved:
        return Replay("still_happens", reasons.StillHighest(adjustment))
    other = next(task for task in tasks if task.pid in chosen)
    return Replay(
        "changed", reasons.OtherScoresHigher(adjustment, other.name, other.pid), reasons.KilledInstead(other.name)
    )


def node_memory(case: Case) -> Replay | None:
    others = any(label != case.pod.label for label in case.changes.requests)
    if case.verdict.cause in SHARED_MEMORY and (others or any("memory" in key for key in case.changed)):
        return Replay("unknown", Plain.GROWTH_UNKNOWN)
    return None


def group_kill(case: Case, facts: OomFacts) -> Replay | None:
    if facts.group_kill and case.changes.settings.get("singleProcessOOMKill") == "true":
        return Replay("still_happens", Plain.DIES_ALONE, Risk.CHILD_DIES_UNSEEN)
    return None
