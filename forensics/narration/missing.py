"""The commands that collect missing evidence."""

from string.templatelib import Template

from forensics.evidence.moments import Moment, iso
from forensics.evidence.pods import PodRecord
from forensics.evidence.systems import Distribution, Runtime
from forensics.narration.shell import shell
from forensics.verdicts.verdict import ZONES_AHEAD_US, Verdict
from parsers.values.stamps import SECOND_US
from reports.parts import Missing

_MARGIN_US = 600 * SECOND_US
_BOTH_LOGS = "The unfiltered kubelet and runtime logs"
_RKE2 = "/var/lib/rancher/rke2/agent"
_K3S_RUNTIME_LOG = "/var/lib/rancher/k3s/agent/containerd/containerd.log"
_COUNTERS = "grep -rE --include=memory.events.local --include=memory.failcnt '^(oom )?[1-9]' /sys/fs/cgroup"


def _window(start: Moment | None, end: Moment | None) -> str:
    if not (start and end and start.has_year and end.has_year):
        return ""
    margin = _MARGIN_US if start.is_utc else _MARGIN_US + ZONES_AHEAD_US
    times = (iso(at)[:16].replace("T", " ") for at in (start.at - margin, end.at + margin))
    return " --since '{} UTC' --until '{} UTC'".format(*times)


def _on_the_node(what: str, command: str, verdict: Verdict, in_a_terminal: str = "") -> list[Missing]:
    """Ask for a command's output, by SSH and without."""
    target = f"node/{verdict.node or 'NODE'}"
    debug = shell(t"kubectl debug {target} -it --image=busybox -- chroot /host")
    return [
        Missing(f"{what}, from {verdict.node or 'the node'}", command, "node"),
        Missing("The same without SSH; this creates a pod", f"{debug} {command}{in_a_terminal}", "node"),
    ]


def _journal(what: str, selector: str, verdict: Verdict) -> list[Missing]:
    command = f"journalctl {selector}{_window(verdict.start or verdict.end, verdict.end)}"
    return _on_the_node(what, command, verdict, " --no-pager")


def _talosctl(what: str, arguments: Template, verdict: Verdict) -> Missing:
    """Return a talosctl command. Talos has neither a shell nor a journal."""
    node = verdict.node
    return Missing(f"{what}, from {node or 'the node'}", shell(t"talosctl -n {node or 'NODE'} {arguments}"), "node")


def kernel_log(verdict: Verdict) -> list[Missing]:
    """Return the commands that fetch the kernel's log. `journalctl -k` would read the current boot only."""
    what = "The kernel's OOM report"
    if verdict.system.distribution is Distribution.TALOS:
        return [_talosctl(what, t"dmesg", verdict)]
    return _journal(what, "_TRANSPORT=kernel", verdict)


def kubelet_log(verdict: Verdict) -> list[Missing]:
    kubelets, runtimes = "The unfiltered kubelet log", "The runtime's log"
    match verdict.system.distribution:
        case Distribution.TALOS:
            return [_talosctl(kubelets, t"logs kubelet", verdict), _talosctl(runtimes, t"logs cri", verdict)]
        case Distribution.RKE2:
            files = f"{_RKE2}/logs/kubelet.log {_RKE2}/containerd/containerd.log"
            return _on_the_node(_BOTH_LOGS, f"cat {files}", verdict)
        case Distribution.K3S:
            return [
                *_journal(kubelets, "-u k3s -u k3s-agent", verdict),
                Missing(runtimes, f"cat {_K3S_RUNTIME_LOG}", "node"),
            ]
        case Distribution.K0S:
            return _journal(_BOTH_LOGS, "-u k0sworker -u k0scontroller", verdict)
        case Distribution.OPENSHIFT:
            return _journal(_BOTH_LOGS, "-u kubelet -u crio", verdict)
    return _journal(_BOTH_LOGS, f"-u kubelet -u {(verdict.system.runtime or Runtime.CONTAINERD).value}", verdict)


def cgroup_counters(verdict: Verdict) -> list[Missing]:
    what = f"Which cgroups hit their limits, on {verdict.node or 'the node'} while they last"
    if verdict.system.distribution is Distribution.TALOS:
        return [Missing(what, shell(t"talosctl -n {verdict.node or 'NODE'} cgroups --preset memory"), "node")]
    return [Missing(what, _COUNTERS, "node")]


def _scope(pod: PodRecord | None) -> Template:
    return t"-n {pod.namespace}" if pod and pod.namespace else t"-A"


def pod_status(pod: PodRecord | None) -> Missing:
    if pod and pod.name and pod.namespace:
        return Missing("The pod's status", shell(t"kubectl get {_scope(pod)} pod/{pod.name} -o json"), "pod")
    selector = t" --field-selector metadata.name={pod.name}" if pod and pod.name else t""
    return Missing("The pod's status", shell(t"kubectl get pods {_scope(pod)}{selector} -o json"), "pod")


def pod_events(pod: PodRecord | None) -> Missing:
    if pod and pod.name:
        selector = f"involvedObject.name={pod.name}"
    else:
        selector = f"involvedObject.uid={pod.uid}" if pod and pod.uid else "involvedObject.kind=Pod"
    return Missing(
        "Its events, which last an hour",
        shell(t"kubectl get events {_scope(pod)} --field-selector {selector} -o json"),
        "pod",
    )


def pod_of_uid(what: str, uid: str) -> Missing:
    """Return the command that finds a pod by its UID.

    A UID without dashes is a static pod's, which its mirror holds in an annotation.
    """
    where = ".metadata.uid" if "-" in uid else r".metadata.annotations.kubernetes\.io/config\.hash"
    columns = f"custom-columns=NAMESPACE:.metadata.namespace,NAME:.metadata.name,UID:{where}"
    return Missing(what, shell(t"kubectl get pods -A -o {columns} | grep -F -e {uid}"), "pod")


def still_there(wanted: list[Missing], verdict: Verdict) -> list[Missing]:
    """Leave out what would need a node or a pod that is gone."""
    is_gone = {"node": verdict.system.is_gone, "pod": verdict.system.is_gone or (verdict.pod and verdict.pod.is_gone)}
    if (left := [gap for gap in wanted if not (gap.needs and is_gone[gap.needs])]) or not wanted:
        return left
    what = f"What the next one leaves behind, since this {'node' if verdict.system.is_gone else 'pod'} is gone"
    return [Missing(what, shell(t"kube-inquest record {_scope(verdict.pod)} --output-dir records"))]
