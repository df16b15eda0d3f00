"""A lane for each workload or node. No two marks overlap, even on a phone: a crowded lane counts by period."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from reports.causes import FindingKind
from reports.document import Finding, Report
from reports.spelling import KIND_NAMES, cause_of, count, epoch_time, owner, short_span, span, subject, when
from reports.views.axes import Scale, Tick, time_ticks

_PERIODS = 12  # So many marks fit side by side on a phone.
_MOST_ROWS = 6
_MOST_SINGLE_MARKS = 24
_MOST_LANES = 20
_LEAST_MARGIN_S = 30
_OF_NODES = (FindingKind.NODE_PRESSURE, FindingKind.IMAGE_GC, FindingKind.IMAGE_DELETION)


class _Dated(NamedTuple):
    start: float
    end: float
    finding: Finding


class TimelineMark(NamedTuple):
    """`left` and `width` are percent of the lane. A width is an episode's length, or how unsure a moment is."""

    kind: str
    row: int
    left: float
    width: float
    label: str
    findings: list[str]


class Lane(NamedTuple):
    name: str
    marks: list[TimelineMark]
    rows: int
    uncovered: list[tuple[float, float]]  # Where its node's logs are silent.
    is_shared: bool  # By the quieter workloads and nodes.


class Timeline(NamedTuple):
    title: str
    ticks: list[Tick]
    lanes: list[Lane]
    kinds: list[FindingKind]
    mark_of: dict[str, int]  # From a finding to its mark's number, counted through the lanes.


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def _dated(finding: Finding) -> _Dated | None:
    if finding.time:
        return _Dated(_seconds(finding.time), _seconds(finding.facts.last_time or finding.time), finding)
    if finding.time_earliest and finding.time_latest and not finding.time_as_written:
        return _Dated(_seconds(finding.time_earliest), _seconds(finding.time_latest), finding)
    return None


def lane_name(finding: Finding) -> str:
    if finding.kind in _OF_NODES:
        return f"Node {finding.node}" if finding.node else "An unnamed node"
    return owner(finding)


def _single(dated: _Dated, scale: Scale, row: int) -> TimelineMark:
    finding, left = dated.finding, scale.percent(dated.start)
    label = f"{KIND_NAMES[finding.kind]}: {subject(finding)}, {cause_of(finding)}, {when(finding)}"
    return TimelineMark(finding.kind, row, left, round(scale.percent(dated.end) - left, 2), label, [finding.id])


def _stacked(members: Sequence[_Dated], scale: Scale) -> list[TimelineMark] | None:
    """Give each finding a mark at its own time, on the first row with room. Return None if there are too many."""
    if len(members) > _MOST_SINGLE_MARKS:
        return None
    marks: list[TimelineMark] = []
    taken_until: list[float] = []
    for dated in members:
        left = scale.percent(dated.start)
        row = next((at for at, until in enumerate(taken_until) if until <= left), len(taken_until))
        taken_until[row : row + 1] = [max(left + 100 / _PERIODS, scale.percent(dated.end) + 50 / _PERIODS)]
        marks.append(_single(dated, scale, row))
    return marks if len(taken_until) <= _MOST_ROWS else None


def _counted(members: Sequence[_Dated], scale: Scale) -> list[TimelineMark]:
    periods: dict[int, list[_Dated]] = defaultdict(list)
    for dated in members:
        periods[min(int(scale.percent(dated.start) * _PERIODS / 100), _PERIODS - 1)].append(dated)
    marks = []
    for period, its in periods.items():
        left = round((period + 0.5) * 100 / _PERIODS, 2)
        if len(its) == 1:
            marks.append(_single(its[0], scale, 0)._replace(left=left, width=0))
            continue
        kinds = {dated.finding.kind.value for dated in its}
        label = f"{count(len(its), 'finding')}, {span(epoch_time(its[0].start), epoch_time(its[-1].start))}"
        kind = kinds.pop() if len(kinds) == 1 else "mixed"
        marks.append(TimelineMark(kind, 0, left, 0, label, [dated.finding.id for dated in its]))
    return marks


def _uncovered(report: Report, members: Sequence[_Dated], scale: Scale) -> list[tuple[float, float]]:
    nodes = {member.finding.node for member in members}
    spans = sorted(
        (scale.percent(_seconds(row.start)), scale.percent(_seconds(row.end)))
        for row in (report.coverage if len(nodes) == 1 else ())
        if row.start and row.end and row.node and row.node in nodes
    )
    silent, until = [], 0.0
    for start, end in [*spans, (100, 100)] if spans else ():
        if start > until:
            silent.append((until, round(start - until, 2)))
        until = max(until, end)
    return silent


def timeline(report: Report, findings: Sequence[Finding]) -> Timeline | None:
    dated = sorted(filter(None, map(_dated, findings)), key=lambda finding: finding.start)
    if not dated:
        return None
    first, last = dated[0].start, max(other.end for other in dated)
    is_crowded = len(dated) > _MOST_SINGLE_MARKS  # A margin would then make the first and last counts look low.
    margin = max(_LEAST_MARGIN_S, 0 if is_crowded else (last - first) / 20)
    scale = Scale(first - margin, last + margin)
    by_name: dict[str, list[_Dated]] = defaultdict(list)
    for other in dated:
        by_name[lane_name(other.finding)].append(other)
    if len(by_name) > _MOST_LANES:
        names = sorted(by_name, key=lambda name: -len(by_name[name]))
        quieter = [dated for name in names[_MOST_LANES - 1 :] for dated in by_name[name]]
        by_name = {name: by_name[name] for name in names[: _MOST_LANES - 1]}
        by_name[f"{len(names) - len(by_name):,} others"] = sorted(quieter, key=lambda dated: dated.start)
    lanes = []
    for name, members in by_name.items():
        marks = _stacked(members, scale) or _counted(members, scale)
        rows, is_shared = max(mark.row for mark in marks) + 1, lane_name(members[0].finding) != name
        lanes.append(Lane(name, marks, rows, _uncovered(report, members, scale), is_shared))
    marks = [mark for lane in lanes for mark in lane.marks]
    return Timeline(
        short_span(epoch_time(first), epoch_time(last)) or "",
        time_ticks(scale),
        lanes,
        [kind for kind in KIND_NAMES if any(mark.kind == kind for mark in marks)],
        {finding: number for number, mark in enumerate(marks) for finding in mark.findings},
    )
