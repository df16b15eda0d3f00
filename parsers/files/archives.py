"""Walk tar and zip archives as streams. Nothing is ever extracted under its own name."""

import stat
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from parsers.files import limits
from parsers.files.limits import UnreadableError
from parsers.files.streams import PIECE_BYTES, Stream, failure_of, from_blocks

Member = tuple[str, Stream]


class _Forward:
    """Lets tarfile skip ahead in a stream, which spares the buffer copies of its own stream mode."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._at = stream, 0

    def read(self, size: int) -> bytes:
        if size > limits.LINE_BYTES:
            raise limits.past(f"{limits.LINE_BYTES >> 20} MiB in one tar header")
        data = self._stream.read(size)
        self._at += len(data)
        return data

    def tell(self) -> int:
        return self._at

    def seek(self, to: int) -> None:
        while self._at < to and self.read(min(to - self._at, PIECE_BYTES)):
            pass


def _member(file: _Forward, size: int, outer: Stream) -> Stream:
    end = file.tell() + size

    def read(wanted: int) -> bytes:
        left = end - file.tell()
        data = file.read(min(wanted, left))
        if left and not data:
            raise EOFError
        return data

    return Stream(read, outer)


def tar_members(stream: Stream) -> Iterator[Member]:
    """Yield the regular files. Links and devices are passed over."""
    file = _Forward(stream)
    try:
        with tarfile.TarFile(fileobj=file, errors="replace") as archive:  # type: ignore[arg-type]
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                if member.isreg() and not member.issparse():
                    yield member.name.removeprefix("./"), _member(file, member.size, stream)
            if file.tell() < archive.offset + tarfile.BLOCKSIZE:
                stream.failure = stream.failure or "is cut short"
    except (tarfile.TarError, ValueError) as error:
        stream.failure = stream.failure or failure_of(error)


@contextmanager
def spooled(stream: Stream) -> Iterator[IO[bytes]]:
    """Copy a stream that must be sought in to a private temporary file."""
    with tempfile.NamedTemporaryFile(prefix="kube-inquest-", suffix=".journal") as file:
        for block in stream.blocks():
            if file.tell() + file.write(block) > limits.SPOOLED_BYTES:
                raise limits.past(f"{limits.SPOOLED_BYTES >> 30} GiB in a zip or binary journal that is itself packed")
        file.flush()
        file.seek(0)
        yield file


def zip_members(file: IO[bytes], stream: Stream) -> Iterator[Member]:
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile, ValueError, NotImplementedError, OSError:
        stream.failure = "is cut short"
        yield from _zip_members_without_index(file, stream)
        return
    with archive:
        for member in archive.infolist():
            if member.flag_bits & 1:
                raise UnreadableError("is encrypted; unpack it with its password and analyse the folder")
            if member.is_dir() or stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG):
                continue
            try:
                opened = archive.open(member)
            except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
                stream.failure = f"is damaged or uses an unsupported method ({error})"
                continue
            with opened:
                yield member.filename, Stream(opened.read, stream)


def _zip_members_without_index(file: IO[bytes], stream: Stream) -> Iterator[Member]:
    """Yield the members of a zip that was cut short.

    A zip's index is at its end, so a cut one is read by the header in front of each member.
    """
    import struct
    import zlib

    def content(method: int, size: int) -> Iterator[bytes]:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        while (not inflater.eof) if method else size:
            if not (data := file.read(4096 if method else min(size, PIECE_BYTES))):
                raise EOFError
            size -= len(data)
            yield inflater.decompress(data) if method else data
        file.seek(-len(inflater.unused_data), 1)

    file.seek(0)
    while len(header := file.read(30)) == 30 and header.startswith(b"PK\x03\x04"):
        flags, method, size, name_length, extra_length = struct.unpack("<6xHH8xI4xHH", header)
        if flags & 1 or method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return
        name = file.read(name_length + extra_length)[:name_length].decode(errors="replace")
        member = from_blocks(content(method, size), stream)
        yield name, member
        for _ in member.blocks():
            pass
        if flags & 8:  # Sizes follow the data.
            file.read(12 if file.read(4) == b"PK\x07\x08" else 8)
