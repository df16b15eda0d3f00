"""Who took the resource that a node ran short of. Naming an innocent workload is wrong; `unknown` is only a miss."""

from forensics.evidence.nodes import node_name
from forensics.problems.blame import UNKNOWN, Blame, workload_party
from forensics.replays.past import growth_before
from forensics.verdicts.oom_kills import OomVerdict
from forensics.verdicts.shortages import Holding, Remainder, Seen, Shortage
from reports.causes import Resource
from reports.problems import Party, ProblemBasis

_DECISIVE_SHARE = 1 / 4
_MOST = 1 / 2
_STANDS_OUT = 1.5  # Times the next holder.
_LEADS_A_TABLE = 1.15  # Less will do where every holder is shown.
_DECISIVE_DISK_BYTES = 20 << 30  # Where the disk's size is unknown.
_HUGE_BYTES = 4 << 30  # Few nodes are so large that this much is innocent.
_SAME_LEVEL = 1 / 10  # Of the capacity.


def _basis(holding: Holding, shortage: Shortage) -> ProblemBasis | None:
    """Return how surely a holding is enough to blame its holder."""
    if not (capacity := shortage.capacity):
        if shortage.resource is Resource.DISK and holding.amount >= _DECISIVE_DISK_BYTES:
            return "inferred"
        is_in_bytes = shortage.resource in (Resource.MEMORY, Resource.DISK)
        return "likely" if is_in_bytes and holding.amount >= _HUGE_BYTES else None
    # A kill line alone shows nothing of the others, so nobody else may be able to hold as much.
    if holding.amount < capacity * (_MOST if holding.seen is Seen.KILL_LINE else _DECISIVE_SHARE):
        return None
    return "likely" if shortage.is_likely else "inferred"


def _excess(holding: Holding) -> int:
    """Return how much a holder has beyond its due.

    A task table counts all that is held. Elsewhere a pod is entitled to its request.
    """
    return holding.amount if holding.seen is Seen.TASK_TABLE else holding.amount - (holding.request or 0)


def _largest(shortage: Shortage) -> tuple[Holding, ProblemBasis] | None:
    """Return the one holder that stands out. Replicas of a workload do not count against each other."""
    ranked = sorted(shortage.holdings, key=lambda holding: -_excess(holding))
    if not ranked or _excess(first := ranked[0]) <= 0 or not (basis := _basis(first, shortage)):
        return None
    if first.seen is Seen.STATISTICS and first.request is None:  # Without its spec it may be within its request.
        return None
    party = workload_party(first.pod)

    def is_its_own(holding: Holding) -> bool:
        if not first.pod:
            return not holding.pod and holding.process == first.process
        return bool(party.name and holding.pod and workload_party(holding.pod) == party)

    rival = next((holding for holding in ranked[1:] if not is_its_own(holding)), None)
    lead = _LEADS_A_TABLE if first.seen is Seen.TASK_TABLE else _STANDS_OUT
    return (first, basis) if not rival or _excess(first) >= lead * _excess(rival) else None


def _outside_pods(shortage: Shortage) -> Remainder | None:
    """Return what no pod explains, if that is most of the resource and evicting pods did not bring it back."""
    remainder, capacity = shortage.remainder, shortage.capacity
    if not remainder or not capacity or remainder.amount <= capacity * _MOST:
        return None
    freed = sum(verdict.facts.usage_bytes or 0 for verdict in shortage.evicted)
    return remainder if remainder.available <= (shortage.floor or 0) + freed + capacity * _SAME_LEVEL else None


def blame_shortage(shortage: Shortage) -> Blame:
    node, resource = node_name(shortage.node_id), shortage.resource
    if growth := growth_before(shortage):
        held = growth.holding
        culprit = workload_party(held.pod, held.container) if held.pod else Party("host", held.process, node=node)
        return Blame(culprit, "inferred", resource, held.pod, shortage, held, growth=growth)
    holding, basis = _largest(shortage) or (None, "undetermined")
    if holding and holding.pod:
        running = shortage.evidence.spec_at(holding.pod, shortage.span[0]).running
        container = holding.container or (running[0].name if len(running) == 1 else None)
        return Blame(workload_party(holding.pod, container), basis, resource, holding.pod, shortage, holding)
    if holding and holding.is_outside_pods:
        is_shown = holding.seen is Seen.TASK_TABLE or any(
            isinstance(kill, OomVerdict) and kill.dump and kill.dump.victim_is_outside_pods
            for kill in shortage.verdicts
        )
        host = Party("host", holding.process, node=node)
        return Blame(host, basis if is_shown else "likely", resource, None, shortage, holding)
    if holding and holding.seen is Seen.KILL_LINE and basis == "likely":
        return Blame(Party("workload"), basis, resource, None, shortage, holding)
    if not holding and (remainder := _outside_pods(shortage)):
        return Blame(Party("host", node=node), "inferred", resource, shortage=shortage, remainder=remainder)
    return Blame(UNKNOWN, "undetermined", resource, shortage=shortage, holding=holding)
