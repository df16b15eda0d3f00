"""Why a controller removed pods, and which of its own settings bears on that."""

from forensics.problems.root_causes import RootCause
from forensics.verdicts.evictions import EvictionVerdict
from parsers.records.node_logs import Reason

NAMES = {
    "karpenter": "Karpenter",
    "cluster-autoscaler": "cluster-autoscaler",
    "descheduler": "The descheduler",
    "vpa": "The Vertical Pod Autoscaler",
    "scheduler": "The scheduler",
    "kubelet": "The kubelet",
    "taint": "A NoExecute taint",
    "drain": "A drain",
}
_NOT_READY = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable", Reason.NOT_READY)
_DO_NOT_DISRUPT = 'the annotation karpenter.sh/do-not-disrupt: "true"'
_DRIFTS = "That edit marks the whole pool as drifted and replaces every node, so pace it with disruption.budgets."


def _karpenter(reason: str) -> str:
    if reason == Reason.SPOT:
        return (
            "The provider took a spot instance back, which no disruption budget or annotation stops. Require"
            " karpenter.sh/capacity-type: on-demand for pods that cannot bear that."
        )
    if reason == Reason.PAST_BUDGET:
        return (
            "Raise or remove the NodePool's terminationGracePeriod: once it runs out, Karpenter deletes pods whatever"
            f" their disruption budget or annotations say. {_DRIFTS}"
        )
    if reason in ("Underutilized", "Empty", "Consolidation"):
        return (
            "In the NodePool, raise disruption.consolidateAfter or set disruption.consolidationPolicy to WhenEmpty. To"
            f" spare only these pods, give them {_DO_NOT_DISRUPT}."
        )
    if reason == "Drifted":
        return (
            "Schedule drift with the NodePool's disruption.budgets for the reason Drifted, and pin the node class's"
            " image. Pin the one that the nodes have: any other replaces them all once more."
        )
    if reason == Reason.FORCEFUL:
        return (
            "The node expired, was interrupted or was deleted. Karpenter's log says which; if it expired, raise the"
            f" NodePool's expireAfter. {_DRIFTS}"
        )
    if reason == "Expired":
        return f"Raise the NodePool's expireAfter, or set it to Never. {_DRIFTS}"
    return (
        "Karpenter's log gives its reason. Against consolidation or drift, use the NodePool's disruption.budgets or"
        f" give these pods {_DO_NOT_DISRUPT}. Neither stops a spot interruption."
    )


def _taint(evictions: list[EvictionVerdict], key: str | None) -> str:
    if any(eviction.is_device_taint for eviction in evictions):
        return (
            "Find who tainted the device (a DeviceTaintRule or its driver), or tolerate that in the pod's"
            " ResourceClaim."
        )
    if key in _NOT_READY:
        return "Find why the node stopped reporting. To ride out short outages, raise tolerationSeconds for that taint."
    if key:
        return f"Add the taint {key} as NoSchedule instead, which spares running pods, or let these pods tolerate it."
    return (
        "Find which NoExecute taint the node had, and who set it: `kubectl get nodes -o"
        " custom-columns=NAME:.metadata.name,TAINTS:.spec.taints`"
    )


def controller_advice(problem: RootCause) -> str:
    evictions = [harm for harm in problem.harms if isinstance(harm, EvictionVerdict)]
    reason, has_budget = (
        problem.reasons[0] if problem.reasons else None,
        any(eviction.budget_exists for eviction in evictions),
    )
    match problem.culprit.name:
        case "karpenter":
            return _karpenter(reason or "")
        case "cluster-autoscaler":
            return (
                "To keep a pod through scale-downs, give it the annotation"
                ' cluster-autoscaler.kubernetes.io/safe-to-evict: "false".'
                " On a cluster of your own, lower --scale-down-utilization-threshold."
            )
        case "descheduler":
            strategy = f"the {reason} strategy" if reason else "the strategy that chose it"
            return f"In the descheduler's policy, exclude this namespace from {strategy}, or switch that off."
        case "vpa":
            return (
                "Set the VerticalPodAutoscaler's updatePolicy.updateMode to Initial or Off, so that it stops"
                " evicting pods to resize them."
            )
        case "scheduler":
            who = next(
                (eviction.facts.preemptor for eviction in evictions if eviction.facts.preemptor), "the preemptor"
            )
            return (
                f"Add capacity. If {who} can wait for room, give it a new PriorityClass with preemptionPolicy: Never;"
                " that field of an existing class cannot be edited."
            )
        case "kubelet":
            return "Leave room on the node for the requests of its critical pods."
        case "taint":
            return _taint(evictions, reason)
        case "drain":
            budget = " A disruption budget already paced it." if has_budget else ""
            return (
                f"Someone ran kubectl drain, which is meant to do this.{budget} If the timing hurt, drain when these"
                " pods can move."
            )
    return f"Ask whoever runs {problem.culprit.name} why it evicts pods, and look at its own settings."
