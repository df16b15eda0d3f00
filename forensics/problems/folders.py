"""Share a `du` out among its owners, so that no byte is counted twice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.pods import PodRecord
from parsers.records.common import Origin
from parsers.records.objects import Mount, Usage, Volume
from parsers.values.paths import Folder, What, folder_of_path, is_shared, is_systems, is_within

_MOST_OF_IT = 0.7  # A folder is told by the one inside it that holds this much.


class Share(Struct, frozen=True):
    """Something that fills a disk, in bytes or in inodes."""

    what: What
    amount: int
    origin: Origin | None = None
    path: str | None = None
    pod: PodRecord | None = None
    container: str | None = None
    claim: str | None = None
    mostly: str | None = None  # The folder inside that holds most of it.
    process: str | None = None  # What holds it open, though it is deleted.
    is_likely: bool = False  # It is worked out, and was not measured.


def _successor(evidence: Evidence, pod: PodRecord) -> PodRecord:
    """Return the pod that a StatefulSet made in the place of one whose spec is not shown. It has the same volumes."""
    namesakes = evidence.identity.named(pod.namespace, pod.name) if pod.name and not pod.snapshots else ()
    return next((other for other in namesakes if (other.workload or "").startswith("StatefulSet/")), pod)


class Mounts:
    """The claims and folders that a node's pods can write to."""

    def __init__(self, evidence: Evidence, pods: Sequence[PodRecord]) -> None:
        self._evidence = evidence
        self._pods = [_successor(evidence, pod) for pod in pods]
        self._all = [(pod, mount) for pod in self._pods for mount in evidence.spec_at(pod, None).shown.mounts]
        self._volumes: dict[tuple[str | None, str | None], Volume] = {}
        for volume in sorted(evidence.records.volumes, key=lambda volume: volume.is_local is not None):
            known = self._volumes.get(key := (volume.namespace, volume.claim))
            self._volumes[key] = known if known and known.path else volume

    def volume(self, pod: PodRecord, claim: str | None) -> Volume | None:
        return self._volumes.get((pod.namespace, claim))

    def _may_hold_data(self, pod: PodRecord, mount: Mount) -> bool:
        if mount.path:
            is_agents = is_shared(mount.path) and not mount.path.endswith("/log")
            return not (is_agents or is_systems(mount.path) or folder_of_path(mount.path))
        volume = self.volume(pod, mount.claim)
        return not volume or volume.is_local is not False

    @property
    def uncounted(self) -> list[tuple[PodRecord, Mount]]:
        """Return those that may lie on the node's own disk."""
        return [(pod, mount) for pod, mount in self._all if self._may_hold_data(pod, mount)]

    def claim_at(self, path: str, folder: Folder | None) -> tuple[PodRecord | None, str | None] | None:
        names = folder.names if folder else {}
        wanted: tuple[str | None, str | None] | None
        wanted = (names["namespace"], names["claim"]) if "claim" in names else None
        for key, volume in self._volumes.items() if not wanted else ():
            if volume.path == path or (volume.volume_id and volume.volume_id == names.get("volume_id")):
                wanted = key
        if not wanted:
            return None
        pods = [pod for pod, mount in self._all if (pod.namespace, mount.claim) == wanted]
        # A StatefulSet names each claim after its pod.
        pods = pods or [
            pod for pod in self._pods if pod.namespace == wanted[0] and (wanted[1] or "").endswith(f"-{pod.name}")
        ]
        return _only_owner(pods), wanted[1]

    def has_owner_below(self, path: str) -> bool:
        owned = [*(mount.path for _, mount in self.uncounted), *(volume.path for volume in self._volumes.values())]
        return any(other and other != path and is_within(other, path) for other in owned)

    def mounting(self, path: str) -> list[PodRecord]:
        """Return the pods with the nearest mount around a path."""
        around = [(pod, mount.path) for pod, mount in self.uncounted if mount.path and is_within(path, mount.path)]
        nearest = max((len(folder) for _, folder in around), default=0)
        return [pod for pod, folder in around if len(folder) == nearest]


def _only_owner(pods: Sequence[PodRecord]) -> PodRecord | None:
    return pods[-1] if len({(pod.namespace, pod.workload or pod.name) for pod in pods}) == 1 else None


class FolderTree:
    def __init__(self, evidence: Evidence, rows: Sequence[Usage], mounts: Mounts, *, in_inodes: bool) -> None:
        self._evidence, self._mounts = evidence, mounts
        amounts = ((row, row.used_count if in_inodes else row.used_bytes) for row in rows)
        self._rows = {row.path: (amount, row.origin) for row, amount in amounts if row.path and amount}
        self._inside: dict[str | None, list[str]] = defaultdict(list)
        for path in self._rows:
            parent = path
            while parent != "/" and (parent := parent.rpartition("/")[0] or "/") not in self._rows:
                pass
            self._inside[parent if parent != path and parent in self._rows else None].append(path)

    def shares(self) -> list[Share]:
        return [share for path in self._inside[None] for share in self._shares(path)]

    def _mostly(self, path: str) -> str:
        largest = max(self._inside.get(path, ()), key=lambda inner: self._rows[inner][0], default=None)
        return (
            self._mostly(largest) if largest and self._rows[largest][0] >= _MOST_OF_IT * self._rows[path][0] else path
        )

    def _below(self, path: str) -> Iterator[str]:
        for inner in self._inside.get(path, ()):
            yield inner
            yield from self._below(inner)

    def _pod(self, folder: Folder) -> PodRecord | None:
        names, identity = folder.names, self._evidence.identity
        if uid := names.get("pod_uid"):
            return identity.by_uid.get(uid) or PodRecord(uid, names.get("namespace"), names.get("pod"))
        run = identity.by_id.get(names.get("container_id", ""))
        return run.pod if run else None

    def _shares(self, path: str) -> Iterator[Share]:
        (amount, origin), folder = self._rows[path], folder_of_path(path)
        mostly = inner if (inner := self._mostly(path)) != path else None
        if claim := self._mounts.claim_at(path, folder):
            yield Share("claim", amount, origin, path, claim[0], claim=claim[1], mostly=mostly)
            return
        if folder and folder.names:
            yield Share(folder.what, amount, origin, path, self._pod(folder), mostly=mostly)
            return
        known = (folder_of_path(inner) for inner in self._below(path))
        is_mixed = any(other and other != folder for other in known) or self._mounts.has_owner_below(path)
        if is_mixed or is_shared(path):
            inside = [share for inner in self._inside.get(path, ()) for share in self._shares(inner)]
            yield from inside
            if folder and (rest := amount - sum(share.amount for share in inside)) > 0:
                yield Share(folder.what, rest, origin, path)
            elif not inside:
                yield Share("unexplained", amount, origin, path)
        elif not folder and (pods := self._mounts.mounting(path)):
            yield Share("host_path", amount, origin, path, _only_owner(pods), mostly=mostly)
        else:
            yield Share(folder.what if folder else "host", amount, origin, path, mostly=None if folder else mostly)
