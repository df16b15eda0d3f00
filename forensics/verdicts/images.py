"""Who deleted an image."""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from typing import ClassVar

from forensics.evidence.index import Evidence
from forensics.evidence.moments import best, is_after
from forensics.evidence.nodes import NodeId
from forensics.evidence.settings import HIGH
from forensics.evidence.snapshots import Dated, nearest
from forensics.occurrences.images import Images, Removal, image_id
from forensics.verdicts.verdict import Verdict
from parsers.patterns import regex
from parsers.records.common import Channel, Kind
from parsers.records.node_logs import (
    Image,
    RuntimeConfig,
)
from reports.causes import Basis, Cause, FindingKind
from reports.facts import DeletionFacts

MAX_AGE = "imageMaximumGCAge"
_GC_OFF_PERCENT = 100
_PAUSE = regex(r"(?:^|/)(?:mirrored-)?pause(?:-\w+)?[:@]")


class Ground(Enum):
    """Why a deletion is not the kubelet's, or why its cause is open."""

    ASKED_BY_NAME = auto()
    NOT_IN_KUBELET_LOG = auto()
    NO_CRI_CALL = auto()
    BOTH_LOOPS = auto()
    TRIGGER_NOT_SHOWN = auto()
    KUBELET_NOT_SHOWN = auto()
    NAMES_ALONE = auto()


class DeletionVerdict(Verdict, kw_only=True):
    kind: ClassVar[FindingKind] = FindingKind.IMAGE_DELETION

    facts: DeletionFacts
    removal: Removal
    ground: Ground | None = None
    max_age_as_set: str | None = None
    sandbox_is_stated: bool = False
    causes_that_fit: tuple[Cause, ...] = ()  # Where the line that gives the cause is not shown.

    @property
    def image(self) -> str | None:
        return self.removal.lines[0].image


def _why_kubelet(evidence: Evidence, removal: Removal, verdict: DeletionVerdict) -> None:
    line, facts, moment = removal.lines[0], verdict.facts, evidence.when(removal.lines[0])
    if len(removal.sweeps) > 1:
        verdict.ground = Ground.BOTH_LOOPS
    elif removal.sweeps:
        sweep = removal.sweeps[0]
        verdict.cite(sweep.lines[:2])
        verdict.conclude(Cause.GC_THRESHOLD if sweep.is_gc else Cause.EVICTION_RECLAIM, Basis.INFERRED)
        if sweep.is_gc:
            figures = sweep.figures
            facts.usage_percent, facts.bytes_to_free = figures.usage_percent, figures.wanted_bytes
            facts.high_threshold_percent, facts.low_threshold_percent = figures.high_percent, figures.low_percent
            facts.freed_before_bytes = sweep.freed_before[removal]
    else:
        settings = evidence.settings_at(removal.node_id, moment)
        has_max_age = bool(line.new_key) or (not line.style and (evidence.minor(removal.node_id, moment) or 0) >= 29)
        is_whole = evidence.is_whole(removal.node_id, Channel.KUBELET, moment, after=False)
        if has_max_age and settings.seconds(MAX_AGE) != 0 and is_whole:
            verdict.conclude(Cause.MAX_AGE, Basis.INFERRED)
            verdict.max_age_as_set = settings.text(MAX_AGE)
            verdict.cited += settings.origins(MAX_AGE)
        else:
            verdict.ground = Ground.TRIGGER_NOT_SHOWN
            is_too_old = not has_max_age and bool(line.style or evidence.minor(removal.node_id, moment))
            fits = {
                Cause.GC_THRESHOLD: settings.number(HIGH) != _GC_OFF_PERCENT,
                Cause.EVICTION_RECLAIM: True,
                Cause.MAX_AGE: not is_too_old and settings.seconds(MAX_AGE) != 0,
            }
            verdict.causes_that_fit = tuple(cause for cause, is_possible in fits.items() if is_possible)


def _why_runtime(evidence: Evidence, removal: Removal, verdict: DeletionVerdict) -> None:
    moment = evidence.when(removal.lines[0])
    asked = next((image for image in removal.lines if image.kind is not Kind.IMAGE_REFERENCE_DELETED), None)
    if asked and not image_id(asked.image) and not (asked.image or "").startswith("sha256:"):
        verdict.ground = Ground.ASKED_BY_NAME
    elif evidence.is_whole(removal.node_id, Channel.KUBELET, moment):
        verdict.ground = Ground.NOT_IN_KUBELET_LOG
    elif not asked and evidence.is_whole(removal.node_id, Channel.RUNTIME, moment):
        verdict.ground = Ground.NO_CRI_CALL
    else:
        verdict.ground = Ground.KUBELET_NOT_SHOWN
        return
    verdict.conclude(Cause.EXTERNAL, Basis.INFERRED)


def _short(name: str) -> str:
    return name.removeprefix("docker.io/").removeprefix("library/")


def _names(removal: Removal, known: dict[str, Image]) -> list[str]:
    """Return an image's tags, or else its digests."""
    logged = (reference for reference in removal.references if not re.match("sha256:|[0-9a-f]{64}", reference))
    names = sorted({*known, *logged})
    return [name for name in names if "@" not in name] or names


def _was_on(evidence: Evidence, line: Image, removal: Removal) -> bool:
    pod = evidence.identity.pod_of(line)
    return (evidence.node_ids.of(line) or (pod.node_id if pod else None)) == removal.node_id


def _add_sandbox(starts: list[Dated[RuntimeConfig]], names: list[str], verdict: DeletionVerdict) -> None:
    """Only the image that the runtime names is its sandbox's. Where it names none, a `pause` image is taken for it."""
    since = [start for start in starts if not is_after(start.observed, verdict.moment)]
    wanted = {_short(config.sandbox_image or "") for config in nearest(since, verdict.moment)}
    # A tag cannot be compared with a digest.
    comparable = {reference for reference in wanted if any(("@" in reference) == ("@" in name) for name in names)}
    if comparable:
        verdict.facts.sandbox_image = verdict.sandbox_is_stated = any(_short(name) in comparable for name in names)
    else:
        verdict.facts.sandbox_image = any(_PAUSE.search(name) for name in names)


def _sandbox_changes(evidence: Evidence) -> dict[NodeId | None, list[Dated[RuntimeConfig]]]:
    """Return the starts at which each node's runtime first named a sandbox image, or another one than before."""
    starts = [
        Dated(config, evidence.when(config)) for config in evidence.messages_as(RuntimeConfig, Kind.RUNTIME_CONFIGURED)
    ]
    changes: dict[NodeId | None, list[Dated[RuntimeConfig]]] = defaultdict(list)
    latest: dict[object, str] = {}
    for start in sorted(starts, key=lambda dated: dated.observed.at if dated.observed else 0):
        node_id, image = evidence.node_ids.of(start.row), start.row.sandbox_image
        if image and latest.get(key := (node_id, start.observed and start.observed.clock)) != image:
            latest[key] = image
            changes[node_id].append(start)
    return changes


def judge_removals(evidence: Evidence, images: Images) -> Iterator[DeletionVerdict]:
    configured = _sandbox_changes(evidence)
    failed_pulls: dict[str, list[Image]] = defaultdict(list)
    for failed in evidence.messages_as(Image, Kind.PULL_FAILED):
        failed_pulls[_short(failed.image_name or "")].append(failed)
    for removal in images.removals:
        if removal.has_failed:
            continue
        line, facts = removal.lines[0], DeletionFacts()
        verdict = DeletionVerdict(node_id=removal.node_id, facts=facts, removal=removal)
        verdict.date(best(evidence.when(image) for image in removal.lines[:2]))
        verdict.cite([line])
        if line.channel is Channel.KUBELET:
            _why_kubelet(evidence, removal, verdict)
        elif images.may_be_the_kubelets(removal):
            verdict.ground = Ground.NAMES_ALONE
        else:
            _why_runtime(evidence, removal, verdict)
        known = {
            name: said
            for reference in removal.references
            for name, said in images.names.get(image_id(reference) or "", {}).items()
        }
        names = _names(removal, known)
        pulls = (image for name in names for image in failed_pulls.get(_short(name), ()))
        pull = next(
            (
                image
                for image in pulls
                if is_after(evidence.when(image), verdict.moment) and _was_on(evidence, image, removal)
            ),
            None,
        )
        facts.size_bytes = line.size_bytes or next(
            (said.size_bytes for said in known.values() if said.size_bytes), None
        )
        facts.names, facts.pull_failed_after = names or None, True if pull else None
        facts.confirmed = removal.has(Kind.IMAGE_REMOVAL_DONE) or removal.has(Kind.IMAGE_REFERENCE_DELETED) or None
        if names:
            _add_sandbox(configured.get(removal.node_id, []), names, verdict)
        verdict.cite([*removal.lines[1:3], pull, *known.values()])
        verdict.identify(verdict.node, line.image, (line.inner or line.stamp or line.origin).text[-24:])
        yield verdict
