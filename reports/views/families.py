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


def toll(findings: Iterable[Finding]) -> list[str]:
    harms = Counter(map(harm, findings))
    return [count(harms[key], noun) + after for key, (noun, after) in HARMS.items() if harms[key]]


def may_count_twice(findings: Sequence[Finding]) -> bool:
    """Return whether a finding that names no pod may be the same as one that says little but its pod."""
    nameless = [
        each for each in findings if not (each.pod or each.pod_uid) and harm(each) not in (None, "image_deletion")
    ]
    bare = {
        (each.kind, node, hour)
        for each in (findings if nameless else ())
        if each.pod and each.cause is Cause.UNDETERMINED
        if not (isinstance(each.facts, OomFacts) and each.facts.victim_pid)
        for node in (each.node, _ANY)
        for hour in (each.time and each.time[:13], _ANY)
    }
    return any(
        (each.kind, node, hour) in bare
        for each in nameless
        for node in ((each.node, None) if each.node else (_ANY,))
        for hour in ((each.time[:13], None) if each.time else (_ANY,))
    )
