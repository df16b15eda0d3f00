"""The samples, asked in the terms of the other evidence: its pods, runs, nodes and moments."""

import weakref
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from forensics.evidence.containers import Run
from forensics.evidence.index import Evidence
from forensics.evidence.moments import UTC_CLOCK, Moment, are_within, is_after, iso
from forensics.evidence.nodes import NodeId, node_name
from forensics.evidence.pods import PodRecord
from forensics.evidence.typed_times import named_zone
from forensics.history import legends, pictures, runs
from forensics.history.forecasts import forecasts
from forensics.history.growers import NodeGrowth
from forensics.history.nodes import NodeHistory
from forensics.history.queries import (
    MINUTE_MS,
    SECOND_MS,
    Available,
    Consumer,
    Forecast,
    Grower,
    Held,
    Life,
    PodKey,
    Point,
    RunHistory,
    Stack,
    time_ms,
)
from forensics.history.tracks import Track, Tracks
from parsers.records.common import Kind
from parsers.records.node_logs import PodList
from parsers.records.samples import OF_DISKS, joined

_UNSAMPLED_S = 120  # A pod this young may have no series yet.
_RANKED_WITHIN_S = 120
# Of the pods whose phase is unknown, a few may have finished before the samples begin.
_SAMPLED_SHARE = 0.85
# Shares of a node's memory.
_EXHAUSTED = 0.06
_LEAST_SPARE = 0.12
_USUAL_RESERVE = 0.25  # At most, for the system and the eviction threshold.


def moment_at(at_ms: int) -> Moment:
    return Moment(UTC_CLOCK, at_ms * 1000, iso(at_ms * 1000))


def key_of(pod: PodRecord | None) -> PodKey:
    return PodKey(pod.namespace, pod.name, pod.uid) if pod else PodKey(None, None)


class History:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence: Evidence = weakref.proxy(evidence)
        self._ends: dict[tuple[PodRecord | None, str | None], list[int]] = {}
        series = [series for series in evidence.records.series if series.metric not in OF_DISKS]
        table = joined(samples.table for samples in evidence.records.samples)
        given = (context.value for context in evidence.records.context if context.key == "given_zone")
        zone = evidence.hints.zone or next(given, None)
        self.adopted = legends.adopt(series, table, self._containers, named_zone(zone) if zone else None)
        self.tracks = Tracks(self.adopted.series, self.adopted.table)
        self._nodes: dict[NodeId | None, NodeHistory] = {}
        self._grown: dict[Life, RunHistory | None] = {}
        self._killed: dict[Life, RunHistory | None] = {}
        self._growers: dict[tuple[NodeId | None, Moment | None], Grower | None] = {}
        self._pods: dict[PodKey, PodRecord] = {}
        self._has_answered = False

    @property
    def is_unused(self) -> bool:
        """Whether there is history of containers, and no answer has rested on it."""
        return not self._has_answered and any(
            track.labels.container and track.last.samples > 1 for track in self.tracks.all
        )

    def _ends_ms(self, pod: PodRecord | None, container: str | None) -> list[int]:
        if (pod, container) not in self._ends:
            own = (
                run for run in (self._evidence.identity.runs_of.get(pod, ()) if pod else ()) if run.name == container
            )
            times = (time_ms(self._evidence.when(end)) for run in own for end in run.endings[:1])
            self._ends[pod, container] = sorted(filter(None, times))
        return self._ends[pod, container]

    def _last_end_ms(self, pod: PodRecord | None, container: str | None, by_ms: int) -> int | None:
        ends_ms = self._ends_ms(pod, container)
        return ends_ms[before - 1] if (before := bisect_right(ends_ms, by_ms)) else None

    def _containers(self) -> list[legends.Known]:
        found = []
        for pod in self._evidence.identity.pods:
            running = self._evidence.spec_at(pod, None).running
            found += [
                legends.Known(key_of(pod), container.name, len(running) == 1, tuple(self._ends_ms(pod, container.name)))
                for container in running
                if container.name and pod.name
            ]
        return found

    def pod(self, key: PodKey) -> PodRecord:
        """Return the pod that a series' labels name, or a stand-in where no other evidence shows just one."""
        if key not in self._pods:
            identity = self._evidence.identity
            named = identity.named(key.namespace, key.name) if key.name else []
            fitting = [pod for pod in named if not (pod.uid and key.uid) or "-" not in key.uid]
            known = identity.by_uid.get(key.uid or "") or (fitting[0] if len(fitting) == 1 else None)
            self._pods[key] = known or PodRecord(key.uid, key.namespace, key.name)
        return self._pods[key]

    def holder(self, key: PodKey) -> Consumer:
        pod = self.pod(key)
        return Consumer(pod.namespace, pod.workload, None if pod.workload else pod.name or pod.uid)

    def limit(self, pod: PodRecord | None, container: str | None, at_ms: int) -> int | None:
        spec = self._evidence.spec_at(pod, moment_at(at_ms))
        own = spec.container(container)
        return (own.memory_limit_bytes if own else None) or (spec.memory_limit if len(spec.running) == 1 else None)

    def life(
        self,
        pod: PodRecord | None,
        container: str | None,
        run: Run | None,
        moment: Moment | None,
        limit_bytes: int | None = None,
        held: Held | None = None,
    ) -> Life | None:
        """Describe the run that a container was in at a moment."""
        status = run.status if run else None
        ended = self._evidence.when(status) if status else None
        if not (until_ms := time_ms(moment) or time_ms(ended)):
            return None
        started_ms = time_ms(self._evidence.first_seen(status)) if status else None
        # A restart can come within the second to which a status cuts the end before it.
        earlier = self._last_end_ms(
            pod, container, min(started_ms + SECOND_MS, until_ms - SECOND_MS) if started_ms else until_ms - MINUTE_MS
        )
        is_first = bool(status and status.restart_count == (status.slot == "lastState") and not earlier)
        return Life(
            key_of(pod),
            container,
            until_ms,
            run.id if run else None,
            started_ms,
            earlier,
            is_first,
            limit_bytes or self.limit(pod, container, until_ms),
            held,
        )

    def before_kills(self, lives: Sequence[Life]) -> dict[Life, RunHistory]:
        """Return what the samples show of runs that ended at their limit."""
        if new := [life for life in lives if life not in self._killed]:
            found = runs.before_kills(self.tracks, new)
            self._killed |= {life: found.get(life) for life in new}
            self._has_answered |= bool(found)
        return {life: shown for life in lives if (shown := self._killed[life])}

    def until(self, life: Life) -> RunHistory | None:
        """Return what the samples show of a run that had not reached its limit."""
        if life not in self._grown:
            self._grown[life] = runs.not_killed(self.tracks, [(life, runs.track_of(self.tracks, life))]).get(life)
        return self._grown[life]

    def sizes_at(self, node_id: NodeId | None, moment: Moment | None) -> Counter[PodRecord]:
        """Return what each pod's containers held at their last samples before a moment."""
        node, at_ms, sizes = self.node(node_id), time_ms(moment), Counter[PodRecord]()
        for track, its in node.read([at_ms], has_all_pods=False).pods.items() if node and at_ms else ():
            sizes[self.pod(track.pod)] += round(its[0] or 0)
        return sizes

    def tracks_of(self, pods: Iterable[PodRecord], container: str | None) -> dict[Track, int]:
        """Return the tracks of a container in these pods, each with its end."""
        own = runs.container_tracks((track for pod in pods for track in self.tracks.of_pod(key_of(pod))), container)
        ends_ms = runs.ends_ms(self.tracks, own)
        for track in own:
            run = self._evidence.identity.by_id.get(track.labels.container_id or "")
            died_ms = time_ms(self._evidence.when(run.endings[0])) if run and run.endings else None
            ends_ms[track] = min(track.last.last_ms, died_ms) if died_ms else ends_ms[track]
        self._has_answered |= bool(own)
        return ends_ms

    def _life_of(self, key: PodKey, container: str | None, container_id: str | None, at_ms: int) -> Life:
        pod = self.pod(key)
        previous_ms = None if container_id else self._last_end_ms(pod, container, at_ms)
        return Life(key, container, at_ms, container_id, None, previous_ms, False, self.limit(pod, container, at_ms))

    def runs_of(self, pods: Iterable[PodRecord], container: str | None) -> list[RunHistory]:
        """Return every sampled run of a container in these pods, whether it was killed or not."""
        lives = [
            (self._life_of(track.pod, track.labels.container, track.labels.container_id, end_ms), track)
            for track, end_ms in self.tracks_of(pods, container).items()
        ]
        return sorted(runs.not_killed(self.tracks, lives).values(), key=lambda run: (run.first_ms, run.last.time_ms))

    def forecasts(self) -> list[Forecast]:
        def if_running(key: PodKey, container: str, container_id: str | None, at_ms: int) -> Life | None:
            run = self._evidence.identity.by_id.get(container_id or "")
            has_ended = (run and run.endings) or self.pod(key).last_phase in ("Succeeded", "Failed")
            return None if has_ended else self._life_of(key, container, container_id, at_ms)

        return forecasts(self.tracks, if_running)

    @cached_property
    def _pods_on(self) -> dict[NodeId | None, list[PodRecord]]:
        found = defaultdict(list)
        for pod in self._evidence.identity.pods:
            found[pod.node_id].append(pod)
        return found

    def node(self, node_id: NodeId | None) -> NodeHistory | None:
        if not node_id or not (name := node_name(node_id)):
            return None
        if node_id not in self._nodes:
            self._nodes[node_id] = NodeHistory(
                self.tracks, name, [key_of(pod) for pod in self._pods_on.get(node_id, ())]
            )
        return self._nodes[node_id]

    def has_all_pods(self, node_id: NodeId | None, moment: Moment) -> bool:
        """Return whether the series seem to cover every pod on a node. A query often asks for one namespace only."""
        evidence, node = self._evidence, self.node(node_id)
        if not node:
            return False
        ranked = [
            PodKey(name.namespace, name.pod)
            for line in evidence.messages_as(PodList, Kind.PODS_RANKED)
            if evidence.node_ids.of(line) == node_id and are_within(evidence.when(line), moment, _RANKED_WITHIN_S)
            for name in line.pods or ()
        ]
        older = [pod for pod in self._pods_on.get(node_id, ()) if is_after(moment, pod.created, _UNSAMPLED_S)]
        running = [key_of(pod) for pod in older if pod.last_phase == "Running"]
        others = [node.has_series_of(key_of(pod)) for pod in older if not pod.last_phase]
        is_wide = bool(ranked) or len({track.labels.namespace for track in node.runs}) > 1
        return (
            is_wide and all(map(node.has_series_of, ranked + running)) and sum(others) >= _SAMPLED_SHARE * len(others)
        )

    def grower(self, node_id: NodeId | None, moment: Moment | None, victims: Sequence[PodRecord]) -> Grower | None:
        if (node_id, moment) not in self._growers:
            self._growers[node_id, moment] = self._grower(node_id, moment, victims)
        return self._growers[node_id, moment]

    def _grower(self, node_id: NodeId | None, moment: Moment | None, victims: Sequence[PodRecord]) -> Grower | None:
        """Return who grew before a node ran short. Samples that show other pods but no victim are another node's."""
        node, at_ms = self.node(node_id), time_ms(moment)
        if not node or not at_ms or not moment or not node.first_ms or node.first_ms >= at_ms:
            return None
        older = [key_of(pod) for pod in victims if is_after(moment, pod.created, _UNSAMPLED_S)]
        is_known = any(node.has_series_of(key_of(pod)) for pod in self._pods_on.get(node_id, ()) if pod.uid)
        if node.runs and older and not is_known and not any(map(node.has_series_of, older)):
            return None
        shortage = NodeGrowth(
            node,
            at_ms,
            has_all_pods=self.has_all_pods(node_id, moment),
            capacity_bytes=self._evidence.node_at(node_id, moment).memory_bytes,
        )
        grower = shortage.grower(self.holder, lambda key: self._evidence.spec_at(self.pod(key), moment).request())
        self._has_answered |= bool(grower)
        return grower

    def _available(self, node_id: NodeId | None, moment: Moment | None, steps: Sequence[int]) -> Available | None:
        node, at_ms = self.node(node_id), time_ms(moment)
        if not node or not at_ms:
            return None
        return node.available(at_ms, steps, self._evidence.node_at(node_id, moment).memory_bytes)

    def had_spare(self, node_id: NodeId | None, moment: Moment | None, unsampled_bytes: int) -> bool:
        """Return whether a node, and the part of it that pods may use, had room even after `unsampled_bytes`."""
        if not (found := self._available(node_id, moment, (-1, 0, 1))):
            return False
        capacity, allocatable = found.capacity_bytes, self._evidence.node_at(node_id, moment).allocatable_memory_bytes
        reserve = max(capacity - allocatable, _LEAST_SPARE * capacity) if allocatable else _USUAL_RESERVE * capacity
        return found.bytes - unsampled_bytes >= reserve

    def exhausted(self, node_id: NodeId | None, moment: Moment | None) -> Available | None:
        """Return what a node had left just before a moment, if that was next to nothing."""
        found = self._available(node_id, moment, (-1, 0))
        return found if found and found.bytes <= _EXHAUSTED * found.capacity_bytes else None

    def lines(self, pod: PodRecord, container: str, from_ms: int, to_ms: int) -> list[tuple[Point, ...]]:
        """Return a container's memory as lines that break at each gap and restart."""
        deaths_ms = self._ends_ms(pod, container)
        breaks = {
            track: [*(() if track.labels.container_id else deaths_ms[: bisect_right(deaths_ms, end_ms - 1)]), end_ms]
            for track, end_ms in self.tracks_of([pod], container).items()
            if end_ms >= from_ms and track.first_ms <= to_ms
        }
        found, limit = pictures.lines(self.tracks, breaks, from_ms, to_ms), self.limit(pod, container, to_ms)
        # A line above the limit is a sum over restarts.
        is_sum = limit and any(track.labels.is_unnamed for track in breaks)
        return [
            points
            for points in found
            if not is_sum or max(size for _, size in points) <= runs.OVER_LIMIT * (limit or 0)
        ]

    def stack(self, node_id: NodeId | None, moment: Moment, from_ms: int, to_ms: int) -> Stack:
        """Return a node's memory around a moment before which someone grew."""
        node, grower = self._nodes[node_id], self._growers[node_id, moment]
        assert grower  # noqa: S101
        from_ms, to_ms = max(from_ms, node.first_ms or 0), min(to_ms, max(grower.to_ms, node.last_ms))
        return pictures.stack(
            node, self.holder, grower.holder, from_ms, to_ms, has_all_pods=self.has_all_pods(node_id, moment)
        )
