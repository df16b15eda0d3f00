"""Rebuild a tree from YAML or JSON that is cut, elided or has lost its indentation.

Indentation is used where it survives. Where it does not, the shape of Kubernetes objects says
which parent a key belongs to.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from parsers.kubectl.pods import container_heap
from parsers.kubectl.tree import CONTAINER_REASONS, SHAPE, Line, Tree, Word, container_reason, with_invocations
from parsers.patterns import regex
from parsers.wordings.kubelet_config import SIGNALS

Path = tuple[str, ...]

_SHAPE = with_invocations(SHAPE)
_ITEM: Path = ("status", "containerStatuses")
_TERMINATED: Path = (*_ITEM, "someState", "terminated")
_CONDITION: Path = ("status", "conditions")
# Where a key lives when its parents were cut away.
_HOMES: dict[str, Path] = {
    key: path
    for path, keys in {
        _TERMINATED: "exitCode finishedAt startedAt",
        _TERMINATED[:-1]: "terminated running waiting",
        _ITEM: "state lastState restartCount containerID imageID image",
        _CONDITION: "lastTransitionTime lastProbeTime",
        ("status",): "containerStatuses initContainerStatuses conditions phase qosClass startTime",
        ("spec",): "containers initContainers nodeName priority priorityClassName terminationGracePeriodSeconds"
        " overhead taints",
        ("spec", "containers"): "resources command args env",
        ("spec", "containers", "resources"): "limits requests",
        ("metadata",): "name namespace uid creationTimestamp deletionTimestamp ownerReferences labels annotations",
    }.items()
    for key in keys.split()
}
_OF_METADATA = frozenset({"uid", "creationTimestamp", "generateName", "ownerReferences", "resourceVersion", "labels"})
_MAPPING_KEYS = 60
_GO_NAMES = {
    "State": "terminated",
    "LastState": "lastState",
    "ExitCode": "exitCode",
    "StartedAt": "startedAt",
    "FinishedAt": "finishedAt",
}
_KEY = regex(r"""(\s*)(-\s+)?([a-z][\w./-]*):(?:\s+(.*))?$""")
_INLINE = regex(
    r""""?([a-zA-Z][\w./-]{0,80})"? ?:\s*(?:"((?:[^"\\]|\\.)*)"?|(?=[{\[]|map\[)|([^\s,{}\[\]]*)(\s*\Z)?)|([{}\[\]])"""
)
_JSON_LINE = regex(r'\s*(?:[{\[\]}]|"[\w./-]+"\s*:|.{0,40}map\[\w+:)')
_JAVA_CLASS = regex(r"^class \w+ \{$")  # As the Java client opens a branch.
_INVOCATION = regex(r"""(\s*)(-\s+)?"?(command|args|env)"?:(.*)""")
_VARIABLE = regex(
    r"""\bname"?: *["']?([\w.-]+)["']?,?\s+"?value"?: *(?:[|>][+-]?\s+)?((?s:.*?))(?=\n\s*(?:- name:|\})|\}|\Z)"""
)
_LIST_MARKS = regex(r"""(?m)^\s*- |["',\[\]]""")


class _Key(NamedTuple):
    name: str
    value: Word | list[Any] | None  # None opens a branch.
    indent: int
    starts_item: bool
    is_foreign: bool = False  # A name that its neighbours show to be a volume's, a variable's or the like.


def _inline_keys(number: int, line: str, start: int, indent: int, is_last: bool) -> Iterator[_Key | None]:
    """Yield the keys of JSON or flow text. None stands for a brace that opens a list item."""
    depth, follows_key = 0, start > 0
    for found in _INLINE.finditer(line, start):
        name, quoted, bare, at_end, bracket = found.groups()
        if bracket:
            depth += 1 if bracket in "{[" else -1
            if bracket == "{" and not follows_key:
                yield None
            follows_key = False
            continue
        if is_last and at_end is not None and depth > 0:
            return  # The text stops inside a value.
        value = quoted.replace('\\"', '"') if quoted is not None else bare
        if name == "OOMKilled":
            name, value = "reason", name if value == "true" else "Error"
        name = _GO_NAMES.get(name, name)
        yield _Key(name, None if value is None else Word(value, number, found[0]), indent + depth, False)
        follows_key = value is None


def _invocation(lines: Sequence[Line], at: int, found: re.Match[str]) -> tuple[_Key, int] | None:
    """Return the key that starts at a line and where it ends, if it sets a heap ceiling."""
    indent, name, parts = len(found[1]) + len(found[2] or ""), found[3], [found[4]]
    while at < len(lines) and (line := lines[at][1]).strip():
        if not (line[: indent + 1].isspace() or (line.startswith("- ", indent) and line[:indent].strip() == "")):
            break
        parts.append(line)
        at += 1
    text = "\n".join(parts)
    if name == "env":
        pairs = _VARIABLE.findall(text)
        value: list[Any] = [{"name": key, "value": " ".join(_LIST_MARKS.sub(" ", said).split())} for key, said in pairs]
    else:
        value = _LIST_MARKS.sub(" ", text).split()
    return (_Key(name, value, indent, bool(found[2])), at) if container_heap({name: value}) else None


def _keys(lines: Sequence[Line]) -> Iterator[_Key]:
    at, starts_item = 0, False
    while at < len(lines):
        number, line = lines[at]
        at += 1
        indent, inline_from = len(line) - len(line.lstrip()), 0
        if (found := _INVOCATION.match(line)) and (invocation := _invocation(lines, at, found)):
            own, at = invocation
            yield own._replace(starts_item=own.starts_item or starts_item)
            starts_item = False
            continue
        if found := _KEY.match(line):
            indent += len(found[2] or "")
            value = _JAVA_CLASS.sub("", (found[4] or "").strip())
            if value[:1] not in ("", "{", "["):
                if value[0] in "|>" and at < len(lines) and _continues(value, indent, lines[at][1]):
                    (number, line), at = lines[at], at + 1  # A block's words start on the next line.
                    value = f"{value} {line.strip()}"
                while found[3] in ("message", "note") and at < len(lines) and _continues(value, indent, lines[at][1]):
                    value, at = f"{value} {lines[at][1].strip()}", at + 1
                value = re.sub(
                    r"^[|>][+-]? |\s+(?:#|<-|<=).*" if found[3] not in ("message", "note") else r"^[|>][+-]? ",
                    "",
                    value,
                )
                value = value.strip(value[0]) if value[:1] in ("'", '"') else value
                yield _Key(
                    found[3], Word(value.replace('\\"', '"'), number, line, lines[at - 1][0]), indent, bool(found[2])
                )
                continue
            yield _Key(found[3], None, indent, bool(found[2]))
            if not value:
                continue
            inline_from = found.start(4)
        elif not _JSON_LINE.match(line):
            continue
        for key in _inline_keys(number, line, inline_from, indent, at == len(lines)):
            if key:
                yield key._replace(starts_item=starts_item)
            starts_item = key is None


def _continues(value: str, indent: int, line: str) -> bool:
    quote = value[0] if value[0] in "'\"" else None
    if len(value) > 8192 or not line.strip() or (quote and len(value) > 1 and value.endswith(quote)):
        return False
    found = _KEY.match(line)
    return not found or len(found[1]) > indent or (bool(quote) and found[3] not in _HOMES and found[3] not in SHAPE)


class _Open(Struct):
    """A branch that later keys may still join."""

    path: Path
    shape: Tree
    tree: Tree
    siblings: list[Tree] | None = None
    opened_at: int | None = None  # None where its own key was cut away.
    keys_at: int | None = None


def _takes(branch: _Open, key: _Key) -> bool:
    return key.name in branch.shape and (branch.shape[key.name] is not None) == (key.value is None)


class _Builder:
    def __init__(self, is_flat: bool, top_indent: int) -> None:
        self.is_flat, self.top_indent = is_flat, top_indent
        self.trees: list[Tree] = []
        self._is_first = True
        self._start()

    def _start(self) -> None:
        self.trees.append({})
        self.stack = [_Open((), _SHAPE, self.trees[-1])]

    def _enter(self, name: str, opened_at: int | None) -> None:
        parent = self.stack[-1]
        shape: Any = parent.shape[name]
        if isinstance(shape, list):
            items = parent.tree.setdefault(name, [])
            items.append({})
            self.stack.append(_Open((*parent.path, name), shape[0], items[-1], items, opened_at))
        else:
            self.stack.append(_Open((*parent.path, name), shape, parent.tree.setdefault(name, {}), None, opened_at))

    def _next_item(self) -> None:
        """Go on in the next item of the nearest list, or else in the next object."""
        path = self.stack[-1].path
        while len(self.stack) > 1 and self.stack[-1].siblings is None:
            self.stack.pop()
        top = self.stack[-1]
        if top.siblings is None:
            self._start()
        else:
            top.tree = {}
            top.siblings.append(top.tree)
        for name in path[len(top.path) :]:
            self._enter(name, None)

    def _home(self, key: _Key) -> Path | None:
        if key.name == "reason" and container_reason(str(key.value)) in CONTAINER_REASONS:
            return _TERMINATED
        if (key.name == "status" and key.value in ("True", "False")) or (key.name, key.value) == (
            "type",
            "DisruptionTarget",
        ):
            return _CONDITION
        if key.name == "name" and any(branch.path == _ITEM for branch in self.stack):
            return _ITEM
        return _HOMES.get(key.name)

    def _find_parent(self, key: _Key) -> bool:
        home = self._home(key)
        for depth in range(len(self.stack) - 1, -1, -1):
            branch = self.stack[depth]
            is_repeat = (
                key.name in branch.tree
                and self.is_flat
                and branch.siblings is None
                and depth > 0
                and home != branch.path
            )
            if _takes(branch, key) and not is_repeat and not (home == _TERMINATED and len(branch.path) < 2):
                del self.stack[depth + 1 :]
                return True
            # A branch that the paste itself opened is surer of its keys than one further down that takes them too.
            is_taken_below = any(key.name in lower.shape for lower in self.stack[1:depth]) and home != _TERMINATED
            if (
                home
                and branch.path == home[: len(branch.path)]
                and (branch.opened_at is not None or not is_taken_below)
            ):
                del self.stack[depth + 1 :]
                for name in home[len(branch.path) :]:
                    self._enter(name, None)
                return _takes(self.stack[-1], key)
            if branch.opened_at is not None:
                return False
        return False

    def add(self, key: _Key) -> None:
        tree = self.trees[-1]
        if (
            key.name == "apiVersion"
            and tree
            and key.indent <= self.top_indent + 2
            and (key.value == "v1" if key.starts_item else "status" in tree)
        ):
            self._start()
        for depth, branch in enumerate(self.stack if not self.is_flat else ()):
            is_closed = branch.opened_at is not None and key.indent <= branch.opened_at
            # A signal has no other place to be, however unevenly it was typed.
            is_outdented = branch.keys_at is not None and key.indent < branch.keys_at and key.name not in SIGNALS
            if depth and (is_closed or is_outdented):
                del self.stack[depth:]
                break
        top = self.stack[-1]
        if key.starts_item and top.siblings is not None and top.tree:
            self._next_item()
        if key.name in ("items", "kubeletconfig", "object", "event"):
            return
        if not self._find_parent(key):
            if key.value is None and not self.is_flat:  # Pass over all that an unknown branch holds.
                self.stack.append(_Open(("?",), {}, {}, None, key.indent))
            return
        if key.is_foreign and self.stack[-1].path == ("metadata",):
            return
        if key.name in self.stack[-1].tree:
            self._next_item()
        top = self.stack[-1]
        # A paste's first line has often lost its indentation.
        if top.keys_at is None and not self._is_first:
            top.keys_at = key.indent
        self._is_first = False
        if key.value is None:
            self._enter(key.name, None if self.is_flat else key.indent)
        else:
            top.tree[key.name] = key.value


def _beside(keys: Sequence[_Key], at: int) -> Iterator[_Key]:
    """Yield the other keys of the mapping that holds one, and then the key that opens it, if that is shown."""
    own = keys[at]
    for key in keys[at + 1 : at + _MAPPING_KEYS]:
        if key.indent < own.indent or (key.indent == own.indent and key.starts_item):
            break
        if key.indent == own.indent:
            yield key
    for key in reversed(keys[max(0, at - _MAPPING_KEYS) : at]):
        if key.indent <= own.indent:
            yield key
        if key.indent < own.indent:
            break


def _is_foreign(keys: Sequence[_Key], at: int, top_indent: int) -> bool:
    own, beside = keys[at], list(_beside(keys, at))
    if any(key.name == "metadata" and key.indent < own.indent for key in beside):
        return own.starts_item
    names = {key.name for key in beside if key.indent == own.indent}
    if "namespace" in names or (names & _OF_METADATA and "kind" not in names):
        return False
    if any(key.name == "name" and key.starts_item for key in keys[at + 1 : at + 2]):
        return True
    return own.starts_item or not (at == 0 or own.indent <= top_indent) or bool(names - SHAPE.keys())


def fragment_trees(lines: Sequence[Line]) -> list[Tree]:
    """Return the objects that these lines are part of."""
    if not (keys := list(_keys(lines))):
        return []
    is_flat = len({key.indent for key in keys[1:] if not key.starts_item}) <= 1
    builder = _Builder(is_flat, min(key.indent for key in keys[1:] or keys))
    for at, key in enumerate(keys):
        is_foreign = key.name == "name" and not is_flat and _is_foreign(keys, at, builder.top_indent)
        builder.add(key._replace(is_foreign=True) if is_foreign else key)
    for tree in builder.trees:
        is_event = any(key in tree for key in ("involvedObject", "regarding", "lastTimestamp", "count"))
        for name in ("reason", "message") if not is_event else ():
            if name in tree:
                tree.setdefault("status", {}).setdefault(name, tree.pop(name))
        if "taints" in tree.get("spec", {}):
            tree.setdefault("kind", "Node")
        if "status" in tree and not is_event and "nodeInfo" not in tree["status"]:
            tree.setdefault("kind", "Pod")
    return [tree for tree in builder.trees if tree]
