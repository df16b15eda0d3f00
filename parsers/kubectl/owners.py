"""Who controls an object, who deploys it, and how a workload replaces its pods."""

from typing import NamedTuple

from parsers.kubectl.tree import Tree, branch, branches, number, text
from parsers.records.objects import Manager, Strategy
from parsers.values.workloads import top_owner

# Argo CD and Flux render Helm's charts too, so their marks come first. Each value is, or starts with, the name.
_MARKS: tuple[tuple[Manager, str, str], ...] = (
    ("argocd", "annotations", "argocd.argoproj.io/tracking-id"),
    ("argocd", "labels", "argocd.argoproj.io/instance"),
    ("flux-helm", "labels", "helm.toolkit.fluxcd.io/name"),
    ("flux", "labels", "kustomize.toolkit.fluxcd.io/name"),
    ("helm", "annotations", "meta.helm.sh/release-name"),
)


class Managed(NamedTuple):
    managed_by: Manager | None = None
    manager_name: str | None = None
    chart: str | None = None


def controller(metadata: Tree) -> str | None:
    owners = sorted(branches(metadata, "ownerReferences"), key=lambda owner: owner.get("controller") is not True)
    for owner in owners:
        kind, name = text(owner, "kind"), text(owner, "name")
        if kind and name and kind != "Node":
            return f"{kind}/{name}"
    return None


def uid_of(metadata: Tree, owner: str) -> str | None:
    references = branches(metadata, "ownerReferences")
    return next((text(it, "uid") for it in references if f"{it.get('kind')}/{it.get('name')}" == owner), None)


def workload_of(metadata: Tree, owner: str) -> str:
    """Return a pod's top owner, as far as its own metadata tells."""
    if owner.startswith("ReplicaSet/") and (digest := text(branch(metadata, "labels"), "rollouts-pod-template-hash")):
        return f"Rollout/{owner.partition('/')[2].removesuffix(f'-{digest}')}"
    return top_owner(owner)


def managed(metadata: Tree) -> Managed:
    if not (labels := branch(metadata, "labels")) and not metadata.get("annotations"):
        return Managed()
    chart = text(labels, "helm.sh/chart")
    for manager, part, key in _MARKS:
        if key in (marks := branch(metadata, part)):
            return Managed(manager, (text(marks, key) or "").partition(":")[0] or None, chart)
    if chart or labels.get("app.kubernetes.io/managed-by") == "Helm":
        return Managed("helm", text(labels, "app.kubernetes.io/instance"), chart)
    return Managed()


def strategy(kind: str, spec: Tree) -> Strategy | None:
    update = branch(spec, "updateStrategy")
    if kind == "Deployment":
        if spec.get("paused") is True:
            return "paused"
        return "replace" if text(branch(spec, "strategy"), "type") == "Recreate" else "surge"
    if kind == "ReplicaSet" or text(update, "type") == "OnDelete":
        return "on_delete"
    if kind == "StatefulSet":
        if number(branch(update, "rollingUpdate"), "partition"):
            return "partitioned"
        return "replace" if text(spec, "podManagementPolicy") == "Parallel" else "ordered"
    return "replace" if kind == "DaemonSet" else None
