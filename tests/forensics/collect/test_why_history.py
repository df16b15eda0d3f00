"""`why` and `collect` with a real kube-apiserver, and a real Prometheus behind one of its services."""

import gzip
import json
from urllib.error import HTTPError

import pytest
from support import analyze, document, run
from support.cluster import documented_rules, with_kubelets
from support.live_cluster import add_node
from support.metrics_servers import HISTORY, SINCE, UNTIL, get, prometheus

RANGE = ("--since", SINCE, "--until", UNTIL)
SERVICE = "kps-kube-prometheus-stack-prometheus"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with prometheus("limits", tmp_path_factory.mktemp("prometheus")) as address:
        yield address


@pytest.fixture(scope="module")
def cluster(empty_cluster):
    """The capture's pods, events and node are all gone. Only its history is left."""
    for namespace in ("shop", "monitoring"):
        empty_cluster.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
    add_node(empty_cluster, "ip-10-0-0-1", "aws:///eu-west-1a/i-0123456789abcdef0")
    for name in ("app-prometheus", SERVICE):
        service = {"metadata": {"name": name}, "spec": {"ports": [{"name": "http-web", "port": 9090}]}}
        empty_cluster.create("/api/v1/namespaces/monitoring/services", service)
        empty_cluster.create("/api/v1/namespaces/monitoring/endpoints", {"metadata": {"name": name}})
    empty_cluster.grant("reader", documented_rules())
    empty_cluster.grant("developer", [rule for rule in documented_rules() if "services/proxy" not in rule["resources"]])
    return empty_cluster


@pytest.fixture(autouse=True)
def services(cluster, url, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def answer(name, path):
        if name == "app-prometheus:9090":  # One that watches no pods.
            return 200, b'{"status":"success","data":[]}'
        try:
            return (200, get(f"{url}/{path}")) if name == f"{SERVICE}:9090" else None
        except HTTPError as error:
            return error.code, error.read()

    with with_kubelets(cluster, answer) as port:
        monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig("reader", port=port)))
        yield


def known_words(report, name):
    kept = ("id", "culprit", "pattern", "count")
    return [{key: problem[key] for key in kept} for problem in report["problems"] if problem["culprit"]["name"] == name]


def test_a_workload_that_is_gone_is_answered_from_the_clusters_own_prometheus(cluster, tmp_path):
    result = run("why", "deploy/mailer", *RANGE, "-o", "json", "--save", tmp_path / "evidence.tar.gz")
    assert f"Reading history from service monitoring/{SERVICE}:9090." in result.stderr
    report = json.loads(result.stdout)
    assert {finding["workload"] for finding in report["findings"]} == {"Deployment/mailer"}
    assert [problem["pattern"] for problem in report["problems"]] == ["growth"]
    for other in (tmp_path / "evidence.tar.gz", HISTORY / "limits" / "metrics.json.gz"):
        assert known_words(report, "Deployment/mailer") == known_words(analyze(other), "Deployment/mailer")
    assert any(SERVICE in note for note in report["notes"])
    assert any("the node is gone" in note and 'like "pool-a-7"' in note for note in report["notes"])
    requests = cluster.requests_of("reader")
    assert {request["verb"] for request in requests} == {"get", "list"}


def test_a_workload_that_only_history_knows_can_be_healthy():
    report = document("why", "deploy/cache", *RANGE)
    assert not report["findings"]
    assert f"history from service monitoring/{SERVICE}:9090" in report["headline"]
    assert run("why", "deploy/never", *RANGE).exit_code == 2


def test_a_named_server_is_asked_instead(url):
    result = run("why", "deploy/api", *RANGE, "-o", "json", "--prometheus", url, "--context", "developer")
    assert [problem["pattern"] for problem in json.loads(result.stdout)["problems"]] == ["growth"]
    assert SERVICE not in result.output


def test_history_can_be_declined_or_forbidden():
    assert "history" not in run("why", "node/ip-10-0-0-1", "--no-history").stderr.split("note:")[0]
    notes = document("why", "node/ip-10-0-0-1", "--context", "developer")["notes"]
    assert sum("resources: [services/proxy], verbs: [get]" in note for note in notes) == 1


def test_collect_keeps_history_with_only_the_labels_that_are_read(tmp_path):
    path = tmp_path / "evidence.tar.gz"
    assert run("collect", "--since", SINCE, "--output-file", path).exit_code == 0
    assert {"Deployment/api", "Deployment/mailer"} <= {finding["workload"] for finding in analyze(path)["findings"]}
    assert b'"host_network"' in gzip.decompress((HISTORY / "limits" / "metrics.json.gz").read_bytes())
    assert b'"host_network"' not in gzip.decompress(path.read_bytes())
