"""The pipeline from frames to a report."""

from msgspec import Struct

from forensics.advice.trials import Trials
from forensics.evidence.clocks import Hints
from forensics.evidence.index import Evidence
from forensics.history.loading import history_of
from forensics.narration.gaps import mention_notes, tell_gaps
from forensics.narration.history import history_notes
from forensics.narration.notes import notes_of, problem_notes
from forensics.narration.stories import headline
from forensics.problems.root_causes import RootCause, root_causes
from forensics.report import context
from forensics.report.findings import finding_of
from forensics.report.fleet import with_trends
from forensics.report.incidents import incidents
from forensics.report.problems import name_culprits, problem_of
from forensics.report.routine_notes import routine_notes
from forensics.verdicts.gaps import find_gaps
from forensics.verdicts.judge import judge
from forensics.verdicts.shortages import Shortage, shortages
from forensics.verdicts.verdict import Verdict
from parsers.frames.tables import Frames
from reports.document import Report, SourceInfo


class NothingRecognisedError(Exception):
    """No input held evidence. The arguments are the notes that say why."""


class Analysis(Struct, frozen=True):
    evidence: Evidence
    verdicts: list[Verdict]
    shortages: dict[Verdict, Shortage]
    causes: list[RootCause]
    report: Report


def read_evidence(frames: Frames, hints: Hints) -> Evidence:
    if not any(set(source.formats) - {"empty list"} for source in frames.sources):
        empty = [f"{source.source} lists nothing." for source in frames.sources if source.formats]
        raise NothingRecognisedError(*problem_notes(frames), *empty, *mention_notes(frames.messages))
    if frames.series:
        from parsers.metrics.states import with_states

        frames = with_states(frames)
    if frames.shelves:
        from parsers.logs.lookup import looked_up

        frames = looked_up(frames)
    return Evidence(frames, hints)


def analyse(frames: Frames, hints: Hints, *, with_problems: bool = True) -> Analysis:
    evidence = read_evidence(frames, hints)
    verdicts = judge(evidence)
    findings = [finding_of(verdict) for verdict in verdicts]
    short = shortages(evidence, verdicts)
    causes = root_causes(evidence, verdicts, short) if with_problems else []
    by_id = {finding.id: finding for finding in findings}
    problems = [problem_of(Trials(evidence, short), cause, by_id) for cause in causes]
    around, coverage, gaps = context.context(evidence), context.coverage(evidence), find_gaps(evidence, verdicts)
    grouped = incidents(findings, around, coverage)
    name_culprits(grouped, problems)
    nodes = context.nodes(evidence)
    problems = with_trends(problems, findings, coverage, nodes)
    report = Report(
        headline=headline(findings, grouped, gaps, problems),
        problems=problems,
        findings=findings,
        incidents=grouped,
        context=around,
        gaps=list(tell_gaps(gaps, has_findings=bool(findings))),
        nodes=nodes,
        coverage=coverage,
        sources=[SourceInfo(source.source, ", ".join(source.formats)) for source in frames.sources if source.formats],
        notes=[*notes_of(evidence), *history_notes(history_of(evidence))],
        routine_notes=routine_notes(evidence, len(nodes), all_are_dated=all(each.time for each in findings)),
    )
    return Analysis(evidence, verdicts, short, causes, report)
