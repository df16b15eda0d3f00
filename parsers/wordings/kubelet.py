"""The kubelet's wordings. One pattern covers printf-style lines (through 1.20) and structured ones."""

from parsers.records.common import Channel, Kind, PodName
from parsers.wordings.events import RESOURCE, node_condition, read_notice, refusing_conditions
from parsers.wordings.wording import ID, NAME, POD_REFERENCE, UID, Fields, Wording, sets, spoken_by, unescape

_MANAGER = r"(?:[Ee]viction manager: )?"
_OLD_POD = rf"(?P<pod_reference>{NAME}_{NAME}\([\w.*-]*\))"
_OLD_PODS = rf"(?P<pod_list>(?:{NAME}_{NAME}\([\w.*-]*\)(?:, ?)?)+)"
_UID = "dd007523-0afb-4c32-ad06-ea0fb515e0e9"
_ID = "ab" * 32
_SAID = r'(?P<notice>(?:[^"\\]|\\.)*)'
_KUBELET_EVENTS = frozenset({"Evicted", "Killing", "Unhealthy", "Preempting", "Failed", "BackOff"})


def _notice(fields: Fields) -> None:
    """Let the quoted event or error decide the kind."""
    found = read_notice(fields.pop("reason", None), unescape(fields.pop("notice", "")))
    fields.update(found[0] if found else {})


def _gc_failure(fields: Fields) -> None:
    if fields.pop("again", None):
        fields["count"] = 2
    _notice(fields)


def _style(fields: Fields) -> None:
    fields["style"] = "printf" if "style" in fields else None


def _admission(fields: Fields) -> None:
    """An in-place resize passes the same handlers as a new pod. From 1.36 the line says which it was."""
    if "resize" in (fields.pop("operation", "").lower(), fields.pop("last_operation", "").lower()):
        for name in ("reason", "notice"):
            fields.pop(name, None)
        fields["kind"] = Kind.RESIZE_REFUSED
    else:
        _notice(fields)


def _event(fields: Fields) -> None:
    reference, name = fields.pop("object_kind", None), fields.pop("name", "")
    # The scheduler and the controllers log events too, from a host that is not the pod's node.
    fields["channel"] = Channel.KUBELET if fields.get("reason") in _KUBELET_EVENTS else Channel.CONTROLLER
    if reference == "Node":
        fields.update(node=name, namespace=None, pod_uid=None)
    elif reference == "Pod":
        namespace, _, fields["pod"] = name.rpartition("/")
        fields["namespace"] = namespace or fields.get("namespace")
    else:
        fields.pop("pod_uid", None)
    _notice(fields)


def _condition_recorded(fields: Fields) -> None:
    fields["reason"] = fields.pop("old_reason", fields.get("reason"))
    node_condition(fields)


WORDINGS = spoken_by(
    Channel.KUBELET,
    # Events come first, since their messages hold other wordings' needles.
    Wording(
        Kind.ROUTINE,
        "Event(v1.ObjectReference",
        r'Event\(v1.ObjectReference\{Kind:"(?P<object_kind>\w+)", Namespace:"(?P<namespace>[^"]*)", Name:"'
        r'(?P<name>[^"]*)",'
        r' UID:"(?P<pod_uid>[^"]*)".{0,300}?\}\): type: \'\w+\' reason: \'(?P<reason>\w+)\' (?P<notice>.*)',
        f'Event(v1.ObjectReference{{Kind:"Pod", Namespace:"shop", Name:"web", UID:"{_UID}", FieldPath:""}}):'
        " type: 'Warning' reason: 'Evicted' The node was low on resource: nodefsInodes.",
        {
            "kind": Kind.LOW_ON_RESOURCE,
            "pod": "web",
            "pod_uid": _UID,
            "resource": "nodefsInodes",
            "namespace": "shop",
            "channel": Channel.KUBELET,
        },
        finish=_event,
    ),
    Wording(
        Kind.ROUTINE,
        "Event occurred",
        r'"Event occurred"(?: logger="[^"]*")? object="(?P<name>[^"]*)"(?: fieldPath="(?:spec.\w+\{'
        r'(?P<container>[^}]+)\})?")?'
        rf' kind="(?P<object_kind>\w+)".{{0,80}}? reason="(?P<reason>\w+)" message="{_SAID}',
        '"Event occurred" object="shop/web" fieldPath="" kind="Pod" apiVersion="v1" type="Normal"'
        ' reason="TaintManagerEviction" message="Marking for deletion Pod shop/web"',
        {"kind": Kind.TAINT_EVICTED, "namespace": "shop", "channel": Channel.CONTROLLER, "pod": "web"},
        finish=_event,
    ),
    Wording(
        Kind.GC_TRIGGERED,
        "Disk usage on ",
        r'Disk usage on (?:image filesystem|"[^"]*" \([^)]*\)) is (?:over the high threshold|at (?P<usage_percent>\d+)%'
        r"(?: which is over the high threshold \((?P<high_percent>\d+)%\)(?:\. Trying to free "
        r"(?P<wanted_bytes>\d+) bytes"
        r"(?: down to the low threshold \((?P<low_percent>\d+)%\))?)?)?)",
        '"Disk usage on image filesystem is over the high threshold, trying to free bytes down to the low threshold"'
        " usage=86 highThreshold=85 amountToFree=36037427 lowThreshold=80",
        {"usage_percent": 86, "high_percent": 85, "wanted_bytes": 36037427, "low_percent": 80},
        keyed=True,
    ),
    Wording(  # Threshold, age and eviction reclaim all log this, before they try.
        Kind.IMAGE_REMOVAL_STARTED,
        "Removing image ",
        r'Removing image (?:to free bytes|(?P<style>")(?P<image>[^"\s]+)" to free(?: (?P<size_bytes>\d+) bytes)?)',
        '[imageGCManager]: Removing image "sha256:9f2c" to free 4096 bytes',
        {"image": "sha256:9f2c", "size_bytes": 4096, "style": "printf"},
        keyed=True,
        finish=_style,
    ),
    Wording(
        Kind.IMAGE_REMOVAL_FAILED,
        "from image service failed",
        r'RemoveImage (?:"(?P<old_image>[^"]+)" )?from image service failed(?:.{0,2000} image="(?P<image>[^"]+)")?',
        '"RemoveImage from image service failed" err="rpc error: in use" image="sha256:9f2c"',
        {"image": "sha256:9f2c"},
        finish=lambda fields: fields.update(image=fields.pop("old_image", fields.get("image"))),
    ),
    Wording(
        Kind.IMAGE_RECLAIM_STARTED,
        "ttempting to delete unused",
        r"[Aa]ttempting to delete unused (?P<unused>images|containers)",
        '"Attempting to delete unused images"',
        {"unused": "images"},
    ),
    Wording(
        Kind.ROUTINE,
        "Image garbage collection failed",
        r"Image garbage collection failed(?:(?P<again> multiple times in a row)"
        r"| once\. Stats initialization may not have completed yet)?"
        rf'(?:: |" err="){_SAID}',
        '"Image garbage collection failed multiple times in a row" err="Failed to garbage collect required amount of'
        ' images. Attempted to free 900 bytes, but only found 0 bytes eligible to free."',
        {"kind": Kind.GC_FELL_SHORT, "wanted_bytes": 900, "freed_bytes": 0, "count": 2},
        finish=_gc_failure,
    ),
    Wording(
        Kind.GC_SUCCEEDED,
        "Image garbage collection succeeded",
        "Image garbage collection succeeded",
        '"Image garbage collection succeeded"',
    ),
    Wording(
        Kind.RECLAIM_STARTED,
        "attempting to reclaim",
        rf'{_MANAGER}attempting to reclaim(?: {RESOURCE}|(?="))',
        '"Eviction manager: attempting to reclaim" resourceName="memory"',
        {"resource": "memory"},
        keyed=True,
    ),
    Wording(
        Kind.RECLAIM_SUFFICED,
        "able to reduce ",
        rf"{_MANAGER}able to reduce (?:resource|{RESOURCE}) pressure without evicting pods",
        "eviction manager: able to reduce inodes pressure without evicting pods.",
        {"resource": "inodes"},
        keyed=True,
    ),
    Wording(
        Kind.RECLAIM_FAILED,
        "when attempting to reduce",
        rf"{_MANAGER}unexpected error when attempting to reduce (?:resource|{RESOURCE}) pressure(?:: "
        rf'|".{{0,60}}? err="){_SAID}',
        "eviction manager: unexpected error when attempting to reduce nodefs pressure: wanted to free"
        " 9223372036854775807 bytes, but freed 0 bytes space with errors in image deletion: busy",
        {"resource": "nodefs", "freed_bytes": 0, "trouble": "deletion errors"},
        finish=_notice,
    ),
    Wording(
        Kind.MUST_EVICT,
        "must evict pod(s)",
        rf"{_MANAGER}must evict pod\(s\) to reclaim(?: {RESOURCE})?",
        "eviction manager: must evict pod(s) to reclaim ephemeral-storage",
        {"resource": "ephemeral-storage"},
        keyed=True,
    ),
    Wording(
        Kind.PODS_RANKED,
        "pods ranked for eviction",
        rf"{_MANAGER}pods ranked for eviction(?:: {_OLD_PODS})?",
        '"Eviction manager: pods ranked for eviction" pods="[shop/web shop/db]"',
        {"pods": (PodName("shop", "web"), PodName("shop", "db"))},
        keyed=True,
    ),
    Wording(
        Kind.POD_EXEMPT,
        "cannot evict a critical",
        rf"{_MANAGER}cannot evict a critical (?:static )?pod(?: {_OLD_POD})?",
        f"eviction manager: cannot evict a critical static pod etcd_kube-system({'a' * 32})",
        {"pod": "etcd", "namespace": "kube-system", "pod_uid": "a" * 32},
        keyed=True,
    ),
    Wording(  # A timeout here does not stop the termination.
        Kind.POD_EVICTED,
        "viction manager: pod ",
        rf"[Ee]viction manager: pod (?:{_OLD_POD} )?(?:(?:is )?evicted successfully|(?P<reason>failed to evict))",
        '"Eviction manager: pod is evicted successfully" pod="shop/web"',
        {"namespace": "shop", "pod": "web"},
        keyed=True,
    ),
    Wording(  # The same, where someone has trimmed the line.
        Kind.POD_EVICTED,
        "pod is evicted successfully",
        r'pod is evicted successfully(?=")',
        '"pod is evicted successfully" pod="shop/web"',
        {"namespace": "shop", "pod": "web"},
        keyed=True,
    ),
    Wording(
        Kind.PODS_AWAITED,
        "evicted, waiting for pod",
        rf"{_MANAGER}pods (?:{_OLD_PODS} )?evicted, waiting for pod to be cleaned up",
        '"Eviction manager: pods evicted, waiting for pod to be cleaned up" pods=["ci/a","ci/b"]',
        {"pods": (PodName("ci", "a"), PodName("ci", "b"))},
        keyed=True,
    ),
    Wording(
        Kind.PODS_CLEANED,
        " cleaned up",
        rf"[Ee]viction manager: (?:timed out waiting for )?pods (?:{_OLD_PODS} )?(?:successfully|to be) cleaned up",
        '"Eviction manager: pods successfully cleaned up" pods=[ci/a ci/b]',
        {"pods": (PodName("ci", "a"), PodName("ci", "b"))},
        keyed=True,
    ),
    Wording(
        Kind.NOBODY_EVICTED,
        "unable to evict any pods",
        rf"{_MANAGER}unable to evict any pods from the node",
        '"Eviction manager: unable to evict any pods from the node"',
    ),
    Wording(
        Kind.NOBODY_EVICTED,
        "no pods are active to evict",
        rf"{_MANAGER}eviction thresholds have been met, but no pods are active to evict",
        "eviction manager: eviction thresholds have been met, but no pods are active to evict",
    ),
    Wording(
        Kind.THRESHOLD_IN_GRACE,
        "criteria not yet met",
        rf'{_MANAGER}eviction criteria not yet met(?: for |" threshold=")threshold\(signal=(?P<resource>[\w.]+),',
        "eviction manager: eviction criteria not yet met for threshold(signal=nodefs.available, operator=LessThan)",
        {"resource": "nodefs.available"},
    ),
    Wording(  # Verbosity 3.
        Kind.DISRUPTED,
        "Evicting pod",
        rf'"Evicting pod" pod="(?P<pod_reference>{POD_REFERENCE})" podUID="?(?P<pod_uid>{UID})"? message="{_SAID}',
        f'"Evicting pod" pod="shop/web" podUID="{_UID}" message="The node was low on resource: memory. "',
        {"kind": Kind.LOW_ON_RESOURCE, "pod_uid": _UID, "namespace": "shop", "pod": "web", "resource": "memory"},
        finish=_notice,
    ),
    Wording(
        Kind.REJECTED,
        "Failed to admit pod",
        rf'Failed to admit pod (?:to node" pod=")?(?P<pod_reference>{POD_REFERENCE})'
        r'(?: - node has conditions: |" nodeCondition=)(?P<resource>\[?[^\]]{0,80}\]?)',
        '"Failed to admit pod to node" pod="shop/web" nodeCondition=["DiskPressure"]',
        {"pod": "web", "resource": "DiskPressure", "namespace": "shop"},
        finish=refusing_conditions,
    ),
    Wording(  # Since 1.31, for every kind of refusal.
        Kind.LINK,
        "Pod admission denied",
        rf'"Pod admission denied"(?: logger="[^"]*")? podUID="?(?P<pod_uid>{UID})"?'
        rf' pod="(?P<pod_reference>{POD_REFERENCE})"(?: operation="(?P<operation>\w+)")?'
        rf' reason="(?P<reason>[\w-]+)"(?: message="{_SAID}(?:" operation="(?P<last_operation>\w+))?)?',
        f'"Pod admission denied" podUID="{_UID}" pod="ci/a" reason="Evicted" message="The node had condition:'
        ' [PIDPressure]. "',
        {"kind": Kind.REJECTED, "resource": "PIDPressure", "pod_uid": _UID, "namespace": "ci", "pod": "a"},
        finish=_admission,
    ),
    Wording(
        Kind.KUBELET_PREEMPTED,
        "preemption: pod ",
        rf"preemption: pod {_OLD_POD} evicted successfully",
        f"preemption: pod web_shop({_UID}) evicted successfully",
        {"pod_uid": _UID, "namespace": "shop", "pod": "web"},
    ),
    Wording(
        Kind.KUBELET_PREEMPTED,
        "Pod evicted successfully",
        r"Pod evicted successfully(?=\")",
        '"Pod evicted successfully" pod="shop/web"',
        {"pod": "web", "namespace": "shop"},
        keyed=True,
    ),
    Wording(
        Kind.SHUT_DOWN,
        "Shutdown manager killing pod",
        rf'Shutdown manager killing pod (?:"{_OLD_POD}" )?with gracePeriod',
        '"Shutdown manager killing pod with gracePeriod" pod="shop/web" gracePeriod=20',
        {"pod": "web", "grace_s": 20, "namespace": "shop"},
        keyed=True,
    ),
    Wording(
        Kind.SYSTEM_OOM,
        "Got sys oom event",
        r'Got sys oom event(?: from cadvisor)?(?:(?:(?P<style>:)|" event=) ?"?&?\{(?:"?Pid"?:)?(?P<pid>\d+)[ ,]'
        r'(?:"?ProcessName"?:"?)?'
        r'(?P<process>.{1,24}?)(?:"| TimeOfDeath| \d{4}-\d\d-))?',
        "Got sys oom event: &{445 java 2027-01-02 14:00:32.718393995 +0900 KST m=+40.761116881 / / }",
        {"pid": 445, "process": "java", "style": "printf"},
        finish=_style,
    ),
    Wording(
        Kind.LINK,
        "SyncLoop (PLEG): ",
        rf'SyncLoop \(PLEG\): (?:event for pod" pod=)?"(?P<pod_reference>{POD_REFERENCE})",? event[=:] ?"?'
        rf'[&\w.]*\{{"?ID"?:"?(?P<pod_uid>{UID})"?,? ?"?Type"?:"?Container\w+"?,? ?"?Data"?:"?(?P<container_id>{ID})',
        f'"SyncLoop (PLEG): event for pod" pod="shop/web" event=&{{ID:{_UID} Type:ContainerDied Data:{_ID}}}',
        {"pod": "web", "pod_uid": _UID, "container_id": _ID, "namespace": "shop"},
        repeats=True,
    ),
    Wording(
        Kind.CONTAINER_ENDED,
        "(PLEG): container finished",
        r"Generic \(PLEG\): container finished",
        f'"Generic (PLEG): container finished" podID="{_UID}" containerID="{_ID}" exitCode=137',
        {"pod_uid": _UID, "container_id": _ID, "exit_code": 137},
        keyed=True,
        repeats=True,
    ),
    Wording(
        Kind.CONTAINER_STOPPING,
        "Killing container ",
        r'Killing container (?:with a grace period|"(?P<container_id>[\w:/-]+)" with (?:a )?'
        r"(?P<grace_s>\d+) second grace period)",
        f'Killing container "containerd://{_ID}" with a 30 second grace period',
        {"container_id": _ID, "grace_s": 30},
        keyed=True,
        repeats=True,
    ),
    Wording(
        Kind.PROBE_RESTART,
        " probe, will be restarted",
        r'Container "?(?P<container>[\w.-]+)"? \(.{0,120}?\) of pod (?P<pod_reference>\S+): '
        r"Container \S+ failed (?P<probe>liveness|startup) probe, will be restarted",
        f'Container "app" ({{"docker" "{_ID}"}}) of pod web_shop({_UID}): Container app failed liveness probe, will'
        " be restarted",
        {"container": "app", "pod": "web", "namespace": "shop", "pod_uid": _UID, "probe": "liveness"},
    ),
    Wording(
        Kind.PROBE_RESTART,
        "Message for Container of pod",
        rf'"Message for Container of pod" containerName="(?P<container>{NAME})" containerStatusID=\S*[ ,]"?ID"?:"?'
        rf"(?P<container_id>{ID})\S*"
        rf' pod="(?P<pod_reference>{POD_REFERENCE})" containerMessage="Container \S+ failed (?P<probe>liveness'
        r"|startup) probe",
        f'"Message for Container of pod" containerName="app" containerStatusID={{"Type":"containerd","ID":"{_ID}"}}'
        ' pod="shop/web" containerMessage="Container app failed liveness probe',
        {"container_id": _ID, "probe": "liveness", "container": "app", "namespace": "shop", "pod": "web"},
    ),
    Wording(
        Kind.PROBE_FAILED,
        "Probe failed",
        r'"Probe failed" probeType="(?P<probe>Liveness|Startup)"',
        f'"Probe failed" probeType="Liveness" pod="shop/web" podUID="{_UID}" containerName="app"',
        {"container": "app", "probe": "Liveness", "namespace": "shop", "pod": "web", "pod_uid": _UID},
        keyed=True,
        repeats=True,
    ),
    Wording(
        Kind.PROBE_FAILED,
        "Liveness probe for ",
        rf'(?P<probe>Liveness) probe for "{_OLD_POD}:(?P<container>{NAME})" failed',
        f'Liveness probe for "web_shop({_UID}):app" failed (failure): timeout',
        {"container": "app", "probe": "Liveness", "namespace": "shop", "pod": "web", "pod_uid": _UID},
        repeats=True,
    ),
    Wording(
        Kind.POD_DELETED,
        "SyncLoop DELETE",
        r'SyncLoop DELETE(?=")',
        '"SyncLoop DELETE" source="api" pods=["shop/web"]',
        {"pods": (PodName("shop", "web"),)},
        keyed=True,
        repeats=True,
    ),
    Wording(
        Kind.POD_DELETED,
        "SyncLoop (DELETE",
        rf'SyncLoop \(DELETE, "\w+"\): "{_OLD_PODS}',
        f'SyncLoop (DELETE, "api"): "web_shop({_UID})"',
        {"pods": (PodName("shop", "web", _UID),)},
        repeats=True,
    ),
    Wording(
        Kind.LINK,
        "Topology Admit Handler",
        r'Topology Admit Handler(?=" podUID)',
        f'"Topology Admit Handler" podUID="{_UID}" podNamespace="shop" podName="web"',
        {"pod": "web", "namespace": "shop", "pod_uid": _UID},
        keyed=True,
        repeats=True,
    ),
    Wording(  # The one line that joins a name to a UID at the default verbosity.
        Kind.LINK,
        "VerifyControllerAttachedVolume started",
        rf'pod \\?"(?P<pod>{NAME})\\?" \(UID: \\?"(?P<pod_uid>{UID})',
        f'VerifyControllerAttachedVolume started for volume \\"a\\" pod \\"web\\" (UID: \\"{_UID}\\") " pod="shop/web"',
        {"pod": "web", "namespace": "shop", "pod_uid": _UID},
        keyed=True,
        repeats=True,
    ),
    Wording(
        Kind.START_OOM_KILLED,
        "OOM-killed",
        r"container init was OOM-killed|\(possibly OOM-killed\)",
        f'err="container init was OOM-killed (memory limit too low?)" pod="shop/web" podUID="{_UID}"',
        {"pod": "web", "pod_uid": _UID, "namespace": "shop"},
        keyed=True,
    ),
    Wording(
        Kind.PULL_FAILED,
        "ErrImagePull",
        r'(?:failed to pull|Failed to pull|failed to get sandbox)(?: and unpack)? image \\*"(?P<image_name>[^"\\\s]+)',
        r'"Error syncing pod" err="ErrImagePull: \"failed to pull and unpack image \\\"shop/web:1\\\": not found"',
        {"image_name": "shop/web:1"},
        repeats=True,
    ),
    Wording(
        Kind.LINK,
        "Error syncing pod",
        rf'Error syncing pod \S+ \("{_OLD_POD}"\)',
        f'Error syncing pod {_UID} ("web_shop({_UID})"), skipping: failed',
        {"pod": "web", "pod_uid": _UID, "namespace": "shop"},
        repeats=True,
    ),
    Wording(
        Kind.LINK,
        "Error syncing pod",
        rf'(?<= )pod="(?P<pod_reference>{NAME}/{NAME})" podUID="?(?P<pod_uid>{UID})',
        f'"Error syncing pod, skipping" err="failed" pod="shop/web" podUID="{_UID}"',
        {"pod": "web", "pod_uid": _UID, "namespace": "shop"},
        repeats=True,
    ),
    Wording(
        Kind.VERSION,
        "Kubelet version",
        r'Kubelet version(?=")',
        '"Kubelet version" kubeletVersion="v1.29.4"',
        {"version": "v1.29.4"},
        per_process=True,
        keyed=True,
    ),
    Wording(
        Kind.VERSION,
        "] Version: v1.",
        r"Version: (?P<version>v1\.\S+)",
        "] Version: v1.20.3",
        {"version": "v1.20.3"},
        per_process=True,
    ),
    Wording(Kind.KUBELET_STARTED, "Started kubelet", r'Started kubelet(?="|$)', '"Started kubelet"', per_process=True),
    Wording(
        Kind.NODE_NAMED,
        "Successfully registered node",
        rf"Successfully registered node(?: (?P<node>{NAME}))?",
        '"Successfully registered node" node="n1"',
        {"node": "n1"},
        keyed=True,
        per_process=True,
    ),
    *(
        Wording(
            Kind.NODE_NAMED,
            state,
            rf'Recording (?:(?P<old_reason>\w+) )?event message for node(?: |" node=")(?P<node>{NAME})'
            r'(?:" event="(?P<reason>\w+))?',
            f"Recording {state}{rest} event message for node n1",
            {"node": "n1", "kind": kind} | ({"resource": condition} if condition else {}),
            per_process=state in ("NodeHasSufficient", "NodeHasNoDiskPressure"),
            finish=_condition_recorded,
        )
        for state, rest, kind, condition in (
            ("NodeHasInsufficient", "Memory", Kind.PRESSURE_ON, "MemoryPressure"),
            ("NodeHasDiskPressure", "", Kind.PRESSURE_ON, "DiskPressure"),
            ("NodeNotReady", "", Kind.NODE_NOT_READY, None),
            ("NodeHasSufficient", "PID", Kind.PRESSURE_OFF, "PIDPressure"),
            ("NodeHasNoDiskPressure", "", Kind.PRESSURE_OFF, "DiskPressure"),
        )
    ),
    Wording(
        Kind.SETTING,
        "based on Node Config",
        r"based on Node Config(?P<value>.*)",
        "Creating Container Manager object based on Node Config: {CgroupDriver:systemd}",
        {"value": ": {CgroupDriver:systemd}", "key": "nodeConfig"},
        per_process=True,
        finish=sets(key="nodeConfig"),
    ),
    Wording(  # Since 1.31.
        Kind.SETTING,
        "received from the CRI runtime",
        r'received from the CRI runtime" cgroupDriver="(?P<value>\w+)"',
        '"Using cgroup driver setting received from the CRI runtime" cgroupDriver="systemd"',
        {"value": "systemd", "key": "cgroupDriver"},
        per_process=True,
        finish=sets(key="cgroupDriver"),
    ),
    *(
        Wording(
            Kind.SETTING,
            f"FLAG: --{start}",
            r'FLAG: --(?P<key>[\w-]+)="(?P<value>[^"]*)"',
            f'FLAG: --{start}x="85"',
            {"key": f"{start}x", "value": "85"},
            per_process=True,
        )
        for start in ("eviction-", "image-gc-")
    ),
    Wording(  # Known and harmless, so that they do not count as drift.
        Kind.ROUTINE,
        "viction manager:",
        r'(?i:eviction manager:?"? (?:log=|failed to (?:get|check|construct|synchronize|update)|starting|no resources|'
        r"observations|threshold|node conditions|synchronize|reclaim|"
        r"no observation|created memoryThreshold|setting notif|attempting to integrate|no eviction signal))",
        '"Eviction manager: starting control loop"',
    ),
    Wording(
        Kind.ROUTINE, "FileSystem detection", "FileSystem detection", '"FileSystem detection" DedicatedImageFs=false'
    ),
    Wording(
        Kind.ROUTINE,
        "image_gc_manager.go",
        r"(?i:image ID|Pod uses|Container uses|Adding image|Image (?:is|not|in) |Evaluating|Failed to (?:update"
        r"|monitor)|"
        r"Setting image|Removing image from cache|Pod \S+ container|Availability|available \d+ is larger)",
        'image_gc_manager.go:1] "Failed to update image list"',
    ),
)

# A line with one of these that no wording reads is counted in `notes`.
WATCHED = ("eviction_manager.go", "image_gc_manager.go", "viction manager:", "oom_watcher")
