"""Gather one source's series and samples, whatever form they were saved in."""

from hashlib import blake2b

import polars as pl

from parsers.metrics.labels import Labels, series_of
from parsers.records.common import Origin
from parsers.records.samples import Samples, Series, joined

# cAdvisor counts memory in whole pages, which tells it from CPU time, traffic and ratios.
_PAGE_BYTES = 4096
_LEAST_WORKING_SET_BYTES = 1 << 20
_LARGEST = 1 << 56
_TIMES_MS = 10**11, 7 * 10**12  # From 1973 to 2191.


class Collector:
    def __init__(self, source: str) -> None:
        self.source = source
        self.seen = 0
        self.series: dict[int, Series] = {}
        self.in_bytes: set[int] = set()  # Unnamed series whose values were written with a unit of size.
        self.remarks: list[str] = []
        self._tables: list[pl.DataFrame] = []

    def key_of(self, written: bytes) -> int:
        """Return a key that no other series of any source has, without knowing the others."""
        digest = blake2b(self.source.encode(errors="replace") + written, digest_size=8).digest()
        return int.from_bytes(digest) >> 1

    def admit(self, written: bytes, labels: Labels, origin: Origin) -> Series | None:
        """Return the record of a series, or None where the analysis has no use for it."""
        self.seen += 1
        series = series_of(labels, origin, self.key_of(written))
        return self.series.setdefault(series.key, series) if series else None

    def add(self, table: pl.DataFrame) -> None:
        """Keep samples. NaN marks a stale series, and no size, count or time that is read is negative or vast."""
        is_sane = pl.col("value").is_between(0, _LARGEST) & pl.col("time_ms").is_between(*_TIMES_MS).fill_null(True)
        self._tables.append(table.select("key", "time_ms", "value").filter(is_sane))

    def _not_memory(self, table: pl.DataFrame) -> set[int]:
        unnamed = {key for key, series in self.series.items() if series.is_unnamed} - self.in_bytes
        if not unnamed:
            return set()
        value = pl.col("value")
        in_pages = (
            table.filter(pl.col("key").is_in(unnamed))
            .group_by("key")
            .agg(((value % _PAGE_BYTES == 0).all() & (value.max() >= _LEAST_WORKING_SET_BYTES)).alias("fits"))
        )
        return unnamed - set(in_pages.filter("fits")["key"])

    def finish(self) -> tuple[list[Series], Samples]:
        table = joined(self._tables)
        if dropped := self._not_memory(table):
            table = table.filter(~pl.col("key").is_in(dropped))
            self.remarks.append(
                f"has {len(dropped):,} series without a metric name whose values are not memory in bytes;"
                " they were not used"
            )
        kept = [series for key, series in self.series.items() if key not in dropped] if table.height else []
        if any(series.is_unnamed for series in kept):
            self.remarks.append("does not name its metric, and was taken for container_memory_working_set_bytes")
        return kept, Samples(table)
