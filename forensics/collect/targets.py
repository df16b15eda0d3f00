"""What `why` is asked about, spelt as for kubectl, and which pods are its own."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from forensics.collect.kubectl import (
    CRON_JOBS,
    DAEMON_SETS,
    DEPLOYMENTS,
    JOBS,
    NODES,
    PODS,
    REPLICA_SETS,
    STATEFUL_SETS,
    WORKLOADS,
    ApiResource,
)
from parsers.patterns import regex
from parsers.values.workloads import RANDOM

RESOURCES = (PODS, *WORKLOADS, NODES)
PREFIXES = dict(zip(RESOURCES, ("pod", "deploy", "sts", "ds", "rs", "job", "cronjob", "node"), strict=True))

NAME = regex(r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?")
_GENERATED_PREFIX_CHARS = 58
# What a controller puts between its own name and a pod's five random characters.
_INFIXES = {
    DEPLOYMENTS: f"-{RANDOM}{{6,10}}-",
    CRON_JOBS: "-[0-9]{8,10}(?:-[0-9]+)?-",
    JOBS: "(?:-[0-9]+)?-",
    DAEMON_SETS: "-",
    REPLICA_SETS: "-",
}
_LONGEST_INFIX_CHARS = 12


class TargetError(Exception):
    """A target that cannot be used, with the reason."""


class Target(NamedTuple):
    resource: ApiResource
    name: str
    namespace: str | None = None

    def __str__(self) -> str:
        return f"{PREFIXES[self.resource]}/{self.name}"

    @property
    def workload(self) -> str:
        return f"{self.resource.kind}/{self.name}"

    @property
    def pod_pattern(self) -> str:
        """Return what its pods are called, which finds those that are gone. Python and PromQL read it alike."""
        name = self.name.replace(".", "[.]")
        if self.resource is STATEFUL_SETS:
            return f"{name}-[0-9]+"
        if self.resource not in _INFIXES:
            return name
        whole = f"{name}{_INFIXES[self.resource]}{RANDOM}{{5}}"
        # The API server cuts a long prefix, and then adds the random characters.
        if (room := _GENERATED_PREFIX_CHARS - len(self.name)) <= 0:
            return f"{self.name[:_GENERATED_PREFIX_CHARS].replace('.', '[.]')}{RANDOM}{{5}}"
        if room < _LONGEST_INFIX_CHARS and self.resource in (DEPLOYMENTS, CRON_JOBS):
            return f"{whole}|{name}-[0-9bcdfghjklmnpqrstvwxz]{{{room - 1}}}{RANDOM}{{5}}"
        return whole

    def names_pod(self, namespace: str | None, pod: str | None) -> bool:
        return namespace == self.namespace and bool(pod and re.fullmatch(self.pod_pattern, pod))


def resource_called(word: str) -> ApiResource | None:
    """Read `deploy`, `Deployment`, `deployments.apps` and their like."""
    word, _, group = word.lower().partition(".")
    for resource in RESOURCES:
        is_named = word in (resource.kind.lower(), resource.plural, resource.short)
        if is_named and group.removeprefix("v1").strip(".") in ("", resource.group):
            return resource
    return None


def parsed(words: Sequence[str]) -> list[Target]:
    """Read `web-0`, `deploy/web` or `deploy web`, and several of them.

    >>> [str(target) for target in parsed(["web-0", "Deployment.apps/web"]) + parsed(["no", "n1", "n2"])]
    ['pod/web-0', 'deploy/web', 'node/n1', 'node/n2']
    """
    if len(words) > 1 and resource_called(words[0]) and "/" not in "".join(words):
        words = [f"{words[0]}/{name}" for name in words[1:]]
    return list(dict.fromkeys(map(_target, words)))


def _target(word: str) -> Target:
    kind, slash, name = word.strip().rpartition("/")
    if not (resource := resource_called(kind) if slash else PODS):
        raise TargetError(
            f"{kind!r} is none of {', '.join(PREFIXES.values())}. For a pod in a namespace, type `{name} -n {kind}`."
        )
    if not NAME.fullmatch(name.lower()):
        raise TargetError(f"{name!r} cannot be the name of a {resource.kind}. To match many pods, use --pod GLOB.")
    return Target(resource, name.lower())
