"""The changes that `what-if --set` asks for, checked as the kubelet and the API server would check them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.nodes import node_name
from forensics.evidence.pods import PodRecord, requested
from forensics.evidence.settings import HIGH, LOW, threshold
from forensics.evidence.workloads import ask_of
from forensics.history.loading import history_of
from forensics.mechanisms.admission import Ask, Violation
from forensics.mechanisms.eviction import CRITICAL_PRIORITY
from forensics.replays.reasons import BelowItsUse, DoesNotFit, MeansBytes, MeansFloor, SideEffect, SwitchesOff
from parsers.records.objects import Bounded
from parsers.values.quantities import duration_s, integer, quantity
from parsers.wordings.kubelet_config import SIGNALS

_THRESHOLD_KEYS = [
    f"{name}.{signal}" for name in ("evictionHard", "evictionSoft") for signal in SIGNALS if "containerfs" not in signal
]
_DURATION_KEYS = [
    "imageMinimumGCAge", "imageMaximumGCAge", "evictionPressureTransitionPeriod",
    *(key.replace("Soft", "SoftGracePeriod") for key in _THRESHOLD_KEYS if "Soft" in key),
]  # fmt: skip
_AMOUNT_KEYS = ["kubeReserved.memory", "systemReserved.memory", "containerLogMaxSize"]
_SWITCH_KEYS = ["mergeDefaultEvictionSettings", "singleProcessOOMKill"]
PIDS_LIMIT = "podPidsLimit"
_NUMBER_KEYS = ["evictionMaxPodGracePeriod", PIDS_LIMIT]
KEYS = [HIGH, LOW, *_NUMBER_KEYS, *_THRESHOLD_KEYS, *_DURATION_KEYS, *_AMOUNT_KEYS, *_SWITCH_KEYS]
_FIELDS = ["priority", "requests.memory", "limits.memory", "limits.ephemeral-storage"]


class InvalidChangeError(Exception):
    """A change that cannot be replayed, with the reason."""


class RefusedChangeError(Exception):
    """The API server would not admit a pod with this change."""

    def __init__(self, pod: str, violation: Violation) -> None:
        super().__init__(pod, violation)
        self.pod, self.violation = pod, violation


class Changes(Struct, eq=False):
    settings: dict[str, str] = {}
    priorities: dict[str, int] = {}  # By NAMESPACE/POD.
    requests: dict[str, dict[str, int]] = {}  # By NAMESPACE/POD, then container.
    limits: dict[str, dict[str, int]] = {}
    storage_limits: dict[str, dict[str, int]] = {}
    surprises: list[SideEffect] = []


def _unknown(what: str, word: str, valid: Iterable[str]) -> InvalidChangeError:
    from difflib import get_close_matches

    nearest = get_close_matches(word, sorted(set(valid)), n=3, cutoff=0.2)
    return InvalidChangeError(
        f"unknown {what} {word!r}"
        + (f"; the nearest are {', '.join(nearest)}" if nearest else "; the evidence shows none")
    )


def _check_setting(key: str, value: str, changes: Changes) -> None:
    if key in (HIGH, LOW):
        if not (value.isascii() and value.isdigit() and int(value[:9]) <= 100):
            raise InvalidChangeError(
                f"the kubelet would refuse {key}={value}: it must be a whole number from 0 to 100, without %"
            )
    elif key in _THRESHOLD_KEYS:
        if not (parsed := threshold(value)):
            raise InvalidChangeError(
                f"the kubelet would refuse {key}={value}: it must be 0% to 100%, or a positive quantity such as 500Mi"
            )
        if parsed.amount and parsed.amount <= 100 and key.endswith(".available") and ".pid." not in key:
            changes.surprises.append(MeansBytes(key, value, parsed.amount, is_threshold=True))
        elif parsed.is_disabled:
            changes.surprises.append(SwitchesOff(key, value))
        elif parsed.percent and parsed.percent > 50:
            changes.surprises.append(MeansFloor(key, value, 100 - parsed.percent))
    elif key in _DURATION_KEYS and (duration_s(value) is None or re.search("[dy]", value)):
        raise InvalidChangeError(
            f"the kubelet would refuse {key}={value}: it must be a duration in h, m or s, such as 12h"
        )
    elif key in _NUMBER_KEYS and integer(value) is None:
        raise InvalidChangeError(f"the kubelet would refuse {key}={value}: it must be a whole number")
    elif key in _AMOUNT_KEYS and quantity(value) is None:
        raise InvalidChangeError(f"the kubelet would refuse {key}={value}: it must be a quantity such as 500Mi")
    elif key in _SWITCH_KEYS and value not in ("true", "false"):
        raise InvalidChangeError(f"the kubelet would refuse {key}={value}: it must be true or false")


def _priority(value: str) -> int:
    priority = integer(value)
    if priority is None or not (
        -(2**31) <= priority <= 10**9 or priority in (CRITICAL_PRIORITY, CRITICAL_PRIORITY + 1000)
    ):
        raise InvalidChangeError(
            f"the API server would refuse priority {value}: it must be a whole number up to 1000000000, or a system"
            " class's"
        )
    return priority


def _targets(evidence: Evidence) -> dict[str, list[PodRecord]]:
    """Return the pods that each NAMESPACE/NAME stands for. A pod's own name outranks a workload's."""
    pods: dict[str, list[PodRecord]] = defaultdict(list)
    workloads: dict[str, list[PodRecord]] = defaultdict(list)
    for pod in evidence.identity.pods:
        if pod.key:
            pods[pod.key].append(pod)
        if workload := pod.workload:
            for name in (workload, workload.partition("/")[2]):
                workloads["/".join(filter(None, (pod.namespace, name)))].append(pod)
    return {**workloads, **pods}


def _add_pod_change(
    evidence: Evidence, key: str, value: str, targets: dict[str, list[PodRecord]], changes: Changes
) -> list[PodRecord]:
    target, _, name = key.rpartition(":")
    if name not in _FIELDS:
        raise _unknown("field", name, _FIELDS)
    label, _, container = (target, "", "") if target in targets or "/" not in target else target.rpartition("/")
    if label not in targets:
        raise _unknown("pod or workload", target if target.count("/") < 2 else label, targets)
    pods = targets[label]
    if name == "priority":
        changes.priorities |= dict.fromkeys((pod.label for pod in pods), _priority(value))
        return pods
    names = sorted(
        {container.name for pod in pods for container in evidence.spec_at(pod, None).containers if container.name}
    )
    container = container or (names[0] if len(names) == 1 else "")
    if not container or (names and container not in names):
        raise _unknown("container", f"{label}/{container}", (f"{label}/{name}" for name in names or ["CONTAINER"]))
    if (amount := quantity(value)) is None:
        raise InvalidChangeError(f"the API server would refuse {name}={value}: it must be a quantity such as 512Mi")
    if 0 < amount < 1 << 20:
        changes.surprises.append(MeansBytes(name, value, amount, is_threshold=False))
    table = {"requests.memory": changes.requests, "limits.memory": changes.limits}.get(name, changes.storage_limits)
    for pod in pods:
        table.setdefault(pod.label, {})[container] = amount
    return pods


def request_after(evidence: Evidence, pod: PodRecord, changes: Changes) -> int | None:
    """Return a pod's memory request after the changes. A limit stands in for a request that is not given."""
    requests, limits, spec = (
        changes.requests.get(pod.label, {}),
        changes.limits.get(pod.label, {}),
        evidence.spec_at(pod, None),
    )
    if (total := spec.request()) is None or spec.shown.memory_request_bytes:
        return total if total or not requests else sum(requests.values())
    for container in spec.running:
        was, name = requested(container) or 0, container.name or ""
        total += requests.get(name, was or limits.get(name, 0)) - was
    return total


def _check_admission(evidence: Evidence, pod: PodRecord, changes: Changes) -> None:
    workload, label = evidence.workloads.of(pod), pod.label
    tables: dict[Bounded, tuple[dict[str, int], dict[str, int]]] = {
        "memory": (changes.requests.get(label, {}), changes.limits.get(label, {})),
        "ephemeral-storage": ({}, changes.storage_limits.get(label, {})),
    }
    for resource, (requests, limits) in tables.items():
        changed: dict[str | None, Ask] = {}
        for name in {*requests, *limits}:
            was = ask_of(container, resource) if (container := workload.container(name)) else Ask()
            changed[name] = Ask(requests.get(name, was.request), limits.get(name, was.limit), was.role)
        if changed and (refused := workload.violation(resource, changed)):
            raise RefusedChangeError(label, refused)


def check_pod(evidence: Evidence, pod: PodRecord, changes: Changes) -> DoesNotFit | None:
    """Refuse what the API server would, and return how the pod would no longer fit its node."""
    spec, label = evidence.spec_at(pod, None), pod.label
    _check_admission(evidence, pod, changes)
    allocatable, wanted = (
        evidence.node_at(pod.node_id, None).allocatable_memory_bytes,
        request_after(evidence, pod, changes),
    )
    if not allocatable or not wanted or wanted <= (spec.request() or 0):
        return None
    others = (
        record
        for record in evidence.pods_on.get(pod.node_id, ())
        if record is not pod and record.last_phase == "Running"
    )
    free = allocatable - sum(request_after(evidence, record, changes) or 0 for record in others)
    return DoesNotFit(label, node_name(pod.node_id), wanted, max(0, free), allocatable) if wanted > free else None


def _below_its_use(evidence: Evidence, pods: list[PodRecord], changes: Changes) -> list[BelowItsUse]:
    """Return, for each container of a workload, the pod that was sampled furthest above its new limit."""
    found: dict[tuple[str | None, str], BelowItsUse] = {}
    if history := history_of(evidence):
        for container in sorted({name for pod in pods for name in changes.limits.get(pod.label, ())}):
            limited = [pod for pod in pods if changes.limits.get(pod.label, {}).get(container)]
            for run in sorted(history.runs_of(limited, container), key=lambda run: run.final_bytes):
                pod = history.pod(run.life.pod)
                if 0 < (limit := changes.limits.get(pod.label, {}).get(container, 0)) < run.final_bytes:
                    found[pod.workload or pod.label, container] = BelowItsUse(
                        pod.label, container, limit, run.final_bytes
                    )
    return list(found.values())


def parse_changes(assignments: Iterable[str], evidence: Evidence) -> Changes:
    changes, targets = Changes(), _targets(evidence)
    changed: list[PodRecord] = []
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or not value:
            raise InvalidChangeError(f"{assignment!r} is not KEY=VALUE")
        key = f"evictionHard.{key}" if f"evictionHard.{key}" in KEYS else key
        if ":" in key:
            changed += _add_pod_change(evidence, key, value, targets, changes)
        elif key in KEYS:
            _check_setting(key, value, changes)
            changes.settings[key] = value
        else:
            raise _unknown("key", key, KEYS)
    changes.surprises += filter(None, (check_pod(evidence, pod, changes) for pod in dict.fromkeys(changed)))
    changes.surprises += _below_its_use(evidence, list(dict.fromkeys(changed)), changes)
    return changes
