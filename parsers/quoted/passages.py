"""The text around a message that another program quotes, and whom that text names.

No program's format is known here. A field is looked for in the message's own brackets, then in those around them,
and then in the rest of the log entry. That reads key=value pairs, sentences, and Java's, Python's and Go's objects.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from parsers.logs import structured
from parsers.logs.envelopes import plain_quotes
from parsers.patterns import regex
from parsers.records.common import Stamp
from parsers.values import stamps
from parsers.values.mentions import narrow
from parsers.wordings.wording import ID, UID, Fields

_REACH_BYTES = 32768
_ENTRY_LINES = 30  # On each side of a message.
_PYTHON_LINES = 1000  # Python prints a pod with a line for each field.
_LONGEST_LINE_BYTES = 65536
_WEIGHED = 300  # Matches of a field on each side. A pod's volumes and variables have names too.
_STATUS_LEVELS = 3  # A container's status holds its state, which holds how it ended.
_DEEPEST = 12
_NEAR_LINES = 12  # Outside brackets, how far from the message a line may name its subject.
_STARTS_ENTRY = regex(
    rb"(?:(?:[\w./-]{1,200}[:-])?\d{1,7}[:-](?!\d))?"  # As grep prints it.
    rb"[ \t>\[]{0,8}(?:\d{2,4}[-/]\d\d[-/]\d\d,?[T ]\d|\d\d:\d\d:\d\d|[A-Z][a-z]{2} +\d\d?,? (?:\d{4} )?\d\d?:\d\d"
    rb'|[IWEF]\d{4} |(?:time|ts|level)=|\{"|(?:ERROR|WARN(?:ING)?|INFO|FATAL)\b|[$#] |```)'
)
_IN_PYTHON = regex(rb"[ >]+\{?'\w+': ")
_MAIL = regex(r"^(?:> ?)+")
_BRACKET = regex(r"[{}()]")
_LABEL = regex(r"(\w+)\W{0,8}?(?:[=:]\s*(?:&|\(\*?)?[\w.]*\)?)?\s*\[?$")

Q = r"""\\*["'`]?"""
IS = rf"{Q} ?[:=]\s*{Q}"
_NAME = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?(?![\w*-])"
_GENERATED = rf"(?=[a-z0-9.]*-|[a-z]+\d){_NAME}"  # In a sentence, no English word can be this.
_MAYBE_SPACED = rf"(?:(?P<namespace>{_NAME})/)?"
_OPENS = r"""(?:\\*["'`]|[\[(])"""


class Finder:
    """The ways to write one field. Each holds one of `words`, in some case, and looking for those fails sooner."""

    def __init__(self, words: str, *patterns: str) -> None:
        self.words, self.patterns = words.split(), tuple(map(regex, patterns))


_PODS = Finder(
    "pod worker agent connection logs / event",
    rf"(?<![\w-])(?i:pod(?:[ _.-]?name)?){IS}(?!null|nil|(?<=: )[a-z]+ [a-z]+[ /-]){_MAYBE_SPACED}(?P<value>{_NAME})",
    rf"(?<![\w-])Pod: \w+ (?P<namespace>{_NAME})/(?P<value>{_NAME})",
    rf"(?<![\w-])(?i:pod)\s*{_OPENS}{_MAYBE_SPACED}(?P<value>{_NAME})\\*[\"'`\])](?!/{_OPENS})",
    rf'(?<![\w-])(?i:pod) \\*"(?P<namespace>{_NAME})\\*"/\\*"(?P<value>{_NAME})',  # Go's %q/%q.
    rf"(?<![\w-])(?i:pod)\s+(?P<namespace>{_NAME})/(?P<value>{_NAME})",
    rf"(?<![\w-])(?i:pod|worker|agent|connection):?\s+(?P<value>{_GENERATED})(?![.:/]\w)",
    rf"(?<![\w\[-])pods?/(?P<value>{_NAME})(?!/)",
    rf"kubectl (?:-n (?P<namespace>{_NAME}) )?logs (?P<value>{_NAME})",
    rf"(?<![\w./:-])(?P<namespace>{_NAME})/(?P<value>{_GENERATED}) (?=Container |Pod )",
    rf"event for (?P<value>{_NAME}): \{{",  # As Kubernetes' own test framework prints events.
)
_CONTAINERS = Finder(
    "container step- exit",
    rf"(?<![\w-])(?i:container(?:[ _.-]?name)?){IS}(?!null|nil)(?P<value>{_NAME})(?![:/]\w)",
    rf"(?<![\w-])(?i:container)\s*{_OPENS}(?P<value>{_NAME})\\*[\"'`\])]",
    rf"(?<![\w-])(?i:container) (?!(?:was|is|has|had|got|been|being|init|process)\b)(?P<value>{_NAME})"
    r"(?=: | (?:was|is|has|in pod|of pod|for pod|exited|terminated|failed|OOMKilled)\b| \()"
    r"(?<! state)(?<! status)(?<! statuses)(?<! image)(?<! name)(?<! id)(?<! terminated)(?<! exited)(?<! failed)",
    rf"(?P<value>step-{_NAME}){Q} exited with",
    rf"""(?:(?<=["=])|(?<=: )|(?<=  )|^)(?!reason|status|message|error|failed)(?P<value>{_NAME})"""
    r"(?=: \w+ \(exit code)",
)
_OWN_NAME = Finder("name", rf"(?<![\w.-])[Nn]ame{IS}(?P<value>{_NAME})")
_NAMESPACES = Finder(
    "namespace",
    rf"(?<![\w-])(?i:namespace){IS}(?P<value>{_NAME})",
    rf"\b(?i:in (?:the )?namespace) {_OPENS}?(?P<value>{_NAME})",
)
_NODES = Finder(
    "node kubelet",
    rf"(?<![\w-])(?i:(?:host)?node[ _.-]?name){IS}(?P<value>{_NAME})(?<!null)",
    rf"\bon node {_OPENS}?(?P<value>{_GENERATED})",
    rf"\{{kubelet (?P<value>{_NAME})\}}",
)
_UIDS = Finder("uid", rf"(?<![\w-])(?i:pod[ _.-]?uid){IS}(?P<value>{UID})")
_OWN_UID = Finder("uid", rf"(?<![\w.-])(?i:uid){IS}(?P<value>{UID})")
_CONTAINER_IDS = Finder("://", rf"(?i:container[ _]?id){IS}[a-z-]+://(?P<value>{ID})")
_NUMBERED = Finder("executor #", r"(?i:executor (?:with id )?|job #)(?P<value>\d+)")
_PYTHON_TIME = r"datetime\.datetime\((?P<parts>\d{4}(?:,\s+\d{1,6}){4,6}),\s+tzinfo=(?:tzutc|tzlocal|[\w.]+\.utc)"
_TIMES = {
    field: Finder(
        word, rf"(?i:{word}[ _]?at){IS}(?:[\w.]*[{{(](?:[Tt]ime[:=])?\s*)?(?P<value>{stamps.ISO}|{_PYTHON_TIME})"
    )
    for field, word in (("first", "started"), ("stamp", "finished"))
}
_LEADING_TIME = regex(rf"""[\s>\[]{{0,8}}(?:(?:level=\w+ )?(?:time|ts)="?)?({stamps.ISO})""")
_EVENT_TIME = regex(rf"\bAt ({stamps.ISO}) - event for ")
# What these hold is about the object around them.
_PARTS = frozenset({"metadata", "objectmeta", "spec", "podspec", "involvedobject"})


class _Bracket(NamedTuple):
    label: str  # The word before it.
    start: int
    parent: _Bracket | None


class Offset(NamedTuple):
    """A byte in a chunk of whole lines, and the number of its line."""

    data: bytes
    at: int
    number: int

    def bounds(self) -> tuple[int, int]:
        start, stop = self.data.rfind(b"\n", 0, self.at) + 1, self.data.find(b"\n", self.at)
        reach = _LONGEST_LINE_BYTES // 2
        return max(start, self.at - reach), min(stop if stop >= 0 else len(self.data), self.at + reach)


def _entry_around(place: Offset, reach: int) -> tuple[list[bytes], int]:
    """Return the lines of the log entry, and which of them holds the place."""
    data, (start, stop) = place.data, place.bounds()
    lines, is_first = [data[start:stop]], _STARTS_ENTRY.match(data, start)
    most = _PYTHON_LINES if reach and _IN_PYTHON.match(data, start) else reach
    while not is_first and start > max(1, place.at - _REACH_BYTES) and len(lines) <= most:
        start, end = data.rfind(b"\n", 0, start - 1) + 1, start - 1
        lines.append(data[max(start, end - _REACH_BYTES) : end])
        is_first = _STARTS_ENTRY.match(data, start)
    lines.reverse()
    own = len(lines) - 1
    while stop < place.at + _REACH_BYTES and len(lines) - own <= reach and not _STARTS_ENTRY.match(data, stop + 1):
        if (end := data.find(b"\n", stop + 1)) < 0:
            break
        lines.append(data[stop + 1 : min(end, stop + _REACH_BYTES)])
        stop = end
    return lines, own


class Passage:
    """One log entry. `text` holds all its lines, and `start` and `stop` bound the one that was found."""

    def __init__(self, place: Offset, *, is_whole: bool = True) -> None:
        lines, own = _entry_around(place, _ENTRY_LINES if is_whole else 0)
        self.first_number, self.written = place.number - own, lines[own].decode(errors="replace")
        texts = [_MAIL.sub("", narrow(plain_quotes(line.decode(errors="replace").rstrip("\r")))) for line in lines]
        self.stamp: Stamp | None = None
        if (record := structured.json_line(lines[own])) and (entry := structured.record_entry(record)):
            # A store's other columns name the pod that wrote the line. A program's own name the pod that it means.
            texts, own, self.stamp = [texts[own] if "msg" in record else entry.text], 0, entry.stamp or entry.inner
            self.first_number = place.number
        elif dated := _EVENT_TIME.search(texts[own]):
            self.stamp = stamps.stamp(dated[1])
        elif leading := _LEADING_TIME.match(texts[0].replace(", ", " ", 1)) if own <= _NEAR_LINES else None:
            self.stamp = stamps.stamp(leading[1])
        self.text = "\n".join(texts)
        self._is_one_list = bool(_STARTS_ENTRY.match(lines[0])) and all(not text[:1].strip() for text in texts[1:])
        self._lowered = self.text.lower()
        self._found: dict[Finder, list[re.Match[str]]] = {}
        self.start = sum(len(text) + 1 for text in texts[:own])
        self.stop = self.start + len(texts[own])

    @cached_property
    def _brackets(self) -> tuple[list[int], list[_Bracket | None]]:
        """Return where the innermost bracket changes, and to which. A remark in parentheses is no bracket."""
        starts: list[int] = [0]
        inner: list[_Bracket | None] = [None]
        opened: list[_Bracket | None] = [None]
        for found in _BRACKET.finditer(self.text):
            if found[0] in ")}":
                del opened[max(1, len(opened) - 1) :]
            elif found[0] == "(" and not self.text[found.start() - 1 : found.start()].isalpha():
                opened.append(opened[-1])
            else:
                label = _LABEL.search(self.text, max(0, found.start() - 60), found.start())
                opened.append(_Bracket(label[1].lower().replace("_", "") if label else "", found.start(), opened[-1]))
            starts.append(found.end())
            inner.append(opened[-1])
        return starts, inner

    def _bracket_at(self, at: int) -> _Bracket | None:
        starts, inner = self._brackets
        return inner[bisect(starts, at) - 1]

    def around(self, at: int) -> list[_Bracket]:
        """Return the brackets around a position, from the inside out."""
        found: list[_Bracket] = []
        bracket = self._bracket_at(at)
        while bracket and len(found) < _DEEPEST:
            found.append(bracket)
            bracket = bracket.parent
        return found

    def _matches(self, finder: Finder, at: int) -> list[re.Match[str]]:
        """Return the matches that stand nearest to a position."""
        if finder not in self._found:
            patterns = finder.patterns if any(word in self._lowered for word in finder.words) else ()
            found = (match for pattern in patterns for match in pattern.finditer(self.text))
            self._found[finder] = sorted(found, key=re.Match.start)
        middle = bisect(self._found[finder], at, key=re.Match.start)
        return self._found[finder][max(0, middle - _WEIGHED) : middle + _WEIGHED]

    def _ranked(
        self, finder: Finder, at: int, *, in_part: bool | None
    ) -> Iterator[tuple[tuple[int, ...], re.Match[str]]]:
        levels: dict[int | None, int] = {bracket.start: level for level, bracket in enumerate(self.around(at))}
        levels[None] = len(levels)
        for found in self._matches(finder, at):
            bracket = self._bracket_at(found.start())
            if is_in_part := bracket is not None and bracket.label in _PARTS and bracket.start not in levels:
                bracket = bracket and bracket.parent
            level = levels.get(bracket.start if bracket else None)
            if level is None or in_part not in (None, is_in_part):
                continue
            lines = self.text.count("\n", *sorted((at, found.start()))) if not bracket else 0
            if lines <= _NEAR_LINES or len(levels) > 1 or self._is_one_list:
                yield (level, lines > 0, found.start() > at, abs(found.start() - at)), found

    def nearest(
        self, finder: Finder, at: int, *, levels: int = 99, in_part: bool | None = None
    ) -> re.Match[str] | None:
        """Return the match that belongs with a position: in its brackets, on its line, and by choice before it."""
        ranked = [candidate for candidate in self._ranked(finder, at, in_part=in_part) if candidate[0][0] < levels]
        return min(ranked, key=lambda candidate: candidate[0])[1] if ranked else None

    def _value(self, finder: Finder, at: int, *, in_part: bool | None = None) -> str | None:
        found = self.nearest(finder, at, in_part=in_part)
        return found["value"] if found else None

    def _pod(self, at: int) -> re.Match[str] | None:
        if own := self.nearest(_OWN_NAME, at, in_part=True):
            return own
        ranked = sorted(self._ranked(_PODS, at, in_part=None), key=lambda candidate: candidate[0])
        # Of several pods that stand equally near, none is sure to be the one.
        rivals = {found["value"] for rank, found in ranked if rank[:2] == ranked[0][0][:2]}
        is_sure = len(rivals) == 1 or (bool(ranked) and ranked[0][0][1:3] == (False, False))
        return ranked[0][1] if is_sure else None

    def subject(self, at: int) -> Fields:
        """Return the pod that the words at a position are about, as far as it is named."""
        pod = self._pod(at)
        return {
            "pod": pod and pod["value"],
            "namespace": (pod and pod.groupdict().get("namespace")) or self._value(_NAMESPACES, at),
            "pod_uid": self._value(_UIDS, at) or self._value(_OWN_UID, at, in_part=True),
            "node": self._value(_NODES, at),
        }

    def number(self, at: int) -> str | None:
        """Return the number by which a program tells its pods apart, where it gives no names."""
        before = [found["value"] for found in self._matches(_NUMBERED, at) if found.start() < at]
        return before[-1] if before else None

    def container(self, at: int) -> str | None:
        around = self.around(at)
        near = min(len(around), _STATUS_LEVELS)
        found = (
            self.nearest(_CONTAINERS, at, levels=near)
            or self.nearest(_OWN_NAME, at, levels=near, in_part=False)
            or self.nearest(_CONTAINERS, at)
        )
        if found:
            return found["value"]
        # As in `[app(exitCode=137, reason=OOMKilled)]`.
        before = self.text[max(0, around[0].start - 80) : around[0].start] if around else ""
        named = re.search(rf"(?:\[|, )({_NAME})$", before)
        return named[1] if named else None

    def run(self, at: int) -> Fields:
        """Return the ID and the times of the container's run whose state stands at a position."""
        fields: Fields = {}
        if found := self.nearest(_CONTAINER_IDS, at, levels=1):
            fields["container_id"] = found["value"]
        for field, finder in _TIMES.items():
            if found := self.nearest(finder, at, levels=1):
                fields[field] = stamps.stamp(_iso(found["parts"]) if found["parts"] else found["value"])
        return fields


def _iso(python_arguments: str) -> str:
    year, month, day, hour, minute, second, *_ = *map(int, python_arguments.split(",")), 0
    return f"{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z"
