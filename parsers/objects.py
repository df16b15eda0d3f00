"""Tell an object's kind, from its label or its shape."""

import re
from functools import cached_property
from typing import Any

from parsers.kubectl.constraints import read_limit_range, read_quota
from parsers.kubectl.events import read_audit, read_event, read_last_log
from parsers.kubectl.nodes import read_image_filesystem, read_images, read_node, read_settings, read_statistics
from parsers.kubectl.pods import read_pod, read_workload
from parsers.kubectl.revisions import read_revision
from parsers.kubectl.sink import Sink
from parsers.kubectl.tree import Tree, branch, branches, text
from parsers.kubectl.volumes import read_volume
from parsers.provisioners import read_template
from parsers.quoted.remarks import read_pod_remarks, read_remarks
from parsers.wordings import kubelet_config

_WORKLOADS = frozenset({"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"})
_OF_A_REFERENCE = frozenset({"apiVersion", "kind", "name", "namespace", "uid", "controller", "blockOwnerDeletion"})


class ObjectReader(Sink):
    """Gives each object to the reader of its kind."""

    @cached_property
    def _invocations(self) -> dict[bytes, int]:
        return {}

    def read(self, tree: Any, pointer: str = "", kind: str | None = None) -> bool:
        """Read an object or a list of them. Return whether it was of a known kind."""
        if isinstance(tree, list):
            known = [self.read(item, f"{pointer}/{at}") for at, item in enumerate(tree) if isinstance(item, dict)]
            return any(known)
        if not isinstance(tree, dict) or ("name" in tree and _OF_A_REFERENCE.issuperset(tree)):
            return False
        kind = text(tree, "kind") or kind
        if "items" in tree and (isinstance(tree["items"], list) or (kind or "").endswith("List")):
            member = (kind or "").removesuffix("List") or None
            for index, item in enumerate(branches(tree, "items")):
                self.read(item, f"{pointer}/items/{index}", member)
            if not tree["items"]:
                self.formats["empty list"] = None
            return True
        for wrapper in ("object", "jsonPayload", "_source", "event"):
            if isinstance(tree.get(wrapper), dict):
                return self.read(tree[wrapper], f"{pointer}/{wrapper}")
        if name := self._read_one(tree, pointer, kind):
            self.formats[name] = None
        if name == "pods":
            read_pod_remarks(self, tree, pointer)
        elif name in (None, "manifest") and kind:
            read_remarks(self, tree, pointer)
        return bool(name) or (kind is not None and "apiVersion" in tree)

    def _read_one(self, tree: Tree, pointer: str, kind: str | None) -> str | None:
        status, spec = branch(tree, "status"), branch(tree, "spec")
        if "auditID" in tree or "protoPayload" in tree:
            return read_audit(self, tree, pointer)
        if "involvedObject" in tree or "regarding" in tree or kind == "Event" or "lastTimestamp" in tree:
            return read_event(self, tree, pointer)
        if kind == "Pod" or (
            kind is None and ("containers" in spec or "containerStatuses" in status or "phase" in status)
        ):
            read_pod(self, tree, pointer)
            return "pods"
        if kind == "Node" or "nodeInfo" in status:
            return read_node(self, tree, pointer)
        if kind in ("ReplicaSet", "ControllerRevision") and read_revision(self, tree, pointer, kind, self._invocations):
            return "revisions"
        if kind == "LastLog":
            return read_last_log(self, tree, pointer)
        if kind in _WORKLOADS:
            return read_workload(self, tree, pointer, kind)
        if kind in ("LimitRange", "ResourceQuota"):
            return (read_limit_range if kind == "LimitRange" else read_quota)(self, tree, pointer)
        if kind in ("PersistentVolume", "PersistentVolumeClaim"):
            return read_volume(self, tree, pointer, kind)
        if "imageFilesystems" in status or "fsId" in status:
            return read_image_filesystem(self, status, f"{pointer}/status")
        if "kubeletconfig" in tree:
            return read_settings(self, branch(tree, "kubeletconfig"), f"{pointer}/kubeletconfig", "configz")
        if kind == "KubeletConfiguration" or any(
            key in tree for key in (*kubelet_config.SCALARS, *kubelet_config.MAPS)
        ):
            return read_settings(self, tree, pointer, "drop-in" if re.search(r"\.d/[^/]+$", self.source) else "file")
        if "nodeName" in branch(tree, "node"):
            return read_statistics(self, tree, pointer)
        if any("repoTags" in image for image in branches(tree, "images")):
            return read_images(self, tree, pointer)
        return read_template(self, tree, pointer)
