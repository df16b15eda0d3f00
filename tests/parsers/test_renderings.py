"""`describe`, and YAML or JSON that is cut, give the same pod as whole JSON."""

import json

import msgspec
import pytest

from parsers.files.listing import Input
from parsers.read import read_source
from parsers.records.objects import Heap

DESCRIBED = """\
Name:             api-7d9f8b6c5-b2x7k
Namespace:        shop
Node:             n1/10.0.0.1
Labels:           app=hunter2
                  helm.sh/chart=api-1.2
Annotations:      note: hunter2
Status:           Running
IP:               10.1.0.1
IPs:
  IP:           10.1.0.1
Controlled By:  ReplicaSet/api-7d9f8b6c5
Containers:
  jvm:
    Image:         registry.example/api:1
    Command:
      java
    Args:
      -Dpassword=hunter2
      -Xmx1g
    Last State:     Terminated
      Reason:       OOMKilled
      Exit Code:    137
    Environment:
      JAVA_TOOL_OPTIONS:  -Xmx256m
      TOKEN:              hunter2
  node:
    Image:         registry.example/web:1
    Environment:
      KEY:           <set to the key 'key' in secret 'hunter2'>  Optional: false
      NODE_OPTIONS:  --max-old-space-size=512
  go:
    Image:         registry.example/proxy:1
    Environment:
      GOMEMLIMIT:  100MiB
"""
YAML = """\
metadata:
  labels:
    app: hunter2
    helm.sh/chart: api-1.2
  name: api-7d9f8b6c5-b2x7k
  ownerReferences:
  - controller: true
    kind: ReplicaSet
    name: api-7d9f8b6c5
...
spec:
  containers:
  - args:
    - -Dpassword=hunter2
    - -Xmx1g
    env:
    - name: JAVA_TOOL_OPTIONS
      value: -Xmx256m
    - name: TOKEN
      value: hunter2
    name: jvm
  - env:
    - name: KEY
      valueFrom:
        secretKeyRef:
          name: hunter2
    - name: NODE_OPTIONS
      value: >-
        --max-old-space-size=512
    name: node
  - name: go
    livenessProbe:
      exec:
        command: ["java", "-Xmx8m"]
    env:
      - name: GOMEMLIMIT
        value: "100MiB"
  overhead:
    memory: 120Mi
status:
  containerStatuses:
  - lastState:
      terminated:
        exitCode: 137
        reason: OOMKilled
    name: jvm
"""
POD = {
    "kind": "Pod",
    "metadata": {
        "labels": {"app": "hunter2", "helm.sh/chart": "api-1.2"},
        "name": "api-7d9f8b6c5-b2x7k",
        "ownerReferences": [{"controller": True, "kind": "ReplicaSet", "name": "api-7d9f8b6c5"}],
    },
    "spec": {
        "containers": [
            {"args": ["-Dpassword=hunter2", "-Xmx1g"], "name": "jvm"},
            {"env": [{"name": "NODE_OPTIONS", "value": "--max-old-space-size=512"}], "name": "node"},
            {"env": [{"name": "GOMEMLIMIT", "value": "100MiB"}, {"name": "T", "value": "hunter2"}], "name": "go"},
        ],
        "overhead": {"memory": "120Mi"},
    },
    "status": {"containerStatuses": [{"lastState": {"terminated": {"reason": "OOMKilled"}}, "name": "jvm"}]},
}
WHOLE = json.dumps(POD, indent=2)
RENDERINGS = {
    "whole json": WHOLE,
    "describe": DESCRIBED,
    "elided yaml": YAML,
    "json without its start": WHOLE.split("\n", 2)[2],
    "json without its end": WHOLE[: WHOLE.rindex("]")],
}


def records_of(tmp_path, text):
    (path := tmp_path / "paste").write_text(text)
    return read_source(Input(str(path)))


@pytest.mark.parametrize("name", RENDERINGS)
def test_every_rendering_gives_the_owner_the_manager_and_only_the_heap_ceiling(tmp_path, name):
    records = records_of(tmp_path, RENDERINGS[name])
    [pod] = records.pods
    assert (pod.owner, pod.workload, pod.managed_by) == ("ReplicaSet/api-7d9f8b6c5", "Deployment/api", "helm")
    assert {container.name: container.heap for container in pod.containers} == {
        "jvm": Heap("jvm", "-Xmx", 1 << 30, place="arguments"),
        "node": Heap("node", "--max-old-space-size", 512 << 20, place="NODE_OPTIONS"),
        "go": Heap("go", "GOMEMLIMIT", 100 << 20),
    }
    assert pod.memory_overhead_bytes == (None if name == "describe" else 120 << 20)  # describe does not print it.
    assert b"hunter2" not in msgspec.json.encode(records)


def test_a_described_annotation_names_the_manager(tmp_path):
    text = DESCRIBED.replace(
        "note: hunter2", "a: b\n                  argocd.argoproj.io/tracking-id: shop:apps/Deployment"
    )
    assert records_of(tmp_path, text).pods[0].managed_by == "argocd"


@pytest.mark.parametrize(("instead", "is_whole"), [("", True), ("...\n", False), ("--\n", False)])
def test_only_a_whole_description_shows_that_a_pod_has_no_owner(tmp_path, instead, is_whole):
    [pod] = records_of(tmp_path, DESCRIBED.replace("Controlled By:  ReplicaSet/api-7d9f8b6c5\n", instead)).pods
    assert (pod.owner, pod.has_metadata) == (None, is_whole)


@pytest.mark.parametrize(
    "text",
    [
        "Name:    n1\nRoles:   <none>\nTaints:  node.kubernetes.io/unreachable:NoExecute\n         spot=true:NoSchedule\n",
        "metadata:\n  name: n1\n...\nspec:\n  taints:\n  - effect: NoExecute\n    key: node.kubernetes.io/unreachable\n"
        "  - effect: NoSchedule\n    key: spot\nstatus:\n  conditions:\n  - reason: NodeStatusUnknown\n"
        "    status: Unknown\n    type: Ready\n",
    ],
)
def test_a_nodes_taints_are_read(tmp_path, text):
    [node] = records_of(tmp_path, text).nodes
    taints = [(taint.key, taint.effect) for taint in node.taints]
    assert (node.node, taints) == ("n1", [("node.kubernetes.io/unreachable", "NoExecute"), ("spot", "NoSchedule")])
