"""What samples show of the time before a kill or a shortage. Without samples, every answer is empty."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, ends
from forensics.evidence.pods import PodRecord
from forensics.history.loading import history_of
from forensics.history.queries import Grower, Held, RunHistory
from forensics.verdicts.oom_kills import OomVerdict
from forensics.verdicts.shortages import Holding, Seen, Shortage
from forensics.verdicts.verdict import Verdict
from reports.causes import Cause, Resource

_AT_OWN_LIMIT = (Cause.CONTAINER_LIMIT, Cause.POD_LIMIT, Cause.UNDETERMINED)
_ONLY_PODS = (Cause.ALLOCATABLE_LIMIT, Cause.OTHER_CGROUP_LIMIT)
_HELD = {"anon": Held.ANONYMOUS, "shmem": Held.OTHER, "kernel": Held.OTHER, "sock": Held.OTHER}
NEAR_LIMIT = 0.88
HEADROOM = 1.2  # Over the highest sample of a level run.


class Growth(Struct, frozen=True):
    """Who grew before a shortage. Outside pods there is no pod and no run."""

    grower: Grower
    moment: Moment
    holding: Holding
    run: RunHistory | None


def runs_before(evidence: Evidence, verdicts: Iterable[Verdict]) -> dict[Verdict, RunHistory]:
    """Return the sampled runs that these kills ended, where they may have been at the container's own limit."""
    if not (history := history_of(evidence)):
        return {}
    lives = {}
    for kill in verdicts:
        if not isinstance(kill, OomVerdict) or kill.cause not in _AT_OWN_LIMIT:
            continue
        # The kernel's figure is of the whole pod, which one container's samples say nothing of.
        if kill.cause is Cause.POD_LIMIT and len(evidence.spec_at(kill.pod, kill.at).running) > 1:
            continue
        held = _HELD.get(kill.facts.dominant_memory or "")
        if life := history.life(kill.pod, kill.container, kill.run, kill.moment, kill.facts.limit_bytes, held):
            lives[kill] = life
    found = history.before_kills(list(lives.values()))
    return {kill: found[life] for kill, life in lives.items() if life in found}


def reached_limit(run: RunHistory | None) -> bool:
    return bool(run and run.limit_bytes and run.is_whole and run.final_bytes >= NEAR_LIMIT * run.limit_bytes)


def _onset(shortage: Shortage) -> Moment | None:
    """Return the last moment at which everyone was surely still there."""
    harms = [*shortage.evicted, *(verdict for verdict in shortage.verdicts if isinstance(verdict, OomVerdict))]
    moment = ends(harm.at for harm in harms)[0] or shortage.span[0]
    return moment and replace(moment, at=moment.at - moment.error)


def _was_outdone(shortage: Shortage, grower: Grower, pod: PodRecord | None, moment: Moment) -> bool:
    """Return whether a spike that no sample caught took more than the grower did."""
    grown, history = grower.to_bytes - grower.from_bytes, history_of(shortage.evidence)
    is_of_node = shortage.verdicts[0].cause not in _ONLY_PODS
    if is_of_node and (grower.available_bytes or 0) - (shortage.floor or 0) > grown:
        return True
    first = shortage.evicted[0].pod if shortage.evicted else None
    at_onset = (
        holding
        for holding in shortage.holdings
        if holding.seen in (Seen.TASK_TABLE, Seen.KILL_LINE) or holding.pod is first
    )
    return any(
        holding.amount - history.sizes_at(holding.pod.node_id, moment)[holding.pod] > grown
        for holding in at_onset
        if history
        and holding.pod
        and holding.pod is not pod
        and not (pod and pod.workload and pod.workload == holding.pod.workload)
    )


def growth_before(shortage: Shortage | None) -> Growth | None:
    if not shortage or shortage.resource is not Resource.MEMORY or not (history := history_of(shortage.evidence)):
        return None
    evidence, moment = shortage.evidence, _onset(shortage)
    grower = history.grower(shortage.node_id, moment, [verdict.pod for verdict in shortage.evicted])
    if not grower or not moment or not grower.cites or (not grower.pod and shortage.verdicts[0].cause in _ONLY_PODS):
        return None
    pod = history.pod(grower.pod) if grower.pod else None
    if _was_outdone(shortage, grower, pod, moment):
        return None
    origin = grower.cites[-1].origin
    if not pod:
        outside = (holding for holding in shortage.holdings if holding.is_outside_pods)
        grown = grower.to_bytes - grower.from_bytes
        process = grower.unit or next((holding.process for holding in outside if 2 * holding.amount > grown), None)
        return Growth(
            grower, moment, Holding(grower.to_bytes, Seen.SAMPLES, origin, process=process, is_outside_pods=True), None
        )
    spec = evidence.spec_at(pod, moment)
    container = grower.container or (spec.running[0].name if len(spec.running) == 1 else None)
    # The kubelet acts while its threshold is still free, and the kernel only when nothing is.
    reserve = (shortage.floor or 0) if isinstance(shortage.verdicts[0], OomVerdict) else 0
    room = (sum(grower.container_bytes) - reserve) // len(grower.container_bytes)
    holding = Holding(grower.container_bytes[0], Seen.SAMPLES, origin, pod, container, spec.request(), room=room)
    life = history.life(pod, container, None, moment)
    return Growth(grower, moment, holding, history.until(life) if life else None)
