"""Image GC passes and image removals, from the kubelet, its events and the runtime."""

import re
from collections import defaultdict, deque
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, are_apart, are_within, seconds_between
from forensics.evidence.nearby import Nearby
from forensics.evidence.nodes import NodeId, may_be_same
from forensics.mechanisms.image_gc import PERIOD_S
from forensics.occurrences.evictions import pressure_cause, resource_of
from forensics.occurrences.log_order import timelines
from parsers.patterns import regex
from parsers.records.common import Channel, Kind, Message
from parsers.records.node_logs import (
    Freeing,
    Image,
)
from reports.causes import Cause
from reports.facts import GcOutcome

_RECLAIM_ENDS = (Kind.RECLAIM_SUFFICED, Kind.MUST_EVICT, Kind.PODS_RANKED, Kind.NOBODY_EVICTED)
_KUBELET = (
    Kind.GC_TRIGGERED, Kind.GC_FELL_SHORT, Kind.GC_SUCCEEDED, Kind.RECLAIM_STARTED, Kind.IMAGE_RECLAIM_STARTED,
    Kind.IMAGE_REMOVAL_STARTED, Kind.IMAGE_REMOVAL_FAILED, Kind.KUBELET_STARTED,
    Kind.RECLAIM_FAILED, *_RECLAIM_ENDS,
)  # fmt: skip
_RUNTIME = (
    Kind.IMAGE_REMOVAL_REQUESTED,
    Kind.IMAGE_REMOVAL_DONE,
    Kind.IMAGE_REMOVAL_FAILED,
    Kind.IMAGE_REFERENCE_DELETED,
)
_REMOVAL_S = 150  # The runtime's request times out after two minutes.
_SAME_PASS_S = PERIOD_S - 10
_SKIPPED_PASS_S = 1.8 * PERIOD_S
_STILL_BUSY_S = 2  # A loop that is deleting images logs more often than this.
_ONE_ANNOUNCEMENT_S = 5
_IMAGE_ID = regex(r"(?:sha256:)?([0-9a-f]{64})|sha256:([0-9a-f]{12,63})")


class Figures(NamedTuple):
    """What a sweep's lines say together."""

    usage_percent: int | None
    high_percent: int | None
    low_percent: int | None
    wanted_bytes: int | None
    freed_bytes: int | None


class Sweep(Struct, eq=False, dict=True):
    """One pass of image GC, or one reclaim by the eviction manager."""

    node_id: NodeId
    lines: list[Message]
    is_gc: bool
    removals: list[Removal] = []

    @property
    def figures(self) -> Figures:
        lines = [line for line in self.lines if isinstance(line, Freeing)]
        return Figures(
            *(
                next((value for line in lines if (value := getattr(line, name)) is not None), None)
                for name in Figures._fields
            )
        )

    def note_failures(self, result: Freeing) -> None:
        """A sweep's closing error names the images that stayed. If it freed nothing, they all did."""
        for removal in self.removals:
            if result.freed_bytes == 0 or (image_id(removal.lines[0].image) or "?") in (result.refused_images or ""):
                removal.was_refused = True

    @cached_property
    def freed_before(self) -> dict[Removal, int | None]:
        """Return the bytes that it had freed before each removal. Ask for this once every line is in."""
        found: dict[Removal, int | None] = {}
        freed: int | None = 0
        for removal in self.removals:
            found[removal], size = freed, removal.lines[0].size_bytes
            if not removal.has_failed:
                freed = None if freed is None or size is None else freed + size
        return found

    @property
    def shortfall(self) -> Message | None:
        return next((line for line in self.lines if line.kind is Kind.GC_FELL_SHORT), None)

    @property
    def latest(self) -> Message:
        return self.removals[-1].lines[0] if self.removals else self.lines[-1]

    @property
    def outcome(self) -> GcOutcome:
        sizes = [removal.lines[0].size_bytes for removal in self.removals if not removal.has_failed]
        wanted, known = self.figures.wanted_bytes, [size for size in sizes if size is not None]
        if self.shortfall:  # Old kubelets report a refused deletion in the same words, even if they freed enough.
            return "reached" if wanted and (self.figures.freed_bytes or 0) >= wanted else "short"
        return (
            "reached" if wanted and known and known == sizes and sum(known[:-1]) < wanted <= sum(known) else "unknown"
        )


class Removal(Struct, eq=False):
    node_id: NodeId
    lines: list[Image]
    sweeps: list[Sweep] = []  # Those that may have asked for it.
    was_refused: bool = False

    def has(self, kind: Kind) -> bool:
        return any(line.kind is kind for line in self.lines)

    @property
    def has_failed(self) -> bool:
        return (self.was_refused or self.has(Kind.IMAGE_REMOVAL_FAILED)) and not self.has(Kind.IMAGE_REMOVAL_DONE)

    @property
    def is_only_names(self) -> bool:
        """Whether all that shows it is the runtime's announcement of tags, with no ID to tie it to a request."""
        return all(line.kind is Kind.IMAGE_REFERENCE_DELETED and not image_id(line.image) for line in self.lines)

    @property
    def references(self) -> list[str]:
        return list(dict.fromkeys(line.image for line in self.lines if line.image))


@lru_cache(maxsize=4096)
def image_id(reference: str | None) -> str | None:
    """Return the start of an image's ID, or None for a name."""
    found = _IMAGE_ID.fullmatch(reference or "")
    return (found[1] or found[2])[:12] if found else None


@lru_cache(maxsize=4096)
def _repository(reference: str) -> str:
    return re.sub(r"(?::[\w.-]+)?(?:@sha256:\w+)?$", "", reference)


class Images:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.passes: list[Sweep] = []
        self.removals: list[Removal] = []
        self._by_image: dict[str | None, Nearby[Removal]] = defaultdict(Nearby)
        self._latest: dict[tuple[NodeId, str | None], Removal] = {}
        self._by_kubelet: Nearby[Removal] = Nearby()
        self._latest_logged: dict[tuple[NodeId, str | None], Removal] = {}  # By the runtime.
        self._waiting: dict[tuple[NodeId, str | None, Kind, str | None], deque[Removal]] = {}
        self.names: dict[str | None, dict[str, Image]] = defaultdict(dict)
        self._id_of: dict[tuple[NodeId | None, str], str | None] = {}
        for line in evidence.messages_as(Image, Kind.IMAGE_NAMED):
            if line.image_name and (known := image_id(line.image)):
                self.names[known].setdefault(line.image_name, line)
                self._id_of[evidence.node_ids.of(line), line.image_name] = known
        for node_id, lines in timelines(evidence, Channel.KUBELET, *_KUBELET):
            self._read_kubelet(node_id, lines)
        for node_id, lines in timelines(evidence, Channel.RUNTIME, *_RUNTIME):
            self._read_runtime(node_id, [line for line in lines if isinstance(line, Image)])
        self._add_events()

    def _is_open(self, sweep: Sweep | None, line: Message, seconds: float = _REMOVAL_S) -> bool:
        return sweep is not None and not are_apart(self.evidence.when(sweep.latest), self.evidence.when(line), seconds)

    def _read_kubelet(self, node_id: NodeId, lines: list[Message]) -> None:
        gc: Sweep | None = None
        reclaim: Sweep | None = None
        newest: Sweep | None = None
        for line in lines:
            kind = line.kind
            if kind is Kind.GC_TRIGGERED:
                self.passes.append(gc := Sweep(node_id, [line], is_gc=True))
                newest = gc
            elif isinstance(line, Freeing) and kind is Kind.GC_FELL_SHORT:
                same = self.passes[-1] if self.passes and self.passes[-1].node_id == node_id else None
                if (
                    same
                    and self._is_same_pass(same, line)
                    and (same is gc or line.wanted_bytes)
                    and self._is_open(same, line, _SAME_PASS_S)
                ):
                    same.lines.append(line)
                    same.note_failures(line)
                else:
                    self.passes.append(Sweep(node_id, [line], is_gc=True))
                gc = None
            elif kind is Kind.IMAGE_RECLAIM_STARTED or (
                kind is Kind.RECLAIM_STARTED
                and pressure_cause(resource_of(line)) in (Cause.DISK_PRESSURE, Cause.INODE_PRESSURE)
            ):
                if (
                    kind is Kind.RECLAIM_STARTED
                    or reclaim is None
                    or reclaim.removals
                    or not self._is_open(reclaim, line)
                ):
                    reclaim = Sweep(node_id, [], is_gc=False)
                reclaim.lines.append(line)
                newest = reclaim
            elif isinstance(line, Image) and kind is Kind.IMAGE_REMOVAL_STARTED:
                self._add_removal(
                    node_id, line, [sweep for sweep in (gc, reclaim) if sweep and self._is_open(sweep, line)], newest
                )
            elif isinstance(line, Freeing) and kind is Kind.RECLAIM_FAILED and reclaim:
                reclaim.note_failures(line)
            elif isinstance(line, Image) and kind is Kind.IMAGE_REMOVAL_FAILED:
                if removal := self._latest.get((node_id, image_id(line.image))):
                    removal.lines.append(line)
            else:
                gc = None if kind in (Kind.GC_SUCCEEDED, Kind.KUBELET_STARTED) else gc
                reclaim = reclaim if kind is Kind.GC_SUCCEEDED else None

    @staticmethod
    def _is_same_pass(known: Sweep, line: Freeing) -> bool:
        return None in (wanted := known.figures.wanted_bytes, line.wanted_bytes) or wanted == line.wanted_bytes

    def _add_removal(self, node_id: NodeId, line: Image, sweeps: list[Sweep], newest: Sweep | None) -> None:
        if len(sweeps) == 2 and newest:
            # The two loops run side by side. The older one is out of the question once it has gone quiet or is done.
            older = sweeps[1] if newest is sweeps[0] else sweeps[0]
            if older.outcome == "reached" or not are_within(
                self.evidence.when(older.latest), self.evidence.when(line), _STILL_BUSY_S
            ):
                sweeps = [newest]
        removal = Removal(node_id, [line], sweeps)
        if len(sweeps) == 1:
            sweeps[0].removals.append(removal)
        self.removals.append(removal)
        self._by_image[image_id(line.image)].add(removal, self.evidence.when(line))
        self._by_kubelet.add(removal, self.evidence.when(line))
        self._latest[node_id, image_id(line.image)] = removal

    def _read_runtime(self, node_id: NodeId, lines: list[Image]) -> None:
        current: Removal | None = None
        for line in lines:
            known = image_id(line.image) or self._id_of.get((node_id, line.image or ""))
            moment = self.evidence.when(line)
            if line.kind is Kind.IMAGE_REFERENCE_DELETED:
                removal = self._asked(node_id, known, line) if known else None
                if current and current is not removal and self._owns_reference(current, line, known, moment):
                    if not removal:
                        removal = current
                    elif current.is_only_names and self.removals[-1] is current:  # The log starts after its request.
                        removal.lines += self.removals.pop().lines
            else:
                removal = self._asked(node_id, image_id(line.image) or line.image, line)
            if not removal:
                self.removals.append(removal := Removal(node_id, []))
            removal.lines.append(line)
            for key in {known, line.image if not image_id(line.image) else None} - {None}:
                self._by_image[key].add(removal, self.evidence.when(removal.lines[0]))
                self._latest_logged[node_id, key] = removal
            current = removal

    def _asked(self, node_id: NodeId, key: str | None, line: Message) -> Removal | None:
        """Return the removal of this image that a runtime's line belongs to. Images get pulled and removed again."""
        moment, known = self.evidence.when(line), self._by_image[key]

        def fits(removal: Removal) -> bool:
            is_repeated = any(image.kind is line.kind and image.channel is line.channel for image in removal.lines)
            return may_be_same(removal.node_id, node_id) and (
                line.kind is Kind.IMAGE_REFERENCE_DELETED or not is_repeated
            )

        def distance(removal: Removal) -> tuple[bool, float]:
            return removal.node_id != node_id, abs(seconds_between(self.evidence.when(removal.lines[0]), moment) or 0)

        timed = [
            removal
            for removal in known.near(moment, _REMOVAL_S)
            if not are_apart(self.evidence.when(removal.lines[0]), moment, _REMOVAL_S) and fits(removal)
        ]
        # Without a shared clock, the runtime's lines meet the kubelet's in their order.
        latest = self._latest_logged.get((node_id, key))
        untimed = [latest] if latest and seconds_between(self.evidence.when(latest.lines[0]), moment) is None else []
        if (queue := (node_id, key, line.kind, moment.clock if moment else None)) not in self._waiting:
            self._waiting[queue] = deque(known.beyond_compare(moment))
        waiting = self._waiting[queue]
        while waiting and not fits(waiting[0]):
            waiting.popleft()
        return min([*timed, *filter(fits, untimed), *islice(waiting, 1)], key=distance, default=None)

    def _owns_reference(self, removal: Removal, line: Image, known: str | None, moment: Moment | None) -> bool:
        """Return whether a runtime's line is about this removal.

        containerd announces each tag, digest and ID of an image, together and with nothing to tie them.
        """
        ids = {
            identifier
            for reference in removal.references
            if (identifier := image_id(reference) or self._id_of.get((removal.node_id, reference)))
        }
        if (known and ids - {known}) or are_apart(self.evidence.when(removal.lines[-1]), moment, _ONE_ANNOUNCEMENT_S):
            return False
        is_running = removal.has(Kind.IMAGE_REMOVAL_REQUESTED) and not removal.has(Kind.IMAGE_REMOVAL_DONE)
        repositories = {_repository(reference) for reference in removal.references if not image_id(reference)}
        is_digest = "@" in (line.image or "")
        has_tag = any(
            "@" not in reference and not image_id(reference) and reference != line.image
            for reference in removal.references
        )
        is_kin = not repositories or _repository(line.image or "") in repositories
        return is_running or bool(image_id(line.image)) or (is_kin and (is_digest or not has_tag))

    def may_be_the_kubelets(self, removal: Removal) -> bool:
        """Return whether the kubelet, which logs IDs, removed an image just as these tags went."""
        moment = self.evidence.when(removal.lines[0])
        return removal.is_only_names and any(
            other.node_id == removal.node_id
            and not other.has(Kind.IMAGE_REFERENCE_DELETED)
            and are_within(self.evidence.when(other.lines[0]), moment, _REMOVAL_S)
            for other in self._by_kubelet.near(moment, _REMOVAL_S)
        )

    def _add_events(self) -> None:
        """An event is the pass with its figures. `FreeDiskSpaceFailed` and `ImageGCFailed` tell of the same one."""
        evidence = self.evidence
        by_target: dict[int | None, list[Sweep]] = defaultdict(list)
        for known in self.passes:
            by_target[known.figures.wanted_bytes].append(known)
        for line in evidence.messages_as(Freeing, Kind.GC_FELL_SHORT):
            if line.channel is Channel.KUBELET:
                continue
            node_id, moment = evidence.node_ids.where(line), evidence.when(line)
            same = [
                known
                for known in (by_target[line.wanted_bytes] if line.wanted_bytes else self.passes)
                if (may_be_same(known.node_id, node_id) if line.wanted_bytes else known.node_id == node_id)
                and (
                    line.wanted_bytes
                    or (line.count or 1) > 1
                    or not are_apart(evidence.when(known.latest), moment, PERIOD_S / 2)
                )
            ]
            if same:
                same[-1].lines.append(line)
            else:
                self.passes.append(Sweep(node_id, [line], is_gc=True))
                by_target[line.wanted_bytes].append(self.passes[-1])

    def series(self) -> list[list[Sweep]]:
        """Return each node's passes, cut wherever the log shows that one found nothing to do."""
        evidence = self.evidence
        by_node: dict[NodeId, list[Sweep]] = defaultdict(list)
        for sweep in self.passes:
            by_node[sweep.node_id].append(sweep)
        found: list[list[Sweep]] = []
        for node_id, passes in by_node.items():
            moments = [evidence.when(gc_pass.lines[0]) for gc_pass in passes]
            clocks = list(dict.fromkeys(moment and moment.clock for moment in moments))
            order = sorted(
                zip(moments, passes, strict=True),
                key=lambda pair: (clocks.index(pair[0] and pair[0].clock), pair[0].at if pair[0] else 0),
            )
            found.append([order[0][1]])
            for moment, sweep in order[1:]:
                before = found[-1][-1]
                is_logged = Channel.KUBELET is sweep.lines[0].channel is before.lines[0].channel
                skipped = are_apart(evidence.when(before.latest), moment, _SKIPPED_PASS_S)
                # After a shortfall the next pass acts too, so a gap there is more likely in the excerpt.
                if (
                    skipped
                    and is_logged
                    and (not before.shortfall or evidence.is_whole(node_id, Channel.KUBELET, moment, after=False))
                ):
                    found.append([])
                found[-1].append(sweep)
        return found
