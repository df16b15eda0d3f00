"""`record` against a real kube-apiserver, with its waits shortened."""

import gzip
import json
import re
import resource
import subprocess
import sys
from contextlib import contextmanager

import pytest
import yaml_rs
from support import ROOT, analyze, document, run
from support.cluster import documented_rules, with_kubelets
from support.live_cluster import EVICTED, HASH, SECRET, Demo, add_deployment, add_pod, ago, killed
from support.log_stores import serving
from support.metrics_servers import wait_for

from forensics.collect.recording.folder import records_in

HURRIED = """
from forensics.cli import main
from forensics.collect.recording import recorder, watch
recorder.SETTLE_S, recorder.BETWEEN_RECORDS_S, recorder.BETWEEN_FETCHES_S, recorder.RETRY_S = 0.3, 1, 0.5, 0.5
watch._LONGEST_PAUSE_S = 2
main()
"""


@pytest.fixture(scope="module")
def cluster(empty_cluster):
    empty_cluster.grant("reader", documented_rules("kube-inquest-record"))
    return empty_cluster


@pytest.fixture(autouse=True)
def namespace(cluster, tmp_path, monkeypatch):
    name = f"team-{len(cluster.get('/api/v1/namespaces')['items'])}"
    cluster.create("/api/v1/namespaces", {"metadata": {"name": name}})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig("reader")))
    return name


@contextmanager
def recording(folder, *arguments):
    command = [sys.executable, "-c", HURRIED, "record", "--output-dir", folder, *arguments]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Watching" in process.stderr.readline()
            yield process
        finally:
            process.terminate()


def contents(folder):
    return [gzip.decompress(path.read_bytes()).decode() for _, path in records_in(folder)]


def wait_until_recorded(folder, *names):
    wait_for(lambda: all(f'"{name}"' in "".join(contents(folder)) for name in names))


def come_and_go(cluster, namespace, name):
    add_pod(cluster, namespace, name, "gone", killed(1))
    cluster.request("DELETE", f"/api/v1/namespaces/{namespace}/pods/{name}?gracePeriodSeconds=0")


def test_why_gives_the_stated_cause_after_everything_is_gone(cluster, tmp_path, monkeypatch):
    for name in ("shop", "batch"):
        cluster.create("/api/v1/namespaces", {"metadata": {"name": name}})
    kubelet, folder = Demo(cluster).kubelet(), tmp_path / "records"
    with with_kubelets(cluster, lambda _, path: kubelet(path)) as port:
        monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig(port=port)))
        with recording(folder, "-n", "batch"):
            wait_for(lambda: "Killed process" in "".join(contents(folder)))
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig()))
    for path in ("namespaces/batch/pods?gracePeriodSeconds=0", "namespaces/batch/events", "nodes/worker-1"):
        cluster.request("DELETE", f"/api/v1/{path}")
    assert run("why", "nightly-report", "-n", "batch").exit_code == 2
    (finding,) = document("why", "nightly-report", "-n", "batch", "--records", folder)["findings"]
    assert (finding["cause"], finding["basis"]) == ("pod_limit", "stated")
    assert {path.stat().st_mode & 0o777 for _, path in records_in(folder)} == {0o600}
    assert not any("state.json" in note for note in analyze(folder)["notes"])


def test_nothing_is_lost_or_doubled_across_restarts_and_a_full_disk(cluster, namespace, tmp_path):
    folder = tmp_path / "records"
    with recording(folder, "-n", namespace) as process:
        wait_for(lambda: "Pod" in json.loads((folder / ".kube-inquest" / "state.json").read_text())["versions"])
        come_and_go(cluster, namespace, "first")
        wait_until_recorded(folder, "first")
        come_and_go(cluster, namespace, "as-it-is-killed")
        process.kill()
    come_and_go(cluster, namespace, "while-it-is-down")
    with recording(folder, "-n", namespace) as process:
        wait_until_recorded(folder, "as-it-is-killed", "while-it-is-down")
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        come_and_go(cluster, namespace, "on-a-full-disk")
        assert any("cannot be written" in line for line in process.stderr)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_until_recorded(folder, "on-a-full-disk")
        cluster.stop()
        cluster.start_again()
        add_pod(cluster, namespace, "after-the-server", "gone", killed(1))
        wait_until_recorded(folder, "after-the-server")
    pods = sorted(finding["pod"] for finding in analyze(folder)["findings"])
    assert pods == ["after-the-server", "as-it-is-killed", "first", "on-a-full-disk", "while-it-is-down"]
    assert SECRET not in "".join(contents(folder))
    assert {request["verb"] for request in cluster.requests_of("reader")} <= {"get", "list", "watch"}


def test_a_watch_that_cannot_resume_records_a_gap(cluster, namespace, tmp_path):
    with recording(folder := tmp_path / "records", "-n", namespace):
        add_pod(cluster, namespace, "stays", "gone", killed(1))
        wait_until_recorded(folder, "stays")
    state = json.loads((path := folder / ".kube-inquest" / "state.json").read_text())
    path.write_text(json.dumps(state | {"versions": {"Pod": "1"}}))
    with recording(folder, "-n", namespace):
        wait_for(lambda: "could not resume" in "".join(contents(folder)))
    report = analyze(folder)
    assert len(report["findings"]) == 1
    assert any("pods that came and went from" in note for note in report["notes"])


def test_a_storm_is_all_recorded_with_few_fetches(cluster, namespace, tmp_path):
    condition = {"type": "DisruptionTarget", "status": "True", "lastTransitionTime": ago(seconds=0)}
    status = {"phase": "Failed", "reason": "Evicted", "message": EVICTED, "conditions": [condition]}
    with recording(folder := tmp_path / "records", "-n", namespace):
        for at in range(120):
            add_pod(cluster, namespace, f"pod-{at}", f"node-{at % 3}", status)
        wait_until_recorded(folder, "pod-119")
        wait_for(lambda: any("evidence/pods.json" in content for content in contents(folder)))
    assert sum("evidence/pods.json" in content for content in contents(folder)) <= 3
    assert len(analyze(folder)["findings"]) == 120


def test_a_problem_is_posted_once_even_if_the_webhook_fails_at_first(cluster, namespace, tmp_path):
    posts = []

    def respond(_path, body, _headers):
        posts.append(json.loads(body)["text"])
        return 500 if len(posts) == 1 else 200, "ok"

    add_deployment(cluster, namespace, "web", [("bbbbb", "n1", killed(3))])
    with (
        serving(respond) as url,
        recording(folder := tmp_path / "records", "-n", namespace, "--notify", f"{url}/{SECRET}") as process,
    ):
        wait_for(lambda: len(posts) == 2)
        add_deployment(cluster, namespace, "db", [("bbbbb", "n2", killed(2))])
        cluster.request("PATCH", f"/api/v1/namespaces/{namespace}/pods/web-{HASH}-bbbbb/status", {"status": killed(1)})
        wait_for(lambda: len(posts) == 3)
        process.terminate()
        assert SECRET not in process.stderr.read()
    assert process.returncode == 0
    assert [re.search(r"Deployment \S+/(\w+)", post)[1] for post in posts] == ["web", "web", "db"]
    assert all(post.startswith("```\n") and post.count("`") == 6 for post in posts)
    assert len(analyze(folder)["findings"]) == 3


def test_only_its_own_old_records_are_deleted_and_one_recorder_has_the_folder(namespace, tmp_path):
    (folder := tmp_path / "records").mkdir()
    old, others = folder / "record-20200101T000000Z-00000000.tar.gz", ("record-20200101.tar.gz", "notes.txt")
    for path in (old, *(folder / name for name in others)):
        path.write_text("")
    with recording(folder, "-n", namespace):
        wait_for(lambda: not old.exists())
        second = subprocess.run(
            [sys.executable, "-c", HURRIED, "record", "--output-dir", folder],
            cwd=ROOT,
            capture_output=True,
            text=True,
            check=False,
        )
    assert "Another `record`" in second.stderr
    assert all((folder / name).exists() for name in others)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--keep", "2027-01-01"], "takes an age"),
        (["--notify", "file:///x"], "webhook"),
        (["--context", "nobody"], "list and watch"),
    ],
)
def test_a_bad_start_says_why(tmp_path, options, said):
    command = [sys.executable, "-c", HURRIED, "record", "--output-dir", tmp_path, *options]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (result.returncode, said in result.stderr) == (2, True)


def test_the_documented_manifests_are_admitted(cluster):
    manifests = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / "record.md").read_text(), re.DOTALL)[1]
    applied = cluster.shell("kubectl apply --validate=strict --warnings-as-errors -f -", manifests)
    assert (applied.returncode, applied.stderr) == (0, "")
    template = yaml_rs.loads(manifests)[-1]["spec"]["template"]
    cluster.create("/api/v1/namespaces/kube-inquest/pods", {"metadata": {"name": "recorder"}, "spec": template["spec"]})
    may = "kubectl auth can-i --as system:serviceaccount:kube-inquest:recorder -A"
    assert [cluster.shell(f"{may} {what}").stdout for what in ("watch pods", "get secrets")] == ["yes\n", "no\n"]
