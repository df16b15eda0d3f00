"""Find the incidents coarsely, and then fetch the stored samples around each, so that no answer depends on the window.

The transport is a parameter, so the same queries go to a URL or through the API server's proxy. Pods are selected by
patterns, never one by one, so the number of queries depends on the incidents' times alone.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

from msgspec.structs import replace

from forensics.collect.http import MOST_BYTES, Ask, AskError
from forensics.collect.metrics.scope import DAY_S, HOUR_S, LONGEST_RANGE_S, Scope
from forensics.collect.metrics.search import STEP_S, Search, matcher, replicas, workload_names
from parsers.patterns import regex
from parsers.records.samples import Metric

# Takes the share of the work that is done.
Progress = Callable[[float], None]

MOST_NODES = 25
_FEW = 10  # Workloads or nodes. More get less of their past.
_AFTER_S = 15 * 60
_SMALLEST_PAGE_S = 10 * 60
_SIDE_BY_SIDE = 4
_SAYS_SOMETHING = regex(rb'"metric"|"warnings"|"isPartial"\s*:\s*true')

_OF_PODS = tuple(metric for metric in Metric if metric.startswith("kube_pod_"))
_OF_INIT_CONTAINERS = tuple(
    metric.replace("_container_", "_init_container_") for metric in _OF_PODS if "_container_" in metric
)
_MEMORY = (Metric.WORKING_SET, Metric.RSS)
_OF_NODES = (Metric.NODE_INFO, Metric.NODE_CAPACITY, Metric.NODE_ALLOCATABLE, Metric.NODE_CONDITION)
_DISK = (Metric.DISK_USED, Metric.DISK_SIZE)
_OF_KUBELETS = (*_MEMORY, Metric.MACHINE_MEMORY, *_DISK, Metric.WRITTEN, Metric.LOGS)
_FILESYSTEMS = (Metric.UNAME, Metric.FILESYSTEM_AVAILABLE, Metric.FILESYSTEM_SIZE)
_OF_EXPORTERS = (Metric.MEMORY_AVAILABLE, Metric.MEMORY_TOTAL, *_FILESYSTEMS)
# Leaves out the rows of CPU, of conditions that are no pressure, and of phases that are no end.
_OF_USE = 'resource=~"memory|"', 'condition=~".+Pressure|"', 'status=~"true|"', 'phase=~"Succeeded|Failed|"'
_ON_DISKS = 'device=~"/dev/.+|"'


class Answer(NamedTuple):
    """A body as the server sent it, which `analyze` reads as a saved file."""

    name: str  # Unique in one fetch, and fit for a file: `states-1.json`.
    body: bytes


class MetricsGap(NamedTuple):
    what: str  # Completes a sentence that starts with the server's name.


class Range(NamedTuple):
    start_s: int
    end_s: int
    step_s: int | None = None  # Without one, samples come as they were stored.


class _Selection(NamedTuple):
    name: str
    metrics: Sequence[str]
    matchers: Sequence[str]
    ranges: Sequence[Range]  # The newest first, since they matter most.


def around(times_s: Iterable[int], before_s: int, end_s: int, most_s: int) -> tuple[list[Range], bool]:
    """Return the spans around these times, the newest first, and whether `most_s` seconds hold them all.

    >>> around([5000, 6000, 20_000], 1000, 20_100, 10_000)[0]
    [Range(start_s=19000, end_s=20100, step_s=None), Range(start_s=4000, end_s=6900, step_s=None)]
    """
    spans: list[Range] = []
    for time_s in sorted(set(times_s), reverse=True):
        span = Range(time_s - before_s, min(time_s + _AFTER_S, end_s))
        joins = bool(spans) and span.end_s >= spans[-1].start_s
        longer = [*spans[:-1], Range(span.start_s, spans[-1].end_s)] if joins else [*spans, span]
        if spans and sum(other.end_s - other.start_s for other in longer) > most_s:
            return spans, False
        spans = longer
    return spans, True


def _stepped(start_s: int, end_s: int, step_s: int) -> list[Range]:
    return [Range(end_s - (end_s - start_s) // step_s * step_s, end_s, step_s)] if end_s - start_s >= step_s else []


def _with_steps_between(spans: Sequence[Range], whole: Range) -> list[Range]:
    """A state keeps its value whenever it is read, so away from the incidents a step loses no figure."""
    starts, ends = [*(span.end_s for span in spans), whole.start_s], [whole.end_s, *(span.start_s for span in spans)]
    between = (_stepped(start_s + 1, end_s, STEP_S) for start_s, end_s in zip(starts, ends, strict=True))
    return sorted([*spans, *chain.from_iterable(between)], reverse=True)


class _Fetcher:
    def __init__(self, ask: Ask, scope: Scope) -> None:
        self._scope = replace(scope, start_s=max(scope.start_s, scope.end_s - LONGEST_RANGE_S))
        self._search = Search(ask, self._scope)
        self.gaps = self._search.gaps
        self._fetched_bytes = 0
        if self._scope.start_s > scope.start_s:
            self.gaps.append(f"was asked for the last {LONGEST_RANGE_S // DAY_S} days of the range only")

    def _overview(self, start_s: int) -> list[Range]:
        """Return ranges that show a trend, or what there was. No finding rests on them."""
        ranges, end_s = [], self._scope.end_s
        for age_s, step_s in ((HOUR_S, 30), (DAY_S, 600), (LONGEST_RANGE_S, 2 * HOUR_S)):
            since_s = max(start_s, self._scope.end_s - age_s)
            ranges += _stepped(since_s, end_s, step_s)
            end_s = since_s
        return ranges

    def _of_audit(self) -> list[_Selection]:
        within = matcher("namespace", self._scope.namespaces), replicas("pod", self._scope.pods)
        ranges = self._overview(self._scope.start_s)
        return [
            _Selection("memory", _MEMORY, ('container!=""', *within), ranges),
            _Selection("limits", (Metric.LIMIT, Metric.POD_INFO), (*_OF_USE, *within), ranges),
            _Selection("disks", _DISK, ('id="/"', _ON_DISKS), ranges[:2]),
            _Selection("hosts", _FILESYSTEMS, (_ON_DISKS,), ranges[:2]),
        ]

    def _of_pods(self, namespaces: Iterable[str], pods: Sequence[str], times_s: list[int]) -> list[_Selection]:
        """A leak can take days, and the revision before it lies further back still."""
        end_s, before_s = self._scope.end_s, 7 * DAY_S if len(workload_names(pods)) <= _FEW else DAY_S
        start_s = max(min(times_s) - before_s, end_s - LONGEST_RANGE_S) if times_s else self._scope.start_s
        whole, within = Range(start_s, end_s), (matcher("namespace", namespaces), replicas("pod", pods))
        states = _with_steps_between(around(times_s or [end_s], 3 * HOUR_S, end_s, 2 * DAY_S)[0], whole)
        owners = within[0], replicas("replicaset", pods)
        return [
            _Selection("states", (*_OF_PODS, *_OF_INIT_CONTAINERS), (*_OF_USE, *within), states),
            _Selection("memory", _MEMORY, ('container!=""', *within), [whole]),
            _Selection("cgroups", (Metric.CGROUP_STARTED, Metric.CGROUP_LIMIT), ('container!=""', *within), states),
            _Selection("owners", [Metric.REPLICA_SET_OWNER], owners, states),
        ]

    def _of_nodes(self, nodes: Sequence[str], times_s: list[int]) -> list[_Selection]:
        """Installations put a node's name in `node` or in `instance`."""
        if not (node := matcher("node", nodes)):
            return []
        end_s, before_s = self._scope.end_s, (12 if len(nodes) <= _FEW / 2 else 3) * HOUR_S
        ranges, is_whole = around(times_s or [end_s], before_s, end_s, 4 * before_s)
        if not is_whole:
            self.gaps.append("was asked for the neighbours at the latest incidents only; --until gives earlier ones")
        instance = matcher("instance", [*nodes, *self._search.exporters(nodes)], "(:[0-9]+)?")
        return [
            _Selection("nodes", (*_OF_NODES, Metric.POD_INFO, Metric.LIMIT, Metric.REQUEST), (*_OF_USE, node), ranges),
            _Selection("neighbours", _OF_KUBELETS, (node, _ON_DISKS), ranges),
            _Selection("hosts", _OF_EXPORTERS, (instance, _ON_DISKS), ranges),
            _Selection("kubelets", _OF_KUBELETS, ('node=""', instance, _ON_DISKS), ranges),
        ]

    def _of_incidents(self) -> list[_Selection]:
        scope, search = self._scope, self._search
        uids = matcher("uid", scope.pod_uids)
        found = search.pods(uids) if uids else []
        sightings = search.sightings() if scope.pods or not uids else []
        weights: Counter[tuple[str, str]] = Counter()
        for sighting in sightings:
            weights[sighting[:2]] = max(weights[sighting[:2]], 2 if sighting.is_eviction else 1)
        placed: Counter[str] = Counter()
        within = matcher("namespace", (key[0] for key in weights)), matcher("pod", (key[1] for key in weights))
        for namespace, pod, node in search.pods(*within) if weights else ():
            placed[node] += weights[namespace, pod]
        worst = sorted((node for node in +placed if node), key=lambda node: (-placed[node], node))
        if len(nodes := list(dict.fromkeys([*scope.nodes, *worst]))) > MOST_NODES:
            self.gaps.append(f"was asked for the neighbours on the worst {MOST_NODES} of {len(nodes):,} nodes only")
        pods = [*scope.pods, *(row[1] for row in (*found, *weights))]
        namespaces = [*scope.namespaces, *(row[0] for row in (*found, *weights))]
        times_s = [time_s for time_s in (*scope.times_s, *(it.time_s for it in sightings)) if time_s <= scope.end_s]
        # With nobody killed, the list of pods still shows what was checked.
        listed = _Selection(
            "pods", [Metric.POD_INFO], [matcher("namespace", namespaces)], self._overview(scope.start_s)
        )
        own = self._of_pods(namespaces, pods, times_s) if pods else [listed]
        return own + self._of_nodes(nodes[:MOST_NODES] if scope.wants_neighbours else [], times_s)

    def wanted(self) -> list[_Selection]:
        self._search.learn()
        wanted = self._of_audit() if self._scope.is_audit else self._of_incidents()
        if self._search.takes_many_names:
            return wanted
        return [selection._replace(metrics=[metric]) for selection in wanted for metric in selection.metrics]

    def _page(self, selector: str, span: Range) -> Iterator[bytes]:
        """Yield the answers for a range, in halves where it is too much for the server."""
        start_s, end_s, step_s = span
        try:
            if step_s:
                yield self._search.query("query_range", query=selector, start=start_s, end=end_s, step=step_s)
            else:
                yield self._search.query("query", query=f"{selector}[{end_s - start_s}s]", time=end_s)
        except AskError as error:
            if not error.is_of_query or end_s - start_s < _SMALLEST_PAGE_S:
                raise
            middle_s = (start_s + end_s) // 2
            yield from self._page(selector, span._replace(start_s=middle_s))
            yield from self._page(selector, span._replace(end_s=middle_s))

    @staticmethod
    def pages(wanted: _Selection) -> list[Range]:
        return [
            span if span.step_s else Range(max(end_s - DAY_S, span.start_s), end_s)
            for span in wanted.ranges
            for end_s in ([span.end_s] if span.step_s else range(span.end_s, span.start_s, -DAY_S))
        ]

    def answers(self, wanted: _Selection, advance: Callable[[], None]) -> list[tuple[str, bytes] | MetricsGap]:
        found: list[tuple[str, bytes] | MetricsGap] = []
        try:
            for span in self.pages(wanted):
                for body in self._page(self._search.selector(wanted.metrics, *wanted.matchers), span):
                    self._fetched_bytes += len(body)
                    found += [(wanted.name, body)] if _SAYS_SOMETHING.search(body) else []
                    if self._fetched_bytes > MOST_BYTES:
                        raise AskError(f"sent over {MOST_BYTES >> 20} MiB, and was asked no more; narrow the range")
                advance()
        except AskError as error:
            what = f"{error}, so its {wanted.name} series are incomplete" if error.is_of_query else str(error)
            found.append(MetricsGap(what))
        return found


def fetch(ask: Ask, scope: Scope, progress: Progress | None = None) -> Iterator[Answer | MetricsGap]:
    """Yield the answers that hold series as they arrive, and then whatever went wrong. It never raises AskError."""
    fetcher, counts = _Fetcher(ask, scope), Counter[str]()
    done, total = 0, 1

    def advance() -> None:
        nonlocal done
        done += 1
        if progress:
            progress(done / total)

    try:
        wanted = fetcher.wanted()
        total = sum(len(fetcher.pages(selection)) for selection in wanted)
        with ThreadPool(_SIDE_BY_SIDE) as pool:
            for answer in chain.from_iterable(pool.imap(partial(fetcher.answers, advance=advance), wanted)):
                if isinstance(answer, MetricsGap):
                    fetcher.gaps.append(answer.what)
                else:
                    counts[answer[0]] += 1
                    yield Answer(f"{answer[0]}-{counts[answer[0]]}.json", answer[1])
        if not counts and not fetcher.gaps:
            fetcher.gaps.append("has no cAdvisor or kube-state-metrics series for these pods in this time range")
    except AskError as error:
        fetcher.gaps.append(str(error))
    yield from map(MetricsGap, dict.fromkeys(fetcher.gaps))
