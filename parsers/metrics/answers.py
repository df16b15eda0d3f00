"""Series in JSON: the HTTP API's answers, `promtool -o json` and VictoriaMetrics' export.

All three write each series as an object that starts with its `metric`. Cutting there reads a file of any size in
little memory, and also one that is cut short, indented, or several answers in a row.
"""

from collections.abc import Iterator

import msgspec
import polars as pl
import stringzilla

from parsers.files import limits
from parsers.files.streams import Stream
from parsers.metrics.collector import Collector
from parsers.metrics.forms import SERIES_START, starts_an_answer
from parsers.metrics.labels import as_cited
from parsers.patterns import regex
from parsers.records.common import Origin

_BATCH_BYTES = 8 << 20
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_LABELS = regex(rb'\{(?:[^"}]++|' + _STRING + rb")*+\}")
_VALUES = regex(rb'\s*,\s*"values?"\s*:\s*(?=\[)')
_WARNINGS = regex(rb'"warnings"\s*:\s*\[\s*(' + _STRING + rb")")
_ERROR = regex(rb'"error"\s*:\s*(' + _STRING + rb")")
_DOCUMENT_START = regex(rb"(?<=\n)(?=[^\s\]}\"])|(?<=\})(?=\{)")
_OPENS_SERIES = regex(rb'\s*(?:\{\s*"data"\s*:\s*)?(?:\{\s*"result"\s*:\s*)?\[?\s*')
_PARTIAL = regex(rb'"isPartial"\s*:\s*true')
# `[[1,"2"],[3,"4"]]` becomes the CSV rows `1,2` and `,3,4`, and the series' key goes before the first.
_TO_ROWS = bytes.maketrans(b"]", b"\n")
_NOT_IN_ROWS = b'[" \t\r\n'
_ROWS = {"key": pl.Int64, "seconds": pl.Float64, "value": pl.Float64}


class _Exported(msgspec.Struct):
    values: list[float | str | None]
    timestamps: list[int]


def _parts(stream: Stream) -> Iterator[bytes]:
    """Yield what precedes the first series, then each series with what follows it."""
    waiting = bytearray()
    for block in stream.blocks():
        searched = max(len(waiting) - 256, 1)
        waiting += block
        start = 0
        for found in SERIES_START.finditer(waiting, searched):
            yield bytes(waiting[start : found.start()])
            start = found.start()
        waiting = waiting[start:] if start else waiting
        if len(waiting) > limits.DOCUMENT_BYTES:
            raise limits.past(f"{limits.DOCUMENT_BYTES >> 20} MiB in one series")
    yield bytes(waiting)


def _in_their_places(texts: list[tuple[int, bytes]]) -> Iterator[bytes]:
    lines = 0
    for before, text in texts:
        yield b"\n" * (before - lines) + text
        lines = before + text.count(b"\n")


def _said(quoted: bytes) -> str:
    return quoted[1:-1].decode(errors="replace").replace('\\"', '"')[:200]


def complaint_in(envelope: bytes) -> str | None:
    """Return what an answer says is wrong with it, as the end of a sentence about the answer."""
    if error := _ERROR.search(envelope):
        return f"is an error from the metrics server ({_said(error[1])})"
    if warning := _WARNINGS.search(envelope):
        return f"may be incomplete: the metrics server warned ({_said(warning[1])})"
    return "is incomplete: the metrics server marked it as partial" if _PARTIAL.search(envelope) else None


class AnswerReader:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._rows: list[bytes] = []
        self._size = 0

    def read(self, stream: Stream) -> list[bytes]:
        """Read the answers, and return what else the text holds. Empty lines keep the place of the rest."""
        index, lines, others = 0, 0, []
        try:
            for part in _parts(stream):
                end = lines + stringzilla.count(part, b"\n")
                if start := SERIES_START.match(part):
                    part = self._read_series(part, start.end() - 1, f"series {index + 1}")
                    index += 1
                elif b'"metric"' in part:
                    self._collector.remarks.append(
                        "has series that do not start with their `metric`; sort its keys with jq -S"
                    )
                lines = end - part.count(b"\n")
                for at, text in enumerate(_DOCUMENT_START.split(part) if len(part) > len(b"},\n") else ()):
                    if (at or not start) and not _OPENS_SERIES.fullmatch(text) and not starts_an_answer(text):
                        others.append((lines, text))
                    elif complaint := complaint_in(text):
                        self._collector.remarks.append(complaint)
                    lines += text.count(b"\n")
                lines = end
        finally:
            self._flush()
        return list(_in_their_places(others))

    def _read_series(self, part: bytes, at: int, pointer: str) -> bytes:
        """Read one series, and return the text after it."""
        collector, written = self._collector, _LABELS.match(part, at)
        end = stringzilla.find(part, b"}", written.end()) if written else -1
        if end < 0:
            collector.remarks.append("is cut short inside a series; what came before the cut was read")
            # A series that seems to end early would pass for a container that died.
            return b""
        assert written  # noqa: S101
        try:
            labels = msgspec.json.decode(written[0], type=dict[str, str])
            if series := collector.admit(written[0], labels, Origin(collector.source, None, pointer, as_cited(labels))):
                self._read_samples(series.key, part[written.end() : end])
        except ValueError:
            collector.remarks.append("has series that are not well-formed JSON; they were not used")
        return part[end:]

    def _read_samples(self, key: int, body: bytes) -> None:
        if stringzilla.contains(body, b'"timestamps"'):
            exported = msgspec.json.decode(b"{%b}" % body.lstrip().removeprefix(b","), type=_Exported)
            if len(exported.values) != len(exported.timestamps):
                raise ValueError("unequal lengths")
            columns = {"time_ms": exported.timestamps, "value": exported.values}
            table = pl.DataFrame(columns, schema={"time_ms": pl.Int64, "value": pl.Float64}, strict=False)
            self._collector.add(table.with_columns(key=pl.lit(key, pl.Int64)))
        elif start := _VALUES.match(body):
            rows = body[start.end() :].translate(_TO_ROWS, _NOT_IN_ROWS).rstrip()
            self._rows.append(b"%d,%b\n" % (key, rows))
            self._size += len(rows)
            if self._size > _BATCH_BYTES:
                self._flush()

    def _flush(self) -> None:
        data, self._rows, self._size = b"".join([b",,\n", *self._rows]), [], 0
        rows = pl.read_csv(
            data, has_header=False, schema=_ROWS, quote_char=None, ignore_errors=True, truncate_ragged_lines=True
        )
        time_ms = (pl.col("seconds") * 1000).round().cast(pl.Int64, strict=False)
        self._collector.add(rows.with_columns(pl.col("key").forward_fill(), time_ms=time_ms).drop_nulls())
