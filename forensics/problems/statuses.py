"""What statuses alone say of a container's OOM kills."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

from forensics.evidence.index import Evidence
from forensics.evidence.moments import is_after, seconds_between
from forensics.evidence.nearby import Nearby
from forensics.evidence.nodes import NodeId, node_name
from forensics.evidence.pods import PodRecord, PodSpec
from forensics.history.loading import history_of
from forensics.history.queries import Available
from forensics.problems.blame import Sign, workload_key
from forensics.problems.lone_specs import lone_specs
from forensics.replays.past import NEAR_LIMIT, reached_limit, runs_before
from forensics.verdicts.oom_aftermath import KILLED_EXITS
from forensics.verdicts.oom_kills import OomDoubt, OomVerdict
from forensics.verdicts.shortages import Shortage
from forensics.verdicts.verdict import Verdict
from parsers.records.node_logs import PodRow
from parsers.records.objects import Container
from parsers.values.stamps import SECOND_US
from reports.causes import Cause, Resource

OWN_LIMITS = (Cause.CONTAINER_LIMIT, Cause.POD_LIMIT)
_NEAR_A_SHORTAGE_S = 300
_TOGETHER_US = 5 * SECOND_US  # Pods that die this close together on one node point to the node.
_STARTUP_S = 60
TINY_LIMIT_BYTES = 16 << 20
CROWDED_HEAP = 0.8  # Of the limit.


def heap_limit(container: Container | None, spec: PodSpec) -> int | None:
    """Return the runtime's own ceiling in bytes. A percentage is of the container's limit."""
    if not container or not (heap := container.heap):
        return None
    limit = container.memory_limit_bytes or spec.shown.memory_limit_bytes
    by_share = max(int(limit * heap.percent / 100), heap.initial_bytes or 0) if limit and heap.percent else None
    return heap.limit_bytes or by_share


def died_in_runc(kill: OomVerdict) -> bool:
    """Return whether the runtime's own setup was killed, before the container's program ran."""
    return kill.doubt is OomDoubt.AT_START or (kill.facts.victim_name or "").startswith("runc")


def restarts(kills: Iterable[Verdict]) -> dict[PodRecord | None, int]:
    """Return the restarts of each pod's container whose last end was an OOM kill."""
    found: dict[PodRecord | None, int] = {}
    for kill in kills:
        if isinstance(kill, OomVerdict) and kill.run and (status := kill.run.status) and status.reason == "OOMKilled":
            found[kill.pod] = max(found.get(kill.pod, 0), status.restart_count or 0)
        elif isinstance(kill, OomVerdict) and not kill.run:
            rows = [line.restart_count or 0 for line in kill.kill.corroborations if isinstance(line, PodRow)]
            found |= {kill.pod: max(found.get(kill.pod, 0), *rows)} if rows else {}
    return found


def lifetimes(evidence: Evidence, kills: Iterable[Verdict]) -> list[float]:
    """Return how long each run lived that an OOM kill ended."""
    runs = (
        kill.run
        for kill in kills
        if isinstance(kill, OomVerdict) and kill.run and kill.facts.main_process_killed is not False
    )
    statuses = (run.status for run in dict.fromkeys(runs))
    spans = (
        seconds_between(evidence.first_seen(status), evidence.when(status))
        for status in statuses
        if status and status.exit_code in KILLED_EXITS
    )
    return [span for span in spans if span is not None and span >= 0]


def typical(lives: list[float]) -> int | None:
    return round(median(lives)) if lives else None


def runs_hit(kills: Iterable[Verdict]) -> int:
    """Return how many container runs lost a process. Without a group kill, one run can lose many processes."""
    return len({kill.run or kill for kill in kills})


def dies_at_startup(lives: list[float], times: int) -> bool:
    return bool(lives) and times > 1 and max(lives) <= _STARTUP_S


class Statuses:
    """Weighs the signs for and against a container's own limit."""

    def __init__(self, evidence: Evidence, verdicts: list[Verdict], shortages: dict[Verdict, Shortage]) -> None:
        self.evidence = evidence
        self._alike: dict[object, list[OomVerdict]] = defaultdict(list)
        self._shortages: dict[NodeId | None, Nearby[Shortage]] = defaultdict(Nearby)
        self._bare_kills: dict[NodeId | None, list[tuple[int, str]]] = defaultdict(list)
        self._known: dict[object, tuple[Sign, ...]] = {}
        for shortage in dict.fromkeys(shortages.values()):
            if shortage.resource is Resource.MEMORY:
                self._shortages[shortage.node_id if node_name(shortage.node_id) else None].add(shortage, *shortage.span)
        for verdict in verdicts:
            if isinstance(verdict, OomVerdict):
                self._alike[workload_key(verdict), verdict.container].append(verdict)
                if (
                    verdict.cause is Cause.UNDETERMINED
                    and verdict.node
                    and verdict.pod
                    and verdict.moment
                    and verdict.moment.is_utc
                ):
                    self._bare_kills[verdict.node_id].append((verdict.moment.at, verdict.pod.label))
        for kills in self._bare_kills.values():
            kills.sort()
        self.lone_specs = lone_specs(evidence, [verdict for verdict in verdicts if isinstance(verdict, OomVerdict)])
        self._has_own_limits = any(verdict.cause in OWN_LIMITS for verdict in verdicts)
        self._runs = runs_before(evidence, verdicts)
        self._sampled: dict[OomVerdict, tuple[Sign, ...]] = {}

    def _in_samples(self, kill: OomVerdict) -> tuple[Sign, ...]:
        if not (history := history_of(self.evidence)):
            return ()
        if kill not in self._sampled:
            run, limit = self._runs.get(kill), self._limit(kill)
            unsampled = max(limit - (run.last.value if run and run.is_whole else 0), 0) if limit else None
            holds = {
                Sign.SAMPLES_REACH_LIMIT: reached_limit(run),
                Sign.NODE_HAD_SPARE: unsampled is not None and history.had_spare(kill.node_id, kill.at, unsampled),
            }
            self._sampled[kill] = tuple(sign for sign, is_there in holds.items() if is_there)
        return self._sampled[kill]

    def node_exhausted(self, kill: OomVerdict) -> Available | None:
        """Return what samples show the node to have had left, where a container died short of its own limit."""
        if kill.cause is not Cause.UNDETERMINED or not (history := history_of(self.evidence)):
            return None
        return None if reached_limit(self._runs.get(kill)) else history.exhausted(kill.node_id, kill.at)

    def _spec(self, kill: OomVerdict) -> tuple[PodSpec, Container | None]:
        if lone := self.lone_specs.get(kill):
            return lone, lone.containers[0]
        spec = self.evidence.spec_at(kill.pod, kill.at)
        return spec, spec.container(kill.container)

    def _limit(self, kill: OomVerdict) -> int | None:
        (spec, container), run = self._spec(kill), self._runs.get(kill)
        declared = (container.memory_limit_bytes if container else None) or spec.shown.memory_limit_bytes
        return declared or (run.limit_bytes if run else None)

    def _may_be_near(self, place: NodeId | None, kill: OomVerdict) -> Iterator[Shortage]:
        if shortages := self._shortages.get(place):
            yield from shortages.beyond_compare(kill.start)
            yield from shortages.near(kill.start, _NEAR_A_SHORTAGE_S, kill.end)

    def shortage_then(self, kill: OomVerdict) -> Shortage | None:
        """Return a shortage that may have been on the container's node when it was killed."""
        places = (kill.node_id, None) if kill.node else tuple(self._shortages)
        for shortage in (shortage for place in places for shortage in self._may_be_near(place, kill)):
            start, end = shortage.span
            if not is_after(start, kill.end, _NEAR_A_SHORTAGE_S) and not is_after(kill.start, end, _NEAR_A_SHORTAGE_S):
                return shortage
        return None

    def _died_with_others(self, kill: OomVerdict) -> bool:
        if not (kill.pod and kill.moment and (kills := self._bare_kills.get(kill.node_id))):
            return False
        first, last = (bisect_left(kills, (kill.moment.at + side * _TOGETHER_US, "")) for side in (-1, 1))
        return any(label != kill.pod.label for _, label in kills[first:last])

    def _points_to_node(self, kill: OomVerdict) -> bool:
        """Dying together is only a hint, which samples outweigh."""
        if kill.cause is not Cause.UNDETERMINED:
            return False
        if kill.undated_system_oom or (kill.causes_that_fit and not {*kill.causes_that_fit} & {*OWN_LIMITS}):
            return True
        shortage = self.shortage_then(kill)
        if shortage and is_after(shortage.span[0], kill.end) and Sign.SAMPLES_REACH_LIMIT in self._in_samples(kill):
            shortage = None
        return bool(
            shortage or self.node_exhausted(kill) or (self._died_with_others(kill) and not self._in_samples(kill))
        )

    def _of_the_workload(self, key: object) -> tuple[Sign, ...]:
        if key not in self._known:
            kills = [verdict for verdict in self._alike[key] if verdict.cause in (*OWN_LIMITS, Cause.UNDETERMINED)]
            kills = [kill for kill in kills if not self._points_to_node(kill)]
            pods = {kill.pod for kill in kills}
            holds = {
                Sign.AT_LIMIT_BEFORE: any(kill.cause in OWN_LIMITS for kill in kills),
                Sign.SEVERAL_REPLICAS: len({pod.label for pod in pods if pod and pod.name}) > 1,
                Sign.REPEATED: len(kills) > len(pods) or max(restarts(kills).values(), default=0) > 1,
            }
            self._known[key] = tuple(sign for sign, is_there in holds.items() if is_there)
        return self._known[key]

    def signs(self, kill: OomVerdict) -> tuple[Sign, ...]:
        """Return the signs that a container died at its own limit, or none if any sign disagrees."""
        if not kill.pod and not kill.run and kill not in self.lone_specs:
            return ()
        (spec, container), limit = self._spec(kill), self._limit(kill)
        is_spec_unknown = not (container and container.has_spec)
        if not limit and not (is_spec_unknown and self._has_own_limits):
            return ()
        signs = self._of_the_workload((workload_key(kill), kill.container))
        if not (limit or Sign.AT_LIMIT_BEFORE in signs) or self._points_to_node(kill):
            return ()
        holds = {
            Sign.HEAP_ABOVE_LIMIT: limit and (heap_limit(container, spec) or 0) >= limit,
            Sign.VICTIM_FILLED_IT: limit and (kill.facts.victim_anon_rss_bytes or 0) >= NEAR_LIMIT * limit,
            Sign.TOO_SMALL_TO_START: limit and limit <= TINY_LIMIT_BYTES and died_in_runc(kill),
        }
        return *signs, *self._in_samples(kill), *(sign for sign, is_there in holds.items() if is_there)

    def may_be_own_limit(self, kill: OomVerdict) -> bool:
        return kill.causes_that_fit[:1] in ((Cause.CONTAINER_LIMIT,), (Cause.POD_LIMIT,)) and not self._points_to_node(
            kill
        )
