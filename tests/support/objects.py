"""Builders of pods and nodes, as `kubectl get -o json` gives them."""

import json
import uuid

MIB = 1 << 20
HASH = "5d8f7c9b6d"
OWNERS = {
    "Deployment": ("ReplicaSet", f"api-{HASH}"),
    "CronJob": ("Job", "api-29384756"),
    **{kind: (kind, "api") for kind in ("StatefulSet", "DaemonSet", "ReplicaSet", "Job", "Rollout")},
}


def container(name="app", limit="256Mi", request="128Mi", **fields):
    amounts = {"limits": limit, "requests": request}
    resources = {part: {"memory": amount} for part, amount in amounts.items() if amount}
    return {"name": name, "image": "registry.example/api:1", "resources": resources, **fields}


def killed(name="app", restarts=3, minute=0, lived_s=1800):
    started = f"2026-03-14T{9 - (lived_s + 3599) // 3600:02}:{(3600 - lived_s) // 60 % 60:02}:{-lived_s % 60:02}Z"
    ended = {
        "reason": "OOMKilled",
        "exitCode": 137,
        "startedAt": started,
        "finishedAt": f"2026-03-14T09:{minute:02}:00Z",
    }
    return {"name": name, "restartCount": restarts, "state": {"running": {}}, "lastState": {"terminated": ended}}


def pod(name="api-0", *, kind="StatefulSet", node="node-a", containers=None, status=None, metadata=None, **spec):
    owners = [dict(zip(("kind", "name"), OWNERS[kind], strict=True), controller=True)] if kind in OWNERS else []
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": "shop",
            "uid": str(uuid.uuid5(uuid.NAMESPACE_DNS, name)),
            "ownerReferences": owners,
            "labels": {"pod-template-hash": HASH} if kind == "Deployment" else {},
            **(metadata or {}),
        },
        "spec": {"nodeName": node, "containers": containers or [container()], **spec},
        "status": status or {"phase": "Running", "containerStatuses": [killed()]},
    }


def evicted(used_mib, request_mib=128, minute=0, resource="memory", time=None):
    message = (
        f"The node was low on resource: {resource}. Threshold quantity: 100Mi, available: 90000Ki. Container app was"
        f" using {used_mib * 1024}Ki, request is {request_mib}Mi, has larger consumption of {resource}."
    )
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet", "message": message}
    condition["lastTransitionTime"] = time or f"2026-03-14T09:{minute:02}:00Z"
    return {"phase": "Failed", "reason": "Evicted", "message": message, "conditions": [condition]}


def node(name="node-a", memory="4Gi", disk="100Gi", taints=(), **info):
    sizes = {"ephemeral-storage": disk} | ({"memory": memory} if memory else {})
    status = {"capacity": sizes, "allocatable": sizes, "nodeInfo": info}
    return {"kind": "Node", "metadata": {"name": name}, "spec": {"taints": list(taints)}, "status": status}


def listing(*items):
    return json.dumps({"kind": "List", "items": items})
