"""The morning after: the demo's pods, events and node are gone, and only a log store has them."""

import gzip
import json

import pytest
from support import DEMO, analyze, document, run
from support.cluster import documented_rules, with_kubelets
from support.live_cluster import SECRET, Demo, add_node, ago
from support.log_stores import CloudLogging, MockLoki, aws_variables, cloudwatch, gcloud_variables, iso, serving

from forensics.collect.stores import amazon, google, loki

GKE, EKS = "gke_acme_europe-west1_prod", "arn:aws:eks:eu-west-1:111122223333:cluster/prod"
KILLED = ("why", "nightly-report", "-n", "batch", "--no-history")
CALLER = "system:serviceaccount:kube-system:karpenter"


@pytest.fixture(scope="module")
def cluster(empty_cluster):
    for name in ("shop", "batch", "logs"):
        empty_cluster.create("/api/v1/namespaces", {"metadata": {"name": name}})
    demo = Demo(empty_cluster)
    empty_cluster.pods, empty_cluster.events = (
        empty_cluster.get(f"/api/v1/{it}")["items"] for it in ("pods", "events")
    )
    for name in ("shop", "batch", "default"):
        empty_cluster.request("DELETE", f"/api/v1/namespaces/{name}/pods?gracePeriodSeconds=0")
        empty_cluster.request("DELETE", f"/api/v1/namespaces/{name}/events")
    empty_cluster.request("DELETE", "/api/v1/nodes/worker-1")
    add_node(empty_cluster, "worker-2")
    empty_cluster.grant("reader", documented_rules())
    entries = [(it["__REALTIME_TIMESTAMP"], it.get("SYSLOG_IDENTIFIER"), it["MESSAGE"]) for it in demo.entries]
    empty_cluster.lines = [line for line in entries if line[1] in ("kernel", "kubelet", "containerd")]
    empty_cluster.lines.append((entries[-1][0], "kubelet", f"I0101 00:00:00.000000 1 x.go:1] token={SECRET}"))
    return empty_cluster


@pytest.fixture
def in_cloud(cluster, tmp_path, monkeypatch):
    """Name the cluster's entry as a provider's tool does, and point that tool at loopback."""

    def configure(entry, variables, port=None):
        config = cluster.kubeconfig("reader", port).read_text().replace('"test"', json.dumps(entry))
        (tmp_path / "config").write_text(config)
        own = {"HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "config"), "NO_PROXY": "127.0.0.1"}
        for name, value in (own | variables).items():
            monkeypatch.setenv(name, value)

    return configure


def gke_entries(cluster):
    def entry(log, time, **fields):
        return {"logName": f"projects/acme/logs/{log}", "timestamp": time, "insertId": "x", **fields}

    def audited(resource, **fields):
        said = {"resourceName": f"core/v1/namespaces/{resource}", "authenticationInfo": {"principalEmail": CALLER}}
        return entry("cloudaudit.googleapis.com/activity", ago(seconds=30), protoPayload=said | fields)

    for time_us, program, message in cluster.lines:
        if program == "kernel":
            yield entry("serialconsole.googleapis.com/serial_port_1_output", iso(time_us), textPayload=f"{message}\r\n")
        else:
            log = "kubelet" if program == "kubelet" else "container-runtime"
            yield entry(log, iso(time_us), jsonPayload={"MESSAGE": message, "SYSLOG_IDENTIFIER": program})
    yield from (entry("events", ago(minutes=3), jsonPayload=event) for event in cluster.events)
    for pod in cluster.pods:
        leaky = pod | {"metadata": pod["metadata"] | {"annotations": {"token": SECRET}}}
        yield audited(f"{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}", response=leaky)
    yield audited("shop/pods/drained/eviction")


@pytest.fixture
def cloud_logging(cluster, in_cloud):
    with serving(mock := CloudLogging(list(gke_entries(cluster)))) as url:
        in_cloud(GKE, gcloud_variables(url))
        yield mock


def causes(report):
    return [(finding["pod"], finding["cause"], finding["basis"]) for finding in report["findings"] if finding["pod"]]


def commands(report):
    return [it["command"] or "" for problem in report["problems"] for it in (*problem["actions"], *problem["missing"])]


def test_cloud_logging_gives_the_stated_cause_of_a_pod_and_node_that_are_gone(cloud_logging, tmp_path):
    result = run(*KILLED, "-o", "json", "--save", saved := tmp_path / "saved.tar.gz")
    report = json.loads(result.stdout)
    assert causes(report) == [("nightly-report", "pod_limit", "stated")]
    assert ("nightly-report", "pod_limit", "stated") in causes(analyze(saved))
    assert "Asking Google Cloud Logging in project acme." in result.stderr
    assert report["state"] == ["Now: pod/nightly-report is gone."]
    assert not any("nightly-report" in command or "worker-1" in command for command in commands(report))
    assert SECRET.encode() not in gzip.decompress(saved.read_bytes())
    assert all("nightly-report" in asked or '"worker-1"' in asked for asked in cloud_logging.filters)


def test_cloud_logging_names_who_evicted_a_pod(cloud_logging):
    (finding,) = document("why", "drained", "-n", "shop", "--no-history")["findings"]
    assert (finding["cause"], finding["facts"]["requested_by"]) == ("api_eviction", CALLER)


def test_no_store_is_asked_when_declined(cloud_logging):
    assert run(*KILLED, "--no-log-store").exit_code == 2
    assert not cloud_logging.filters


def test_a_refusal_is_a_gap_and_no_empty_log(cloud_logging):
    cloud_logging.fails_from_page = 0
    result = run(*KILLED)
    assert result.exit_code == 2
    assert "PERMISSION_DENIED" in result.stderr


@pytest.mark.parametrize("said", ["PERMISSION_DENIED", "more than 100 rows"])
def test_a_log_that_breaks_off_is_a_gap_and_is_not_taken_for_whole(cloud_logging, monkeypatch, said):
    if "rows" in said:
        monkeypatch.setattr(google, "MOST_LINES", 100)
    else:
        cloud_logging.fails_from_page = 1
    report = document(*KILLED)
    assert any("stored-journal.log" in note and said in note for note in report["notes"])
    assert {row["completeness"] for row in report["coverage"] if row["component"] == "kubelet"} == {"filtered"}


@pytest.fixture(scope="module")
def moto(cluster, tmp_path_factory):
    def stream(program):
        return [
            (time_us, {"message": message})
            for time_us, by, message in sorted(cluster.lines, key=lambda it: it[0])
            if by == program
        ]

    patches = [
        {
            "auditID": "x",
            "verb": "patch",
            "user": {"username": "system:node:worker-1", "extra": {"key": SECRET}},
            "objectRef": {"resource": "pods", "subresource": "status", **pod["metadata"]},
            "responseStatus": {"code": 200},
            "responseObject": pod,
        }
        for pod in cluster.pods
    ]
    groups = {
        "/aws/containerinsights/prod/dataplane": {
            f"worker-1-dataplane.systemd.{unit}.service": stream(unit) for unit in ("kubelet", "containerd")
        },
        "/aws/containerinsights/prod/host": {"worker-1.host.dmesg": stream("kernel")},
        "/aws/eks/prod/cluster": {"kube-apiserver-audit-1": [(stream("kernel")[-1][0], it) for it in patches]},
    }
    with cloudwatch(groups, tmp_path_factory.mktemp("moto")) as url:
        yield url


def test_cloudwatch_gives_the_stated_cause_and_names_a_cut(moto, in_cloud, monkeypatch, tmp_path):
    in_cloud(EKS, aws_variables(moto))
    report = document(*KILLED, "--save", saved := tmp_path / "saved.tar.gz")
    assert causes(report) == [("nightly-report", "pod_limit", "stated")]
    assert any("CloudWatch Logs in eu-west-1 was asked" in note for note in report["notes"])
    assert SECRET.encode() not in gzip.decompress(saved.read_bytes())
    monkeypatch.setattr(amazon, "MOST_LINES", 50)
    assert any("more than 50 rows" in note for note in document(*KILLED)["notes"])


def test_cloudwatch_without_the_group_says_so(moto, in_cloud):
    in_cloud("staging.eu-west-1.eksctl.io", aws_variables(moto))
    assert "ResourceNotFoundException" in run(*KILLED).stderr


def test_aws_follows_pages_and_never_starts_a_query_that_is_billed(in_cloud):
    targets = []

    def respond(_path, body, headers):
        targets.append(headers["X-Amz-Target"].rpartition(".")[2])
        if "nextToken" not in json.loads(body):
            return 200, {"events": [], "nextToken": "more"}
        return 400, {"__type": "AccessDeniedException", "message": "not authorized"}

    with serving(respond) as url:
        in_cloud(EKS, aws_variables(url))
        assert "AccessDeniedException" in run(*KILLED).stderr
    assert targets == ["FilterLogEvents"] * 2


def loki_rows(cluster, name="prod"):
    for at, (time_us, program, message) in enumerate(cluster.lines):
        labels = {"job": "integrations/kubernetes/journal", "cluster": name, "instance": "worker-1"}
        level = {"level": "error" if "Killed" in message else "info"}
        yield time_us + at, labels | level | ({} if program == "kernel" else {"unit": f"{program}.service"}), message
    for event in cluster.events:
        about, source = event["involvedObject"], event.get("source", {})
        line = f"name={about['name']} kind={about['kind']} sourcecomponent={source.get('component')}"
        line += f" sourcehost={source.get('host')} reason={event['reason']} type=Warning count=1"
        labels = {
            "job": "integrations/kubernetes/eventhandler",
            "cluster": name,
            "namespace": about.get("namespace", ""),
        }
        yield cluster.lines[-1][0], labels, f"{line} msg={json.dumps(event['message'])}"


def test_loki_gives_what_the_nodes_own_logs_did_across_pages(cluster, in_cloud, monkeypatch):
    monkeypatch.setattr(loki, "PAGE_LINES", 200)
    in_cloud("prod", {"KUBE_INQUEST_LOKI_TENANT": "team-a"})
    with serving(mock := MockLoki(loki_rows(cluster), "team-a")) as url:
        report = document("why", "node/worker-1", "--no-history", "--loki", url)
    logs = analyze(*(DEMO / name for name in ("kubelet.log", "containerd.log", "dmesg.txt")))
    assert sorted(it["cause"] for it in report["findings"]) == sorted(it["cause"] for it in logs["findings"])
    assert mock.pages > 4
    assert not any(command.startswith(("du ", "journalctl", "kubectl debug")) for command in commands(report))


def test_loki_is_found_in_the_cluster_and_another_clusters_events_are_refused(cluster, in_cloud):
    service = {"metadata": {"name": "loki-gateway"}, "spec": {"ports": [{"name": "http", "port": 80}]}}
    cluster.create("/api/v1/namespaces/logs/services", service)
    cluster.create("/api/v1/namespaces/logs/endpoints", {"metadata": service["metadata"]})
    mock = MockLoki(loki_rows(cluster, "eu-1"))

    def answer(_name, path):
        status, said = mock(f"/{path}")
        return status, json.dumps(said).encode()

    try:
        with with_kubelets(cluster, answer) as port:
            in_cloud("prod", {}, port)
            assert "holds lines of cluster eu-1" in run("why", "cart", "-n", "shop").stderr
            report = document("why", "cart", "-n", "shop", "--cluster", "eu-1")
    finally:
        cluster.request("DELETE", "/api/v1/namespaces/logs/services/loki-gateway")
    assert ("cart", "memory_pressure", "stated") in causes(report)


def test_loki_without_its_tenant_says_which_option_gives_it(cluster, in_cloud):
    in_cloud("prod", {})
    with serving(MockLoki(loki_rows(cluster), "team-a")) as url:
        assert "--loki-tenant" in run("why", "cart", "-n", "shop", "--loki", url).stderr
