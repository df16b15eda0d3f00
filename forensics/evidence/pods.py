"""A pod, and what it asked for at a moment."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from forensics.evidence.moments import Moment
from forensics.evidence.nodes import NodeId
from forensics.evidence.snapshots import Dated, agreed, merged, nearest
from forensics.mechanisms import eviction
from forensics.mechanisms.oom import kubelet_adjustment
from parsers.records.common import Message, Origin
from parsers.records.objects import Container, Pod
from parsers.values.workloads import owner_by_name

Requested = Literal["memory", "storage"]

_PHASES = ("Pending", "Unknown", "Running", "Succeeded", "Failed")  # In the order in which a pod can have them.
_POD_FIGURES = (
    "qos_class", "priority", "priority_class", "grace_s", "memory_request_bytes", "memory_limit_bytes",
    "memory_overhead_bytes", "managed_by", "manager_name", "chart", "vpa_name",
)  # fmt: skip
_AMOUNTS = ("memory_request_bytes", "memory_limit_bytes", "storage_request_bytes", "storage_limit_bytes")
_MIRROR_OF = attrgetter("mirror_of")
_UNSEEN = Pod(Origin("", None, None, ""))


class PodRecord(Struct, eq=False):
    """What never changes in a pod. `Identity.spec_at` gives the rest."""

    uid: str | None = None
    namespace: str | None = None
    name: str | None = None
    node_id: NodeId | None = None
    snapshots: list[Pod] = []
    created: Moment | None = None
    first_logged: list[Message] = []
    is_gone: bool = False
    _workload: tuple[str | None, str | None] | None = None  # With the name that it was worked out under.

    @property
    def key(self) -> str | None:
        """Return NAMESPACE/NAME, or as much of it as is known."""
        return f"{self.namespace}/{self.name}" if self.namespace and self.name else self.name

    @property
    def label(self) -> str:
        """Return its key, or a stand-in for one. Ids hold this, so its spelling must never change."""
        return self.key or (f"pod {self.uid[:8]}" if self.uid else "an unnamed pod")

    @property
    def is_static(self) -> bool:
        return (self.uid is not None and "-" not in self.uid) or any(map(_MIRROR_OF, self.snapshots))

    @property
    def last_phase(self) -> str | None:
        return max((pod.phase for pod in self.snapshots if pod.phase in _PHASES), key=_PHASES.index, default=None)

    @property
    def workload(self) -> str | None:
        """Return KIND/NAME of its top owner. Where its owners are not shown, a generated name tells."""
        if not self._workload or self._workload[0] is not self.name:
            owner, is_conflict = agreed([pod.workload for pod in self.snapshots])
            if self.name and not (owner or is_conflict or any(pod.has_metadata for pod in self.snapshots)):
                owner = owner_by_name(self.name)
            self._workload = self.name, owner
        return self._workload[1]


def requested(container: Container, what: Requested = "memory") -> int | None:
    """Return a request. The API server fills an omitted one from the limit."""
    if what == "memory":
        request, limit = container.memory_request_bytes, container.memory_limit_bytes
    else:
        request, limit = container.storage_request_bytes, container.storage_limit_bytes
    value = limit if request is None else request
    return 0 if value is None and container.has_spec else value


class PodSpec:
    """A pod's spec at one moment. What no snapshot shows is None."""

    __slots__ = ("containers", "is_static", "shown")

    def __init__(self, shown: Pod | None, is_static: bool) -> None:
        self.shown, self.is_static = shown or _UNSEEN, is_static
        self.containers = self.shown.containers

    @property
    def running(self) -> list[Container]:
        """Return the containers that run side by side."""
        return [container for container in self.containers if container.role != "init"]

    @property
    def has_whole_spec(self) -> bool:
        """Whether every container is shown with its resources. `describe` prints the class after them all."""
        is_uncut = bool(self.shown.pod_uid or (self.shown.pod and self.shown.qos_class))
        return (
            is_uncut
            and bool(self.containers)
            and all(container.has_spec and container.image for container in self.containers)
        )

    def lacks_memory_limit(self, container: Container) -> bool:
        """Return whether no limit is shown to apply. An excerpt may have lost it."""
        if container.memory_limit_bytes or self.shown.memory_limit_bytes:
            return False
        if self.shown.qos_class in ("BestEffort", "Guaranteed"):
            return self.shown.qos_class == "BestEffort"
        # People trim descriptions, but hardly between a container's limits and its requests.
        return self.has_whole_spec and bool(self.shown.pod_uid or container.memory_request_bytes)

    def container(self, name: str | None) -> Container | None:
        if name is None and len(self.containers) == 1:
            return self.containers[0]
        for container in self.containers if name else ():
            if container.name == name:
                return container
        return None

    def request(self, what: Requested = "memory") -> int | None:
        """Return the pod's request as the eviction manager sums it, or None where its spec was not shown."""
        own = self.shown.memory_request_bytes if what == "memory" else None
        if not own and (not self.containers or not all(container.has_spec for container in self.containers)):
            return None
        amounts = [(container.role, requested(container, what) or 0) for container in self.containers]
        overhead = self.shown.memory_overhead_bytes if what == "memory" else None
        return eviction.pod_request(amounts, own, overhead or 0)

    @property
    def memory_limit(self) -> int | None:
        """Return what its running containers may use together, or None where that has no known bound."""
        limits = [container.memory_limit_bytes for container in self.running]
        return self.shown.memory_limit_bytes or (sum(filter(None, limits)) if limits and all(limits) else None)

    @property
    def is_critical(self) -> bool:
        """Whether the kubelet never evicts it. A manifest names its class before any priority is filled in."""
        is_system = self.shown.priority_class in ("system-node-critical", "system-cluster-critical")
        return self.is_static or is_system or (self.shown.priority or 0) >= eviction.CRITICAL_PRIORITY

    def adjustment(
        self, container: Container, qos_class: str | None, capacity_bytes: int | None, minor: int | None
    ) -> int | None:
        """Return the `oom_score_adj` that the kubelet gives one of its containers."""
        if not qos_class:
            return None
        is_favoured = self.is_critical if minor and minor < 22 else self.shown.priority_class == "system-node-critical"
        return kubelet_adjustment(
            qos_class, self._weighed_request(container, minor), capacity_bytes, node_critical=is_favoured, minor=minor
        )

    def _weighed_request(self, container: Container, minor: int | None) -> int | None:
        """Return the request that a Burstable container's `oom_score_adj` is computed from."""
        if (own := requested(container)) is None:
            return None
        requests = [(container.role, requested(container) or 0) for container in self.containers]
        if container.role == "sidecar":
            if minor is None:
                return None
            # From 1.32 a sidecar is no likelier to die than the least protected regular container.
            own = max(own, min((amount for role, amount in requests if role == "regular" and minor >= 32), default=0))
        unshared = (self.shown.memory_request_bytes or 0) - sum(amount for role, amount in requests if role != "init")
        return own + max(0, unshared) // len(requests)


def _merged_container(views: list[Dated[Container]], moment: Moment | None) -> tuple[Container, list[str]]:
    specs = nearest([view for view in views if view.row.has_spec] or views, moment)
    # In a spec an absent amount is none at all, so it conflicts with one that is given.
    differing = [
        name
        for name in _AMOUNTS
        if len({getattr(spec, name) for spec in specs if spec.has_spec or getattr(spec, name) is not None}) > 1
    ]
    values, conflicts = merged(views, moment, ("image", "heap"))
    values |= {
        name: None if name in differing else agreed(getattr(spec, name) for spec in specs)[0] for name in _AMOUNTS
    }
    if any(name.endswith("request_bytes") for name in differing):  # Or else the limit would stand in for it.
        values |= {name: None for name in _AMOUNTS if name.partition("_")[0] in "".join(differing)}
    role = max(view.row.role for view in views)  # `describe` shows a sidecar as an init container.
    container = replace(specs[0], role=role, has_spec=specs[0].has_spec and not differing, **values)
    return container, [*differing, *(name for name in conflicts if name != "image")]


def merged_spec(snapshots: Sequence[Dated[Pod]], moment: Moment | None) -> tuple[Pod, list[str]]:
    """Return one snapshot that says what several say of a moment, and the fields in which they conflict."""
    values, conflicts = merged(snapshots, moment, _POD_FIGURES)
    fullest = max(
        (snapshot.row for snapshot in snapshots),
        key=lambda pod: sum(container.has_spec + 1 for container in pod.containers),
    )
    containers = []
    for own in fullest.containers:
        views = [
            Dated(other, snapshot.observed, snapshot.version)
            for snapshot in snapshots
            for other in snapshot.row.containers
            if other is own or (own.name and other.name == own.name)
        ]
        container, differing = _merged_container(views, moment)
        containers.append(container)
        conflicts += differing
    empty_dirs = max((snapshot.row.empty_dirs for snapshot in snapshots), key=len)
    return replace(fullest, containers=tuple(containers), empty_dirs=empty_dirs, **values), sorted(set(conflicts))
