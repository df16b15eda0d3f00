"""The demo's capture, repacked as each collector lays its bundle out."""

import gzip
import json
import re

import pytest
from support import DEMO, LAB, analyze, findings_in, verdicts
from support.folders import KUBECONFIG, QUOTED, pack

ALT = LAB / "demo" / "alt"
K, C, D, P, E, N = (
    DEMO / name for name in ("kubelet.log", "containerd.log", "dmesg.txt", "pods.json", "events.json", "nodes.json")
)
UID = "5d0c6a1e-7b52-4c39-9e14-3f8a2b6c9d70"
MUST_GATHER = "must-gather/quay-io-sha256-0a1b/"

# A path stands for that file of the capture. Every QUOTED is somewhere that must not be read.
LAYOUTS = {
    "cluster-info.tar": {"dump/nodes.json": N, "dump/shop/pods.json": P, "dump/shop/events.json": E, "dump/shop/db-0/logs.txt": QUOTED},
    "eks_i-0a_2027-01-02_0447-UTC_0.7.9.tar.gz": {
        "kubelet/kubelet.log": K, "containerd/containerd-log.txt": C, "kernel/dmesg.current": D,
        "kernel/dmesg.human.current": ALT / "dmesg-T.txt", "kernel/uname.txt": "Linux worker-1 6.1.0 #1\n",
        "system/procstat.txt": "cpu 1\nbtime 1798862450\n", f"var_log/db_shop_app-{'a' * 64}.log": QUOTED,
        f"var_log/shop_db_{UID}/app/0.log": QUOTED,
    },
    "aks_logs.zip": {
        "var/log/syslog": ALT / "journal-whole.log.gz", "var/log/dmesg": D, "etc/hostname": "worker-1\n",
        "var/log/pods/a/0.log": QUOTED, "var/lib/kubelet/kubeconfig": KUBECONFIG, "var/lib/waagent/x/config/0.settings": QUOTED,
    },
    "sosreport-worker-1.tar.xz": {
        "sos/sos_commands/kubernetes/journalctl_--no-pager_--unit_kubelet": K, "sos/sos_commands/kernel/dmesg": D,
        "sos/sos_commands/containerd/journalctl_--no-pager_--unit_containerd": C, "sos/var/log/kern.log": ALT / "journal-k.log",
        "sos/sos_commands/host/hostname": "worker-1\n", "sos/sos_commands/systemd/timedatectl": " Time zone: Etc/UTC (UTC, +0000)\n",
        "sos/proc/1/status": QUOTED, "sos/etc/kubernetes/admin.conf": KUBECONFIG, "sos/sos_commands/crio/containers/crictl_logs_-t_1": QUOTED,
    },
    "must-gather.tar.gz": {
        f"{MUST_GATHER}host_service_logs/masters/kubelet_service.log": ALT / "units-short-precise.log.gz",
        f"{MUST_GATHER}nodes/worker-1/dmesg": D, f"{MUST_GATHER}namespaces/shop/core/pods.yaml": ALT / "pods.yaml",
        f"{MUST_GATHER}namespaces/shop/core/events.yaml": ALT / "events.yaml",
        f"{MUST_GATHER}namespaces/shop/pods/db/app/app/logs/current.log": QUOTED,
        f"{MUST_GATHER}timestamp": "2027-01-02 04:47:00.5 +0000 UTC m=+0.1\n",
    },
    "support-bundle.tar.gz": {
        "sb/cluster-resources/pods/shop.json": P, "sb/cluster-resources/events/shop.json": E,
        "sb/host-collectors/journald/kubelet.txt": K, "sb/host-collectors/run-host/dmesg.txt": D,
        "sb/host-collectors/system/time.json": '{"timezone": "ETC/UTC"}', "sb/cluster-resources/pods/logs/shop/db/app.log": QUOTED,
    },
    "rancher.tar.gz": {
        "w/rke2/agent-logs/kubelet.log": ALT / "kubelet-cat.log", "w/systeminfo/dmesg": ALT / "dmesg-T.txt",
        "w/systeminfo/hostname": "worker-1\n", "w/systeminfo/date": "Sat Jan  2 04:46:37 UTC 2027\n",
        "w/rke2/kubectl/events": ALT / "get-events.txt", "w/rke2/podlogs/shop-db": QUOTED, "w/rancher/containerlogs/server-1": QUOTED,
    },
    "kind.zip": {"logs/worker-1/kubelet.log": K, "logs/worker-1/containerd.log": C, "logs/kind-worker/containers/db.log": QUOTED, "logs/kind-version.txt": "kind v0.30.0"},
    "talos.zip": {
        "192.0.2.5/service-logs/kubelet.log": ALT / "kubelet-cat.log", "192.0.2.5/dmesg.log": D,
        "kubernetesResources/nodes.yaml": ALT / "nodes.yaml", "192.0.2.5/kubernetes-logs/shop/db.log": QUOTED,
    },
    "inspection-report.tar.gz": {"r/snap.microk8s.daemon-kubelite/journal.log": K, "r/apparmor/dmesg": D, "r/k8s/cluster-info-dump": P, "r/args/containerd-env": QUOTED},
}  # fmt: skip


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_gives_the_findings_of_its_plain_files(name, tmp_path):
    plain = analyze(*(layout for layout in LAYOUTS[name].values() if not isinstance(layout, str)))
    packed = analyze(pack(tmp_path / name, LAYOUTS[name]))
    assert packed["findings"]
    assert verdicts(packed, "pod") == verdicts(plain, "pod")
    assert {finding["node"] for finding in packed["findings"]} == {"worker-1"}
    assert all(
        cited["source"].startswith(f"{tmp_path / name}!")
        for finding in packed["findings"]
        for cited in finding["evidence"]
    )


def test_a_bundles_own_files_give_node_zone_and_boot(tmp_path):
    members = {
        "kernel/dmesg.current": QUOTED,
        "kernel/uname.txt": "Linux n7 6.1.0\n",
        "system/procstat.txt": "btime 1773478800\n",
    }
    (finding,) = analyze(pack(tmp_path / "a.tar", members))["findings"]
    assert (finding["node"], finding["time"][:19]) == ("n7", "2026-03-14T09:15:00")
    members = {
        "b/systeminfo/date": "Sat Mar 14 19:00:00 KST 2026\n",
        "b/systemlogs/syslog": f"Mar 14 18:15:00 n7 kernel: {QUOTED}",
    }
    assert analyze(pack(tmp_path / "b.tar", members))["findings"][0]["time"][:19] == "2026-03-14T09:15:00"


def test_minikubes_container_sections_are_not_node_evidence():
    text = f"==> dmesg <==\n{QUOTED.replace('9999', '31')}\n==> logger [0123456789ab] <==\n{QUOTED}\n==> kubelet <==\n{K.read_text()}"
    found = findings_in(text)
    assert [finding["victim_pid"] for finding in found if finding["kind"] == "oom_kill"] == [31]
    assert sum(finding["kind"] == "eviction" for finding in found) == 2


def test_a_containers_log_file_is_not_node_evidence_under_any_name():
    assert not findings_in(
        f"2026-03-14T09:15:00.000000000Z stdout F {QUOTED}" + K.read_text().partition("attempting to reclaim")[0]
    )


def test_the_same_pid_image_and_pod_name_on_two_nodes_never_merge(tmp_path):
    members = {}
    for node in ("n1", "n2"):
        for path in (K, C, D):
            # New pod and container IDs, but the same image IDs.
            text = re.sub(
                r"(?<!sha256:)(?<![0-9a-f])[0-9a-f](?=[0-9a-f]{63}|[0-9a-f]{7}[-_][0-9a-f]{4}[-_])",
                node[1],
                path.read_text(),
            )
            members[f"{node}/{path.name}"] = text.replace("worker-1", node)
    found = analyze(pack(tmp_path / "two.tar.gz", members))["findings"]
    alone = analyze(K, C, D)
    assert all(
        verdicts({"findings": [finding for finding in found if finding["node"] == node]}, "pod")
        == verdicts(alone, "pod")
        for node in ("n1", "n2")
    )
    assert len({finding["id"] for finding in found}) == len(found) == 2 * len(alone["findings"])


def test_a_hostless_log_among_several_nodes_stays_unassigned(tmp_path):
    (tmp_path / "dmesg").write_text(QUOTED)
    (tmp_path / "k.log").write_text(
        "".join(f"Mar 14 09:00:00 {node} kubelet[9]: I0314 09:00:00.000000 9 dns.go:1] x\n" for node in ("n1", "n2"))
    )
    assert [finding["node"] for finding in analyze(tmp_path)["findings"]] == [None]


def test_audit_log_names_who_asked(tmp_path):
    def entry(pod, code):
        return {
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": pod, "verb": "create", "user": {"username": "system:serviceaccount:ops:drainer"},
            "objectRef": {"resource": "pods", "subresource": "eviction", "namespace": "web", "name": pod},
            "responseStatus": {"code": code}, "requestReceivedTimestamp": "2027-01-02T04:53:46.900000Z",
        }  # fmt: skip

    (tmp_path / "audit.log.gz").write_bytes(
        gzip.compress(
            "\n".join(json.dumps(entry(*request)) for request in (("docs", 201), ("protected", 429))).encode()
        )
    )
    (finding,) = analyze(tmp_path, LAB / "evictions" / "input", "-n", "web", "--kind", "eviction", "--pod", "[dp]*")[
        "findings"
    ]
    assert (finding["pod"], finding["cause"], finding["facts"]["requested_by"]) == (
        "docs",
        "api_eviction",
        "system:serviceaccount:ops:drainer",
    )


def test_df_and_crictl_give_disk_figures_and_image_names():
    text = "$ df -h\nFilesystem  Size  Used Avail Use% Mounted on\n/dev/vda1  80G  68G  12G  85% /\n$ crictl images\nIMAGE  TAG  IMAGE ID  SIZE\n"
    report = analyze("-", stdin=f"{text}registry.example/pause  3.9  78692e620a16c  1.48MB\n{K.read_text()}")
    assert report["nodes"][0]["disks"] == [{"name": "/", "capacity_bytes": 80 << 30, "available_bytes": 12 << 30}]
    assert ["registry.example/pause:3.9"] in [finding["facts"].get("names") for finding in report["findings"]]


@pytest.mark.parametrize(
    ("hosts", "nodes"), [(("one", "two"), ["a", "b"]), (("localhost", "localhost"), ["localhost", "localhost"])]
)
def test_a_nodes_folder_names_the_host_of_its_logs_unless_others_share_that_host(tmp_path, hosts, nodes):
    listed = [{"kind": "Node", "metadata": {"name": name}, "status": {}} for name in "ab"]
    (tmp_path / "nodes.json").write_text(json.dumps({"kind": "List", "items": listed}))
    for pid, (name, host) in enumerate(zip("ab", hosts, strict=True), 7):
        (folder := tmp_path / "nodes" / name).mkdir(parents=True)
        killed = f"Out of memory: Killed process {pid} (java) total-vm:9kB, anon-rss:4kB"
        (folder / "kernel.log").write_text(f"2026-03-01T10:00:0{pid}+00:00 {host} kernel: {killed}\n")
    assert [finding["node"] for finding in analyze(tmp_path)["findings"]] == nodes
