"""What was said of stopping a container: failed probes, deletions, and the signal itself."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from forensics.evidence.containers import Run
from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, are_apart, is_after, seconds_between
from forensics.evidence.nearby import Nearby
from forensics.evidence.pods import PodRecord
from parsers.records.common import Kind, Message
from parsers.records.node_logs import (
    PodList,
)
from parsers.values.stamps import SECOND_US

SLACK_S = 15  # For the runtime, a preStop hook's extra two seconds, and stamps cut to the second.
_STAMP_S = 2
_SCHEDULED_US = 5 * SECOND_US  # From being scheduled to starting.


def _of_its_container(run: Run, lines: Iterable[Message]) -> Iterator[Message]:
    return (line for line in lines if None in (line.container, run.name) or line.container == run.name)


class Stops:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        identity = evidence.identity
        self._of_pod: dict[tuple[PodRecord | None, Kind], list[Message]] = defaultdict(list)
        self._indexes: dict[tuple[PodRecord | None, Kind], Nearby[int]] = {}
        for line in evidence.of(Kind.PROBE_RESTART, Kind.PROBE_FAILED, Kind.CONTAINER_STOPPING, Kind.POD_DELETED):
            listed = line.pods if isinstance(line, PodList) else None
            pods = [identity.pod_named(name, line) for name in listed] if listed else [identity.pod_of(line)]
            for pod in filter(None, pods) if not line.container_id else ():
                self._of_pod[pod, line.kind].append(line)
        # A pod is scheduled once, as it starts. So that event's age dates the others in its description.
        self._described_at: dict[tuple[str, str | None], Moment] = {}
        for line in evidence.of(Kind.POD_SCHEDULED):
            age, own = evidence.when(line), identity.pod_of(line)
            if line.snapshot and age and not age.is_utc and own and (start := own.created):
                described = Moment(start.clock, start.at - age.at, "", age.error + _SCHEDULED_US)
                self._described_at[line.origin.source, line.snapshot] = described

    def _dated(self, line: Message, moment: Moment | None) -> Moment | None:
        described = self._described_at.get((line.origin.source, line.snapshot))
        if described and moment and not moment.is_utc:
            return Moment(described.clock, described.at + moment.at, moment.text, described.error + moment.error)
        return moment

    def when(self, line: Message) -> Moment | None:
        return self._dated(line, self.evidence.when(line))

    def ending_beside(self, run: Run, line: Message) -> Moment | None:
        """Return when a run ended, on this line's clock."""
        ends = map(self.evidence.when, run.endings)
        return next((end for end in ends if seconds_between(self.when(line), end) is not None), None)

    def about(self, run: Run, kind: Kind) -> Iterator[Message]:
        return chain(run.said(kind), _of_its_container(run, self._of_pod.get((run.pod, kind), ())))

    def before(self, run: Run, kind: Kind, within_s: float) -> Message | None:
        """Return such a line that may lie shortly before the end. A repeated event may lie anywhere in its span."""
        ends, index = [self.evidence.when(ending) for ending in run.endings], self._by_time(run.pod, kind)
        near = (at for end in ends for at in index.near(end, within_s))
        places = chain(near, index.beyond_compare(next(filter(None, ends), None)))
        lines = self._of_pod.get((run.pod, kind), [])
        for line in chain(run.said(kind), _of_its_container(run, (lines[at] for at in places))):
            ended = self.ending_beside(run, line)
            if not is_after(self._since(line), ended, _STAMP_S) and not is_after(ended, self.when(line), within_s):
                return line
        return None

    def _since(self, line: Message) -> Moment | None:
        return self._dated(line, self.evidence.first_seen(line)) or self.when(line)

    def _by_time(self, pod: PodRecord | None, kind: Kind) -> Nearby[int]:
        if (pod, kind) not in self._indexes:
            index = self._indexes[pod, kind] = Nearby()
            for at, line in enumerate(self._of_pod.get((pod, kind), ())):
                index.add(at, self.when(line), self._since(line))
        return self._indexes[pod, kind]

    def outlasted(self, run: Run, stop: Message, grace_s: int) -> bool:
        """Return whether the container ended a whole grace period after it was told to stop."""
        if run.said(Kind.CONTAINER_FORCED):
            return True
        signalled, ended = self.when(stop), self.ending_beside(run, stop)
        if not signalled or not ended:
            return False
        due = Moment(signalled.clock, signalled.at + (grace_s + SLACK_S // 2) * SECOND_US, "", signalled.error)
        return not are_apart(due, ended, SLACK_S // 2 + 1)
