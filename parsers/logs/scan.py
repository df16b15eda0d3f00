"""Find the few lines that matter in a stream of bytes, without decoding the rest."""

import threading
from collections.abc import Callable, Container, Iterator
from functools import cache, cached_property, lru_cache
from itertools import accumulate, repeat
from typing import Any, NamedTuple

import hyperscan
import stringzilla
from msgspec import Struct

from parsers.patterns import regex
from parsers.records.common import Kind
from parsers.records.deferred import JOINS
from parsers.values import mentions
from parsers.wordings import kernel, kubelet, others, runtimes, wrapping
from parsers.wordings.wording import Wording

WORDINGS = (
    *kubelet.WORDINGS,
    *runtimes.RUNTIMES,
    *others.KILLERS,
    *others.CONTROLLERS,
    *kernel.WORDINGS,
    *others.MARKS,
)

DENSE_HITS = 500  # In a piece.
_COLOUR = regex(wrapping.COLOUR.pattern.encode())

# hyperscan looks for a literal's last eight bytes first. With these ends, it would stop at most lines of a kubelet's.
_COMMON_ENDS = (
    "ainer", "ainer ", "roller", "elet", "ager.go", "ceeded", " started", " for pod", "urred", "vice failed",
)  # fmt: skip
# On a line that is no log line, any of these shows that kubectl output or a settings file is at hand.
_DOCUMENT_SIGNS = (
    "apiVersion", "involvedObject", "KubeEventType", "\nkind:", "\nName:", "Exit Code:", "exitCode:", 'exitCode"',
    "OOMKill", "Evicted", "evicted\n", "evicted\r", "evicting pod", "Reason:", "reason:", 'reason"', "Status:  ",
    "Normal  ", "Warning  ", "Normal\t", "Warning\t", "m Normal ", "s Normal ", "m Warning ", "s Warning ",
    "STATUS ", " Running ", "Completed ", "ContainerStatusUnknown", "Error  ", "evictionHard", "evictionSoft",
    "imageGC", "eviction-hard", "eviction-soft", "image-gc-", "Mounted on", "IMAGE ID",
    "% /", "\t/var", "G\t", "G    /", "G     /", "M    /", "RECLAIMABLE", "journals take up", "(deleted)",
    "imageFilesystems", "buff/cache", "limits:", "Limits:", "MEMORY(bytes)", "CrashLoopBackOff ", "repoTags",
    "nodeName", " probe, will be restarted",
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
        is_routine = all(
            wording.repeats and not wording.per_process and wording.kind in JOINS for wording in self.wordings
        )
        return bool(self.wordings) and is_routine and not self.is_watched and not self.is_document_sign

    @cached_property
    def is_timeless(self) -> bool:
        return all(wording.kind in TIMELESS for wording in self.wordings)

    @cached_property
    def is_a_condition(self) -> bool:
        return bool(self.wordings) and all(
            wording.per_process and RECORDING in wording.pattern for wording in self.wordings
        )

    @cached_property
    def may_wrap(self) -> bool:
        return any(wording.may_wrap for wording in self.wordings)

    @cached_property
    def opens_report(self) -> bool:
        return any(wording.kind.startswith("oom_") and wording in kernel.WORDINGS for wording in self.wordings)


def _shortened(literal: str) -> str:
    return next((literal.removesuffix(end) for end in _COMMON_ENDS if literal.endswith(end)), literal)


_RANK = {wording: rank for rank, wording in enumerate((*WORDINGS, *kernel.BODY))}
_WORDINGS_OF: dict[str, tuple[Wording, ...]] = dict.fromkeys((*_WATCHED, *_DOCUMENT_SIGNS, *_EXITS_137), ())
for _wording in WORDINGS:
    _WORDINGS_OF[_wording.needle] = (*_WORDINGS_OF.get(_wording.needle, ()), _wording)
_LITERALS = tuple(map(_shortened, _WORDINGS_OF))
NEEDLES = (
    *(
        Needle(len(literal.encode()), wordings, whole in _WATCHED, whole in _DOCUMENT_SIGNS)
        for literal, (whole, wordings) in zip(_LITERALS, _WORDINGS_OF.items(), strict=True)
    ),
    *(Needle(12, (wording,)) for wording in kernel.BODY),
)
_IS_A_JOIN = [needle.joins for needle in NEEDLES[: len(_LITERALS)]] + [False] * (len(mentions.NEEDLES) + 1)
_ESCAPE = len(_IS_A_JOIN) - 1  # The id of the byte that starts a colour code.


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
    newlines: dict[int, int]  # How many stand before the end of each join, where those are few.


class Matcher:
    """Finds expressions by their ids, each with hyperscan's `flags` for that id."""

    def __init__(
        self, expressions: dict[int, str], flags: dict[int, int] | None = None, *, literal: bool = True
    ) -> None:
        # In block mode, compiling takes eight times as long: it adds engines for inputs of a few bytes.
        self._database = hyperscan.Database(mode=hyperscan.HS_MODE_VECTORED)
        encoded = [expression.encode() for expression in expressions.values()]
        own_flags = [(flags or {}).get(index, 0) for index in expressions]
        self._database.compile(encoded, ids=list(expressions), flags=own_flags, literal=literal)
        self._local = threading.local()

    def scan(self, data: bytes, note: Callable[[int, int, int, int, Any], None]) -> None:
        if not hasattr(self._local, "scratch"):
            self._local.scratch = hyperscan.Scratch(self._database)
        self._database.scan([data], match_event_handler=note, scratch=self._local.scratch)  # type: ignore[type-var]

    def hits(self, data: bytes) -> list[Hit]:
        found: list[Hit] = []
        self.scan(data, lambda index, _start, end, _flags, _context: found.append((end, index)))
        return found


@cache
def _needles(*, with_joins: bool) -> Matcher:
    # With a literal of one byte, hyperscan steps through the text byte by byte, which makes fewer false starts.
    literals = enumerate((*_LITERALS, *mentions.NEEDLES, "\x1b"))
    flags = dict.fromkeys(range(len(_LITERALS), _ESCAPE), hyperscan.HS_FLAG_CASELESS)
    wanted = {index: literal for index, literal in literals if with_joins or not _IS_A_JOIN[index]}
    return Matcher(wanted, flags | {_ESCAPE: hyperscan.HS_FLAG_SINGLEMATCH})


@cache
def _report_bodies() -> Matcher:
    return Matcher(dict(enumerate((wording.needle for wording in kernel.BODY), len(_LITERALS))), literal=False)


def report_bodies(chunk: Chunk) -> list[Hit]:
    return _report_bodies().hits(chunk.data)


def joins_in(data: bytes, start: int = 0, but: Container[Hit] = ()) -> list[Hit]:
    """Return the hits on join lines, in text that stands at `start` in its chunk."""
    hits = ((start + end, index) for end, index in _needles(with_joins=True).hits(data) if _IS_A_JOIN[index])
    return [hit for hit in hits if hit not in but]


def newlines_before(data: bytes, places: list[int]) -> Iterator[int]:
    """Yield the number of newlines before each place. The places are in order."""
    return accumulate(map(stringzilla.count, repeat(data), repeat(b"\n"), [0, *places], places))


def scanned(data: bytes, *, with_joins: bool = True, is_alone: bool = False, coloured: bytes | None = None) -> Chunk:
    """Return a chunk with its hits.

    `is_alone` is for a source's only piece, whose join lines are read like any other.
    """
    hits: list[Hit] = []
    joins: list[Hit] = []
    add = (hits.append, hits.append if is_alone else joins.append)
    _needles(with_joins=with_joins).scan(data, lambda index, _s, end, _f, _c: add[_IS_A_JOIN[index]]((end, index)))
    if others := [hit for hit in hits if hit[1] >= len(_LITERALS)]:
        if not coloured and any(index == _ESCAPE for _, index in others):  # grep --color paints inside the needles.
            return scanned(_COLOUR.sub(b"", data), with_joins=with_joins, is_alone=is_alone, coloured=data)
        hits = [hit for hit in hits if hit[1] < len(_LITERALS)]
    mentioned = [end for end, index in others if index != _ESCAPE]
    # Counting is quickest now, while the piece is in this core's cache.
    ends = [*(end for end, _ in (joins if len(joins) <= DENSE_HITS else ())), len(data)]
    newlines = dict(zip(ends, newlines_before(data, ends), strict=True))
    return Chunk(data, hits, newlines[len(data)] - 1, coloured, mentioned, joins if with_joins else None, newlines)
