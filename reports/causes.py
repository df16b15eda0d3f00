"""The vocabulary of findings: their kinds, their causes, and what goes with each."""

from enum import StrEnum, auto
from typing import NamedTuple


class FindingKind(StrEnum):
    OOM_KILL = auto()
    EVICTION = auto()
    IMAGE_DELETION = auto()
    IMAGE_GC = auto()
    NODE_PRESSURE = auto()
    KILL = auto()


class Basis(StrEnum):
    """`stated`: the evidence says so. `inferred`: it follows from the evidence by a mechanism."""

    STATED = auto()
    INFERRED = auto()
    UNDETERMINED = auto()


class Resource(StrEnum):
    MEMORY = auto()
    DISK = auto()
    INODES = auto()
    PIDS = auto()


class Cause(StrEnum):
    CONTAINER_LIMIT = auto()
    POD_LIMIT = auto()
    ALLOCATABLE_LIMIT = auto()
    OTHER_CGROUP_LIMIT = auto()
    NODE_MEMORY = auto()
    USERSPACE_KILLER = auto()
    MEMORY_PRESSURE = auto()
    DISK_PRESSURE = auto()
    INODE_PRESSURE = auto()
    PID_PRESSURE = auto()
    CONTAINER_STORAGE_LIMIT = auto()
    POD_STORAGE_LIMIT = auto()
    EMPTYDIR_LIMIT = auto()
    ADMISSION_REJECTED = auto()
    PREEMPTION = auto()
    KUBELET_PREEMPTION = auto()
    TAINT = auto()
    API_EVICTION = auto()
    NODE_SHUTDOWN = auto()
    GC_THRESHOLD = auto()
    EVICTION_RECLAIM = auto()
    MAX_AGE = auto()
    EXTERNAL = auto()
    PROBE_FAILURE = auto()
    GRACE_PERIOD = auto()
    UNDETERMINED = auto()


class AboutKind(NamedTuple):
    name: str
    id_prefix: str
    weight: int  # How much harm one finding stands for.


class AboutCause(NamedTuple):
    name: str
    kinds: tuple[FindingKind, ...]
    resource: Resource | None = None
    is_node_wide: bool = False  # The whole node ran short of the resource.


KINDS = {
    FindingKind.OOM_KILL: AboutKind("OOM kill", "oom", 4),
    FindingKind.EVICTION: AboutKind("Eviction", "evict", 4),
    FindingKind.IMAGE_DELETION: AboutKind("Image deletion", "image", 0),
    FindingKind.IMAGE_GC: AboutKind("Image GC", "gc", 1),
    FindingKind.NODE_PRESSURE: AboutKind("Node pressure", "pressure", 1),
    FindingKind.KILL: AboutKind("Exit 137", "kill", 2),
}

_OOM, _EVICTION, _KILL = (FindingKind.OOM_KILL,), (FindingKind.EVICTION,), (FindingKind.KILL,)
_PRESSURE, _DELETION = (FindingKind.EVICTION, FindingKind.NODE_PRESSURE), (FindingKind.IMAGE_DELETION,)

CAUSES = {
    Cause.CONTAINER_LIMIT: AboutCause("container limit", _OOM, Resource.MEMORY),
    Cause.POD_LIMIT: AboutCause("pod limit", _OOM, Resource.MEMORY),
    Cause.ALLOCATABLE_LIMIT: AboutCause("the limit for all pods", _OOM, Resource.MEMORY, True),
    Cause.OTHER_CGROUP_LIMIT: AboutCause("a limit outside pods", _OOM, Resource.MEMORY),
    Cause.NODE_MEMORY: AboutCause("node memory", _OOM, Resource.MEMORY, True),
    Cause.USERSPACE_KILLER: AboutCause("a userspace killer", _OOM, Resource.MEMORY, True),
    Cause.MEMORY_PRESSURE: AboutCause("memory pressure", _PRESSURE, Resource.MEMORY, True),
    Cause.DISK_PRESSURE: AboutCause("disk pressure", _PRESSURE, Resource.DISK, True),
    Cause.INODE_PRESSURE: AboutCause("inode pressure", _PRESSURE, Resource.INODES, True),
    Cause.PID_PRESSURE: AboutCause("PID pressure", _PRESSURE, Resource.PIDS, True),
    Cause.CONTAINER_STORAGE_LIMIT: AboutCause("container storage limit", _EVICTION, Resource.DISK),
    Cause.POD_STORAGE_LIMIT: AboutCause("pod storage limit", _EVICTION, Resource.DISK),
    Cause.EMPTYDIR_LIMIT: AboutCause("emptyDir limit", _EVICTION, Resource.DISK),
    Cause.ADMISSION_REJECTED: AboutCause("refused at admission", _EVICTION),
    Cause.PREEMPTION: AboutCause("scheduler preemption", _EVICTION),
    Cause.KUBELET_PREEMPTION: AboutCause("kubelet preemption", _EVICTION),
    Cause.TAINT: AboutCause("NoExecute taint", _EVICTION),
    Cause.API_EVICTION: AboutCause("Eviction API", _EVICTION),
    Cause.NODE_SHUTDOWN: AboutCause("node shutdown", _EVICTION),
    Cause.GC_THRESHOLD: AboutCause("over the GC threshold", (*_DELETION, FindingKind.IMAGE_GC), Resource.DISK, True),
    Cause.EVICTION_RECLAIM: AboutCause("eviction reclaim", _DELETION, Resource.DISK, True),
    Cause.MAX_AGE: AboutCause("maximum age", _DELETION),
    Cause.EXTERNAL: AboutCause("not the kubelet", _DELETION),
    Cause.PROBE_FAILURE: AboutCause("probe failure", _KILL),
    Cause.GRACE_PERIOD: AboutCause("grace period ran out", _KILL),
    Cause.UNDETERMINED: AboutCause("cause unknown", (*_OOM, *_EVICTION, *_DELETION, *_KILL)),
}
PRESSURES = (Cause.MEMORY_PRESSURE, Cause.DISK_PRESSURE, Cause.INODE_PRESSURE, Cause.PID_PRESSURE)
STORAGE_LIMITS = (Cause.CONTAINER_STORAGE_LIMIT, Cause.POD_STORAGE_LIMIT, Cause.EMPTYDIR_LIMIT)
SHARED_MEMORY = (Cause.NODE_MEMORY, Cause.ALLOCATABLE_LIMIT)  # The kernel chose among all pods.
