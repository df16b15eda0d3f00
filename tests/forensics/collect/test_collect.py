"""`collect`, through a real kubectl against a real kube-apiserver and etcd, and with stand-ins for a node's programs."""

import gzip
import json
import re
import shlex
import shutil
import socket
import tarfile
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from types import SimpleNamespace

import pytest
from support import DEMO, LAB, analyze, assert_each_is_found, flat, run, verdicts
from support.cluster import MockKubelet, documented_rules, free_ports, with_kubelets
from support.journals import written

from forensics.collect import local

SECRET = "planted-7f3a"  # noqa: S105
CAPTURE = LAB / "oom-cgroup-v1" / "input"
NODE = "edge-hnl-2"  # The node of that capture.
API_FILES = {"collection.json", "nodes.json", "pods.json", "events.json", "constraints.json"}
NODE_FILES = ("configz.json", "stats-summary.json", "journal/kubelet.log", "journal/runtime.log", "kernel.log")
EVICTED = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 80Mi. "


def plant(cluster):
    for namespace in ("shop", "batch"):
        cluster.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
    for node, port in zip((NODE, "down"), free_ports(2), strict=True):
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        cluster.create("/api/v1/nodes", {"metadata": {"name": node}, "status": status})
    container = {
        "name": "app",
        "image": "registry.example/app:1",
        "command": ["serve", f"{SECRET}-command"],
        "args": [f"--password={SECRET}-argument"],
        "env": [{"name": "DATABASE_URL", "value": f"{SECRET}-environment"}],
        "livenessProbe": {"exec": {"command": [f"{SECRET}-probe"]}},
        "readinessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "Key", "value": f"{SECRET}-header"}]}},
        "lifecycle": {"preStop": {"exec": {"command": [f"{SECRET}-hook"]}}},
        "resources": {"limits": {"memory": "64Mi"}},
    }
    spec = {
        "nodeName": "down",
        "restartPolicy": "Never",
        "containers": [container],
        "initContainers": [
            container | {"name": "setup", "livenessProbe": None, "readinessProbe": None, "lifecycle": None}
        ],
        "volumes": [{"name": "share", "csi": {"driver": "example.com", "volumeAttributes": {"key": SECRET}}}],
    }
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"spec": spec})}
    ended = {"reason": "OOMKilled", "exitCode": 137, "finishedAt": "2026-03-14T09:00:00Z", "message": SECRET}
    for namespace, name, status in (
        ("shop", "cart", {"containerStatuses": [{"name": "app", "state": {"terminated": ended}}]}),
        ("batch", "report", {"reason": "Evicted", "message": EVICTED}),
    ):
        cluster.create(
            f"/api/v1/namespaces/{namespace}/pods",
            {
                "metadata": {"name": name, "annotations": annotations},
                "spec": spec,
                "status": status | {"phase": "Failed"},
            },
        )
    cluster.create(
        "/api/v1/namespaces/shop/events",
        {
            "metadata": {"name": "cart.1"},
            "involvedObject": {"kind": "Pod", "namespace": "shop", "name": "cart"},
            "reason": "Unhealthy",
            "message": f"Liveness probe failed: {SECRET}-output",
        },
    )
    lists = {"apiGroups": [""], "verbs": ["list"], "resources": ["pods", "events"]}
    cluster.grant("reader", documented_rules())
    cluster.grant("developer", [lists], namespace="shop")


@pytest.fixture(scope="module")
def cluster(empty_cluster):
    plant(empty_cluster)
    return empty_cluster


@pytest.fixture(autouse=True)
def own_configuration(request, tmp_path_factory, monkeypatch):
    """Keep kubectl from the developer's clusters, cache and proxies."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    if "cluster" in request.fixturenames:
        monkeypatch.setenv("KUBECONFIG", str(request.getfixturevalue("cluster").kubeconfig()))


def stamped(name):
    """Return the capture's lines with their times, as if it had just been made."""
    lines = [line[16:] for line in (CAPTURE / name).read_text().splitlines() if not line.startswith(("--", " "))]
    start = datetime.now(UTC) - timedelta(minutes=30)
    return [
        (
            start + timedelta(seconds=at),
            re.sub(r"(?<=\]: [IWEF])\d{4} [\d:.]{15}", f"{start + timedelta(seconds=at):%m%d %T.%f}", line),
        )
        for at, line in enumerate(lines)
    ]


@pytest.fixture
def kubelet(cluster, monkeypatch):
    """Answer for NODE with a real kubelet's captured answers, which a test may change."""
    booted, mock = datetime(2027, 1, 2, 4, 50, tzinfo=UTC), MockKubelet(CAPTURE)
    mock.units = {"kubelet": stamped("kubelet.log"), "containerd": stamped("containerd.log")}
    mock.files["syslog"] = (
        b"".join(
            f"{booted:%b %d %T} {NODE} kernel: ".encode() + line
            for line in (CAPTURE / "dmesg.txt").read_bytes().splitlines(keepends=True)
        )
        + f"{booted:%b %d %T} {NODE} sudo[7]: COMMAND=/bin/login {SECRET}\n".encode()
    )
    mock.others = []

    def answer(node, path):
        return mock(path) if node == NODE else mock.others.append((node, path))

    with with_kubelets(cluster, answer) as port:
        monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig(port=port)))
        yield mock


@pytest.fixture
def programs(tmp_path_factory, monkeypatch):
    """Leave nothing on PATH but the stand-ins that a test adds. They record their calls."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / "cat").symlink_to(shutil.which("cat"))
    calls = folder / "calls"
    calls.touch()

    def add(name, script):
        (folder / name).write_text(f'#!/bin/sh\necho "{name} $*" >>{shlex.quote(str(calls))}\n{script}\n')
        (folder / name).chmod(0o755)

    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(local, "ROOT", str(folder))

    def put(path, content):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content)

    return SimpleNamespace(
        add=add, put=put, folder=folder, calls=lambda: [line.strip() for line in calls.read_text().splitlines()]
    )


def collected(folder, *arguments):
    path = folder / "evidence.tar.gz"
    result = run("collect", "--output-file", path, *arguments)
    assert result.exit_code == 0, result.output
    with tarfile.open(path) as archive:
        files = {member.name.removeprefix("evidence/"): archive.extractfile(member).read() for member in archive}
    record = json.loads(files["collection.json"])
    missing = dict(gap["missing"].split(": ", 1) for gap in record["not_collected"])
    return SimpleNamespace(path=path, files=files, record=record, missing=missing, said=result.stderr)


def refusal(folder, *arguments):
    result = run("collect", "--output-file", folder / "evidence.tar.gz", *arguments)
    assert result.exit_code == 2
    assert not list(folder.iterdir())
    assert len(result.stderr.splitlines()) == 1
    return result.stderr


def findings(path):
    return [flat(finding) for finding in analyze(path)["findings"]]


def files_of(node):
    return {f"nodes/{node}/{name}" for name in NODE_FILES}


def test_what_is_collected_explains_a_kill_and_an_eviction(cluster, tmp_path):
    bundle = collected(tmp_path)
    assert_each_is_found(
        [
            {"kind": "oom_kill", "namespace": "shop", "pod": "cart", "container": "app", "node": "down"},
            {"kind": "eviction", "cause": "memory_pressure", "namespace": "batch", "pod": "report"},
        ],
        findings(bundle.path),
    )
    assert "keeps real names" in bundle.said
    assert bundle.path.stat().st_mode & 0o777 == 0o600


def test_values_arguments_and_credentials_are_dropped(cluster, kubelet, tmp_path):
    assert SECRET.encode() in cluster.request("GET", "/api/v1/pods")
    whole = gzip.decompress(collected(tmp_path).path.read_bytes()).decode()
    for dropped in (SECRET, "last-applied-configuration", cluster.tokens["admin"]):
        assert dropped not in whole
    for kept in ("DATABASE_URL", "64Mi", "Liveness probe failed"):
        assert kept in whole


def test_a_forbidden_user_keeps_their_own_namespace(cluster, tmp_path):
    bundle = collected(tmp_path, "--context", "developer")
    assert set(bundle.files) == API_FILES - {"nodes.json", "constraints.json"}
    for rule in ("[nodes], verbs: [list]", "[pods], verbs: [list]", "[nodes/proxy], verbs: [get]", "[cronjobs, jobs]"):
        assert bundle.said.count(rule) == 1
    for name, gap in bundle.missing.items():
        assert 'forbidden: User "developer"' in gap
        assert f"Not collected: {name}: {gap}" in bundle.said
    assert bundle.missing["pods.json"].startswith("other namespaces")
    report = analyze(bundle.path)
    assert [finding["pod"] for finding in report["findings"]] == ["cart"]
    assert f"Not collected: nodes.json: {bundle.missing['nodes.json']}" in report["notes"]


def test_a_user_with_no_rights_is_told_each_permission(cluster, tmp_path):
    result = run("collect", "--context", "nobody", "--output-file", tmp_path / "evidence.tar.gz")
    assert result.exit_code == 2
    assert all(f"It needs list on {kind}: " in result.stderr for kind in ("nodes", "pods", "events"))
    assert not list(tmp_path.iterdir())


def test_an_unreachable_node_is_asked_once_and_the_rest_is_kept(kubelet, tmp_path):
    bundle = collected(tmp_path)
    assert set(bundle.files) == API_FILES | files_of(NODE)
    assert set(bundle.missing) == {"nodes/down/"}
    assert all("API server can reach" in gap and "nodes/proxy" not in gap for gap in bundle.missing.values())
    assert kubelet.others == [("down", "configz")]


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (503, "error trying to reach service: dial tcp 127.0.0.1:10250: connect: connection refused"),
        (400, f"lookup {NODE} on 127.0.0.1:53: no such host"),
    ],
)
def test_a_network_failure_is_not_taken_for_a_missing_permission(kubelet, tmp_path, status, message):
    failure = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": status, "message": message}
    kubelet.answers["configz"] = (
        status,
        json.dumps(failure | {"reason": HTTPStatus(status).phrase.replace(" ", "")}).encode(),
    )
    bundle = collected(tmp_path, "--node", NODE)
    assert set(bundle.missing) == {f"nodes/{NODE}/"}
    assert all(message in gap and "API server can reach" in gap for gap in bundle.missing.values())


def test_a_kubelets_answers_give_the_kills_of_its_capture(kubelet, tmp_path):
    bundle = collected(tmp_path, "--node", NODE, "--node", NODE)
    assert not bundle.missing
    assert "with 9 files" in bundle.said
    assert not kubelet.others
    settings, disks = (
        [node[key] for source in (bundle.path, CAPTURE) for node in analyze(source)["nodes"] if node["name"] == NODE]
        for key in ("settings", "disks")
    )
    assert settings[0] == settings[1] != []
    assert disks[0] == disks[1] != []
    expected = json.loads((CAPTURE.parent / "expected.json").read_text())["findings"]
    victims = [finding["facts"]["victim_pid"] for finding in expected if "victim_pid" in finding.get("facts", {})]
    assert victims
    assert_each_is_found([{"node": NODE, "victim_pid": pid} for pid in victims], findings(bundle.path))


def times_in(bundle, name="journal/kubelet.log"):
    return [line[:22] for line in bundle.files[f"nodes/{NODE}/{name}"].decode().splitlines()]


def routine(count, step, zone=timedelta(), at_once=1):
    """Return a kubelet's lines up to now. Its own stamp is in the node's zone."""
    now = datetime.now(UTC).replace(microsecond=0)
    times = [now - step * ((count - at) // at_once) for at in range(count)]
    return [(time, f'{NODE} kubelet[9]: I{time + zone:%m%d %T.%f} 9 kubelet.go:1] "SyncLoop"') for time in times]


def test_with_queries_off_a_syslog_file_serves(kubelet, tmp_path):
    kubelet.units = None
    bundle = collected(tmp_path, "--node", NODE)
    assert not bundle.missing
    assert b"Killed process" in bundle.files[f"nodes/{NODE}/kernel.log"]


def test_a_node_with_no_log_says_what_would_get_one(kubelet, tmp_path):
    kubelet.units, kubelet.files = None, {}
    assert "--debug-pod" in collected(tmp_path, "--node", NODE).missing[f"nodes/{NODE}/journal/"]


def test_rotated_syslog_files_are_read_back_to_since(kubelet, tmp_path):
    def log(days):
        return f"{datetime.now(UTC) - timedelta(days=days):%b %d %T} {NODE} kernel: [ {9 - days}.000000] a\n".encode()

    kubelet.files = {
        "kern.log": log(0),
        "kern.log.1": log(1),
        "kern.log.2.gz": gzip.compress(log(5)),
        "kern.log.3.gz": b"",
    }
    kept = collected(tmp_path, "--node", NODE, "--since", "3d").files[f"nodes/{NODE}/kernel.log"]
    assert re.findall(rb"\[ (\d)", kept) == [b"4", b"8", b"9"]
    assert "logs/kern.log.3.gz" not in kubelet.asked


def test_with_queries_on_the_journal_file_gives_only_the_kernel(kubelet, tmp_path):
    entry = {"__REALTIME_TIMESTAMP": int(datetime.now(UTC).timestamp() * 1e6), "_HOSTNAME": NODE, "MESSAGE": "a"}
    entries = [entry | {"_TRANSPORT": "kernel"}, entry | {"SYSLOG_IDENTIFIER": "kubelet"}]
    kubelet.files = {f"journal/{'a' * 32}/system.journal": written(entries)}
    assert (
        collected(tmp_path, "--node", NODE)
        .files[f"nodes/{NODE}/kernel.log"]
        .endswith(b"kernel: [kernel message dropped]\n")
    )


@pytest.mark.parametrize(
    ("absent", "unit", "name"), [("containerd", "crio", "runtime"), ("kubelet", "k3s-agent", "kubelet")]
)
def test_other_units_are_tried(kubelet, tmp_path, absent, unit, name):
    kubelet.units[unit] = kubelet.units.pop(absent)
    bundle = collected(tmp_path, "--node", NODE)
    assert not bundle.missing
    assert len(times_in(bundle, f"journal/{name}.log")) > 20


@pytest.mark.parametrize("hours", [-8, 0, 5.5])
@pytest.mark.parametrize("cut_after_bytes", [None, 9000])
def test_a_query_gives_every_line_since_once_in_any_zone_and_however_it_is_cut(
    kubelet, tmp_path, hours, cut_after_bytes
):
    kubelet.zone, kubelet.cut_after_bytes = timedelta(hours=hours), cut_after_bytes
    kubelet.units["kubelet"] = lines = routine(600, timedelta(minutes=20), kubelet.zone, at_once=3)
    since = lines[400][0] - timedelta(seconds=1)
    bundle = collected(tmp_path, "--node", NODE, "--since", since.isoformat())
    assert times_in(bundle) == [f"{time:%b %d %T.%f}" for time, _ in lines if time >= since]
    assert f"nodes/{NODE}/journal/kubelet.log" not in bundle.missing


def test_a_query_that_never_gets_through_keeps_the_newest_lines_and_says_so(kubelet, tmp_path):
    kubelet.cut_after_bytes = 150
    kubelet.units["kubelet"] = lines = routine(100, timedelta(minutes=1))
    bundle = collected(tmp_path, "--node", NODE)
    assert "the kubelet cut its answer" in bundle.missing[f"nodes/{NODE}/journal/kubelet.log"]
    assert times_in(bundle)[-1] == f"{lines[-1][0]:%b %d %T.%f}"
    (covered,) = {row["completeness"] for row in analyze(bundle.path)["coverage"] if row["component"] == "kubelet"}
    assert covered != "whole"


def test_unknown_nodes_are_named_and_repeats_are_folded(cluster, tmp_path):
    bundle = collected(tmp_path, *(f"--node=typo-{at}" for at in range(4)))
    assert len(bundle.missing) == 4
    assert all("the name of a node in this cluster" in gap for gap in bundle.missing.values())
    assert bundle.said.count("of 3 more nodes") == bundle.said.count("not found") == 1


def test_the_documented_role_suffices_and_only_reads(cluster, kubelet, tmp_path):
    assert not collected(tmp_path, "--context", "reader", "--node", NODE).missing
    requests = cluster.requests_of("reader")
    assert {request["verb"] for request in requests} == {"get", "list"}
    touched = {
        (request["objectRef"]["resource"], request["objectRef"].get("subresource"))
        for request in requests
        if "objectRef" in request
    }
    assert {("pods", None), ("replicasets", None), ("nodes", "proxy")} <= touched
    assert not {"secrets", "configmaps"} & {resource for resource, _ in touched}


def test_kubeconfig_outranks_the_environment(cluster, tmp_path):
    assert "developer" in collected(tmp_path, "--kubeconfig", cluster.kubeconfig("developer")).missing["nodes.json"]


def test_a_server_that_is_down_is_one_line(cluster, tmp_path):
    (port,) = free_ports(1)
    said = refusal(tmp_path, "--kubeconfig", cluster.kubeconfig(port=port), "--node", NODE)
    assert f"127.0.0.1:{port} was refused" in said


@pytest.mark.parametrize(("context", "said"), [("expired", "logged in"), ("typo", "typo")])
def test_an_unusable_context_is_one_line(cluster, tmp_path, context, said):
    assert said in refusal(tmp_path, "--context", context)


def test_no_kubectl_is_one_line(programs, tmp_path):
    assert "kubectl is not installed" in refusal(tmp_path)


def test_a_failure_leaves_the_earlier_archive(programs, tmp_path):
    (path := tmp_path / "evidence.tar.gz").write_text("earlier")
    assert run("collect", "--output-file", path).exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_bad_options_are_refused_before_anything_runs(programs, tmp_path):
    programs.add("kubectl", "echo {}")
    assert "--since 'lately'" in refusal(tmp_path, "--since", "lately")
    assert "cannot be written" in refusal(tmp_path, "--output-file", tmp_path / "absent" / "evidence.tar.gz")
    assert all(" config view " in call for call in programs.calls())


@pytest.mark.parametrize("options", [["--context", "prod", "--node", "worker-1"], ["--local"]])
def test_dry_run_runs_nothing_and_prints_what_would_run(programs, tmp_path, options):
    for name in ("kubectl", "journalctl", "dmesg", "ps", "df", "crictl"):
        programs.add(name, 'echo "refused $*" >&2; exit 1')
    arguments = ("collect", "--output-file", tmp_path / "evidence.tar.gz", "--since", "2026-03-14", *options)
    result = run(*arguments, "--dry-run")
    assert result.exit_code == 0
    assert not programs.calls()
    assert not list(tmp_path.iterdir())
    run(*arguments)
    printed = {" ".join(shlex.split(line)) for line in result.stdout.splitlines()}
    assert set() < set(programs.calls()) <= printed


@pytest.fixture
def node(programs, monkeypatch):
    """Stand in for the programs of the demo's node."""
    monkeypatch.setattr(socket, "gethostname", lambda: "worker-1")
    saved, folder = LAB / "demo" / "alt", programs.folder
    (folder / "units").write_bytes(gzip.decompress((saved / "units-short-iso.log.gz").read_bytes()))
    for name, source in (("kernel", saved / "journal-k.log"), ("ring", DEMO / "dmesg.txt")):
        shutil.copy(source, folder / name)
    programs.add("journalctl", 'case "$*" in *=kernel) cat "${0%/*}/kernel";; *) cat "${0%/*}/units";; esac')
    programs.add("dmesg", 'cat "${0%/*}/ring"')
    programs.add("ps", f"echo kubelet --token={SECRET} --image-gc-low-threshold=80")
    config = json.loads((DEMO / "configz.json").read_text())["kubeletconfig"]
    config |= {"kind": "KubeletConfiguration", "staticPodURLHeader": {"Authorization": [SECRET]}}
    programs.put("var/lib/kubelet/config.yaml", json.dumps(config))
    return programs


def test_local_counts_a_kill_once_where_the_journal_has_another_name_for_the_host(node, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "renamed")
    report = analyze(bundle := collected(tmp_path, "--local", "--since", "2026-03-14T09:26:00Z").path)
    assert [finding["node"] for finding in report["findings"] if finding["kind"] == "oom_kill"] == ["worker-1"]
    assert [node["name"] for node in report["nodes"]] == ["worker-1"]
    assert run("ticket", bundle, "--output-file", tmp_path / "t.zip").exit_code == 0
    assert len(analyze(tmp_path / "t.zip")["findings"]) == len(report["findings"])


def test_local_gives_the_findings_of_the_nodes_own_logs(node, tmp_path):
    bundle = collected(tmp_path, "--local", "--since", "2026-03-14T09:26:00Z")
    logs = [DEMO / name for name in ("kubelet.log", "containerd.log", "dmesg.txt", "configz.json")]
    assert verdicts(analyze(bundle.path)) == verdicts(analyze(*logs)) != []
    assert set(bundle.missing) == {"df.txt", "df-inodes.txt", "du.txt", "crictl-images.json"}
    assert bundle.missing["crictl-images.json"].startswith("crictl is not installed")
    assert bundle.files["kubelet-flags.txt"] == b"--image-gc-low-threshold=80\n"
    assert SECRET.encode() not in b"".join(bundle.files.values())
    assert bundle.record["local_node"] == "worker-1"
    assert sum("--since=@1773480360" in call for call in node.calls()) == 2


def test_local_without_root_keeps_the_rest(node, tmp_path):
    node.add("dmesg", "echo 'dmesg: read kernel buffer failed: Operation not permitted' >&2; exit 1")
    node.add("ps", "echo kubelet --config=config.yaml")
    bundle = collected(tmp_path, "--local")
    assert bundle.missing["dmesg.txt"].endswith("Operation not permitted. It needs root.")
    assert "kubelet-flags.txt" not in bundle.missing
    assert {"journal.log", "kernel.log"} <= set(bundle.files)


def test_the_clock_and_the_format_are_recorded(node, tmp_path):
    before = datetime.now(UTC).replace(microsecond=0)
    record = collected(tmp_path, "--local", "--since", "90m").record
    since, collected_at = (datetime.fromisoformat(record[key]) for key in ("since", "collected_at"))
    assert before <= since + timedelta(minutes=90) <= collected_at <= datetime.now(UTC)
    assert record["kube_inquest_bundle"] == 1


@pytest.mark.parametrize(
    "path",
    [
        "etc/default/kubeletconfig.json",
        "etc/kubernetes/kubelet.conf",
        "var/lib/rancher/rke2/agent/etc/kubelet.conf.d/00-rke2.conf",
    ],
)
def test_local_finds_the_settings_of_aks_openshift_and_rke2(programs, tmp_path, path):
    programs.put(path, json.dumps({"kind": "KubeletConfiguration", "imageGCHighThresholdPercent": 71}))
    programs.put("etc/machine-config-daemon/currentconfig", "")
    (node,) = analyze(collected(tmp_path, "--local").path)["nodes"]
    assert ("imageGCHighThresholdPercent", "71") in [(setting["key"], setting["value"]) for setting in node["settings"]]


def test_local_leaves_a_kubeadm_kubelets_credentials_unopened(programs):
    programs.put("etc/kubernetes/kubelet.conf", "kind: Config")
    assert "kubelet.conf" not in run("collect", "--local", "--dry-run").stdout


def test_local_reads_the_log_files_of_rke2(programs, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "worker-1")
    for log, name in (("logs/kubelet.log", "kubelet.log"), ("containerd/containerd.log", "containerd.log")):
        programs.put(f"var/lib/rancher/rke2/agent/{log}", re.sub(r"(?m)^.*?\]: ", "", (DEMO / name).read_text()))
    assert verdicts(analyze(collected(tmp_path, "--local").path)) == verdicts(analyze(programs.folder / "var")) != []
