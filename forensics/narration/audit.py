"""An audit's traps and stages in words."""

from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches

from forensics.checks import forecast, traps
from forensics.checks.traps import Flaw, MergeSwitch, Needs, Trap
from forensics.evidence.settings import HARD, HIGH, LOW, MERGE, SOFT
from forensics.evidence.settings_history import Config
from forensics.mechanisms.disk import EvictionStart
from parsers.values.quantities import duration_s
from parsers.wordings.kubelet_config import SIGNALS
from reports.document import Severity, Stage
from reports.spelling import count, listed, qualified, size

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")
NEEDS = {
    Needs.SETTINGS: "the kubelet's settings",
    Needs.AGREEMENT: "settings that agree; see the notes",
    Needs.DRIVERS: "containerd's start-up log or a kernel OOM report",
    Needs.FILE_AND_RUNNING: "a config file beside configz, flags or the kubelet's log",
    Needs.NODES_AND_PODS: "nodes and their pods",
    Needs.VERSION: "the kubelet's version or a kernel OOM report",
    Needs.HISTORY: "memory history: saved metrics or --prometheus URL",
    Needs.SPECS: "pod specs or manifests",
}

_REFUSES = "so the kubelet refuses to start."
_RESOURCES = {
    forecast.IMAGEFS: "the image filesystem",
    forecast.NODEFS: "the node filesystem",
    forecast.MEMORY: "memory",
}
_MERGE_ADVICE = {
    MergeSwitch.WOULD_HELP: f", or set {MERGE}: true in the main config file.",
    MergeSwitch.FROM_1_33: f", or from 1.33 set {MERGE}: true in the main config file.",
    MergeSwitch.IGNORED_BY_FLAG: " to --eviction-hard, which replaces the file's thresholds and is never merged.",
    MergeSwitch.IGNORED_IN_DROP_IN: f", or move {MERGE} to the main config file: in a drop-in it does nothing.",
    MergeSwitch.TOO_OLD: ".",
    MergeSwitch.NO_HELP: ".",
}
_ONE_PROCESS = {
    "cgroup v1": "The node uses cgroup v1",
    "old kubelet": "The kubelet is older than 1.28",
    "setting": "singleProcessOOMKill is on",
}
_GC_GAP_PERCENT = 5


def _flaw(key: str, value: str, flaw: Flaw) -> tuple[str, str]:
    name, _, entry = key.partition(".")
    match flaw:
        case Flaw.NOT_A_PERCENT:
            return f"{key} is {value}, which is no whole number from 0 to 100", "Write the number alone, without %."
        case Flaw.NOT_A_THRESHOLD:
            what = f"{key} is {value}, which is neither a percentage nor a positive quantity"
            return what, "Write it like 10% or 500Mi."
        case Flaw.NOT_A_QUANTITY:
            return f"{key} is {value}, which is no quantity", "Write it like 500Mi or 1G, with no B at the end."
        case Flaw.NOT_A_DURATION:
            seconds = duration_s(value)
            example = f"{seconds / 3600:g}h" if seconds else "it like 90s, 5m or 168h"
            return f"{key} is {value}, which is no duration in hours, minutes or seconds", f"Write {example}."
        case Flaw.NOT_A_DRIVER:
            return f"{key} is {value}, which is no cgroup driver", "Write systemd or cgroupfs, as the runtime has it."
        case Flaw.UNKNOWN_SIGNAL:
            near = get_close_matches(entry, SIGNALS, 1) if entry not in SIGNALS else []
            advice = f"Write {near[0]}, if that is what you mean." if near else "Remove it."
            return f"{name} names {entry}, which is no signal that this kubelet knows", advice
        case Flaw.UNKNOWN_RESOURCE:
            return f"{name} names {entry}, which cannot be reserved", "Reserve cpu, memory, ephemeral-storage or pid."
        case Flaw.NO_GRACE_PERIOD:
            return f"{key} has no grace period", f"Add evictionSoftGracePeriod.{entry}, such as 1m30s."
        case Flaw.UNQUOTED:
            return f"{key} is the unquoted {value}, where a string is required", "Put the value in quotes."
        case Flaw.QUOTED:
            return f'{key} is the string "{value}", where none is allowed', "Take the quotes off."
        case Flaw.GROUP_KILL_ON_V1:
            return f"{key} is false, which cgroup v1 does not allow", "Remove it."
        case Flaw.REMOVED_FLAG:
            return f"--{key} is given, which 1.35 removed", "Remove the flag. The runtime pins its sandbox image."


def _eviction_first(start: EvictionStart, high: int, low: int | None) -> tuple[str, str]:
    assumed = ", if images share the node's filesystem" if start.assumes_one_filesystem else ""
    lowered = int(start.used_percent)
    advice = f"{start.key} to {100 - high}%."
    if lowered <= _GC_GAP_PERCENT:
        advice = f"Lower {advice}"
    elif low is None or low >= lowered:
        advice = f"Lower {HIGH} to {lowered} with {LOW} at {lowered - _GC_GAP_PERCENT}, or {advice}"
    else:
        advice = f"Lower {HIGH} to {lowered}, or {advice}"
    return (
        f"Eviction starts above {start.used_percent:.4g}% used, before image GC at {high}%{assumed}. The node gets"
        " DiskPressure and loses every unused image at once.",
        advice,
    )


def describe_trap(trap: Trap, who: str = "") -> tuple[str, str]:
    """Return what is wrong and what to do. `who` is the workload of a trap in a pod's spec."""
    match trap:
        case traps.Refused(key, value, flaw):
            what, advice = _flaw(key, value, flaw)
            return f"{what}, {_REFUSES}", advice
        case traps.LowNotBelowHigh(low, high):
            advice = f"Set {LOW} to {max(0, high - _GC_GAP_PERCENT)}." if high else f"Raise {HIGH} above {LOW}."
            return f"{LOW} ({low}) is not below {HIGH} ({high}), {_REFUSES}", advice
        case traps.AgesOutOfOrder(minimum, maximum):
            return (
                f"imageMaximumGCAge ({maximum}) is not above imageMinimumGCAge ({minimum}), {_REFUSES}",
                f"Raise imageMaximumGCAge above {minimum}, or set it to 0s to switch it off.",
            )
        case traps.BareNumber(key, value, amount):
            meant = f"{100 - amount}% to act at {amount}% used" if amount > 50 else f"{amount}%"
            return (
                f"{key} is {value}, which means {size(amount)} free, so it will never act in time.",
                f"Write {meant}. A threshold is what must stay free.",
            )
        case traps.DriverMismatch():
            return (
                "The kubelet and the runtime use different cgroup drivers, so containers run outside their pods'"
                " cgroups and limits.",
                "Set cgroupDriver: systemd in the kubelet and SystemdCgroup = true in containerd.",
            )
        case traps.ReadsAsUsage(key, 100):
            return (
                f"{key} asks for all of the resource to stay free, so it is always met and pods are evicted.",
                "To switch the signal off, write exactly 100% or 0%.",
            )
        case traps.ReadsAsUsage(key, percent):
            return (
                f"{key} is {percent:g}%. That is what must stay free, so it acts above {100 - percent:g}% used.",
                f"To act at {percent:g}% used, write {100 - percent:g}%.",
            )
        case traps.DefaultsDropped(defaults, switch):
            return (
                f"{HARD} omits {listed([signal for signal, _ in defaults], 5)}. Setting one signal drops the defaults"
                f" of all others, so no hard threshold guards {'them' if len(defaults) > 1 else 'it'}.",
                f"Add {listed([f'{signal}: {value}' for signal, value in defaults], 5)}{_MERGE_ADVICE[switch]}",
            )
        case traps.SignalOff(key, value):
            return (
                f"{key} is {value}, which switches it off: it evicts nothing before that resource runs out.",
                "Set a small threshold, unless that is what you want.",
            )
        case traps.EvictionFirst(start, high, low):
            return _eviction_first(start, high, low)
        case traps.GcFirst(start, high):
            return (
                f"Eviction waits until {start.used_percent:.4g}% used, but image GC still deletes images from {high}%."
                " That order is safe.",
                f"To keep images longer, raise {HIGH}, to {int(start.used_percent)} at most.",
            )
        case traps.GcOff():
            return (
                f"{HIGH} is 100, so image GC never acts on a full disk. Disk pressure still deletes every unused"
                " image.",
                "Pin the images that must stay.",
            )
        case traps.NotInEffect(key, in_file, running, via):
            advice = "Restart the kubelet, and check that it reads this file."
            shown_by = via or "kubelet's log"
            return (
                f"The file sets {key} to {in_file}, but the {shown_by} shows {running}.",
                "Remove the flag, which outranks the file." if via == "flag" else advice,
            )
        case traps.Unreserved():
            return (
                "No memory is reserved for the kubelet or the system, so pods and host processes can exhaust the node"
                " together.",
                "Set kubeReserved.memory and systemReserved.memory.",
            )
        case traps.Overcommitted(limits, allocatable):
            return (
                f"Memory limits sum to {size(limits)} on {size(allocatable)} allocatable, so the node can run out with"
                " every pod inside its limit.",
                "That is safe while requests match real use.",
            )
        case traps.KillsOneProcess(why):
            return (
                f"{_ONE_PROCESS[why]}, so an OOM kill takes one process. A child can die unnoticed while its container"
                " runs on.",
                "Alert on the kernel's OOM kills, not only on OOMKilled statuses.",
            )
        case traps.NoRequest(containers):
            which = listed([container or "its container" for container in containers])
            return (
                f"{who} requests no memory for {which}, so all that"
                " it uses there counts as excess when the node picks a pod to evict.",
                "Request the memory that it normally uses.",
            )
        case traps.UnboundedEmptyDir(volume, limit):
            against = f"the {size(limit)} memory limit" if limit else "the node's memory"
            return (
                f"{who} has the memory-backed emptyDir {volume}, whose files can fill {against} and outlive an OOM"
                " kill.",
                "Give it a sizeLimit well below the memory limit.",
            )
        case traps.HeapOverLimit(container, setting, heap, limit):
            return (
                f"{who} lets the heap of {container or 'its container'} grow to {size(heap)} with {setting}, under a"
                f" memory limit of {size(limit)}. It will be OOM-killed before the heap is full.",
                "Lower the heap to three quarters of the limit, or raise the limit.",
            )
    raise AssertionError(trap)


def describe_workload(namespace: str | None, workload: str) -> str:
    kind, _, name = workload.partition("/")
    return f"{kind} {qualified(namespace, name)}"


def describe_config(config: Config) -> str:
    return f"{config.group} in {config.source}" if config.group else config.source


def _eviction(signal: str, evicts: forecast.Evicts) -> str:
    does = {
        True: "DiskPressure: new pods are refused; unused images go, then pods",
        None: "DiskPressure: new pods are refused; unused images go if they lie on it, then pods",
        False: "DiskPressure: new pods are refused, and pods are evicted",
    }[evicts.deletes_images]
    if signal == forecast.MEMORY:
        does = "MemoryPressure: pods are evicted"
    if evicts.is_soft:
        return f"{does} after {evicts.grace or 'its grace period'} ({SOFT} {signal})"
    return f"{does} ({HARD} {signal})"


def describe_step(step: forecast.PressureStage) -> Stage:
    match step.what:
        case forecast.Evicts():
            what = _eviction(step.signal, step.what)
        case EvictionStart(_, key, is_assumed):
            whose = "If images share the node filesystem, its" if is_assumed else "The node filesystem's"
            setting = (key or "").replace(".", " ", 1)
            what = f"{whose} threshold comes first: DiskPressure deletes every unused image ({setting})"
        case forecast.CollectsImages(high, low):
            target = f", down to {low}%" if low is not None else ""
            what = f"Image GC deletes the least recently used images{target} ({HIGH} {high}, rounded up)"
        case forecast.KernelKills():
            what = "The kernel's OOM killer takes the process with the highest score"
    return Stage(_RESOURCES[step.signal], step.used_percent, step.free_bytes, what)


def describe_ranked(pod: forecast.Ranked) -> str:
    uses = "usage unknown" if pod.used_bytes is None else f"uses {size(pod.used_bytes)}"
    return f"{pod.pod}: {uses}, requests {size(pod.request_bytes)}, priority {pod.priority}"


def describe_scored(pod: forecast.Scored) -> str:
    uses = "usage unknown" if pod.used_bytes is None else f"the pod uses {size(pod.used_bytes)}"
    return f"{pod.pod}: oom_score_adj {pod.oom_score_adj}, {uses}"


def audit_headline(severities: Iterable[Severity]) -> str:
    counted = Counter(severities)
    tally = [
        count(counted[severity], "note" if severity == "info" else severity)
        for severity in SEVERITIES
        if counted[severity]
    ]
    return f"The audit found {listed(tally)}." if tally else "The checks that could run found nothing."
