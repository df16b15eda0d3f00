"""Read lines that may mix logs with pasted output, and give each line to one reader.

A line belongs to the first of these that understands it: a record, the kubelet's own wording, a block of kubectl's
output, any other log wording, and last the reader of other programs' words.
"""

import os
from functools import partial
from typing import NamedTuple

import stringzilla

from parsers.documents import DocumentReader
from parsers.exports import log_stores
from parsers.files import streams
from parsers.files.limits import UnreadableError
from parsers.files.streams import Stream
from parsers.logs import scan, structured
from parsers.logs.coverage import CoverageTracker
from parsers.logs.reader import LogReader, kubelets_lines
from parsers.objects import ObjectReader
from parsers.patterns import regex
from parsers.quoted.leftovers import Leftovers
from parsers.records.common import Kind, Message, Origin
from parsers.records.node_logs import StartupSetting
from parsers.records.sources import FileError, Records
from parsers.wordings import kubelet_config
from parsers.wordings.wrapping import as_written

PART_BYTES = 48 << 20  # For less, another process starts too late to help.
_HEAD_START = 0.85  # Earlier parts are longer, since a helper first counts the lines before its own.
_PASTE_BYTES = 8 << 20  # Read at a time, so that memory does not grow with a long paste.
_STATUS = regex(r"(?i)\b(?:reason|status|state)\W{1,20}(?:OOMKilled|Evicted)\b")
_SILENT = (Kind.CONTAINER_RUNNING, Kind.POD_SCHEDULED, Kind.LINK, Kind.PRESSURE_OFF, Kind.NODE_READY)
_STARTS_AN_OBJECT = ("Name:", "- apiVersion:", "{")


class _Run:
    """One stream's lines on their way to their owners."""

    def __init__(self, documents: DocumentReader, framing: structured.Framing | None, pointer: str | None) -> None:
        self.documents, self.pointer = documents, pointer
        self.log = LogReader(documents.objects.source, self._read_record, framing, pointer)
        self.leftovers = Leftovers(documents.objects, pointer)
        self.coloured: dict[int, str] = {}
        self._records: set[str] = set()
        self._pasted: list[tuple[int, str]] = []
        self._pasted_bytes = 0
        self._worded: set[int] = set()  # Lines that a log's wording fits, and that a paste may own instead.
        self._in_pastes: set[int] = set()

    def _read_record(self, record: structured.Record, place: str) -> bool:
        if is_known := self.documents.read_record(record, place):
            self._records.add(place)
        return is_known

    def _is_a_record(self, number: int) -> bool:
        return (self.pointer.format(number - 1) if self.pointer else f"line {number}") in self._records

    @property
    def is_between_things(self) -> bool:
        """Return whether the next line can be read without knowing those before it."""
        return not self._pasted and not self.log.is_applications(self.log.lines + 1)

    def read(self, stream: Stream) -> None:
        chunks = self.log.chunks(stream, self.documents.objects.records.deferred_logs)
        try:
            for chunk in chunks:
                self._feed(chunk)
        except UnreadableError:
            chunks.close()
            raise

    def _feed(self, chunk: scan.Chunk) -> None:
        log = self.log
        first, known = log.lines + 1, len(log.messages)
        self._records.clear()
        log.feed(chunk)
        if chunk.mentions:
            worded = {message.position for message in log.messages[known:]}
            self.leftovers.add(chunk, first, lambda number: number in worded or self._is_a_record(number))
        if log.holds_documents and not self.pointer:
            self._hold(chunk, first, known)
        if self._pasted_bytes > _PASTE_BYTES:
            last = len(self._pasted) - 1
            starts = (at for at in range(last, 0, -1) if self._pasted[at][1].startswith(_STARTS_AN_OBJECT))
            self._read_paste(next(starts, last + 1))
        self.leftovers.read(before=self._pasted[0][0] if self._pasted else None)

    def _hold(self, chunk: scan.Chunk, first: int, known: int) -> None:
        log, said = self.log, self.log.messages[known:]
        self._worded.update(message.position for message in said)
        taken = log.record_lines | kubelets_lines(said)
        lines = enumerate(chunk.data.decode(errors="replace").split("\n")[1:-1], first)
        # An empty line in the place of another reader's still parts the lines around it.
        self._pasted += (
            line if line[0] not in taken else (line[0], "") for line in lines if not log.is_applications(line[0])
        )
        self._pasted_bytes += len(chunk.data)
        written = (chunk.coloured or b"").decode(errors="replace").split("\n")[1:]
        self.coloured.update((number, line) for number, line in enumerate(written, first) if "\x1b" in line)

    def _read_paste(self, count: int) -> None:
        if lines := self._pasted[:count]:
            from parsers.pastes import read_paste

            self._pasted, self._pasted_bytes = self._pasted[count:], 0
            messages = self.documents.objects.records.messages
            known, owned = len(messages), read_paste(self.documents, lines)
            self._in_pastes |= owned & self._worded
            # A reader that takes a status and makes nothing of it must not hide it from the last one.
            is_heard = any(message.kind not in _SILENT for message in messages[known:])
            self.leftovers.drop(owned if is_heard else owned - {at for at, line in lines if _STATUS.search(line)})

    def finish(self, first_line: int) -> _Part:
        log = self.log
        self._read_paste(len(self._pasted))
        self.leftovers.finish()
        if self._in_pastes:
            log.disown(self._in_pastes)
        for message in self.documents.objects.records.messages if self.coloured else ():
            if written := self.coloured.get((origin := message.origin).line or 0):
                message.origin = Origin(origin.source, origin.line, None, as_written(origin.text, written))
        return _Part(
            first_line, log.lines, log.finish(), log.formats, log.drift, log.drift_count, log.quoted_count, log.coverage
        )


class _Part(NamedTuple):
    """What some of a source's lines gave. `records` are those that were no log entries."""

    first_line: int
    last_line: int
    messages: list[Message]
    formats: dict[str, None]
    drift: tuple[int, str] | None
    drift_count: int
    quoted_count: int
    coverage: CoverageTracker
    records: Records = Records()
    events: int = 0


class _Seam(NamedTuple):
    offset: int  # Of a line or a record.
    carried: int  # How much of it the block before holds. So each piece is what one reader alone would get.


def _seams(stream: Stream, framing: structured.Framing | None) -> list[_Seam]:
    """Return where other processes are to start in a long file."""
    if not stream.path or (size := os.path.getsize(stream.path) - stream.taken) < 2 * PART_BYTES:
        return []
    from parsers.processes import spare_cores

    seams, parts, block = [], min(spare_cores() + 1, size // PART_BYTES), streams.PIECE_BYTES
    with open(stream.path, "rb") as file:
        for part in range(1, parts):
            start = stream.offset + int(size * (part / parts) ** _HEAD_START) // block * block
            there = streams.starting_at(file, stream.path, start)
            length = len(next(streams.pieces(there, framing.marker if framing else None))) - 1
            seams.append(_Seam(start + length, there.offset - start - length))
            if not there.path:
                return []
    return seams


def _refuse_rows(*_: object) -> None:
    raise UnreadableError("holds a log store's rows")


def _read_part(
    source: str, path: str, framing: structured.Framing | None, start: _Seam, stop: _Seam | None
) -> _Part | None:
    """Run in another process. Return None where the part cannot be read apart from the rest."""
    objects = ObjectReader(source, Records())
    run = _Run(DocumentReader(objects, _refuse_rows), framing, None)
    with open(path, "rb", buffering=0) as file:
        stream = streams.starting_at(file, path, 0)
        stream.stop = start.offset
        first_line = 1 + sum(stringzilla.count(block, b"\n") for block in stream.blocks())
        stream.stop, stream.carried = stop.offset if stop else None, start.carried
        run.log.lines, run.log.may_be_in_a_report = first_line - 1, True
        run.log.coverage.starts_midway = True
        run.read(stream)
    if stream.failure or not (stop is None or run.is_between_things):
        return None
    part = run.finish(first_line)
    whole = part._replace(formats=objects.formats | part.formats, records=objects.records, events=objects.events)
    return None if objects.records.problems else whole


class LineReader:
    def __init__(self, documents: DocumentReader) -> None:
        self.documents, self.objects = documents, documents.objects
        self.source, self.records = self.objects.source, self.objects.records
        self.count: int | None = None

    def read(
        self, stream: Stream, framing: structured.Framing | None = None, pointer: str | None = None, first_line: int = 1
    ) -> None:
        run, later = _Run(self.documents, framing, pointer), []
        run.log.lines = first_line - 1
        try:
            if not pointer and (seams := _seams(stream, framing)):
                later = self._read_in_parts(run, stream, seams)
            if not later:
                run.read(stream)
        finally:
            self._keep([run.finish(first_line), *later], pointer)

    def _read_in_parts(self, run: _Run, stream: Stream, seams: list[_Seam]) -> list[_Part]:
        """Read up to the first seam, and return the other parts. With none, the rest is still to be read."""
        from parsers.processes import elsewhere

        read = partial(_read_part, self.source, path := stream.path or "", run.log.framing)
        with elsewhere([partial(read, *span) for span in zip(seams, [*seams[1:], None], strict=True)]) as results:
            stream.stop = seams[0].offset
            run.read(stream)
            stream.stop = None
            parts = [part for result in results if run.is_between_things and (part := result())]
        if len(parts) < len(seams) or parts[0].first_line != run.log.lines + 1:
            stream.carried = seams[0].carried
            return []
        stream.count_as_read(os.path.getsize(path) - seams[0].offset)
        return parts

    def _keep(self, parts: list[_Part], pointer: str | None) -> None:
        for part in parts[1:]:
            parts[0].coverage.go_on_with(part.coverage)
        messages = [*(message for part in parts for message in part.messages), *parts[0].coverage.finish()]
        for part in parts:
            self.records.extend(part.records)
            self.objects.events += part.events
            self.objects.formats |= part.formats
        for message in sorted(messages, key=lambda message: message.position):
            if isinstance(message, StartupSetting):
                self.records.settings += kubelet_config.from_message(message)
            else:
                self.records.messages.append(message)
        self.count = None if pointer else parts[-1].last_line
        if drift := next((part.drift for part in parts if part.drift), None):
            (number, example), total = drift, sum(part.drift_count for part in parts)
            what = f"has {total:,} line(s) that look relevant but match no known wording, such as: {example}"
            self.records.problems.append(FileError(self.source, what, None if pointer else number))
        if quoted := sum(part.quoted_count for part in parts):
            self.documents.note(
                f"has {quoted:,} line(s) in which another program quotes a node's log; they were not used"
            )
        is_an_export = self.count and any("log export" in part.formats for part in parts)
        if is_an_export and (warning := log_stores.short_of(self.count or 0, None)):
            self.documents.note(warning)
