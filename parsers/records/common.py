"""What every observation has: where it stands, when it was said, who said it and what it proves."""

from enum import StrEnum, auto

from msgspec import Struct, field

from parsers.records.texts import ContainerText, IdText, NamespaceText, NodeText, OwnText, PodText


class Origin(Struct, frozen=True, gc=False):
    """Where an observation stands. `text` is the span that was understood, never the whole line."""

    source: str
    line: int | None
    pointer: str | None
    text: str


class Stamp(Struct, frozen=True, gc=False):
    """A time as written. No zone or year is assumed here."""

    text: OwnText
    # The wall-clock reading since 1970, as if it were UTC. Without a year, it is placed in `YEARLESS`.
    wall_us: int | None = field(default=None, name="face_us")
    has_year: bool = True
    offset_s: int | None = None
    age_s: int | None = None
    precision_us: int = 1_000_000


YEARLESS = 2000  # A leap year, so that Feb 29 has a place.


class Channel(StrEnum):
    """Who spoke."""

    KERNEL = auto()
    KUBELET = auto()
    RUNTIME = auto()
    DAEMON = auto()
    CONTROLLER = auto()
    EVENT = auto()
    STATUS = auto()
    TABLE = auto()
    KUBECTL = auto()
    AUDIT = auto()


class Kind(StrEnum):
    """What a message proves."""

    # The parts of a kernel OOM report, and the kernel's own landmarks.
    OOM_INVOKED = auto()
    OOM_CPU = auto()
    OOM_CGROUP_FRAME = auto()
    OOM_TASK_IN = auto()
    OOM_COUNTER = auto()
    OOM_CGROUP = auto()
    OOM_MEM_INFO = auto()
    OOM_FIGURES = auto()
    OOM_TABLE = auto()
    OOM_TASK = auto()
    OOM_SUMMARY = auto()
    OOM_CHOSE = auto()
    OOM_KILLED = auto()
    OOM_EXITING = auto()
    OOM_GROUP = auto()
    OOM_REAPED = auto()
    OOM_NO_VICTIM = auto()
    BOOTED = auto()
    CLOCK_READ = auto()
    # Marks in a log.
    SECTION = auto()
    SEPARATOR = auto()
    ELISION = auto()
    # OOM kills seen from outside the kernel.
    SYSTEM_OOM = auto()
    KILL_REPORTED = auto()
    OOM_NOTIFIED = auto()
    START_OOM_KILLED = auto()
    USERSPACE_KILL = auto()
    # Images.
    GC_TRIGGERED = auto()
    GC_FELL_SHORT = auto()
    GC_SUCCEEDED = auto()
    IMAGE_RECLAIM_STARTED = auto()
    IMAGE_REMOVAL_STARTED = auto()
    IMAGE_REMOVAL_REQUESTED = auto()
    IMAGE_REMOVAL_DONE = auto()
    IMAGE_REMOVAL_FAILED = auto()
    IMAGE_REFERENCE_DELETED = auto()
    IMAGE_NAMED = auto()
    RUNTIME_CONFIGURED = auto()
    PULL_FAILED = auto()
    # Node pressure.
    RECLAIM_STARTED = auto()
    RECLAIM_FAILED = auto()
    RECLAIM_SUFFICED = auto()
    MUST_EVICT = auto()
    PODS_RANKED = auto()
    POD_EXEMPT = auto()
    NOBODY_EVICTED = auto()
    THRESHOLD_IN_GRACE = auto()
    PRESSURE_ON = auto()
    PRESSURE_OFF = auto()
    # Evictions.
    POD_EVICTED = auto()
    PODS_AWAITED = auto()
    PODS_CLEANED = auto()
    LOW_ON_RESOURCE = auto()
    OVER_EMPTYDIR_LIMIT = auto()
    OVER_POD_STORAGE = auto()
    OVER_CONTAINER_STORAGE = auto()
    REJECTED = auto()
    PREEMPTED = auto()
    KUBELET_PREEMPTED = auto()
    TAINT_EVICTED = auto()
    API_EVICTED = auto()
    SHUT_DOWN = auto()
    DISRUPTED = auto()
    DISRUPTION_ANNOUNCED = auto()
    EVICTION_REFUSED = auto()
    RESIZE_REFUSED = auto()
    # Containers and pods.
    CONTAINER_ENDED = auto()
    CONTAINER_RUNNING = auto()
    CONTAINER_STOPPING = auto()
    CONTAINER_FORCED = auto()
    PROBE_FAILED = auto()
    PROBE_RESTART = auto()
    POD_DELETED = auto()
    POD_SCHEDULED = auto()
    POD_ROW = auto()
    LOOK_ALIKE = auto()
    MENTION = auto()
    LINK = auto()
    # Nodes.
    KUBELET_STARTED = auto()
    NODE_NAMED = auto()
    NODE_NOT_READY = auto()
    NODE_READY = auto()
    VERSION = auto()
    SETTING = auto()
    ROUTINE = auto()


class PodName(Struct, frozen=True, gc=False):
    namespace: NamespaceText | None
    pod: PodText
    pod_uid: IdText | None = None


class Message(Struct, gc=False, omit_defaults=True):
    """One statement from a log line, an event, a status field or a table row: when, where and about whom.

    A kind that says more has a record of its own. `field(name=...)` gives the column that stores a field.
    """

    kind: Kind
    channel: Channel
    origin: Origin
    position: int  # Order within the source.
    stamp: Stamp | None = None  # The envelope's, an event's last, or a container's end.
    inner: Stamp | None = None  # The writer's own, inside the envelope.
    first: Stamp | None = None  # An event's first, or a container's start.
    uptime_us: int | None = None
    delta_us: int | None = None
    count: int | None = None
    node: NodeText | None = field(default=None, name="host")
    logged_by: NodeText | None = None  # The envelope's host, where the message names its node otherwise.
    boot: IdText | None = None
    namespace: NamespaceText | None = None
    pod: PodText | None = None
    pod_uid: IdText | None = None
    container: ContainerText | None = None
    container_id: IdText | None = None
    sandbox_id: IdText | None = None
    snapshot: OwnText | None = field(default=None, name="look")  # The `Pod` whose status or description holds it.
