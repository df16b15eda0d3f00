"""kube-state-metrics' series hold one value for long. Intervals are those stretches, and far fewer than the samples."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import polars as pl

from parsers.records.samples import Series, in_order

# A scrape may fail now and then. A longer silence means that the series was not there.
_GAP_INTERVALS = 2.5
_USUAL_INTERVAL_MS = 30_000
_BATCH_SAMPLES = 1_000_000  # Bounds the memory that the columns in between take.


class Interval(NamedTuple):
    """Scrapes in a row that gave one value. A scrape without timestamps has time 0."""

    series: Series
    value: int
    first_ms: int
    last_ms: int
    interval_ms: int


def intervals_of(series: Sequence[Series], table: pl.DataFrame) -> list[Interval]:
    """Return the series' intervals in order of time."""
    batches = 1 + table.height // _BATCH_SAMPLES
    intervals = (_intervals({labels.key: labels for labels in series[at::batches]}, table) for at in range(batches))
    return sorted(chain.from_iterable(intervals), key=lambda interval: (interval.first_ms, interval.series.origin.text))


def _intervals(by_key: dict[int, Series], table: pl.DataFrame) -> list[Interval]:
    key, time, value = pl.col("key"), pl.col("time_ms"), pl.col("value")
    own = in_order(table.filter(key.is_in(list(by_key))).with_columns(time.fill_null(0)))
    step = pl.when(key == key.shift()).then(time.diff())
    # The step before shows the interval, which a series' first step has to take from the next.
    is_gap = step > _GAP_INTERVALS * pl.min_horizontal(step.shift(), step.shift(-1))
    starts = ((key != key.shift()) | (value != value.shift()) | is_gap).fill_null(False)
    rows = (
        own.lazy()
        .select(key, time, value, interval=starts.cum_sum(), step=pl.when(~is_gap.fill_null(False)).then(step))
        .group_by("interval")
        .agg(
            key.first(),
            value.first().cast(pl.Int64, strict=False),
            first=time.min(),
            last=time.max(),
            step=pl.col("step").max(),
        )
        .with_columns(pl.col("step").fill_null(pl.col("step").max().over("key")))
        .drop_nulls("value")
        .sort("interval")
        .collect()
    )
    return [
        Interval(by_key[its_key], amount, first, last, interval or _USUAL_INTERVAL_MS)
        for _, its_key, amount, first, last, interval in rows.iter_rows()
    ]


def merged(intervals: Iterable[Interval]) -> list[Interval]:
    """Join the intervals that pages and double scrapes cut or repeat. They come and go in order of time."""
    found: list[Interval] = []
    latest: dict[tuple[object, ...], int] = defaultdict(lambda: -1)
    for interval in intervals:
        labels = interval.series
        same = interval.value, labels.state, labels.container_id, labels.image, labels.node, labels.owner
        before = found[at] if (at := latest[same]) >= 0 else None
        if before and interval.first_ms - before.last_ms <= 1.5 * max(before.interval_ms, interval.interval_ms):
            found[at] = before._replace(last_ms=max(before.last_ms, interval.last_ms))
        else:
            latest[same] = len(found)
            found.append(interval)
    return found


def interval_at(intervals: Sequence[Interval], time_ms: int) -> Interval | None:
    """Return the interval that the scrape at a time belongs to. The series of one scrape share its time."""
    started = bisect_right(intervals, time_ms, key=attrgetter("first_ms"))
    return next(
        (interval for interval in reversed(intervals[max(started - 3, 0) : started]) if interval.last_ms >= time_ms),
        None,
    )
