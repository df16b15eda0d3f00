"""Put the sources in an order that their content gives, so that renaming a file cannot tip a tie."""

from collections import defaultdict
from itertools import filterfalse, groupby
from operator import attrgetter
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from parsers.frames.common import Channel, Message
from parsers.frames.objects import Node, Pod, Setting, Usage
from parsers.frames.shelves import JOINS
from parsers.frames.tables import Frames

_Row = TypeVar("_Row", Message, Pod, Node, Setting, Usage)
_COMPARED_ROWS = 8  # At each end of a source.


def _may_go_unread(row: object) -> bool:
    """A long log's join lines are read only for some pods, so their number must not decide anything."""
    return isinstance(row, Message) and row.kind in JOINS and row.channel in (Channel.KUBELET, Channel.RUNTIME)


def _ordered[Row: (Message, Pod, Node, Setting, Usage)](rows: list[_Row]) -> list[_Row]:
    by_source: dict[str, list[_Row]] = defaultdict(list)
    for source, run in groupby(rows, attrgetter("origin.source")):
        by_source[source] += run
    if len(by_source) < 2:
        return rows

    def content(own: list[_Row]) -> tuple[bool, int, bytes, int]:
        always_read: list[_Row] = list(filterfalse(_may_go_unread, own))
        ends = [*always_read[:_COMPARED_ROWS], *always_read[-_COMPARED_ROWS:]]
        nameless = [replace(row, origin=replace(row.origin, source="")) for row in ends]
        return own[0].origin.line is not None, -len(always_read), msgspec.json.encode(nameless), -len(own)

    return [row for own in sorted(by_source.values(), key=content) for row in own]


def in_content_order(frames: Frames) -> Frames:
    """Whole documents come before lines, and fuller sources before thinner ones."""
    return replace(
        frames,
        messages=_ordered(frames.messages),
        pods=_ordered(frames.pods),
        nodes=_ordered(frames.nodes),
        settings=_ordered(frames.settings),
        usage=_ordered(frames.usage),
    )
