"""Import Polars and index the samples only where the evidence has some, and only once."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from forensics.evidence.index import Evidence

if TYPE_CHECKING:
    from forensics.history.index import History

_LOADED: WeakKeyDictionary[Evidence, History] = WeakKeyDictionary()


def history_of(evidence: Evidence) -> History | None:
    if not evidence.records.series:
        return None
    if evidence not in _LOADED:
        from forensics.history.index import History

        _LOADED[evidence] = History(evidence)
    return _LOADED[evidence]
