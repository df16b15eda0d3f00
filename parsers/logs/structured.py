"""Log records with named fields: journalctl's JSON, export and verbose, JSON klog, and log stores' rows."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from parsers.logs.envelopes import Entry, open_inner, speaker, unwrap
from parsers.patterns import regex
from parsers.records.common import Channel, Stamp
from parsers.values import stamps
from parsers.values.fields import AROUND, OBJECT_KEYS, Fields, Role, as_text, is_logfmt_event, logfmt_pairs
from parsers.values.fields import Record as Record
from parsers.values.fields import decode_json as decode_json
from parsers.values.quantities import integer

_EXPORT_FIELD = regex(rb"([A-Z0-9_]+)(?:=([^\n]*)\n?|\n)")
_VERBOSE_FIELD = regex(r"^ {4}([A-Z0-9_]+)=(.*(?:\n {5,}.*)*)", re.MULTILINE)
_HOST_NAME = regex(r"(?!unknown$|null$|N/A$)[\w*<][\w.*<>-]*")
_SHIPPERS_POD = regex(
    r"(?:filebeat|journalbeat|elastic-agent|fluent|promtail|alloy|vector|otel|opentelemetry|datadog|logstash)"
    r"[\w-]*-[a-z0-9]{5}$"
)
_NODE_PROGRAM = regex(r"(?:.*/logs/)?(kern(?:el)?|kubelet|containerd|crio|k3s|rke2)(?:\.service)?")
_PORTAL_COLUMNS = ("TimeGenerated", "EventTime", "FirstSeen", "LastSeen")  # Azure writes these month first.
_PORTAL_TIME = regex(r"(\d\d?)/(\d\d?)/(\d{4}),? ([\d:.]+)\s([AP]M)")
_LOGCLI_LINE = regex(r"(\d{4}-\S++) (\{[^}]*+\}) ++(.*)")
_TIME_CHARS = 45
_CUT_DEPTH = 6
_OPENS_A_LOG_LINE = regex(
    rb'"(?<![^\s,;:=\[|]")(?=[IWEF]\d{4} |time=[\\"]"|\w{3} [ \d]\d \d\d:[\d:.]+ |\d{4}-[\w:.+-]+ [a-zA-Z])'
)
_QUOTED = regex(r'"((?:\\""(?!\s*(?:[,\]}]|\w+=|$))|[^"\\]++|\\.|"")*+)(")?')
_PREFIX_CHARS = 1000
_HAS_A_WRITER = regex(r"\w\]?: |\d\] | std(?:out|err) [FP] ")


def record_stamp(value: Any) -> Stamp | None:
    """Read a field's time. Log stores keep UTC, whether or not they say so."""
    if isinstance(value, str) and not re.fullmatch(r"\d{9,19}(\.\d+)?", value):
        written = stamps.stamp(value)
        if written and written.offset_s is None and written.has_year and "@" not in value:
            return msgspec.structs.replace(written, offset_s=0)
        return written
    number = float(value) if isinstance(value, str) else value
    if not isinstance(number, int | float) or not 1e9 < number < 1e19:
        return None
    scale = next(scale for limit, scale in ((1e11, 1e6), (1e14, 1e3), (1e17, 1), (1e20, 1e-3)) if number < limit)
    return stamps.epoch(round(number * scale))


def field_stamp(fields: Fields, role: Role = Role.TIME) -> Stamp | None:
    """Return the time in the best field that holds a readable one with a year."""
    for _, _, path, value in fields.ranked(role):
        zone = "" if path.endswith("[Local Time]") else "Z"
        if isinstance(value, str) and path.startswith(_PORTAL_COLUMNS) and (us := _PORTAL_TIME.fullmatch(value)):
            written = stamps.stamp(f"{us[3]}-{us[1]:0>2}-{us[2]:0>2} {us[4]} {us[5]}{zone}")
        else:
            written = record_stamp(value) if zone else stamps.stamp(str(value))
        if written and written.has_year:
            return written
    return None


def time_of(fields: Fields) -> Stamp | None:
    """Return a record's time. Where no field is named as one, it is the first that holds nothing else."""
    if Role.TIME in fields:
        named = fields.texts(Role.TIME)
        in_halves = " ".join(sorted(named, key=lambda word: ":" in word)) if len(named) == 2 else ""
        if written := field_stamp(fields) or record_stamp(in_halves) or record_stamp(named[0] if named else None):
            return written
    for _, _, path, value in fields.ranked(Role.UNKNOWN):
        if isinstance(value, str) and len(value) > _TIME_CHARS:
            continue
        is_date = isinstance(value, str) and ":" in value
        # Any large number would pass for a Unix time, so one counts only at the start of a row without names.
        if (is_date or path == "0") and (written := record_stamp(value)) and (not is_date or written.text == value):
            return written
    return None


def unreadable_time(record: Record) -> str | None:
    """Return a row's time where it is in no known form, as when a spreadsheet has rewritten it."""
    fields = Fields(record)
    return fields.text(Role.TIME) if Role.REASON not in fields and not time_of(fields) else None


def _klog_value(value: Any) -> str:
    if isinstance(value, dict) and "name" in value and set(value) <= {"name", "namespace"}:
        value = f"{value['namespace']}/{value['name']}" if "namespace" in value else value["name"]
    if isinstance(value, list):
        return f"[{','.join(_klog_value(item) for item in value if not isinstance(item, list))}]"
    return msgspec.json.encode(value).decode()


def _klog(record: Record) -> Entry:
    """Spell a JSON klog record as its text form, so that each wording is written once."""
    pairs = "".join(
        f" {key}={_klog_value(value)}" for key, value in record.items() if key not in ("ts", "caller", "msg", "v")
    )
    message = str(record["msg"]).rstrip("\n")
    go_file = str(record["caller"]).rpartition("/")[2].partition(":")[0]
    return Entry(
        f'"{message}"{pairs}' if pairs else message, "klog JSON", inner=record_stamp(record.get("ts")), go_file=go_file
    )


def with_json_klog(entry: Entry) -> Entry:
    """Open a JSON klog record that stands inside another envelope."""
    start = entry.text.find('{"ts":', 0, 80)
    if (
        start >= 0
        and isinstance(record := decode_json(entry.text[start:]), dict)
        and "caller" in record
        and "msg" in record
    ):
        inner = _klog(record)
        entry.text, entry.inner, entry.go_file = inner.text, inner.inner, inner.go_file
        entry.format = entry.format or inner.format
    return entry


def _has_words(text: str | None) -> bool:
    return bool(text and " " in text.strip())


def _message_of(fields: Fields) -> str | Record | None:
    """Return the best field that is named as a message and has words, or else the longest text that is no date."""
    named = fields.ranked(Role.MESSAGE)
    for field in named:
        if isinstance(field.value, dict):
            return field.value
        if _has_words(text := as_text(field.value)):
            return text
    if named and not named[0].rank:
        return as_text(named[0].value)
    texts = [
        field.value
        for role in (Role.UNKNOWN, Role.LABEL)
        for field in fields.ranked(role)
        if isinstance(field.value, str) and _has_words(field.value)
        if not ((written := stamps.stamp(field.value)) and written.text == field.value)
    ]
    log_lines = list(filter(has_node_envelope, texts))
    if len(log_lines) == 1 or (texts and time_of(fields)):
        return max(log_lines or texts, key=len)
    return as_text(named[0].value) if named else None


def has_node_envelope(text: str) -> bool:
    return unwrap(text, 0).format not in (None, "stamped")


def _host_of(fields: Fields, in_line: str | None) -> str | None:
    names = [*fields.texts(Role.NODE), in_line]
    if not names[0]:
        names += fields.texts(Role.HOST)
        # Graylog calls the host `source`, which to other stores is a file or a program.
        names += (field.value for field in fields.ranked(Role.LABEL) if field.path.rpartition(".")[2] == "source"
                  and isinstance(field.value, str) and re.search(r"-.*\d", field.value))  # fmt: skip
    return next(
        (name for name in names if name and _HOST_NAME.fullmatch(name) and not _SHIPPERS_POD.search(name)), None
    )


def _program_of(fields: Fields, in_line: str | None) -> str | None:
    if fields.text(Role.TRANSPORT) == "kernel":
        return "kernel"
    program = fields.text(Role.PROGRAM) or in_line
    if not program and (named := next(filter(None, map(_NODE_PROGRAM.fullmatch, fields.texts(Role.LABEL))), None)):
        program = "kernel" if named[1] == "kern" else named[1]
    if Role.CONTAINER not in fields:
        return program
    # On a node's own lines, a pod's name is the shipper's, or was parsed out of the message.
    is_nodes = program != in_line and (
        _NODE_PROGRAM.fullmatch(program or "") or speaker(program, None, None) in (Channel.KERNEL, Channel.KUBELET)
    )
    return program if is_nodes else "container output"


def record_entry(record: Record) -> Entry | None:
    """Return the log entry in a record, or None where it holds none, as in a Kubernetes object."""
    if "caller" in record and "msg" in record:
        return _klog(record)
    if not OBJECT_KEYS.isdisjoint(record):
        return None
    if "commit" in record and str(record.get("logger")).startswith("controller"):  # Karpenter's facts are in its keys.
        return Entry(msgspec.json.encode(record).decode(), "controller log", stamp=time_of(Fields(record)))
    fields = Fields(record)
    if Role.OBJECT in fields or (message := _message_of(fields)) is None:
        return None
    times = fields.ranked(Role.TIME)
    is_journal = bool(times) and not times[0].rank
    if isinstance(message, dict):
        entry = _klog(message)
    elif "pri" in record and isinstance(uptime := record.get("time"), int | float):  # dmesg --json
        return Entry(message, "dmesg", uptime_us=round(min(abs(uptime), 1e10) * stamps.SECOND_US))
    else:
        entry = with_json_klog(open_inner(Entry(message)) if is_journal else unwrap(message.rstrip("\n"), 0))
    has_a_reason = (fields.text(Role.REASON) or "")[:1].isupper()
    if has_a_reason and not (entry.inner or entry.program or Role.PROGRAM in fields):
        return None  # An event or a status, and not a log line whose pairs a shipper has parsed.
    entry.format = "journal records" if is_journal else "log export"
    entry.stamp = time_of(fields) or entry.stamp
    entry.host, entry.program = _host_of(fields, entry.host), _program_of(fields, entry.program)
    entry.boot = fields.text(Role.BOOT)
    if entry.program == "kernel" and (uptime := fields.text(Role.UPTIME)):
        entry.uptime_us = integer(uptime)
    return entry


def _json(data: bytes) -> Record | None:
    record = decode_json(data[data.find(b"{") : data.rfind(b"}") + 1])
    return record if isinstance(record, dict) else None


def _cut_entry(line: bytes) -> Record | None:
    """Close a log record that was cut inside a text, and mark the cut. Read as it stands, its escapes would mislead."""
    start = line[line.find(b"{") :].rstrip(b"\\>$ \r") + '…"'.encode()
    record = next(filter(None, (decode_json(start + b"}" * depth) for depth in range(1, _CUT_DEPTH))), None)
    return record if record and record_entry(record) else None


def _behind_a_prefix(line: bytes) -> Record | None:
    """Read a node's record that follows a time, a tag or labels, as Fluentd, logcli and `aws logs tail` print it."""
    prefix, start, rest = line.decode(errors="replace").strip().partition('{"')
    if (
        len(prefix) > _PREFIX_CHARS
        or _HAS_A_WRITER.search(prefix)
        or not isinstance(record := decode_json(start + rest), dict)
    ):
        return None
    fields = Fields(record)
    text = fields.text(Role.MESSAGE)
    if not text or "caller" in record or not (Role.PROGRAM in fields or has_node_envelope(text)):
        return None
    time, labels = re.search(stamps.ISO, prefix), re.search(r"\{.*\}", prefix)
    return {**record, AROUND: {"timestamp": time and time[0], "labels": labels and labels[0]}}


def _in_quotes(line: bytes) -> Record | None:
    """Read a node's line that stands escaped in a format that is not known. As it stands, it would be misread."""
    if not (start := _OPENS_A_LOG_LINE.search(line)):
        return None
    prefix = line[: start.start()].decode(errors="replace")
    if not (quoted := _QUOTED.match(line[start.start() :].decode(errors="replace").rstrip("\r"))):
        return None
    is_csv = '""' in quoted[1].replace('\\"', "") or '\\""' in quoted[1]
    text = quoted[1].replace('""', '"') if is_csv else decode_json(f'"{quoted[1]}"')
    if not text or text == quoted[1] or not has_node_envelope(text):
        return None
    if unwrap(prefix, len(prefix)).format not in (None, "stamped"):  # Another program's line, which quotes this one.
        return None
    time = re.search(stamps.ISO, prefix)
    return {"message": text if quoted[2] else f"{text}…", AROUND: logfmt_pairs(prefix) | {"time": time and time[0]}}


def _export(data: bytes) -> Record | None:
    record: Record = {}
    at = 0
    while found := _EXPORT_FIELD.match(data, at):
        value, at = found[2], found.end()
        if value is None:  # A multi-line value follows its 64-bit length.
            end = at + 8 + int.from_bytes(data[at : at + 8], "little")
            value, at = data[at + 8 : end], min(end + 1, len(data))
        record[found[1].decode()] = value.decode(errors="replace").rstrip("\r")
    return record or None


def _verbose(data: bytes) -> Record | None:
    text = data.decode(errors="replace").replace("\r\n", "\n")
    record: Record = dict(_VERBOSE_FIELD.findall(text))
    if cursor_time := re.search(r";t=([0-9a-f]{12,14})\b", text):
        record["__REALTIME_TIMESTAMP"] = int(cursor_time[1], 16)
    return record or None


def _logfmt_event(data: bytes) -> Record | None:
    """Read an event as Alloy writes it, alone or behind logcli's time and labels."""
    line = data.decode(errors="replace").strip()
    record = {"line": line}
    if found := _LOGCLI_LINE.match(line):
        record = dict(zip(("timestamp", "labels", "line"), found.groups(), strict=True))
    return record if is_logfmt_event(record["line"]) or record["line"].startswith('{"') else None


class Framing(Struct, frozen=True):
    """How records that span lines are told apart: each starts on a line that holds `marker`."""

    sign: re.Pattern[bytes]
    marker: bytes
    parse: Callable[[bytes], Record | None]


_FRAMINGS = (
    Framing(regex(rb"^__CURSOR=s=", re.MULTILINE), b"__CURSOR=s=", _export),
    Framing(regex(rb" \[s=[0-9a-f]{32};i="), b" [s=", _verbose),
    Framing(regex(rb'^\s"__(?:CURSOR|REALTIME_TIMESTAMP)" : ', re.MULTILINE), b"\n{", _json),
)
_EVENT_LINES = Framing(
    regex(rb'^(?:\d{4}-\S++ \{[^}\n]*+\} ++)?(?:name=\S++ kind=\w++ |(?<= )\{"[^\n]*"reason":)', re.MULTILINE),
    b"\n",
    _logfmt_event,
)


def framing_of(head: bytes) -> Framing | None:
    if (b"sourcecomponent" in head or b"reportingcontroller" in head) and _EVENT_LINES.sign.search(head):
        return _EVENT_LINES
    if b"__CURSOR" not in head and b" [s=" not in head:
        return None
    return next((framing for framing in _FRAMINGS if framing.sign.search(head)), None)


def json_line(line: bytes) -> Record | None:
    """Decode a line of JSON Lines, also in journalctl's json-seq and json-sse wrapping."""
    if not line[:8].lstrip(b"\x1e \t").startswith((b'{"', b'{ "', b"data: {")):
        return (_behind_a_prefix(line) if b'{"' in line else None) or _in_quotes(line)
    return _json(line) or _cut_entry(line) or _in_quotes(line)
