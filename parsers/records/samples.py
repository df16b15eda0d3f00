"""Time series: one record for each series' labels, and Polars tables for the samples."""

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from parsers.records.common import Origin
from parsers.records.texts import (
    AddressText,
    ClusterText,
    ContainerText,
    IdText,
    ImageText,
    LegendText,
    NamespaceText,
    NodeText,
    PodText,
    ProcessText,
    TermText,
    VersionText,
    WorkloadText,
)

if TYPE_CHECKING:
    from polars import DataFrame
else:
    DataFrame = Any  # Records are made for every paste, and Polars is slow to import.


class Metric(StrEnum):
    """The series that are kept. Every other is dropped as it is read."""

    # cAdvisor.
    WORKING_SET = "container_memory_working_set_bytes"
    RSS = "container_memory_rss"
    CGROUP_LIMIT = "container_spec_memory_limit_bytes"
    CGROUP_STARTED = "container_start_time_seconds"
    MACHINE_MEMORY = "machine_memory_bytes"
    DISK_USED = "container_fs_usage_bytes"
    DISK_SIZE = "container_fs_limit_bytes"
    WRITTEN = "container_fs_writes_bytes_total"
    # The kubelet.
    LOGS = "kubelet_container_log_filesystem_used_bytes"
    # kube-state-metrics, of pods.
    POD_INFO = "kube_pod_info"
    POD_OWNER = "kube_pod_owner"
    POD_CREATED = "kube_pod_created"
    POD_REASON = "kube_pod_status_reason"
    POD_DISRUPTION = "kube_pod_status_disruption_reason"
    POD_PHASE = "kube_pod_status_phase"
    POD_QOS = "kube_pod_status_qos_class"
    CONTAINER_INFO = "kube_pod_container_info"
    CONTAINER_STARTED = "kube_pod_container_state_started"
    LIMIT = "kube_pod_container_resource_limits"
    REQUEST = "kube_pod_container_resource_requests"
    RESTARTS = "kube_pod_container_status_restarts_total"
    ENDED_REASON = "kube_pod_container_status_terminated_reason"
    LAST_REASON = "kube_pod_container_status_last_terminated_reason"
    LAST_EXIT_CODE = "kube_pod_container_status_last_terminated_exitcode"
    LAST_ENDED = "kube_pod_container_status_last_terminated_timestamp"
    # kube-state-metrics, of owners and nodes.
    REPLICA_SET_OWNER = "kube_replicaset_owner"
    JOB_OWNER = "kube_job_owner"
    NODE_INFO = "kube_node_info"
    NODE_CAPACITY = "kube_node_status_capacity"
    NODE_ALLOCATABLE = "kube_node_status_allocatable"
    NODE_CONDITION = "kube_node_status_condition"
    # node-exporter.
    MEMORY_AVAILABLE = "node_memory_MemAvailable_bytes"
    MEMORY_TOTAL = "node_memory_MemTotal_bytes"
    UNAME = "node_uname_info"
    FILESYSTEM_AVAILABLE = "node_filesystem_avail_bytes"
    FILESYSTEM_SIZE = "node_filesystem_size_bytes"


OF_DISKS = frozenset({
    Metric.DISK_USED, Metric.DISK_SIZE, Metric.WRITTEN, Metric.LOGS, Metric.FILESYSTEM_AVAILABLE,
    Metric.FILESYSTEM_SIZE,
})  # fmt: skip
# The rest are statuses and labels, which become ordinary records before the analysis.
MEASUREMENTS = OF_DISKS | frozenset({
    Metric.WORKING_SET, Metric.RSS, Metric.CGROUP_LIMIT, Metric.CGROUP_STARTED, Metric.MACHINE_MEMORY,
    Metric.MEMORY_AVAILABLE, Metric.MEMORY_TOTAL,
})  # fmt: skip


class Cgroup(StrEnum):
    """What a cAdvisor series measures. The levels overlap, so they are never summed together."""

    NODE = auto()
    ALL_PODS = auto()
    POD = auto()
    CONTAINER = auto()
    UNIT = auto()  # A systemd service.


class Series(Struct, gc=False):
    """The labels of one series that the analysis reads."""

    origin: Origin
    key: int  # Its samples carry this.
    metric: Metric
    cluster: ClusterText | None = None
    node: NodeText | None = field(default=None, name="host")
    instance: AddressText | None = None  # The scraped address or name without its port, or a node's address.
    namespace: NamespaceText | None = None
    pod: PodText | None = None
    pod_uid: IdText | None = None
    container: ContainerText | None = None
    container_id: IdText | None = None
    is_init: bool = False
    cgroup: Cgroup | None = None
    unit: ProcessText | None = None
    state: TermText | None = None  # The reason, phase, QoS class or node condition.
    image: ImageText | None = None
    owned: WorkloadText | None = None  # The ReplicaSet or Job that the series is about.
    owner: WorkloadText | None = None
    kubelet_version: VersionText | None = None
    runtime_version: VersionText | None = None
    kernel_version: VersionText | None = None
    os_image: VersionText | None = None
    legend: LegendText | None = None  # A dashboard's legend, where it gives no labels.
    device: TermText | None = None
    is_unnamed: bool = False  # A query's result without a metric name: it may be a sum.
    has_zone: bool = True  # Otherwise its times are a wall clock's.


class Samples(Struct, gc=False):
    """A table of `key`, `time_ms` and `value`. A scrape without timestamps has null times."""

    table: DataFrame


def joined(tables: Iterable[DataFrame]) -> DataFrame:
    """Return tables of samples as one, without copying them."""
    import polars as pl

    empty = pl.DataFrame(schema={"key": pl.Int64, "time_ms": pl.Int64, "value": pl.Float64})
    return pl.concat([empty, *tables], rechunk=False)


def in_order(table: DataFrame) -> DataFrame:
    """Return a table in which each series' samples stand together, in order of time. Most are saved so."""
    import polars as pl

    key, time = pl.col("key"), pl.col("time_ms")
    starts = key.filter((key != key.shift()).fill_null(True))
    goes_back = ((key == key.shift()) & (time < time.shift())).any()
    is_mixed = table.select(starts.is_duplicated().any() | goes_back).item()
    return table.sort("key", "time_ms") if is_mixed else table
