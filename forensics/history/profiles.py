"""Reduce stretches of samples, however long, to profiles of a few dozen figures."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from forensics.history.tracks import Track, Tracks
from parsers.records.samples import Metric

BUCKETS = 96
_TAIL_SAMPLES = 5
_BATCH_SAMPLES = 1_000_000  # Bounds the memory that sorting takes.


class Stretch(NamedTuple):
    track: Track
    metric: Metric
    from_ms: int
    to_ms: int


class Bucket(NamedTuple):
    time_ms: float
    low: float
    middle: float
    high: float


class Profile(NamedTuple):
    buckets: list[Bucket]  # Of equal length in time; an empty one is left out.
    first_ms: int
    last_ms: int
    samples: int
    interval_ms: float
    tail: list[float]  # The last few distinct values.

    @property
    def peak(self) -> float:
        return max(bucket.high for bucket in self.buckets)


def _batches(stretches: Sequence[Stretch]) -> Iterator[dict[tuple[Track, Metric], list[Stretch]]]:
    of_series: dict[tuple[Track, Metric], list[Stretch]] = {}
    for stretch in dict.fromkeys(stretches):
        of_series.setdefault((stretch.track, stretch.metric), []).append(stretch)
    batch, size = {}, 0
    for (track, metric), its in of_series.items():
        batch[track, metric] = its
        size += sum(piece.samples for piece in track.pieces.get(metric, ()))
        if size > _BATCH_SAMPLES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _profiles(tracks: Tracks, batch: dict[tuple[Track, Metric], list[Stretch]]) -> Iterator[tuple[Stretch, Profile]]:
    samples = tracks.samples((number, *series) for number, series in enumerate(batch))
    stretches = [(number, stretch) for number, its in enumerate(batch.values()) for stretch in its]
    bounds = pl.DataFrame(
        [(at, number, stretch.from_ms, stretch.to_ms) for at, (number, stretch) in enumerate(stretches)],
        schema={"stretch": pl.Int32, "track": pl.Int32, "from_ms": pl.Int64, "to_ms": pl.Int64},
        orient="row",
    ).sort("to_ms")
    time, value = pl.col("time_ms"), pl.col("value")
    # A sample belongs to the stretch of its track that ends next.
    inside = (
        samples.join_asof(
            bounds, left_on="time_ms", right_on="to_ms", by="track", strategy="forward", check_sortedness=False
        )
        .filter(time >= pl.col("from_ms"))
        .select("stretch", "time_ms", "value")
    )
    whole = inside.group_by("stretch").agg(
        first_ms=time.first(),
        last_ms=time.last(),
        samples=pl.len(),
        interval_ms=time.diff().median().fill_null(0),
        tail=value.filter((value != value.shift()).fill_null(True)).tail(_TAIL_SAMPLES),
    )
    span = pl.col("last_ms") - pl.col("first_ms") + 1
    buckets = (
        inside.join(whole.select("stretch", "first_ms", "last_ms"), on="stretch")
        .group_by("stretch", bucket=(time - pl.col("first_ms")) * BUCKETS // span)
        .agg(time.mean(), low=value.min(), middle=value.median(), high=value.max())
        .sort("stretch", "bucket")
        .group_by("stretch")
        .agg(*Bucket._fields)
    )
    for at, first, last, count, interval, tail, *columns in whole.join(buckets, on="stretch").iter_rows():
        yield stretches[at][1], Profile(list(map(Bucket, *columns, strict=False)), first, last, count, interval, tail)


def profiles(tracks: Tracks, stretches: Sequence[Stretch]) -> Iterator[tuple[Stretch, Profile]]:
    """Yield the profile of each stretch that holds a sample, in no certain order."""
    for batch in _batches(stretches):
        yield from _profiles(tracks, batch)
