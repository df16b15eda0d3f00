"""Timestamps as written, in every form that logs and kubectl print."""

import re
from datetime import UTC, date, datetime
from functools import cache, lru_cache

from parsers.patterns import regex
from parsers.records.common import YEARLESS, Stamp
from parsers.values.quantities import duration_s

SECOND_US = 1_000_000
DAY_US = 86_400 * SECOND_US

# The abbreviations that glibc's locales give, by their shortest distinct start.
_MONTHS = (
    "jan jän ene gen янв sty oca tammi led січ",
    "feb fév fev фев lut şub helmi úno лют",
    "mar mär mrz mrt maa мар bře бер",
    "apr avr abr апр kwi nis huhti dub кві",
    "may mai mag mei maj мая май touko kvě тра",
    "jun juin giu июн cze haz kesä čen чер",
    "jul juil lug июл lip tem heinä čec лип",
    "aug aoû aou ago авг sie ağu elo srp сер",
    "sep set сен wrz eyl syys zář вер",
    "oct okt ott out окт paź eki loka říj жов",
    "nov ноя lis kas marras лис",
    "dec dez déc dic дек gru ara joulu pro гру",
)
# CST, IST, BST, PST and AST each name several zones, so they give no offset.
_ZONE_HOURS = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3,
    "SAST": 2, "WIB": 7, "HKT": 8, "SGT": 8, "AWST": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12,
    "NZDT": 13, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PDT": -7, "HST": -10,
}  # fmt: skip

_MONTH = r"(?:[^\W\d_]{3,9}\.?|\d{1,2} ?[月월])"
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?"
_ZONE = r"(?:Z| ?[+-]\d\d:?\d\d(?: [A-Z]{3,5}\b)?| [A-Z]{2,4}[TCKB]\b| [+-]\d\d\b)"
ISO = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}{_ZONE}?"
SYSLOG = rf"{_MONTH} +\d\d? +{_CLOCK}"

_PARTS = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?(?: (?P<half>[AP]M))?"
_FORMS = (
    regex(rf"(?P<year>\d{{4}})[-/](?P<month>\d\d)[-/](?P<day>\d\d)[T ]{_PARTS}(?P<zone>{_ZONE})?"),
    regex(rf"^(?P<month>\d\d)(?P<day>\d\d) {_PARTS}$"),
    regex(rf"(?P<day>\d\d?) (?P<month>{_MONTH}) (?P<year>\d{{4}}),? {_PARTS}(?P<zone>{_ZONE})?"),
    regex(rf"(?P<month>{_MONTH}) (?P<day>\d\d?), (?P<year>\d{{4}}) @ {_PARTS}"),
    regex(rf"(?P<month>{_MONTH}) *(?P<day>\d\d?) +{_PARTS}(?P<zone>{_ZONE})?(?: (?P<year>\d{{4}}))?"),
)


@cache
def _month(word: str) -> int | None:
    if digits := re.match(r"\d+", word):
        return int(digits[0])
    starts = [(len(s), n) for n, names in enumerate(_MONTHS, 1) for s in names.split() if word.lower().startswith(s)]
    return max(starts)[1] if starts else None


@lru_cache(maxsize=256)
def zone_offset_s(zone: str) -> int | None:
    """Return the offset that `+09:00`, `-0400` or an unambiguous abbreviation stands for."""
    if found := re.match(r" ?([+-])([01]\d):?([0-5]\d)?", zone):
        return int(f"{found[1]}1") * (int(found[2]) * 3600 + int(found[3] or 0) * 60)
    hours = _ZONE_HOURS.get(zone.strip())
    return None if hours is None else hours * 3600


@lru_cache(maxsize=4096)
def _midnight_us(year: str | None, month: str, day: str) -> int | None:
    try:
        when = date(int(year or YEARLESS), _month(month) or 0, int(day))
    except ValueError:
        return None
    # Go's zero time and the Unix epoch are both how Kubernetes writes "never".
    return (when - date(1970, 1, 1)).days * DAY_US if 1971 < when.year < 2200 else None


@lru_cache(maxsize=4096)
def stamp(text: str) -> Stamp | None:
    """Read a date and time. Return None where the text holds none.

    >>> stamp("Fri, 10 Mar 2023 11:44:21 +0900").offset_s
    32400
    >>> stamp("12月 18 20:56:44").has_year, stamp("0001-01-01T00:00:00Z")
    (False, None)
    """
    for form in _FORMS if ":" in text else ():
        if found := form.search(text, 0, 80):
            break
    else:
        return None
    part = found.groupdict()
    midnight_us = _midnight_us(part.get("year"), part["month"], part["day"])
    hour, minute, second = int(part["hour"]), int(part["minute"]), int(part["second"] or 0)
    if midnight_us is None or hour > 23 or minute > 59 or second > 60:
        return None
    if part["half"]:
        hour = hour % 12 + 12 * (part["half"] == "PM")
    fraction = (part["fraction"] or "")[:6]
    wall_us = midnight_us + (hour * 3600 + minute * 60 + second) * SECOND_US + int(fraction.ljust(6, "0"))
    return Stamp(
        found[0],
        wall_us,
        has_year=bool(part.get("year")),
        offset_s=zone_offset_s(zone) if (zone := part.get("zone")) else None,
        precision_us=10 ** (6 - len(fraction)) if part["second"] else 60 * SECOND_US,
    )


def epoch(microseconds: int) -> Stamp | None:
    """Return the stamp of a Unix time."""
    if not 10**14 < microseconds < 7 * 10**15:
        return None
    text = datetime.fromtimestamp(microseconds // SECOND_US, UTC).isoformat()[:19]
    return Stamp(f"{text}.{microseconds % SECOND_US:06}Z", microseconds, offset_s=0, precision_us=1)


def age(text: str) -> Stamp | None:
    """Read an age such as `2m13s`. kubectl rounds it down to its last unit."""
    seconds = duration_s(text)
    if seconds is None:
        return None
    unit_s = duration_s("1" + text[-1]) or 1
    return Stamp(f"{text} ago", age_s=int(seconds), precision_us=int(unit_s) * SECOND_US)
