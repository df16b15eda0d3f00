"""Place each stamp on a clock: UTC where the evidence allows it, else the clock it was written on.

Neither today's date nor this machine's zone is ever consulted.
"""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct

from forensics.evidence.assumptions import (
    AgesCounted,
    Assumption,
    HourRepeated,
    StampsUnplaced,
    UptimeOnly,
    YearBorrowed,
    ZoneFound,
)
from forensics.evidence.moments import UTC_CLOCK, Moment
from forensics.evidence.nodes import NodeId, NodeIds, folder_of
from forensics.evidence.zones import HOUR_US, QUARTER_US, Offsets, Proofs, RepeatedHours, offsets_in
from parsers.records.common import YEARLESS, Channel, Kind, Message, Stamp
from parsers.records.kernel import Victim
from parsers.records.node_logs import Ending, Freeing
from parsers.records.sources import Context, Records
from parsers.values import stamps
from parsers.values.cgroups import place
from parsers.values.quantities import integer
from parsers.values.stamps import DAY_US, SECOND_US

_FIGURES = frozenset({Kind.OOM_TASK, Kind.OOM_FIGURES, Kind.OOM_COUNTER})
_YEAR_US = 366 * DAY_US
_YEAR_REACH_US = 120 * DAY_US
_DRIFT = 5000  # The kernel's clock is not disciplined: allow one part in this many.
_DMESG_ERROR_US = 60 * SECOND_US  # `dmesg -T` adds uptime to a boot time that it works out when it runs.
_REBOOT_US = 60 * SECOND_US  # Uptime that falls back by more than this is another boot's.
_SAME_LINE_S = 300  # Between an envelope's stamp and its writer's.
_SAME_OCCURRENCE_S = 45  # Between two components' stamps for one thing.
_NAIVE_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_MID_YEAR_US = (datetime(YEARLESS, 7, 1) - _NAIVE_EPOCH) // timedelta(microseconds=1)  # noqa: DTZ001


class Hints(Struct, frozen=True):
    """What the user said of the clocks."""

    year: int | None = None
    zone: str | None = None
    collected_at: str | None = None

    def as_context(self, records: Records) -> list[Context]:
        """Return the hints as rows, so that stored records are read again with them."""
        given = {"given_year": self.year, "given_zone": self.zone, "collected": self.collected_at}
        folders = dict.fromkeys(folder_of(source.source) for source in records.sources)
        return [Context(folder, key, str(value), folder) for folder in folders for key, value in given.items() if value]


def _absolute(stamp: Stamp | None) -> int | None:
    if stamp and stamp.wall_us is not None and stamp.offset_s is not None and stamp.has_year:
        return stamp.wall_us - stamp.offset_s * SECOND_US
    return None


def _datetime(wall_us: int) -> datetime:
    return _NAIVE_EPOCH + timedelta(microseconds=wall_us)


def _in_year(wall_us: int, year: int) -> int | None:
    try:
        return (_datetime(wall_us).replace(year=year) - _NAIVE_EPOCH) // timedelta(microseconds=1)
    except ValueError:
        return None


def _nearest(stamp: Stamp, reference_us: int) -> int:
    """Return the stamp's wall-clock time in the year that puts it nearest to a reference."""
    wall_us = stamp.wall_us or 0
    if stamp.has_year:
        return wall_us
    year = _datetime(reference_us).year
    same_year = _in_year(wall_us, year)
    if same_year is not None and abs(same_year - reference_us) < _YEAR_REACH_US:
        return same_year
    walls = filter(None, (_in_year(wall_us, nearby_year) for nearby_year in (year - 1, year, year + 1)))
    return min(walls, key=lambda wall: abs(wall - reference_us), default=wall_us)


def _zone_between(wall_us: int, utc_us: int, within_s: int = _SAME_LINE_S) -> int | None:
    """Return the offset that makes two readings the same moment. Zones are whole quarter-hours."""
    offset = round((wall_us - utc_us) / QUARTER_US) * QUARTER_US
    fits = abs(wall_us - utc_us - offset) <= within_s * SECOND_US and -48 <= offset // QUARTER_US <= 56
    return offset if fits else None


def _elected(votes: Counter[int], times: dict[int, list[int]]) -> tuple[int, ...]:
    """Return the offset that most identifiers show, or the two on either side of a change of the clocks."""
    (offset, most), *others = votes.most_common()
    if len(others) == 1 and others[0][1] >= 2 and abs((other := others[0][0]) - offset) == HOUR_US:
        one, another = sorted((sorted(times[offset]), sorted(times[other])))
        if one[-1] < another[0]:
            return offset, other
    return (offset,) if most >= 2 and most > 2 * sum(count for _, count in others) else ()


def _anchor_keys(message: Message) -> Iterator[tuple[object, ...]]:
    """Yield exact identifiers of moments that two sources may both record."""
    kind = message.kind
    if isinstance(message, Victim):
        if kind in (Kind.OOM_KILLED, Kind.SYSTEM_OOM, Kind.KILL_REPORTED) and message.pid:
            yield "killed", message.pid, message.process
        elif kind in (Kind.OOM_SUMMARY, Kind.OOM_TASK_IN) and message.task_cgroup:
            yield "oom", place(message.task_cgroup).container_id or message.task_cgroup
    elif isinstance(message, Ending):
        if message.container_id:
            yield "ended", message.container_id
            if message.channel is Channel.STATUS and (message.reason, message.exit_code) == ("OOMKilled", 137):
                yield "oom-ended", message.container_id
    elif isinstance(message, Freeing):
        if kind is not Kind.RECLAIM_FAILED and message.wanted_bytes:
            yield "gc", message.wanted_bytes
    elif message.container_id and kind is Kind.OOM_NOTIFIED:
        yield "oom", message.container_id
    elif message.pod_uid:
        if kind in (Kind.CONTAINER_STOPPING, Kind.REJECTED):
            yield kind, message.pod_uid, message.container
        elif kind is Kind.LINK and not message.container_id and message.channel is Channel.KUBELET:
            yield "admitted", message.pod_uid


class Clocks:
    def __init__(self, records: Records, node_ids: NodeIds, hints: Hints, notes: set[Assumption]) -> None:
        self._node_ids, self._hints, self._notes = node_ids, hints, notes
        self._known: dict[int, Moment | None] = {}
        self._shown: dict[str, Proofs] = defaultdict(Proofs)  # By source: its envelope's zone.
        self._written: dict[NodeId, Proofs] = defaultdict(Proofs)  # By node: klog's zone, proved by one line.
        self._runtime: dict[NodeId, Proofs] = defaultdict(Proofs)  # By node: the zone that its runtime printed.
        self._shown_on: dict[NodeId, Proofs] = defaultdict(Proofs)
        self._tied: dict[str, Proofs] = {}  # By source: the zone that identifiers show.
        self._latest: dict[str | None, int] = {}
        self._late_in_year: set[NodeId] = set()
        self._boot_of: dict[int, int] = {}
        self._boots: dict[tuple[str, int], list[tuple[int, int, int]]] = defaultdict(list)
        self._repeated = RepeatedHours(records.messages)
        self._learn(records)

    def _learn(self, records: Records) -> None:
        anchors: dict[tuple[object, ...], int] = {}
        loose: list[Message] = []
        dated = [row.observed for row in records.nodes] + [row.created for row in records.pods]
        dated += [stamps.stamp(row.value) for row in records.context if row.key == "collected"]
        dated += [stamps.stamp(self._hints.collected_at or "")]
        latest = max((stamp.wall_us or 0 for stamp in dated if stamp and stamp.has_year), default=0)
        for message in records.messages:
            outer, inner = message.stamp, message.inner
            if message.kind in _FIGURES or (outer is None and inner is None and message.uptime_us is None):
                continue
            at = _absolute(inner) or _absolute(outer)
            source = message.origin.source
            for stamp in (outer, inner):
                if stamp and stamp.wall_us and stamp.has_year:
                    if stamp.wall_us > self._latest.get(source, 0):
                        self._latest[source] = stamp.wall_us
                elif stamp and stamp.wall_us and stamp.wall_us > _MID_YEAR_US + 122 * DAY_US:
                    self._late_in_year.add(self._node_ids.where(message))
            if at and outer and inner:
                self._learn_zones(message, outer, inner, at)
            if at and message.kind is not Kind.CLOCK_READ:
                for key in _anchor_keys(message):
                    anchors[key] = min(at, anchors.get(key, at))
            elif outer is None or outer.age_s is None:
                loose.append(message)
        self._latest[None] = max([latest, *self._latest.values()])
        for pod in records.pods if loose else ():
            if pod.pod_uid and (at := _absolute(pod.created)):
                anchors["admitted", pod.pod_uid] = at
        self._tie(loose, anchors)

    def _learn_zones(self, message: Message, outer: Stamp, inner: Stamp, at: int) -> None:
        node_id = self._node_ids.where(message)
        for stamp, tables in (
            (outer, (self._shown[message.origin.source], self._shown_on[node_id])),
            (inner, (self._written[node_id],)),
        ):
            if stamp.wall_us and stamp.offset_s is None:
                wall = _nearest(stamp, at)
                for table in tables if (offset := _zone_between(wall, at)) is not None else ():
                    table.add(at, offset or 0)
        if inner.offset_s is not None and inner.wall_us and message.channel is Channel.RUNTIME:
            self._runtime[node_id].add(at, inner.offset_s * SECOND_US)

    def _tie(self, loose: list[Message], anchors: dict[tuple[object, ...], int]) -> None:
        """Tie sources without a zone, or with uptime alone, to the moments that dated sources share with them."""
        votes: dict[str, Counter[int]] = defaultdict(Counter)
        times: dict[tuple[str, int], list[int]] = defaultdict(list)
        used: set[tuple[object, ...]] = set()
        last: dict[str, tuple[int, int]] = {}
        for message in loose:
            source, stamp, uptime = message.origin.source, message.stamp or message.inner, message.uptime_us
            if uptime is not None:
                boot, before = last.get(source, (0, 0))
                boot += uptime < before - _REBOOT_US or (message.kind is Kind.BOOTED and before > 0)
                last[source], self._boot_of[id(message)] = (boot, uptime), boot
                if message.kind is Kind.CLOCK_READ and (at := _absolute(message.inner)):
                    self._boots[source, boot].append((uptime, at, 3 * SECOND_US))
            for key in _anchor_keys(message) if anchors else ():
                at = anchors.get(key) or (anchors.get(("oom-ended", key[1])) if key[0] == "oom" and stamp else None)
                if not at or (source, key) in used:
                    continue
                used.add((source, key))
                if stamp and stamp.wall_us:
                    if (offset := _zone_between(_nearest(stamp, at), at, _SAME_OCCURRENCE_S)) is not None:
                        votes[source][offset] += 1 if key[0] == "admitted" else 2
                        times[source, offset].append(at)
                elif uptime is not None:
                    self._boots[source, self._boot_of[id(message)]].append((uptime, at, 2 * SECOND_US))
        for source, counted in votes.items():
            for offset in _elected(counted, {offset: times[source, offset] for offset in counted}):
                for at in times[source, offset]:
                    self._tied.setdefault(source, Proofs()).add(at, offset)
        self._last_boot = {source: boot for source, (boot, _) in last.items()}
        for anchored in self._boots.values():
            anchored.sort()

    def when(self, message: Message) -> Moment | None:
        """Return the best reading of a message's stamps."""
        if (key := id(message)) not in self._known:
            self._known[key] = self.resolve(message)
        return self._known[key]

    def read(self, stamp: Stamp | None, source: str) -> Moment | None:
        """Return the moment of a stamp from the API, which is either UTC or an age."""
        if stamp is None:
            return None
        if (at := _absolute(stamp)) is not None:
            return Moment(UTC_CLOCK, at, stamp.text, stamp.precision_us if stamp.precision_us > 1000 else 0)
        if stamp.age_s is None:
            return None
        before = stamp.age_s * SECOND_US
        given = self._hints.collected_at or self._node_ids.bundle_fact(source, "collected")
        if given and (collected := _absolute(stamps.stamp(given))):
            self._notes.add(AgesCounted(given))
            return Moment(UTC_CLOCK, collected - before, stamp.text, stamp.precision_us + 60 * SECOND_US)
        self._notes.add(AgesCounted(None))
        return Moment(f"age:{source}", -before, stamp.text, stamp.precision_us, has_year=False)

    def resolve(self, message: Message) -> Moment | None:
        """Return the moment of a message that is not in the records."""
        outer, inner, source = message.stamp, message.inner, message.origin.source
        if inner and _absolute(inner):
            return self.read(inner, source)
        if outer and (outer.age_s is not None or (not inner and _absolute(outer))):
            return self.read(outer, source)
        if stamp := outer or inner:
            return self._from_wall(message, stamp)
        return None if message.uptime_us is None else self._from_uptime(message, message.uptime_us)

    def _from_wall(self, message: Message, stamp: Stamp) -> Moment:
        source, inner = message.origin.source, message.inner
        node_id = self._node_ids.where(message)
        wall, has_year = self._with_year(stamp, source, node_id)
        error = stamp.precision_us if stamp.precision_us > 1000 else 0
        if message.channel is Channel.KERNEL and stamp.has_year and stamp.offset_s is None:
            error += _DMESG_ERROR_US
        shift = 0
        if inner and stamp is not inner:
            # The writer's own stamp is finer than the envelope's, and may be in another zone.
            inner_wall = _nearest(inner, wall)
            if (between := _zone_between(inner_wall, wall)) is not None:
                wall, shift, error = inner_wall - between, between, 0
        offsets = self._zone(message, node_id, wall, shift) if stamp.offset_s is None else (stamp.offset_s * SECOND_US,)
        if offsets and has_year:
            is_second = self._repeated.is_second_pass(message) if len(offsets) > 1 else False
            if is_second is None:
                self._notes.add(HourRepeated(source))
                error += HOUR_US
            return Moment(UTC_CLOCK, wall - offsets[-1 if is_second else 0], stamp.text, error)
        self._notes.add(StampsUnplaced(source, lacks_year=not has_year, lacks_zone=not offsets))
        return Moment(f"face:{node_id.name or node_id.folder}:{has_year}", wall + shift, stamp.text, error, has_year)

    def _with_year(self, stamp: Stamp, source: str, node_id: NodeId) -> tuple[int, bool]:
        wall = stamp.wall_us or 0
        if stamp.has_year:
            return wall, True
        is_after_new_year = node_id in self._late_in_year and wall < _MID_YEAR_US - 122 * DAY_US
        year = self._hints.year or integer(self._node_ids.bundle_fact(source, "given_year") or "")
        if year and (dated := _in_year(wall, year + is_after_new_year)):
            return dated, True
        for reference in filter(None, (self._latest.get(source), self._latest[None])):
            if abs((dated := _nearest(stamp, reference)) - reference) < _YEAR_REACH_US:
                self._notes.add(YearBorrowed())
                return dated, True
        return wall + _YEAR_US * is_after_new_year, False

    def _zone(self, message: Message, node_id: NodeId, wall: int, shift: int) -> Offsets:
        """Return the offsets of an envelope's wall clock, or of a bare klog stamp. `shift` leads from it to klog's."""
        source = message.origin.source

        def proved(proofs: Proofs | None, ahead: int = 0) -> Offsets:
            return tuple(offset - ahead for offset in proofs.at(wall + ahead)) if proofs else ()

        if message.stamp and (own := proved(self._shown.get(source))):
            return own
        if (written := proved(self._written.get(node_id), shift)) and message.inner:
            return written
        if zone := self._hints.zone or self._node_ids.bundle_fact(source, "given_zone"):
            return offsets_in(zone, _datetime(wall))
        local = written or proved(self._runtime.get(node_id), shift)
        shown = proved(self._shown_on.get(node_id)) if message.stamp and not shift else ()
        if tied := proved(self._tied.get(source)):
            self._notes.add(ZoneFound(source, tied[0], by_identifiers=True))
            # Identifiers may all lie on one side of a change of the clocks that the node's other logs show.
            changed = self._shown_on.get(node_id)
            return shown if shown and changed and changed.changes_from(tied[0]) else tied
        # An envelope may be in its reader's zone or the node's. With klog's stamp beside it, they are known to agree.
        if shown and local and not {*shown} & {*local} and not message.inner:
            return ()
        offsets = shown or local
        if not offsets and (zone := self._node_ids.bundle_fact(source, "zone")):
            offsets = offsets_in(zone, _datetime(wall))
        for offset in offsets[:1]:
            self._notes.add(ZoneFound(source, offset, by_identifiers=False))
        return offsets

    def _from_uptime(self, message: Message, uptime: int) -> Moment:
        source, boot = message.origin.source, self._boot_of.get(id(message), 0)
        text = f"{uptime / SECOND_US:.1f} s after boot"
        anchors = self._boots.get((source, boot), [])
        booted = self._node_ids.bundle_fact(source, "booted")
        if not anchors and booted and boot == self._last_boot.get(source):
            anchors = [(0, int(booted) * SECOND_US, 2 * SECOND_US)]
        if not anchors:
            self._notes.add(UptimeOnly(source, is_placed=False))
            return Moment(f"uptime:{source}:{boot}", uptime, text, has_year=False)
        at = bisect(anchors, (uptime,))
        since, then, error = min(anchors[max(0, at - 1) : at + 1], key=lambda anchor: abs(anchor[0] - uptime))
        self._notes.add(UptimeOnly(source, is_placed=True))
        return Moment(UTC_CLOCK, then + uptime - since, text, error + abs(uptime - since) // _DRIFT)
