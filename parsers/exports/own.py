"""Read back the records that `export` and `ticket` store."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from parsers.files.limits import UnreadableError
from parsers.files.streams import Stream
from parsers.records.messages import decode_messages
from parsers.records.samples import Samples, joined
from parsers.records.sources import ROW_TABLES, Records

# Each version added kinds of message, tables and columns. In an earlier one those are unknown.
FORMAT_VERSION = 3
VERSION_KEY, FRAME_KEY = "kube_inquest_frames", "kube_inquest_frame"


class StoredRecords(msgspec.Struct):
    kube_inquest_frames: int
    records: msgspec.Raw = msgspec.field(name="frames")


class _StoredMessages(msgspec.Struct):
    messages: list[msgspec.Raw] = []


class _SampleColumns(msgspec.Struct):
    key: list[int]
    time_ms: list[int | None]
    value: list[float]


def encode_records(records: Records) -> bytes:
    """Return records as JSON, with each table of samples as its columns."""
    return msgspec.json.encode(records, enc_hook=lambda table: table.to_dict(as_series=False))


def _samples(stored: object) -> Samples:
    import polars as pl

    columns = msgspec.structs.asdict(msgspec.convert(stored, _SampleColumns))
    try:
        return Samples(pl.DataFrame(columns, schema=joined([]).schema))
    except (pl.exceptions.PolarsError, TypeError, OverflowError) as error:
        raise ValueError(str(error)) from None


def decode_records(data: bytes | msgspec.Raw) -> Records:
    rows = msgspec.json.decode(data, type=_StoredMessages).messages
    records = msgspec.json.decode(data, type=Records)
    return replace(
        records, messages=decode_messages(rows), samples=[_samples(samples.table) for samples in records.samples]
    )


def rename_sources(records: Records, renamed: Callable[[str], str]) -> None:
    for table in ROW_TABLES:
        for row in getattr(records, table):
            row.origin = replace(row.origin, source=renamed(row.origin.source))
    for others in (records.sources, records.problems, records.context):
        for other in others:
            other.source = renamed(other.source)
    for fact in records.context:
        fact.folder = renamed(fact.folder)


def _check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise UnreadableError(f"is in format version {version}; upgrade kube-inquest to open it")


def _read_parquet(data: bytes) -> Records:
    import polars as pl

    from parsers.records import dataframes

    try:
        metadata = pl.read_parquet_metadata(data)
        if VERSION_KEY not in metadata:
            raise UnreadableError("is a Parquet file that `kube-inquest export` did not write")
        _check_version(int(metadata[VERSION_KEY]))
        name = metadata[FRAME_KEY]
        is_evidence = name in (*dataframes.ROW_TYPES, dataframes.SAMPLES)
        return dataframes.from_data_frames({name: pl.read_parquet(data)}) if is_evidence else Records()
    except (pl.exceptions.PolarsError, KeyError) as error:
        raise ValueError(str(error)) from None


def read_stored(name: str, stream: Stream, records: Records) -> None:
    data = b"".join(stream.blocks())
    folder = name[: max(name.rfind("/"), name.rfind("!")) + 1]
    try:
        if data.startswith(b"PAR1"):
            # An export's files share their sources, so all of them cite through one.
            stored, prefix = _read_parquet(data), f"{folder}messages.parquet!"
        else:
            document = msgspec.json.decode(data, type=StoredRecords)
            _check_version(document.kube_inquest_frames)
            stored, prefix = decode_records(document.records), folder
    except ValueError as error:
        raise UnreadableError(f"is damaged ({str(error).splitlines()[0]})") from None
    rename_sources(stored, lambda source: prefix + source)
    records.extend(stored)
