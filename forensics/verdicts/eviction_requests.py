"""Who asked for an eviction that the kubelet did not choose, and what reason was given."""

import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, ends, is_after, seconds_between
from forensics.evidence.nodes import NodeId, node_name
from forensics.evidence.pods import PodRecord
from forensics.evidence.snapshots import agreed
from forensics.occurrences.evictions import Eviction
from parsers.records.common import Channel, Kind, Message, Origin
from parsers.records.node_logs import Controller, Disruption, Reason

_LONGEST_DRAIN_S = 3600  # From the announcement that a node will go to the eviction of a pod on it.
_ANNOUNCED_LATE_S = 5
_SPOT_NOTICE_S = 120
_SERVICE_ACCOUNTS = {
    Controller.KARPENTER: "karpenter",
    Controller.AUTOSCALER: "cluster-autoscaler",
    Controller.DESCHEDULER: "descheduler",
    Controller.VPA: "(?:vpa|vertical-pod-autoscaler)[a-z-]*-updater",
}


class Request(Struct, frozen=True):
    caller: str | None
    reason: str | None
    budget_exists: bool
    origins: list[Origin]
    is_reason_likely: bool = False  # Only time ties it to this eviction.


class Tainted(NamedTuple):
    key: str | None
    reason: str | None
    origins: list[Origin]
    outage: Moment | None


def controller_of(user: str) -> str:
    """Return the controller that an API user's name stands for, or else the name.

    >>> controller_of("system:serviceaccount:kube-system:karpenter"), controller_of("karpenter-admin@example.com")
    ('karpenter', 'karpenter-admin@example.com')
    """
    account = user.rpartition(":")[2] if user.startswith(("system:", "eks:")) else ""
    return next((known.value for known, name in _SERVICE_ACCOUNTS.items() if re.search(name, account)), user)


def _caller(line: Disruption) -> str | None:
    if line.channel is Channel.KUBECTL:
        return Controller.DRAIN.value
    return line.actor and controller_of(line.actor)


class Signs:
    """What was said of an evicted pod, or of its node, besides the eviction itself."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._about: dict[PodRecord | NodeId | None, list[Message]] = defaultdict(list)
        for line in evidence.of(Kind.DISRUPTION_ANNOUNCED, Kind.EVICTION_REFUSED, Kind.NODE_NOT_READY, Kind.NODE_READY):
            if line.pod:
                self._about[evidence.identity.pod_of(line)].append(line)
            elif line.node:
                self._about[evidence.node_ids.of(line)].append(line)
        self._by_name: dict[str | None, list[Message]] = defaultdict(list)
        for line in evidence.of(Kind.EVICTION_REFUSED):
            self._by_name[line.pod].append(line)

    def _before(self, eviction: Eviction, kind: Kind) -> list[Message]:
        """Return the lines about its pod or node that are not shown to have begun after it."""
        evidence = self._evidence
        return [
            line
            for line in (*self._about.get(eviction.pod, ()), *self._about.get(eviction.node_id, ()))
            if line.kind is kind
            and not is_after(evidence.first_seen(line) or evidence.when(line), eviction.moment, _ANNOUNCED_LATE_S)
        ]

    def _announcements(self, eviction: Eviction) -> list[Disruption]:
        return [
            line
            for line in self._before(eviction, Kind.DISRUPTION_ANNOUNCED)
            if isinstance(line, Disruption)
            and not is_after(eviction.moment, self._evidence.when(line), _LONGEST_DRAIN_S)
        ]

    def _just_announced(self, eviction: Eviction, caller: str | None) -> list[Disruption]:
        """Return what the caller said of any node just before it evicted a pod whose node is unknown."""
        return [
            line
            for line in self._evidence.messages_as(Disruption, Kind.DISRUPTION_ANNOUNCED)
            if caller and line.actor == caller and line.node and not line.pod
            if 0 <= (seconds_between(self._evidence.when(line), eviction.moment) or -1) <= _SPOT_NOTICE_S
        ]

    def spot_notice(self, eviction: Eviction) -> Disruption | None:
        return next((line for line in self._announcements(eviction) if line.reason == Reason.SPOT), None)

    def request(self, eviction: Eviction, said: list[Disruption]) -> Request:
        """Return who asked for an eviction, and why.

        The eviction's own lines outrank an announcement, and announcements that disagree say nothing.
        """
        callers = sorted(filter(None, map(_caller, said)), key=lambda name: name not in set(Controller))
        announced = self._announcements(eviction)
        caller = callers[0] if callers else agreed(line.actor for line in announced)[0]
        announced = [line for line in announced if line.actor == caller or not line.actor]
        by_time = [] if announced or node_name(eviction.node_id) else self._just_announced(eviction, caller)
        announced += by_time
        reasons = sorted({line.reason for line in said if line.reason and line.actor} - {Reason.FORCEFUL})
        if Reason.PAST_BUDGET in reasons:
            reasons = [Reason.PAST_BUDGET.value]
        elif not reasons and any(line.reason == Reason.SPOT for line in announced):
            reasons = [Reason.SPOT.value]
        reason = reasons[0] if reasons else agreed(line.reason for line in announced)[0]
        reason = reason or next((line.reason for line in said if line.reason == Reason.FORCEFUL), None)
        refusals = [
            line
            for line in self._by_name.get(eviction.pod.name or "", ())
            if isinstance(line, Disruption)
            and line.reason == Reason.BUDGET
            and len({line.namespace, eviction.pod.namespace} - {None}) < 2
        ]
        cited = [*said[:1], *(line for line in announced if line.reason in (None, reason)), *refusals[:1]]
        has_budget = bool(refusals) or reason == Reason.PAST_BUDGET
        is_likely = bool(by_time and reason) and not any(line.reason == reason for line in said)
        return Request(caller, reason, has_budget, [line.origin for line in cited], is_likely)

    @cached_property
    def no_execute_keys(self) -> tuple[str, ...]:
        taints = (taint for node in self._evidence.records.nodes for taint in node.taints)
        return tuple(sorted({taint.key for taint in taints if taint.effect == "NoExecute"}))

    def taint(self, eviction: Eviction) -> Tainted:
        """Return the node's one NoExecute taint that is old enough, and whether the node was shown not to be ready."""
        evidence, moment = self._evidence, eviction.moment
        rows = evidence.node_rows.get(eviction.node_id, []) if eviction.node_id else []
        taints = {
            taint.key: row.origin
            for row in rows
            for taint in row.taints
            if taint.effect == "NoExecute"
            and not is_after(evidence.clocks.read(taint.added, row.origin.source), moment, _ANNOUNCED_LATE_S)
            and not is_after(eviction.pod.created, evidence.clocks.read(taint.added, row.origin.source))
        }
        recoveries = [evidence.when(line) for line in self._before(eviction, Kind.NODE_READY)]
        outages = [
            line
            for line in self._before(eviction, Kind.NODE_NOT_READY)
            if not is_after(moment, evidence.when(line), _LONGEST_DRAIN_S)
            and not any((seconds_between(evidence.when(line), recovery) or 0) > 0 for recovery in recoveries)
        ]
        key = next(iter(taints)) if len(taints) == 1 else None
        origins = [*([taints[key]] if key else []), *(line.origin for line in outages[:1])]
        return Tainted(key, Reason.NOT_READY.value if outages else None, origins, ends(map(evidence.when, outages))[0])
