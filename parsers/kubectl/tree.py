"""The one tree shape that JSON, YAML, `describe` and fragments all give, and safe ways to read it."""

from functools import cache
from typing import Any, TypedDict

import msgspec

from parsers.records.common import Stamp
from parsers.values import stamps
from parsers.values.mentions import narrow
from parsers.values.quantities import LARGEST, integer, quantity
from parsers.wordings import kubelet_config

Tree = dict[str, Any]
Line = tuple[int, str]

CONTAINER_REASONS = frozenset(
    {"OOMKilled", "Error", "Completed", "ContainerStatusUnknown", "StartError", "ContainerCannotRun"}
)
PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_REASON_OF = {reason.lower(): reason for reason in CONTAINER_REASONS}


class Word(str):
    """A value that remembers the lines it was pasted on. `written` is the first."""

    __slots__ = ("last_line", "line", "written")
    line: int
    last_line: int
    written: str

    def __new__(cls, value: str, line: int, written: str, last_line: int = 0) -> Word:
        word = super().__new__(cls, value)
        word.line, word.last_line, word.written = line, last_line or line, written.strip()
        return word


def _leaves(names: str) -> Tree:
    return dict.fromkeys(names.split())


_AMOUNTS = _leaves("cpu memory ephemeral-storage")
_QUOTAS = _AMOUNTS | _leaves("requests.memory limits.memory requests.ephemeral-storage limits.ephemeral-storage")
_RESOURCES = {"limits": _AMOUNTS, "requests": _AMOUNTS}
_STATE = {
    "terminated": _leaves("exitCode reason message startedAt finishedAt containerID"),
    "running": _leaves("startedAt"),
    "waiting": _leaves("reason message"),
}
# A fragment that does not show whether a state is the current or the last one gets `someState`.
_CONTAINER_STATUS = {
    **_leaves("name containerID image imageID restartCount ready"),
    **dict.fromkeys(("state", "lastState", "someState"), _STATE),
    "resources": _RESOURCES,
}
_CONTAINER = {
    **_leaves("name image restartPolicy"),
    "resources": _RESOURCES,
    "volumeMounts": [_leaves("name readOnly")],
}
_MANAGER_LABELS = _leaves(
    "app.kubernetes.io/managed-by helm.sh/chart argocd.argoproj.io/instance kustomize.toolkit.fluxcd.io/name"
    " helm.toolkit.fluxcd.io/name app.kubernetes.io/instance rollouts-pod-template-hash"
)
_POD_SPEC = {
    **_leaves("nodeName priority priorityClassName terminationGracePeriodSeconds"),
    "containers": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "resources": _RESOURCES,
    "overhead": _AMOUNTS,
    "volumes": [
        {
            "name": None,
            "emptyDir": _leaves("medium sizeLimit"),
            "persistentVolumeClaim": _leaves("claimName"),
            "hostPath": _leaves("path type"),
        }
    ],
}
_LIMIT_RANGE_BOUNDS = ("min", "max", "default", "defaultRequest", "maxLimitRequestRatio")
_REFERENCE = _leaves("kind name namespace uid fieldPath")
_TEMPLATE = {"template": {"spec": _POD_SPEC}}

# Every field that is ever kept. Environment values, commands and other annotations are not among them.
SHAPE: Tree = {
    **_leaves("apiVersion kind reason message note count deprecatedCount eventTime reportingInstance"),
    **_leaves("firstTimestamp lastTimestamp deprecatedFirstTimestamp deprecatedLastTimestamp"),
    "metadata": {
        **_leaves("name namespace uid resourceVersion creationTimestamp deletionTimestamp deletionGracePeriodSeconds"),
        "annotations": _leaves(
            "kubernetes.io/config.mirror meta.helm.sh/release-name argocd.argoproj.io/tracking-id"
            " deployment.kubernetes.io/revision deployment.kubernetes.io/revision-history vpaUpdates"
            " kubernetes.io/limit-ranger"
        ),
        "labels": _MANAGER_LABELS,
        "ownerReferences": [_leaves("kind name controller uid")],
    },
    "spec": {
        **_POD_SPEC,
        **_TEMPLATE,
        "providerID": None,
        "taints": [_leaves("key effect timeAdded")],
        "jobTemplate": {"spec": _TEMPLATE},
        **_leaves("replicas paused podManagementPolicy"),
        "strategy": _leaves("type"),
        "updateStrategy": {"type": None, "rollingUpdate": _leaves("partition")},
        "limits": [{"type": None, **dict.fromkeys(_LIMIT_RANGE_BOUNDS, _AMOUNTS)}],
        "hard": _QUOTAS,
        **_leaves("storageClassName volumeName"),
        **dict.fromkeys(("hostPath", "local"), _leaves("path")),
        "claimRef": _leaves("name namespace"),
        "capacity": _leaves("storage"),
        "csi": _leaves("driver"),
        "scopes": [None],
        "scopeSelector": {"matchExpressions": [{**_leaves("scopeName operator"), "values": [None]}]},
    },
    "status": {
        **_leaves("phase reason message qosClass startTime"),
        **_leaves("nodes steps podName"),  # Where workflow engines copy their pods' ends.
        "conditions": [_leaves("type status reason message lastTransitionTime lastHeartbeatTime")],
        "containerStatuses": [_CONTAINER_STATUS],
        "initContainerStatuses": [_CONTAINER_STATUS],
        "desiredNumberScheduled": None,
        "used": _QUOTAS,
        "capacity": _AMOUNTS,
        "allocatable": _AMOUNTS,
        "nodeInfo": _leaves("kubeletVersion containerRuntimeVersion kernelVersion osImage"),
        "images": [_leaves("names sizeBytes")],
    },
    "data": {"spec": _TEMPLATE},  # Of a ControllerRevision.
    "revision": None,
    "involvedObject": _REFERENCE,
    "regarding": _REFERENCE,
    "source": _leaves("component host"),
    "deprecatedSource": _leaves("component host"),
    "series": _leaves("count lastObservedTime"),
    **dict.fromkeys(kubelet_config.SCALARS),
    **dict.fromkeys(kubelet_config.MAPS, dict.fromkeys((*kubelet_config.SIGNALS, "memory"))),
}


def with_invocations(shape: Any) -> Any:
    """Add each container's command, environment and probes. Only a heap ceiling and a program's name are kept."""
    if isinstance(shape, list):
        return [with_invocations(shape[0])]
    if shape is _CONTAINER:
        return shape | _leaves("command args env") | {probe: {"exec": _leaves("command")} for probe in PROBES}
    return shape and {key: with_invocations(part) for key, part in shape.items()}


def _typed(shape: Any) -> Any:
    if shape is None:
        return Any
    if isinstance(shape, list):
        return list[_typed(shape[0])] | None  # type: ignore[misc]
    return TypedDict("Part", {key: _typed(part) for key, part in shape.items()}, total=False) | None  # type: ignore[operator]


@cache
def list_decoder() -> msgspec.json.Decoder[Any]:
    """Return a decoder for a kubectl list that skips every field outside the shape, unbuilt."""
    return msgspec.json.Decoder(_typed({"kind": None, "items": [with_invocations(SHAPE)]}))


def branch(tree: Tree, key: str) -> Tree:
    value = tree.get(key)
    return value if isinstance(value, dict) else {}


def branches(tree: Tree, key: str) -> list[Tree]:
    value = tree.get(key)
    return [item for item in value if isinstance(item, dict)] if value and isinstance(value, list) else []


def text(tree: Tree, key: str) -> str | None:
    value = tree.get(key)
    if type(value) is str:
        return value or None
    if isinstance(value, Word):
        return str(value) if value not in ("", "<none>", "null", "<nil>", "<unset>") else None
    return str(value) if isinstance(value, (int, float)) and abs(value) <= LARGEST else None


def container_reason(written: str) -> str:
    """Return a container's reason as the API spells it, however someone has retyped it.

    >>> container_reason("oomkilled."), container_reason("CrashLoopBackOff")
    ('OOMKilled', 'CrashLoopBackOff')
    """
    return written if written in CONTAINER_REASONS else _REASON_OF.get(narrow(written).lower().rstrip(".,。"), written)


def number(tree: Tree, key: str) -> int | None:
    if type(whole := tree.get(key)) is int and abs(whole) <= LARGEST:
        return whole
    return integer(value.removesuffix(".0")) if (value := text(tree, key)) else None


def amount(tree: Tree, key: str) -> int | None:
    return quantity(value) if (value := text(tree, key)) else None


def moment(tree: Tree, *keys: str) -> Stamp | None:
    for key in keys:
        if value := text(tree, key):
            return stamps.stamp(value)
    return None
