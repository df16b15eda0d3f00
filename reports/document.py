"""The versioned JSON contract. Every renderer reads these types and nothing else."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from reports.causes import Basis, Cause, FindingKind
from reports.facts import DeletionFacts, EvictionFacts, Facts, GcFacts, KillFacts, OomFacts, PressureFacts
from reports.parts import Citation, Detail, Missing
from reports.problems import Problem

_ITEMS_AT_ONCE = 25
SCHEMA_VERSION = 1

Severity = Literal["error", "warning", "info"]
ContextKind = Literal["reboot", "kubelet_start", "not_ready", "pull_failed"]
RestartReason = Literal["heap_exhausted", "probe_failure", "start_error", "signal", "exit"]
ProgressState = Literal["new", "recurring", "fixed", "quiet"]
Fate = Literal["still_happens", "avoided", "changed", "unknown"]


class Finding(Struct, kw_only=True, tag_field="kind"):
    """One occurrence, however many files mention it. Unknown is null, or an absent fact."""

    kind: ClassVar[FindingKind]

    id: str
    cause: Cause
    basis: Basis
    time: str | None = None
    time_earliest: str | None = None
    time_latest: str | None = None
    time_as_written: str | None = None
    running_again: str | None = None  # When its container, or the pod that took its place, is shown to have started.
    cluster: str | None = None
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
    facts: Facts
    caused_by: str | None = None
    evidence: list[Citation] = []
    missing: list[Missing] = []
    advice: list[str] = []
    snippet: str | None = None


class OomFinding(Finding, kw_only=True, tag=FindingKind.OOM_KILL.value):
    """One run of an OOM killer, however many processes died."""

    kind: ClassVar[FindingKind] = FindingKind.OOM_KILL
    facts: OomFacts


class EvictionFinding(Finding, kw_only=True, tag=FindingKind.EVICTION.value):
    """One pod that was removed or refused."""

    kind: ClassVar[FindingKind] = FindingKind.EVICTION
    facts: EvictionFacts


class DeletionFinding(Finding, kw_only=True, tag=FindingKind.IMAGE_DELETION.value):
    """One image that was removed."""

    kind: ClassVar[FindingKind] = FindingKind.IMAGE_DELETION
    facts: DeletionFacts


class GcFinding(Finding, kw_only=True, tag=FindingKind.IMAGE_GC.value):
    """An unbroken series of image GC passes on a node."""

    kind: ClassVar[FindingKind] = FindingKind.IMAGE_GC
    facts: GcFacts


class PressureFinding(Finding, kw_only=True, tag=FindingKind.NODE_PRESSURE.value):
    """An episode in which an eviction threshold was met."""

    kind: ClassVar[FindingKind] = FindingKind.NODE_PRESSURE
    facts: PressureFacts


class KillFinding(Finding, kw_only=True, tag=FindingKind.KILL.value):
    """An exit with 137 that is not shown to be an OOM kill or an eviction."""

    kind: ClassVar[FindingKind] = FindingKind.KILL
    facts: KillFacts


AnyFinding = OomFinding | EvictionFinding | DeletionFinding | GcFinding | PressureFinding | KillFinding


class Link(Struct, frozen=True):
    """`caused` where a mechanism joins two findings, else `preceded`."""

    source: str = msgspec.field(name="from")
    to: str
    relation: Literal["caused", "preceded"]


class StoryLine(Struct):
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
    steps: list[StoryLine] = []
    findings: list[str]
    links: list[Link]


class ContextEvent(Struct):
    """A reboot, restart or failed pull: no finding, but part of a story."""

    what: ContextKind
    node: str | None
    time: str | None
    time_as_written: str | None
    text: str
    evidence: Citation
    image: str | None = None
    cluster: str | None = None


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
    cluster: str | None = None


class Coverage(Struct):
    """The span of one component's log. `whole` means that it was not filtered."""

    node: str | None
    component: str
    start: str | None
    end: str | None
    completeness: Literal["whole", "filtered", "unknown"] = "unknown"
    cluster: str | None = None


class SourceInfo(Struct):
    """A file that was understood."""

    source: str
    format: str


class Restart(Struct, kw_only=True):
    """A container that keeps restarting for some other reason than a finding."""

    namespace: str | None
    workload: str | None
    pod: str | None
    container: str | None
    count: int
    exit_code: int | None
    reason: RestartReason | None
    summary: str
    next: str
    cluster: str | None = None
    node: str | None = None
    evidence: list[Citation] = []


class Progress(Struct):
    """What became of a problem of this report or of its baseline. Silence alone is `quiet`."""

    problem: str
    state: ProgressState
    summary: str
    cluster: str | None = None
    namespace: str | None = None


class Report(Struct, kw_only=True):
    """The output of `analyze`."""

    schema_version: int = SCHEMA_VERSION
    headline: str
    since_baseline: list[Progress] | None = None
    problems: list[Problem] = []  # A report that 0.1.0 saved has none.
    findings: list[AnyFinding]
    restarts: list[Restart] = []
    state: list[str] = []  # Of a live answer's targets, when it was asked.
    incidents: list[Incident]
    context: list[ContextEvent] = []
    gaps: list[Detail] = []
    nodes: list[NodeInfo]
    coverage: list[Coverage]
    sources: list[SourceInfo]
    notes: list[str]
    routine_notes: list[str] = []  # Those of the notes that cannot change an answer.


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

    config: str | None = None  # The file or node group, where one of several is checked by itself.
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
    kind: FindingKind
    cause: Cause
    subject: str
    verdict: Fate
    summary: str


class WhatIf(Struct, kw_only=True):
    """The output of `what-if`."""

    schema_version: int = SCHEMA_VERSION
    headline: str
    changes: list[str]
    outcomes: list[Outcome]
    side_effects: list[str]
    notes: list[str]
    routine_notes: list[str] = []


Document = Report | Audit | WhatIf


def to_json(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


def json_pieces(document: Document) -> Iterator[bytes]:
    """Yield `to_json` of a document a few items at a time. All at once, a large one takes three times its size."""
    for index, (name, value) in enumerate(asdict(document).items()):
        yield b"," if index else b"{"
        is_long = isinstance(value, list) and len(value) > _ITEMS_AT_ONCE
        for at in range(0, len(value), _ITEMS_AT_ONCE) if is_long else (0,):
            text = to_json({name: value[at : at + _ITEMS_AT_ONCE] if is_long else value})[1:].removesuffix(b"\n}\n")
            if at:
                text = b"," + text.partition(b"[")[2]
            yield text.removesuffix(b"\n ]") if is_long and at + _ITEMS_AT_ONCE < len(value) else text
    yield b"\n}\n"


def load_report(data: bytes | str) -> Report:
    """Open a saved report. Raise ValueError, with the reason, where it cannot be opened whole."""
    try:
        report = msgspec.json.decode(data, type=Report)
    except msgspec.ValidationError:
        _check_version(msgspec.json.decode(data, type=_Versioned).schema_version)
        raise
    _check_version(report.schema_version)
    return report


def _check_version(version: int) -> None:
    if version > SCHEMA_VERSION:
        raise ValueError(f"it has schema version {version}; upgrade kube-inquest to open it")


class _Versioned(Struct):
    schema_version: int


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Report)}
