"""The pipeline from records to a report."""

from functools import cached_property

from msgspec import Struct

from forensics.advice.trials import Trials
from forensics.assemble import context
from forensics.assemble.beside import Surroundings
from forensics.assemble.clusters import ClusterReport, as_one, keep_apart, name_cluster
from forensics.assemble.findings import finding_of
from forensics.assemble.incidents import incidents
from forensics.assemble.problems import name_culprits, problem_of
from forensics.assemble.recovery import Recoveries
from forensics.assemble.routine_notes import routine_notes
from forensics.assemble.trends import with_trends
from forensics.evidence.clocks import Hints
from forensics.evidence.clusters import Cluster, clusters_in
from forensics.evidence.index import Evidence
from forensics.history.loading import history_of
from forensics.narration.gaps import describe_gaps, mention_notes
from forensics.narration.history import history_notes
from forensics.narration.notes import notes_of, problem_notes
from forensics.narration.restarts import describe_restart, with_restarts
from forensics.narration.stories import headline
from forensics.problems.root_causes import RootCause, root_causes
from forensics.verdicts.gaps import find_gaps
from forensics.verdicts.judge import judge
from forensics.verdicts.restarts import restart_loops
from forensics.verdicts.shortages import Shortage, shortages
from forensics.verdicts.verdict import Verdict
from parsers.records.sources import Records
from reports.document import Report, SourceInfo


class NothingRecognisedError(Exception):
    """No input held evidence. The arguments are the notes that say why."""


class ClusterAnalysis(ClusterReport, frozen=True):
    evidence: Evidence
    verdicts: list[Verdict]
    shortages: dict[Verdict, Shortage]


class Analysis(Struct, frozen=True, dict=True):
    clusters: list[ClusterAnalysis]
    report: Report

    @cached_property
    def evidence(self) -> Evidence:
        """Return every cluster's records as one, to be stored. Nothing may be concluded from it."""
        if len(self.clusters) == 1:
            return self.clusters[0].evidence
        records = Records()
        for part in self.clusters:
            records.extend(part.evidence.records)
        for table in ("sources", "context", "problems", "samples"):  # Clusters may share these.
            setattr(records, table, list({id(row): row for row in getattr(records, table)}.values()))
        return Evidence(records, self.clusters[0].evidence.hints)


def _clusters(records: Records) -> list[Cluster]:
    if not any(set(source.formats) - {"empty list"} for source in records.sources):
        empty = [f"{source.source} lists nothing." for source in records.sources if source.formats]
        raise NothingRecognisedError(*problem_notes(records), *empty, *mention_notes(records.messages))
    return clusters_in(records)


def _indexed(records: Records, hints: Hints) -> Evidence:
    if records.series:
        from parsers.metrics.states import with_states

        records = with_states(records)
    if records.deferred_logs:
        from parsers.logs.lookup import looked_up

        records = looked_up(records)
    return Evidence(records, hints)


def read_evidence(records: Records, hints: Hints) -> list[tuple[Cluster, Evidence]]:
    return [(cluster, _indexed(cluster.records, hints)) for cluster in _clusters(records)]


def _analysed(cluster: Cluster, evidence: Evidence, *, is_alone: bool, with_problems: bool) -> ClusterAnalysis:
    verdicts = judge(evidence)
    short = shortages(evidence, verdicts)
    causes: list[RootCause] = root_causes(evidence, verdicts, short) if with_problems else []
    if not is_alone:
        keep_apart(cluster, [*verdicts, *causes])
    recoveries = Recoveries(evidence)
    findings = [finding_of(verdict, recoveries.of(verdict)) for verdict in verdicts]
    by_id = {finding.id: finding for finding in findings}
    trials = Trials.of(evidence, short)
    problems = [problem_of(trials, problem, by_id) for problem in causes]
    around, coverage, gaps = context.context(evidence), context.coverage(evidence), find_gaps(evidence, verdicts)
    surroundings, loops = Surroundings(evidence, around), restart_loops(evidence, verdicts)
    for cause, problem in zip(causes, problems, strict=True):
        problem.beside += surroundings.of(cause, problem)
    restarts, nodes = list(map(describe_restart, loops)), context.nodes(evidence)
    name_cluster(cluster, [*findings, *problems, *nodes, *restarts, *around, *coverage], is_alone=is_alone)
    grouped = incidents(findings, around, coverage)
    name_culprits(grouped, problems)
    problems = with_trends(problems, findings, coverage, nodes)
    sources = cluster.records.sources
    report = Report(
        headline=with_restarts(headline(findings, grouped, gaps, problems), [] if findings else restarts),
        restarts=restarts,
        problems=problems,
        findings=findings,
        incidents=grouped,
        context=around,
        gaps=list(describe_gaps(gaps, has_findings=bool(findings))),
        nodes=nodes,
        coverage=coverage,
        sources=[SourceInfo(source.source, ", ".join(source.formats)) for source in sources if source.formats],
        notes=[*notes_of(evidence), *history_notes(history_of(evidence))],
        routine_notes=routine_notes(evidence, len(nodes), all_are_dated=all(finding.time for finding in findings)),
    )
    return ClusterAnalysis(cluster, report, gaps, causes, evidence, verdicts, short)


def analyse(records: Records, hints: Hints, *, with_problems: bool = True) -> Analysis:
    indexed = read_evidence(records, hints)
    parts = [_analysed(*pair, is_alone=len(indexed) == 1, with_problems=with_problems) for pair in indexed]
    return Analysis(parts, as_one(parts))
