"""A wording, and how its captures become a message's fields."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from parsers.patterns import regex
from parsers.records.common import Channel, Kind, PodName
from parsers.records.kernel import Figure
from parsers.records.messages import RECORDS
from parsers.values.quantities import integer, quantity

Fields = dict[str, Any]

UID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}"
NAME = r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}"
POD_REFERENCE = rf"{NAME}_{NAME}\([\w.*-]*\)|{NAME}/{NAME}"
ID = r"[0-9a-f]{12,64}"

_POD = regex(rf"(?<![\w./-])(?:({NAME})_({NAME})\(([\w.*-]*)\)|({NAME})/({NAME}))")
_UID = regex(UID)
_CONTAINER_ID = regex(rf"(?:^|[/:])({ID})")
_FIGURE = regex(r"([a-z_]+):(\d{1,15})(?=KB|\s|$)")
_KEPT_FIGURES = frozenset({
    "dirty", "writeback", "cache", "rss", "shmem", "active_anon", "inactive_anon", "active_file", "inactive_file",
    "slab_reclaimable", "slab_unreclaimable", "pagetables",
})  # fmt: skip
_KEY = regex(r' (\w+)=("(?:[^"\\]|\\.)*"?|\[[^\]]*\]?|&?\{[^}]*\}?|[^\s"`]*)')
_ESCAPE = regex(r'\\(["\\])')
_NEVER_WRAPPED = (
    Kind.OOM_FIGURES,
    Kind.OOM_CPU,
    Kind.OOM_CGROUP_FRAME,
    Kind.OOM_MEM_INFO,
    Kind.ELISION,
    Kind.SEPARATOR,
)
_UNLIMITED_KIB = 2**52

# Structured kubelet lines share these keys, whatever their message and order.
_KLOG_KEYS = {
    "pod": "pod_reference", "pods": "pod_list", "podUID": "pod_uid", "podID": "pod_uid", "podName": "pod",
    "podNamespace": "namespace", "containerName": "container", "containerID": "container_id",
    "imageID": "image", "size": "size_bytes", "usage": "usage_percent", "highThreshold": "high_percent",
    "lowThreshold": "low_percent", "amountToFree": "wanted_bytes", "resourceName": "resource",
    "gracePeriod": "grace_s", "exitCode": "exit_code", "node": "node", "kubeletVersion": "version",
    "runtimeHandler": "runtime_handler", "strategy": "reason",
}  # fmt: skip


def unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def pod_names(text: str) -> tuple[PodName, ...]:
    """Read `shop/web` and `web_shop(UID)`, alone or in any of klog's list forms."""
    return tuple(
        PodName(old_namespace or namespace, old_name or name, uid if _UID.fullmatch(uid) else None)
        for old_name, old_namespace, uid, namespace, name in _POD.findall(text)
    )


def container_id(text: str) -> str | None:
    found = _CONTAINER_ID.search(text)
    return found[1] if found else None


def _pod_reference(fields: Fields, text: str) -> None:
    for name in pod_names(text)[:1]:
        fields.update(namespace=name.namespace, pod=name.pod)
        if name.pod_uid:
            fields["pod_uid"] = name.pod_uid


def _pod_list(fields: Fields, text: str) -> None:
    names = pod_names(text)
    cut_in_a_name = text.lstrip('"').startswith("[") and "]" not in text and text[-1] not in '", '
    fields["pods"] = names[:-1] if cut_in_a_name else names
    if "]" not in text if text.lstrip('"').startswith("[") else text.rstrip().endswith(","):
        fields["is_cut"] = True


def _figures(fields: Fields, text: str) -> None:
    found = tuple(Figure(key, int(value)) for key, value in _FIGURE.findall(text) if key in _KEPT_FIGURES)
    fields["figures"] = found or None


def _kib(text: str) -> int | None:
    value = integer(text)
    return None if value is None or value >= _UNLIMITED_KIB else value * 1024


_SPREAD: dict[str, Callable[[Fields, str], None]] = {
    "pod_reference": _pod_reference,
    "pod_list": _pod_list,
    "figure_list": _figures,
    # The key came with 1.29, so its presence dates the kubelet.
    "runtime_handler": lambda fields, _: fields.update(new_key="runtimeHandler"),
}
_CONVERT: dict[str, tuple[str, Callable[[str], object]]] = {
    **{
        name: (name, integer)
        for record in RECORDS
        for name, kind in record.__annotations__.items()
        if kind == int | None
    },
    **{f"{name}_kib": (f"{name}_bytes", _kib) for name in ("usage", "limit", "total_vm", "anon_rss", "shmem_rss")},
    "disk_size": ("size_bytes", lambda text: quantity(text.replace(" ", "").removesuffix("B"))),
    "limit_quantity": ("limit_bytes", quantity),
    "container_id": ("container_id", container_id),
    "pod_uid": ("pod_uid", lambda text: text if _UID.fullmatch(text) else None),
}


def _store(fields: Fields, captures: Iterable[tuple[str, str | None]]) -> None:
    for name, text in captures:
        if text is None:
            continue
        if name in _CONVERT:
            field, convert = _CONVERT[name]
            if (value := convert(text)) is not None:
                fields[field] = value
        elif name in _SPREAD:
            _SPREAD[name](fields, text)
        elif text:
            fields[name] = text


def known_pairs(text: str, start: int) -> Iterator[re.Match[str]]:
    """Yield klog's `key=value` pairs that fill a field. Of a value that was cut, only a list of pods is of use."""
    for pair in _KEY.finditer(text, start):
        key, value = pair.groups()
        is_cut = value.startswith('"') and not value.endswith('"', 1)
        if key in _KLOG_KEYS and value and (key == "pods" or not is_cut):
            yield pair


class Wording:
    """One way to say one thing.

    `needle` is a literal without quotes that every such line holds; the scan looks for nothing else.
    `pattern` captures under the names of its record's fields. `keyed` also reads klog's `key=value`
    pairs. `repeats` marks a routine line, which a long log may leave unread unless an incident names one of
    its identifiers. `per_process` marks a line that a daemon logs as it starts, which is always read.
    `finish` completes the fields, and `gives` is all that `sample` yields.
    """

    def __init__(
        self,
        kind: Kind,
        needle: str,
        pattern: str,
        sample: str,
        gives: Fields | None = None,
        *,
        keyed: bool = False,
        repeats: bool = False,
        per_process: bool = False,
        finish: Callable[[Fields], None] | None = None,
    ) -> None:
        self.kind, self.needle, self.pattern, self.sample = kind, needle, pattern, sample
        self.gives, self.keyed, self.repeats, self.finish = gives or {}, keyed, repeats or per_process, finish
        self.per_process, self.may_wrap, self.channel = per_process, kind not in _NEVER_WRAPPED, Channel.EVENT
        self.regex = regex(pattern)

    def fields_of(self, captures: Iterable[tuple[str, str | None]]) -> Fields:
        fields: Fields = {"kind": self.kind}
        _store(fields, captures)
        if self.finish:
            self.finish(fields)
        return fields

    def read(self, text: str) -> tuple[Fields, str] | None:
        """Return the fields that the text gives, with the span that gave them."""
        if not (found := self.regex.search(text)):
            return None
        captures: Iterable[tuple[str, str | None]] = found.groupdict().items()
        start, end = found.span()
        if self.keyed:
            start -= text[start - 1 : start] == '"'
            pairs = list(known_pairs(text, end))
            captures = [*captures, *((_KLOG_KEYS[pair[1]], pair[2].strip('"')) for pair in pairs)]
            end = pairs[-1].end() if pairs else end
        fields = self.fields_of(captures)
        return fields, fields.pop("span", None) or text[start:end].strip()


def spoken_by(channel: Channel, *wordings: Wording) -> tuple[Wording, ...]:
    for wording in wordings:
        wording.channel = channel
    return wordings


def sets(**values: object) -> Callable[[Fields], None]:
    """Return a `finish` that adds what the wording itself implies."""
    return lambda fields: fields.update(values)
