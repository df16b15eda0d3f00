"""What several snapshots of one thing say of a moment. Neither a file's name nor its place among others counts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from forensics.evidence.moments import Moment, is_after, seconds_between

Row = TypeVar("Row")
Value = TypeVar("Value")


class Dated[Row](NamedTuple):
    row: Row
    observed: Moment | None
    version: int | None = None  # Orders snapshots that show the same latest time.


def nearest[Row](snapshots: Sequence[Dated[Row]], moment: Moment | None) -> list[Row]:
    """Return the snapshots that may show how things stood at a moment: the nearest on each side, and any undated.

    Without a moment the question is about the present, which the latest shows.
    """
    clock = moment or next((each.observed for each in snapshots if each.observed and each.observed.is_utc), None)
    dated = [each for each in snapshots if seconds_between(each.observed, clock) is not None]
    has_versions = all(each.version is not None for each in dated)

    def order(each: Dated[Row]) -> tuple[int, int]:
        return each.observed.at if each.observed else 0, (each.version or 0) if has_versions else 0

    earlier = [order(each) for each in dated if moment is None or is_after(moment, each.observed)]
    later = [order(each) for each in dated if moment is not None and not is_after(moment, each.observed)]
    sides = max(earlier, default=None), min(later, default=None)
    return [each.row for each in snapshots if seconds_between(each.observed, clock) is None or order(each) in sides]


def agreed[Value](values: Iterable[Value | None]) -> tuple[Value | None, bool]:
    """Return the one value that is given, and whether several are.

    >>> agreed([None, 1, 1]), agreed([1, 2]), agreed([None])
    ((1, False), (None, True), (None, False))
    """
    given = set(values)
    given.discard(None)
    return (given.pop(), False) if len(given) == 1 else (None, bool(given))


def merged[Row](
    snapshots: Sequence[Dated[Row]], moment: Moment | None, fields: Iterable[str]
) -> tuple[dict[str, object], list[str]]:
    """Return each field's value at a moment, and the fields in which the snapshots conflict."""
    values, conflicts = {}, []
    for name in fields:
        showing = [each for each in snapshots if getattr(each.row, name) is not None]
        values[name], is_conflict = agreed(getattr(row, name) for row in nearest(showing, moment))
        if is_conflict:
            conflicts.append(name)
    return values, conflicts
