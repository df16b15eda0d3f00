"""`why`, through a real kubectl against a real kube-apiserver and etcd."""

import gzip
import json
import os
import re
import shlex
import subprocess
import sys
import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest
from support import COMMAND, DEMO, ROOT, analyze, document, flat, program, run
from support.cluster import documented_rules, with_kubelets
from support.journals import written
from support.live_cluster import (
    EVICTED,
    HASH,
    MACHINE,
    NOW,
    SECRET,
    Demo,
    add_deployment,
    add_event,
    add_node,
    add_pod,
    ago,
    killed,
    owned_by,
    template,
)

from forensics.collect import kubelet

GONE_NODE = "gke-prod-pool-1-x7k2"


@pytest.fixture(scope="module")
def cluster(empty_cluster):
    for namespace in ("shop", "batch", "web", "wide"):
        empty_cluster.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
    empty_cluster.demo = Demo(empty_cluster)
    for node in ("down", *(f"n{at}" for at in range(7))):
        add_node(
            empty_cluster, node, f"gce://acme-prod/europe-west1-b/{node}", "127.0.0.9" if node == "n6" else "127.0.0.1"
        )
    add_deployment(empty_cluster, "web", "checkout", [("bbbbb", "down", killed()), ("ccccc", "n0", None)])
    add_deployment(empty_cluster, "web", "checkout-db", [("ddddd", "down", killed())])
    add_deployment(empty_cluster, "web", "front", [("bbbbb", "worker-1", None)])
    add_deployment(empty_cluster, "web", "search", [("bbbbb", "n0", None)])
    add_event(empty_cluster, "web", f"search-{HASH}-zzzzz", GONE_NODE, "Evicted", EVICTED)
    add_deployment(
        empty_cluster, "wide", "api", [(f"bbbb{'bcdfghj'[at]}", f"n{at}", killed(10 + at)) for at in range(7)]
    )
    spec = {"template": template("backup")}
    spec["template"]["spec"]["restartPolicy"] = "Never"
    empty_cluster.create(
        "/apis/batch/v1/namespaces/web/cronjobs",
        {"metadata": {"name": "backup"}, "spec": {"schedule": "@daily", "jobTemplate": {"spec": spec}}},
    )
    body = template("backup")
    body["metadata"]["labels"]["job-name"] = "backup-29000000"
    add_pod(empty_cluster, "web", "backup-29000000-bbbbb", "down", killed(), owned_by("Job", "backup-29000000"), body)
    empty_cluster.grant("reader", documented_rules())
    empty_cluster.grant("developer", [{"apiGroups": [""], "verbs": ["list"], "resources": ["pods", "events"]}], "web")
    return empty_cluster


@pytest.fixture(autouse=True)
def nodes(cluster, tmp_path_factory, monkeypatch):
    """Answer for worker-1 with the demo's journal. No other node can be reached."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    mocks = SimpleNamespace(of={"worker-1": cluster.demo.kubelet()}, asked=set())

    def answer(node, path):
        mocks.asked.add(node)
        return mocks.of[node](path) if node in mocks.of else None

    with with_kubelets(cluster, answer) as port:
        monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig(port=port)))
        yield mocks


def why(*arguments, stdin=None):
    return document("why", *arguments, stdin=stdin)


def pods_in(report):
    return sorted(finding["pod"] for finding in report["findings"] if finding["pod"])


def refusal(*arguments, stdin=None):
    result = run("why", *arguments, stdin=stdin)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


def test_the_kubelets_journal_file_states_the_cause_of_a_kill(nodes):
    (finding,) = map(flat, why("nightly-report", "-n", "batch")["findings"])
    assert (finding["cause"], finding["basis"], finding["victim_pid"]) == ("pod_limit", "stated", 500)
    nodes.of["worker-1"].files.clear()
    report = why("nightly-report", "-n", "batch")
    assert [finding["cause"] for finding in report["findings"]] == ["undetermined"]
    assert any("--debug-pod" in note for note in report["notes"])


@pytest.mark.parametrize(
    "words",
    [
        ["deploy/checkout"],
        ["deployment", "checkout"],
        ["Deployments.apps/checkout"],
        [f"rs/checkout-{HASH}"],
        [f"checkout-{HASH}-bbbbb"],
    ],
)
def test_a_target_is_spelt_as_for_kubectl_and_brings_no_namesake(words):
    assert pods_in(why(*words, "-n", "web")) == [f"checkout-{HASH}-bbbbb"]


def test_a_cronjob_brings_the_pods_of_its_jobs():
    assert pods_in(why("cj/backup", "-n", "web")) == ["backup-29000000-bbbbb"]


def test_without_a_target_the_scope_is_the_contexts_namespace_or_the_cluster():
    assert pods_in(why()) == ["cart", "thumbnailer"]
    assert {finding["namespace"] for finding in why("-A")["findings"]} >= {"shop", "batch", "web", "wide"}


def test_a_node_gives_what_its_capture_gives():
    live, captured = (
        sorted((finding["kind"], finding["cause"], finding["pod"] or "") for finding in report["findings"])
        for report in (why("node/worker-1"), analyze(DEMO))
    )
    assert live == captured


def test_only_the_target_is_fetched_with_neighbours_where_a_node_ran_short(nodes, tmp_path):
    why("deploy/checkout", "-n", "web", "--save", tmp_path / "a.tar.gz")
    saved = gzip.decompress((tmp_path / "a.tar.gz").read_bytes())
    assert nodes.asked == {"down"}
    assert b'"kind": "ReplicaSet"' in saved
    assert b"checkout-db" not in saved
    why("thumbnailer", "--save", tmp_path / "b.tar.gz")
    assert f'"name": "front-{HASH}-bbbbb"'.encode() in gzip.decompress((tmp_path / "b.tar.gz").read_bytes())


@pytest.mark.parametrize("target", ["node/worker-1", "thumbnailer"])
def test_the_saved_bundle_gives_the_same_findings(target, tmp_path):
    live = why(target, "--save", path := tmp_path / "evidence.tar.gz")
    saved = json.loads(
        json.dumps(analyze(path, *(["--pod", target] if "/" not in target else []))).replace(f"{path}!", "")
    )
    assert live["findings"] == saved["findings"] != []
    assert live.get("problems") == saved.get("problems")
    assert path.stat().st_mode & 0o777 == 0o600


def test_no_free_text_of_a_binary_journal_or_a_workload_is_saved(cluster, nodes, tmp_path):
    last = {key: cluster.demo.entries[-1][key] for key in ("__REALTIME_TIMESTAMP", "_HOSTNAME", "_BOOT_ID")}
    klog = "E0102 04:47:00.000000 214 prober.go:1] "
    nodes.of["worker-1"] = cluster.demo.kubelet(
        *(
            last | {"SYSLOG_IDENTIFIER": sender, "_CMDLINE": SECRET, "MESSAGE": message} | more
            for sender, message, more in (
                ("sudo", f"COMMAND=/bin/login {SECRET}", {}),
                ("kubelet", f'{klog}"Probe failed" output="{SECRET}"', {}),
                ("kubelet", f'{klog}"Error" err=<\nJan 02 04:47:00 {SECRET} kernel: a\n>', {}),
                ("kernel", f"audit: a1={SECRET}\n{SECRET}", {"_TRANSPORT": "kernel"}),
                ("kernel", f"Killed process 9 ({SECRET}) total-vm:1kB, anon-rss:1kB", {"_TRANSPORT": "syslog"}),
                (f"docker run {SECRET}", "a", {}),
                ("dockerd", f'Removing image "{SECRET}" to free 1 bytes', {"CONTAINER_NAME": "app"}),
            )
        )
    )
    why("-A", "--node", "worker-1", "--save", tmp_path / "evidence.tar.gz")
    saved = gzip.decompress((tmp_path / "evidence.tar.gz").read_bytes())
    assert SECRET.encode() not in saved
    assert b"Killed process 500" in saved
    assert b'"kind": "CronJob"' in saved


def test_only_the_journal_files_that_cover_the_time_are_fetched(cluster, nodes):
    def rotated(age):
        return f"journal/{MACHINE}/system@{'a' * 32}-{1:016x}-{int((NOW - age).timestamp() * 1e6):016x}.journal"

    mock, entries = nodes.of["worker-1"], cluster.demo.entries
    covering = rotated(timedelta(hours=5))
    mock.files = {
        f"journal/{MACHINE}/system.journal": written(entries[-20:]),
        covering: written(entries[:-20]),
        rotated(timedelta(hours=9)): b"",
        f"journal/{MACHINE}/user-1000.journal": b"",
        f"journal/{'6' * 32}/system.journal": b"",
    }
    assert [finding["basis"] for finding in why("nightly-report", "-n", "batch")["findings"]] == ["stated"]
    assert [path for path in mock.asked if path.endswith(".journal")] == [
        f"logs/journal/{MACHINE}/system.journal",
        f"logs/{covering}",
    ]


def test_a_journal_under_another_machine_id_is_found(nodes):
    mock = nodes.of["worker-1"]
    mock.files = {path.replace(MACHINE, "6" * 32): content for path, content in mock.files.items()}
    assert [finding["basis"] for finding in why("nightly-report", "-n", "batch")["findings"]] == ["stated"]


def test_a_healthy_target_is_told_so_with_what_was_checked():
    report = why("deploy/front", "-n", "web", "--exit-code")
    assert not report["findings"]
    assert report["headline"].startswith(
        "No OOM kill or eviction is shown for deploy/front in web. Checked: the status of 1 pod;"
    )
    assert "the logs of worker-1" in report["headline"]
    assert report["notes"][-1].endswith("findings outside this scope: ask about node/worker-1 to see them.")
    assert run("why", "deploy/checkout", "-n", "web", "--exit-code").exit_code == 1


def test_a_log_that_was_not_read_is_not_said_to_be_checked():
    headline = why(f"checkout-{HASH}-ccccc", "-n", "web")["headline"]
    assert "Not checked: the kernel's log of n0" in headline
    assert "the logs of" not in headline


@pytest.mark.parametrize("words", [["deploy/search"], [f"search-{HASH}-zzzzz"], [f"node/{GONE_NODE}"]])
def test_a_pod_and_node_that_are_gone_are_answered_from_events_with_the_providers_query(nodes, words):
    report = why(*words, "-n", "web")
    assert [(finding["cause"], finding["node"]) for finding in report["findings"]] == [("memory_pressure", GONE_NODE)]
    (note,) = (note for note in report["notes"] if "the node is gone" in note)
    assert f'gcloud logging read \'(resource.labels.node_name="{GONE_NODE}"' in note
    assert "--project=acme-prod" in note
    assert GONE_NODE not in nodes.asked


def test_of_many_nodes_those_with_the_latest_trouble_are_asked(nodes):
    report = why("deploy/api", "-n", "wide")
    assert len(report["findings"]) == 7
    assert nodes.asked == {f"n{at}" for at in range(5)}
    assert any("2 more nodes" in note and "n5 and n6" in note for note in report["notes"])


def test_since_takes_an_age():
    assert len(why("deploy/api", "-n", "wide", "--since", f"{NOW - timedelta(minutes=12.5)}")["findings"]) == 3
    assert "within the filters" in why("deploy/api", "-n", "wide", "--since", "1m")["headline"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["deploy/chekout", "-n", "web"], "The nearest: deploy/checkout"),
        (["checkout", "-n", "web"], "The nearest: deploy/checkout"),
        (["deploy/checkout"], "`deploy/checkout -n web`"),
        (["worker-1"], "`node/worker-1`"),
        (["node/worker-2"], "The nearest: node/worker-1"),
        (["web/checkout"], "type `checkout -n web`"),
        (["secret/a"], "none of pod, deploy"),
        (["pod/a?b"], "cannot be the name"),
        (["cart", "-A"], "one namespace"),
        (["-n", "wbe"], "no namespace wbe. The nearest: web"),
        (["cart", "--context", "expired"], "logged in"),
        (["cart", "--context", "nobody"], "resources: [pods], verbs: [list]"),
    ],
)
def test_what_cannot_be_answered_is_refused_with_a_way_on(words, said, tmp_path):
    assert said in refusal(*words, "--save", tmp_path / "evidence.tar.gz")
    assert not list(tmp_path.iterdir())


def test_each_missing_permission_costs_its_part_and_is_named_once():
    report = why("deploy/checkout", "deploy/checkout-db", "-n", "web", "--context", "developer")
    assert pods_in(report) == [f"checkout-{HASH}-bbbbb", f"checkout-db-{HASH}-ddddd"]
    for rule in (
        "[apps], resources: [deployments, replicasets], verbs: [list]",
        "[nodes/proxy], verbs: [get]",
        "[nodes], verbs: [list]",
        "[services], verbs: [list]",
    ):
        assert sum(rule in note for note in report["notes"]) == 1


def test_a_node_that_never_answers_is_given_up(nodes, monkeypatch):
    monkeypatch.setattr(kubelet, "FIRST_ANSWER_S", 1)
    released = threading.Event()
    nodes.of["down"] = lambda _path: released.wait(60) and None
    report = why("deploy/checkout", "-n", "web")
    released.set()
    assert len(report["findings"]) == 1
    assert any("nodes/down/: no answer in" in note for note in report["notes"])


def test_the_documented_role_suffices_and_only_reads(cluster):
    for words in (
        ["deploy/checkout", "-n", "web"],
        ["thumbnailer"],
        ["node/worker-1"],
        ["-A"],
        ["cj/backup", "-n", "web"],
    ):
        assert not [note for note in why(*words, "--context", "reader")["notes"] if "Forbidden" in note]
    refusal("typo", "--context", "reader")
    requests = cluster.requests_of("reader")
    assert {request["verb"] for request in requests} == {"get", "list"}
    touched = {request["objectRef"]["resource"] for request in requests if "objectRef" in request}
    assert "replicasets" in touched
    assert not touched & {"secrets", "configmaps"}


def alert(status="firing", **labels):
    return {"status": status, "labels": {"alertname": "Some", "job": "kube-state-metrics"} | labels}


def test_an_alert_names_the_targets():
    alerts = [
        alert(namespace="web", deployment="checkout", pod="kube-state-metrics-5d6f7-abcde"),
        alert(namespace="batch", pod="nightly-report"),
        alert(namespace="web", pod="long-gone"),
        alert("resolved", namespace="shop", pod="cart"),
    ]
    report = why("-", stdin=json.dumps({"version": "4", "alerts": alerts}))
    assert pods_in(report) == [f"checkout-{HASH}-bbbbb", "nightly-report"]
    assert any("no pod/long-gone in namespace web" in note for note in report["notes"])


def test_a_node_exporters_alert_names_its_node_by_address():
    payload = json.dumps(
        [alert(job="node-exporter", instance="127.0.0.9:9100", namespace="ops", pod="node-exporter-bbbbb")]
    )
    assert {finding["node"] for finding in why("-", stdin=payload.encode("utf-16"))["findings"]} == {"n6"}


@pytest.mark.parametrize(
    ("payload", "said"),
    [
        ("", "no JSON"),
        ("Killed process 1", "analyze -"),
        ('{"items": []}', "no alerts"),
        (json.dumps([alert(pod="$(a)")]), "No alert has a label"),
    ],
)
def test_what_is_no_alert_is_refused(payload, said):
    assert said in refusal("-", stdin=payload)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        (["-n", "web", "deploy/che"], ["deploy/checkout", "deploy/checkout-db", ":4"]),
        (["c"], ["cronjob/", "cart", ":4"]),
        (["de"], ["deploy/", ":6"]),
        (["no/w"], ["no/worker-1", ":4"]),
        (["--context", "expired", "pod/"], [":4"]),
    ],
)
def test_targets_complete(typed, offered):
    script = "from forensics.cli.kubectl_completion import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "why", *typed], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == offered


def test_a_culprit_brings_its_victims():
    report = why("cart")
    assert pods_in(report) == ["cart", "thumbnailer"]
    assert [problem["culprit"]["name"] for problem in report["problems"]] == ["Pod/cart"]
    assert [problem["culprit"]["name"] for problem in why("thumbnailer")["problems"]] == ["Pod/cart"]


def test_a_baseline_leaves_only_what_is_new_or_has_recurred(cluster, tmp_path):
    def news():
        result = run("why", "-n", "job", "--baseline", seen, "--update-baseline", "--exit-code", "-o", "json")
        report = json.loads(result.stdout)
        assert result.exit_code == bool(report["problems"])
        return sorted({finding["workload"] for finding in report["findings"]})

    seen = tmp_path / "seen.json"
    cluster.create("/api/v1/namespaces", {"metadata": {"name": "job"}})
    for name in ("a", "b"):
        add_deployment(cluster, "job", name, [("bbbbb", "down", killed(30))])
    assert news() == ["Deployment/a", "Deployment/b"]
    assert news() == news() == []
    assert "Nothing is new" in why("-n", "job", "--baseline", seen)["headline"]
    cluster.request("PATCH", f"/api/v1/namespaces/job/pods/b-{HASH}-bbbbb/status", {"status": killed(2)})
    add_deployment(cluster, "job", "c", [("bbbbb", "down", killed(40))])
    assert news() == ["Deployment/b", "Deployment/c"]
    assert news() == []


def test_evidence_that_expires_is_no_news(nodes, tmp_path):
    (seen := tmp_path / "seen.json").write_text(json.dumps(why("nightly-report", "-n", "batch")), "utf-16")
    nodes.of.clear()
    assert not why("nightly-report", "-n", "batch", "--baseline", seen)["findings"]


def test_a_file_that_is_no_baseline_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "notes.json"
    assert "first run writes it" in refusal("cart", "--baseline", path)
    path.write_text("{}")
    assert "is no report" in refusal("cart", "--baseline", path, "--update-baseline")
    assert "would be overwritten" in refusal("cart", "--baseline", path, "--output-file", path)
    assert path.read_text() == "{}"


def test_the_documented_alert_and_scheduled_job_work_through_kubectl(tmp_path, monkeypatch):
    scripts = {"kubectl-inquest": f'PYTHONPATH={ROOT} exec {shlex.join(COMMAND)} "$@"', "mail": "cat >> mailed"}
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    *_, enrich, job = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "why.md").read_text(), re.DOTALL)

    def printed(script):
        return subprocess.run(
            ["/bin/sh", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    assert "web/checkout" in printed(enrich.replace('"shop"', '"web"'))
    printed(job)
    first = (tmp_path / "mailed").read_text()
    assert "shop/cart" in first
    printed(job)
    assert (tmp_path / "mailed").read_text() == first


def test_an_answer_opens_with_the_targets_state():
    assert why("deploy/checkout", "-n", "web")["state"] == ["Now: deploy/checkout has 0 of 2 pods ready (1 restart)."]


def test_a_restart_loop_is_named_and_its_log_gives_only_a_phrase(cluster, tmp_path, monkeypatch):
    ended = {"reason": "Error", "exitCode": 1, "finishedAt": ago(minutes=1)}
    looping = {"name": "app", "restartCount": 14, "lastState": {"terminated": ended}}
    add_deployment(cluster, "web", "looper", [("bbbbb", "n0", {"phase": "Running", "containerStatuses": [looping]})])
    report = why("deploy/looper", "-n", "web")
    assert report["headline"].startswith(f"Container app of web/looper-{HASH}-bbbbb has restarted 14 times.")
    assert [loop["reason"] for loop in report["restarts"]] == ["exit"]
    script = (
        f'case "$*" in *"/log?"*) echo "{SECRET} java.lang.OutOfMemoryError";; *) exec {program("kubectl")} "$@";; esac'
    )
    (tmp_path / "kubectl").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "kubectl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    report = why("deploy/looper", "-n", "web", "--logs", "--save", saved := tmp_path / "saved.tar.gz")
    assert [loop["reason"] for loop in report["restarts"]] == ["heap_exhausted"]
    assert SECRET.encode() not in gzip.decompress(saved.read_bytes())


def test_an_alert_about_another_cluster_is_refused():
    def alert(name):
        return json.dumps([{"labels": {"namespace": "web", "deployment": "checkout", "cluster": name}}])

    assert "about cluster staging" in refusal("-", stdin=alert("staging"))
    assert why("-", stdin=alert("test"))["findings"]
    assert why("-", "--cluster", "staging", stdin=alert("staging"))["findings"]


def test_a_cluster_that_cannot_be_read_costs_only_its_part_and_commands_name_their_context():
    report = why("deploy/checkout", "-n", "web", "--context", "adm*", "--context", "expired")
    (problem,) = report["problems"]
    assert (problem["cluster"], report["headline"].endswith("Not read: expired.")) == ("admin", True)
    assert problem["actions"][0]["command"].startswith("kubectl --context admin -n web patch")
    assert any("expired: everything" in note for note in report["notes"])
