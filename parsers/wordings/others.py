"""The wordings of userspace OOM killers, controllers and the journal itself."""

from parsers.records.common import Channel, Kind
from parsers.records.node_logs import Controller, Reason
from parsers.values import stamps
from parsers.wordings.events import karpenter_reason
from parsers.wordings.kernel import ELISION
from parsers.wordings.wording import NAME, POD_REFERENCE, Fields, Wording, sets, spoken_by

_ID = "ab" * 32


def _journal_start(fields: Fields) -> None:
    fields["stamp"] = stamps.stamp(fields.pop("value"))


KILLERS = spoken_by(
    Channel.DAEMON,
    Wording(
        Kind.USERSPACE_KILL,
        " due to memory ",
        r"(?:Killed|Marked) (?P<task_cgroup>/\S+) (?:for killing )?due to memory (?P<reason>pressure|used)",
        "Killed /kubepods.slice due to memory pressure for /kubepods.slice being 60.00% > 50.00% for > 20s",
        {"task_cgroup": "/kubepods.slice", "killer": "systemd-oomd", "reason": "pressure"},
        finish=sets(killer="systemd-oomd"),
    ),
    Wording(
        Kind.USERSPACE_KILL,
        "systemd-oomd killed",
        r"(?P<task_cgroup>[\w@.\\:-]{1,300}): systemd-oomd killed (?:\d+|some) process",
        "app.scope: systemd-oomd killed 3 process(es) in this unit.",
        {"task_cgroup": "app.scope", "killer": "systemd-oomd", "role": "echo"},
        finish=sets(killer="systemd-oomd", role="echo"),
    ),
    Wording(
        Kind.USERSPACE_KILL,
        "sending SIG",
        r'sending (?P<reason>SIGTERM|SIGKILL) to process (?P<pid>\d+)(?: uid \d+)? "(?P<process>[^"]{1,24})": '
        r"(?:badness|oom_score)",
        'sending SIGTERM to process 4312 uid 0 "java": badness 900, VmRSS 512 MiB',
        {"pid": 4312, "killer": "earlyoom", "reason": "SIGTERM", "process": "java"},
        finish=sets(killer="earlyoom"),
    ),
    Wording(
        Kind.USERSPACE_KILL,
        "Sending SIGKILL to cgroup",
        r'Sending SIGKILL to cgroup(?:.{0,300}?"cgroup": ?"(?:/sys/fs/cgroup)?(?P<task_cgroup>/[^"]+)")?',
        '[talos] Sending SIGKILL to cgroup {"controller": "runtime.OOMController", "cgroup":'
        ' "/sys/fs/cgroup/kubepods"}',
        {"task_cgroup": "/kubepods", "killer": "Talos"},
        finish=sets(killer="Talos"),
    ),
    Wording(
        Kind.USERSPACE_KILL,
        "victim processes:",
        r'victim processes:.{0,300}?"processes": ?\[\]',
        '[talos] victim processes: {"controller": "runtime.OOMController", "processes": []}',
        {"killer": "Talos", "role": "nobody"},
        finish=sets(killer="Talos", role="nobody"),
    ),
    *(
        Wording(  # systemd echoes a kernel kill once per ancestor. Only a container's scope adds anything.
            Kind.OOM_NOTIFIED,
            needle,
            rf"(?:[a-z]{{1,12}}-){{1,3}}(?<!conmon-)(?P<container_id>[0-9a-f]{{64}})\.scope: {repeat}",
            f"cri-containerd-{_ID}.scope: {repeat}.",
            {"container_id": _ID},
        )
        for needle, repeat in (
            ("killed by the OOM killer", "A process of this unit has been killed by the OOM killer"),
            ("OOM killer killed some", "The kernel OOM killer killed some processes in this unit"),
        )
    ),
)

CONTROLLERS = spoken_by(
    Channel.CONTROLLER,
    Wording(
        Kind.TAINT_EVICTED,
        "NoExecuteTaintManager is deleting",
        rf'NoExecuteTaintManager is deleting [Pp]od(?:: (?P<pod_reference>{POD_REFERENCE})|(?="))',
        "NoExecuteTaintManager is deleting Pod: shop/web",
        {"pod": "web", "namespace": "shop"},
        keyed=True,
    ),
    Wording(
        Kind.TAINT_EVICTED,
        "taint-eviction-controller",
        r'Deleting pod(?=" .{0,80}controller="taint-eviction-controller")(?:" controller="taint-eviction-controller")?',
        '"Deleting pod" controller="taint-eviction-controller" pod="shop/web"',
        {"pod": "web", "namespace": "shop"},
        keyed=True,
    ),
    Wording(
        Kind.TAINT_EVICTED,
        "taint_eviction.go:",
        r'Deleting pod(?=" pod=)',
        'taint_eviction.go:111] "Deleting pod" pod="shop/web"',
        {"pod": "web", "namespace": "shop"},
        keyed=True,
    ),
    Wording(
        Kind.API_EVICTED,
        "evictions.go:",
        r'Evicted pod(?=" )',
        'evictions.go:1] "Evicted pod" pod="shop/web" strategy="RemoveDuplicates" node="n1"',
        {"pod": "web", "node": "n1", "namespace": "shop", "reason": "RemoveDuplicates", "actor": "descheduler"},
        keyed=True,
        finish=sets(actor=Controller.DESCHEDULER.value),
    ),
    Wording(  # The VPA updater logs this before it tries.
        Kind.API_EVICTED,
        "updater.go:",
        rf'(?:Evicting pod" pod="|(?<!when )evicting pod )(?P<pod_reference>{NAME}/{NAME})(?="|$)',
        'updater.go:1] "Evicting pod" pod="shop/web"',
        {"namespace": "shop", "pod": "web", "actor": "vpa-updater"},
        finish=sets(actor=Controller.VPA.value),
    ),
    Wording(
        Kind.EVICTION_REFUSED,
        "updater.go:",
        rf'(?:Eviction failed".{{0,500}}? pod="|evicting pod )(?P<pod_reference>{NAME}/{NAME})(?:"| failed)',
        'updater.go:1] "Eviction failed" error="too many requests" pod="shop/web"',
        {"namespace": "shop", "pod": "web", "actor": "vpa-updater"},
        finish=sets(actor=Controller.VPA.value),
    ),
    # Karpenter's log names nodes, never pods. Of several nodes in one line, the first is read.
    Wording(  # Since 1.3.
        Kind.DISRUPTION_ANNOUNCED,
        "disrupting node(s)",
        r'disrupting node\(s\)".{0,600}?"(?:reason|command)": ?"(?P<reason>[A-Za-z]+)'
        rf'.{{0,600}}?"Node": ?\{{"name": ?"(?P<node>{NAME})',
        '"message":"disrupting node(s)","reason":"drifted","disrupted-nodes":[{"Node":{"name":"n1"}}]',
        {"actor": "karpenter", "reason": "Drifted", "node": "n1"},
        finish=karpenter_reason,
    ),
    Wording(
        Kind.DISRUPTION_ANNOUNCED,
        "disrupting nodeclaim(s)",
        rf"disrupting nodeclaim\(s\) via \w+, terminating \d+ nodes \(\d+ pods\) (?P<node>{NAME})/"
        r'(?:.{0,1000}?"reason": ?"(?P<reason>[A-Za-z]+))?',
        '"message":"disrupting nodeclaim(s) via delete, terminating 1 nodes (3 pods) n1/m5/spot","reason":"empty"',
        {"actor": "karpenter", "reason": "Empty", "node": "n1"},
        finish=karpenter_reason,
    ),
    Wording(
        Kind.DISRUPTION_ANNOUNCED,
        "from interruption message",
        r'from interruption message".{0,600}?"messageKind": ?"(?:spot_interrupted|SpotInterruptionKind)"'
        rf'.{{0,300}}?"(?:Node": ?\{{"name|node)": ?"(?P<node>{NAME})',
        '"message":"initiating delete from interruption message","messageKind":"spot_interrupted","Node":{"name":"n1"}',
        {"actor": "karpenter", "reason": "SpotInterrupted", "node": "n1"},
        finish=sets(actor=Controller.KARPENTER.value, reason=Reason.SPOT.value),
    ),
    Wording(
        Kind.EVICTION_REFUSED,
        "error when evicting pod",
        rf'error when evicting pods?[/ ]"(?P<pod>{NAME})"(?: -n "(?P<namespace>{NAME})")? \(will retry after \w+\): '
        r"Cannot evict pod as it would violate the pod's disruption budget",
        'error when evicting pods/"web" -n "shop" (will retry after 5s): Cannot evict pod as it would violate the'
        " pod's disruption budget.",
        {"pod": "web", "namespace": "shop", "reason": "DisruptionBudget"},
        finish=sets(reason=Reason.BUDGET.value),
    ),
    Wording(
        Kind.DISRUPTION_ANNOUNCED,
        "Scale-down: removing ",
        rf'Scale-down: removing (?:empty )?node "?(?P<node>{NAME})',
        "Scale-down: removing node n1, utilization: {0.1 0.2 0 memory 0.2}, pods to reschedule: web",
        {"node": "n1", "actor": "cluster-autoscaler"},
        finish=sets(actor=Controller.AUTOSCALER.value),
    ),
)

MARKS = spoken_by(
    Channel.DAEMON,
    *(Wording(Kind.SEPARATOR, f"\n--{end}", r"^--\s*$", "--") for end in "\r\n"),
    *(
        Wording(Kind.ELISION, f"\n{dots}", ELISION, f"{dots}")
        for dots in ("...", "[...", "…", "(...", "<snip", "[snip", " ...", "  ...", "    ...", "> ...")
    ),
    Wording(Kind.ELISION, " messages from ", r"Suppressed \d+ messages from", "Suppressed 12 messages from kubelet"),
    Wording(Kind.ELISION, " kernel messages", r"Missed \d+ kernel messages", "Missed 12 kernel messages"),
    # `minikube logs` and `cluster-info dump` put applications' logs among the node's.
    Wording(
        Kind.SECTION,
        " <==",
        r"^==> \S.{0,100}?(?: \[\"?(?P<application>[0-9a-f]{12,64})\"?\])? <==",
        "==> etcd [0123456789ab] <==",
        {"application": "0123456789ab"},
    ),
    Wording(
        Kind.SECTION,
        " logs for container",
        r"^==== (?:(?P<application>START)|END) logs for container",
        "==== END logs for container a",
    ),
    Wording(Kind.BOOTED, "-- Reboot --", "-- Reboot --", "-- Reboot --"),
    Wording(
        Kind.BOOTED, "-- Boot ", r"-- Boot (?P<boot>[0-9a-f]{32}) --", f"-- Boot {'a' * 32} --", {"boot": "a" * 32}
    ),
    *(
        Wording(
            Kind.CLOCK_READ,
            f"-- {needle} at",
            r"-- \w+ begins? at .{0,60}?ends? at (?P<value>.{20,40}?)\. --",
            f"-- {needle} at Sun 2019-05-05 17:55:31 CEST, end at Sat 2019-09-21 23:11:10 CEST. --",
            {"stamp": stamps.stamp("2019-09-21 23:11:10 CEST")},
            finish=_journal_start,
        )
        for needle in ("Logs begin", "Journal begins")
    ),
)
