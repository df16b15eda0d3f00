"""Narrow the findings that a report shows. The evidence behind them is never narrowed."""

from collections.abc import Iterable, Sequence, Set
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from forensics.assemble.incidents import incidents
from forensics.assemble.problems import name_culprits
from forensics.narration.restarts import with_restarts
from forensics.narration.stories import headline
from parsers.values.workloads import owner_by_name
from reports.document import Finding, Report, Restart
from reports.facts import DeletionFacts, OomFacts
from reports.problems import Problem
from reports.spelling import count, listed


class SelectionError(Exception):
    """A filter that cannot be applied, with the reason."""


class Subject(Struct, frozen=True):
    """What `why` was asked about: a workload with its pods, a pod, a node or a namespace."""

    namespace: str | None = None
    workload: str | None = None  # KIND/NAME.
    pods: frozenset[str] = frozenset()
    node: str | None = None

    def names(self, namespace: str | None, workload: str | None, pod: str | None) -> bool:
        is_named = (
            not (self.workload or self.pods) or pod in self.pods or (workload is not None and workload == self.workload)
        )
        return is_named and (self.namespace is None or namespace in (None, self.namespace))


def _matches(globs: tuple[str, ...], names: Iterable[str | None]) -> bool:
    return not globs or any(name and fnmatchcase(name, glob) for name in names for glob in globs)


def _has_id(whole: str, prefix: str) -> bool:
    return whole.startswith(prefix) or whole.partition("-")[2].startswith(prefix)


class Selection(Struct, frozen=True):
    since: str | None = None
    until: str | None = None
    nodes: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    pods: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    subjects: tuple[Subject, ...] = ()  # Any one will do.

    def names(
        self, namespace: str | None, workload: str | None, pod: str | None, uid: str | None, node: str | None
    ) -> bool:
        """Return whether the filters on pods, workloads and namespaces name this pod."""
        return (
            _matches(self.namespaces, [namespace])
            and _matches(self.pods, [pod, pod and f"{namespace}/{pod}", uid])
            and (
                not self.subjects
                or any(
                    subject.node in (None, node) and subject.names(namespace, workload, pod)
                    for subject in self.subjects
                )
            )
        )

    def admits(self, finding: Finding) -> bool:
        """Apply the other filters. A finding that may lie in the time range is kept."""
        names = finding.facts.names if isinstance(finding.facts, DeletionFacts) else None
        return (
            _matches(self.nodes, [finding.node, finding.node and finding.node.partition(".")[0]])
            and _matches(self.images, [finding.image, *(names or ())])
            and _matches(self.kinds, [finding.kind])
            and not (self.since and finding.time_latest and finding.time_latest < self.since)
            and not (self.until and finding.time_earliest and finding.time_earliest > self.until)
        )

    def keeps(self, loop: Restart) -> bool:
        is_named = self.names(loop.namespace, loop.workload, loop.pod, None, loop.node)
        return is_named and _matches(self.nodes, [loop.node]) and not (self.ids or self.kinds or self.images)

    def names_culprit_or_bystander(self, problem: Problem, findings: Sequence[Finding]) -> bool:
        culprit = problem.culprit
        named: list[tuple[str | None, str | None, str | None, str | None]] = []
        if culprit.type == "workload":
            named += [(culprit.namespace, culprit.name, pod, problem.facts.pod_uid) for pod in problem.pods or [""]]
        for finding in findings:
            for flagged in (finding.facts.also_flagged or ()) if isinstance(finding.facts, OomFacts) else ():
                namespace, _, pod = flagged.rpartition("/")[0].rpartition("/")
                named.append((namespace or None, owner_by_name(pod), pod, None))
        return any(self.names(*subject, None) for subject in named)


def _opened(report: Report, prefixes: tuple[str, ...]) -> set[str]:
    """Return the findings that `--id` stands for. A problem's id stands for all of its own."""
    known = {finding.id: [finding.id] for finding in report.findings} | {
        problem.id: problem.findings for problem in report.problems
    }
    opened = set()
    for prefix in prefixes:
        if len(ids := [item for item in known if _has_id(item, prefix)]) != 1:
            raise SelectionError(f"--id {prefix} matches {listed(ids) if ids else 'no finding and no problem'}")
        opened.update(known[ids[0]])
    return opened


def narrowed(report: Report, ids: Set[str]) -> Report:
    """Return a report of these findings alone. A problem is kept whole if one of its findings is."""
    kept = [finding for finding in report.findings if finding.id in ids]
    if not (hidden := len(report.findings) - len(kept)):
        return report
    problems = [problem for problem in report.problems if not ids.isdisjoint(problem.findings)]
    grouped = incidents(kept, report.context, report.coverage)
    name_culprits(grouped, problems)
    return replace(
        report,
        headline=headline(kept, grouped, None, problems)
        if kept
        else f"The filters match none of the {count(hidden, 'finding')} in this evidence.",
        problems=problems,
        findings=kept,
        incidents=grouped,
        notes=[*report.notes, f"The filters hide {count(hidden, 'finding')}."],
    )


def select(report: Report, selection: Selection) -> Report:
    if selection == Selection():
        return report
    if report.restarts:
        kept = [loop for loop in report.restarts if selection.keeps(loop)]
        said = report.headline.removesuffix(with_restarts("", report.restarts))
        report = replace(report, restarts=kept, headline=said if report.findings else with_restarts(said, kept))
    opened, by_id = _opened(report, selection.ids), {finding.id: finding for finding in report.findings}
    admitted = [
        finding for finding in report.findings if selection.admits(finding) and (not opened or finding.id in opened)
    ]
    wanted = {
        finding.id
        for finding in admitted
        if selection.names(finding.namespace, finding.workload, finding.pod, finding.pod_uid, finding.node)
    }
    for problem in report.problems:
        if selection.names_culprit_or_bystander(
            problem, [by_id[finding] for finding in problem.findings if finding in by_id]
        ):
            wanted.update(problem.findings)
    return narrowed(report, wanted & {finding.id for finding in admitted})
