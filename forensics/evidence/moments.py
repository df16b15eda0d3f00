"""A point in time on some clock, and what can be said of two of them."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache

from msgspec import Struct

from parsers.values.stamps import SECOND_US

UTC_CLOCK = "utc"
CLOCK_SKEW_S = 5  # Between a node and the API server.
LONGEST_GRACE_S = 3600  # From the decision to end a pod to its end.
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - with a zone, spelling a time takes twice as long.


class Moment(Struct, frozen=True, gc=False):
    """`at` counts microseconds on `clock`. Moments on different clocks are never compared."""

    clock: str
    at: int
    text: str
    error: int = 0  # How far off `at` may be.
    has_year: bool = True

    @property
    def is_utc(self) -> bool:
        return self.clock == UTC_CLOCK


def seconds_between(earlier: Moment | None, later: Moment | None) -> float | None:
    if earlier is None or later is None or earlier.clock != later.clock:
        return None
    return (later.at - earlier.at) / SECOND_US


def is_after(moment: Moment | None, other: Moment | None, by_s: float = 0) -> bool:
    """Return whether `moment` is shown to be more than `by_s` later than `other`."""
    if moment is None or other is None or moment.clock != other.clock:
        return False
    return moment.at - other.at > by_s * SECOND_US + moment.error + other.error


def are_apart(one: Moment | None, other: Moment | None, by_s: float) -> bool:
    return is_after(one, other, by_s) or is_after(other, one, by_s)


def are_within(one: Moment | None, other: Moment | None, seconds: float) -> bool:
    """Return whether two moments share a clock and may be that close."""
    return seconds_between(one, other) is not None and not are_apart(one, other, seconds)


def _usefulness(moment: Moment) -> tuple[bool, bool, bool]:
    return not moment.is_utc, not moment.clock.startswith("face"), not moment.has_year


def best(moments: Iterable[Moment | None]) -> Moment | None:
    """Return the most exact of several readings of one moment."""
    return min(
        filter(None, moments),
        key=lambda moment: (_usefulness(moment), moment.error, moment.at, moment.text),
        default=None,
    )


def ends(moments: Iterable[Moment | None]) -> tuple[Moment | None, Moment | None]:
    """Return the first and last moment on the most useful clock among them."""
    known = list(filter(None, moments))
    if not known:
        return None, None
    if known.count(known[0]) == len(known):
        return known[0], known[0]
    clock = min(known, key=lambda moment: (_usefulness(moment), moment.clock)).clock
    ordered = sorted((moment for moment in known if moment.clock == clock), key=lambda moment: (moment.at, moment.text))
    return ordered[0], ordered[-1]


@lru_cache(maxsize=1024)
def iso(at: int) -> str:
    return (_EPOCH + timedelta(0, 0, at)).isoformat("T", "microseconds") + "Z"


def utc(moment: Moment | None) -> str | None:
    return iso(moment.at) if moment and moment.is_utc else None
