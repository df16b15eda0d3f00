"""Read systemd's binary journal, as https://systemd.io/JOURNAL_FILE_FORMAT describes it.

A writer only appends objects, and an entry follows its fields. So the objects are walked in order and no index is
trusted: a file that is cut, damaged or still being written gives every entry that is whole.
"""

import mmap
import os
import re
import struct
from collections.abc import Iterator
from itertools import islice
from typing import IO

import msgspec

from parsers.files.limits import UnreadableError
from parsers.patterns import regex

SIGNATURE = b"LPKSHHRH"
TIME = "__REALTIME_TIMESTAMP"
Entry = dict[str, str]  # Fields under journalctl's names. An empty one stands for entries that were lost.

_FIELDS = frozenset({
    b"MESSAGE", b"_HOSTNAME", b"SYSLOG_IDENTIFIER", b"_SYSTEMD_UNIT", b"_COMM", b"_PID", b"_TRANSPORT", b"_BOOT_ID",
    b"_SOURCE_MONOTONIC_TIMESTAMP", b"CONTAINER_NAME",
})  # fmt: skip
_FIELD_BYTES = 64 << 10  # journald itself breaks a line at 48 KiB.
_LZ4_BYTES = 16 << 20  # An LZ4 block cannot be opened in part.
_CACHE_BYTES = 8 << 20
_CACHE_SLOT_BYTES = 150

_HEADER = struct.Struct("<12xI72xQ40xQ8xQ24xQ16x")
_KNOWN_FEATURES, _COMPACT = 0b11111, 0b10000
_OBJECT = struct.Struct("<BB6xQ")
_DATA, _ENTRY, _LAST_TYPE = 1, 3, 7
_XZ, _LZ4, _ZSTD = 1, 2, 4
_ENTRY_TIME = struct.Struct("<24xQ")
_ENTRY_ITEMS_AT = 64
_ENTRY_BYTES = 1 << 16
_ENTRY_START = regex(rb"\x03\0{7}..\0{6}", re.DOTALL)
_YEAR_2000_US, _YEAR_2200_US = 946_684_800_000_000, 7_258_118_400_000_000


def _inflated(payload: bytes, method: int) -> bytes:
    """Raise ValueError for a payload that is damaged."""
    if method == _LZ4:
        from lz4 import block  # type: ignore[import-untyped]

        if (size := int.from_bytes(payload[:8], "little")) > _LZ4_BYTES:
            return b""
        try:
            return bytes(block.decompress(payload[8:], uncompressed_size=size)[:_FIELD_BYTES])
        except block.LZ4BlockError as error:
            raise ValueError from error
    import lzma
    from compression import zstd

    try:
        return (lzma.LZMADecompressor() if method == _XZ else zstd.ZstdDecompressor()).decompress(payload, _FIELD_BYTES)
    except (lzma.LZMAError, zstd.ZstdError) as error:
        raise ValueError from error


class _Fields(dict[int, tuple[str, str] | None]):
    """Each field by its offset, read when first asked for. Most are shared by thousands of entries."""

    def __init__(self, data: mmap.mmap, payload_at: int) -> None:
        self._data, self._payload_at, self._held = data, payload_at, 0

    def __missing__(self, at: int) -> tuple[str, str] | None:
        kind, method, size = _OBJECT.unpack_from(self._data, at)
        if kind != _DATA or method not in (0, _XZ, _LZ4, _ZSTD) or not self._payload_at <= size <= len(self._data) - at:
            raise ValueError
        payload = self._data[at + self._payload_at : at + min(size, _LZ4_BYTES if method else _FIELD_BYTES)]
        name, _, value = (_inflated(payload, method) if method else payload).partition(b"=")
        self._held += _CACHE_SLOT_BYTES + len(value)
        if self._held > _CACHE_BYTES:
            self.clear()
            self._held = 0
        field = self[at] = (name.decode(), value.decode(errors="replace")) if name in _FIELDS else None
        return field


class Journal:
    """One file. `failure` completes a sentence about it, once its entries have been read."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        header = file.read(_HEADER.size)
        if not header.startswith(SIGNATURE):
            raise UnreadableError("is not a binary journal")
        if len(header) < _HEADER.size:
            raise UnreadableError("is cut short")
        features, self._first_object, self._last_object, self._count, first_us = _HEADER.unpack(header)
        if features & ~_KNOWN_FEATURES:
            raise UnreadableError(
                "is a binary journal in a newer format; convert it with `journalctl --file FILE -o json`"
            )
        self._file, self._is_compact = file, bool(features & _COMPACT)
        self.first_us: int | None = first_us or None
        self.failure: str | None = None

    def entries(self, since_us: int = 0) -> Iterator[Entry]:
        if os.fstat(self._file.fileno()).st_size <= self._last_object:
            self.failure = "is cut short"
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            field_at = _Fields(data, 72 if self._is_compact else 64).__getitem__
            for at, size in self._entry_objects(data):
                try:
                    if not _ENTRY_ITEMS_AT < size < _ENTRY_BYTES:
                        raise ValueError
                    (time_us,) = _ENTRY_TIME.unpack_from(data, at)
                    if time_us >= _YEAR_2200_US:
                        raise ValueError
                    if time_us < since_us:
                        continue
                    items = memoryview(data[at + _ENTRY_ITEMS_AT : at + size])
                    offsets = items.cast("I") if self._is_compact else items.cast("Q")[::2]
                    entry = dict(filter(None, map(field_at, offsets)))
                except ValueError, TypeError, OverflowError, struct.error:
                    self.failure = self.failure or "is damaged in places"
                    yield {}
                else:
                    entry[TIME] = str(time_us)
                    yield entry

    def _entry_objects(self, data: mmap.mmap) -> Iterator[tuple[int, int]]:
        """Yield each entry's offset and size, and a size of 0 wherever some were lost."""
        at, end, seen = self._first_object, len(data), 0
        last, read = min(self._last_object, end - _OBJECT.size), _OBJECT.unpack_from
        while at <= last:
            kind, _, size = read(data, at)
            if 0 < kind <= _LAST_TYPE and _OBJECT.size <= size <= end - at:
                if kind == _ENTRY:
                    seen += 1
                    yield at, size
                at += (size + 7) & ~7
            elif following := _next_entry(data, at + 8):
                yield at, 0
                at = following
            else:
                break
        if seen < self._count:
            if at <= self._last_object and (at + _OBJECT.size > end or at + read(data, at)[2] > end):
                self.failure = "is cut short"
            elif not self.failure:
                yield at, 0


def _next_entry(data: mmap.mmap, start: int) -> int | None:
    """Find where entries go on after damage."""
    while found := _ENTRY_START.search(data, start):
        at, start = found.start(), found.start() + 1
        is_whole = at % 8 == 0 and at + _ENTRY_ITEMS_AT <= len(data)
        if is_whole and _YEAR_2000_US < _ENTRY_TIME.unpack_from(data, at)[0] < _YEAR_2200_US:
            return at
    return None


def json_lines(journal: Journal) -> Iterator[bytes]:
    """Yield blocks of what `journalctl -o json` prints, with an elision wherever entries were lost."""
    entries, encode = journal.entries(), msgspec.json.Encoder().encode
    while batch := list(islice(entries, 500)):
        yield b"\n".join([encode(entry) if entry else b"..." for entry in batch]) + b"\n"
