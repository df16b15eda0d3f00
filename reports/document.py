"""The versioned JSON contract. Every renderer reads these types and nothing else."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

SCHEMA_VERSION = 1

Kind = Literal["oom_kill", "eviction", "image_deletion", "image_gc", "node_pressure", "kill"]
Basis = Literal["stated", "inferred", "undetermined"]
Severity = Literal["error", "warning", "info"]
Verdict = Literal["still_happens", "avoided", "changed", "unknown"]
Facts = dict[str, Any]

PRESSURES = ("memory_pressure", "disk_pressure", "inode_pressure", "pid_pressure")
CAUSES: dict[Kind, tuple[str, ...]] = {
    "oom_kill": (
        "container_limit", "pod_limit", "allocatable_limit", "other_cgroup_limit", "node_memory", "userspace_killer",
        "undetermined",
    ),
    "eviction": (
        *PRESSURES, "container_storage_limit", "pod_storage_limit", "emptydir_limit", "admission_rejected",
        "preemption", "kubelet_preemption", "taint", "api_eviction", "node_shutdown", "undetermined",
    ),
    "image_deletion": ("gc_threshold", "eviction_reclaim", "max_age", "external", "undetermined"),
    "image_gc": ("gc_threshold",),
    "node_pressure": PRESSURES,
    "kill": ("probe_failure", "grace_period", "undetermined"),
}  # fmt: skip


class Citation(Struct, frozen=True):
    """Quoted evidence. `line` is 1-based; without one, `pointer` gives the place in a document."""

    source: str
    line: int | None
    pointer: str | None
    text: str


class Missing(Struct, frozen=True):
    """Evidence that would settle an open question, and the command that collects it."""

    what: str
    command: str


class Detail(Struct, frozen=True):
    """One labelled step of the reasoning."""

    label: str
    text: str


class Finding(Struct, kw_only=True):
    """One occurrence, however many files mention it. Unknown is null, or an absent fact."""

    id: str
    kind: Kind
    cause: str
    basis: Basis
    time: str | None = None
    time_earliest: str | None = None
    time_latest: str | None = None
    time_as_written: str | None = None
    node: str | None = None
    namespace: str | None = None
    workload: str | None = None
    pod: str | None = None
    pod_uid: str | None = None
    container: str | None = None
    container_id: str | None = None
    image: str | None = None
    summary: str
    details: list[Detail] = []
    facts: Facts = {}
    caused_by: str | None = None
    evidence: list[Citation] = []
    missing: list[Missing] = []
    advice: list[str] = []
    snippet: str | None = None


class Link(Struct, frozen=True):
    """`caused` where a mechanism joins two findings, else `preceded`."""

    source: str = msgspec.field(name="from")
    to: str
    relation: Literal["caused", "preceded"]


class Step(Struct):
    """One line of an incident's story. A step without findings is context."""

    time: str | None
    time_as_written: str | None
    text: str
    findings: list[str] = []


class Incident(Struct, kw_only=True):
    """Findings that one mechanism joins, on one node or in one workload."""

    id: str
    title: str
    summary: str
    start: str | None
    end: str | None
    ongoing: bool
    nodes: list[str]
    culprit: str | None = None
    steps: list[Step] = []
    findings: list[str]
    links: list[Link]


class ContextEvent(Struct):
    """A reboot, restart or failed pull: no finding, but part of a story."""

    what: Literal["reboot", "kubelet_start", "not_ready", "pull_failed"]
    node: str | None
    time: str | None
    time_as_written: str | None
    text: str
    evidence: Citation


class SettingValue(Struct, frozen=True):
    """A kubelet setting and where it came from."""

    key: str
    value: str
    origin: str


class Disk(Struct, frozen=True):
    """A filesystem at collection time."""

    name: str
    capacity_bytes: int
    available_bytes: int


class NodeInfo(Struct):
    """What is known of a node. `name` is null for evidence that names none."""

    name: str | None
    versions: dict[str, str | int | None]
    settings: list[SettingValue]
    disks: list[Disk] = []


class Coverage(Struct):
    """The span of one component's log. `whole` means that it was not filtered."""

    node: str | None
    component: str
    start: str | None
    end: str | None
    completeness: Literal["whole", "filtered", "unknown"] = "unknown"


class SourceInfo(Struct):
    """A file that was understood."""

    source: str
    format: str


class Report(Struct, kw_only=True):
    """The output of `analyze`."""

    schema_version: int = SCHEMA_VERSION
    headline: str
    findings: list[Finding]
    incidents: list[Incident]
    context: list[ContextEvent] = []
    gaps: list[Detail] = []
    nodes: list[NodeInfo]
    coverage: list[Coverage]
    sources: list[SourceInfo]
    notes: list[str]


class Check(Struct, kw_only=True):
    """A trap in settings or pod specs, folded over like nodes or replicas."""

    check: str
    severity: Severity
    node: str | None = None
    nodes: list[str] = []
    namespace: str | None = None
    workload: str | None = None
    summary: str
    advice: list[str]
    evidence: list[Citation]


class NotRun(Struct):
    """A check that lacked its inputs."""

    check: str
    needs: str


class Stage(Struct):
    """Something that happens once a resource is this full."""

    resource: str
    used_percent: float | None
    free_bytes: int | None
    what: str


class NodeAudit(NodeInfo, kw_only=True):
    """A node's settings, and what they will do as it fills."""

    stages: list[Stage] = []
    first_evicted: list[str] = []
    first_oom_killed: list[str] = []


class Audit(Struct, kw_only=True):
    """The output of `audit`."""

    schema_version: int = SCHEMA_VERSION
    headline: str
    checks: list[Check]
    not_run: list[NotRun]
    nodes: list[NodeAudit]
    notes: list[str]


class Outcome(Struct, kw_only=True):
    """One finding, replayed."""

    finding: str
    kind: Kind
    cause: str
    subject: str
    verdict: Verdict
    summary: str


class WhatIf(Struct, kw_only=True):
    """The output of `what-if`."""

    schema_version: int = SCHEMA_VERSION
    headline: str
    changes: list[str]
    outcomes: list[Outcome]
    side_effects: list[str]
    notes: list[str]


Document = Report | Audit | WhatIf


def to_json(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


def load_report(data: bytes | str) -> Report:
    """Open a saved report. Raise ValueError, with the reason, where it cannot be opened whole."""
    version = msgspec.json.decode(data, type=_Versioned).schema_version
    if version > SCHEMA_VERSION:
        raise ValueError(f"it has schema version {version}; upgrade kube-inquest to open it")
    return msgspec.json.decode(data, type=Report)


class _Versioned(Struct):
    schema_version: int


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Report)}
