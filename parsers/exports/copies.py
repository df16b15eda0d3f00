"""Leave out a ticket or an export that was made from the evidence beside it, which would tell everything twice."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from parsers.records.common import Kind, Message
from parsers.records.sources import Context, FileError, Records

_TICKET, _EXPORT = "in_ticket", "in_export"
_Trace = tuple[Kind, bool, tuple[int | None, ...]]


def marks(name: str, stored: Records, *, is_export: bool) -> Iterator[Context]:
    """Say of each source in stored records which ticket or export it came in."""
    whole = name[: max(name.rfind("/"), name.rfind("!"), 0)] if is_export else name.rpartition("!")[0]
    return (Context(source.source, _EXPORT if is_export else _TICKET, whole or name, name) for source in stored.sources)


def _trace(message: Message) -> _Trace:
    """Return what a pseudonym leaves of a message: its kind, whether it has a time, and that time or its line."""
    clocks = (*(stamp.wall_us if stamp else None for stamp in (message.stamp, message.inner)), message.uptime_us)
    return message.kind, any(clocks), clocks if any(clocks) else (message.position,)


def _source(row: Any) -> str | None:
    return getattr(getattr(row, "origin", row), "source", None)


def leave_out_copies(records: Records) -> None:
    """An export keeps its names and merges with what it shares, so it is left out only if it adds nothing."""
    whole_of = {row.folder: (row.key, row.value) for row in records.context if row.key in (_TICKET, _EXPORT)}
    if not whole_of:
        return
    records.context[:] = [row for row in records.context if row.key not in (_TICKET, _EXPORT)]
    traces: dict[tuple[str, str] | None, set[_Trace]] = defaultdict(set)
    for message in records.messages:
        if message.kind is not Kind.ROUTINE:
            traces[whole_of.get(message.origin.source)].add(_trace(message))
    known, copies = traces.pop(None, set()), set()
    for (key, name), own in sorted((whole, own) for whole, own in traces.items() if whole):
        if own <= known or (key == _TICKET and any(is_timed for _, is_timed, _ in own & known)):
            copies.add((key, name))
        else:
            known |= own
    left_out = {source for source, whole in whole_of.items() if whole in copies}
    for table in records.__struct_fields__ if copies else ():
        rows = getattr(records, table)
        rows[:] = [row for row in rows if _source(row) not in left_out]
    records.problems += (
        FileError(
            name,
            f"is {'a ticket' if key == _TICKET else 'an export'} of the same incident as the other evidence, and was"
            " left out so that nothing counts twice; give it alone to open it",
            skipped=True,
        )
        for key, name in sorted(copies)
    )
