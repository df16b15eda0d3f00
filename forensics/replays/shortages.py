"""Replay a node's shortage under other thresholds, or with a limit on someone who took part."""

from forensics.evidence.pods import PodRecord
from forensics.evidence.settings import threshold
from forensics.occurrences.evictions import pressure_cause
from forensics.replays import reasons
from forensics.replays.case import Case, Replay, strongest
from forensics.replays.changes import PIDS_LIMIT
from forensics.replays.past import growth_before
from forensics.replays.reasons import Plain, Risk
from forensics.verdicts.shortages import Holding, Seen, Shortage
from reports.causes import Cause, Resource
from reports.facts import EvictionFacts


def thresholds(case: Case, causes: tuple[Cause | None, ...]) -> Replay | None:
    keys = [
        key for key in case.changed if key.startswith("eviction") and pressure_cause(key.partition(".")[2]) in causes
    ]
    if Cause.MEMORY_PRESSURE in causes and any("Reserved" in key for key in case.changed):
        return Replay("unknown", Plain.TOTAL_USE_UNKNOWN)
    if "evictionPressureTransitionPeriod" in case.changed and case.verdict.cause is Cause.ADMISSION_REJECTED:
        return Replay("unknown", Plain.RECOVERY_UNKNOWN)
    return strongest(_threshold(case, key) for key in keys)


def _threshold(case: Case, key: str) -> Replay:
    facts = case.verdict.facts if isinstance(case.verdict.facts, EvictionFacts) else EvictionFacts()
    if "GracePeriod" in key:
        return Replay("unknown", Plain.DURATION_UNKNOWN)
    if facts.setting and facts.setting != key:
        return Replay("still_happens", reasons.Unchanged(facts.setting))
    capacity = case.capacity(key.partition(".")[2])
    new, old = threshold(case.after.text(key) or ""), threshold(case.before.text(key) or "")
    is_alike = new and old and new.percent is not None and old.percent is not None
    floor, was = (
        threshold.of(capacity or (1 << 40 if is_alike else None)) if threshold else None for threshold in (new, old)
    )
    in_bytes = facts.available_bytes is not None
    free = facts.available_bytes if in_bytes else facts.available_count
    if floor is not None and was is not None and floor >= was:
        return Replay("still_happens", reasons.MetNoLater(key))
    if free is None or floor is None or (is_alike and not capacity):
        return Replay("unknown", reasons.NoFigures(key, case.after.text(key)))
    if free < floor:
        return Replay("still_happens", reasons.StillUnder(free, floor, in_bytes))
    return Replay(
        "unknown", reasons.NotAtThatMoment(free, floor, in_bytes), Risk.OOM_FIRST if "memory" in key else None
    )


def _limited(case: Case, resource: Resource | None) -> dict[str, dict[str, int]]:
    tables = {Resource.MEMORY: case.changes.limits, Resource.DISK: case.changes.storage_limits}
    return tables.get(resource or Resource.PIDS, {})


def _cap(case: Case, holding: Holding, resource: Resource | None) -> int | None:
    """Return the new limit on a holding. One container's limit bounds a pod's use only if that container held it."""
    if resource is Resource.PIDS:
        limit = case.after.number(PIDS_LIMIT) if PIDS_LIMIT in case.changed else None
        return limit if limit and limit > 0 else None
    if not holding.pod or not (limits := _limited(case, resource).get(holding.pod.label)):
        return None
    running = case.evidence.spec_at(holding.pod, case.verdict.at).running
    if holding.container in limits:
        return limits[holding.container] + holding.beside_container
    return sum(limits.values()) if len(running) <= len(limits) else None


def _capped(holding: Holding, limit: int, resource: Resource | None) -> Replay:
    holder, in_bytes = holding.pod.label if holding.pod else "", resource is not Resource.PIDS
    if holding.room is not None and limit <= holding.room and limit < holding.amount:
        return Replay("avoided", reasons.HolderCapped(holder, holding.amount, limit, holding.room, in_bytes))
    is_no_bound = limit >= holding.amount and holding.seen is not Seen.STATISTICS
    return Replay(
        "still_happens" if is_no_bound else "unknown",
        reasons.CapTooHigh(holder, holding.amount, limit, holding.room, in_bytes),
    )


def _under_limits(case: Case, shortage: Shortage) -> dict[PodRecord | None, Replay | None]:
    """Return the outcome for each pod that meets its new limit first, and under None for everyone else."""
    resource = shortage.resource
    grown = [growth.holding] if (growth := growth_before(shortage)) else []
    holdings = [*grown, *(holding for holding in shortage.holdings if not (grown and holding.pod is grown[0].pod))]
    caps = [(holding, limit) for holding in holdings if (limit := _cap(case, holding, resource))]
    results = [_capped(holding, limit, resource) for holding, limit in caps]
    unmeasured = _limited(case, resource).keys() - {holding.pod.label for holding, _ in caps if holding.pod}
    on_node = (*case.evidence.pods_on.get(shortage.node_id, ()), *(verdict.pod for verdict in shortage.verdicts))
    is_pids = resource is Resource.PIDS
    if (unmeasured and any(pod and pod.label in unmeasured for pod in on_node)) or (
        is_pids and PIDS_LIMIT in case.changed and not caps
    ):
        results.append(Replay("unknown", Plain.HOLDING_UNKNOWN))
    outcomes: dict[PodRecord | None, Replay | None] = {None: strongest(results)}
    for holding, limit in caps:
        if limit < holding.amount and not is_pids:
            outcomes.setdefault(
                holding.pod, Replay("changed", reasons.OwnLimitFirst(limit, resource is Resource.MEMORY))
            )
    return outcomes


def limits(case: Case) -> Replay | None:
    """Return what the changed limits would have done to a shortage.

    A limit on whoever held the resource spares its neighbours, if the node has room for that much.
    """
    if not (shortage := case.shortage):
        return None
    known = case.under_limits
    if shortage not in known:
        known[shortage] = _under_limits(case, shortage)
    return known[shortage].get(case.verdict.pod) or known[shortage][None]
