"""Which pod and which container run a message is about. UIDs and container IDs identify; a name may be reused."""

from bisect import bisect, bisect_left
from collections import defaultdict
from functools import cache
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple

from forensics.evidence.assumptions import Assumption, Conflict
from forensics.evidence.clocks import Clocks
from forensics.evidence.containers import Run
from forensics.evidence.moments import CLOCK_SKEW_S, Moment, is_after, seconds_between
from forensics.evidence.nodes import LOG_CHANNELS, NodeId, NodeIds, may_be_same, node_name
from forensics.evidence.pods import PodRecord, PodSpec, merged_spec
from forensics.evidence.snapshots import Dated
from parsers.records.common import Channel, Message, PodName
from parsers.records.kernel import Victim
from parsers.records.node_logs import Ending, PodList
from parsers.records.objects import Pod
from parsers.records.sources import Records
from parsers.values.cgroups import place
from parsers.values.stamps import SECOND_US

_SAME_START_S = 2  # Between two renderings of one pod's start.
_LOGGED_EARLY_S = 10  # The kubelet logs a pod a little before it sets the start time.
_FIRST_LINES = 8


def _learning_order(message: Message) -> int:
    """Return a sort key for learning identities.

    Sandboxes come before their containers, and whole IDs before short or absent ones. Quotations come last.
    """
    if isinstance(message, Ending) and message.slot == "quoted" and not message.container_id:
        return 3
    if message.sandbox_id and not message.container_id:
        return 0
    return 1 if len(message.container_id or "") == 64 else 2


@cache
def _node(host: str | None) -> NodeId | None:
    return NodeId(host) if host else None


def _may_be_named(pod: PodRecord, namespace: str | None, node_id: NodeId | None) -> bool:
    return (not namespace or pod.namespace in (None, namespace)) and may_be_same(pod.node_id, node_id)


class _Succession(NamedTuple):
    dated: list[tuple[int, PodRecord]]
    undated: list[PodRecord]


class Identity:
    def __init__(self, records: Records, node_ids: NodeIds, clocks: Clocks, notes: set[Assumption]) -> None:
        self._node_ids, self._clocks, self._notes = node_ids, clocks, notes
        self.by_uid: dict[str, PodRecord] = {}
        self._by_name: dict[str, list[PodRecord]] = defaultdict(list)
        self._successions: dict[tuple[str, str], _Succession] = {}
        self._by_snapshot: dict[tuple[str, str | None], PodRecord] = {}
        self._unresolved: dict[tuple[str | None, ...], PodRecord] = {}
        self._of_message: dict[int, PodRecord | None] = {}
        self.by_id: dict[str, Run] = {}
        self._by_prefix: dict[str, Run] = {}
        self.runs: list[Run] = []
        self.runs_of: dict[PodRecord, list[Run]] = defaultdict(list)
        self._learn_pods(records)
        self._learn_runs(records)

    @property
    def pods(self) -> list[PodRecord]:
        return list(dict.fromkeys([*self.by_uid.values(), *self._by_snapshot.values(), *self._unresolved.values()]))

    def spec_at(self, pod: PodRecord | None, moment: Moment | None) -> PodSpec:
        """Return what a pod asked for at a moment, or without one now. A figure in conflict is unknown."""
        if not pod or len(pod.snapshots) < 2:
            return PodSpec(pod.snapshots[0] if pod and pod.snapshots else None, bool(pod and pod.is_static))
        dated = [
            Dated(snapshot, self._clocks.read(snapshot.observed, snapshot.origin.source), snapshot.resource_version)
            for snapshot in pod.snapshots
        ]
        snapshot, conflicts = merged_spec(dated, moment)
        if conflicts:
            sources = tuple(sorted({snapshot.origin.source for snapshot in pod.snapshots if snapshot.containers}))
            self._notes.add(Conflict("pod", pod.key, tuple(conflicts), sources))
        return PodSpec(snapshot, pod.is_static)

    def with_uid(
        self, uid: str, namespace: str | None = None, name: str | None = None, node_id: NodeId | None = None
    ) -> PodRecord:
        if not (pod := self.by_uid.get(uid)):
            pod = self.by_uid[uid] = PodRecord(uid)
        if name and not pod.name:
            pod.name = name
            self._by_name[name].append(pod)
        pod.namespace = pod.namespace or namespace
        if node_id and not node_name(pod.node_id):
            pod.node_id = node_id
        return pod

    def _learn_pods(self, records: Records) -> None:
        snapshots = [shown for shown in records.pods if not shown.is_template]
        for shown in snapshots:
            if uid := shown.mirror_of or shown.pod_uid:
                pod = self.with_uid(uid, shown.namespace, shown.pod, _node(shown.node))
                self.by_uid[shown.pod_uid or uid] = pod
                self._attach(shown, pod)
        for message in records.messages:
            listed = message.pods if isinstance(message, PodList) else None
            if message.pod_uid or listed:
                node_id = self._node_ids.of(message)
                for name in listed or (PodName(message.namespace, message.pod or "", message.pod_uid),):
                    if name.pod_uid:
                        pod = self.with_uid(name.pod_uid, name.namespace, name.pod, node_id)
                        if len(pod.first_logged) < _FIRST_LINES and message.channel is not Channel.STATUS:
                            pod.first_logged.append(message)
        without_uid = [shown for shown in snapshots if not shown.mirror_of and not shown.pod_uid]
        uid_of = self._uids_by_container(records) if without_uid else {}
        # Described pods come before table rows, which say less.
        for shown in sorted(without_uid, key=lambda shown: not shown.snapshot):
            uid = uid_of.get((shown.origin.source, shown.snapshot))
            self._attach(
                shown,
                self.with_uid(uid, shown.namespace, shown.pod, _node(shown.node)) if uid else self._pod_shown(shown),
            )

    @staticmethod
    def _uids_by_container(records: Records) -> dict[tuple[str, str | None], str]:
        """Return the pod UID that each container belongs to.

        A description shows no UID, but its container IDs and its own events may stand beside one.
        """
        uids: dict[str | None, str] = {}
        for message in records.messages:
            if message.container_id and message.pod_uid:
                uids[message.container_id] = message.pod_uid
            elif isinstance(message, Victim) and message.task_cgroup:
                where = place(message.task_cgroup)
                if where.container_id and where.pod_uid:
                    uids[where.container_id] = where.pod_uid
        return {
            (message.origin.source, message.snapshot): uid
            for message in records.messages
            if message.snapshot and (uid := message.pod_uid or uids.get(message.container_id))
        }

    def _attach(self, shown: Pod, pod: PodRecord) -> None:
        pod.snapshots.append(shown)
        pod.namespace, pod.node_id = pod.namespace or shown.namespace, _node(shown.node) or pod.node_id
        pod.created = pod.created or self._clocks.read(shown.created, shown.origin.source)
        self._by_snapshot[shown.origin.source, shown.snapshot or f"row {shown.origin.line}"] = pod

    def named(self, namespace: str | None, name: str, node_id: NodeId | None = None) -> list[PodRecord]:
        return [pod for pod in self._by_name.get(name, ()) if _may_be_named(pod, namespace, node_id)]

    def _pod_shown(self, shown: Pod) -> PodRecord:
        """Find the pod of a description or a row, which give no UID."""
        if not shown.pod:
            return PodRecord()
        if shown.pod in self._by_name and (known := self._pod_known(shown, shown.pod)):
            return known
        self._by_name[shown.pod].append(pod := PodRecord(None, shown.namespace, shown.pod, _node(shown.node)))
        return pod

    def _pod_known(self, shown: Pod, name: str) -> PodRecord | None:
        created = self._clocks.read(shown.created, shown.origin.source)
        candidates = [
            pod
            for pod in self.named(shown.namespace, name, _node(shown.node))
            if abs(seconds_between(pod.created, created) or 0) < _SAME_START_S
            and not any(
                is_after(created, self._clocks.when(message), _LOGGED_EARLY_S) for message in pod.first_logged[:1]
            )
        ]
        current = [pod for pod in candidates if pod.snapshots] if len(candidates) > 1 else candidates
        return current[0] if len(current) == 1 else None

    def pod_of(self, message: Message) -> PodRecord | None:
        if (key := id(message)) not in self._of_message:
            if message.pod_uid:
                pod: PodRecord | None = self.by_uid[message.pod_uid]
            elif message.snapshot and (shown := self._by_snapshot.get((message.origin.source, message.snapshot))):
                pod = shown
            elif message.snapshot and not message.pod:
                pod = self._by_snapshot[message.origin.source, message.snapshot] = PodRecord()
            else:
                pod = self.pod_named(PodName(message.namespace, message.pod), message) if message.pod else None
            self._of_message[key] = pod
        return self._of_message[key]

    def pod_named(self, name: PodName, message: Message) -> PodRecord:
        """Return the one pod that held a name when a message was written, or else a pod known by name alone."""
        if name.pod_uid:
            return self.by_uid[name.pod_uid]
        node_id = self._node_ids.of(message)
        if message.channel is not Channel.TABLE:
            candidates = self._holders(name, node_id, message)
        elif len(candidates := self.named(name.namespace, name.pod, node_id)) > 1:
            candidates = [pod for pod in candidates if pod.snapshots]
        if len(candidates) == 1:
            pod = candidates[0]
            pod.namespace, pod.node_id = (
                pod.namespace or name.namespace,
                pod.node_id if node_name(pod.node_id) else node_id or pod.node_id,
            )
            return pod
        pod = PodRecord(None, name.namespace, name.pod, node_id)
        if not any(_may_be_named(record, name.namespace, node_id) for record in self._by_name.get(name.pod, ())):
            self._by_name[name.pod].append(pod)
        return self._unresolved.setdefault((name.namespace, name.pod, node_name(node_id)), pod)

    def _holders(self, name: PodName, node_id: NodeId | None, message: Message) -> list[PodRecord]:
        """Return the pod that last took a name before a message. Two are enough to show that it is open."""
        if not (namesakes := self._by_name.get(name.pod)):
            return []
        moment = self._clocks.when(message)

        def fits(pod: PodRecord) -> bool:
            return _may_be_named(pod, name.namespace, node_id) and not is_after(pod.created, moment, CLOCK_SKEW_S)

        if len(some := list(islice(filter(fits, namesakes), 2))) < 2 or not moment:
            return some
        dated, undated = self._succession(name.pod, moment.clock)
        born = bisect(dated, moment.at, key=itemgetter(0))
        earlier = (dated[at] for at in reversed(range(born)) if fits(dated[at][1]))
        if last := list(islice(earlier, 2)):
            return [pod for start, pod in last if start == last[0][0]]
        about_to_be = bisect_left(dated, moment.at + CLOCK_SKEW_S * SECOND_US, key=itemgetter(0))
        return list(islice(filter(fits, chain((pod for _, pod in dated[born:about_to_be]), undated)), 2))

    def _succession(self, name: str, clock: str) -> _Succession:
        """Return a name's holders by their first trace on a clock, and those that have none on it."""
        known = self._successions.get((name, clock))
        if not known or len(known.dated) + len(known.undated) != len(self._by_name[name]):
            known = self._successions[name, clock] = _Succession([], [])
            for pod in self._by_name[name]:
                traces = (pod.created, *map(self._clocks.when, pod.first_logged))
                if starts := [moment.at for moment in traces if moment and moment.clock == clock]:
                    known.dated.append((min(starts), pod))
                else:
                    known.undated.append(pod)
            known.dated.sort(key=itemgetter(0))
        return known

    def run(self, container_id: str) -> Run:
        """Return the run with this ID. conmon and `crictl` print only its start."""
        run = self.by_id.get(container_id) or (
            self._by_prefix.get(container_id[:12]) if len(container_id) < 64 else None
        )
        if not run:
            run = self.by_id[container_id] = Run(container_id)
            self._by_prefix.setdefault(container_id[:12], run)
            self.runs.append(run)
        return run

    def adopt(self, run: Run, pod: PodRecord | None) -> None:
        if pod and (run.pod is None or (pod.name and not run.pod.name and not run.pod.uid)):
            run.pod = pod
            self.runs_of[pod].append(run)

    def _learn_runs(self, records: Records) -> None:
        about = [
            message
            for message in records.messages
            if message.container_id or message.sandbox_id or isinstance(message, Ending)
        ]
        about.sort(key=_learning_order)
        by_times: dict[object, Run] = {}
        for message in about:
            pod = self.pod_of(message)
            if message.container_id:
                run = self.run(message.container_id)
                pod = self.run(message.sandbox_id).pod if message.sandbox_id else pod
            elif message.sandbox_id:
                run = self.run(message.sandbox_id)
                run.is_sandbox = True
            elif isinstance(message, Ending):
                run = self._run_without_id(message, pod, by_times)
            if isinstance(message, Ending) and message.channel is Channel.STATUS and message.stamp:
                life = self._life(message)
                by_times.setdefault((pod, message.container, life), run)
                by_times.setdefault(life, run)
            run.messages.append(message)
            run.name = run.name or message.container
            run.node_id = (
                self._node_ids.of(message) if message.channel in LOG_CHANNELS or not run.node_id else run.node_id
            )
            self.adopt(run, pod)

    def _life(self, message: Ending) -> tuple[object, ...]:
        times = (self._clocks.read(stamp, "") for stamp in (message.first, message.stamp))
        return *(moment and moment.at for moment in times), message.exit_code, message.reason

    def _run_quoted(self, message: Ending, pod: PodRecord | None) -> Run | None:
        """Another program's quotation of a status adds no run to a pod that is shown to have ended so."""
        for run in reversed(self.runs_of.get(pod, ())) if pod else ():
            is_its_container = None in (run.name, message.container) or run.name == message.container
            if is_its_container and any(ending.reason == message.reason for ending in run.endings):
                return run
        return None

    def _run_without_id(self, message: Ending, pod: PodRecord | None, by_times: dict[object, Run]) -> Run:
        """Return the run that a status without a container ID is of.

        `describe` gives no ID for a last state. The same start and end to the second is the same run.
        """
        life, is_named = self._life(message), bool(pod and pod.name)
        if message.slot == "quoted" and (quoted := self._run_quoted(message, pod)):
            return quoted
        key = (pod, message.container, life) if is_named else life
        if not message.stamp:
            key = (
                pod if is_named else message.origin.line,
                message.container,
                life,
                message.slot,
                message.restart_count,
            )
        same = by_times.get(key)
        if not same and is_named and (unnamed := by_times.get(life)) and not (unnamed.pod and unnamed.pod.name):
            same, unnamed.pod = unnamed, None
        if not same or (
            same.messages[0].origin.source == message.origin.source and same.messages[0].snapshot == message.snapshot
        ):
            self.runs.append(same := Run())
        by_times.setdefault(key, same)
        return same
