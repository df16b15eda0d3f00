"""Give every occurrence its verdict, and link each to the one whose mechanism caused it."""

from collections import Counter
from collections.abc import Iterator

from forensics.evidence.assumptions import RanOn
from forensics.evidence.index import Evidence
from forensics.evidence.systems import Systems
from forensics.occurrences.eviction_merging import evictions
from forensics.occurrences.evictions import Eviction
from forensics.occurrences.images import Images
from forensics.occurrences.oom_kills import oom_kills
from forensics.occurrences.pressure import Episodes
from forensics.occurrences.survivors import Survivors
from forensics.occurrences.system_ooms import with_statuses_joined
from forensics.verdicts.eviction_requests import Signs
from forensics.verdicts.evictions import judge_eviction
from forensics.verdicts.exit_137 import judge_exits
from forensics.verdicts.image_gc import judge_series
from forensics.verdicts.images import judge_removals
from forensics.verdicts.oom_kills import judge_oom_kill
from forensics.verdicts.pressure import judge_pressure
from forensics.verdicts.verdict import Verdict, digest, latest
from reports.causes import Cause, FindingKind

_STORY_ORDER = (
    FindingKind.IMAGE_GC, FindingKind.NODE_PRESSURE, FindingKind.IMAGE_DELETION, FindingKind.OOM_KILL,
    FindingKind.EVICTION, FindingKind.KILL,
)  # fmt: skip


def _real_evictions(evidence: Evidence) -> Iterator[Eviction]:
    found = evictions(evidence)
    survivors = Survivors(evidence)
    for eviction in found:
        if survived := survivors.what_it_survived(eviction):
            evidence.notes.add(RanOn(eviction.pod.label, survived))
        else:
            yield eviction


def _unordered(evidence: Evidence) -> list[Verdict]:
    evicted = list(_real_evictions(evidence))
    kills, images = with_statuses_joined(evidence, oom_kills(evidence)), Images(evidence)
    episodes = Episodes(evidence, evicted)
    pressure = {episode: judge_pressure(episode) for on_node in episodes.on.values() for episode in on_node}
    series = [(passes, judge_series(evidence, passes)) for passes in images.series()]
    series_of = {sweep: verdict for passes, verdict in series for sweep in passes}
    found: list[Verdict] = [*pressure.values(), *(verdict for _, verdict in series)]
    signs = Signs(evidence)
    for eviction in evicted:
        found.append(judge_eviction(evidence, eviction, signs))
        if episode := episodes.of_eviction.get(eviction):
            found[-1].caused_by = pressure[episode]
    for deletion in judge_removals(evidence, images):
        found.append(deletion)
        if deletion.cause is Cause.GC_THRESHOLD:
            deletion.caused_by = series_of[deletion.removal.sweeps[0]]
        elif deletion.cause is Cause.EVICTION_RECLAIM:
            causes, moment = (Cause.DISK_PRESSURE, Cause.INODE_PRESSURE), evidence.when(deletion.removal.lines[0])
            if episode := episodes.at(deletion.node_id, causes, moment):
                deletion.caused_by = pressure[episode]
    refuted_on = {kill.node_id for kill in kills if kill.corroborations and kill.refutes_system_oom}
    found += (judge_oom_kill(evidence, episodes, kill, refuted_on) for kill in kills)
    found += judge_exits(evidence, kills, evicted)
    systems = Systems(evidence)
    for verdict in found:
        verdict.system = systems.of(verdict.node_id)
    return found


def _order(verdict: Verdict) -> tuple[object, ...]:
    time = verdict.time or latest(verdict.end)
    return (
        time is None,
        (time or "")[:19],  # A stamp cut to the second must not put an effect before its cause.
        verdict.start.at if verdict.start and not time else 0,
        _STORY_ORDER.index(verdict.kind),
        time or "",
        verdict.id,
    )


def judge(evidence: Evidence) -> list[Verdict]:
    """Return the verdicts in the order of their story, each with an id of its own."""
    found = _unordered(evidence)
    shared = {known for known, times in Counter(verdict.id for verdict in found).items() if times > 1}
    found.sort(
        key=lambda verdict: (*_order(verdict), repr((verdict.cause, verdict.facts)) if verdict.id in shared else "")
    )
    seen: Counter[str] = Counter()
    for verdict in found:
        seen[known := verdict.id] += 1
        if seen[known] > 1:
            verdict.id = f"{known.partition('-')[0]}-{digest((known, seen[known]))}"
    return found
