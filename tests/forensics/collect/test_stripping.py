"""What `collect` keeps of a log or an object: all that the analysis reads, and nothing else."""

import io
import json
import re

import pytest
from support import CAPTURES, analyze, verdicts

from forensics.collect import strip
from parsers.kubectl.pods import container_heap
from parsers.kubectl.revisions import invocation_of
from parsers.logs import scan
from parsers.wordings import events, kernel
from parsers.wordings.known_words import strip_line

SECRET = "planted7f3a"  # noqa: S105
KUBELET = "Mar 14 09:00:00.000000 n1 kubelet[214]: "
KLOG = f"{KUBELET}E0314 09:00:00.000000     214 kuberuntime_manager.go:1274] "
CONTAINERD = 'Mar 14 09:00:00 n1 containerd[9]: time="2026-03-14T09:00:00.000000000Z" level=error '
POD = 'pod="shop/web" podUID="331370ab-36dc-4e4f-a662-a5be6c0838e9"'
WORDINGS = [*scan.WORDINGS, *kernel.BODY, *events.NOTICES]


def kept(text):
    return b"".join(strip.node_lines(io.BytesIO(text.encode()))).decode()


@pytest.mark.parametrize(
    "text",
    [
        f'{KLOG}"Probe failed" probeType="Liveness" {POD} output=<\n{KUBELET}\tno route to db:{SECRET}\n{KUBELET} >',
        f'{KLOG}"Unhandled Error" err=<\n{KUBELET}        sh -c login {SECRET}\n{KUBELET} > logger="UnhandledError"',
        f'{KLOG}"Unhandled Error" err=<\n\tsh -c login {SECRET}\n >',
        f'{KLOG}"Unhandled Error" err=<\n{KUBELET}\tRemoving image "{SECRET}" to free 1 bytes\n{KUBELET} >',
        f'{KLOG}"Unhandled Error" err=<\n{KUBELET}\tI0314 09:00:00.000000 1 a.go:1] Removing image "{SECRET}" to free',
        f'{KLOG}"Probe failed" probeType="Liveness" output="{SECRET}" {POD} containerName="app"',
        f'{KLOG}"Error syncing pod, skipping" err="a wording of next year: {SECRET}" {POD}',
        f'{KLOG}"A message of next year" token="{SECRET}"',
        f'{KLOG}"RemoveImage from image service failed" err="{SECRET}" image="sha256:9f2c"',
        f'{KLOG}"Event occurred" object="shop/web" kind="Pod" reason="Unhealthy" message="Liveness probe failed: {SECRET}"',
        f'{KLOG}"Event occurred" object="shop/web" kind="Pod" reason="Unhealthy" message="Readiness probe failed: Preempted by {SECRET}"',
        f'{KLOG}FLAG: --manifest-url-header="{SECRET}"',
        f'{KUBELET}{{"ts":1773478800000.1,"caller":"prober/prober.go:107","msg":"Probe failed","probeType":"Liveness","output":"{SECRET}"}}',
        f'{CONTAINERD}msg="ExecSync for \\"ab\\" failed" error="{SECRET}"',
        f'{CONTAINERD}msg="Start cri plugin with config {{Auth:{SECRET} SandboxImage:pause:3.9 Password:{SECRET}}}"',
        f'Mar 14 09:00:00 n1 kernel: audit: type=1309 audit(1773478800.000:7): argc=2 a0="login" a1="{SECRET}"',
        f"Mar 14 09:00:00 n1 kernel: Command line: root=/dev/sda token={SECRET}\n  and {SECRET}",
        f"Mar 14 09:00:00 n1 systemd[1]: Started /bin/login {SECRET}.",
    ],
)
def test_no_free_text_is_kept_and_the_envelope_is(text):
    left = kept(text + "\n")
    assert SECRET not in left
    assert left.startswith("Mar 14 09:00:00")


@pytest.mark.parametrize("wording", WORDINGS, ids=lambda wording: wording.needle.strip()[:30])
def test_a_wording_keeps_its_fields_and_no_words_put_among_them(wording):
    fields = wording.read(wording.sample)[0]
    assert wording.read(strip_line([wording], wording.sample))[0] == fields
    for at in (at for at, character in enumerate(f"{wording.sample} ") if character == " "):
        planted = f"{wording.sample[:at]} said {SECRET}{wording.sample[at:]}"
        found = wording.regex.search(planted)
        is_in_a_list = planted.count("[", 0, at) > planted.count("]", 0, at) and "pods=" in planted
        if found and SECRET not in repr((wording.read(planted)[0], found.groupdict().get("uses"))) and not is_in_a_list:
            assert SECRET not in strip_line([wording], planted), planted


@pytest.mark.parametrize("name", CAPTURES)
def test_a_stripped_capture_gives_the_same_findings_and_shows_its_logs_whole(name, tmp_path):
    for folder in ("whole", "stripped"):
        (tmp_path / folder).mkdir()
    for path in CAPTURES[name].iterdir():
        # A status that the kubelet dumps into an error is free text, and is dropped although its exit code can be read.
        content = re.sub(rb"&PodStatus\{.*", b"", path.read_bytes())
        cut_down = strip.api_objects if path.suffix == ".json" else strip.node_lines
        (tmp_path / "whole" / path.name).write_bytes(content)
        (tmp_path / "stripped" / path.name).write_bytes(b"".join(cut_down(io.BytesIO(content))))
    stripped, whole = analyze(tmp_path / "stripped"), analyze(tmp_path / "whole")
    same = ("id", "basis", "time", "summary", "details", "advice")
    assert verdicts(stripped, *same) == verdicts(whole, *same)
    assert stripped["nodes"] == whole["nodes"]
    assert stripped["headline"] == whole["headline"]
    assert [gap["label"] for gap in stripped["gaps"]] == [gap["label"] for gap in whole["gaps"]]
    told = [
        [(problem["id"], problem["summary"], problem["actions"]) for problem in report["problems"]]
        for report in (stripped, whole)
    ]
    assert told[0] == told[1]
    before, after = (
        {row["component"] for row in report["coverage"] if row["completeness"] == "whole"}
        for report in (whole, stripped)
    )
    assert {"kubelet"} <= before <= after


def test_a_field_or_message_that_is_not_known_is_dropped():
    pod = {
        "kind": "Pod",
        "metadata": {"name": "web", "labels": {"app": "web"}, "annotations": {"note": SECRET}},
        "spec": {"nextYearsField": SECRET, "containers": [{"name": "app", "workingDir": SECRET}]},
        "status": {"containerStatuses": [{"state": {"waiting": {"message": f"exec: {SECRET}: not found"}}}]},
    }
    left = b"".join(strip.api_objects(io.BytesIO(json.dumps({"items": [pod]}).encode())))
    assert SECRET.encode() not in left
    assert json.loads(left)["items"][0]["metadata"] == {"name": "web", "labels": {"app": "web"}, "annotations": {}}


@pytest.mark.parametrize(
    "line",
    [
        'kubelet[1]: E0314 09:00:00.000000 1 kuberuntime_manager.go:1] container &Container{Name:app,Env:[]EnvVar{EnvVar{Name:A,Value:%s',
        'kubelet[1]: E0314 09:00:00.000000 1 remote_runtime.go:1] "ExecSync cmd from runtime service failed" cmd=["check","%s"]',
        'kubelet[1]: E0314 09:00:00.000000 1 handlers.go:1] "Exec lifecycle hook for Container in Pod failed" err="command \'login %s\' exited with 1: "',
        'kubelet[1]: I0314 09:00:00.000000 1 prober.go:1] "Probe failed" probeType="Liveness" pod="shop/cart" probeResult="failure" output="%s"',
        'kubelet[1]: I0314 09:00:00.000000 1 flags.go:64] FLAG: --storage-driver-password="%s"',
        'kubelet[1]: I0314 09:00:00.000000 1 flags.go:64] FLAG: --manifest-url-header="Authorization:%s"',
        'kernel: audit: type=1309 audit(1773478800.000:7): argc=2 a0="login" a1="%s"',
        'earlyoom[1]: sending SIGTERM to process 7 uid 0 "java": badness 900, VmRSS 90 MiB, cmdline "java %s"',
    ],
)  # fmt: skip
def test_a_log_line_is_cut_where_it_quotes_a_command(line):
    whole = f"Mar 14 09:00:00 worker-1 {line % SECRET}\n"
    assert SECRET not in kept(whole)
    assert kept(whole).startswith(whole[: whole.index(": ")])


@pytest.mark.parametrize(
    "fields",
    [
        {"command": ["sh", "-c", f"java -Dkey={SECRET} -Xmx1g -jar a.jar"]},
        {"env": [{"name": "JAVA_OPTS", "value": f"-XX:MaxRAMPercentage=87.5 -Dkey={SECRET}"}]},
        {"args": ["--max-old-space-size=900"], "env": [{"name": "NODE_OPTIONS", "value": f"--require={SECRET}"}]},
        {"env": [{"name": "GOMEMLIMIT", "value": "700MiB"}, {"name": "KEY", "value": SECRET}]},
        {"env": [{"name": "COMPlus_GCHeapHardLimitPercent", "value": "4B"}], "args": [SECRET]},
    ],
)
def test_of_arguments_and_values_only_the_heap_ceiling_is_kept(fields):
    spec = {"containers": [{"name": "app", **fields}]}
    left = strip.object_list([{"spec": spec}, {"spec": {"template": {"spec": spec}}}])
    assert SECRET.encode() not in left
    pod, workload = (item["spec"] for item in json.loads(left)["items"])
    for kept_spec in (pod, workload["template"]["spec"]):
        assert container_heap(kept_spec["containers"][0]) == container_heap(spec["containers"][0]) is not None


def test_revisions_that_start_a_container_differently_still_differ_with_no_trace_of_a_value():
    def stripped(*values):
        containers = [{"name": "app", "env": [{"name": "KEY", "value": value}]} for value in values]
        revisions = [
            {"kind": "ReplicaSet", "spec": {"template": {"spec": {"containers": [container]}}}}
            for container in containers
        ]
        return strip.object_list(revisions)

    left = stripped(SECRET, "another", SECRET)
    assert left == stripped("a", "b", "a")
    first, second, third = (
        invocation_of(item["spec"]["template"]["spec"]["containers"][0]) for item in json.loads(left)["items"]
    )
    assert first == third != second


@pytest.mark.parametrize(
    "line",
    [
        f'{KLOG}"In words of next year, the pod got evicted" token="{SECRET}"',
        f"Mar 14 09:00:00 n1 kernel: in words of next year, {SECRET} was OOM killed",
        f'{CONTAINERD}msg="in words of next year, deleted image sha256:9f2c for {SECRET}"',
    ],
)
def test_an_incident_in_an_unknown_wording_still_prevents_an_all_clear(line):
    assert SECRET not in kept(line + "\n")
    for text in (line + "\n", kept(line + "\n")):
        assert analyze("-", stdin=text)["headline"].startswith("Not settled")


def test_an_event_in_an_unknown_wording_still_prevents_an_all_clear():
    about = {"kind": "Pod", "namespace": "shop", "name": "web"}
    left = strip.object_list([{"kind": "Event", "involvedObject": about, "message": f"pod was evicted for {SECRET}"}])
    assert SECRET.encode() not in left
    assert analyze("-", stdin=left)["headline"].startswith("Not settled")


def status_patch(**status):
    ended = {"exitCode": 137, "reason": "OOMKilled", "message": f'{SECRET}\n"x"', "finishedAt": "2026-03-14T08:59:58Z"}
    container = {"name": "app", "containerID": f"containerd://{'b2' * 32}", "state": {"terminated": ended}}
    status = status or {"containerStatuses": [container], "podIP": SECRET}
    patch = json.dumps({"metadata": {"uid": "331370ab-36dc-4e4f-a662-a5be6c0838e9"}, "status": status}, separators=",:")
    return f'failed to patch status {json.dumps(patch)} for pod "shop"/"web-0": {SECRET}'


@pytest.mark.parametrize(
    "spelt",
    [
        lambda error: f'I0314 09:00:00.000000 214 status_manager.go:877] "Failed to update status for pod" pod="shop/web-0" err={json.dumps(error)}',
        lambda error: f'W0314 09:00:00.000000 214 status_manager.go:550] Failed to update status for pod "web-0_shop(331370ab-36dc-4e4f-a662-a5be6c0838e9)": {error}',
        lambda error: json.dumps({"ts": 1773478800000.1, "caller": "status/status_manager.go:877", "msg": "Failed to update status for pod", "pod": {"name": "web-0", "namespace": "shop"}, "err": error}, separators=",:"),
    ],
)  # fmt: skip
@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (status_patch(), ("oom_kill", "undetermined", "app", 137)),
        (
            status_patch(reason="Evicted", message=f"The node was low on resource: memory. {SECRET}"),
            ("eviction", "memory_pressure", None, None),
        ),
    ],
)
def test_a_status_that_the_kubelet_could_not_send_keeps_its_finding(spelt, error, expected):
    line = f"{KUBELET}{spelt(error)}\n"
    assert SECRET not in kept(line)
    for text in (line, kept(line)):
        (finding,) = analyze("-", stdin=text)["findings"]
        assert (finding["namespace"], finding["pod"]) == ("shop", "web-0")
        assert (finding["kind"], finding["cause"], finding["container"], finding["facts"].get("exit_code")) == expected
