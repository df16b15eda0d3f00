"""Find the few lines that matter in a stream of bytes, without decoding the rest."""

import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

import hyperscan
import stringzilla

from parsers import daemons, kernel, kubelet
from parsers.messages import Wording

WORDINGS = (
    *kubelet.WORDINGS,
    *daemons.RUNTIMES,
    *daemons.KILLERS,
    *daemons.CONTROLLERS,
    *kernel.WORDINGS,
    *daemons.MARKS,
)
COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]")

# On a line that is no log line, any of these shows that kubectl output or a settings file is at hand.
_DOCUMENT_SIGNS = (
    "apiVersion", "involvedObject", "KubeEventType", "\nkind:", "\nName:", "Exit Code:", "exitCode:", 'exitCode"',
    "OOMKill", "Evicted", "evicted\n", "evicted\r", "evicting pod", "Reason:", "reason:", 'reason"', "Status:  ",
    "Normal  ", "Warning  ", "Normal\t", "Warning\t", "m Normal ", "s Normal ", "m Warning ", "s Warning ",
    "STATUS ", " Running ", "Completed ", "ContainerStatusUnknown", "Error  ", "evictionHard", "evictionSoft",
    "imageGC", "eviction-hard", "eviction-soft", "image-gc-", "Mounted on", "IMAGE ID", "repoTags", "nodeName",
    "The node ", "System OOM", "Attempting to reclaim", "ailed to garbage collect", "Insufficient free disk",
    "ephemeral", "Usage of EmptyDir", "Preempted ", "Marking for deletion", "OOM-killed", "Pressure ", "/eviction",
    "node shutdown", "kubeletconfig", " Normal Node", "Warning System", "Warning Evict",
)  # fmt: skip
_WATCHED = (*kubelet.WATCHED, "oom-kill", "Killed process ", "ut of memory", "TaskOOM", "ImageDelete")


class Needle(NamedTuple):
    length: int
    wordings: tuple[Wording, ...]
    repeats: bool  # All its wordings do.
    is_watched: bool
    is_document_sign: bool
    opens_report: bool


_LITERALS = tuple(dict.fromkeys((*(wording.needle for wording in WORDINGS), *_WATCHED, *_DOCUMENT_SIGNS)))
RANK = {wording: rank for rank, wording in enumerate((*WORDINGS, *kernel.BODY))}


def _needle(literal: str) -> Needle:
    wordings = tuple(wording for wording in WORDINGS if wording.needle == literal)
    return Needle(
        len(literal.encode()),
        wordings,
        repeats=bool(wordings) and all(wording.repeats for wording in wordings),
        is_watched=literal in _WATCHED,
        is_document_sign=literal in _DOCUMENT_SIGNS,
        opens_report=any(wording.kind.startswith("oom_") and wording in kernel.WORDINGS for wording in wordings),
    )


NEEDLES = (*map(_needle, _LITERALS), *(Needle(12, (wording,), False, False, False, False) for wording in kernel.BODY))
Hit = tuple[int, int]  # Where a needle ends, and its index in NEEDLES.


class Chunk(NamedTuple):
    """Whole lines. `data` starts with a newline, so that a needle can ask for the start of a line."""

    data: bytes
    hits: list[Hit]
    lines: int
    coloured: bytes | None  # The bytes as written, where colour codes were taken out.


class _Matcher:
    def __init__(self, expressions: Iterable[str], first_id: int, *, literal: bool) -> None:
        encoded = [expression.encode() for expression in expressions]
        self._database = hyperscan.Database()
        self._database.compile(encoded, ids=list(range(first_id, first_id + len(encoded))), flags=0, literal=literal)
        self._local = threading.local()

    def hits(self, data: bytes) -> list[Hit]:
        if not hasattr(self._local, "scratch"):
            self._local.scratch = hyperscan.Scratch(self._database)
        found: list[Hit] = []

        def note(index: int, _start: int, end: int, _flags: int, _context: Any) -> None:
            found.append((end, index))

        self._database.scan(data, match_event_handler=note, scratch=self._local.scratch)
        return found


@cache
def _needles() -> _Matcher:
    return _Matcher(_LITERALS, 0, literal=True)


@cache
def _report_bodies() -> _Matcher:
    return _Matcher((wording.needle for wording in kernel.BODY), len(_LITERALS), literal=False)


def with_report_bodies(chunk: Chunk) -> list[Hit]:
    return sorted(chunk.hits + _report_bodies().hits(chunk.data))


def _scan(data: bytes) -> Chunk:
    coloured = None
    if b"\x1b" in data:  # grep --color paints inside the very words that are looked for.
        coloured, data = data, COLOUR.sub(b"", data)
    return Chunk(data, _needles().hits(data), stringzilla.count(data, b"\n") - 1, coloured)


def scanned(pieces: Iterator[bytes]) -> Iterator[Chunk]:
    """Scan pieces in order. hyperscan releases the GIL, so threads scan while this one reads."""
    first = list(islice(pieces, 2))
    if len(first) < 2:
        yield from map(_scan, first)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    _needles()
    with ThreadPoolExecutor(2) as pool:
        pending: deque[Future[Chunk]] = deque()
        for piece in chain(first, pieces):
            pending.append(pool.submit(_scan, piece))
            if len(pending) > 3:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
