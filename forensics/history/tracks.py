"""Series by what they measure. Pages, double scrapes and copies of one cgroup's series become one track."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import polars as pl
from msgspec import Struct

from forensics.history.queries import MINUTE_MS, SECOND_MS, PodKey
from parsers.records.samples import Cgroup, Metric, Series, in_order

# Assumed of a series too short to show its own interval: cAdvisor's slowest housekeeping.
_USUAL_INTERVAL_MS = 30 * SECOND_MS
_HOLDS_INTERVALS = 2.5


class Piece(NamedTuple):
    """One stored series, with the extent of its samples."""

    series: Series
    first_ms: int
    last_ms: int
    first_row: int
    samples: int
    interval_ms: int
    last_value: float
    last_change_ms: int
    is_resampled: bool  # A range query's steps, which repeat old samples, instead of the stored ones.


class Track(Struct, eq=False, dict=True):
    """All series of one cgroup or host. `labels` is any one of them."""

    labels: Series
    pieces: dict[Metric, list[Piece]] = {}

    @cached_property
    def pod(self) -> PodKey:
        return PodKey(self.labels.namespace, self.labels.pod, self.labels.pod_uid)

    @cached_property
    def measure(self) -> Metric | None:
        """Return the metric that stands for its use."""
        return next((metric for metric in (Metric.WORKING_SET, Metric.RSS) if metric in self.pieces), None)

    @cached_property
    def _use(self) -> list[Piece]:
        pieces = self.pieces[self.measure] if self.measure else [piece for of in self.pieces.values() for piece in of]
        stored = [piece for piece in pieces if not piece.is_resampled]
        stored_from = min((piece.first_ms for piece in stored), default=None)
        return stored + [
            piece
            for piece in pieces
            if piece.is_resampled and (stored_from is None or piece.first_ms < stored_from - piece.interval_ms)
        ]

    @cached_property
    def first_ms(self) -> int:
        return min(piece.first_ms for piece in self._use)

    @cached_property
    def last(self) -> Piece:
        return max(self._use, key=lambda piece: (not piece.is_resampled, piece.last_ms))

    def piece_at(self, metric: Metric, time_ms: int) -> Piece:
        return min(
            self.pieces[metric],
            key=lambda piece: (max(piece.first_ms - time_ms, time_ms - piece.last_ms, 0), piece.is_resampled),
        )

    def constant(self, metric: Metric, time_ms: int) -> float | None:
        """Return the value of a series that seldom changes, unless it has changed since."""
        piece = self.piece_at(metric, time_ms) if metric in self.pieces else None
        is_unchanged = piece and piece.last_change_ms <= max(time_ms, piece.first_ms)
        return piece.last_value if piece and is_unchanged else None


def holds_ms(track: Track, *, at_its_coarsest: bool = False) -> int:
    """Return how long a sample stands for its series. Past that there is a gap. Old pages may have longer steps."""
    pieces = [piece for its in track.pieces.values() for piece in its] if at_its_coarsest else [track.last]
    return max(round(_HOLDS_INTERVALS * max(piece.interval_ms for piece in pieces)), MINUTE_MS)


def may_be_same_pod(one: PodKey, other: PodKey) -> bool:
    """Return whether two sets of labels may be one pod's.

    A static pod's cgroup has a dashless UID of its own, and its mirror pod another.
    """
    if one.uid and other.uid and ("-" in one.uid) == ("-" in other.uid):
        return one.uid == other.uid
    is_same_namespace = one.namespace == other.namespace or None in (one.namespace, other.namespace)
    return one.name is not None and one.name == other.name and is_same_namespace


def _pieces(series: Sequence[Series], table: pl.DataFrame) -> list[Piece]:
    time, value = pl.col("time_ms"), pl.col("value")
    in_series = pl.col("key") == pl.col("key").shift()
    extents = (
        table.lazy()
        .with_row_index("row")
        .with_columns(changed=pl.when(~(in_series & (value == value.shift())).fill_null(False)).then(time))
        .group_by("key")
        .agg(
            first=time.min(),
            last=time.max(),
            row=pl.col("row").min(),
            samples=pl.len(),
            last_value=value.last(),
            last_change=pl.col("changed").max(),
            whole_seconds=(time % SECOND_MS).max() == 0,
        )
        .collect()
    )
    by_key = {labels.key: labels for labels in series}
    found = []
    for key, first, last, row, samples, last_value, last_change, whole_seconds in extents.sort("key").iter_rows():
        if labels := by_key.get(key):
            interval = (last - first) // (samples - 1) if last > first else _USUAL_INTERVAL_MS
            found.append(Piece(labels, first, last, row, samples, interval, last_value, last_change, whole_seconds))
    return sorted(found, key=lambda piece: (piece.series.origin.source, piece.first_ms))


class Tracks:
    def __init__(self, series: Sequence[Series], table: pl.DataFrame) -> None:
        self._table = table = in_order(table.drop_nulls("time_ms") if table["time_ms"].has_nulls() else table)
        self.pieces = _pieces(series, table)
        # By source.
        self.first_ms = {piece.series.origin.source: piece.first_ms for piece in reversed(self.pieces)}
        self.last_ms: dict[str, int] = defaultdict(int)
        tracks: dict[tuple[object, ...], Track] = {}
        for piece in self.pieces:
            labels = piece.series
            self.last_ms[labels.origin.source] = max(self.last_ms[labels.origin.source], piece.last_ms)
            if identity := self._identity(labels):
                tracks.setdefault(identity, Track(labels)).pieces.setdefault(labels.metric, []).append(piece)
        self.by_container_id: dict[str, Track] = {}
        self._by_pod: dict[str, list[Track]] = defaultdict(list)
        self._of_pod: dict[PodKey, list[Track]] = {}
        self._by_node: dict[str | None, list[Track]] = defaultdict(list)
        for track in tracks.values():
            labels = track.labels
            if labels.container_id and labels.cgroup is Cgroup.CONTAINER:
                self.by_container_id[labels.container_id] = track
            for name in filter(None, (labels.pod, labels.pod_uid)):
                self._by_pod[name].append(track)
            self._by_node[labels.node].append(track)
        self.all = list(tracks.values())

    def _identity(self, labels: Series) -> tuple[object, ...] | None:
        if labels.cgroup in (Cgroup.CONTAINER, Cgroup.POD):
            # Nothing says that two unnamed series are one measure.
            query = labels.key if labels.is_unnamed and not labels.container_id else None
            names = labels.cluster, labels.namespace, labels.pod, labels.pod_uid, labels.container
            return *names, labels.container_id, query
        if labels.cgroup or labels.metric in (Metric.MEMORY_AVAILABLE, Metric.MEMORY_TOTAL, Metric.MACHINE_MEMORY):
            return labels.cluster, labels.node or labels.instance, labels.cgroup, labels.unit
        return None

    def of_pod(self, pod: PodKey) -> list[Track]:
        """Return a pod's tracks. A bare name that pods of several namespaces or clusters bear matches none."""
        if pod not in self._of_pod:
            self._of_pod[pod] = self._matching(pod)
        return self._of_pod[pod]

    def _matching(self, pod: PodKey) -> list[Track]:
        candidates = dict.fromkeys([*self._by_pod.get(pod.uid or "", ()), *self._by_pod.get(pod.name or "", ())])
        tracks = [candidate for candidate in candidates if candidate.measure and may_be_same_pod(candidate.pod, pod)]
        clusters = {track.labels.cluster for track in tracks} - {None}
        namespaces = {track.labels.namespace for track in tracks} - {None}
        return tracks if len(clusters) < 2 and len(namespaces) < 2 else []

    def on_node(self, node: str) -> list[Track]:
        """Return the tracks of a node. A host's own name may be the node's without its domain, or the reverse."""
        short = node.partition(".")[0]
        names = [
            name
            for name in self._by_node
            if name and (name in (node, short) or (node == short and name.startswith(f"{node}.")))
        ]
        return [track for name in names for track in self._by_node[name]]

    def samples(self, wanted: Iterable[tuple[int, Track, Metric]]) -> pl.DataFrame:
        """Return `track`, `time_ms` and `value` in order of time, with `track` numbered as the caller asks.

        Stored samples displace resampled ones from their first on.
        """
        rows = []
        for number, track, metric in wanted:
            pieces = track.pieces.get(metric, ())
            stored_from = min((piece.first_ms for piece in pieces if not piece.is_resampled), default=None)
            rows += [
                (piece.first_row, piece.samples, number, stored_from if piece.is_resampled else None)
                for piece in pieces
            ]
        schema = {"row": pl.Int64, "samples": pl.Int64, "track": pl.Int32, "before": pl.Int64}
        row, time = pl.col("row"), pl.col("time_ms")
        places = pl.DataFrame(rows, schema=schema, orient="row")
        places = (
            places.select(pl.int_ranges(row, row + pl.col("samples")), "track", "before")
            .explode("row")
            .drop_nulls("row")
        )
        return (
            places.hstack(self._table.select("time_ms", "value")[places["row"]])
            .filter(pl.col("before").is_null() | (time < pl.col("before")))
            .sort("time_ms", "track", "value")
            .filter(((time != time.shift()) | (pl.col("track") != pl.col("track").shift())).fill_null(True))
            .select("track", "time_ms", "value")
        )
