"""Read the lines that speak of an incident and that no other reader owns.

A status or a kubelet's message in another program's words becomes a record. Any other such line is a mention.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from parsers.kubectl.sink import Sink
from parsers.patterns import regex
from parsers.quoted.passages import IS, Finder, Offset, Passage
from parsers.records.common import Channel, Kind, Origin
from parsers.values import mentions
from parsers.wordings.events import BY_REASON, read_notice
from parsers.wordings.wording import Fields, unescape
from parsers.wordings.wrapping import WRAPPED_LINES, as_written, read_wrapped

_POD_ENDINGS = frozenset({
    Kind.LOW_ON_RESOURCE, Kind.OVER_EMPTYDIR_LIMIT, Kind.OVER_POD_STORAGE, Kind.OVER_CONTAINER_STORAGE, Kind.REJECTED,
    Kind.KUBELET_PREEMPTED, Kind.TAINT_EVICTED, Kind.PREEMPTED, Kind.SHUT_DOWN, Kind.API_EVICTED, Kind.DISRUPTED,
})  # fmt: skip
_QUOTED = _POD_ENDINGS | {Kind.LOOK_ALIKE}
_REASONS = "|".join(reason for reason, fields in BY_REASON.items() if fields["kind"] in _POD_ENDINGS)
_POD_REASON = regex(rf"""(?:(?i:\breason)(?:{IS}| \\*["'])|\[Failed\]\[)(?P<reason>{_REASONS})\b""")
_OOM_KILLED = regex(r"(?i)(?<![\w/.-])OOMKilled(?![\w/-])")
_IS_A_REASON = regex(
    rf"""(?i)(?:reason(?:{IS}| \\*["'])|terminated\W{{1,3}}|code \d+\W{{1,3}}"""
    rf"|message{IS}(?:[\w-]+: )?|\S  +(?:[\w-]+: )?)$"
)
_IS_SAID = regex(r"(?i)(?:\b(?:was|been|is|got|status|state|to|with|by)\b\W{1,4}|[:(\[=|]\W{0,3}|^\W*|\n\W*)$")
_FAILED = Finder("error exited", rf"(?i:\breason){IS}Error\b|\bError(?= \(exit code)|(?<=\" )exited(?= with code)")
_EXIT_CODES = Finder(
    "exit terminated",
    rf"(?i:exit[ _]?code|exited with code)(?:{IS}| )(?P<value>\d{{1,3}})\b",
    r"terminated \((?P<value>\d{1,3})\)",
)
_STATE_LINES = 4  # Between a reason and its exit code, where no brackets hold them together.
_MOST_ON_A_LINE = 100
_DECISIVE = ("kind", "available", "usage_bytes", "limit_bytes", "container_id")
_WEIGHED = 20  # How many other statements one is compared with.
_ONE_QUOTE_CHARS = 60  # Between a reason and its exit code.


class _Statement(NamedTuple):
    fields: Fields
    origin: Origin
    channel: Channel
    who: object  # What tells its pod from others in this source, or None.

    @property
    def is_ending(self) -> bool:
        return self.fields["kind"] is Kind.CONTAINER_ENDED


def _said(passage: Passage) -> Iterator[tuple[Fields, str, int]]:
    """Yield what a line says of a pod's or a container's end, the words that say so, and where they stand."""
    text, start, stop = passage.text, passage.start, passage.stop
    line, following = text[start:stop], text[stop + 1 : stop + 2000].split("\n")[:WRAPPED_LINES]
    reading = read_notice(None, unescape(unescape(line)))
    if reading and reading[0]["kind"] in _QUOTED and not reading[1].startswith("Evicted pod"):
        following = [later_line for later_line in following if not read_notice(None, later_line)]
        fields, span = (
            read_wrapped(lambda joined: read_notice(None, unescape(unescape(joined))), line, following) or reading
        )
        yield fields, span, start + max(0, line.find(span[:12]))
    elif reason := _POD_REASON.search(text, start, stop):
        yield BY_REASON[reason["reason"]], reason[0], reason.start()
    for found in islice(_OOM_KILLED.finditer(text, start, stop), _MOST_ON_A_LINE):
        if not mentions.is_denied(text, *found.span()) and mentions.is_statement(
            text[max(start, found.start() - 200) : found.end() + 200]
        ):
            yield from _ending(passage, "OOMKilled", found)
    for code in islice(_EXIT_CODES.patterns[0].finditer(text, start, stop), _MOST_ON_A_LINE):
        failed = passage.nearest(_FAILED, code.start(), levels=1) if code["value"] == "137" else None
        if failed and not _OOM_KILLED.search(
            text, max(0, code.start() - _ONE_QUOTE_CHARS), code.end() + _ONE_QUOTE_CHARS
        ):
            yield from _ending(passage, "Error", code)


def _ending(passage: Passage, reason: str, found: re.Match[str]) -> Iterator[tuple[Fields, str, int]]:
    text, at = passage.text, found.start()
    code = found if reason == "Error" else _exit_code(passage, at)
    fields = {"kind": Kind.CONTAINER_ENDED, "reason": reason, "exit_code": int(code["value"]) if code else None}
    fields |= {"container": passage.container(at), **passage.run(at)}
    is_a_reason = reason == "Error" or _IS_A_REASON.search(text, max(0, at - 40), at)
    if not is_a_reason and not code and not _IS_SAID.search(text, max(0, at - 40), at):
        return  # A rule, a query or a sentence only names the word.
    # A runbook holds the word too. A status has at least two of these.
    if sum(map(bool, (is_a_reason, code, fields["container"], passage.subject(at)["pod"], passage.stamp))) < 2:
        return
    start, end = found.span()
    if code and passage.start <= code.start() < passage.stop and abs(code.start() - at) < _ONE_QUOTE_CHARS:
        wider = min(start, code.start()), max(end, code.end())
        start, end = wider if "message" not in text[slice(*wider)].lower() else (start, end)  # That is free text.
    yield fields, text[start : end + (text[start:end].count("(") > text[start:end].count(")"))], at


def _exit_code(passage: Passage, at: int) -> re.Match[str] | None:
    code = passage.nearest(_EXIT_CODES, at, levels=1)
    if code and not passage.around(at) and passage.text.count("\n", *sorted((at, code.start()))) > _STATE_LINES:
        return None
    return code


class QuotationReader:
    def __init__(self, sink: Sink, cite: Callable[[int, str], Origin]) -> None:
        self.sink, self.cite = sink, cite
        self._statements: dict[object, _Statement] = {}

    def read(self, number: int, data: bytes, offsets: list[int], who: str | None = None) -> None:
        """Read one line of a chunk. The offsets are where it holds a word of interest.

        `who` sets its pod apart from others, where the line does not name it.
        """
        mention, line = None, ""
        for at in offsets:
            place = Offset(data, at, number)
            start, stop = place.bounds()
            line = data[start:stop].decode(errors="replace")
            if mention := mentions.mention_in(line, len(data[start:at].decode(errors="replace"))):
                break
        is_a_word = mention and _OOM_KILLED.search(mentions.narrow(line))
        may_quote = bool(is_a_word) or _may_quote(place, line)
        if not mention and not may_quote:
            return
        passage = Passage(place, is_whole=may_quote)
        # The reader of metrics has the samples of kube-state-metrics.
        said = list(_said(passage)) if may_quote and not line.startswith("kube_pod_") else []
        for fields, span, at in said:
            self._keep(passage, fields, self.cite(place.number, as_written(span, passage.written)), at, who)
        if mention and not said:
            at = passage.text.find(mention[1], passage.start)
            pod = passage.subject(at if at >= 0 else passage.start)["pod"]
            self.sink.mention(mention[0], self.cite(place.number, as_written(mention[1], passage.written)), pod)

    def _keep(self, passage: Passage, said: Fields, origin: Origin, at: int, known_as: str | None) -> None:
        fields = passage.subject(at) | {key: value for key, value in said.items() if value is not None}
        is_ending = fields["kind"] is Kind.CONTAINER_ENDED
        if is_ending:
            fields["slot"] = "someState" if fields.get("stamp") else "quoted"
        who = (fields["namespace"], fields["pod"]) if fields["pod"] else known_as or passage.number(at)
        key = who, *sorted((name, repr(value)) for name, value in said.items())
        fields.setdefault("stamp", passage.stamp)
        self._statements.setdefault(key, _Statement(fields, origin, Channel.STATUS, who))

    def finish(self) -> None:
        """Programs repeat themselves, so say each thing once, by the line that says most."""
        fullest: dict[object, list[_Statement]] = {}
        by_figures: dict[object, list[_Statement]] = {}
        first: list[_Statement] = []
        for statement in sorted(
            self._statements.values(), key=lambda statement: -sum(map(bool, statement.fields.values()))
        ):
            rivals = fullest.setdefault(statement.who, [])
            alike = by_figures.setdefault(tuple(map(statement.fields.get, _DECISIVE)), [])
            others = rivals[-_WEIGHED:] if statement.who else [*alike[:_WEIGHED], *first]
            if not any(_covers(other, statement) for other in others):
                rivals.append(statement)
                alike.append(statement)
                first += [statement] if len(first) < _WEIGHED else []
        evicted = {statement.who for statement in self._statements.values() if statement.fields["kind"] in _POD_ENDINGS}
        kept = [
            statement
            for own in fullest.values()
            for statement in own
            if statement.fields.get("reason") != "Error" or statement.who not in evicted  # An eviction's own 137.
        ]
        numbers: dict[str, int] = {}
        for statement in sorted(kept, key=lambda statement: statement.origin.line or 0):
            if isinstance(statement.who, str) and not statement.is_ending:
                statement.fields["snapshot"] = f"quoted {numbers.setdefault(statement.who, len(numbers))}"
            self.sink.say(statement.fields, statement.channel, statement.origin)
            self.sink.formats["quoted statuses"] = None


def _may_quote(place: Offset, line: str) -> bool:
    """Tell whether a line that mentions nothing may hold a pod's end all the same."""
    if not mentions.is_statement(line):
        return False
    if "137" in line and re.search(rb"Error\b|exited with", place.data[max(0, place.at - 200) : place.at + 400]):
        return True
    reading = read_notice(None, unescape(unescape(line)))
    return bool(reading and reading[0]["kind"] in _QUOTED) or bool(_POD_REASON.search(line))


def _covers(fuller: _Statement, other: _Statement) -> bool:
    """Return whether a statement says nothing that a fuller one does not."""
    if fuller.is_ending != other.is_ending:
        return False
    ignored = {"snapshot", "slot"} | ({"stamp"} if other.fields.get("slot") != "someState" else set())
    if other.fields["kind"] is Kind.DISRUPTED:
        ignored |= {"kind"}
    return all(
        value is None or name in ignored or fuller.fields.get(name) == value for name, value in other.fields.items()
    )
