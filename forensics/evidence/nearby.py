"""An index of things by time, so that a join need not weigh every pair."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from forensics.evidence.moments import Moment
from parsers.values.stamps import SECOND_US

_SLOT_US = 300 * SECOND_US
_MOST_SLOTS = 1000  # A longer span is near to everything on its clock.


def _slots(start: Moment, end: Moment | None, slack_s: float = 0) -> range:
    end = end if end and end.clock == start.clock else start
    reach = max(start.error, end.error) + round(slack_s * SECOND_US)
    return range((min(start.at, end.at) - reach) // _SLOT_US, (max(start.at, end.at) + reach) // _SLOT_US + 1)


class Nearby[Item: Hashable]:
    """It only narrows a search: `near` gives all that may fit and a few more, in the order they were first added."""

    def __init__(self) -> None:
        self._order: dict[Item, int] = {}
        self._on: dict[str | None, dict[Item, None]] = defaultdict(dict)
        self._in: dict[tuple[str, int | None], set[Item]] = defaultdict(set)

    def add(self, item: Item, start: Moment | None, end: Moment | None = None) -> None:
        """An item can be added again, with a further span."""
        self._order.setdefault(item, len(self._order))
        self._on[start.clock if start else None][item] = None
        if start:
            slots = _slots(start, end)
            for slot in slots if len(slots) <= _MOST_SLOTS else (None,):
                self._in[start.clock, slot].add(item)

    def near(self, start: Moment | None, slack_s: float, end: Moment | None = None) -> list[Item]:
        if not start or start.clock not in self._on:
            return []
        if len(slots := _slots(start, end, slack_s)) > _MOST_SLOTS:
            return list(self._on[start.clock])
        found = {item for slot in (*slots, None) for item in self._in.get((start.clock, slot), ())}
        return sorted(found, key=self._order.__getitem__)

    def has_clock_of(self, moment: Moment | None) -> bool:
        return moment is not None and moment.clock in self._on

    def beyond_compare(self, moment: Moment | None) -> Iterator[Item]:
        """Yield the items that have no time on this moment's clock."""
        for clock, items in self._on.items():
            if not moment or clock != moment.clock:
                yield from items
