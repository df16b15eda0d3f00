"""Try a change before it is offered: whether it would be taken, and what it would have done."""

from collections.abc import Iterable
from typing import NamedTuple

from forensics.advice.actions import MEMORY_LIMIT, MEMORY_REQUEST, STORAGE_LIMIT
from forensics.evidence.index import Evidence
from forensics.evidence.pods import PodRecord
from forensics.replays.case import Replay
from forensics.replays.changes import Changes, InvalidChangeError, check_pod
from forensics.replays.replay import replays
from forensics.verdicts.shortages import Shortage
from forensics.verdicts.verdict import Verdict
from reports.causes import Resource


class Trials(NamedTuple):
    evidence: Evidence
    shortages: dict[Verdict, Shortage]

    def replays(self, verdicts: Iterable[Verdict], changes: Changes) -> list[Replay]:
        return replays(self.evidence, self.shortages, verdicts, changes)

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

    def is_taken(self, pods: Iterable[PodRecord], changes: Changes) -> bool:
        """Return whether the API server would take a change, and a node could still hold each pod."""
        try:
            misfits = [check_pod(self.evidence, pod, changes) for pod in pods]
        except InvalidChangeError:
            return False
        return not any(misfit and misfit.request > misfit.allocatable for misfit in misfits)

    @staticmethod
    def changes(pods: Iterable[PodRecord], container: str | None, field: str, amount: int) -> Changes:
        changes = Changes()
        table = {MEMORY_LIMIT: changes.limits, MEMORY_REQUEST: changes.requests, STORAGE_LIMIT: changes.storage_limits}[
            field
        ]
        table.update({pod.label: {container or "": amount} for pod in pods})
        return changes
