"""Times and zones as people type them. Log stamps are read by `parsers.values.stamps`."""

import re
import warnings
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache

from parsers.patterns import regex
from parsers.values import stamps
from parsers.values.quantities import duration_s

_OFFSET = regex(r"(?i)(?:UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?")
_LONGEST_AGE_S = 10**9


@cache
def named_zone(name: str) -> tzinfo | None:
    """Read `Asia/Seoul`, `+09:00`, `UTC+9` or an unambiguous abbreviation, whatever this machine's own zone is."""
    if found := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(offset if found[1] == "+" else -offset) if offset < timedelta(hours=19) else None
    if name.isalpha() and (offset_s := stamps.zone_offset_s(name.upper())) is not None:
        return timezone(timedelta(seconds=offset_s))
    from zoneinfo import available_timezones

    from dateutil import tz

    # People type names in lower case, and troubleshoot records them in upper. gettz alone would also open any path.
    return next((tz.gettz(known) for known in available_timezones() if known.lower() == name.lower()), None)


def _abbreviated(name: str | None, offset_s: int | None) -> tzinfo | None:
    if offset_s is not None:
        return timezone(timedelta(seconds=offset_s))
    if name and not named_zone(name):
        raise ValueError(name)
    return named_zone(name) if name else None


def _parsed(text: str) -> datetime:
    """Raise ValueError unless the text gives one date, whichever defaults and order of day and month are tried."""
    from dateutil import parser

    is_year_first = bool(re.match(r"\d{4}", text))
    with warnings.catch_warnings(action="ignore"):
        readings = {
            parser.parse(text, default=default, dayfirst=day_first and not is_year_first, tzinfos=_abbreviated)
            for default, day_first in ((datetime(2000, 1, 1), False), (datetime(2004, 3, 2), True))  # noqa: DTZ001
        }
    if len(readings) > 1:
        raise ValueError(text)
    return readings.pop()


def typed_time(text: str, zone: str | None, now: datetime) -> datetime | None:
    """Return a time in UTC, or None where the text gives none or several. An age counts back from `now`.

    >>> now = datetime(2026, 3, 14, 12, tzinfo=UTC)
    >>> [f"{typed_time(typed, None, now):%d %H:%M}" for typed in ("2h", "Sat, 14 Mar 2026 18:26:00 +0900")]
    ['14 10:00', '14 09:26']
    >>> typed_time("03/04/2026 10:00", None, now), typed_time("Mar 14 10:00", None, now)
    (None, None)
    """
    text = text.strip()
    if (age_s := duration_s(text.removeprefix("-").removesuffix(" ago"))) is not None:
        return now - timedelta(seconds=min(age_s, _LONGEST_AGE_S))
    # dateutil knows no zone by its place, and takes UTC+3 for three hours behind.
    written, _, last_word = text.rpartition(" ")
    named = named_zone(last_word) if written and re.search(r"/[A-Za-z]|(?i:^(?:UTC|GMT)[+-])", last_word) else None
    if re.search(r"(?i)(?:UTC|GMT)[+-]", written if named else text):
        return None
    try:
        time = _parsed(written if named else text)
        return time.replace(tzinfo=time.tzinfo or named or named_zone(zone or "UTC")).astimezone(UTC)
    except ValueError, OverflowError:
        return None
