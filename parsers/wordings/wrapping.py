"""Bridge the text as it was written and the text as it was read: wrapped lines, escapes and colours."""

from collections.abc import Callable, Sequence
from itertools import product

from parsers.patterns import regex
from parsers.wordings.wording import Fields

EXCERPT_CHARS = 700
WRAPPED_LINES = 4

Reading = tuple[Fields, str]

_REST_OF_A_NUMBER = regex(r"\d+(?:$|kB|[,)\"]| \w+=| bytes)")
COLOUR = regex(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")


def read_wrapped(read: Callable[[str], Reading | None], first: str, following: Sequence[str]) -> Reading | None:
    """Read a line together with those that may continue it.

    Mail wraps between words and terminals wrap inside them, so each break is tried both ways. The reading
    that fills most fields wins, and a line that reads whole by itself is left alone.
    """
    best = read(first)
    parts = [part.strip() for part in following[:WRAPPED_LINES]]
    split_number = bool(parts) and first[-1:].isdigit() and bool(_REST_OF_A_NUMBER.match(parts[0]))

    def score(reading: Reading | None) -> tuple[int, int]:
        if not reading:
            return -1, 0
        fields, span = reading
        long = split_number or "pods" in fields or "task_cgroup" in fields
        return sum(value is not None for value in fields.values()), len(span.replace(" ", "")) * long

    for count in range(1, len(parts) + 1):
        for breaks in product(("", " ") if not first.endswith(" ") else (" ", ""), repeat=count):
            joined = first.rstrip() + "".join(gap + part for gap, part in zip(breaks, parts, strict=False))
            if score(reading := read(joined)) > score(best):
                best = reading
    return best


def as_written(span: str, line: str) -> str:
    """Return the part of `line` that was read as `span`."""
    span = span[:EXCERPT_CHARS]
    if span in line:
        return span
    if "\x1b" in line:
        return _with_colours(span, line)
    escaped = span
    for _ in range(2):  # logrus escapes quotes, and JSON around it does so again.
        escaped = escaped.replace("\\", "\\\\").replace('"', '\\"')
        if escaped in line:
            return escaped
    # The rest was on another line, or spelled otherwise: quote as much as this line holds.
    words = span.split(" ")
    for skipped in range(min(len(words), 6)):
        rest = " ".join(words[skipped:])
        if (start := line.find(rest[:12])) >= 0:
            length = next((n for n, (a, b) in enumerate(zip(rest, line[start:], strict=False)) if a != b), len(rest))
            return line[start : start + length].strip()
    return line.strip()[:40]


def _with_colours(span: str, line: str) -> str:
    codes = {at for found in COLOUR.finditer(line) for at in range(*found.span())}
    places = [at for at in range(len(line)) if at not in codes and line[at] != "\x1b"]
    plain = "".join(line[at] for at in places)
    quoted = as_written(span, plain)
    start = plain.find(quoted)
    return line[places[start] : places[start + len(quoted) - 1] + 1] if quoted else span
