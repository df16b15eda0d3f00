"""What happens in what order as a node fills, and who would go first today."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from forensics.checks.refusals import GRACE
from forensics.checks.subjects import AuditedNode
from forensics.evidence.settings import HARD, HIGH, LOW, SOFT
from forensics.mechanisms import image_gc, oom
from forensics.mechanisms.disk import EvictionStart
from forensics.mechanisms.eviction import Candidate, ranked

_FIRST = 3
_PAGE_BYTES = 4096
SIGNALS = IMAGEFS, NODEFS, MEMORY = "imagefs.available", "nodefs.available", "memory.available"


class Evicts(Struct, frozen=True):
    is_soft: bool
    grace: str | None
    deletes_images: bool | None  # None where it is unknown whether they lie on this filesystem.


class CollectsImages(Struct, frozen=True):
    high: int
    low: int | None


class KernelKills(Struct, frozen=True):
    pass


class PressureStage(NamedTuple):
    signal: str
    used_percent: float | None
    free_bytes: int | None
    what: Evicts | EvictionStart | CollectsImages | KernelKills


class Ranked(NamedTuple):
    pod: str
    used_bytes: int | None
    request_bytes: int
    priority: int


class Scored(NamedTuple):
    pod: str
    used_bytes: int | None
    oom_score_adj: int


def _deletes_images(node: AuditedNode, signal: str) -> bool | None:
    if signal != NODEFS:
        return signal == IMAGEFS
    sizes = {node.evidence.capacity(node.node_id, filesystem, None) for filesystem in (IMAGEFS, NODEFS)}
    return None if None in sizes else len(sizes) == 1


def _eviction_steps(node: AuditedNode, signal: str) -> Iterator[PressureStage]:
    settings, capacity = node.settings, node.evidence.capacity(node.node_id, signal, None)
    for name in (SOFT, HARD):
        if not (floor := settings.thresholds(name).get(signal)) or floor.is_disabled:
            continue
        free, used = floor.of(capacity), None
        if floor.percent:
            used = 100 - floor.percent
        elif free and capacity:
            used = round(100 - 100 * free / capacity, 1)
        grace = settings.text(f"{GRACE}.{signal}")
        yield PressureStage(signal, used, free, Evicts(name == SOFT, grace, _deletes_images(node, signal)))


def steps(node: AuditedNode) -> list[PressureStage]:
    settings = node.settings
    found = [step for signal in SIGNALS for step in _eviction_steps(node, signal)]
    if (start := node.eviction_start) and start.key and start.key.endswith(NODEFS):
        found.append(PressureStage(IMAGEFS, round(start.used_percent, 1), None, start))
    if (high := settings.number(HIGH)) and high < 100:
        capacity = node.evidence.capacity(node.node_id, IMAGEFS, None)
        free = image_gc.most_free_bytes_triggering(capacity, high) if capacity else None
        found.append(PressureStage(IMAGEFS, high - 1, free, CollectsImages(high, settings.number(LOW))))
    if settings.values:
        found.append(PressureStage(MEMORY, None, None, KernelKills()))

    def order(step: PressureStage) -> tuple[int, float, int]:
        used = 100 if step.used_percent is None else step.used_percent
        return SIGNALS.index(step.signal), used, -(step.free_bytes or 0)

    # With one step unknown, so is the order on that resource. Images may lie on the node's filesystem.
    disputed = {signal for signal in SIGNALS if settings.is_in_conflict(f"{HARD}.{signal}", f"{SOFT}.{signal}")}
    if NODEFS in disputed or HIGH in settings.unknown:
        disputed.add(IMAGEFS)
    return sorted((step for step in found if step.signal not in disputed), key=order)


def first_to_go(node: AuditedNode) -> tuple[list[Ranked], list[Scored]]:
    """Return who memory pressure would evict first, and whom a node OOM would kill first."""
    evidence, node_id = node.evidence, node.node_id
    measured = {
        (row.namespace, row.pod): row.used_bytes
        for row in evidence.usage.get(node_id, ())
        if row.pod and row.what == "memory"
    }
    capacity = evidence.capacity(node_id, MEMORY, None)
    candidates, tasks = [], []
    for pod in node.pods:
        spec = evidence.spec_at(pod, None)
        request, used = spec.request() or 0, measured.get((pod.namespace, pod.name or ""))
        if not spec.is_critical and (used is not None or not measured):
            # Without statistics, only a pod that requests nothing is sure to be over its request.
            usage = used if used is not None else request or 1
            candidates.append(Candidate(pod.label, usage, request, spec.shown.priority or 0))
        running = [container for container in spec.containers if container.role != "init"]
        adjustments = [
            spec.adjustment(container, spec.shown.qos_class, capacity, node.settings.minor) for container in running
        ]
        if (
            adjustment := max((adjustment for adjustment in adjustments if adjustment is not None), default=None)
        ) is not None:
            tasks.append(oom.Task(0, pod.label, (used or 0) // _PAGE_BYTES, adjustment))
    tasks.sort(key=lambda task: -oom.points(task, (capacity or 1 << 30) // _PAGE_BYTES))
    return (
        [
            Ranked(candidate.name, candidate.usage if measured else None, candidate.request, candidate.priority)
            for candidate in ranked(candidates)[:_FIRST]
        ],
        [Scored(task.name, task.pages * _PAGE_BYTES or None, task.oom_score_adj) for task in tasks[:_FIRST]],
    )
