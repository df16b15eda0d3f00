"""Who took the resource that a node ran short of. Naming an innocent workload is wrong; `unknown` is only a miss."""

from collections import Counter

from msgspec.structs import replace

from forensics.evidence.nodes import node_name
from forensics.problems.blame import UNKNOWN, Blame, workload_party
from forensics.problems.disks import Account, account_of
from forensics.problems.folders import Share
from forensics.replays.past import growth_before
from forensics.verdicts.oom_kills import OomVerdict
from forensics.verdicts.shortages import Holding, Remainder, Seen, Shortage
from parsers.values.paths import is_systems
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


def _largest_share(account: Account) -> Share | None:
    """Return the largest share of the owner that holds the most, if that stands out."""
    totals: Counter[object] = Counter()
    first: dict[object, Share] = {}
    for share in account.shares:
        owner: object = workload_party(share.pod) if share.pod else (share.what, share.path)
        totals[owner] += share.amount
        first.setdefault(owner, share)
    if not totals:
        return None
    (owner, amount), *others = totals.most_common(2)
    whole, share = account.capacity or totals.total(), first[owner]
    is_owned = share.pod or (share.what == "host" and not is_systems(share.path or ""))
    stands_out = amount >= _LEADS_A_TABLE * sum(other for _, other in others)
    # With no size to compare it to, the one folder that someone measured may be a small one.
    is_enough = amount >= _DECISIVE_SHARE * whole and (account.capacity or others or amount >= _HUGE_BYTES)
    return share if is_owned and stands_out and is_enough else None


def _blame_disk(shortage: Shortage) -> Blame:
    account, node = account_of(shortage), node_name(shortage.node_id)
    blame = _blame_holder(shortage)
    largest = _largest_share(account)
    share = account.grower or (largest if account.has_du or blame.culprit.type != "workload" else None)
    if share and not (share.is_likely and share.what in ("logs", "writable_layer") and not account.capacity):
        if blame.pod and blame.pod is share.pod:
            return replace(blame, account=account, share=share)
        basis: ProblemBasis = "likely" if share.is_likely or not (account.capacity or account.has_du) else "inferred"
        running = shortage.evidence.spec_at(share.pod, shortage.span[0]).running
        container = share.container or (running[0].name if len(running) == 1 else None)
        holding = Holding(
            share.amount, Seen.FOLDERS, share.origin or shortage.verdicts[0].cited[0], share.pod, container
        )
        host = Party("host", share.process or share.path, node=node)
        culprit = workload_party(share.pod, container) if share.pod else host
        return Blame(culprit, basis, shortage.resource, share.pod, shortage, holding, account=account, share=share)
    if blame.remainder and (account.suspects or account.has_du or not _shows_every_pod(shortage)):
        blame = Blame(UNKNOWN, "undetermined", shortage.resource, shortage=shortage)
    own = next((share for share in account.shares if blame.pod and share.pod is blame.pod), None)
    return replace(blame, account=account, share=own)


def _shows_every_pod(shortage: Shortage) -> bool:
    """Return whether the volumes of every pod are shown, so that none could have written unseen."""
    evidence = shortage.evidence
    pods = [evidence.identity.by_uid.get(row.pod_uid) for row in shortage.statistics if row.pod_uid]
    specs = [evidence.spec_at(pod, None) for pod in pods]
    ended = [evidence.spec_at(verdict.pod, None) for verdict in shortage.evicted]
    return all(spec.has_whole_spec for spec in (*specs, *ended))


def blame_shortage(shortage: Shortage) -> Blame:
    return _blame_disk(shortage) if shortage.resource in (Resource.DISK, Resource.INODES) else _blame_holder(shortage)


def _blame_holder(shortage: Shortage) -> Blame:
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
