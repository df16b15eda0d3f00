"""Which files are not read: applications' logs by their place in a bundle, and credentials by their content."""

import re
from collections.abc import Iterable

from parsers.patterns import regex

APPLICATIONS_LOG = "was not read: by its place in the bundle it is an application's log or configuration"
CREDENTIALS = "holds credentials or pseudonyms, and was not read"
DUMPED_LOG_START, DUMPED_LOG_END = b"==== START logs for container", b"==== END logs for container"

# Applications may quote a node's lines. These paths are a layout's and nothing else's.
_IN_ANY_FOLDER = regex(
    r"""(?x)(?:^|[/!])(?:
      var[/_]log/(?:pods|containers)/ | var/lib/waagent/                     # AKS, sosreport
    | var_log/(?:[^/]+_[^/]+_[^/]+-[0-9a-f]{64}\.log$|[^/]+_[^/]+_[0-9a-f-]{32,36}/) # EKS
    | cluster-resources/(?:pods/logs|image-pull-secrets|configmaps)/         # troubleshoot
    | namespaces/[^/]+/pods/[^/]+/.*/logs/ | machine_config_ondisk/          # must-gather
    | sos_commands/(?:crio|containerd|docker|podman)/(?:.*/)?[a-z]+_(?:[^/]*_)?(?:logs_|inspect)
    | sos_commands/(?:kubernetes|openshift)/(?:.*/)?(?:[\w.]*kubectl|oc)_(?:[^/]*?_)?(?<!namespace_)logs_
    )"""
)
# Anyone might name a folder so. Each rule holds only where the second pattern finds the layout's mark beside it.
_BESIDE_A_MARK = tuple(
    (regex(rf"(|.*[/!])(?:{place})"), regex(rf"(|.*[/!])(?:{mark})"))
    for place, mark in (
        (  # Rancher. RKE1's kubelet is a container.
            r"[^/!]+/(?:(?:podlogs|containers-varlogs|(?:container|pod)inspect)/|containerlogs/(?!kubelet$))",
            r"systeminfo/",
        ),
        (r"[^/!]+/[^/!]+/logs\.txt$", r"nodes\.(?:json|yaml)$"),  # cluster-info dump
        (r"[^/!]+/(?:pods|containers)/", r"kind-version\.txt$"),
        (r"kubernetes-logs/", r"service-logs/"),  # Talos
        (r"args/containerd-", r"snap\.microk8s\.[^/!]+/"),
    )
)
# Thousands of small files in a sosreport, none of them evidence.
_SYSTEM_TREE = regex(r"(?:sys|proc|dev|boot|lib|usr|sos_reports|sos_logs)/[^/]+/")
_BUNDLE_TOP = regex(
    r"(|.*?[/!])(?:(sos_commands/)|systeminfo/|cluster-resources/|host_service_logs/|kind-version\.txt$|var_log/)"
)

_KEY_OR_MAP = regex(
    rb"\s*(?:-----BEGIN [A-Z ]*(?:PRIVATE KEY|CERTIFICATE)"
    rb'|\{\s*"(?:kube_inquest_map"|auths"|type":\s*"service_account"))'
)
_DOCUMENT = regex(rb"(?:\s*(?:---|#.*)\r?\n)*\s*(?:\{|(?:apiVersion|kind|clusters|data):)")
_KIND = regex(rb'\bkind"?: *"?(\w+)')
_SECRET_KINDS = frozenset({b"Config", b"Secret", b"SecretList"})


def holds_credentials(head: bytes) -> bool:
    """Tell a key, a kubeconfig, a cloud's login or Secrets. Among other objects, a Secret is passed over anyway."""
    if _KEY_OR_MAP.match(head):
        return True
    if not _DOCUMENT.match(head):
        return False
    kinds = set(_KIND.findall(head))
    return (bool(kinds) and kinds <= _SECRET_KINDS) or (not kinds and b'"aadClientSecret"' in head)


def is_applications(name: str) -> bool:
    """Tell by its own path that a file is an application's."""
    return bool(_IN_ANY_FOLDER.search(name))


def may_be_applications(name: str) -> bool:
    return any(place.match(name) for place, _ in _BESIDE_A_MARK)


def is_system_file(member: str, archive: str) -> bool:
    """Tell a sosreport's system trees as its members go by, before its layout is known."""
    top, _, rest = member.partition("/")
    return "sosreport" in archive + top and bool(_SYSTEM_TREE.match(member) or _SYSTEM_TREE.match(rest))


class Layouts:
    """The bundles that some files make up."""

    def __init__(self, names: Iterable[str]) -> None:
        self._marked: list[set[str]] = [set() for _ in _BESIDE_A_MARK]
        self._tops: dict[str, bool] = {}  # Whether each is a sosreport's.
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        for folders, (_, mark) in zip(self._marked, _BESIDE_A_MARK, strict=True):
            if found := mark.match(name):
                folders.add(found[1])
        if found := _BUNDLE_TOP.match(name):
            self._tops[found[1]] = self._tops.get(found[1]) or bool(found[2])

    def is_applications(self, name: str) -> bool:
        return is_applications(name) or any(
            folders and (found := place.match(name)) and found[1] in folders
            for folders, (place, _) in zip(self._marked, _BESIDE_A_MARK, strict=True)
        )

    def top_of(self, name: str) -> str | None:
        """Return the folder of the bundle that a file lies in."""
        folders = (name[: slash.end()] for slash in re.finditer("^|/", name)) if self._tops else ()
        return next((folder for folder in folders if folder in self._tops), None)

    def is_system_file(self, name: str) -> bool:
        top = self.top_of(name)
        return top is not None and self._tops[top] and bool(_SYSTEM_TREE.match(name, len(top)))
