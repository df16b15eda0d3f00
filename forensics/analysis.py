"""The pipeline from records to a report."""

from msgspec import Struct

from forensics.advice.trials import Trials
from forensics.assemble import context
from forensics.assemble.beside import Surroundings
from forensics.assemble.findings import finding_of
from forensics.assemble.incidents import incidents
from forensics.assemble.problems import name_culprits, problem_of
from forensics.assemble.routine_notes import routine_notes
from forensics.assemble.trends import with_trends
from forensics.evidence.clocks import Hints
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


class Analysis(Struct, frozen=True):
    evidence: Evidence
    verdicts: list[Verdict]
    shortages: dict[Verdict, Shortage]
    root_causes: list[RootCause]
    report: Report


def read_evidence(records: Records, hints: Hints) -> Evidence:
    if not any(set(source.formats) - {"empty list"} for source in records.sources):
        empty = [f"{source.source} lists nothing." for source in records.sources if source.formats]
        raise NothingRecognisedError(*problem_notes(records), *empty, *mention_notes(records.messages))
    if records.series:
        from parsers.metrics.states import with_states

        records = with_states(records)
    if records.deferred_logs:
        from parsers.logs.lookup import looked_up

        records = looked_up(records)
    return Evidence(records, hints)


def analyse(records: Records, hints: Hints, *, with_problems: bool = True) -> Analysis:
    evidence = read_evidence(records, hints)
    verdicts = judge(evidence)
    findings = [finding_of(verdict) for verdict in verdicts]
    short = shortages(evidence, verdicts)
    causes = root_causes(evidence, verdicts, short) if with_problems else []
    by_id = {finding.id: finding for finding in findings}
    trials = Trials.of(evidence, short)
    problems = [problem_of(trials, problem, by_id) for problem in causes]
    around, coverage, gaps = context.context(evidence), context.coverage(evidence), find_gaps(evidence, verdicts)
    surroundings, loops = Surroundings(evidence, around), restart_loops(evidence, verdicts)
    for cause, problem in zip(causes, problems, strict=True):
        problem.beside += surroundings.of(cause, problem)
    restarts = list(map(describe_restart, loops))
    grouped = incidents(findings, around, coverage)
    name_culprits(grouped, problems)
    nodes = context.nodes(evidence)
    problems = with_trends(problems, findings, coverage, nodes)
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
        sources=[SourceInfo(source.source, ", ".join(source.formats)) for source in records.sources if source.formats],
        notes=[*notes_of(evidence), *history_notes(history_of(evidence))],
        routine_notes=routine_notes(evidence, len(nodes), all_are_dated=all(finding.time for finding in findings)),
    )
    return Analysis(evidence, verdicts, short, causes, report)
