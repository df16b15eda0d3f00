"""Events as rows of a table, and their messages pasted alone. Headers and column widths are never relied on."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from parsers.kubectl.events import about_whom, note_event
from parsers.kubectl.sink import Sink
from parsers.kubectl.tables import AGE, POD_ROW
from parsers.kubectl.tree import Line
from parsers.logs.envelopes import plain_quotes
from parsers.patterns import regex
from parsers.records.common import Channel, Kind
from parsers.values import stamps
from parsers.values.mentions import may_mention
from parsers.values.quantities import integer
from parsers.wordings.events import WATCHED_REASONS, read_notice
from parsers.wordings.wording import NAME, Fields
from parsers.wordings.wrapping import WRAPPED_LINES, Reading, as_written, read_wrapped

_AGES = regex(rf"(?<![\w./-]){AGE}(?![\w./-])")
_ISO = regex(stamps.ISO)
_EVENT = regex(r"(?:Normal|Warning)(?<![^\s|]Normal)(?<![^\s|]Warning)[\s|]+(?P<reason>[A-Z][A-Za-z-]+)(?=[\s|]|$)")
_HEADER = regex(r"\s*(?:Events:\s*$|Type\s+Reason\s+Age)")
_NO_CONTINUATION = regex(r"\s*(?:$|[A-Z][\w ]*:\s|\.\.\.|[A-Z ]{12})")
_LEADING_AGE = regex(rf"[\s|]*(?:{AGE}(?: ago)?|<\w+>)(?: \(x\d+ over [^)]{{1,12}}\))?(?=\s|$)")
_REPEATS = regex(r"\(x(\d{1,12}) over ")
_COMBINED_AFTER = 10  # Similar events.
_OLD_COUNT = regex(rf"{AGE}\s+(\d{{1,12}})\s")
_WIDE_END = regex(rf"\s({AGE})\s+(\d{{1,12}})\s+\S+\.[0-9a-f]{{16}}$")
_FIRST_WORD = regex(rf"\s*([a-z][a-z0-9-]*)\s+(?:{AGE}\s|<|\d{{4}}-)")
_OBJECT = regex(rf"(?<![\w./-])([A-Za-z]{{3,30}})(?:\.[a-z.]+)?/({NAME}(?:<[\w -]{{1,20}}>)?)(?=\s|$)")
_OLD_OBJECT = regex(rf"(?<![\w.-])({NAME}?)(?:\.[0-9a-f]{{16}})?\s+(Pod|Node)(?:\s|$)")
_REPORTER = regex(rf"(?:kubelet|kernel-monitor)(?:, ({NAME})| ({NAME})\}})")
_MESSAGE_START = regex(r"Evicted pod\b|(?:Liveness|Startup) probe failed")
# The kubelet and the controllers report these of every healthy pod. They are most of any table, and prove nothing.
_ROUTINE = frozenset({
    "Pulling", "Pulled", "Created", "Started", "SuccessfulCreate", "SuccessfulDelete", "ScalingReplicaSet", "Completed",
    "SawCompletedJob", "AddedInterface", "SuccessfulAttachVolume",
})  # fmt: skip
_STATED_ALONE = frozenset(
    {Kind.SYSTEM_OOM, Kind.GC_FELL_SHORT, Kind.RECLAIM_STARTED, Kind.START_OOM_KILLED, Kind.PROBE_RESTART}
)
_STATED_OF_A_POD = frozenset({
    Kind.LOW_ON_RESOURCE, Kind.OVER_EMPTYDIR_LIMIT, Kind.OVER_POD_STORAGE, Kind.OVER_CONTAINER_STORAGE, Kind.REJECTED,
    Kind.KUBELET_PREEMPTED, Kind.TAINT_EVICTED, Kind.PREEMPTED, Kind.SHUT_DOWN,
})  # fmt: skip

_age = lru_cache(maxsize=4096)(stamps.age)


def scheduled_in(lines: Sequence[Line]) -> Fields:
    """Return the pod and the node that the `Scheduled` rows of one description agree on."""
    rows = (line for _, line in lines if "Successfully assigned" in line and _EVENT.match(line.lstrip(" \t|")))
    said = [reading[0] for line in rows if (reading := read_notice(None, line))]
    if len({fields.get("pod") for fields in said}) != 1:
        return {}
    values = {key: {fields.get(key) for fields in said} for key in ("namespace", "pod", "node")}
    return {key: value for key, own in values.items() if len(own) == 1 and (value := own.pop())}


def _sections(lines: Sequence[Line], subject: Fields) -> Iterator[tuple[Sequence[Line], Fields]]:
    """Yield the lines under each heading, with their object.

    The events under one heading are one object's, even where the rest of its description was cut away.
    """
    if subject:
        yield lines, subject
        return
    starts = [at for at, (_, line) in enumerate(lines) if ("Events:" in line or "Age" in line) and _HEADER.match(line)]
    for start, stop in zip((None, *starts), (*starts, None), strict=True):
        own = lines[start:stop]
        yield own, scheduled_in(own) | ({"snapshot": f"events at {own[0][0]}"} if start is not None else {})


def _continuation(lines: Sequence[Line], at: int, found: Sequence[re.Match[str] | None]) -> list[str]:
    following: list[str] = []
    for index in range(at + 1, min(at + 1 + WRAPPED_LINES, len(lines))):
        number, line = lines[index]
        if found[index] or number != lines[index - 1][0] + 1 or POD_ROW.match(line) or _NO_CONTINUATION.match(line):
            break
        following.append(line)
    return following


def read_event_rows(sink: Sink, lines: Sequence[Line], subject: Fields, namespace: str | None) -> list[Line]:
    """Read the events among these lines, and return the other lines. `subject` is the described object."""
    rest: list[Line] = []
    for own, about in _sections(lines, subject):
        found = [_EVENT.search(line, 0, 400) if "Normal" in line or "Warning" in line else None for _, line in own]
        taken_to = 0
        for at, row in enumerate(found):
            if row:
                following = _continuation(own, at, found)
                if _read_row(sink, own[at], row, following, about, namespace):
                    sink.formats["event table"] = None
                    taken_to = at + 1 + len(following)
            if at >= taken_to:
                rest.append(own[at])
    return rest


def _read_row(
    sink: Sink, written: Line, found: re.Match[str], following: list[str], subject: Fields, namespace: str | None
) -> bool:
    number, line = written
    before, reason, after = line[: found.start()], found["reason"], line[found.end() :].rstrip()
    if leading := _LEADING_AGE.match(after):
        before, after = f"{before} {leading[0]}", after[leading.end() :]
    after = plain_quotes(after)
    reading = None if reason in _ROUTINE else _reading(reason, after, following)
    if not reading and not (_AGES.search(before) or _ISO.search(before) or _WIDE_END.search(after[-300:])):
        return False
    if not reading and reason not in WATCHED_REASONS and (reason in _ROUTINE or not may_mention(f"{reason} {after}")):
        sink.events += 1
        return True
    fields = _about(before, after, subject, namespace) | _times(before, after)
    if not reading:
        note_event(sink, reason, after, sink.cite_row(number, ""), fields.get("pod"))
    sink.event(fields, reason, reading, sink.cite_row(number, as_written(reading[1], line) if reading else reason))
    return True


def _reading(reason: str, after: str, following: list[str]) -> Reading | None:
    start = _MESSAGE_START.search(after, 0, 4096) if "Evicted pod" in after or "probe failed" in after else None
    message = after[start.start() if start else 0 : 4096]
    if not following:
        return read_notice(reason, _without_cut_word(message))
    return read_wrapped(lambda text: read_notice(reason, _without_cut_word(text)), message, following)


def _times(before: str, after: str) -> Fields:
    ages = [age for written in _AGES.findall(before) if (age := _age(written))]
    count = _REPEATS.search(before) or _OLD_COUNT.search(before)
    if wide := _WIDE_END.search(after[-300:]) if after[-17:-16] == "." else None:
        ages += filter(None, [_age(wide[1])])
    times = sorted(ages, key=lambda age: age.age_s or 0) or sorted(
        filter(None, map(stamps.stamp, _ISO.findall(before))), key=lambda stamp: -(stamp.wall_us or 0)
    )
    fields: Fields = {"stamp": times[0], "first": times[-1]} if times else {}
    combined = _COMBINED_AFTER if "(combined from similar events)" in after else None
    fields["count"] = integer(count[1]) if count else integer(wide[2]) if wide else combined
    return fields


def _about(before: str, after: str, subject: Fields, namespace: str | None) -> Fields:
    first_word = _FIRST_WORD.match(before)
    namespace = first_word[1] if first_word else namespace
    fields = dict(subject)
    if named := _OBJECT.match(after.lstrip(" \t|")) or ("/" in before and _OBJECT.search(before)):
        fields = about_whom(named[1], named[2], namespace, after[:300])
    elif named := ("Pod" in before or "Node" in before) and _OLD_OBJECT.search(before):
        fields |= about_whom(named[2], named[1], namespace, before)
    elif "pod" in fields or "snapshot" in fields:
        fields["container"] = about_whom("Pod", None, None, f"{before} {after[:200]}")["container"]
    if node := _REPORTER.search(f"{before} {after[:300]}"):
        fields["node"] = node[1] or node[2]
    return fields


def _without_cut_word(text: str) -> str:
    return re.sub(r"[\w.]*(?:>|…|\.\.\.)$", "", text) if text.endswith((">", "…", "...")) else text


def read_bare_messages(sink: Sink, lines: Sequence[Line], subject: Fields) -> list[Line]:
    """Read messages that were pasted without their row, and return the other lines.

    One about a pod that is not described here may stand in another program's words, and is left to their reader.
    """
    kinds, rest = _STATED_ALONE | _STATED_OF_A_POD if subject else _STATED_ALONE, []
    for at, (number, line) in enumerate(lines):
        if line and (alone := read_notice(None, line)) and alone[0]["kind"] in kinds:
            following = [text for _, text in lines[at + 1 : at + 3] if not read_notice(None, text)]
            fields, span = read_wrapped(lambda text: read_notice(None, text), line, following) or alone
            sink.say(subject | fields, Channel.EVENT, sink.cite_row(number, as_written(span, line)))
            sink.formats["bare messages"] = None
        else:
            rest.append((number, line))
    return rest
