"""A verdict under changes, and what can come of it."""

from collections.abc import Iterable
from typing import NamedTuple

from forensics.evidence.index import Evidence
from forensics.evidence.pods import PodRecord
from forensics.evidence.settings import Settings, Value, meaning
from forensics.replays.changes import Changes
from forensics.replays.reasons import SideEffect, Why
from forensics.verdicts.shortages import Shortage
from forensics.verdicts.verdict import Verdict
from reports.document import Fate

_SEVERITY: tuple[Fate, ...] = ("still_happens", "unknown", "changed", "avoided")


class Replay(NamedTuple):
    fate: Fate
    why: Why
    side_effect: SideEffect | None = None


def applied(settings: Settings, changes: Changes) -> Settings:
    values = settings.values | {key: Value(text, "what-if") for key, text in changes.settings.items()}
    return Settings(values, minor=settings.minor, unknown=settings.unknown - changes.settings.keys())


# All the verdicts of a shortage share one replay of it: by the pod that meets a limit, and under None for the rest.
UnderLimits = dict[Shortage, dict[PodRecord | None, Replay | None]]


class Case:
    def __init__(
        self,
        evidence: Evidence,
        verdict: Verdict,
        shortage: Shortage | None,
        changes: Changes,
        under_limits: UnderLimits,
    ) -> None:
        self.evidence, self.verdict, self.shortage, self.changes = evidence, verdict, shortage, changes
        self.under_limits = under_limits
        self.pod = verdict.pod or PodRecord()
        self.before = evidence.settings_at(verdict.node_id, verdict.at)
        self.after = applied(self.before, changes)
        self.changed = [
            key for key, text in changes.settings.items() if meaning(key, text) != meaning(key, self.before.text(key))
        ]

    def capacity(self, signal: str) -> int | None:
        return self.evidence.capacity(self.verdict.node_id, signal, self.verdict.at)


def strongest(results: Iterable[Replay | None]) -> Replay | None:
    """Return the outcome furthest from what happened, of those that each change has alone."""
    return max(filter(None, results), key=lambda result: _SEVERITY.index(result.fate), default=None)
