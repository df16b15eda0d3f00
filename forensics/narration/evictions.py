"""Evictions and episodes of node pressure in words."""

import re

from forensics.evidence.moments import seconds_between
from forensics.narration import missing
from forensics.narration.names import Narrative, pod_name, resource_name, the_node
from forensics.verdicts.evictions import Decided, EvictionDoubt, EvictionVerdict, Ranking
from forensics.verdicts.pressure import PressureVerdict
from parsers.records.node_logs import Controller, Reason
from parsers.wordings.wording import UID
from reports.causes import PRESSURES, STORAGE_LIMITS, Cause
from reports.parts import Detail, Missing
from reports.spelling import count, duration, listed, sentence, size

_ORDERS = {
    Cause.PID_PRESSURE: "lower priority first, then more processes",
    Cause.INODE_PRESSURE: "lower priority first, then more inodes",
}
_ORDER_BY_BYTES = "pods over their requests first, then lower priority, then those furthest over"
_CALLERS: dict[str, str] = {
    Controller.KARPENTER: "Karpenter",
    Controller.DESCHEDULER: "The descheduler",
    Controller.VPA: "The Vertical Pod Autoscaler's updater",
}
_NOTABLE_EPISODE_S = 20
AUDIT_LOG = Missing("The caller, from the API server's audit log", 'grep \'"subresource":"eviction"\' audit.log')


def _place(verdict: EvictionVerdict, place: Ranking) -> str:
    facts, rival = verdict.facts, place.rival
    text = f"It ranked {'first' if facts.rank == 1 else f'number {facts.rank}'} of {place.ranked.of()}"
    if place.exempt_before:
        text += f", after {listed(place.exempt_before)}, which is exempt as critical"
    if not rival:
        return f"{text}; no other pod could be evicted" if facts.ranking_complete else text
    if place.decided is Decided.BY_REQUEST:
        return f"{text}: it was over its request, and the next, {rival.pod}, was not"
    if place.decided is Decided.BY_PRIORITY:
        both = "both it and the next were over their requests, and " if rival.over_request else ""
        return f"{text}: {both}its priority {facts.priority} is below the {rival.priority} of {rival.pod}"
    if place.decided is Decided.BY_SAMPLES:
        return (
            f"{text}: at the same priority, it was further over its request than the next, {rival.pod}, whose last"
            f" sample is {size(rival.sampled_bytes or 0)} against a request of {size(rival.request_bytes or 0)}"
        )
    return f"{text}. The kubelet ranks {_ORDERS.get(verdict.cause, _ORDER_BY_BYTES)}"


def _used(verdict: EvictionVerdict) -> str:
    """Return the clause on what the pod used.

    The kubelet's message names only the containers that are over their own requests.
    """
    facts, names = verdict.facts, [use.container for use in verdict.uses if use.container]
    where = " outside volumes" if verdict.cause is Cause.DISK_PRESSURE else ""
    largest = sorted(verdict.uses, key=lambda use: -use.usage_bytes)
    each = listed([f"{use.container} {size(use.usage_bytes)}" for use in largest if use.container])
    if facts.usage_bytes is None:
        return f" Its message is cut, after these containers' use{where}: {each}." if each else ""
    if verdict.figures_are_the_pods or not names:  # Stored records may hold only the sums.
        who = "It" if verdict.figures_are_the_pods else "Its containers that were over their requests"
    else:
        who = f"Its container {names[0]}" if len(names) == 1 else f"Together {len(names)} of its containers"
    requested = f"requested {size(facts.request_bytes)}" if facts.request_bytes else "had no request"
    return f" {who} used {size(facts.usage_bytes)}{where}{f' ({each})' if len(names) > 1 else ''} and {requested}."


def _refused(verdict: EvictionVerdict) -> str:
    pod, node, condition = pod_name(verdict.pod), sentence(the_node(verdict)), verdict.facts.condition
    if condition == "NodeShutdown":
        return f"{node} was shutting down, so it refused {pod}."
    had = f"{node} had {listed(condition.split()) if condition else 'a pressure condition'}"
    if verdict.had_run:
        return f"{had}, so it refused {pod}, which was running: a kubelet that restarts admits every pod anew."
    return f"{had}, so it refused {pod}, which never ran. Kubernetes calls that Evicted all the same."


def _under_pressure(verdict: EvictionVerdict) -> str:
    facts, figures = verdict.facts, ""
    if facts.available_bytes is not None and facts.threshold_bytes:
        figures = f" ({size(facts.available_bytes)} free, threshold {size(facts.threshold_bytes)})"
    elif facts.available_count is not None and facts.threshold_count:
        figures = f" ({facts.available_count:,} free, threshold {facts.threshold_count:,})"
    return (
        f"{sentence(the_node(verdict))} was low on {resource_name(verdict.cause)}{figures}, so the kubelet evicted"
        f" {pod_name(verdict.pod)}.{_used(verdict)}"
    )


def _over_storage(verdict: EvictionVerdict) -> str:
    facts = verdict.facts
    limit, volume = (
        f"{size(facts.limit_bytes)} " if facts.limit_bytes else "",
        f"{facts.volume} " if facts.volume else "",
    )
    what = {
        Cause.EMPTYDIR_LIMIT: f"its emptyDir {volume}outgrew its {limit}sizeLimit",
        Cause.CONTAINER_STORAGE_LIMIT: (
            f"container {verdict.container} wrote more than its {limit}ephemeral-storage limit"
        ),
        Cause.POD_STORAGE_LIMIT: f"it wrote more than the {limit}sum of its containers' ephemeral-storage limits",
    }[verdict.cause]
    return f"The kubelet evicted {pod_name(verdict.pod)} because {what}. Node pressure played no part."


def _on_request(verdict: EvictionVerdict) -> str:
    pod, node, reason = pod_name(verdict.pod), the_node(verdict), verdict.stated_reason
    if reason == Reason.PAST_BUDGET:
        return (
            f"Karpenter deleted {pod} outright, because the terminationGracePeriod of {node} was running out. That"
            " bypasses disruption budgets and the do-not-disrupt annotation."
        )
    if reason == Reason.SPOT:
        why = f", because the cloud was taking {verdict.node or 'its node'}, a spot machine, back"
    elif reason == Reason.FORCEFUL:
        why = f", giving the reason Forceful Termination: {node} had expired, was interrupted or was deleted"
    elif verdict.caller == Controller.DESCHEDULER:
        why = f" under its {reason} strategy" if reason else ""
    elif verdict.caller == Controller.AUTOSCALER:
        why = f" to scale the cluster down by removing {verdict.node or 'its node'}"
    elif verdict.caller == Controller.VPA:
        why = " to apply new resource requests"
    else:
        why = f", giving the reason {reason}" if reason else ""
    if verdict.is_reason_likely:
        what = "a spot interruption" if reason == Reason.SPOT else f"a disruption ({reason})"
        why = f", likely for {what} that it had just announced; nothing shows which node the pod ran on"
    held_up = " Its disruption budget held the eviction up at first." if verdict.budget_exists else ""
    if verdict.caller:
        text = f"{_CALLERS.get(verdict.caller, verdict.caller)} removed {pod} through the Eviction API{why}"
    else:
        why = why or ", as a drain, an autoscaler or a descheduler does"
        text = f"{sentence(pod)} was removed through the Eviction API{why}"
    return f"{text}.{held_up or ' The kubelet did not choose it.'}"


def _for_a_taint(verdict: EvictionVerdict) -> str:
    pod, node = pod_name(verdict.pod), verdict.node or "its node"
    if verdict.is_device_taint:
        return f"{sentence(pod)} was deleted because a device that it had claimed got a NoExecute taint."
    if verdict.taint_key:
        had = f"had the NoExecute taint {verdict.taint_key}, which the pod did not tolerate, or no longer"
    elif verdict.stated_reason == Reason.NOT_READY:
        had = "had a NoExecute taint that the pod did not tolerate, or no longer. The node had become NotReady"
    else:
        had = "had a NoExecute taint that the pod did not tolerate, or no longer"
    return f"The taint manager deleted {pod}, because {node} {had}."


def _is_uid(name: str | None) -> bool:
    return bool(re.fullmatch(UID, name or ""))


def _by_others(verdict: EvictionVerdict) -> str:
    pod, node, facts = pod_name(verdict.pod), the_node(verdict), verdict.facts
    if verdict.cause is Cause.ADMISSION_REJECTED:
        return _refused(verdict)
    if verdict.cause is Cause.PREEMPTION:
        preemptor = f"the pod with UID {facts.preemptor}" if _is_uid(facts.preemptor) else facts.preemptor
        for_whom = f"{preemptor}, which has" if preemptor else "a pod of"
        return (
            f"The scheduler preempted {pod} to make room on {node} for {for_whom} higher priority. Requests decide"
            " this, not usage."
        )
    if verdict.cause is Cause.API_EVICTION:
        return _on_request(verdict)
    if verdict.cause is Cause.TAINT:
        return _for_a_taint(verdict)
    if verdict.cause is Cause.KUBELET_PREEMPTION:
        on = f" on {verdict.node}" if verdict.node else ""
        return f"The kubelet{on} stopped {pod} to make room for a critical pod. Requests decide this, not usage."
    why = " because the cloud took the spot machine back" if verdict.stated_reason == Reason.SPOT else ""
    return f"{sentence(node)} was shutting down{why}, so the kubelet stopped {pod}."


def _in_doubt(verdict: EvictionVerdict, doubt: EvictionDoubt) -> str:
    pod, limit = pod_name(verdict.pod), "; a storage limit also fits" if verdict.may_be_a_storage_limit else ""
    return {
        EvictionDoubt.SOME_STORAGE_LIMIT: (
            f"The kubelet evicted {pod} with no sign of node pressure, so a storage limit did it: an emptyDir's, a"
            " container's or the pod's. The log does not say which."
        ),
        EvictionDoubt.SOME_PRESSURE: (
            f"The kubelet evicted {pod} under node pressure, but the evidence does not name the resource. Usually it"
            " is memory or disk space; inodes or PIDs also fit."
        ),
        EvictionDoubt.BARE_CONDITION: (
            f"{sentence(pod)} is marked as a DisruptionTarget, and describe hides the reason. Usually that is a"
            " drain; preemption, a taint or node pressure also fit."
        ),
        EvictionDoubt.NOTHING: (
            f"{sentence(pod)} was evicted, and the evidence does not say why. Usually the node was short of memory or"
            f" disk, and evicted or refused it{limit}."
        ),
    }[doubt]


def describe_eviction(verdict: EvictionVerdict) -> Narrative:
    details, needed = [], []
    if verdict.facts.setting:
        details.append(Detail("Setting", f"{verdict.facts.setting.replace('.', ' ', 1)} is {verdict.threshold_as_set}"))
    if verdict.unnamed_containers:
        others = listed(verdict.unnamed_containers)
        details.append(
            Detail(
                "Usage",
                f"The kubelet names only containers over their own requests, so it gives no figure for {others}",
            )
        )
    if verdict.taints_shown:
        keys = listed(verdict.taints_shown)
        details.append(Detail("Taint", f"A node in the evidence has {keys}, but nothing shows where this pod ran"))
    if verdict.place:
        details.append(Detail("Ranking", _place(verdict, verdict.place)))
    if verdict.pod.last_phase == "Succeeded":
        details.append(
            Detail("Status", "The pod shows as Succeeded, because its containers exited 0 when told to stop")
        )
    if verdict.doubt:
        summary = _in_doubt(verdict, verdict.doubt)
        needed = [missing.pod_status(verdict.pod), missing.pod_events(verdict.pod)]
        if verdict.doubt is EvictionDoubt.SOME_PRESSURE:
            needed += missing.kubelet_log(verdict)
    elif verdict.cause in PRESSURES:
        summary = _under_pressure(verdict)
    elif verdict.cause in STORAGE_LIMITS:
        summary = _over_storage(verdict)
    else:
        summary = _by_others(verdict)
        if verdict.cause is Cause.API_EVICTION and not verdict.caller:
            needed = [AUDIT_LOG]
        elif _is_uid(uid := verdict.facts.preemptor):
            needed = [missing.pod_of_uid("The name of the pod that took its place", uid or "")]
    return Narrative(summary, details, needed)


def describe_pressure(verdict: PressureVerdict) -> Narrative:
    facts, lasted_s = verdict.facts, seconds_between(verdict.start, verdict.end) or 0
    at_least = "" if verdict.is_logged else "at least "
    impacts = (("evicted", facts.evicted), ("refused", facts.rejected))
    if cost := [f"{verb} {at_least}{count(pods, 'pod')}" for verb, pods in impacts if pods]:
        outcome = f"The kubelet {' and '.join(cost)}."
    elif verdict.stayed_in_grace:
        outcome = "It was a soft threshold, and its grace period had not run out."
    elif verdict.reclaim_sufficed:
        outcome = "Deleting dead containers and unused images was enough, so no pod was evicted."
    elif verdict.found_nobody:
        outcome = "The kubelet found no pod that it may evict."
    else:
        outcome = "The evidence names no pod that was evicted for it."
    details = []
    if verdict.reclaim_failed:
        details.append(Detail("Reclaim", "The kubelet first tried to delete unused images and containers, with errors"))
    if verdict.exempt and not facts.evicted:
        details.append(
            Detail("Exempt", f"It passed over {listed(verdict.exempt)}: static and critical pods are never evicted")
        )
    resource = "disk space or inodes" if verdict.may_be_inodes else resource_name(verdict.cause)
    lasted = f" over a span of {duration(lasted_s)}" if lasted_s >= _NOTABLE_EPISODE_S else ""
    return Narrative(
        f"{sentence(the_node(verdict))} met an eviction threshold for {resource}{lasted}. {outcome}", details, []
    )
