"""What is asked of a log store, and what it answers."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from forensics.collect.targets import Target
from parsers.kubectl.tree import Tree

MOST_LINES = 200_000  # Of one log.
MOST_OBJECTS = 5000
# What is asked for where no target narrows the events.
REASONS = (
    "Evicted", "OOMKilling", "SystemOOM", "EvictionThresholdMet", "Preempted", "Preempting", "TaintManagerEviction",
    "FreeDiskSpaceFailed", "ImageGCFailed", "ScaleDown", "EvictedByVPA", "Descheduled", "NodeShutdown",
)  # fmt: skip


class CutShortError(Exception):
    """The store has more than was asked for. What came before is kept."""

    def __init__(self, most: int) -> None:
        super().__init__(f"it has more than {most:,} rows, and gave only the first")


class Window(NamedTuple):
    start: datetime
    end: datetime

    @property
    def written(self) -> tuple[str, str]:
        return f"{self.start.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}", f"{self.end.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


class StoredLine(NamedTuple):
    time_us: int
    program: str
    message: str
    boot: str | None = None


class LogStore(Protocol):
    """Each method yields what came, and may then raise RefusedError, AskError or CutShortError.

    A target is a pod, a workload or a node. Without one, the namespace or the cluster is meant.
    """

    @property
    def name(self) -> str: ...

    def journal(self, node: str, window: Window) -> Iterator[StoredLine]:
        """Yield the kubelet's and the runtime's lines."""

    def kernel(self, node: str, window: Window) -> Iterator[StoredLine]: ...

    def events(self, target: Target | None, namespace: str | None, window: Window) -> Iterator[Tree]: ...

    def audit(self, target: Target, window: Window) -> Iterator[Tree]:
        """Yield the API server's records of a target's pods: their evictions, deletions and statuses."""
