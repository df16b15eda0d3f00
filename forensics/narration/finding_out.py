"""The commands that would name a culprit, or its pod."""

from shlex import quote

from forensics.evidence.index import Evidence
from forensics.evidence.systems import Distribution
from forensics.narration import missing
from forensics.narration.names import the_node
from forensics.problems.root_causes import RootCause
from forensics.verdicts.oom_kills import OomVerdict
from reports.causes import Cause, Resource
from reports.parts import Missing

_ON_THE_NODE = {
    Resource.MEMORY: ("What holds the memory outside pods, on {}", "systemd-cgtop -m -b -n 1 --depth=2"),
    Resource.DISK: ("What fills the disk, on {}", "du -xh --max-depth=3 /var | sort -h | tail -20"),
    Resource.INODES: ("What holds the inodes, on {}", "du --inodes -x --max-depth=4 /var | sort -n | tail -20"),
    Resource.PIDS: (
        "Which cgroups run the most threads, on {}",
        "ps -eLo cgroup:200= | sort | uniq -c | sort -n | tail",
    ),
}
_ON_TALOS = {  # It has no shell.
    Resource.MEMORY: "cgroups --preset memory",
    Resource.DISK: "usage -H -d 3 /var",
    Resource.INODES: "list -r /var | cut -d/ -f1-3 | uniq -c | sort -n | tail -20",
    Resource.PIDS: "cgroups --preset process",
}


def on_the_node(cause: RootCause) -> Missing:
    resource, last = cause.blame.resource or Resource.DISK, cause.verdicts[-1]
    what, command = _ON_THE_NODE[resource]
    if last.system.distribution is Distribution.TALOS:
        command = f"talosctl -n {quote(last.node or 'NODE')} {_ON_TALOS[resource]}"
    return Missing(what.format(the_node(last)), command)


def _live(evidence: Evidence, cause: RootCause) -> list[Missing]:
    """`why` fetches the kernel's report without SSH."""
    pod = cause.harms[-1].pod if cause.harms else None
    if not pod or not pod.name or not pod.namespace or evidence.was_asked(cause.harms[-1].node):
        return []
    command = f"kube-inquest why {quote(f'pod/{pod.name}')} -n {quote(pod.namespace)}"
    return [Missing("The kernel's report, which says which limit ran out, as a status never does", command)]


def what_would_tell(evidence: Evidence, cause: RootCause, of_findings: list[Missing]) -> list[Missing]:
    """Return what would settle a root cause. `of_findings` is what its best finding lacks."""
    last, shortage = (cause.harms or cause.verdicts)[-1], cause.blame.shortage
    if cause.basis == "likely":
        return _live(evidence, cause) or of_findings[:1]
    if cause.culprit.type != "unknown":
        return [missing.pod_of_uid("The pod's name, while it exists", uid)] if (uid := cause.facts.pod_uid) else []
    if last.cause is Cause.UNDETERMINED or not cause.blame.resource:
        return [*(_live(evidence, cause) if isinstance(last, OomVerdict) else ()), *of_findings] or [
            missing.pod_events(last.pod)
        ]
    if cause.blame.resource is not Resource.MEMORY:
        return [on_the_node(cause)]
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
        command = f"kube-inquest analyze --prometheus URL --node {quote(last.node or 'NODE')}"
        history = [] if evidence.frames.series else [Missing(f"Who grew on {the_node(last)}", command)]
        return [*found, *history, on_the_node(cause)]
    command = f"kube-inquest why {quote(f'node/{last.node}' if last.node else 'node/NODE')}"
    return [
        *found,
        Missing(f"Each pod's use on {the_node(last)}, and its history if the cluster runs Prometheus", command),
    ]
