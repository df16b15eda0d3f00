"""What the collectors' layouts say about a file from its path, as data. docs/bundles.md names the sources."""

import re
from collections.abc import Iterator

from parsers.files.limits import UnreadableError
from parsers.patterns import regex
from parsers.records.sources import Context

COLLECTED_VERSION = 1  # Of the bundles that `collect` writes.

_NODE_FOLDERS = tuple(
    regex(pattern)
    for pattern in (
        r"^(?P<folder>(?:.*[/!])?nodes/(?P<host>[^/!]+)/)(?:journal/)?[^/!]+$",  # must-gather and `collect`
        (
            r"^(?P<folder>(?:.*[/!])?(?P<host>[^/!]*(?:control-plane|worker)\d*)/)(?:kubelet|containerd|journal"
            r"|images|serial)\.log$"
        ),  # kind
        r"^(?P<folder>(?:.*[/!])?(?P<host>\d+(?:\.\d+){3})/)(?:dmesg\.log$|service-logs/)",  # Talos, by address
        r"^(?P<folder>(?:.*[/!])?host-collectors/(?P<host>[^/!]+)/)(?:journald|run-host)/",  # troubleshoot, remotely
    )
)
_NAMED_BY_TIME = regex(
    r"^(?P<folder>.*eks_[^/!]+_(?P<day>\d{4}-\d\d-\d\d)_(?P<hour>\d\d)(?P<minute>\d\d)-UTC[^/!]*[/!])"
)
_DATE = r"(\w{3} \w{3} +\d+ [\d:]{8}(?: [AP]M)? \S+ \d{4}|\w{3} \d+ \w{3} \d{4} [\d:]{8}(?: [AP]M)? \S+)"

# Collected from several nodes, troubleshoot's files have the node's name before or after the collector's.
_TROUBLESHOOT = r"host-collectors/(?:(?P<before>[^/]+)/)?system/(?:(?P<after>[^/]+)/)?"

# The file's place under the bundle's top, what it tells, and where its content tells it.
_FACTS = tuple(
    (regex(rf"^(|.*?[/!])(?:{place})$"), key, content)
    for place, key, content in (
        (r"systeminfo/hostname|sos_commands/host/hostname|etc/hostname", "host", r"^([\w.-]+)\s*$"),
        (r"kernel/uname\.txt", "host", r"^Linux ([\w.-]+) "),
        (rf"{_TROUBLESHOOT}hostos_info\.json", "host", r'"name": *"([\w.-]+)"'),
        (r"systeminfo/date|sos_commands/date/date_--utc", "collected", _DATE),
        (r"systeminfo/date", "zone", r":\d\d(?: [AP]M)? ([A-Z]{3,4}|[+-]\d+)\b"),
        (r"sos_commands/systemd/timedatectl", "zone", r"Time zone: (\S+)"),
        (rf"{_TROUBLESHOOT}time\.json", "zone", r'"timezone": *"([^"]+)"'),
        (r"system/procstat\.txt|(?:collect/)?proc/stat", "booted", r"btime (\d{10})\b"),
        (r"(?:[^/!]*-sha256-[^/!]*/)?timestamp", "collected", r"(?s).*(\d{4}-\d\d-\d\d [\d:.]+ [+-]\d{4})"),
        (r"[^/!]*-sha256-[^/!]*/timestamp", "zone", r" (UTC)"),
        (r"collection\.json", "collected", r'"collected_at": *"([^"]+)"'),
        (r"collection\.json", "host", r'"local_node": *"([^"]+)"'),
        (r"collection\.json", "zone", r'"zone": *"([^"]+)"'),
        (r"collection\.json", "missing", r'"missing": *"((?:[^"\\]|\\.)+)"'),
        (r"collection\.json", "cluster", r'"cluster": *"([^"\\]+)"'),
        (r"collection\.json", "gone_node", r'"gone_node": *"([\w.-]+)"'),
        (r"collection\.json", "gone_pod", r'"gone_pod": *"([\w./-]+)"'),
        (r"collection\.json", "booted", r'"booted": *(\d{10})\b'),
    )
)
_CONTEXT_FILES = regex(
    r"(?:hostname|uname\.txt|_info\.json|date|--utc|timedatectl|time\.json|stat|stat\.txt|timestamp|collection\.json)$"
)


def holds_context(name: str) -> bool:
    return bool(_CONTEXT_FILES.search(name)) and any(place.match(name) for place, _, _ in _FACTS)


def context_in(name: str, content: str) -> Iterator[Context]:
    """Yield what one of a bundle's own small files says."""
    if (version := re.search(r'"kube_inquest_bundle": *(\d{1,9})', content)) and int(version[1]) > COLLECTED_VERSION:
        raise UnreadableError(f"is in format version {version[1]}; upgrade kube-inquest to read the whole bundle")
    for place, key, pattern in _FACTS:
        if where := place.match(name):
            values = re.findall(pattern, content)
            for value in values if key in ("missing", "gone_node", "gone_pod") else values[:1]:
                yield from (Context(folder, key, value, name) for folder in _folders_described(where))


def _folders_described(where: re.Match[str]) -> list[str]:
    """Return the folders that a bundle's fact holds for.

    What one node says of itself holds for its own folders, and not for the whole bundle.
    """
    if node := where.groupdict().get("before"):
        return [f"{where[1]}host-collectors/{node}/"]
    if node := where.groupdict().get("after"):
        return [f"{where[1]}host-collectors/{collector}/{node}/" for collector in ("journald", "run-host")]
    return [where[1]]


def context_of_path(name: str) -> Iterator[Context]:
    """Yield what a file's place in a bundle says."""
    for pattern in _NODE_FOLDERS:
        if found := pattern.match(name):
            yield Context(found["folder"], "host", found["host"], found["folder"])
    if found := re.match(r".*nodes/[^/!]+/journal/", name):  # The kubelet's log query prints UTC.
        yield Context(found[0], "zone", "UTC", found[0])
    if "eks_" in name and (found := _NAMED_BY_TIME.match(name)):
        yield Context(
            found["folder"], "collected", f"{found['day']}T{found['hour']}:{found['minute']}:00Z", found["folder"]
        )
