"""The culprit of each verdict."""

from collections import defaultdict

from msgspec.structs import replace

from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, are_within, is_after, seconds_between
from forensics.evidence.nearby import Nearby
from forensics.evidence.nodes import NodeId, node_name
from forensics.evidence.settings import HIGH
from forensics.mechanisms.disk import DEFAULT_EVICTION_START_PERCENT
from forensics.problems.blame import UNKNOWN, Blame, manifests_party, workload_party
from forensics.problems.disks import account_of
from forensics.problems.holders import blame_shortage
from forensics.problems.statuses import OWN_LIMITS, Statuses
from forensics.verdicts.evictions import EvictionVerdict
from forensics.verdicts.images import MAX_AGE
from forensics.verdicts.oom_kills import OomDoubt, OomVerdict
from forensics.verdicts.shortages import Seen, Shortage
from forensics.verdicts.verdict import Verdict
from parsers.records.node_logs import Controller
from reports.causes import CAUSES, STORAGE_LIMITS, Basis, Cause, FindingKind, Resource
from reports.facts import GcFacts
from reports.problems import Party, ProblemBasis

_CONTROLLERS = {Cause.PREEMPTION: "scheduler", Cause.KUBELET_PREEMPTION: "kubelet", Cause.TAINT: "taint"}
# By a word in the caller's name, which may be a service account's.
_CALLERS = {controller.value: controller.value for controller in Controller} | {
    Controller.VPA.value: "vpa",
    Controller.DRAIN.value: "drain",
}
_KILLED_IN_AN_EPISODE_S = 30
_FALLS_SILENT_S = 180  # A node is marked NotReady 50 s after its last heartbeat.
_GC_PERIOD_S = 330


def _unit(path: str) -> str | None:
    """Return the systemd unit, or else the last part, of a cgroup's path."""
    parts = path.strip("/").split("/")
    return next((part for part in reversed(parts) if part.endswith((".service", ".scope"))), parts[-1]) or None


def _basis(verdict: Verdict) -> ProblemBasis:
    return "stated" if verdict.basis is Basis.STATED else "inferred"


def _itself(verdict: Verdict, container: str | None) -> Blame:
    return Blame(workload_party(verdict.pod, container), _basis(verdict), CAUSES[verdict.cause].resource, verdict.pod)


def _controller(verdict: EvictionVerdict) -> Blame:
    if verdict.cause is Cause.NODE_SHUTDOWN:
        return Blame(Party("host", node=verdict.node), _basis(verdict), None, reason=verdict.stated_reason)
    name = _CONTROLLERS.get(verdict.cause)
    if not name and (caller := verdict.caller):
        name = next((known for word, known in _CALLERS.items() if word in caller), caller)
    if not name:
        return Blame(UNKNOWN, "undetermined", None)
    basis = "likely" if verdict.is_reason_likely else _basis(verdict)
    return Blame(Party("controller", name), basis, None, reason=verdict.taint_key or verdict.stated_reason)


class Culprits:
    def __init__(self, evidence: Evidence, verdicts: list[Verdict], shortages: dict[Verdict, Shortage]) -> None:
        self._evidence, self._shortages, self._statuses = evidence, shortages, Statuses(evidence, verdicts, shortages)
        self._with_deletions = {verdict.caused_by for verdict in verdicts if verdict.kind is FindingKind.IMAGE_DELETION}
        self._own = {shortage: blame_shortage(shortage) for shortage in dict.fromkeys(shortages.values())}
        self._on: dict[tuple[NodeId | None, bool], Nearby[Shortage]] = defaultdict(Nearby)  # Kills, and episodes.
        self._by_resource: dict[tuple[Resource | None, str | None], list[Shortage]] = defaultdict(list)
        for shortage in self._own:
            self._by_resource[shortage.resource, node_name(shortage.node_id)].append(shortage)
            if shortage.resource is Resource.MEMORY:
                self._on[shortage.node_id, isinstance(shortage.verdicts[0], OomVerdict)].add(shortage, *shortage.span)
        self._of_series: dict[Verdict, Blame] = {}
        self._known: dict[Shortage, Blame] = {}

    def _beside(self, shortage: Shortage) -> list[Shortage]:
        """Return the kernel's kills inside an episode of memory pressure, or the episode around such a kill."""
        others = self._on[shortage.node_id, not isinstance(shortage.verdicts[0], OomVerdict)]
        (start, end), slack_s = shortage.span, _KILLED_IN_AN_EPISODE_S
        return [
            other
            for other in (others.near(start, slack_s, end) if shortage.resource is Resource.MEMORY else ())
            if not is_after(start, other.span[1], slack_s) and not is_after(other.span[0], end, slack_s)
        ]

    def _of_shortage(self, shortage: Shortage) -> Blame:
        """Growth outranks a task table, which outranks eviction messages, since it shows every holder."""
        if shortage not in self._known:
            own, beside = self._own[shortage], [self._own[other] for other in self._beside(shortage)]
            by_table = [blame for blame in beside if blame.holding and blame.holding.seen is Seen.TASK_TABLE]
            by_growth = [blame for blame in beside if blame.growth]
            named = [blame for blame in (by_growth or by_table or beside) if blame.culprit != UNKNOWN]
            has_table = any(holding.seen is Seen.TASK_TABLE for holding in shortage.holdings)
            may_borrow = not own.growth and (by_growth or (not has_table and (by_table or own.culprit == UNKNOWN)))
            borrowed = named[0] if may_borrow and len({blame.culprit for blame in named}) == 1 else None
            self._known[shortage] = borrowed or own
        return self._known[shortage]

    def _near(self, verdict: Verdict, resource: Resource, moment: Moment | None, within_s: int) -> Shortage | None:
        """Return the node's shortage nearest to a moment. One without a time or a node may be beside it."""
        places = (verdict.node, None) if verdict.node else (None,)
        on_node = (shortage for place in places for shortage in self._by_resource.get((resource, place), ()))
        start = verdict.start if resource is Resource.DISK else moment
        near = [
            shortage
            for shortage in on_node
            if not is_after(shortage.span[0], moment, within_s) and not is_after(start, shortage.span[1], within_s)
        ]
        return min(near, key=lambda shortage: abs(seconds_between(shortage.span[0], moment) or 0), default=None)

    def _of_oom_kill(self, verdict: OomVerdict) -> Blame:
        lone = self._statuses.lone_specs.get(verdict)
        blame = replace(self._of_kill(verdict), lone_spec=lone)
        if lone and blame.culprit.type == "workload" and not blame.culprit.name and blame.basis == "likely":
            return replace(blame, culprit=manifests_party(lone))
        return blame

    def _of_kill(self, verdict: OomVerdict) -> Blame:
        if verdict.cause in OWN_LIMITS:
            spec = self._evidence.spec_at(verdict.pod, verdict.at)
            is_shared = verdict.cause is Cause.POD_LIMIT and len(spec.running) > 1
            return _itself(verdict, None if is_shared else verdict.container)
        if verdict.cause is Cause.OTHER_CGROUP_LIMIT:
            unit = _unit((verdict.kill.exhausted and verdict.kill.exhausted.path) or "")
            return Blame(Party("host", unit, node=verdict.node), _basis(verdict), Resource.MEMORY)
        if signs := self._statuses.signs(verdict):
            culprit = workload_party(verdict.pod, verdict.container)
            return Blame(culprit, "likely", Resource.MEMORY, verdict.pod, signs=signs)
        if self._statuses.node_exhausted(verdict):
            blame = blame_shortage(Shortage(self._evidence, verdict.node_id, Resource.MEMORY, [verdict]))
            if blame.growth:
                return replace(blame, basis="likely")
        is_sequel = verdict.doubt is OomDoubt.REPORT_CUT and Cause.NODE_MEMORY in verdict.causes_that_fit
        shortage = self._statuses.shortage_then(verdict) if is_sequel else None
        if shortage and are_within(shortage.span[1], verdict.at, _KILLED_IN_AN_EPISODE_S):
            blame = self._of_shortage(shortage)
            return blame if blame.culprit == UNKNOWN else replace(blame, basis="likely")
        is_usual = self._statuses.may_be_own_limit(verdict)
        return Blame(UNKNOWN, "undetermined", Resource.MEMORY, may_be_own_limit=is_usual)

    def _of_outage(self, verdict: EvictionVerdict) -> Blame | None:
        """Return the blame of the memory shortage that a node fell silent in, before it was tainted."""
        shortage = verdict.outage and self._near(verdict, Resource.MEMORY, verdict.outage, _FALLS_SILENT_S)
        if not shortage or (seconds_between(shortage.span[0], verdict.outage) or -1) < 0:
            return None
        blame = self._of_shortage(shortage)
        return blame if blame.culprit == UNKNOWN else replace(blame, basis="likely")

    def _of_image_gc(self, series: Verdict) -> Blame:
        """Return whom a series of image GC passes is blamed on.

        Passes that delete nothing on a disk that is nearly full are no fault of the threshold.
        """
        facts = series.facts
        if not isinstance(facts, GcFacts) or facts.outcome != "short":
            return Blame(Party("setting", HIGH), _basis(series), Resource.DISK)
        if shortage := self._near(series, Resource.DISK, series.end, _GC_PERIOD_S):
            return self._of_shortage(shortage)
        if series not in self._with_deletions:
            start = facts.eviction_used_percent or DEFAULT_EVICTION_START_PERCENT
            if (facts.highest_usage_percent or 100) >= min(start, DEFAULT_EVICTION_START_PERCENT):
                return Blame(UNKNOWN, "undetermined", Resource.DISK)
        return Blame(Party("setting", HIGH), _basis(series), Resource.DISK)

    def of(self, verdict: Verdict) -> Blame:
        cause = verdict.cause
        if shortage := self._shortages.get(verdict):
            return self._of_shortage(shortage)
        if isinstance(verdict, OomVerdict):
            return self._of_oom_kill(verdict)
        if cause is Cause.UNDETERMINED:
            return Blame(UNKNOWN, "undetermined", None)
        if cause in (*STORAGE_LIMITS, Cause.PROBE_FAILURE, Cause.GRACE_PERIOD):
            return _itself(verdict, verdict.container)
        if isinstance(verdict, EvictionVerdict):
            return self._of_outage(verdict) or _controller(verdict)
        if cause is Cause.GC_THRESHOLD:
            if (series := verdict.caused_by or verdict) not in self._of_series:
                blame = self._of_image_gc(series)
                account = blame.account or account_of(Shortage(self._evidence, series.node_id, Resource.DISK, [series]))
                self._of_series[series] = replace(blame, account=account)
            return self._of_series[series]
        culprit = Party("setting", MAX_AGE) if cause is Cause.MAX_AGE else Party("host", node=verdict.node)
        return Blame(culprit, _basis(verdict), None)
