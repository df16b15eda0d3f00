"""From a path to records: folders, stdin, compression and archives, each known by its content."""

import os
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import IO

from parsers.detect import TextReader
from parsers.documents import SAVED_REPORT
from parsers.files import bundles, limits, passed_over, streams
from parsers.files.limits import UnreadableError
from parsers.files.listing import Input, opened
from parsers.files.streams import Progress, Stream
from parsers.patterns import regex
from parsers.records.sources import FileError, Records

SHARE_BYTES = 32 << 20  # For less, another process starts too late to help.
RECORDS_HEADER = b'{"kube_inquest_frames":'
# Our own reports quote evidence, and must not be taken for it.
_OWN_OUTPUT = regex(
    rb'\A(?:# kube-inquest |id,kind,cause,basis,|\{\s*"product": "kube-inquest")'
    rb'|<meta name="generator" content="kube-inquest">'
    rb"|\((?:stated|inferred|undetermined)\) +[a-z]+-[0-9a-f]{6,12}\r?\n"
    rb"|\A(?:.*\n){1,12}(?:1  |   )(?=.{77}).* [0-9a-f]{6,12}\r?\n"  # The first problem's heading.
    rb"|\A.+\n.+[( ]id [0-9a-f]{6,12}\)\r?\n"  # The same in brief.
    rb"|\A(?:The audit found \d|Of [\d,]+ findings?: |Not settled: |No eviction, image deletion or OOM kill is shown)"
)


def read_source(source: Input, progress: Progress | None = None) -> Records:
    """Read one file. It depends on nothing else, so any thread or machine gives the same records."""
    records = Records()
    name = source.cited
    if source.why_not:
        records.problems.append(FileError(name, source.why_not, skipped=True))
        return records
    try:
        with opened(source) as file:
            seekable = file if source.size and "://" not in name else None
            stream = Stream(file.read, progress=progress)
            if seekable and not source.folder:  # With a folder, it is read on another machine or is soon deleted.
                stream.path = source.name
            _read(name, stream, records, 0, seekable)
    except OSError as error:
        records.problems.append(FileError(name, f"cannot be read ({error.strerror or error})", skipped=True))
    return records


def work_of(source: Input) -> int:
    """Return about how many bytes of plain text take as long to read."""
    return (source.size or 0) * (10 if source.name.endswith(("z", "zip", "zst", "bz2")) else 1)


def _read_each(sources: list[Input]) -> list[Records]:
    return [read_source(source) for source in sources]


def _shares(sources: list[Input]) -> list[list[Input]]:
    """Return what each helper is to read. The longest file stays here, where its records need no pickling."""
    local = sorted((source for source in sources if source.size and "://" not in source.name), key=work_of)
    if sum(map(work_of, local[:-1])) < SHARE_BYTES:
        return []
    from parsers.processes import spare_cores

    shares: list[list[Input]] = [[] for _ in range(spare_cores() + 1)]
    loads = [0] * len(shares)
    for source in reversed(local):
        shares[least := loads.index(min(loads))].append(source)
        loads[least] += work_of(source)
    return [share for share, load in zip(shares[1:], loads[1:], strict=True) if load >= SHARE_BYTES // 2]


def read_sources(sources: list[Input], progress: Progress | None = None) -> list[Records]:
    """Return each file's records, in the order given."""
    done: dict[Input, Records] = {}
    if shares := _shares(sources):
        from parsers.processes import elsewhere

        theirs = {source for share in shares for source in share}
        with elsewhere([partial(_read_each, share) for share in shares]) as results:
            done = {source: read_source(source, progress) for source in sources if source not in theirs}
            for share, result in zip(shares, results, strict=True):
                done.update(zip(share, result() or (), strict=False))
                if progress:
                    progress(sum(source.size or 0 for source in share if source in done))
    return [done.pop(source) if source in done else read_source(source, progress) for source in sources]


def _read(name: str, stream: Stream, records: Records, depth: int, file: IO[bytes] | None = None) -> None:
    """Read a file or member. Whatever stops it becomes a problem, and what came before is kept."""
    layers, sources = [stream], len(records.sources)
    try:
        while inner := streams.decompressed(layers[-1]):
            layers.append(inner)
            if len(layers) > limits.ARCHIVE_NESTING + 1:
                raise limits.past(f"{limits.ARCHIVE_NESTING} layers of compression")
        _read_content(name, layers[-1], records, depth, file if len(layers) == 1 else None)
    except UnreadableError as error:
        if depth and isinstance(error, limits.ExpansionError):
            raise
        layers[0].failure = str(error)
    if failure := next((layer.failure for layer in layers if layer.failure), None):
        is_partial = any(source.formats for source in records.sources[sources:])
        records.problems[:] = [error for error in records.problems if not (error.source == name and error.skipped)]
        what = f"{failure}; what came before was read" if is_partial else failure
        records.problems.append(FileError(name, what, skipped=not is_partial))


def _read_content(name: str, stream: Stream, records: Records, depth: int, file: IO[bytes] | None) -> None:
    head = stream.peek(512)
    if head.startswith((b"age-encryption.org", b"-----BEGIN AGE", b"-----BEGIN PGP", b"Salted__", b"\x8c\x0d\x04")):
        raise UnreadableError("is encrypted; decrypt it and analyse the result")
    if head.startswith((b"PAR1", RECORDS_HEADER)):
        from parsers.exports import copies, own

        own.read_stored(name, stream, stored := Records())
        stored.context += copies.marks(name, stored, is_export=head.startswith(b"PAR1"))
        records.extend(stored)
    elif head[257:262] == b"ustar" or head.startswith((b"PK\x03\x04", b"LPKSHHRH")):
        _read_packed(name, stream, records, depth, file)
    elif _OWN_OUTPUT.search(stream.peek(2048)) or ("!" in name and SAVED_REPORT.match(head)):
        if "!" not in name:
            raise UnreadableError("is kube-inquest's own output, not evidence")
    elif bundles.holds_context(name):
        records.context += bundles.context_in(name, stream.read(1 << 20).decode(errors="replace"))
    else:
        _read_text(name, records, lambda reader: reader.read(stream))


def _read_packed(name: str, stream: Stream, records: Records, depth: int, file: IO[bytes] | None) -> None:
    from parsers.files import archives

    head = stream.peek(8)
    if depth >= limits.ARCHIVE_NESTING:
        raise limits.past(f"{limits.ARCHIVE_NESTING} archives inside one another")
    if not head.startswith((b"PK\x03\x04", b"LPKSHHRH")):
        _read_members(name, archives.tar_members(stream), records, depth)
        return
    with nullcontext(file) if file and head.startswith(b"PK") else archives.spooled(stream) as whole:
        if head.startswith(b"PK"):
            stream.taken = max(stream.taken, whole.seek(0, os.SEEK_END))
            _read_members(name, archives.zip_members(whole, stream), records, depth)
        else:
            from parsers.files.journal import Journal, json_lines

            journal = Journal(whole)
            entries = streams.from_blocks(json_lines(journal), stream)
            _read_text(name, records, lambda reader: reader.read(entries, "entry {}"))
            stream.failure = stream.failure or journal.failure or entries.failure


def _read_members(archive: str, members: Iterator[tuple[str, Stream]], records: Records, depth: int) -> None:
    """A layout may show itself only after its files, so what those gave is held back until the end."""
    layouts = passed_over.Layouts(())
    held: list[tuple[str, Records]] = []
    try:
        for count, (member, stream) in enumerate(members, 1):
            name = f"{archive}!{member}"
            if count > limits.ARCHIVE_MEMBERS:
                raise limits.past(f"{limits.ARCHIVE_MEMBERS:,} members in one archive")
            layouts.add(member)
            is_system_file = passed_over.is_system_file(member, archive) or layouts.is_system_file(member)
            if layouts.is_applications(member):
                records.problems.append(FileError(name, passed_over.APPLICATIONS_LOG, skipped=True))
            elif bundles.holds_context(name) or not is_system_file:
                own = Records()
                try:
                    _read(name, stream, own, depth + 1)
                finally:
                    if passed_over.may_be_applications(member):
                        held.append((member, own))
                    else:
                        records.extend(own)
    finally:
        for member, own in held:
            if layouts.is_applications(member):
                records.problems.append(FileError(f"{archive}!{member}", passed_over.APPLICATIONS_LOG, skipped=True))
            else:
                records.extend(own)


def _read_text(name: str, records: Records, read: Callable[[TextReader], None]) -> None:
    reader = TextReader(name, records)
    try:
        read(reader)
    finally:
        reader.finish()
        records.context += bundles.context_of_path(name)
