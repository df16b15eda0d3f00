"""A workload's revisions with their pods, and what changed from one to the next. This needs no samples."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.moments import CLOCK_SKEW_S, Moment, ends, is_after
from forensics.evidence.pods import PodRecord
from parsers.records.common import Origin
from parsers.records.objects import Container, Heap
from parsers.records.revisions import Revision


class TemplateField(StrEnum):
    IMAGE = "image"
    LIMIT = "limits.memory"
    REQUEST = "requests.memory"
    HEAP = "heap"
    INVOCATION = "args_or_env"  # Only that it changed is known.


class RevisionChange(NamedTuple):
    setting: TemplateField
    old: int | str | Heap | None = None
    new: int | str | Heap | None = None


class Generation(Struct, eq=False):
    """One revision, as its own object or its pods show it."""

    revision: Revision | None = None
    pods: list[PodRecord] = []
    container: Container | None = None
    created: Moment | None = None

    @property
    def number(self) -> int | None:
        return self.revision.number if self.revision else None

    @property
    def numbers(self) -> list[int]:
        """Return every number that it has borne."""
        earlier = (renumbering.number for renumbering in self.revision.earlier) if self.revision else ()
        return sorted(filter(None, (*earlier, self.number)))

    @property
    def origin(self) -> Origin | None:
        shown = (snapshot.origin for pod in self.pods for snapshot in pod.snapshots)
        return self.revision.origin if self.revision else next(shown, None)


class Rollout(Struct, frozen=True):
    before: Generation
    after: Generation
    from_number: int | None
    to_number: int | None
    differences: list[RevisionChange]


def _figures(container: Container | None) -> tuple[object, ...]:
    return (container.image, container.memory_limit_bytes) if container else ()


def _may_be_of(pod: PodRecord, own: Container, generation: Generation) -> bool:
    wanted, limit = generation.container, own.memory_limit_bytes
    if not wanted or wanted.image != own.image or is_after(generation.created, pod.created, CLOCK_SKEW_S):
        return False
    return wanted.memory_limit_bytes == limit or not (limit or own.has_spec)


def _invocation(generation: Generation) -> tuple[str, int] | None:
    if not (revision := generation.revision) or not generation.container:
        return None
    own = (
        invocation.number for invocation in revision.invocations if invocation.container == generation.container.name
    )
    return next(((revision.origin.source, number) for number in own), None)


def differences(before: Generation, after: Generation) -> list[RevisionChange]:
    if not (old := before.container) or not (new := after.container):
        return []
    found = [
        RevisionChange(setting, was, now)
        for setting, was, now in (
            (TemplateField.IMAGE, old.image, new.image),
            (TemplateField.LIMIT, old.memory_limit_bytes, new.memory_limit_bytes),
            (TemplateField.REQUEST, old.memory_request_bytes, new.memory_request_bytes),
        )
        if was != now and (None not in (was, now) or (old.has_spec and new.has_spec))
    ]
    one, other = _invocation(before), _invocation(after)
    if old.heap != new.heap and ((old.heap and new.heap) or (one and other)):
        found.append(RevisionChange(TemplateField.HEAP, old.heap, new.heap))
    elif one and other and one[0] == other[0] and one != other:
        found.append(RevisionChange(TemplateField.INVOCATION))
    return found


class Generations:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    def _key(self, pod: PodRecord, own: Container | None, known: dict[object, Generation]) -> object:
        """Return what tells this pod's revision from the others.

        A Deployment's pod names its ReplicaSet. Any other is of the latest revision before it that it matches.
        """
        if (pod.workload or "").startswith("Deployment/"):
            owners = (snapshot.owner for snapshot in pod.snapshots if snapshot.owner)
            return next(owners, f"ReplicaSet/{(pod.name or '').rpartition('-')[0]}")
        fitting = [
            key for key, generation in known.items() if generation.revision and own and _may_be_of(pod, own, generation)
        ]
        if not pod.created and len(fitting) > 1:
            return None
        return max(
            fitting, key=lambda key: known[key].number or 0, default=_figures(own if own and own.image else None)
        )

    def of(self, namespace: str | None, workload: str, container: str | None) -> list[Generation]:
        """Return a workload's revisions, oldest first. A pod that cannot be placed in one is left out."""
        evidence = self._evidence
        known: dict[object, Generation] = {}
        for name, revision in evidence.workloads.revisions.get((namespace, workload), {}).items():
            own = next((other for other in revision.containers if other.name == container), None)
            known[name] = Generation(revision, [], own, evidence.clocks.read(revision.created, revision.origin.source))
        for pod in evidence.workloads.pods(namespace, workload):
            own = evidence.spec_at(pod, pod.created).container(container)
            if key := self._key(pod, own, known):
                generation = known.setdefault(key, Generation())
                generation.pods.append(pod)
                if not generation.revision:
                    generation.container = generation.container or own
                    generation.created, _ = ends([generation.created, pod.created])
        if all(generation.number for generation in known.values()):
            return sorted(known.values(), key=lambda generation: generation.numbers[0])
        dated = (generation for generation in known.values() if generation.created and generation.created.is_utc)
        return sorted(dated, key=lambda generation: generation.created.at if generation.created else 0)


def current(generations: Sequence[Generation]) -> Generation:
    """Return the revision that runs now. A rollback makes an old revision the newest again, under a new number."""
    return (
        max(generations, key=lambda generation: generation.number or 0)
        if all(generation.number for generation in generations)
        else generations[-1]
    )


def rollout_into(generations: Sequence[Generation], troubled: Iterable[PodRecord]) -> Rollout | None:
    """Return the rollout of the first revision to which a troubled pod belongs, if the one before is known."""
    pods = set(troubled)
    if not pods <= {pod for generation in generations for pod in generation.pods}:
        return None
    at = next((at for at, generation in enumerate(generations) if pods.intersection(generation.pods)), 0)
    if not at:
        return None
    before, after = generations[at - 1], generations[at]
    to_number = after.numbers[0] if after.numbers else None
    if to_number:
        # After a rollback, the revision that ran before is not the one that was made before.
        before = next((generation for generation in generations if to_number - 1 in generation.numbers), before)
    from_number = max((number for number in before.numbers if number < (to_number or 0)), default=None)
    if (from_number and to_number and to_number - from_number > 1) or pods.intersection(before.pods):
        return None
    return Rollout(before, after, from_number, to_number, differences(before, after))
