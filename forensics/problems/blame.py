"""A culprit, with the grounds for naming it."""

from enum import Enum, auto

from msgspec import Struct

from forensics.evidence.pods import PodRecord, PodSpec
from forensics.problems.disks import Account
from forensics.problems.folders import Share
from forensics.replays.past import Growth
from forensics.verdicts.shortages import Holding, Remainder, Shortage
from forensics.verdicts.verdict import Verdict
from reports.causes import Resource
from reports.facts import OomFacts
from reports.problems import Party, ProblemBasis

UNKNOWN = Party("unknown")


class Sign(Enum):
    """What makes a container's own limit the likely cause of a bare OOMKilled status."""

    AT_LIMIT_BEFORE = auto()
    SEVERAL_REPLICAS = auto()
    REPEATED = auto()
    HEAP_ABOVE_LIMIT = auto()
    SAMPLES_REACH_LIMIT = auto()
    NODE_HAD_SPARE = auto()
    VICTIM_FILLED_IT = auto()
    TOO_SMALL_TO_START = auto()


class Blame(Struct, frozen=True):
    culprit: Party
    basis: ProblemBasis
    resource: Resource | None
    pod: PodRecord | None = None  # The culprit's.
    shortage: Shortage | None = None
    holding: Holding | None = None
    remainder: Remainder | None = None
    signs: tuple[Sign, ...] = ()
    reason: str | None = None  # As a controller stated it.
    growth: Growth | None = None
    account: Account | None = None
    share: Share | None = None  # The culprit's, in that account.
    lone_spec: PodSpec | None = None  # The only limit in a paste, taken to be the only victim's.
    may_be_own_limit: bool = False  # The culprit is unknown, and nothing points away from the usual one.


def workload_party(pod: PodRecord | None, container: str | None = None) -> Party:
    """Name a pod's top owner. A pod without one stands for itself, and one known by its UID alone has no name."""
    if not pod:
        return Party("workload", container=container)
    return Party("workload", pod.workload or (pod.name and f"Pod/{pod.name}"), pod.namespace, container)


def workload_key(verdict: Verdict) -> tuple[object, ...]:
    """Return what the verdicts about one workload share."""
    pod, run = verdict.pod, verdict.run
    if pod and (pod.name or pod.uid):
        return pod.namespace, workload_party(pod).name or pod.uid
    # A report that is cut before its victim most likely goes on as that program's others did.
    process = verdict.facts.victim_name or verdict.facts.trigger_name if isinstance(verdict.facts, OomFacts) else None
    return None, process or (run and run.id)


def manifests_party(spec: PodSpec) -> Party:
    shown = spec.shown
    return Party(
        "workload", shown.workload or (shown.pod and f"Pod/{shown.pod}"), shown.namespace, spec.containers[0].name
    )
