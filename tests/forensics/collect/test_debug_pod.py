"""`why --debug-pod` against a real kube-apiserver. No kubelet runs, so the tests play its part."""

import io
import json
import os
import shlex
import signal
import subprocess
import threading
import time
from contextlib import suppress

import pytest
from support import COMMAND, DEMO, LAB, ROOT, document, program, run
from support.cluster import documented_rules
from support.live_cluster import SECRET, Demo, add_event, add_node

from forensics.collect import disks

PODS = "/api/v1/namespaces/batch/pods"
WHY = ("why", "nightly-report", "-n", "batch")


@pytest.fixture(scope="module")
def cluster(empty_cluster):
    for name in ("shop", "batch"):
        empty_cluster.create("/api/v1/namespaces", {"metadata": {"name": name}})
    empty_cluster.demo = Demo(empty_cluster)
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    empty_cluster.request("PATCH", "/api/v1/namespaces/shop", {"metadata": {"labels": labels}})
    for user in ("reader", "debugger"):
        empty_cluster.grant(user, documented_rules())
    empty_cluster.grant("debugger", documented_rules("kube-inquest-debug"), "batch")
    return empty_cluster


def debug_pods(cluster):
    listed = cluster.request("GET", f"{PODS}?labelSelector=app.kubernetes.io/managed-by%3Dkube-inquest")
    return json.loads(listed)["items"]


@pytest.fixture(autouse=True)
def kubelet(cluster, tmp_path_factory, monkeypatch):
    """Give each debug pod the status in `kubelet`, and afterwards check that every one was deleted."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig("debugger")))
    status, done = {"phase": "Running"}, threading.Event()

    def play():
        while not done.wait(0.05):
            for pod in debug_pods(cluster):
                with suppress(OSError):
                    cluster.request("PATCH", f"{PODS}/{pod['metadata']['name']}/status", {"status": status})

    (thread := threading.Thread(target=play)).start()
    yield status
    done.set()
    thread.join()
    for pod in debug_pods(cluster):
        cluster.request("DELETE", f"{PODS}/{pod['metadata']['name']}?gracePeriodSeconds=0")
        assert "deletionTimestamp" in pod["metadata"]


@pytest.fixture
def in_the_pod(cluster, tmp_path, monkeypatch):
    """Answer `kubectl exec` with a shell's case patterns, and leave every other command to the real kubectl."""

    def answer(cases):
        script = tmp_path / "kubectl"
        real = shlex.quote(program("kubectl"))
        script.write_text(
            f'#!/bin/sh\ncase "$*" in *" exec "*) ;; *) exec {real} "$@";; esac\ncase "$*" in {cases} esac\n'
        )
        script.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    for name, path in (("kernel", LAB / "demo" / "alt" / "journal-k.log"), ("ring", DEMO / "dmesg.txt")):
        (tmp_path / name).write_text(cluster.demo.moved(path.read_text()) + f"[ 999.000000] audit: {SECRET}\n")
    return answer


def changes_by(cluster, user):
    return [
        (request["verb"], request["objectRef"]["resource"])
        for request in cluster.requests_of(user)
        if request["verb"] not in ("get", "list")
    ]


def test_nothing_is_created_unless_asked_for(cluster):
    before = changes_by(cluster, "debugger")
    assert [finding["basis"] for finding in document(*WHY)["findings"]] == ["undetermined"]
    assert changes_by(cluster, "debugger") == before


@pytest.mark.parametrize(
    "cases",
    ['*=kernel) cat "${0%/*}/kernel";;', '*chroot*) exit 127;; *dmesg) cat "${0%/*}/ring";;'],
    ids=["journal", "dmesg"],
)
def test_the_pod_is_announced_gives_the_cause_and_is_removed(cluster, in_the_pod, tmp_path, cases):
    in_the_pod(cases)
    before = len(changes_by(cluster, "debugger"))
    result = run(*WHY, "--debug-pod", "-o", "json", "--save", tmp_path / "saved.tar.gz")
    assert [finding["cause"] for finding in json.loads(result.stdout)["findings"]] == ["pod_limit"]
    (pod,) = debug_pods(cluster)
    assert f"Creating pod batch/{pod['metadata']['name']} on worker-1" in result.stderr
    assert pod["spec"]["activeDeadlineSeconds"] < 600
    assert changes_by(cluster, "debugger")[before:] == [("create", "pods"), ("delete", "pods")]
    assert SECRET.encode() not in subprocess.check_output(["gzip", "-dc", tmp_path / "saved.tar.gz"])


def test_a_failed_exec_is_a_note_and_the_pod_is_removed(cluster):
    (note,) = (note for note in document(*WHY, "--debug-pod")["notes"] if "debug-pod/" in note)
    assert "Forbidden" not in note
    assert debug_pods(cluster)


def test_an_image_that_cannot_be_pulled_is_named(kubelet):
    waiting = {"name": "reader", "state": {"waiting": {"reason": "ErrImagePull"}}}
    kubelet.update(phase="Pending", containerStatuses=[waiting])
    assert any("did not start: ErrImagePull" in note for note in document(*WHY, "--debug-pod")["notes"])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--context", "reader"], "resources: [pods], verbs: [create"),
        (["--context", "admin", "--debug-namespace", "shop"], "violates PodSecurity"),
    ],
)
def test_a_refused_pod_costs_only_the_log(options, said):
    report = document(*WHY, "--debug-pod", *options)
    assert len(report["findings"]) == 1
    assert any(said in note for note in report["notes"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_removes_the_pod(cluster, kubelet, number):
    kubelet["phase"] = "Pending"
    with subprocess.Popen(
        [*COMMAND, *WHY, "--debug-pod"], cwd=ROOT, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        while not debug_pods(cluster) and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, number)
        assert b"Removed pod" in process.stderr.read()
    assert process.returncode == 130
    assert debug_pods(cluster)


def test_a_full_disk_is_measured_by_a_critical_pod(cluster, in_the_pod, tmp_path):
    full = "The node was low on resource: ephemeral-storage. Threshold quantity: 1Gi, available: 900Mi. "
    add_node(cluster, "full")
    add_event(cluster, "batch", "victim", "full", "Evicted", full)
    status = {"conditions": [{"type": "DiskPressure", "status": "True"}], "capacity": {"ephemeral-storage": "10Gi"}}
    cluster.request("PATCH", "/api/v1/nodes/full/status", {"status": status})
    (tmp_path / "du").write_text("999999999999999 du: cut after 60 s\n9000000\t/host\n8000000\t/host/var/log/journal\n")
    in_the_pod('*" du "*) cat "${0%/*}/du";;')
    report = document("why", "victim", "-n", "batch", "--debug-pod", "--debug-namespace", "batch")
    assert report["problems"][0]["culprit"]["name"] == "/var/log/journal"
    assert any("was cut" in note for note in report["notes"])
    assert [pod["spec"]["priorityClassName"] for pod in debug_pods(cluster)] == ["system-node-critical"]


def test_the_du_script_gives_the_largest_folders_under_the_nodes_own_paths(tmp_path):
    (folder := tmp_path / "var" / "log" / "a b").mkdir(parents=True)
    (folder / "file").write_bytes(b"x" * 300_000)
    printed = subprocess.check_output(["sh", "-c", disks.du_script(str(tmp_path))])
    rows = b"".join(disks.du_lines(io.BytesIO(printed), str(tmp_path))).decode().splitlines()
    assert sorted(row.partition("\t")[2] for row in rows) == ["/", "/var", "/var/log", "/var/log/a b"]
