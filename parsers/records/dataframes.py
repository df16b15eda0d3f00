"""The records as Polars DataFrames. Each schema derives from its record type, so the two cannot drift apart."""

import io
import signal
from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
import polars as pl
from msgspec import inspect

from parsers.records.common import Message
from parsers.records.messages import RECORDS, decode_messages
from parsers.records.samples import Samples, joined
from parsers.records.sources import Records

# Importing Polars makes system calls restart after SIGINT, so that Ctrl-C would no longer end a blocked read.
if hasattr(signal, "siginterrupt"):
    signal.siginterrupt(signal.SIGINT, True)

SAMPLES = "samples"  # These are tables from the start.
ROW_TYPES: dict[str, Any] = {
    field.name: field.type.__args__[0]
    for field in msgspec.structs.fields(Records)
    if field.name not in (SAMPLES, "deferred_logs")
}
_SCALARS = {inspect.IntType: pl.Int64, inspect.BoolType: pl.Boolean, inspect.FloatType: pl.Float64}


def _dtype(kind: inspect.Type) -> Any:
    if isinstance(kind, inspect.UnionType):
        return _dtype(next(member for member in kind.types if not isinstance(member, inspect.NoneType)))
    if isinstance(kind, inspect.StructType):
        return pl.Struct({field.encode_name: _dtype(field.type) for field in kind.fields})
    if isinstance(kind, inspect.CollectionType):
        return pl.List(_dtype(kind.item_type))
    return _SCALARS.get(type(kind), pl.String)


@cache
def schema(row_type: type) -> pl.Schema:
    """Return a frame's columns. All kinds of message share one table, which has the fields of each."""
    records = RECORDS if row_type is Message else (row_type,)
    return pl.Schema({name: dtype for record in records for name, dtype in _dtype(inspect.type_info(record))})


def to_polars(rows: Sequence[Any], columns: pl.Schema) -> pl.DataFrame:
    if not rows:
        return pl.DataFrame(schema=columns)
    return pl.read_ndjson(io.BytesIO(msgspec.json.Encoder().encode_lines(rows)), schema=columns)


def from_polars(frame: pl.DataFrame, row_type: type) -> list[Any]:
    if row_type is Message:
        return decode_messages(frame.write_ndjson().split("\n")[:-1])
    return msgspec.json.Decoder(row_type).decode_lines(frame.write_ndjson())


def data_frames(records: Records) -> dict[str, pl.DataFrame]:
    """Return every frame by its name."""
    tables = {name: to_polars(getattr(records, name), schema(row_type)) for name, row_type in ROW_TYPES.items()}
    keys = pl.col("key").is_in(tables["series"]["key"].implode())
    return tables | {SAMPLES: joined(samples.table for samples in records.samples).filter(keys)}


def from_data_frames(tables: dict[str, pl.DataFrame]) -> Records:
    records = Records(
        **{name: from_polars(table, ROW_TYPES[name]) for name, table in tables.items() if name != SAMPLES}
    )
    if SAMPLES in tables and tables[SAMPLES].height:
        records.samples.append(Samples(joined([tables[SAMPLES]])))
    return records
