"""A problem is one root cause, across all its episodes, replicas and nodes. Sizes are bytes, and times are UTC."""

from typing import Any, Literal

from msgspec import Struct

from reports.causes import Resource
from reports.parts import Citation, Missing
from reports.pictures import MemoryPicture, NodePicture

PartyType = Literal["workload", "host", "setting", "controller", "unknown"]
ProblemBasis = Literal["stated", "inferred", "likely", "undetermined"]
Pattern = Literal["growth", "spike", "tight", "startup"]
Effect = Literal["prevents", "contains", "delays", "unknown"]
Unit = Literal["eviction", "oom_kill", "kill", "kill_or_eviction", "image_deletion"]
Direction = Literal["new", "rising", "steady", "falling", "over"]


class Party(Struct, frozen=True):
    """A culprit, a victim or an action's target. A workload's name is KIND/NAME."""

    type: PartyType
    name: str | None = None
    namespace: str | None = None
    container: str | None = None
    node: str | None = None


class Action(Struct, kw_only=True):
    """One change, with what its replay gave. `patch` is a strategic merge patch, and `snippet` the same as YAML."""

    target: Party
    field: str | None = None
    old: int | str | None = None
    new: int | str | None = None
    effect: Effect = "unknown"
    text: str
    patch: dict[str, Any] | None = None
    command: str | None = None
    command_note: str | None = None  # What to know before running the command.
    snippet: str | None = None


class DiskConsumer(Struct, frozen=True):
    """Something that fills a disk. Where inodes ran short, it has `inodes` in place of `bytes`."""

    what: Literal["images", "logs", "empty_dir", "writable_layer", "claim", "host_path", "host", "unexplained"]
    path: str | None
    owner: Party | None
    bytes: int | None
    inodes: int | None = None


class ProblemFacts(Struct, kw_only=True, omit_defaults=True):
    """`held_bytes` is the culprit's part of the node's `capacity_bytes`. For inodes and PIDs they are counts."""

    growth_bytes_per_hour: int | None = None
    level_bytes: int | None = None
    peak_bytes: int | None = None
    lifetime_seconds: int | None = None
    limit_bytes: int | None = None
    request_bytes: int | None = None
    heap_limit_bytes: int | None = None
    held_bytes: int | None = None
    capacity_bytes: int | None = None
    held_count: int | None = None
    capacity_count: int | None = None
    restart_count: int | None = None
    pods: int | None = None
    reason: str | None = None
    pod_uid: str | None = None
    consumers: list[DiskConsumer] | None = None  # The largest first. No byte is listed twice.


class ChangedField(Struct, frozen=True):
    field: str
    old: int | str | None
    new: int | str | None


class Change(Struct, kw_only=True):
    """The rollout with which a problem began."""

    time: str | None
    from_revision: int | None
    to_revision: int | None
    fields: list[ChangedField]


class Trend(Struct, kw_only=True):
    """A problem's part in the trouble of many nodes: `count` of the `total` findings that are the same `unit`."""

    unit: Unit
    count: int
    total: int
    fleet_nodes: int
    direction: Direction | None
    by_day: dict[str, int]  # From a UTC date to its findings. Days without any are left out.


class Problem(Struct, kw_only=True):
    """`count` is of kills and evictions, or of deletions where only images went."""

    id: str
    resource: Resource | None
    basis: ProblemBasis
    pattern: Pattern | None = None
    culprit: Party
    victims: list[Party]
    title: str  # One line that names the culprit and the harm.
    summary: str
    count: int
    count_at_least: int | None = None  # How many are shown to have happened, with an event's repeats.
    count_is_rough: bool = False  # It rests on restart or repeat counts.
    first: str | None
    last: str | None
    cluster: str | None = None
    nodes: list[str]
    pods: list[str] = []  # The names of the culprit's pods.
    findings: list[str]
    facts: ProblemFacts
    change: Change | None = None
    trend: Trend | None = None
    actions: list[Action]
    signature: str | None = None  # A known pattern that it likely fits, and the name of its page under `explain`.
    beside: list[str] = []  # What else the evidence shows there and then.
    cautions: list[str] = []  # What looks like a fix and is none.
    evidence: list[Citation]
    missing: list[Missing]
    memory_picture: MemoryPicture | None = None
    node_picture: NodePicture | None = None
