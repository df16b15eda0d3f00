"""A problem's pictures over time, as shapes in a box of 100 by 100 with a table of their numbers."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from itertools import groupby
from math import ceil
from typing import NamedTuple

from reports.pictures import Mark, MemoryPicture, NodePicture
from reports.problems import Problem
from reports.spelling import epoch_time, short_span, size, span
from reports.views.axes import Scale, Tick, size_ticks, time_ticks

_HEADROOM = 1.14
_MOST_ROWS = 20
_MOST_PERIODS = 45
_LABEL_PERCENT = 25  # The room that a rollout's label takes.
_MARK_NAMES = {"kill": "OOM kill", "eviction": "eviction", "rollout": "rollout"}


class SvgShape(NamedTuple):
    style: str
    path: str


class Flag(NamedTuple):
    """An upright line at the moment that something happened."""

    style: str
    left: float
    label: str | None


class Plot(NamedTuple):
    title: str
    period: str | None
    shapes: list[SvgShape]
    flags: list[Flag]
    times: list[Tick]
    sizes: list[Tick]
    legend: list[tuple[str, str]]
    columns: list[str]
    rows: list[list[str]]


class Period(NamedTuple):
    """A day, or a few, in the picture of a trend."""

    label: str
    amount: int


def _path(points: Iterable[tuple[float, float]], across: Scale, up: Scale) -> str:
    places = [f"{across.percent(time):g},{100 - up.percent(amount):.4g}" for time, amount in points]
    return "M" + " ".join(places if len(places) > 1 else places * 2)


def _flags(marks: Sequence[Mark], across: Scale) -> list[Flag]:
    flags: dict[tuple[str, int], Flag] = {}
    labelled_until = 0.0
    for mark in sorted(marks, key=lambda mark: mark.time):
        if not across.low <= mark.time <= across.high:
            continue
        left, label = across.percent(mark.time), None
        if mark.kind == "rollout" and left >= labelled_until:
            label, labelled_until = mark.label, left + _LABEL_PERCENT
        flags.setdefault((mark.kind, round(left)), Flag(f"at-{mark.kind}", left, label))
    return list(flags.values())


def _mark_legend(marks: Sequence[Mark]) -> list[tuple[str, str]]:
    return [(f"at-{kind}", name) for kind, name in _MARK_NAMES.items() if any(mark.kind == kind for mark in marks)]


def memory_plot(picture: MemoryPicture) -> Plot | None:
    if not (lines := [line for line in picture.lines if line.points]):
        return None
    top = max(*(amount for line in lines for _, amount in line.points), *(limit.size for limit in picture.limits), 1)
    across, up = Scale(picture.start, picture.end), Scale(0, top * _HEADROOM)
    shapes = [
        SvgShape("under", _path([(line.points[0][0], 0), *line.points, (line.points[-1][0], 0)], across, up))
        for line in lines
    ]
    shapes += [SvgShape("run", _path(line.points, across, up)) for line in lines]
    shapes += [
        SvgShape("limit", _path([(limit.start, limit.size), (limit.end, limit.size)], across, up))
        for limit in picture.limits
    ]
    limits = ", then ".join(size(amount) for amount, _ in groupby(limit.size for limit in picture.limits))
    rows = [
        [
            span(epoch_time(line.points[0][0]), epoch_time(line.points[-1][0])) or "",
            line.pod or "unknown",
            size(line.points[0][1]),
            size(max(amount for _, amount in line.points)),
        ]
        for line in lines[-_MOST_ROWS:]
    ]
    return Plot(
        picture.title,
        short_span(epoch_time(picture.start), epoch_time(picture.end)),
        shapes,
        _flags(picture.marks, across),
        time_ticks(across),
        size_ticks(up),
        [("run", "memory"), *([("limit", f"limit, {limits}")] if limits else []), *_mark_legend(picture.marks)],
        ["Run" if len(lines) <= _MOST_ROWS else f"The last {_MOST_ROWS} runs", "Pod", "At first", "Peak"],
        rows,
    )


def _measured(sizes: Sequence[int | None]) -> Iterator[list[int]]:
    """Yield the places of each unbroken stretch."""
    for is_measured, stretch in groupby(range(len(sizes)), lambda at: sizes[at] is not None):
        if is_measured:
            yield list(stretch)


def node_plot(picture: NodePicture) -> Plot | None:
    if not picture.times or not picture.layers:
        return None
    times = picture.times
    totals = [sum(filter(None, column)) for column in zip(*(layer.sizes for layer in picture.layers), strict=True)]
    across, up = Scale(times[0], times[-1]), Scale(0, max(*totals, picture.threshold or 1) * _HEADROOM)
    shapes, legend, rows, below = [], [], [], [0] * len(times)
    for number, layer in enumerate(picture.layers):
        style = "layer culprit" if layer.is_culprit else f"layer shade-{number % 8}"
        above = [floor + (amount or 0) for floor, amount in zip(below, layer.sizes, strict=True)]
        for stretch in _measured(layer.sizes):
            outline = [(times[at], above[at]) for at in stretch] + [(times[at], below[at]) for at in stretch[::-1]]
            shapes.append(SvgShape(style, _path(outline, across, up)))
        below = above
        if known := [amount for amount in layer.sizes if amount is not None]:
            legend.append((style, layer.label))
            rows.append([layer.label, size(known[0]), size(max(known))])
    if threshold := picture.threshold:
        shapes.append(SvgShape("limit", _path([(times[0], threshold), (times[-1], threshold)], across, up)))
        legend.insert(0, ("limit", f"eviction starts, at {size(threshold)}"))
    return Plot(
        picture.title,
        short_span(epoch_time(times[0]), epoch_time(times[-1])),
        shapes,
        _flags(picture.marks, across),
        time_ticks(across),
        size_ticks(up),
        [*reversed(legend), *_mark_legend(picture.marks)],
        ["Holder", "At first", "Peak"],
        rows[::-1],
    )


def by_period(problems: Sequence[Problem]) -> dict[str, list[Period]]:
    """Return each problem's counts over the same days."""
    counts = {problem.id: problem.trend.by_day for problem in problems if problem.trend and problem.trend.by_day}
    if not (days := sorted({day for its in counts.values() for day in its})):
        return {}
    first = date.fromisoformat(days[0])
    length = (date.fromisoformat(days[-1]) - first).days + 1
    step = ceil(length / _MOST_PERIODS)
    starts = [first + timedelta(days=at) for at in range(0, length, step)]
    labels = [str(start) if step == 1 else f"{step} days from {start}" for start in starts]
    sums = {problem: [0] * len(starts) for problem in counts}
    for problem, its in counts.items():
        for day, amount in its.items():
            sums[problem][(date.fromisoformat(day) - first).days // step] += amount
    return {problem: list(map(Period, labels, its, strict=False)) for problem, its in sums.items()}
