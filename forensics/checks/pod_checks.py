"""Checks of pod specs and workload manifests."""

from collections.abc import Iterator

from forensics.checks.traps import HeapOverLimit, NoRequest, Raised, UnboundedEmptyDir
from forensics.evidence.index import Evidence
from forensics.evidence.pods import PodRecord, requested
from forensics.problems.statuses import heap_limit

NAMES = ("no-memory-request", "memory-emptydir-unbounded", "heap-over-limit")


def run(evidence: Evidence, pod: PodRecord) -> Iterator[Raised]:
    spec, origins = evidence.spec_at(pod, None), [pod.snapshots[0].origin]
    running = [container for container in spec.containers if container.role != "init" and container.has_spec]
    unrequested = tuple(container.name for container in running if not requested(container))
    if unrequested and not spec.is_critical and not spec.shown.memory_request_bytes:
        yield Raised(NAMES[0], "warning", NoRequest(unrequested), origins)
    limit = spec.memory_limit
    for volume in spec.shown.empty_dirs:
        if volume.in_memory and (not volume.limit_bytes or (limit and volume.limit_bytes >= limit)):
            yield Raised(NAMES[1], "warning", UnboundedEmptyDir(volume.name, limit), origins)
    for container in spec.containers:
        heap, own = heap_limit(container, spec), container.memory_limit_bytes or spec.shown.memory_limit_bytes
        if container.heap and heap and own and heap >= own:
            yield Raised(NAMES[2], "warning", HeapOverLimit(container.name, container.heap.setting, heap, own), origins)
