"""Replay image GC passes and image deletions."""

from math import ceil

from forensics.evidence.settings import HIGH, LOW
from forensics.mechanisms import image_gc
from forensics.replays import reasons
from forensics.replays.case import Case, Replay
from forensics.replays.reasons import Plain, Risk
from forensics.verdicts.images import MAX_AGE
from reports.causes import FindingKind
from reports.document import Fate
from reports.facts import DeletionFacts, GcFacts


def _with_eviction(case: Case, usage: int, high: int, fullest: int) -> Replay:
    """Image GC no longer runs, so what follows depends on where eviction starts."""
    start = case.evidence.eviction_start(case.verdict.node_id, case.after, case.verdict.at)
    is_deletion = case.verdict.kind is FindingKind.IMAGE_DELETION
    # The kubelet rounds usage up, so it may be almost a point lower.
    if start and start.key and fullest - 1 >= start.used_percent:
        return Replay(
            "still_happens" if is_deletion else "changed", reasons.ReclaimInstead(usage, start), Risk.PODS_EVICTED_TOO
        )
    if start and start.key and high - 1 >= start.used_percent:
        return Replay("changed", reasons.ReclaimLater(usage, high, start), Risk.PRESSURE_BEFORE_GC)
    if not start and is_deletion:
        return Replay("unknown", reasons.ReclaimUnknown(usage, high))
    return Replay("avoided", reasons.UnderThreshold(fullest, high))


def gc_high(case: Case, facts: GcFacts | DeletionFacts) -> Replay | None:
    if HIGH not in case.changes.settings:
        return None
    high, logged = case.after.number(HIGH) or 0, facts.high_threshold_percent or case.before.number(HIGH)
    if logged is not None and high <= logged:
        return Replay("still_happens", reasons.GcNoLater(logged, high))
    if HIGH not in case.changed:
        return Replay("unknown", reasons.NotRestarted(high, logged))
    series = (case.verdict.caused_by or case.verdict).facts
    usage = facts.highest_usage_percent if isinstance(facts, GcFacts) else facts.usage_percent
    if usage is None or not isinstance(series, GcFacts):
        return Replay("unknown", Plain.FULLNESS_UNKNOWN)
    if image_gc.triggers(usage, high):
        return Replay("still_happens", reasons.StillOver(usage, high))
    fullest = series.highest_usage_percent or usage
    if kept := sum(gc_pass.freed_bytes or 0 for gc_pass in series.passes[:-1]):  # That would have stayed on the disk.
        if not (capacity := case.capacity("imagefs.available") or series.capacity_min_bytes):
            return Replay("unknown", reasons.KeptSizeUnknown(usage, high))
        fullest += ceil(100 * kept / capacity)
    if image_gc.triggers(fullest, high):
        return Replay("changed", reasons.GcLater(usage, high, fullest))
    return _with_eviction(case, usage, high, fullest)


def gc_low(case: Case, facts: GcFacts | DeletionFacts) -> Replay | None:
    low, logged, wanted = case.after.number(LOW), facts.low_threshold_percent, facts.bytes_to_free
    if LOW not in case.changed or low is None or low == logged:
        return None
    if isinstance(facts, GcFacts) or (logged is not None and low < logged):
        return Replay("still_happens", Plain.LOW_SETS_AMOUNT)
    if not wanted or logged is None or (freed := facts.freed_before_bytes) is None:
        return Replay("unknown", Plain.TARGET_UNKNOWN)
    known = case.capacity("imagefs.available")
    bounds = (known, known) if known else image_gc.capacity_bounds(facts.usage_percent or 0, logged, wanted)
    if not bounds or not bounds[1]:
        return Replay("unknown", Plain.TARGET_UNKNOWN)
    most, least = (wanted - (bound or 0) * (low - logged) // 100 for bound in bounds)
    fate: Fate = "avoided" if freed >= most else "still_happens" if freed < least else "unknown"
    return Replay(fate, reasons.TargetFalls(wanted, max(0, most), freed))


def gc_others(case: Case) -> Replay | None:
    if "imageMinimumGCAge" in case.changed and case.verdict.kind is FindingKind.IMAGE_DELETION:
        return Replay("unknown", Plain.AGE_UNKNOWN)
    if HIGH not in case.changes.settings and any(key.startswith("eviction") for key in case.changes.settings):
        return Replay("still_happens", Plain.GC_IGNORES_EVICTION)
    return None


def gc_is_not_reclaim(case: Case) -> Replay | None:
    return Replay("still_happens", Plain.RECLAIM_IGNORES_GC) if {HIGH, LOW} & case.changes.settings.keys() else None


def maximum_age(case: Case) -> Replay | None:
    if MAX_AGE not in case.changed:
        return None
    age_s, was_s = case.after.seconds(MAX_AGE), case.before.seconds(MAX_AGE)
    if not age_s:
        return Replay("avoided", Plain.MAX_AGE_OFF)
    return (
        Replay("still_happens", Plain.UNUSED_LONGER)
        if was_s and age_s <= was_s
        else Replay("unknown", Plain.UNUSED_UNKNOWN)
    )
