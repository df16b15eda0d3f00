"""Read one text file, whatever mix of logs, documents and pasted output it holds. `_FORMATS` chooses the reader."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec
import webencodings

from parsers.documents import DocumentReader, starts_an_export
from parsers.exports import du, log_stores, store_csv
from parsers.files import limits, passed_over, streams
from parsers.files.streams import Stream
from parsers.logs import structured
from parsers.metrics import forms
from parsers.objects import ObjectReader
from parsers.patterns import regex
from parsers.provisioners import template_documents
from parsers.records.common import Kind
from parsers.records.sources import FileError, Records, Source
from parsers.values.fields import Record, decode_json

if TYPE_CHECKING:
    from parsers.lines import LineReader

_HEAD_BYTES = 65536
_PRETTY_JSON = regex(rb"\s*[{\[]\s*\n|\s*\[\s*[{\[]")
_TITLE = regex(rb'(?:(?!\{)[^\n]{0,2000}\n){1,12}?(?=[{\[]\s*["{\[])')
_YAML = regex(rb"(?:[ \t]*+(?:---|#.*)?\r?\n)*+(?:apiVersion|kind|items|insertId):")
_SAVED_ERROR = regex(
    r"(?:Error from server|[Ee]rror:|The connection to the server|Unable to connect|E\d{4} .*couldn't get).*"
)
_CSV_HEADER = regex(r'(?i)(?=.*time)[\w@" .\[\]-]+(?:[,;][\w@".\[\] -]*)+(?:\r?\n|$)')
_NOTHING_LISTED = regex(r"No resources found|-- No entries --")
_PROCESS_STATUS = regex(rb"Name:\t.*\n(?:Umask:\t.*\n)?State:\t[A-Za-z] \(.*(?:\n\w+:.*)*\s*")
_SAMPLED_LINES = 3
_BATCH_ROWS = 1000


def _as_utf8(stream: Stream) -> Stream:
    """Return the stream as UTF-8.

    Logs are scanned as bytes, so only text whose BOM names another encoding is decoded here.
    """
    head = stream.peek(3)
    if webencodings.decode(head, webencodings.UTF8, errors="ignore")[1] is webencodings.UTF8:
        stream.read(len(head) - len(head.removeprefix(b"\xef\xbb\xbf")))
        return stream
    text, _ = webencodings.iter_decode(stream.blocks(), webencodings.UTF8)
    return streams.from_blocks((part.encode() for part in text), stream)


class TextReader:
    def __init__(self, source: str, records: Records) -> None:
        self.source, self.records = source, records
        self.objects = ObjectReader(source, records)
        self.documents = DocumentReader(self.objects, self._read_rows)
        self._head = b""
        self._lines: LineReader | None = None

    @property
    def lines(self) -> LineReader:
        """kubectl's JSON and YAML need none of the log scanner's imports."""
        from parsers.lines import LineReader

        self._lines = self._lines or LineReader(self.documents)
        return self._lines

    def read(self, stream: Stream, pointer: str | None = None) -> None:
        """Read the text. `pointer` names its lines where they are not the file's own."""
        streams.skip_hole(stream)
        stream = _as_utf8(stream)
        head = stream.peek(_HEAD_BYTES)
        if b"\r" in head and b"\n" not in head:
            stream = streams.from_blocks((block.replace(b"\r", b"\n") for block in stream.blocks()), stream)
        self._head = head = stream.peek(_HEAD_BYTES)
        if pointer:
            self.lines.read(stream, None, pointer)
            return
        for test, read in _FORMATS:
            if found := test(head):
                read(self, stream, found)
                return
        self._read_pasted(stream)

    def _read_pasted(self, stream: Stream) -> None:
        from parsers.layout.paste import undo_form

        data = stream.peek(streams.PIECE_BYTES)  # Nobody pastes more. A longer file is read as it stands.
        if len(data) == streams.PIECE_BYTES or stream.failure or not (paste := undo_form(data)):
            self.lines.read(stream)
            return
        try:
            if not (_is_yaml(paste.data) and self.documents.read_yaml(paste.data.decode(errors="replace"))):
                self.lines.read(streams.from_blocks(iter([paste.data])))
        finally:
            paste.cite_as_written(self.records)
            self.lines.count = len(paste.written) - (not paste.written[-1])

    def finish(self) -> None:
        records, formats = self.records, tuple(self.objects.formats)
        if records.saved_reports:
            records.problems.append(
                FileError(self.source, "is a saved report, which is rendered again only when given alone", skipped=True)
            )
            return
        if not formats and not any(problem.skipped for problem in records.problems):
            records.problems.append(FileError(self.source, _what_it_is(self._head), skipped=True))
        if not formats:
            records.messages[:] = [message for message in records.messages if message.kind is Kind.MENTION]
        count = self._lines.count if self._lines else None
        records.sources.append(Source(self.source, formats, count, len(records.pods), self.objects.events))

    def read_framed(self, stream: Stream, framing: structured.Framing) -> None:
        self.lines.read(stream, framing)

    def refuse(self, _: Stream, what: str) -> None:
        raise limits.UnreadableError(what)

    def read_metrics(self, stream: Stream, form: forms.Form) -> None:
        from parsers.metrics.reader import read_metrics
        from parsers.records import dataframes  # noqa: F401 - it undoes what importing Polars does to Ctrl-C.

        read_metrics(form, self.source, stream, self.records, self.objects.formats, self._read_rest)

    def _read_rest(self, stream: Stream) -> None:
        """Read what stood beside metrics. Empty lines hold the place of those."""
        line = 1
        while blank := len(head := stream.peek(_HEAD_BYTES)) - len(head.lstrip(b"\n")):
            line += len(stream.read(blank))
        if _is_json_documents(head):
            line = self.documents.read_json_documents(stream, line)
        elif (
            line > 1
            and _YAML.match(head)
            and self.documents.read_yaml(stream.peek(limits.DOCUMENT_BYTES).decode(errors="replace"))
        ):
            return
        if stream.peek(1):
            self.lines.read(stream, first_line=line)

    def read_du(self, stream: Stream, _: object) -> None:
        reader, number = du.DuReader(self.objects), 1
        try:
            for piece in streams.pieces(stream):
                lines = piece[1:-1].decode(errors="replace").replace("\r", "").split("\n")
                reader.read(enumerate(lines, number))
                number += len(lines)
        finally:
            reader.finish()

    def read_templates(self, _: Stream, documents: object) -> None:
        self.objects.read(documents)

    def read_after_title(self, stream: Stream, title: bytes) -> None:
        self.lines.read(streams.from_blocks(iter([stream.read(len(title))])))
        self.read_json(stream, None, 1 + title.count(b"\n"))

    def read_json(self, stream: Stream, _: object, line: int = 1) -> None:
        line = self.documents.read_json_documents(stream, line)
        if forms.starts_an_answer(stream.peek(_HEAD_BYTES)):
            stream.push_back(b"\n" * (line - 1))
            self.read_metrics(stream, forms.Form.ANSWER)
        elif stream.peek(1):
            self.lines.read(stream, first_line=line)

    def read_yaml(self, stream: Stream, _: object) -> None:
        data = stream.read(limits.DOCUMENT_BYTES)
        if stream.peek(1):
            raise limits.past(f"{limits.DOCUMENT_BYTES >> 20} MiB in one YAML document")
        if not self.documents.read_yaml(data.decode(errors="replace")):
            stream.push_back(data)
            self._read_pasted(stream)

    def read_csv(self, stream: Stream, layout: store_csv.CsvLayout) -> None:
        rows = store_csv.Rows(stream, layout)
        if layout.holds_events:
            self._read_rows(rows.records(), "row {}")
        else:
            self._note_times(layout.sample[0])
            self.lines.read(stream, layout.framing, "row {}")
        if warning := log_stores.short_of(rows.count, None):
            self.documents.note(warning)

    def _note_times(self, row: Record) -> None:
        if time := structured.unreadable_time(row):
            self.documents.note(
                f"has times such as {time[:40]!r}, which were not used: day and month cannot be told apart in"
                " a local format. Export them as ISO 8601"
            )

    def _read_rows(self, rows: Iterable[Record], pointer: str) -> None:
        """Scan a store's rows as JSON Lines, so that they take the path of every other log."""

        def encoded() -> Iterator[bytes]:
            remaining, encoder = iter(rows), msgspec.json.Encoder()
            batch = list(islice(remaining, 1))
            self._note_times(batch[0] if batch else {})
            while batch:
                yield encoder.encode_lines(batch)
                batch = list(islice(remaining, _BATCH_ROWS))

        stream = streams.from_blocks(encoded())
        self.lines.read(stream, None, pointer)
        if stream.failure:
            raise limits.UnreadableError(stream.failure)


def _no_evidence(head: bytes) -> str | None:
    if passed_over.holds_credentials(head):
        return passed_over.CREDENTIALS
    if _PROCESS_STATUS.fullmatch(head):
        return "is the status of a process, not of a pod"
    text = streams.without_holes(head)[:4096]
    return "is a binary file" if text.count(b"\0") > 8 and b"\n" not in text[:300] else None


def _is_json_documents(head: bytes) -> bool:
    """Tell documents, which may each be one line of many rows, from JSON Lines, where a line is one record."""
    if head.startswith(passed_over.DUMPED_LOG_START):
        return True
    if not head.lstrip().startswith((b"{", b"[")):
        return False
    if _PRETTY_JSON.match(head) or b"\n" not in head.rstrip():
        return True
    lines = head.split(b"\n", _SAMPLED_LINES)[:_SAMPLED_LINES]
    if head.startswith(b'{"') and lines[0].rstrip().endswith((b"[", b"{", b",")):
        return True
    if head.startswith(b"[") and log_stores.single_rows(decode_json(lines[0])):
        return True
    is_cut = len(head) == _HEAD_BYTES and head.count(b"\n") < _SAMPLED_LINES
    return any(log_stores.tables_in(decode_json(line)) for line in lines) or (is_cut and starts_an_export(lines[-1]))


def _title_of_an_export(head: bytes) -> bytes | None:
    """Return the prompt, comment or code fence above a log store's JSON, whose lines would mislead as text."""
    title = _TITLE.match(head)
    is_kubectls = b'"apiVersion"' in head or b'"exitCode"' in head
    return title[0] if title and not is_kubectls and starts_an_export(head[title.end() :]) else None


def _is_yaml(head: bytes) -> bool:
    return bool(_YAML.match(head)) or (len(head) < _HEAD_BYTES and b"\nkind: Kubelet" in head)


# The first test that finds something in a file's start gives it to its reader. Any other text is read as lines.
_FORMATS: tuple[tuple[Callable[[bytes], Any], Callable[[TextReader, Stream, Any], None]], ...] = (
    (structured.framing_of, TextReader.read_framed),
    (_no_evidence, TextReader.refuse),
    (forms.form_of, TextReader.read_metrics),
    (du.is_listing, TextReader.read_du),
    (template_documents, TextReader.read_templates),
    (_is_json_documents, TextReader.read_json),
    (_title_of_an_export, TextReader.read_after_title),
    (store_csv.layout_of, TextReader.read_csv),
    (_is_yaml, TextReader.read_yaml),
)


def _what_it_is(head: bytes) -> str:
    text = head.decode(errors="replace").strip()
    if not text:
        return "is empty"
    if "\0" in text or text.count("\ufffd") > len(text) / 20:
        return "is a binary file"
    if head.startswith(passed_over.DUMPED_LOG_START):
        return "is an application's log from a cluster dump, which is no node's log"
    if error := _SAVED_ERROR.search(text[:400]):
        return f"is a saved kubectl error ({error[0][:120].strip()})"
    if nothing := _NOTHING_LISTED.search(text[:400]):
        return f"lists nothing ({nothing[0].strip('- ')})"
    if text.startswith(("{", "[{")) or _YAML.match(head):
        return "is JSON or YAML, but holds no pods, events, nodes, kubelet settings or node logs"
    if _CSV_HEADER.match(text):
        return (
            "is CSV, but has no message column with node logs or events in it, nor a time column followed only by"
            " numbers"
        )
    return "is prose or another program's text, with no kubelet, runtime or kernel line and no kubectl output"
