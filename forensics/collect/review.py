"""What has been fetched so far, analysed, so that each round knows what to ask for next."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime

from forensics.analysis import NothingRecognisedError, analyse
from forensics.collect.bundle import Bundle
from forensics.collect.kubectl import NODES
from forensics.collect.objects import Found
from forensics.collect.plan import Plan, Span
from forensics.evidence.clocks import Hints
from parsers.records.samples import Series
from parsers.records.sources import Records
from reports.causes import CAUSES, Basis, Cause, FindingKind
from reports.document import Finding, Report
from reports.problems import Problem


def time_of(finding: Finding) -> datetime | None:
    written = finding.time or finding.time_latest or finding.time_earliest
    return datetime.fromisoformat(written) if written else None


def is_shortage(finding: Finding) -> bool:
    if finding.kind is FindingKind.EVICTION and finding.cause in (Cause.ADMISSION_REJECTED, Cause.UNDETERMINED):
        return True
    return CAUSES[finding.cause].is_node_wide


def is_of_the_disk(finding: Finding) -> bool:
    return finding.cause in (Cause.DISK_PRESSURE, Cause.INODE_PRESSURE, Cause.GC_THRESHOLD, Cause.EVICTION_RECLAIM)


class Review:
    def __init__(self, plan: Plan, bundle: Bundle, recorded: Records) -> None:
        self._plan, self._bundle, self._recorded = plan, bundle, recorded
        self.found: list[Found] = []
        self.hosts: tuple[str, ...] = ()  # The nodes that the scope's pods ran on.
        self.series: list[Series] = []
        self.report: Report | None = None
        self._reviewed = -1

    def refresh(self) -> None:
        if self._reviewed != self._bundle.additions:
            records = self._bundle.records()
            records.extend(self._recorded)
            self.series = records.series
            with suppress(NothingRecognisedError):
                self.report = analyse(records, Hints()).report
            self._reviewed = self._bundle.additions

    def findings(self) -> list[Finding]:
        """Return the findings that may lie in the time asked for."""
        since, until = self._plan.since, self._plan.until
        return [
            finding
            for finding in (self.report.findings if self.report else ())
            if not (since and finding.time_latest and datetime.fromisoformat(finding.time_latest) < since)
            and not (until and finding.time_earliest and datetime.fromisoformat(finding.time_earliest) > until)
        ]

    def is_own(self, finding: Finding) -> bool:
        if self.found:
            return any(found.concerns(finding) for found in self.found)
        return self._plan.namespace in (None, finding.namespace)

    def troubles(self) -> dict[str, list[Finding]]:
        """Return what befell the scope, or ran short beside it, by node. Its own and the latest come first."""
        findings = self.findings()
        hosts = {*self.hosts, *(finding.node for finding in findings if self.is_own(finding))}
        relevant = [it for it in findings if self.is_own(it) or (it.node in hosts and is_shortage(it))]
        by_node = defaultdict(list)
        for finding in sorted(relevant, key=lambda it: (self.is_own(it), it.time_latest or ""), reverse=True):
            if finding.node:
                by_node[finding.node].append(finding)
        return by_node

    def problems(self) -> list[Problem]:
        own = {finding.id for on_node in self.troubles().values() for finding in on_node}
        return [
            problem for problem in (self.report.problems if self.report else ()) if own.intersection(problem.findings)
        ]

    def named_nodes(self) -> list[str]:
        return [found.target.name for found in self.found if found.target.resource is NODES and found.nodes]

    def is_unsettled(self, findings: list[Finding]) -> bool:
        return any(finding.basis is Basis.UNDETERMINED and self.is_own(finding) for finding in findings)

    def span(self, node: str, findings: list[Finding]) -> Span:
        times, plan = list(filter(None, map(time_of, findings))), self._plan
        if times and (node in self.named_nodes() or not any(map(self.is_own, findings))):
            times += [plan.start, plan.until or plan.now]
        return plan.span(times)
