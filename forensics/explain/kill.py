"""Exits with 137 that no OOM kill or eviction explains."""

from collections import defaultdict
from collections.abc import Iterator

from forensics.evidence import Evidence
from forensics.explain.drafts import Draft, Explained, container_label, kernel_log, pod_status
from forensics.identity import PodRecord, Run
from forensics.moments import Moment, best, is_after, seconds_between
from forensics.occurrences.evictions import Eviction
from forensics.occurrences.oom import FLAGGED, OomKill
from parsers.frames import Channel, Kind, Message
from reports.wording import duration, sentence

_USUAL_GRACE_S = 30
_SLACK_S = 15  # For the runtime, a preStop hook's extra two seconds and stamps cut to the second.


class _Stops:
    """What was said of stopping each pod's containers."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._of_pod: dict[PodRecord | None, list[Message]] = defaultdict(list)
        for line in evidence.of(Kind.PROBE_RESTART, Kind.PROBE_FAILED, Kind.CONTAINER_STOPPING, Kind.POD_DELETED):
            for pod in (
                [evidence.identity.lease(name, line) for name in line.pods]
                if line.pods
                else [evidence.identity.pod_of(line)]
            ):
                self._of_pod[pod].append(line)

    def about(self, run: Run, kind: Kind) -> list[Message]:
        lines = (line for line in (self._of_pod.get(run.pod, ()) if run.pod else ()) if line.kind is kind)
        own = [
            line
            for line in lines
            if line.container_id in (None, run.id)
            and (None in (line.container, run.name) or line.container == run.name)
        ]
        return own + [line for line in run.said(kind) if line not in own]

    def before(self, run: Run, kind: Kind, ended: Moment | None, within_s: float) -> Message | None:
        """Return such a line that may lie shortly before the end. A repeated event may lie anywhere in its span."""
        for line in self.about(run, kind):
            last = self.evidence.when(line)
            ending = next(
                (end for each in run.endings if seconds_between(last, end := self.evidence.when(each)) is not None),
                ended,
            )
            if not is_after(self.evidence.first_seen(line) or last, ending, 2) and not is_after(ending, last, within_s):
                return line
        return None

    def outlasted(self, run: Run, stop: Message | None, grace_s: int | None) -> bool:
        """Return whether the container ended a whole grace period after it was told to stop."""
        if run.said(Kind.CONTAINER_FORCED):
            return True
        told = self.evidence.when(stop) if stop else None
        waits = [wait for each in run.endings if (wait := seconds_between(told, self.evidence.when(each))) is not None]
        return bool(waits) and grace_s is not None and grace_s - 2 <= waits[0] <= grace_s + _SLACK_S


def _why(stops: _Stops, run: Run, ended: Moment | None, draft: Draft) -> str | None:
    label, told = container_label(run.pod, run), stops.about(run, Kind.CONTAINER_STOPPING)
    grace_s = next(
        (line.grace_s for line in told if line.grace_s is not None), run.pod.shown("grace_s") if run.pod else None
    )
    reach_s = (grace_s if grace_s is not None else 10 * _USUAL_GRACE_S) + _SLACK_S
    stop = stops.before(run, Kind.CONTAINER_STOPPING, ended, reach_s)
    deleted = next(
        (line for line in stops.about(run, Kind.POD_DELETED) if not is_after(stops.evidence.when(line), ended, 3600)),
        None,
    )
    if probe := stops.before(run, Kind.PROBE_RESTART, ended, reach_s):
        draft.conclude("probe_failure", "inferred")
        draft.cite([probe])
        return (
            f"{sentence(label)} failed its {probe.reason} probe, and the kubelet killed it when it did not stop on"
            " SIGTERM. Exit 137 here is no OOM kill."
        )
    is_last = not run.status or run.status.value != "lastState"
    deadline = (
        stops.evidence.when(deleted) if deleted and deleted.channel is Channel.STATUS and deleted.grace_s else None
    )
    met_deadline = (
        -2
        <= (seconds_between(deadline, ended) or (0 if deadline and ended and deadline.at == ended.at else -9))
        <= _SLACK_S
    )
    if (
        deleted
        and is_last
        and (stops.outlasted(run, stop or deleted, grace_s if grace_s is not None else _USUAL_GRACE_S) or met_deadline)
    ):
        draft.conclude("grace_period", "inferred")
        draft.cite([stop, deleted, *run.said(Kind.CONTAINER_FORCED)])
        grace = f"{duration(grace_s)} " if grace_s is not None else ""
        return (
            f"{sentence(label)} was told to stop because its pod was deleted, and was killed when its {grace}grace"
            " period ran out. Exit 137 here is no OOM kill."
        )
    failed = stops.before(run, Kind.PROBE_FAILED, ended, reach_s + 10) if stop and not deleted else None
    if failed and stops.outlasted(run, stop, grace_s if grace_s is not None else _USUAL_GRACE_S):
        draft.conclude("probe_failure", "inferred")
        draft.cite([failed, stop])
        return (
            f"{sentence(label)} failed its {(failed.reason or '').lower()} probe, was told to stop, and was killed"
            " when its grace period ran out. Exit 137 here is no OOM kill."
        )
    draft.cite([stop, failed])
    return None


def _is_a_container(run: Run) -> bool:
    """Every stopped sandbox exits 137, and the runtime logs that just as it does a container's exit."""
    return not run.is_sandbox and (
        bool(run.name)
        or any(line.channel is not Channel.RUNTIME or line.kind is not Kind.CONTAINER_ENDED for line in run.messages)
    )


def _came_before(run: Run, ended: Moment | None, eviction: Eviction) -> bool:
    is_last_state = run.status is not None and run.status.value == "lastState"
    return is_after(eviction.moment, ended, 120) or (is_last_state and not is_after(ended, eviction.moment))


def explain_kills(evidence: Evidence, oom_kills: list[OomKill], evictions: list[Eviction]) -> Iterator[Explained]:
    runs = [run for run in evidence.identity.runs if run.exit_code == 137 and _is_a_container(run)]
    if not runs:
        return
    evicted = {eviction.pod: eviction for eviction in evictions}
    evicted_names = {eviction.pod.name for eviction in evictions if not eviction.pod.uid}
    lost_a_process = {kill.run: kill for kill in oom_kills}
    unplaced: dict[PodRecord | None, list[OomKill]] = defaultdict(list)
    for each in oom_kills:
        if each.pod and not (each.run and each.run.endings):
            unplaced[each.pod].append(each)
    stops = _Stops(evidence)
    for run in runs:
        ended, kill = best(map(evidence.when, run.endings)), lost_a_process.get(run)
        if run.pod and run.pod in evicted and not _came_before(run, ended, evicted[run.pod]):
            continue
        if run.pod and run.pod.name and not run.pod.looks and run.pod.name in evicted_names:
            continue
        is_oom = kill is not None or any(
            line.reason in FLAGGED or line.kind is Kind.OOM_NOTIFIED for line in run.messages
        )
        is_oom |= any(
            not is_after(each.moment, ended, 5)
            and not is_after(ended, each.moment, 30)
            and not (run.id and each.run and not each.run.is_sandbox)
            for each in unplaced.get(run.pod, ())
        )
        draft = Draft(
            "kill", run.machine or (run.pod.machine if run.pod else None), run.pod, run, facts={"exit_code": 137}
        )
        draft.cite([run.status or run.endings[0]])
        summary = _why(stops, run, ended, draft)
        # A probe's event may be about any run, so it outranks an OOM kill only on a shared clock.
        if is_oom and (not summary or not _outlived(evidence, kill, ended, stops, run)):
            continue
        if not summary:
            draft.missing = [*pod_status(run.pod)[1:], *kernel_log(draft.node, ended)]
            summary = (
                f"{sentence(container_label(run.pod, run))} exited 137, so it got SIGKILL, and nothing shows who sent"
                " it. Usually it"
                " outlasted its grace period after a failed probe or a deletion; an OOM kill that the runtime missed"
                " also fits."
            )
        yield draft.finish(
            (run.id,) if run.id else (run.pod and run.pod.label, run.name, ended and ended.at), summary, ended
        )


def _outlived(evidence: Evidence, kill: OomKill | None, ended: Moment | None, stops: _Stops, run: Run) -> bool:
    """Return whether a container that lost a process to an OOM kill was stopped for another reason."""
    if kill and (
        any(report.is_group for report in kill.reports) or (kill.moment and not is_after(ended, kill.moment, 5))
    ):
        return False
    lines = stops.about(run, Kind.PROBE_RESTART) + stops.about(run, Kind.CONTAINER_STOPPING)
    return any(seconds_between(evidence.when(line), ended) is not None for line in lines)
