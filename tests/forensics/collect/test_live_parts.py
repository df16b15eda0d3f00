"""The choices that `why` and `collect` make without a server."""

import json
import shlex
from datetime import UTC, datetime

import pytest

from forensics.collect import alerts, services, strip
from forensics.collect.log_files import journals_for
from forensics.collect.plan import Span
from forensics.collect.stores import printed
from forensics.collect.targets import parsed


def at(hour):
    return datetime(2026, 3, 14, hour, tzinfo=UTC)


def journal(label):
    """`2` began at 02:00 and was rotated; `6~` was set aside at 06:00, after a crash."""
    if label == "active":
        return "system.journal"
    time = f"{int(at(int(label.rstrip('~'))).timestamp() * 1e6):016x}"
    return f"system@{time}-{'c' * 16}.journal~" if "~" in label else f"system@{'a' * 32}-{1:016x}-{time}.journal"


@pytest.mark.parametrize(
    ("start", "end", "wanted"),
    [
        (11, None, "active 10"),
        (3, 5, "6~ 2"),
        (7, 9, "8"),
        (9, 11, "active 10 8"),
        (1, 3, "6~ 2 0"),
        (1, None, "active 10 8 6~ 2 0"),
    ],
)
def test_journal_files_are_chosen_by_the_times_in_their_names(start, end, wanted):
    names = [*map(journal, ["0", "10", "2", "6~", "8", "active"]), "user-1000.journal"]
    assert journals_for(names, Span(at(start), end and at(end))) == [*map(journal, wanted.split())]


@pytest.mark.parametrize(
    ("target", "own", "foreign"),
    [
        ("deploy/web", "web-7d9c6b5f4-x2x8q", "web-db-7d9c6b5f4-x2x8q"),
        ("sts/db", "db-12", "db-backup-0"),
        ("ds/agent", "agent-x2x8q", "agent-proxy"),
        ("job/load", "load-3-x2x8q", "load-test-x2x8q"),
        ("cronjob/a.b", "a.b-29000000-x2x8q", "a-b-29000000-x2x8q"),
        (f"deploy/{'a' * 52}", f"{'a' * 52}-7d9c6x2x8q", f"{'a' * 52}-db-7dx2x8q"),
        (f"ds/{'a' * 60}", f"{'a' * 58}x2x8q", "a" * 63),
    ],
)
def test_a_pod_that_is_gone_is_known_by_its_name(target, own, foreign):
    (found,) = parsed([target])
    assert found.names_pod(None, own)
    assert not found.names_pod(None, foreign)
    assert not found.names_pod("other", own)


@pytest.mark.parametrize(
    ("labels", "wanted"),
    [
        (
            {"namespace": "ops", "pod": "kube-state-metrics-1", "exported_namespace": "shop", "exported_pod": "web-0"},
            ("pod/web-0", "shop"),
        ),
        ({"namespace": "ops", "pod": "kube-state-metrics-1", "node": "n1"}, ("node/n1", None)),
        (
            {"namespace": "ops", "pod": "kube-state-metrics-1", "uid": "u", "node": "n1"},
            ("pod/kube-state-metrics-1", "ops"),
        ),
        ({"namespace": "shop", "job": "kube-state-metrics", "job_name": "load"}, ("job/load", "shop")),
        ({"namespace": "shop", "workload": "db", "workload_type": "statefulset"}, ("sts/db", "shop")),
    ],
)
def test_an_exporters_own_labels_name_no_target(labels, wanted):
    ((target, _),) = alerts.targets_in(json.dumps({"alerts": [{"labels": labels}]}).encode())
    assert (str(target), target.namespace) == wanted


@pytest.mark.parametrize(
    ("node", "provider_id", "program", "since"),
    [
        ("n1", "gce://acme/zone/n1", "gcloud", "2026-03-14T09:00:00Z"),
        ("ip-10-0-1-2.ec2.internal", None, "id=$(aws", "1773478800"),
        ("aks-pool-1-vmss000002", None, "az", "2026-03-14T09:00:00Z"),
        ("ip-10-0-1-2", "k3s://ip-10-0-1-2", "logcli", "2026-03-14T09:00:00Z"),
    ],
)
def test_the_providers_query_names_the_node_and_the_time(node, provider_id, program, since):
    query = printed.log_query(node, provider_id, at(9), at(11))
    assert shlex.split(query)[0] == program
    assert f'"{node}"' in query
    assert since in query


def test_a_name_from_a_log_never_shapes_a_query():
    assert printed.log_query('a" OR $(b)', None, at(9), at(11)) is None


def test_only_stores_are_taken_for_prometheus_and_this_clusters_own_comes_first():
    listed = {
        "thanos-query": [10901, 10902],
        "kps-prometheus-node-exporter": [9100],
        "kps-kube-prometheus-stack-operator": [443],
        "prometheus-operated": [9090],
        "prometheus-adapter": [443],
        "kps-kube-prometheus-stack-prometheus": [8080, 9090],
        "vmselect-main": [8481],
    }
    trees = [
        {"metadata": {"namespace": "ops", "name": name}, "spec": {"ports": [{"port": port} for port in ports]}}
        for name, ports in listed.items()
    ]
    assert [
        candidate.path("/q").partition("services/")[2]
        for candidate in services.candidates(trees, services.PROMETHEUSES)
    ] == [
        "kps-kube-prometheus-stack-prometheus:9090/proxy/q",
        "prometheus-operated:9090/proxy/q",
        "thanos-query:10902/proxy/q",
        "vmselect-main:8481/proxy/select/0/prometheus/q",
    ]


def test_labels_that_are_not_read_become_a_number_that_keeps_scrapes_apart():
    rows = [{"metric": {"pod": "web", "annotation_token": f"planted-{at}"}, "values": [[1, "2"]]} for at in range(2)]
    body = {
        "status": "success",
        "data": {"resultType": "matrix", "result": rows},
        "warnings": ["planted"],
        "infos": ["planted"],
    }
    kept = b"".join(strip.Metrics().kept(json.dumps(body).encode()))
    assert b"planted" not in kept
    assert json.loads(kept)["warnings"]
    assert json.loads(kept)["data"]["result"] == [
        {"metric": {"pod": "web", "variant": number}, "values": [[1, "2"]]} for number in "12"
    ]
