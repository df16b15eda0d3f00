"""Find the targets in an Alertmanager webhook, or in a list of alerts from its API or amtool."""

import json
import re
from typing import Any

from forensics.collect.kubectl import CRON_JOBS, DAEMON_SETS, DEPLOYMENTS, JOBS, NODES, PODS, STATEFUL_SETS
from forensics.collect.targets import NAME, Target, TargetError, resource_called
from parsers.kubectl.tree import Tree, branch, branches, text
from parsers.patterns import regex

# kube-state-metrics' labels. `job` is Prometheus's own, and names the scrape.
_WORKLOAD_LABELS = {
    "deployment": DEPLOYMENTS,
    "statefulset": STATEFUL_SETS,
    "daemonset": DAEMON_SETS,
    "cronjob": CRON_JOBS,
    "job_name": JOBS,
}
# A series about anything but a pod is labelled with the pod that it was scraped from.
_EXPORTER = regex("kube-state-metrics|node-exporter")
_NODE_LABELS = ("node", "nodename", "kubernetes_node", "kubernetes_io_hostname")


def _label(labels: Tree, *keys: str) -> str | None:
    """Return the first of these labels that is set.

    Without honor_labels, the series' own labels are the `exported_` ones.
    """
    values = (text(labels, prefix + key) for key in keys for prefix in ("exported_", ""))
    return next((value for value in values if value and NAME.fullmatch(value)), None)


def _target(labels: Tree) -> Target | None:
    namespace = _label(labels, "namespace", "kubernetes_namespace", "k8s_namespace_name")
    pod, node = _label(labels, "pod", "pod_name", "kubernetes_pod_name", "k8s_pod_name"), _label(labels, *_NODE_LABELS)
    is_scraped = bool(pod and _EXPORTER.search(pod) and not text(labels, "uid") and not text(labels, "id"))
    if pod and not is_scraped:
        return Target(PODS, pod, namespace)
    for key, resource in _WORKLOAD_LABELS.items():
        if name := _label(labels, key):
            return Target(resource, name, namespace)
    if (name := _label(labels, "workload")) and (kind := resource_called(text(labels, "workload_type") or "")):
        return Target(kind, name, namespace)
    host = (text(labels, "instance") or "").partition(":")[0]
    if not node and re.search("node|kubelet", text(labels, "job") or "") and NAME.fullmatch(host):
        node = host
    if node:
        return Target(NODES, node)
    return Target(PODS, pod, namespace) if pod and "Pod" in (text(labels, "alertname") or "") else None


def targets_in(payload: bytes) -> list[tuple[Target, str | None]]:
    """Return the targets of the alerts that fire, or of the resolved ones where none does, each with its cluster."""
    try:
        document: Any = json.loads(payload)  # It knows a byte-order mark and UTF-16.
    except (ValueError, RecursionError) as error:
        raise TargetError(
            f"stdin holds no JSON ({error}). `why -` reads an alert; `analyze -` reads evidence."
        ) from None
    if not isinstance(document, dict) or "labels" in document:
        document = {"alerts": document if isinstance(document, list) else [document]}
    alerts = [alert for alert in branches(document, "alerts") or branches(document, "data") if "labels" in alert]
    if not alerts:
        raise TargetError("stdin holds no alerts. `why -` reads an Alertmanager webhook; `analyze -` reads evidence.")
    firing = [alert for alert in alerts if alert.get("status") != "resolved"]
    shown = (branch(alert, "labels") for alert in firing or alerts)
    found = [(target, text(it, "cluster") or text(it, "cluster_name")) for it in shown if (target := _target(it))]
    if not found:
        raise TargetError(f"No alert has a label that names a target: pod, {', '.join(_WORKLOAD_LABELS)} or node.")
    return list(dict.fromkeys(found))
