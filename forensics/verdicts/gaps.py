"""What was read, what is absent, and what was seen that no verdict explains."""

from collections import defaultdict
from enum import Enum, auto

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, ends
from forensics.evidence.pods import PodRecord
from forensics.verdicts.verdict import Verdict
from parsers.records.common import Channel, Kind
from parsers.records.node_logs import Disruption, Ending, LookAlike, Mention, PodRow, Topic
from reports.causes import FindingKind

_ORDINARY_EXITS = (None, 0, 137, 143)
_LIKE_EVICTED = ("ContainerStatusUnknown", "Error")
_KIND_OF: dict[Topic | None, FindingKind] = {
    "oom_kill": FindingKind.OOM_KILL,
    "eviction": FindingKind.EVICTION,
    "image_deletion": FindingKind.IMAGE_DELETION,
}


class EvidencePart(Enum):
    KERNEL_LOG = auto()
    KUBELET_LOG = auto()
    STATUSES = auto()
    EVENTS = auto()


class Gaps(Struct, frozen=True, kw_only=True):
    nodes: list[str]
    pods: int
    events: int
    lines: int
    start: Moment | None
    end: Moment | None
    absent: list[EvidencePart]
    unlogged: list[str]  # The nodes without any log, where others have one.
    unexplained_rows: dict[PodRecord, PodRow]
    mentions: list[Mention]  # Of incidents, with no finding to account for them.
    drains_announced: list[Disruption]  # With no evicted pod shown.
    refused_evictions: set[str | None]  # The pods.
    had_failed_removals: bool  # Of images, and none that succeeded.
    was_choosing_pods: bool  # The kubelet ranked pods, and no verdict came of it.
    look_alikes: dict[str, set[str | None]]  # The pods by reason.
    mentioned_look_alikes: list[Mention]
    other_exits: dict[int, set[str | None]]  # The pods by exit code.


def _absent(evidence: Evidence) -> list[EvidencePart]:
    records, components = evidence.records, {channel for _, channel in evidence.logs}
    components |= {line.channel for line in evidence.of(Kind.OOM_KILLED, Kind.IMAGE_REMOVAL_STARTED)}
    is_there = {
        EvidencePart.KERNEL_LOG: Channel.KERNEL in components,
        EvidencePart.KUBELET_LOG: Channel.KUBELET in components,
        EvidencePart.STATUSES: any(pod.snapshot and not pod.is_template for pod in records.pods),
        EvidencePart.EVENTS: any(source.events for source in records.sources),
    }
    return [part for part in EvidencePart if not is_there[part]]


def _unaccounted(mentions: list[Mention], verdicts: list[Verdict], spared: set[str | None]) -> list[Mention]:
    """Return the mentions that no finding accounts for.

    A finding accounts for every mention of its kind, except one that is shown to be about another pod.
    """
    pods: dict[FindingKind, set[str | None]] = defaultdict(set)
    for verdict in verdicts if mentions else ():
        pods[verdict.kind].add(verdict.pod.name if verdict.pod else None)
    return [
        mention
        for mention in mentions
        if (kind := _KIND_OF.get(mention.topic))
        and not (kind is FindingKind.EVICTION and mention.pod in spared)
        and (not pods[kind] or (mention.pod and pods[kind].isdisjoint((None, mention.pod))))
    ]


def _pieces_of_a_report(evidence: Evidence, verdicts: list[Verdict]) -> list[Mention]:
    """Return the kernel lines of reports that made no finding.

    Statistics and task rows make no finding, but the kernel prints them only when memory has run out.
    """
    lines = evidence.of(Kind.OOM_COUNTER, Kind.OOM_CGROUP, Kind.OOM_TABLE)
    if not lines or any(verdict.kind is FindingKind.OOM_KILL for verdict in verdicts):
        return []
    return [Mention(Kind.MENTION, line.channel, line.origin, line.position, topic="oom_kill") for line in lines]


def find_gaps(evidence: Evidence, verdicts: list[Verdict]) -> Gaps:
    records, identity, explained = evidence.records, evidence.identity, {verdict.pod for verdict in verdicts}
    look_alikes: dict[str, set[str | None]] = defaultdict(set)
    for alike in evidence.messages_as(LookAlike, Kind.LOOK_ALIKE):
        look_alikes[alike.reason or ""].add(alike.pod)
    mentions = evidence.messages_as(Mention, Kind.MENTION)
    refused = {line.pod for line in evidence.of(Kind.EVICTION_REFUSED)}
    spared = refused.union(*look_alikes.values())
    evicted = {verdict.pod.name for verdict in verdicts if verdict.kind is FindingKind.EVICTION and verdict.pod}
    has_deletions = any(verdict.kind is FindingKind.IMAGE_DELETION for verdict in verdicts)
    announced = evidence.messages_as(Disruption, Kind.DISRUPTION_ANNOUNCED) if not evicted else []
    out_of_heap = {mention.pod for mention in mentions if mention.topic == "heap_error" and mention.pod}
    other_exits: dict[int, set[str | None]] = defaultdict(set)
    for line in evidence.messages_as(Ending, Kind.CONTAINER_ENDED):
        if (
            line.channel is Channel.STATUS
            and line.exit_code not in _ORDINARY_EXITS
            and line.pod not in out_of_heap
            and identity.pod_of(line) not in explained
        ):
            other_exits[line.exit_code or 0].add(line.pod)
    start, end = ends(evidence.when(line) for log in evidence.logs.values() for line in log.edges)
    choosing = evidence.of(Kind.PODS_RANKED, Kind.POD_EXEMPT, Kind.NOBODY_EVICTED, Kind.MUST_EVICT)
    nodes = {node.name for node in evidence.nodes if node.name} | {pod.node for pod in records.pods if pod.node}
    logged = {node.name for node, _ in evidence.logs}
    return Gaps(
        nodes=sorted(nodes),
        unlogged=sorted(nodes - logged) if logged and (len(nodes) > 1 or "" not in logged) else [],
        pods=sum(bool(pod.snapshots) for pod in identity.pods),
        events=sum(source.events for source in records.sources),
        lines=sum(source.lines or 0 for source in records.sources),
        start=start,
        end=end,
        absent=_absent(evidence),
        unexplained_rows={
            pod: row
            for row in evidence.messages_as(PodRow, Kind.POD_ROW)
            if row.status in _LIKE_EVICTED
            and (pod := identity.pod_of(row))
            and pod not in explained
            and not pod.last_phase
        },
        mentions=_unaccounted(mentions, verdicts, spared - {None}) + _pieces_of_a_report(evidence, verdicts),
        drains_announced=[line for line in announced if line.reason != "Empty"],
        refused_evictions=refused - evicted,
        had_failed_removals=not has_deletions
        and bool(evidence.of(Kind.IMAGE_REMOVAL_FAILED, Kind.IMAGE_REMOVAL_STARTED)),
        was_choosing_pods=bool(choosing) and not verdicts,
        look_alikes=look_alikes,
        mentioned_look_alikes=[mention for mention in mentions if mention.topic not in _KIND_OF],
        other_exits=other_exits,
    )
