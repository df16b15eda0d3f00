"""Read the deferred lines that bear on an incident, in whichever file that incident was found.

An incident names a pod or a container. Every line that holds one of its identifiers is read, and so is every line
that holds an identifier found beside one, until none is new. A UID or container ID that another file holds is looked
up too, but not followed: it can tie that file's clock or node to this one's.
"""

import random
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import repeat

from msgspec.structs import replace

from parsers.logs import scan
from parsers.logs.blocks import ChangedError
from parsers.logs.scheduling import threads
from parsers.patterns import regex
from parsers.records.common import Channel, Kind, Message
from parsers.records.deferred import Block, DeferredLog, Finder, Line
from parsers.records.kernel import OomFigures, OomScope, OomTask, Victim
from parsers.records.node_logs import Ending, PodList, PodRow
from parsers.records.sources import FileError, Records
from parsers.values.cgroups import place

# Any other kind is taken for part of an incident, which costs only time where it is not.
_ROUTINE = frozenset({
    Kind.LINK, Kind.ROUTINE, Kind.CONTAINER_RUNNING, Kind.CONTAINER_STOPPING, Kind.CONTAINER_FORCED, Kind.PROBE_FAILED,
    Kind.PROBE_RESTART, Kind.POD_DELETED, Kind.POD_SCHEDULED,
})  # fmt: skip
_LOG_CHANNELS = (Channel.KERNEL, Channel.KUBELET, Channel.RUNTIME, Channel.DAEMON, Channel.CONTROLLER)
_SHORT_ID = 12  # conmon and crictl print no more of a container's ID.
_SAMPLED_PODS = 16  # Of each deferred log, to tie it to the others.
_BATCH_BLOCKS = 8
_BATCH_SHARE = 8  # Batches grow with the blocks that showed nothing new, so that the threads seldom wait.
_LITERALS_PER_BLOCK = 40  # Compiling this many takes as long as searching one block.
_FEWEST_LITERALS = 150  # For fewer, hyperscan chooses an engine that is twice as slow on a log full of identifiers.
_IS_A_SHORT_ID = regex(r"[0-9a-f]{12}")
_MAY_BE_LOGGED = regex(r"[\w.:-]{1,253}", re.ASCII)
_IN_A_WORD = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789-")
_CHANGED = "was rotated or rewritten while it was read, so some lines about its pods were missed; analyse a copy"

Group = tuple[str, ...]  # Identifiers that were seen together.


def _short(container_id: str | None) -> str | None:
    return container_id and container_id[:_SHORT_ID]


def _groups(message: Message) -> Iterator[Group]:
    own = [message.pod, message.pod_uid, _short(message.container_id), _short(message.sandbox_id)]
    yield tuple(filter(None, own))
    paths = [message.task_cgroup] if isinstance(message, Victim) else []
    if isinstance(message, OomScope | OomFigures):
        paths.append(message.cgroup)
    for where in map(place, filter(None, paths)):
        yield tuple(filter(None, (where.pod_uid, _short(where.container_id))))
    if isinstance(message, PodList):
        for name in message.pods or ():
            yield (name.pod, name.pod_uid) if name.pod_uid else (name.pod,)


def _ties(message: Message) -> Iterator[str]:
    return filter(None, (message.pod_uid, _short(message.container_id)))


class _Wanted:
    """The identifiers to look for, which grow as messages are learnt."""

    def __init__(self) -> None:
        self.literals: set[str] = set()
        self._followed: set[str] = set()
        self._beside: dict[str, list[Group]] = defaultdict(list)
        self._sandboxes: set[str | None] = set()
        self._killed: set[str] = set()
        self._task_pids: set[int | None] = set()

    def join(self, group: Group) -> None:
        if not self._followed.isdisjoint(group):
            self._follow(group)
        elif len(group) > 1:
            for identifier in group:
                self._beside[identifier].append(group)

    def _follow(self, identifiers: Iterable[str]) -> None:
        waiting = list(identifiers)
        while waiting:
            if (identifier := waiting.pop()) not in self._followed:
                self._followed.add(identifier)
                self.literals.add(identifier)
                waiting += (neighbour for group in self._beside.pop(identifier, ()) for neighbour in group)

    def learn(self, message: Message) -> bool:
        """Return whether a message is part of an incident, and names a pod or container."""
        self._sandboxes.add(_short(message.sandbox_id))
        if isinstance(message, OomTask) and message.pid not in self._task_pids:
            # A container's exit is all that tells which of a task table's processes was its main one.
            self._task_pids.add(message.pid)
            self.literals.update((f"pid:{message.pid}", f"Pid:{message.pid}"))
        is_incident, groups = self._is_incident(message), list(_groups(message))
        for group in groups:
            if is_incident:
                self._follow(group)
            else:
                self.join(group)
        return is_incident and any(groups)

    def _is_incident(self, message: Message) -> bool:
        if isinstance(message, PodRow):
            return message.status not in ("Running", "Completed")
        if not isinstance(message, Ending):
            return message.kind not in _ROUTINE
        if message.exit_code == 137 and message.channel is Channel.RUNTIME and message.container_id:
            # Every stopped sandbox exits so. Its own lines must first show whether it is one.
            self._killed.add(message.container_id[:_SHORT_ID])
            self.literals.add(message.container_id[:_SHORT_ID])
            return False
        is_a_task = message.pid is not None and message.pid in self._task_pids
        return message.exit_code == 137 or message.reason == "OOMKilled" or is_a_task

    def follow_killed_containers(self) -> None:
        self._follow(self._killed - self._sandboxes)


def _finder(literals: Iterable[str]) -> Finder:
    spelt, chance = sorted(filter(_MAY_BE_LOGGED.fullmatch, literals)), random.Random(0)  # noqa: S311
    spelt += (bytes(chance.choices(range(14, 27), k=10)).decode() for _ in range(len(spelt), _FEWEST_LITERALS))
    matcher, lengths = scan.Matcher(dict(enumerate(spelt))), [len(word) for word in spelt]
    is_a_prefix = [bool(_IS_A_SHORT_ID.fullmatch(word)) for word in spelt]

    def is_a_word(data: bytes, start: int, end: int) -> bool:
        """Return whether a match is a whole name. `db-1` is not in `mongodb-10`."""
        return data[start - 1] not in _IN_A_WORD and (end == len(data) or data[end] not in _IN_A_WORD)

    return lambda data: [
        end for end, index in matcher.hits(data) if is_a_prefix[index] or is_a_word(data, end - lengths[index], end)
    ]


class _Lookup:
    def __init__(self, records: Records) -> None:
        self._records, self._wanted = records, _Wanted()
        self.found: dict[str, list[Message]] = defaultdict(list)
        self.changed: set[str] = set()
        self._read: dict[DeferredLog, set[int]] = defaultdict(set)

    def _lines(self, deferred: DeferredLog, block: Block, find: Finder | None) -> list[Line]:
        try:
            return block.lines(find)
        except ChangedError:
            self.changed.add(deferred.source)
            return []

    def _read_new(self, deferred: DeferredLog, lines: Iterable[Line]) -> list[Message]:
        known = self._read[deferred]
        if not (new := {number: line for number, line in lines if number not in known}):
            return []
        known.update(new)
        self.found[deferred.source] += (messages := deferred.read(new.items()))
        return messages

    def everything(self) -> None:
        for deferred in self._records.deferred_logs:
            lines = (line for block in deferred.blocks for line in dict(self._lines(deferred, block, None)).items())
            self.found[deferred.source] += deferred.read(lines)

    def what_matters(self) -> None:
        records, wanted = self._records, self._wanted
        for pod in records.pods:
            wanted.join(tuple(filter(None, (pod.pod, pod.pod_uid, pod.mirror_of))))
        incident_at: dict[str, int] = {}
        for message in sorted(records.messages, key=lambda message: not isinstance(message, OomTask)):
            if wanted.learn(message):
                incident_at.setdefault(message.origin.source, message.position)
        wanted.literals.update(self._ties())
        # A pod's lines lie near its incident. Starting there, or else at the end, one round is often enough.
        ranked: list[tuple[int, DeferredLog, Block]] = []
        for deferred in records.deferred_logs:
            start = incident_at.get(deferred.source) or max(block.first for block in deferred.blocks)
            nearest = sorted(deferred.blocks, key=lambda block: abs(block.first - start))
            ranked += ((rank, deferred, block) for rank, block in enumerate(nearest))
        blocks = deque((deferred, block) for _, deferred, block in sorted(ranked, key=lambda pair: pair[0]))
        searched = self._sweep(blocks, 0)
        wanted.follow_killed_containers()
        self._sweep(blocks, searched)

    def _ties(self) -> Iterator[str]:
        records = self._records
        put_aside = {deferred.source for deferred in records.deferred_logs}
        for message in records.messages:
            if len(put_aside) > 1 or message.origin.source not in put_aside or message.channel not in _LOG_CHANNELS:
                yield from _ties(message)
        yield from (uid for pod in records.pods for uid in (pod.pod_uid, pod.mirror_of) if uid)
        for deferred in records.deferred_logs if len(put_aside) > 1 else ():
            for message in deferred.read(deferred.samples[:: len(deferred.samples) // _SAMPLED_PODS + 1]):
                yield from _ties(message)

    def _sweep(self, blocks: deque[tuple[DeferredLog, Block]], searched: int) -> int:
        """Go round the blocks until each was searched for all identifiers, and return how many those are."""
        literals, left = self._wanted.literals, 0
        while True:
            if len(literals) > searched:
                find, searched, left = _finder(literals), len(literals), len(blocks)
            if not left:
                return searched
            size = max(_BATCH_BLOCKS, searched // _LITERALS_PER_BLOCK, (len(blocks) - left) // _BATCH_SHARE)
            batch = [blocks.popleft() for _ in range(min(left, size))]
            blocks += batch
            left -= len(batch)
            results = threads().map(self._lines, *zip(*batch, strict=True), repeat(find))
            for (deferred, _), lines in zip(batch, results, strict=True):
                for message in self._read_new(deferred, lines):
                    self._wanted.learn(message)


def _merged(messages: list[Message], found: dict[str, list[Message]]) -> Iterator[Message]:
    """Put each source's new messages where reading it whole would have put them."""
    waiting = {source: sorted(own, key=lambda message: -message.position) for source, own in found.items()}
    last_of = {message.origin.source: message for message in messages}
    for message in messages:
        own = waiting.get(message.origin.source, [])
        while own and own[-1].position < message.position and message.channel in _LOG_CHANNELS:
            yield own.pop()
        yield message
        while own and message is last_of[message.origin.source]:
            yield own.pop()
    for own in waiting.values():
        yield from reversed(own)


def looked_up(records: Records, *, everything: bool = False) -> Records:
    """Return the records with nothing deferred. `everything` is for records that will meet other evidence later."""
    if not records.deferred_logs:
        return records
    lookup = _Lookup(records)
    if everything:
        lookup.everything()
    else:
        lookup.what_matters()
    problems = records.problems + [FileError(source, _CHANGED) for source in sorted(lookup.changed)]
    return replace(records, messages=list(_merged(records.messages, lookup.found)), problems=problems, deferred_logs=[])
