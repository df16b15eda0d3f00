"""Checks of one node's settings. Each yields its traps, and is not run without its inputs."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from forensics.checks import traps
from forensics.checks.refusals import RESERVATIONS, refusals
from forensics.checks.subjects import AuditedNode
from forensics.checks.traps import Found, MergeSwitch, Needs, Raised
from forensics.evidence.settings import FILES, HARD, HIGH, LOW, MERGE, SOFT, Settings, meaning
from forensics.mechanisms.eviction import default_hard_thresholds
from parsers.records.common import Channel, Message, Origin
from parsers.records.kernel import OomScope
from parsers.records.node_logs import Freeing, RuntimeConfig
from parsers.values.quantities import quantity
from parsers.wordings.kubelet_config import MAPS, SCALARS
from reports.document import Severity

_DRIVER, _SINGLE_KILL = "cgroupDriver", "singleProcessOOMKill"
_RUNNING = "start-up line", "configz"
_RUNTIME_DRIVER_SINCE_MINOR = 31
_GROUP_KILL_SINCE_MINOR = 28
_DEFAULT_EVICTION_PERCENT = 85


def _without_percent(node: AuditedNode) -> Iterator[Found]:
    for key, threshold in node.settings.all_thresholds().items():
        text = node.settings.values[key].text
        is_space = key.endswith(".available") and ".pid." not in key
        if is_space and threshold.amount and threshold.amount <= 100 and text.replace(".", "").isdigit():
            yield traps.BareNumber(key, text, threshold.amount), node.settings.origins(key)


def _rejected(node: AuditedNode) -> Iterator[Found]:
    """Yield the settings that the kubelet refuses. A kubelet that runs now may still fail to start from its files."""
    cgroup_version = node.evidence.cgroup_version(node.node_id)
    next_start = node.settings_from(*FILES, "flag")
    next_start.unknown |= node.settings.unknown
    found = dict(refusal for settings in (node.settings, next_start) for refusal in refusals(settings, cgroup_version))
    yield from found.items()


def _may_take_runtimes_driver(node: AuditedNode) -> bool:
    """Return whether the kubelet may take its cgroup driver from the runtime.

    From 1.31 a runtime that reports its driver overrides the file. containerd 1 reports none.
    """
    runtime = node.evidence.version(node.node_id, Channel.RUNTIME, None) or ""
    is_silent = re.match(r"(?:containerd://)?v?1\.\d\.", runtime)
    return (node.settings.minor or 0) >= _RUNTIME_DRIVER_SINCE_MINOR and not is_silent


def _driver_mismatch(node: AuditedNode) -> Iterator[Found]:
    lines: list[Message] = [
        line
        for line in node.lines
        if isinstance(line, OomScope) and ".slice:cri-containerd:" in (line.task_cgroup or "")
    ]
    driver = node.settings.values.get(_DRIVER)
    if driver and (driver.via in _RUNNING or not _may_take_runtimes_driver(node)):
        last = [line for line in node.lines if isinstance(line, RuntimeConfig) and line.cgroup_driver][-1:]
        lines += [line for line in last if line.cgroup_driver != driver.text]
    if lines:
        yield traps.DriverMismatch(), [lines[0].origin, *node.settings.origins(_DRIVER)]


def _reads_as_usage(node: AuditedNode) -> Iterator[Found]:
    for key, threshold in node.settings.all_thresholds().items():
        if threshold.percent and threshold.percent > 50 and not threshold.is_disabled:
            yield traps.ReadsAsUsage(key, threshold.percent), node.settings.origins(key)


def _merge_switch(settings: Settings) -> MergeSwitch:
    if not settings.has_merge_switch:
        return MergeSwitch.TOO_OLD
    if settings.has_threshold_flag:
        return MergeSwitch.IGNORED_BY_FLAG
    is_on_in = {row.via for row in settings.rows if row.key == MERGE and row.value == "true"}
    if "drop-in" in is_on_in and "file" not in is_on_in:
        return MergeSwitch.IGNORED_IN_DROP_IN
    if is_on_in:
        return MergeSwitch.NO_HELP
    return MergeSwitch.WOULD_HELP if settings.minor else MergeSwitch.FROM_1_33


def _defaults_dropped(node: AuditedNode) -> Iterator[Found]:
    settings = node.settings
    if dropped := settings.dropped_defaults:
        defaults = default_hard_thresholds(settings.minor)
        origins = settings.origins(*(f"{HARD}.{signal}" for signal in settings.entries(HARD)))[:2]
        trap = traps.DefaultsDropped(tuple((signal, defaults[signal]) for signal in dropped), _merge_switch(settings))
        yield trap, origins or settings.origins(HARD)


def _disabled(node: AuditedNode) -> Iterator[Found]:
    thresholds = node.settings.all_thresholds()
    for key, threshold in thresholds.items():
        # A soft threshold that is off is the default, and harms nothing while the hard one stands.
        hard = thresholds.get(key.replace(SOFT, HARD))
        if threshold.is_disabled and hard and hard.is_disabled:
            yield traps.SignalOff(key, node.settings.values[key].text), node.settings.origins(key)


def _eviction_first(node: AuditedNode) -> Iterator[Found]:
    high, start = node.settings.number(HIGH), node.eviction_start
    if high is not None and start and start.key and start.used_percent < high < 100:
        yield traps.EvictionFirst(start, high, node.settings.number(LOW)), node.settings.origins(HIGH, start.key)


def _gc_first(node: AuditedNode) -> Iterator[Found]:
    high, start = node.settings.number(HIGH), node.eviction_start
    # Where only some thresholds are shown, another may come sooner.
    if high is None or not start or not start.key or HARD not in node.settings.values:
        return
    if start.used_percent > max(_DEFAULT_EVICTION_PERCENT, high):
        yield traps.GcFirst(start, high), node.settings.origins(start.key, HIGH)


def _not_in_effect(node: AuditedNode) -> Iterator[Found]:
    running: dict[str, tuple[str, str | None, Origin | None]] = {
        key: value for key, value in node.settings.values.items() if value.via in ("flag", *_RUNNING)
    }
    for line in [line for line in node.lines if isinstance(line, Freeing)][-1:]:
        for key, percent in ((HIGH, line.high_percent), (LOW, line.low_percent)):
            if percent is not None:
                running.setdefault(key, (str(percent), None, line.origin))
    if _may_take_runtimes_driver(node):
        running.pop(_DRIVER, None)
    for key, value in node.settings_from(*FILES).values.items():
        if value.origin and value.text and key in running:
            text, via, origin = running[key]
            if meaning(key, value.text) != meaning(key, text):
                yield traps.NotInEffect(key, value.text, text, via), [value.origin, *filter(None, [origin])]


def _shows_file_and_running(node: AuditedNode) -> bool:
    vias = {row.via for row in node.settings.rows}
    is_running = vias & {"flag", *_RUNNING} or any(isinstance(line, Freeing) for line in node.lines)
    return bool(is_running and vias & set(FILES))


def _gc_disabled(node: AuditedNode) -> Iterator[Found]:
    if node.settings.number(HIGH) == 100:
        yield traps.GcOff(), node.settings.origins(HIGH)


def _unreserved(node: AuditedNode) -> Iterator[Found]:
    keys = [f"{name}.memory" for name in RESERVATIONS]
    # A value that is no quantity is refused, which says enough.
    if not any(key in node.settings.unknown or quantity(node.settings.text(key) or "0") != 0 for key in keys):
        yield traps.Unreserved(), node.settings.origins("kubeReserved", "kind")[:1]


def _overcommit(node: AuditedNode) -> Iterator[Found]:
    allocatable = node.evidence.node_at(node.node_id, None).allocatable_memory_bytes
    specs = [node.evidence.spec_at(pod, None) for pod in node.pods]
    limits = sum(
        spec.shown.memory_limit_bytes or sum(container.memory_limit_bytes or 0 for container in spec.running)
        for spec in specs
    )
    if allocatable and limits > allocatable:
        yield traps.Overcommitted(limits, allocatable), [node.pods[0].snapshots[0].origin]


def _single_process(node: AuditedNode) -> Iterator[Found]:
    evidence, settings = node.evidence, node.settings
    if not node.config and evidence.cgroup_version(node.node_id) == 1:
        yield traps.KillsOneProcess("cgroup v1"), [evidence.counters[node.node_id][0].origin]
    elif not node.config and settings.minor and settings.minor < _GROUP_KILL_SINCE_MINOR:
        yield traps.KillsOneProcess("old kubelet"), evidence.version_origins(node.node_id)[:1]
    elif settings.text(_SINGLE_KILL) == "true":
        yield traps.KillsOneProcess("setting"), settings.origins(_SINGLE_KILL)


class NodeCheck(NamedTuple):
    severity: Severity
    find: Callable[[AuditedNode], Iterator[Found]]
    reads: tuple[str, ...]  # With one of these in conflict, finding nothing shows nothing.
    can_run: Callable[[AuditedNode], object] = lambda node: node.settings.values
    needs: Needs = Needs.SETTINGS


def _shows_gc(node: AuditedNode) -> bool:
    return HIGH in node.settings.values


def _shows_gc_and_eviction(node: AuditedNode) -> bool:
    return _shows_gc(node) and (HARD in node.settings.values or bool(node.eviction_start))


CHECKS = {
    "threshold-without-percent": NodeCheck("error", _without_percent, (HARD, SOFT)),
    "kubelet-rejects-config": NodeCheck("error", _rejected, (*SCALARS, *MAPS)),
    "cgroup-driver-mismatch": NodeCheck(
        "error",
        _driver_mismatch,
        (_DRIVER,),
        lambda node: any(isinstance(line, RuntimeConfig | OomScope) for line in node.lines),
        Needs.DRIVERS,
    ),
    "threshold-reads-as-usage": NodeCheck("warning", _reads_as_usage, (HARD, SOFT)),
    "eviction-defaults-dropped": NodeCheck(
        "warning", _defaults_dropped, (HARD,), lambda node: HARD in node.settings.values
    ),
    "eviction-disabled": NodeCheck("warning", _disabled, (HARD, SOFT)),
    "eviction-before-image-gc": NodeCheck("warning", _eviction_first, (HARD, SOFT, HIGH), _shows_gc_and_eviction),
    "config-not-in-effect": NodeCheck(
        "warning", _not_in_effect, (*SCALARS, *MAPS), _shows_file_and_running, Needs.FILE_AND_RUNNING
    ),
    "image-gc-before-eviction": NodeCheck("info", _gc_first, (HARD, SOFT, HIGH), _shows_gc_and_eviction),
    "image-gc-disabled": NodeCheck("info", _gc_disabled, (HIGH,), _shows_gc),
    "no-reserved-memory": NodeCheck(
        "info", _unreserved, RESERVATIONS, lambda node: node.settings.is_whole or "kubeReserved" in node.settings.values
    ),
    "limits-overcommit-node": NodeCheck(
        "info",
        _overcommit,
        (),
        lambda node: node.pods and node.evidence.node_at(node.node_id, None).allocatable_memory_bytes,
        Needs.NODES_AND_PODS,
    ),
    "single-process-oom-kill": NodeCheck(
        "info",
        _single_process,
        (_SINGLE_KILL,),
        lambda node: (
            node.settings.minor or node.node_id in node.evidence.counters or _SINGLE_KILL in node.settings.values
        ),
        Needs.VERSION,
    ),
}


def run(node: AuditedNode) -> Iterator[tuple[str, list[Raised] | Needs]]:
    """Yield each check with what it found, or with what it lacked."""
    for name, check in CHECKS.items():
        can_run = check.can_run(node)
        found = [Raised(name, check.severity, *trap) for trap in check.find(node)] if can_run else []
        if not found and node.settings.is_in_conflict(*check.reads):
            yield name, Needs.AGREEMENT
        else:
            yield name, found if can_run else check.needs
