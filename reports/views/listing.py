"""Which findings a page holds as they are, and which it packs for its script to unpack."""

from collections.abc import Sequence
from typing import NamedTuple

from reports.document import Finding
from reports.facts import DeletionFacts, OomFacts
from reports.spelling import qualified, subject
from reports.views.outline import Outline
from reports.views.topics import Topic

_MOST_PLAIN = 150
_MOST_IN_FULL = 2000
_MOST_FINDINGS = 10_000


class ListedFinding(NamedTuple):
    finding: Finding
    problem: str


class FindingGroup(NamedTuple):
    """One problem's findings, or with no topic those of all the problems that are not shown in full."""

    topic: Topic | None
    plain: list[ListedFinding]
    packed: list[ListedFinding]


class FindingList(NamedTuple):
    groups: list[FindingGroup]
    left_out: int
    is_crowded: bool  # A packed finding then has its first quoted line alone.

    @property
    def findings(self) -> list[Finding]:
        return [entry.finding for group in self.groups for entry in (*group.plain, *group.packed)]


def _shares(wants: Sequence[int], room: int) -> list[int]:
    """Share out the room evenly, handing on what a small want leaves.

    >>> _shares([100, 2, 100], 12)
    [5, 2, 5]
    """
    shares = [0] * len(wants)
    for served, at in enumerate(sorted(range(len(wants)), key=wants.__getitem__)):
        shares[at] = min(wants[at], room // (len(wants) - served))
        room -= shares[at]
    return shares


def listing(outline: Outline) -> FindingList:
    groups: list[tuple[Topic | None, list[ListedFinding]]] = [
        (topic, [ListedFinding(finding, topic.problem.id) for finding in topic.findings]) for topic in outline.topics
    ]
    if outline.other_topics:
        groups.append(
            (None, [ListedFinding(finding, t.problem.id) for t in outline.other_topics for finding in t.findings])
        )
    wants = [len(entries) for _, entries in groups]
    plain, held = _shares(wants, _MOST_PLAIN), _shares(wants, _MOST_FINDINGS)
    listed = [
        FindingGroup(topic, entries[:first], entries[first:last])
        for (topic, entries), first, last in zip(groups, plain, held, strict=True)
    ]
    return FindingList(listed, sum(wants) - sum(held), sum(held) > _MOST_IN_FULL)


def own_names(finding: Finding) -> str:
    """Return what a reader may type to find it. The names of other pods in its evidence are not among them."""
    names = [
        subject(finding),
        finding.pod,
        finding.namespace and qualified(finding.namespace, finding.pod),
        finding.image,
    ]
    if isinstance(finding.facts, DeletionFacts):
        names += finding.facts.names or ()
    elif isinstance(finding.facts, OomFacts) and not finding.pod:
        names += [finding.facts.victim_name, finding.pod_uid]
    return " ".join(filter(None, names))
