"""Containers that history shows growing toward their memory limit."""

from collections import defaultdict
from typing import NamedTuple

from forensics.evidence.index import Evidence
from forensics.history.loading import history_of
from forensics.history.queries import Forecast

NAME = "memory-growing-to-limit"


class Growing(NamedTuple):
    """One container of a workload. The replica that will get there soonest comes first."""

    namespace: str | None
    workload: str
    replicas: list[Forecast]


def run(evidence: Evidence) -> list[Growing]:
    if not (history := history_of(evidence)):
        return []
    alike: dict[tuple[str | None, str, str | None], list[Forecast]] = defaultdict(list)
    for forecast in history.forecasts():
        pod = history.pod(forecast.run.life.pod)
        alike[pod.namespace, pod.workload or f"Pod/{pod.name}", forecast.run.life.container].append(forecast)
    return [Growing(namespace, workload, found) for (namespace, workload, _), found in alike.items()]
