"""Put a long log's join lines aside unparsed. `lookup` reads those that turn out to matter.

Join lines can be a quarter of a log, so this is where a long log's time goes. Nothing here decodes a line.
"""

from collections.abc import Callable
from concurrent.futures import Future
from itertools import repeat

from parsers.files.streams import Stream
from parsers.logs import scan
from parsers.logs.blocks import InFile, Packed, ends_of
from parsers.logs.layout import Cut, Layout
from parsers.logs.repeats import Repeats
from parsers.logs.scan import Hit
from parsers.logs.scheduling import threads
from parsers.records.deferred import Block, Line

_BLOCK_LINES = 2000
_LATEST_LINES = 20_000
_WAITING_BLOCKS = 4
_PROBE_EVERY = 32  # Chunks. These are searched for join lines and for repeats, whatever those before were like.
_SAMPLES_OF_A_PROBE = 4
_MANY_LINES = 100  # In a chunk. Packing fewer costs less than reading the chunk again.


class Deferrer:
    """`is_wrapped` tells whether the line that stops at a position may go on in the next."""

    def __init__(self, layout: Layout, stream: Stream, is_wrapped: Callable[[bytes, int], object]) -> None:
        self._layout, self._stream, self._is_wrapped = layout, stream, is_wrapped
        self._has_wrapped_lines = False
        self._repeats, self._is_repetitive, self._usual_lines = Repeats(), False, 0.0
        self._latest: dict[bytes | int, Line] = {}
        self._lines: list[Line] = []
        self._packed: list[Future[Packed]] = []
        self._left: list[InFile] = []
        self.samples: list[Line] = []

    def wants_joins(self, index: int) -> bool:
        """Return whether a chunk must be scanned for join lines."""
        can_leave = self._stream.path and not self._has_wrapped_lines
        return not can_leave or self._usual_lines <= _MANY_LINES or index % _PROBE_EVERY == 0

    def saw(self, lines: int) -> None:
        """Note how many lines a chunk gave to pack. A kubelet starts with a burst of them, and may then be quiet."""
        self._usual_lines = (self._usual_lines + lines) / 2

    def leave(self, data: bytes, offset: int, read: list[Hit], lines_before: int) -> bool:
        """Leave a chunk's join lines in the file. Not the last chunk's: a paste may have been appended to the log."""
        if not (path := self._stream.path) or self._has_wrapped_lines or offset + len(data) >= self._stream.taken:
            return False
        self._left.append(InFile(lines_before + 1, self._layout, path, offset, len(data), ends_of(data), tuple(read)))
        return True

    def pack(self, chunk: scan.Chunk, index: int, hits: list[Hit], lines_before: int) -> bool:
        """Defer the lines of these hits, unless one of them is wrapped."""
        data, newlines = chunk.data, chunk.newlines
        again: dict[bytes | int, Hit] = {}
        if is_a_probe := index % _PROBE_EVERY == 0:
            sampled = self._layout.cut(data, hits[:: -(-len(hits) // _SAMPLES_OF_A_PROBE)], lines_before, newlines)
            self.samples += zip(sampled.numbers, sampled.lines, strict=True)
        if self._is_repetitive or is_a_probe:  # Looking for repeats costs more than it saves in a log with few.
            total, (hits, again) = len(hits), self._repeats.split(data, hits)
            self._is_repetitive = len(hits) < total / 2
        kept = sorted([*hits, *again.values()]) if again else hits
        cut = self._layout.cut(data, kept, lines_before, newlines)
        if not self._are_whole(data, cut):
            self._repeats, self._has_wrapped_lines = Repeats(), True
            return False
        self.saw(0 if self._is_repetitive else len(hits))
        lines = list(zip(cut.numbers, cut.lines, strict=True))
        if again:
            line_of = dict(zip(kept, lines, strict=True))
            self._latest.update({key: line_of[hit] for key, hit in again.items()})
            lines = [line_of[hit] for hit in hits]
        if len(self._latest) > _LATEST_LINES:
            self._add_latest()
        self._lines += lines
        if len(self._lines) >= _BLOCK_LINES:
            self._close_block()
        return True

    def finish(self) -> list[Block]:
        self._add_latest()
        self._close_block()
        return [*(block.result() for block in self._packed), *self._left]

    def _are_whole(self, data: bytes, cut: Cut) -> bool:
        if self._layout.framing or not cut.lines:
            return True
        # Most lines are followed by one that starts as they do, but for a first letter that may be klog's level.
        unlike, start = cut.stops, cut.lines[0][1:4]
        if start.strip():
            alike = map(data.startswith, repeat(start), [stop + 2 for stop in cut.stops])
            unlike = [stop for stop, is_alike in zip(cut.stops, alike, strict=True) if not is_alike]
        return not any(self._is_wrapped(data, stop) for stop in unlike if not data.startswith(b"{", stop + 1))

    def _add_latest(self) -> None:
        self._lines += self._latest.values()
        self._latest.clear()

    def _close_block(self) -> None:
        if self._lines:
            self._packed.append(threads().submit(Packed.of, self._lines))
            self._lines = []
        if len(self._packed) > _WAITING_BLOCKS:
            self._packed[-_WAITING_BLOCKS].result()
