"""Find whose memory a dashboard's line shows, and in which zone its times are.

A legend that names a pod identifies it. A container's name alone, or a time without a zone, is taken only where the
line breaks off when that container died.
"""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from forensics.history.queries import HOUR_MS, MINUTE_MS, SECOND_MS, STALE_MS, PodKey
from parsers.records.samples import Cgroup, Series

_FALL = 0.75  # A restart leaves less than this share.
_OFFSETS_MS = range(-12 * HOUR_MS, 14 * HOUR_MS + 1, 30 * MINUTE_MS)


class Known(NamedTuple):
    """A container that other evidence shows."""

    pod: PodKey
    container: str
    is_alone: bool
    deaths_ms: tuple[int, ...]


class Adopted(NamedTuple):
    series: list[Series]
    table: pl.DataFrame
    unnamed_sources: set[str]  # No line in them could be given to a container.
    zoneless_sources: set[str]  # Their zone could not be worked out.
    offsets_ms: dict[str, int]  # The zones that were worked out.


def _breaks(table: pl.DataFrame, last_ms: int) -> list[tuple[int, int]]:
    """Return the spans in which a line's container may have died: before a fall, or before the line ends."""
    time, value = pl.col("time_ms"), pl.col("value")
    step = time.diff().median().fill_null(0).cast(pl.Int64)
    is_last = value.shift(-1).is_null() & (time < last_ms)
    return (
        table.sort("time_ms")
        .select(start=time - STALE_MS - step, end=time + 2 * step, falls=(value.shift(-1) < _FALL * value) | is_last)
        .filter("falls")
        .select("start", "end")
        .rows()
    )


def _candidates(series: Series, known: Sequence[Known]) -> tuple[list[Known], bool]:
    """Return the containers that a line may show, and whether it names their pod."""
    legend = re.findall(r"[\w.-]*\w", series.legend or "")
    words = {*legend, series.pod, series.container}
    if of_pod := [other for other in known if other.pod.name in words]:
        return [known for known in of_pod if known.container in words or known.is_alone], True
    is_bare = not series.pod and len(legend) == 1
    return [other for other in known if is_bare and other.container in words], False


def adopt(
    series: Sequence[Series], table: pl.DataFrame, containers: Callable[[], Sequence[Known]], zone: tzinfo | None
) -> Adopted:
    def is_in_doubt(labels: Series) -> bool:
        return not labels.has_zone or (labels.is_unnamed and not labels.container)

    adopted = Adopted([labels for labels in series if not is_in_doubt(labels)], table, set(), set(), {})
    sources = sorted({labels.origin.source for labels in series if is_in_doubt(labels)})
    shifts: dict[int, int] = {}
    known = containers() if sources else ()
    for source in sources:
        lines = [labels for labels in series if labels.origin.source == source and is_in_doubt(labels)]
        samples = table.filter(pl.col("key").is_in([labels.key for labels in lines])).drop_nulls("time_ms")
        last_ms = samples.select(pl.col("time_ms").max()).item() or 0
        breaks = {key: _breaks(part, last_ms) for (key,), part in samples.partition_by("key", as_dict=True).items()}
        shown = [(line, *_candidates(line, known)) for line in lines]
        pairs = [(breaks.get(line.key, []), candidate) for line, candidates, _ in shown for candidate in candidates]
        offset_ms = 0 if lines[0].has_zone else _offset_ms(pairs, last_ms, zone)
        if offset_ms is None:
            (adopted.zoneless_sources if pairs else adopted.unnamed_sources).add(source)
            continue
        if not lines[0].has_zone and not zone:
            adopted.offsets_ms[source] = offset_ms
        before = len(adopted.series)
        for line, candidates, names_pod in shown:
            fitting = [
                candidate
                for candidate in candidates
                if names_pod or _fits(breaks.get(line.key, []), candidate, offset_ms)
            ]
            shifts[line.key] = offset_ms
            if line.container or not line.is_unnamed:
                adopted.series.append(replace(line, has_zone=True))
            elif len(fitting) == 1:
                pod = fitting[0].pod
                names = {"namespace": pod.namespace, "pod": pod.name, "container": fitting[0].container}
                adopted.series.append(replace(line, **names, cgroup=Cgroup.CONTAINER, legend=None, has_zone=True))
            else:
                adopted.series.append(replace(line, cgroup=None))  # It still shows the span of its file.
        if not any(labels.cgroup for labels in adopted.series[before:]):
            adopted.unnamed_sources.add(source)
    if any(shifts.values()):
        shift = pl.col("key").replace_strict(shifts, default=0, return_dtype=pl.Int64)
        return adopted._replace(table=table.with_columns(pl.col("time_ms") - shift))
    return adopted


def _fits(breaks: Sequence[tuple[int, int]], container: Known, offset_ms: int) -> bool:
    return any(start <= death + offset_ms <= end for death in container.deaths_ms for start, end in breaks)


def _offset_ms(pairs: Sequence[tuple[list[tuple[int, int]], Known]], wall_ms: int, zone: tzinfo | None) -> int | None:
    """Return the given zone's offset, or else the only one under which the most lines break when they should."""
    if zone:
        offset = datetime.fromtimestamp(wall_ms // SECOND_MS, UTC).replace(tzinfo=zone).utcoffset()
        return round(offset.total_seconds()) * SECOND_MS if offset else 0
    fits = {offset: sum(_fits(breaks, known, offset) for breaks, known in pairs) for offset in _OFFSETS_MS}
    best = [offset for offset, count in fits.items() if count == max(fits.values()) and count]
    return best[0] if len(best) == 1 else None
