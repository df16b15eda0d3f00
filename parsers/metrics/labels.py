"""A series' labels to its record, whichever way the installation relabelled them."""

from collections.abc import Mapping

from parsers.patterns import regex
from parsers.records.common import Origin
from parsers.records.samples import OF_DISKS, Cgroup, Metric, Series
from parsers.values.cgroups import place

Labels = Mapping[str, str]

_METRICS = {metric.value: metric for metric in Metric}
_TERMS = {
    term.lower(): term
    for term in (
        "OOMKilled Error Completed Evicted Shutdown PreemptionByScheduler EvictionByEvictionAPI DeletionByTaintManager"
        " Succeeded Failed Guaranteed Burstable BestEffort MemoryPressure DiskPressure PIDPressure Deployment"
        " ReplicaSet StatefulSet DaemonSet Job CronJob Node"
    ).split()
}
_INIT = "kube_pod_init_container_"
_OF_CGROUPS = frozenset(
    {
        Metric.WORKING_SET,
        Metric.RSS,
        Metric.CGROUP_LIMIT,
        Metric.CGROUP_STARTED,
        Metric.DISK_USED,
        Metric.DISK_SIZE,
        Metric.WRITTEN,
    }
)
_BY_RESOURCE = frozenset({Metric.LIMIT, Metric.REQUEST, Metric.NODE_CAPACITY, Metric.NODE_ALLOCATABLE})
_NODE_LABELS = ("node", "kubernetes_io_hostname", "kubernetes_node", "node_name", "nodename")
_CONTAINER_ID = regex(r"(?:[\w-]+://)?([0-9a-f]{64})")
_UNIT = regex(r"/system\.slice/([^/]+\.service)")
_PORT = regex(r":\d+$")
_PAIR = r'"?([a-zA-Z_][\w.]*)"? ?= ?"((?:[^"\\]|\\.)*+)"'
_WRITTEN = regex(rf"([a-zA-Z_:][\w:]*)? ?\{{ ?((?:{_PAIR},? ?)*+)\}}")
_PAIRS = regex(_PAIR)
# Every label that is read. A collected bundle keeps no other.
READ_LABELS = frozenset({
    "device",
    "__name__", "id", "name", "image", "image_spec", "uid", "container_id", "instance", "internal_ip", "resource",
    "status", "owner_is_controller", "kubelet_version", "kernel_version", "container_runtime_version", "os_image",
    *(
        f"{prefix}{name}"
        for prefix in ("", "exported_")
        for name in (
            *_NODE_LABELS, "cluster", "cluster_name", "namespace", "pod", "pod_name", "container", "container_name",
            "owner_kind", "owner_name", "created_by_kind", "created_by_name", "replicaset", "job_name", "reason",
            "phase", "qos_class", "condition",
        )
    ),
})  # fmt: skip
# The labels that a citation shows.
_CITED = (
    "namespace", "pod", "container", "node", "replicaset", "reason", "condition", "resource", "device"
)  # fmt: skip


def labels_in(written: str) -> dict[str, str] | None:
    """Return the labels of a series as Prometheus prints it.

    >>> labels_in('up{job="a", pod="b"}')
    {'job': 'a', 'pod': 'b', '__name__': 'up'}
    """
    if not (found := _WRITTEN.fullmatch(written)):
        return None
    labels = dict(_PAIRS.findall(found[2]))
    return labels | {"__name__": found[1]} if found[1] else labels


def as_cited(labels: Labels) -> str:
    shown = _CITED if "pod" in labels else (*_CITED, "id", "instance")
    pairs = ",".join(f'{name}="{labels[name]}"' for name in shown if labels.get(name))
    return f"{labels.get('__name__', '')}{{{pairs}}}"


def _label(labels: Labels, *names: str) -> str | None:
    """Return the first of these labels that is set.

    A scraper that does not honour a target's labels renames them to `exported_…`, and sets its own.
    """
    for name in names:
        if value := labels.get(f"exported_{name}") or labels.get(name):
            return value
    return None


def _spelled(term: str | None) -> str | None:
    """Return one of Kubernetes' terms in its own case, which Azure's store does not keep."""
    return _TERMS.get((term or "").lower(), term)


def _container_id(written: str | None) -> str | None:
    return found[1] if (found := _CONTAINER_ID.fullmatch(written or "")) else None


def _place_in_cgroups(series: Series, labels: Labels) -> bool:
    """Say which cgroup a cAdvisor series measures. Return False for sandboxes and levels that nothing reads."""
    path = labels.get("id", "")
    where = place(path) if path else None
    if where:
        series.pod_uid, series.container_id = where.pod_uid or series.pod_uid, where.container_id
    if series.container == "POD":
        return False
    if series.container:
        series.cgroup, series.image = Cgroup.CONTAINER, labels.get("image")
        series.container_id = series.container_id or _container_id(labels.get("name"))
    elif series.pod or series.pod_uid:
        is_sandbox = where.level != "pod" if where else bool(labels.get("image") or labels.get("name"))
        series.cgroup = None if is_sandbox else Cgroup.POD
    elif path == "/":
        series.cgroup = Cgroup.NODE
    elif where and where.level == "kubepods":
        series.cgroup = Cgroup.ALL_PODS
    elif unit := _UNIT.fullmatch(path):
        series.cgroup, series.unit = Cgroup.UNIT, unit[1]
    return series.cgroup is not None


def series_of(labels: Labels, origin: Origin, key: int) -> Series | None:
    """Return the record of a series that the analysis reads. One without a name may be a working set."""
    name = labels.get("__name__", "")
    metric = _METRICS.get(name.replace(_INIT, "kube_pod_container_")) if name else Metric.WORKING_SET
    if metric is None or labels.get("resource") != ("memory" if metric in _BY_RESOURCE else None):
        return None
    device = labels.get("device") if metric in OF_DISKS else None
    if device and (not device.startswith("/dev/") or device.endswith("/shm")):
        return None
    if metric is Metric.NODE_CONDITION and labels.get("status") != "true":
        return None
    if metric is Metric.POD_PHASE and _spelled(labels.get("phase")) not in ("Succeeded", "Failed"):
        return None
    if metric is Metric.POD_OWNER and labels.get("owner_is_controller") == "false":
        return None
    owner = _label(labels, "owner_kind", "created_by_kind"), _label(labels, "owner_name", "created_by_name")
    series = Series(
        origin,
        key,
        metric,
        cluster=_label(labels, "cluster", "cluster_name"),
        node=_label(labels, *_NODE_LABELS),
        instance=_PORT.sub("", labels.get("internal_ip" if metric is Metric.NODE_INFO else "instance", "")) or None,
        is_unnamed=not name,
        device=device,
    )
    if metric is Metric.NODE_INFO:
        series.kubelet_version, series.kernel_version = labels.get("kubelet_version"), labels.get("kernel_version")
        series.runtime_version, series.os_image = labels.get("container_runtime_version"), labels.get("os_image")
    if state := _label(labels, "reason", "phase", "qos_class", "condition"):
        series.state = _spelled(state)
    if all(owner) and "<none>" not in owner:
        series.owner = f"{_spelled(owner[0])}/{owner[1]}"
    if name.startswith(("kube_replicaset_", "kube_job_")):
        kind = "Job" if metric is Metric.JOB_OWNER else "ReplicaSet"
        series.namespace, series.owned = (
            _label(labels, "namespace"),
            f"{kind}/{_label(labels, 'replicaset', 'job_name')}",
        )
    elif name.startswith("kube_pod_") or metric in _OF_CGROUPS or metric is Metric.LOGS:
        # Any other series has only the pod labels of its exporter.
        series.namespace, series.pod = _label(labels, "namespace"), _label(labels, "pod", "pod_name")
        series.pod_uid, series.is_init = labels.get("uid"), name.startswith(_INIT)
        if metric in _OF_CGROUPS or "_container_" in name:
            series.container = _label(labels, "container", "container_name")
        if metric is Metric.CONTAINER_INFO:
            series.container_id = _container_id(labels.get("container_id"))
            series.image = labels.get("image_spec") or labels.get("image")
        if metric not in (*_OF_CGROUPS, Metric.LOGS, Metric.POD_INFO, Metric.LIMIT, Metric.REQUEST):
            series.node = None  # At most the node that kube-state-metrics itself runs on.
    return series if metric not in _OF_CGROUPS or _place_in_cgroups(series, labels) else None
