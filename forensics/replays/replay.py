"""Choose the replays that bear on a cause."""

from collections.abc import Iterable, Iterator

from forensics.evidence.index import Evidence
from forensics.occurrences.pressure import causes_of_condition
from forensics.replays import evictions, images, oom_kills, shortages
from forensics.replays.case import Case, Replay, UnderLimits, strongest
from forensics.replays.changes import Changes
from forensics.replays.reasons import Plain
from forensics.verdicts.oom_kills import OomVerdict
from forensics.verdicts.shortages import Shortage
from forensics.verdicts.verdict import Verdict
from reports.causes import PRESSURES, STORAGE_LIMITS, Cause, FindingKind
from reports.facts import DeletionFacts, EvictionFacts, GcFacts


def _results(case: Case) -> Iterator[Replay | None]:
    verdict, cause, facts = case.verdict, case.verdict.cause, case.verdict.facts
    yield shortages.limits(case)
    if isinstance(verdict, OomVerdict):
        yield oom_kills.memory_limit(case, verdict)
        yield oom_kills.oom_ranking(case, verdict)
        yield oom_kills.node_memory(case)
        yield oom_kills.group_kill(case, verdict.facts)
    elif isinstance(facts, GcFacts | DeletionFacts) and cause is Cause.GC_THRESHOLD:
        yield from (images.gc_high(case, facts), images.gc_low(case, facts), images.gc_others(case))
    elif cause is Cause.MAX_AGE:
        yield images.maximum_age(case)
    elif cause is Cause.EVICTION_RECLAIM:
        yield shortages.thresholds(case, (Cause.DISK_PRESSURE, Cause.INODE_PRESSURE))
        yield images.gc_is_not_reclaim(case)
    elif cause in PRESSURES:
        yield shortages.thresholds(case, (cause,))
        if isinstance(facts, EvictionFacts):
            yield evictions.ranking(case, facts)
    elif isinstance(facts, EvictionFacts):
        if cause is Cause.ADMISSION_REJECTED:
            yield evictions.admission(case, facts)
            yield shortages.thresholds(case, causes_of_condition(facts.condition))
        elif cause in STORAGE_LIMITS:
            yield evictions.storage_limit(case, facts)
        elif cause in (Cause.PREEMPTION, Cause.KUBELET_PREEMPTION):
            yield evictions.preemption(case, facts)


def _replay(case: Case) -> Replay:
    if found := strongest(_results(case)):
        return found
    if case.verdict.cause is Cause.UNDETERMINED:
        return Replay(
            "unknown", Plain.LIMIT_UNKNOWN if case.verdict.kind is FindingKind.OOM_KILL else Plain.CAUSE_UNKNOWN
        )
    return Replay("still_happens", Plain.NOTHING_CHANGED)


def replays(
    evidence: Evidence, short: dict[Verdict, Shortage], verdicts: Iterable[Verdict], changes: Changes
) -> list[Replay]:
    under_limits: UnderLimits = {}
    return [_replay(Case(evidence, verdict, short.get(verdict), changes, under_limits)) for verdict in verdicts]
