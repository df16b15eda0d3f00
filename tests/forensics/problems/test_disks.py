"""Who filled a disk, from two real captures and from what people paste."""

import gzip
import zipfile

import pytest
from support import FIXTURES, analyze, document, run
from support.curves import START, answer, series
from support.objects import listing, node

from parsers.values.paths import folder_of_path

DISK = FIXTURES / "disk"
API = ("events.json", "pods.json", "nodes.json", "stats-summary.json", "kubelet.log", "configz.json", "workloads.json")
EVICTED = "Warning  Evicted  2m  kubelet  The node was low on resource: ephemeral-storage.\n"
UID = "0a1b2c3d-1111-4222-8333-444455556666"
GIB = 1 << 30


def files(capture, *more):
    return [DISK / capture / f"{name}.gz" for name in (*API, *more)]


def worst(*arguments, stdin=None):
    return analyze(*arguments, stdin=stdin)["problems"][0]


@pytest.mark.parametrize(("more", "basis"), [(["du-k.txt"], "inferred"), (["metrics.json"], "likely")])
def test_a_database_that_filled_its_local_claim_is_named(more, basis):
    problem = worst(*files("volume", *more))
    consumers = problem["facts"]["consumers"]
    assert (problem["culprit"]["name"], problem["basis"], consumers[0]["what"]) == (
        "StatefulSet/orders",
        basis,
        "claim",
    )
    assert sum(consumer["bytes"] for consumer in consumers) <= problem["facts"]["capacity_bytes"]
    assert problem["actions"][0]["text"].startswith("Move claim data-orders-0")
    assert "does not count claims" in problem["cautions"][0]


def test_with_an_uncounted_volume_on_the_node_the_host_is_not_blamed():
    problem = worst(*files("volume"))
    assert problem["culprit"]["type"] == "unknown"
    assert "db/orders can write to a claim" in problem["summary"]


def test_logs_that_grew_are_tied_to_their_rollout():
    problem = worst(*files("logs", "metrics.json"))
    assert (problem["culprit"]["name"], problem["facts"]["consumers"][0]["what"]) == ("Deployment/gateway", "logs")
    assert problem["change"]["fields"][0]["field"] == "image"
    assert "containerLogMaxSize" in [action["field"] for action in problem["actions"]]


def test_a_ticket_replaces_the_private_parts_of_paths(tmp_path):
    assert (
        run("ticket", *files("volume", "du-k.txt", "volumes.json"), "--output-file", tmp_path / "t.zip").exit_code == 0
    )
    with zipfile.ZipFile(tmp_path / "t.zip") as archive:
        sent = b"".join(map(archive.read, archive.namelist()))
    assert b"/opt/local-path-provisioner/pvc-" in sent
    assert not any(name in sent for name in (b"orders", b"pg_wal"))


@pytest.mark.parametrize(
    ("path", "what"),
    [
        (f"/var/log/pods/shop_web-0_{UID}/app", "logs"),
        (f"/var/lib/k0s/kubelet/pods/{UID}/volumes", "empty_dir"),
        (f"/var/lib/rancher/k3s/storage/pvc-{UID}_db_data", "claim"),
        ("/var/snap/microk8s/common/var/lib/containerd", "images"),
        ("/mnt/stateful_partition/var/log/journal", "host"),
        ("/var/lib/containerd-backup", None),
    ],
)
def test_a_path_has_its_owner_on_each_distribution(path, what):
    assert getattr(folder_of_path(path), "what", None) == what


@pytest.mark.parametrize(
    ("pasted", "culprit", "fix"),
    [
        (
            "$ sudo du -xh /var | sort -h\n2.0G\t/var/lib/containerd\n31G\t/var/log/journal\n34G\t/var\n",
            "/var/log/journal",
            "Cap the journal",
        ),
        ("$ du -sm /var/log/*\n3\t/var/log/apt\n30000\t/var/log/nginx\n", "/var/log/nginx", "Rotate"),
        ("fluentd 91 root 7w REG 8,1 30000000000 0 77 /var/log/x.log (deleted)\n" * 2, "fluentd", "Restart fluentd"),
        ("$ du -sh /var/lib/*\n1G\t/var/lib/kubelet\n31G\t/var/lib/containerd\n", None, "Grow the disk"),
    ],
)
def test_what_people_run_gives_the_consumer_and_its_fix(pasted, culprit, fix):
    df = "Filesystem Size Used Avail Use% Mounted on\n/dev/sda1 40G 36G 4.0G 90% /\n"
    problem = worst("-", stdin=f"{EVICTED}\n{df}\n{pasted}")
    assert (problem["culprit"]["name"], problem["actions"][0]["text"].startswith(fix)) == (culprit, True)
    assert sum(consumer["bytes"] for consumer in problem["facts"]["consumers"]) <= 37 * GIB


def test_a_du_with_errors_or_cut_by_head_gives_what_it_holds(tmp_path):
    rows = gzip.decompress((DISK / "volume" / "du-k.txt.gz").read_bytes()).decode().splitlines(keepends=True)
    (cut := tmp_path / "du.txt").write_text(
        "du: cannot read directory '/root': Permission denied\n" + "".join(rows[:12])
    )
    report = analyze(*files("volume"), cut)
    assert report["problems"][0]["culprit"]["type"] != "host"
    assert any("met errors or was cut" in note for note in report["notes"])


@pytest.mark.parametrize(("gib_per_hour", "warned"), [(2, ["disk-filling"]), (0, [])])
def test_audit_says_when_a_filling_disk_reaches_its_thresholds(gib_per_hour, warned, tmp_path):
    times = [START + 300 * at for at in range(60)]
    labels = {"id": "/", "device": "/dev/sda1", "node": "node-a"}
    used = [(time, int((50 + gib_per_hour * (time - START) / 3600) * GIB)) for time in times]
    disk = [series("container_fs_usage_bytes", used, **labels)]
    disk.append(series("container_fs_limit_bytes", [(time, 100 * GIB) for time in times], **labels))
    (tmp_path / "metrics.json").write_text(answer(disk))
    (tmp_path / "nodes.json").write_text(listing(node()))
    assert [check["check"] for check in document("audit", tmp_path)["checks"] if "disk" in check["check"]] == warned


def test_one_scrape_in_a_nodes_folder_names_the_writer(tmp_path):
    folder = tmp_path / "nodes" / analyze(*files("volume"))["findings"][0]["node"]
    folder.mkdir(parents=True)
    for path in files("volume"):
        own = path.name.startswith(("stats", "kubelet", "configz"))
        ((folder if own else tmp_path) / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    (tmp_path / "collection.json").write_text("{}")
    labels = 'container="postgres",device="/dev/vda",id="/kubepods/x",image="db",name="c",namespace="db",pod="orders-0"'
    (folder / "cadvisor.txt").write_text(f"container_fs_writes_bytes_total{{{labels}}} 1.2e+09\n")
    problem = worst(tmp_path)
    assert (problem["culprit"]["name"], problem["basis"]) == ("StatefulSet/orders", "likely")
