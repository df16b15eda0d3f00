"""Objects and kernel reports in any number, made from the real captures in the repository."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAB = ROOT / "tests" / "fixtures" / "lab"
DEMO = LAB / "demo" / "input"
ALT = LAB / "demo" / "alt"
IDENTIFIER = re.compile(r"[0-9a-f]{64}|[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}")
_INCIDENT_AT = datetime(2027, 1, 2, 4, 42, tzinfo=UTC)


def renamed(text: str, salt: int) -> str:
    """Give every UID and container ID a new start, in each of its spellings."""
    return IDENTIFIER.sub(lambda found: f"{salt:08x}{found[0][8:]}", text)


def pod_list(count: int, *, oom_every: int = 50) -> Iterator[bytes]:
    """Yield a pod list in which one pod of every `oom_every` is OOMKilled."""
    real = {pod["metadata"]["name"]: pod for pod in json.loads((DEMO / "pods.json").read_text())["items"]}
    running, killed = (
        json.dumps(real[name], indent=4).replace("\n", "\n        ") for name in ("db-0", "nightly-report")
    )
    yield b'{\n    "apiVersion": "v1",\n    "items": [\n'
    for number in range(count):
        text = renamed(running if number % oom_every else killed, number).replace("worker-1", f"worker-{number % 40}")
        text = text.replace('"db-0"', f'"db-{number}"').replace('"nightly-report"', f'"report-{number}"')
        yield f"        {text}{',' * (number < count - 1)}\n".encode()
    yield b'    ],\n    "kind": "List"\n}\n'


@cache
def _oom_report() -> str:
    text = (ALT / "journal-k.log").read_text()
    return text[
        text.rfind("\n", 0, text.index("invoked oom-killer")) + 1 : text.index("\n", text.index("Killed process")) + 1
    ]


def oom_reports(count: int) -> Iterator[bytes]:
    """Yield the demo's kernel report again and again, each for a pod of `pod_list`."""
    for number in range(count):
        at = _INCIDENT_AT - timedelta(seconds=20 * (count - number))
        report = re.sub(r"(?m)^\w+ \d+ \S+ worker-1", f"{at:%FT%T}+0000 worker-{number % 40}", _oom_report())
        yield re.sub(r"\b500\b", str(1000 + number), renamed(report, number)).encode()


def event_list(count: int, reason: str = "Killing") -> Iterator[bytes]:
    """Yield an event list in which each pod of `pod_list` is stopped, or else started."""
    events = json.loads((DEMO / "events.json").read_text())["items"]
    event = next(
        event
        for event in events
        if event["involvedObject"]["name"] == "nightly-report" and event["reason"] == "Started"
    )
    if reason == "Killing":
        event |= {"reason": reason, "message": "Stopping container report"}
    text = json.dumps(event, indent=4).replace("\n", "\n        ")
    yield b'{\n    "apiVersion": "v1",\n    "items": [\n'
    for number in range(count):
        own = renamed(text, number).replace("nightly-report", f"report-{number}")
        own = own.replace("worker-1", f"worker-{number % 40}")
        yield f"        {own}{',' * (number < count - 1)}\n".encode()
    yield b'    ],\n    "kind": "List"\n}\n'


def copies(path: Path, size: int) -> Iterator[bytes]:
    """Yield a log again and again, each time with new identifiers."""
    text = path.read_text()
    return (renamed(text, salt).encode() for salt in range(max(1, size // len(text))))


def repeated(name: str, size: int) -> Iterator[bytes]:
    """Yield one of the demo's kubectl outputs for more and more pods."""
    text = (ALT / name).read_text()
    head, body, tail = "", text, ""
    if name.endswith(".yaml"):
        head, body, tail = re.split(r"(?m)(?<=^items:\n)|(?=^kind: List)", text)
    yield head.encode()
    for number in range(max(1, size // len(body))):
        yield re.sub(r"\b(db-0|cart|thumbnailer|nightly-report)\b", rf"\1-{number}", renamed(body, number)).encode()
    yield tail.encode()


def _journal_lines(text: str, at: datetime) -> str:
    """Move a part of one of the demo's journals to another time."""
    text = re.sub(r"(?m)^\w+ \d+ \S+ ", f"{at:%FT%T}+0000 ", text)
    text = re.sub(r'time="[^".]*', f'time="{at:%FT%T}', text)
    return re.sub(r"\b([IWE])\d{4} \d\d:\d\d:\d\d", rf"\g<1>{at:%m%d %T}", text)


def _lines_with(path: Path, pattern: str) -> str:
    return "".join(filter(re.compile(pattern).search, path.read_text().splitlines(keepends=True)))


def _times(count: int) -> Iterator[tuple[int, datetime]]:
    return ((number, _INCIDENT_AT - timedelta(minutes=10 * (count - number))) for number in range(count))


def one_name_evicted(count: int) -> dict[str, Iterator[bytes]]:
    """Return a log and events in which pod after pod of one name is evicted, as in a StatefulSet."""
    lines = _lines_with(DEMO / "kubelet.log", r"04:43:0[0-4].*(viction manager|shop/cart)|Topology Admit.*\"cart\"")
    events = json.loads((DEMO / "events.json").read_text())["items"]
    event = json.dumps(next(e for e in events if (e["reason"], e["involvedObject"]["name"]) == ("Evicted", "cart")))
    items = (re.sub(r"2027-\S+Z", f"{at:%FT%T}Z", renamed(event, number)) for number, at in _times(count))
    return {
        "kubelet.log": (_journal_lines(renamed(lines, number), at).encode() for number, at in _times(count)),
        "events.json": iter([f'{{"apiVersion": "v1", "kind": "List", "items": [{",".join(items)}]}}'.encode()]),
    }


def same_images_deleted(count: int) -> dict[str, Iterator[bytes]]:
    """Return the logs of `count` deletions, all of the same eight images."""

    def passes(name: str, pattern: str) -> Iterator[bytes]:
        text = _lines_with(DEMO / name, pattern)
        return (_journal_lines(renamed(text, number % 2), at).encode() for number, at in _times(count // 4))

    return {
        "kubelet.log": passes("kubelet.log", "Disk usage on|Removing image"),
        "containerd.log": passes("containerd.log", "RemoveImage|ImageDelete"),
    }


def children_killed(count: int) -> dict[str, Iterator[bytes]]:
    """Return a kernel log in which one container loses process after process, and its pod."""
    reports = (
        re.sub(r"\b500\b", str(1000 + number), _journal_lines(_oom_report(), at)) for number, at in _times(count)
    )
    return {
        "kernel.log": (report.encode() for report in reports),
        "pods.json": iter([(DEMO / "pods.json").read_bytes()]),
    }


def du_lines(count: int) -> Iterator[bytes]:
    """Yield `du -k` of a node whose images hold very many folders, children first."""
    snapshots = "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots"
    layers = max(1, count // 1001)
    for layer in range(layers):
        yield "".join(f"8\t{snapshots}/{layer}/fs/lib/module{at}\n" for at in range(1000)).encode()
        yield f"8004\t{snapshots}/{layer}\n".encode()
    yield "".join(f"{8004 * layers}\t{path}\n" for path in (snapshots, "/var/lib/containerd", "/var", "/")).encode()
