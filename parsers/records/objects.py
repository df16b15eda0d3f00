"""Snapshots of pods, nodes, settings and use. `observed` dates each, so that a question can name its moment."""

from typing import Literal

from msgspec import Struct, field

from parsers.records.common import Origin, Stamp
from parsers.records.texts import (
    AmountText,
    ContainerText,
    IdText,
    ImageText,
    NamespaceText,
    NodeGroupText,
    NodeText,
    OwnText,
    PathText,
    PodText,
    PriorityClassText,
    ProcessText,
    ReleaseText,
    TaintText,
    TermText,
    VersionText,
    VolumeText,
    WorkloadText,
)

Via = Literal["template", "file", "drop-in", "flag", "start-up line", "configz"]
Manager = Literal["helm", "argocd", "flux", "flux-helm"]
# How a workload's pods come to have a new template. "surge" starts a new pod before an old one goes, and "ordered"
# waits for every pod to be Ready.
Strategy = Literal["surge", "replace", "ordered", "partitioned", "on_delete", "paused"]
Bounded = Literal["memory", "ephemeral-storage"]
Runtime = Literal["jvm", "node", "go", "dotnet"]


class Heap(Struct, frozen=True, gc=False):
    """A runtime's own ceiling: an amount, or a share of the container's limit."""

    runtime: Runtime
    setting: OwnText
    limit_bytes: int | None = None
    percent: float | None = None
    initial_bytes: int | None = None  # -Xms, which a ceiling cannot go below.
    place: TermText | None = None  # The variable whose value applies, or "arguments".


class Spelling(Struct, frozen=True, gc=False):
    """An amount that the API server holds in another form than the usual one. A JSON patch compares the text."""

    field: OwnText
    text: AmountText


class Container(Struct, frozen=True, gc=False):
    name: ContainerText | None
    role: Literal["regular", "init", "sidecar"] = "regular"
    image: ImageText | None = None
    has_spec: bool = False  # Its resources were shown, so an absent request is no request.
    memory_request_bytes: int | None = None
    memory_limit_bytes: int | None = None
    storage_request_bytes: int | None = None
    storage_limit_bytes: int | None = None
    heap: Heap | None = None
    spellings: tuple[Spelling, ...] = ()
    has_limits: bool = False  # Its owner's template gives it a limit on anything.
    is_defaulted: bool = False  # A LimitRange gave it its memory limit.
    cpu_limit: float | None = None
    probe_program: ProcessText | None = None  # What its exec probe runs, without any argument.


class EmptyDir(Struct, frozen=True, gc=False):
    name: VolumeText | None
    in_memory: bool
    limit_bytes: int | None
    position: int | None = None  # Among the volumes of its owner's template.
    spellings: tuple[Spelling, ...] = ()


class Mount(Struct, frozen=True, gc=False):
    """A claim or a folder of the node that a pod can write to. The kubelet charges neither to the pod."""

    claim: VolumeText | None
    path: PathText | None


class Volume(Struct, gc=False):
    """What a PersistentVolume, or else its claim, says of where a claim's files lie."""

    origin: Origin
    namespace: NamespaceText | None
    claim: VolumeText | None
    is_local: bool | None  # On a disk of the node.
    path: PathText | None = None
    volume_id: IdText | None = None  # As in a provisioned volume's name.
    size_bytes: int | None = None


class Pod(Struct, gc=False):
    """A snapshot of a pod, or of a workload's template."""

    origin: Origin
    node: NodeText | None = field(default=None, name="host")
    namespace: NamespaceText | None = None
    pod: PodText | None = None
    pod_uid: IdText | None = None
    snapshot: OwnText | None = field(default=None, name="look")  # Shared with the messages of its status.
    mirror_of: IdText | None = None
    workload: WorkloadText | None = None  # The top owner, as far as the name of `owner` tells.
    is_template: bool = False
    phase: TermText | None = None
    qos_class: TermText | None = None
    priority: int | None = None
    priority_class: PriorityClassText | None = None
    grace_s: int | None = None
    memory_request_bytes: int | None = None  # Pod-level resources.
    memory_limit_bytes: int | None = None
    created: Stamp | None = None
    containers: tuple[Container, ...] = ()
    empty_dirs: tuple[EmptyDir, ...] = ()
    observed: Stamp | None = None  # The latest time in it. It was saved no earlier.
    resource_version: int | None = None
    owner: WorkloadText | None = None  # Its controller.
    has_metadata: bool = False  # Its metadata was shown whole, so an absent owner is no owner.
    managed_by: Manager | None = None
    memory_overhead_bytes: int | None = None
    manager_name: ReleaseText | None = None  # The release or application.
    chart: ReleaseText | None = None
    vpa_name: ReleaseText | None = None  # The VerticalPodAutoscaler that set its resources.
    spellings: tuple[Spelling, ...] = ()
    is_down: bool = False  # A container is shown not to be ready.
    strategy: Strategy | None = None  # Of a workload.
    replicas: int | None = None
    mounts: tuple[Mount, ...] = ()
    owner_uid: IdText | None = None


class Constraint(Struct, gc=False):
    """A LimitRange's bounds on each `Container` or `Pod`, or a ResourceQuota's on all `requests` or `limits`."""

    origin: Origin
    namespace: NamespaceText | None
    name: ReleaseText | None
    resource: Bounded
    scope: Literal["Container", "Pod", "requests", "limits"]
    min_bytes: int | None = None
    max_bytes: int | None = None
    ratio: float | None = None
    default_limit_bytes: int | None = None
    default_request_bytes: int | None = None
    used_bytes: int | None = None
    priority_class: PriorityClassText | None = None  # A quota may count only the pods of one class.


class Taint(Struct, frozen=True, gc=False):
    key: TaintText
    effect: TermText | None
    added: Stamp | None = None


class Node(Struct, gc=False):
    origin: Origin
    node: NodeText | None = field(default=None, name="host")
    observed: Stamp | None = None
    kubelet_version: VersionText | None = None
    runtime_version: VersionText | None = None
    kernel_version: VersionText | None = None
    os_image: VersionText | None = None
    provider: VersionText | None = None
    memory_bytes: int | None = None
    allocatable_memory_bytes: int | None = None
    storage_bytes: int | None = None
    taints: tuple[Taint, ...] = ()
    cpu_count: int | None = None
    uid: IdText | None = None


class Setting(Struct, gc=False):
    """One kubelet setting under its config-file name, such as `evictionHard.memory.available`."""

    origin: Origin
    key: TermText
    value: AmountText
    via: Via
    node: NodeText | None = field(default=None, name="host")
    position: int = 0
    observed: Stamp | None = None  # Of a start-up line: the envelope's stamp, and klog's inside it.
    inner: Stamp | None = None
    group: NodeGroupText | None = None  # Of a tool's file that sets nodes up.
    is_mistyped: bool = False  # A number where the kubelet decodes a string, or the reverse.


class Usage(Struct, gc=False):
    """A measurement, of a pod or of a node's memory, filesystem or process IDs."""

    origin: Origin
    what: TermText  # A resource, a part of a pod's disk use, the tool that measured it, or a mount point from df.
    node: NodeText | None = field(default=None, name="host")
    namespace: NamespaceText | None = None
    pod: PodText | None = None
    pod_uid: IdText | None = None
    used_bytes: int | None = None
    available_bytes: int | None = None
    capacity_bytes: int | None = None
    observed: Stamp | None = None
    used_count: int | None = None  # Inodes of a filesystem, or process IDs.
    capacity_count: int | None = None
    rss_bytes: int | None = None  # The part of a working set that is no page cache.
    path: PathText | None = None  # The folder or mount point that was measured.
    process: ProcessText | None = None  # What holds a deleted file open.
