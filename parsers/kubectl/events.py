"""Events and API audit records."""

import re

import msgspec

from parsers.kubectl.pods import read_pod
from parsers.kubectl.sink import Sink
from parsers.kubectl.tree import Tree, branch, moment, number, text
from parsers.logs.structured import record_stamp
from parsers.patterns import regex
from parsers.records.common import Channel, Kind, Origin
from parsers.records.node_logs import Reason
from parsers.values.mentions import mention_in
from parsers.wordings.events import read_notice
from parsers.wordings.wording import Fields

_NODE_REPORTERS = frozenset({"kubelet", "kernel-monitor"})
_SPEAKS_OF_AN_END = regex(rb'OOM|Evict|Preempt|DisruptionTarget|"exitCode":137|[Ss]hutdown')


def about_whom(kind: str | None, name: str | None, namespace: str | None, field_path: str | None) -> Fields:
    """Return the subject fields of an event about this object."""
    if (kind or "").lower() == "node":
        return {"node": name} if name else {}
    if (kind or "").lower() != "pod":
        return {"namespace": namespace}
    container = re.search(r"ontainers\{([^}]+)\}", field_path or "")
    return {"namespace": namespace, "pod": name, "container": container[1] if container else None}


def note_event(sink: Sink, reason: str | None, message: str, origin: Origin, pod: str | None) -> None:
    """Count an event of an unknown wording, if it speaks of an incident."""
    about = " (a pod)" if pod else ""
    if mention := mention_in(f"{message}{about}") or mention_in(f"{reason}{about}"):
        sink.mention(mention[0], Origin(origin.source, origin.line, origin.pointer, mention[1]), pod)


def read_event(sink: Sink, tree: Tree, pointer: str) -> str:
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
            "node": text(reporter, "host") if text(reporter, "component") in _NODE_REPORTERS else None,
        }
        subject |= about_whom(
            text(about, "kind"), text(about, "name"), text(about, "namespace"), text(about, "fieldPath")
        )
        if text(about, "kind") == "Pod":
            subject["pod_uid"] = text(about, "uid")
    else:
        pod = text(about, "name") if text(about, "kind") == "Pod" else None
        note_event(sink, reason, text(tree, key) or "", sink.cite(f"{pointer}/{key}", "", tree.get(key)), pod)
    said = f"{reason}: {reading[1]}" if reading and reading[1] != reason else str(reason)
    sink.event(subject, reason, reading, sink.cite(f"{pointer}/{key}", said, tree.get(key) or tree.get("reason")))
    return "events"


def as_audit_event(entry: Tree) -> Tree:
    """Return an entry of Google's Cloud Audit Logs in the shape of the API server's own."""
    said = branch(entry, "protoPayload")
    about = re.fullmatch(r"core/v1/namespaces/([^/]+)/(pods)/([^/]+)(?:/(\w+))?", text(said, "resourceName") or "")
    return {
        "auditID": text(entry, "insertId"),
        "requestReceivedTimestamp": entry.get("timestamp"),
        "user": {"username": text(branch(said, "authenticationInfo"), "principalEmail")},
        "objectRef": dict(zip(("namespace", "resource", "name", "subresource"), about.groups(), strict=True))
        if about
        else {},
        "responseStatus": {"code": 500 if number(branch(said, "status"), "code") else 200},  # gRPC's 0 is success.
        "requestObject": branch(said, "request"),
        "responseObject": branch(said, "response"),
    }


def is_dry_run(record: Tree) -> bool:
    request = branch(record, "requestObject")
    return "dryRun" in (text(record, "requestURI") or "") or "dryRun" in branch(request, "deleteOptions") | request


def ended_pod_key(record: Tree) -> str | None:
    """Return the key under which an audit record holds a status that speaks of an end. A response has the whole pod."""
    key = next((key for key in ("responseObject", "requestObject") if branch(branch(record, key), "status")), None)
    return key if key and _SPEAKS_OF_AN_END.search(msgspec.json.encode(record[key]["status"])) else None


def read_last_log(sink: Sink, tree: Tree, pointer: str) -> str:
    """Read the phrase that `why --logs` found."""
    subject = {name: text(tree, name) for name in ("namespace", "pod", "container")}
    origin = sink.cite(f"{pointer}/phrase", text(tree, "phrase") or "")
    sink.say(subject | {"kind": Kind.MENTION, "topic": "heap_error", "count": 1}, Channel.TABLE, origin)
    return "last log"


def read_audit(sink: Sink, tree: Tree, pointer: str) -> str:
    tree = as_audit_event(tree) if "protoPayload" in tree else tree
    target, code = branch(tree, "objectRef"), number(branch(tree, "responseStatus"), "code")
    caller = text(branch(tree, "impersonatedUser"), "username") or text(branch(tree, "user"), "username")
    is_refused = "disruption budget" in (text(branch(tree, "responseStatus"), "message") or "")
    if text(target, "subresource") == "eviction" and (code in (200, 201) or is_refused) and not is_dry_run(tree):
        namespace, pod = text(target, "namespace"), text(target, "name")
        fields = {
            "kind": Kind.EVICTION_REFUSED if is_refused else Kind.API_EVICTED,
            "reason": Reason.BUDGET.value if is_refused else None,
            "namespace": namespace,
            "pod": pod,
            "actor": caller,
            "stamp": record_stamp(tree.get("requestReceivedTimestamp")),
        }
        sink.say(fields, Channel.AUDIT, sink.cite(pointer, f"{caller} create pods/eviction {namespace}/{pod}: {code}"))
    elif text(target, "resource") == "pods" and not is_dry_run(tree) and code in (None, 200, 201):
        _read_audited_pod(sink, tree, pointer)
    elif text(target, "resource") == "events" and code in (200, 201):
        key = "responseObject" if "reason" in branch(tree, "responseObject") else "requestObject"
        if "reason" in branch(tree, key):
            read_event(sink, branch(tree, key), f"{pointer}/{key}")
    return "audit log"


def _read_audited_pod(sink: Sink, tree: Tree, pointer: str) -> None:
    """The kubelet's status patch may be the only trace of a pod that is gone."""
    if not (key := ended_pod_key(tree)):
        return
    target, shown = branch(tree, "objectRef"), tree[key]
    metadata = {"name": text(target, "name"), "namespace": text(target, "namespace"), **branch(shown, "metadata")}
    caller = text(branch(tree, "user"), "username") or ""
    node = caller.removeprefix("system:node:") if caller.startswith("system:node:") else None
    spec = {"nodeName": node, **branch(shown, "spec")}
    read_pod(sink, {"metadata": metadata, "spec": spec, "status": shown["status"]}, f"{pointer}/{key}")
