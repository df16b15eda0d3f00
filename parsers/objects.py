"""Map trees to frames: pods, events, nodes, kubelet settings, statistics and audit records."""

import re
from typing import Any

from parsers import settings
from parsers.frames import Channel, Frames, Kind, Message, Node, Origin, Problem, Setting, Usage
from parsers.messages import Fields
from parsers.notices import WATCHED_REASONS, read_notice
from parsers.pods import read_pod
from parsers.quoting import EXCERPT_CHARS, as_written
from parsers.records import record_stamp
from parsers.trees import Tree, Word, amount, branch, branches, moment, number, text

_WORKLOADS = frozenset({"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"})
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")
_NODE_REPORTERS = frozenset({"kubelet", "kernel-monitor"})


class ObjectReader:
    """Adds one source's objects to its frames."""

    def __init__(self, source: str, frames: Frames) -> None:
        self.source, self.frames = source, frames
        self.formats: dict[str, None] = {}
        self.events = 0
        self._unknown_events = 0

    def cite(self, pointer: str, said: str, value: Any = None) -> Origin:
        """Cite a pasted value by its line, and any other by its place in the document."""
        if isinstance(value, Word):
            quoted = (
                value.written if len(value.written) < 80 else as_written(said.partition(": ")[2] or said, value.written)
            )
            return Origin(self.source, value.line, None, quoted)
        return Origin(self.source, None, pointer or "/", said[:EXCERPT_CHARS])

    def say(self, fields: Fields, channel: Channel, origin: Origin) -> None:
        position = origin.line or len(self.frames.messages)
        self.frames.messages.append(Message(channel=channel, origin=origin, position=position, **fields))

    def read(self, tree: Any, pointer: str = "", kind: str | None = None) -> bool:
        """Read an object or a list of them. Return whether it was of a known kind."""
        if isinstance(tree, list):
            known = [self.read(item, f"{pointer}/{at}") for at, item in enumerate(tree) if isinstance(item, dict)]
            return any(known)
        if not isinstance(tree, dict):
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
        return bool(name) or (kind is not None and "apiVersion" in tree)

    def _read_one(self, tree: Tree, pointer: str, kind: str | None) -> str | None:
        status, spec = branch(tree, "status"), branch(tree, "spec")
        if "auditID" in tree or "protoPayload" in tree:
            return self._audit(tree, pointer)
        if "involvedObject" in tree or "regarding" in tree or kind == "Event" or "lastTimestamp" in tree:
            return self._event(tree, pointer)
        if kind == "Pod" or (
            kind is None and ("containers" in spec or "containerStatuses" in status or "phase" in status)
        ):
            read_pod(self, tree, pointer)
            return "pods"
        if kind == "Node" or "nodeInfo" in status:
            return self._node(tree, pointer)
        if kind in _WORKLOADS:
            template = branch(branch(branch(spec, "jobTemplate"), "spec") or spec, "template")
            read_pod(self, {"metadata": tree.get("metadata"), "spec": template.get("spec")}, pointer, kind)
            return "manifest"
        if "kubeletconfig" in tree:
            return self._settings(branch(tree, "kubeletconfig"), f"{pointer}/kubeletconfig", "configz")
        if kind == "KubeletConfiguration" or any(key in tree for key in (*settings.SCALARS, *settings.MAPS)):
            return self._settings(tree, pointer, "drop-in" if re.search(r"\.d/[^/]+$", self.source) else "file")
        if "nodeName" in branch(tree, "node"):
            return self._statistics(tree, pointer)
        if any("repoTags" in image for image in branches(tree, "images")):
            return self._images(tree, pointer)
        return None

    def event(self, subject: Fields, reason: str | None, reading: tuple[Fields, str] | None, origin: Origin) -> None:
        """Add an event from any rendering."""
        self.events += 1
        if reading:
            self.say({**subject, **reading[0]}, Channel.EVENT, origin)
        elif reason in WATCHED_REASONS and not self._unknown_events:
            self._unknown_events += 1
            what = f"has a {reason} event whose message is cut or has an unknown wording; it may hide an incident"
            self.frames.problems.append(Problem(self.source, what, origin.line))

    def _event(self, tree: Tree, pointer: str) -> str:
        about = branch(tree, "involvedObject") or branch(tree, "regarding")
        reporter = branch(tree, "source") or branch(tree, "deprecatedSource")
        series, reason = branch(tree, "series"), text(tree, "reason")
        key = "note" if "note" in tree else "message"
        reading = read_notice(reason, text(tree, key) or "")
        subject: Fields = {}
        if reading:
            subject = {
                "stamp": moment(series, "lastObservedTime")
                or moment(tree, "lastTimestamp", "deprecatedLastTimestamp", "eventTime")
                or moment(branch(tree, "metadata"), "creationTimestamp"),
                "first": moment(tree, "firstTimestamp", "deprecatedFirstTimestamp", "eventTime"),
                "count": number(series, "count") or number(tree, "count") or number(tree, "deprecatedCount"),
                "host": text(reporter, "host") if text(reporter, "component") in _NODE_REPORTERS else None,
            }
            subject |= about_whom(
                text(about, "kind"), text(about, "name"), text(about, "namespace"), text(about, "fieldPath")
            )
            if text(about, "kind") == "Pod":
                subject["pod_uid"] = text(about, "uid")
        said = f"{reason}: {reading[1]}" if reading and reading[1] != reason else str(reason)
        self.event(subject, reason, reading, self.cite(f"{pointer}/{key}", said, tree.get(key) or tree.get("reason")))
        return "events"

    def _node(self, tree: Tree, pointer: str) -> str:
        status, metadata = branch(tree, "status"), branch(tree, "metadata")
        name, info, conditions = text(metadata, "name"), branch(status, "nodeInfo"), branches(status, "conditions")
        beats = [beat for condition in conditions if (beat := moment(condition, "lastHeartbeatTime"))]
        self.frames.nodes.append(
            Node(
                self.cite(f"{pointer}/status", f"Node {name}", metadata.get("name")),
                name,
                observed=max(beats, key=lambda beat: beat.face_us or 0, default=None),
                kubelet_version=text(info, "kubeletVersion"),
                runtime_version=text(info, "containerRuntimeVersion"),
                kernel_version=text(info, "kernelVersion"),
                os_image=text(info, "osImage"),
                provider=(text(branch(tree, "spec"), "providerID") or "").partition("://")[0] or None,
                memory_bytes=amount(branch(status, "capacity"), "memory"),
                allocatable_memory_bytes=amount(branch(status, "allocatable"), "memory"),
                storage_bytes=amount(branch(status, "capacity"), "ephemeral-storage"),
            )
        )
        for index, condition in enumerate(conditions):
            which, state = text(condition, "type"), text(condition, "status")
            if (which in _PRESSURES and state == "True") or (which == "Ready" and state in ("False", "Unknown")):
                fields = {
                    "kind": Kind.NODE_NOT_READY if which == "Ready" else Kind.PRESSURE_ON,
                    "resource": which,
                    "host": name,
                    "stamp": moment(condition, "lastTransitionTime"),
                }
                where = f"{pointer}/status/conditions/{index}"
                self.say(fields, Channel.STATUS, self.cite(where, f"{which}: {state}", condition.get("type")))
        return "nodes"

    def _settings(self, config: Tree, pointer: str, via: str) -> str:
        for key, value, parsed in (values := list(settings.config_values(config))):
            origin = self.cite(f"{pointer}/{key.replace('.', '/', 1)}", f"{key}: {value}", parsed)
            self.frames.settings.append(Setting(origin, key, value, via))
        # A whole file shows that the defaults hold for what it omits. A fragment does not.
        if not any(isinstance(parsed, Word) for parsed in (config.get("kind"), *(each for _, _, each in values))):
            self.frames.settings.append(Setting(self.cite(pointer, "KubeletConfiguration"), "kind", "", via))
        return "configz" if via == "configz" else "kubelet config"

    def _statistics(self, tree: Tree, pointer: str) -> str:
        node = branch(tree, "node")
        host, memory = text(node, "nodeName"), branch(node, "memory")

        def add(what: str, part: Tree, used_key: str, where: str, pod: Tree) -> None:
            used, available = number(part, used_key), number(part, "availableBytes")
            if used is not None:
                capacity = (
                    (used + available if available is not None else None)
                    if part is memory
                    else number(part, "capacityBytes")
                )
                origin = self.cite(f"{pointer}{where}", f"{used_key}: {used}")
                names = text(pod, "namespace"), text(pod, "name"), text(pod, "uid")
                self.frames.usage.append(Usage(origin, what, host, *names, used, available, capacity))

        add("memory", memory, "workingSetBytes", "/node/memory", {})
        add("nodefs", branch(node, "fs"), "usedBytes", "/node/fs", {})
        add("imagefs", branch(branch(node, "runtime"), "imageFs"), "usedBytes", "/node/runtime/imageFs", {})
        for index, pod in enumerate(branches(tree, "pods")):
            reference = branch(pod, "podRef")
            add("memory", branch(pod, "memory"), "workingSetBytes", f"/pods/{index}/memory", reference)
            add("nodefs", branch(pod, "ephemeral-storage"), "usedBytes", f"/pods/{index}/ephemeral-storage", reference)
        return "stats summary"

    def _images(self, tree: Tree, pointer: str) -> str:
        for index, image in enumerate(branches(tree, "images")):
            tags = image.get("repoTags")
            for tag in tags if isinstance(tags, list) else ():
                fields = {"kind": Kind.IMAGE_NAMED, "image": text(image, "id"), "image_name": str(tag)}
                self.say(fields, Channel.RUNTIME, self.cite(f"{pointer}/images/{index}", f"{text(image, 'id')} {tag}"))
        return "crictl images"

    def _audit(self, tree: Tree, pointer: str) -> str:
        target, code = branch(tree, "objectRef"), number(branch(tree, "responseStatus"), "code")
        caller = text(branch(tree, "impersonatedUser"), "username") or text(branch(tree, "user"), "username")
        is_dry_run = "dryRun" in (text(tree, "requestURI") or "") or "dryRun" in branch(
            branch(tree, "requestObject"), "deleteOptions"
        )
        if text(target, "subresource") == "eviction" and code in (200, 201) and not is_dry_run:
            namespace, pod = text(target, "namespace"), text(target, "name")
            fields = {
                "kind": Kind.API_EVICTED,
                "namespace": namespace,
                "pod": pod,
                "actor": caller,
                "stamp": record_stamp(tree.get("requestReceivedTimestamp")),
            }
            self.say(
                fields, Channel.AUDIT, self.cite(pointer, f"{caller} create pods/eviction {namespace}/{pod}: {code}")
            )
        return "audit log"


def about_whom(kind: str | None, name: str | None, namespace: str | None, field_path: str | None) -> Fields:
    """Return the subject fields of an event about this object."""
    if (kind or "").lower() == "node":
        return {"host": name} if name else {}
    if (kind or "").lower() != "pod":
        return {"namespace": namespace}
    container = re.search(r"ontainers\{([^}]+)\}", field_path or "")
    return {"namespace": namespace, "pod": name, "container": container[1] if container else None}
