"""Ask a Prometheus-compatible server for the history that an analysis needs.

The transport is a parameter, so the same queries go to a URL or through the API server's proxy. Pods are selected by
patterns, never one by one, so the number of queries depends on the time range alone.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from multiprocessing.pool import ThreadPool
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from parsers.patterns import regex
from parsers.records.samples import Metric
from parsers.values.workloads import RANDOM

# Takes a path with its query, such as `/api/v1/query?query=up`, and returns the answer's body or raises AskError.
# Several threads call it at once.
Ask = Callable[[str], bytes]
# Takes the share of the work that is done.
Progress = Callable[[float], None]

HOUR_S = 3600
LONGEST_RANGE_S = 15 * 24 * HOUR_S
MOST_NODES = 25
MOST_BYTES = 512 << 20
_PAGE_S = 6 * HOUR_S
_SMALLEST_PAGE_S = 15 * 60
_SIDE_BY_SIDE = 4
_MOST_NAMES = 80  # A longer pattern would not fit in a URL that proxies accept.
# How far back from the end each step is used. Without a step, samples come as they were stored.
_Steps = tuple[tuple[int, int | None], ...]
_FINE: _Steps = ((48 * HOUR_S, None), (LONGEST_RANGE_S, 300))
_OF_NEIGHBOURS: _Steps = ((3 * HOUR_S, None), (27 * HOUR_S, 120), (LONGEST_RANGE_S, 1800))
_COARSE: _Steps = ((HOUR_S, 30), (24 * HOUR_S, 600), (LONGEST_RANGE_S, 2 * HOUR_S))
# Thanos and VictoriaMetrics would otherwise answer from some of their stores, or from downsampled data.
_WHOLE_AND_RAW = {"partial_response": "false", "max_source_resolution": "0s", "deny_partial_response": "1"}
_GENERATED = regex(rf"(?:-{RANDOM}{{6,10}}|-\d{{8,10}})?-{RANDOM}{{5}}$|-\d+$")
_SAYS_SOMETHING = regex(rb'"metric"|"warnings"|"isPartial"\s*:\s*true')
_PLAIN_NAME = regex(r"[\w.-]+", re.ASCII)

_OF_CGROUPS = (Metric.WORKING_SET, Metric.RSS, Metric.CGROUP_STARTED)
_OF_PODS = tuple(metric for metric in Metric if metric.startswith("kube_pod_"))
_OF_INIT_CONTAINERS = tuple(
    metric.replace("_container_", "_init_container_") for metric in _OF_PODS if "_container_" in metric
)
_OF_OWNERS = (Metric.REPLICA_SET_OWNER,)
_OF_NODES = (Metric.NODE_INFO, Metric.NODE_CAPACITY, Metric.NODE_ALLOCATABLE, Metric.NODE_CONDITION)
_OF_KUBELETS = (Metric.WORKING_SET, Metric.RSS, Metric.MACHINE_MEMORY)
_OF_EXPORTERS = (Metric.MEMORY_AVAILABLE, Metric.MEMORY_TOTAL, Metric.UNAME)
# Leaves out the rows of CPU, of conditions that are no pressure, and of phases that are no end.
_OF_USE = 'resource=~"memory|",condition=~".+Pressure|",status=~"true|",phase=~"Succeeded|Failed|"'


class AskError(Exception):
    """A query failed. The text completes a sentence that starts with the server's name, and holds no credential."""

    def __init__(self, reason: str, *, is_of_query: bool = False) -> None:
        super().__init__(reason)
        self.is_of_query = is_of_query  # The server works, and might answer another or a smaller query.


class Scope(msgspec.Struct, frozen=True):
    """What history is wanted. Times are seconds since 1970. With no namespace and no pod, it is the cluster's."""

    start_s: int
    end_s: int
    namespaces: tuple[str, ...] = ()
    pods: tuple[str, ...] = ()  # Pods' or workloads' names. Each stands for all replicas of all revisions.
    pod_uids: tuple[str, ...] = ()  # Of pods whose names are unknown.
    nodes: tuple[str, ...] = ()  # Those that may have run short, the worst first: all their pods are wanted.
    is_audit: bool = False  # Every container's trend is wanted, instead of those that were killed or evicted.


class Answer(NamedTuple):
    """A body as the server sent it, which `analyze` reads as a saved file."""

    name: str  # Unique in one fetch, and fit for a file: `pods-1.json`.
    body: bytes


class MetricsGap(NamedTuple):
    what: str  # Completes a sentence that starts with the server's name.


class _Selection(NamedTuple):
    name: str
    selector: str
    steps: _Steps


class _Row(msgspec.Struct):
    metric: dict[str, str]


class _Result(msgspec.Struct):
    result: list[_Row]


class _Envelope(msgspec.Struct):
    data: _Result


def _matcher(label: str, names: Iterable[str], suffix: str = "") -> str:
    """Match any of the names, or anything where they are too many. Text from evidence never shapes a query."""
    plain = sorted({name for name in names if _PLAIN_NAME.fullmatch(name)})
    return f'{label}=~"({"|".join(plain)}){suffix}"' if 0 < len(plain) <= _MOST_NAMES else ""


def _selector(metrics: Sequence[str], *matchers: str) -> str:
    return "{" + ",".join(filter(None, (f'__name__=~"{"|".join(metrics)}"', *matchers))) + "}"


def _replicas(label: str, names: Iterable[str]) -> str:
    """Match the pods or ReplicaSets of the same workloads as these pods.

    >>> _replicas("pod", ["api-678c8c57cd-r9wqx", "db-0"])
    'pod=~"(api|db)(-[a-z0-9]+){0,2}"'
    """
    return _matcher(label, (_GENERATED.sub("", name) for name in names), "(-[a-z0-9]+){0,2}")


class _Fetcher:
    def __init__(self, ask: Ask, scope: Scope) -> None:
        self._ask, self._scope = ask, scope
        self._start_s = max(scope.start_s, scope.end_s - LONGEST_RANGE_S)
        self._range = f"[{max(scope.end_s - self._start_s, 1)}s]"
        self.gaps: list[str] = []
        self._fetched_bytes = 0
        if self._start_s > scope.start_s:
            self.gaps.append(f"was asked for the last {LONGEST_RANGE_S // (24 * HOUR_S)} days of the range only")

    def _query(self, endpoint: str, **parameters: object) -> bytes:
        body = self._ask(f"/api/v1/{endpoint}?{urlencode(parameters | _WHOLE_AND_RAW)}")
        if not re.match(rb'\s*\{\s*"(?:status|data)"', body):
            raise AskError("does not answer as Prometheus' API does; it may have shown a login page")
        return body

    def _labels(self, query: str) -> list[dict[str, str]]:
        try:
            body = self._query("query", query=query, time=self._scope.end_s)
        except AskError as error:
            if not error.is_of_query:
                raise
            self.gaps.append(f"{error}, so some pods or nodes may have been missed")
            return []
        with suppress(ValueError):
            return [row.metric for row in msgspec.json.decode(body, type=_Envelope).data.result]
        return []

    def _ever(self, metric: str, *matchers: str) -> str:
        return f"max_over_time({metric}{{{','.join(filter(None, matchers))}}}{self._range})"

    def _pods_with(self, reason: str, metrics: Sequence[str]) -> list[dict[str, str]]:
        """Return the namespace, name and node of each pod in the scope that showed a reason."""
        within = _matcher("namespace", self._scope.namespaces), _replicas("pod", self._scope.pods)
        shown = " or ".join(self._ever(metric, f'reason="{reason}"', *within) for metric in metrics)
        pods = f"(max by (namespace, pod) ({shown}) > 0)"
        placed = f"max by (namespace, pod, node) ({self._ever(Metric.POD_INFO, *within)})"
        return self._labels(f"({placed} and on (namespace, pod) {pods}) or on (namespace, pod) {pods}")

    def _of_audit(self) -> list[_Selection]:
        within = _matcher("namespace", self._scope.namespaces), _replicas("pod", self._scope.pods)
        limits = _selector((Metric.LIMIT, Metric.POD_INFO), _OF_USE, *within)
        return [
            _Selection("memory", _selector((Metric.WORKING_SET, Metric.RSS), 'container!=""', *within), _COARSE),
            _Selection("limits", limits, _COARSE),
        ]

    def _of_pods(self, namespaces: Iterable[str], pods: Sequence[str]) -> list[_Selection]:
        namespace, pod = _matcher("namespace", namespaces), _replicas("pod", pods)
        states = _selector((*_OF_PODS, *_OF_INIT_CONTAINERS), _OF_USE, namespace, pod)
        memory = _selector((*_OF_CGROUPS, Metric.CGROUP_LIMIT), 'container!=""', namespace, pod)
        return [
            _Selection("states", states, _FINE),
            _Selection("memory", memory, _FINE),
            _Selection("owners", _selector(_OF_OWNERS, namespace, _replicas("replicaset", pods)), _COARSE),
        ]

    def _of_nodes(self, nodes: Sequence[str]) -> list[_Selection]:
        """Return the series to ask for about these nodes.

        Installations put a node's name in `node` or in `instance`, and node-exporter's series have neither.
        """
        if not (node := _matcher("node", nodes)):
            return []
        hosts = _matcher("nodename", (name.partition(".")[0] for name in nodes), "([.].*)?")
        exporters = self._labels(f"max by (instance) ({self._ever(Metric.UNAME, hosts)})")
        addresses = (row.get("instance", "").rpartition(":")[0] or row.get("instance", "") for row in exporters)
        instance = _matcher("instance", [*nodes, *addresses], "(:[0-9]+)?")
        on_node = (*_OF_KUBELETS, *_OF_NODES, Metric.POD_INFO, Metric.LIMIT, Metric.REQUEST)
        return [
            _Selection("nodes", _selector(on_node, _OF_USE, node), _OF_NEIGHBOURS),
            _Selection("hosts", _selector(_OF_EXPORTERS, instance), _OF_NEIGHBOURS),
            _Selection("kubelets", _selector(_OF_KUBELETS, 'node=""', instance), _OF_NEIGHBOURS),
        ]

    def wanted(self) -> list[_Selection]:
        scope = self._scope
        if scope.is_audit:
            return self._of_audit()
        uids = _matcher("uid", scope.pod_uids)
        found = self._labels(f"max by (namespace, pod) ({self._ever(Metric.POD_INFO, uids)})") if uids else []
        placed: Counter[str] = Counter()
        if scope.pods or not uids:
            evicted = self._pods_with("Evicted", [Metric.POD_REASON])
            endings = [pod for pod in (*_OF_PODS, *_OF_INIT_CONTAINERS) if pod.endswith("terminated_reason")]
            killed = self._pods_with("OOMKilled", endings)
            found += evicted + killed
            placed.update(row["node"] for row in (*evicted, *evicted, *killed) if "node" in row)
        nodes = list(dict.fromkeys([*scope.nodes, *sorted(placed, key=lambda node: (-placed[node], node))]))
        if len(nodes) > MOST_NODES:
            self.gaps.append(f"was asked for the neighbours on the worst {MOST_NODES} of {len(nodes):,} nodes only")
        pods = [*scope.pods, *(row["pod"] for row in found if "pod" in row)]
        namespaces = [*scope.namespaces, *(row["namespace"] for row in found if "namespace" in row)]
        # With nobody killed, the list of pods still shows what was checked.
        listed = _Selection("pods", _selector([Metric.POD_INFO], _matcher("namespace", namespaces)), _COARSE)
        return (self._of_pods(namespaces, pods) if pods else [listed]) + self._of_nodes(nodes[:MOST_NODES])

    def _page(self, wanted: _Selection, start_s: int, end_s: int, step_s: int | None) -> Iterator[bytes]:
        """Yield the answers for a range, in halves where it is too much for the server."""
        try:
            if step_s:
                yield self._query("query_range", query=wanted.selector, start=start_s, end=end_s, step=step_s)
            else:
                yield self._query("query", query=f"{wanted.selector}[{end_s - start_s}s]", time=end_s)
        except AskError as error:
            if not error.is_of_query or end_s - start_s < 2 * _SMALLEST_PAGE_S:
                raise
            middle_s = (start_s + end_s) // 2
            yield from self._page(wanted, middle_s, end_s, step_s)
            yield from self._page(wanted, start_s, middle_s, step_s)

    def ranges(self, wanted: _Selection) -> list[tuple[int, int, int | None]]:
        """Return each query's start, end and step. The newest come first, since they matter most."""
        ranges: list[tuple[int, int, int | None]] = []
        end_s = self._scope.end_s
        for age_s, step_s in wanted.steps:
            start_s = max(self._start_s, self._scope.end_s - age_s)
            if not step_s:
                ranges += ((max(end - _PAGE_S, start_s), end, None) for end in range(end_s, start_s, -_PAGE_S))
            elif start_s < end_s:
                ranges.append((end_s - (end_s - start_s) // step_s * step_s, end_s, step_s))
            end_s = start_s
        return ranges

    def answers(self, wanted: _Selection, advance: Callable[[], None]) -> list[Answer | MetricsGap]:
        found: list[Answer | MetricsGap] = []
        try:
            for start_s, end_s, step_s in self.ranges(wanted):
                for body in self._page(wanted, start_s, end_s, step_s):
                    self._fetched_bytes += len(body)
                    if _SAYS_SOMETHING.search(body):
                        found.append(Answer(f"{wanted.name}-{len(found) + 1}.json", body))
                    if self._fetched_bytes > MOST_BYTES:
                        raise AskError(f"sent over {MOST_BYTES >> 20} MiB, and was asked no more; narrow the range")
                advance()
        except AskError as error:
            found.append(
                MetricsGap(f"{error}, so its {wanted.name} series are incomplete" if error.is_of_query else str(error))
            )
        return found


def fetch(ask: Ask, scope: Scope, progress: Progress | None = None) -> Iterator[Answer | MetricsGap]:
    """Yield the answers that hold series as they arrive, and then whatever went wrong. It never raises AskError."""
    fetcher = _Fetcher(ask, scope)
    done, total, has_series = 0, 1, False

    def advance() -> None:
        nonlocal done
        done += 1
        if progress:
            progress(done / total)

    try:
        wanted = fetcher.wanted()
        total = sum(len(fetcher.ranges(other)) for other in wanted)
        with ThreadPool(_SIDE_BY_SIDE) as pool:
            for gap in chain.from_iterable(pool.imap(partial(fetcher.answers, advance=advance), wanted)):
                if isinstance(gap, MetricsGap):
                    fetcher.gaps.append(gap.what)
                else:
                    has_series = True
                    yield gap
        if not has_series and not fetcher.gaps:
            fetcher.gaps.append("has no cAdvisor or kube-state-metrics series for these pods in this time range")
    except AskError as error:
        fetcher.gaps.append(str(error))
    yield from map(MetricsGap, dict.fromkeys(fetcher.gaps))
