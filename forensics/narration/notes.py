"""The notes: every assumption made, and every input skipped or partly read."""

from collections import defaultdict

from msgspec.structs import astuple

from forensics.evidence.assumptions import (
    AgesCounted,
    Assumption,
    Conflict,
    HourRepeated,
    PlacedOnNode,
    RanOn,
    StampsUnplaced,
    UptimeOnly,
    YearBorrowed,
    ZoneFound,
)
from forensics.evidence.index import Evidence
from parsers.records.sources import Records
from parsers.values.stamps import SECOND_US
from parsers.wordings.wording import unescape
from reports.spelling import count, listed

_LISTED_FILES = 5
_LISTED_OF_MANY = 3
_SURVIVED = {
    "resize": "the kubelet refused to resize it, which it logs as it does a refused pod",
    "request": "an autoscaler announced its eviction, and then failed to evict it",
    "deletion": "its deletion was announced, but its status shows it running long afterwards",
}
_NOUNS: dict[object, str] = {Conflict: "more object", RanOn: "more pod"}


def problem_notes(records: Records) -> list[str]:
    """Name every input that was skipped or partly read. A bundle's many are named once for each reason."""
    by_reason: dict[tuple[str, str], list[str]] = defaultdict(list)
    for problem in records.problems:
        archive = problem.source.partition("!")[0] if "!" in problem.source and problem.skipped else ""
        by_reason[archive, problem.what].append(f"{problem.source}:{problem.line}" if problem.line else problem.source)
    missing = dict.fromkeys(row.value for row in records.context if row.key == "missing")
    notes = [f"Not collected: {unescape(value)}" for value in missing][: 10 * _LISTED_FILES]
    for (archive, what), sources in by_reason.items():
        shown = (
            sources if len(sources) <= (_LISTED_FILES if archive else 10 * _LISTED_FILES) else sources[:_LISTED_FILES]
        )
        notes += [f"{source} {what}." for source in dict.fromkeys(shown)]
        if len(shown) < len(sources):
            notes.append(
                "The same holds for"
                f" {count(len(sources) - len(shown), 'more file')}{f' in {archive}' if archive else ''}."
            )
    return notes


def _zone(offset_us: int) -> str:
    hours, minutes = divmod(abs(offset_us) // (60 * SECOND_US), 60)
    return f"in UTC{'-' if offset_us < 0 else '+'}{hours:02}:{minutes:02}" if offset_us else "in UTC"


def _conflict(conflict: Conflict) -> str:
    name = conflict.name or f"an unnamed {'pod' if conflict.about == 'pod' else 'node'}"
    what = f"the kubelet settings of {name}" if conflict.about == "settings" else name
    fields = [field.removesuffix("_bytes").replace("_", " ") for field in conflict.fields]
    verb = "disagree" if len(conflict.sources) > 1 else "disagrees with itself"
    return (
        f"{listed(conflict.sources)} {verb} on {what} ({listed(fields, 4)}), and nothing shows which held at the time,"
        f" so {'those are' if len(fields) > 1 else 'that is'} unknown."
    )


def _note(assumption: Assumption) -> str:
    match assumption:
        case PlacedOnNode(source, node, by_folder):
            why = "whose logs lie in its folder" if by_folder else "the only node in the evidence"
            return f"{source} names no node. It is taken to be from {node}, {why}."
        case AgesCounted(collected_at):
            if collected_at:
                return f"Relative ages count back from the collection at {collected_at}."
            return "Relative ages cannot be placed on the calendar; --collected-at would place them."
        case StampsUnplaced(source, lacks_year, lacks_zone):
            lacks = [
                assumption
                for assumption in (("year", "--year", lacks_year), ("zone", "--timezone", lacks_zone))
                if assumption[2]
            ]
            what, options = listed([lack[0] for lack in lacks]), listed([lack[1] for lack in lacks])
            return (
                f"Nothing gives the {what} of the stamps in {source}, so they stay as written; {options} would place"
                " them."
            )
        case YearBorrowed():
            return "Stamps without a year take it from the nearest dated evidence."
        case ZoneFound(source, offset_us, by_identifiers):
            if by_identifiers:
                return f"{source} is {_zone(offset_us)}, by the identifiers that it shares with dated evidence."
            return f"{source} names no zone. It is taken to be {_zone(offset_us)}, like its node's other evidence."
        case HourRepeated(source):
            return (
                f"{source} has stamps in the hour that comes twice when daylight saving ends, so they are known only to"
                " within an hour. `journalctl -o short-iso` writes the offset."
            )
        case UptimeOnly(source, is_placed):
            if is_placed:
                return (
                    f"{source} counts seconds since boot. They are placed by the nearest moment known on both clocks."
                )
            return f"{source} counts seconds since boot, and nothing ties them to the calendar."
        case RanOn(pod, survived):
            return f"{pod} was not evicted: {_SURVIVED[survived]}."
        case Conflict():
            return _conflict(assumption)


def _likeness(assumption: Assumption) -> tuple[object, ...]:
    """Return what assumptions share that differ only in the file, pod or node that they name."""
    if isinstance(assumption, Conflict):
        return Conflict, assumption.about
    return type(assumption), *(value for value in astuple(assumption) if not isinstance(value, str))


def assumption_notes(assumptions: set[Assumption]) -> list[str]:
    alike: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for note, assumption in sorted(((_note(node), node) for node in assumptions), key=lambda pair: pair[0]):
        alike[_likeness(assumption)].append(note)
    notes = []
    for (kind, *_), like in alike.items():
        notes += like if len(like) <= _LISTED_FILES else like[:_LISTED_OF_MANY]
        if len(like) > _LISTED_FILES:
            more = count(len(like) - _LISTED_OF_MANY, _NOUNS.get(kind, "more file"))
            notes.append(f"The same holds for {more}.")
    return notes


def notes_of(evidence: Evidence) -> list[str]:
    """Ask for these last: a conflict is noted when a question meets it."""
    return [*problem_notes(evidence.records), *assumption_notes(evidence.notes)]
