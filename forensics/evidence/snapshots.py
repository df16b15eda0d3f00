"""What several snapshots of one thing say of a moment. Neither a file's name nor its place among others counts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from forensics.evidence.moments import Moment, is_after, seconds_between


class Dated[Row](NamedTuple):
    row: Row
    observed: Moment | None
    version: int | None = None  # Orders snapshots that show the same latest time.


def nearest[Row](snapshots: Sequence[Dated[Row]], moment: Moment | None) -> list[Row]:
    """Return the snapshots that may show how things stood at a moment: the nearest on each side, and any undated.

    Without a moment the question is about the present, which the latest shows.
    """
    clock = moment or next(
        (snapshot.observed for snapshot in snapshots if snapshot.observed and snapshot.observed.is_utc), None
    )
    dated = [snapshot for snapshot in snapshots if seconds_between(snapshot.observed, clock) is not None]
    has_versions = all(other.version is not None for other in dated)

    def order(dated: Dated[Row]) -> tuple[int, int]:
        return dated.observed.at if dated.observed else 0, (dated.version or 0) if has_versions else 0

    earlier = [order(other) for other in dated if moment is None or is_after(moment, other.observed)]
    later = [order(other) for other in dated if moment is not None and not is_after(moment, other.observed)]
    sides = max(earlier, default=None), min(later, default=None)
    return [
        snapshot.row
        for snapshot in snapshots
        if seconds_between(snapshot.observed, clock) is None or order(snapshot) in sides
    ]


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
        showing = [snapshot for snapshot in snapshots if getattr(snapshot.row, name) is not None]
        values[name], is_conflict = agreed(getattr(row, name) for row in nearest(showing, moment))
        if is_conflict:
            conflicts.append(name)
    return values, conflicts
