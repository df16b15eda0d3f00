"""Try a change before it is offered: whether it would be taken, and what it would have done."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from forensics.advice.fixes import MEMORY_LIMIT, MEMORY_REQUEST, STORAGE_LIMIT
from forensics.evidence.index import Evidence
from forensics.evidence.nodes import NodeId
from forensics.evidence.pods import PodRecord
from forensics.evidence.workloads import Workload
from forensics.problems.blame import workload_party
from forensics.problems.root_causes import RootCause
from forensics.replays.case import Replay
from forensics.replays.changes import Changes
from forensics.replays.replay import replays
from forensics.verdicts.evictions import EvictionVerdict
from forensics.verdicts.shortages import Shortage
from forensics.verdicts.verdict import Verdict
from reports.causes import Resource
from reports.problems import Party


class Trials(NamedTuple):
    evidence: Evidence
    shortages: dict[Verdict, Shortage]
    evicted: dict[Party, list[EvictionVerdict]]  # By workload.

    @classmethod
    def of(cls, evidence: Evidence, shortages: dict[Verdict, Shortage]) -> Trials:
        evicted = defaultdict(list)
        for verdict in shortages:
            if isinstance(verdict, EvictionVerdict):
                evicted[workload_party(verdict.pod)].append(verdict)
        return cls(evidence, shortages, evicted)

    def evictions_of(self, workloads: set[Party]) -> list[EvictionVerdict]:
        """Return their evictions on every node, since one template serves them all."""
        return [verdict for party in sorted(workloads, key=repr) for verdict in self.evicted.get(party, ())]

    def replays(self, verdicts: Iterable[Verdict], changes: Changes) -> list[Replay]:
        return replays(self.evidence, self.shortages, verdicts, changes)

    def workload(self, problem: RootCause) -> Workload | None:
        """Return the culprit as it is now."""
        return self.evidence.workloads.of(problem.pods[-1]) if problem.pods else None

    def allocatable(self, pods: Iterable[PodRecord]) -> int | None:
        """Return the memory of the smallest node that these pods ran on."""
        sizes = (self.evidence.node_at(node, None).allocatable_memory_bytes for node in {pod.node_id for pod in pods})
        return min(filter(None, sizes), default=None)

    def room(self, kills: Iterable[Verdict]) -> int | None:
        """Return the memory that the fullest of their nodes had for the killed pod, without harm to its neighbours."""
        latest = {kill.node_id: (kill, kill.pod) for kill in kills if kill.pod and kill.node_id in self.evidence.usage}
        rooms = (
            Shortage(self.evidence, node_id, Resource.MEMORY, [kill]).room_for(pod)
            for node_id, (kill, pod) in latest.items()
        )
        return min((max(0, room) for room in rooms if room is not None), default=None)

    def _free(self, node_id: NodeId | None, workload: Workload) -> int | None:
        """Return what the requests of other workloads leave of a node."""
        if not (allocatable := self.evidence.node_at(node_id, None).allocatable_memory_bytes):
            return None
        own = set(workload.pods)
        others = (pod for pod in self.evidence.pods_on.get(node_id, ()) if pod.last_phase == "Running")
        return allocatable - sum(self.evidence.spec_at(pod, None).request() or 0 for pod in others if pod not in own)

    def can_schedule(self, workload: Workload, more_bytes: int) -> bool:
        """Return whether a pod that requests so much more still fits, on the nodes that the evidence shows."""
        if more_bytes <= 0:
            return True
        wanted = (workload.newest.request() or 0) + more_bytes
        is_pinned = workload.kind in ("DaemonSet", "Pod")
        nodes = {pod.node_id for pod in workload.pods} if is_pinned else self.evidence.node_rows
        fits = (free >= wanted for node in nodes if (free := self._free(node, workload)) is not None)
        return all(fits) if is_pinned else next(fits, True) or any(fits)

    @staticmethod
    def changes(pods: Iterable[PodRecord], container: str | None, field: str, amount: int) -> Changes:
        changes = Changes()
        tables = {MEMORY_LIMIT: changes.limits, MEMORY_REQUEST: changes.requests, STORAGE_LIMIT: changes.storage_limits}
        tables[field].update({pod.label: {container or "": amount} for pod in pods})
        return changes
