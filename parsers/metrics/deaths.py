"""The OOM kills that one container's kube-state-metrics series show."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from parsers.metrics.intervals import Interval, interval_at
from parsers.records.common import Origin
from parsers.records.samples import Metric

OOM_KILLED = "OOMKilled"
# The kubelet reports a container's end within a few seconds, and restarts it within five minutes.
STATUS_LAG_MS = 10_000
_LONGEST_BACK_OFF_MS = 300_000


class Death(NamedTuple):
    origin: Origin
    run: int | None  # How often the container had restarted before this run.
    earliest_ms: int | None
    latest_ms: int | None
    exit_code: int | None
    restart_count: int | None
    is_restarted: bool


class ContainerStates:
    def __init__(self, intervals: Mapping[Metric, list[Interval]]) -> None:
        self._intervals = intervals
        self._restarts = self._of(Metric.RESTARTS)
        self.ids = {
            run: interval.series.container_id
            for run, interval in self._by_run(Metric.CONTAINER_INFO)
            if interval.series.container_id
        }
        self._started = dict(self._by_run(Metric.CONTAINER_STARTED))

    def _of(self, metric: Metric) -> list[Interval]:
        return self._intervals.get(metric, [])

    def _value(self, metric: Metric, time_ms: int) -> int | None:
        return interval.value if (interval := interval_at(self._of(metric), time_ms)) else None

    def _by_run(self, metric: Metric) -> Iterator[tuple[int, Interval]]:
        """Yield each run's number with its interval.

        A status counts the restarts before the run whose ID and start it gives.
        """
        for interval in self._of(metric):
            if (run := self._value(Metric.RESTARTS, interval.first_ms)) is not None:
                yield run, interval

    def started_s(self, run: int | None) -> int | None:
        return self._started[run].value if run in self._started else None

    def _run_in_last_state(self, shown: Interval) -> int | None:
        """Return the number of the run that the last state describes.

        The last state is of the run that the status counts while the container waits, and else of the one before.
        """
        first, last = (self._value(Metric.RESTARTS, time) for time in (shown.first_ms, shown.last_ms))
        if first is None or first != last or first == 0:
            return first
        if (started_s := self._value(Metric.CONTAINER_STARTED, shown.last_ms)) is not None:
            return first - 1 if started_s >= shown.value and started_s != self.started_s(first - 1) else first
        return first if self._started else None

    def _dated(self, reasons: list[Interval]) -> Iterator[Death]:
        """Yield the deaths that have a time of their own. Each distinct `finishedAt` is one death."""
        seen = set()
        for shown in self._of(Metric.LAST_ENDED):
            if shown.value not in seen and (reason := interval_at(reasons, shown.first_ms)):
                seen.add(shown.value)
                yield Death(
                    reason.series.origin,
                    self._run_in_last_state(shown),
                    shown.value * 1000,
                    shown.value * 1000,
                    self._value(Metric.LAST_EXIT_CODE, shown.first_ms),
                    self._value(Metric.RESTARTS, shown.last_ms),
                    is_restarted=True,
                )

    def _counted(self, reasons: list[Interval]) -> Iterator[Death]:
        """Yield the deaths that only a restart count shows.

        Before kube-state-metrics 2.12, a death shows only as a restart after which the last reason is OOMKilled.
        """
        counted = set()
        for before, after in pairwise(self._restarts):
            if after.value > before.value and (reason := interval_at(reasons, after.first_ms)):
                counted.add(reason.first_ms)
                run = after.value - 1
                earliest_ms, latest_ms = before.last_ms - _LONGEST_BACK_OFF_MS, after.first_ms
                if (running := self._started.get(run)) and not interval_at(
                    self._of(Metric.ENDED_REASON), running.last_ms
                ):
                    earliest_ms, latest_ms = running.last_ms, min(running.last_ms + running.interval_ms, latest_ms)
                elif run == 0:  # The first restart is not delayed.
                    earliest_ms = before.last_ms
                exit_code = self._value(Metric.LAST_EXIT_CODE, after.first_ms)
                yield Death(
                    reason.series.origin, run, earliest_ms - STATUS_LAG_MS, latest_ms, exit_code, after.value, True
                )
        for reason in reasons:
            if reason.first_ms not in counted:
                exit_code, count = (
                    self._value(metric, reason.first_ms) for metric in (Metric.LAST_EXIT_CODE, Metric.RESTARTS)
                )
                yield Death(reason.series.origin, None, None, None, exit_code, count, is_restarted=True)

    def _while_ended(self, shown: Interval) -> Death:
        """Return a death that shows in the current state, where a container that is never restarted keeps it."""
        run = self._value(Metric.RESTARTS, shown.first_ms)
        was_watched = interval_at(self._restarts or self._of(Metric.LIMIT), shown.first_ms - shown.interval_ms)
        earliest_ms = shown.first_ms - shown.interval_ms - STATUS_LAG_MS if was_watched and shown.first_ms else None
        return Death(shown.series.origin, run, earliest_ms, shown.first_ms if earliest_ms else None, None, run, False)

    def deaths(self) -> list[Death]:
        def oom_killed(metric: Metric) -> list[Interval]:
            return [interval for interval in self._of(metric) if interval.series.state == OOM_KILLED]

        reasons = oom_killed(Metric.LAST_REASON)
        found = list(self._dated(reasons) if self._of(Metric.LAST_ENDED) else self._counted(reasons))
        by_run = {death.run: at for at, death in enumerate(found)}
        unnumbered = [at for at, death in enumerate(found) if death.run is None]
        for shown in oom_killed(Metric.ENDED_REASON):
            own = self._while_ended(shown)
            others = range(len(found)) if own.run is None else [by_run[own.run]] if own.run in by_run else unnumbered
            same = (at for at in others if found[at].is_restarted and _may_be_same(own, found[at]))
            if (at := next(same, None)) is None:
                found.append(own)
            elif own.earliest_ms and (found[at].earliest_ms or 0) != found[at].latest_ms:
                found[at] = found[at]._replace(earliest_ms=own.earliest_ms, latest_ms=own.latest_ms)
        return found


def _may_be_same(ended: Death, other: Death) -> bool:
    if ended.run is not None and other.run is not None:
        return ended.run == other.run
    if None in (ended.earliest_ms, other.earliest_ms):
        return True
    return (ended.earliest_ms or 0) <= (other.latest_ms or 0) and (other.earliest_ms or 0) <= (ended.latest_ms or 0)
