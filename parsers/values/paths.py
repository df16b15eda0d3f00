"""Whose a folder on a node's disk is, by its path on each distribution."""

from typing import Literal, NamedTuple

from parsers.patterns import regex

What = Literal["images", "logs", "empty_dir", "writable_layer", "claim", "host_path", "host", "unexplained"]

_UID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}"
_NAME = r"[a-z0-9][a-z0-9.-]*"
# Where /var really lies: a debug pod's mount, GKE's COS, Bottlerocket, OpenShift, and MicroK8s' own copy.
_ROOT = (
    r"(?:/host|/rootfs|/mnt/stateful_partition|/local|/sysroot/ostree/deploy/\w+|/var/snap/(?:microk8s|k8s)/common)?"
)
_DISTRIBUTION = r"/var/lib/(?:rancher/(?:k3s|rke2)|k0s)"
_KUBELET = r"/var/lib/(?:k0s/)?kubelet"
_CLAIMS = (
    r"(?:/(?:opt|var)/local-path-provisioner|/var/lib/rancher/k3s/storage|/default-storage|/var/openebs/local"
    r"|/var/lib/longhorn(?:/replicas)?)"
)
_VOLUME = rf"pvc-(?P<volume_id>{_UID})"
# The first that fits decides. A rule with a group names an owner; the others stand for all that lies below them.
_PATHS: tuple[tuple[What, str], ...] = (
    ("logs", rf"/var/log/pods/(?P<namespace>{_NAME})_(?P<pod>{_NAME})_(?P<pod_uid>{_UID})"),
    ("logs", r"/var/lib/docker/containers/(?P<container_id>[0-9a-f]{64})"),
    ("empty_dir", rf"{_KUBELET}/pods/(?P<pod_uid>{_UID})"),
    ("claim", rf"{_CLAIMS}/{_VOLUME}_(?P<namespace>{_NAME})_(?P<claim>{_NAME})"),
    ("claim", rf"{_CLAIMS}/[^/]*?{_VOLUME}[^/]*"),
    ("logs", r"/var/log/(?:pods|containers)|/var/lib/docker/containers"),
    ("empty_dir", _KUBELET),
    ("claim", _CLAIMS),
    ("images", rf"/var/lib/(?:containerd|docker|containers)|{_DISTRIBUTION}(?:/agent)?/containerd"),
    ("host", r"/var/log/(?:journal|audit|syslog|messages|kern\.log)[.\d]*"),
    ("host", rf"/var/lib/(?:systemd/coredump|etcd)|{_DISTRIBUTION}/(?:server|etcd)"),
)
RULES = tuple((what, regex(rf"{_ROOT}(?:{pattern})(?=/|$)")) for what, pattern in _PATHS)
# These hold several owners' folders, so without those they explain nothing.
_SHARED = regex(
    rf"{_ROOT}(?:/?|/opt|/mnt|/sysroot|/var(?:/lib|/log|/snap|/openebs|/lib/rancher)?|{_DISTRIBUTION}(?:/agent)?)"
)
_SYSTEM = regex(r"/(?:usr|boot|lib\w*|s?bin|etc|snap|run|dev|sys|proc|var/run|opt/cni|var/lib/(?:cni|calico))(?:/.*)?")
PUBLIC_FOLDERS = frozenset(
    "var lib log opt mnt usr boot etc bin sbin run dev sys proc tmp home root snap host rootfs local stateful_partition"
    " sysroot ostree deploy microk8s k8s common rancher k3s rke2 k0s kubelet pods volumes containers containerd docker"
    " agent server storage default-storage local-path-provisioner openebs longhorn replicas journal audit syslog"
    " messages kern.log systemd coredump etcd cni calico cache kubernetes.io~empty-dir".split()
)


class Folder(NamedTuple):
    what: What
    root: str  # The part of the path that the rule matched.
    names: dict[str, str]


def folder_of_path(path: str) -> Folder | None:
    """Return the known folder that a path lies in.

    >>> folder_of_path("/var/lib/rancher/k3s/agent/containerd/tmp")
    Folder(what='images', root='/var/lib/rancher/k3s/agent/containerd', names={})
    """
    return next(
        (Folder(what, found[0], found.groupdict()) for what, rule in RULES if (found := rule.match(path))), None
    )


def is_shared(path: str) -> bool:
    return bool(_SHARED.fullmatch(path))


def is_systems(path: str) -> bool:
    """Return whether a folder holds the operating system, or no data at all."""
    return bool(_SYSTEM.fullmatch(path))


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
