"""Several clusters' reports as one."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from forensics.evidence.clusters import Cluster
from forensics.narration.gaps import unexplained
from forensics.narration.restarts import with_restarts
from forensics.narration.stories import headline
from forensics.problems.root_causes import RootCause, rank
from forensics.verdicts.gaps import Gaps
from forensics.verdicts.verdict import Verdict, digest
from reports.document import ContextEvent, Coverage, Finding, NodeInfo, Report, Restart
from reports.parts import Detail
from reports.problems import Problem
from reports.spelling import listed


class ClusterReport(Struct, frozen=True):
    cluster: Cluster
    report: Report
    gaps: Gaps
    root_causes: list[RootCause]


def keep_apart(cluster: Cluster, identified: Iterable[Verdict | RootCause]) -> None:
    """Give them ids that their namesakes in another cluster cannot have."""
    for item in identified:
        item.id = f"{item.id.partition('-')[0]}-{digest((item.id, cluster.key))}"


def name_cluster(
    cluster: Cluster,
    rows: Iterable[Finding | Problem | NodeInfo | Restart | ContextEvent | Coverage],
    *,
    is_alone: bool,
) -> None:
    for row in rows if cluster.key else ():
        row.cluster = cluster.name
        if not is_alone and isinstance(row, Problem):
            row.title = f"{row.title}, in {cluster.label}"
        elif not is_alone and isinstance(row, Restart):
            row.summary = f"In {cluster.label}: {row.summary}"


def as_one(parts: Sequence[ClusterReport]) -> Report:
    if len(parts) == 1:
        return parts[0].report
    reports = [part.report for part in parts]
    ranks = {cause.id: rank(cause) for part in parts for cause in part.root_causes}
    problems = sorted((problem for report in reports for problem in report.problems), key=lambda it: ranks[it.id])
    findings = [finding for report in reports for finding in report.findings]
    findings.sort(key=lambda finding: (finding.time or finding.time_latest or "~")[:19])
    incidents = [incident for report in reports for incident in report.incidents]
    restarts = [loop for report in reports for loop in report.restarts]
    gaps = max((part.gaps for part in parts), key=lambda gaps: (any(unexplained(gaps)), bool(gaps.absent)))
    unnamed = [
        f"{part.cluster.label.capitalize()} is"
        f" {listed([source.source for source in part.report.sources] or ['empty'])}."
        " Its nodes or owners have other UIDs than their namesakes elsewhere, or nothing ties it to one cluster."
        for part in parts
        if not part.cluster.name
    ]
    return Report(
        headline=with_restarts(headline(findings, incidents, gaps, problems), [] if findings else restarts),
        problems=problems,
        findings=findings,
        restarts=restarts,
        incidents=incidents,
        context=[event for report in reports for event in report.context],
        gaps=[Detail(gap.label, f"In {part.cluster.label}: {gap.text}") for part in parts for gap in part.report.gaps],
        nodes=[node for report in reports for node in report.nodes],
        coverage=[row for report in reports for row in report.coverage],
        sources=list({source.source: source for report in reports for source in report.sources}.values()),
        notes=list(dict.fromkeys([*unnamed, *(note for report in reports for note in report.notes)])),
        routine_notes=list(dict.fromkeys(note for report in reports for note in report.routine_notes)),
    )
