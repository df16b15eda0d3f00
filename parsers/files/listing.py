"""The files that the arguments stand for: paths, folders, URLs and stdin."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import IO, NamedTuple

from parsers.files import passed_over, streams

STDIN = "-"
_KERNELS_TREES = ("/proc/", "/sys/", "/dev/")  # Reading there may never end.


class Input(NamedTuple):
    """One file to read. `name` is its path as reached from the argument, and what findings cite."""

    name: str
    size: int | None = None
    was_named: bool = True  # Given on the command line, not found in a folder.
    folder: str = ""  # What a relative name starts from, on a machine with another working directory.
    why_not: str | None = None  # Why it is not to be opened, as the rest of a sentence about it.

    @property
    def cited(self) -> str:
        """Return the name as reports print it."""
        return "stdin" if self.name == STDIN else os.fsencode(self.name).decode(errors="replace")


def _why_not_followed(link: str, top: str | None) -> str | None:
    """Return why a link is not followed, if it is not. `top` is the folder of the bundle that holds the link."""
    target = os.path.realpath(link)
    if top is not None and not target.startswith(os.path.join(os.path.realpath(top), "")):
        return "is a link that leaves its bundle, and was not followed: it would lead to this machine's own files"
    if f"{target}/".startswith(_KERNELS_TREES):
        return "is a link into the running kernel's files, and was not followed"
    return passed_over.APPLICATIONS_LOG if passed_over.is_applications(target) else None


def _walk(folder: str, walked: set[str], links: list[str]) -> Iterator[Input]:
    """Yield the files under a folder, and put its symbolic links in `links`."""
    if (real := os.path.realpath(folder)) in walked:
        return
    walked.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield Input(folder)
        return
    for entry in entries:
        if entry.is_symlink():
            links.append(entry.path)
        elif entry.is_dir():
            yield from _walk(entry.path, walked, links) if entry.name not in (".git", ".kube-inquest") else ()
        elif entry.is_file():
            yield Input(entry.path, entry.stat().st_size, was_named=False)


def _in_folder(folder: str) -> list[Input]:
    """Return a folder's files. Links come last, so that a file with two names keeps its own."""
    walked: set[str] = set()
    links: list[str] = []
    found = list(_walk(folder, walked, links))
    layouts = passed_over.Layouts(file.name for file in found)
    for link in links:  # It grows as linked folders are walked.
        top, target = layouts.top_of(link), os.path.join(os.path.realpath(link), "")
        is_a_loop = os.path.join(os.path.realpath(os.path.dirname(link)), "").startswith(target)
        if is_a_loop or layouts.is_system_file(link):
            continue
        if why_not := _why_not_followed(link, top):
            found.append(Input(link, was_named=False, why_not=why_not))
        elif os.path.isdir(link):
            found += _walk(link, walked, links)
        elif os.path.isfile(link):
            found.append(Input(link, os.path.getsize(link), was_named=False))
        elif not os.path.exists(link) and top is None:  # Bundles are full of links to what was not collected.
            found.append(Input(link, was_named=False, why_not="is a link that leads nowhere"))
    return found


def _once_each(found: Iterable[Input]) -> list[Input]:
    """Return each file once.

    Of a file's several names, keep one that is read: the one that was given, or else the one that is no link.
    """
    best: dict[str, tuple[tuple[bool, bool, bool, str], Input]] = {}
    for file in found:
        is_local = file.size is not None and "://" not in file.name
        real = os.path.realpath(file.name) if is_local else file.name
        rank = (not file.was_named, bool(file.why_not), real != os.path.abspath(file.name), file.name)
        if real not in best or rank < best[real][0]:
            best[real] = rank, file
    return [file for _, file in best.values()]


def inputs(paths: Iterable[str]) -> list[Input]:
    """List the files that the arguments stand for, each once and in an order that does not depend on theirs."""
    found: list[Input] = []
    for path in paths:
        if "://" in path:
            from parsers.files.urls import remote_files

            found += (Input(name, size, name == path) for name, size in remote_files(path))
        elif os.path.isdir(path):
            found += _in_folder(path)
        else:
            found.append(Input(path, os.path.getsize(path) if os.path.isfile(path) else None))
    layouts = passed_over.Layouts(file.name for file in found)
    judged = (
        file._replace(why_not=passed_over.APPLICATIONS_LOG)
        if not file.was_named and layouts.is_applications(file.name)
        else file
        for file in found
        if file.was_named or not layouts.is_system_file(file.name)
    )
    return sorted(_once_each(judged), key=lambda file: file.name)


def opened(source: Input) -> AbstractContextManager[IO[bytes]]:
    name = source.name
    if name == STDIN:
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # A wider pipe saves the writer and us from taking turns every 64 KiB.
                fcntl.fcntl(sys.stdin.buffer, fcntl.F_SETPIPE_SZ, streams.PIECE_BYTES)
        return nullcontext(sys.stdin.buffer)
    if "://" in name:
        from parsers.files.urls import open_remote

        return open_remote(name)
    return open(os.path.join(source.folder, name), "rb", buffering=0)
