"""What to fetch: the one plan that `collect` and `why` share."""

from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from forensics.collect.targets import Target

MOST_NODES = 5  # Whose logs `why` reads unless they are named. Each may take a hundred megabytes.
MOST_TARGETS = 20
USUAL_AGE = timedelta(hours=24)
_MARGIN = timedelta(hours=1)


class Span(NamedTuple):
    """The time that a node's logs must cover. Without an end, it reaches the present."""

    start: datetime
    end: datetime | None = None


class Plan(Struct, frozen=True):
    """The scope is the targets, else the namespace, else the cluster."""

    now: datetime
    since: datetime | None = None
    until: datetime | None = None
    targets: tuple[Target, ...] = ()
    namespace: str | None = None
    nodes: tuple[str, ...] = ()  # Ask only these for their logs.
    asks_every_node: bool = False  # Otherwise only those that bear on the scope are asked.
    finds_prometheus: bool = True
    asks_log_store: bool = True
    cluster: str | None = None  # What alerts and stores call it, where that is not its context's name.
    reads_logs: bool = False  # Leave to read the last lines of containers that keep restarting.
    debug_image: str | None = None  # Leave to create a pod, where a kubelet gives no kernel log or a disk filled.
    debug_namespace: str | None = None  # As the user gave it.
    home: str = "default"  # The targets' namespace.

    @property
    def start(self) -> datetime:
        return self.since or (self.until or self.now) - USUAL_AGE

    def span(self, troubles: list[datetime]) -> Span:
        """Return the time around what is known to have happened on a node, or else all that was asked for."""
        if self.asks_every_node:
            return Span(self.start)
        if troubles and not self.since:
            return Span(min(troubles) - _MARGIN, max(troubles) + _MARGIN)
        return Span(self.start - _MARGIN, self.until and self.until + _MARGIN)
