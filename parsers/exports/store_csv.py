"""A log store's CSV. It is scanned as written, like any log, and only the rows that matter are split into cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from parsers.exports.log_stores import is_row
from parsers.exports.store_events import as_object
from parsers.files import limits, streams
from parsers.files.streams import Stream
from parsers.logs.structured import Framing, record_stamp, time_of, unreadable_time
from parsers.patterns import regex
from parsers.values.fields import Fields, Record, Role

_TITLE_LINES = 8
_SAMPLED_ROWS = 40
_COLUMN_NAME = regex(r"(?:[^\W\d]|[@#$_])(?!.*: )[^\"=,;]{0,120}|\d{0,3}")
_BREAK = "\x1e"  # Stands for a line break inside a cell, so that each row is one line.
_ALL_BUT_QUOTES_AND_BREAKS = bytes(set(range(256)) - set(b'"\n'))


class CsvLayout(Struct, frozen=True):
    delimiter: str
    names: list[str]
    header_lines: int
    sample: list[Record]

    def record(self, line: bytes) -> Record:
        text = line.decode(errors="replace").rstrip("\r").replace("\r", "").replace(_BREAK, "\n")
        has_backslashes = '\\"' in text and '""' not in text
        cells = (
            (not has_backslashes and next(_cells([text], self.delimiter, strict=True), None))
            or next(_cells([text], self.delimiter, strict=True, escapechar="\\", doublequote=False), None)
            or next(_cells([text], self.delimiter), [])
        )
        return dict(zip(self.names, cells, strict=False))

    @property
    def framing(self) -> Framing:
        return Framing(re.compile(b""), b"\n", self.record)

    @property
    def holds_events(self) -> bool:
        """An event's reason is a cell of its own, which a scan for log lines would pass over."""
        return any(map(as_object, self.sample))


def _cells(lines: list[str] | io.StringIO, delimiter: str, **dialect: Any) -> Iterator[list[str]]:
    try:
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **dialect)
    except csv.Error:
        return


def _layout(lines: list[str], skipped: int, delimiter: str) -> CsvLayout | None:
    rows = _cells(io.StringIO("".join(lines[skipped:]), newline=""), delimiter)
    names, header_lines = [name.strip() for name in next(rows, [])], skipped + 1
    if not any(names):
        return None
    has_message = Role.MESSAGE in Fields(dict.fromkeys(names, "?"))
    if not all(map(_COLUMN_NAME.fullmatch, names)) or any(map(record_stamp, names)):
        # Without a header, only quoted cells tell CSV from a log whose times hold a comma.
        is_quoted = any(f'{delimiter}"' in line and '""' in line for line in lines)
        if skipped or not is_quoted or not any(len(name) < 40 and record_stamp(name) for name in names):
            return None
        names, header_lines = [str(at) for at in range(len(names))], 0
    if len(names) == 1 and not (has_message and any(line.startswith('"') for line in lines)):
        return None
    cells = list(islice(filter(any, rows), _SAMPLED_ROWS))
    fitting = [dict(zip(names, row, strict=False)) for row in cells if len(row) == len(names)]
    if len(fitting) < (len(cells) - 1) * 0.75:  # The sample's last row may be cut.
        return None
    # A sentence with a comma, above log lines with one each, is no table.
    has_times = any(time_of(Fields(row)) or unreadable_time(row) for row in fitting)
    if not has_times and (f"{delimiter} " in lines[skipped] or not re.search(rf'[\n{delimiter}]"', "".join(lines))):
        return None
    is_plainly_a_log = has_message and delimiter != "\t"
    if any(is_row(row, is_nested=not is_plainly_a_log) or (has_message and unreadable_time(row)) for row in fitting):
        return CsvLayout(delimiter, names, header_lines, fitting)
    return None


def layout_of(head: bytes) -> CsvLayout | None:
    """Return how a store's CSV is laid out, or None where the text is no such CSV."""
    csv.field_size_limit(limits.LINE_BYTES)
    lines = [line.decode(errors="replace") for line in head.splitlines(keepends=True)]
    for skipped, line in enumerate(lines[:_TITLE_LINES]):
        delimiters = [separator for separator in ",;\t|" if separator in line] or (
            [","] if len(line) < 30 and not skipped else []
        )
        for delimiter in delimiters if not line.startswith("{") else ():
            if layout := _layout(lines, skipped, delimiter):
                return layout
    return None


def _one_line_each(piece: bytes, delimiter: str) -> tuple[bytes, bytes, int]:
    """Return the whole rows of some lines, each on one line, the start of a row that goes on, and a count of breaks."""
    marks = piece.translate(None, _ALL_BUT_QUOTES_AND_BREAKS)
    if (quotes := marks.count(b'"')) == 2 * marks.count(b'""'):  # Every line has an even number.
        return piece, b"", len(marks) - quotes
    # A quote opens a cell only at the cell's start.
    cell = re.compile(rb'(?<=[\n%b]) *+"(?:[^"]++|"")*+(")?' % re.escape(delimiter.encode()))
    is_open = False

    def joined(found: re.Match[bytes]) -> bytes:
        nonlocal is_open
        is_open = not found[1]
        return found[0].replace(b"\n", _BREAK.encode())

    text = cell.sub(joined, piece)
    end = text.rfind(b"\n") + 1 if is_open else len(text)
    return text[:end], text[end:], text.count(b"\n")


class Rows:
    """Makes a stream's pieces hold the rows after the header, each on one line."""

    def __init__(self, stream: Stream, layout: CsvLayout) -> None:
        self._stream, self._layout = stream, layout
        self.count = 0
        for _ in range(layout.header_lines):
            list(streams.through(stream, {b"\n": 0}))
        stream.recut = self._recut

    def _recut(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        rest = b""
        for piece in pieces:
            rows, rest, breaks = _one_line_each(b"\n" + rest + piece[1:] if rest else piece, self._layout.delimiter)
            if len(rest) > limits.LINE_BYTES:
                raise limits.past(f"{limits.LINE_BYTES >> 20} MiB in one CSV row")
            if rows is not piece:
                self._stream.path = None
            self.count += breaks - 1
            yield from [rows] if breaks > 1 else ()
        if rest:
            self._stream.failure = self._stream.failure or "is cut short inside a quoted cell"

    def records(self) -> Iterator[Record]:
        return (
            self._layout.record(line) for piece in streams.pieces(self._stream) for line in piece.split(b"\n")[1:-1]
        )
