"""Read a unit's journal through the kubelet's log query, around its traps.

The kubelet ends an answer after 30 seconds with no sign of it, hands `sinceTime` to journalctl without a zone, and in
many releases takes `untilTime` from `sinceTime` (getLoggingCmd). So the newest lines are asked for first: they show
the node's zone, and where a whole answer must end.
"""

from collections.abc import Callable, Generator, Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import IO
from urllib.parse import urlencode

from parsers.logs.envelopes import unwrap
from parsers.records.common import Stamp
from parsers.values import stamps

LOST = b"...\n"
FURTHEST_WEST = timedelta(hours=-12)

_NEWEST_LINES = 30
_MOST_LINES = 100_000  # The kubelet's own limit.
_MOST_PAGES = 20
_STAMP_BYTES = len("Mar 14 09:26:53.589793")
_ZONE_STEP = timedelta(minutes=15)
_SUMMER_TIME = timedelta(hours=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def wall(stamp: Stamp | None, near: datetime) -> datetime | None:
    """Return a wall-clock time as if it were UTC. Without a year, it is the last such time by two days after `near`."""
    if not stamp or stamp.wall_us is None:
        return None
    written = _EPOCH + timedelta(microseconds=stamp.wall_us)
    if stamp.has_year:
        return written
    for year in range(near.year + 1, near.year - 8, -1):
        is_a_date = (written.month, written.day) != (2, 29) or year % 4 == 0
        if is_a_date and written.replace(year=year) <= near + timedelta(days=2):
            return written.replace(year=year)
    return None


def newest_path(unit: str, lines: int = _NEWEST_LINES) -> str:
    return f"logs/?{urlencode({'query': unit, 'tailLines': lines})}"


def since_path(unit: str, since: datetime) -> str:
    return f"logs/?query={unit}&sinceTime={max(since, _EPOCH):%Y-%m-%dT%H:%M:%SZ}"


class UnitLog:
    def __init__(self, get: Callable[[str], IO[bytes]], unit: str, newest: bytes, now: datetime) -> None:
        self._get, self._unit, self._now = get, unit, now
        self._zone: timedelta | None = None
        self.end: datetime | None = None  # None where the node has no such unit.
        self.cut_at: datetime | None = None
        self._reached = _EPOCH
        for line in newest.decode(errors="replace").splitlines():
            entry = unwrap(line, 0)
            if logged := wall(entry.stamp, now):
                self.end = logged
                if local := wall(entry.inner, logged):  # A daemon's own stamp is in the node's zone.
                    self._zone = round((local - logged) / _ZONE_STEP) * _ZONE_STEP

    def lines(self, since: datetime) -> Iterator[bytes]:
        zone = FURTHEST_WEST if self._zone is None else self._zone
        # The first request is early enough whether the node reads it in its own zone or as UTC.
        path, self._reached = since_path(self._unit, since + min(zone, timedelta()) - _SUMMER_TIME), since
        for page in range(_MOST_PAGES):
            before = self._reached
            if (yield from self._page(path, must_overlap=page > 0)):
                return
            if self._reached == before:
                break
            path = since_path(self._unit, self._reached + zone)
        self.cut_at = self._reached
        yield LOST
        yield from self._page(newest_path(self._unit, _MOST_LINES), must_overlap=False)

    def _page(self, path: str, *, must_overlap: bool) -> Generator[bytes, None, bool]:
        """Yield the lines from the time reached, and return whether they end the log."""
        held: list[bytes] = []  # The lines of one moment. A cut may fall among them, so they wait for a later one.
        is_due = False
        with self._get(path) as answer:
            for key, lines in groupby(answer, key=lambda line: line[:_STAMP_BYTES]):
                is_stamped = len(key) == _STAMP_BYTES and key[-7:-6] == b"."
                if is_stamped and (logged := wall(stamps.stamp(key.decode(errors="replace")), self._now)):
                    if must_overlap and logged > self._reached:
                        return False
                    must_overlap = False
                    if is_due or logged >= self._reached:
                        yield from held
                        held, is_due, self._reached = [], True, logged
                if is_due:
                    held += lines
        if self.end and self._reached < self.end:
            return False
        yield from (line for line in held if line.endswith(b"\n"))
        return True
