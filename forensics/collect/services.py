"""Find the cluster's own Prometheus or Loki among its services, and ask it through the API server's proxy."""

import re
from datetime import datetime
from functools import partial
from typing import NamedTuple
from urllib.parse import urlencode

from forensics.collect.http import AskError
from forensics.collect.kubectl import FIRST_ANSWER_S, Kubectl, name_of, namespace_of
from forensics.collect.running import Refusal, RefusedError
from parsers.kubectl.tree import Tree, branch, branches, number, text
from parsers.logs.structured import decode_json
from parsers.records.samples import Metric

_MOST_TRIED = 6
# A service's name and where its API lies, best first. A store of many clusters comes after this cluster's own.
PROMETHEUSES = (
    (r"(?:.+-)?prometheus(?:-server|-k8s|-service|-svc)?", ""),
    (r"prometheus-operated", ""),
    (r"vmsingle-.+|.*victoria-metrics-single-server", ""),
    (r"(?:.+-)?thanos-quer(?:y|ier)(?:-frontend)?", ""),
    (r"vmselect-.+|.+-vmselect", "/select/0/prometheus"),
)
LOKIS = tuple((f"(?:.+-)?loki{part}", "") for part in ("-gateway", "-query-frontend", "-read", "(?:-stack)?"))
_PORT_NAMES = ("http-web", "web", "http", "http-query", "http-metrics")
_PORTS = (9090, 8428, 8429, 8481, 10902, 3100, 80)
_OF_PODS = (Metric.WORKING_SET, Metric.POD_INFO)


class Service(NamedTuple):
    namespace: str
    name: str
    port: int
    prefix: str

    def __str__(self) -> str:
        return f"service {self.namespace}/{self.name}:{self.port}"

    def path(self, query: str) -> str:
        return f"/api/v1/namespaces/{self.namespace}/services/{self.name}:{self.port}/proxy{self.prefix}{query}"


def _port(service: Tree) -> int | None:
    ports = branches(branch(service, "spec"), "ports")
    usual = [port for port in ports if number(port, "port") in _PORTS or text(port, "name") in _PORT_NAMES]
    usual.sort(key=lambda port: number(port, "port") not in _PORTS)
    return number((usual or ports)[0], "port") if usual or len(ports) == 1 else None


def candidates(services: list[Tree], known: tuple[tuple[str, str], ...]) -> list[Service]:
    return [
        Service(namespace_of(service), name_of(service), port, prefix)
        for pattern, prefix in known
        for service in services
        if re.fullmatch(pattern, name_of(service)) and (port := _port(service))
    ][:_MOST_TRIED]


def _refusal(kubectl: Kubectl, service: Service, since: datetime) -> RefusedError | None:
    """Ask for the names of series, which a server answers from its index alone."""
    query = urlencode({"match[]": _OF_PODS, "start": int(since.timestamp())}, doseq=True)
    try:
        with kubectl.get(service.path(f"/api/v1/label/__name__/values?{query}"), FIRST_ANSWER_S) as answer:
            said = decode_json(answer.read())
    except RefusedError as error:
        return RefusedError(f"{service}: {error}")
    if (
        isinstance(said, dict)
        and isinstance(names := said.get("data"), list)
        and any(metric in names for metric in _OF_PODS)
    ):
        return None
    return RefusedError(f"{service} has no series of cAdvisor or kube-state-metrics")


def first_with_pods(kubectl: Kubectl, services: list[Service], since: datetime) -> Service:
    """Return the best service that watches pods, or raise the best one's refusal."""
    refusals = kubectl.runner.side_by_side([partial(_refusal, kubectl, service, since) for service in services])
    if None not in refusals:
        raise next(filter(None, refusals))
    return services[refusals.index(None)]


def ask(kubectl: Kubectl, service: Service, query: str) -> bytes:
    try:
        with kubectl.get(service.path(query)) as answer:
            return answer.read()
    except RefusedError as error:
        # kubectl hides the body of an error, so any other may mean "too many samples".
        raise AskError(f"refused a query ({error})", is_of_query=error.kind is Refusal.OTHER) from None
