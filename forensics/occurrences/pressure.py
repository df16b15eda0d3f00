"""Episodes in which an eviction threshold was met."""

from bisect import bisect
from collections import defaultdict
from operator import itemgetter

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, is_after, seconds_between
from forensics.evidence.nearby import Nearby
from forensics.evidence.nodes import NodeId, node_name
from forensics.occurrences.evictions import Eviction, pressure_cause, resource_of
from parsers.records.common import Channel, Kind, Message
from parsers.records.node_logs import Disruption
from reports.causes import PRESSURES, Cause

_TRANSITION_S = 300
_CLEANUP_S = 30  # The manager waits this long for an evicted pod, and logs nothing meanwhile.
_LOGGED_LATE_S = 15
_MET = (Kind.RECLAIM_STARTED, Kind.RECLAIM_FAILED, Kind.RECLAIM_SUFFICED, Kind.MUST_EVICT, Kind.THRESHOLD_IN_GRACE)


class Episode(Struct, eq=False):
    node_id: NodeId
    cause: Cause
    lines: list[Message] = []
    start: Moment | None = None
    end: Moment | None = None
    evicted: list[Eviction] = []
    rejected: list[Eviction] = []
    spared: list[Message] = []  # Of exempt pods, and of cycles that found no other.
    recovery: Message | None = None

    def reaches(self, start: Moment | None, end: Moment | None, slack_s: float) -> bool:
        """Return whether a span on this episode's clock comes that near to it."""
        if seconds_between(self.end, start) is None:
            return False
        return not is_after(start, self.end, slack_s) and not is_after(self.start, end, slack_s)


def transition_s(evidence: Evidence, node_id: NodeId | None, moment: Moment | None) -> float:
    return max(
        _CLEANUP_S, evidence.settings_at(node_id, moment).seconds("evictionPressureTransitionPeriod") or _TRANSITION_S
    )


def _span(evidence: Evidence, line: Message) -> tuple[Moment | None, Moment | None]:
    end = evidence.when(line)
    return evidence.first_seen(line) or end, end


def _episodes_of(evidence: Evidence, node_id: NodeId, cause: Cause, lines: list[Message]) -> list[Episode]:
    """Cut the log's lines at quiet gaps, then add the events, which only give their first and last time."""
    slack_s = transition_s(evidence, node_id, evidence.when(lines[0]))
    episodes: list[Episode] = []

    def order(line: Message) -> tuple[object, ...]:
        start, _ = _span(evidence, line)
        return (
            line.channel is not Channel.KUBELET,
            start is None,
            not (start and start.is_utc),
            start.clock if start else "",
            start.at if start else 0,
        )

    by_time: Nearby[Episode] = Nearby()
    for line in sorted(lines, key=order):
        start, end = _span(evidence, line)
        is_logged = line.channel is Channel.KUBELET
        near = episodes[-1:] if is_logged else by_time.near(start, slack_s, end)
        reached = [episode for episode in near if episode.reaches(start, end, slack_s)]
        episode = reached[-1] if reached else None
        shares_a_clock = seconds_between(near[0].end, start) is not None if near else by_time.has_clock_of(start)
        if not episode and episodes and not shares_a_clock:
            episode = episodes[-1]  # On another clock, it cannot be shown to be another episode.
        if not episode:
            episodes.append(episode := Episode(node_id, cause, start=start, end=end))
            by_time.add(episode, start, end)
        elif reached and start and end and episode.start and episode.end:
            is_unbroken = (seconds_between(start, end) or 0) <= slack_s * (line.count or 1)
            if is_unbroken and len(reached) == 1:
                episode.start = min(episode.start, start, key=lambda moment: moment.at)
                episode.end = max(episode.end, end, key=lambda moment: moment.at)
                by_time.add(episode, start, end)
        elif start and start.is_utc and not (episode.start and episode.start.is_utc):
            episode.start, episode.end = start, end
            by_time.add(episode, start, end)
        episode.lines.append(line)
    return episodes


def causes_of_condition(condition: str | None) -> tuple[Cause | None, ...]:
    causes = tuple(pressure_cause(word) for word in (condition or "").split())
    return (*causes, Cause.INODE_PRESSURE) if Cause.DISK_PRESSURE in causes else causes


class Episodes:
    def __init__(self, evidence: Evidence, evictions: list[Eviction]) -> None:
        self.evidence = evidence
        met: dict[tuple[NodeId, Cause], list[Message]] = defaultdict(list)
        for line in evidence.of(*_MET):
            if cause := pressure_cause(resource_of(line)):
                met[evidence.node_ids.where(line), cause].append(line)
        self.on: dict[NodeId | None, list[Episode]] = defaultdict(list)
        self._of_cause: dict[tuple[NodeId | None, Cause | None], list[Episode]] = defaultdict(list)
        self._by_time: dict[NodeId | None, Nearby[Episode]] = defaultdict(Nearby)
        self._add(met)
        self._add_conditions()
        for line in evidence.of(Kind.POD_EXEMPT, Kind.NOBODY_EVICTED):
            if episode := self.at(evidence.node_ids.where(line), tuple(PRESSURES), evidence.when(line)):
                episode.spared.append(line)
        for eviction in evictions:
            self._infer_cause(eviction)
        self.of_eviction = {eviction: episode for eviction in evictions if (episode := self._place(eviction))}

    def _add(self, met: dict[tuple[NodeId, Cause], list[Message]]) -> None:
        for (node_id, cause), lines in met.items():
            for episode in _episodes_of(self.evidence, node_id, cause, lines):
                self.on[node_id].append(episode)
                self._of_cause[node_id, cause].append(episode)
                self._by_time[node_id].add(episode, episode.start, episode.end)

    def _around(self, node_id: NodeId | None, moment: Moment | None, slack_s: float) -> list[Episode]:
        return [
            episode
            for episode in self._by_time[node_id].near(moment, slack_s)
            if episode.reaches(moment, moment, slack_s)
        ]

    def at(self, node_id: NodeId | None, causes: tuple[Cause | None, ...], moment: Moment | None) -> Episode | None:
        """Return the episode that holds a moment. Without a shared clock, that must be the only one."""
        slack_s = transition_s(self.evidence, node_id, moment) + _CLEANUP_S

        def distance(episode: Episode) -> tuple[bool, float]:
            return is_after(episode.start, moment, _LOGGED_LATE_S), abs(seconds_between(episode.end, moment) or 0)

        if timed := [episode for episode in self._around(node_id, moment, slack_s) if episode.cause in causes]:
            return min(timed, key=distance)
        some = [episode for cause in set(causes) for episode in self._of_cause[node_id, cause][:2]]
        return some[0] if len(some) == 1 and seconds_between(some[0].end, moment) is None else None

    def _add_conditions(self) -> None:
        """A node condition joins the episode that raised it, and makes one where no reclaim was seen."""
        evidence = self.evidence
        alone: dict[tuple[NodeId, Cause], list[Message]] = defaultdict(list)
        # Only disk pressure deletes every unused image, so that line stands for the condition too.
        for line in evidence.of(Kind.PRESSURE_ON, Kind.IMAGE_RECLAIM_STARTED):
            node_id, causes, moment = (
                evidence.node_ids.where(line),
                causes_of_condition(resource_of(line) or "DiskPressure"),
                evidence.when(line),
            )
            # A soft threshold raises the condition a whole grace period before any reclaim.
            if episode := self.at(node_id, causes, moment):
                if line.kind is Kind.PRESSURE_ON:
                    episode.lines.append(line)
                if (seconds_between(episode.start, moment) or 0) < 0:
                    self._by_time[node_id].add(episode, moment, episode.start)
                    episode.start = moment
            elif causes and causes[0] and not any(self._of_cause[node_id, cause] for cause in causes):
                alone[node_id, causes[0]].append(line)
        self._add(alone)
        self._add_recoveries()

    def _add_recoveries(self) -> None:
        """Give each episode the first line after it that clears its condition."""
        evidence = self.evidence
        cleared: dict[tuple[NodeId | None, Cause | None, str], list[tuple[int, Message]]] = defaultdict(list)
        for line in evidence.of(Kind.PRESSURE_OFF):
            if moment := evidence.when(line):
                for cause in causes_of_condition(resource_of(line)):
                    cleared[evidence.node_ids.of(line), cause, moment.clock].append((moment.at - moment.error, line))
        for (node_id, cause, clock), lines in cleared.items():
            lines.sort(key=itemgetter(0))
            for episode in self._of_cause[node_id, cause]:
                if (end := episode.end) and end.clock == clock:
                    at = bisect(lines, end.at + end.error, key=itemgetter(0))
                    episode.recovery = lines[at][1] if at < len(lines) else None

    def _infer_cause(self, eviction: Eviction) -> None:
        """kube-state-metrics says only `Evicted`. A pod admitted before a node's only pressure went for that."""
        moment, created = eviction.moment, eviction.pod.created
        reasons = {sighting.line.reason for sighting in eviction.sightings if isinstance(sighting.line, Disruption)}
        if eviction.cause is Cause.UNDETERMINED and "Evicted" in reasons and node_name(eviction.node_id):
            during = self._around(eviction.node_id, moment, _CLEANUP_S)
            if len(during) == 1 and is_after(during[0].start, created):
                eviction.cause = during[0].cause

    def _place(self, eviction: Eviction) -> Episode | None:
        is_rejected = eviction.cause == Cause.ADMISSION_REJECTED
        conditions = " ".join(resource_of(sighting.line) or "" for sighting in eviction.sightings)
        causes = causes_of_condition(conditions) if is_rejected else (eviction.cause,)
        node_id = eviction.cycle.node_id if eviction.cycle else eviction.node_id
        lines = [*(eviction.cycle.lines if eviction.cycle else ()), *(sighting.line for sighting in eviction.sightings)]
        moments = (
            (eviction.moment, *map(self.evidence.when, lines[:1]))
            if not eviction.cycle
            else (self.evidence.when(lines[0]),)
        )
        episode = next(filter(None, (self.at(node_id, causes, moment) for moment in moments)), None)
        if episode and (eviction.cycle or node_name(node_id) or is_rejected):
            (episode.rejected if is_rejected else episode.evicted).append(eviction)
            return episode
        return None
