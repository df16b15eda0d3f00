"""Keep only what the analysis reads of what `collect` gathers. A field or word that is not known here is dropped."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any, Literal

import msgspec

from parsers.kubectl.events import ended_pod_key, is_dry_run
from parsers.kubectl.pods import container_heap, probe_program
from parsers.kubectl.revisions import invocation_of
from parsers.kubectl.tree import SHAPE, Tree, branch, branches, text
from parsers.logs import scan
from parsers.logs.envelopes import Entry, speaker, unwrap
from parsers.logs.structured import decode_json, with_json_klog
from parsers.metrics.labels import READ_LABELS
from parsers.patterns import regex
from parsers.records.common import Channel
from parsers.values.heap import ARGUMENTS, as_setting
from parsers.wordings import kernel, kubelet_config
from parsers.wordings.known_words import escape, strip_line, strip_mention, strip_notice
from parsers.wordings.wording import Wording, pod_names, unescape

_ANY_KEYS: Tree = {}  # A map whose keys are its data, such as labels.
_BATCH_LINES = 2000
_CONTAINER = SHAPE["spec"]["containers"][0]
_OBJECT = SHAPE | {
    "metadata": SHAPE["metadata"] | {"labels": _ANY_KEYS},
    "status": SHAPE["status"] | {"addresses": [{"type": None, "address": None}]},
    "type": None,
}
_MEMORY = dict.fromkeys(("time", "availableBytes", "workingSetBytes", "usageBytes", "rssBytes"))
_DISK = dict.fromkeys(("time", "availableBytes", "capacityBytes", "usedBytes", "inodes", "inodesFree", "inodesUsed"))
_USED: Tree = dict.fromkeys(("time", "usedBytes", "inodesUsed"))
_AUDIT: Tree = {
    **dict.fromkeys(("auditID", "verb", "requestReceivedTimestamp")),
    **dict.fromkeys(("user", "impersonatedUser"), dict.fromkeys(["username"])),
    "objectRef": dict.fromkeys(("resource", "subresource", "namespace", "name")),
    "responseStatus": {"code": None},
    **dict.fromkeys(("requestObject", "responseObject"), _OBJECT),
}
_ANSWER: Tree = {
    "apiVersion": None,
    "kind": None,
    "items": [_OBJECT],
    "kubeletconfig": dict.fromkeys(kubelet_config.SCALARS) | dict.fromkeys(kubelet_config.MAPS, _ANY_KEYS),
    "node": {
        "nodeName": None,
        "memory": _MEMORY,
        "fs": _DISK,
        "runtime": {"imageFs": _DISK, "containerFs": _DISK},
        "rlimit": dict.fromkeys(("time", "maxpid", "curproc")),
        "systemContainers": [{"name": None, "memory": _MEMORY}],
    },
    "pods": [
        {
            "podRef": dict.fromkeys(("name", "namespace", "uid")),
            "memory": _MEMORY,
            "ephemeral-storage": _DISK,
            "process_stats": {"process_count": None},
            "containers": [{"logs": _USED, "rootfs": _USED}],
            "volume": [_USED | {"pvcRef": {"name": None}}],
        }
    ],
    "images": [{"id": None, "repoTags": [None], "size": None}],
}
_LOGRUS_HEADER = regex(r'.*? level=\w+ msg="?')
_PATCH = regex(r'\{(\\{0,7})"(?:metadata|status)\\*":')
_INDENTED = regex(r"^\s|\]: \s")
_MARK = regex(r"-- Boot [0-9a-f]{32} --|\.\.\.")  # A reboot, or lines that were lost.


def _kept(value: Any, shape: Any) -> Any:
    """Return the part of a value that a shape names."""
    if isinstance(shape, list):
        return [_kept(item, shape[0]) for item in value] if isinstance(value, list) else None
    if shape is None:
        return None if isinstance(value, dict | list) else value
    if not isinstance(value, dict):
        return None
    kept = {key: _kept(part, shape.get(key)) for key, part in value.items() if key in shape or shape is _ANY_KEYS}
    for key in ("message", "note"):
        if isinstance(kept.get(key), str):
            kept[key] = strip_notice(str(kept.get("reason")), kept[key])
    return kept | _invocation(value) if shape is _CONTAINER else kept


def _invocation(container: Tree) -> Tree:
    """Return the names of a container's variables. The only value is its heap ceiling, written anew from the figure."""
    variables = {name: {"name": name} for entry in branches(container, "env") if (name := text(entry, "name"))}
    program = probe_program(container)
    kept: Tree = {"livenessProbe": {"exec": {"command": [program]}}} if program else {}
    if heap := container_heap(container):
        place, value = as_setting(heap)
        if place == ARGUMENTS:
            kept["args"] = [value]
        else:
            variables[place] = {"name": place, "value": value}
    return kept | ({"env": list(variables.values())} if variables else {})


def _template_containers(revision: Tree) -> list[Tree]:
    spec = branch(branch(branch(branch(revision, "data") or revision, "spec"), "template"), "spec")
    return [*branches(spec, "containers"), *branches(spec, "initContainers")]


def _number_invocations(whole: list[Tree], kept: list[Tree]) -> None:
    """Show which of a workload's revisions start a container alike. A count gives away nothing that a hash would."""
    seen: dict[object, dict[bytes, int]] = defaultdict(dict)
    for revision, stripped in zip(whole, kept, strict=True):
        metadata = branch(revision, "metadata")
        owners = [(text(owner, "kind"), text(owner, "name")) for owner in branches(metadata, "ownerReferences")]
        for container, left in zip(_template_containers(revision), _template_containers(stripped), strict=False):
            numbers = seen[text(metadata, "namespace"), *owners, text(container, "name")]
            number = numbers.setdefault(invocation_of(container), len(numbers) + 1)
            left["args"] = [*left.get("args", ()), f"variant-{number}"]


def _document(value: Any) -> bytes:
    if (kept := _kept(value, _ANSWER)) and kept.get("items"):
        _number_invocations(branches(value, "items"), branches(kept, "items"))
    return msgspec.json.format(msgspec.json.encode(kept), indent=1)


def api_objects(output: IO[bytes]) -> Iterator[bytes]:
    if (value := decode_json(output.read())) is not None:
        yield _document(value)


def object_list(items: list[Tree]) -> bytes:
    return _document({"apiVersion": "v1", "kind": "List", "items": items})


def api_object(tree: Tree) -> Tree:
    kept: Tree = _kept(tree, _OBJECT)
    return kept


def as_list(stripped: list[Tree]) -> bytes:
    return msgspec.json.format(msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": stripped}), indent=1)


def audit_records(records: Iterable[Tree]) -> Iterator[bytes]:
    """Yield those that tell of an eviction or of a pod's end."""
    for record in records:
        is_eviction = text(branch(record, "objectRef"), "subresource") == "eviction"
        if not is_dry_run(record) and (is_eviction or ended_pod_key(record)):
            yield msgspec.json.encode({"auditID": ""} | _kept(record, _AUDIT)) + b"\n"


class _Series(msgspec.Struct, omit_defaults=True):
    metric: dict[str, str]
    values: msgspec.Raw


class _Matrix(msgspec.Struct, rename="camel"):
    result_type: Literal["matrix"]
    result: list[_Series]


class _History(msgspec.Struct, rename="camel", omit_defaults=True):
    status: Literal["success"]
    data: _Matrix
    warnings: list[str] = []
    is_partial: bool = False


class Metrics:
    """Keeps the labels that are read. Relabelling can copy any label or annotation of a pod to its series."""

    def __init__(self) -> None:
        self._variants: dict[frozenset[tuple[str, str]], int] = {}

    def kept(self, body: bytes) -> Iterator[bytes]:
        try:
            answer = msgspec.json.decode(body, type=_History)
        except ValueError:
            return
        for series in answer.data.result:
            others = frozenset(pair for pair in series.metric.items() if pair[0] not in READ_LABELS)
            series.metric = {name: value for name, value in series.metric.items() if name in READ_LABELS}
            if others:  # Two scrapes of one thing must stay two series.
                series.metric["variant"] = str(self._variants.setdefault(others, len(self._variants) + 1))
        answer.warnings = ["the server warned that the answer may be partial"] if answer.warnings else []
        yield msgspec.json.encode(answer)


def _hits(lines: list[bytes]) -> Iterator[tuple[tuple[Wording, ...], bool]]:
    """Yield the wordings that each line may have, and whether it may speak of an incident in other words."""
    chunk = scan.scanned(b"\n" + b"".join(lines), is_alone=True)
    hits, mentions = sorted(chunk.hits + scan.report_bodies(chunk), reverse=True), chunk.mentions[::-1]
    stop, nothing = 1, scan.Needle(0, ())
    for line in chunk.data.split(b"\n")[1 : len(lines) + 1]:
        stop += len(line) + 1
        needle, may_mention = nothing, False
        while hits and hits[-1][0] <= stop:
            needle = scan.joined(needle, scan.NEEDLES[hits.pop()[1]])
        while mentions and mentions[-1] <= stop:
            may_mention = bool(mentions.pop())
        yield needle.wordings, may_mention


def _status_patch(entry: Entry) -> str:
    """Return what is read in a pod's status that the kubelet could not send. It may be the pod's only trace."""
    if entry.go_file != "status_manager.go" or not (start := _PATCH.search(entry.text)):
        return ""
    written = entry.text[start.start() :]
    for _ in range(len(start[1]).bit_length()):  # Each quoting doubles the backslashes, and adds one.
        written = unescape(written)
    try:
        patch = _kept(json.JSONDecoder().raw_decode(written)[0], _OBJECT)
    except ValueError, RecursionError:
        return ""
    pods = "".join(f' pod="{name.namespace}/{name.pod}"' for name in pod_names(entry.text[: start.start()])[:1])
    return f'"Status of a pod"{pods} patch="{escape(msgspec.json.encode(patch).decode())}"'


def _kept_line(
    line: str, entry: Entry, channel: Channel, wordings: tuple[Wording, ...], may_mention: bool
) -> str | None:
    """Return a line's envelope, which shows that the log is whole, with what is read in its message."""
    is_kernel, topic = channel is Channel.KERNEL, strip_mention(entry.text) if may_mention else ""
    dropped = f"[{channel} message dropped{f'; it said {topic}' if topic else ''}]"
    wordings = tuple(wording for wording in wordings if (wording.channel is Channel.KERNEL) == is_kernel)

    def rest(opened: Entry) -> str:
        return (may_mention and _status_patch(opened)) or dropped

    if (start := line.find('{"ts":')) >= 0 and not entry.inner and with_json_klog(entry).go_file:
        written = decode_json(line[start:])
        record = {
            "ts": written["ts"],
            "caller": written["caller"],
            "msg": strip_line(wordings, entry.text) or rest(entry),
        }
        return line[:start] + msgspec.json.encode(record).decode()
    if entry.inner and not entry.go_file and (header := _LOGRUS_HEADER.match(line)):
        return header[0].removesuffix('"') + f'"{escape(strip_line(wordings, entry.text)) or dropped}"'
    if not line.endswith(entry.text):
        return None
    envelope = line[: len(line) - len(entry.text)]
    if is_kernel:
        # rsyslog joins a record's lines with #012.
        parts = (strip_line((*wordings, *kernel.BODY), part) for part in entry.text.split("#012"))
        return envelope + ("#012".join(filter(None, parts)) or dropped)
    # klog indents a value's further lines, and gives them no header. Such a line may say anything.
    is_continued = (not entry.inner and channel is Channel.KUBELET) or _INDENTED.search(line, 0, len(envelope) + 2)
    return None if is_continued else envelope + (strip_line(wordings, entry.text) or rest(entry))


def node_lines(lines: Iterable[bytes], only: tuple[Channel, ...] | None = None) -> Iterator[bytes]:
    """Keep the kernel's, the kubelet's and the runtime's lines, each cut down to what is read in it."""
    channel = None
    lines = iter(lines)
    while batch := list(islice(lines, _BATCH_LINES)):
        for raw, (wordings, may_mention) in zip(batch, _hits(batch), strict=True):
            line = raw.decode(errors="replace").rstrip("\r\n")
            entry, kept = unwrap(line, 0), None
            if entry.format:
                channel = speaker(entry.program, entry.go_file, entry.format)
                if entry.format == "klog" and not entry.program:  # RKE2 gives the kubelet a file of its own.
                    channel = Channel.KUBELET
                if channel and (not only or channel in only):
                    kept = _kept_line(line, entry, channel, wordings, may_mention)
            elif _MARK.fullmatch(line):
                kept = line
            elif channel is Channel.KERNEL and (known_words := strip_line(wordings, line)):
                kept = f" {known_words.strip()}"  # A further line of a kernel record.
            if kept:
                yield f"{kept}\n".encode()


def config_file(output: IO[bytes]) -> Iterator[bytes]:
    import yaml_rs

    try:
        config = yaml_rs.loads(output.read().decode(errors="replace"), parse_datetime=False)
    except ValueError:
        return
    if isinstance(config, dict):
        kept = {
            key: config[key]
            for key in ("apiVersion", "kind", *kubelet_config.SCALARS, *kubelet_config.MAPS)
            if key in config
        }
        yield msgspec.json.format(msgspec.json.encode(kept))


def kubelet_flags(output: IO[bytes]) -> Iterator[bytes]:
    found = kubelet_config.from_flags(output.read().decode(errors="replace"), "", 1)
    yield from (f"--{flag}\n".encode() for flag in dict.fromkeys(setting.origin.text for setting in found))
