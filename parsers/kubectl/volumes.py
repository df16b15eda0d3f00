"""PersistentVolumes and claims, and the volumes of a pod that the kubelet does not count."""

from collections.abc import Iterator

from parsers.kubectl.sink import Sink
from parsers.kubectl.tree import Tree, amount, branch, branches, text
from parsers.patterns import regex
from parsers.records.objects import Mount, Volume
from parsers.wordings.wording import UID

_LOCAL_PROVISIONER = regex(r"local|hostpath|longhorn")
_PROVISIONED = regex(rf"pvc-({UID})")
_NO_FOLDERS = ("File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice")


def _id(name: str | None) -> str | None:
    return found[1] if (found := _PROVISIONED.fullmatch(name or "")) else None


def read_volume(sink: Sink, tree: Tree, pointer: str, kind: str) -> str:
    metadata, spec = branch(tree, "metadata"), branch(tree, "spec")
    name, provisioner = text(metadata, "name"), text(branch(spec, "csi"), "driver") or text(spec, "storageClassName")
    origin = sink.cite(f"{pointer}/metadata/name", f"name: {name}", metadata.get("name"))
    seems_local = bool(_LOCAL_PROVISIONER.search(provisioner or ""))
    if kind == "PersistentVolume":
        claim, path = branch(spec, "claimRef"), text(branch(spec, "hostPath") or branch(spec, "local"), "path")
        size = amount(branch(spec, "capacity"), "storage")
        volume = Volume(
            origin, text(claim, "namespace"), text(claim, "name"), bool(path) or seems_local, path, _id(name), size
        )
    else:
        volume = Volume(
            origin, text(metadata, "namespace"), name, seems_local or None, None, _id(text(spec, "volumeName"))
        )
    sink.records.volumes.append(volume)
    return "volumes"


def mounts(spec: Tree) -> Iterator[Mount]:
    for volume in branches(spec, "volumes"):
        if "persistentVolumeClaim" not in volume and "hostPath" not in volume:
            continue
        containers = (*branches(spec, "containers"), *branches(spec, "initContainers"))
        uses = [
            mount.get("readOnly") in (True, "true")
            for container in containers
            for mount in branches(container, "volumeMounts")
            if mount.get("name") == volume.get("name")
        ]
        claim, folder = text(branch(volume, "persistentVolumeClaim"), "claimName"), branch(volume, "hostPath")
        path = text(folder, "path") if text(folder, "type") not in _NO_FOLDERS else None
        if (claim or path) and not (uses and all(uses)):
            yield Mount(claim, path and (path.rstrip("/") or "/"))
