"""The commands that would name a culprit, or its pod."""

from forensics.evidence.index import Evidence
from forensics.evidence.systems import Distribution
from forensics.narration import missing
from forensics.narration.names import the_node
from forensics.narration.shell import shell
from forensics.problems.root_causes import RootCause
from forensics.verdicts.oom_kills import OomVerdict
from reports.causes import Cause, FindingKind, Resource
from reports.parts import Missing

_ON_THE_NODE = {
    Resource.MEMORY: ("What holds the memory outside pods, on {}", "systemd-cgtop -m -b -n 1 --depth=2"),
    Resource.DISK: ("What fills the disk, on {}", "du -xh -d 5 / /var | sort -h | tail -50"),
    Resource.INODES: ("What holds the inodes, on {}", "du --inodes -x -d 5 / /var | sort -n | tail -50"),
    Resource.PIDS: (
        "Which cgroups run the most threads, on {}",
        "ps -eLo cgroup:200= | sort | uniq -c | sort -n | tail",
    ),
}
_ON_TALOS = {  # It has no shell.
    Resource.MEMORY: t"cgroups --preset memory",
    Resource.DISK: t"usage -H -d 3 /var",
    Resource.INODES: t"list -r /var | cut -d/ -f1-3 | uniq -c | sort -n | tail -20",
    Resource.PIDS: t"cgroups --preset process",
}


_USUAL_FIXES = {
    Resource.MEMORY: (
        "If one pod grew without a limit, as is usual, limit it and request what it normally uses. If all are near"
        " their requests, the node needs more memory, or more reserved for the system."
    ),
    Resource.DISK: "If images and pods' files have outgrown a small disk, as is usual, grow the disk.",
    Resource.INODES: "If one pod leaves many small files behind, as is usual, make it delete them.",
    Resource.PIDS: "If one pod leaks processes, as is usual, cap each pod with the kubelet's podPidsLimit.",
}


def usual_fix(problem: RootCause) -> str:
    """Return the fix for the usual culprit, where there is one that would do no harm to another."""
    last = problem.telling
    if last.kind is FindingKind.KILL:
        return "If a failed probe stopped it, as is usual, give the probe more time, and make it stop on SIGTERM."
    if isinstance(last, OomVerdict) and last.causes_that_fit[:1] == (Cause.OTHER_CGROUP_LIMIT,):
        return "If a service outside pods met its own limit, as is likely, raise MemoryMax in its systemd unit."
    if isinstance(last, OomVerdict) and not problem.blame.shortage and not last.has_no_limit:
        return ""
    if (account := problem.blame.account) and (account.has_du or account.suspects):
        return ""
    return _USUAL_FIXES[problem.blame.resource] if problem.blame.resource else ""


def on_the_node(problem: RootCause) -> Missing:
    resource, last = problem.blame.resource or Resource.DISK, problem.verdicts[-1]
    what, command = _ON_THE_NODE[resource]
    if last.system.distribution is Distribution.TALOS:
        command = shell(t"talosctl -n {last.node or 'NODE'} {_ON_TALOS[resource]}")
    return Missing(what.format(the_node(last)), command, "node")


def _live(evidence: Evidence, problem: RootCause) -> list[Missing]:
    """Return the `why` command for the last victim. `why` fetches the kernel's report without SSH."""
    pod = problem.harms[-1].pod if problem.harms else None
    if not pod or not pod.name or not pod.namespace or pod.is_gone or evidence.was_asked(problem.harms[-1].node):
        return []
    command = shell(t"kube-inquest why pod/{pod.name} -n {pod.namespace}")
    return [Missing("The kernel's report, which says which limit ran out, as a status never does", command)]


def what_would_settle(evidence: Evidence, problem: RootCause, of_findings: list[Missing]) -> list[Missing]:
    """Return what would settle a root cause. `of_findings` is what its best finding lacks."""
    return missing.still_there(_wanted(evidence, problem, of_findings), (problem.harms or problem.verdicts)[-1])


def _wanted(evidence: Evidence, problem: RootCause, of_findings: list[Missing]) -> list[Missing]:
    last, shortage = (problem.harms or problem.verdicts)[-1], problem.blame.shortage
    uid, is_likely = problem.facts.pod_uid, problem.basis == "likely" and problem.culprit.type != "controller"
    if is_likely and (not shortage or shortage.is_likely or problem.blame.growth):
        return _live(evidence, problem) or of_findings[:1]
    if problem.culprit.type != "unknown" and (uid or not is_likely):
        return [missing.pod_of_uid("The pod's name, while it exists", uid)] if uid else []
    if last.cause is Cause.UNDETERMINED or not problem.blame.resource:
        return [*(_live(evidence, problem) if isinstance(last, OomVerdict) else ()), *of_findings] or [
            missing.pod_events(last.pod)
        ]
    if problem.blame.resource is not Resource.MEMORY:
        return [on_the_node(problem)]
    has_table = isinstance(last, OomVerdict) and last.facts.table_complete
    found = (
        missing.kernel_log(last)[:1]
        if shortage
        and isinstance(last, OomVerdict)
        and last.kill.victim
        and not has_table
        and last.cause is not Cause.USERSPACE_KILLER
        else []
    )
    if evidence.was_asked(last.node):
        command = shell(t"kube-inquest analyze --prometheus URL --node {last.node or 'NODE'}")
        history = [] if evidence.records.series else [Missing(f"Who grew on {the_node(last)}", command)]
        return [*found, *history, on_the_node(problem)]
    command = shell(t"kube-inquest why node/{last.node or 'NODE'}")
    return [
        *found,
        Missing(f"Each pod's use on {the_node(last)}, and its history if the cluster runs Prometheus", command),
    ]
