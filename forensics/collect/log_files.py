"""Read the files that cover a span of time from a node's /var/log, which every kubelet serves."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import IO

from forensics.collect.log_queries import FURTHEST_WEST, LOST, wall
from forensics.collect.plan import Span
from forensics.collect.running import Refusal, RefusedError
from parsers.files import streams
from parsers.files.journal import TIME, Entry, Journal
from parsers.files.limits import UnreadableError
from parsers.logs.envelopes import unwrap
from parsers.patterns import regex
from parsers.values.stamps import SECOND_US

MOST_FILES = 16  # Of one log. A journal file is at most 128 MiB by default.

_LINK = regex(rb'<a href="([\w@.~-]+/?)">')
_MACHINE = regex(r"[0-9a-f]{32}/")
_MOST_MACHINES = 4  # A node's image may keep the journals of the machines that built it.
_ACTIVE = "system.journal"
# A rotated journal is named for its first entry, and one that was not closed cleanly for when it was set aside.
_ROTATED = regex(
    r"system@(?:[0-9a-f]{32}-[0-9a-f]{16}-(?P<first>[0-9a-f]{16})\.journal|(?P<last>[0-9a-f]{16})-\w+\.journal~)"
)
_WORD = regex(r"[\w./@()-]{1,253}")


def names_in(listing: bytes) -> list[str] | None:
    """Return the names in a folder's listing, or None where the answer is none."""
    if not re.match(rb"\s*<(?:pre|!doctype|html)", listing, re.IGNORECASE):
        return None
    return [name.decode() for name in _LINK.findall(listing)]


def _microseconds(time: datetime) -> int:
    return int(time.timestamp() * SECOND_US)


def journals_for(names: list[str], span: Span) -> list[str]:
    """Return the journal files that may cover a span, newest first."""
    start, end = _microseconds(span.start), span.end and _microseconds(span.end)
    rotated = filter(None, map(_ROTATED.fullmatch, names))
    chosen = [_ACTIVE] if _ACTIVE in names else []
    for found in sorted(rotated, key=lambda found: found["first"] or found["last"], reverse=True):
        at = int(found["first"] or found["last"], 16)
        if end and at > end:
            chosen.clear()
        if found["last"] and at < start:
            break
        if not (end and found["first"] and at > end):
            chosen.append(found[0])
        if found["first"] and at <= start:
            break
    return chosen


@lru_cache(maxsize=4)
def _second(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}"


def _line(entry: Entry) -> str | None:
    """Spell an entry as journalctl does. A program that calls itself the kernel is left out."""
    message, is_kernel = entry.get("MESSAGE", ""), entry.get("_TRANSPORT") == "kernel"
    host, program = entry.get("_HOSTNAME", ""), entry.get("SYSLOG_IDENTIFIER") or entry.get("_COMM", "")
    if is_kernel:
        sender, message = "kernel:", message.replace("\n", "\n ")
        if (uptime := entry.get("_SOURCE_MONOTONIC_TIMESTAMP", "")).isdecimal():
            sender += f" [{uptime[:-6] or 0}.{uptime[-6:]:0>6}]"
    elif (
        _WORD.fullmatch(program)
        and not re.search("kernel|vmunix|dmesg|kmsg", program)
        and "CONTAINER_NAME" not in entry
    ):
        pid = entry.get("_PID", "")
        sender, message = f"{program}[{pid if pid.isdecimal() else 0}]:", message.partition("\n")[0]
    else:
        return None
    seconds, fraction = divmod(int(entry[TIME]), SECOND_US)
    return f"{_second(seconds)}.{fraction:06}+0000 {f'{host} ' if _WORD.fullmatch(host) else ''}{sender} {message}\n"


def journal_lines(entries: Iterable[Entry]) -> Iterator[bytes]:
    boot: str | None = None
    for entry in entries:
        if not entry:
            yield LOST
        elif line := _line(entry):
            earlier_boot, boot = boot, entry.get("_BOOT_ID", boot)
            if earlier_boot not in (boot, None):
                yield f"-- Boot {boot} --\n".encode()
            yield from (part + b"\n" for part in line.encode(errors="replace").split(b"\n")[:-1])


class LogFiles:
    """`failures` says what kept the lines from being whole."""

    def __init__(self, get: Callable[[str], IO[bytes]], span: Span, now: datetime) -> None:
        self._get, self._span, self._now = get, span, now
        self.failures: list[str] = []

    def listed(self, folder: str = "") -> list[str]:
        with self._get(f"logs/{folder}") as answer:
            return names_in(answer.read()) or []

    def _newest_first(
        self, paths: list[str], begins_early_enough: Callable[[IO[bytes]], bool], opened: ExitStack
    ) -> Iterator[tuple[str, IO[bytes]]]:
        for path in paths[:MOST_FILES]:
            try:
                file = opened.enter_context(self._get(f"logs/{path}"))
                is_enough = begins_early_enough(file)
            except (RefusedError, UnreadableError) as error:
                self.failures.append(f"/var/log/{path}: {error}")
                return
            yield path, file
            if is_enough:
                return
        if len(paths) > MOST_FILES:
            self.failures.append(f"only the newest {MOST_FILES} files of /var/log/{paths[0]} were read")

    def _journal_folders(self, machine_id: str | None) -> list[tuple[str, list[str]]]:
        """Return the node's own folder with its names, or every machine's where it has none."""
        if _MACHINE.fullmatch(f"{machine_id}/"):
            try:
                return [(folder := f"journal/{machine_id}/", self.listed(folder))]
            except RefusedError as error:
                if error.kind is not Refusal.NOT_FOUND:
                    raise
        folders = [f"journal/{name}" for name in self.listed("journal/") if _MACHINE.fullmatch(name)]
        return [(folder, self.listed(folder)) for folder in folders[:_MOST_MACHINES]]

    def journal_entries(self, machine_id: str | None, since: datetime) -> Iterator[Entry]:
        """Yield the entries from `since` on, of the files that cover the span."""
        start_us = _microseconds(self._span.start)
        for folder, names in self._journal_folders(machine_id):
            paths = [folder + name for name in journals_for(names, self._span)]
            with ExitStack() as opened:
                files = self._newest_first(paths, lambda file: 0 < (Journal(file).first_us or 0) <= start_us, opened)
                for path, file in reversed(list(files)):
                    journal = Journal(file)
                    yield from journal.entries(_microseconds(since))
                    if journal.failure:
                        self.failures.append(f"/var/log/{path} {journal.failure}")

    def text_lines(self, log: str, names: list[str]) -> Iterator[bytes]:
        """Yield a syslog file whole, after those rotated from it that may reach into the span."""
        numbered = {int(found[1]): name for name in names if (found := re.fullmatch(rf"{log}\.(\d+)(?:\.\w+)?", name))}
        dated = [name for name in names if re.fullmatch(rf"{log}-\d{{8}}[\w.-]*", name)]
        paths = [log, *(numbered[number] for number in sorted(numbered)), *sorted(dated, reverse=True)]
        with ExitStack() as opened:
            for path, file in reversed(list(self._newest_first(paths, self._begins_before_span, opened))):
                stream = _unpacked(file)
                yield from (line for line in streams.as_file(stream) if line.endswith(b"\n"))
                if stream.failure:
                    self.failures.append(f"/var/log/{path} {stream.failure}")

    def _begins_before_span(self, file: IO[bytes]) -> bool:
        stamp = unwrap(_unpacked(file).read(200).decode(errors="replace"), 0).stamp
        if not stamp or not (written := wall(stamp, self._now)):
            return False
        return (
            written - (FURTHEST_WEST if stamp.offset_s is None else timedelta(seconds=stamp.offset_s))
            <= self._span.start
        )


def _unpacked(file: IO[bytes]) -> streams.Stream:
    file.seek(0)
    stream = streams.Stream(file.read)
    return streams.decompressed(stream) or stream
