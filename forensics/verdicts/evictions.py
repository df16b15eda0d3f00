"""Which threshold or limit removed a pod, and why that pod."""

from enum import Enum, auto
from typing import ClassVar, Literal

from msgspec import Struct

from forensics.evidence.containers import Run
from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, is_after
from forensics.evidence.pods import PodRecord, PodSpec
from forensics.history.loading import history_of
from forensics.mechanisms.eviction import over_request
from forensics.occurrences.evictions import Cycle, Eviction, is_bare_condition, pressure_cause, resource_of
from forensics.occurrences.survivors import had_run
from forensics.verdicts.eviction_requests import Signs
from forensics.verdicts.verdict import Verdict
from parsers.records.common import Channel, Kind, Message
from parsers.records.node_logs import (
    Disruption,
    LowOnResource,
    Reason,
    StorageOverrun,
    Use,
)
from reports.causes import PRESSURES, STORAGE_LIMITS, Basis, Cause, FindingKind
from reports.facts import EvictionFacts, RankedPod
from reports.spelling import Count

IN_BYTES = (Cause.MEMORY_PRESSURE, Cause.DISK_PRESSURE)
_SIGNALS = {
    "nodefs": "nodefs.available", "imagefs": "imagefs.available", "nodefsInodes": "nodefs.inodesFree",
    "imagefsInodes": "imagefs.inodesFree", "pids": "pid.available", "allocatableMemory": "allocatableMemory.available",
}  # fmt: skip
_LISTED_PODS = 12
_ENDED_EARLIER_S = 30


class EvictionDoubt(Enum):
    """What the evidence shows of an eviction whose cause it does not show."""

    SOME_STORAGE_LIMIT = auto()
    SOME_PRESSURE = auto()
    BARE_CONDITION = auto()
    NOTHING = auto()


class Decided(Enum):
    """What put a pod ahead of the next one that could be evicted."""

    NO_RIVAL = auto()
    BY_REQUEST = auto()
    BY_PRIORITY = auto()
    BY_SAMPLES = auto()
    UNKNOWN = auto()


_RANKED_BY: dict[Decided, Literal["request", "priority", "usage"]] = {
    Decided.BY_REQUEST: "request",
    Decided.BY_PRIORITY: "priority",
    Decided.BY_SAMPLES: "usage",
}


class Ranking(Struct, frozen=True):
    """A pod's place in the kubelet's ranking."""

    ranked: Count
    decided: Decided
    rival: RankedPod | None
    exempt_before: list[str]


class EvictionVerdict(Verdict, kw_only=True):
    kind: ClassVar[FindingKind] = FindingKind.EVICTION

    facts: EvictionFacts
    pod: PodRecord
    eviction: Eviction
    uses: tuple[Use, ...] = ()
    figures_are_the_pods: bool = False  # The message speaks of the whole pod, or names every container of it.
    unnamed_containers: tuple[str, ...] = ()
    had_run: bool = False  # A refused pod, which the kubelet admits anew when it restarts.
    may_be_a_storage_limit: bool = True
    threshold_as_set: str | None = None
    place: Ranking | None = None
    caller: str | None = None  # Of the Eviction API: a `Controller`, or else the user in an audit record.
    stated_reason: str | None = None  # A `Reason`, or a controller's own word.
    is_reason_likely: bool = False
    taint_key: str | None = None
    taints_shown: tuple[str, ...] = ()  # The NoExecute keys on any node, where its own node is unknown.
    outage: Moment | None = None  # When its node stopped reporting, where that led to the taint.
    is_device_taint: bool = False
    budget_exists: bool = False  # A disruption budget held the eviction up, or was bypassed.
    doubt: EvictionDoubt | None = None


def _capacity(evidence: Evidence, verdict: EvictionVerdict, signal: str) -> int | None:
    """Return the size of the resource that a signal watches.

    Where the image filesystem's size is unknown, a share of the node's that fits exactly shows that it is one.
    """
    own = evidence.capacity(verdict.node_id, signal, verdict.at)
    if own is None and signal == "imagefs.available":
        return evidence.capacity(verdict.node_id, "nodefs.available", verdict.at)
    return own


def _add_shortage(evidence: Evidence, lines: list[Message], verdict: EvictionVerdict) -> None:
    facts, cycle = verdict.facts, verdict.eviction.cycle
    facts.signal = _SIGNALS.get(next(filter(None, map(resource_of, lines)), cycle and cycle.resource) or "")
    said = [line for line in lines if isinstance(line, LowOnResource)]
    if used := next((line for line in said if line.usage_bytes is not None), None):
        facts.usage_bytes, facts.request_bytes, verdict.uses = used.usage_bytes, used.request_bytes, used.uses or ()
        named = {use.container for use in verdict.uses}
        running = {container.name for container in evidence.spec_at(verdict.pod, verdict.at).running}
        verdict.figures_are_the_pods = None in named or (bool(running) and running <= named)
        verdict.unnamed_containers = () if None in named else tuple(sorted(filter(None, running - named)))
    else:
        verdict.uses = max((line.uses or () for line in said), key=len, default=())
    with_figures = [line for line in said if line.available is not None or line.threshold is not None]
    if not (measured := min(with_figures, key=lambda line: line.available is None, default=None)):
        return
    if verdict.cause in IN_BYTES:
        facts.threshold_bytes, facts.available_bytes = measured.threshold, measured.available
    else:
        facts.threshold_count, facts.available_count = measured.threshold, measured.available
    settings = evidence.settings_at(verdict.node_id, verdict.at)
    if any(pressure_cause(key.partition(".")[2]) is verdict.cause for key in settings.unknown):
        return
    keys = [
        key
        for key, threshold in settings.all_thresholds().items()
        if pressure_cause(signal := key.partition(".")[2]) is verdict.cause
        and threshold.of(_capacity(evidence, verdict, signal)) == measured.threshold
    ]
    if len({key.partition(".")[0] for key in keys}) != 1:
        return
    facts.threshold_type = "hard" if keys[0].startswith("evictionHard") else "soft"
    verdict.cited += settings.origins(keys[0])
    if len(keys) == 1:
        facts.setting, verdict.threshold_as_set = keys[0], settings.text(keys[0])
        # The memory threshold also guards the pods' own cgroup, and the message does not tell the two apart.
        if verdict.cause is not Cause.MEMORY_PRESSURE:
            facts.signal = keys[0].partition(".")[2]


def _is_all_it_used(evidence: Evidence, verdict: EvictionVerdict) -> bool:
    """Return whether the message's figure is the pod's whole use.

    The ranking counts a pod's volumes on disk, which the message leaves out.
    """
    has_volumes = any(not volume.in_memory for volume in evidence.spec_at(verdict.pod, verdict.at).shown.empty_dirs)
    return verdict.figures_are_the_pods and not (verdict.cause is Cause.DISK_PRESSURE and has_volumes)


def _ranking(evidence: Evidence, cycle: Cycle, rank: int, verdict: EvictionVerdict) -> list[RankedPod]:
    line, facts, rows = cycle.line(Kind.PODS_RANKED) or cycle.lines[0], verdict.facts, []
    history = history_of(evidence) if verdict.cause is Cause.MEMORY_PRESSURE and len(cycle.ranking) > 1 else None
    sampled = history.sizes_at(verdict.pod.node_id, verdict.at) if history else {}
    for at, name in enumerate(cycle.ranking, 1):
        pod = verdict.pod if at == rank else evidence.identity.pod_named(name, line)
        spec = evidence.spec_at(pod, verdict.at)
        is_exempt = name.pod in cycle.exempt or spec.is_critical
        request = spec.request("memory" if verdict.cause is Cause.MEMORY_PRESSURE else "storage")
        if at == rank and request is None and verdict.figures_are_the_pods:
            request = facts.request_bytes
        rows.append(
            RankedPod(
                pod=f"{name.namespace}/{name.pod}",
                usage_bytes=facts.usage_bytes if at == rank and _is_all_it_used(evidence, verdict) else None,
                request_bytes=request if verdict.cause in IN_BYTES else None,
                priority=spec.shown.priority,
                exempt=is_exempt if is_exempt or pod.snapshots or at == rank else None,
                evicted=at == rank,
                sampled_bytes=(sampled.get(pod) or None) if pod else None,
            )
        )
    if verdict.cause in IN_BYTES:
        own = rows[rank - 1]
        at_least = facts.usage_bytes  # Some of its containers' use is enough to show that.
        is_over = at_least is not None and own.request_bytes is not None and at_least > own.request_bytes
        known = [True if row is own and is_over else None for row in rows]
        for row, over in zip(rows, over_request([row.priority for row in rows], known), strict=True):
            row.over_request = over
    return rows


def _is_further_over(own: RankedPod, rival: RankedPod) -> bool:
    used = own.usage_bytes or own.sampled_bytes
    if not used or not rival.sampled_bytes or own.request_bytes is None or rival.request_bytes is None:
        return False
    return used - own.request_bytes > rival.sampled_bytes - rival.request_bytes


def _place(rows: list[RankedPod], rank: int, *, is_cut: bool) -> Ranking:
    own, before = rows[rank - 1], rows[: rank - 1]
    rival = next((row for row in rows[rank:] if not row.exempt), None)
    if not rival:
        decided = Decided.UNKNOWN if is_cut else Decided.NO_RIVAL
    elif own.over_request and rival.over_request is False:
        decided = Decided.BY_REQUEST
    elif own.priority is not None and rival.priority is not None and own.priority < rival.priority:
        decided = Decided.BY_PRIORITY
    elif own.over_request and own.priority == rival.priority is not None and _is_further_over(own, rival):
        decided = Decided.BY_SAMPLES
    else:
        decided = Decided.UNKNOWN
    ranked = Count(len(rows), None if is_cut else len(rows))
    return Ranking(ranked, decided, rival, [row.pod for row in before] if all(row.exempt for row in before) else [])


def _add_ranking(evidence: Evidence, verdict: EvictionVerdict) -> None:
    if not (cycle := verdict.eviction.cycle):
        return
    if rank := cycle.rank(verdict.pod.namespace, verdict.pod.name):
        rows, facts = _ranking(evidence, cycle, rank, verdict), verdict.facts
        facts.rank, facts.ranking = rank, rows[: rank + _LISTED_PODS]
        facts.ranking_complete = len(rows) <= rank + _LISTED_PODS and not cycle.is_ranking_cut
        verdict.place = _place(rows, rank, is_cut=cycle.is_ranking_cut)
        facts.ranked_by = _RANKED_BY.get(verdict.place.decided)
        verdict.cite([cycle.line(Kind.PODS_RANKED)])
    verdict.cite(cycle.lines[:1])


def _add_actor(evidence: Evidence, lines: list[Message], verdict: EvictionVerdict, signs: Signs) -> None:
    said = [line for line in lines if isinstance(line, Disruption)]
    if verdict.cause is Cause.PREEMPTION:
        actor = next((line.actor for line in said if line.actor), None)
        known = evidence.identity.by_uid.get(actor or "")
        verdict.facts.preemptor = (known and known.key) or actor
    elif verdict.cause is Cause.API_EVICTION:
        verdict.facts.requested_by = next((line.actor for line in said if line.channel is Channel.AUDIT), None)
        asked = signs.request(verdict.eviction, said)
        verdict.caller, verdict.stated_reason, verdict.budget_exists = asked.caller, asked.reason, asked.budget_exists
        verdict.is_reason_likely = asked.is_reason_likely
        verdict.cited += asked.origins
    elif verdict.cause is Cause.TAINT:
        verdict.is_device_taint = any(line.reason == Reason.DEVICE_TAINT for line in said)
        if not verdict.is_device_taint:
            verdict.taint_key, verdict.stated_reason, origins, verdict.outage = signs.taint(verdict.eviction)
            verdict.cited += origins
            verdict.taints_shown = () if verdict.node else signs.no_execute_keys
    elif verdict.cause is Cause.NODE_SHUTDOWN and (notice := signs.spot_notice(verdict.eviction)):
        verdict.stated_reason = notice.reason
        verdict.cite([notice])


def _may_have_storage_limit(spec: PodSpec) -> bool:
    limits = [
        *(container.storage_limit_bytes for container in spec.containers),
        *(volume.limit_bytes for volume in spec.shown.empty_dirs),
    ]
    return any(limits) or not (spec.has_whole_spec and spec.shown.pod_uid)  # `describe` is often cut before volumes.


def _doubt(evidence: Evidence, lines: list[Message], verdict: EvictionVerdict) -> EvictionDoubt:
    cycle = verdict.eviction.cycle
    logged = next((line for line in lines if line.channel is Channel.KUBELET), None)
    if (
        logged
        and not cycle
        and verdict.may_be_a_storage_limit
        and evidence.is_whole(evidence.node_ids.of(logged), Channel.KUBELET, evidence.when(logged), after=False)
    ):
        return EvictionDoubt.SOME_STORAGE_LIMIT
    if cycle or any(line.kind is Kind.LOW_ON_RESOURCE for line in lines):
        return EvictionDoubt.SOME_PRESSURE
    return EvictionDoubt.BARE_CONDITION if all(map(is_bare_condition, lines)) else EvictionDoubt.NOTHING


def _exit_code(evidence: Evidence, verdict: EvictionVerdict) -> int | None:
    """Return the exit code that the eviction gave, where the pod's containers agree on one."""
    containers = evidence.spec_at(verdict.pod, verdict.at).containers
    inits = {container.name for container in containers if container.role == "init"}

    def was_stopped_by_it(run: Run) -> bool:
        if not run.endings or run.is_sandbox or (run.status and run.status.slot == "lastState"):
            return False
        was_signalled = bool(run.said(Kind.CONTAINER_STOPPING))
        return bool(run.status or was_signalled) and not is_after(
            verdict.moment, evidence.when(run.endings[0]), _ENDED_EARLIER_S
        )

    runs = filter(was_stopped_by_it, evidence.identity.runs_of.get(verdict.pod, ()))
    codes = {run.name: run.exit_code for run in runs if run.name not in inits and verdict.container in (None, run.name)}
    is_complete = verdict.container is not None or len(codes) >= len(containers) - len(inits)
    return next(iter(codes.values())) if len(set(codes.values())) == 1 and is_complete else None


def judge_eviction(evidence: Evidence, eviction: Eviction, signs: Signs) -> EvictionVerdict:
    pod, facts = eviction.pod, EvictionFacts()
    verdict = EvictionVerdict(node_id=eviction.node_id, facts=facts, pod=pod, eviction=eviction)
    verdict.date(eviction.moment)
    silent_on_cause = (Kind.POD_EVICTED, Kind.PODS_AWAITED)
    ordered = sorted(
        eviction.sightings,
        key=lambda sighting: (
            sighting.line.kind in silent_on_cause,
            not sighting.cause,
            -len(sighting.line.origin.text),
        ),
    )
    lines = [sighting.line for sighting in ordered]
    verdict.cite(lines[:1])
    if eviction.cause is not Cause.UNDETERMINED:
        is_stated = any(sighting.cause and sighting.line.kind not in silent_on_cause for sighting in ordered)
        verdict.conclude(eviction.cause, Basis.STATED if is_stated else Basis.INFERRED)
    verdict.container = next((line.container for line in lines if line.kind is Kind.OVER_CONTAINER_STORAGE), None)
    shown = evidence.spec_at(pod, verdict.at).shown
    facts.qos_class, facts.priority = shown.qos_class, shown.priority
    if verdict.cause is Cause.ADMISSION_REJECTED:
        facts.condition = next(filter(None, map(resource_of, lines)), None)
        verdict.had_run = had_run(evidence, eviction)
    else:
        facts.exit_code = _exit_code(evidence, verdict)
    if verdict.cause in PRESSURES:
        _add_shortage(evidence, lines, verdict)
        _add_ranking(evidence, verdict)
    elif verdict.cause in STORAGE_LIMITS:
        overrun = min(
            (line for line in lines if isinstance(line, StorageOverrun)), key=lambda line: line.limit_bytes is None
        )
        facts.limit_bytes, facts.volume = overrun.limit_bytes, overrun.volume
    elif verdict.cause is Cause.UNDETERMINED:
        verdict.may_be_a_storage_limit = _may_have_storage_limit(evidence.spec_at(pod, verdict.at))
        verdict.doubt = _doubt(evidence, lines, verdict)
        facts.rank = eviction.cycle.rank(pod.namespace, pod.name) if eviction.cycle else None
    else:
        _add_actor(evidence, lines, verdict, signs)
    verdict.cite(lines[1:])
    if pod.uid:
        verdict.identify(pod.uid)
    else:
        verdict.identify(pod.label, eviction.moment and eviction.moment.text, facts.available_bytes)
    return verdict
