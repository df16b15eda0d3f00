"""Nodes, and what a node reports: its settings, statistics and images."""

from parsers.kubectl.sink import Sink
from parsers.kubectl.tree import Tree, Word, amount, branch, branches, moment, number, text
from parsers.records.common import Channel, Kind
from parsers.records.objects import Node, Setting, Taint, Usage, Via
from parsers.records.sources import FileError
from parsers.wordings import kubelet_config

_NOTABLE_BYTES = 1 << 20
PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")


def read_node(sink: Sink, tree: Tree, pointer: str) -> str:
    status, metadata = branch(tree, "status"), branch(tree, "metadata")
    name, info, conditions = text(metadata, "name"), branch(status, "nodeInfo"), branches(status, "conditions")
    beats = [beat for condition in conditions if (beat := moment(condition, "lastHeartbeatTime"))]
    sink.records.nodes.append(
        Node(
            sink.cite(f"{pointer}/status", f"Node {name}", metadata.get("name")),
            name,
            observed=max(beats, key=lambda beat: beat.wall_us or 0, default=None),
            kubelet_version=text(info, "kubeletVersion"),
            runtime_version=text(info, "containerRuntimeVersion"),
            kernel_version=text(info, "kernelVersion"),
            os_image=text(info, "osImage"),
            provider=(text(branch(tree, "spec"), "providerID") or "").partition("://")[0] or None,
            memory_bytes=amount(branch(status, "capacity"), "memory"),
            allocatable_memory_bytes=amount(branch(status, "allocatable"), "memory"),
            storage_bytes=amount(branch(status, "capacity"), "ephemeral-storage"),
            uid=text(metadata, "uid"),
            cpu_count=number(branch(status, "capacity"), "cpu"),
            taints=tuple(
                Taint(key, text(taint, "effect"), moment(taint, "timeAdded"))
                for taint in branches(branch(tree, "spec"), "taints")
                if (key := text(taint, "key"))
            ),
        )
    )
    for index, condition in enumerate(conditions):
        which, state = text(condition, "type"), text(condition, "status")
        if (which in PRESSURES and state == "True") or (which == "Ready" and state in ("False", "Unknown")):
            fields = {
                "kind": Kind.NODE_NOT_READY if which == "Ready" else Kind.PRESSURE_ON,
                "resource": which,
                "node": name,
                "stamp": moment(condition, "lastTransitionTime"),
            }
            where = f"{pointer}/status/conditions/{index}"
            sink.say(fields, Channel.STATUS, sink.cite(where, f"{which}: {state}", condition.get("type")))
    return "nodes"


def read_settings(sink: Sink, config: Tree, pointer: str, via: Via) -> str:
    if via == "drop-in" and ".conf" not in sink.source.rpartition("/")[2]:
        what = "lies among drop-ins, but the kubelet reads only those named *.conf; its settings were not applied"
        sink.records.problems.append(FileError(sink.source, what))
        return "kubelet config"
    values = list(kubelet_config.config_values(config))
    # A whole file shows that the defaults hold for what it omits. A fragment shows neither that nor its values' types.
    is_whole = not any(
        isinstance(parsed, Word) for parsed in (config.get("kind"), *(amount for _, _, amount in values))
    )
    for key, value, parsed in values:
        origin = sink.cite(f"{pointer}/{key.replace('.', '/', 1)}", f"{key}: {value}", parsed)
        is_mistyped = is_whole and via != "configz" and kubelet_config.is_mistyped(key, parsed)
        sink.records.settings.append(Setting(origin, key, value, via, is_mistyped=is_mistyped))
    if is_whole:
        sink.records.settings.append(Setting(sink.cite(pointer, "KubeletConfiguration"), kubelet_config.WHOLE, "", via))
    return "configz" if via == "configz" else "kubelet config"


def read_statistics(sink: Sink, tree: Tree, pointer: str) -> str:
    node = branch(tree, "node")
    name, memory = text(node, "nodeName"), branch(node, "memory")

    def add(what: str, part: Tree, used_key: str, where: str, pod: Tree) -> None:
        used, available = number(part, used_key), number(part, "availableBytes")
        if used is not None:
            capacity = (
                (used + available if available is not None else None)
                if part is memory
                else number(part, "capacityBytes")
            )
            origin = sink.cite(f"{pointer}{where}", f"{used_key}: {used}")
            names = text(pod, "namespace"), text(pod, "name"), text(pod, "uid")
            counts = number(part, "inodesUsed"), None if pod else number(part, "inodes")
            row = Usage(origin, what, name, *names, used, available, capacity, moment(part, "time"), *counts)
            row.rss_bytes = number(part, "rssBytes")
            sink.records.usage.append(row)

    def add_processes(part: Tree, used_key: str, where: str, pod: Tree) -> None:
        if (used := number(part, used_key)) is not None:
            origin = sink.cite(f"{pointer}{where}", f"{used_key}: {used}")
            names = text(pod, "namespace"), text(pod, "name"), text(pod, "uid")
            when, most = moment(memory, "time"), number(part, "maxpid")
            sink.records.usage.append(
                Usage(origin, "pids", name, *names, observed=when, used_count=used, capacity_count=most)
            )

    add("memory", memory, "workingSetBytes", "/node/memory", {})
    add("nodefs", branch(node, "fs"), "usedBytes", "/node/fs", {})
    add("imagefs", branch(branch(node, "runtime"), "imageFs"), "usedBytes", "/node/runtime/imageFs", {})
    add_processes(branch(node, "rlimit"), "curproc", "/node/rlimit", {})
    for index, pod in enumerate(branches(tree, "pods")):
        reference = branch(pod, "podRef")
        add("memory", branch(pod, "memory"), "workingSetBytes", f"/pods/{index}/memory", reference)
        add("nodefs", branch(pod, "ephemeral-storage"), "usedBytes", f"/pods/{index}/ephemeral-storage", reference)
        add_processes(branch(pod, "process_stats"), "process_count", f"/pods/{index}/process_stats", reference)
        parts = [
            (what, branch(container, key), f"containers/{at}/{key}")
            for at, container in enumerate(branches(pod, "containers"))
            for what, key in (("logs", "logs"), ("writable_layer", "rootfs"))
        ]
        parts += [("empty_dir", volume, f"volume/{at}") for at, volume in enumerate(branches(pod, "volume"))]
        for what, part, where in parts:
            if "pvcRef" not in part and (number(part, "usedBytes") or 0) >= _NOTABLE_BYTES:
                add(what, part, "usedBytes", f"/pods/{index}/{where}", reference)
    return "stats summary"


def read_image_filesystem(sink: Sink, status: Tree, pointer: str) -> str:
    for part in branches(status, "imageFilesystems") or [status]:
        if (used := number(branch(part, "usedBytes"), "value")) is not None:
            origin, inodes = sink.cite(pointer, f"usedBytes: {used}"), number(branch(part, "inodesUsed"), "value")
            sink.records.usage.append(Usage(origin, "images", used_bytes=used, used_count=inodes))
    return "crictl imagefsinfo"


def read_images(sink: Sink, tree: Tree, pointer: str) -> str:
    for index, image in enumerate(branches(tree, "images")):
        tags = image.get("repoTags")
        for tag in tags if isinstance(tags, list) else ():
            fields = {"kind": Kind.IMAGE_NAMED, "image": text(image, "id"), "image_name": str(tag)}
            sink.say(fields, Channel.RUNTIME, sink.cite(f"{pointer}/images/{index}", f"{text(image, 'id')} {tag}"))
    return "crictl images"
