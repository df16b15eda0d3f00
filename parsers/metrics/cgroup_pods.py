"""The pods that only cAdvisor's labels show: those that are gone, or of which a kernel's report gives just the IDs."""

from collections import defaultdict
from collections.abc import Iterable

from parsers.patterns import regex
from parsers.records.common import Channel, Kind, Message
from parsers.records.kernel import Victim
from parsers.records.objects import Container, Pod
from parsers.records.samples import Cgroup, Series
from parsers.records.sources import Records
from parsers.values.workloads import RANDOM

_CONTAINER_ID = regex("[0-9a-f]{64}")
# A Deployment's and a CronJob's pods show their owner in their names. These do so only beside a known workload.
_SUFFIXES = {"StatefulSet": regex(r"\d+"), "DaemonSet": regex(f"{RANDOM}{{5}}")}


def _owner(series: Series, workloads: set[tuple[str | None, str | None]]) -> str | None:
    name, _, suffix = (series.pod or "").rpartition("-")
    owners = (f"{kind}/{name}" for kind, pattern in _SUFFIXES.items() if pattern.fullmatch(suffix))
    return next((owner for owner in owners if (series.namespace, owner) in workloads), None)


def _of_containers(records: Records) -> Iterable[Series]:
    return (series for series in records.series if series.cgroup is Cgroup.CONTAINER and series.pod and series.pod_uid)


def pods_in(records: Records) -> list[Pod]:
    uids = {uid for pod in records.pods for uid in (pod.pod_uid, pod.mirror_of)}
    # A description or a table's row has no UID, and a static pod's cgroup has another than its mirror.
    names = {(pod.namespace, pod.pod, bool(pod.pod_uid)) for pod in records.pods if not pod.is_template}
    unseen: dict[str | None, list[Series]] = defaultdict(list)
    for series in _of_containers(records):
        is_static = "-" not in (series.pod_uid or "")
        if series.pod_uid not in uids and not names & {
            (series.namespace, series.pod, False),
            (series.namespace, series.pod, is_static),
        }:
            unseen[series.pod_uid].append(series)
    if not unseen:
        return []
    workloads = {(pod.namespace, pod.workload) for pod in records.pods} | {
        (revision.namespace, revision.workload) for revision in records.revisions
    }
    pods: list[Pod] = []
    for uid, its in unseen.items():
        first, images = its[0], {labels.container: labels.image for labels in its}
        pods.append(
            Pod(
                first.origin,
                first.node,
                first.namespace,
                first.pod,
                uid,
                snapshot=f"cgroup {len(pods)}",
                workload=_owner(first, workloads),
                containers=tuple(Container(name, image=image) for name, image in images.items()),
            )
        )
    return pods


def links_in(records: Records) -> list[Message]:
    paths = (message.task_cgroup or "" for message in records.messages if isinstance(message, Victim))
    killed = {found for path in paths for found in _CONTAINER_ID.findall(path)}
    return [
        Message(
            Kind.LINK,
            Channel.STATUS,
            series.origin,
            0,
            node=series.node,
            namespace=series.namespace,
            pod=series.pod,
            pod_uid=series.pod_uid,
            container=series.container,
            container_id=container_id,
        )
        for container_id, series in {series.container_id: series for series in _of_containers(records)}.items()
        if container_id in killed
    ]
