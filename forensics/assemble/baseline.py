"""Narrow a report to the problems that an earlier one does not already tell of."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from forensics.assemble.selection import narrowed
from forensics.narration.live import known_problems, nothing_new
from reports.document import Finding, Report

# A status, an event and the kernel date one kill a little differently. A container restarts after ten seconds or more.
_SAME_MOMENT = timedelta(seconds=5)


def _subject(finding: Finding) -> tuple[str | None, ...]:
    return finding.kind, finding.node, finding.pod_uid or finding.pod, finding.container, finding.image


def _new_findings(report: Report, baseline: Report) -> set[str]:
    """Return the ids of findings that the baseline lacks.

    An id changes as evidence comes or expires, so a finding must also be later than those known of its subject.
    """
    known, latest = {finding.id for finding in baseline.findings}, {}
    for other in sorted(baseline.findings, key=lambda finding: finding.time_latest or ""):
        latest[_subject(other)] = other.time_latest

    def is_later(finding: Finding) -> bool:
        if not finding.time_earliest or not (before := latest.get(_subject(finding))):
            return True
        return datetime.fromisoformat(finding.time_earliest) > datetime.fromisoformat(before) + _SAME_MOMENT

    return {finding.id for finding in report.findings if finding.id not in known and is_later(finding)}


def since_baseline(report: Report, baseline: Report) -> Report:
    """Keep the problems that are new or have recurred: those with a new finding, whatever their own id."""
    new = _new_findings(report, baseline)
    news = [problem for problem in report.problems if new.intersection(problem.findings)]
    if not (known := len(report.problems) - len(news)):
        return report
    kept = narrowed(report, {finding for problem in news for finding in problem.findings})
    return replace(
        kept, headline=kept.headline if news else nothing_new(known), notes=[*report.notes, known_problems(known)]
    )
