"""The CSV that Grafana's panel inspector saves: a time column, and a column under each series' legend."""

import csv
import re

import polars as pl

from parsers.files import limits
from parsers.metrics.collector import Collector
from parsers.metrics.forms import GRAFANA
from parsers.metrics.labels import labels_in
from parsers.patterns import regex
from parsers.records.common import Origin, Stamp
from parsers.records.samples import Metric, Series
from parsers.values import stamps
from parsers.values.quantities import integer

_SCALES = {
    "B": 1.0,
    **{f"{letter}iB": 1024.0**power for power, letter in enumerate("KMGT", 1)},
    **{f"{letter}B": 1000.0**power for power, letter in enumerate("kMGT", 1)},
}
_CELL = r"^(?<number>-?[0-9][0-9., ]*(?:[eE][+-]?[0-9]+)?) ?(?<unit>.*)$"
_GROUPED = r"^[0-9]{1,3}(?:[.,][0-9]{3}){2,}$"
# A memory panel draws these beside the use.
_NOT_USE = regex(r"(?i)(?:^|[^\w.-])(?:limits?|requests?|requested|quota|capacity|total|swap)(?![\w.-])| \(?cache\b")


def _series(collector: Collector, legend: str, column: int) -> Series | None:
    origin = Origin(collector.source, None, f"column {column + 1}", legend)
    if (labels := labels_in(legend)) is not None:
        return collector.admit(legend.encode(), labels, origin)
    collector.seen += 1
    if _NOT_USE.search(legend):
        return None
    # One legend may head several columns: a container has a series for each run.
    key = collector.key_of(b"%d" % column)
    series = Series(origin, key, Metric.WORKING_SET, legend=legend, is_unnamed=True)
    return collector.series.setdefault(key, series)


def _stamp(written: str | None) -> Stamp | None:
    text = (written or "").strip()
    if text.isdigit():
        return stamps.epoch((integer(text) or 0) * (1000 if len(text) > len("1700000000") else 1_000_000))
    found = stamps.stamp(text.replace("/", "-")) if re.match(r"\d{4}", text) else None
    return found if found and found.wall_us else None


def _sizes(written: pl.Series) -> tuple[pl.Series, bool]:
    """Return the cells in bytes, and whether any has a unit of size. Only one with a unit can have a fraction."""
    cells = written.str.strip_chars().str.extract_groups(_CELL).struct.unnest()
    number, unit = pl.col("number").str.replace_all(" ", ""), pl.col("unit")
    is_grouped = (unit == "") & number.str.contains(_GROUPED)
    number = pl.when(is_grouped).then(number.str.replace_all("[.,]", "")).otherwise(number.str.replace(",", "."))
    scale = unit.replace_strict(_SCALES | {"": 1.0}, default=None, return_dtype=pl.Float64)
    return cells.select(number.cast(pl.Float64, strict=False) * scale).to_series(), cells["unit"].is_in(
        list(_SCALES)
    ).any()


def read_csv(collector: Collector, data: bytes) -> None:
    try:
        if not (start := GRAFANA.match(data)):
            raise csv.Error
        header, separator = start["header"].decode(errors="replace").rstrip("\r"), start["separator"].decode()
        legends = next(csv.reader([header], delimiter=separator, skipinitialspace=True))
        schema = {str(column): pl.String for column in range(len(legends))}
        table = pl.read_csv(
            data[start.end() :], has_header=False, separator=separator, schema=schema, truncate_ragged_lines=True
        )
    except csv.Error, pl.exceptions.PolarsError:
        raise limits.UnreadableError("is Grafana's CSV, but its rows do not fit its header") from None
    written = list(map(_stamp, table["0"]))
    if not (first := written[0]):
        raise limits.UnreadableError(
            f"is Grafana's CSV with times such as {table['0'][0]!r}, in which day and month cannot be told apart."
            " Download it again with Formatted data switched off"
        )
    times = pl.Series(
        [stamp and (stamp.wall_us or 0) // 1000 - (stamp.offset_s or 0) * 1000 for stamp in written], dtype=pl.Int64
    )
    for column, legend in enumerate(legends[1:], 1):
        sizes, has_unit = _sizes(table[str(column)])
        is_remark = sizes.null_count() == len(sizes) and table[str(column)].str.contains("^[A-Za-z ]+$").any()
        if not is_remark and (series := _series(collector, legend.strip(), column)):
            series.has_zone = first.offset_s is not None
            if has_unit:
                collector.in_bytes.add(series.key)
            samples = pl.DataFrame({"time_ms": times, "value": sizes}).drop_nulls().sort("time_ms")
            collector.add(samples.with_columns(key=pl.lit(series.key, pl.Int64)))
