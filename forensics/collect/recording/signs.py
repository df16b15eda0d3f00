"""What in a watched pod or event shows that something happened."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from forensics.collect.kubectl import name_of, namespace_of
from forensics.collect.objects import workload_of
from forensics.collect.stores.store import REASONS
from parsers.kubectl.tree import Tree, branch, branches, text

_POD_REASONS = ("Evicted", "Preempting", "Terminated", "NodeShutdown", "Shutdown")


class Alarm(NamedTuple):
    key: str  # The same for as long as its object tells of the same occurrence.
    time_s: float | None
    subject: str  # Signs of one subject share their fetches.
    labels: dict[str, str]  # As in an alert, which is how `why` is told of its targets.


def _time_s(*written: str | None) -> float | None:
    return next((datetime.fromisoformat(time).timestamp() for time in written if time), None)


def _of_pod(pod: Tree) -> Iterator[Alarm]:
    status, node = branch(pod, "status"), text(branch(pod, "spec"), "nodeName") or ""
    labels = {"namespace": namespace_of(pod), "pod": name_of(pod)}
    for container in (*branches(status, "containerStatuses"), *branches(status, "initContainerStatuses")):
        for end in (branch(branch(container, slot), "terminated") for slot in ("state", "lastState")):
            if end.get("reason") == "OOMKilled" or (end.get("exitCode") == 137 and end.get("reason") == "Error"):
                subject = f"{node} {namespace_of(pod)}/{workload_of(pod) or ''}"
                yield Alarm(
                    f"{container.get('name')} {end.get('finishedAt')}", _time_s(end.get("finishedAt")), subject, labels
                )
    disruptions = [it for it in branches(status, "conditions") if it.get("type") == "DisruptionTarget"]
    if disruptions or status.get("reason") in _POD_REASONS:
        times = sorted(text(it, "lastTransitionTime") or "" for it in disruptions or branches(status, "conditions"))
        yield Alarm(f"disrupted {status.get('phase')}", _time_s(*times[-1:]), node, labels)


def _of_event(event: Tree) -> Iterator[Alarm]:
    about, series = branch(event, "involvedObject"), branch(event, "series")
    name, is_node = text(about, "name") or "", about.get("kind") == "Node"
    if event.get("reason") in REASONS and (is_node or about.get("kind") == "Pod"):
        time_s = _time_s(text(series, "lastObservedTime"), text(event, "lastTimestamp"), text(event, "eventTime"))
        labels = {"node": name} if is_node else {"namespace": text(about, "namespace") or "", "pod": name}
        subject = name if is_node else text(branch(event, "source"), "host") or ""
        yield Alarm(str(series.get("count") or event.get("count")), time_s, subject, labels)


def signs_in(tree: Tree) -> list[Alarm]:
    return list((_of_event if "involvedObject" in tree else _of_pod)(tree))
