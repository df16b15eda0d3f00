"""Kubelet settings from configz, config files, flags and start-up lines, all under their config-file names."""

import re
from collections.abc import Iterator
from typing import Any

from parsers.records.common import Origin
from parsers.records.node_logs import StartupSetting
from parsers.records.objects import Setting
from parsers.values.quantities import LARGEST, usual_spelling

SCALARS = (
    "imageGCHighThresholdPercent", "imageGCLowThresholdPercent", "imageMinimumGCAge", "imageMaximumGCAge",
    "evictionPressureTransitionPeriod", "evictionMaxPodGracePeriod", "mergeDefaultEvictionSettings",
    "singleProcessOOMKill", "cgroupDriver", "podPidsLimit", "containerLogMaxSize",
)  # fmt: skip
MAPS = (
    "evictionHard",
    "evictionSoft",
    "evictionSoftGracePeriod",
    "evictionMinimumReclaim",
    "kubeReserved",
    "systemReserved",
)
SIGNALS = (
    "memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree",
    "containerfs.available", "containerfs.inodesFree", "pid.available",
)  # fmt: skip
DURATIONS = ("imageMinimumGCAge", "imageMaximumGCAge", "evictionPressureTransitionPeriod")
# Rows that set no value: a whole configuration was seen, a kubelet logged its flags, and a flag that 1.35 removed.
WHOLE, FLAGS_LOGGED, SANDBOX_FLAG = "kind", "flags", "pod-infra-container-image"

_FLAGS = {
    "eviction-hard": "evictionHard", "eviction-soft": "evictionSoft",
    "eviction-soft-grace-period": "evictionSoftGracePeriod", "eviction-minimum-reclaim": "evictionMinimumReclaim",
    "eviction-pressure-transition-period": "evictionPressureTransitionPeriod",
    "eviction-max-pod-grace-period": "evictionMaxPodGracePeriod", "kube-reserved": "kubeReserved",
    "system-reserved": "systemReserved", "image-gc-high-threshold": "imageGCHighThresholdPercent",
    "image-gc-low-threshold": "imageGCLowThresholdPercent", "minimum-image-ttl-duration": "imageMinimumGCAge",
    "cgroup-driver": "cgroupDriver", "pod-max-pids": "podPidsLimit",
}  # fmt: skip
# A FLAG line prints the built-in default when the flag was not given, whatever the config file says.
_FLAG_DEFAULTS = frozenset({
    ("eviction-hard", "imagefs.available<15%,memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%"),
    ("eviction-pressure-transition-period", "5m0s"), ("eviction-max-pod-grace-period", "0"),
    ("image-gc-high-threshold", "85"), ("image-gc-low-threshold", "80"),
})  # fmt: skip
_FLAG_NAMES = "|".join(sorted(_FLAGS, key=len, reverse=True))
_FLAG = rf"""(?<![a-z])({_FLAG_NAMES})(?:=| (?=["']?[\w.]+[<=]|\d))\\?["']?((?:[\w.<%,=-]|(?<=,) (?=[\w.-]+[<=]))*)"""
_THRESHOLD = (
    r'Signal"?:"?([\w.]+)"?[ ,]\S+?[ ,]"?Value"?:\{"?Quantity"?:"?([^\s",]+)"?[ ,]"?Percentage"?:([\d.]{1,12})\}'
)


def _text(value: Any) -> str:
    if isinstance(value, int) and abs(value) > LARGEST:
        return "out of range"
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def is_mistyped(key: str, value: object) -> bool:
    """Return whether the kubelet fails to decode a value: it converts no number to a string, nor the reverse."""
    if key in MAPS or value is None:
        return False
    return isinstance(value, str) != (
        key.partition(".")[0] in (*MAPS, *DURATIONS, "cgroupDriver", "containerLogMaxSize")
    )


def config_values(config: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Yield each kept setting as its key, its text and the value as parsed.

    A map's own key marks it as set. An entry that is null, with which a drop-in removes it, has no text.
    """
    for key in SCALARS:
        if isinstance(config.get(key), str | int | float):
            yield key, _text(config[key]), config[key]
    for key in MAPS:
        if isinstance(entries := config.get(key), dict):
            yield key, "", next(iter(entries.values()), "")
            for name, value in entries.items():
                if isinstance(value, str | int | float | None):
                    yield f"{key}.{name}", "" if value is None else _text(value), value


def setting_values(key: str, value: str) -> Iterator[tuple[str, str]]:
    """Read a setting's value as its flag spells it."""
    if key not in MAPS:
        yield key, value
        return
    yield key, ""
    for name, amount in re.findall(r"([\w.-]+)[<=]([\w.%]+)", value):
        yield f"{key}.{name}", amount


def from_flags(line: str, source: str, number: int) -> Iterator[Setting]:
    """Read the kubelet's flags from a unit file, an environment file or `ps`."""
    if line.lstrip().startswith("#"):
        return
    for found in re.finditer(_FLAG, line):
        for key, value in setting_values(_FLAGS[found[1]], found[2]):
            yield Setting(Origin(source, number, None, found[0]), key, value, "flag", position=number)
    if sandbox := re.search(rf"(?:^|(?<![^\s\"'=])--){SANDBOX_FLAG}=", line):
        yield Setting(Origin(source, number, None, sandbox[0]), SANDBOX_FLAG, "", "flag", position=number)


def _node_config(text: str) -> Iterator[tuple[str, str, str]]:
    if driver := re.search(r'CgroupDriver"?:"?(\w+)[ "]', text):
        yield "cgroupDriver", driver[1], driver[0]
    for found in re.finditer(r'(Kube|System)Reserved"?:(?:null|map\[[^\]]*\]|\{[^}]*\})', text):
        key = f"{found[1].lower()}Reserved"
        yield key, "", found[0]
        # Go prints a quantity's own spelling only where it has kept one.
        if memory := re.search(r'memory(?:":"|:\{i:\{value:(\d+) scale:(\d)\} d:\{Dec:<nil>\} s:)(\w*)', found[0]):
            yield (
                f"{key}.memory",
                memory[3] or usual_spelling(int((memory[1] or "0")[:19]) * 10 ** int(memory[2] or 0)),
                found[0],
            )
    if whole := re.search(r'HardEvictionThresholds"?:\[[^\]]*\]', text):
        yield "evictionHard", "", "HardEvictionThresholds"
        for found in re.finditer(_THRESHOLD, whole[0]):
            is_percent = found[2] in ("null", "<nil>")
            if not is_percent or found[3].count(".") < 2:
                # Only the literal 100% switches a signal off, and then it is not listed.
                percent = f"{float(found[3]) * 100:.6g}%".replace("100%", "100.0%")
                yield f"evictionHard.{found[1]}", percent if is_percent else found[2], found[0]


def from_message(message: StartupSetting) -> Iterator[Setting]:
    """Read a start-up line."""
    if not message.key or not message.value:
        return
    origin, when = message.origin, (message.stamp, message.inner)
    if message.key == "nodeConfig":
        for key, value, text in _node_config(message.value):
            cited = Origin(origin.source, origin.line, origin.pointer, text)
            yield Setting(cited, key, value, "start-up line", message.node, message.position, *when)
    elif message.key == "cgroupDriver":  # As the runtime reported it.
        yield Setting(origin, message.key, message.value, "start-up line", message.node, message.position, *when)
    elif message.key in _FLAGS:
        is_given = (message.key, message.value) not in _FLAG_DEFAULTS
        values = list(setting_values(_FLAGS[message.key], message.value)) if is_given else []
        if message.key == "image-gc-high-threshold":  # A start without flags ends those of the start before.
            values.append((FLAGS_LOGGED, ""))
        for key, value in values:
            yield Setting(origin, key, value, "flag", message.node, message.position, *when)
