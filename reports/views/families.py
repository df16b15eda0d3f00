"""Which findings tell of a whole node running short, and what harm each stands for."""

from collections import Counter
from collections.abc import Iterable, Sequence

from reports.causes import CAUSES, Cause, FindingKind, Resource
from reports.document import Finding
from reports.facts import EvictionFacts, GcFacts, OomFacts
from reports.spelling import count

_OF_CONDITION = {"MemoryPressure": Resource.MEMORY, "DiskPressure": Resource.DISK, "PIDPressure": Resource.PIDS}
_ANY = "*"
HARMS = {
    "oom_kill": ("OOM kill", ""), "eviction": ("pod", " evicted"), "refusal": ("pod", " refused"),
    "image_deletion": ("image", " deleted"), "kill": ("other exit", " with 137"),
}  # fmt: skip


def family(finding: Finding) -> Resource | None:
    """Return what the node ran short of. Inodes count as disk, since they raise the same condition."""
    if (about := CAUSES[finding.cause]).is_node_wide:
        return Resource.DISK if about.resource is Resource.INODES else about.resource
    condition = finding.facts.condition if isinstance(finding.facts, EvictionFacts) else None
    return _OF_CONDITION.get((condition or "").partition(" ")[0])


def fell_short(finding: Finding) -> bool:
    return isinstance(finding.facts, GcFacts) and finding.facts.outcome == "short"


def harm(finding: Finding) -> str | None:
    """Return a key of HARMS. Pressure and image GC have none: their harm is other findings."""
    if finding.kind in (FindingKind.NODE_PRESSURE, FindingKind.IMAGE_GC):
        return None
    return "refusal" if finding.cause is Cause.ADMISSION_REJECTED else finding.kind.value


def harm_counts(findings: Iterable[Finding]) -> list[str]:
    harms = Counter(map(harm, findings))
    return [count(harms[key], noun) + after for key, (noun, after) in HARMS.items() if harms[key]]


def may_count_twice(findings: Sequence[Finding]) -> bool:
    """Return whether a finding that names no pod may be the same as one that says little but its pod."""
    nameless = [
        finding
        for finding in findings
        if not (finding.pod or finding.pod_uid) and harm(finding) not in (None, "image_deletion")
    ]
    bare = {
        (finding.kind, node, hour)
        for finding in (findings if nameless else ())
        if finding.pod and finding.cause is Cause.UNDETERMINED
        if not (isinstance(finding.facts, OomFacts) and finding.facts.victim_pid)
        for node in (finding.node, _ANY)
        for hour in (finding.time and finding.time[:13], _ANY)
    }
    return any(
        (finding.kind, node, hour) in bare
        for finding in nameless
        for node in ((finding.node, None) if finding.node else (_ANY,))
        for hour in ((finding.time[:13], None) if finding.time else (_ANY,))
    )
