"""Turn the lines that a scan found into messages."""

import re
from bisect import bisect
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

import stringzilla

from parsers.files import streams
from parsers.files.streams import Stream
from parsers.logs import scan
from parsers.logs.coverage import CoverageTracker
from parsers.logs.envelopes import Entry, is_log_line, plain_quotes, speaker, uncut, unglued, unwrap
from parsers.logs.layout import Layout
from parsers.logs.repeats import Ends, Familiar
from parsers.logs.scan import NEEDLES, Chunk, Hit
from parsers.logs.structured import Framing, Record
from parsers.patterns import regex
from parsers.records.common import Channel, Kind, Message
from parsers.records.deferred import DeferredLog, Line
from parsers.records.kernel import OomFigures
from parsers.wordings import kernel, wrapping
from parsers.wordings.wording import Fields, Wording

if TYPE_CHECKING:
    from parsers.logs.deferring import Deferrer

_STATISTICS_LINES = 40
_CONTINUES = regex(r"(?!\s*(?:$|[$#%>`❯➜]|--|\.\.\.|\[|=+>|\w+@|[A-Z][\w ]+:\s\s))")
_MARKS = frozenset({Kind.ELISION, Kind.SEPARATOR, Kind.OOM_FIGURES})
_MINUTE = regex(rb"\n\[([^\W\d]{3} ?\d\d? \d\d:\d\d)\]")


class LogReader:
    """Reads one source's chunks in order. Records that hold no log entry go to `other_record`."""

    def __init__(
        self,
        source: str,
        other_record: Callable[[Record, str], object],
        framing: Framing | None = None,
        pointer: str | None = None,
    ) -> None:
        self.other_record, self.framing, self.pointer = other_record, framing, pointer
        self.messages: list[Message] = []
        self.record_lines: set[int] = set()
        self._bare_lines: set[int] = set()
        self.formats: dict[str, None] = {}
        self.drift: tuple[int, str] | None = None
        self.drift_count = self.quoted_count = self.lines = 0
        self.holds_documents = False
        self._layout = Layout(source, framing, pointer)
        self.coverage, self._familiar, self._routine = CoverageTracker(self._layout, self.formats), Familiar(), Ends()
        self._deferred_logs: list[DeferredLog] = []
        self._deferrer: Deferrer | None = None
        self._stream: Stream | None = None
        self._chunks = self._offset = 0
        self.may_be_in_a_report = False
        self._section_edges: list[int] = []

    def chunks(self, stream: Stream, deferred_logs: list[DeferredLog]) -> Generator[Chunk]:
        """Scan a stream, each of whose chunks must then be fed. A long log's join lines are deferred."""
        self._deferred_logs, self._stream, self._offset = deferred_logs, stream, stream.offset - 1
        pieces = streams.pieces(stream, self.framing.marker if self.framing else None)
        if len(first := list(islice(pieces, 2))) < 2:
            yield from (scan.scanned(piece, is_alone=True) for piece in first)
            return
        from parsers.logs import scheduling

        with closing(scheduling.read_ahead(chain(first, pieces))) as arriving:
            for piece in arriving:
                yield scan.scanned(piece, with_joins=not self._deferrer or self._deferrer.wants_joins(self._chunks))

    def feed(self, chunk: Chunk) -> None:
        data, first = chunk.data, len(self.messages)
        hits = self._familiar.others(data, chunk.hits)
        opens_report = any(NEEDLES[index].opens_report for _, index in hits)
        if opens_report or self.may_be_in_a_report:
            hits = sorted(hits + scan.report_bodies(chunk))
        self.may_be_in_a_report, self.holds_documents = opens_report, False
        self.record_lines.clear()
        self.coverage.feed(data, self.lines)
        self._read_or_defer(chunk, hits)
        if chunk.coloured and not self.framing:
            written = chunk.coloured.split(b"\n")
            for message in (*self.messages[first:], *self._routine):
                if (index := message.position - self.lines) > 0:
                    text = wrapping.as_written(message.origin.text, written[index].decode(errors="replace"))
                    message.origin = self._layout.origin(message.position, text)
        self.lines += chunk.lines
        self._chunks, self._offset = self._chunks + 1, self._offset + len(chunk.coloured or data) - 1

    def finish(self) -> list[Message]:
        if self._deferrer and (blocks := self._deferrer.finish()):
            read = partial(_read_deferred, self._layout, self._section_edges)
            self._deferred_logs.append(DeferredLog(self._layout.source, blocks, self._deferrer.samples, read))
        self._deferrer = self._stream = None
        return sorted([*self.messages, *self._routine], key=lambda message: message.position)

    def _read_or_defer(self, chunk: Chunk, hits: list[Hit]) -> None:
        """Read the hits, with any join that shares a line with one. The other joins wait, if this is a plain log."""
        data, layout = chunk.data, self._layout
        ends = chain((end for end, _ in hits), chunk.mentions)
        if chunk.joins is None:
            lines = layout.around(data, ends)
            now, later = [hit for start, stop in lines for hit in scan.joins_in(data[start:stop], start)], None
        else:
            now, later = layout.split(data, chunk.joins, ends)
        self._read_hits(data, sorted(hits + now))
        if later == []:
            if self._deferrer:
                self._deferrer.saw(0)
            return
        deferrer = None if chunk.coloured or self.holds_documents or not self.formats else self._deferrer_if_any()
        if later is None:
            if deferrer and deferrer.leave(data, self._offset, now, self.lines):
                return
            later = scan.joins_in(data, but=set(now))
        if later and not (deferrer and deferrer.pack(chunk, self._chunks, later, self.lines)):
            self._read_hits(data, later)

    def _deferrer_if_any(self) -> Deferrer | None:
        if self._stream and not self._deferrer:
            from parsers.logs.deferring import Deferrer

            self._deferrer = Deferrer(self._layout, self._stream, self._following)
        return self._deferrer

    def _read_hits(self, data: bytes, hits: list[Hit]) -> None:
        number, counted, at, total = self.lines, 0, 0, len(hits)
        while at < total:
            end, index = hits[at]
            start, stop = self._layout.bounds(data, end - 1)
            needle = NEEDLES[index]
            while (at := at + 1) < total and hits[at][0] <= stop + 1:
                needle = scan.joined(needle, NEEDLES[hits[at][1]])
            is_only_a_sign = not needle.wordings and not needle.is_watched
            if is_only_a_sign and self.holds_documents and not self.framing and data.find(b"{", start, stop) < 0:
                continue  # It can only say again that the chunk holds documents.
            number += stringzilla.count(data, b"\n", counted, start)
            counted = start
            self._read(data, start, stop, number, end - NEEDLES[index].length - start, needle)

    def is_applications(self, number: int) -> bool:
        """Return whether a line lies in a section that holds a container's own log."""
        return bisect(self._section_edges, number) % 2 == 1

    def disown(self, lines: set[int]) -> None:
        """Forget what was read from lines without an envelope that proved to be part of kubectl's output."""
        lines = (lines & self._bare_lines) - kubelets_lines(self.messages)
        self.messages = [message for message in self.messages if message.position not in lines]
        if not any(message.kind not in _MARKS for message in self.messages):
            self.formats.pop("bare log lines", None)

    def _read(self, data: bytes, start: int, stop: int, number: int, message_at: int, needle: scan.Needle) -> None:
        """Read one line or record."""
        raw = data[start:stop]
        line = raw.decode("utf-8", "replace").rstrip("\r")
        entry = self._layout.entry(raw, line, message_at)
        if not isinstance(entry, Entry):
            if self.other_record(entry, self._layout.place(number)) or self.pointer or len(raw) > 65536:
                self.record_lines.add(number)
            else:
                self.holds_documents = True
            return
        is_log = entry.format not in (None, "stamped") and bool(
            entry.program or not needle.is_document_sign or entry.format == "klog JSON" or is_log_line(line)
        )
        if not is_log and (needle.is_watched or needle.is_document_sign):
            self.holds_documents |= needle.is_document_sign
            self._bare_lines.add(number)
        elif needle.is_document_sign:
            self._familiar.learn(raw, line.removesuffix(entry.text) if line.endswith(entry.text) else "")
        if needle.wordings or needle.is_watched:
            is_single = (
                not needle.may_wrap
                or entry.format == "log export"
                or self.framing
                or (data[stop + 1 : stop + 4] == raw[:3] and raw[1:2] not in b" \t>")  # The next has a stamp too.
            )
            if entry.delta_us is not None and (minutes := _MINUTE.findall(data, max(0, start - 65536), start)):
                entry.stamp = unwrap(f"[{minutes[-1].decode()}] ").stamp
            self._read_entry(entry, [] if is_single else self._following(data, stop), needle, number, line)

    def _read_entry(self, entry: Entry, following: list[str], needle: scan.Needle, number: int, line: str) -> None:
        understood = False
        for part in (parts := unglued(entry)):
            text = plain_quotes(part.text)
            texts = text.replace("#012", "\n").split("\n") if "#012" in text or "\n" in text else (text,)
            candidates = needle.wordings if len(texts) == len(parts) == 1 else (*needle.wordings, *kernel.BODY)
            for text in texts:
                understood |= self._match(part, text, following if part is parts[-1] else [], candidates, number, line)
        if not understood and needle.is_watched and speaker(entry.program, entry.go_file, entry.format):
            self.drift_count += 1
            if not self.drift:
                self.drift = number, re.split(r'"? \w+=|: \S*[\d/]', entry.text, maxsplit=1)[0][:100]

    @staticmethod
    def _following(data: bytes, stop: int) -> list[str]:
        """Return the lines that may be the rest of a wrapped one."""
        following = []
        for raw in data[stop + 1 : stop + 2000].split(b"\n")[:-1][: wrapping.WRAPPED_LINES]:
            line = raw.decode(errors="replace").rstrip("\r").removeprefix("> ")
            if not _CONTINUES.match(line) or line.startswith("{") or unwrap(line, 12).format:
                break
            following.append(line)
        return following

    def _match(
        self, entry: Entry, text: str, following: list[str], wordings: tuple[Wording, ...], number: int, line: str
    ) -> bool:
        whole = text if following else uncut(text)
        for wording in wordings:
            if following and wording.may_wrap:
                reading = wrapping.read_wrapped(lambda joined, w=wording: w.read(uncut(joined)), text, following)  # type: ignore[misc]
            else:
                reading = wording.read(whole)
            if reading:
                self._keep(entry, wording, *reading, number, line)
                return True
        return False

    def _keep(self, entry: Entry, wording: Wording, fields: Fields, span: str, number: int, line: str) -> None:
        if (kind := fields["kind"]) is Kind.SECTION:
            if ("application" in fields) != self.is_applications(number):
                self._section_edges.append(number)
            return
        if self._section_edges and self.is_applications(number):
            entry.program = "container output"
        channel = fields.setdefault("channel", wording.channel)
        said_by = speaker(entry.program, entry.go_file, entry.format)
        if entry.go_file == "log_monitor.go" and channel is Channel.KERNEL and kind is Kind.OOM_KILLED:
            fields["kind"] = Kind.KILL_REPORTED  # node-problem-detector's own log.
        elif _is_quotation(entry, channel, said_by):
            self.quoted_count += wording not in kernel.BODY and not wording.repeats
            return
        if kind is Kind.ROUTINE:
            return
        if kind not in _MARKS:
            self.formats[entry.format or "bare log lines"] = None
        if entry.format is None and kind is Kind.OOM_FIGURES and self._adds_figures(fields, number):
            return
        if self.framing:
            number, line = _line_holding(span, line, number)
        is_timeless = wording.repeats and not wording.per_process and kind in scan.TIMELESS
        identity = (entry.host, *fields.values()) if is_timeless else None
        if channel is not Channel.CONTROLLER and fields.setdefault("node", entry.host) != entry.host:
            fields["logged_by"] = entry.host
        quoted = span if self.pointer else wrapping.as_written(span, line)
        message = self._layout.message(entry, fields, number, quoted)
        if identity:
            self._routine.add(identity, message)
        else:
            self.messages.append(message)

    def _adds_figures(self, fields: Fields, number: int) -> bool:
        """Add a further line of the kernel's statistics to the message that holds those above it."""
        last = self.messages[-1] if self.messages else None
        if (
            not isinstance(last, OomFigures)
            or not last.figures
            or last.kind is not fields["kind"]
            or last.unit != fields["unit"]
        ):
            return False
        if is_same_block := number - last.position < _STATISTICS_LINES:
            last.figures += fields.get("figures") or ()
        return is_same_block


def kubelets_lines(messages: Iterable[Message]) -> set[int]:
    """Return the lines whose wording is the kubelet's own, which kubectl's readers must leave alone."""
    return {
        message.position
        for message in messages
        if message.channel is Channel.KUBELET and message.kind is not Kind.START_OOM_KILLED
    }


def _read_deferred(layout: Layout, section_edges: list[int], lines: Iterable[Line]) -> list[Message]:
    reader = LogReader(layout.source, lambda _record, _place: True, layout.framing, layout.pointer)
    reader._section_edges = section_edges
    for number, line in lines:
        data, reader.lines = b"\n" + line + b"\n", number - 1
        reader._read_hits(data, scan.joins_in(data))
    return reader.finish()


def _is_quotation(entry: Entry, channel: Channel, said_by: Channel | None) -> bool:
    """Tell an application that quotes a node's line from the node itself."""
    if channel is Channel.KERNEL:
        return bool(entry.go_file) or (said_by is not channel and bool(entry.program))
    if entry.program == "container output":
        return channel is not Channel.CONTROLLER
    return bool(entry.program) and said_by is None and not entry.inner


def _line_holding(span: str, record: str, number: int) -> tuple[int, str]:
    """Return the line of a multi-line record that holds its message."""
    start = max(record.find("MESSAGE="), record.find('"MESSAGE"'), record.find("MESSAGE\n"), 0)
    at = max(start, record.find(span[:24], start))
    return number + record.count("\n", 0, at), record[record.rfind("\n", 0, at) + 1 :].partition("\n")[0]
