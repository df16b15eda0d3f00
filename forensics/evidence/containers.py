"""One run of a container."""

from collections.abc import Sequence

from msgspec import Struct

from forensics.evidence.nodes import NodeId
from forensics.evidence.pods import PodRecord
from parsers.records.common import Channel, Kind, Message
from parsers.records.node_logs import Ending

_RESTARTED_WITH_ALL = "RestartingAllContainers"
_MADE_UP_EXITS = ("ContainerStatusUnknown", _RESTARTED_WITH_ALL)  # The kubelet writes 137 for both.


class Run(Struct, eq=False):
    """One run of a container, with every message about it."""

    id: str | None = None
    pod: PodRecord | None = None
    name: str | None = None
    node_id: NodeId | None = None
    is_sandbox: bool = False
    messages: list[Message] = []
    _by_kind: dict[Kind, list[Message]] = {}
    _sorted: int = 0

    def said(self, kind: Kind) -> Sequence[Message]:
        """Return the run's messages of one kind.

        A container that loses thousands of children is asked as often, so its messages are kept by kind.
        """
        if len(self.messages) == 1:  # As for every bystander in a long list of pods.
            return self.messages[:] if self.messages[0].kind is kind else ()
        if self._sorted < len(self.messages):
            for message in self.messages[self._sorted :]:
                self._by_kind.setdefault(message.kind, []).append(message)
            self._sorted = len(self.messages)
        return self._by_kind.get(kind, ())

    def absorb(self, other: Run) -> None:
        self.messages += other.messages
        self.name = self.name or other.name
        other.messages, other._by_kind, other._sorted = [], {}, 0

    @property
    def endings(self) -> list[Ending]:
        """Return how it ended. A placeholder is no ending."""
        ends = self.said(Kind.CONTAINER_ENDED)
        return [ending for ending in ends if isinstance(ending, Ending) and ending.reason not in _MADE_UP_EXITS]

    @property
    def was_restarted_with_all(self) -> bool:
        """Whether a restart rule stopped it along with the rest of its pod."""
        ends = self.said(Kind.CONTAINER_ENDED)
        return any(isinstance(end, Ending) and end.reason == _RESTARTED_WITH_ALL for end in ends)

    @property
    def status(self) -> Ending | None:
        """Return its end as the latest status shows it, which is the one with most restarts."""
        latest = None
        for ending in self.endings:
            if ending.channel is Channel.STATUS and (
                not latest or (ending.restart_count or 0) > (latest.restart_count or 0)
            ):
                latest = ending
        return latest

    @property
    def exit_code(self) -> int | None:
        return next((ending.exit_code for ending in self.endings if ending.exit_code is not None), None)
