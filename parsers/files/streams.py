"""Bytes as they arrive: decompressed, counted against the limits, and cut into whole lines."""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import stringzilla

from parsers.files import limits

PIECE_BYTES = 1 << 20
_STEP_BYTES = 1 << 17
_TRAILER_BYTES = 8
_HOLE = b"\0" * 9  # Longer than any length field in journalctl's export format.
Progress = Callable[[int], None]


def failure_of(error: Exception) -> str:
    """Word a decompressor's or an archive's error."""
    return "is cut short" if "end of data" in str(error) else f"is damaged ({error})"


class Stream:
    """A forward-only reader that can look ahead. An error ends it and is kept, so nothing read is lost."""

    def __init__(
        self, read: Callable[[int], bytes], outer: Stream | None = None, progress: Progress | None = None
    ) -> None:
        self._read, self._progress = read, progress
        self.root: Stream = outer.root if outer else self
        self._ahead = b""
        self.taken = 0
        self.failure: str | None = None
        self.path: str | None = None  # Of a plain file that holds these very bytes, and can be opened again.
        self.stop: int | None = None  # Where it pauses, because another process reads on from there.
        self.carried = 0  # Bytes by which its next block is longer.
        self.recut: Callable[[Iterator[bytes]], Iterator[bytes]] = iter  # Mends pieces where a record spans lines.

    @property
    def offset(self) -> int:
        """Return how many bytes have been read and not pushed back."""
        return self.taken - len(self._ahead)

    def _more(self, size: int) -> bytes:
        if self.stop is not None:
            size = min(size, self.stop - self.taken)
        if self.failure or size <= 0:
            return b""
        try:
            data = self._read(size)
        except EOFError:
            self.failure, data = "is cut short", b""
        except limits.ExpansionError:
            raise
        except limits.UnreadableError as error:
            self.failure, data = str(error), b""
        except Exception as error:  # noqa: BLE001 - each decompressor raises a class of its own.
            self.failure, data = failure_of(error), b""
        self.taken += len(data)
        if self._progress:
            self._progress(len(data))
        if self.root is not self and self.taken > limits.EXPANSION_EXEMPT_BYTES:
            if self.taken > limits.DECOMPRESSED_BYTES:
                raise limits.past(f"{limits.DECOMPRESSED_BYTES >> 30} GiB after decompression", limits.ExpansionError)
            if self.taken > self.root.taken * limits.EXPANSION_RATIO:
                raise limits.past(f"{limits.EXPANSION_RATIO}-fold expansion", limits.ExpansionError)
        return data

    def peek(self, size: int) -> bytes:
        while len(self._ahead) < size and (data := self._more(size - len(self._ahead))):
            self._ahead += data
        return self._ahead[:size]

    def read(self, size: int = -1) -> bytes:
        """Return up to `size` bytes, and fewer only at the end."""
        size = size if size >= 0 else PIECE_BYTES
        parts, self._ahead = [self._ahead[:size]], self._ahead[size:]
        missing = size - len(parts[0])
        while missing and (data := self._more(missing)):
            parts.append(data)
            missing -= len(data)
        return parts[1] if len(parts) == 2 and not parts[0] else b"".join(parts)

    def count_as_read(self, size: int) -> None:
        if self._progress:
            self._progress(size)

    def push_back(self, data: bytes) -> None:
        self._ahead = data + self._ahead

    def blocks(self) -> Iterator[bytes]:
        while data := self.read(PIECE_BYTES + self.carried):
            self.carried = 0
            yield data


def starting_at(file: IO[bytes], path: str, offset: int) -> Stream:
    stream = Stream(file.read)
    stream.taken, stream.path = file.seek(offset), path
    return stream


def from_blocks(blocks: Iterator[bytes], outer: Stream | None = None) -> Stream:
    waiting = io.BytesIO()

    def read(size: int) -> bytes:
        nonlocal waiting
        while not (data := waiting.read(size)) and (block := next(blocks, None)) is not None:
            waiting = io.BytesIO(block)
        return data

    return Stream(read, outer)


class _Gzip:
    """isal's own file drops what it has inflated when it meets a cut, and a log's last lines matter most."""

    def __init__(self, file: IO[bytes]) -> None:
        from isal import igzip_lib

        self._file, self._new = file, partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP)
        self._member = self._new()
        self._held = b""

    def _packed(self) -> bytes:
        """Return the next bytes. What may be the checksum comes by itself, so that a wrong one costs no data."""
        packed, self._held = self._held, b""
        if not packed:
            packed = self._file.read(_STEP_BYTES)
            if len(packed) > _TRAILER_BYTES:
                packed, self._held = packed[:-_TRAILER_BYTES], packed[-_TRAILER_BYTES:]
        return packed

    def read1(self, size: int) -> bytes:
        data = b""
        while not data:
            packed = b""
            if self._member.eof:
                if not (packed := self._next_member()):
                    return b""
                self._member = self._new()
            elif self._member.needs_input and not (packed := self._packed()):
                raise EOFError
            data = self._member.decompress(packed, size)
        return data

    def _next_member(self) -> bytes:
        """Return enough to hold its whole header. Members may be padded with NULs."""
        packed = self._member.unused_data.lstrip(b"\0")
        while len(packed) < _STEP_BYTES // 2 and (more := self._packed()):
            packed = (packed + more).lstrip(b"\0")
        return packed


def _xz(file: IO[bytes]) -> Any:
    import lzma

    return lzma.LZMAFile(file)


def _bzip2(file: IO[bytes]) -> Any:
    import bz2

    return bz2.BZ2File(file)


def _zstd(file: IO[bytes]) -> Any:
    from compression import zstd

    return zstd.ZstdFile(file)


_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": _Gzip,
    b"\xfd7zXZ\0": _xz,
    b"BZh": _bzip2,
    b"\x28\xb5\x2f\xfd": _zstd,
}


class _File(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def as_file(stream: Stream) -> io.BufferedReader:
    return io.BufferedReader(_File(stream))


def _unpacked(file: Any, outer: Stream) -> Stream:
    """Damage costs the step in which it lies, so steps are short."""
    return Stream(lambda size: file.read1(min(size, _STEP_BYTES)), outer)


def decompressed(stream: Stream) -> Stream | None:
    """Return the stream inside a compressed one, or None where it is not compressed."""
    head = stream.peek(6)
    for magic, opener in _COMPRESSIONS.items():
        if head.startswith(magic):
            return _unpacked(opener(as_file(stream)), stream)
    return None


def without_holes(data: bytes) -> bytes:
    """Drop the runs of NULs that a crash or `copytruncate` leaves in a log."""
    return re.sub(_HOLE + b"+", b"", data) if b"\0" in data else data


def skip_hole(stream: Stream) -> None:
    while stream.peek(len(_HOLE)) == _HOLE:
        stream.push_back(stream.read().lstrip(b"\0"))
        if stream.peek(1) == b"\0":
            stream.push_back(_HOLE)


def pieces(stream: Stream, marker: bytes | None = None) -> Iterator[bytes]:
    """Yield whole lines, or whole records that start at `marker`, each piece led and ended by a newline.

    Once a piece differs from the file's bytes, `stream.path` is None.
    """
    return stream.recut(_pieces(stream, marker))


def _pieces(stream: Stream, marker: bytes | None) -> Iterator[bytes]:
    rest = b"\n"
    for written in stream.blocks():
        if len(block := without_holes(written)) < len(written):
            stream.path = None
        end = block.rfind(b"\n", 0, block.rfind(marker) + 1 if marker and marker in block else None)
        if end < 0:
            rest += block
            if len(rest) > limits.LINE_BYTES:
                raise limits.past(f"{limits.LINE_BYTES >> 20} MiB in one line")
            continue
        if len(written) < PIECE_BYTES and not stream.failure:
            rest += block
            break
        yield b"".join((rest, memoryview(block)[: end + 1]))
        rest = block[end:]
    if stream.failure:  # The last line may stop inside a number.
        rest = rest[: rest.rfind(b"\n") + 1]
    if len(rest) > 1:
        yield rest if rest.endswith(b"\n") else rest + b"\n"


def through(stream: Stream, ends: dict[bytes, int]) -> Iterator[bytes]:
    """Yield the stream up to and including the first of `ends`, each without as many of its last bytes as it says."""
    size, longest = 4096, max(map(len, ends))
    while block := stream.read(size):
        seam = block[-longest:] + stream.peek(longest)
        stops = [at + len(end) - left for end, left in ends.items() if (at := stringzilla.find(block, end)) >= 0] or [
            max(len(block) - longest, 0) + at + len(end) - left
            for end, left in ends.items()
            if 0 <= (at := seam.find(end)) < min(longest, len(block))
        ]
        if stops:
            block += stream.read(max(min(stops) - len(block), 0))
            stream.push_back(block[min(stops) :])
            yield block[: min(stops)]
            return
        yield block
        size = min(size * 4, PIECE_BYTES)
