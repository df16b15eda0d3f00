"""Series as lines of text: scrapes, OpenMetrics, and what `promtool query` and `promtool tsdb dump` print."""

import re
from collections.abc import Iterator

import polars as pl

from parsers.files import streams
from parsers.files.streams import Stream
from parsers.metrics.collector import Collector
from parsers.metrics.forms import LINE_FRAME
from parsers.metrics.labels import labels_in
from parsers.records.common import Origin

_NUMBER = r"[+-]?(?:[0-9][0-9.]*(?:[eE][+-]?[0-9]+)?|Inf|NaN)"
# What follows a line's labels. A series without labels is all here, and so is a sample under promtool's heading.
_TAIL = (
    rf"^\s*(?<name>[a-zA-Z_:][a-zA-Z0-9_:]*_[a-zA-Z0-9_:]*)?\s*(?<arrow>=>)?\s*(?<value>{_NUMBER})?"
    rf"(?:\s+(?<at>@\[?)?(?<time>{_NUMBER})\]?)?\s*$"
)
_COMMENT = r"^# (?:HELP|TYPE|UNIT|EOF)\b"
# Seconds reach this in the year 5138, and milliseconds passed it in 1973.
_LEAST_MILLISECONDS = 1e11


class ExpositionReader:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._keys: dict[str, int | None] = {}  # None for a series of no use.
        self._heading: str | None = None
        self._lines = 0

    def other_lines(self, stream: Stream) -> Iterator[bytes]:
        """Read the metrics, and yield the text with their lines left empty."""
        for piece in streams.pieces(stream):
            lines = piece[1:-1].decode(errors="replace").split("\n")
            yield "\n".join([*self._read(lines), ""]).encode()
            self._lines += len(lines)

    def _read(self, lines: list[str]) -> list[str]:
        line, series = pl.col("line"), pl.col("series")
        table = (
            pl.DataFrame({"line": lines})
            .with_row_index("number", self._lines + 1)
            .with_columns(tail=line.str.split("}").list.last())
            .with_columns(
                pl.col("tail").str.extract_groups(_TAIL).struct.unnest(),
                labelled=line.str.head(line.str.len_chars() - pl.col("tail").str.len_chars()).replace("", None),
            )
            .with_columns(
                series=pl.when(pl.col("arrow").is_not_null() | pl.col("value").is_not_null()).then(
                    pl.coalesce("labelled", "name")
                )
            )
        )
        firsts = table.select("series", "number").drop_nulls().unique("series", keep="first", maintain_order=True)
        for written, number in firsts.iter_rows():
            if written not in self._keys:
                self._learn(written, number)
        heading = series.forward_fill().fill_null(pl.lit(self._heading, pl.String))
        self._heading = table.select(heading.last()).item()
        table = table.with_columns(series=pl.when(pl.col("at").is_not_null()).then(heading).otherwise(series))
        known = {labels: self._keys[labels] for labels in table["series"].unique() if labels in self._keys}
        time = pl.col("time").cast(pl.Float64, strict=False)
        time_ms = pl.when(time < _LEAST_MILLISECONDS).then(time * 1000).otherwise(time)
        self._collector.add(
            table.select(
                key=series.replace_strict(known, default=None, return_dtype=pl.Int64),
                time_ms=time_ms.round().cast(pl.Int64, strict=False),
                value=pl.col("value").cast(pl.Float64, strict=False),
            ).drop_nulls("key")
        )
        is_read = series.is_in(list(known)).fill_null(False) | line.str.contains(_COMMENT)
        return table.select(pl.when(is_read).then(pl.lit("")).otherwise(line)).to_series().to_list()

    def _learn(self, written: str, number: int) -> None:
        text = re.sub(LINE_FRAME, "", written, count=1)
        if (labels := labels_in(text) if text.endswith("}") else {"__name__": text}) is not None:
            series = self._collector.admit(text.encode(), labels, Origin(self._collector.source, number, None, text))
            self._keys[written] = series.key if series else None
