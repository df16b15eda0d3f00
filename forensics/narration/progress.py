"""What became of a baseline's problem, in words."""

from collections.abc import Sequence

from forensics.history.rollouts import TemplateField
from forensics.narration.history import roughly
from forensics.problems.outcomes import Alteration, Fixed, NotReady, Outcome, Silent, TooEarly, Untouched
from parsers.values.quantities import usual_spelling
from reports.document import Finding
from reports.problems import Problem
from reports.spelling import count, short_span

ONE_EPISODE_S = 600
_SETTINGS = {TemplateField.LIMIT: "memory limit", TemplateField.HEAP: "heap ceiling", TemplateField.IMAGE: "image"}


def recurred(problem: Problem, fresh: Sequence[Finding]) -> str:
    last = short_span(max((finding.time for finding in fresh if finding.time), default=None), None)
    return f"{problem.title}. The baseline lacks {count(len(fresh), 'finding')}{f', the last {last}' if last else ''}."


def _changed(change: Alteration) -> str:
    if not change.setting:
        return "It runs a changed revision"
    old, new = (usual_spelling(value) if isinstance(value, int) else value or "none" for value in change[1:])
    return f"Its {_SETTINGS[change.setting]} went from {old} to {new}"


def _since(outcome: Outcome) -> str:
    match outcome:
        case Silent():
            return "Nothing new is shown, and no running pod of a culprit that would show a fix."
        case Untouched():
            return "Nothing new is shown, and no change to all of its pods, so it may come back."
        case NotReady(change, pod):
            return f"{_changed(change)}, but {pod} is not ready."
        case TooEarly(change, ran_s, needed_s):
            ran = f"it has run well for {roughly(ran_s * 1000)}" if ran_s else "nothing shows how long it has run since"
            if not needed_s:
                return f"{_changed(change)}, and {ran}. How often it used to fail is unknown, so that proves no fix."
            return f"{_changed(change)}, and {ran}. It counts as fixed after {roughly(needed_s * 1000)}."
        case Fixed(change, ran_s, pause_s):
            return (
                f"{_changed(change)}, and it has run well for {roughly(ran_s * 1000)}. It used to fail within"
                f" {roughly(pause_s * 1000)}."
            )


def settled(problem: Problem, outcome: Outcome) -> str:
    return f"{problem.title}. {_since(outcome)}"
