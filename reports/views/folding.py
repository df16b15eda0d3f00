"""Fold repeats, so that a crash loop of 3,000 kills reads as one entry."""

from collections.abc import Iterable
from datetime import datetime
from itertools import pairwise
from statistics import median

from msgspec import Struct

from reports.causes import Cause, FindingKind
from reports.document import Finding, Outcome
from reports.facts import DeletionFacts, OomFacts
from reports.parts import Detail
from reports.spelling import KIND_NAMES, cause_name, count, duration, image_name, listed, owner, size, span, when


class Fold(Struct, frozen=True):
    """Findings of one workload, container and cause. `example` is the best evidenced."""

    example: Finding
    members: list[Finding]

    @property
    def title(self) -> str:
        example = self.example
        times = f" x{len(self.members):,}" if len(self.members) > 1 else ""
        bases = " or ".join(dict.fromkeys(member.basis for member in self.members))
        return f"{KIND_NAMES[example.kind]}{times}: {cause_name(example.kind, example.cause)} ({bases})"

    @property
    def shared(self) -> list[Detail]:
        """Return what is true of several members together."""
        if len(self.members) == 1:
            return []
        times = sorted(member.time for member in self.members if member.time)
        undated = len(self.members) - len(times)
        period = times and f"{span(times[0], times[-1])}{f', and {undated:,} undated' if undated else ''}"
        spread = Detail(
            "Images" if self.example.kind is FindingKind.IMAGE_DELETION else "Spread", _spread(self.members)
        )
        return [Detail("When", period), spread] if period else [spread]


def reasoning(finding: Finding) -> list[Detail]:
    if (restarts := _restarts(finding)) <= 1:
        return finding.details
    return [
        Detail("Restarts", f"{restarts:,}, so there may have been more kills than the evidence shows"),
        *finding.details,
    ]


def details(finding: Finding) -> list[Detail]:
    """Return one finding's time and reasoning."""
    return [*(Detail("When", text) for text in filter(None, [when(finding)])), *reasoning(finding)]


def _restarts(finding: Finding) -> int:
    return (finding.facts.restart_count or 0) if isinstance(finding.facts, OomFacts) else 0


def _spread(members: list[Finding]) -> str:
    if members[0].kind is FindingKind.IMAGE_DELETION:
        sizes = [member.facts.size_bytes for member in members if isinstance(member.facts, DeletionFacts)]
        names = listed(list(dict.fromkeys(map(image_name, members))), 5)
        total = sum(filter(None, sizes))
        return f"{names}; {'' if all(sizes) else 'at least '}{size(total)} in all" if total else names
    pods = {(member.namespace, member.pod or member.pod_uid) for member in members if member.pod or member.pod_uid}
    nodes = {member.node for member in members if member.node}
    where = "".join(
        f" {at} {count(len(names), noun)}" for at, names, noun in (("in", pods, "pod"), ("on", nodes, "node")) if names
    )
    restarts = max(map(_restarts, members))
    text = f"{'At least ' if restarts > len(members) else ''}{count(len(members), 'time')}{where}"
    times = sorted(datetime.fromisoformat(member.time) for member in members if member.time)
    if (
        len(times) > 2
        and (gap_s := median((later - earlier).total_seconds() for earlier, later in pairwise(times))) >= 1
    ):
        text += f"; one about every {duration(gap_s)}"
    return text


def fold_key(finding: Finding) -> tuple[object, ...]:
    if finding.kind in (FindingKind.IMAGE_DELETION, FindingKind.IMAGE_GC, FindingKind.NODE_PRESSURE):
        return finding.kind, finding.cause, finding.node if finding.kind is not FindingKind.IMAGE_DELETION else None
    if finding.cause is Cause.ADMISSION_REJECTED:
        return finding.kind, finding.cause, finding.node
    process = finding.facts.victim_name if isinstance(finding.facts, OomFacts) and not finding.pod else None
    return finding.kind, finding.cause, process or (owner(finding), finding.container)


def fold_outcomes(outcomes: Iterable[Outcome], *, unfold: bool = False) -> list[list[Outcome]]:
    """Group like outcomes, with those that the change moves first."""
    groups: dict[object, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.finding if unfold else (outcome.kind, outcome.verdict, outcome.summary), []).append(
            outcome
        )
    return sorted(
        groups.values(), key=lambda group: ("avoided", "changed", "unknown", "still_happens").index(group[0].verdict)
    )


def fold(findings: Iterable[Finding], *, unfold: bool = False) -> list[Fold]:
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(finding.id if unfold else fold_key(finding), []).append(finding)
    return [
        Fold(max(members, key=lambda member: (len(member.details), len(member.evidence))), members)
        for members in groups.values()
    ]
