"""The demo's incident and a few workloads, planted in a real API server behind mocks of their kubelets."""

import gzip
import json
import re
from datetime import UTC, datetime, timedelta

from support import DEMO, LAB
from support.cluster import MockKubelet, free_ports
from support.journals import written

SECRET = "planted-7f3a"  # noqa: S105
MACHINE = "5" * 32
NOW = datetime.now(UTC).replace(microsecond=0)
HASH = "7d9c6b5f4"
EVICTED = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 80Mi. "


def ago(**age):
    return f"{NOW - timedelta(**age):%Y-%m-%dT%H:%M:%SZ}"


def add_node(cluster, name, provider_id=None, address="127.0.0.1"):
    status = {
        "addresses": [{"type": "InternalIP", "address": address}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": free_ports(1)[0]}},
        "nodeInfo": {"machineID": MACHINE, "kubeletVersion": "v1.29.4"},
    }
    cluster.create("/api/v1/nodes", {"metadata": {"name": name}, "spec": {"providerID": provider_id}, "status": status})


def add_event(cluster, namespace, pod, node, reason, message, kind="Pod"):
    event = {
        "metadata": {"name": f"{pod}.{reason.lower()}"},
        "involvedObject": {"kind": kind, "namespace": namespace if kind == "Pod" else None, "name": pod},
        "source": {"component": "kubelet", "host": node},
        "reason": reason,
        "message": message,
        "lastTimestamp": ago(minutes=5),
    }
    cluster.create(f"/api/v1/namespaces/{namespace}/events", event)


def owned_by(kind, name):
    return [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": f"uid-of-{name}", "controller": True}]


def template(name, **fields):
    container = {
        "name": "app",
        "image": f"registry.example/{name}:1",
        "args": [f"--password={SECRET}"],
        "env": [{"name": "TOKEN", "value": SECRET}],
        "resources": {"limits": {"memory": "512Mi"}},
    }
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container | fields]}}


def killed(minutes_ago=10):
    ended = {"reason": "OOMKilled", "exitCode": 137, "finishedAt": ago(minutes=minutes_ago), "message": SECRET}
    return {
        "phase": "Running",
        "containerStatuses": [{"name": "app", "restartCount": 1, "lastState": {"terminated": ended}}],
    }


def add_pod(cluster, namespace, name, node, status=None, owner=None, body=None):
    body = body or template(name)
    metadata = body["metadata"] | {"name": name, "ownerReferences": owner}
    pod = {"metadata": metadata, "spec": body["spec"] | {"nodeName": node}, "status": status or {"phase": "Running"}}
    cluster.create(f"/api/v1/namespaces/{namespace}/pods", pod)


def add_deployment(cluster, namespace, name, pods, **fields):
    """`pods` gives each pod's five last characters, its node and its status."""
    body, root = template(name, **fields), f"/apis/apps/v1/namespaces/{namespace}"
    spec = {"selector": {"matchLabels": {"app": name}}, "template": body}
    metadata = {"name": name, "annotations": {"kubectl.kubernetes.io/last-applied-configuration": SECRET}}
    cluster.create(f"{root}/deployments", {"metadata": metadata, "spec": spec})
    body["metadata"]["labels"]["pod-template-hash"] = HASH
    revision = body["metadata"] | {"name": f"{name}-{HASH}", "ownerReferences": owned_by("Deployment", name)}
    cluster.create(f"{root}/replicasets", {"metadata": revision, "spec": spec})
    for suffix, node, status in pods:
        add_pod(
            cluster, namespace, f"{name}-{HASH}-{suffix}", node, status, owned_by("ReplicaSet", f"{name}-{HASH}"), body
        )


class Demo:
    """The demo's capture, as if it had ended a minute ago. The API server gives each pod a new UID."""

    _TIME = re.compile(r"2027-01-02T\d\d:\d\d:\d\d")

    def __init__(self, cluster):
        self.shift = NOW - datetime(2027, 1, 2, 4, 48, tzinfo=UTC)
        self.uids = {}
        add_node(cluster, "worker-1")
        for pod in json.loads(self.moved((DEMO / "pods.json").read_text()))["items"]:
            namespace, name, uid = (pod["metadata"][key] for key in ("namespace", "name", "uid"))
            path = f"/api/v1/namespaces/{namespace}/pods"
            cluster.create(path, pod | {"metadata": {"name": name}})
            self.uids[uid] = json.loads(cluster.request("GET", f"{path}/{name}"))["metadata"]["uid"]
        for event in json.loads(self.moved((DEMO / "events.json").read_text()))["items"]:
            path = f"/api/v1/namespaces/{event['metadata']['namespace']}/events"
            cluster.create(path, event | {"metadata": {"name": event["metadata"]["name"]}})
        lines = self.moved(gzip.decompress((LAB / "demo" / "alt" / "journal-whole.json.gz").read_bytes()).decode())
        self.entries = [self._entry(json.loads(line)) for line in lines.splitlines()]

    def moved(self, text):
        for old, new in self.uids.items():
            text = text.replace(old, new).replace(old.replace("-", "_"), new.replace("-", "_"))
        return self._TIME.sub(lambda found: f"{datetime.fromisoformat(found[0]) + self.shift:%Y-%m-%dT%H:%M:%S}", text)

    def _entry(self, record):
        time_us = int(record["__REALTIME_TIMESTAMP"]) + int(self.shift.total_seconds() * 1e6)
        message = bytes(said).decode() if isinstance(said := record["MESSAGE"], list) else said or ""
        now = f"{datetime.fromtimestamp(time_us / 1e6, UTC):%m%d %H:%M:%S}"
        return record | {"__REALTIME_TIMESTAMP": time_us, "MESSAGE": re.sub(r"(?<=^[IWE])0102 [\d:]{8}", now, message)}

    def kubelet(self, *more_entries):
        mock = MockKubelet(DEMO)
        mock.answers["stats/summary"] = self.moved(mock.answers["stats/summary"].decode()).encode()
        mock.files[f"journal/{MACHINE}/system.journal"] = written([*self.entries, *more_entries], "zstd", compact=True)
        return mock
