"""How sentences name things."""

from msgspec import Struct

from forensics.evidence.pods import PodRecord
from forensics.verdicts.verdict import Verdict
from reports.causes import CAUSES, Cause, Resource
from reports.parts import Detail, Missing

RESOURCE_NAMES = {
    Resource.MEMORY: "memory",
    Resource.DISK: "disk space",
    Resource.INODES: "inodes",
    Resource.PIDS: "process IDs",
}


class Narrative(Struct, frozen=True):
    """A verdict in words."""

    summary: str
    details: list[Detail]
    missing: list[Missing]


def resource_name(cause: Cause) -> str:
    return RESOURCE_NAMES[CAUSES[cause].resource or Resource.DISK]


def the_node(verdict: Verdict) -> str:
    return verdict.node or "the node"


def pod_name(pod: PodRecord | None) -> str:
    return (pod or PodRecord()).label


def container_name(verdict: Verdict) -> str:
    pod, run = verdict.pod, verdict.run
    if verdict.container:
        return f"container {verdict.container} of {pod_name(pod)}"
    if pod and (pod.name or pod.uid):
        return f"a container of {pod_name(pod)}"
    return f"container {run.id[:12]}" if run and run.id else "a container"
