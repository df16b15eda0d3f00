"""The known patterns, as one table of rules. Their thresholds are untested, so a match is likely at best."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from forensics.evidence.index import Evidence
from forensics.problems.root_causes import RootCause
from forensics.problems.statuses import CROWDED_HEAP, TINY_LIMIT_BYTES, died_in_runc
from forensics.verdicts.oom_choice import HELPERS
from forensics.verdicts.oom_kills import OomVerdict
from forensics.verdicts.shortages import Seen
from parsers.patterns import regex
from parsers.records.common import Channel
from parsers.records.objects import Container
from reports.causes import Cause, Resource

_GIB = 1 << 30
_CONTROLLER = regex(r"(?:^|[-/])(?:manager|\w*operator|\w*controller)(?:-manager)?$")
# The last releases that do not read cgroup v2's limits, as image tags spell them.
_BLIND_IMAGE = regex(
    r"(?:jdk|jre|temurin|corretto|java)[:-](?:8u(?:[12]?\d?\d|3[0-6]\d)|11\.0\.(?:\d|1[0-5])|9|1[0234])(?!\d)"
    r"|(?:^|/)node:(?:1?\d|20\.[012])(?!\d)|dotnet(?:/core)?/\w+:[23]\."
)
_SIZED_BY_FILE_LIMIT = ("mysqld", "haproxy", "beam.smp")
_MYSQL_TABLE_BYTES = 16 * _GIB  # 16 bytes for each of 2^30 descriptors.
_FEWEST_WORKERS = 8
_PILED_UP = 5


class Suspect(NamedTuple):
    """A problem, with its usual culprit where its own is unknown."""

    evidence: Evidence
    problem: RootCause
    kills: list[OomVerdict]
    container: Container

    @property
    def limit(self) -> int:
        return self.problem.facts.limit_bytes or 0

    @property
    def is_at_own_limit(self) -> bool:
        return bool(self.kills) and self.problem.culprit.type == "workload" and not self.problem.blame.shortage

    @property
    def names(self) -> set[str]:
        image = re.split("[:@]", (self.container.image or "").rpartition("/")[2])[0]
        workload = (self.problem.culprit.name or "").partition("/")[2]
        return {
            image,
            workload,
            self.problem.culprit.container or "",
            *(kill.facts.victim_name or "" for kill in self.kills),
        }

    def dies_within(self, seconds: int) -> bool:
        lifetime = self.problem.facts.lifetime_seconds
        return lifetime is not None and lifetime <= seconds and self.problem.count > 1


def _tiny_limit(it: Suspect) -> bool:
    return 0 < it.limit <= TINY_LIMIT_BYTES and any(map(died_in_runc, it.kills))


def _blind_runtime(it: Suspect) -> bool:
    heap = it.container.heap
    is_v2 = any(kill.facts.group_kill or it.evidence.cgroup_version(kill.node_id) == 2 for kill in it.kills)
    return is_v2 and not (heap and heap.limit_bytes) and bool(_BLIND_IMAGE.search(it.container.image or ""))


def _huge_file_limit(it: Suspect) -> bool:
    for kill in it.kills:
        victim, runtime = kill.kill.victim, it.evidence.version(kill.node_id, Channel.RUNTIME, kill.at) or ""
        if victim and victim.process in _SIZED_BY_FILE_LIMIT and not runtime.startswith("containerd://2"):
            has_table = victim.process == "mysqld" and 0 <= (victim.total_vm_bytes or 0) - _MYSQL_TABLE_BYTES < _GIB
            if has_table or (it.dies_within(30) and (victim.anon_rss_bytes or 0) >= _GIB):
                return True
    return False


def _tmpfs(it: Suspect) -> bool:
    has_volume = any(volume.in_memory for volume in it.problem.spec.shown.empty_dirs)
    return has_volume and any(
        2 * (kill.facts.memory_breakdown or {}).get("shmem", 0) >= it.limit > 0 for kill in it.kills
    )


def _dirty_cache(it: Suspect) -> bool:
    return any(2 * (kill.facts.dirty_bytes or 0) >= (kill.facts.limit_bytes or 0) > 0 for kill in it.kills)


def _exec_probes(it: Suspect) -> bool:
    for dump in (kill.dump for kill in it.kills if kill.dump and it.container.probe_program):
        workers = sorted(task for task in dump.tasks if task.name not in HELPERS)[1:]  # The first is the main one.
        probes = [task.pages * dump.page_bytes for task in workers if task.name == it.container.probe_program]
        if len(probes) >= _PILED_UP or 4 * sum(probes) >= it.limit > 0:
            return True
    return False


def _worker_per_core(it: Suspect) -> bool:
    for kill in it.kills:
        cores = it.evidence.node_at(kill.node_id, kill.at).cpu_count or 0
        if kill.dump and kill.dump.tasks and cores >= _FEWEST_WORKERS and (it.container.cpu_limit or 0) < cores:
            workers = max(Counter(task.name for task in kill.dump.tasks).values())
            if workers >= _FEWEST_WORKERS and workers >= cores - 2 and (workers + 2) % cores <= 4:
                return True
    return False


def _heap_crowds_limit(it: Suspect) -> bool:
    heap, is_anon = it.container.heap, all(kill.facts.dominant_memory in (None, "anon") for kill in it.kills)
    share = 1 if heap and heap.runtime == "go" else CROWDED_HEAP
    return is_anon and (it.problem.facts.heap_limit_bytes or 0) >= share * it.limit > 0


def _informer_cache(it: Suspect) -> bool:
    is_new = it.problem.memory_history.regression is not None
    return it.dies_within(120) and not is_new and any(map(_CONTROLLER.search, it.names))


def _wal_replay(it: Suspect) -> bool:
    return "prometheus" in it.names and it.dies_within(600)


def _group_kill(it: Suspect) -> bool:
    for kill in it.kills:
        pids = [task.pid for task in kill.dump.tasks if task.name not in HELPERS] if kill.dump else []
        if (
            kill.facts.group_kill
            and kill.cause is Cause.CONTAINER_LIMIT
            and pids
            and kill.facts.victim_pid != min(pids)
        ):
            return True
    return False


def _no_reservation(it: Suspect) -> bool:
    for kill in it.kills:
        node = it.evidence.node_at(kill.node_id, kill.at)
        reserved = node.allocatable_memory_bytes and (node.memory_bytes or 0) - node.allocatable_memory_bytes
        if (
            kill.cause is Cause.NODE_MEMORY
            and not kill.facts.pressure_preceded
            and reserved is not None
            and 0 <= reserved <= 100 << 20
        ):
            return True
    return False


def _evicted_for_memory(it: Suspect) -> list[str | None]:
    return [harm.pod.workload for harm in it.problem.harms if harm.cause is Cause.MEMORY_PRESSURE and harm.pod]


def _active_cache(it: Suspect) -> bool:
    """An evicted pod is gone from the statistics, so its replicas speak for it."""
    workloads, identity = set(_evicted_for_memory(it)) - {None}, it.evidence.identity
    rows = (
        (row for row in it.evidence.records.usage if row.rss_bytes and row.pod_uid in identity.by_uid)
        if workloads
        else ()
    )
    own = [row for row in rows if identity.by_uid[row.pod_uid or ""].workload in workloads]
    has_tmpfs = any(volume.in_memory for volume in it.problem.spec.shown.empty_dirs)
    return (
        bool(own)
        and not has_tmpfs
        and all((row.used_bytes or 0) >= max(_GIB // 4, 2 * (row.rss_bytes or 0)) for row in own)
    )


def _low_requests(it: Suspect) -> bool:
    shortage = it.problem.blame.shortage
    if it.problem.culprit.type != "unknown" or not shortage or not _evicted_for_memory(it):
        return False
    measured = [holding for holding in shortage.holdings if holding.request is not None]
    over = sum(holding.amount > (holding.request or 0) for holding in measured)
    return any(holding.seen is Seen.STATISTICS for holding in measured) and over > 2 and 2 * over > len(measured)


class Signature(NamedTuple):
    name: str  # Also of its page under `explain`.
    fires: Callable[[Suspect], bool]
    place: int | None  # Of its fix among the actions. None where the usual advice is that fix already.
    is_culprits: bool = True  # Or else it is about the node.
    needs_own_limit: bool = True


# The first that fires is taken, so the most particular come first.
SIGNATURES = (
    Signature("tiny-limit", _tiny_limit, None),
    Signature("vpa-shrank-it", lambda it: bool(it.problem.spec.shown.vpa_name), None),
    Signature("huge-file-limit", _huge_file_limit, 0, needs_own_limit=False),
    Signature("tmpfs-outlives-restarts", _tmpfs, 0),
    Signature("dirty-cache", _dirty_cache, 0),
    Signature("runtime-blind-to-limit", _blind_runtime, 0),
    Signature("exec-probes", _exec_probes, 0),
    Signature("worker-per-core", _worker_per_core, 0),
    Signature("heap-crowds-limit", _heap_crowds_limit, None),
    Signature("wal-replay", _wal_replay, 1),
    Signature("informer-cache", _informer_cache, 1),
    Signature("limitrange-default", lambda it: it.container.is_defaulted, 1),
    Signature("group-kill", _group_kill, 1),
    Signature("no-reservation", _no_reservation, 0, is_culprits=False, needs_own_limit=False),
    Signature("active-cache", _active_cache, 1, needs_own_limit=False),
    Signature("low-requests", _low_requests, 1, is_culprits=False, needs_own_limit=False),
)


def signature_of(evidence: Evidence, problem: RootCause) -> Signature | None:
    if problem.blame.resource is not Resource.MEMORY:
        return None
    problem = problem.usual or problem
    kills = [harm for harm in problem.harms if isinstance(harm, OomVerdict)]
    suspect = Suspect(evidence, problem, kills, problem.container or Container(None))
    tried = (signature for signature in SIGNATURES if suspect.is_at_own_limit or not signature.needs_own_limit)
    return next((signature for signature in tried if signature.fires(suspect)), None)
