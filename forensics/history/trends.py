"""Say which way each problem of many nodes is going."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import polars as pl

from forensics.history.queries import LEAST_FOR_A_DIRECTION
from reports.problems import Direction

_LEAST_FOR_STEADY = 10
_LEAST_WATCHED_S = 3600
_OVER_AFTER_GAPS = 2  # A silence of so many times its longest pause.
_OVER_AFTER_SHARE = 0.1  # Of the time watched.
_CHANGE_RATIO = 1.5
_CHANGE_SIGMAS = 2


class Occurrence(NamedTuple):
    problem: str
    node: str | None
    time: str


class Watch(NamedTuple):
    """The span of one of a node's logs."""

    node: str
    start: str
    end: str


class _Counts(NamedTuple):
    """Times are seconds. `early` and `late` halve the time from the first occurrence to the end of the watch."""

    first: int
    last: int
    longest_pause: int
    start: float
    end: float
    early: int
    late: int


def _direction(counts: _Counts) -> Direction | None:
    watched, total = counts.end - counts.start, counts.early + counts.late
    if total < LEAST_FOR_A_DIRECTION or watched < _LEAST_WATCHED_S:
        return None
    if counts.end - counts.last > max(_OVER_AFTER_GAPS * counts.longest_pause, _OVER_AFTER_SHARE * watched):
        return "over"
    if counts.first - counts.start > watched / 2:
        return "new"
    fewer, more = sorted((counts.early, counts.late))
    if more < _CHANGE_RATIO * fewer:
        return "steady" if total >= _LEAST_FOR_STEADY else None
    if more - fewer <= _CHANGE_SIGMAS * sqrt(total):  # Chance would give that.
        return None
    return "rising" if counts.late > counts.early else "falling"


def _seconds(column: str) -> pl.Expr:
    return pl.col(column).str.head(19).str.to_datetime("%Y-%m-%dT%H:%M:%S").dt.epoch("s")


def directions(occurrences: Sequence[Occurrence], watches: Sequence[Watch]) -> dict[str, Direction | None]:
    """Return whether each problem is new, rising, steady or over.

    A problem counts as watched while most of its nodes' logs run, or else from the first occurrence to the last.
    """
    at, start, end = pl.col("at"), pl.col("start"), pl.col("end")
    seen = pl.DataFrame(occurrences, schema=dict.fromkeys(Occurrence._fields, pl.String), orient="row")
    seen = seen.with_columns(at=_seconds("time")).sort("at")
    logs = pl.DataFrame(watches, schema=dict.fromkeys(Watch._fields, pl.String), orient="row")
    watched = (
        seen.select("problem", "node")
        .unique()
        .join(logs.group_by("node").agg(_seconds("start").min(), _seconds("end").max()), on="node")
        .group_by("problem")
        .agg(start.quantile(0.5, "higher"), end.quantile(0.5, "lower"))
    )
    until = pl.max_horizontal(end.first(), at.max())
    is_late = at > (at.min() + until) / 2
    counts = (
        seen.join(watched, on="problem", how="left", maintain_order="left")
        .with_columns(start.fill_null(at.min()), end.fill_null(at.max()))
        .group_by("problem")
        .agg(
            first=at.min(),
            last=at.max(),
            longest_pause=at.diff().max().fill_null(0),
            start=pl.min_horizontal(start.first(), at.min()),
            end=until,
            early=(~is_late).sum(),
            late=is_late.sum(),
        )
    )
    return {problem: _direction(_Counts(*rest)) for problem, *rest in counts.iter_rows()}
