"""Import Polars and index the samples only where the evidence has some, and only once."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from forensics.evidence.index import Evidence
from parsers.records.samples import OF_DISKS, Series, joined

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


def _node_of_folder(evidence: Evidence, series: Series) -> str | None:
    host = evidence.node_ids.bundle_fact(series.origin.source, "host")
    return host and evidence.node_ids.canonical(host)


def disk_history_of(evidence: Evidence) -> DiskHistory | None:
    if evidence not in _DISKS:
        _DISKS[evidence] = None
        if series := [series for series in evidence.records.series if series.metric in OF_DISKS]:
            from forensics.history.disks import DiskHistory

            # The kubelet's own answer names no node.
            series = [row if row.node else replace(row, node=_node_of_folder(evidence, row)) for row in series]
            _DISKS[evidence] = DiskHistory(series, joined(samples.table for samples in evidence.records.samples))
    return _DISKS[evidence]
