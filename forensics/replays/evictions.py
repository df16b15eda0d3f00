"""Replay the kubelet's ranking, its admission of pods, and a pod's own storage limits."""

from msgspec.structs import replace

from forensics.evidence.pods import PodRecord
from forensics.mechanisms.eviction import CRITICAL_PRIORITY, Candidate, ranked
from forensics.replays import reasons
from forensics.replays.case import Case, Replay
from forensics.replays.changes import request_after
from forensics.replays.reasons import Plain, Risk
from reports.causes import Cause
from reports.facts import EvictionFacts, RankedPod


def _new_request(case: Case, row: RankedPod) -> int | None:
    changes = case.changes
    if case.verdict.cause is not Cause.MEMORY_PRESSURE or not (
        row.pod in changes.requests or row.pod in changes.limits
    ):
        return row.request_bytes
    namespace, _, name = row.pod.rpartition("/")
    pod = case.pod if row.evicted else next(iter(case.evidence.identity.named(namespace, name)), PodRecord())
    request = request_after(case.evidence, pod, changes)
    return row.request_bytes if request is None else request


def _after(case: Case, row: RankedPod) -> RankedPod:
    request, over = _new_request(case, row), row.over_request
    if request != row.request_bytes:
        is_raised = (request or 0) > (row.request_bytes or 0)
        if row.usage_bytes is not None and request is not None:
            over = row.usage_bytes > request
        elif over is is_raised:  # The request moved toward a use that is unknown.
            over = None
    priority = case.changes.priorities.get(row.pod, row.priority)
    is_exempt = row.exempt or (priority or 0) >= CRITICAL_PRIORITY
    return replace(row, request_bytes=request, over_request=over, priority=priority, exempt=is_exempt)


def _goes_first(rival: RankedPod, own: RankedPod, *, by_request: bool) -> bool | None:
    """Return whether the rival ranks first in every case that the evidence allows, in none, or None if that varies."""
    if rival.priority is None or own.priority is None:
        is_known = by_request and {rival.over_request, own.over_request} == {True, False}
        return rival.over_request if is_known else None

    def cases(row: RankedPod) -> list[Candidate]:
        overs = [True] if not by_request else [True, False] if row.over_request is None else [row.over_request]
        amounts = [(gap, 0) if over else (0, gap) for over in overs for gap in (1, 2, 3)]
        return [Candidate(row.pod, usage, request, row.priority or 0) for usage, request in amounts]

    firsts = {ranked([mine, theirs])[0] is theirs for mine in cases(own) for theirs in cases(rival)}
    return firsts.pop() if len(firsts) == 1 else None


def ranking(case: Case, facts: EvictionFacts) -> Replay | None:
    label = case.pod.label
    before = facts.ranking or [
        RankedPod(
            pod=label,
            usage_bytes=facts.usage_bytes,
            request_bytes=facts.request_bytes,
            priority=facts.priority,
            exempt=False,
            evicted=True,
        )
    ]
    after = [_after(case, row) for row in before]
    moved = {
        new.pod
        for old, new in zip(before, after, strict=True)
        if (old.priority, old.request_bytes) != (new.priority, new.request_bytes)
    }
    own = next(row for row in after if row.evicted)
    if not moved:
        return None
    if own.exempt:
        return Replay("avoided", reasons.BecomesCritical(own.priority or 0), Risk.NEXT_IS_EVICTED)
    if not facts.ranking:
        return Replay("unknown", Plain.RANKING_UNKNOWN)
    by_request = case.verdict.cause in (Cause.MEMORY_PRESSURE, Cause.DISK_PRESSURE)
    rivals = [row for row in after if row is not own and not row.exempt and {row.pod, label} & moved]
    orders = [(row, _goes_first(row, own, by_request=by_request)) for row in rivals]
    if rival := next((row for row, is_first in orders if is_first), None):
        why: reasons.Why = reasons.Outranked(own.priority, rival.pod, rival.priority)
        if own.over_request is False and rival.over_request and own.usage_bytes is not None:
            why = reasons.WithinRequest(own.usage_bytes, own.request_bytes or 0, rival.pod)
        return Replay("changed", why, reasons.Displaced(rival.pod, label))
    if any(is_first is None for _, is_first in orders) or (label in moved and not facts.ranking_complete):
        return Replay("unknown", Plain.RIVALS_UNKNOWN)
    return Replay("still_happens", Plain.STILL_FIRST)


def admission(case: Case, facts: EvictionFacts) -> Replay | None:
    if case.changes.priorities.get(case.pod.label, 0) >= CRITICAL_PRIORITY > (facts.priority or 0):
        return Replay("avoided", Plain.CRITICAL_ADMITTED)
    had_request = case.evidence.spec_at(case.pod, case.verdict.at).request()
    if facts.condition == "MemoryPressure" and not had_request and request_after(case.evidence, case.pod, case.changes):
        return Replay("avoided", Plain.NO_LONGER_BEST_EFFORT)
    return None


def preemption(case: Case, facts: EvictionFacts) -> Replay | None:
    changes, label = case.changes, case.pod.label
    moved = changes.priorities.get(label) not in (None, facts.priority) or facts.preemptor in changes.priorities
    return Replay("unknown", Plain.PREEMPTION) if moved or label in changes.requests else None


def storage_limit(case: Case, facts: EvictionFacts) -> Replay | None:
    limits = case.changes.storage_limits.get(case.pod.label, {})
    if (
        not limits
        or case.verdict.cause is Cause.EMPTYDIR_LIMIT
        or (case.verdict.container or next(iter(limits))) not in limits
    ):
        return None
    running = case.evidence.spec_at(case.pod, case.verdict.at).running
    if not facts.limit_bytes or not (case.verdict.container or running):
        return Replay("unknown", Plain.DEMAND_UNKNOWN)
    total = sum(limits.get(container.name or "", container.storage_limit_bytes or 0) for container in running)
    limit = limits[case.verdict.container] if case.verdict.container else total
    if limit <= facts.limit_bytes:
        return Replay("still_happens", reasons.NotEnough(facts.limit_bytes, limit))
    return Replay("unknown", reasons.MayBeEnough(facts.limit_bytes, limit))
