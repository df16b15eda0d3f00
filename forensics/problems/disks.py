"""The account of a full disk: what is known to fill it, whose that is, and what is left unexplained."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, is_after
from forensics.evidence.pods import PodRecord
from forensics.history.loading import disk_history_of
from forensics.history.queries import HOUR_MS, MINUTE_MS, Filling, PodAmount, PodKey, time_ms
from forensics.problems.folders import FolderTree, Mounts, Share
from forensics.verdicts.shortages import Shortage
from parsers.records.objects import Mount, Usage, Volume
from parsers.values.paths import is_shared
from reports.causes import Resource

_OF_PODS = ("logs", "writable_layer", "empty_dir")
_NOTABLE = 1 / 100
_DECISIVE = 1 / 4
_ABOUT_AS_MUCH = (1 / 2, 3)  # What a writer wrote, over what the disk grew. Much that is written is deleted again.
_STANDS_OUT = 2


class Account(Struct, frozen=True):
    shares: list[Share]  # The largest first.
    capacity: int | None
    used: int | None
    disks: list[Usage]  # As `df` showed them, the fullest first.
    suspects: list[tuple[PodRecord, Mount]]  # Those that could have filled it unseen.
    has_du: bool
    filling: Filling | None = None
    grower: Share | None = None  # Who is shown to have grown with the disk.
    samples: PodAmount | None = None  # That show it.
    volume: Volume | None = None  # Of the largest share's claim.


def pod_of_key(evidence: Evidence, key: PodKey) -> PodRecord:
    named = evidence.identity.named(key.namespace, key.name) if key.name else []
    return evidence.identity.by_uid.get(key.uid or "") or (
        named[-1] if named else PodRecord(key.uid, key.namespace, key.name)
    )


class _Books:
    def __init__(self, shortage: Shortage) -> None:
        self.shortage, self.evidence, self.in_inodes = shortage, shortage.evidence, shortage.resource is Resource.INODES
        evidence, node = self.evidence, shortage.node_id
        self.onset: Moment | None = shortage.evicted[-1].at if shortage.evicted else shortage.span[1]
        self.rows = evidence.measured_on(node)
        placed = evidence.pods_on.get(node, []) if node and node.name else evidence.identity.pods
        self.pods = list(dict.fromkeys([*placed, *(verdict.pod for verdict in shortage.evicted)]))
        self.mounts = Mounts(evidence, self.pods)
        self.history = disk_history_of(evidence) if node and node.name and not self.in_inodes else None
        self.node, self.at_ms = (node and node.name) or "", time_ms(self.onset)
        self.filling = self.history.filling(self.node, self.at_ms) if self.history and self.at_ms else None

    def amount(self, row: Usage) -> int:
        return (row.used_count if self.in_inodes else row.used_bytes) or 0

    def disks(self) -> list[Usage]:
        def fullness(row: Usage) -> float:
            return self.amount(row) / ((row.capacity_count if self.in_inodes else row.capacity_bytes) or 1)

        rows = [row for row in self.rows if row.what in ("df", "overlay") or (row.capacity_bytes and row.path)]
        return sorted((row for row in rows if self.amount(row)), key=fullness, reverse=True)

    def logs(self) -> dict[PodRecord, PodAmount]:
        if not self.history or not self.at_ms:
            return {}
        sampled = self.history.logs(self.node, self.at_ms - 2 * MINUTE_MS, self.at_ms)
        return {pod_of_key(self.evidence, amount.pod): amount for amount in sampled}

    def _evicted(self, logs: dict[PodRecord, PodAmount]) -> Iterator[Share]:
        """Yield what evicted pods held. A message sums a container's logs and writable layer."""
        for verdict in self.shortage.evicted if not self.in_inodes else ():
            if not (held := verdict.facts.usage_bytes):
                continue
            replicas = {pod.uid for pod in self.pods if pod.workload and pod.workload == verdict.pod.workload}
            like = [row for row in self.rows if row.pod_uid in replicas and row.what in ("logs", "writable_layer")]
            is_logs = (
                2 * logs[verdict.pod].amount > held
                if verdict.pod in logs
                else bool(like) and max(like, key=self.amount).what == "logs"
            )
            container = max(verdict.uses, key=lambda use: use.usage_bytes).container if verdict.uses else None
            what = "logs" if is_logs else "writable_layer"
            yield Share(what, held, verdict.cited[0], None, verdict.pod, container, is_likely=verdict.pod not in logs)  # type: ignore[arg-type]

    def _statistics(self) -> Iterator[Share]:
        for row in self.shortage.statistics:
            if row.what in _OF_PODS and row.pod_uid and (pod := self.evidence.identity.by_uid.get(row.pod_uid)):
                volumes = self.evidence.spec_at(pod, None).shown.empty_dirs
                is_in_memory = row.what == "empty_dir" and bool(volumes) and all(it.in_memory for it in volumes)
                if not is_in_memory and not is_after(pod.created, self.onset):
                    yield Share(row.what, self.amount(row), row.origin, None, pod)  # type: ignore[arg-type]

    def was_there(self, share: Share) -> bool:
        """Return whether something that was measured afterwards can have filled the disk then."""
        if not (pod := share.pod):
            return share.what != "claim" or not self.shortage.came_again
        if share.what in _OF_PODS:
            return not is_after(pod.created, self.onset)
        own = [
            other
            for other in self.pods
            if other is pod
            or (
                other.namespace == pod.namespace
                and (other.name == pod.name or (pod.workload and other.workload == pod.workload))
            )
        ]
        was_evicted = any(verdict.pod in own for verdict in self.shortage.evicted)
        return not self.shortage.came_again or was_evicted or any(is_after(self.onset, other.created) for other in own)

    def measured(self, logs: dict[PodRecord, PodAmount]) -> list[Share]:
        """Return the shares that something measured. A part that two sources show is taken from the fuller."""
        rows = [row for row in self.rows if row.what == "du"]
        shares = FolderTree(self.evidence, rows, self.mounts, in_inodes=self.in_inodes).shares()
        shares = [share for share in shares if share.what != "unexplained" and self.was_there(share)]
        shown = {(share.what, share.pod) for share in shares}
        others = [*self._evicted(logs), *(share for share in self._statistics() if (share.what, None) not in shown)]
        shares += (share for share in others if (share.what, share.pod) not in shown)
        listed = [row for row in self.rows if row.what == "images"]
        listed = listed or [row for row in self.shortage.statistics if row.what == "imagefs"]
        images = [share for share in shares if share.what == "images"]
        if not images and (total := sum(map(self.amount, listed))):
            shares.append(Share("images", total, listed[0].origin))
        # A runtime keeps the writable layers of running containers among its images.
        ended = {verdict.pod for verdict in self.shortage.evicted}
        layers = sum(share.amount for share in shares if share.what == "writable_layer" and share.pod not in ended)
        if largest := max(
            (share for share in shares if share.what == "images"), key=lambda it: it.amount, default=None
        ):
            shares[shares.index(largest)] = replace(largest, amount=max(0, largest.amount - layers))
        deleted = (row for row in self.rows if row.what == "deleted" and not self.in_inodes)
        return [
            *shares,
            *(Share("host", self.amount(row), row.origin, row.path, process=row.process) for row in deleted),
        ]

    def size_and_use(self) -> tuple[int | None, int | None]:
        whole = [row for row in self.disks() if row.what != "df" or (row.path and is_shared(row.path))]
        row = self.shortage.node_statistics or next(iter(whole), None)
        if self.in_inodes:
            return (row.capacity_count, row.used_count) if row else (None, None)
        capacity = (
            self.shortage.capacity or (row and row.capacity_bytes) or (self.filling and self.filling.capacity_bytes)
        )
        left = [verdict.facts.available_bytes for verdict in self.shortage.evicted]
        reserve = (row.capacity_bytes or 0) - (row.used_bytes or 0) - (row.available_bytes or 0) if row else 0
        then = (capacity - max(0, reserve) - free for free in left if capacity and free is not None)
        used = max([*then, row.used_bytes or 0 if row else 0, self.filling.end.value if self.filling else 0])
        return capacity or None, used or None

    def writer(self, unexplained: int) -> tuple[Share, PodAmount] | None:
        """Return the one pod with an uncounted volume that wrote about what the disk grew by, or is unexplained."""
        if not self.history or not self.at_ms:
            return None
        grown = self.filling.grown_bytes if self.filling else 0
        is_sampled = bool(self.filling and grown >= _NOTABLE * self.filling.capacity_bytes)
        if self.filling and is_sampled:
            span = self.filling.start.time_ms, self.at_ms + MINUTE_MS
        else:  # One scrape, taken afterwards, counts all since each container started.
            span, grown = (0, self.at_ms + HOUR_MS), unexplained
        device = self.filling or self.history.filling(self.node, span[1])
        mounts = {(pod.namespace, pod.name): mount for pod, mount in self.mounts.uncounted}
        written = self.history.writers(self.node, device.device if device else None, *span)
        suspects = [amount for amount in written if (amount.pod.namespace, amount.pod.name) in mounts]
        if not suspects or not _ABOUT_AS_MUCH[0] * grown <= suspects[0].amount <= _ABOUT_AS_MUCH[1] * grown:
            return None
        if (top := suspects[0]).amount < _STANDS_OUT * max((other.amount for other in suspects[1:]), default=0):
            return None
        pod, mount = pod_of_key(self.evidence, top.pod), mounts[top.pod.namespace, top.pod.name]
        what, amount = "claim" if mount.claim else "host_path", min(top.amount, grown, unexplained or grown)
        volume = self.mounts.volume(pod, mount.claim)
        path = mount.path or (volume.path if volume else None)
        return Share(what, amount, top.last.origin, path, pod, top.container, mount.claim, is_likely=True), top  # type: ignore[arg-type]

    def freed_by_eviction(self, unexplained: int) -> Share | None:
        """Return the last victim's emptyDirs, which its message leaves out, where the disk emptied as they went."""
        now, last = self.shortage.node_statistics, self.shortage.evicted[-1] if self.shortage.evicted else None
        if self.in_inodes or not now or not last or last.facts.available_bytes is None:
            return None
        freed = min(
            unexplained, (now.available_bytes or 0) - last.facts.available_bytes - (last.facts.usage_bytes or 0)
        )
        has_volume = any(not volume.in_memory for volume in self.evidence.spec_at(last.pod, last.at).shown.empty_dirs)
        if not has_volume or freed < _DECISIVE * (now.capacity_bytes or 0):
            return None
        return Share("empty_dir", freed, now.origin, None, last.pod, is_likely=True)


def account_of(shortage: Shortage) -> Account:
    books = _Books(shortage)
    logs, (capacity, used) = books.logs(), books.size_and_use()
    shares = [share for share in books.measured(logs) if share.amount <= (capacity or share.amount)]
    unexplained = max(0, (used or 0) - sum(share.amount for share in shares))
    grower = samples = None
    if (filling := books.filling) and logs:
        pod, samples = next(iter(logs.items()))
        if 2 * samples.amount >= filling.grown_bytes >= _NOTABLE * filling.capacity_bytes * 10:
            own = (share for share in shares if share.pod is pod and share.what == "logs")
            grower = next(own, None) or Share("logs", samples.amount, samples.last.origin, None, pod, samples.container)
    if not grower and (wrote := books.writer(unexplained)):
        found, samples = wrote
        measured = (
            share for share in shares if share.pod and share.pod.name == samples.pod.name and share.what == found.what
        )
        grower = next(measured, None) or (found if 2 * unexplained >= found.amount and books.was_there(found) else None)
    worked_out = grower or books.freed_by_eviction(unexplained)
    shares += [worked_out] if worked_out and worked_out not in shares else []
    explained = sum(share.amount for share in shares)
    if shares and used and used > explained:
        shares.append(Share("unexplained", used - explained))
    least = _NOTABLE * (used or explained)
    shares = sorted(
        (share for share in shares if share.amount and share.amount >= least), key=lambda share: -share.amount
    )
    volume = books.mounts.volume(shares[0].pod, shares[0].claim) if shares and shares[0].pod else None
    has_du = any(row.what == "du" and books.amount(row) for row in books.rows)
    return Account(
        shares,
        capacity,
        used,
        books.disks(),
        books.mounts.uncounted,
        has_du,
        books.filling,
        grower,
        samples if grower else None,
        volume,
    )
