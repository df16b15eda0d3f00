"""One node's log lines in the order they were written, each once, however many files hold them."""

from collections import defaultdict
from itertools import pairwise
from operator import itemgetter

from forensics.evidence.index import Evidence
from forensics.evidence.nodes import NodeId
from parsers.records.common import Channel, Kind, Message
from parsers.records.node_logs import (
    Image,
    Reclaim,
)

Timeline = tuple[NodeId, list[Message]]


def timelines(evidence: Evidence, channel: Channel, *kinds: Kind) -> list[Timeline]:
    """Return each node's lines of one component, in order.

    Lines with their writer's own stamp merge across files. Others keep their file's order.
    """
    merged: dict[NodeId, dict[tuple[object, ...], Message]] = defaultdict(dict)
    by_source: dict[tuple[NodeId, str], list[Message]] = defaultdict(list)
    for message in evidence.of(*kinds):
        if message.channel is channel:
            by_source[evidence.node_ids.where(message), message.origin.source].append(message)
    apart: dict[tuple[NodeId, tuple[str, ...]], list[Message]] = {}
    holder: dict[tuple[object, ...], str] = {}  # The first source to hold a line that has only its envelope's stamp.
    for lines in by_source.values():
        lines.sort(key=lambda line: line.position)
    _drop_cut_openings(by_source)
    for (node_id, source), lines in by_source.items():
        if all(line.inner for line in lines):
            for line in lines:
                key = line.inner and line.inner.text, line.kind, line.pod, _object(line)
                known = merged[node_id].setdefault(key, line)
                if known is not line and _quality(evidence, line) > _quality(evidence, known):
                    merged[node_id][key] = line
            continue
        own = [
            line
            for line in lines
            if not line.stamp or holder.setdefault((node_id, line.stamp, line.origin.text), source) == source
        ]
        moments = [moment for line in own if (moment := evidence.when(line))]
        steps = [later.at - earlier.at for earlier, later in pairwise(moments)]
        is_reversed = sum(step < 0 for step in steps) > sum(step > 0 for step in steps)
        apart.setdefault((node_id, tuple(line.origin.text for line in own)), own[::-1] if is_reversed else own)
    ordered = [(node_id, _by_time(evidence, _without_cut_copies(lines))) for node_id, lines in merged.items()]
    return ordered + _end_to_end(evidence, [(node_id, lines) for (node_id, _), lines in apart.items() if lines])


def _end_to_end(evidence: Evidence, logs: list[Timeline]) -> list[Timeline]:
    """Join a node's files that are dated on one clock, as rotated logs are."""
    on_one_clock: dict[tuple[NodeId, str | int], list[tuple[int, list[Message]]]] = defaultdict(list)
    for at, (node_id, lines) in enumerate(logs):
        start = evidence.when(lines[0])
        on_one_clock[node_id, start.clock if start else at].append((start.at if start else 0, lines))
    return [
        (node_id, [line for _, lines in sorted(files, key=itemgetter(0)) for line in lines])
        for (node_id, _), files in on_one_clock.items()
    ]


def _drop_cut_openings(by_source: dict[tuple[NodeId, str], list[Message]]) -> None:
    """A file that was cut by size opens with the end of a line. Another file may hold that line whole."""
    cut = [
        (node_id, lines)
        for (node_id, _), lines in by_source.items()
        if lines[0].position == 1 and not lines[0].inner and all(line.inner for line in lines[1:])
    ]
    texts = {
        (node_id, line.origin.text) for (node_id, _), lines in by_source.items() if cut for line in lines if line.inner
    }
    for node_id, lines in cut:
        if any(owner == node_id and text.endswith(lines[0].origin.text) for owner, text in texts):
            del lines[0]


def _without_cut_copies(lines: dict[tuple[object, ...], Message]) -> list[Message]:
    """Drop a line that lost its pod or image, where a line of its kind and stamp has one."""
    whole = {key[:2] for key in lines if any(key[2:])}
    return [line for key, line in lines.items() if any(key[2:]) or key[:2] not in whole]


def _object(line: Message) -> str | None:
    """Return what tells apart two lines of one kind and one stamp."""
    if isinstance(line, Image):
        return line.image
    return line.unused if isinstance(line, Reclaim) else None


def _quality(evidence: Evidence, line: Message) -> tuple[bool, bool, int]:
    moment = evidence.when(line)
    return bool(moment and moment.is_utc), line.origin.line is not None, len(line.origin.text)


def _by_time(evidence: Evidence, lines: list[Message]) -> list[Message]:
    moments = [evidence.when(line) for line in lines]
    if len({moment and moment.clock for moment in moments}) == 1:
        return sorted(lines, key=lambda line: (moment.at if (moment := evidence.when(line)) else 0, line.position))
    return sorted(lines, key=lambda line: ((line.inner and line.inner.wall_us) or 0, line.position))
