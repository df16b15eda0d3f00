"""Import Polars and index the samples only where the evidence has some, and only once."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from forensics.evidence.index import Evidence
from parsers.records.samples import OF_DISKS, joined

if TYPE_CHECKING:
    from forensics.history.disks import DiskHistory
    from forensics.history.index import History

_LOADED: WeakKeyDictionary[Evidence, History | None] = WeakKeyDictionary()
_DISKS: WeakKeyDictionary[Evidence, DiskHistory | None] = WeakKeyDictionary()


def history_of(evidence: Evidence) -> History | None:
    if evidence not in _LOADED:
        _LOADED[evidence] = None
        if any(series.metric not in OF_DISKS for series in evidence.records.series):
            from forensics.history.index import History

            _LOADED[evidence] = History(evidence)
    return _LOADED[evidence]


def disk_history_of(evidence: Evidence) -> DiskHistory | None:
    if evidence not in _DISKS:
        _DISKS[evidence] = None
        if series := [series for series in evidence.records.series if series.metric in OF_DISKS]:
            from forensics.history.disks import DiskHistory

            _DISKS[evidence] = DiskHistory(series, joined(samples.table for samples in evidence.records.samples))
    return _DISKS[evidence]
