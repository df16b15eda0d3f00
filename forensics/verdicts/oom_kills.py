"""Which limit ran out, what filled it and who died."""

from collections.abc import Container
from enum import Enum, auto
from typing import ClassVar

from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, is_after, seconds_between
from forensics.evidence.nodes import NodeId, node_name
from forensics.evidence.pods import requested
from forensics.mechanisms import oom
from forensics.occurrences.kernel_memory import Dump, is_in_a_cgroup
from forensics.occurrences.kernel_reports import GLOBAL_PREFIX
from forensics.occurrences.oom_kills import FLAGGED, OomKill
from forensics.occurrences.pressure import Episodes
from forensics.verdicts.oom_aftermath import KILLED_EXITS, Aftermath, aftermath_of
from forensics.verdicts.oom_choice import Choice, LargestHolder, Outscored, find_holder, may_floor_points, weigh_tasks
from forensics.verdicts.verdict import Verdict
from parsers.records.common import Channel, Kind
from parsers.records.kernel import Kill, OomInvoked, SystemOom
from reports.causes import SHARED_MEMORY, Basis, Cause, FindingKind
from reports.facts import OomFacts

_CAUSE_OF_LEVEL = {
    "container": Cause.CONTAINER_LIMIT,
    "pod": Cause.POD_LIMIT,
    "qos": Cause.ALLOCATABLE_LIMIT,
    "kubepods": Cause.ALLOCATABLE_LIMIT,
    "other": Cause.OTHER_CGROUP_LIMIT,
}
_BRIEF_LIFE_S = 30  # Its end then dates any kill within it closely enough.
_LARGEST_PAGE_BYTES = 65536  # The kernel rounds a limit down to a page.


class OomDoubt(Enum):
    """What the evidence shows of a kill whose cause it does not show."""

    SOME_CGROUP = auto()
    OLD_KUBELETS_EVENT = auto()
    VICTIM_ALONE = auto()
    REPORT_CUT = auto()
    NO_VICTIM = auto()
    AT_START = auto()
    MAIN_OUTLIVED = auto()
    STATUS_ALONE = auto()
    RUNTIME_ALONE = auto()


class OomVerdict(Verdict, kw_only=True):
    kind: ClassVar[FindingKind] = FindingKind.OOM_KILL

    facts: OomFacts
    kill: OomKill
    dump: Dump | None = None
    choice: Choice | None = None
    holder: LargestHolder | None = None
    aftermath: Aftermath | None = None
    pressure_lead_s: float | None = None
    doubt: OomDoubt | None = None
    causes_that_fit: tuple[Cause, ...] = ()  # Where it is in doubt, the likeliest first.
    has_no_limit: bool = False  # Its container's spec is shown, and neither it nor its pod sets one.
    shares_pod_limit: bool = False  # The pod is shown to have several containers, or a limit of its own.
    in_sandbox: bool = False
    undated_system_oom: bool = False  # Its node had one, on a clock that cannot be compared with the status.


def _announces_every_kill(evidence: Evidence, kill: OomKill) -> bool:
    """Return whether this kubelet calls every OOM kill a system OOM.

    Before 1.21 the kubelet could not read newer kernels' reports, and called each a SystemOOM.
    """
    is_printf = any(isinstance(line, SystemOom) and line.style for line in kill.corroborations)
    return is_printf or (evidence.minor(kill.node_id, kill.moment) or 21) < 21


def _conclude(evidence: Evidence, kill: OomKill, verdict: OomVerdict, is_refuted: bool) -> None:
    kinds = {line.kind for line in kill.corroborations}
    lines = (line for line in (kill.victim, *kill.corroborations) if isinstance(line, Kill))
    prefixes = {line.prefix for line in lines if line.prefix and line.kind in (Kind.OOM_KILLED, Kind.KILL_REPORTED)}
    if kill.exhausted:
        basis = Basis.INFERRED if kill.exhausted.line.kind in (Kind.OOM_CGROUP, Kind.OOM_MEM_INFO) else Basis.STATED
        verdict.conclude(_CAUSE_OF_LEVEL[kill.level] if kill.level else Cause.NODE_MEMORY, basis)
    elif Kind.USERSPACE_KILL in kinds and not kill.reports:
        verdict.conclude(Cause.USERSPACE_KILLER, Basis.STATED)
    elif GLOBAL_PREFIX in prefixes or (
        Kind.SYSTEM_OOM in kinds and not prefixes and not is_refuted and not _announces_every_kill(evidence, kill)
    ):
        verdict.conclude(Cause.NODE_MEMORY, Basis.INFERRED if kill.run_is_inferred else Basis.STATED)


def _add_victim(kill: OomKill, dump: Dump | None, facts: OomFacts) -> None:
    if victim := kill.victim:
        row = dump.victim_row if dump else None
        facts.victim_pid, facts.victim_name = (
            victim.pid,
            victim.process or (row.process if row else None),
        )
        facts.oom_score_adj, facts.victim_anon_rss_bytes = victim.oom_score_adj, victim.anon_rss_bytes
        facts.victim_shmem_rss_bytes = victim.shmem_rss_bytes or None
        if victim.oom_score_adj is None and dump and dump.victim_row:
            facts.oom_score_adj = dump.victim_row.oom_score_adj


def _add_memory(dump: Dump, verdict: OomVerdict) -> None:
    facts, breakdown, used = verdict.facts, dump.breakdown(), dump.used_bytes()
    if not dump.is_global and (counter := dump.counter):
        facts.limit_bytes, facts.usage_bytes, facts.counter = counter.limit_bytes, counter.usage_bytes, counter.counter
        verdict.cite([counter])
    facts.node_memory_bytes = facts.node_memory_bytes or dump.ram_bytes
    if used and (kind := oom.dominant(breakdown, used)):
        facts.dominant_memory, facts.memory_breakdown = kind, breakdown
    facts.dirty_bytes = dump.dirty_bytes or None


def _add_pod_facts(evidence: Evidence, kill: OomKill, verdict: OomVerdict, moment: Moment | None) -> None:
    run, facts, spec = kill.run, verdict.facts, evidence.spec_at(kill.pod, moment)
    verdict.in_sandbox = facts.victim_name == "pause" or bool(run and run.is_sandbox)
    pods_own = spec.shown.memory_limit_bytes
    verdict.shares_pod_limit = len(spec.running) > 1 or bool(pods_own)
    if verdict.cause is Cause.POD_LIMIT and facts.limit_bytes is None:
        facts.limit_bytes = pods_own
    facts.qos_class = kill.where.qos_class or spec.shown.qos_class
    if not verdict.in_sandbox and (container := spec.container(verdict.container)):
        verdict.container = verdict.container or (container.name if run else None)
        facts.container_limit_bytes, facts.request_bytes = container.memory_limit_bytes, requested(container) or None
        facts.expected_oom_score_adj = spec.adjustment(
            container, facts.qos_class, facts.node_memory_bytes, evidence.minor(verdict.node_id, moment)
        )
        verdict.has_no_limit = spec.lacks_memory_limit(container)
        is_sole = verdict.cause is Cause.POD_LIMIT and len(spec.containers) == 1
        if facts.limit_bytes is None and (is_sole or verdict.cause in (Cause.CONTAINER_LIMIT, Cause.UNDETERMINED)):
            facts.limit_bytes = container.memory_limit_bytes
        if is_sole and facts.limit_bytes and container.memory_limit_bytes:
            facts.limit_is_containers = (
                abs(container.memory_limit_bytes - facts.limit_bytes) < _LARGEST_PAGE_BYTES or None
            )
    if run and (status := run.status):
        facts.restart_count = status.restart_count


def _add_ending(evidence: Evidence, kill: OomKill, verdict: OomVerdict) -> None:
    facts, run = verdict.facts, kill.run
    facts.group_kill = any(report.is_group for report in kill.reports) or None
    if run:
        facts.exit_code = run.exit_code
        verdict.cite([run.status or next(iter(run.endings), None), *run.said(Kind.OOM_NOTIFIED)[:1]])
    verdict.aftermath = aftermath_of(evidence, kill, verdict.dump, facts)
    if verdict.aftermath:
        facts.main_process_killed = verdict.aftermath.killed_main_process


def _add_pressure(evidence: Evidence, episodes: Episodes, kill: OomKill, verdict: OomVerdict) -> None:
    episode = episodes.at(verdict.node_id, (Cause.MEMORY_PRESSURE,), kill.moment)
    if episode and is_after(kill.moment, episode.start):
        verdict.facts.pressure_preceded, verdict.pressure_lead_s = True, seconds_between(episode.start, kill.moment)
        verdict.cite(episode.lines[:1])
    elif (not episode or is_after(episode.start, kill.moment)) and evidence.is_whole(
        verdict.node_id, Channel.KUBELET, kill.moment
    ):
        verdict.facts.pressure_preceded = False


def _date(evidence: Evidence, kill: OomKill, verdict: OomVerdict) -> None:
    status, facts = kill.run.status if kill.run else None, verdict.facts
    if not status or (kill.moment and kill.moment.is_utc) or not (ended := evidence.when(status)):
        verdict.date(kill.moment)
        return
    # The flag is sticky, so the kill may lie anywhere in the container's life.
    is_at_the_end = facts.exit_code in KILLED_EXITS and facts.main_process_killed is not False
    started = None if facts.main_process_killed else evidence.first_seen(status)
    was_brief = (life_s := seconds_between(started, ended)) is not None and life_s <= _BRIEF_LIFE_S
    verdict.date(ended if is_at_the_end or was_brief else None, started, ended)


def _doubt(kill: OomKill, facts: OomFacts) -> OomDoubt:
    status, kinds = kill.run.status if kill.run else None, {line.kind for line in kill.corroborations}
    has_prefix = isinstance(kill.victim, Kill) and kill.victim.prefix not in (None, GLOBAL_PREFIX)
    if has_prefix or (kill.victim and any(map(is_in_a_cgroup, kill.reports))):
        return OomDoubt.SOME_CGROUP
    if Kind.SYSTEM_OOM in kinds and not kill.reports:
        return OomDoubt.OLD_KUBELETS_EVENT
    if kill.victim:
        return OomDoubt.VICTIM_ALONE
    if kill.reports:
        is_in_vain = any(Kind.OOM_NO_VICTIM in report.lines for report in kill.reports)
        return OomDoubt.NO_VICTIM if is_in_vain else OomDoubt.REPORT_CUT
    if (status and status.reason == FLAGGED[1]) or Kind.START_OOM_KILLED in kinds:
        return OomDoubt.AT_START
    if status and facts.exit_code not in (None, *KILLED_EXITS):
        return OomDoubt.MAIN_OUTLIVED
    return OomDoubt.STATUS_ALONE if status or Kind.POD_ROW in kinds else OomDoubt.RUNTIME_ALONE


def _causes_that_fit(evidence: Evidence, kill: OomKill, verdict: OomVerdict) -> tuple[Cause, ...]:
    """Return the causes that nothing rules out, the likeliest first."""
    spec, adjustment = evidence.spec_at(kill.pod, verdict.at), verdict.facts.oom_score_adj
    in_a_cgroup = verdict.doubt is OomDoubt.SOME_CGROUP or any(map(is_in_a_cgroup, kill.reports))
    # The kubelet never gives a container this adjustment, though a process can set its own.
    is_hosts = adjustment == 0 and not kill.pod and not kill.run
    has_pod_limit = not verdict.has_no_limit and (
        verdict.shares_pod_limit or not spec.has_whole_spec or verdict.in_sandbox
    )
    is_only_the_pods = bool(spec.shown.memory_limit_bytes) and not verdict.facts.container_limit_bytes
    fits = {
        Cause.OTHER_CGROUP_LIMIT: is_hosts,
        Cause.CONTAINER_LIMIT: not (verdict.has_no_limit or verdict.in_sandbox or is_only_the_pods),
        Cause.POD_LIMIT: has_pod_limit and not is_hosts,
        Cause.NODE_MEMORY: not in_a_cgroup,
        Cause.ALLOCATABLE_LIMIT: not is_hosts,
    }
    return tuple(cause for cause, is_possible in fits.items() if is_possible)


def _has_undated_system_oom(evidence: Evidence, kill: OomKill, verdict: OomVerdict) -> bool:
    latest = evidence.system_ooms.get(verdict.node_id) if verdict.node and not kill.victim else None
    return latest is not None and seconds_between(evidence.when(latest), verdict.at) is None


def _identity(kill: OomKill, verdict: OomVerdict) -> tuple[object, ...]:
    if victim := kill.victim:
        return verdict.node, victim.pid, victim.process, kill.where.container_id
    if kill.run and kill.run.id and not kill.reports:
        return (kill.run.id,)
    line = kill.reports[0].dated if kill.reports else kill.run.status if kill.run else kill.corroborations[0]
    times = (line.uptime_us, line.stamp and line.stamp.wall_us) if line else None
    return verdict.node, kill.pod and kill.pod.label, verdict.container, times


def judge_oom_kill(
    evidence: Evidence, episodes: Episodes, kill: OomKill, refuted_on: Container[NodeId | None]
) -> OomVerdict:
    """`refuted_on` are the nodes where a kernel line shows that the kubelet calls any kill a system OOM."""
    node_id = kill.pod.node_id if kill.pod and node_name(kill.pod.node_id) else kill.node_id
    run, facts = kill.run, OomFacts()
    verdict = OomVerdict(
        node_id=node_id, facts=facts, kill=kill, pod=kill.pod, run=run, container=run.name if run else None
    )
    _conclude(evidence, kill, verdict, kill.node_id in refuted_on)
    report = max(kill.reports, key=lambda report: sum(map(len, report.lines.values())), default=None)
    verdict.dump = dump = Dump(report, verdict.cause is Cause.NODE_MEMORY) if report else None
    header = next((line for report in kill.reports if (line := report.record(OomInvoked, Kind.OOM_INVOKED))), None)
    verdict.cite([kill.victim, kill.exhausted.line if kill.exhausted else None])
    _add_victim(kill, dump, facts)
    status = run.status if run else None
    moment = kill.moment if not status or (kill.moment and kill.moment.is_utc) else evidence.when(status)
    facts.trigger_name = header.process if header else None
    facts.node_memory_bytes = evidence.node_at(node_id, moment).memory_bytes
    if dump:
        _add_memory(dump, verdict)
    _add_pod_facts(evidence, kill, verdict, moment)
    if dump and dump.tasks:
        is_old = may_floor_points(evidence.version(node_id, Channel.KERNEL, moment), dump)
        verdict.choice, verdict.holder = weigh_tasks(dump, facts, may_be_floored=is_old), find_holder(dump, facts)
        verdict.cite([dump.victim_row if isinstance(verdict.choice, Outscored) else None])
    _add_ending(evidence, kill, verdict)
    if verdict.cause in SHARED_MEMORY:
        _add_pressure(evidence, episodes, kill, verdict)
    if bystanders := [
        (bystander.pod, bystander) for bystander in kill.bystanders if bystander.status and bystander.pod
    ]:
        facts.also_flagged = sorted(f"{pod.label}/{run.name}" for pod, run in bystanders)
        verdict.cite(run.status for _, run in bystanders)
    if report and ".slice:cri-containerd:" in (report.victim_cgroup or ""):
        facts.outside_kubepods = True
    verdict.cite([header, *kill.corroborations])
    verdict.cite(report.all(Kind.OOM_SUMMARY, Kind.OOM_TASK_IN, Kind.OOM_GROUP) if report else ())
    _date(evidence, kill, verdict)
    if verdict.cause is Cause.UNDETERMINED:
        verdict.doubt = _doubt(kill, facts)
        verdict.causes_that_fit = _causes_that_fit(evidence, kill, verdict)
        verdict.undated_system_oom = _has_undated_system_oom(evidence, kill, verdict)
        verdict.cite([report.first(Kind.OOM_CGROUP_FRAME) if report else None])
    verdict.identify(*_identity(kill, verdict))
    return verdict
