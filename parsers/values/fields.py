"""Find the message, time, host and writer among a record's fields, whatever a log store calls them and nests them in.

One rule serves every store. Wrappers are opened at any depth, a field's name is split into words, and `_NAMES` says
what a name that ends in those words holds. Where several fields fit, the earlier name wins.
"""

import re
from collections import defaultdict
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from parsers.patterns import regex

Record = dict[str, Any]
OBJECT_KEYS = frozenset({"involvedObject", "regarding", "auditID", "protoPayload", "apiVersion"})
AROUND = "~around"  # The key under which a row carries the labels of its stream or batch.


class Role(Enum):
    MESSAGE = auto()
    TIME = auto()
    NODE = auto()  # Kubernetes' name for it.
    HOST = auto()  # Which may be a relay, or the shipper itself.
    PROGRAM = auto()
    LABEL = auto()  # May name the program, or something else.
    CONTAINER = auto()
    BOOT = auto()
    TRANSPORT = auto()
    UPTIME = auto()
    OBJECT = auto()  # Only a Kubernetes object has this field.
    REASON = auto()
    KIND = auto()
    NAME = auto()
    NAMESPACE = auto()
    UID = auto()
    FIELD_PATH = auto()
    COUNT = auto()
    FIRST_SEEN = auto()
    LAST_SEEN = auto()
    REPORTER = auto()
    REPORTER_HOST = auto()
    UNKNOWN = auto()

    __hash__ = object.__hash__  # Enum's own hash is written in Python, and these key the busiest dictionary.


# A name with a star also matches the end of a longer key, as "*message" does `SyslogMessage`.
_NAMES = {
    Role.MESSAGE: "*message, syslogmessage, logmessage, *msg, *line, *log, text payload, *body, content, *text,"
    " raw, rawstring, log entry, event original, rendered description, *payload, note",
    Role.TIME: "realtime timestamp, time unix nano, ts ns, *timestamp, event time, time generated, *time, ts, *date,"
    " datetime, messagetime, dt, *timestamp ms, observed time unix nano",
    Role.NODE: "*node name",
    Role.HOST: "*hostname, *host name, host, node, computer, resource name, sourcehost, *host, machine, server,"
    " syslog5424 host, logsource, instance",
    Role.PROGRAM: "syslog identifier, ident, identifier, systemd unit, unit, comm, process name, programname, program,"
    " appname, talos service",
    Role.LABEL: "service, service name, app name, app, application, component, source, sourcetype, facility, job, tag,"
    " log name, logger",
    Role.CONTAINER: "*pod name, podname, pod, *container name, containername, container, *container id, pod uid",
    Role.BOOT: "boot id",
    Role.TRANSPORT: "transport",
    Role.UPTIME: "source monotonic timestamp",
    Role.OBJECT: "involved object, regarding, audit id, proto payload, api version, container statuses, last state,"
    " terminated, last transition time",
    Role.REASON: "reason, *event reason",
    Role.KIND: "*object kind, kind",
    Role.NAME: "*object name, name",
    Role.NAMESPACE: "*object namespace, namespace, *namespace name, *namespace",
    Role.UID: "*object uid",
    Role.FIELD_PATH: "*fieldpath, *field path",
    Role.COUNT: "count, *event count",
    Role.FIRST_SEEN: "first seen, first occurrence, event start time",
    Role.LAST_SEEN: "last seen, last occurrence",
    Role.REPORTER: "sourcecomponent, source component, reportingcontroller, reporting controller",
    Role.REPORTER_HOST: "reportinginstance, reporting instance",
}
_ROLES = {
    tuple(name.strip("* ").split()): (role, rank, "*" in name)
    for role, names in _NAMES.items()
    for rank, name in reversed(list(enumerate(names.split(","))))
}
# A spreadsheet or a store may fold `TimeGenerated` to one case.
_ROLES = {("".join(words),): found for words, found in _ROLES.items()} | _ROLES
# Fields about the shipper, the store or the query. Their times are a last resort, and the rest is not used.
_ABOUT_SHIPPING = frozenset(
    "agent observer observed collector ingest ingested ingestion received receive index indextime error monotonic"
    " highlight annotations severity level".split()
)
_SHARED = frozenset(
    {Role.NODE, Role.HOST, Role.PROGRAM, Role.LABEL, Role.CONTAINER, Role.TRANSPORT, Role.NAMESPACE, Role.BOOT}
)
_OF_AN_EVENTS_OBJECT = frozenset({Role.KIND, Role.NAME, Role.UID, Role.FIELD_PATH})
_PART_OF_KEY, _LAST_RESORT, _FROM_AROUND = 100, 200, 400  # Added to a field's rank.
_DEPTH = 8
_WORD = regex(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z][a-z\d]*|\d+")
_SUFFIX = regex(r" ?[\[(][\w ]+[\])]$|\.keyword$|_[sdt]$")  # A zone, or a store's mark of the type.
_PAIR = regex(r'([\w.]+)=(?:("(?:[^"\\]|\\.)*+")|([^\s,}]*))')
_LOGFMT_EVENT = regex(r"(?:(?!kind=)\w++=\S*+ ++)*+kind=\w++ (?:(?!reason=)\w++=\S*+ ++)*+reason=")
_LABEL_SET = regex(r'\{(?:[\w.]++="[^"]*+",? ?)++\}')
_TYPED = frozenset({"stringValue", "intValue", "doubleValue", "boolValue", "kvlistValue", "arrayValue", "values"})
_TYPED |= {"f", "v", "VarCharValue", "Data"}  # BigQuery and Athena.
_TAG_LISTS = frozenset({"tags", "ddtags", "Tags"})
_BLANKS = frozenset({"", "-", "(empty)", "(null)", "null", "NULL", "<nil>", "N/A"})
_decode = msgspec.json.Decoder().decode


def decode_json(data: bytes | str) -> Any:
    """Return a JSON value, or None where the text is not one."""
    try:
        return _decode(data)
    except UnicodeDecodeError:
        return decode_json(data.decode(errors="replace")) if isinstance(data, bytes) else None
    except ValueError, RecursionError:
        return None


def is_logfmt_event(text: str) -> bool:
    return " reason=" in text and bool(_LOGFMT_EVENT.match(text))


def logfmt_pairs(text: str) -> Record:
    return {key: (decode_json(quoted) or quoted[1:-1]) if quoted else bare for key, quoted, bare in _PAIR.findall(text)}


def _as_pairs(items: list[Any]) -> Record | None:
    """Read `[{"key": K, "value": V}, …]`, as OTLP and CloudWatch write a record."""
    first = items[0]
    name = next((key for key in ("key", "field", "name", "Key", "Name") if key in first), None)
    held = next((key for key in ("value", "Value", "values") if key in first), None)
    if name and held and all(isinstance(item, dict) and name in item for item in items):
        return {str(item[name]): item.get(held) for item in items}
    return None


def opened(value: Any) -> Any:
    """Take off what a store wraps a value in.

    >>> opened([{"key": "host", "value": "a"}]), opened({"stringValue": '{"msg": "b"}'}), opened(["c"])
    ({'host': 'a'}, {'msg': 'b'}, 'c')
    """
    while isinstance(value, dict) and len(value) == 1 and (key := next(iter(value))) in _TYPED:
        value = value[key]
    if isinstance(value, list) and value:
        if isinstance(value[0], dict):
            return _as_pairs(value) or value
        if len(value) == 1 and not isinstance(value[0], list):
            value = value[0]
    if isinstance(value, str):
        if value[:1] == "{" and isinstance(inner := decode_json(value), dict):
            return inner
        if is_logfmt_event(value) or (value[:1] == "{" and _LABEL_SET.fullmatch(value)):
            return logfmt_pairs(value)
    return value


@lru_cache(maxsize=4096)
def _role_of(path: str) -> tuple[Role, int]:
    """Return what the field at a dotted path holds, and its rank among the fields that hold the same."""
    keys = [[word.lower() for word in _WORD.findall(key)] for key in re.split("[./]", _SUFFIX.sub("", path))]
    words = [word for key in keys for word in key]
    if "involvedObject" in path:
        return Role.OBJECT, 0
    whole_keys = {sum(map(len, keys[at:])) for at in range(len(keys))}
    for length in range(min(len(words), 4), 0, -1):
        role, rank, may_end_a_key = _ROLES.get(tuple(words[-length:]), (None, 0, False))
        if not role or not (may_end_a_key or length in whole_keys):
            continue
        rank += (0 if length in whole_keys else _PART_OF_KEY) + (_FROM_AROUND if path.startswith(AROUND) else 0)
        if not _ABOUT_SHIPPING.isdisjoint(words[:-length]):
            return (role, rank + _LAST_RESORT) if role is Role.TIME else (Role.UNKNOWN, 0)
        if role is Role.OBJECT and "kubernetes" in words:  # What a shipper knows of a pod's owners.
            break
        return role, rank
    return Role.UNKNOWN, 0


class Field(NamedTuple):
    rank: int
    order: int
    path: str
    value: Any


class Fields:
    """A record's fields by what they hold."""

    def __init__(self, record: Record) -> None:
        self._by_role: dict[Role, list[tuple[int, int, str, Any]]] = defaultdict(list)
        self._add(record, "", 0)

    def _add(self, record: Record, prefix: str, depth: int) -> None:
        for key, value in record.items():
            if type(value) is not str or " reason=" in value or value.startswith("{"):
                value = opened(value)
            if value is None or (type(value) is str and value in _BLANKS):
                continue
            role, rank = _role_of(path := prefix + key)
            if key in _TAG_LISTS and isinstance(value, str | list):
                tags = value.split(",") if isinstance(value, str) else map(str, value)
                value = {name.strip(): held for name, _, held in (tag.partition(":") for tag in tags)}
            if isinstance(value, dict) and role is not Role.OBJECT:
                if "caller" not in value or "msg" not in value:
                    if depth < _DEPTH:
                        self._add(value, f"{path}.", depth + 1)
                    continue
                role, rank = Role.MESSAGE, 0  # A JSON klog record is one message.
            fields = self._by_role[role]
            fields.append((rank, len(fields), path, value))

    def __contains__(self, role: Role) -> bool:
        return role in self._by_role

    def ranked(self, role: Role) -> list[Field]:
        return list(map(Field._make, sorted(self._by_role[role]))) if role in self._by_role else []

    def texts(self, role: Role) -> list[str]:
        if role not in self._by_role:
            return []
        return [text for _, _, _, value in sorted(self._by_role[role]) if (text := as_text(value))]

    def text(self, role: Role) -> str | None:
        return next(iter(self.texts(role)), None)

    def labels(self) -> Record:
        """Return the fields that hold for every row of a stream or batch."""
        return {
            field.path: field.value
            for role in self._by_role
            for field in self.ranked(role)
            if role in _SHARED or (role in _OF_AN_EVENTS_OBJECT and "object" in field.path)
        }


def as_text(value: Any) -> str | None:
    if type(value) is str:
        return value
    if isinstance(value, list) and value:  # The journal writes bytes as numbers, and a repeated field as a list.
        if all(type(item) is int and 0 <= item < 256 for item in value):
            return bytes(value).decode(errors="replace")
        value = value[0]
    return value if isinstance(value, str) else str(value) if type(value) is int else None
