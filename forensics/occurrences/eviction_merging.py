"""Merge the sightings of each pod's removal into one eviction, and let its first cause own it."""

from collections import defaultdict
from itertools import islice

from forensics.evidence.index import Evidence
from forensics.evidence.moments import CLOCK_SKEW_S, Moment, are_apart, are_within, ends, is_after
from forensics.evidence.nearby import Nearby
from forensics.evidence.nodes import best_known, may_be_same
from forensics.evidence.pods import PodRecord
from forensics.occurrences.evictions import (
    DELETING_CAUSES,
    SAME_MOMENT_S,
    Cycle,
    Eviction,
    Sighting,
    is_bare_condition,
    pressure_cause,
    sightings_and_cycles,
)
from parsers.records.common import Channel, Kind, Message
from parsers.records.node_logs import (
    LowOnResource,
)
from reports.causes import PRESSURES, Cause

_SAME_EVICTION_S = 60  # Between the log, the event and the status.
_EVICTED_ANEW_WITHIN_S = 600
_ENDED_BEFORE_S = 2
_NAMESAKES = 200  # How many earlier holders of a name are weighed.


class _Grouper:
    """Gives each sighting to an eviction. Those surest of their pod must come first."""

    def __init__(self, evidence: Evidence, sightings: list[Sighting]) -> None:
        self.evidence = evidence
        self.evictions: list[Eviction] = []
        self._by_pod: dict[tuple[PodRecord, int | None], Eviction] = {}
        self._by_name: dict[str | None, list[Eviction]] = defaultdict(list)
        self._by_words: dict[tuple[object, ...], Eviction] = {}
        self._by_figures: dict[tuple[str | None, tuple[object, ...]], list[Eviction]] = defaultdict(list)
        self._by_time: dict[str | None, Nearby[Sighting]] = defaultdict(Nearby)
        self._of_pod: dict[PodRecord, list[Eviction]] = defaultdict(list)
        self._eviction_of: dict[Sighting, Eviction] = {}
        self._rank: dict[Eviction, int] = {}
        self._causes: dict[Eviction, set[Cause | None]] = defaultdict(set)
        self._said: set[tuple[Eviction, tuple[object, ...]]] = set()
        self._with_incarnation: set[Eviction] = set()
        self._last_incarnation: dict[PodRecord, int] = defaultdict(int)
        self._cause_of_incarnation: dict[tuple[PodRecord, int | None], Cause | None] = {}
        self._incarnations: dict[tuple[PodRecord, Cause | None], list[int | None]] = defaultdict(list)
        self._partners: dict[tuple[PodRecord, Cause | None], dict[int | None, Eviction]] = {}
        self._latest_shortage: dict[Eviction, LowOnResource] = {}
        self._in_doubt = {sighting.pod.name for sighting in sightings if not sighting.line.pod_uid} - {None}
        for sighting in sightings:
            self._last_incarnation[sighting.pod] = max(self._last_incarnation[sighting.pod], sighting.incarnation or 0)
            if sighting.incarnation is not None and not self._cause_of_incarnation.get(
                (sighting.pod, sighting.incarnation)
            ):
                self._cause_of_incarnation[sighting.pod, sighting.incarnation] = sighting.cause
        for (pod, incarnation), cause in self._cause_of_incarnation.items():
            self._incarnations[pod, cause].append(incarnation)

    def add(self, sighting: Sighting) -> None:
        pod, line = sighting.pod, sighting.line
        # The kubelet evicts a pod once, so an earlier eviction under its name was another pod's.
        earlier = (
            sighting.incarnation
            if sighting.incarnation is not None and sighting.incarnation < self._last_incarnation[pod]
            else None
        )
        is_sure = bool(line.pod_uid or line.snapshot) or sighting.incarnation is not None
        eviction = self._by_pod.get((pod, earlier)) if is_sure else None
        if not pod.name and not pod.uid:
            eviction = eviction or next(filter(None, map(self._by_words.get, _fingerprints(sighting, True))), None)
        elif not eviction and not (pod.uid and is_sure):
            eviction = self._of_its_name(sighting)
        if not eviction:
            is_taken = earlier is not None or (pod, None) in self._by_pod or _is_a_replacement(sighting)
            eviction = Eviction(PodRecord(None, pod.namespace, pod.name, pod.node_id) if is_taken else pod, [])
            self.evictions.append(eviction)
            self._by_name[pod.name].append(eviction)
            self._of_pod[eviction.pod].append(eviction)
            self._rank[eviction] = len(self.evictions)
        self._by_pod.setdefault((pod, earlier), eviction)
        for fingerprint in _fingerprints(sighting, bool(pod.name)):
            self._by_words.setdefault(fingerprint, eviction)
        eviction.sightings.append(sighting)
        if pod.name in self._in_doubt:
            self._remember(sighting, eviction)

    def _of_its_name(self, sighting: Sighting) -> Eviction | None:
        """Equal figures are the best sign, then nearness in time. With neither, it is the name's latest eviction."""
        name, when = sighting.pod.name, self.evidence.when
        moment, namesakes = when(sighting.line), self._by_name[sighting.pod.name]

        def may_be(other: Eviction) -> bool:
            return (
                (sighting.incarnation is None or other not in self._with_incarnation)
                and _may_be(other.pod, sighting.pod)
                and self._fits_cause(sighting.cause, other)
                and not self._is_another(sighting, other)
            )

        def latest(others: list[Eviction]) -> list[Eviction]:
            return list(islice(filter(may_be, islice(reversed(others), _NAMESAKES)), 1))

        near = {
            self._eviction_of[sighting]
            for sighting in self._by_time[name].near(moment, _SAME_EVICTION_S)
            if are_within(moment, when(sighting.line), _SAME_EVICTION_S)
        }
        alike = self._by_figures.get((name, sighting.figures), [])
        candidates = [*filter(may_be, [*near, *self._of_pod[sighting.pod][-1:]]), *latest(alike)]
        candidates += latest(namesakes if sighting.incarnation is None else self._in_the_same_place(sighting))

        def rating(other: Eviction) -> tuple[bool, bool, bool, int]:
            return (other, sighting.figures) in self._said, other in near, other.pod is sighting.pod, self._rank[other]

        best = max(candidates, key=rating, default=None)
        return best if best and (any(rating(best)[:3]) or not sighting.pod.uid) else None

    def _in_the_same_place(self, sighting: Sighting) -> list[Eviction]:
        """Pair a name's logged evictions with its others from the end, since events expire before a log does."""
        key = sighting.pod, self._cause_of_incarnation[sighting.pod, sighting.incarnation]
        if key not in self._partners:
            others = [
                eviction
                for eviction in self._by_name[sighting.pod.name]
                if eviction not in self._with_incarnation
                and _may_be(eviction.pod, sighting.pod)
                and self._fits_cause(key[1], eviction)
            ]
            others.sort(
                key=lambda eviction: moment.at if (moment := self.evidence.when(eviction.sightings[0].line)) else 0
            )
            self._partners[key] = dict(zip(reversed(self._incarnations[key]), reversed(others), strict=False))
        partner = self._partners[key].get(sighting.incarnation)
        return [partner] if partner else []

    def _is_another(self, sighting: Sighting, eviction: Eviction) -> bool:
        """Return whether a sighting is of another eviction of the same name.

        The kubelet evicts a pod anew only while it is slow to stop, so other figures much later are another's.
        """
        line, known = sighting.line, self._latest_shortage.get(eviction)
        return (
            known is not None
            and isinstance(line, LowOnResource)
            and line.available not in (None, known.available)
            and are_apart(self.evidence.when(known), self.evidence.when(line), _EVICTED_ANEW_WITHIN_S)
        )

    def _fits_cause(self, cause: Cause | None, eviction: Eviction) -> bool:
        return len({cause, *self._causes[eviction]} - {None, *DELETING_CAUSES}) < 2

    def _remember(self, sighting: Sighting, eviction: Eviction) -> None:
        name = eviction.pod.name
        self._eviction_of[sighting] = eviction
        self._by_time[name].add(sighting, self.evidence.when(sighting.line))
        self._causes[eviction].add(sighting.cause)
        if isinstance(sighting.line, LowOnResource) and sighting.line.available:
            self._latest_shortage[eviction] = sighting.line
        if sighting.incarnation is not None:
            self._with_incarnation.add(eviction)
        if any(sighting.figures[2:]) and (eviction, sighting.figures) not in self._said:
            self._said.add((eviction, sighting.figures))
            self._by_figures[name, sighting.figures].append(eviction)


def _fingerprints(sighting: Sighting, with_figures: bool) -> list[tuple[object, ...]]:
    """Return what ties a message that names no pod to another. What was free is as good as an identifier."""
    line = sighting.line
    if isinstance(line, LowOnResource) and line.available:
        return [(line.resource, line.available)]
    exact = *sighting.figures, line.stamp, line.origin.text
    return [exact, sighting.figures] if with_figures and any(sighting.figures[2:]) else [exact]


def _certainty(sighting: Sighting) -> tuple[bool, ...]:
    line = sighting.line
    return (
        not sighting.pod.name,
        not line.pod_uid,
        sighting.incarnation is None and not line.snapshot,
        not sighting.cause,
    )


def _may_be(one: PodRecord, other: PodRecord) -> bool:
    namespaces = {one.namespace, other.namespace} - {None}
    return one is other or (
        len(namespaces) < 2 and may_be_same(one.node_id, other.node_id) and not (one.snapshots and other.snapshots)
    )


def _is_a_replacement(sighting: Sighting) -> bool:
    """Return whether the name now belongs to another pod.

    The only pod shown under this name still runs, so the evicted one came before it.
    """
    pod, line = sighting.pod, sighting.line
    is_logged = any(message.origin.source == line.origin.source for message in pod.first_logged)
    return (
        not line.pod_uid
        and not line.snapshot
        and pod.last_phase == "Running"
        and not is_logged
        and sighting.cause not in DELETING_CAUSES
    )


def _had_ended(evidence: Evidence, pod: PodRecord, moment: Moment | None) -> bool:
    endings = [
        run.status for run in evidence.identity.runs_of.get(pod, ()) if run.status and run.status.slot == "state"
    ]
    is_over = pod.last_phase in ("Succeeded", "Failed") and bool(endings)
    return is_over and all(is_after(moment, evidence.when(ending), _ENDED_BEFORE_S) for ending in endings)


def _began(evidence: Evidence, line: Message, pod: PodRecord) -> Moment | None:
    """Return when a repeated event began, if all its repeats are of one pod. The taint manager's give no UID."""
    first = evidence.first_seen(line) if line.count else None
    is_shared = line.kind is Kind.TAINT_EVICTED and not line.pod_uid
    return None if is_shared or is_after(pod.created, first, CLOCK_SKEW_S) else first


def _settle(evidence: Evidence, eviction: Eviction, unclaimed: dict[str | None, list[Cycle]]) -> bool:
    """Let the first cause own the pod. Return False where all that happened is that an ended pod was removed."""
    by_kubelet = [sighting for sighting in eviction.sightings if sighting.cause not in DELETING_CAUSES]
    is_kubelets = any(sighting.cause or not is_bare_condition(sighting.line) for sighting in by_kubelet)
    stated = [sighting for sighting in (by_kubelet if is_kubelets else eviction.sightings) if sighting.cause]
    if stated:
        first, _ = ends(evidence.when(sighting.line) for sighting in stated)

        def precedence(sighting: Sighting) -> tuple[object, ...]:
            is_later = is_after(evidence.when(sighting.line), first, SAME_MOMENT_S)
            is_readmission = sighting.cause == Cause.ADMISSION_REJECTED
            return (
                is_later,
                is_readmission,
                sighting.line.kind is Kind.POD_EVICTED,
                sighting.line.channel is not Channel.STATUS,
                sighting.cause,
            )

        eviction.cause = min(stated, key=precedence).cause or eviction.cause
    eviction.sightings = [sighting for sighting in eviction.sightings if sighting.cause in (None, eviction.cause)]
    pod = eviction.pod
    eviction.cycle = next((sighting.cycle for sighting in eviction.sightings if sighting.cycle), None)
    if not eviction.cycle and eviction.cause in PRESSURES:
        cycles = (cycle for cycle in reversed(unclaimed.get(pod.name, ())) if cycle.rank(pod.namespace, pod.name))
        eviction.cycle = next(
            (
                cycle
                for cycle in cycles
                if pressure_cause(cycle.resource) in (None, eviction.cause) and may_be_same(cycle.node_id, pod.node_id)
            ),
            None,
        )
    lines = [sighting.line for sighting in eviction.sightings]
    eviction.moment, _ = ends(_began(evidence, line, pod) or evidence.when(line) for line in lines)
    eviction.node_id = best_known(pod.node_id, *map(evidence.node_ids.of, lines))
    return not (eviction.cause in DELETING_CAUSES and _had_ended(evidence, pod, eviction.moment))


def evictions(evidence: Evidence) -> list[Eviction]:
    sightings, cycles = sightings_and_cycles(evidence)
    claimed = {sighting.cycle for sighting in sightings}
    unclaimed: dict[str | None, list[Cycle]] = defaultdict(list)
    for cycle in cycles:
        if cycle not in claimed and (first := cycle.first_to_go):
            unclaimed[first.pod].append(cycle)
    grouper = _Grouper(evidence, sightings)
    for sighting in sorted(sightings, key=_certainty):
        grouper.add(sighting)
    return [eviction for eviction in grouper.evictions if _settle(evidence, eviction, unclaimed)]
