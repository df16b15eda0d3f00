"""A replay's reasons and side effects in words."""

from collections import Counter

from forensics.evidence.settings import HIGH, LOW
from forensics.history.queries import HOUR_MS
from forensics.mechanisms.disk import EvictionStart
from forensics.narration.history import rate, roughly
from forensics.replays import reasons
from forensics.replays.reasons import Plain, Risk
from reports.document import Fate
from reports.spelling import count, listed, size

_RANKS_BEFORE = "so that pod ranks before it. It is spared if that frees enough."
_FATES: dict[Fate, str] = {
    "avoided": "avoided",
    "changed": "changed",
    "still_happens": "still happening",
    "unknown": "unknown",
}
_PLAIN = {
    Plain.CAUSE_UNKNOWN: "Its cause is undetermined, so there is nothing to replay.",
    Plain.LIMIT_UNKNOWN: "Which limit ran out is undetermined, so there is nothing to replay.",
    Plain.NOTHING_CHANGED: "Nothing that decided it is changed.",
    Plain.TOTAL_USE_UNKNOWN: (
        "Reservations move the limit for all pods, and the evidence does not give their total use."
    ),
    Plain.RECOVERY_UNKNOWN: "The evidence does not say whether the node had already recovered when it refused the pod.",
    Plain.DURATION_UNKNOWN: "The evidence does not say how long the pressure would have lasted.",
    Plain.RANKING_UNKNOWN: "The kubelet's ranking is not in the evidence, so the other candidates are unknown.",
    Plain.RIVALS_UNKNOWN: "Its place would depend on other pods' usage or priority, which the evidence does not give.",
    Plain.STILL_FIRST: "It still ranks first among the pods that can be evicted.",
    Plain.HOLDING_UNKNOWN: "The evidence does not show how much the limited pod held when the node ran short.",
    Plain.CRITICAL_ADMITTED: "A critical pod is admitted under any pressure.",
    Plain.NO_LONGER_BEST_EFFORT: (
        "Under MemoryPressure only BestEffort pods are refused, and a request makes it Burstable."
    ),
    Plain.PREEMPTION: "Preemption weighs every pod's priority and requests, and is not replayed.",
    Plain.FULLNESS_UNKNOWN: "The evidence does not say how full the disk was.",
    Plain.LOW_SETS_AMOUNT: f"{LOW} sets how much a pass frees, not whether it runs.",
    Plain.TARGET_UNKNOWN: "The disk's size is unknown, so the new target is too.",
    Plain.AGE_UNKNOWN: "The evidence does not say how long the kubelet had known this image.",
    Plain.GC_IGNORES_EVICTION: f"Image GC ignores the eviction thresholds. {HIGH} is the setting that matters.",
    Plain.RECLAIM_IGNORES_GC: "Eviction reclaim ignores the image GC thresholds.",
    Plain.MAX_AGE_OFF: "imageMaximumGCAge 0 switches deletion by age off.",
    Plain.UNUSED_LONGER: "The image was unused for longer than that too.",
    Plain.UNUSED_UNKNOWN: "The evidence does not say how long the image had been, or would have stayed, unused.",
    Plain.PART_OF_POD_LIMIT: "Another container's limit is part of the pod's.",
    Plain.DEMAND_UNKNOWN: "The evidence does not show which limit ran out, or how much was wanted.",
    Plain.TABLE_UNKNOWN: "The kernel's task table or the node's size is not in the evidence.",
    Plain.GROWTH_UNKNOWN: (
        "That depends on how fast memory grew and in which pods, which the kernel's report does not show."
    ),
    Plain.DIES_ALONE: "The same process is killed, but it no longer takes the rest of its container with it.",
}
_RISKS = {
    Risk.OOM_FIRST: "With less in reserve, the kernel's OOM killer is more likely to act first.",
    Risk.NEXT_IS_EVICTED: "The next pod in the ranking is evicted in its place.",
    Risk.PODS_EVICTED_TOO: "Pods would be evicted too, if that did not free enough.",
    Risk.PRESSURE_BEFORE_GC: (
        f"With {HIGH} past the eviction threshold, the node gets DiskPressure before GC ever runs."
    ),
    Risk.CHILD_DIES_UNSEEN: "A child can then die while its container runs on, and no status shows it.",
}


def _amount(amount: int, in_bytes: bool) -> str:
    return size(amount) if in_bytes else f"{amount:,}"


def _reclaim(start: EvictionStart) -> str:
    assumed = " (if images share the node's filesystem)" if start.assumes_one_filesystem else ""
    return f"eviction starts above {start.used_percent:.4g}% used{assumed} and deletes every unused image"


def _cap_too_high(why: reasons.CapTooHigh) -> str:
    held, limit = _amount(why.held, why.in_bytes), _amount(why.limit, why.in_bytes)
    if why.limit >= why.held:
        return f"{why.holder} held {held} when it was measured, which a limit of {limit} allows."
    if why.room is None:
        return f"{why.holder} held {held}, but the evidence does not show whether the node has room for {limit}."
    return (
        f"{why.holder} held {held}. The node is only shown to have room for {_amount(max(0, why.room), why.in_bytes)},"
        f" so {limit} may still leave it short."
    )


def _means_bytes(effect: reasons.MeansBytes) -> str:
    means = f"{effect.key}={effect.value} means {size(effect.amount)}"
    if effect.is_threshold:
        return f"{means} free, not {effect.amount}%. It all but switches the threshold off."
    return f"{means}. Mebibytes are spelled Mi."


def describe_why(why: reasons.Why) -> str:
    match why:
        case Plain():
            return _PLAIN[why]
        case reasons.Unchanged(key):
            return f"{key} was the threshold met, and it is unchanged."
        case reasons.MetNoLater(key):
            return f"{key} rises, so it is met no later."
        case reasons.NoFigures(key, value):
            return f"The evidence does not give the figures to set against {key}={value}."
        case reasons.StillUnder(free, floor, in_bytes):
            return f"{_amount(free, in_bytes)} was free, which is under the new {_amount(floor, in_bytes)} too."
        case reasons.NotAtThatMoment(free, floor, in_bytes):
            return (
                f"{_amount(free, in_bytes)} was free, above the new {_amount(floor, in_bytes)}, so not at that moment."
                " The eviction ended the decline, so how far it would have gone is unknown."
            )
        case reasons.BecomesCritical(priority):
            return f"Priority {priority} makes it critical, and the kubelet never evicts a critical pod."
        case reasons.WithinRequest(usage_bytes, request_bytes, rival):
            return (
                f"It used {size(usage_bytes)}, within the new request of {size(request_bytes)}, while {rival} was"
                f" over its own, {_RANKS_BEFORE}"
            )
        case reasons.Outranked(priority, rival, rivals_priority):
            return f"Its priority {priority} is above the {rivals_priority} of {rival}, {_RANKS_BEFORE}"
        case reasons.OwnLimitFirst(limit, is_memory):
            return (
                f"It would reach the new {size(limit)} limit first, and be"
                f" {'OOM-killed' if is_memory else 'evicted'} there unless it can shrink."
            )
        case reasons.HolderCapped(holder, held, limit, room, in_bytes):
            return (
                f"{holder} held {_amount(held, in_bytes)}. At {_amount(limit, in_bytes)} it stays within the"
                f" {_amount(room, in_bytes)} that the node has room for, so the node does not run short."
            )
        case reasons.CapTooHigh():
            return _cap_too_high(why)
        case reasons.GcNoLater(logged, high):
            return f"{HIGH} was {logged}, so {high} starts image GC no later."
        case reasons.NotRestarted(high, logged):
            return f"The settings already say {high}, but the kubelet ran with {logged}. Check that it was restarted."
        case reasons.StillOver(usage, high):
            return f"The disk reached {usage}%, which is not under {high}."
        case reasons.KeptSizeUnknown(usage, high):
            return f"{usage}% is under {high}, but the disk's size is unknown, so what the kept images add is too."
        case reasons.GcLater(usage, high, fullest):
            return (
                f"{usage}% is under {high}, but with the images kept the disk reaches about {fullest}%, so GC runs"
                " later."
            )
        case reasons.ReclaimInstead(usage, start):
            return f"Image GC would not run at {usage}%, but {_reclaim(start)}."
        case reasons.ReclaimLater(usage, high, start):
            return f"{usage}% is under {high}, but {_reclaim(start)}, so they go a little later."
        case reasons.ReclaimUnknown(usage, high):
            return (
                f"{usage}% is under {high}, but eviction reclaim deletes images too, and its threshold is not in the"
                " evidence."
            )
        case reasons.UnderThreshold(fullest, high):
            return f"The disk was at most {fullest}% full, which is under {high}. That holds until it fills further."
        case reasons.TargetFalls(wanted, now, freed_before):
            return (
                f"The target falls from {size(wanted)} to about {size(now)}, and {size(freed_before)} was freed before"
                " this image."
            )
        case reasons.NotEnough(was, limit):
            return f"It needed more than {size(was)}, so {size(limit)} is not enough."
        case reasons.MayBeEnough(was, limit):
            return (
                f"It needed more than {size(was)}. What is stopped at its limit never shows how much more, so"
                f" {size(limit)} may or may not be enough."
            )
        case reasons.GrowsOn(bytes_per_hour, watched_ms, was, limit):
            grew = f"It grew {rate(bytes_per_hour, watched_ms)} and had not levelled off"
            if not limit:
                return f"{grew}, so without a limit it would go on to take the node's memory."
            later = roughly((limit - was) / bytes_per_hour * HOUR_MS)
            return f"{grew}, so at {size(limit)} it is killed about {later} later."
        case reasons.HasHeadroom(level, peak, limit):
            spare = f", which leaves {size(limit - peak)} of {size(limit)} for what tipped it over" if limit else ""
            return f"It held level at {size(level)} and was never sampled above {size(peak)}{spare}."
        case reasons.SpikeUnsampled(level, was):
            return f"It held level at {size(level)}, then spiked past {size(was)} between samples. How far is unknown."
        case reasons.StillHighest(adjustment):
            return f"oom_score_adj becomes {adjustment}, and it still has the highest score."
        case reasons.OtherScoresHigher(adjustment, name, pid):
            return f"oom_score_adj becomes {adjustment} for all its processes, so {name} (pid {pid}) scores higher."


def describe_side_effect(effect: reasons.SideEffect) -> str:
    match effect:
        case Risk():
            return _RISKS[effect]
        case reasons.Displaced(pod, spared):
            return f"{pod} is evicted before {spared}."
        case reasons.KilledInstead(process):
            return f"The kernel kills {process} in its place."
        case reasons.MeansBytes():
            return _means_bytes(effect)
        case reasons.SwitchesOff(key, value):
            return f"{key}={value} switches that threshold off."
        case reasons.MeansFloor(key, value, used_percent):
            return f"{key}={value} is a floor on free space: it acts above {used_percent:g}% used."
        case reasons.DoesNotFit(pod, node, request, free, allocatable):
            return (
                f"{pod} would no longer fit {node or 'its node'}: it would request {size(request)}, and the other pods"
                f" leave {size(free)} of the {size(allocatable)} that the node can allocate."
            )
        case reasons.BelowItsUse(pod, container, limit, used):
            return (
                f"Container {container} of {pod} was sampled at {size(used)}, so at a limit of {size(limit)} it is"
                " OOM-killed unless it can shrink."
            )
        case reasons.DropsDefaults(defaults):
            return (
                "Setting only this in evictionHard drops its other defaults"
                f" ({listed(list(map(' '.join, defaults)), 5)})."
                " List them too; the replay assumes that you do."
            )
        case reasons.StillOmits(signals):
            return (
                f"evictionHard still omits {listed(signals, 5)}, so nothing guards"
                f" {'it' if len(signals) == 1 else 'them'}."
            )


def what_if_headline(fates: list[Fate]) -> str:
    counted = Counter(fates)
    tally = listed([f"{counted[fate]:,} {words}" for fate, words in _FATES.items() if counted[fate]], 4)
    return f"Of {count(len(fates), 'finding')}: {tally}." if fates else "The evidence holds no finding to replay."
