"""Find the Kubernetes object in a log store's row, or rebuild the event that a shipper flattened."""

from typing import Any

from parsers.kubectl.tree import Tree, branch
from parsers.logs.structured import field_stamp, time_of
from parsers.records.common import Stamp
from parsers.values.fields import OBJECT_KEYS, Fields, Record, Role, opened

_DEPTH = 6


def _nested(row: Record) -> Tree:
    """Undo the dotted columns of a CSV export."""
    tree: Tree = {}
    for key, value in row.items():
        *parents, leaf = key.split(".")[:8]
        part = tree
        for name in parents:
            part[name] = branch(part, name)
            part = part[name]
        if value not in ("", "-") and not isinstance(part.get(leaf), dict):
            part[leaf] = value
    return tree


def _unwrapped(value: Any, depth: int = 0) -> Any:
    value = opened(value)
    if isinstance(value, dict) and depth < _DEPTH:
        return {key: _unwrapped(part, depth + 1) for key, part in value.items()}
    return value


def _object_in(tree: Tree) -> Tree | None:
    if any("involvedObject." in key for key in tree):
        tree = _nested(tree)
    if not OBJECT_KEYS.isdisjoint(tree):
        return tree
    return next(filter(None, (_object_in(part) for part in tree.values() if isinstance(part, dict))), None)


def _written(stamp: Stamp | None) -> str | None:
    if stamp and stamp.offset_s == 0 and stamp.text[-1].isdigit() and "+" not in stamp.text:
        return f"{stamp.text}Z"
    return stamp.text if stamp else None


def _rebuilt(fields: Fields) -> Tree | None:
    reason = fields.text(Role.REASON)
    # Beats give every row an `event.kind` in lower case, which is not the object's.
    kind = next((text for text in fields.texts(Role.KIND) if text[0].isupper()), None)
    # Of the many fields called `name`, the object's is the one that says so, or stands beside the reason.
    beside = fields.ranked(Role.REASON)[0].path.rpartition(".")[0] if reason else None
    named = fields.ranked(Role.NAME)
    names = [field.value for field in named if "object" in field.path.lower()] or [
        field.value for field in named if field.path.rpartition(".")[0] == beside
    ]
    if not (reason and kind and names):
        return None
    # Azure's `Computer`, like any plain host, may be the collecting node.
    host = fields.text(Role.REPORTER_HOST) or next(
        (field.value for field in fields.ranked(Role.HOST) if field.path.replace(".", "").endswith("sourcehost")), None
    )
    about = {"namespace": Role.NAMESPACE, "uid": Role.UID, "fieldPath": Role.FIELD_PATH}
    return {
        "involvedObject": {"kind": kind, "name": names[0]} | {key: fields.text(role) for key, role in about.items()},
        "reason": reason,
        "message": fields.text(Role.MESSAGE),
        "count": next((field.value for field in fields.ranked(Role.COUNT)), None),
        "source": {"component": fields.text(Role.REPORTER), "host": host},
        "firstTimestamp": _written(field_stamp(fields, Role.FIRST_SEEN)),
        "lastTimestamp": _written(field_stamp(fields, Role.LAST_SEEN) or time_of(fields)),
    }


def as_object(row: Record) -> Tree | None:
    """Return the Kubernetes object that a row holds or stands for."""
    if not OBJECT_KEYS.isdisjoint(row) and not isinstance(row.get("involvedObject"), str):
        return row
    fields = Fields(row)
    if Role.OBJECT in fields and (tree := _object_in(_unwrapped(row))):
        if "involvedObject" in tree:  # A store may lift these out of the event.
            tree.setdefault("message", fields.text(Role.MESSAGE))
            if not any(key in tree for key in ("lastTimestamp", "eventTime", "series")):
                tree["lastTimestamp"] = _written(time_of(fields))
        if "involvedObject" in tree or Role.REASON not in fields or "kind" in tree:
            return tree
    return _rebuilt(fields)
