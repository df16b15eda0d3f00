"""The figures of each kind of finding. An unknown one is None here, and absent in JSON. Sizes are bytes."""

from typing import Literal

from msgspec import Struct

MemoryKind = Literal["anon", "shmem", "file", "kernel", "sock"]
GcOutcome = Literal["reached", "short", "unknown"]


class Facts(Struct, kw_only=True, omit_defaults=True):
    last_time: str | None = None
    last_time_as_written: str | None = None


class Holder(Struct):
    """A process in the kernel's task table."""

    pid: int
    name: str
    bytes: int
    oom_score_adj: int
    score: int | None


class OomFacts(Facts, kw_only=True):
    """The victim is the first process killed. `limit_bytes` and `usage_bytes` are the exhausted cgroup's."""

    victim_pid: int | None = None
    victim_name: str | None = None
    oom_score_adj: int | None = None
    victim_anon_rss_bytes: int | None = None
    victim_shmem_rss_bytes: int | None = None  # Absent where it had none.
    trigger_name: str | None = None
    node_memory_bytes: int | None = None
    limit_bytes: int | None = None
    usage_bytes: int | None = None
    counter: str | None = None
    dominant_memory: MemoryKind | None = None
    memory_breakdown: dict[MemoryKind, int] | None = None
    dirty_bytes: int | None = None  # Page cache of the cgroup that was not yet written to disk.
    qos_class: str | None = None
    container_limit_bytes: int | None = None
    request_bytes: int | None = None
    expected_oom_score_adj: int | None = None
    restart_count: int | None = None
    holders: list[Holder] | None = None
    table_complete: bool | None = None
    weighed_against_bytes: int | None = None
    victim_reproduced: bool | None = None
    largest_holder: str | None = None
    largest_holder_bytes: int | None = None
    group_kill: bool | None = None
    exit_code: int | None = None
    main_process_killed: bool | None = None
    pressure_preceded: bool | None = None
    also_flagged: list[str] | None = None
    outside_kubepods: bool | None = None
    limit_is_containers: bool | None = None


class RankedPod(Struct, kw_only=True):
    """A pod in the kubelet's ranking, as far as it is known."""

    pod: str
    usage_bytes: int | None
    request_bytes: int | None
    priority: int | None
    exempt: bool | None
    evicted: bool
    over_request: bool | None = None
    sampled_bytes: int | None = None  # Its last sample, where the kubelet gave no figure.


class EvictionFacts(Facts, kw_only=True):
    """`usage_bytes` and `request_bytes` are summed over the containers that the kubelet's message names."""

    qos_class: str | None = None
    priority: int | None = None
    exit_code: int | None = None
    signal: str | None = None
    usage_bytes: int | None = None
    request_bytes: int | None = None
    threshold_bytes: int | None = None
    available_bytes: int | None = None
    threshold_count: int | None = None
    available_count: int | None = None
    threshold_type: Literal["hard", "soft"] | None = None
    setting: str | None = None
    rank: int | None = None
    ranking: list[RankedPod] | None = None
    ranking_complete: bool | None = None
    ranked_by: Literal["request", "priority", "usage"] | None = None  # What put it ahead of the next pod.
    limit_bytes: int | None = None
    volume: str | None = None
    condition: str | None = None
    preemptor: str | None = None
    requested_by: str | None = None


class DeletionFacts(Facts, kw_only=True):
    """An image, and the GC pass that deleted it if one did."""

    usage_percent: int | None = None
    high_threshold_percent: int | None = None
    low_threshold_percent: int | None = None
    bytes_to_free: int | None = None
    freed_before_bytes: int | None = None
    size_bytes: int | None = None
    names: list[str] | None = None
    confirmed: bool | None = None
    pull_failed_after: bool | None = None
    sandbox_image: bool | None = None


class GcPass(Struct, kw_only=True):
    time: str | None
    time_as_written: str | None
    usage_percent: int | None
    bytes_to_free: int | None
    freed_bytes: int | None
    outcome: GcOutcome


class GcFacts(Facts, kw_only=True):
    """`usage_percent` and `bytes_to_free` are the first pass's, and `outcome` is the last's."""

    runs: int
    runs_at_least: int | None = None
    usage_percent: int | None = None
    bytes_to_free: int | None = None
    high_threshold_percent: int | None = None
    low_threshold_percent: int | None = None
    outcome: GcOutcome
    highest_usage_percent: int | None = None
    passes: list[GcPass]
    capacity_min_bytes: int | None = None
    capacity_max_bytes: int | None = None
    eviction_used_percent: float | None = None  # How full that filesystem gets before eviction starts.


class PressureFacts(Facts, kw_only=True):
    """`evicted` and `rejected` count pods."""

    evicted: int | None = None
    rejected: int | None = None
    recovered: bool | None = None


class KillFacts(Facts, kw_only=True):
    exit_code: int | None = None
