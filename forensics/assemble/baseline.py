"""Compare a report with an earlier one, and narrow it to what is new or has recurred."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from itertools import pairwise

from msgspec.structs import replace

from forensics.assemble.selection import narrowed
from forensics.evidence.index import Evidence
from forensics.narration import progress as words
from forensics.narration.live import known_problems, nothing_new
from forensics.problems.outcomes import Earlier, Fixed, Silent, what_became_of
from reports.document import Finding, Progress, ProgressState, Report
from reports.problems import Problem

# A status, an event and the kernel date one kill a little differently.
_SAME_MOMENT = timedelta(seconds=5)
_ORDER: tuple[ProgressState, ...] = ("new", "recurring", "quiet", "fixed")


def _subject(finding: Finding) -> tuple[str | None, ...]:
    return finding.kind, finding.node, finding.pod_uid or finding.pod, finding.container, finding.image


def _run(finding: Finding) -> tuple[object, object]:
    return finding.container_id, getattr(finding.facts, "restart_count", None)


def _new_findings(report: Report, baseline: Report) -> set[str]:
    """Return the ids of findings that the baseline lacks.

    An id changes as evidence comes or expires, so a finding must also be later than those known of its subject.
    """
    known, latest = {finding.id for finding in baseline.findings}, {}
    for other in sorted(baseline.findings, key=lambda finding: finding.time_latest or ""):
        latest[_subject(other)] = other

    def is_later(finding: Finding) -> bool:
        if not finding.time_earliest or not (last := latest.get(_subject(finding))) or not last.time_latest:
            return True
        # A status bounds a kill by its run's start, and a first restart follows the last kill at once.
        is_another_run = any(
            None not in pair and pair[0] != pair[1] for pair in zip(_run(finding), _run(last), strict=True)
        )
        time = (is_another_run and finding.time) or finding.time_earliest
        return datetime.fromisoformat(time) > datetime.fromisoformat(last.time_latest) + _SAME_MOMENT

    return {finding.id for finding in report.findings if finding.id not in known and is_later(finding)}


def _marks(problem: Problem, findings: Mapping[str, Finding]) -> Iterator[object]:
    """Yield what shows two problems to be one. An id changes when the culprit becomes known."""
    yield problem.id
    for finding in filter(None, map(findings.get, problem.findings)):
        yield finding.id
        yield *_subject(finding), (finding.time_latest or "")[:18]
        if not problem.victims and finding.pod:
            yield finding.kind, finding.namespace, finding.workload or finding.pod, finding.container
    if problem.culprit.name:
        yield problem.resource, problem.culprit


def _earlier(problem: Problem, findings: Mapping[str, Finding]) -> Earlier:
    own = [finding for finding in map(findings.get, problem.findings) if finding and finding.pod]
    times: dict[str | None, list[datetime]] = defaultdict(list)
    for finding in own:
        for whose in (None, finding.pod) if finding.time else ():
            times[whose].append(datetime.fromisoformat(finding.time or ""))
    pauses = [(later - first).total_seconds() for its in times.values() for first, later in pairwise(sorted(its))]
    # One shortage evicts several pods in a row, which says nothing of how soon it comes back.
    pauses = [pause for pause in pauses if not problem.victims or pause > words.ONE_EPISODE_S]
    suspect = problem.culprit
    if suspect.type == "unknown" and problem.actions and not problem.victims:
        suspect = problem.actions[0].target
    limits = (getattr(finding.facts, "container_limit_bytes", None) for finding in reversed(own) if not problem.victims)
    limit = problem.facts.limit_bytes or next(filter(None, limits), None)
    return Earlier(problem, suspect, limit, max([*pauses, problem.facts.lifetime_seconds or 0]) or None)


def _progress(problem: Problem, state: ProgressState, summary: str, findings: Mapping[str, Finding]) -> Progress:
    namespaces = {findings[finding].namespace for finding in problem.findings if finding in findings} - {None}
    namespace = problem.culprit.namespace or (namespaces.pop() if len(namespaces) == 1 else None)
    return Progress(problem.id, state, summary, problem.cluster, namespace)


def compared(
    whole: Report, shown: Report, baseline: Report, in_scope: Report, evidence: Mapping[str | None, Evidence]
) -> Report:
    """Return `shown` with what became of each problem, and only the problems that have a new finding.

    `shown` and `in_scope` are what the filters leave of `whole` and of `baseline`. `evidence` is by cluster.
    """
    new = _new_findings(whole, baseline)
    now, then = ({finding.id: finding for finding in report.findings} for report in (whole, baseline))
    by_mark: dict[object, list[Problem]] = defaultdict(list)
    for old in baseline.problems:
        for mark in _marks(old, then):
            by_mark[mark].append(old)
    entries, news, recurred = [], [], set[str]()
    visible, wanted = {problem.id for problem in shown.problems}, {problem.id for problem in in_scope.problems}
    for problem in whole.problems:
        fresh = [now[finding] for finding in problem.findings if finding in new]
        earlier = {
            old.id
            for mark in _marks(problem, now)
            for old in by_mark.get(mark, ())
            if None in (old.cluster, problem.cluster) or old.cluster == problem.cluster
        }
        recurred |= earlier if fresh else set()
        if problem.id not in visible:
            continue
        wanted |= earlier
        if fresh:
            news.append(problem)
            summary = words.recurred(problem, fresh) if earlier else f"{problem.title}."
            entries.append(_progress(problem, "recurring" if earlier else "new", summary, now))
        elif not earlier:
            entries.append(_progress(problem, "quiet", words.settled(problem, Silent()), now))
    for old in (old for old in baseline.problems if old.id in wanted - recurred):
        own = evidence.get(old.cluster) or (evidence.get(None) if old.cluster else None)
        own = own or (next(iter(evidence.values())) if len(evidence) == 1 and not old.cluster else None)
        outcome = what_became_of(own, _earlier(old, then)) if own else Silent()
        state: ProgressState = "fixed" if isinstance(outcome, Fixed) else "quiet"
        entries.append(_progress(old, state, words.settled(old, outcome), then))
    entries.sort(key=lambda entry: (entry.cluster or "", entry.namespace or "~", _ORDER.index(entry.state)))
    if not (known := len(shown.problems) - len(news)):
        return replace(shown, since_baseline=entries)
    kept = narrowed(shown, {finding for problem in news for finding in problem.findings})
    headline, notes = kept.headline if news else nothing_new(known), [*shown.notes, known_problems(known)]
    return replace(kept, headline=headline, notes=notes, since_baseline=entries)
