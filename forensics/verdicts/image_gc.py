"""What a series of image GC passes achieved."""

from typing import ClassVar

from forensics.evidence.index import Evidence
from forensics.evidence.moments import ends, utc
from forensics.mechanisms import image_gc
from forensics.occurrences.images import Figures, Sweep
from forensics.verdicts.verdict import Verdict
from parsers.records.node_logs import Freeing
from reports.causes import Basis, Cause, FindingKind
from reports.facts import GcFacts, GcPass

_IMAGEFS = "evictionHard.imagefs.available"
_DEFAULT_IMAGEFS_PERCENT = 15
_LISTED_PASSES = 50
_CITED_PASSES = 5


class GcVerdict(Verdict, kw_only=True):
    kind: ClassVar[FindingKind] = FindingKind.IMAGE_GC

    facts: GcFacts
    first_usage_percent: int | None = None  # Of the first pass that shows it.
    runtime_refused: bool = False  # A deletion of the last pass.
    images_were_in_use: bool = False  # By containers that the kubelet does not count.
    disk_bytes: int | None = None  # As the kubelet rounded it.
    lowered_imagefs: str | None = None  # People lower this threshold to keep images, which image GC ignores.


def _pass(evidence: Evidence, sweep: Sweep) -> GcPass:
    moment, figures = evidence.when(sweep.lines[0]), sweep.figures
    deleted = sum(removal.lines[0].size_bytes or 0 for removal in sweep.removals if not removal.has_failed)
    return GcPass(
        time=utc(moment),
        time_as_written=moment.text if moment else None,
        usage_percent=figures.usage_percent,
        bytes_to_free=figures.wanted_bytes,
        freed_bytes=figures.freed_bytes if sweep.shortfall else deleted or None,
        outcome=sweep.outcome,
    )


def _add_capacity(figures: list[Figures], facts: GcFacts) -> None:
    bounds = [
        found
        for usage, _, low, wanted, _ in figures
        if usage and low is not None and wanted and (found := image_gc.capacity_bounds(usage, low, wanted))
    ]
    least, most = max((low for low, _ in bounds), default=None), min((high for _, high in bounds if high), default=None)
    if least and (most is None or least <= most):
        facts.capacity_min_bytes, facts.capacity_max_bytes = least, most


def judge_series(evidence: Evidence, passes: list[Sweep]) -> GcVerdict:
    first, last, figures = passes[0], passes[-1], [sweep.figures for sweep in passes]
    counted = max(line.count or 1 for sweep in passes for line in sweep.lines)
    usages = [figure.usage_percent for figure in figures if figure.usage_percent]
    listed = passes if len(passes) <= _LISTED_PASSES else [*passes[: _LISTED_PASSES - 1], last]
    start, end = ends(
        moment
        for sweep in passes
        for line in sweep.lines
        for moment in (evidence.first_seen(line), evidence.when(line))
    )
    facts = GcFacts(
        runs=len(passes),
        runs_at_least=counted if counted > len(passes) else None,
        usage_percent=figures[0].usage_percent,
        bytes_to_free=figures[0].wanted_bytes,
        high_threshold_percent=next(
            (figure.high_percent for figure in figures if figure.high_percent is not None), None
        ),
        low_threshold_percent=next((figure.low_percent for figure in figures if figure.low_percent is not None), None),
        outcome=last.outcome,
        highest_usage_percent=max(usages, default=None),
        passes=[_pass(evidence, sweep) for sweep in listed],
        last_time=utc(end),
    )
    _add_capacity(figures, facts)
    verdict = GcVerdict(node_id=first.node_id, cause=Cause.GC_THRESHOLD, basis=Basis.STATED, facts=facts)
    verdict.first_usage_percent = next(iter(usages), None)
    verdict.runtime_refused = any(isinstance(line, Freeing) and line.trouble for line in last.lines) or any(
        removal.has_failed for removal in last.removals
    )
    said = [line for line in last.lines if isinstance(line, Freeing)]
    verdict.images_were_in_use = any(line.trouble == "in use" for line in said)
    verdict.disk_bytes = next((line.size_bytes for line in said if line.size_bytes), None)
    verdict.date(start, start, end)
    verdict.cite([*first.lines[:1], last.shortfall])
    settings = evidence.settings_at(first.node_id, start)
    if eviction := evidence.eviction_start(first.node_id, settings, start):
        facts.eviction_used_percent = round(eviction.used_percent, 2) if eviction.key else None
    floor = settings.all_thresholds().get(_IMAGEFS)
    if floor and floor.percent is not None and floor.percent < _DEFAULT_IMAGEFS_PERCENT:
        verdict.lowered_imagefs = settings.text(_IMAGEFS)
        verdict.cited += settings.origins(_IMAGEFS)
    verdict.cite(line for sweep in passes[:_CITED_PASSES] for line in sweep.lines)
    verdict.identify(verdict.node, facts.bytes_to_free, start and start.text[-8:] if not facts.bytes_to_free else None)
    return verdict
