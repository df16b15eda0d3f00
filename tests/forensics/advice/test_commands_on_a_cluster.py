"""Every printed command, run as printed against a real kube-apiserver and controller manager.

KUBE_INQUEST_SEEDS=100:400 tries other workloads.
"""

import os
import time
from collections import Counter

import pytest
from support import analyze, program
from support.cluster import with_controllers
from support.failing_workloads import FailingWorkload, app_of, node
from support.objects import listing

from parsers.values.quantities import quantity

SEEDS = range(*map(int, os.environ.get("KUBE_INQUEST_SEEDS", "0:45").split(":")))


@pytest.fixture(scope="module")
def cluster(empty_cluster):
    program("kube-controller-manager")
    empty_cluster.create("/api/v1/nodes", node())
    empty_cluster.request("PATCH", "/api/v1/nodes/node-a", {"spec": {"taints": None}})
    with with_controllers(empty_cluster):
        yield empty_cluster


def eventually(workloads, condition):
    deadline = time.monotonic() + 60
    while workloads := [workload for workload in workloads if not condition(workload)]:
        assert time.monotonic() < deadline, str(workloads[0])
        time.sleep(0.2)


def amount(spec, field):
    if field == "sizeLimit":
        return quantity(
            next(volume for volume in spec["volumes"] if volume["name"] == "scratch")["emptyDir"]["sizeLimit"]
        )
    part, name = field.split(".")
    own = app_of(spec).get("resources", {}).get(part, {})
    return quantity(own.get(name) or spec.get("resources", {}).get(part, {}).get(name, "0"))


def has_settled(workload):
    """Return whether the quota counts just the pods that are there."""
    quotas = [item for item in workload.objects() if item["kind"] == "ResourceQuota"]
    containers = [
        own for pod in workload.live_pods() for own in pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    ]
    used = sum(quantity(own["resources"].get("limits", {}).get("memory", "0")) for own in containers)
    return all(quantity(quota["status"]["used"]["limits.memory"]) == used for quota in quotas)


def advised(workload, failed):
    objects = workload.objects() if workload.shows_templates else []
    (problem,) = analyze("-", stdin=listing(node(), *failed, *objects))["problems"]
    return problem["actions"][0]


def test_every_command_is_taken_and_loses_nothing(cluster):
    workloads, promised, tally = [FailingWorkload(cluster, seed) for seed in SEEDS], {}, Counter()
    for workload in workloads:
        workload.create()
    eventually(workloads, lambda workload: len(workload.pods()) == workload.replicas)
    failed = {workload: workload.fail() for workload in workloads}
    eventually(workloads, has_settled)
    for workload in workloads:
        if workload.later == "before":
            workload.change_by_hand()
        action = advised(workload, failed[workload])
        if workload.later == "after":
            workload.change_by_hand()
        before, kept = workload.template(), {pod["metadata"]["uid"] for pod in workload.pods()}
        if workload.later == "before":
            assert "in already" in action["text"], f"{workload} {action}"
            tally["in already"] += 1
            continue
        if not action["command"] or not action["new"]:
            is_explained = workload.bounds or "cannot be resized" in action["text"] or workload.kind == "DaemonSet"
            assert is_explained, f"{workload} {action}"
            tally["no command"] += 1
            continue
        done = cluster.shell(action["command"])
        is_blind = workload.bounds and not workload.shows_templates
        if workload.later == "after" or (is_blind and done.returncode):
            assert (bool(done.returncode), workload.template()) == (True, before), f"{workload} {action}"
            tally["stopped"] += 1
            continue
        if is_blind and workload.kind == "Pod":
            continue
        assert not done.returncode, f"{workload} {done}"
        assert action["new"] > amount(before, action["field"]), f"{workload} {action}"
        assert workload.kind != "Pod" or kept <= {pod["metadata"]["uid"] for pod in workload.pods()}
        workload.run_job("web-29384757")
        promised[workload] = action

    def is_fixed(workload):
        workload.start_new_pods()
        action = promised[workload]
        fixed = [pod for pod in workload.live_pods() if amount(pod["spec"], action["field"]) == action["new"]]
        if workload.shape in ("on-delete", "replicas") and workload.failure != "oom":
            return (
                "Delete them one at a time" in action["text"]
                and amount(workload.template(), action["field"]) == action["new"]
            )
        return len(fixed) == workload.replicas

    eventually(list(promised), is_fixed)
    print(tally, len(promised), "applied")
    assert len(promised) > len(workloads) / 3
    assert min(tally["in already"], tally["stopped"]) > 0
