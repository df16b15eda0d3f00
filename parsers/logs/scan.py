"""Find the few lines that matter in a stream of bytes, without decoding the rest."""

import threading
from collections import deque
from collections.abc import Callable, Container, Iterator
from functools import cache, cached_property, lru_cache
from itertools import chain, count, islice
from typing import TYPE_CHECKING, Any, NamedTuple

import hyperscan
import stringzilla
from msgspec import Struct

from parsers.frames.common import Kind
from parsers.frames.shelves import JOINS
from parsers.patterns import regex
from parsers.values import mentions
from parsers.wordings import kernel, kubelet, others, runtimes, wrapping
from parsers.wordings.wording import Wording

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

WORDINGS = (
    *kubelet.WORDINGS,
    *runtimes.RUNTIMES,
    *others.KILLERS,
    *others.CONTROLLERS,
    *kernel.WORDINGS,
    *others.MARKS,
)
_DENSE_HITS = 150
# Compiling every needle takes a fifth of a paste's whole time, and is worth it only for more than this.
_SMALL_BYTES, _SMALL_PIECES = 256 << 10, 12
_small_pieces = count()
_COLOUR = regex(wrapping.COLOUR.pattern.encode())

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
    "sourcecomponent", "reportingcontroller", "k8s.event.reason", "involved_object",
    "kube-reserved", "system-reserved", "pod-infra-container-image=", "cgroup-driver=",
)  # fmt: skip
_WATCHED = (*kubelet.WATCHED, "oom-kill", "Killed process ", "ut of memory", "TaskOOM", "ImageDelete")
# A container's end is a join line, unless it has one of these. JSON klog's quote may be escaped or doubled.
_EXITS_137 = (
    "xitCode=137", 'xitCode":137', 'xitCode": 137', 'xitCode\\":137', 'xitCode"":137', "exit_status:137",
    "ExitStatus:137",
)  # fmt: skip
# Said again in the same words, these mean nothing new. A probe that fails again, or a second deletion, does.
TIMELESS = (Kind.LINK, Kind.CONTAINER_ENDED, Kind.IMAGE_NAMED)
RECORDING = "Recording "  # How the kubelet starts to say that a condition of its node changed.


class Needle(Struct, frozen=True, eq=False, dict=True):
    """What finding a literal means. The flags are its wordings', worked out once."""

    length: int
    wordings: tuple[Wording, ...]
    is_watched: bool = False
    is_document_sign: bool = False

    @cached_property
    def joins(self) -> bool:
        is_routine = all(each.repeats and not each.per_process and each.kind in JOINS for each in self.wordings)
        return bool(self.wordings) and is_routine and not self.is_watched and not self.is_document_sign

    @cached_property
    def is_timeless(self) -> bool:
        return all(wording.kind in TIMELESS for wording in self.wordings)

    @cached_property
    def is_a_condition(self) -> bool:
        return bool(self.wordings) and all(each.per_process and RECORDING in each.pattern for each in self.wordings)

    @cached_property
    def may_wrap(self) -> bool:
        return any(wording.may_wrap for wording in self.wordings)

    @cached_property
    def opens_report(self) -> bool:
        return any(wording.kind.startswith("oom_") and wording in kernel.WORDINGS for wording in self.wordings)


_RANK = {wording: rank for rank, wording in enumerate((*WORDINGS, *kernel.BODY))}
_WORDINGS_OF: dict[str, tuple[Wording, ...]] = dict.fromkeys((*_WATCHED, *_DOCUMENT_SIGNS, *_EXITS_137), ())
for _wording in WORDINGS:
    _WORDINGS_OF[_wording.needle] = (*_WORDINGS_OF.get(_wording.needle, ()), _wording)
_LITERALS = tuple(_WORDINGS_OF)
NEEDLES = (
    *(Needle(len(each.encode()), _WORDINGS_OF[each], each in _WATCHED, each in _DOCUMENT_SIGNS) for each in _LITERALS),
    *(Needle(12, (wording,)) for wording in kernel.BODY),
)
_IS_A_JOIN = [needle.joins for needle in NEEDLES[: len(_LITERALS)]] + [False] * len(mentions.NEEDLES)


@lru_cache(maxsize=4096)
def joined(one: Needle, other: Needle) -> Needle:
    """Return what two needles on one line mean together. Wordings are tried in the order of their tables."""
    wordings = tuple(sorted({*one.wordings, *other.wordings}, key=_RANK.__getitem__))
    return Needle(
        one.length, wordings, one.is_watched or other.is_watched, one.is_document_sign or other.is_document_sign
    )


Hit = tuple[int, int]  # Where a needle ends, and its index in NEEDLES.


class Chunk(NamedTuple):
    """Whole lines. `data` starts with a newline, so that a needle can ask for the start of a line."""

    data: bytes
    hits: list[Hit]
    lines: int
    coloured: bytes | None  # The bytes as written, where colour codes were taken out.
    mentions: list[int]  # Where each of `mentions.NEEDLES` ends, in order. None is ever skipped as a repeat.
    joins: list[Hit] | None  # Those on join lines, which a longer source keeps out of `hits`. None if not looked for.


class Matcher:
    """Finds expressions by their ids. Those from `caseless` on are matched in any case."""

    def __init__(self, expressions: dict[int, str], *, literal: bool = True, caseless: int | None = None) -> None:
        flags = [0 if caseless is None or index < caseless else hyperscan.HS_FLAG_CASELESS for index in expressions]
        encoded = [expression.encode() for expression in expressions.values()]
        self._database = hyperscan.Database()
        self._database.compile(encoded, ids=list(expressions), flags=flags, literal=literal)
        self._local = threading.local()

    def scan(self, data: bytes, note: Callable[[int, int, int, int, Any], None]) -> None:
        if not hasattr(self._local, "scratch"):
            self._local.scratch = hyperscan.Scratch(self._database)
        self._database.scan(data, match_event_handler=note, scratch=self._local.scratch)

    def hits(self, data: bytes) -> list[Hit]:
        found: list[Hit] = []
        self.scan(data, lambda index, _start, end, _flags, _context: found.append((end, index)))
        return found


@cache
def _needles(*, with_joins: bool) -> Matcher:
    literals = enumerate((*_LITERALS, *mentions.NEEDLES))
    wanted = {index: each for index, each in literals if with_joins or not _IS_A_JOIN[index]}
    return Matcher(wanted, caseless=len(_LITERALS))


def _needles_for(piece: bytes) -> Matcher:
    """Return the matcher for a source's only piece. The first few small ones get just the needles that they hold."""
    if len(piece) > _SMALL_BYTES or b"\x1b" in piece or next(_small_pieces) >= _SMALL_PIECES:
        return _needles(with_joins=True)
    lower = piece.lower()
    literals = enumerate((*_LITERALS, *mentions.NEEDLES))
    held = {
        index: each
        for index, each in literals
        if not index or stringzilla.contains(piece if index < len(_LITERALS) else lower, each.encode())
    }
    return Matcher(held, caseless=len(_LITERALS))


@cache
def _report_bodies() -> Matcher:
    return Matcher(dict(enumerate((wording.needle for wording in kernel.BODY), len(_LITERALS))), literal=False)


def report_bodies(chunk: Chunk) -> list[Hit]:
    return _report_bodies().hits(chunk.data)


def joins_in(data: bytes, start: int = 0, but: Container[Hit] = ()) -> list[Hit]:
    """Return the hits on join lines, in text that stands at `start` in its chunk."""
    hits = ((start + end, index) for end, index in _needles(with_joins=True).hits(data) if _IS_A_JOIN[index])
    return [hit for hit in hits if hit not in but]


def _scan(data: bytes, matcher: Matcher, *, with_joins: bool = True, is_alone: bool = False) -> Chunk:
    coloured = None
    if b"\x1b" in data:  # grep --color paints inside the very words that are looked for.
        coloured, data = data, _COLOUR.sub(b"", data)
    hits: list[Hit] = []
    joins: list[Hit] = []
    add = [(joins if is_a_join and not is_alone else hits).append for is_a_join in _IS_A_JOIN]
    matcher.scan(data, lambda index, _start, end, _flags, _context: add[index]((end, index)))
    if mentioned := [end for end, index in hits if index >= len(_LITERALS)]:
        hits = [hit for hit in hits if hit[1] < len(_LITERALS)]
    lines = stringzilla.count(data, b"\n") - 1
    return Chunk(data, hits, lines, coloured, mentioned, joins if with_joins else None)


@cache
def threads() -> "ThreadPoolExecutor":
    """Return the threads for work that releases the GIL: scanning, compressing and inflating."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(2)


def scanned(pieces: Iterator[bytes], wants_joins: Callable[[int], bool] = lambda _: True) -> Iterator[Chunk]:
    """Scan pieces in order. hyperscan releases the GIL, so threads scan while this one reads."""
    first = list(islice(pieces, 2))
    if len(first) < 2:
        yield from (_scan(piece, _needles_for(piece), is_alone=True) for piece in first)
        return
    from concurrent.futures import Future

    pending: deque[Future[Chunk]] = deque()
    is_dense = True
    for index, piece in enumerate(chain(first, pieces)):
        # Each hit calls back into Python. With many of them, a scan beside other Python only queues for the GIL.
        while pending and (is_dense or len(pending) > 3):
            yield (chunk := pending.popleft().result())
            if (chunk.joins is not None) == wants_joins(index):
                is_dense = len(chunk.hits) + len(chunk.joins or ()) > _DENSE_HITS
            else:
                is_dense = False
        with_joins = wants_joins(index)
        pending.append(threads().submit(_scan, piece, _needles(with_joins=with_joins), with_joins=with_joins))
    while pending:
        yield pending.popleft().result()
