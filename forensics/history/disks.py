"""What the samples show of a node's disk: how it filled, who wrote to it, and whose logs grew."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import polars as pl

from forensics.history.queries import HOUR_MS, MINUTE_MS, Filling, Measured, PodAmount, PodKey
from parsers.records.samples import Cgroup, Metric, Series

_BEFORE_MS = 24 * HOUR_MS
_LEVEL = 0.01  # Of the disk. Use within this of its lowest has not begun to rise.
_FEWEST_FOR_A_TREND, _TREND_MS = 8, 6 * HOUR_MS
_TIME, _VALUE = pl.col("time_ms"), pl.col("value")


class DiskHistory:
    def __init__(self, series: Sequence[Series], table: pl.DataFrame) -> None:
        self._on: dict[tuple[str, Metric], list[Series]] = defaultdict(list)
        for labels in series:
            self._on[(labels.node or "").partition(".")[0], labels.metric].append(labels)
        self._table = table.filter(pl.col("key").is_in([labels.key for labels in series])).sort("time_ms")
        self.nodes = sorted({labels.node for labels in series if labels.node})

    def _series(self, node: str, metric: Metric) -> list[Series]:
        return self._on.get((node.partition(".")[0], metric), [])

    def _samples(self, series: Sequence[Series], from_ms: int, to_ms: int) -> pl.DataFrame:
        """Return the samples in a span. A scrape without a time is taken to lie at its end."""
        own = self._table.filter(pl.col("key").is_in([labels.key for labels in series]))
        return own.with_columns(_TIME.fill_null(to_ms)).filter(_TIME.is_between(from_ms, to_ms))

    def _disks(self, node: str, from_ms: int, to_ms: int) -> Iterator[tuple[Series, int, pl.DataFrame]]:
        """Yield each of a node's disks with its size and its use. cAdvisor's are taken before node-exporter's."""
        for use, size in ((Metric.DISK_USED, Metric.DISK_SIZE), (Metric.FILESYSTEM_AVAILABLE, Metric.FILESYSTEM_SIZE)):
            whole = [labels for labels in self._series(node, use) if labels.cgroup in (None, Cgroup.NODE)]
            for device in dict.fromkeys(labels.device for labels in whole):
                own = [labels for labels in whole if labels.device == device]
                sizes = [labels for labels in self._series(node, size) if labels.device == device]
                capacity, used = self._samples(sizes, from_ms, to_ms)["value"], self._samples(own, from_ms, to_ms)
                if len(capacity) and capacity[-1] and used.height:
                    value = _VALUE if use is Metric.DISK_USED else capacity[-1] - _VALUE
                    yield own[0], int(capacity[-1]), used.select("time_ms", value.cast(pl.Int64).alias("value"))
            if whole:
                return

    def filling(self, node: str, at_ms: int) -> Filling | None:
        """Return how the node's fullest disk rose up to a moment."""
        disks = self._disks(node, at_ms - _BEFORE_MS, at_ms)
        if not (fullest := max(disks, key=lambda disk: disk[2]["value"][-1] / disk[1], default=None)):
            return None
        labels, capacity, used = fullest
        start = used.filter(_VALUE.le(_VALUE.min() + _LEVEL * capacity)).row(-1)
        return Filling(
            node, labels.device, capacity, Measured(labels.origin, *start), Measured(labels.origin, *used.row(-1))
        )

    def trend(self, node: str) -> Filling | None:
        """Return the last hours of a disk that rose in each quarter of them."""
        end_ms = int(self._table["time_ms"].drop_nulls().last() or 0)  # type: ignore[arg-type]
        for labels, capacity, used in self._disks(node, end_ms - _TREND_MS, end_ms):
            marks = [used.row(at * (used.height - 1) // 4) for at in range(5)]
            is_rising = all(later[1] - earlier[1] > _LEVEL * capacity / 10 for earlier, later in pairwise(marks))
            if used.height >= _FEWEST_FOR_A_TREND and is_rising and end_ms - marks[-1][0] < 15 * MINUTE_MS:
                return Filling(node, labels.device, capacity, *(Measured(labels.origin, *marks[at]) for at in (0, -1)))
        return None

    def _by_pod(self, series: Sequence[Series], from_ms: int, to_ms: int, *, is_counter: bool) -> list[PodAmount]:
        extents = (
            self._samples(series, from_ms, to_ms)
            .group_by("key")
            .agg(_TIME.min().alias("first"), _TIME.max().alias("last"), _VALUE.min().alias("least"), _VALUE.max())
        )
        by_key = {labels.key: labels for labels in series}
        runs: dict[PodKey, dict[object, list[tuple[Series, int, int, float, float]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for key, first_ms, last_ms, least, greatest in extents.sort("key").iter_rows():
            labels = by_key[key]  # The pages of one series are several.
            runs[PodKey(labels.namespace, labels.pod, labels.pod_uid)][labels.container, labels.container_id].append(
                (labels, first_ms, last_ms, least, greatest)
            )
        found = []
        for pod, own in runs.items():
            amounts = []
            for pages in own.values():
                labels, first, most = pages[0][0], min(page[1] for page in pages), max(page[4] for page in pages)
                # A counter that was there when the span began had counted something before it.
                before = min(page[3] for page in pages) if is_counter and first < from_ms + MINUTE_MS < to_ms else 0
                last = Measured(labels.origin, max(page[2] for page in pages), int(most))
                amounts.append(PodAmount(pod, labels.container, int(most - before), first, last))
            largest = max(amounts, key=lambda amount: amount.amount)
            found.append(
                PodAmount(pod, largest.container, sum(it.amount for it in amounts), largest.first_ms, largest.last)
            )
        return sorted(found, key=lambda amount: -amount.amount)

    def writers(self, node: str, device: str | None, from_ms: int, to_ms: int) -> list[PodAmount]:
        """Return what each pod wrote to a disk. Writes are counted on the whole disk, and use on its partition."""
        series = self._series(node, Metric.WRITTEN)
        series = [labels for labels in series if (device or "").startswith((device and labels.device) or "")]
        own = [labels for labels in series if labels.cgroup is Cgroup.CONTAINER]
        # A pod's own counter outlives its containers'.
        shown = {(labels.namespace, labels.pod) for labels in own}
        own += (it for it in series if it.cgroup is Cgroup.POD and it.pod and (it.namespace, it.pod) not in shown)
        return self._by_pod(own, from_ms, to_ms, is_counter=True)

    def logs(self, node: str, from_ms: int, to_ms: int) -> list[PodAmount]:
        return self._by_pod(self._series(node, Metric.LOGS), from_ms, to_ms, is_counter=False)
