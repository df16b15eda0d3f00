"""Kubelet settings inside the files of the tools that set nodes up, such as kubeadm, eksctl, Karpenter and Talos."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from parsers.kubectl.nodes import read_settings
from parsers.kubectl.sink import Sink
from parsers.kubectl.tree import Tree, branch, branches, text
from parsers.patterns import regex
from parsers.records.objects import Setting, Via
from parsers.values.quantities import without_huge_numbers
from parsers.wordings import kubelet_config

FORMAT = "node template"

# A key that holds a part of a KubeletConfiguration, or flags. Some mean that only under `kubelet`.
_CONFIGS = frozenset({"kubelet", "kubeletconfig", "kubeletconfiguration", "kubeletextraconfig", "nodekubeletconfig"})
_FLAGS = frozenset({"kubeletextraargs", "kubeletarg", "kubeletarg+"})
_KUBELETS_CONFIGS = frozenset({"config", "extraconfig"})
_KUBELETS_FLAGS = frozenset({"extraargs", "flags"})
_EMBEDDED = frozenset({"kubeadmconfigpatches", "userdata", "overridebootstrapcommand", "kubelet", "spec"})
_GROUP_LISTS = frozenset({"nodegroups", "managednodegroups", "nodes", "nodepools", "agentpoolprofiles"})
# What shows a tool's file that has no `kind`.
_FIRST_KEYS = frozenset({
    "machine", "settings", "spec", "config", "nodeRegistration", "nodeGroups", "managedNodeGroups", "agentPoolProfiles",
    "nodePools", "kubelet", "kubelet-arg", "kubelet-arg+", "kubeletConfig", "kubeletExtraArgs", "kubeletExtraConfig",
    "imageGcHighThreshold", "imageGcLowThreshold",
})  # fmt: skip
_MENTION = regex(
    rb'(?m)^[ \t\xc2\xa0-]*"?(?:kubelet(?:Extra(?:Args|Config)|Config(?:uration)?|-arg\+?)?|kubeadmConfigPatches'
    rb'|userData|overrideBootstrapCommand|kubernetes)"?:|^[ \t]*\[?settings\.kubernetes|"imageGc\w+Threshold"'
)
_DEEPEST = 12
_LONGEST = 1 << 16

# The kubelet's keys, by how tools spell them once case and separators are taken off.
_KEYS = {key.lower(): key for key in (*kubelet_config.SCALARS, *kubelet_config.MAPS)} | {
    "imagegchighthreshold": "imageGCHighThresholdPercent",  # AKS.
    "imagegclowthreshold": "imageGCLowThresholdPercent",
    "podmaxpids": "podPidsLimit",
    "evictionmaxpodgraceperiodseconds": "evictionMaxPodGracePeriod",  # GKE.
}
_GKE_SIGNALS = {signal.replace(".", "").lower(): signal for signal in kubelet_config.SIGNALS}


class _Found(NamedTuple):
    group: str | None  # None holds for every group of its document.
    pointer: str
    key: str
    value: str
    via: Via


def _plain(key: object) -> str:
    return re.sub("[-_]", "", str(key)).lower()


def _from_config(config: Tree, pointer: str, group: str | None, *, replaces_maps: bool = False) -> Iterator[_Found]:
    """Yield the settings in a tool's kubelet section.

    A tool lays these over a configuration of its own, so a map is not known to be whole.
    """
    for written, value in config.items():
        if not (key := _KEYS.get(_plain(written))):
            continue
        if key in kubelet_config.MAPS and isinstance(value, str):  # kOps writes a map as its flag does.
            pairs = kubelet_config.setting_values(key, value)
            yield from (_Found(group, f"{pointer}/{written}", *pair, "flag") for pair in pairs)
            continue
        if isinstance(value, dict):
            value = {_GKE_SIGNALS.get(_plain(name), name): threshold for name, threshold in value.items()}
        for name, said, _ in kubelet_config.config_values({key: value}):
            if said or (replaces_maps and name == key):
                yield _Found(group, f"{pointer}/{written}", name, said, "template")


def _from_flags(flags: Any, pointer: str, group: str | None) -> Iterator[_Found]:
    """Read flags from a map, a list of names and values, a list of `name=value`, or a command."""
    if isinstance(flags, dict):
        flags = [{"name": name, "value": value} for name, value in flags.items()]
    for flag in flags if isinstance(flags, list) else [flags]:
        written = f"{flag.get('name')}={flag.get('value')}" if isinstance(flag, dict) else str(flag)
        for line in written.splitlines():
            for row in kubelet_config.from_flags(line, "", 0):
                yield _Found(group, pointer, row.key, row.value, "flag")


def _documents(written: str) -> list[Tree]:
    """Decode TOML, JSON or YAML that stands alone, or in the parts of a MIME message."""
    import tomllib

    import yaml_rs

    # The parsers recurse, and these files are shallow.
    if len(written) > _LONGEST or re.search(r"(?:[-?] |[\[{]\s*){32}|\n {200}", written):
        return []
    try:
        return [tomllib.loads(written)]
    except ValueError, RecursionError:
        pass
    found = []
    for part in re.split(r"(?m)^--[^\s-].*\n?", written) if written.lstrip().startswith("MIME-") else [written]:
        try:
            value = yaml_rs.loads(
                without_huge_numbers(part), parse_datetime=False, alias_limits=yaml_rs.AliasLimits(_LONGEST)
            )
        except ValueError, TypeError:
            continue
        found += [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
    return found


def _from_embedded(written: str, pointer: str, group: str | None, depth: int) -> Iterator[_Found]:
    found: list[_Found] = []
    for document in _documents(written):
        if document.get("kind") == "KubeletConfiguration":
            found += _from_config(document, "", group)
        else:
            found += _walk(document, "", group, depth)
    yield from (other._replace(pointer=pointer) for other in found or _from_flags(written, pointer, group))


def _walk(tree: Tree, pointer: str, group: str | None, depth: int, parent: str = "") -> Iterator[_Found]:
    for written, value in tree.items() if depth < _DEEPEST else ():
        key, where = _plain(written), f"{pointer}/{written}"
        if key in _FLAGS or (parent == "kubelet" and key in _KUBELETS_FLAGS):
            yield from _from_flags(value, where, group)
        elif key in _EMBEDDED and isinstance(value, str | list):
            for item in value if isinstance(value, list) else [value]:
                yield from _from_embedded(str(item), where, group, depth + 1)
        elif isinstance(value, dict):
            is_bottlerocket = key == "kubernetes" and parent == "settings"
            if key in _CONFIGS or is_bottlerocket or (parent == "kubelet" and key in _KUBELETS_CONFIGS):
                # Talos has no thresholds of its own to merge `extraConfig` with.
                yield from _from_config(value, where, group, replaces_maps=key == "extraconfig")
            yield from _walk(value, where, group, depth + 1, key)
        elif key in _GROUP_LISTS:
            for at, item in enumerate(branches(tree, written)):
                name = text(item, "name") or f"{text(item, 'role') or 'node'} {at + 1}"
                yield from _walk(item, f"{where}/{at}", name, depth + 1, key)
        elif key in _KEYS and key.endswith("threshold") and not depth:  # AKS's file has nothing around its keys.
            yield from _from_config({written: value}, pointer, group)


def read_template(sink: Sink, tree: Tree, pointer: str) -> str | None:
    """Read one document. Each node group gets what the document sets for all, and then its own."""
    if "kind" not in tree and _FIRST_KEYS.isdisjoint(tree):
        return None
    if tree.get("kind") == "ConfigMap":  # kubeadm keeps the whole file in `kubelet-config`.
        whole_files = _documents(text(branch(tree, "data"), "kubelet") or "")
        if whole_files and whole_files[0].get("kind") == "KubeletConfiguration":
            return read_settings(sink, whole_files[0], f"{pointer}/data/kubelet", "file")
    if not (found := list(_walk(tree, pointer, None, 0))):
        return None
    name = text(branch(tree, "metadata"), "name") or text(tree, "name")
    whole = "/".join(filter(None, (text(tree, "kind"), name))) or "nodes"
    shared = [other for other in found if other.group is None]
    groups: dict[str, list[_Found]] = {whole: shared} if shared else {}
    for other in found:
        if other.group is not None:
            groups.setdefault(other.group, list(shared)).append(other)
    for group, own in groups.items():
        for other in own:
            origin = sink.cite(other.pointer, f"{other.key}: {other.value}")
            sink.records.settings.append(Setting(origin, other.key, other.value, other.via, group=group))
    return FORMAT


def template_documents(data: bytes) -> Tree | list[Tree] | None:
    """Return what a whole small file holds, if a tool's kubelet settings are in it."""
    if len(data) >= _LONGEST or not _MENTION.search(data):
        return None
    # As chat and editors leave it.
    written = data.decode(errors="replace").replace("\r\n", "\n").replace("\xa0", " ").expandtabs(2)
    documents = _documents(re.sub(r"(?m)^```\w*$", "", written))
    if not all(re.fullmatch(r"[\w+.-]+", str(key)) for document in documents for key in document):
        return None  # A pasted log may happen to be YAML too.
    objects = (item for document in documents for item in (document, *branches(document, "items")))
    if not any(any(_walk(item, "", None, 0)) for item in objects):
        return None
    return documents[0] if len(documents) == 1 else documents
