"""The records of image GC, node pressure, evictions and containers, from logs, events and statuses."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct, field

from parsers.records.common import Message, PodName
from parsers.records.texts import (
    ActorText,
    ContainerText,
    IdText,
    ImageText,
    PrivateText,
    TermText,
    VersionText,
    VolumeText,
)


class Version(Message):
    version: VersionText | None = None


Program = Literal["k3s", "rke2", "k0s", "talos", "crio", "docker"]  # Those that keep their logs elsewhere.


class Edge(Message):
    """A log's first or last line. An unrelated one, which nobody would have grepped for, shows that it is whole."""

    relevance: Literal["unrelated"] | None = field(default=None, name="reason")
    program: Program | None = field(default=None, name="key")


class Section(Message):
    """The start or end of an application's log among a node's."""

    application: PrivateText | None = field(default=None, name="key")


class StartupSetting(Message):
    key: TermText | None = None
    value: PrivateText | None = None


class Image(Message):
    """A removal, a pull or a listing."""

    image: ImageText | None = None
    image_name: ImageText | None = None
    size_bytes: int | None = None
    new_key: Literal["runtimeHandler"] | None = field(default=None, name="key")  # Logged since 1.29.
    style: Literal["printf"] | None = field(default=None, name="value")  # Gone since 1.21.


class RuntimeConfig(Message):
    sandbox_image: ImageText | None = field(default=None, name="image_name")
    cgroup_driver: TermText | None = field(default=None, name="value")


class Pressure(Message):
    """A line about a resource, a signal or a node condition."""

    resource: TermText | None = None


class Reclaim(Pressure):
    unused: Literal["images", "containers"] | None = field(default=None, name="key")


class Freeing(Pressure):
    """What image GC or a reclaim set out to free, and what came of it."""

    usage_percent: int | None = None
    high_percent: int | None = None
    low_percent: int | None = None
    wanted_bytes: int | None = None
    freed_bytes: int | None = None
    refused_images: IdText | None = field(default=None, name="value")
    trouble: Literal["deletion errors", "in use"] | None = field(default=None, name="reason")
    size_bytes: int | None = None  # Of the filesystem, to three digits.


class Use(Struct, frozen=True, gc=False):
    """One sentence of an eviction message. It is about the whole pod where it names no container."""

    container: ContainerText | None
    usage_bytes: int
    request_bytes: int


class LowOnResource(Pressure):
    """The message of a pod that was evicted under node pressure."""

    threshold: int | None = None  # Bytes, inodes or PIDs, as `resource` says.
    available: int | None = None
    usage_bytes: int | None = None  # Summed over `uses`.
    request_bytes: int | None = None
    uses: tuple[Use, ...] | None = None
    is_cut: bool | None = None  # Inside a container's sentence, so `uses` are only some, and have no sum.


class StorageOverrun(Message):
    limit_bytes: int | None = None
    volume: VolumeText | None = None


class Controller(StrEnum):
    """The callers of the Eviction API that are known by name."""

    KARPENTER = "karpenter"
    AUTOSCALER = "cluster-autoscaler"
    DESCHEDULER = "descheduler"
    VPA = "vpa-updater"
    DRAIN = "kubectl drain"


class Reason(StrEnum):
    """The reasons that a message gives as a sentence. Others are a controller's own word, such as `Drifted`."""

    PAST_BUDGET = "TerminationGracePeriod"  # The node's ran out, so Karpenter deleted the pod outright.
    BUDGET = "DisruptionBudget"
    SPOT = "SpotInterrupted"
    FORCEFUL = "ForcefulTermination"  # Karpenter's word for a node that it did not choose to disrupt.
    DEVICE_TAINT = "DeviceTaint"
    NOT_READY = "NodeNotReady"


class Disruption(Message):
    """A pod's removal by the kubelet, the scheduler or a controller, or the announcement or refusal of one."""

    actor: ActorText | None = None  # Who asked: a preemptor, a controller or an API caller.
    reason: TermText | None = None
    grace_s: int | None = None


class PodList(Message):
    pods: tuple[PodName, ...] | None = None
    is_cut: bool | None = None


class Deletion(PodList):
    grace_s: int | None = None


class Running(Message):
    restart_count: int | None = None


class Ending(Message):
    reason: TermText | None = None
    exit_code: int | None = None
    restart_count: int | None = None
    pid: int | None = None  # The main process.
    # A status that another program quotes has lost its slot, and is dated by that program's line if at all.
    slot: Literal["state", "lastState", "someState", "quoted"] | None = field(default=None, name="value")


class Stop(Message):
    grace_s: int | None = None


class Probe(Message):
    probe: TermText | None = field(default=None, name="reason")


class PodRow(Message):
    status: TermText | None = field(default=None, name="reason")
    restart_count: int | None = None


class LookAlike(Message):
    """Something that people take for a kill or an eviction."""

    reason: TermText | None = None


Topic = Literal["oom_kill", "eviction", "image_deletion", "heap_error", "blocked_drain"]


class Mention(Message):
    """`count` lines that speak of an incident, or of a look-alike, in words that no reader knows."""

    topic: Topic | None = field(default=None, name="key")
