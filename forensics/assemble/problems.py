"""A root cause and its actions, as a problem of the report. Each finding takes its advice from its problem."""

from collections.abc import Mapping, Sequence

from msgspec.structs import astuple, replace

from forensics.advice.advise import advise
from forensics.advice.shortages import request_alone
from forensics.advice.trials import Trials
from forensics.assemble.pictures import memory_picture, node_picture
from forensics.evidence.index import Evidence
from forensics.evidence.moments import utc
from forensics.narration.actions import cautions, describe_action
from forensics.narration.finding_out import what_would_settle
from forensics.narration.history import sample_citation
from forensics.narration.memory_history import heap_text
from forensics.narration.problems import describe_problem
from forensics.narration.signatures import describe_signature
from forensics.problems.root_causes import RootCause
from forensics.problems.signatures import signature_of
from forensics.verdicts.verdict import citations
from parsers.records.common import Origin
from parsers.records.objects import Heap
from reports.document import Finding, Incident
from reports.parts import Citation
from reports.problems import Change, ChangedField, Problem

_MOST_CITATIONS = 4


def _changed(value: int | str | Heap | None) -> int | str | None:
    return (value.limit_bytes or heap_text(value)) if isinstance(value, Heap) else value


def _change(problem: RootCause) -> Change | None:
    if not (regression := problem.memory_history.regression):
        return None
    rollout = regression.rollout
    return Change(
        time=utc(rollout.after.created),
        from_revision=rollout.from_number,
        to_revision=rollout.to_number,
        fields=[ChangedField(setting.value, _changed(old), _changed(new)) for setting, old, new in rollout.differences],
    )


def _from_history(problem: RootCause) -> list[Citation]:
    memory_history, growth = problem.memory_history, problem.blame.growth
    samples = growth.grower.cites[::-1] if growth else [history.last for history in memory_history.decisive[-1:]]
    if (account := problem.blame.account) and account.samples:
        samples = [account.samples.last]
    cited = [sample_citation(measured) for measured in samples]
    if memory_history.regression:
        cited += [sample_citation(history.last) for history in memory_history.regression.runs[-1:]]
        cited += citations(filter(None, [memory_history.regression.rollout.after.origin]))
    return list({citation.text: citation for citation in cited}.values())


def _dated(evidence: Evidence, origins: list[Origin]) -> list[Citation]:
    said = (
        (cited, evidence.said_at.get(Origin(*astuple(cited)[:4]))) for cited in citations(origins)[:_MOST_CITATIONS]
    )
    return [replace(cited, time=utc(evidence.when(message))) if message else cited for cited, message in said]


def problem_of(trials: Trials, problem: RootCause, findings: Mapping[str, Finding]) -> Problem:
    blame, verdicts = problem.blame, problem.verdicts
    last, signature = problem.telling, signature_of(trials.evidence, problem)
    title, summary = describe_problem(problem, findings[last.id].summary)
    needed = what_would_settle(trials.evidence, problem, findings[last.id].missing)
    actions = [
        describe_action(trials.evidence, advice, problem, needed) for advice in advise(trials, problem, signature)
    ]
    advice = [
        f"{action.text} `{action.command}`" if action.command and not action.patch else action.text
        for action in actions
    ]
    for verdict in verdicts:
        findings[verdict.id].advice, findings[verdict.id].snippet = advice, actions[0].snippet
    grounds = [holding.origin for holding in (blame.holding, blame.remainder) if holding and not blame.growth]
    grounds += [
        share.origin for share in (blame.account.shares[:2] if blame.account else ()) if share.origin and share.path
    ]
    first = (problem.harms or verdicts)[0]
    return Problem(
        id=problem.id,
        resource=blame.resource,
        basis=problem.basis,
        pattern=problem.pattern,
        culprit=problem.culprit,
        victims=problem.victims,
        title=title,
        summary=f"{summary} {describe_signature(signature.name)}" if signature else summary,
        signature=signature and signature.name,
        count=problem.count,
        count_at_least=problem.count_at_least,
        count_is_rough=problem.count_is_rough,
        first=utc(problem.start),
        last=utc(problem.end),
        nodes=problem.nodes,
        pods=sorted({pod.name for pod in problem.pods if pod.name}),
        findings=[verdict.id for verdict in verdicts],
        facts=problem.facts,
        actions=actions,
        cautions=cautions(problem, request_alone(trials, problem) if blame.holding else None),
        evidence=[*_from_history(problem), *_dated(trials.evidence, [*grounds, *first.cited[:2], *last.cited[:2]])],
        change=_change(problem),
        memory_picture=memory_picture(trials.evidence, problem),
        node_picture=node_picture(trials.evidence, problem),
        missing=needed,
    )


def name_culprits(incidents: Sequence[Incident], problems: Sequence[Problem]) -> None:
    """Say in each incident who took what its node ran short of."""
    takers = {
        finding: problem
        for problem in problems
        if problem.culprit.type != "unknown" and (problem.facts.held_bytes or problem.facts.held_count)
        for finding in problem.findings
    }
    for incident in incidents:
        if problem := next(filter(None, map(takers.get, incident.findings)), None):
            incident.culprit = f"{problem.title}. {problem.summary}"
