"""Kubelet settings inside the files of the tools that set nodes up."""

import json
from textwrap import indent

import pytest
from support import analyze, document

HIGH, MEMORY = "imageGCHighThresholdPercent", "evictionHard.memory.available"
SETTINGS = f"{HIGH}: 91\nevictionHard:\n  memory.available: 345Mi\n"
FLAGS = "image-gc-high-threshold=91", "eviction-hard=memory.available<345Mi"
TOML = '[settings.kubernetes]\nimage-gc-high-threshold-percent = 91\neviction-hard = {"memory.available" = "345Mi"}\n'


def under(path, body, kind=None):
    for key in reversed(path.split(".")):
        body = f"{key}:\n{indent(body, '  ')}"
    return f"apiVersion: x/v1\nkind: {kind}\n{body}" if kind else body


ARGS_MAP = "".join('{}: "{}"\n'.format(*flag.split("=")) for flag in FLAGS)
ARGS_LIST = "".join('- name: {}\n  value: "{}"\n'.format(*flag.split("=")) for flag in FLAGS)
NODEADM = under("spec.kubelet.config", SETTINGS, "NodeConfig")
MIME = f"MIME-Version: 1.0\n\n--B\nContent-Type: application/node.eks.aws\n\n---\n{NODEADM}\n--B--\n"
KARPENTER = {
    "apiVersion": "x/v1",
    "kind": "EC2NodeClass",
    "spec": {"kubelet": {HIGH: 91, "evictionHard": {"memory.available": "345Mi"}}},
}
FILES = {
    "kubeadm map": under("nodeRegistration.kubeletExtraArgs", ARGS_MAP, "InitConfiguration"),
    "kubeadm list": under("nodeRegistration.kubeletExtraArgs", ARGS_LIST, "JoinConfiguration"),
    "kubeadm fragment": under("kubeletExtraArgs", ARGS_MAP),
    "kubeadm ConfigMap": under("data", "kubelet: |\n" + indent(f"kind: KubeletConfiguration\n{SETTINGS}", "  "), "ConfigMap"),
    "Cluster API": under("spec.template.spec.joinConfiguration.nodeRegistration.kubeletExtraArgs", ARGS_MAP, "KubeadmConfigTemplate"),
    "Karpenter list": json.dumps({"apiVersion": "v1", "items": [KARPENTER], "kind": "List"}, indent=2),
    "Karpenter provisioner": under("spec.kubeletConfiguration", SETTINGS, "Provisioner"),
    "Karpenter user data": under("spec", f"userData: |\n{indent(TOML, '  ')}", "EC2NodeClass"),
    "OpenShift": under("spec.kubeletConfig", SETTINGS, "KubeletConfig"),
    "OpenShift pasted": f"Here is ours:\n```yaml\n{under('spec.kubeletConfig', SETTINGS, 'KubeletConfig')}```\n",
    "kOps": under("spec.kubelet", f"{HIGH}: 91\nevictionHard: memory.available<345Mi\n", "Cluster"),
    "nodeadm": NODEADM,
    "nodeadm MIME": MIME,
    "Talos config": "version: v1alpha1\n" + under("machine.kubelet.extraConfig", SETTINGS),
    "Talos with its keys": "version: v1alpha1\n" + under("machine", f"token: abc.def\nca:\n  key: LS0tLS1CRUdJTiBFRDI1NTE5IFBSSVZBVEUgS0VZLS0tLS0K\n{under('kubelet.extraConfig', SETTINGS)}"),
    "talosctl get": f"node: 192.0.2.1\nmetadata:\n  id: v1alpha1\nspec: |\n{indent(under('machine.kubelet.extraConfig', SETTINGS), '  ')}",
    "Talos flags": under("machine.kubelet.extraArgs", ARGS_MAP),
    "Bottlerocket": TOML,
    "k3s": "write-kubeconfig-mode: 644\nkubelet-arg:\n" + "".join(f'  - "{flag}"\n' for flag in FLAGS),
    "GKE": under("kubeletConfig", "imageGcHighThresholdPercent: 91\nevictionHard:\n  memoryAvailable: 345Mi\n"),
}  # fmt: skip


def groups(text):
    nodes = document("audit", "-", stdin=text)["nodes"]
    return {
        (node["config"] or "").partition(" in ")[0]: {setting["key"]: setting["value"] for setting in node["settings"]}
        for node in nodes
    }


def checks(text):
    return [check["check"] for check in document("audit", "-", stdin=text)["checks"]]


@pytest.mark.parametrize("tool", FILES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_each_tools_file_gives_its_settings(tool, line_end):
    (settings,) = groups(FILES[tool].replace("\n", line_end).encode()).values()
    assert (settings[HIGH], settings[MEMORY]) == ("91", "345Mi")


def test_aks_spells_the_thresholds_its_own_way():
    assert groups('{\n "imageGcHighThreshold": 91,\n "imageGcLowThreshold": 70\n}')[""][HIGH] == "91"


def test_a_tools_own_defaults_are_not_guessed():
    assert groups(FILES["OpenShift"]) == {"": {HIGH: "91", MEMORY: "345Mi"}}
    assert checks(FILES["OpenShift"]) == []
    assert checks(FILES["Talos config"]) == checks(FILES["k3s"]) == ["eviction-defaults-dropped"]


EKSCTL = """apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
nodeGroups:
- {name: web, kubeletExtraConfig: {imageGCHighThresholdPercent: 60, evictionHard: {memory.available: 1Gi}}}
- {name: plain}
managedNodeGroups:
- name: ci
  overrideBootstrapCommand: |
    #!/bin/bash
    /etc/eks/bootstrap.sh c --kubelet-extra-args '--image-gc-high-threshold=70'
"""


def test_node_groups_stay_apart():
    assert groups(EKSCTL) == {"web": {HIGH: "60", MEMORY: "1Gi"}, "ci": {HIGH: "70"}}


def test_neither_of_two_groups_speaks_for_a_node(tmp_path):
    (tmp_path / "cluster.yaml").write_text(EKSCTL)
    (tmp_path / "node.yaml").write_text("kind: Node\nmetadata: {name: n1}\n")
    report = analyze(tmp_path)
    assert report["nodes"][0]["settings"] == []
    assert any("disagrees" in note for note in report["notes"])


def test_a_kind_nodes_patch_lies_over_the_clusters():
    def patch(body):
        return json.dumps([f"kind: KubeletConfiguration\n{body}"])

    nodes = f"nodes:\n- role: worker\n  kubeadmConfigPatches: {patch(f'{HIGH}: 50')}\n"
    assert groups(f"kind: Cluster\nkubeadmConfigPatches: {patch(SETTINGS)}\n{nodes}") == {
        "Cluster": {HIGH: "91", MEMORY: "345Mi"},
        "worker 1": {HIGH: "50", MEMORY: "345Mi"},
    }


def test_kubeadms_flags_override_the_config_in_the_same_file():
    join = under("nodeRegistration.kubeletExtraArgs", "image-gc-high-threshold: '95'\n", "JoinConfiguration")
    found = groups(
        "---\n".join([FILES["kubeadm map"], join, "kind: KubeletConfiguration\nimageGCLowThresholdPercent: 7\n"])
    )
    assert {
        name: (settings[HIGH], settings[MEMORY], settings["imageGCLowThresholdPercent"])
        for name, settings in found.items()
    } == {
        "InitConfiguration": ("91", "345Mi", "7"),
        "JoinConfiguration": ("95", "100Mi", "7"),
    }


@pytest.mark.parametrize("tool", ["Bottlerocket", "Talos config", "kubeadm map"])
def test_a_file_as_chat_and_editors_leave_it(tool):
    for text in (f"```\n{FILES[tool]}```\n", FILES[tool].replace("  ", "\t"), FILES[tool].replace(" ", "\xa0")):
        assert groups(text) == groups(FILES[tool])
