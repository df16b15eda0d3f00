"""What a check can find. `narration.audit` words each."""

from enum import Enum, auto
from typing import Literal, NamedTuple

from msgspec import Struct

from forensics.mechanisms.disk import EvictionStart
from parsers.records.common import Origin
from reports.document import Severity


class Needs(Enum):
    """What a check lacked."""

    SETTINGS = auto()
    AGREEMENT = auto()
    DRIVERS = auto()
    FILE_AND_RUNNING = auto()
    NODES_AND_PODS = auto()
    VERSION = auto()
    SPECS = auto()
    HISTORY = auto()


class Flaw(Enum):
    """Why the kubelet refuses one setting."""

    NOT_A_PERCENT = auto()
    NOT_A_THRESHOLD = auto()
    NOT_A_QUANTITY = auto()
    NOT_A_DURATION = auto()
    NOT_A_DRIVER = auto()
    UNKNOWN_SIGNAL = auto()
    UNKNOWN_RESOURCE = auto()
    NO_GRACE_PERIOD = auto()
    UNQUOTED = auto()
    QUOTED = auto()
    GROUP_KILL_ON_V1 = auto()
    REMOVED_FLAG = auto()


class Refused(Struct, frozen=True):
    key: str
    value: str
    flaw: Flaw


class LowNotBelowHigh(Struct, frozen=True):
    low: int
    high: int


class AgesOutOfOrder(Struct, frozen=True):
    minimum: str
    maximum: str


class BareNumber(Struct, frozen=True):
    key: str
    value: str
    amount: int


class DriverMismatch(Struct, frozen=True):
    pass


class ReadsAsUsage(Struct, frozen=True):
    key: str
    percent: float


class MergeSwitch(Enum):
    """What `mergeDefaultEvictionSettings` could do for the dropped defaults."""

    WOULD_HELP = auto()
    FROM_1_33 = auto()
    TOO_OLD = auto()
    IGNORED_BY_FLAG = auto()
    IGNORED_IN_DROP_IN = auto()
    NO_HELP = auto()


class DefaultsDropped(Struct, frozen=True):
    defaults: tuple[tuple[str, str], ...]
    switch: MergeSwitch


class SignalOff(Struct, frozen=True):
    key: str
    value: str


class EvictionFirst(Struct, frozen=True):
    start: EvictionStart
    high: int
    low: int | None


class GcFirst(Struct, frozen=True):
    start: EvictionStart
    high: int


class GcOff(Struct, frozen=True):
    pass


class NotInEffect(Struct, frozen=True):
    key: str
    in_file: str
    running: str
    via: str | None  # None where a GC pass logged it.


class Unreserved(Struct, frozen=True):
    pass


class Overcommitted(Struct, frozen=True):
    limits_bytes: int
    allocatable_bytes: int


class KillsOneProcess(Struct, frozen=True):
    why: Literal["cgroup v1", "old kubelet", "setting"]


class NoRequest(Struct, frozen=True):
    containers: tuple[str | None, ...]


class UnboundedEmptyDir(Struct, frozen=True):
    volume: str | None
    memory_limit_bytes: int | None


class HeapOverLimit(Struct, frozen=True):
    container: str | None
    setting: str
    heap_bytes: int
    limit_bytes: int


Trap = (
    Refused | LowNotBelowHigh | AgesOutOfOrder | BareNumber | DriverMismatch | ReadsAsUsage | DefaultsDropped
    | SignalOff | EvictionFirst | GcFirst | GcOff | NotInEffect | Unreserved | Overcommitted | KillsOneProcess
    | NoRequest | UnboundedEmptyDir | HeapOverLimit
)  # fmt: skip
Found = tuple[Trap, list[Origin]]


class Raised(NamedTuple):
    check: str
    severity: Severity
    trap: Trap
    origins: list[Origin]
