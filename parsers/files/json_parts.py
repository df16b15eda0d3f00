"""Take one JSON document from a stream, a long one in parts, so that memory does not grow with it."""

from collections.abc import Callable, Iterator
from typing import Any

import stringzilla
from msgspec import Struct

from parsers.files import limits, streams
from parsers.files.streams import Stream
from parsers.patterns import regex

PART_BYTES = 1 << 20
_HEAD_BYTES = 65536
_CUTS_TRIED = 4
_TOKEN = regex(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
_ITEM_START = regex(rb'\s*+[{\[](?:\s*+\{)?\s*+(?:"[^"\\]*+"\s*+:)?')
_FIRST_KEY = regex(rb'\{"[^"\\]++":')
_CLOSER = {b"{": b"}", b"[": b"]"}


class Part(Struct, frozen=True):
    """A document in its own right: the whole one, with a run of its long list's items in place of them all."""

    value: Any  # None where `data` is not JSON.
    data: bytes
    pointer: str  # Of the long list.
    first: int  # The index there of this part's first item.
    is_last: bool


class _LongList(Struct, frozen=True):
    path: list[str]
    opening: bytes  # The document up to the list's first item.
    closing: bytes
    separator: bytes  # A comma, and an item as far as its first key.


def _long_list(head: bytes) -> _LongList | None:
    """Return the outermost list that is still open at the end of `head`."""
    opened: list[tuple[bytes, bytes, int]] = []
    key = b""
    for token in _TOKEN.finditer(head):
        if token[0] in _CLOSER:
            opened.append((token[0], key, token.end()))
        elif token[0] in (b"}", b"]"):
            del opened[-1:]
        else:
            key = token[0][1:-1]
    depth = next((at for at, (bracket, _, _) in enumerate(opened) if bracket == b"["), None)
    if depth is None or not (item := _ITEM_START.match(head, start := opened[depth][2])):
        return None
    path = [key.decode(errors="replace") for _, key, _ in opened[1 : depth + 1]]
    closing = b"".join(_CLOSER[bracket] for bracket, _, _ in opened[depth::-1])
    return _LongList(path, head[:start], closing, item[0])


class Document:
    def __init__(self, stream: Stream, decode: Callable[[bytes], Any]) -> None:
        self._stream, self._decode = stream, decode
        self._unread = bytearray()
        self.lines = 0  # Line breaks in the parts that were read.

    def _blocks(self) -> Iterator[bytes]:
        """Yield the stream's JSON documents as bytes.

        A document is one line, or ends at a closing bracket in the first column, or where a line starts another.
        """
        opener, last = self._stream.peek(1), b""
        closer = _CLOSER[opener]
        ends = {b"\n": 1}
        if start := _FIRST_KEY.match(self._stream.peek(256)):  # Firehose writes documents with nothing between them.
            ends[closer + start[0]] = len(start[0])
        for block in streams.through(self._stream, ends):
            last = block[-64:].rstrip()[-1:] or last
            yield block
        if last != closer:
            ends = {b"\n" + closer: 0, closer + b"\n" + opener: 1, closer + b"\r\n" + opener: 1, closer + b"\n\n": 0}
            is_indented = self._stream.peek(2)[1:] in (b" ", b"\t")
            yield from streams.through(self._stream, {b"\n" + closer: 0} if is_indented and last == opener else ends)

    def _add(self, block: bytes) -> None:
        self._unread += block
        if len(self._unread) > limits.DOCUMENT_BYTES:
            raise limits.past(f"{limits.DOCUMENT_BYTES >> 20} MiB in one JSON value that is no list")

    def text(self) -> str:
        """Return it whole, instead of its parts."""
        for block in self._blocks():
            self._add(block)
        text = self._unread.decode(errors="replace")
        self._take(len(self._unread))
        return text

    def _take(self, size: int) -> None:
        self.lines += stringzilla.count(self._unread, b"\n", 0, size)
        del self._unread[:size]

    def _run(self, long: _LongList, start: int) -> tuple[int, bytes, Any] | None:
        """Decode the whole items that are at hand. A cut anywhere but between two of them cannot be JSON."""
        unread, end = self._unread, len(self._unread)
        for _ in range(_CUTS_TRIED):
            while (end := unread.rfind(long.separator, start, end)) > start:
                if (comma := unread.rfind(b",", max(start, end - 2), end)) > start:
                    break
            else:
                return None
            data = b"".join((long.opening, unread[start:comma], long.closing))
            if (value := self._decode(data)) is not None:
                return comma + 1, data, value
        return None

    def parts(self) -> Iterator[Part]:
        long, first, start, wanted, pointer = None, 0, 0, 2 * PART_BYTES, ""
        for block in self._blocks():
            self._add(block)
            if len(self._unread) < wanted:
                continue
            if not long and (long := _long_list(bytes(self._unread[:_HEAD_BYTES]))):
                start, pointer = len(long.opening), "".join(f"/{key}" for key in long.path)
            if not long or not (run := self._run(long, start)):
                wanted = 2 * len(self._unread)
                continue
            size, data, items = run
            yield Part(items, data, pointer, first, is_last=False)
            for key in long.path:
                items = items.get(key) or {} if isinstance(items, dict) else {}
            self._take(size)
            first, start, wanted = first + len(items), 0, PART_BYTES
        data = b"".join((long.opening if long and not start else b"", self._unread))
        yield Part(self._decode(data), data, pointer, first, is_last=True)
        self._take(len(self._unread))

    def give_back(self) -> None:
        """Return the current part, and all after it, to the stream."""
        self._stream.push_back(bytes(self._unread))
