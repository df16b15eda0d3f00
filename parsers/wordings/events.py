"""The messages of events, pod statuses and conditions. Logs and tables quote the same ones."""

import re
from functools import lru_cache

from parsers.patterns import regex
from parsers.records.common import Kind
from parsers.records.node_logs import Controller, Reason, Use
from parsers.values.quantities import LARGEST, QUANTITY, quantity
from parsers.wordings.kernel import KILL_LINE
from parsers.wordings.wording import NAME, POD_REFERENCE, UID, Fields, Wording, sets

_USE = regex(
    rf"(Container|Pod) (\S+) was using ({QUANTITY}), (?:which exceeds its request of|request is) ({QUANTITY})(?:\."
    r"(?!\d)|,)"
)
_CONDITIONS = {
    "NodeHasDiskPressure": (Kind.PRESSURE_ON, "DiskPressure"),
    "NodeHasInsufficientMemory": (Kind.PRESSURE_ON, "MemoryPressure"),
    "NodeHasInsufficientPID": (Kind.PRESSURE_ON, "PIDPressure"),
    "NodeHasNoDiskPressure": (Kind.PRESSURE_OFF, "DiskPressure"),
    "NodeHasSufficientMemory": (Kind.PRESSURE_OFF, "MemoryPressure"),
    "NodeHasSufficientPID": (Kind.PRESSURE_OFF, "PIDPressure"),
    "NodeNotReady": (Kind.NODE_NOT_READY, None),
    "NodeReady": (Kind.NODE_READY, None),
}
_RENAMED_IN_KARPENTER_1 = {"Expiration": "Expired", "Drift": "Drifted", "Emptiness": "Empty"}
_RESIZE_REASONS = ("ResizeDeferred", "ResizeInfeasible", "Deferred", "Infeasible")  # An event's, and a condition's.
REFUSED_IMAGE = regex(r"(?:unable to delete |sha256:|referenced image )([0-9a-f]{12})")
RESOURCE = r"(?P<resource>memory|ephemeral-storage|inodes|pids|(?:node|image|container)fs(?:Inodes)?|allocatable\w+)\b"


def node_condition(fields: Fields) -> None:
    fields["kind"], fields["resource"] = _CONDITIONS.get(fields.pop("reason"), (Kind.NODE_NAMED, None))


def _low_on_resource(fields: Fields) -> None:
    for name in ("threshold", "available"):
        if text := fields.pop(f"{name}_text", None):
            fields[name] = quantity(text)
    rest = fields.pop("uses", "")
    uses = [
        Use(name if whose == "Container" else None, quantity(used) or 0, quantity(requested) or 0)
        for whose, name, used, requested in _USE.findall(rest)
    ]
    # A message cut inside a container's sentence would give too small a sum.
    fields["uses"] = tuple(uses) or None
    if len(uses) < len(re.findall(r"(?:^| )(?:Container|Pod)\b", rest)):
        fields["is_cut"] = True
    elif uses:
        summed = [use for use in uses if not use.container] or uses
        fields["usage_bytes"] = min(LARGEST, sum(use.usage_bytes for use in summed))
        fields["request_bytes"] = min(LARGEST, sum(use.request_bytes for use in summed))


def _shortfall(fields: Fields) -> None:
    refused = REFUSED_IMAGE.findall(errors := fields.pop("errors", ""))
    fields["refused_images"] = " ".join(dict.fromkeys(refused)) or None
    fields["trouble"] = "in use" if re.search("is (?:using its|being used by|in use)", errors) else "deletion errors"
    if fields.get("wanted_bytes") == LARGEST:  # DeleteUnusedImages asks for everything.
        fields.update(kind=Kind.RECLAIM_FAILED, wanted_bytes=None)


def karpenter_reason(fields: Fields) -> None:
    word = fields.pop("reason", "").title().replace(" ", "")
    fields.update(actor=Controller.KARPENTER.value, reason=_RENAMED_IN_KARPENTER_1.get(word, word) or None)


def refusing_conditions(fields: Fields) -> None:
    fields["resource"] = " ".join(re.findall(r"[A-Z]\w+", fields.get("resource", ""))) or None


NOTICES = (
    Wording(
        Kind.REJECTED,
        "The node ",
        r"The node (?:had condition|was low on resource): (?P<resource>\[[\w ,]+\])",
        "Pod was rejected: The node had condition: [DiskPressure]. ",
        {"resource": "DiskPressure"},
        finish=refusing_conditions,
    ),
    Wording(
        Kind.LOW_ON_RESOURCE,
        "The node was low on",
        rf"The node was low on (?:resource: {RESOURCE}|compute resources)\.?"
        rf"(?: Threshold quantity: (?P<threshold_text>{QUANTITY}),(?: available: (?P<available_text>{QUANTITY})\."
        r"(?![\d.]))?)?"
        r"(?P<uses>(?: (?:Container|Pod)\b(?:[\w ,-]|\.(?=\S))*\.?(?: ?(?:\.\.\.|…))?)*)",
        "The node was low on resource: memory. Threshold quantity: 100Mi, available: 81236Ki. Container a was using"
        " 1Mi, request is 0, has larger consumption of memory. Container b was using 2Mi, request is 1Mi, has larger"
        " consumption of memory. ",
        {
            "resource": "memory",
            "threshold": 104857600,
            "usage_bytes": 3145728,
            "request_bytes": 1048576,
            "available": 83185664,
            "uses": (Use("a", 1048576, 0), Use("b", 2097152, 1048576)),
        },
        finish=_low_on_resource,
    ),
    Wording(
        Kind.OVER_EMPTYDIR_LIMIT,
        "Usage of EmptyDir",
        rf'Usage of EmptyDir volume(?: "(?P<volume>{NAME})"(?: exceeds the limit "(?P<limit_quantity>{QUANTITY})")?)?',
        'Usage of EmptyDir volume "cache" exceeds the limit "1Gi". ',
        {"volume": "cache", "limit_bytes": 2**30},
    ),
    Wording(
        Kind.OVER_POD_STORAGE,
        "Pod ephemeral local storage",
        r"Pod ephemeral local storage usage exceeds"
        rf"(?: the total limit of containers (?P<limit_quantity>\d+(?:\.\d+)?[A-Za-z]{{1,2}}\b|{QUANTITY}(?=\."
        r"(?!\.))))?",
        "Pod ephemeral local storage usage exceeds the total limit of containers 2Gi. ",
        {"limit_bytes": 2**31},
    ),
    Wording(
        Kind.OVER_CONTAINER_STORAGE,
        "exceeded its local ephemeral",
        rf'Container (?P<container>{NAME}) exceeded its local ephemeral(?: storage limit "'
        rf'(?P<limit_quantity>{QUANTITY})")?',
        'Container app exceeded its local ephemeral storage limit "2Gi". ',
        {"container": "app", "limit_bytes": 2**31},
    ),
    Wording(
        Kind.KUBELET_PREEMPTED,
        "critical pod",
        r"Preempted in order to admit critical pod|preempted by Kubelet to accommodate a critical pod",
        "Preempted in order to admit critical pod",
    ),
    Wording(
        Kind.PREEMPTED,
        "Preempted by",
        rf"Preempted by (?:a pod|(?:pod(?:group)? )?(?P<actor>{NAME}(?:/{NAME})?))(?: on node (?P<node>{NAME}))?",
        "Preempted by shop/db on node n1",
        {"actor": "shop/db", "node": "n1"},
    ),
    Wording(
        Kind.PREEMPTED,
        "preempting to accommodate",
        r"preempting to accommodate a higher priority pod",
        "default-scheduler: preempting to accommodate a higher priority pod",
    ),
    Wording(
        Kind.TAINT_EVICTED,
        "Marking for deletion",
        rf"Marking for deletion(?: Pod (?P<pod_reference>{POD_REFERENCE}))?",
        "Marking for deletion Pod shop/web",
        {"namespace": "shop", "pod": "web"},
    ),
    Wording(
        Kind.TAINT_EVICTED,
        "deleting due to NoExecute",
        r"[Tt]aint manager: deleting due to NoExecute taint",
        "Taint manager: deleting due to NoExecute taint",
    ),
    Wording(
        Kind.LOOK_ALIKE,
        "Cancelling deletion",
        rf"Cancelling deletion(?: of Pod (?P<pod_reference>{POD_REFERENCE}))?",
        "Cancelling deletion of Pod shop/web",
        {"pod": "web", "namespace": "shop", "reason": "a cancelled taint eviction"},
        finish=sets(reason="a cancelled taint eviction"),
    ),
    Wording(Kind.API_EVICTED, "Eviction API: evicting", "Eviction API: evicting", "Eviction API: evicting"),
    Wording(
        Kind.API_EVICTED,
        "Evicted pod",
        r"^Evicted pod(?:: (?P<reason>Forceful Termination|[A-Za-z]+\b(?![-/])))?",
        "Evicted pod: Underutilized",
        {"actor": "karpenter", "reason": "Underutilized"},
        finish=karpenter_reason,
    ),
    Wording(
        Kind.API_EVICTED,
        "accommodate the terminationTime",
        r"Deleting the pod to accommodate the terminationTime",
        "Deleting the pod to accommodate the terminationTime 2026-12-01 10:00:30 +0000 UTC of the node.",
        {"actor": "karpenter", "reason": "TerminationGracePeriod"},
        finish=sets(actor=Controller.KARPENTER.value, reason=Reason.PAST_BUDGET.value),
    ),
    Wording(
        Kind.DISRUPTION_ANNOUNCED,
        "Disrupting Node:",
        r"Disrupting Node: (?P<reason>[A-Za-z]+)",
        "Disrupting Node: Expiration/Replace",
        {"actor": "karpenter", "reason": "Expired"},
        finish=karpenter_reason,
    ),
    Wording(
        Kind.DISRUPTION_ANNOUNCED,
        "Spot interruption warning",
        r"Spot interruption warning was triggered",
        "Spot interruption warning was triggered",
        {"actor": "karpenter", "reason": "SpotInterrupted"},
        finish=sets(actor=Controller.KARPENTER.value, reason=Reason.SPOT.value),
    ),
    Wording(
        Kind.DISRUPTION_ANNOUNCED,
        " cluster autoscaler",
        r"node removed by cluster autoscaler",
        "node removed by cluster autoscaler",
        {"actor": "cluster-autoscaler"},
        finish=sets(actor=Controller.AUTOSCALER.value),
    ),
    Wording(
        Kind.DISRUPTION_ANNOUNCED,
        "as toBeDeleted",
        r"marked the node as toBeDeleted",
        "marked the node as toBeDeleted/unschedulable",
        {"actor": "cluster-autoscaler"},
        finish=sets(actor=Controller.AUTOSCALER.value),
    ),
    Wording(
        Kind.EVICTION_REFUSED,
        "pod for ScaleDown",
        r"failed to delete pod for ScaleDown",
        "failed to delete pod for ScaleDown",
        {"actor": "cluster-autoscaler"},
        finish=sets(actor=Controller.AUTOSCALER.value),
    ),
    Wording(
        Kind.EVICTION_REFUSED,
        "disruption budget",
        r"Cannot evict pod as it would violate the pod's disruption budget",
        "Cannot evict pod as it would violate the pod's disruption budget.",
        {"reason": "DisruptionBudget"},
        finish=sets(reason=Reason.BUDGET.value),
    ),
    Wording(
        Kind.API_EVICTED,
        "for node scale down",
        r"deleting pod for node scale down",
        "deleting pod for node scale down",
        {"actor": "cluster-autoscaler"},
        finish=sets(actor=Controller.AUTOSCALER.value),
    ),
    Wording(
        Kind.API_EVICTED,
        "sigs.k8s.io/descheduler",
        rf"pod evict(?:ed|ion)(?: from (?P<node>{NAME}) node)? by sigs.k8s.io/descheduler(?!.*failed)",
        "pod eviction from n1 node by sigs.k8s.io/descheduler",
        {"node": "n1", "actor": "descheduler"},
        finish=sets(actor=Controller.DESCHEDULER.value),
    ),
    Wording(
        Kind.API_EVICTED,
        "evicted by VPA",
        r"Pod was evicted by VPA Updater",
        "Pod was evicted by VPA Updater to apply resource recommendation.",
        {"actor": "vpa-updater"},
        finish=sets(actor=Controller.VPA.value),
    ),
    Wording(
        Kind.SHUT_DOWN,
        "node shutdown",
        r"Pod was terminated in response to imminent node shutdown",
        "Pod was terminated in response to imminent node shutdown.",
    ),
    Wording(Kind.SHUT_DOWN, "Node is shutting", "Node is shutting, evicting pods", "Node is shutting, evicting pods"),
    Wording(
        Kind.REJECTED,
        "node is shutting down",
        r"Pod was rejected as the node is shutting down",
        "Pod was rejected as the node is shutting down.",
        {"resource": "NodeShutdown"},
        finish=sets(resource="NodeShutdown"),
    ),
    Wording(
        Kind.RECLAIM_STARTED,
        "Attempting to reclaim",
        rf"Attempting to reclaim {RESOURCE}",
        "Attempting to reclaim nodefsInodes",
        {"resource": "nodefsInodes"},
    ),
    Wording(
        Kind.SYSTEM_OOM,
        "System OOM encountered",
        r"System OOM encountered(?:, victim process: (?P<process>.{1,24}?), pid: (?P<pid>\d+))?",
        "System OOM encountered, victim process: java, pid: 4312",
        {"process": "java", "pid": 4312},
    ),
    Wording(
        Kind.KILL_REPORTED,
        "Killed process ",
        r"(?:(?P<first_prefix>Memory cgroup out of memory|Out of memory): )?"
        r"(?:Kill process \d+ \(.{1,24}?\) score \d+ or sacrifice child\s*)?" + KILL_LINE,
        "Memory cgroup out of memory: Killed process 7 (stress) total-vm:256776kB, anon-rss:100584kB, file-rss:268kB",
        {
            "pid": 7,
            "anon_rss_bytes": 102998016,
            "prefix": "Memory cgroup out of memory",
            "process": "stress",
            "total_vm_bytes": 262938624,
        },
        finish=lambda fields: fields.update(prefix=fields.pop("first_prefix", fields.get("prefix"))),
    ),
    Wording(
        Kind.START_OOM_KILLED,
        "OOM-killed",
        r"container init was OOM-killed(?: \(memory limit too low\?\))?|\(possibly OOM-killed\)",
        "unable to start container process: container init was OOM-killed (memory limit too low?)",
    ),
    Wording(
        Kind.GC_FELL_SHORT,
        "ailed to garbage collect",
        r"[Ff]ailed to garbage collect required amount of images(?:\. (?:Wanted|Attempted) to free "
        r"(?P<wanted_bytes>\d+) bytes"
        r"(?:, but (?:freed|only found) (?P<freed_bytes>\d+) bytes(?: eligible to free)?)?)?",
        "failed to garbage collect required amount of images. Wanted to free 900 bytes, but freed 0 bytes",
        {"wanted_bytes": 900, "freed_bytes": 0},
    ),
    Wording(  # Since 1.35.
        Kind.GC_FELL_SHORT,
        "Insufficient free disk space",
        r"Insufficient free disk space on the node's image filesystem(?: \("
        r"(?P<usage_percent>\d+)% of (?P<disk_size>[\d.]+ \w+) used\))?"
        r"(?:\. Failed to free sufficient space by deleting unused images \(freed (?P<freed_bytes>\d+) bytes\))?",
        "Insufficient free disk space on the node's image filesystem (87% of 100.0 GiB used). Failed to free"
        " sufficient space by deleting unused images (freed 0 bytes).",
        {"usage_percent": 87, "freed_bytes": 0, "size_bytes": 100 << 30},
    ),
    Wording(
        Kind.GC_FELL_SHORT,
        "errors in image deletion",
        r"wanted to free (?P<wanted_bytes>\d+)(?: bytes)?, but freed (?P<freed_bytes>\d+)"
        r"(?: bytes)? space with errors in image deletion(?=(?P<errors>.*))",
        "wanted to free 900 bytes, but freed 0 bytes space with errors in image deletion: unable to delete"
        " 9aa34ad6da34 (must be forced)",
        {"wanted_bytes": 900, "refused_images": "9aa34ad6da34", "trouble": "deletion errors", "freed_bytes": 0},
        finish=_shortfall,
    ),
    Wording(
        Kind.PROBE_RESTART,
        " probe",
        rf"[Cc]ontainer (?P<container>{NAME}) failed (?P<probe>liveness|startup) probe(?:, will be restarted)?",
        "Container app failed liveness probe, will be restarted",
        {"container": "app", "probe": "liveness"},
    ),
    Wording(  # Through 1.13.
        Kind.PROBE_RESTART,
        "failed liveness probe",
        rf"Killing container with id \w+://(?P<container>{NAME}):Container failed (?P<probe>liveness) probe",
        "Killing container with id docker://app:Container failed liveness probe.. Container will be killed",
        {"container": "app", "probe": "liveness"},
    ),
    Wording(
        Kind.PROBE_FAILED,
        " probe failed",
        r"(?P<probe>Liveness|Startup) probe failed",
        "Liveness probe failed: timeout",
        {"probe": "Liveness"},
    ),
    Wording(
        Kind.CONTAINER_STOPPING,
        "Stopping container",
        rf"Stopping container (?P<container>{NAME})",
        "Stopping container app",
        {"container": "app"},
    ),
    Wording(
        Kind.NODE_NAMED,
        "status is now",
        rf"Node (?P<node>{NAME}) status is now: (?P<reason>\w+)",
        "Node n1 status is now: NodeHasDiskPressure",
        {"kind": Kind.PRESSURE_ON, "node": "n1", "resource": "DiskPressure"},
        finish=node_condition,
    ),
    Wording(Kind.KUBELET_STARTED, "Starting kubelet", r"Starting kubelet\.", "Starting kubelet."),
    Wording(
        Kind.BOOTED,
        "has been rebooted",
        rf"Node (?P<node>{NAME}) has been rebooted",
        "Node n1 has been rebooted",
        {"node": "n1"},
    ),
    Wording(
        Kind.PULL_FAILED,
        " image ",
        r'(?:[Ff]ailed to (?:pull|get sandbox)|Back-off pulling|Container) image "(?P<image_name>[^"\s]+)"(?! already)',
        'Failed to pull image "shop/web:1": not found',
        {"image_name": "shop/web:1"},
    ),
    Wording(
        Kind.POD_SCHEDULED,
        "Successfully assigned",
        rf"Successfully assigned (?:(?P<namespace>{NAME})/)?(?P<pod>{NAME}) to (?P<node>{NAME})",
        "Successfully assigned shop/web to n1",
        {"pod": "web", "node": "n1", "namespace": "shop"},
    ),
    Wording(
        Kind.LINK,
        "Back-off restarting",
        rf"Back-off restarting failed container \S+ in pod (?P<pod_reference>{NAME}_{NAME}\((?:{UID})\))",
        f"Back-off restarting failed container app in pod web_shop({'a' * 32})",
        {"pod_uid": "a" * 32, "namespace": "shop", "pod": "web"},
    ),
)

# What a reason proves by itself, when its message is cut or new.
BY_REASON: dict[str, Fields] = {
    "Evicted": {"kind": Kind.DISRUPTED},
    "TerminationByKubelet": {"kind": Kind.DISRUPTED},
    "Preempting": {"kind": Kind.KUBELET_PREEMPTED},
    "Preempted": {"kind": Kind.PREEMPTED},
    "PreemptionByScheduler": {"kind": Kind.PREEMPTED},
    "PreemptionByKubeScheduler": {"kind": Kind.PREEMPTED},
    "DeletionByTaintManager": {"kind": Kind.TAINT_EVICTED},
    "DeletionByDeviceTaintManager": {"kind": Kind.TAINT_EVICTED, "reason": Reason.DEVICE_TAINT.value},
    "EvictedByVPA": {"kind": Kind.API_EVICTED, "actor": Controller.VPA.value},
    **{reason: {"kind": Kind.RESIZE_REFUSED} for reason in _RESIZE_REASONS},
    # A cloud's notice that it takes a spot machine back: Karpenter's, the AWS termination handler's and AKS's.
    **{
        reason: {"kind": Kind.DISRUPTION_ANNOUNCED, "reason": Reason.SPOT.value}
        for reason in ("SpotInterrupted", "SpotInterruption", "PreemptScheduled")
    },
    "EvictionByEvictionAPI": {"kind": Kind.API_EVICTED},
    "Shutdown": {"kind": Kind.SHUT_DOWN},
    "SystemOOM": {"kind": Kind.SYSTEM_OOM},
    "OOMKilling": {"kind": Kind.KILL_REPORTED},
    "FreeDiskSpaceFailed": {"kind": Kind.GC_FELL_SHORT},
    **{reason: {"kind": kind, "resource": resource} for reason, (kind, resource) in _CONDITIONS.items()},
    **{
        reason: {"kind": Kind.LOOK_ALIKE, "reason": reason}
        for reason in ("OutOfmemory", "OutOfcpu", "OutOfpods", "OutOfephemeral-storage", "DeadlineExceeded",
                       "DeletionByPodGC", "UnexpectedAdmissionError", "NodeAffinity", "NodeLost")
    },
}  # fmt: skip
# A message under one of these reasons that no wording knows is reported as drift.
WATCHED_REASONS = frozenset({"EvictionThresholdMet", "TaintManagerEviction", "DeviceTaintManagerEviction"})


def notice_wording(reason: str | None, message: str) -> tuple[Wording | None, str]:
    """Return a message's wording, and the text in which it was found."""
    text = " ".join(message[:8192].split())
    # Probe output is the application's own text, and may quote anything.
    if reason == "Unhealthy":
        text = text.partition(":")[0] if not text.startswith("(") else text[:60]
    for wording in NOTICES:
        if wording.needle in text and wording.regex.search(text):
            return wording, text
    return None, text


def _with_reason(fields: Fields, reason: str | None) -> Fields:
    """Add what an event's reason says and its message does not."""
    if fields["kind"] is Kind.TAINT_EVICTED and "DeviceTaint" in (reason or ""):
        return fields | {"reason": Reason.DEVICE_TAINT.value}
    if fields.get("actor") == Controller.DESCHEDULER and reason not in (None, "NotSet", "Descheduled"):
        return fields | {"reason": reason}  # Its strategy.
    return fields


@lru_cache(maxsize=4096)
def read_notice(reason: str | None, message: str) -> tuple[Fields, str] | None:
    """Return what a reason and its message prove, and the words that prove it. Do not change the result."""
    wording, text = notice_wording(reason, message)
    # A refused resize quotes the admission handler's message, though the pod runs on.
    if wording and reason not in _RESIZE_REASONS and (reading := wording.read(text)):
        return _with_reason(reading[0], reason), reading[1]
    if reason in BY_REASON:
        return BY_REASON[reason], reason
    return None
