"""What Kubernetes, its controllers, the runtimes and systemd really do and say."""

import pytest
from support.morning import ID, UID, cycle, ended, event, findings_of, journal, klog, node_n1, report_of, web_pod

DENIED = f'"Pod admission denied" podUID="{UID}" pod="shop/web" reason="Evicted" message="The node had condition: [DiskPressure]. "'
SCALE_DOWN = event("ScaleDown", "deleting pod for node scale down")
PAST_BUDGET = "Deleting the pod to accommodate the terminationTime 2026-03-01 10:00:30 +0000 UTC of the node."
UPDATER = 'I0301 10:00:00.000000 1 updater.go:1] "Evicting pod" pod="shop/web"\n'
MARKED = event("TaintManagerEviction", "Marking for deletion Pod shop/web")
GONE = web_pod(status={"phase": "Unknown"})
SCOPE = f"cri-containerd-{ID}.scope"


def items(*objects):
    return {"objects.json": {"items": list(objects)}}


def with_condition(reason, message):
    condition = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}
    return web_pod(
        status={"phase": "Failed", "conditions": [condition | {"lastTransitionTime": "2026-03-01T10:00:00Z"}]}
    )


BY_API = with_condition("EvictionByEvictionAPI", "Eviction API: evicting")


@pytest.mark.parametrize(
    "files",
    [
        {"kubelet.log": klog(DENIED)} | items(web_pod()),
        {"kubelet.log": klog(DENIED) + klog(DENIED, "10:03:00")},
        {"kubelet.log": klog(f'{DENIED} operation="resize"')},
        {"kubelet.log": klog(DENIED)} | items(event("ResizeDeferred", "The node had condition: [DiskPressure]. ")),
        items(SCALE_DOWN, event("ScaleDownFailed", "failed to delete pod for ScaleDown", "10:02:00")),
        {"log": UPDATER + 'I0301 10:00:00.100000 1 updater.go:2] "Eviction failed" error="x" pod="shop/web"\n'},
        {
            "events.txt": "Events:\n  Normal   ScaleDown  12m  cluster-autoscaler  deleting pod for node scale down\n  Warning  ScaleDownFailed  10m  cluster-autoscaler  failed to delete pod for ScaleDown\n"
        },
        {
            "status.yaml": "status:\n  conditions:\n  - message: 'The node had condition: [DiskPressure]. '\n    reason: Deferred\n    status: 'True'\n    type: PodResizePending\n  phase: Running\n"
        },
        items(SCALE_DOWN, web_pod(since="13:00:00")),
        items(web_pod(last=ended("RestartingAllContainers"))),
    ],
    ids=[
        "still running",
        "retried",
        "operation",
        "deferred",
        "scale-down failed",
        "VPA failed",
        "described",
        "pending resize",
        "ran for hours",
        "restart rule",
    ],
)
def test_a_pod_that_runs_on_is_no_finding(tmp_path, files):
    assert findings_of(tmp_path, files) == []


def test_a_note_says_why_a_refusal_is_no_eviction(tmp_path):
    notes = report_of(tmp_path, {"kubelet.log": klog(DENIED)} | items(web_pod()))["notes"]
    assert any(note.startswith("shop/web was not evicted: the kubelet refused to resize it") for note in notes)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"kubelet.log": klog(DENIED)}, "which never ran"),
        ({"kubelet.log": klog('"Started kubelet"', "09:59:58") + klog(DENIED)} | items(web_pod()), "which was running"),
        (items(SCALE_DOWN, event("ScaleDownFailed", "failed to delete pod for ScaleDown", "09:00:00")), "autoscaler"),
        (items(SCALE_DOWN, web_pod()), "cluster-autoscaler removed shop/web"),
        (items(event("Evicted", "Evicted pod: Drifted")), "Karpenter removed shop/web through the Eviction API, giving the reason Drifted"),
        (items(event("Evicted", "Evicted pod: Forceful Termination")), "had expired, was interrupted or was deleted"),
        (items(event("Disrupted", PAST_BUDGET)), "bypasses disruption budgets"),
        (items(event("PodLifeTime", "pod eviction from n1 node by sigs.k8s.io/descheduler")), "its PodLifeTime strategy"),
        ({"log": 'I0301 10:00:00.000000 1 evictions.go:1] "Evicted pod" pod="shop/web" reason="" strategy="RemoveDuplicates"\n'}, "its RemoveDuplicates strategy"),
        (items(event("EvictedByVPA", "Pod was evicted by VPA Updater to apply resource recommendation.")), "Vertical Pod Autoscaler"),
        (items(BY_API, event("DisruptionTerminating", "Disrupting Node: Expiration/Replace", node="n1")), "the reason Expired"),
        (items(BY_API, event("DisruptionTerminating", "Disrupting Node: Drifted", node="n2")), "as a drain"),
        (items(BY_API, event("DisruptionTerminating", "Disrupting Node: Drifted", "11:00:00", node="n1")), "as a drain"),
        ({"log": UPDATER}, "Vertical Pod Autoscaler"),
        (items(BY_API, event("SpotInterrupted", "Spot interruption warning was triggered", node="n1")), "a spot machine"),
        ({"log": "I0301 09:59:50.000000 1 actuator.go:1] Scale-down: removing node n1, utilization: {}\n"} | items(BY_API), "cluster-autoscaler removed"),
        (items(with_condition("TerminationByKubelet", "Pod was terminated in response to imminent node shutdown."), event("PreemptScheduled", "", node="n1")), "took the spot machine back"),
        (items(event("DeviceTaintManagerEviction", "Marking for deletion")), "a device that it had claimed"),
        (items(MARKED, GONE, node_n1([{"key": "repair", "effect": "NoExecute", "timeAdded": "2026-03-01T09:55:00Z"}])), "taint repair,"),
        (items(MARKED, GONE, node_n1([{"key": "repair", "effect": "NoExecute", "timeAdded": "2026-03-01T11:00:00Z"}])), "had a NoExecute taint"),
        (items(MARKED, GONE, node_n1([{"key": "repair", "effect": "NoSchedule"}])), "had a NoExecute taint"),
        (items(MARKED, event("NodeNotReady", "Node is not ready", "09:55:00")), "had become NotReady"),
    ],
)  # fmt: skip
def test_an_eviction_says_who_asked_and_why(tmp_path, files, words):
    (eviction,) = findings_of(tmp_path, files)
    assert words in eviction["summary"]


def test_a_drain_that_a_budget_held_up_says_so(tmp_path):
    refused = 'error when evicting pods/"web" -n "shop" (will retry after 5s): Cannot evict pod as it would violate the pod\'s disruption budget.'
    text = f"evicting pod shop/web\nevicting pod shop/db\n{refused}\npod/db evicted\npod/web evicted\n"
    found = findings_of(tmp_path, {"drain.txt": text})
    assert {finding["pod"]: "disruption budget" in finding["summary"] for finding in found} == {
        "web": True,
        "db": False,
    }


@pytest.mark.parametrize(("configured", "is_sandbox"), [("3.9", True), ("3.10", False), (None, True)])
def test_only_the_runtimes_own_pause_image_is_the_sandbox(tmp_path, configured, is_sandbox):
    def runtime(message, at):
        return journal(f'time="2026-03-01T{at}Z" level=info msg="{message}"', "containerd", at)

    log = runtime(f"Start cri plugin with config {{SandboxImage:r.example/pause:{configured}}}", "08:00:00")
    log = (log if configured else "") + runtime('ImageDelete event name:\\"r.example/pause:3.9\\"', "10:00:00")
    (deletion,) = findings_of(tmp_path, {"containerd.log": log})
    assert deletion["sandbox_image"] is is_sandbox
    assert ("If it is the one" in str(deletion["details"])) is (configured is None)


@pytest.mark.parametrize(
    ("program", "message", "cause"),
    [
        ("systemd-oomd", f"Marked /kubepods/pod{UID}/{SCOPE} for killing due to memory used (9) / total (10)", "userspace_killer"),
        ("systemd", f"{SCOPE}: The kernel OOM killer killed some processes in this unit.", "undetermined"),
    ],
)  # fmt: skip
def test_present_wordings_of_systemd(tmp_path, program, message, cause):
    (kill,) = findings_of(tmp_path, {"log": journal(message, program)})
    assert (kill["cause"], kill["container_id"]) == (cause, ID)


def test_a_threshold_that_fits_the_nodes_disk_names_its_signal(tmp_path):
    message = "The node was low on resource: ephemeral-storage. Threshold quantity: 262144000, available: 1Mi. "
    config = {"kind": "KubeletConfiguration", "evictionHard": {"imagefs.available": "25%", "nodefs.available": "10%"}}
    (eviction,) = findings_of(tmp_path, items(event("Evicted", message), GONE, node_n1()) | {"config.json": config})
    assert eviction["signal"] == "imagefs.available"


def november(*times):
    """Return evictions on the night that New York's 01:00 to 02:00 comes twice."""
    lines = "".join(cycle(f"{time}:00") for time in times).replace("I0301", "I1101")
    return lines.replace("2026-03-01T", "Nov 01 ").replace("+00:00", "")


def eviction_times(findings):
    return [finding["time"] and finding["time"][11:16] for finding in findings if finding["kind"] == "eviction"]


def test_a_step_back_tells_the_repeated_hour_apart(tmp_path):
    files = {"log": november("00:30", "01:50", "01:10", "01:55", "02:10")}
    found = findings_of(tmp_path, files, "--year", "2026", "--timezone", "America/New_York")
    assert eviction_times(found) == ["04:30", "05:50", "06:10", "06:55", "07:10"]


def test_without_a_step_back_the_repeated_hour_only_bounds_the_time(tmp_path):
    *_, found = findings_of(tmp_path, {"log": november("01:30")}, "--year", "2026", "--timezone", "America/New_York")
    assert found["time"] is None
    assert found["time_earliest"][11:16] <= "05:30"
    assert found["time_latest"][11:16] >= "06:30"


def test_offsets_that_the_runtime_proves_hold_on_both_sides_of_the_repeated_hour(tmp_path):
    def proof(wall, utc):
        return f'Nov 01 {wall}:00 n1 containerd[8]: time="2026-11-01T{utc}:00Z" level=info msg="Kill container \\"{ID}\\""\n'

    log = (
        proof("01:11", "05:11")
        + november("01:12")
        + proof("01:50", "05:50")
        + proof("01:11", "06:11")
        + november("01:13")
    )
    assert eviction_times(findings_of(tmp_path, {"syslog": log})) == ["05:12", "06:13"]
