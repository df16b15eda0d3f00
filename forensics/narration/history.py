"""Sentences about what samples show."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from forensics.checks.filling import DiskForecast
from forensics.evidence.moments import iso
from forensics.history.queries import HOUR_MS, MINUTE_MS, SECOND_MS, Forecast, Measured
from parsers.patterns import regex
from reports.parts import Citation
from reports.spelling import count, qualified, size

if TYPE_CHECKING:
    from forensics.history.index import History

_GIB = 1 << 30


def minute(time_ms: int) -> str:
    time = iso(time_ms * 1000)
    return f"{time[:10]} {time[11:16]} UTC"


def roughly(length_ms: float) -> str:
    """Spell a length of time that is an estimate.

    >>> roughly(45_000), roughly(200_000), roughly(5.4 * HOUR_MS), roughly(80 * HOUR_MS)
    ('45 seconds', '3 minutes', '5 hours', '3 days')
    """
    for unit_ms, name in ((24 * HOUR_MS, "day"), (HOUR_MS, "hour"), (MINUTE_MS, "minute")):
        if length_ms >= 2 * unit_ms:
            return count(round(length_ms / unit_ms), name)
    return count(max(round(length_ms / SECOND_MS), 1), "second")


def rate(bytes_per_hour: int, length_ms: float) -> str:
    """Spell growth in a unit of time that the run lasted.

    >>> rate(1200 << 20, 5 * MINUTE_MS), rate(10 << 20, 100 * HOUR_MS)
    ('20 MiB a minute', '240 MiB a day')
    """
    if length_ms < HOUR_MS:
        return f"{size(bytes_per_hour / 60)} a minute"
    return f"{size(bytes_per_hour * 24)} a day" if length_ms > 48 * HOUR_MS else f"{size(bytes_per_hour)} an hour"


_ONLY_NAMES = regex(r"[A-Za-z_:]+(?: [a-z][\w.-]*)*")  # As a ticket has a series.


def sample_citation(sample: Measured) -> Citation:
    """Return the citation of a sample.

    A line of text is quoted as it stands. A series in JSON is given with its sample.
    """
    origin = sample.origin
    text = (
        origin.text
        if origin.line and not _ONLY_NAMES.fullmatch(origin.text)
        else f"{size(sample.value)} at {iso(sample.time_ms * 1000)[:19].replace('T', ' ')} UTC: {origin.text}"
    )
    return Citation(origin.source, origin.line, origin.pointer, text)


def forecast(namespace: str | None, workload: str, found: Sequence[Forecast]) -> str:
    first, (kind, _, name) = found[0], workload.partition("/")
    run = first.run
    watched_ms = run.last.time_ms - run.first_ms
    replicas = f" in {count(len(found), 'pod')}; {run.life.pod.name} will be first" if len(found) > 1 else ""
    measure = "RSS" if run.is_cache_excluded else "working set"
    left_ms = first.reaches_limit_ms - run.last.time_ms
    when = f"in about {roughly(left_ms)}, around {minute(first.reaches_limit_ms)}" if left_ms else "at any moment"
    return (
        f"Container {run.life.container} of {kind} {qualified(namespace, name)} is growing toward its"
        f" {size(run.limit_bytes or 0)} limit{replicas}. Its {measure} has grown"
        f" {rate(run.growth_bytes_per_hour or 0, watched_ms)} for {roughly(watched_ms)}, to {size(run.final_bytes)},"
        f" and at that rate gets there {when}."
    )


def forecast_advice(found: Forecast) -> list[str]:
    run = found.run
    bought_ms = _GIB / (run.growth_bytes_per_hour or 1) * HOUR_MS
    advice = [
        "Take a heap profile now, while it holds the memory: it is a leak, or a cache that has not reached its bound."
        f" Each extra GiB of limit buys about {roughly(bought_ms)}."
    ]
    if not run.is_cache_excluded:
        advice.append("The working set includes active page cache, which is harmless. container_memory_rss would tell.")
    return advice


def history_notes(history: History | None) -> list[str]:
    if not history:
        return []
    adopted = history.adopted
    unused = "No problem rests on the memory samples. `kube-inquest audit` checks them for growth toward a limit."
    return [
        *([unused] if history.is_unused else ()),
        *(
            f"{source} has no legend that names a pod or a killed container of the other evidence; it was not used."
            for source in sorted(adopted.unnamed_sources)
        ),
        *(
            f"{source} has times without a zone, and was not used. Give the dashboard's zone with --timezone."
            for source in sorted(adopted.zoneless_sources)
        ),
        *(
            f"{source} has times without a zone. They were taken as UTC{_offset(offset_ms)}, the one zone in which its"
            " lines fall when the containers died."
            for source, offset_ms in sorted(adopted.offsets_ms.items())
        ),
    ]


def _offset(offset_ms: int) -> str:
    hours, minutes = divmod(abs(offset_ms) // MINUTE_MS, 60)
    return f"{'-' if offset_ms < 0 else '+'}{hours:02}:{minutes:02}" if offset_ms else ""


def disk_forecast(forecast: DiskForecast) -> str:
    filling, stages = forecast.filling, (("image GC", forecast.until_gc_ms), ("eviction", forecast.until_eviction_ms))
    when = [
        f"{name} in about {roughly(ms)}" if ms else f"{name} now" for name, ms in sorted(stages, key=lambda it: it[1])
    ]
    return (
        f"The disk of {filling.node} grew by {size(filling.grown_bytes)} in"
        f" {roughly(filling.end.time_ms - filling.start.time_ms)}, to {size(filling.end.value)} of"
        f" {size(filling.capacity_bytes)}. At that rate it reaches {' and '.join(when)}, from its last sample"
        f"{' and by the default thresholds' if forecast.is_by_default else ''}."
    )
