"""Evictions: the eviction manager's cycles, and every sighting of each pod's removal."""

from collections import defaultdict
from functools import cached_property

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.moments import LONGEST_GRACE_S, Moment, are_apart
from forensics.evidence.nodes import NodeId
from forensics.evidence.pods import PodRecord
from forensics.occurrences.log_order import timelines
from parsers.records.common import Channel, Kind, Message, PodName
from parsers.records.node_logs import (
    Disruption,
    LowOnResource,
    PodList,
    PodRow,
    Pressure,
    StorageOverrun,
)
from reports.causes import Cause

_CAUSE_OF_KIND = {
    Kind.OVER_EMPTYDIR_LIMIT: Cause.EMPTYDIR_LIMIT,
    Kind.OVER_POD_STORAGE: Cause.POD_STORAGE_LIMIT,
    Kind.OVER_CONTAINER_STORAGE: Cause.CONTAINER_STORAGE_LIMIT,
    Kind.REJECTED: Cause.ADMISSION_REJECTED,
    Kind.KUBELET_PREEMPTED: Cause.KUBELET_PREEMPTION,
    Kind.SHUT_DOWN: Cause.NODE_SHUTDOWN,
    Kind.PREEMPTED: Cause.PREEMPTION,
    Kind.API_EVICTED: Cause.API_EVICTION,
    Kind.TAINT_EVICTED: Cause.TAINT,
}
_CAUSE_OF_WORD = (
    ("inode", Cause.INODE_PRESSURE), ("memory", Cause.MEMORY_PRESSURE), ("pid", Cause.PID_PRESSURE),
    ("fs", Cause.DISK_PRESSURE), ("ephemeral", Cause.DISK_PRESSURE), ("disk", Cause.DISK_PRESSURE),
)  # fmt: skip
_LONGEST_RECLAIM_S = 600  # Between two lines of one cycle.
_UNRANKED_GRACE_S = 120  # From "must evict" to an eviction, where the ranking was cut out.
_WITHIN_A_PERIOD_S = 9  # The manager runs every 10 s.
SAME_MOMENT_S = 5
DELETING_CAUSES = (Cause.PREEMPTION, Cause.API_EVICTION, Cause.TAINT)
_SIGHTINGS = (*_CAUSE_OF_KIND, Kind.LOW_ON_RESOURCE, Kind.DISRUPTED, Kind.POD_EVICTED, Kind.PODS_AWAITED)
_CYCLE = (Kind.RECLAIM_STARTED, Kind.MUST_EVICT, Kind.PODS_RANKED, Kind.POD_EXEMPT)
_CYCLE_ENDS = (Kind.RECLAIM_SUFFICED, Kind.NOBODY_EVICTED, Kind.PODS_AWAITED, Kind.POD_EVICTED, Kind.PODS_CLEANED)


def pressure_cause(resource: str | None) -> Cause | None:
    """Return the cause that a logged resource, a signal or a node condition stands for."""
    return next((cause for word, cause in _CAUSE_OF_WORD if word in (resource or "").lower()), None)


def resource_of(line: Message) -> str | None:
    return line.resource if isinstance(line, Pressure) else None


def is_bare_condition(line: Message) -> bool:
    """Return whether a condition gives no reason. `describe` shows DisruptionTarget without its reason."""
    return isinstance(line, Disruption) and line.reason == "DisruptionTarget"


def _pods_named(line: Message) -> tuple[PodName, ...]:
    listed = line.pods if isinstance(line, PodList) else None
    return listed or ((PodName(line.namespace, line.pod, line.pod_uid),) if line.pod else ())


def _ends_its_pod(line: Message) -> bool:
    """Return whether a line is its pod's last.

    After a refusal or a successful eviction, the name can only be another pod's.
    """
    is_evicted = isinstance(line, Disruption) and line.kind is Kind.POD_EVICTED and not line.reason
    return is_evicted or line.kind is Kind.REJECTED


class Cycle(Struct, eq=False):
    """One turn of the eviction manager under pressure."""

    node_id: NodeId
    lines: list[Message] = []

    def line(self, kind: Kind) -> Message | None:
        return next((line for line in self.lines if line.kind is kind), None)

    @property
    def resource(self) -> str | None:
        return next(filter(None, map(resource_of, self.lines)), None)

    @property
    def ranking(self) -> tuple[PodName, ...]:
        return _pods_named(line) if (line := self.line(Kind.PODS_RANKED)) else ()

    @property
    def is_ranking_cut(self) -> bool:
        return isinstance(line := self.line(Kind.PODS_RANKED), PodList) and bool(line.is_cut)

    @property
    def exempt(self) -> set[str | None]:
        return {line.pod for line in self.lines if line.kind is Kind.POD_EXEMPT}

    @property
    def first_to_go(self) -> PodName | None:
        exempt = self.exempt
        return next((name for name in self.ranking if name.pod not in exempt), None)

    def rank(self, namespace: str | None, name: str | None) -> int | None:
        ranks = (at for at, pod in enumerate(self.ranking, 1) if pod.pod == name and namespace in (None, pod.namespace))
        return next(ranks, None)


class Sighting(Struct, eq=False, dict=True):
    line: Message
    pod: PodRecord
    cycle: Cycle | None = None
    incarnation: int | None = None  # Which holder of its name the kubelet's log spoke of, where it gave no UID.

    @cached_property
    def cause(self) -> Cause | None:
        own = self.line.resource if isinstance(self.line, LowOnResource) else None
        resource = own or (self.cycle.resource if self.cycle else None)
        return _CAUSE_OF_KIND.get(self.line.kind) or pressure_cause(resource)

    @cached_property
    def figures(self) -> tuple[object, ...]:
        line = self.line
        if isinstance(line, LowOnResource):
            return line.kind, line.resource, line.available, line.usage_bytes
        return line.kind, resource_of(line), line.limit_bytes if isinstance(line, StorageOverrun) else None


class Eviction(Struct, eq=False):
    pod: PodRecord
    sightings: list[Sighting]
    cause: Cause = Cause.UNDETERMINED
    cycle: Cycle | None = None
    moment: Moment | None = None
    node_id: NodeId | None = None


def _from_kubelet(evidence: Evidence, cycles: list[Cycle]) -> list[Sighting]:
    sightings: list[Sighting] = []
    for node_id, lines in timelines(evidence, Channel.KUBELET, *dict.fromkeys((*_CYCLE, *_CYCLE_ENDS, *_SIGHTINGS))):
        cycle: Cycle | None = None
        incarnations: dict[tuple[str | None, str], int] = defaultdict(int)
        ended: set[tuple[str | None, str]] = set()
        for at, line in enumerate(lines):
            if line.kind in _CYCLE:
                if (
                    cycle is None
                    or (
                        line.kind is not Kind.POD_EXEMPT
                        and _CYCLE.index(line.kind) <= _CYCLE.index(cycle.lines[-1].kind)
                    )
                    or are_apart(evidence.when(cycle.lines[-1]), evidence.when(line), _LONGEST_RECLAIM_S)
                ):
                    cycles.append(cycle := Cycle(node_id))
                cycle.lines.append(line)
                continue
            names = _pods_named(line)
            if not names and line.kind in _SIGHTINGS:
                if _is_logged_beside(evidence, lines, at):
                    continue
                names = _first_to_go(evidence, cycle, line)
                if not names:
                    sightings.append(Sighting(line, evidence.identity.pod_of(line) or PodRecord()))
            for name in names:
                key = name.namespace, name.pod
                if line.kind in _SIGHTINGS:
                    if key in ended and _ends_its_pod(line):
                        incarnations[key] += 1
                    own = cycle if cycle and _evicted_in(evidence, cycle, line, name) else None
                    sightings.append(
                        Sighting(
                            line,
                            evidence.identity.pod_named(name, line),
                            own,
                            None if name.pod_uid else incarnations[key],
                        )
                    )
                if _ends_its_pod(line):
                    ended.add(key)
            cycle = None if line.kind in _CYCLE_ENDS else cycle
    return sightings


def _is_logged_beside(evidence: Evidence, lines: list[Message], at: int) -> bool:
    """Return whether a neighbouring line gives the same eviction.

    The manager logs an eviction twice in a row, so a line that was cut before its pod may add nothing.
    """
    line = lines[at]
    if line.kind is Kind.PODS_AWAITED:
        twins = [message for message in lines[max(0, at - 1) : at] if message.kind is Kind.POD_EVICTED]
    else:
        twins = [
            message for message in lines[at + 1 : at + 2] if message.kind is Kind.PODS_AWAITED and _pods_named(message)
        ]
        twins = twins if line.kind is Kind.POD_EVICTED else []
    return any(not are_apart(evidence.when(twin), evidence.when(line), SAME_MOMENT_S) for twin in twins)


def _first_to_go(evidence: Evidence, cycle: Cycle | None, line: Message) -> tuple[PodName, ...]:
    """Return the pod of a line that was cut before its name: a cycle evicts the first that is not exempt."""
    first = cycle.first_to_go if cycle and line.kind in (Kind.POD_EVICTED, Kind.PODS_AWAITED) else None
    if cycle and None in cycle.exempt:  # The name of an exempt pod was cut too.
        return ()
    return (first,) if cycle and first and _evicted_in(evidence, cycle, line, first) else ()


def _evicted_in(evidence: Evidence, cycle: Cycle, line: Message, name: PodName) -> bool:
    if line.kind in _CAUSE_OF_KIND:
        return False
    if cycle.ranking:
        return cycle.rank(name.namespace, name.pod) is not None and not are_apart(
            evidence.when(cycle.lines[-1]), evidence.when(line), LONGEST_GRACE_S
        )
    return not are_apart(
        evidence.when(cycle.lines[-1]),
        evidence.when(line),
        _UNRANKED_GRACE_S if cycle.line(Kind.MUST_EVICT) else _WITHIN_A_PERIOD_S,
    )


def _from_elsewhere(evidence: Evidence) -> list[Sighting]:
    rows = [row for row in evidence.messages_as(PodRow, Kind.POD_ROW) if row.status == "Evicted"]
    lines = [line for line in evidence.of(*_SIGHTINGS) if line.channel is not Channel.KUBELET]
    return [Sighting(line, evidence.identity.pod_of(line) or PodRecord()) for line in (*lines, *rows)]


def sightings_and_cycles(evidence: Evidence) -> tuple[list[Sighting], list[Cycle]]:
    cycles: list[Cycle] = []
    return _from_kubelet(evidence, cycles) + _from_elsewhere(evidence), cycles
