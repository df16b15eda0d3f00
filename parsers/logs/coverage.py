"""Note each component's first and last lines, for the span that a log covers."""

from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

import stringzilla

from parsers.logs.envelopes import Entry, speaker
from parsers.logs.layout import Layout
from parsers.logs.repeats import Ends
from parsers.patterns import regex
from parsers.records.common import Channel, Kind, Message
from parsers.records.node_logs import Edge, Program

_SIGNS = (b".go:", b"level=", b"kernel", b"\n")
_TRIES = 25
# A journal's record takes the room of several lines, so a chunk of them spans that much less time.
_LINE_BYTES, _BULKIEST = 400, 3
_READ_BYTES = 65536
# What people grep for. A line without any of it shows that the log was not filtered.
_RELATED = regex(r"(?i)image|evict|oom|kill|garbage|disk|pressure|memory|reclaim|err|fail|warn")
_FEWEST_LINES, _FEWEST_GO_FILES = 4, 3
_TRIGRAM = regex(r"(?=([a-z0-9]{3}))")


def _is_unfiltered(entries: list[Entry]) -> bool:
    """Tell a log from what `grep` left of one, whose lines all share some letters, or come from few source files."""
    files = {entry.go_file for entry in entries}
    if len(entries) < _FEWEST_LINES or (None not in files and len(files) < _FEWEST_GO_FILES):
        return False
    texts = sorted((f"{entry.go_file or ''} {entry.text}".lower() for entry in entries), key=len)
    texts = [text for text in texts if " message dropped]" not in text] or ["."]  # As `collect` leaves them.
    return len(texts) < len(entries) or not any(
        all(letters in text for text in texts) for letters in _TRIGRAM.findall(texts[0][:1000])
    )


class CoverageTracker:
    """Adds the envelopes that it meets to `formats`."""

    def __init__(self, layout: Layout, formats: dict[str, None]) -> None:
        self._layout, self._formats = layout, formats
        self.starts_midway = False
        self._edges = Ends()
        self._marks: list[Message] = []
        self._unmarked = 0  # Chunks to pass over before the next mark.
        self._last: list[tuple[bytes, int]] = []
        self._sampled: dict[Channel | None, list[Entry]] = defaultdict(list)

    def feed(self, data: bytes, lines_before: int) -> None:
        if not self._last and not self.starts_midway:
            self._sample(data, lines_before, from_end=False)
        elif self._unmarked:
            self._unmarked -= 1
        else:
            self._mark(data, lines_before)
        self._last = [*self._last[-1:], (data, lines_before)]

    def _mark(self, data: bytes, lines_before: int) -> None:
        """Keep a chunk's first pair of stamps. Its other lines may never be read, and these tell the zone there."""
        if (at := data.find(b".go:", 0, _READ_BYTES)) < 0 and (at := data.find(b"level=", 0, _READ_BYTES)) < 0:
            return
        start, stop = self._layout.bounds(data, at)
        if edge := self._edge(data[start:stop], lines_before + stringzilla.count(data, b"\n", 0, start)):
            edge.relevance = None
            self._marks.append(edge)
            is_a_record = self._layout.framing or data.startswith(b"{", start)
            self._unmarked = min(_BULKIEST, (stop - start) // _LINE_BYTES) if is_a_record else 0

    def go_on_with(self, later: CoverageTracker) -> None:
        """Take over what the tracker of the source's next part saw."""
        self._marks, self._last = self._marks + later._marks, later._last

    def finish(self) -> list[Message]:
        for data, lines_before in self._last:
            self._sample(data, lines_before, from_end=True)
        whole = {channel for channel, entries in self._sampled.items() if _is_unfiltered(entries)}
        for edge in self._edges:
            if isinstance(edge, Edge) and edge.channel not in whole:
                edge.relevance = None
        self._last.clear()  # The collector is off, and readers refer to one another.
        return [*self._edges, *self._marks]

    def _edge(self, raw: bytes, number: int) -> Edge | None:
        entry = self._layout.entry(raw, raw.decode(errors="replace"), 100)
        if not isinstance(entry, Entry) or entry.format in (None, "stamped"):
            return None
        channel = speaker(entry.program, entry.go_file, entry.format)
        if channel not in (Channel.KUBELET, Channel.RUNTIME, Channel.KERNEL):
            return None
        self._formats[entry.format or ""] = None
        fields = {"kind": Kind.ROUTINE, "channel": channel, "node": entry.host}
        fields["relevance"] = None if _RELATED.search(f"{entry.go_file} {entry.text}") else "unrelated"
        fields["program"] = next((name for name in get_args(Program) if name in (entry.program or "")), None)
        edge = self._layout.message(entry, fields, number, "")
        return edge if isinstance(edge, Edge) else None

    def _note(self, raw: bytes) -> None:
        if isinstance(entry := self._layout.entry(raw, raw.decode(errors="replace"), 100), Entry):
            self._sampled[speaker(entry.program, entry.go_file, entry.format)].append(entry)

    def _sample(self, data: bytes, lines_before: int, *, from_end: bool) -> None:
        for sign in _SIGNS:
            for start, stop in self._lines_with(data, sign, from_end=from_end):
                self._note(data[start : min(stop, start + _READ_BYTES)])
        edges: dict[int, Edge | None] = {}  # By the start of its line, which may hold several signs.
        for sign in _SIGNS:
            for start, stop in self._lines_with(data, sign, from_end=from_end):
                if start not in edges:
                    edges[start] = edge = self._edge(data[start : min(stop, start + _READ_BYTES)], 0)
                    if edge:
                        edge.position = lines_before + stringzilla.count(data, b"\n", 0, start)
                        edge.origin = self._layout.origin(edge.position, "")
                        self._edges.add((edge.node, edge.channel, edge.relevance), edge)
                if (edge := edges[start]) and edge.relevance:
                    break

    def _lines_with(self, data: bytes, sign: bytes, *, from_end: bool) -> Iterator[tuple[int, int]]:
        at = len(data) - 1 if from_end else 0
        for _ in range(_TRIES):
            at = stringzilla.rfind(data, sign, 0, at) if from_end else stringzilla.find(data, sign, at)
            if not 0 <= at < len(data) - 1:
                return
            start, stop = self._layout.bounds(data, at + 1)
            yield start, stop
            at = start - 1 if from_end else max(stop, at + 1)
            if at <= 0:
                return
