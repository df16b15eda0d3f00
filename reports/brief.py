"""A few plain lines for each problem, to fit a chat message or an alert."""

import re
from collections import Counter
from collections.abc import Iterator

from reports.document import Audit, Document, Report, WhatIf
from reports.spelling import KIND_NAMES, count, listed, printable
from reports.views import progress
from reports.views.folding import fold_outcomes
from reports.views.topics import Topic, closing, is_in_headline, topics

_MOST = 5
# What would call a whole channel, or be a link with another's text, in Slack, Mattermost, Teams or Discord.
_CHAT_MARKUP = re.compile(r"(?<!\w)@(?=\w)|<(?=[!@#]|\w+:)|\](?=\()")


def _problem(topic: Topic, *, is_alone: bool) -> Iterator[str]:
    problem = topic.problem
    about = ", ".join(filter(None, [topic.scope, topic.short_id and f"id {topic.short_id}"]))
    if is_alone:  # The headline is its title.
        yield f"{problem.summary} ({about})"
    else:
        yield f"{topic.number}. {topic.title}{f' ({about})' if about else ''}"
        yield problem.summary
    actions = problem.actions[:1]
    first = actions[0] if actions else None
    command = first.command if first and first.command and "\n" not in first.command else None
    if first:
        yield " ".join(filter(None, [f"{topic.action_label}: {first.text}", command and first.command_note]))
    if command:
        yield command
    elif missing := topic.missing(actions):
        yield f"Check: {missing[0].what}: {missing[0].command}"
    elif problem.cautions:
        yield f"Avoid: {problem.cautions[0]}"


def _opening(report: Report, most: int | None) -> Iterator[str]:
    if report.since_baseline is not None:
        yield progress.tally(report)
        for place, entries in progress.by_place(report)[:most]:
            states = Counter(entry.state for entry in entries)
            yield f"{place}: {listed([f'{times:,} {state}' for state, times in states.items()], 4)}."


def _report(report: Report, most: int | None) -> Iterator[str]:
    shown_topics = topics(report)
    for topic in shown_topics[:most]:
        yield from _problem(topic, is_alone=is_in_headline(report))
    if most and len(shown_topics) > most:
        yield f"And {count(len(shown_topics) - most, 'more problem')}."
    if not shown_topics:
        yield from (f"{gap.label}: {gap.text}" for gap in closing(report))


def _audit(audit: Audit, most: int | None) -> Iterator[str]:
    for check in audit.checks[:most]:
        nodes = f" (on {listed(check.nodes)})" if check.nodes else ""
        yield f"{check.severity}: {check.summary}{nodes}"
        yield from (f"Fix: {step}" for step in check.advice[:1])
    if most and len(audit.checks) > most:
        yield f"And {len(audit.checks) - most:,} more."


def _what_if(replay: WhatIf, most: int | None) -> Iterator[str]:
    yield f"With {listed(replay.changes, 20)}"
    groups = fold_outcomes(replay.outcomes)
    for group in groups[:most]:
        first, subjects = group[0], listed(list(dict.fromkeys(outcome.subject for outcome in group)), 2)
        yield f"{first.verdict}: {KIND_NAMES[first.kind]}, {subjects}. {first.summary}"
    if most and len(groups) > most:
        yield f"And {len(groups) - most:,} more."
    yield from (f"Also: {effect}" for effect in replay.side_effects[:most])


def render(document: Document, *, is_all: bool = False) -> str:
    most = None if is_all else _MOST
    if isinstance(document, Report):
        lines = _report(document, most)
    elif isinstance(document, Audit):
        lines = _audit(document, most)
    else:
        lines = _what_if(document, most)
    opening = _opening(document, most) if isinstance(document, Report) else ()
    return "".join(
        _CHAT_MARKUP.sub(r"\g<0> ", printable(line)) + "\n" for line in (*opening, document.headline, *lines)
    )
