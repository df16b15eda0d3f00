"""A change to a workload's resources, from what it has now to what the API server would admit."""

from enum import Enum, auto
from math import ceil
from typing import Literal, NamedTuple

from msgspec import Struct

from forensics.advice.figures import MIB, descending
from forensics.evidence.index import Evidence
from forensics.evidence.pods import PodRecord
from forensics.evidence.workloads import Workload, ask_of
from forensics.mechanisms.admission import Ask, Violation, defaulted
from parsers.records.objects import Bounded, EmptyDir
from parsers.values.workloads import owner_by_name

MEMORY_LIMIT, MEMORY_REQUEST, STORAGE_LIMIT = "limits.memory", "requests.memory", "limits.ephemeral-storage"
SIZE_LIMIT = "sizeLimit"
_PATCHABLE = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "CronJob")
# A limit can be raised in place from the first release, and lowered or added from the second.
_RAISES_IN_PLACE, _LOWERS_IN_PLACE = 33, 34


class Route(Enum):
    """How a change reaches the pods. Only the first three have a command."""

    TEMPLATE = auto()
    RESIZE = auto()
    COPY = auto()  # A pod without an owner, which has ended.
    RECREATE = auto()  # One that runs, and cannot be resized.
    STATIC = auto()
    JOB = auto()
    CUSTOM = auto()
    OPERATOR = auto()
    INJECTOR = auto()
    VPA = auto()
    UNKNOWN_OWNER = auto()
    UNNAMED = auto()


class Edit(NamedTuple):
    holder: Literal["container", "pod", "volume"]
    field: str
    old: int | None
    new: int
    is_sure: bool = True  # The target is shown to have `old` written, or with None to have nothing.


class Fix(Struct, frozen=True):
    workload: Workload
    route: Route
    container: str | None
    edits: tuple[Edit, ...]
    volume: EmptyDir | None = None
    is_version_shown: bool = False

    def new(self, field: str) -> int | None:
        return next((edit.new for edit in self.edits if edit.field == field), None)


def _bare_pods_route(evidence: Evidence, workload: Workload, name: str | None, edits: tuple[Edit, ...]) -> Route:
    pod, shown, container = workload.pods[-1], workload.template, workload.container(name)
    # A generated name without an owner is a trimmed copy.
    if not shown.has_metadata or owner_by_name(workload.name or ""):
        return Route.UNKNOWN_OWNER
    if not workload.live_pods:
        return Route.RECREATE if pod.is_gone else Route.COPY
    only_raises = all(edit.old and edit.new >= edit.old for edit in edits if edit.field == MEMORY_LIMIT)
    minor = evidence.minor(pod.node_id, None)
    is_resizable = (
        (minor is None or minor >= (_RAISES_IN_PLACE if only_raises else _LOWERS_IN_PLACE))
        and all(edit.holder == "container" and edit.field.endswith(".memory") for edit in edits)
        and not (shown.memory_limit_bytes or shown.memory_request_bytes)
        and container is not None
        and container.role != "init"
        and shown.qos_class != "BestEffort"  # A resize cannot change the class.
    )
    return Route.RESIZE if is_resizable else Route.RECREATE


def route(evidence: Evidence, workload: Workload, name: str | None, edits: tuple[Edit, ...] = ()) -> Route:
    if workload.pods[-1].is_static:
        return Route.STATIC
    if not workload.name:
        return Route.UNNAMED
    if any(container.name == name for container in workload.injected):
        return Route.INJECTOR
    if workload.newest.shown.vpa_name and any(edit.field.endswith(".memory") for edit in edits):
        return Route.VPA
    if workload.operator:
        return Route.OPERATOR
    if workload.kind == "Pod":
        return _bare_pods_route(evidence, workload, name, edits)
    if workload.kind in _PATCHABLE:
        return Route.TEMPLATE
    return Route.JOB if workload.kind == "Job" else Route.CUSTOM


def _edits(workload: Workload, name: str | None, resource: Bounded, changed: dict[str | None, Ask]) -> tuple[Edit, ...]:
    edits = []
    for key, new in changed.items():
        container = workload.container(name) if key else None
        was = ask_of(container, resource) if container else workload.pod_ask(resource).own if not key else Ask()
        if container and container.is_defaulted and resource == "memory" and workload.kind != "Pod":
            was = was._replace(limit=None)
        # A pod shows a request even where its template has none: the limit, or a LimitRange's default.
        is_written = workload.is_shown or bool(key and was.limit and was.request and was.request != was.limit)
        holder: Literal["container", "pod"] = "container" if key else "pod"
        if new.request is not None:
            edits.append(Edit(holder, f"requests.{resource}", was.request, new.request, is_written))
        if new.limit:
            edits.append(Edit(holder, f"limits.{resource}", was.limit, new.limit))
    return tuple(edits)


def _changed(workload: Workload, name: str | None, resource: Bounded, ask: Ask) -> dict[str | None, Ask]:
    """Return the container's new amounts, and the pod's own where they must rise with them."""
    now, pod = workload.ask(name, resource), defaulted(workload.pod_ask(resource), []).own
    if not pod.limit and not pod.request:
        return {name: ask}
    if pod.limit and not now.limit and ask.limit and ask.limit > pod.limit:
        return {None: Ask(ask.limit if ask.request == ask.limit else pod.request, ask.limit)}
    more_limit = max(0, (ask.limit or 0) - now.limit) if now.limit else 0
    more_request = max(0, (ask.request or 0) - (now.request or 0))
    if not more_limit and not more_request:
        return {name: ask}
    return {name: ask, None: Ask((pod.request or 0) + more_request, pod.limit and pod.limit + more_limit)}


def tried(evidence: Evidence, pod: PodRecord, name: str | None, resource: Bounded, ask: Ask) -> Fix | Violation:
    """Return the change, with its request raised as far as a LimitRange demands, or else what refuses it."""
    workload = evidence.workloads.of(pod)
    request = ask.request or 0
    for bound in workload.bounds(resource):
        least = ceil((ask.limit or 0) / bound.ratio / MIB) * MIB if bound.ratio else 0
        request = max(request, min(least, ask.limit or least), 0 if bound.is_per_pod else bound.least or 0)
    changed = _changed(workload, name, resource, Ask(request, ask.limit, workload.ask(name, resource).role))
    if refused := workload.violation(resource, changed):
        return refused
    edits = _edits(workload, name, resource, changed)
    is_version_shown = evidence.minor(workload.pods[-1].node_id, None) is not None
    return Fix(workload, route(evidence, workload, name, edits), name, edits, None, is_version_shown)


def largest(
    evidence: Evidence, pod: PodRecord, name: str | None, resource: Bounded, wanted: Ask, above: int
) -> tuple[Fix | None, Violation | None]:
    """Return the largest limit that is admitted, and what refused the wanted one. An equal request follows it."""
    bounds, most, first = evidence.workloads.of(pod).bounds(resource), wanted.limit or 0, None
    ceilings = {bound.most for bound in bounds if bound.most and above < bound.most < most}
    for limit in sorted({*descending(most, above), *ceilings}, reverse=True):
        request = limit if wanted.request == wanted.limit else wanted.request
        outcome = tried(evidence, pod, name, resource, Ask(request, limit))
        if isinstance(outcome, Fix):
            return outcome, first
        first = first or outcome
    return None, first
