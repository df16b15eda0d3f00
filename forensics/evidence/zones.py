"""A clock's offset from UTC at a wall-clock time. In the hour that daylight saving repeats, there are two."""

from bisect import bisect, insort
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import pairwise

from forensics.evidence.typed_times import named_zone
from parsers.records.common import Message
from parsers.values.stamps import SECOND_US

QUARTER_US = 900 * SECOND_US
HOUR_US = 4 * QUARTER_US
_OUT_OF_ORDER_US = 60 * SECOND_US  # Writers that share a log are never this far out of step.
_REPEATED_QUARTERS = 4

Offsets = tuple[int, ...]  # In microseconds: none, one, or the earlier and the later reading's.


def offsets_in(zone_name: str, wall: datetime) -> Offsets:
    zone = named_zone(zone_name)
    found = (zone.utcoffset(wall.replace(fold=fold)) for fold in (0, 1)) if zone else ()
    return tuple(sorted({offset // timedelta(microseconds=1) for offset in found if offset is not None}, reverse=True))


class Proofs:
    """The offsets that lines with two stamps prove of one clock."""

    def __init__(self) -> None:
        self._offset_in: dict[int, int] = {}  # By quarter-hour of UTC, in which no offset changes.
        self._quarters_of: dict[int, list[int]] = defaultdict(list)

    def add(self, utc_us: int, offset_us: int) -> None:
        if (quarter := utc_us // QUARTER_US) not in self._offset_in:
            self._offset_in[quarter] = offset_us
            insort(self._quarters_of[offset_us], quarter)

    def changes_from(self, offset_us: int) -> bool:
        return len(self._quarters_of) > 1 and offset_us in self._quarters_of

    def _distance(self, wall_us: int, offset_us: int) -> int:
        """Return how many quarter-hours lie between this reading of a wall clock and the nearest proof of it."""
        quarter, proved = (wall_us - offset_us) // QUARTER_US, self._quarters_of[offset_us]
        at = bisect(proved, quarter)
        return min(abs(other - quarter) for other in proved[max(0, at - 1) : at + 1])

    def at(self, wall_us: int) -> Offsets:
        if len(self._quarters_of) < 2:
            return tuple(self._quarters_of)
        nearest, other, *_ = sorted(self._quarters_of, key=lambda offset: (self._distance(wall_us, offset), offset))
        is_refuted = self._offset_in.get((wall_us - other) // QUARTER_US, other) != other
        is_repeated = abs(nearest - other) <= HOUR_US and self._distance(wall_us, other) < _REPEATED_QUARTERS
        return (max(nearest, other), min(nearest, other)) if is_repeated and not is_refuted else (nearest,)


class RepeatedHours:
    """Tells the two passes through an hour apart, by the place where a log's stamps step back."""

    def __init__(self, messages: list[Message]) -> None:
        self._messages = messages
        self._steps: dict[tuple[str, str | None], list[tuple[int, int]]] | None = None

    def _steps_back(self) -> dict[tuple[str, str | None], list[tuple[int, int]]]:
        """Return each log's steps back, as the wall-clock time and the position after the step."""
        logs: dict[tuple[str, str | None], list[tuple[int, int]]] = defaultdict(list)
        for message in self._messages:
            if (stamp := message.stamp or message.inner) and stamp.wall_us and stamp.offset_s is None:
                logs[message.origin.source, message.node].append((message.position, stamp.wall_us))
        return {
            log: [
                (wall, position)
                for (_, before), (position, wall) in pairwise(sorted(lines))
                if _OUT_OF_ORDER_US < before - wall <= HOUR_US
            ]
            for log, lines in logs.items()
        }

    def is_second_pass(self, message: Message) -> bool | None:
        """Return None where the log steps back near this line not exactly once."""
        if self._steps is None:
            self._steps = self._steps_back()
        stamp = message.stamp or message.inner
        wall = (stamp and stamp.wall_us) or 0
        steps = self._steps.get((message.origin.source, message.node), ())
        near = [position for after, position in steps if abs(after - wall) <= HOUR_US]
        return message.position >= near[0] if len(near) == 1 else None
