"""Part the records of different clusters, so that nothing of one joins another's."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, product
from os.path import commonprefix
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from forensics.evidence.nodes import folder_of
from parsers.records.samples import Series
from parsers.records.sources import ROW_TABLES, Records

CLUSTER = "cluster"  # The key under which a bundle or a ticket names the cluster of a folder or a file.
_UNNAMED = "#"


class Cluster(NamedTuple):
    key: str | None  # Its name, or among several its number.
    records: Records

    @property
    def name(self) -> str | None:
        return self.key if self.key and is_name(self.key) else None

    @property
    def label(self) -> str:
        return f"cluster {self.name}" if self.name else f"unnamed cluster {(self.key or '').lstrip(_UNNAMED)}"


def is_name(key: str) -> bool:
    return not key.startswith(_UNNAMED)


class _Unit(NamedTuple):
    """What cannot be parted: a named bundle, the series under one label, or else a file."""

    place: str | None
    key: str | None


class _Group(Struct, eq=False):
    units: list[_Unit]
    key: str | None
    uids: set[str] = set()
    holders: dict[object, set[str]] = {}  # The UIDs that each node's and each owner's name had.
    nodes: set[str] = set()

    def absorb(self, other: _Group) -> None:
        self.units += other.units
        self.uids |= other.uids
        self.nodes |= other.nodes
        self.key = min(filter(None, (self.key, other.key)), default=None)
        for name, uids in other.holders.items():
            self.holders.setdefault(name, set()).update(uids)

    def differs_from(self, other: _Group) -> bool:
        if self.key and other.key and self.key != other.key:
            return True
        return any(self.holders[name].isdisjoint(other.holders[name]) for name in self.holders.keys() & other.holders)

    def nearness(self, other: _Group) -> tuple[int, bool]:
        places = [[unit.place for unit in group.units if unit.place] for group in (self, other)]
        shared = (len(folder_of(commonprefix([own, theirs]))) for own, theirs in product(*places))  # noqa: RUF071
        return max(shared, default=0), not self.nodes.isdisjoint(other.nodes)


class _Units:
    def __init__(self, records: Records) -> None:
        self._named = {row.folder: row.value for row in records.context if row.key == CLUSTER}
        self._known: dict[str, _Unit] = {}

    def of_source(self, source: str) -> _Unit:
        if source not in self._known:
            place = source
            while place and place not in self._named:
                place = folder_of(place[:-1])
            self._known[source] = _Unit(place, self._named[place]) if place in self._named else _Unit(source, None)
        return self._known[source]

    def of(self, row: object) -> _Unit:
        unit = self.of_source(getattr(getattr(row, "origin", row), "source", ""))
        return _Unit(None, row.cluster) if isinstance(row, Series) and row.cluster and not unit.key else unit


def _claims(records: Records) -> Iterator[tuple[object, object, str]]:
    """Yield each row that gives the UID of a node or an owner, with that one's name and UID."""
    yield from ((node, node.node, node.uid) for node in records.nodes if node.uid)
    for pod in records.pods:
        name, uid = (pod.workload, pod.pod_uid) if pod.is_template else (pod.owner, pod.owner_uid)
        # A Job is often made anew under its old name.
        if uid and name and not name.startswith("Job/"):
            yield pod, (pod.namespace, name), uid


def _groups(records: Records, units: _Units) -> list[_Group]:
    groups: dict[_Unit, _Group] = {}

    def group_of(row: object) -> _Group:
        return groups.get(unit := units.of(row)) or groups.setdefault(unit, _Group([unit], unit.key))

    for row, name, uid in _claims(records):
        (group := group_of(row)).holders.setdefault(name, set()).add(uid)
        group.uids.add(uid)
    for row in (row for table in ROW_TABLES for row in getattr(records, table)):
        group = group_of(row)
        # A static pod's hash is the same wherever its manifest is.
        if "-" in (uid := getattr(row, "pod_uid", None) or ""):
            group.uids.add(uid)
        if node := getattr(row, "node", None):
            group.nodes.add(node)
    return [groups[unit] for unit in sorted(groups, key=lambda unit: (unit.place or "", unit.key or ""))]


def _tied(groups: list[_Group]) -> list[_Group]:
    """Join the groups that share a UID, and then those of one name that do not differ."""
    tied: list[_Group] = []
    for group in groups:
        for other in [other for other in tied if not group.uids.isdisjoint(other.uids)]:
            group.absorb(other)
            tied.remove(other)
        tied.append(group)
    for one, other in combinations(tied[:], 2):
        if one.key and one.key == other.key and one in tied and other in tied and not one.differs_from(other):
            one.absorb(other)
            tied.remove(other)
    return tied


def _parted(groups: list[_Group]) -> list[_Group]:
    """Give what shows no cluster of its own to the nearest one. What is as near to several stays apart."""
    marked = [group for group in groups if group.key or group.holders]
    seeds = [group for group in marked if any(group.differs_from(other) for other in marked if other is not group)]
    rest, homes = _Group([], None), []
    for group in (group for group in groups if group not in seeds):
        ranked = sorted(seeds, key=group.nearness, reverse=True)
        is_clear = ranked and group.nearness(ranked[0]) > group.nearness(ranked[1])
        homes.append((ranked[0] if is_clear else rest, group))
    for home, group in homes:
        home.absorb(group)
    return [
        *sorted(seeds, key=lambda seed: (seed.key or "~", min(seed.uids, default=""))),
        *([rest] * bool(rest.units)),
    ]


def _may_be_several(records: Records, keys: set[str]) -> bool:
    first: dict[object, str] = {}
    return len(keys) > 1 or any(first.setdefault(name, uid) != uid for _, name, uid in _claims(records))


def clusters_in(records: Records) -> list[Cluster]:
    units = _Units(records)
    keys = {row.value for row in records.context if row.key == CLUSTER}
    keys |= {key for series in records.series if (key := units.of(series).key)}
    groups = _parted(_tied(_groups(records, units))) if _may_be_several(records, keys) else []
    if len(groups) < 2:
        return [Cluster(min(keys, default=None), records)]
    at_of = {unit: at for at, group in enumerate(groups) for unit in group.units}
    tables: list[dict[str, list[object]]] = [defaultdict(list) for _ in groups]
    for table in ROW_TABLES:
        for row in getattr(records, table):
            tables[at_of[units.of(row)]][table].append(row)
    clusters, names = [], [group.key for group in groups]
    for at, own in enumerate(tables):
        files = {row.origin.source for rows in own.values() for row in rows}  # type: ignore[attr-defined]
        rest = {
            table: [
                row
                for row in getattr(records, table)
                if at_of.get(units.of(row), None if table == "sources" and row.formats else at) == at
                or row.source in files
            ]
            for table in ("sources", "context", "deferred_logs")
        }
        key = names[at] if names[at] and names.count(names[at]) == 1 else f"{_UNNAMED}{at + 1}"
        clusters.append(Cluster(key, replace(records, **{table: own[table] for table in ROW_TABLES}, **rest)))
    return clusters
