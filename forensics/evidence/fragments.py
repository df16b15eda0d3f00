"""Whose a pasted status is, where it names no pod and the table above it does."""

from collections import defaultdict

from parsers.frames.common import Channel, Message
from parsers.frames.node_logs import Ending, PodRow

Snapshot = tuple[str, str | None]  # Its source, and its name there.


def _may_be_of(status: Ending, row: PodRow) -> bool:
    """A pod that has restarted shows an OOM kill as its last state, whatever its row says."""
    pairs = ((row.namespace, status.namespace), (row.host, status.host), (row.restart_count, status.restart_count))
    return (row.status == "OOMKilled" or bool(row.restart_count)) and all(
        None in pair or pair[0] == pair[1] for pair in pairs
    )


def rows_of_fragments(messages: list[Message]) -> dict[Snapshot, PodRow]:
    """Pair a source's only OOMKilled status with an OOMKilled row there, if no other pod's row fits it.

    Left apart, they would be two kills and two problems.
    """
    rows: dict[str, list[PodRow]] = defaultdict(list)
    statuses: dict[str, dict[str | None, Ending]] = defaultdict(dict)
    for each in messages:
        if isinstance(each, PodRow):
            rows[each.origin.source].append(each)
        elif isinstance(each, Ending) and each.reason == "OOMKilled" and each.channel is Channel.STATUS:
            statuses[each.origin.source][each.snapshot] = each
    paired: dict[Snapshot, PodRow] = {}
    for source, (status, *others) in ((source, own.values()) for source, own in statuses.items()):
        if others or not status.snapshot or status.pod or status.pod_uid:
            continue
        fitting = [row for row in rows[source] if _may_be_of(status, row)]
        killed = next((row for row in fitting if row.status == "OOMKilled"), None)
        if killed and all((row.namespace, row.pod) == (killed.namespace, killed.pod) for row in fitting):
            paired[source, status.snapshot] = killed
    return paired
