"""Each time that a whole node ran short: what it cost, and who is shown to have held the resource."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, are_apart, are_within, ends, is_after
from forensics.evidence.nodes import NodeId, node_name
from forensics.evidence.pods import PodRecord
from forensics.evidence.snapshots import Dated, nearest
from forensics.occurrences.pressure import causes_of_condition, transition_s
from forensics.verdicts.evictions import EvictionVerdict
from forensics.verdicts.oom_choice import HELPERS
from forensics.verdicts.oom_kills import OomDoubt, OomVerdict
from forensics.verdicts.task_holders import programs
from forensics.verdicts.verdict import Verdict
from parsers.records.common import Origin
from parsers.records.objects import Usage
from reports.causes import CAUSES, PRESSURES, Cause, Resource

_DEFAULT_MEMORY_FLOOR_BYTES = 100 << 20
_STATISTICS_HOLD_S = 3600  # Statistics taken further from a shortage say nothing of it.
_RELAPSE_S = 300  # The kubelet's own default for pressure to count as over.
_ONE_SHORTAGE_S = 75
_MEASURES = {Resource.MEMORY: "memory", Resource.DISK: "nodefs", Resource.INODES: "nodefs", Resource.PIDS: "pids"}


class Seen(Enum):
    TASK_TABLE = auto()
    KILL_LINE = auto()
    EVICTION_MESSAGE = auto()
    SAMPLES = auto()
    FOLDERS = auto()  # By the account of a disk.
    STATISTICS = auto()  # Taken when the evidence was collected, not at the shortage.


class Holding(Struct, frozen=True):
    """What one pod or program held: bytes, inodes or process IDs."""

    amount: int
    seen: Seen
    origin: Origin
    pod: PodRecord | None = None
    container: str | None = None
    request: int | None = None
    process: str | None = None
    is_outside_pods: bool = False
    beside_container: int = 0  # The part of `amount` that the pod's other containers held.
    room: int | None = None  # What it can hold while the node, with all that it lost, stays above its threshold.


class Remainder(Struct, frozen=True):
    """What the node's statistics show beyond its pods and images."""

    amount: int
    available: int
    origin: Origin


def is_node_wide(verdict: Verdict) -> bool:
    if verdict.cause is Cause.OTHER_CGROUP_LIMIT:  # A node that is itself a container, as kind's and minikube's are.
        return verdict.pod is not None
    is_refusal = verdict.cause is Cause.ADMISSION_REJECTED
    return (is_refusal or CAUSES[verdict.cause].is_node_wide) and verdict.cause is not Cause.GC_THRESHOLD


def _resource(verdict: Verdict) -> Resource | None:
    if isinstance(verdict, EvictionVerdict) and verdict.cause is Cause.ADMISSION_REJECTED:
        cause = next(iter(causes_of_condition(verdict.facts.condition)), None)
        return CAUSES[cause].resource if cause else None
    return CAUSES[verdict.cause].resource


class Shortage(Struct, eq=False, dict=True):
    """An episode of pressure with all that it caused, or one OOM kill of the whole node."""

    evidence: Evidence
    node_id: NodeId | None
    resource: Resource | None
    verdicts: list[Verdict] = []
    is_likely: bool = False  # Only their nearness in time makes these kills one shortage.
    came_again: bool = False  # So what was measured afterwards may be of the later one.

    @cached_property
    def span(self) -> tuple[Moment | None, Moment | None]:
        return ends(moment for verdict in self.verdicts for moment in (verdict.start, verdict.end))

    @cached_property
    def evicted(self) -> list[EvictionVerdict]:
        return [
            verdict for verdict in self.verdicts if isinstance(verdict, EvictionVerdict) and verdict.cause in PRESSURES
        ]

    @cached_property
    def capacity(self) -> int | None:
        first, moment = self.verdicts[0], self.span[0]
        if isinstance(first, OomVerdict):
            is_cgroup = first.cause in (Cause.ALLOCATABLE_LIMIT, Cause.OTHER_CGROUP_LIMIT)
            return (first.facts.limit_bytes if is_cgroup else None) or first.facts.node_memory_bytes
        if self.resource in (Resource.MEMORY, Resource.DISK):
            return self.evidence.capacity(self.node_id, f"{_MEASURES[self.resource]}.available", moment)
        return self.node_statistics.capacity_count if self.node_statistics else None

    @cached_property
    def floor(self) -> int | None:
        return self._shown_floor or (_DEFAULT_MEMORY_FLOOR_BYTES if self.resource is Resource.MEMORY else None)

    @cached_property
    def _shown_floor(self) -> int | None:
        """Return the highest threshold at which the kubelet evicts for this resource."""
        logged = [verdict.facts.threshold_bytes for verdict in self.evicted]
        measures = ("memory",) if self.resource is Resource.MEMORY else ("nodefs", "imagefs")
        logged += (
            threshold.of(self.capacity)
            for key, threshold in self.evidence.settings_at(self.node_id, self.span[0]).all_thresholds().items()
            if key.endswith(".available") and key.split(".")[1] in measures
        )
        return max(filter(None, logged), default=None)

    @cached_property
    def holdings(self) -> list[Holding]:
        """Return them with the largest first."""
        kills = [verdict for verdict in self.verdicts if isinstance(verdict, OomVerdict)]
        found = [holding for kill in kills for holding in self._in_kernel_report(kill)] or list(self._in_messages())
        if not any(holding.seen is Seen.TASK_TABLE for holding in found):
            found += self._in_statistics({verdict.pod for verdict in self.verdicts})
        return sorted(found, key=lambda holding: -holding.amount)

    def _in_kernel_report(self, verdict: OomVerdict) -> Iterator[Holding]:
        table, floor, victim = programs(self.evidence, verdict), self.floor or 0, verdict.kill.victim
        for tasks, amount, row, owner, is_outside in table:
            pod, container = owner or (None, None)
            request = self.evidence.spec_at(pod, verdict.at).request()
            yield Holding(
                amount,
                Seen.TASK_TABLE,
                row.origin,
                pod,
                container,
                request,
                tasks[0].name,
                is_outside,
                room=amount - floor,
            )
        if not table and victim and (amount := victim.anon_rss_bytes or 0):
            is_outside = bool(verdict.dump and verdict.dump.victim_is_outside_pods)
            is_outside |= victim.oom_score_adj == 0 and not verdict.pod and not verdict.run
            request = self.evidence.spec_at(verdict.pod, verdict.at).request()
            yield Holding(
                amount,
                Seen.KILL_LINE,
                victim.origin,
                verdict.pod,
                verdict.container,
                request,
                victim.process,
                is_outside,
                room=amount - floor,
            )

    def _lost(self, evictions: list[EvictionVerdict]) -> int | None:
        """Return at most how much these pods held. A container that its message leaves out was within its request."""
        total = 0
        for eviction in evictions:
            request = self.evidence.spec_at(eviction.pod, eviction.at).request(
                "memory" if self.resource is Resource.MEMORY else "storage"
            )
            if eviction.facts.usage_bytes is None and not request:
                return None
            total += (eviction.facts.usage_bytes or 0) + max(0, (request or 0) - (eviction.facts.request_bytes or 0))
        return total

    def _in_messages(self) -> Iterator[Holding]:
        lost: int | None = 0  # By the pods evicted so far.
        for verdict in self.evicted:
            facts = verdict.facts
            if facts.usage_bytes is not None:
                room = None
                if lost is not None and self._shown_floor:  # Providers set it many times higher than the default.
                    room = facts.usage_bytes + (facts.available_bytes or 0) - self._shown_floor - lost
                largest = max(verdict.uses, key=lambda use: (use.container is not None, use.usage_bytes), default=None)
                container = largest.container if largest else None
                yield Holding(
                    facts.usage_bytes,
                    Seen.EVICTION_MESSAGE,
                    verdict.cited[0],
                    verdict.pod,
                    container,
                    facts.request_bytes,
                    beside_container=max(0, facts.usage_bytes - largest.usage_bytes) if largest else 0,
                    room=room,
                )
            elif largest := max(verdict.uses, key=lambda use: use.usage_bytes, default=None):  # The message is cut.
                amount, request = largest.usage_bytes, largest.request_bytes
                yield Holding(amount, Seen.EVICTION_MESSAGE, verdict.cited[0], verdict.pod, largest.container, request)
            own = self._lost([verdict])
            lost = None if lost is None or own is None else lost + own

    @cached_property
    def statistics(self) -> list[Usage]:
        """Return the node's nearest statistics after the shortage, if they were taken soon enough."""
        dated = [Dated(row, self.evidence.observed(row)) for row in self.evidence.usage.get(self.node_id, ())]
        soon = [other for other in dated if are_within(other.observed, self.span[1], _STATISTICS_HOLD_S)]
        totals = [dated for dated in soon if dated.row.what == "memory" and not dated.row.pod]
        sources = {row.origin.source for row in nearest(totals, self.span[1])}
        return [dated.row for dated in soon if dated.row.origin.source == min(sources)] if len(sources) == 1 else []

    @cached_property
    def node_statistics(self) -> Usage | None:
        what = _MEASURES.get(self.resource) if self.resource else None
        return next((row for row in self.statistics if row.what == what and not row.pod), None)

    def _amount(self, row: Usage) -> int:
        return (row.used_bytes if self.resource in (Resource.MEMORY, Resource.DISK) else row.used_count) or 0

    def _in_statistics(self, ended: set[PodRecord | None]) -> Iterator[Holding]:
        if not (node := self.node_statistics):
            return
        lost = self._lost(self.evicted) if self.resource in (Resource.MEMORY, Resource.DISK) else None
        for row in self.statistics:
            if row.what != node.what or not row.pod_uid:
                continue
            pod = self.evidence.identity.with_uid(row.pod_uid, row.namespace, row.pod, self.node_id)
            if pod in ended or is_after(pod.created, self.span[0]):
                continue
            spec, room = self.evidence.spec_at(pod, self.span[0]), None
            if lost is not None and self.floor is not None and node.available_bytes is not None:
                room = self._amount(row) + min(0, node.available_bytes - self.floor - lost)
            request = {Resource.MEMORY: spec.request(), Resource.DISK: spec.request("storage")}.get(
                self.resource or Resource.PIDS, 0
            )
            container = spec.running[0].name if len(spec.running) == 1 else None
            yield Holding(self._amount(row), Seen.STATISTICS, row.origin, pod, container, request, room=room)

    def room_for(self, pod: PodRecord) -> int | None:
        """Return how much a pod can hold while its node stays above the threshold, by the node's statistics."""
        if not (node := self.node_statistics) or node.available_bytes is None or self.floor is None:
            return None
        own = (row for row in self.statistics if row.what == node.what and row.pod and row.pod == pod.name)
        return (
            sum(self._amount(row) for row in own if row.namespace == pod.namespace) + node.available_bytes - self.floor
        )

    @property
    def remainder(self) -> Remainder | None:
        if not (node := self.node_statistics) or not (capacity := self.capacity):
            return None
        is_on_disk = self.resource in (Resource.DISK, Resource.INODES)
        explained = sum(
            self._amount(row)
            for row in self.statistics
            if (row.what == node.what if row.pod else is_on_disk and row.what == "imagefs")
        )
        is_bytes = self.resource in (Resource.MEMORY, Resource.DISK) and node.available_bytes is not None
        available = (node.available_bytes or 0) if is_bytes else capacity - self._amount(node)
        has_pods = any(row.pod for row in self.statistics)
        return Remainder(self._amount(node) - explained, available, node.origin) if has_pods else None


def _is_relapse(earlier: Shortage, later: Shortage) -> bool:
    """Evicting small pods only buys time: the pod that they were ranked ahead of goes on, and is evicted soon after."""
    if not earlier.evicted or not later.evicted or not are_within(earlier.span[1], later.span[0], _RELAPSE_S):
        return False
    uses, taker = [verdict.facts.usage_bytes for verdict in earlier.evicted], later.evicted[-1]
    was_ranked = any(row.pod == taker.pod.label for row in earlier.evicted[-1].facts.ranking or ())
    return was_ranked and None not in uses and 2 * max(filter(None, uses), default=0) < (taker.facts.usage_bytes or 0)


def _join_relapses(found: dict[Verdict, Shortage]) -> None:
    following: dict[tuple[NodeId | None, Resource | None], Shortage] = {}
    episodes = [shortage for shortage in dict.fromkeys(found.values()) if shortage.evicted and shortage.node_id]
    for episode in sorted(episodes, key=lambda shortage: -(shortage.span[0].at if shortage.span[0] else 0)):
        key = episode.node_id, episode.resource
        later, following[key] = following.get(key), episode
        if later and _is_relapse(episode, later):
            following[key] = Shortage(episode.evidence, *key, [*episode.verdicts, *later.verdicts])
            found.update(dict.fromkeys(following[key].verdicts, following[key]))


def _join_refusals(found: dict[Verdict, Shortage]) -> None:
    """Give refusals that name no node to the only shortage that evicted a pod, unless they are shown apart from it."""
    evicting = [shortage for shortage in dict.fromkeys(found.values()) if shortage.evicted]
    for verdict, own in found.items() if len(evicting) == 1 else ():
        is_alone = verdict.cause is Cause.ADMISSION_REJECTED and not verdict.node and own.verdicts == [verdict]
        if (
            is_alone
            and own.resource is evicting[0].resource
            and not are_apart(verdict.at, evicting[0].span[1], _RELAPSE_S)
        ):
            evicting[0].verdicts.append(verdict)
            found[verdict] = evicting[0]


def _killed_together(verdicts: list[Verdict]) -> Iterator[list[OomVerdict]]:
    """Yield the kills at unnamed cgroup limits that hit different programs on one node, one soon after another."""
    runs: dict[NodeId | None, list[list[OomVerdict]]] = defaultdict(list)
    for kill in verdicts:
        if isinstance(kill, OomVerdict) and kill.doubt is OomDoubt.SOME_CGROUP and not kill.pod and not kill.run:
            earlier = runs[kill.node_id]
            if not earlier or not are_within(earlier[-1][-1].at, kill.at, _ONE_SHORTAGE_S):
                earlier.append([])
            earlier[-1].append(kill)
    for kills in (kills for on_node in runs.values() for kills in on_node):
        names = {
            name
            for kill in kills
            if (name := kill.facts.victim_name) not in HELPERS and not (name or "").startswith("runc")
        }
        adjustments = {kill.facts.oom_score_adj for kill in kills}  # The processes of one container share theirs.
        if len(names) > 1 and (len(adjustments - {None}) > 1 or (adjustments == {None} and len(names) > 2)):
            yield kills


def shortages(evidence: Evidence, verdicts: list[Verdict]) -> dict[Verdict, Shortage]:
    """Return the shortage of each verdict that tells of one. Evictions imply an episode where none is logged."""
    found: dict[Verdict, Shortage] = {}
    implied: dict[tuple[NodeId | None, Resource | None], list[Shortage]] = defaultdict(list)
    for verdict in sorted(filter(is_node_wide, verdicts), key=lambda verdict: verdict.caused_by is not None):
        shortage = found.get(verdict.caused_by) if verdict.caused_by else None
        if not shortage:
            shortage = Shortage(evidence, verdict.node_id, _resource(verdict))
            if isinstance(verdict, EvictionVerdict) and node_name(verdict.node_id):
                earlier, gap_s = (
                    implied[verdict.node_id, shortage.resource],
                    transition_s(evidence, verdict.node_id, verdict.at),
                )
                if earlier and are_within(earlier[-1].verdicts[-1].at, verdict.at, gap_s):
                    shortage = earlier[-1]
                else:
                    earlier.append(shortage)
        shortage.verdicts.append(verdict)
        found[verdict] = shortage
    _join_relapses(found)
    _join_refusals(found)
    for kills in _killed_together(verdicts):
        found |= dict.fromkeys(kills, Shortage(evidence, kills[0].node_id, Resource.MEMORY, [*kills], is_likely=True))
    latest: dict[tuple[NodeId | None, Resource | None], Shortage] = {}
    dated = (shortage for shortage in dict.fromkeys(found.values()) if shortage.evicted and shortage.span[0])
    for shortage in sorted(dated, key=lambda shortage: -(shortage.span[0].at if shortage.span[0] else 0)):
        shortage.came_again = latest.setdefault((shortage.node_id, shortage.resource), shortage) is not shortage
    return found
