"""What the HTML and Markdown reports both show, worked out once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from reports.causes import FindingKind
from reports.document import Finding, NodeInfo, Report, StoryLine
from reports.spelling import KIND_NAMES, cause_of, duration, in_natural_order, listed, owner, party_name
from reports.views.topics import Topic, topics

MOST_ROWS = 25
_MOST_TOPICS = 20
_MOST_OF_A_FLEET = 8
_FIELDS = {
    "image": "its image", "limits.memory": "its memory limit", "requests.memory": "its memory request",
    "heap": "its heap ceiling", "args_or_env": "its arguments or environment",
}  # fmt: skip
_HARMS_PODS = (FindingKind.OOM_KILL, FindingKind.EVICTION, FindingKind.KILL)


class Impact(NamedTuple):
    """Only the worst few are shown, so the words are worked out when they are asked for."""

    workload: str
    harms: list[tuple[Finding, int]]  # Each with its topic's number.

    @property
    def what(self) -> str:
        return "; ".join(
            f"{KIND_NAMES[kind]}{f' x{times:,}' if times > 1 else ''}: {cause}"
            for (kind, cause), times in Counter((finding.kind, cause_of(finding)) for finding, _ in self.harms).items()
        )

    @property
    def shortfall(self) -> str:
        """Say how long it was short of at least one pod, as far as its pods are shown to have run again."""
        lost = [
            finding
            for finding, _ in self.harms
            if finding.pod and getattr(finding.facts, "main_process_killed", True) is not False
        ]
        spans = sorted((it.time, it.running_again) for it in lost if it.time and it.running_again)
        if not spans:
            return "unknown" if lost else "no"
        seconds, reached = 0.0, datetime.fromisoformat(spans[0][0])
        for start, end in (map(datetime.fromisoformat, span) for span in spans):
            seconds, reached = seconds + max(0, (end - max(start, reached)).total_seconds()), max(end, reached)
        is_whole = len(spans) == len(lost) and all(
            (getattr(it.facts, "restart_count", 0) or 0) <= len(lost) for it in lost
        )
        return f"{'' if is_whole else 'at least '}{duration(max(seconds, 1))}"

    @property
    def nodes(self) -> str:
        return (
            listed(sorted({finding.node for finding, _ in self.harms if finding.node}, key=in_natural_order), 2)
            or "unknown"
        )

    @property
    def topics(self) -> list[int]:
        return sorted({number for _, number in self.harms})


class Happening(NamedTuple):
    step: StoryLine
    nodes: list[str]


class Outline(NamedTuple):
    topics: list[Topic]
    other_topics: list[Topic]  # Too many to tell in full.
    nodes: list[tuple[list[str], NodeInfo]]  # Those with the same versions and settings are one.


def impact(shown_topics: Sequence[Topic]) -> list[Impact]:
    """Return what each workload suffered, the worst first. Deleted images are their nodes' loss."""
    groups: dict[str, list[tuple[Finding, int]]] = defaultdict(list)
    for topic in shown_topics:
        for finding in topic.findings:
            if finding.kind in _HARMS_PODS:
                groups[owner(finding)].append((finding, topic.number))
            elif finding.kind is FindingKind.IMAGE_DELETION:
                groups["Images"].append((finding, topic.number))
    worst_first = sorted(groups, key=lambda name: (name == "Images", -len(groups[name])))
    return [Impact(name, groups[name]) for name in worst_first]


def happenings(report: Report) -> list[Happening]:
    """Return every incident's steps as one story. Those without a calendar time come last, in their own order."""
    steps = {
        (step.time, step.text, *step.findings, *incident.nodes): Happening(step, incident.nodes)
        for incident in report.incidents
        for step in incident.steps
    }
    for problem in report.problems:
        if (change := problem.change) and change.time:
            revision = f"Revision {change.to_revision}" if change.to_revision else "A new revision"
            fields = listed(
                [_FIELDS.get(changed.field, changed.field) for changed in change.fields] or ["its template"]
            )
            text = f"{revision} of {party_name(problem.culprit)} was rolled out, changing {fields}."
            steps[change.time, text] = Happening(StoryLine(change.time, None, text), problem.nodes)
    return sorted(steps.values(), key=lambda happening: (happening.step.time or "~")[:19])


def outline(report: Report) -> Outline:
    shown_topics = topics(report)
    alike: dict[object, tuple[list[str], NodeInfo]] = {}
    for node in report.nodes:
        names, _ = alike.setdefault((tuple(node.versions.values()), tuple(node.settings)), ([], node))
        names.append(node.name or "an unnamed node")
    most = _MOST_OF_A_FLEET if any(problem.trend for problem in report.problems) else _MOST_TOPICS
    return Outline(shown_topics[:most], shown_topics[most:], list(alike.values()))
