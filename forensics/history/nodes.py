"""A node's memory by who held it, at common times."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from math import inf
from statistics import median
from typing import NamedTuple

import polars as pl

from forensics.history.queries import Available, Measured, PodKey
from forensics.history.runs import container_tracks, ends_ms
from forensics.history.tracks import Track, Tracks, holds_ms, may_be_same_pod
from parsers.records.samples import Cgroup, Metric

Sizes = list[float | None]
HolderOf = Callable[[PodKey], Hashable]


class Reading(NamedTuple):
    """Each track's sizes at those times: zero outside its life and None in a gap. One that ran at none is absent."""

    pods: dict[Track, Sizes]
    total: Sizes | None
    outside_pods: Sizes | None
    unseen_pods: Sizes | None  # In pods that have no series of their own.
    units: dict[Track, Sizes]


def added(curves: Iterable[Sizes], length: int) -> Sizes:
    return [None if None in sizes else sum(filter(None, sizes)) for sizes in zip([0.0] * length, *curves, strict=True)]


def _less(whole: Sizes, part: Sizes) -> Sizes:
    return [None if a is None or b is None else a - b for a, b in zip(whole, part, strict=True)]


class NodeHistory:
    """`pods` are those that other evidence places on the node. They tell its cluster, and find unlabelled series."""

    def __init__(self, tracks: Tracks, node: str, pods: Sequence[PodKey]) -> None:
        self._tracks = tracks
        known = [track for pod in pods for track in tracks.of_pod(pod)]
        on_node = tracks.on_node(node)
        clusters = {track.labels.cluster for track in known} or {track.labels.cluster for track in on_node}
        own = [track for track in on_node if track.labels.cluster in (None, *clusters)]
        own += (track for track in known if not track.labels.node)
        own = list(dict.fromkeys(own)) if len(clusters - {None}) < 2 else []
        # An unnamed series may be a sum over restarts, which rises when a container dies.
        containers = [
            track for track in container_tracks(own) if track.labels.container_id or not track.labels.is_unnamed
        ]
        named = {(track.labels.namespace, track.labels.pod) for track in containers}
        self.runs = containers + [
            track
            for track in own
            if track.labels.cgroup is Cgroup.POD
            and track.measure
            and not track.labels.is_unnamed
            and (track.labels.namespace, track.labels.pod) not in named
        ]
        self.ends_ms = ends_ms(tracks, self.runs)
        self.units = [track for track in own if track.labels.cgroup is Cgroup.UNIT and track.measure]
        measured = [track for track in own if Metric.WORKING_SET in track.pieces]
        self.root = next((track for track in measured if track.labels.cgroup is Cgroup.NODE), None)
        self.all_pods = next((track for track in measured if track.labels.cgroup is Cgroup.ALL_PODS), None)
        self._hosts = [track for track in own if track.labels.cgroup is None]
        self.host = next((track for track in self._hosts if Metric.MEMORY_AVAILABLE in track.pieces), None)

    def has_series_of(self, pod: PodKey) -> bool:
        return any(may_be_same_pod(own, pod) for key in (pod.uid, pod.name) for own in self._pods.get(key, ()))

    @cached_property
    def _pods(self) -> dict[str | None, list[PodKey]]:
        """Return the pods that have series, by their UID and by their name."""
        found: dict[str | None, list[PodKey]] = defaultdict(list)
        for track in self.runs:
            for key in filter(None, (track.pod.uid, track.pod.name)):
                found[key].append(track.pod)
        return found

    @cached_property
    def interval_ms(self) -> float:
        return median([track.last.interval_ms for track in self.runs] or [0])

    @cached_property
    def capacity_bytes(self) -> int | None:
        sizes = (
            piece.last_value
            for metric in (Metric.MEMORY_TOTAL, Metric.MACHINE_MEMORY)
            for host in self._hosts
            for piece in host.pieces.get(metric, ())
        )
        return round(next(sizes, 0)) or None

    @cached_property
    def first_ms(self) -> int | None:
        return min((track.first_ms for track in (*self.runs, self.root) if track), default=None)

    @cached_property
    def last_ms(self) -> int:
        return max((track.last.last_ms for track in (*self.runs, self.root) if track), default=0)

    @cached_property
    def _series(self) -> list[tuple[Track, Metric]]:
        cgroups = [*self.runs, *self.units, *filter(None, (self.root, self.all_pods))]
        series = [(track, track.measure) for track in cgroups if track.measure]
        if self.host:
            series += [(self.host, Metric.MEMORY_AVAILABLE)]
            series += [(track, Metric.RSS) for track in self.runs if Metric.RSS in track.pieces and not self.root]
        return list(dict.fromkeys(series))

    @cached_property
    def _samples(self) -> pl.DataFrame:
        return self._tracks.samples((number, *series) for number, series in enumerate(self._series))

    @cached_property
    def _lives(self) -> list[tuple[float, float]]:
        """Return when each series' container ran. Other series have no bounds."""
        return [
            (track.first_ms, self.ends_ms[track] + track.last.interval_ms) if track in self.ends_ms else (-inf, inf)
            for track, _ in self._series
        ]

    def _at(self, times_ms: Sequence[int]) -> dict[tuple[Track, Metric], Sizes]:
        """Return each series' newest sample at each of the times, which ascend, unless it ran at none of them."""
        spans = ((bisect_left(times_ms, start), bisect_right(times_ms, end)) for start, end in self._lives)
        ran = {number: range(*span) for number, span in enumerate(spans) if span[0] < span[1]}
        cells = [(number, at, times_ms[at]) for number, places in ran.items() for at in places]
        grid = pl.DataFrame(cells, schema={"track": pl.Int32, "place": pl.Int32, "at": pl.Int64}, orient="row")
        rows = (
            grid.sort("at")
            .join_asof(self._samples, left_on="at", right_on="time_ms", by="track", check_sortedness=False)
            .select("track", "place", "value", pl.col("at") - pl.col("time_ms"))
        )
        sizes: dict[int, Sizes] = {number: [0] * len(times_ms) for number in ran}
        oldest_ms = {number: holds_ms(self._series[number][0], at_its_coarsest=True) for number in ran}
        for number, at, value, age_ms in rows.iter_rows():
            sizes[number][at] = value if age_ms is not None and age_ms <= oldest_ms[number] else None
        return {self._series[number]: its for number, its in sizes.items()}

    def read(self, times_ms: Sequence[int], *, has_all_pods: bool, by_rss: bool = False) -> Reading:
        """Return who held the node's memory at these times.

        Without the node's own cgroups, what lies outside pods is what they leave of its use, if all are there.
        """
        sizes, length = self._at(times_ms), len(times_ms)

        def use(track: Track) -> Sizes:
            return (sizes.get((track, Metric.RSS)) if by_rss else None) or sizes[track, track.measure or Metric.RSS]

        pods = {track: use(track) for track, _ in sizes if track in self.ends_ms}
        summed = added(pods.values(), length)
        total = use(self.root) if self.root else None
        if not total and self.host and self.capacity_bytes:
            total = _less([self.capacity_bytes] * length, sizes[self.host, Metric.MEMORY_AVAILABLE])
        in_pods = use(self.all_pods) if self.all_pods else summed if has_all_pods and self.runs else None
        unseen = _less(in_pods, summed) if in_pods and self.all_pods else None
        if total and not in_pods:
            unseen = _less(total, summed)
        outside = _less(total, in_pods) if total and in_pods else None
        return Reading(pods, total, outside, unseen, {track: use(track) for track in self.units})

    def cite(self, track: Track, time_ms: int) -> Measured | None:
        """Return a track's newest sample at a time."""
        number, (_, metric) = next((at, series) for at, series in enumerate(self._series) if series[0] is track)
        rows = self._samples.filter(pl.col("track") == number, pl.col("time_ms") <= time_ms).tail(1).rows()
        if not rows:
            return None
        _, sampled_ms, value = rows[0]
        return Measured(track.piece_at(metric, sampled_ms).series.origin, sampled_ms, round(value))

    @cached_property
    def _total(self) -> tuple[pl.Series, pl.Series]:
        """Return the times and values of the one series that measures the whole node."""
        wanted = (
            [(0, self.root, Metric.WORKING_SET)]
            if self.root
            else [(0, self.host, Metric.MEMORY_AVAILABLE)]
            if self.host
            else []
        )
        samples = self._tracks.samples(wanted)
        return samples["time_ms"], samples["value"]

    def available(self, at_ms: int, steps: Sequence[int], capacity_bytes: int | None) -> Available | None:
        """Return the least memory available at the samples that lie these many steps from a moment."""
        capacity_bytes = self.capacity_bytes or capacity_bytes
        if not (track := self.root or self.host) or not capacity_bytes:
            return None
        times, values = self._total
        sizes = []
        for time_ms in (at_ms + step * track.last.interval_ms for step in steps):
            at = bisect_right(times, time_ms) - 1
            if at < 0 or time_ms - times[at] > holds_ms(track):
                return None
            sizes.append(capacity_bytes - values[at] if self.root else values[at])
        return Available(round(min(sizes)), capacity_bytes)


def by_holder(pods: dict[Track, Sizes], holder_of: HolderOf) -> dict[Hashable, dict[Track, Sizes]]:
    held: dict[Hashable, dict[Track, Sizes]] = defaultdict(dict)
    for track, sizes in pods.items():
        held[holder_of(track.pod)][track] = sizes
    return held
