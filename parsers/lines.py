"""Read lines that may mix logs with pasted output, and give each line to one reader.

A line belongs to the first of these that understands it: a record, the kubelet's own wording, a block of kubectl's
output, any other log wording, and last the reader of other programs' words.
"""

from parsers.documents import DocumentReader
from parsers.exports import log_stores
from parsers.files.limits import UnreadableError
from parsers.files.streams import Stream
from parsers.logs import scan, structured
from parsers.logs.reader import LogReader, kubelets_lines
from parsers.patterns import regex
from parsers.quoted.leftovers import Leftovers
from parsers.records.common import Kind, Origin
from parsers.records.node_logs import StartupSetting
from parsers.records.sources import FileError
from parsers.wordings import kubelet_config
from parsers.wordings.wrapping import as_written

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

    def feed(self, chunk: scan.Chunk) -> None:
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

    def finish(self) -> None:
        self._read_paste(len(self._pasted))
        self.leftovers.finish()
        if self._in_pastes:
            self.log.disown(self._in_pastes)


class LineReader:
    def __init__(self, documents: DocumentReader) -> None:
        self.documents, self.objects = documents, documents.objects
        self.source, self.records = self.objects.source, self.objects.records
        self.count: int | None = None

    def read(
        self, stream: Stream, framing: structured.Framing | None = None, pointer: str | None = None, first_line: int = 1
    ) -> None:
        run = _Run(self.documents, framing, pointer)
        run.log.lines = first_line - 1
        chunks = run.log.chunks(stream, self.records.deferred_logs)
        try:
            for chunk in chunks:
                run.feed(chunk)
        except UnreadableError:
            chunks.close()
            raise
        finally:
            run.finish()
            self._finish_log(run.log, run.coloured)

    def _finish_log(self, log: LogReader, coloured: dict[int, str]) -> None:
        for message in self.records.messages if coloured else ():
            if (line := message.origin.line) in coloured:
                message.origin = Origin(self.source, line, None, as_written(message.origin.text, coloured[line or 0]))
        for message in log.finish():
            if isinstance(message, StartupSetting):
                self.records.settings += kubelet_config.from_message(message)
            else:
                self.records.messages.append(message)
        self.objects.formats |= log.formats
        self.count = None if log.pointer else log.lines
        if log.drift:
            number, example = log.drift
            what = f"has {log.drift_count:,} line(s) that look relevant but match no known wording, such as: {example}"
            self.records.problems.append(FileError(self.source, what, None if log.pointer else number))
        if log.quoted_count:
            self.documents.note(
                f"has {log.quoted_count:,} line(s) in which another program quotes a node's log; they were not used"
            )
        if not log.pointer and "log export" in log.formats and (warning := log_stores.short_of(log.lines, None)):
            self.documents.note(warning)
