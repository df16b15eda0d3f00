"""What is advised, and where the change is said to belong."""

import json
import re

import pytest
from support import CAPTURES, DEMO, analyze
from support.objects import HASH, MIB, container, evicted, killed, listing, node, pod


def actions(*items):
    return analyze("-", stdin=listing(node(), *items))["problems"][0]["actions"]


def test_the_culprit_is_capped_and_its_request_is_warned_against():
    problem = analyze(DEMO)["problems"][0]
    first = problem["actions"][0]
    assert (first["field"], first["new"], first["effect"]) == ("limits.memory", 512 * MIB, "contains")
    assert "It would then be OOM-killed instead of its neighbours." in first["text"]
    assert problem["cautions"] == ["Raising the request of shop/cart alone: shop/db-0 would be evicted instead."]


def test_a_victim_gets_the_advice_of_its_problem():
    victim = next(finding for finding in analyze(DEMO)["findings"] if finding["pod"] == "thumbnailer")
    assert victim["advice"][0].startswith("Limit container app of shop/cart to 512Mi")
    assert victim["snippet"] == "resources: {requests: {memory: 128Mi}, limits: {memory: 512Mi}}"


@pytest.mark.parametrize("name", CAPTURES)
def test_the_first_action_is_aimed_at_the_culprit(name):
    for problem in analyze(CAPTURES[name])["problems"]:
        assert 1 <= len(problem["actions"]) <= 3
        first = problem["actions"][0]
        assert first["target"] | {"container": None} == problem["culprit"] | {"container": None}
        assert first["command"] or problem["culprit"]["type"] != "unknown"


def test_a_figure_after_a_kill_is_called_a_starting_point():
    first = actions(pod())[0]
    assert (first["new"], first["effect"]) == (512 * MIB, "unknown")
    assert "as a starting point: a kill never shows how much more was needed" in first["text"]


@pytest.mark.parametrize(("limit", "new"), [("3Gi", 4096 * MIB), ("4Gi", None)])
def test_no_limit_is_more_than_the_node_has(limit, new):
    assert actions(pod(containers=[container(limit=limit)]))[0]["new"] == new


def test_a_figure_comes_from_the_largest_replica():
    later = pod("api-1", containers=[container(limit="1Gi")], node="node-b")
    assert actions(pod(), later)[0]["new"] == 2048 * MIB


@pytest.mark.parametrize(
    ("member", "words", "has_command"),
    [
        (pod(metadata={"labels": {"app.kubernetes.io/managed-by": "Helm"}}), "put this in its values too", True),
        (
            pod(metadata={"annotations": {"argocd.argoproj.io/tracking-id": "x"}}),
            "The Argo CD application x manages it",
            True,
        ),
        (
            pod("api-node-a", kind="Pod", metadata={"annotations": {"kubernetes.io/config.mirror": "a"}}),
            "manifest",
            False,
        ),
        (pod("api-bbbbb", kind="Job"), "A Job's template cannot be changed", False),
        (pod("api-bbbbb", kind="Rollout"), "the pod template of Rollout api", False),
        (pod(f"api-{HASH}-bbbbb", kind="Pod"), "the evidence does not show its owner", False),
    ],
)
def test_a_change_goes_where_it_will_last(member, words, has_command):
    first = actions(member)[0]
    assert (words in first["text"], bool(first["command"])) == (True, has_command), first


@pytest.mark.parametrize(("version", "how"), [("v1.34.1", "--subresource=resize"), ("v1.29.4", None)])
def test_a_running_pod_without_an_owner_is_resized_or_left_alone(version, how):
    (problem,) = analyze("-", stdin=listing(node(kubeletVersion=version), pod("api", kind="Pod")))["problems"]
    command = problem["actions"][0]["command"]
    assert how in command if how else command is None


def workload(kind="StatefulSet", metadata=None, limit="256Mi"):
    template = {"spec": {"containers": [container(limit=limit)]}}
    named = {"name": "api", "namespace": "shop", "uid": "u-1"} | (metadata or {})
    return {"kind": kind, "metadata": named, "spec": {"template": template}}


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        (
            {"annotations": {"meta.helm.sh/release-name": "prod"}, "labels": {"helm.sh/chart": "api-1.2"}},
            "The Helm release prod (chart api-1.2)",
        ),
        (
            {"annotations": {"argocd.argoproj.io/tracking-id": "store:apps/StatefulSet:shop/api"}},
            "The Argo CD application store ",
        ),
        ({"labels": {"helm.toolkit.fluxcd.io/name": "api"}}, "Flux's HelmRelease api"),
        ({"ownerReferences": [{"kind": "Redis", "name": "cache", "controller": True}]}, "Redis shop/cache controls"),
    ],
)
def test_the_marks_on_a_workload_say_where_the_change_belongs(metadata, words):
    assert words in actions(pod(), workload(metadata=metadata))[0]["text"]


def test_an_injected_sidecar_gets_its_injectors_annotation():
    status = {"containerStatuses": [killed("istio-proxy")]}
    first = actions(pod(containers=[container("istio-proxy"), container()], status=status))[0]
    assert (first["command"], first["snippet"].splitlines()[1]) == (None, "sidecar.istio.io/proxyMemoryLimit: 512Mi")


def test_a_pod_that_vpa_shrank_gets_a_floor_in_its_policy():
    marked = {
        "annotations": {"vpaUpdates": "Pod resources updated by api-vpa: container 0: memory request, memory limit"}
    }
    first = actions(pod(metadata=marked), workload(limit="1Gi"))[0]
    assert (first["field"], first["new"], first["command"]) == ("minAllowed.memory", 512 * MIB, None)
    assert "VerticalPodAutoscaler api-vpa" in first["text"]


def test_a_fix_that_is_in_is_said_to_have_held_only_if_a_pod_ran_with_it():
    running = pod("api-1", containers=[container(limit="1Gi")], status={"phase": "Running"})
    assert "whether it holds is unknown" in actions(pod(), workload(limit="1Gi"))[0]["text"]
    assert "It has held so far: 1 pod" in actions(pod(), running, workload(limit="1Gi"))[0]["text"]


def test_a_daemon_set_is_sized_from_its_other_pods_and_never_from_spare_room():
    hog = pod("api-bbbbb", kind="DaemonSet", containers=[container(limit=None, request=None)], status=evicted(30_000))
    peer = pod(
        "api-ccccc",
        kind="DaemonSet",
        node="node-b",
        containers=hog["spec"]["containers"],
        status={"phase": "Running", "startTime": "2026-03-01T00:00:00Z"},
    )
    used = {"podRef": peer["metadata"], "memory": {"workingSetBytes": 1536 * MIB}}
    statistics = {"node": {"nodeName": "node-b"}, "pods": [used]}

    def first(*more):
        text = "\n".join([listing(node(memory="32Gi"), hog, peer), *map(json.dumps, more)])
        return analyze("-", stdin=text)["problems"][0]["actions"][0]

    assert (first()["new"], " top pods " in first()["command"]) == (None, True)
    assert first(statistics)["snippet"] == "resources: {requests: {memory: 1536Mi}, limits: {memory: 3Gi}}"


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("shmem", "so shrinking the heap would not help."),
        ("sock", "they filled its limit, not the heap."),
        ("kernel", "that filled its limit, not the heap."),
        ("file", "such as fast writes: that filled its limit, not the heap."),
    ],
)
def test_memory_that_is_no_heap_is_bounded_and_no_limit_is_raised(kind, words):
    log = (CAPTURES["oom-cgroup-v2"] / "dmesg.txt").read_text().replace("] anon 167260160", "] anon 4096")
    for counter in (kind, "file") if kind == "shmem" else (kind,):  # The kernel counts shared memory as files too.
        log = re.sub(rf"\] {counter} \d+", f"] {counter} 167260160", log, count=1)
    firsts = [problem["actions"][0] for problem in analyze("-", stdin=log)["problems"]]
    assert {first["field"] for first in firsts if first["text"].endswith(words)} == {None}


def test_a_pods_own_limit_is_raised_without_giving_its_container_one():
    assert actions(pod(containers=[container(limit=None, request=None)], resources={"limits": {"memory": "256Mi"}}))[0][
        "patch"
    ]["spec"]["template"]["spec"] == {"resources": {"requests": {"memory": "256Mi"}, "limits": {"memory": "512Mi"}}}


@pytest.mark.parametrize(
    ("floor", "usage", "words"),
    [("15%", 86, "alone would not do"), ("1%", 96, "too close to eviction"), (None, 86, "helps only up to")],
)
def test_a_higher_gc_threshold_is_ruled_out_only_where_eviction_is_shown_to_follow(floor, usage, words, tmp_path):
    (tmp_path / "kubelet.log").write_text((DEMO / "kubelet.log").read_text().replace("usage=86", f"usage={usage}"))
    paths = [tmp_path / "kubelet.log"]
    if floor:
        paths.append(tmp_path / "configz.json")
        paths[1].write_text(json.dumps({"kubeletconfig": {"evictionHard": {"imagefs.available": floor}}}))
    kept = [line for line in paths[0].read_text().splitlines(keepends=True) if "image_gc_manager" in line]
    paths[0].write_text("".join(kept))
    assert words in analyze(*paths)["problems"][0]["actions"][0]["text"]


@pytest.mark.parametrize(("resource", "used"), [("ephemeral-storage", "30Gi"), ("memory", "3Gi")])
def test_room_is_not_promised_where_no_threshold_is_shown(resource, used):
    message = (
        f"The node was low on resource: {resource}. Container app was using {used}, which exceeds its request of 0."
    )
    status = {"phase": "Failed", "reason": "Evicted", "message": message}
    first = actions(pod(containers=[container(limit=None, request=None)], status=status))[0]
    assert (first["effect"], "as a starting point" in first["text"]) == ("unknown", True)


@pytest.mark.parametrize(("heap", "new_mib", "has_room"), [("-Xmx384m", 512, True), ("-Xmx64g", None, False)])
def test_room_beside_a_heap_is_promised_only_where_the_new_limit_gives_it(heap, new_mib, has_room):
    java = container() | {"env": [{"name": "JAVA_TOOL_OPTIONS", "value": heap}]}
    raised = actions(pod(containers=[java]))[1]
    assert raised["field"] == "limits.memory"
    assert raised["new"] == new_mib * MIB if has_room else raised["new"] < 64 << 30
    assert ("leaves room beside a heap" in raised["text"]) == has_room
