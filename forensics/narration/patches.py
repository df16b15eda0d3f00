"""New resources as a patch, as YAML, and as the command that applies them to a pod's owner."""

import json
from typing import Any, NamedTuple

from forensics.advice.actions import Amounts
from forensics.evidence.pods import PodSpec
from forensics.narration.shell import shell
from parsers.values.workloads import owner_by_name

_TEMPLATE = ("spec", "template", "spec")
_POD_SPEC_IN = {
    "Pod": ("spec",),
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"), _TEMPLATE),
}
_MANAGERS = {
    "helm": "Helm manages it, so put this in the chart's values too, or the next upgrade undoes it.",
    "argocd": "Argo CD manages it, so commit this to its repository too, or the next sync undoes it.",
    "flux": "Flux manages it, so commit this to its repository too, or the next sync undoes it.",
}
_RECREATES = "Nothing owns this pod, so the command deletes it and creates it again."
_STATIC = "It is a static pod, so change its manifest on the node, usually in /etc/kubernetes/manifests."
_compact = json.JSONEncoder(separators=(",", ":")).encode


class Applying(NamedTuple):
    snippet: str
    patch: dict[str, Any] | None = None
    command: str | None = None
    remark: str | None = None
    command_note: str | None = None


def quantity(amount: int) -> str:
    """Spell bytes exactly, as a manifest would.

    >>> quantity(512 << 20), quantity(1536 << 20), quantity(2 << 30), quantity(1000)
    ('512Mi', '1536Mi', '2Gi', '1000')
    """
    for power, unit in ((40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
        if amount and amount % (1 << power) == 0:
            return f"{amount >> power}{unit}"
    return str(amount)


def _resources(fields: tuple[tuple[str, int], ...]) -> dict[str, dict[str, str]]:
    resources: dict[str, dict[str, str]] = {}
    for field, amount in fields:
        part, _, name = field.partition(".")
        resources.setdefault(part, {})[name] = quantity(amount)
    return resources


def _flow(resources: dict[str, dict[str, str]]) -> str:
    return str(resources).replace("'", "")


def _pod_spec(amounts: Amounts) -> tuple[dict[str, Any], str]:
    spec: dict[str, Any] = {}
    lines = []
    if amounts.of_pod:
        spec["resources"] = _resources(amounts.of_pod)
        lines.append(f"resources: {_flow(spec['resources'])}")
    if amounts.of_container:
        key, resources = "initContainers" if amounts.is_init else "containers", _resources(amounts.of_container)
        spec[key] = [{"name": amounts.container, "resources": resources}]
        if not amounts.of_pod:  # The sentence names the container.
            return spec, f"resources: {_flow(resources)}"
        lines += (f"{key}:", f"- name: {json.dumps(amounts.container)}", f"  resources: {_flow(resources)}")
    return spec, "\n".join(lines)


def applying(amounts: Amounts, spec: PodSpec) -> Applying:
    pod, (patch, snippet) = amounts.pod, _pod_spec(amounts)
    kind, _, name = (pod.workload or f"Pod/{pod.name or ''}").partition("/")
    if pod.is_static:
        return Applying(snippet, remark=_STATIC)
    if not name:
        return Applying(snippet)
    if kind not in _POD_SPEC_IN:
        return Applying(snippet, remark=f"Set it in the pod template of {kind} {name}.")
    # A generated name without an owner is a trimmed copy, and such a pod must not be deleted on our word.
    if kind == "Pod" and (not spec.shown.has_metadata or owner_by_name(name)):
        return Applying(snippet, remark="Set it in whatever creates this pod; the evidence does not show its owner.")
    for key in reversed(_POD_SPEC_IN[kind]):
        patch = {key: patch}
    if kind == "Job":
        return Applying(
            snippet, patch, remark="A Job's template cannot be changed, so set it before you create the next."
        )
    kubectl = t"kubectl -n {pod.namespace or 'NAMESPACE'}"
    target, body = f"{kind.lower()}/{name}", _compact(patch)
    remark = _MANAGERS.get(spec.shown.managed_by or "")
    if kind != "Pod":
        return Applying(snippet, patch, shell(t"{kubectl} patch {target} -p {body}"), remark)
    command = shell(
        t"{kubectl} get {target} -o json | kubectl patch --local -f - -p {body} -o json | kubectl replace --force -f -"
    )
    return Applying(snippet, patch, command, remark, _RECREATES)
