"""Where deferred join lines wait: compressed in memory, or still in their file."""

from bisect import bisect_left
from compression import zstd
from itertools import accumulate
from typing import NamedTuple

import msgspec

from parsers.logs import scan
from parsers.logs.layout import Layout
from parsers.logs.repeats import Repeats
from parsers.records.deferred import Finder, Line

_CHECKED_BYTES = 256

_decode = msgspec.msgpack.Decoder(list[Line]).decode


class ChangedError(Exception):
    """A file no longer holds what was read from it."""


class Packed(NamedTuple):
    first: int
    data: bytes

    @classmethod
    def of(cls, lines: list[Line]) -> Packed:
        return cls(min(lines)[0], zstd.compress(msgspec.msgpack.encode(lines), 1))

    def lines(self, find: Finder | None) -> list[Line]:
        packed = zstd.decompress(self.data)
        if find and not find(packed):  # MessagePack leaves each line as it is.
            return []
        lines = _decode(packed)
        if not find:
            return lines
        texts = [text for _, text in lines]
        stops = list(accumulate(len(text) + 1 for text in texts))
        found = {bisect_left(stops, end - 1) for end in find(b"\n".join([b"", *texts, b""]))}
        return [lines[at] for at in sorted(found)]


def ends_of(data: bytes) -> bytes:
    return data[:_CHECKED_BYTES] + data[-_CHECKED_BYTES:]


class InFile(NamedTuple):
    """A chunk that was not even scanned for join lines. `read` are the hits on those that said something else too."""

    first: int
    layout: Layout
    path: str
    offset: int
    length: int
    ends: bytes
    read: tuple[scan.Hit, ...]

    def _data(self) -> bytes:
        try:
            with open(self.path, "rb", buffering=0) as file:
                file.seek(self.offset)
                data = file.read(self.length)
        except OSError:
            raise ChangedError from None
        if len(data) != self.length or ends_of(data) != self.ends:
            raise ChangedError
        return data

    def lines(self, find: Finder | None) -> list[Line]:
        data = self._data()
        if find and not (found := find(data)):
            return []
        joins = scan.joins_in(data, but=self.read)
        if find:
            joins = self.layout.split(data, joins, found)[0]
        new, again = Repeats().split(data, joins)
        hits = sorted([*new, *again.values()])
        return list(zip(*self.layout.cut(data, hits, self.first - 1, {})[:2], strict=True))
