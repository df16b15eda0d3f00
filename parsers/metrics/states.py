"""Turn the series that are statuses with a time into the records that kubectl's output gives.

One pod's series may lie in several files, so this runs on the records of all inputs together.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from parsers.kubectl.nodes import PRESSURES
from parsers.metrics import cgroup_pods
from parsers.metrics.deaths import OOM_KILLED, STATUS_LAG_MS, ContainerStates, Death
from parsers.metrics.intervals import Interval, interval_at, intervals_of, merged
from parsers.records.common import Channel, Kind, Stamp
from parsers.records.messages import message_of
from parsers.records.node_logs import Disruption, Ending, LowOnResource, StorageOverrun
from parsers.records.objects import Container, Node, Pod
from parsers.records.samples import MEASUREMENTS, Metric, Series, joined
from parsers.records.sources import Records
from parsers.values import stamps
from parsers.values.workloads import top_owner

_Intervals = dict[Metric, list[Interval]]

# For these a row of 0 says that the pod or node is not in that state.
_FLAGS = frozenset({
    Metric.POD_REASON, Metric.POD_DISRUPTION, Metric.POD_QOS, Metric.ENDED_REASON, Metric.LAST_REASON,
    Metric.POD_PHASE, Metric.NODE_CONDITION,
})  # fmt: skip
_REMOVALS = {
    "Evicted": Kind.DISRUPTED,
    "Shutdown": Kind.SHUT_DOWN,
    "PreemptionByScheduler": Kind.PREEMPTED,
    "EvictionByEvictionAPI": Kind.API_EVICTED,
    "DeletionByTaintManager": Kind.TAINT_EVICTED,
}
_GONE_INTERVALS = 3  # A pod that is missing from so many scrapes was deleted.


def _between(earliest_ms: int | None, latest_ms: int | None) -> Stamp | None:
    """Return the stamp of a moment between two times. Equal ones are an API's time, which is cut to the second."""
    if not earliest_ms or not latest_ms or not (stamp := stamps.epoch((earliest_ms + latest_ms) // 2000 * 1_000_000)):
        return None
    error_us = (latest_ms - earliest_ms) * 500
    return replace(stamp, text=f"{stamp.text[:19]}Z", precision_us=error_us + 1_000_000)


def _at_second(seconds: int | None) -> Stamp | None:
    return _between(seconds * 1000, seconds * 1000) if seconds else None


def _by_metric(intervals: Iterable[Interval]) -> _Intervals:
    found: _Intervals = defaultdict(list)
    for interval in intervals:
        if interval.value or interval.series.metric not in _FLAGS:
            found[interval.series.metric].append(interval)
    return {metric: merged(its) for metric, its in found.items()}


def _last(intervals: _Intervals, metric: Metric) -> Interval | None:
    return max(intervals.get(metric, ()), key=lambda interval: interval.last_ms, default=None)


def _may_be(death: Death, status: Ending, *, is_latest: bool) -> bool:
    stamp = status.stamp
    if not (death.earliest_ms and death.latest_ms and stamp and stamp.wall_us and stamp.offset_s is not None):
        return is_latest
    return death.earliest_ms <= stamp.wall_us // 1000 - stamp.offset_s * 1000 <= death.latest_ms


class _States:
    def __init__(self, records: Records, intervals: list[Interval]) -> None:
        self.found = Records()
        self._described = {pod.pod_uid for pod in records.pods if pod.has_metadata}
        self._flagged: dict[tuple[str | None, str | None], list[Ending]] = defaultdict(list)
        self._dated_removals: set[str | None] = set()
        for line in records.messages:
            if isinstance(line, Ending) and line.reason == OOM_KILLED:
                self._flagged[line.pod, line.container].append(line)
            elif isinstance(line, (Disruption, LowOnResource, StorageOverrun)) and (line.stamp or line.inner):
                self._dated_removals.add(line.pod)
        self._owners = {
            (series.namespace, series.owned): series.owner for series in records.series if series.owned and series.owner
        }
        shown = {series.metric for series in records.series}
        # kube-state-metrics has no row for an amount that is not set, and neither has a query that did not ask.
        self._has_specs = {Metric.LIMIT, Metric.REQUEST, Metric.CONTAINER_INFO} <= shown
        of_pods: dict[tuple[str | None, ...], list[Interval]] = defaultdict(list)
        of_nodes: dict[tuple[str | None, ...], list[Interval]] = defaultdict(list)
        uids = {
            (series.cluster, series.namespace, series.pod): series.pod_uid
            for series in records.series
            if series.pod_uid
        }
        self._last_ms: dict[Metric, int] = defaultdict(int)
        for interval in intervals:
            labels = interval.series
            self._last_ms[labels.metric] = max(self._last_ms[labels.metric], interval.last_ms)
            if labels.pod:
                name = labels.cluster, labels.namespace, labels.pod
                of_pods[*name, labels.pod_uid or uids.get(name)].append(interval)
            elif labels.node:
                of_nodes[labels.cluster, labels.node].append(interval)
        for (_, namespace, pod, uid), its in of_pods.items():
            self._read_pod(its, namespace, pod, uid)
        described_nodes = {node.node for node in records.nodes if node.memory_bytes}
        for (_, node), its in of_nodes.items():
            self._read_node(_by_metric(its), node, is_described=node in described_nodes)

    def _say(self, **fields: object) -> None:
        self.found.messages.append(
            message_of({"channel": Channel.STATUS, "position": len(self.found.messages), **fields})
        )

    def _read_pod(self, intervals: list[Interval], namespace: str | None, name: str | None, uid: str | None) -> None:
        own = _by_metric(interval for interval in intervals if not interval.series.container)
        names = sorted({interval.series.container for interval in intervals if interval.series.container})
        containers = {
            it: _by_metric(interval for interval in intervals if interval.series.container == it) for it in names
        }
        node = next((interval.series.node for interval in reversed(intervals) if interval.series.node), None)
        subject = {"node": node, "namespace": namespace, "pod": name, "pod_uid": uid}
        if uid not in self._described:
            self._add_snapshots(intervals, own, containers, subject)
            last = max(intervals, key=lambda interval: interval.last_ms)
            if self._last_ms[last.series.metric] - last.last_ms > _GONE_INTERVALS * last.interval_ms:
                self._say(**subject, kind=Kind.POD_DELETED, origin=last.series.origin)
        for container, its in containers.items():
            self._read_container(ContainerStates(its), subject | {"container": container})
        seen_ms = intervals[0].first_ms
        for shown in (*own.get(Metric.POD_REASON, ()), *own.get(Metric.POD_DISRUPTION, ())):
            if kind := _REMOVALS.get(shown.series.state or ""):
                # A pod that already had its reason when the samples begin was removed at an unknown time.
                earliest_ms = shown.first_ms - shown.interval_ms - STATUS_LAG_MS if seen_ms < shown.first_ms else None
                stamp = None if name in self._dated_removals else _between(earliest_ms, shown.first_ms)
                self._say(**subject, kind=kind, origin=shown.series.origin, reason=shown.series.state, stamp=stamp)

    def _container(self, name: str, intervals: _Intervals, at_ms: int | None) -> Container:
        def amount(metric: Metric) -> int | None:
            interval = _last(intervals, metric) if at_ms is None else interval_at(intervals.get(metric, ()), at_ms)
            return interval.value if interval else None

        info = _last(intervals, Metric.CONTAINER_INFO)
        return Container(
            name,
            "init" if any(its[0].series.is_init for its in intervals.values()) else "regular",
            info.series.image if info else None,
            has_spec=self._has_specs and info is not None,
            memory_request_bytes=amount(Metric.REQUEST),
            memory_limit_bytes=amount(Metric.LIMIT),
        )

    def _add_snapshots(
        self,
        intervals: list[Interval],
        own: _Intervals,
        containers: dict[str, _Intervals],
        subject: dict[str, str | None],
    ) -> None:
        """Add one snapshot, or after a resize one for each end of each size."""
        owners = sorted(
            (interval.series for interval in intervals if interval.series.owner),
            key=lambda series: series.metric is not Metric.POD_OWNER,
        )
        owner = next((series.owner for series in owners if not (series.owner or "").startswith("Node/")), None)
        qos, created = _last(own, Metric.POD_QOS), _last(own, Metric.POD_CREATED)
        amounts = [its.get(metric, []) for its in containers.values() for metric in (Metric.LIMIT, Metric.REQUEST)]
        resized = [interval for its in amounts if len({one.value for one in its}) > 1 for interval in its]
        times_ms: list[int | None] = []
        times_ms += sorted({time for interval in resized for time in (interval.first_ms, interval.last_ms)})
        for at_ms in times_ms or [None]:
            observed_ms = at_ms or max(interval.last_ms for interval in intervals)
            pod = Pod(
                (_last(own, Metric.POD_INFO) or intervals[0]).series.origin,
                subject["node"],
                subject["namespace"],
                subject["pod"],
                subject["pod_uid"],
                snapshot=f"series {len(self.found.pods)}",
                workload=owner and (self._owners.get((subject["namespace"], owner)) or top_owner(owner)),
                phase=phase.series.state if (phase := _last(own, Metric.POD_PHASE)) else None,
                qos_class=qos.series.state if qos else None,
                created=_at_second(created.value) if created else None,
                containers=tuple(self._container(name, its, at_ms) for name, its in containers.items()),
                observed=_at_second(observed_ms // 1000),
                owner=owner,
                has_metadata=Metric.POD_OWNER in own,
            )
            self.found.pods.append(pod)

    def _read_container(self, states: ContainerStates, subject: dict[str, str | None]) -> None:
        deaths, statuses = states.deaths(), self._flagged.get((subject["pod"], subject["container"]), [])
        for death in deaths:
            container_id = states.ids.get(death.run) if death.run is not None else None
            # A status that shares no ID with it would not merge, and says more.
            unmergeable = (ending for ending in statuses if not (ending.container_id and container_id))
            if not any(_may_be(death, ending, is_latest=death is deaths[-1]) for ending in unmergeable):
                self._say(
                    **subject,
                    kind=Kind.CONTAINER_ENDED,
                    origin=death.origin,
                    container_id=container_id,
                    reason=OOM_KILLED,
                    exit_code=death.exit_code,
                    restart_count=death.restart_count,
                    slot="lastState" if death.is_restarted else "state",
                    first=_at_second(states.started_s(death.run)),
                    stamp=_between(death.earliest_ms, death.latest_ms),
                )

    def _read_node(self, intervals: _Intervals, node: str | None, *, is_described: bool) -> None:
        info, capacity, allocatable = (
            _last(intervals, metric) for metric in (Metric.NODE_INFO, Metric.NODE_CAPACITY, Metric.NODE_ALLOCATABLE)
        )
        if (shown := info or capacity or allocatable) and not is_described:
            labels = shown.series
            self.found.nodes.append(
                Node(
                    labels.origin,
                    node,
                    _at_second(shown.last_ms // 1000),
                    labels.kubelet_version,
                    labels.runtime_version,
                    labels.kernel_version,
                    labels.os_image,
                    memory_bytes=capacity.value if capacity else None,
                    allocatable_memory_bytes=allocatable.value if allocatable else None,
                )
            )
        for held in intervals.get(Metric.NODE_CONDITION, ()):
            if held.series.state in PRESSURES:
                self._say(
                    kind=Kind.PRESSURE_ON,
                    origin=held.series.origin,
                    node=node,
                    resource=held.series.state,
                    first=_between(held.first_ms - held.interval_ms, held.first_ms) if held.first_ms else None,
                    stamp=_at_second(held.last_ms // 1000),
                    count=(held.last_ms - held.first_ms) // held.interval_ms + 1,
                )


def _with_hosts(series: list[Series]) -> list[Series]:
    """Return the measurements, each with the node that its scraped address or name stands for.

    A host's own name counts least, and an address that two nodes bore not at all.
    """
    hosts: dict[tuple[str | None, str | None], str] = {}
    for metrics in ((Metric.UNAME,), (Metric.NODE_INFO, Metric.WORKING_SET, Metric.MACHINE_MEMORY)):
        named: dict[tuple[str | None, str | None], set[str]] = defaultdict(set)
        for labels in series:
            if labels.metric in metrics and labels.node and labels.instance:
                named[labels.cluster, labels.instance].add(labels.node)
        hosts |= {address: min(names) for address, names in named.items() if len(names) == 1}

    def node(series: Series) -> str | None:
        is_name = series.instance and not re.fullmatch(r"[\d.]+|\[.*|localhost", series.instance)
        return hosts.get((series.cluster, series.instance)) or (series.instance if is_name else None)

    return [
        labels if labels.node else replace(labels, node=node(labels))
        for labels in series
        if labels.metric in MEASUREMENTS
    ]


def with_states(records: Records) -> Records:
    """Return the records, in which states have taken the place of every series that is no measurement."""
    states = [series for series in records.series if series.metric not in MEASUREMENTS]
    intervals = intervals_of(states, joined(samples.table for samples in records.samples)) if states else []
    found = _States(records, intervals).found
    measured = _with_hosts(records.series)
    records = replace(records, pods=records.pods + found.pods, nodes=records.nodes + found.nodes, series=measured)
    messages = records.messages + found.messages + cgroup_pods.links_in(records)
    return replace(records, messages=messages, pods=records.pods + cgroup_pods.pods_in(records))
