"""Replay one finding under changes, with the mechanisms that explain it. What evidence cannot show is `unknown`."""

from math import ceil
from typing import NamedTuple

from forensics.changes import Changes
from forensics.evidence import Evidence
from forensics.explain.drafts import Explained
from forensics.identity import PodRecord, requested
from forensics.mechanisms import image_gc, oom
from forensics.mechanisms.eviction import CRITICAL_PRIORITY, Candidate, ranked
from forensics.occurrences.evictions import pressure_cause
from forensics.occurrences.pressure import causes_of_condition
from forensics.settings import HIGH, LOW, Settings, Value, threshold
from parsers.quantities import duration_s, quantity
from reports.document import PRESSURES, Facts, Verdict
from reports.wording import size

_SEVERITY: tuple[Verdict, ...] = ("still_happens", "unknown", "changed", "avoided")


class Replay(NamedTuple):
    verdict: Verdict
    why: str
    side_effect: str | None = None


def _meaning(key: str, text: str | None) -> object:
    if text is None or "Period" in key or "Age" in key:
        return duration_s(text or "")
    return threshold(text) if key.startswith("eviction") else quantity(text) or text


def applied(settings: Settings, changes: Changes) -> Settings:
    values = settings.values | {key: Value(text, "what-if") for key, text in changes.settings.items()}
    return Settings(values, minor=settings.minor)


def eviction_point(evidence: Evidence, machine: str | None, settings: Settings) -> float | None:
    """Return how full the image filesystem gets, in percent, before eviction reclaims images. 100 is never."""
    if "evictionHard" not in settings.values and "evictionHard.imagefs.available" not in settings.values:
        return None
    capacity = evidence.capacity(machine, "imagefs.available")
    is_apart = capacity is not None and capacity != evidence.capacity(machine, "nodefs.available")
    floors = [0.0]
    for name in ("evictionHard", "evictionSoft"):
        for signal, each in settings.thresholds(name).items():
            if not each.is_disabled and (
                signal == "imagefs.available" or (signal == "nodefs.available" and not is_apart and capacity)
            ):
                if each.percent is None and not capacity and (each.amount or 0) > 1 << 20:
                    return None
                floors.append(each.percent or 100 * (each.amount or 0) / (capacity or 1 << 40))
    return 100 - max(floors)


class Replayer:
    def __init__(self, evidence: Evidence, explained: Explained, changes: Changes) -> None:
        self.evidence, self.explained, self.changes = evidence, explained, changes
        self.finding, self.facts, self.pod = explained.finding, explained.finding.facts, explained.pod or PodRecord()
        self.before = evidence.settings(explained.machine)
        self.after = applied(self.before, changes)
        self.changed = [
            key for key, text in changes.settings.items() if _meaning(key, text) != _meaning(key, self.before.text(key))
        ]

    def run(self) -> Replay:
        kind, cause = self.finding.kind, self.finding.cause
        if kind == "oom_kill":
            results = [self._memory_limit(), self._oom_ranking(), self._node_memory()]
        elif cause == "undetermined":
            return Replay("unknown", "Its cause is undetermined, so there is nothing to replay.")
        elif cause == "gc_threshold":
            results = [self._gc_high(), self._gc_low(), self._gc_others()]
        elif cause == "max_age":
            results = [self._maximum_age()]
        elif cause == "eviction_reclaim":
            results = [self._thresholds(("disk_pressure", "inode_pressure")), self._gc_is_not_reclaim()]
        elif cause == "admission_rejected":
            results = [self._admission(), self._thresholds(causes_of_condition(self.facts.get("condition")))]
        elif cause in PRESSURES:
            results = (
                [self._thresholds((cause,)), self._ranking(), self._limit_comes_first()]
                if kind == "eviction"
                else [self._thresholds((cause,))]
            )
        else:
            results = [self._scheduling()]
        if found := [result for result in results if result]:
            return max(found, key=lambda result: _SEVERITY.index(result.verdict))
        if cause == "undetermined":
            return Replay("unknown", "Which limit ran out is undetermined, so there is nothing to replay.")
        return Replay("still_happens", "Nothing that decided it is changed.")

    # Images

    def _gc_high(self) -> Replay | None:
        if HIGH not in self.changes.settings:
            return None
        high, logged = (
            self.after.number(HIGH) or 0,
            self.facts.get("high_threshold_percent") or self.before.number(HIGH),
        )
        if logged is not None and high <= logged:
            return Replay("still_happens", f"{HIGH} was {logged}, so {high} starts image GC no later.")
        if HIGH not in self.changed:
            return Replay(
                "unknown",
                f"The settings already say {high}, but the kubelet ran with {logged}. Check that it was restarted.",
            )
        series = self.explained.cause_of_it.finding.facts if self.explained.cause_of_it else self.facts
        usage = self.facts.get("highest_usage_percent") or self.facts.get("usage_percent")
        if usage is None:
            return Replay("unknown", "The evidence does not say how full the disk was.")
        if image_gc.triggers(usage, high):
            return Replay("still_happens", f"The disk reached {usage}%, which is not under {high}.")
        # What the passes deleted would have stayed on the disk.
        kept = sum(each["freed_bytes"] or 0 for each in series.get("passes", ())[:-1])
        capacity = self.evidence.capacity(self.explained.machine, "imagefs.available") or series.get(
            "capacity_min_bytes"
        )
        if kept and not capacity:
            return Replay(
                "unknown",
                f"{usage}% is under {high}, but the disk's size is unknown, so what the kept images add is too.",
            )
        fullest = int(series.get("highest_usage_percent") or usage) + (
            ceil(100 * kept / capacity) if kept and capacity else 0
        )
        if image_gc.triggers(fullest, high):
            return Replay(
                "changed",
                f"{usage}% is under {high}, but with the images kept the disk reaches about {fullest}%, so GC"
                " runs later.",
            )
        point = eviction_point(self.evidence, self.explained.machine, self.after)
        reclaim = f"eviction starts above {point:g}% used and deletes every unused image" if point is not None else ""
        if point is not None and fullest - 1 >= point:
            verdict: Verdict = "still_happens" if self.finding.kind == "image_deletion" else "changed"
            return Replay(
                verdict,
                f"Image GC would not run at {usage}%, but {reclaim}.",
                "Pods would be evicted too, if that did not free enough.",
            )
        if point is not None and high - 1 >= point and point < 100:
            return Replay(
                "changed",
                f"{usage}% is under {high}, but {reclaim}, so they go a little later.",
                f"With {HIGH} past the eviction threshold, the node gets DiskPressure before GC ever runs.",
            )
        if point is None and self.finding.kind == "image_deletion":
            return Replay(
                "unknown",
                f"{usage}% is under {high}, but eviction reclaim deletes images too, and its threshold is not in the"
                " evidence.",
            )
        return Replay(
            "avoided",
            f"The disk was at most {fullest}% full, which is under {high}. That holds until it fills further.",
        )

    def _gc_low(self) -> Replay | None:
        low, logged = self.after.number(LOW), self.facts.get("low_threshold_percent")
        if LOW not in self.changed or low is None or low == logged:
            return None
        wanted, usage = self.facts.get("bytes_to_free"), self.facts.get("usage_percent")
        if self.finding.kind == "image_gc" or (logged is not None and low < logged):
            return Replay("still_happens", f"{LOW} sets how much a pass frees, not whether it runs.")
        bounds = image_gc.capacity_bounds(usage, logged, wanted) if usage and logged is not None and wanted else None
        if known := self.evidence.capacity(self.explained.machine, "imagefs.available"):
            bounds = known, known
        if (
            not bounds
            or not bounds[1]
            or not wanted
            or logged is None
            or (freed := self.facts.get("freed_before_bytes")) is None
        ):
            return Replay("unknown", "The disk's size is unknown, so the new target is too.")
        most, least = (wanted - (bound or 0) * (low - logged) // 100 for bound in bounds)
        target = (
            f"The target falls from {size(wanted)} to about {size(max(0, most))}, and {size(freed)} was freed before"
            " this image."
        )
        return Replay("avoided" if freed >= most else "still_happens" if freed < least else "unknown", target)

    def _gc_others(self) -> Replay | None:
        if "imageMinimumGCAge" in self.changed and self.finding.kind == "image_deletion":
            return Replay("unknown", "The evidence does not say how long the kubelet had known this image.")
        if HIGH not in self.changes.settings and any(key.startswith("eviction") for key in self.changes.settings):
            return Replay(
                "still_happens", f"Image GC ignores the eviction thresholds. {HIGH} is the setting that matters."
            )
        return None

    def _gc_is_not_reclaim(self) -> Replay | None:
        return (
            Replay("still_happens", "Eviction reclaim ignores the image GC thresholds.")
            if {HIGH, LOW} & self.changes.settings.keys()
            else None
        )

    def _maximum_age(self) -> Replay | None:
        key = "imageMaximumGCAge"
        if key not in self.changed:
            return None
        age_s, was_s = self.after.seconds(key), self.before.seconds(key)
        if not age_s:
            return Replay("avoided", f"{key} 0 switches deletion by age off.")
        if was_s and age_s <= was_s:
            return Replay("still_happens", "The image was unused for longer than that too.")
        return Replay("unknown", "The evidence does not say how long the image had been, or would have stayed, unused.")

    # Evictions

    def _thresholds(self, causes: tuple[str | None, ...]) -> Replay | None:
        keys = [
            key
            for key in self.changed
            if key.startswith("eviction") and pressure_cause(key.partition(".")[2]) in causes
        ]
        if "memory_pressure" in causes and any("Reserved" in key for key in self.changed):
            return Replay(
                "unknown", "Reservations move the limit for all pods, and the evidence does not give their total use."
            )
        if "evictionPressureTransitionPeriod" in self.changed and self.finding.cause == "admission_rejected":
            return Replay(
                "unknown", "The evidence does not say whether the node had already recovered when it refused the pod."
            )
        results = [self._threshold(key) for key in keys]
        return max(results, key=lambda result: _SEVERITY.index(result.verdict), default=None)

    def _threshold(self, key: str) -> Replay:
        if "GracePeriod" in key:
            return Replay("unknown", "The evidence does not say how long the pressure would have lasted.")
        if self.facts.get("setting") not in (None, key):
            return Replay("still_happens", f"{self.facts['setting']} was the threshold met, and it is unchanged.")
        capacity = self.evidence.capacity(self.explained.machine, key.partition(".")[2])
        new, old = threshold(self.after.text(key) or ""), threshold(self.before.text(key) or "")
        is_alike = new and old and new.percent is not None and old.percent is not None
        floor, was = (each.of(capacity or (1 << 40 if is_alike else None)) if each else None for each in (new, old))
        free = self.facts.get("available_bytes", self.facts.get("available_count"))
        spell = size if "available_bytes" in self.facts else str
        if floor is not None and was is not None and floor >= was:
            return Replay("still_happens", f"{key} rises, so it is met no later.")
        if free is None or floor is None or (is_alike and not capacity):
            return Replay(
                "unknown", f"The evidence does not give the figures to set against {key}={self.after.text(key)}."
            )
        if free < floor:
            return Replay("still_happens", f"{spell(free)} was free, which is under the new {spell(floor)} too.")
        risk = "With less in reserve, the kernel's OOM killer is more likely to act first." if "memory" in key else None
        why = (
            f"{spell(free)} was free, above the new {spell(floor)}, so not at that moment. The eviction ended the"
            " decline, so how far it would have gone is unknown."
        )
        return Replay("unknown", why, risk)

    def _new_request(self, label: str, old: int | None) -> int | None:
        """Return a pod's memory request after the changes."""
        requests, limits = self.changes.requests.get(label, {}), self.changes.limits.get(label, {})
        if self.finding.cause != "memory_pressure" or not (requests or limits):
            return old
        namespace, _, name = label.rpartition("/")
        pod = (
            self.pod
            if label == self.pod.label
            else next(iter(self.evidence.identity.named(namespace, name)), PodRecord())
        )
        if old is None or not any(each.has_spec for each in pod.containers):
            return sum(requests.values()) if requests else old
        for container in pod.containers:
            was, name = requested(container) or 0, container.name or ""
            old += requests.get(name, was or limits.get(name, 0)) - was
        return old

    def _after(self, row: Facts) -> Facts:
        request, usage, over = (
            self._new_request(row["pod"], row["request_bytes"]),
            row["usage_bytes"],
            row.get("over_request"),
        )
        if request != row["request_bytes"]:
            is_raised = (request or 0) > (row["request_bytes"] or 0)
            over = (
                usage > request
                if usage is not None and request is not None
                else over
                if over is not is_raised
                else None
            )
        priority = self.changes.priorities.get(row["pod"], row["priority"])
        return row | {
            "request_bytes": request,
            "over_request": over,
            "priority": priority,
            "exempt": row["exempt"] or (priority or 0) >= CRITICAL_PRIORITY,
        }

    def _ranking(self) -> Replay | None:
        label = self.pod.label
        alone = {
            "pod": label,
            "usage_bytes": self.facts.get("usage_bytes"),
            "request_bytes": self.facts.get("request_bytes"),
        }
        before = self.facts.get("ranking") or [
            alone | {"priority": self.facts.get("priority"), "exempt": False, "evicted": True}
        ]
        after = [self._after(row) for row in before]
        moved = {
            new["pod"]
            for old, new in zip(before, after, strict=True)
            if (old["priority"], old["request_bytes"]) != (new["priority"], new["request_bytes"])
        }
        own = next(row for row in after if row["evicted"])
        if not moved:
            return None
        if own["exempt"]:
            return Replay(
                "avoided",
                f"Priority {own['priority']} makes it critical, and the kubelet never evicts a critical pod.",
                "The next pod in the ranking is evicted in its place.",
            )
        if "ranking" not in self.facts:
            return Replay(
                "unknown", "The kubelet's ranking is not in the evidence, so the other candidates are unknown."
            )
        rivals = [row for row in after if row is not own and not row["exempt"] and {row["pod"], label} & moved]
        orders = [
            (row, _goes_first(row, own, by_request=self.finding.cause in ("memory_pressure", "disk_pressure")))
            for row in rivals
        ]
        if ahead := [row for row, is_first in orders if is_first]:
            rival = ahead[0]
            is_by_request = own.get("over_request") is False and rival.get("over_request")
            why = (
                f"It used {size(own['usage_bytes'])}, within the new request of {size(own['request_bytes'])}, while"
                f" {rival['pod']} was over its own"
                if is_by_request
                else f"Its priority {own['priority']} is above the {rival['priority']} of {rival['pod']}"
            )
            return Replay(
                "changed",
                f"{why}, so that pod ranks before it. It is spared if that frees enough.",
                f"{rival['pod']} is evicted before {label}.",
            )
        if any(is_first is None for _, is_first in orders) or (
            label in moved and not self.facts.get("ranking_complete")
        ):
            return Replay(
                "unknown", "Its place would depend on other pods' usage or priority, which the evidence does not give."
            )
        return Replay("still_happens", "It still ranks first among the pods that can be evicted.")

    def _limit_comes_first(self) -> Replay | None:
        limits = self.changes.limits.get(self.pod.label, {})
        used = self.facts.get("usage_bytes") or self.facts.get("victim_anon_rss_bytes")
        is_memory = self.finding.cause in ("memory_pressure", "node_memory", "allocatable_limit")
        is_its_only = len(self.pod.containers) < 2 or self.finding.container in limits
        if (
            limits
            and is_memory
            and is_its_only
            and used
            and (limit := sum(limits.values())) < min(used, self.facts.get("victim_anon_rss_bytes") or used)
        ):
            return Replay(
                "changed",
                f"It would reach the new {size(limit)} limit first, and be OOM-killed there unless it can shrink.",
            )
        return None

    def _admission(self) -> Replay | None:
        label = self.pod.label
        if self.changes.priorities.get(label, 0) >= CRITICAL_PRIORITY > (self.facts.get("priority") or 0):
            return Replay("avoided", "A critical pod is admitted under any pressure.")
        if (
            self.facts.get("condition") == "MemoryPressure"
            and any((self.changes.requests.get(label) or {}).values())
            and not self.pod.request()
        ):
            return Replay(
                "avoided", "Under MemoryPressure only BestEffort pods are refused, and a request makes it Burstable."
            )
        return None

    def _scheduling(self) -> Replay | None:
        priority = self.changes.priorities.get(self.pod.label)
        moved = (
            priority not in (None, self.facts.get("priority"))
            or self.pod.label in self.changes.requests
            or self.facts.get("preemptor") in self.changes.priorities
        )
        if moved and "preemption" in self.finding.cause:
            return Replay("unknown", "Preemption weighs every pod's priority and requests, and is not replayed.")
        return None

    # OOM kills

    def _memory_limit(self) -> Replay | None:
        limits = self.changes.limits.get(self.pod.label, {})
        name = self.finding.container or next(iter(limits), "")
        if self.finding.cause in ("node_memory", "allocatable_limit"):
            return self._limit_comes_first()
        if not limits or self.finding.cause not in ("container_limit", "pod_limit", "undetermined"):
            return None
        was = self.facts.get("container_limit_bytes") or self.facts.get("limit_bytes")
        if name not in limits:
            return (
                Replay("unknown", "Another container's limit is part of the pod's.")
                if self.finding.cause == "pod_limit"
                else None
            )
        if was is None or self.finding.cause == "undetermined":
            return Replay("unknown", "The evidence does not show which limit ran out, or how much was wanted.")
        if 0 < limits[name] <= was:
            return Replay("still_happens", f"It needed more than {size(was)}, so {size(limits[name])} is not enough.")
        return Replay(
            "unknown",
            f"It needed more than {size(was)}. A process killed at its limit never shows how much more, so"
            f" {size(limits[name])} may or may not be enough.",
        )

    def _oom_ranking(self) -> Replay | None:
        request = self.changes.requests.get(self.pod.label, {}).get(self.finding.container or "")
        if (
            request is None
            or request == self.facts.get("request_bytes", 0)
            or self.finding.cause not in ("node_memory", "allocatable_limit")
        ):
            return None
        total, holders = self.facts.get("weighed_against_bytes"), self.facts.get("holders")
        adjustment = oom.kubelet_adjustment(
            "Burstable", request, self.facts.get("node_memory_bytes"), node_critical=False, minor=self.before.minor
        )
        if not total or not holders or adjustment is None or not self.facts.get("victim_reproduced"):
            return Replay("unknown", "The kernel's task table or the node's size is not in the evidence.")
        pid = self.facts["victim_pid"]
        tasks = [
            oom.Task(
                each["pid"],
                each["name"],
                each["bytes"] // 4096,
                adjustment if each["pid"] == pid else each["oom_score_adj"],
            )
            for each in holders
        ]
        chosen = oom.chosen(tasks, total // 4096)
        if pid in chosen:
            return Replay("still_happens", f"oom_score_adj becomes {adjustment}, and it still has the highest score.")
        other = next(task for task in tasks if task.pid in chosen)
        return Replay(
            "changed",
            f"oom_score_adj becomes {adjustment}, so {other.name} (pid {other.pid}) scores higher.",
            f"The kernel kills {other.name} in its place.",
        )

    def _node_memory(self) -> Replay | None:
        if self.finding.cause not in ("node_memory", "allocatable_limit"):
            return None
        others = any(label != self.pod.label for label in (*self.changes.limits, *self.changes.requests))
        if others or any("memory" in key for key in self.changed):
            return Replay(
                "unknown",
                "That depends on how fast memory grew and in which pods, which the kernel's report does not show.",
            )
        return None


def _goes_first(rival: Facts, own: Facts, *, by_request: bool) -> bool | None:
    """Return whether the rival ranks first in every case that the evidence allows, in none, or None if that varies."""
    if rival["priority"] is None or own["priority"] is None:
        is_known = (
            by_request
            and None not in (rival.get("over_request"), own.get("over_request"))
            and rival["over_request"] != own["over_request"]
        )
        return bool(rival["over_request"]) if is_known else None

    def cases(row: Facts) -> list[Candidate]:
        overs = (
            [True] if not by_request else [True, False] if row.get("over_request") is None else [row["over_request"]]
        )
        return [
            Candidate(row["pod"], usage * over, usage * (not over), row["priority"])
            for over in overs
            for usage in (1, 2, 3)
        ]

    firsts = {ranked([mine, theirs])[0] is theirs for mine in cases(own) for theirs in cases(rival)}
    return firsts.pop() if len(firsts) == 1 else None
