"""Time `why` for one Deployment among 5,000 pods, against listing every pod, and weigh `record` beside them.

Run it as `python -m benchmarks.live`, with etcd, kube-apiserver and kubectl on PATH. The API server is real. `why`
also pays for the tests' mock of the kubelets, which stands before that server; the listing goes to it directly.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support import COMMAND, DEMO, live_cluster
from support.cluster import Cluster, running, with_kubelets

NODES, REPLICAS, EVICTIONS = 50, 10, 1000
_SETTLE_S = 60


def _fill(cluster: Cluster, pods: int, namespaces: int) -> None:
    """Add Deployments of the demo's running pod, each with an event for every pod."""
    real = next(
        item for item in json.loads((DEMO / "pods.json").read_text())["items"] if item["metadata"]["name"] == "db-0"
    )

    def deploy(number: int) -> None:
        namespace, name = f"team-{number % namespaces}", f"app-{number}"
        live_cluster.add_deployment(cluster, namespace, name, [])
        owner = live_cluster.owned_by("ReplicaSet", f"{name}-{live_cluster.HASH}")
        body = {"metadata": {"labels": {"app": name, "pod-template-hash": live_cluster.HASH}}, "spec": real["spec"]}
        for replica, letter in enumerate("bcdfghjklm"[:REPLICAS]):
            pod, node = f"{name}-{live_cluster.HASH}-bbbb{letter}", f"n{(number + replica) % NODES}"
            status = live_cluster.killed() if number == 0 and replica < 3 else real["status"]
            live_cluster.add_pod(cluster, namespace, pod, node, status, owner, body)
            live_cluster.add_event(cluster, namespace, pod, node, "Started", "Started container app")

    for number in range(namespaces):
        cluster.create("/api/v1/namespaces", {"metadata": {"name": f"team-{number}"}})
    for number in range(NODES):
        live_cluster.add_node(cluster, f"n{number}")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(deploy, range(pods // REPLICAS)))


def _environment(kubeconfig: Path) -> dict[str, str]:
    return os.environ | {"KUBECONFIG": str(kubeconfig), "HOME": str(kubeconfig.parent), "NO_PROXY": "127.0.0.1"}


def _resident_mb(pid: int) -> list[int]:
    """Return the memory of a process, and then of each of its children."""
    sizes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid), "--ppid", str(pid), "--sort=start_time"])
    return [int(kib) * 1024 // 10**6 for kib in sizes.split()]


def _recording(cluster: Cluster, kubeconfig: Path, folder: Path) -> str:
    command = [*COMMAND, "record", "-A", "--output-dir", str(folder)]
    with subprocess.Popen(command, env=_environment(kubeconfig), stderr=subprocess.DEVNULL) as recorder:
        try:
            time.sleep(_SETTLE_S)
            own, *kubectls = _resident_mb(recorder.pid)
            before = set(folder.glob("*.tar.gz"))
            for number in range(EVICTIONS):
                message = "The node was low on resource: memory."
                live_cluster.add_event(cluster, "team-0", f"gone-{number}", f"n{number % 3}", "Evicted", message)
            time.sleep(_SETTLE_S)
        finally:
            recorder.terminate()
    sizes = [path.stat().st_size for path in set(folder.glob("*.tar.gz")) - before]
    storm = f"{EVICTIONS:,} evictions: {len(sizes)} records, {sum(sizes) / 1e6:.2f} MB"
    return f"record: idles in {own} MB, and its kubectl processes in {kubectls}; {storm}"


def _seconds(command: list[str], kubeconfig: Path) -> float:
    environment = _environment(kubeconfig)
    start = time.perf_counter()
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


@click.command()
@click.option("--pods", default=5000, show_default=True)
@click.option("--namespaces", default=1, show_default=True, help="One is the worst case: all events lie in it.")
@click.option("--runs", default=5, show_default=True)
def main(pods: int, namespaces: int, runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder, running(Path(folder)) as cluster:
        for name in ("shop", "batch"):
            cluster.create("/api/v1/namespaces", {"metadata": {"name": name}})
        demo = live_cluster.Demo(cluster)
        _fill(cluster, pods, namespaces)
        kubelets = {}
        for node in ("n0", "n1", "n2"):
            demo.entries = [entry | {"_HOSTNAME": node} for entry in demo.entries[:600]]
            kubelets[node] = demo.kubelet()
        with with_kubelets(cluster, lambda node, path: kubelets[node](path)) as port:
            why = [*COMMAND, "why", "deploy/app-0", "-n", "team-0"], cluster.kubeconfig(port=port)
            listing = ["kubectl", "get", "pods", "-A", "-o", "json"], cluster.kubeconfig()
            times = [(_seconds(*why), _seconds(*listing)) for _ in range(runs)]
            click.echo(_recording(cluster, cluster.kubeconfig(), Path(folder) / "records"))
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    click.echo(f"why: {ours:.2f} s; kubectl get pods -A -o json: {theirs:.2f} s; ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
