"""A verdict and its words, as a finding of the report."""

from typing import Any

from forensics.narration.evictions import describe_eviction, describe_pressure
from forensics.narration.exit_137 import describe_exit
from forensics.narration.images import describe_deletion, describe_gc
from forensics.narration.missing import still_there
from forensics.narration.names import Narrative
from forensics.narration.oom_kills import describe_oom_kill
from forensics.verdicts.evictions import EvictionVerdict
from forensics.verdicts.exit_137 import KillVerdict
from forensics.verdicts.image_gc import GcVerdict
from forensics.verdicts.images import DeletionVerdict
from forensics.verdicts.oom_kills import OomVerdict
from forensics.verdicts.pressure import PressureVerdict
from forensics.verdicts.verdict import Verdict, citations, earliest, latest
from reports.document import (
    AnyFinding,
    DeletionFinding,
    EvictionFinding,
    GcFinding,
    KillFinding,
    OomFinding,
    PressureFinding,
)


def _shared(verdict: Verdict, narrative: Narrative) -> dict[str, Any]:
    pod, run, shown = verdict.pod, verdict.run, verdict.at
    return {
        "id": verdict.id,
        "cause": verdict.cause,
        "basis": verdict.basis,
        "time": verdict.time,
        "time_earliest": earliest(verdict.start),
        "time_latest": latest(verdict.end),
        "time_as_written": shown.text if shown and (verdict.moment or not shown.is_utc) else None,
        "node": verdict.node,
        "namespace": pod and pod.namespace,
        "workload": pod and pod.workload,
        "pod": pod and pod.name,
        "pod_uid": pod and pod.uid,
        "container": verdict.container,
        "container_id": run and run.id,
        "summary": narrative.summary,
        "details": narrative.details,
        "caused_by": verdict.caused_by and verdict.caused_by.id,
        "evidence": citations(verdict.cited),
        "missing": still_there(narrative.missing, verdict),
    }


def finding_of(verdict: Verdict, running_again: str | None) -> AnyFinding:
    finding = _worded(verdict)
    finding.running_again = running_again
    return finding


def _worded(verdict: Verdict) -> AnyFinding:
    match verdict:
        case OomVerdict():
            return OomFinding(**_shared(verdict, describe_oom_kill(verdict)), facts=verdict.facts)
        case EvictionVerdict():
            return EvictionFinding(**_shared(verdict, describe_eviction(verdict)), facts=verdict.facts)
        case DeletionVerdict():
            return DeletionFinding(
                **_shared(verdict, describe_deletion(verdict)), facts=verdict.facts, image=verdict.image
            )
        case GcVerdict():
            return GcFinding(**_shared(verdict, describe_gc(verdict)), facts=verdict.facts)
        case PressureVerdict():
            return PressureFinding(**_shared(verdict, describe_pressure(verdict)), facts=verdict.facts)
        case KillVerdict():
            return KillFinding(**_shared(verdict, describe_exit(verdict)), facts=verdict.facts)
    raise TypeError(verdict)
