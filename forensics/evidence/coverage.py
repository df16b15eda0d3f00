"""Which spans each component's log covers, and whether it is whole there."""

from collections import defaultdict

from msgspec import Struct

from forensics.evidence.clocks import Clocks
from forensics.evidence.moments import Moment, ends, is_after
from forensics.evidence.nodes import NodeId, NodeIds
from parsers.records.common import Channel, Kind, Message
from parsers.records.node_logs import Edge

_START_UP = (Kind.VERSION, Kind.KUBELET_STARTED, Kind.NODE_NAMED)
_COMPONENTS = (Channel.KERNEL, Channel.KUBELET, Channel.RUNTIME)


class Log(Struct, frozen=True):
    """One component's lines on one node. `unrelated` are those that nobody would have grepped for."""

    edges: list[Message]
    unrelated: list[Message]
    has_gaps: bool

    def is_whole(self, clocks: Clocks, moment: Moment, *, after: bool) -> bool:
        """Return whether the log is shown to be unfiltered around a moment.

        A grep has stamps on both sides too, so it takes unrelated lines on both sides, or else just before.
        """
        first, last = ends(
            other for line in self.unrelated if (other := clocks.when(line)) and other.clock == moment.clock
        )
        return is_after(moment, first) and (not after or (last is not None and last.at >= moment.at))


def logs_of(messages: list[Message], marks: list[Message], node_ids: NodeIds) -> dict[tuple[NodeId, Channel], Log]:
    """Return each node's log of each component. `marks` are the signs that lines were left out."""
    with_gaps = {message.origin.source for message in marks}
    edges: dict[tuple[str | None, Channel, str], list[Message]] = {}
    unrelated: dict[tuple[str | None, Channel, str], list[Message]] = defaultdict(list)
    for message in messages:
        if message.channel in _COMPONENTS and (message.stamp or message.inner or message.uptime_us is not None):
            key = message.node, message.channel, message.origin.source
            edges.setdefault(key, [message, message])[1] = message
            if message.relevance if isinstance(message, Edge) else message.kind in _START_UP:
                unrelated[key].append(message)
    logs: dict[tuple[NodeId, Channel], Log] = {}
    for (host, channel, source), pair in edges.items():
        log = logs.get(where := (node_ids.named(host, source), channel), Log([], [], True))
        shown = unrelated[host, channel, source]
        if source in with_gaps or not any(isinstance(line, Edge) for line in shown):
            shown = []
        logs[where] = Log(log.edges + pair, log.unrelated + shown, log.has_gaps and source in with_gaps)
    return logs
