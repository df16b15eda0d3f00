"""Exits with 137 that no OOM kill or eviction explains."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import ClassVar

from forensics.evidence.containers import Run
from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, best, is_after
from forensics.evidence.pods import PodRecord
from forensics.occurrences.evictions import Eviction
from forensics.occurrences.oom_kills import OomKill, is_flagged
from forensics.occurrences.stops import SLACK_S, Stops
from forensics.verdicts.verdict import Verdict
from parsers.records.common import Channel, Kind
from parsers.records.node_logs import (
    Deletion,
    Probe,
    Stop,
)
from reports.causes import Basis, Cause, FindingKind
from reports.facts import KillFacts

_USUAL_GRACE_S = 30
_LONG_GRACE_S = 300  # How far back to look where the grace period is unknown.
_PROBE_PERIOD_S = 10
_EVICTED_WITHIN_S = 120
_SAME_MOMENT_S = 5
_RELAYED_WITHIN_S = 30  # From a child's kill to the 137 that its parent passes on.


class KillVerdict(Verdict, kw_only=True):
    kind: ClassVar[FindingKind] = FindingKind.KILL

    facts: KillFacts
    probe: str | None = None
    restart_was_announced: bool = False
    grace_s: int | None = None
    was_forced: bool = False  # The runtime logged that it sent the signal.
    was_restarted: bool = False  # In the same pod, so no deletion stopped it.
    kernel_log_is_whole: bool = False  # And shows no OOM kill of it.


def _conclude(stops: Stops, run: Run, verdict: KillVerdict) -> None:
    logged = (line.grace_s for line in stops.about(run, Kind.CONTAINER_STOPPING) if isinstance(line, Stop))
    in_spec = stops.evidence.spec_at(run.pod, verdict.moment).shown.grace_s
    verdict.grace_s = grace_s = next((seconds for seconds in logged if seconds is not None), in_spec)
    reach_s = (grace_s if grace_s is not None else _LONG_GRACE_S) + SLACK_S
    due_s = grace_s if grace_s is not None else _USUAL_GRACE_S
    stop = stops.before(run, Kind.CONTAINER_STOPPING, reach_s)
    if isinstance(probe := stops.before(run, Kind.PROBE_RESTART, reach_s), Probe):
        verdict.conclude(Cause.PROBE_FAILURE, Basis.INFERRED)
        verdict.probe, verdict.restart_was_announced = probe.probe, True
        verdict.cite([probe])
        return
    deleted = next(stops.about(run, Kind.POD_DELETED), None)
    if isinstance(deleted, Deletion) and not (run.status and run.status.slot == "lastState"):
        # While a grace period is set, deletionTimestamp is its deadline.
        is_deadline = deleted.channel is Channel.STATUS and bool(deleted.grace_s)
        if (stop and stops.outlasted(run, stop, due_s)) or stops.outlasted(run, deleted, 0 if is_deadline else due_s):
            verdict.conclude(Cause.GRACE_PERIOD, Basis.INFERRED)
            verdict.cite([stop, deleted, *run.said(Kind.CONTAINER_FORCED)])
            return
    failed = stops.before(run, Kind.PROBE_FAILED, reach_s + _PROBE_PERIOD_S) if stop and not deleted else None
    verdict.cite([failed, stop])
    if isinstance(failed, Probe) and stop and (grace_s is None or stops.outlasted(run, stop, grace_s)):
        verdict.conclude(Cause.PROBE_FAILURE, Basis.INFERRED)
        verdict.probe = failed.probe and failed.probe.lower()


def _is_a_container(run: Run) -> bool:
    """Return whether a run is known to be no sandbox.

    Every stopped sandbox exits 137, and the runtime logs that just as it does a container's exit.
    """
    return not run.is_sandbox and (
        bool(run.name)
        or any(line.channel is not Channel.RUNTIME or line.kind is not Kind.CONTAINER_ENDED for line in run.messages)
    )


def _came_before(run: Run, ended: Moment | None, eviction: Eviction) -> bool:
    is_last_state = run.status is not None and run.status.slot == "lastState"
    return is_after(eviction.moment, ended, _EVICTED_WITHIN_S) or (
        is_last_state and not is_after(ended, eviction.moment)
    )


def judge_exits(evidence: Evidence, oom_kills: list[OomKill], evictions: list[Eviction]) -> Iterator[KillVerdict]:
    runs = [run for run in evidence.identity.runs if run.said(Kind.CONTAINER_ENDED)]
    runs = [run for run in runs if run.exit_code == 137 and _is_a_container(run)]
    runs = [run for run in runs if not run.was_restarted_with_all]
    if not runs:
        return
    evicted = {eviction.pod: eviction for eviction in evictions}
    evicted_names = {eviction.pod.name for eviction in evictions if not eviction.pod.uid}
    lost_a_process = {kill.run: kill for kill in oom_kills}
    unplaced: dict[PodRecord | None, list[OomKill]] = defaultdict(list)
    for other in oom_kills:
        if other.pod and not (other.run and other.run.endings):
            unplaced[other.pod].append(other)
    stops, with_kills = Stops(evidence), {kill.node_id for kill in oom_kills if not kill.run}
    for run in runs:
        ended, kill = best(map(evidence.when, run.endings)), lost_a_process.get(run)
        if run.pod and run.pod in evicted and not _came_before(run, ended, evicted[run.pod]):
            continue
        if run.pod and run.pod.name and not run.pod.snapshots and run.pod.name in evicted_names:
            continue
        if kill and any(report.is_group for report in kill.reports):
            continue
        is_oom = kill is not None or is_flagged(run)
        is_oom |= any(
            not is_after(kill.moment, ended, _SAME_MOMENT_S)
            and not is_after(ended, kill.moment, _RELAYED_WITHIN_S)
            and not (run.id and kill.run and not kill.run.is_sandbox)
            for kill in unplaced.get(run.pod, ())
        )
        node_id = run.node_id or (run.pod.node_id if run.pod else None)
        verdict = KillVerdict(node_id=node_id, pod=run.pod, run=run, container=run.name, facts=KillFacts(exit_code=137))
        verdict.date(ended)
        verdict.cite([run.status or run.endings[0]])
        _conclude(stops, run, verdict)
        # A probe's event may be about any run, so it outranks an OOM kill only on a shared clock.
        if is_oom and (verdict.cause is Cause.UNDETERMINED or not _outlived(kill, ended, stops, run)):
            continue
        verdict.was_forced = bool(forced := run.said(Kind.CONTAINER_FORCED))
        verdict.cite(forced)
        verdict.was_restarted = run.status is not None and run.status.slot == "lastState"
        verdict.kernel_log_is_whole = node_id not in with_kills and evidence.is_whole(node_id, Channel.KERNEL, ended)
        verdict.identify(*((run.id,) if run.id else (run.pod and run.pod.label, run.name, ended and ended.at)))
        yield verdict


def _outlived(kill: OomKill | None, ended: Moment | None, stops: Stops, run: Run) -> bool:
    """Return whether a container that lost a process to an OOM kill was stopped for another reason."""
    if kill and kill.moment and not is_after(ended, kill.moment, _SAME_MOMENT_S):
        return False
    lines = chain(stops.about(run, Kind.PROBE_RESTART), stops.about(run, Kind.CONTAINER_STOPPING))
    return any(stops.ending_beside(run, line) for line in lines)
