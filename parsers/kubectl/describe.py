"""Rebuild pods, nodes and events from `kubectl describe`, whole or in part."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from parsers.kubectl.tree import CONTAINER_REASONS, SHAPE, Line, Tree, Word, container_reason
from parsers.patterns import regex
from parsers.wordings.events import read_notice

_KEY = regex(r"(\s*)([A-Za-z][\w ./-]{0,70}?):(?:\s+(.*?))?\s*$")
_RUN_TOGETHER = regex(
    r"(?<!Last) +(?=(?:Last State|State|Reason|Exit Code|Started|Finished|Ready|Restart Count|Message): )"
)
_CONDITION = regex(r"\s*(DisruptionTarget|\w+Pressure|Ready)\s+(True|False|Unknown)\b(.*)")
_DATE = regex(r"\w{3}, \d\d \w{3} \d{4} [\d:]{8} [+-]\d{4}")
_FIELDS = {
    "Namespace": "metadata.namespace", "Priority": "spec.priority", "Priority Class Name": "spec.priorityClassName",
    "PriorityClassName": "spec.priorityClassName", "Start Time": "status.startTime", "QoS Class": "status.qosClass",
    "Kubelet Version": "status.nodeInfo.kubeletVersion", "Kernel Version": "status.nodeInfo.kernelVersion",
    "Container Runtime Version": "status.nodeInfo.containerRuntimeVersion", "OS Image": "status.nodeInfo.osImage",
    "ProviderID": "spec.providerID", "Count": "count", "First Timestamp": "firstTimestamp",
    "Last Timestamp": "lastTimestamp", "Event Time": "eventTime",
}  # fmt: skip
_STATE_FIELDS = {
    "Reason": "reason",
    "Message": "message",
    "Exit Code": "exitCode",
    "Started": "startedAt",
    "Finished": "finishedAt",
    "Started at": "startedAt",  # As Lens shows a status.
    "Finished at": "finishedAt",
}
_CONTAINER_FIELDS = {"Container ID": "containerID", "Image": "image", "Restart Count": "restartCount"}
_VOLUME_FIELDS = {
    "ClaimName": "persistentVolumeClaim.claimName",
    "Path": "hostPath.path",
    "HostPathType": "hostPath.type",
}
_MOUNT = regex(r".* from (\S+) \((r[ow])")
_NODE_SIGNS = frozenset(
    {"Roles", "Taints", "Capacity", "Allocatable", "System Info", "Non-terminated Pods", "Allocated resources"}
)
_OTHER_SIGNS = frozenset({"Selector", "Pod Template", "Replicas", "StorageClass", "VolumeMode", "ServiceAccount"})
_FREE_TEXT = frozenset(
    {"Environment", "Mounts", "Annotations", "Labels", "Command", "Args", "Metadata", "Pod Template", "Lease"}
    | {"Taints", "Tolerations", "IPs", "Node-Selectors"}
)
_PASSED_OVER = frozenset({
    "IP", "Image ID", "Port", "Ports", "Host Port", "Host Ports", "Ready", "Liveness", "Readiness", "Startup",
    "Service Account", "TokenExpirationSeconds", "ConfigMapName", "ConfigMapOptional", "DownwardAPI", "Optional",
    "SecretName", "ReadOnly",
})  # fmt: skip
_POD_CONDITION = regex(
    r"\s*(?:Type +Status|(?:PodReadyToStartContainers|Initialized|ContainersReady|PodScheduled) +\w+)\s*$"
)
_NO_CONTINUATION = regex(r"\s*(?:[A-Z][\w ]{1,25}:(?:\s\s|$)|IP|\.\.\.|Normal |Warning )")
_PAIR = regex(r"\s*([\w./-]+)(?::\s*|=)(.*)")
_TAINT = regex(r"\s*([\w./-]+)(?:=[\w.-]*)?:(\w+)")
# "Controlled By" stands between the second of these and the third.
_OF_A_WHOLE_HEAD = ("Annotations", "IP", "Containers")
_SECTIONS = frozenset(
    {"Containers", "Init Containers", "Conditions", "Volumes", "Events", "Involved Object", "Source", "Resources"}
)
_AMOUNTS = {"Limits": "limits", "Requests": "requests", "Capacity": "capacity", "Allocatable": "allocatable"}


class Description(Struct):
    """One described object. `rest` holds the lines that are no part of it, such as its Events table."""

    tree: Tree = {}
    lines: list[Line] = []
    rest: list[Line] = []
    has_events: bool = False
    has_whole_head: bool = False  # So an absent owner is no owner.


class _Parsed(NamedTuple):
    text: str
    indent: int
    key: str | None
    value: str
    condition: re.Match[str] | None
    is_passed_over: bool


@lru_cache(maxsize=4096)
def _parsed(line: str) -> tuple[_Parsed, ...]:
    """Split a line into its fields, of which it has several only where a paste ran them together."""
    is_run_together = line.count(": ") > 1 and line.lstrip().startswith(("State:", "Last State:", "Status:", "Reason:"))
    parts = []
    for part in filter(None, _RUN_TOGETHER.split(line)) if is_run_together else (line,):
        found = _KEY.match(part) if ":" in part[:100] else None
        key, value = (found[2], found[3] or "") if found else (None, "")
        is_passed_over = key in _PASSED_OVER if found else bool(_POD_CONDITION.match(part))
        condition = _CONDITION.match(part)
        parts.append(_Parsed(part, len(part) - len(part.lstrip()), key, value, condition, is_passed_over))
    return tuple(parts)


def _put(tree: Tree, path: str, value: object) -> None:
    *parents, leaf = path.split(".")
    for name in parents:
        tree = tree.setdefault(name, {})
    tree[leaf] = value


class _Reader:
    def __init__(self) -> None:
        self.found = Description()
        self.tree = self.found.tree
        self.section: str | None = None
        self.container: tuple[Tree, Tree] | None = None
        self.state: Tree | None = None
        self.amounts: Tree | None = None
        self.free_text = ""
        self.free_text_at: int | None = None
        self.head_seen = 0
        self.has_rows = False  # Of events, which end an object.
        self.message: Tree | None = None
        self.last_name: Word | None = None  # It is a container's if that container's first line follows.

    def _new_container(self, name: Word | None) -> tuple[Tree, Tree]:
        prefix = "initContainer" if self.section == "Init Containers" else "container"
        self.container = {"name": name}, {"name": name}
        self.tree.setdefault("spec", {}).setdefault(f"{prefix}s", []).append(self.container[0])
        self.tree.setdefault("status", {}).setdefault(f"{prefix}Statuses", []).append(self.container[1])
        self.tree.setdefault("kind", "Pod")
        return self.container

    def _open_state(self, slot: str, state: str) -> Tree:
        if not self.container or slot in self.container[1] or (slot == "state" and "lastState" in self.container[1]):
            self._new_container(None)
        self.state = {}
        (self.container or self._new_container(None))[1][slot] = {state: self.state}
        return self.state

    def line(self, number: int, parsed: _Parsed) -> bool:
        """Take in a line, and return whether it was part of the description."""
        line, indent, key, value, condition, is_passed_over = parsed
        if self.free_text_at is not None and indent > self.free_text_at:
            self._free_text(line)
            return True
        self.free_text_at = None
        if condition:
            self._condition(number, condition)
            return True
        if key and self.head_seen < len(_OF_A_WHOLE_HEAD) and key == _OF_A_WHOLE_HEAD[self.head_seen]:
            self.head_seen += 1
            self.found.has_whole_head = self.head_seen == len(_OF_A_WHOLE_HEAD)
        if is_passed_over:
            self.state = self.amounts = self.message = None
            return True
        if key and self._key(key, Word(value, number, line), indent):
            self.message = self.message if key == "Message" else None
            return True
        if self.message and line.strip() and not _NO_CONTINUATION.match(line):
            if len(said := self.message["message"]) < 4096:
                # A terminal breaks a line inside a word, and mail between two.
                whole = [f"{said}{gap}{line.strip()}" for gap in ((" ",) if line[0].isspace() else (" ", ""))]
                self.message["message"] = Word(max(whole, key=_words_read), said.line, said.written)
            return True
        self.message = None
        if not key:  # Something may have been cut out here.
            self.head_seen = 0
        return False

    def _free_text(self, line: str) -> None:
        """Keep what is read in a list of the user's own words."""
        name = self.free_text
        if name in ("Command", "Args") and self.container:
            self.container[0].setdefault(name.lower(), []).append(line.strip())
        elif name == "Environment" and self.container:
            variables = self.container[0].setdefault("env", [])
            if (pair := _PAIR.match(line)) and line.startswith(":", pair.end(1)):
                variables.append({"name": pair[1], "value": pair[2].strip()})
            elif variables:
                variables[-1]["value"] = f"{variables[-1]['value'][-4096:]} {line.strip()}"
        elif name == "Mounts" and self.container and (mount := _MOUNT.match(line)):
            self.container[0].setdefault("volumeMounts", []).append({"name": mount[1], "readOnly": mount[2] == "ro"})
        elif name in ("Labels", "Annotations"):
            if (pair := _PAIR.match(line)) and pair[1] in SHAPE["metadata"][name.lower()]:
                self.tree.setdefault("metadata", {}).setdefault(name.lower(), {})[pair[1]] = pair[2].strip()
        elif name == "Taints" and (taint := _TAINT.match(line)):
            self.tree.setdefault("spec", {}).setdefault("taints", []).append({"key": taint[1], "effect": taint[2]})

    def _condition(self, number: int, row: re.Match[str]) -> None:
        dates = _DATE.findall(row[3]) or [None]
        condition = {"type": Word(row[1], number, f"{row[0][: row.end(2)]}"), "status": row[2]}
        condition |= {"lastHeartbeatTime": dates[0], "lastTransitionTime": dates[-1]}
        self.tree.setdefault("status", {}).setdefault("conditions", []).append(condition)
        if row[1] != "Ready":
            self.tree.setdefault("kind", "Pod" if row[1] == "DisruptionTarget" else "Node")

    def _key(self, key: str, value: Word, indent: int) -> bool:
        if self.amounts is not None and key[0].islower() and value:
            self.amounts[key] = value
            return True
        self.amounts = None
        if (
            self.section in ("Involved Object", "Source")
            and indent
            and key in ("Kind", "Name", "Namespace", "UID", "Component", "Host", "Field Path")
        ):
            parent = "source" if self.section == "Source" else "involvedObject"
            _put(self.tree, f"{parent}.{'fieldPath' if key == 'Field Path' else key.lower()}", value)
            return True
        if key in _STATE_FIELDS:
            return self._state_field(key, value)
        self.state = None
        if (
            key in _NODE_SIGNS and not (key in _AMOUNTS and value)
        ) or key in _OTHER_SIGNS:  # A volume has a Capacity too.
            self.tree["kind"] = "Node" if key in _NODE_SIGNS else "Other"
        if key in _FREE_TEXT:
            self.free_text, self.free_text_at = key, indent
            if value and value != "<none>":
                self._free_text(value)
            if key == "Environment" and self.container:
                self.container[0].setdefault("resources", {})
        elif key in _SECTIONS:
            self.section, self.container = key, None
            self.found.has_events |= key == "Events"
        elif key in ("State", "Last State") and value and value[1:3] != " (":  # /proc/PID/status has `S (sleeping)`.
            self._open_state("state" if key == "State" else "lastState", value.split()[0].lower())
        elif key in _AMOUNTS and not value:
            self.amounts = {}
            if key in _NODE_SIGNS:
                _put(self.tree, f"status.{_AMOUNTS[key]}", self.amounts)
            elif self.section == "Resources":
                _put(self.tree, f"spec.resources.{_AMOUNTS[key]}", self.amounts)
            elif self.container or self.section != "Conditions":
                _put((self.container or self._new_container(None))[0], f"resources.{_AMOUNTS[key]}", self.amounts)
        elif key in _CONTAINER_FIELDS and self.section != "Volumes":
            if not self.container or _CONTAINER_FIELDS[key] in self.container[1]:
                self._new_container(
                    self.last_name if self.last_name and self.last_name.line == value.line - 1 else None
                )
            (self.container or self._new_container(None))[1][_CONTAINER_FIELDS[key]] = value
        elif key[0].islower():
            return not value and self._name(Word(key, value.line, value.written))
        else:
            return self._top_field(key, value)
        return True

    def _name(self, name: Word) -> bool:
        self.last_name = name
        if self.section == "Volumes":
            self.tree.setdefault("spec", {}).setdefault("volumes", []).append({"name": name})
        elif self.section in ("Containers", "Init Containers"):
            self._new_container(name)
        return self.section in ("Volumes", "Containers", "Init Containers")

    def _state_field(self, key: str, value: Word) -> bool:
        name = _STATE_FIELDS[key]
        is_ending = key == "Exit Code" or (
            key == "Reason" and container_reason(value.partition(" ")[0]) in CONTAINER_REASONS
        )
        if is_ending and (self.state is None or name in self.state):
            self._open_state("someState", "terminated")
        if self.state is not None:
            target = self.state
        elif key in ("Reason", "Message"):
            target = self.tree if "involvedObject" in self.tree else self.tree.setdefault("status", {})
            self.tree.setdefault("kind", "Event" if target is self.tree else "Pod")
        else:
            return False
        target[name] = (
            Word(value.split()[0], value.line, value.written) if value and name in ("reason", "exitCode") else value
        )
        if key == "Reason" and target is self.state and (code := re.search(r"(?i)exit code:? (\d{1,3})\b", value)):
            target["exitCode"] = Word(code[1], value.line, value.written)
        self.message = target if key == "Message" else None
        return True

    def _top_field(self, key: str, value: Word) -> bool:
        volumes = self.tree.get("spec", {}).get("volumes") if self.section == "Volumes" else None
        if key in _FIELDS:
            _put(self.tree, _FIELDS[key], value)
        elif key == "Name":
            self.tree.setdefault("metadata", {}).setdefault("name", value)
        elif key == "Node":
            _put(self.tree, "spec.nodeName", Word(value.partition("/")[0], value.line, value.written))
            self.tree.setdefault("kind", "Pod")
        elif key == "Status" and value.startswith("Terminating"):
            _put(self.tree, "metadata.deletionTimestamp", value)
        elif key == "Status" and value in ("Running", "Failed", "Succeeded", "Pending"):
            _put(self.tree, "status.phase", value)
            self.tree.setdefault("kind", "Pod")
        elif key == "Termination Grace Period":
            _put(self.tree, "spec.terminationGracePeriodSeconds", value.removesuffix("s"))
        elif key in ("Controlled By", "Controllers") and "/" in value:
            _put(self.tree, "metadata.ownerReferences", [dict(zip(("kind", "name"), value.split("/"), strict=False))])
        elif volumes and key == "Type" and value.startswith("EmptyDir"):
            volumes[-1]["emptyDir"] = {}
        elif volumes and key in _VOLUME_FIELDS:
            _put(volumes[-1], _VOLUME_FIELDS[key], value)
        elif volumes and key in ("Medium", "SizeLimit") and "emptyDir" in volumes[-1]:
            volumes[-1]["emptyDir"][key[0].lower() + key[1:]] = value
        else:
            return key in _NODE_SIGNS or key in _OTHER_SIGNS or (bool(volumes) and key == "Type")
        return True

    def starts_another(self, parsed: _Parsed, margin: int) -> bool:
        if parsed.key == "Status":
            return "phase" in self.tree.get("status", {}) and self.free_text_at is None
        if parsed.key == "State":  # Nothing says that two containers without names are of one pod.
            return bool(self.container and not self.container[1]["name"] and "state" in self.container[1])
        is_nested = self.free_text_at is not None or self.section in ("Involved Object", "Volumes")
        return bool(self.tree or self.found.has_events or self.has_rows) and not (is_nested and parsed.indent > margin)


def descriptions(lines: Sequence[Line]) -> Iterator[Description]:
    """Split lines into the objects that they describe. Every line falls in exactly one."""
    reader, start = _Reader(), 0
    margin = min((len(line) - len(line.lstrip()) for _, line in lines[1:200] if line.strip()), default=0)
    for at, (number, line) in enumerate(lines):
        parts = (
            _parsed(line)
            if ":" in line or reader.tree or reader.free_text or "Pressure" in line or "True" in line
            else ()
        )
        if parts and parts[0].key in ("Name", "Status", "State") and reader.starts_another(parts[0], margin):
            reader.found.lines = list(lines[start:at])
            yield reader.found
            reader, start = _Reader(), at
        is_its = False
        for part in parts:
            is_its = reader.line(number, part) or is_its
        if not is_its:
            reader.found.rest.append((number, line))
            reader.has_rows |= line.lstrip().startswith(("Normal ", "Warning "))
    reader.found.lines = list(lines[start:])
    yield reader.found


def _words_read(message: str) -> int:
    reading = read_notice(None, message)
    return len(repr(reading[0])) if reading else 0
