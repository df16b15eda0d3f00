"""Put the sources in an order that their content gives, so that renaming a file cannot tip a tie."""

from collections import defaultdict
from itertools import filterfalse, groupby
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from parsers.records.common import Channel, Message
from parsers.records.deferred import JOINS
from parsers.records.objects import Node, Pod, Setting, Usage
from parsers.records.sources import Records

_COMPARED_ROWS = 8  # At each end of a source.


def _may_go_unread(row: object) -> bool:
    """Return whether a row could have been deferred.

    A long log's join lines are read only for some pods, so their number must not decide anything.
    """
    return isinstance(row, Message) and row.kind in JOINS and row.channel in (Channel.KUBELET, Channel.RUNTIME)


def _ordered[Row: (Message, Pod, Node, Setting, Usage)](rows: list[Row]) -> list[Row]:
    by_source: dict[str, list[Row]] = defaultdict(list)
    for source, run in groupby(rows, attrgetter("origin.source")):
        by_source[source] += run
    if len(by_source) < 2:
        return rows

    def content(own: list[Row]) -> tuple[bool, int, bytes, int]:
        always_read: list[Row] = list(filterfalse(_may_go_unread, own))
        ends = [*always_read[:_COMPARED_ROWS], *always_read[-_COMPARED_ROWS:]]
        nameless = [replace(row, origin=replace(row.origin, source="")) for row in ends]
        return own[0].origin.line is not None, -len(always_read), msgspec.json.encode(nameless), -len(own)

    return [row for own in sorted(by_source.values(), key=content) for row in own]


def in_content_order(records: Records) -> Records:
    """Whole documents come before lines, and fuller sources before thinner ones."""
    return replace(
        records,
        messages=_ordered(records.messages),
        pods=_ordered(records.pods),
        nodes=_ordered(records.nodes),
        settings=_ordered(records.settings),
        usage=_ordered(records.usage),
    )
