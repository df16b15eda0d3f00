"""Few enough points to draw, which keep every peak and never bridge a gap or a restart."""

from collections.abc import Hashable

import polars as pl

from forensics.history.nodes import HolderOf, NodeHistory, Sizes, added, by_holder
from forensics.history.queries import Point, Stack
from forensics.history.tracks import Track, Tracks, holds_ms

COLUMNS = 120
_MOST_LAYERS = 6


def lines(tracks: Tracks, runs: dict[Track, list[int]], from_ms: int, to_ms: int) -> list[tuple[Point, ...]]:
    """Return unbroken lines. Each track comes with the times at which its line breaks; the last ends it."""
    numbered = [(number, track, track.measure) for number, track in enumerate(runs) if track.measure]
    time, value = pl.col("time_ms"), pl.col("value")
    width_ms = max((to_ms - from_ms) // COLUMNS, 1)
    samples = tracks.samples(numbered).filter(time.is_between(from_ms, to_ms)).partition_by("track", as_dict=True)
    found: list[tuple[Point, ...]] = []
    for number, track, _ in numbered:
        if (own := samples.get((number,))) is None:
            continue
        breaks = pl.Series(runs[track], dtype=pl.Int64)
        gap_ms = max(holds_ms(track, at_its_coarsest=True), width_ms)
        line = (time.diff() > gap_ms).fill_null(False).cum_sum() + pl.lit(breaks).search_sorted(time)
        points = (
            own.filter(time <= runs[track][-1])
            .with_columns(line=line)
            .group_by("line", (time // width_ms).alias("column"), maintain_order=True)
            .agg(time.get(value.arg_max()), value.max().cast(pl.Int64, strict=False))
            .group_by("line", maintain_order=True)
            .agg("time_ms", "value")
        )
        found += (tuple(zip(times, values, strict=True)) for _, times, values in points.iter_rows())
    return sorted(found)


def _rounded(sizes: Sizes) -> tuple[int | None, ...]:
    return tuple(None if size is None else max(round(size), 0) for size in sizes)


def stack(
    node: NodeHistory, holder_of: HolderOf, kept: Hashable, from_ms: int, to_ms: int, *, has_all_pods: bool
) -> Stack:
    """Return the layers of the `kept` holder and the largest, and the rest as one whose holder is None."""
    times = [from_ms + (to_ms - from_ms) * at // (COLUMNS // 2) for at in range(COLUMNS // 2 + 1)]
    reading = node.read(times, has_all_pods=has_all_pods)
    held = [(holder, added(its.values(), len(times))) for holder, its in by_holder(reading.pods, holder_of).items()]
    held = sorted(
        (layer for layer in held if any(layer[1])), key=lambda layer: (layer[0] != kept, -max(filter(None, layer[1])))
    )
    layers = [(holder, _rounded(sizes)) for holder, sizes in held[:_MOST_LAYERS]]
    rest = [sizes for _, sizes in held[_MOST_LAYERS:]]
    if not has_all_pods and reading.unseen_pods and reading.outside_pods:
        rest.append(reading.unseen_pods)
    if rest:
        layers.append((None, _rounded(added(rest, len(times)))))
    outside = _rounded(reading.outside_pods) if reading.outside_pods else None
    return Stack(tuple(times), tuple(layers), outside, node.capacity_bytes, is_whole=bool(node.root and outside))
