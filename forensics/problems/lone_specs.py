"""Tie the only memory limit in a paste to its only victim. Nothing identifies the pair, so it is likely at best."""

from msgspec.structs import replace

from forensics.evidence.index import Evidence
from forensics.evidence.pods import PodSpec
from forensics.problems.blame import workload_key
from forensics.verdicts.oom_kills import OomVerdict
from parsers.records.objects import Container, Pod
from reports.causes import Cause

_ROUNDING_BYTES = 1 << 20
_HELPERS = ("runc", "pause", "conmon")


def _fits(kill: OomVerdict, manifest: Pod, container: Container) -> bool:
    facts, limit, pod = kill.facts, container.memory_limit_bytes or 0, kill.pod
    names = (
        (kill.container, container.name),
        (pod and pod.namespace, manifest.namespace),
        (manifest.pod and pod and pod.name and pod.name[: len(manifest.pod)], manifest.pod),
    )
    return (
        kill.cause in (Cause.UNDETERMINED, Cause.CONTAINER_LIMIT, Cause.POD_LIMIT)
        and all(not one or not other or one == other for one, other in names)
        and abs((facts.limit_bytes or limit) - limit) < _ROUNDING_BYTES
        and (facts.victim_anon_rss_bytes or 0) < limit + _ROUNDING_BYTES
    )


def lone_specs(evidence: Evidence, kills: list[OomVerdict]) -> dict[OomVerdict, PodSpec]:
    """Return the manifest of each kill that shows no limit of its own, cut down to the container that it fits."""
    limited = [
        row for row in evidence.records.pods if any(container.memory_limit_bytes for container in row.containers)
    ]
    named = (kill for kill in kills if not (kill.facts.victim_name or "runc").startswith(_HELPERS) or kill.pod)
    if len(limited) != 1 or limited[0].phase or len({workload_key(kill) for kill in named}) > 1:
        return {}
    manifest, found = limited[0], {}
    for kill in kills:
        fitting = [container for container in manifest.containers if _fits(kill, manifest, container)]
        if len(fitting) == 1 and fitting[0].memory_limit_bytes and not kill.facts.container_limit_bytes:
            found[kill] = PodSpec(replace(manifest, containers=(fitting[0],)), is_static=False)
    return found
