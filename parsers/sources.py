"""From a path to frames: folders, stdin, compression and archives, each known by its content."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import IO, NamedTuple

from parsers import bundles, limits, streams
from parsers.frames import Frames, Problem
from parsers.limits import UnreadableError
from parsers.streams import Progress, Stream
from parsers.texts import TextReader

STDIN = "-"
FRAMES_HEADER = b'{"kube_inquest_frames":'
# Our own reports quote evidence, and must not be taken for it.
_OWN_OUTPUT = re.compile(
    rb'\A(?:# kube-inquest |id,kind,cause,basis,|\{\s*"product": "kube-inquest")'
    rb'|<meta name="generator" content="kube-inquest">'
    rb"|\((?:stated|inferred|undetermined)\) +[a-z]+-[0-9a-f]{6,12}\r?\n"
)
_NOT_EVIDENCE = "was not opened: by its path it is an application's log or may hold credentials"


class Input(NamedTuple):
    """One file to read. `name` is its path as reached from the argument, and what findings cite."""

    name: str
    size: int | None = None
    was_named: bool = True  # Given on the command line, not found in a folder.
    folder: str = ""  # What a relative name starts from, on a machine with another working directory.

    @property
    def cited(self) -> str:
        """Return the name as reports print it."""
        return "stdin" if self.name == STDIN else os.fsencode(self.name).decode(errors="replace")


def _walk(folder: str) -> Iterator[Input]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield Input(folder)
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path) if entry.name != ".git" else ()
        elif entry.is_file(follow_symlinks=False):
            yield Input(entry.path, entry.stat().st_size, was_named=False)


def inputs(paths: Iterable[str]) -> list[Input]:
    """List the files that the arguments stand for, each once and in an order that does not depend on theirs."""
    found: dict[str, Input] = {}
    for path in paths:
        if "://" in path:
            from parsers.remote import remote_files

            listed: Iterable[Input] = (Input(name, size, name == path) for name, size in remote_files(path))
        elif os.path.isdir(path):
            listed = _walk(path)
        else:
            listed = [Input(path, os.path.getsize(path) if os.path.isfile(path) else None)]
        found.update((each.name, each) for each in listed if each.was_named or each.name not in found)
    return sorted(found.values(), key=lambda each: each.name)


def _open(source: Input) -> AbstractContextManager[IO[bytes]]:
    name = source.name
    if name == STDIN:
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # A wider pipe saves the writer and us from taking turns every 64 KiB.
                fcntl.fcntl(sys.stdin.buffer, fcntl.F_SETPIPE_SZ, streams.PIECE_BYTES)
        return nullcontext(sys.stdin.buffer)
    if "://" in name:
        from parsers.remote import open_remote

        return open_remote(name)
    return open(os.path.join(source.folder, name), "rb", buffering=0)


def read_source(source: Input, progress: Progress | None = None) -> Frames:
    """Read one file. It depends on nothing else, so any thread or machine gives the same frames."""
    frames = Frames()
    name = source.cited
    if not source.was_named and bundles.is_never_read(name):
        frames.problems.append(Problem(name, _NOT_EVIDENCE, skipped=True))
        return frames
    try:
        with _open(source) as file:
            seekable = file if source.size and "://" not in name else None
            _read(name, Stream(file.read, progress=progress), frames, 0, seekable)
    except OSError as error:
        frames.problems.append(Problem(name, f"cannot be read ({error.strerror or error})", skipped=True))
    return frames


def _read(name: str, stream: Stream, frames: Frames, depth: int, file: IO[bytes] | None = None) -> None:
    """Read a file or member. Whatever stops it becomes a problem, and what came before is kept."""
    layers, sources = [stream], len(frames.sources)
    try:
        while inner := streams.decompressed(layers[-1]):
            layers.append(inner)
            if len(layers) > limits.ARCHIVE_NESTING + 1:
                raise limits.past(f"{limits.ARCHIVE_NESTING} layers of compression")
        _read_content(name, layers[-1], frames, depth, file if len(layers) == 1 else None)
    except UnreadableError as error:
        if depth and isinstance(error, limits.ExpansionError):
            raise
        layers[0].failure = str(error)
    if failure := next((layer.failure for layer in layers if layer.failure), None):
        is_partial = any(source.formats for source in frames.sources[sources:])
        frames.problems[:] = [each for each in frames.problems if not (each.source == name and each.skipped)]
        what = f"{failure}; what came before was read" if is_partial else failure
        frames.problems.append(Problem(name, what, skipped=not is_partial))


def _read_content(name: str, stream: Stream, frames: Frames, depth: int, file: IO[bytes] | None) -> None:
    head = stream.peek(512)
    if head.startswith((b"age-encryption.org", b"-----BEGIN AGE", b"-----BEGIN PGP", b"Salted__", b"\x8c\x0d\x04")):
        raise UnreadableError("is encrypted; decrypt it and analyse the result")
    if head.startswith((b"PAR1", FRAMES_HEADER)):
        from parsers import stored

        stored.read_stored(name, stream, frames)
    elif head[257:262] == b"ustar" or head.startswith((b"PK\x03\x04", b"LPKSHHRH")):
        _read_packed(name, stream, frames, depth, file)
    elif _OWN_OUTPUT.search(stream.peek(2048)) or (b'"schema_version"' in head and "!" in name):
        if "!" not in name:
            raise UnreadableError("is kube-inquest's own output, not evidence")
    elif bundles.tells_context(name):
        frames.context += bundles.context_in(name, stream.read(1 << 20).decode(errors="replace"))
    else:
        _read_text(name, frames, lambda reader: reader.read(stream))


def _read_packed(name: str, stream: Stream, frames: Frames, depth: int, file: IO[bytes] | None) -> None:
    from parsers import archives

    head = stream.peek(8)
    if depth >= limits.ARCHIVE_NESTING:
        raise limits.past(f"{limits.ARCHIVE_NESTING} archives inside one another")
    if not head.startswith((b"PK\x03\x04", b"LPKSHHRH")):
        _read_members(name, archives.tar_members(stream), frames, depth)
        return
    with nullcontext(file) if file and head.startswith(b"PK") else archives.spooled(stream) as whole:
        if head.startswith(b"PK"):
            stream.taken = max(stream.taken, whole.seek(0, os.SEEK_END))
            _read_members(name, archives.zip_members(whole, stream), frames, depth)
        else:
            with archives.journal_as_json(whole, stream) as entries:
                _read_text(name, frames, lambda reader: reader.read(entries, "entry {}"))


def _read_members(archive: str, members: Iterator[tuple[str, Stream]], frames: Frames, depth: int) -> None:
    for count, (member, stream) in enumerate(members, 1):
        name = f"{archive}!{member}"
        if count > limits.ARCHIVE_MEMBERS:
            raise limits.past(f"{limits.ARCHIVE_MEMBERS:,} members in one archive")
        if bundles.is_never_read(f"!{member}"):
            frames.problems.append(Problem(name, _NOT_EVIDENCE, skipped=True))
        elif bundles.tells_context(name) or not bundles.is_system_file(name):
            own = Frames()
            try:
                _read(name, stream, own, depth + 1)
            finally:
                frames.extend(own)


def _read_text(name: str, frames: Frames, read: Callable[[TextReader], None]) -> None:
    reader = TextReader(name, frames)
    try:
        read(reader)
    finally:
        reader.finish()
        frames.context += bundles.context_of_path(name)
