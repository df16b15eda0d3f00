"""When a container, or the pod that took an evicted one's place, is shown to have run again."""

from bisect import bisect_left
from collections import defaultdict
from functools import cache
from operator import itemgetter

from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, ends, is_after, utc
from forensics.evidence.pods import PodRecord
from forensics.verdicts.verdict import Verdict
from parsers.records.common import Kind
from parsers.records.node_logs import Running
from parsers.values.stamps import SECOND_US
from reports.facts import EvictionFacts

_REPLACED_WITHIN_US = 60 * SECOND_US


class Recoveries:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._made = evidence, cache(self._pods_made)
        self._running: dict[tuple[str | None, str | None], list[Running]] = defaultdict(list)
        for line in evidence.messages_as(Running, Kind.CONTAINER_RUNNING):
            self._running[line.namespace, line.pod].append(line)

    def _pods_made(self, namespace: str | None, workload: str | None) -> list[tuple[int, PodRecord]]:
        pods = self._evidence.workloads.pods(namespace, workload)
        return sorted(((pod.created.at, pod) for pod in pods if pod.created and pod.created.is_utc), key=itemgetter(0))

    def _started(self, verdict: Verdict, pod: PodRecord) -> Moment | None:
        if isinstance(verdict.facts, EvictionFacts):
            made = self._made(pod.namespace, pod.workload)
            at = verdict.moment.at if verdict.moment else 0
            successors = made[(first := bisect_left(made, at - SECOND_US, key=itemgetter(0))) : first + 2]
            # With one new pod in the minute after an eviction, that is its replacement.
            if len(new := [other for time, other in successors if time < at + _REPLACED_WITHIN_US]) != 1:
                return None
            lines = self._running.get((pod.namespace, new[0].name), [])
            is_first_run = all(line.pod_uid != pod.uid and not line.restart_count for line in lines)
            return ends(map(self._evidence.first_seen, lines))[1] if is_first_run else None
        if not (status := verdict.run and verdict.run.status):
            return None
        # A status shows a run's end beside the next one's start, under the same count of restarts.
        lines = self._running.get((pod.namespace, pod.name), [])
        key = status.pod_uid, status.container, status.restart_count
        following = (line for line in lines if (line.pod_uid, line.container, line.restart_count) == key)
        return self._evidence.first_seen(line) if (line := next(following, None)) else None

    def of(self, verdict: Verdict) -> str | None:
        started = self._started(verdict, verdict.pod) if verdict.pod and verdict.time and self._running else None
        return None if is_after(verdict.moment, started) else utc(started)
