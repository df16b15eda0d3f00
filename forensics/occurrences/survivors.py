"""Pods that a line calls evicted, and that ran on."""

from collections import defaultdict

from forensics.evidence.assumptions import Survived
from forensics.evidence.index import Evidence
from forensics.evidence.moments import LONGEST_GRACE_S, Moment, ends, is_after
from forensics.evidence.nodes import NodeId
from forensics.evidence.pods import PodRecord
from forensics.occurrences.evictions import DELETING_CAUSES, Eviction
from parsers.records.common import Channel, Kind, Message
from parsers.records.node_logs import Controller, Disruption
from reports.causes import Cause

_READMITTED_WITHIN_S = 300  # Of the kubelet's start.
_ADMITTED_BEFORE_S = 10  # A pod that is this old was let in before.
_RETRIED_AFTER_S = 1
_FIRST_RESIZING_MINOR = 27


def _only_announces(line: Message) -> bool:
    actor = line.actor if isinstance(line, Disruption) and line.channel is not Channel.AUDIT else None
    return actor == Controller.AUTOSCALER or (actor == Controller.VPA and line.channel is Channel.CONTROLLER)


class Survivors:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._of_pod: dict[tuple[PodRecord | str, Kind], list[Message]] = defaultdict(list)
        kinds = [Kind.RESIZE_REFUSED, Kind.EVICTION_REFUSED]
        if evidence.of(Kind.EVICTION_REFUSED, Kind.API_EVICTED, Kind.TAINT_EVICTED, Kind.PREEMPTED, Kind.REJECTED):
            kinds += Kind.POD_DELETED, Kind.CONTAINER_STOPPING
        for line in evidence.of(*kinds):
            self._of_pod[evidence.identity.pod_of(line) or line.origin.source, line.kind].append(line)
        self._starts: dict[NodeId | None, list[Moment | None]] = defaultdict(list)
        for line in evidence.of(Kind.KUBELET_STARTED, Kind.VERSION):
            self._starts[evidence.node_ids.of(line)].append(evidence.when(line))

    def what_it_survived(self, eviction: Eviction) -> Survived | None:
        if eviction.cause is Cause.ADMISSION_REJECTED:
            return "resize" if self._was_a_resize(eviction) else None
        if eviction.cause not in DELETING_CAUSES or self._was_stopped(eviction):
            return None
        if self._request_failed(eviction):
            return "request"
        return "deletion" if self._runs_long_after(eviction) else None

    def _said(self, eviction: Eviction, kind: Kind) -> list[Message]:
        """Return the lines of one kind about the evicted pod.

        Events that name no pod are those of one description, so their file stands for it.
        """
        line = eviction.sightings[0].line
        is_nameless = not self._evidence.identity.pod_of(line) and line.channel is Channel.EVENT
        return self._of_pod.get((line.origin.source if is_nameless else eviction.pod, kind), [])

    def _was_stopped(self, eviction: Eviction) -> bool:
        stops = (self._evidence.when(line) for line in self._said(eviction, Kind.CONTAINER_STOPPING))
        return bool(self._said(eviction, Kind.POD_DELETED)) or any(
            not is_after(eviction.moment, stop, _RETRIED_AFTER_S) for stop in stops
        )

    def _was_a_resize(self, eviction: Eviction) -> bool:
        """Return whether a refusal was of a resize.

        A pod is admitted as it arrives, and again when the kubelet starts. Any other refusal is of a resize.
        """
        evidence, moment = self._evidence, eviction.moment
        lines = [sighting.line for sighting in eviction.sightings]
        is_logged_alone = all(line.channel is Channel.KUBELET for line in lines)  # A real refusal leaves an event.
        minor = evidence.minor(eviction.node_id, moment) or _FIRST_RESIZING_MINOR
        if not is_logged_alone or minor < _FIRST_RESIZING_MINOR or eviction.pod.last_phase == "Failed":
            return False
        if self._said(eviction, Kind.RESIZE_REFUSED):
            return True
        first, last = ends(evidence.when(line) for line in lines if line.pod_uid)
        if any(
            not is_after(start, refused) and not is_after(refused, start, _READMITTED_WITHIN_S)
            for start in self._starts.get(eviction.node_id, ())
            for refused in (moment, last or moment)
        ):
            return False
        is_retried = is_after(last, first, _RETRIED_AFTER_S)
        return (is_retried or had_run(evidence, eviction)) and not self._was_stopped(eviction)

    def _request_failed(self, eviction: Eviction) -> bool:
        """Return whether the request to evict came to nothing.

        cluster-autoscaler's event and the VPA updater's log line come before the attempt.
        """
        when, lines = self._evidence.when, [sighting.line for sighting in eviction.sightings]
        if not all(map(_only_announces, lines)):
            return False
        return any(
            not any(is_after(when(line), when(refusal)) for line in lines)
            for refusal in self._said(eviction, Kind.EVICTION_REFUSED)
        )

    def _runs_long_after(self, eviction: Eviction) -> bool:
        evidence, pod = self._evidence, eviction.pod
        _, last = ends(evidence.when(sighting.line) for sighting in eviction.sightings)
        is_this_pod = any(sighting.line.pod_uid for sighting in eviction.sightings) or is_after(
            eviction.moment, pod.created
        )
        return (
            is_this_pod
            and pod.last_phase == "Running"
            and any(
                is_after(evidence.clocks.read(snapshot.observed, snapshot.origin.source), last, LONGEST_GRACE_S)
                for snapshot in pod.snapshots
            )
        )


def had_run(evidence: Evidence, eviction: Eviction) -> bool:
    """Return whether a pod that the kubelet refused is shown to have had containers before."""
    pod, moment = eviction.pod, eviction.moment
    runs = evidence.identity.runs_of.get(pod, ())
    if not any(sighting.line.pod_uid or sighting.line.snapshot for sighting in eviction.sightings):
        # A name alone may be a replacement's.
        return pod.last_phase == "Running" and is_after(moment, pod.created, _ADMITTED_BEFORE_S)
    return pod.last_phase == "Running" or any(run.id for run in runs)
