"""A node's effective kubelet settings, by the kubelet's own precedence, each with its origin."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from forensics.mechanisms.eviction import Threshold, default_hard_thresholds
from parsers.records.common import Origin
from parsers.records.objects import Setting, Via
from parsers.values.quantities import duration_s, integer, quantity
from parsers.wordings.kubelet_config import FLAGS_LOGGED, MAPS, WHOLE

HIGH, LOW = "imageGCHighThresholdPercent", "imageGCLowThresholdPercent"
DEFAULT = "default"
HARD, SOFT, MERGE = "evictionHard", "evictionSoft", "mergeDefaultEvictionSettings"
SWITCHED_OFF = ("0%", "100%")
# Weakest first. The last two show what a kubelet really ran with.
PRECEDENCE: tuple[Via, ...] = ("template", "file", "drop-in", "flag", "start-up line", "configz")
FILES: tuple[Via, ...] = ("file", "drop-in")
_MERGE_SINCE_MINOR = 33
_DEFAULTS = {
    HIGH: "85",
    LOW: "80",
    "imageMinimumGCAge": "2m",
    "imageMaximumGCAge": "0s",
    "evictionPressureTransitionPeriod": "5m",
}

_ZERO_IS_UNSET = ("imageMinimumGCAge", "evictionPressureTransitionPeriod")  # kubeadm writes 0s for both.


class Value(NamedTuple):
    text: str
    via: str
    origin: Origin | None = None


def threshold(text: str) -> Threshold | None:
    """Read a threshold as the kubelet does. Return None where it would refuse it."""
    if not text.endswith("%"):
        amount = quantity(text)
        return Threshold(amount) if amount else None
    is_number = re.fullmatch(r"[0-9]{1,3}(\.[0-9]{0,12})?|\.[0-9]{1,12}", text[:-1])
    if not is_number or (percent := float(text[:-1])) > 100:
        return None
    return Threshold(percent=percent, is_always_met=percent == 100 and text not in SWITCHED_OFF)


def meaning(key: str, text: str | None) -> object:
    """Return a value in a form that is equal for all its spellings, such as 2m and 2m0s."""
    if not text:
        return text
    if "Period" in key or "Age" in key:
        return duration_s(text) if duration_s(text) is not None else text
    return (threshold(text) if key.startswith("eviction") else quantity(text)) or text


class Settings(Struct):
    values: dict[str, Value] = {}
    rows: list[Setting] = []
    minor: int | None = None
    unknown: frozenset[str] = frozenset()  # The keys in which snapshots conflict.

    def text(self, key: str) -> str | None:
        return self.values[key].text if key in self.values else None

    def number(self, key: str) -> int | None:
        return integer(self.text(key) or "")

    def seconds(self, key: str) -> float | None:
        return duration_s(self.text(key) or "")

    def is_in_conflict(self, *names: str) -> bool:
        """Return whether any of these keys, or an entry of one of these maps, is unknown."""
        return any(key in names or key.partition(".")[0] in names for key in self.unknown)

    def origins(self, *keys: str) -> list[Origin]:
        return [origin for key in keys if key in self.values and (origin := self.values[key].origin)]

    def entries(self, name: str) -> dict[str, str]:
        return {key[len(name) + 1 :]: value.text for key, value in self.values.items() if key.startswith(f"{name}.")}

    def thresholds(self, name: str) -> dict[str, Threshold]:
        return {signal: parsed for signal, text in self.entries(name).items() if (parsed := threshold(text))}

    def all_thresholds(self) -> dict[str, Threshold]:
        """Return the hard and the soft thresholds by their whole keys."""
        names = ("evictionHard", "evictionSoft")
        return {f"{name}.{signal}": threshold for name in names for signal, threshold in self.thresholds(name).items()}

    @property
    def is_whole(self) -> bool:
        """Whether a whole configuration was seen, so that what it omits has its default."""
        return WHOLE in self.values

    @property
    def dropped_defaults(self) -> list[str]:
        if HARD not in self.values:
            return []
        shown = {*self.values, *self.unknown}
        return [signal for signal in default_hard_thresholds(self.minor or 29) if f"{HARD}.{signal}" not in shown]

    @property
    def has_merge_switch(self) -> bool:
        return (self.minor or _MERGE_SINCE_MINOR) >= _MERGE_SINCE_MINOR

    @property
    def has_threshold_flag(self) -> bool:
        return any(row.key == HARD and row.via == "flag" for row in self.rows)

    @property
    def merges_defaults(self) -> bool:
        """Whether the signals that `evictionHard` omits get their defaults. Only the main file can ask for that."""
        asked_in = {row.via for row in self.rows if row.key == MERGE and row.value == "true"}
        is_asked = self.text(MERGE) == "true" and ("file" in asked_in or "drop-in" not in asked_in)
        return is_asked and self.has_merge_switch and not self.has_threshold_flag

    def _is_replaced(self, key: str, by: Setting) -> bool:
        if by.via != "start-up line":
            return True
        # That line leaves out the signals that are switched off, and of a reservation only memory is read.
        return self.text(key) not in SWITCHED_OFF if by.key == HARD else key.endswith(".memory")

    def apply(self, row: Setting) -> None:
        name = row.key.partition(".")[0]
        if row.key == FLAGS_LOGGED or (row.via == "drop-in" and row.key in (WHOLE, *MAPS)):
            return  # A drop-in merges into a map. Every other source replaces it whole.
        if row.key in _ZERO_IS_UNSET and row.via in FILES and duration_s(row.value) == 0:
            return
        if row.key in MAPS:
            for key in [f"{name}.{entry}" for entry in self.entries(name)]:
                if self._is_replaced(key, row):
                    del self.values[key]
        elif name in MAPS and not row.value:
            self.values.pop(row.key, None)
            return
        self.values[row.key] = Value(row.value, row.via, row.origin)

    def fill_defaults(self) -> None:
        hard = self.values.get(HARD)
        if hard is None or (self.merges_defaults and hard.via == "file"):
            self.values.setdefault(HARD, Value("", DEFAULT))
            for signal, text in default_hard_thresholds(self.minor).items():
                self.values.setdefault(f"{HARD}.{signal}", Value(text, DEFAULT))
        for key, text in _DEFAULTS.items():
            self.values.setdefault(key, Value(text, DEFAULT))


def effective(rows: Iterable[Setting], minor: int | None, precedence: tuple[Via, ...] = PRECEDENCE) -> Settings:
    """Apply rows by the kubelet's precedence. Among those of one rank, a later row wins."""
    settings = Settings(rows=list(rows), minor=minor)
    for via in precedence:
        given = [row for row in settings.rows if row.via == via]
        for row in given:
            settings.apply(row)
        # Defaults and the merge switch act on the main file alone, before drop-ins and flags.
        if via != "drop-in" and any(row.key == WHOLE for row in given):
            settings.fill_defaults()
    return settings
