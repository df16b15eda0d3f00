"""Disks that are filling, and when each will reach image GC and eviction."""

from collections.abc import Iterator
from typing import NamedTuple

from forensics.evidence.index import Evidence
from forensics.evidence.nodes import NodeId
from forensics.evidence.settings import HIGH
from forensics.history.loading import disk_history_of
from forensics.history.queries import HOUR_MS, Filling
from forensics.mechanisms.disk import DEFAULT_EVICTION_START_PERCENT

NAME = "disk-filling"
_USUAL_HIGH_PERCENT = 85
_HORIZON_MS = 7 * 24 * HOUR_MS


class DiskForecast(NamedTuple):
    """The times count from the last sample, and are 0 for a level that is reached already."""

    filling: Filling
    until_gc_ms: float
    until_eviction_ms: float
    is_by_default: bool  # The node's own thresholds are not shown.


def run(evidence: Evidence) -> Iterator[DiskForecast]:
    history = disk_history_of(evidence)
    for filling in filter(None, map(history.trend, history.nodes)) if history else ():
        settings = evidence.settings_at(node := NodeId(filling.node), None)
        start = evidence.eviction_start(node, settings, None)
        levels = (
            settings.number(HIGH) or _USUAL_HIGH_PERCENT,
            start.used_percent if start else DEFAULT_EVICTION_START_PERCENT,
        )
        ms_a_byte = (filling.end.time_ms - filling.start.time_ms) / filling.grown_bytes
        until_gc, until_eviction = (
            max(0, level / 100 * filling.capacity_bytes - filling.end.value) * ms_a_byte for level in levels
        )
        if min(until_gc, until_eviction) <= _HORIZON_MS:
            yield DiskForecast(filling, until_gc, until_eviction, start is None)
