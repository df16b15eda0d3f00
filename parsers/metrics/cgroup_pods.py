"""The pods that only cAdvisor's labels show: those that are gone, or of which a kernel's report gives just the IDs."""

from collections import defaultdict
from collections.abc import Iterable

from parsers.frames.common import Channel, Kind, Message
from parsers.frames.kernel import Victim
from parsers.frames.objects import Container, Pod
from parsers.frames.samples import Cgroup, Series
from parsers.frames.tables import Frames
from parsers.patterns import regex
from parsers.values.workloads import RANDOM

_CONTAINER_ID = regex("[0-9a-f]{64}")
# A Deployment's and a CronJob's pods show their owner in their names. These do so only beside a known workload.
_SUFFIXES = {"StatefulSet": regex(r"\d+"), "DaemonSet": regex(f"{RANDOM}{{5}}")}


def _owner(series: Series, workloads: set[tuple[str | None, str | None]]) -> str | None:
    name, _, suffix = (series.pod or "").rpartition("-")
    owners = (f"{kind}/{name}" for kind, pattern in _SUFFIXES.items() if pattern.fullmatch(suffix))
    return next((each for each in owners if (series.namespace, each) in workloads), None)


def _of_containers(frames: Frames) -> Iterable[Series]:
    return (each for each in frames.series if each.cgroup is Cgroup.CONTAINER and each.pod and each.pod_uid)


def pods_in(frames: Frames) -> list[Pod]:
    uids = {uid for each in frames.pods for uid in (each.pod_uid, each.mirror_of)}
    # A description or a table's row has no UID, and a static pod's cgroup has another than its mirror.
    names = {(each.namespace, each.pod, bool(each.pod_uid)) for each in frames.pods if not each.is_template}
    unseen: dict[str | None, list[Series]] = defaultdict(list)
    for each in _of_containers(frames):
        is_static = "-" not in (each.pod_uid or "")
        if each.pod_uid not in uids and not names & {
            (each.namespace, each.pod, False),
            (each.namespace, each.pod, is_static),
        }:
            unseen[each.pod_uid].append(each)
    if not unseen:
        return []
    workloads = {(each.namespace, each.workload) for each in frames.pods} | {
        (each.namespace, each.workload) for each in frames.revisions
    }
    pods: list[Pod] = []
    for uid, its in unseen.items():
        first, images = its[0], {each.container: each.image for each in its}
        pods.append(
            Pod(
                first.origin,
                first.host,
                first.namespace,
                first.pod,
                uid,
                snapshot=f"cgroup {len(pods)}",
                workload=_owner(first, workloads),
                containers=tuple(Container(name, image=image) for name, image in images.items()),
            )
        )
    return pods


def links_in(frames: Frames) -> list[Message]:
    paths = (each.task_cgroup or "" for each in frames.messages if isinstance(each, Victim))
    killed = {found for path in paths for found in _CONTAINER_ID.findall(path)}
    return [
        Message(
            Kind.LINK,
            Channel.STATUS,
            each.origin,
            0,
            host=each.host,
            namespace=each.namespace,
            pod=each.pod,
            pod_uid=each.pod_uid,
            container=each.container,
            container_id=container_id,
        )
        for container_id, each in {each.container_id: each for each in _of_containers(frames)}.items()
        if container_id in killed
    ]
