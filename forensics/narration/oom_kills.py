"""An OOM kill in words."""

from collections.abc import Iterator

from forensics.narration import missing
from forensics.narration.choices import either
from forensics.narration.names import Narrative, container_name, pod_name, the_node
from forensics.verdicts.oom_aftermath import Aftermath, main_pid
from forensics.verdicts.oom_choice import AllTied, NotReproduced, Outscored
from forensics.verdicts.oom_kills import OomDoubt, OomVerdict
from parsers.records.common import Kind
from parsers.records.kernel import NoVictim, OomInvoked, OomScope, UserspaceKill
from reports.causes import Cause
from reports.parts import Detail
from reports.spelling import count, duration, listed, sentence, short_ids, size

MEMORY_NAMES = {
    "anon": "process heaps and stacks", "shmem": "shared memory and tmpfs files", "file": "page cache",
    "kernel": "kernel memory", "sock": "socket buffers",
}  # fmt: skip
_SHORTAGES = {
    Cause.CONTAINER_LIMIT: "a container's limit",
    Cause.POD_LIMIT: "the pod's limit",
    Cause.NODE_MEMORY: "the node's memory",
    Cause.ALLOCATABLE_LIMIT: "the limit that all pods share",
    Cause.OTHER_CGROUP_LIMIT: "the limit of a service outside pods",
}
_NUMA_CONSTRAINTS = ("CONSTRAINT_CPUSET", "CONSTRAINT_MEMORY_POLICY")
_SYSRQ_ORDER = "-1"
_NOTABLE_SHARE = 1 / 10


def _victim(verdict: OomVerdict) -> str:
    facts, held = verdict.facts, ""
    if facts.victim_pid is None:
        return "a process that the evidence does not name"
    if facts.victim_anon_rss_bytes is not None:
        shared = facts.victim_shmem_rss_bytes or 0
        held = f", {size(total := facts.victim_anon_rss_bytes + shared)}"
        if shared > total * _NOTABLE_SHARE:
            held += f" with {size(shared)} of shared memory"
    return f"{facts.victim_name or 'a process'} (pid {facts.victim_pid}{held})"


def _holder(verdict: OomVerdict) -> str:
    """Name the victim's container, or its sandbox, which is none of the pod's containers."""
    if not verdict.in_sandbox:
        return container_name(verdict)
    if verdict.pod:
        return f"the sandbox of {pod_name(verdict.pod)}"
    return f"pod sandbox {verdict.run.id[:12]}" if verdict.run and verdict.run.id else "a pod's sandbox"


def _within(verdict: OomVerdict) -> str:
    return f" in {_holder(verdict)}" if verdict.pod or verdict.run else ""


def _died(verdict: OomVerdict) -> str:
    nobody = next(
        (line for report in verdict.kill.reports for line in report.messages_as(NoVictim, Kind.OOM_NO_VICTIM)), None
    )
    if not nobody:
        return f"the kernel killed {_victim(verdict)}"
    return "the kernel panicked, as vm.panic_on_oom asks" if nobody.sysctl else "the kernel found nothing to kill"


def _was_by_sysrq(verdict: OomVerdict) -> bool:
    headers = (line for report in verdict.kill.reports for line in report.messages_as(OomInvoked, Kind.OOM_INVOKED))
    return any(line.order == _SYSRQ_ORDER for line in headers)


def _on_the_node(verdict: OomVerdict) -> str:
    reports, node, outcome = verdict.kill.reports, the_node(verdict), f"{_died(verdict)}{_within(verdict)}"
    if _was_by_sysrq(verdict):
        return f"The OOM killer on {node} was started through SysRq, not by a failed allocation, and {outcome}."
    summaries = (line for report in reports for line in report.messages_as(OomScope, Kind.OOM_SUMMARY))
    if any(line.constraint in _NUMA_CONSTRAINTS for line in summaries):
        return (
            f"The NUMA nodes of {node} that a process was confined to ran out of memory, and {outcome}. Others may"
            " have had memory free."
        )
    return f"{sentence(node)} ran out of memory, and {outcome}. No container limit was the cause."


def _at_a_limit(verdict: OomVerdict) -> str:
    facts, kill, within, died = verdict.facts, verdict.kill, _within(verdict), _died(verdict)
    limit = f"{size(facts.limit_bytes)} " if facts.limit_bytes else ""
    if verdict.cause is Cause.NODE_MEMORY:
        return _on_the_node(verdict)
    if verdict.cause is Cause.ALLOCATABLE_LIMIT:
        who = "The pods of one QoS class" if kill.level == "qos" else "All pods"
        return (
            f"{who} on {the_node(verdict)} together reached their shared {limit}limit, and {died}{within}. No"
            " container limit was the cause."
        )
    if verdict.cause is Cause.OTHER_CGROUP_LIMIT:
        path = short_ids((kill.exhausted and kill.exhausted.path) or "")
        return f"Cgroup {path}, which is no pod's, reached its {limit}limit, and {died}{within}."
    if verdict.cause is Cause.POD_LIMIT and not facts.limit_is_containers:
        where = " in its sandbox" if verdict.in_sandbox else ""
        where = f" in container {verdict.container}" if verdict.container else where
        pod = sentence(pod_name(verdict.pod) if verdict.pod else "a pod")
        whose = f"the {limit}memory limit of the whole pod" if verdict.shares_pod_limit else f"its {limit}memory limit"
        return f"{pod} reached {whose}, and {died}{where}."
    return f"{sentence(_holder(verdict))} reached its {limit}memory limit, and {died}."


def _what_fits(verdict: OomVerdict) -> str:
    """Name the usual cause first, and none that the evidence rules out."""
    facts, names = verdict.facts, dict(_SHORTAGES)
    if verdict.run or verdict.pod:
        limit = f"{size(facts.container_limit_bytes)} " if facts.container_limit_bytes else ""
        names[Cause.CONTAINER_LIMIT] = f"the container's {limit}limit"
    usual, *others = (names[cause] for cause in verdict.causes_that_fit)
    if verdict.has_no_limit:
        return f"It has no memory limit now, which leaves {either([usual, *others])}."
    if verdict.causes_that_fit[0] is Cause.OTHER_CGROUP_LIMIT:
        opening = "The kubelet gives no container an oom_score_adj of 0, so probably it is"
    elif verdict.doubt is OomDoubt.MAIN_OUTLIVED:
        opening = "Usually a child process was killed at"
    else:
        opening = "Usually it is"
    return f"{opening} {usual}{f'; {either(others)} also fits' if others else ''}."


def _in_doubt(verdict: OomVerdict, doubt: OomDoubt) -> str:
    facts, inside, within = verdict.facts, sentence(_holder(verdict)), _within(verdict)
    match doubt:
        case OomDoubt.SOME_CGROUP:
            return f"The kernel killed {_victim(verdict)}{within} at a cgroup's limit, but nothing shows which."
        case OomDoubt.OLD_KUBELETS_EVENT:
            return (
                f"The kernel killed {_victim(verdict)}{within}. The kubelet called it a system OOM, but this one is"
                " shown to be from before 1.21, when it said so of every OOM kill, whatever ran out."
            )
        case OomDoubt.VICTIM_ALONE:
            return f"The kernel killed {_victim(verdict)}{within}, and the evidence does not say which limit ran out."
        case OomDoubt.REPORT_CUT:
            trigger = f" when {facts.trigger_name} asked for memory" if facts.trigger_name else ""
            where = "" if Cause.NODE_MEMORY in verdict.causes_that_fit else " at a cgroup's limit"
            return f"The OOM killer ran{where}{trigger}{within}, but its report is cut before it names the limit."
        case OomDoubt.NO_VICTIM:
            limit = f" at a cgroup's {size(facts.limit_bytes)} limit" if facts.limit_bytes else ""
            return f"The OOM killer ran{limit}{within}, and {_died(verdict)}."
        case OomDoubt.AT_START:
            return f"{inside} was OOM-killed as it started, when there was no room even for the runtime's setup."
        case OomDoubt.MAIN_OUTLIVED:
            return f"{inside} is OOMKilled yet exited {facts.exit_code}, so its main process outlived the kill."
        case OomDoubt.STATUS_ALONE:
            return f"{inside} is OOMKilled, which never says which limit ran out."
        case OomDoubt.RUNTIME_ALONE:
            if verdict.in_sandbox:
                return f"The runtime reported an OOM kill for {_holder(verdict)}, and names no container and no limit."
            return f"{inside} had an OOM kill, and the log does not say which limit ran out."


def _by_userspace(verdict: OomVerdict) -> str:
    line = next(kill for kill in verdict.kill.corroborations if isinstance(kill, UserspaceKill))
    target = _victim(verdict) if line.pid else pod_name(verdict.pod) if verdict.pod else line.task_cgroup or "a cgroup"
    return (
        f"{line.killer} killed {target} to relieve {the_node(verdict)}'s memory. It acts before the kernel does, so no"
        " limit was reached and no status says OOMKilled."
    )


def _memory(verdict: OomVerdict) -> Iterator[Detail]:
    facts, used = verdict.facts, (verdict.dump and verdict.dump.used_bytes()) or 0
    if (kind := facts.dominant_memory) and facts.memory_breakdown:
        yield Detail("Filled by", f"{size(facts.memory_breakdown[kind])} of {size(used)} was {MEMORY_NAMES[kind]}")
    if facts.counter not in (None, "memory"):
        counted = "memory and swap together" if facts.counter == "memory+swap" else "the kernel's own memory"
        yield Detail("Counter", f"The limit that ran out is the one on {counted} ({facts.counter})")
    if facts.trigger_name and facts.victim_name not in (None, facts.trigger_name) and not _was_by_sysrq(verdict):
        yield Detail(
            "Trigger",
            f"{facts.trigger_name} wanted more memory when none was left. The kernel kills by score",
        )
    if holder := verdict.holder:
        who = f"{facts.largest_holder} (pid {holder.pid},"
        if holder.processes > 1:
            who = f"{count(holder.processes, f'{facts.largest_holder} process')} (the largest with"
        held = size(facts.largest_holder_bytes or 0)
        yield Detail("Holder", f"{who} oom_score_adj {holder.oom_score_adj}) held {held} of {size(used)}")


def _choice(verdict: OomVerdict) -> str | None:
    match verdict.choice:
        case NotReproduced():
            return (
                "Recomputed scores pick another process. The table is sampled after the choice, so the kill line stands"
            )
        case AllTied(adjustment):
            return f"oom_score_adj {adjustment} put every score at this kernel's floor, so they all tied"
        case Outscored(held, adjustment, score, rival, rivals_score):
            given = f" ({verdict.facts.qos_class})" if verdict.facts.qos_class else ""
            return (
                f"It had the top OOM score, {score}, from {size(held)} in all and oom_score_adj {adjustment}{given};"
                f" the next, {rival}, had {rivals_score}"
            )
    return None


def _aftermath(verdict: OomVerdict) -> Iterator[Detail]:
    facts, status = verdict.facts, verdict.run.status if verdict.run else None
    if verdict.aftermath and facts.victim_pid:
        group = "its cgroup" if verdict.dump and verdict.dump.victim_is_outside_pods else "the container"
        text = {
            Aftermath.GROUP_KILLED: f"The kernel then killed every other process in {group} (memory.oom.group)",
            Aftermath.WAS_MAIN: "The victim was the container's main process",
            Aftermath.WAS_ALONE: "The victim was the container's only process",
            Aftermath.MAIN_EXITED: f"The main process lived on and exited {facts.exit_code}",
            Aftermath.STILL_RUNS: "The container still runs, so no status shows this kill",
            Aftermath.MAIN_IS_ANOTHER: f"The main process (pid {main_pid(verdict.run)}) was not the victim",
        }[verdict.aftermath]
        if not facts.main_process_killed and status and status.reason == "OOMKilled":
            text += ". OOMKilled only records that some process in the container was killed"
        yield Detail("Outcome", text)
    if status and status.reason == "Error" and (verdict.kill.reports or verdict.kill.run_is_inferred):
        yield Detail("Status", "It says Error, not OOMKilled: the runtime was not told of this kill")


def _surroundings(verdict: OomVerdict) -> Iterator[Detail]:
    facts = verdict.facts
    if facts.pressure_preceded:
        lead = duration(verdict.pressure_lead_s or 0)
        yield Detail(
            "Pressure", f"The kubelet saw memory pressure {lead} earlier, but eviction did not free enough in time"
        )
    elif facts.pressure_preceded is False:
        yield Detail(
            "Pressure",
            "The kubelet logged no memory pressure first. It checks every 10 s, so fast growth can outrun eviction",
        )
    if facts.also_flagged:
        yield Detail(
            "Bystanders",
            f"{listed(facts.also_flagged)} lost nothing to this kill, yet cgroup v1 marks every container below the"
            " limit OOMKilled",
        )
    if verdict.kill.run_is_inferred:
        yield Detail(
            "Joined",
            "The SystemOOM event names no container. This one alone is shown killed there and then",
        )
    if verdict.undated_system_oom:
        yield Detail(
            "Node", f"{the_node(verdict)} also had a SystemOOM event. Its time cannot be compared with this one"
        )
    if facts.limit_is_containers:
        yield Detail("Limit", "The kernel names the pod's cgroup, which has its one container's limit and fills first")


def describe_oom_kill(verdict: OomVerdict) -> Narrative:
    details = list(_memory(verdict))
    if choice := _choice(verdict):
        details.append(Detail("Chosen", choice))
    details += (*_aftermath(verdict), *_surroundings(verdict))
    if not verdict.doubt:
        is_userspace = verdict.cause is Cause.USERSPACE_KILLER
        return Narrative(_by_userspace(verdict) if is_userspace else _at_a_limit(verdict), details, [])
    needed = missing.kernel_log(verdict)
    if any(report.was_rate_limited for report in verdict.kill.reports):
        details.append(
            Detail("Report", "The kernel prints 10 reports in 5 s at most and skipped this one, so no log has it")
        )
        needed = missing.cgroup_counters(verdict)
    return Narrative(f"{_in_doubt(verdict, verdict.doubt)} {_what_fits(verdict)}", details, needed)
