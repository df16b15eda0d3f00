"""What to fetch: the one plan that `collect` and `why` share."""

from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from forensics.collect.targets import Target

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
    debug_image: str | None = None  # Leave to create a pod, where a kubelet gives no kernel log.
    debug_namespace: str = "default"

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
