"""The terminal: what to change, why, and the proof, a problem at a time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum, auto

from reports.document import Audit, Document, Finding, NodeAudit, Report, WhatIf
from reports.parts import Missing
from reports.problems import Action
from reports.spelling import KIND_NAMES, count, listed, printable, stage_level, step_time
from reports.views import progress
from reports.views.folding import Fold, details, fold, fold_outcomes
from reports.views.sparkline import sparkline
from reports.views.terminal import Page, label
from reports.views.topics import Topic, closing, id_digits, is_in_headline, short_id, topics
from reports.views.trends import trend_sentence

_MOST_PROBLEMS = 5
_MOST_WITH_PROOF = 3  # Of more problems only the worst quotes a line, so that they fit a screen.
_MOST_FINDINGS = 20  # Of an opened problem. More are folded.
_MOST_BLOCKS = 10
_MOST_ALIKE = 3
_MOST_COMPARED = 12
_LONGEST_PROOF = 260  # Characters.
_COLOURS = {
    "stated": "red", "inferred": "red", "likely": "red", "undetermined": "yellow", "error": "red", "warning": "yellow",
    "info": "cyan", "still_happens": "red", "avoided": "green", "changed": "cyan", "unknown": "yellow",
}  # fmt: skip


class Depth(Enum):
    SHORT = auto()
    OPENED = auto()  # With all its reasoning and quoted lines.
    ALL = auto()  # And nothing is folded or left out.


def _depth(document: Document, *, is_all: bool, has_ids: bool) -> Depth:
    """Return how far a report's text is opened.

    A lone finding is opened, and so is a report that 0.1.0 saved, whose advice is in its findings.
    """
    if is_all:
        return Depth.ALL
    is_small = isinstance(document, Report) and (len(document.findings) == 1 or not document.problems)
    return Depth.OPENED if has_ids or is_small else Depth.SHORT


def _field(page: Page, name: str, text: str) -> None:
    page.wrap(text, label(name, 2, 11))


def _step(page: Page, name: str, text: str) -> None:
    page.wrap(text, label(name, 3, 7))


def _action(page: Page, name: str, action: Action, *, is_whole: bool) -> None:
    _step(page, name, action.text)
    if action.snippet:
        page.verbatim(action.snippet, 12)
    if action.command and (is_whole or not action.snippet):
        if action.command_note:
            _step(page, "", action.command_note)
        page.verbatim(action.command, 12)


def _missing(page: Page, first: str, missing: Missing) -> None:
    page.wrap(f"{missing.what}:", first)
    page.verbatim(missing.command, len(first) + 2)


def _problem(page: Page, topic: Topic, *, is_whole: bool, is_alone: bool, has_proof: bool) -> None:
    problem, most = topic.problem, None if is_whole or is_alone else 1
    if is_alone:  # The headline is its title.
        scope = topic.scope or count(len(topic.findings), "finding")
        page.title(scope[:1].upper() + scope[1:], topic.short_id or "", first="   ")
    else:
        page.gap()
        page.title(topic.title, topic.short_id or "", _COLOURS[problem.basis], f"{topic.number:<2} ")
    if curve := problem.memory_picture and sparkline(problem.memory_picture):
        page.wrap(curve, "   ")
    page.wrap(problem.summary, "   ")
    if is_whole and not is_alone and topic.scope:
        _step(page, "Seen", topic.scope[0].upper() + topic.scope[1:])
    for step in topic.steps if len(topic.steps) > 1 else ():
        page.wrap(step.text, f"   {printable(step_time(step))}  ")
    for at, said in enumerate(problem.beside[:most]):
        _step(page, "" if at else "Nearby", said)
    if topic.is_ongoing and not problem.trend:
        _step(page, "Now", "The evidence ends with no sign of recovery.")
    if trend := trend_sentence(problem):
        _step(page, "Share", trend)
    actions = problem.actions[:most] if topic.short_id else []
    for at, action in enumerate(actions):
        _action(page, "Also" if at else topic.action_label, action, is_whole=is_whole)
    for caution in problem.cautions[:most]:
        _step(page, "Avoid", caution)
    for at, missing in enumerate(topic.missing(actions)[:most]):
        _missing(page, label("" if at else "Check", 3, 7), missing)
    below = {cited for finding in topic.findings for cited in finding.evidence} if is_whole else set()
    proof = [cited for cited in problem.evidence if cited not in below] if is_whole else problem.evidence[:1]
    for at, cited in enumerate(proof if has_proof else ()):
        page.quote(cited, label("" if at else "Proof", 3, 7), " " * 10, None if is_whole else _LONGEST_PROOF)


def _advice(page: Page, finding: Finding) -> None:
    for at, step in enumerate(finding.advice):
        page.wrap(step, label("" if at else "Next", 3, 13))
        if finding.snippet and not at:
            page.verbatim(finding.snippet, 18)


def _finding(page: Page, group: Fold, topic: Topic, digits: int, said: set[str]) -> None:
    example = group.example
    page.gap()
    page.title(group.title, short_id(example.id, digits), _COLOURS[example.basis], "   ")
    for detail in group.shared:
        page.wrap(detail.text, label(detail.label, 3, 13))
    if len(group.members) > 1:
        page.wrap(f"One of them: {example.summary}", "   ")
    elif len(topic.findings) > 1 or example.summary not in topic.problem.summary:
        page.wrap(example.summary, "   ")
    for detail in details(example):
        page.wrap(detail.text, label(detail.label, 3, 13))
    for cited in example.evidence:
        page.quote(cited, "   ", " " * 7)
    if not topic.short_id:
        _advice(page, example)
    for missing in example.missing:
        if missing.command not in said:
            said.add(missing.command)
            _missing(page, label("To settle", 3, 13), missing)


def _findings(page: Page, topic: Topic, digits: int, depth: Depth) -> int:
    """Add a problem's findings, and return how many were left out."""
    problem = topic.problem
    said = {gap.command for gap in problem.missing} | {action.command for action in problem.actions if action.command}
    groups = fold(topic.findings, unfold=depth is Depth.ALL or len(topic.findings) <= _MOST_FINDINGS)
    shown = groups if depth is Depth.ALL else groups[:_MOST_FINDINGS]
    for group in shown:
        _finding(page, group, topic, digits, said)
    return len(topic.findings) - len(shown)


def _what_is_left(
    report: Report, shown_topics: Sequence[Topic], shown: int, hidden_findings: int, depth: Depth
) -> str | None:
    if more := len(shown_topics) - shown:
        noun = "more problem" if report.problems else "more incident"
        return f"{count(more, noun)} not shown. --all shows every one, and --pod, -n or --node picks some."
    if hidden_findings:
        return f"{count(hidden_findings, 'more finding')} not shown. --all shows every one."
    if shown_topics and depth is Depth.SHORT:
        which = "a" if len(shown_topics) > 1 else "the"
        return f"--id {shown_topics[0].short_id} opens {which} problem with all its proof."
    return None


def _report(page: Page, report: Report, depth: Depth, *, has_ids: bool) -> None:
    shown_topics, digits = topics(report), id_digits(report)
    shown = shown_topics if depth is Depth.ALL or has_ids else shown_topics[:_MOST_PROBLEMS]
    is_opened, hidden = depth is not Depth.SHORT, 0
    for topic in shown:
        has_proof = is_opened or topic.number == 1 or len(shown) <= _MOST_WITH_PROOF
        _problem(page, topic, is_whole=is_opened, is_alone=is_in_headline(report), has_proof=has_proof)
        if is_opened:
            hidden += _findings(page, topic, digits, depth)
    left = _what_is_left(report, shown_topics, len(shown), hidden, depth)
    # The first gap only says what was read, which matters once something is absent or nothing was found.
    gaps = closing(report, None) if depth is Depth.ALL else closing(report)
    gaps = gaps if len(gaps) > 1 or is_opened or not shown_topics else []
    if gaps or left:
        page.gap()
    width = max((len(gap.label) for gap in gaps), default=0) + 2
    for gap in gaps:
        page.wrap(gap.text, label(gap.label, 0, width))
    if left:
        page.wrap(left)


def _opening(page: Page, report: Report, *, is_all: bool) -> None:
    if report.since_baseline is not None:
        page.wrap(progress.tally(report), is_bold=True)
        left = len(report.since_baseline) if is_all else _MOST_COMPARED
        for place, entries in progress.by_place(report):
            page.wrap(place if left > 0 else "")
            for entry in entries[: max(left, 0)]:
                _field(page, entry.state.capitalize(), entry.summary)
            left -= len(entries)
        page.wrap(f"And {-left:,} more; --all shows them." if left < 0 else "")
        page.gap()
    for state in report.state:
        page.wrap(state)


def _node(page: Page, node: NodeAudit, others: list[str]) -> None:
    page.gap()
    page.title(
        (f"CONFIG {node.config}" if node.config else f"NODE {node.name or '(unnamed)'}")
        + (f" and {count(len(others), 'node')} with the same settings" if others else "")
    )
    for setting in node.settings:
        page.wrap(f"{setting.key:<44} {setting.value:<12} {setting.origin}", "  ")
    for resource in dict.fromkeys(stage.resource for stage in node.stages):
        page.gap()
        page.wrap(f"As {resource} fills:", "  ")
        for stage in (stage for stage in node.stages if stage.resource == resource):
            page.wrap(stage.what, f"    {stage_level(stage):<30} ")
    for name, pods in (("Evicted", node.first_evicted), ("OOM-killed", node.first_oom_killed)):
        if pods:
            page.gap()
        for at, pod in enumerate(pods):
            _field(page, "" if at else name, f"{at + 1}. {pod}")


def _audit(page: Page, audit: Audit, *, is_all: bool) -> None:
    seen: Counter[str] = Counter()
    for check in audit.checks:
        seen[check.check] += 1
        if is_all or seen[check.check] <= _MOST_ALIKE:
            page.gap()
            page.title(f"{check.severity}: {check.check}", colour=_COLOURS[check.severity])
            page.wrap(check.summary, "  ")
            if check.nodes:
                _field(page, "On", listed(check.nodes))
            for at, step in enumerate(check.advice):
                _field(page, "" if at else "Next", step)
            for at, cited in enumerate(check.evidence[: None if is_all else 2]):
                page.quote(cited, label("" if at else "Proof", 2, 11), " " * 15)
    for name, times in seen.items():
        if times > _MOST_ALIKE and not is_all:
            page.gap()
            page.wrap(f"{times - _MOST_ALIKE:,} more of {name}; --all shows them.")
    alike: dict[object, list[NodeAudit]] = {}
    for node in audit.nodes:
        alike.setdefault(id(node) if is_all or node.config else tuple(node.settings), []).append(node)
    for first, *others in list(alike.values())[: None if is_all else _MOST_BLOCKS]:
        _node(page, first, [node.name or "" for node in others])
    if len(alike) > _MOST_BLOCKS and not is_all:
        page.gap()
        page.wrap(f"{len(alike) - _MOST_BLOCKS:,} more sets of settings; --all shows them.")
    needs: dict[str, list[str]] = {}
    for other in audit.not_run:
        needs.setdefault(other.needs, []).append(other.check)
    if needs:
        page.gap()
    for what, checks in needs.items():
        _field(page, "Not run", f"{listed(checks, 20)}: needs {what}")


def _what_if(page: Page, replay: WhatIf, *, is_all: bool) -> None:
    page.wrap(listed(replay.changes, 20), "With ")
    groups = fold_outcomes(replay.outcomes, unfold=is_all)
    shown = groups if is_all else groups[: 3 * _MOST_BLOCKS]
    for group in shown:
        first = group[0]
        page.gap()
        page.title(
            f"{first.verdict}: {KIND_NAMES[first.kind]}{f' x{len(group):,}' if len(group) > 1 else ''}",
            first.finding,
            _COLOURS[first.verdict],
        )
        page.wrap(f"{listed(list(dict.fromkeys(outcome.subject for outcome in group)))}: {first.summary}", "  ")
    if len(shown) < len(groups):
        page.gap()
        page.wrap(f"{len(groups) - len(shown):,} more; --all shows them.")
    if replay.side_effects:
        page.gap()
    for at, effect in enumerate(replay.side_effects[: None if is_all else _MOST_BLOCKS]):
        _field(page, "" if at else "Also", effect)


def render(document: Document, *, is_all: bool = False, has_ids: bool = False) -> str:
    """Return the text with colour codes, which `click.unstyle` takes out."""
    page, depth = Page(), _depth(document, is_all=is_all, has_ids=has_ids)
    if isinstance(document, Report):
        _opening(page, document, is_all=is_all)
    page.wrap(document.headline, is_bold=True)
    if isinstance(document, Report):
        _report(page, document, depth, has_ids=has_ids)
    elif isinstance(document, Audit):
        _audit(page, document, is_all=is_all)
    else:
        _what_if(page, document, is_all=is_all or has_ids)
    return "\n".join(page.lines) + "\n"


def render_notes(notes: Iterable[str]) -> str:
    page = Page(cuts_long_words=False)  # They name files.
    for note in notes:
        page.wrap(note, "note: ")
    return "\n".join(page.lines)
