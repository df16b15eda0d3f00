"""How one source lays out its entries: where each starts and ends, what it says, and how it is cited."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import repeat
from operator import sub
from typing import NamedTuple

from msgspec import Struct

from parsers.logs import structured
from parsers.logs.envelopes import Entry, unwrap
from parsers.logs.scan import Hit, newlines_before
from parsers.logs.structured import Framing, Record
from parsers.records.common import Message, Origin
from parsers.records.messages import message_of
from parsers.wordings import wrapping
from parsers.wordings.wording import Fields


class Cut(NamedTuple):
    numbers: list[int]
    lines: list[bytes]
    stops: list[int]


class Layout(Struct, frozen=True):
    source: str
    framing: Framing | None
    pointer: str | None  # Names the lines where they are not the file's own.

    def bounds(self, data: bytes, at: int) -> tuple[int, int]:
        """Return the start and end of the line or record around a position."""
        if self.framing and (mark := data.rfind(marker := self.framing.marker, 0, at + 1)) >= 0:
            following = data.find(marker, at + 1)
            stop = data.rfind(b"\n", 0, following + 1) if following >= 0 else len(data) - 1
            return data.rfind(b"\n", 0, mark + 1) + 1, max(stop, at)
        return data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at)

    def around(self, data: bytes, ends: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Yield the bounds of each line in which some match ends, once and in order."""
        stop = -1
        for end in sorted(ends):
            if end > stop + 1:
                start, stop = self.bounds(data, end - 1)
                yield start, stop

    def split(self, data: bytes, hits: list[Hit], ends: Iterable[int]) -> tuple[list[Hit], list[Hit]]:
        """Return the hits that share a line with one of these other matches, and the rest."""
        sharing: list[Hit] = []
        rest = hits.copy()
        for start, stop in self.around(data, ends) if hits else ():
            on_line = slice(bisect_left(rest, (start,)), bisect_left(rest, (stop + 2,)))
            sharing += rest[on_line]
            del rest[on_line]
        return sharing, rest

    def cut(self, data: bytes, hits: list[Hit], lines_before: int, newlines: dict[int, int]) -> Cut:
        """Return the line of each hit. `newlines` may tell how many stand before each."""
        ends = [end for end, _ in hits]
        if not all(map(newlines.__contains__, ends)):
            newlines = dict(zip(ends, newlines_before(data, ends), strict=True))
        numbers = [lines_before + newlines[end] for end in ends]
        if self.framing and self.framing.marker != b"\n":
            bounds = [self.bounds(data, end - 1) for end in ends]
            starts, stops = [start for start, _ in bounds], [stop for _, stop in bounds]
            numbers = list(map(sub, numbers, map(data.count, repeat(b"\n"), starts, ends), strict=False))
        else:
            rfind, find = data.rfind, data.find
            starts, stops = [rfind(b"\n", 0, end) + 1 for end in ends], [find(b"\n", end) for end in ends]
        return Cut(numbers, [data[start:stop] for start, stop in zip(starts, stops, strict=True)], stops)

    def entry(self, raw: bytes, line: str, message_at: int) -> Entry | Record:
        """Return the log entry in a line, or the record where it holds something else."""
        if self.framing or "{" in line or '\\"' in line or '""' in line:
            record = (self.framing.parse(raw) if self.framing else None) or structured.json_line(raw)
            if record:
                return structured.record_entry(record) or record
            if (start := line.find('{"ts":')) >= 0:
                return structured.with_json_klog(unwrap(line, min(message_at, start)))
        return unwrap(line, message_at)

    def place(self, number: int) -> str:
        return self.pointer.format(number - 1) if self.pointer else f"line {number}"

    def origin(self, number: int, text: str) -> Origin:
        if self.pointer:
            return Origin(self.source, None, self.place(number), text[: wrapping.EXCERPT_CHARS])
        return Origin(self.source, number, None, text)

    def message(self, entry: Entry, fields: Fields, number: int, text: str) -> Message:
        fields["origin"], fields["position"] = self.origin(number, text), number
        message = message_of(fields)
        message.stamp, message.inner = message.stamp or entry.stamp, message.inner or entry.inner
        message.uptime_us, message.delta_us, message.boot = entry.uptime_us, entry.delta_us, message.boot or entry.boot
        return message
