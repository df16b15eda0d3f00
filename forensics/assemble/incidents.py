"""Group findings into incidents, and tell each as a chain of steps. It works from a report alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from forensics.narration.stories import more_steps, step_sentence, summarise, title
from forensics.verdicts.verdict import digest
from reports.causes import KINDS, Cause, FindingKind, Resource
from reports.document import ContextEvent, Coverage, Finding, Incident, Link, StoryLine
from reports.facts import DeletionFacts
from reports.spelling import owner
from reports.views.families import family, fell_short
from reports.views.folding import Fold, fold_key

_QUIET = timedelta(minutes=30)
_STILL_GOING = timedelta(minutes=6)
_LEAST_RECURRENCES = 3
_OVER_AFTER_PAUSES = 2  # A burst is over once it has been quiet for so many times its longest pause.
_MOST_STEPS = 12
_ON_ONE_NODE = (Cause.TAINT, Cause.API_EVICTION, Cause.NODE_SHUTDOWN)


class _EpisodeKey(NamedTuple):
    mechanism: str
    node: str | None = None
    workload: str | None = None
    is_node_wide: bool = False


def _key(finding: Finding) -> _EpisodeKey:
    if which := family(finding):
        return _EpisodeKey("pid" if which is Resource.PIDS else which.value, finding.node, is_node_wide=True)
    if finding.kind is FindingKind.IMAGE_DELETION or finding.cause in _ON_ONE_NODE:
        return _EpisodeKey(f"{finding.kind} {finding.cause}", finding.node)
    is_oom = finding.kind is FindingKind.OOM_KILL
    return _EpisodeKey(finding.kind.value if is_oom else f"{finding.kind} {finding.cause}", workload=owner(finding))


def _last(finding: Finding) -> str | None:
    return finding.facts.last_time or finding.time


def _intervals(findings: list[Finding]) -> Iterator[list[Finding]]:
    """Cut one node's findings where it was quiet for long. Those without a time stay with the last part."""
    interval: list[Finding] = []
    until = ""
    for finding in findings:
        if until and finding.time and datetime.fromisoformat(finding.time) - datetime.fromisoformat(until) > _QUIET:
            yield interval
            interval = []
        interval.append(finding)
        until = max(until, _last(finding) or "")
    yield interval


def _step(group: Fold) -> StoryLine:
    first = group.members[0]
    return StoryLine(
        first.time, first.time_as_written, step_sentence(group), [member.id for member in group.members[:3]]
    )


def _steps(findings: list[Finding], context: list[ContextEvent], start: str | None, end: str | None) -> list[StoryLine]:
    runs = [list(run) for _, run in groupby(findings, fold_key)]  # A story keeps the order in which things happened.
    steps = [_step(Fold(run[0], run)) for run in runs[: _MOST_STEPS + 1]]
    if len(runs) > _MOST_STEPS:
        more = StoryLine(
            steps[_MOST_STEPS].time,
            steps[_MOST_STEPS].time_as_written,
            more_steps(len(runs) - _MOST_STEPS),
            steps[_MOST_STEPS].findings,
        )
        steps = [*steps[:_MOST_STEPS], more]
    deleted = {
        name.rpartition("/")[2]
        for finding in (findings if context else ())
        if isinstance(finding.facts, DeletionFacts) and finding.facts.pull_failed_after
        for name in finding.facts.names or ()
    }
    around: dict[str, StoryLine] = {}
    for event in context:
        if not event.time or not start or not end:
            continue
        at = datetime.fromisoformat(event.time)
        is_near = datetime.fromisoformat(start) - _QUIET / 3 <= at <= datetime.fromisoformat(end) + _QUIET / 3
        if (event.image or "").rpartition("/")[2] in deleted if event.what == "pull_failed" else is_near:
            around.setdefault(event.text, StoryLine(event.time, event.time_as_written, event.text))
    return sorted([*steps, *around.values()], key=lambda step: (step.time or "~")[:19])


def _is_ongoing(findings: list[Finding], end: str | None, log_ends: dict[str | None, str]) -> bool:
    """Return whether the incident is still going.

    An incident is still going when its cause recurs up to the end of the evidence.
    """
    last = findings[-1]
    if len(findings) == 1 and not fell_short(last):
        return False
    if not end or not (log_end := log_ends.get(last.node)):
        return False
    quiet = datetime.fromisoformat(log_end) - datetime.fromisoformat(end)
    if any(map(fell_short, findings)):
        return quiet < _STILL_GOING
    times = [
        datetime.fromisoformat(finding.time)
        for finding in findings
        if finding.time and finding.kind is FindingKind.OOM_KILL
    ]
    if len(times) < _LEAST_RECURRENCES or last.kind is not FindingKind.OOM_KILL:
        return False
    longest_pause = max(later - earlier for earlier, later in pairwise(sorted(times)))
    return quiet < min(_STILL_GOING, _OVER_AFTER_PAUSES * longest_pause)


def _incident(
    key: _EpisodeKey,
    findings: list[Finding],
    context: dict[str | None, list[ContextEvent]],
    log_ends: dict[str | None, str],
) -> Incident:
    first, ids = findings[0], {finding.id for finding in findings}
    start = min(
        (
            time
            for finding in findings
            if (time := finding.time or (None if finding.time_as_written else finding.time_earliest))
        ),
        default=None,
    )
    end = max(
        (
            time
            for finding in findings
            if (time := _last(finding) or (None if finding.time_as_written else finding.time_latest))
        ),
        default=None,
    )
    nodes = sorted({finding.node for finding in findings if finding.node})
    links = [
        Link(finding.caused_by, finding.id, "caused")
        for finding in findings
        if finding.caused_by and finding.caused_by in ids
    ]
    links += [
        Link(a.id, b.id, "preceded")
        for a, b in pairwise(finding for finding in findings if finding.time and finding.caused_by not in ids)
    ]
    return Incident(
        id=f"incident-{digest(((key.mechanism, key.workload or key.node), first.id))}",
        title=title(findings, key.workload),
        summary=summarise(findings),
        start=start,
        end=end,
        ongoing=_is_ongoing(findings, end, log_ends),
        nodes=nodes,
        steps=_steps(
            findings, context.get(nodes[0], []) if len(nodes) == 1 and key.node == nodes[0] else [], start, end
        ),
        findings=[finding.id for finding in findings],
        links=links,
    )


def incidents(findings: Sequence[Finding], context: list[ContextEvent], coverage: list[Coverage]) -> list[Incident]:
    """Return the incidents, worst first."""
    if len(clusters := dict.fromkeys(finding.cluster for finding in findings)) > 1:
        return [
            incident
            for name in clusters
            for incident in incidents(
                [finding for finding in findings if finding.cluster == name],
                [event for event in context if event.cluster == name],
                [row for row in coverage if row.cluster == name],
            )
        ]
    groups: dict[_EpisodeKey, list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[_key(finding)].append(finding)
    on_node: dict[str | None, list[ContextEvent]] = defaultdict(list)
    for event in context:
        on_node[event.node].append(event)
    log_ends: dict[str | None, str] = {
        row.node: row.end for row in sorted(coverage, key=lambda row: row.end or "") if row.end and row.node
    }
    intervals = [
        (key, interval)
        for key, group in groups.items()
        for interval in (_intervals(group) if key.is_node_wide else [group])
    ]

    def harm(episode: tuple[_EpisodeKey, list[Finding]]) -> tuple[int, int]:
        weight = sum(KINDS[finding.kind].weight for finding in episode[1])
        return -weight * (2 if episode[0].is_node_wide else 1), -len(episode[1])

    return [_incident(key, interval, on_node, log_ends) for key, interval in sorted(intervals, key=harm)]
