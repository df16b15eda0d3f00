"""Learn how a server labels its series, which of them are this cluster's, and when the incidents were."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from forensics.collect.http import Ask, AskError
from forensics.collect.metrics.scope import Scope
from parsers.patterns import regex
from parsers.records.samples import Metric
from parsers.values.workloads import RANDOM

STEP_S = 300
_MOST_NAMES = 80  # A longer pattern would not fit in a URL that proxies accept.
_MOST_UIDS = 20
# Thanos and VictoriaMetrics would otherwise answer from some of their stores, or from downsampled data.
_WHOLE_AND_RAW = {"partial_response": "false", "max_source_resolution": "0s", "deny_partial_response": "1"}
_GENERATED = regex(rf"(?:-{RANDOM}{{6,10}}|-\d{{8,10}})?-{RANDOM}{{5}}$|-\d+$")
_PLAIN_NAME = regex(r"[\w.-]+", re.ASCII)
_OF_A_CLUSTER = ("cluster", "cluster_name", "location")
_ENDINGS = [
    name.replace("_container_", part)
    for name in (Metric.ENDED_REASON, Metric.LAST_REASON)
    for part in ("_container_", "_init_container_")
]


class CoarseIncident(NamedTuple):
    """A kill or an eviction, at most `STEP_S` before this time."""

    namespace: str
    pod: str
    time_s: int
    is_eviction: bool


class _Row(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []

    def label(self, name: str) -> str:
        return self.metric.get(f"exported_{name}") or self.metric.get(name, "")


class _Result(msgspec.Struct):
    result: list[_Row]


class _Envelope(msgspec.Struct):
    data: _Result


def matcher(label: str, names: Iterable[str], suffix: str = "") -> str:
    """Match any of the names, or anything where they are too many. Text from evidence never shapes a query."""
    plain = sorted({name for name in names if _PLAIN_NAME.fullmatch(name)})
    return f'{label}=~"({"|".join(plain)}){suffix}"' if 0 < len(plain) <= _MOST_NAMES else ""


def workload_names(pods: Iterable[str]) -> set[str]:
    return {_GENERATED.sub("", name) for name in pods}


def replicas(label: str, names: Iterable[str]) -> str:
    """Match the pods or ReplicaSets of the same workloads as these pods.

    >>> replicas("pod", ["api-678c8c57cd-r9wqx", "db-0"])
    'pod=~"(api|db)(-[a-z0-9]+){0,2}"'
    """
    return matcher(label, workload_names(names), "(-[a-z0-9]+){0,2}")


class Search:
    """Each query names one metric, as Google's and Azure's stores demand."""

    def __init__(self, ask: Ask, scope: Scope) -> None:
        self._ask, self._scope = ask, scope
        self.gaps: list[str] = []
        self._range = f"[{max(scope.end_s - scope.start_s, 1)}s]"
        self._cluster: list[str] = []
        self._exported: dict[
            bool, set[str]
        ] = {}  # The labels that the scraper renamed, by whether kube-state-metrics'.
        self.takes_many_names = True

    def query(self, endpoint: str, **parameters: object) -> bytes:
        body = self._ask(f"/api/v1/{endpoint}?{urlencode(parameters | _WHOLE_AND_RAW)}")
        if not re.match(rb'\s*\{\s*"(?:status|data)"', body):
            raise AskError("does not answer as Prometheus' API does; it may have shown a login page")
        return body

    def _rows(self, query: str, *, by_step: bool = False, is_now: bool = False) -> list[_Row]:
        start_s, end_s = self._scope.start_s, self._scope.end_s
        try:
            if by_step:
                start_s = end_s - (end_s - start_s) // STEP_S * STEP_S
                body = self.query("query_range", query=query, start=start_s, end=end_s, step=STEP_S)
            else:
                body = self.query("query", query=query, **({} if is_now else {"time": end_s}))
        except AskError as error:
            if not error.is_of_query:
                raise
            self.gaps.append(f"{error}, so some pods or nodes may have been missed")
            return []
        with suppress(ValueError):
            return msgspec.json.decode(body, type=_Envelope).data.result
        return []

    def selector(self, metrics: Sequence[str], *matchers: str) -> str:
        """Return a selector of this cluster's series. The metrics must all come from one exporter."""
        renamed = self._exported.get(metrics[0].startswith("kube_"), set())
        own = (f"exported_{it}" if re.split(r"\W", it)[0] in renamed else it for it in filter(None, matchers))
        if len(metrics) == 1:
            return f"{metrics[0]}{{{','.join([*own, *self._cluster])}}}"
        return "{" + ",".join([f'__name__=~"{"|".join(metrics)}"', *own, *self._cluster]) + "}"

    def _ever(self, metric: str, *matchers: str) -> str:
        return f"max_over_time({self.selector([metric], *matchers)}{self._range})"

    def _clusters(self, series: str, *, is_now: bool = False) -> set[tuple[tuple[str, str], ...]]:
        rows = self._rows(f"max by ({','.join(_OF_A_CLUSTER)}) ({series})", is_now=is_now)
        return {tuple((name, row.metric[name]) for name in _OF_A_CLUSTER if name in row.metric) for row in rows}

    def _find_cluster(self) -> None:
        """Names repeat across the clusters that share a store, and UIDs do not."""
        scope, uids = self._scope, self._scope.known_uids[:_MOST_UIDS]
        metric, known = Metric.POD_INFO, self._clusters(self._ever(Metric.POD_INFO))
        if not known:
            metric, known = Metric.WORKING_SET, self._clusters(self._ever(Metric.WORKING_SET, 'container=""'))
        if not any(known):
            return
        own = {labels for labels in known if scope.cluster in dict(labels).values()} if not uids else set()
        if by_uid := matcher("uid", uids) if metric is Metric.POD_INFO else matcher("id", (uid[-12:] for uid in uids)):
            by_uid = by_uid.replace('id=~"(', 'id=~".*(').replace(')"', ').*"')
            own = self._clusters(self._ever(metric, by_uid))
            own = own or self._clusters(f"max_over_time({self.selector([metric], by_uid)}[1h])", is_now=True)
            own = own or {labels for labels in known if scope.cluster in dict(labels).values()}
        if len(own) == 1:
            self._cluster = [f"{name}={json.dumps(value)}" for name, value in own.pop()]
        elif scope.is_live and (uids or len(known) > 1):
            names = ", ".join(sorted({labels[0][1] for labels in known if labels})[:5])
            raise AskError(f"holds series of cluster {names}, and no pod of this one; name it with --cluster")

    def learn(self) -> None:
        try:
            self.query("query", query=f"count({self.selector([Metric.NODE_INFO, Metric.MACHINE_MEMORY])})")
        except AskError as error:
            if not error.is_of_query:
                raise
            self.takes_many_names = False
        self._find_cluster()
        for metric in (Metric.POD_INFO, Metric.WORKING_SET):
            rows = self._rows(f"topk(1, {self._ever(metric, 'exported_namespace!=""')})")
            names = (name for row in rows for name in row.metric if name.startswith("exported_"))
            self._exported[metric is Metric.POD_INFO] = {name.removeprefix("exported_") for name in names}

    def _by_pod(self, series: str) -> str:
        return f"max by (namespace, pod, exported_namespace, exported_pod) ({series})"

    def _first_shown(self, metric: str, reason: str, *within: str) -> list[_Row]:
        """Azure's store folds the case of values, and matches without it."""
        selector = self.selector([metric], f'reason="{reason}"', *within)
        now, before = (
            self._by_pod(f"max_over_time({selector}[{STEP_S}s]{when})") for when in ("", f" offset {STEP_S}s")
        )
        return self._rows(f"({now} > 0) unless ({before} > 0)", by_step=True)

    def sightings(self) -> list[CoarseIncident]:
        within = matcher("namespace", self._scope.namespaces), replicas("pod", self._scope.pods)
        evicted = self._first_shown(Metric.POD_REASON, "Evicted", *within)
        killed = [row for metric in _ENDINGS for row in self._first_shown(metric, "OOMKilled", *within)]
        # A further kill changes no reason, only the count of restarts.
        flagged = self._rows(self._by_pod(self._ever(Metric.LAST_REASON, 'reason="OOMKilled"', *within)))
        if pods := {(row.label("namespace"), row.label("pod")) for row in flagged}:
            restarts = self.selector(
                [Metric.RESTARTS], within[0], matcher("pod", (pod for _, pod in pods)) or within[1]
            )
            again = self._rows(f"{self._by_pod(f'increase({restarts}[{2 * STEP_S}s])')} > 0", by_step=True)
            killed += (row for row in again if (row.label("namespace"), row.label("pod")) in pods)
        return [
            CoarseIncident(row.label("namespace"), row.label("pod"), int(time_s), rows is evicted)
            for rows in (evicted, killed)
            for row in rows
            for time_s, _ in row.values
        ]

    def pods(self, *matchers: str) -> list[tuple[str, str, str]]:
        """Return the namespace, name and node of each pod that matches."""
        names = ("namespace", "pod", "node")
        labels = ",".join([*names, *(f"exported_{name}" for name in names)])
        rows = self._rows(f"max by ({labels}) ({self._ever(Metric.POD_INFO, *matchers)})")
        return [(row.label("namespace"), row.label("pod"), row.label("node")) for row in rows]

    def exporters(self, nodes: Sequence[str]) -> list[str]:
        """Return the addresses of these nodes' node-exporters, whose series name no node."""
        hosts = matcher("nodename", (name.partition(".")[0] for name in nodes), "([.].*)?")
        instances = (
            row.label("instance") for row in self._rows(f"max by (instance) ({self._ever(Metric.UNAME, hosts)})")
        )
        return [instance.rpartition(":")[0] or instance for instance in instances]
