"""Kubernetes quantities and Go durations."""

import re
from fractions import Fraction
from functools import lru_cache
from math import ceil

from parsers.patterns import regex

QUANTITY = r"\d+(?:\.\d+)?(?:[KMGTPE]i|[eE]\d+|[kMGTPEm])?"
LARGEST = 2**63 - 1

_PRINTABLE_DIGITS = 3000  # In any base.
_AS_ZEROS = bytes.maketrans(b"123456789abcdefABCDEF_", b"0" * 22)
_QUANTITY = regex(r"\+?([0-9]{1,24}(?:\.[0-9]{0,24})?|\.[0-9]{1,24})(?:[eE]([+-]?[0-9]{1,2})|([KMGTPE]i|[numkMGTPE]))?")
_SCALES = {
    **{f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", 1)},
    **{letter: Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3)},
}
_BINARY, _DECIMAL = ("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), tuple("kMGTPE")
_DURATION = regex(r"([0-9]{1,12}(?:\.[0-9]{1,12})?)(ms|us|µs|ns|[ydhms])")
_SECONDS = {"y": 31_536_000, "d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


@lru_cache(maxsize=4096)
def quantity(text: str) -> int | None:
    """Return a quantity's value, rounded up as the API server does.

    >>> quantity("1953125Ki"), quantity("2G"), quantity("1e3"), quantity("2 GB")
    (2000000000, 2000000000, 1000, None)
    """
    if not (found := _QUANTITY.fullmatch(text.strip())):
        return None
    value = ceil(Fraction(found[1]) * Fraction(10) ** int(found[2] or 0) * _SCALES.get(found[3], 1))
    return value if value <= LARGEST else None


def _in_units(amount: int, base: int, units: tuple[str, ...]) -> str:
    power = next((power for power in range(len(units), 0, -1) if amount and amount % base**power == 0), 0)
    return f"{amount // base**power}{units[power - 1] if power else ''}"


def usual_spelling(amount: int) -> str:
    """Return bytes as a manifest would most likely give them.

    >>> usual_spelling(1536 << 20), usual_spelling(2 << 30), usual_spelling(256_000_000), usual_spelling(1001)
    ('1536Mi', '2Gi', '256M', '1001')
    """
    is_decimal = amount % 10**6 == 0 and amount % (1 << 20)
    return _in_units(amount, 1000, _DECIMAL) if is_decimal else _in_units(amount, 1024, _BINARY)


def canonical(text: str) -> str:
    """Return a quantity as the API server stores it: in the largest whole unit of the family that it was given in.

    >>> canonical("0.5Gi"), canonical("1000M"), canonical("268435456"), canonical("1e9")
    ('512Mi', '1G', '268435456', '1e9')
    """
    if not (found := _QUANTITY.fullmatch(text := text.strip())) or found[2]:
        return text
    value = Fraction(found[1]) * _SCALES.get(found[3], 1)
    if value.denominator > 1:
        return f"{ceil(value * 1000)}m"
    return _in_units(int(value), 1024, _BINARY) if text.endswith("i") else _in_units(int(value), 1000, _DECIMAL)


def duration_s(text: str) -> float | None:
    """Return the seconds in a Go duration or a kubectl age.

    >>> duration_s("2m13s"), duration_s("2d2h"), duration_s("soon")
    (133.0, 180000.0, None)
    """
    if text == "0":
        return 0.0
    if not text or _DURATION.sub("", text):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION.findall(text))


def integer(text: str) -> int | None:
    """Return a decimal integer that fits a frame's column."""
    try:
        value = int(text)
    except ValueError:
        return None
    return value if abs(value) <= LARGEST else None


def without_huge_numbers(yaml: str) -> str:
    """Turn each into a word. YAML would give an integer that Python refuses to print."""
    if b"0" * _PRINTABLE_DIGITS not in yaml.encode(errors="replace").translate(_AS_ZEROS):
        return yaml
    return re.sub(rf"(?<![\da-fA-F_])(?=[\da-fA-F_]{{{_PRINTABLE_DIGITS}}})", "z", yaml)
