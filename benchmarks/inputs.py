"""Inputs of any size, made from the real captures in the repository."""

import csv
import gzip
import io
import json
import random
import re
import tarfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "forensics" / "demo"
LAB = ROOT / "tests" / "fixtures" / "lab"
ALT = LAB / "demo" / "alt"
KEYWORDS = (
    "[Ee]viction manager|Removing image|Disk usage on image|Image garbage collection|delete unused|Failed to admit|"
    "Pod admission denied|Killing container|Probe failed|SyncLoop .PLEG|container finished|Topology Admit|"
    "VerifyControllerAttachedVolume|Error syncing pod|Got sys oom|oom-kill|Killed process|TaskOOM|RemoveImage"
)
_IDENTIFIER = re.compile(r"[0-9a-f]{64}|[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}")
_START = datetime(2026, 11, 1, tzinfo=UTC)
_LINE = re.compile(r"\S+ \d+ \S+ \S+ kubelet\[\d+\]: ([IWE])\d{4} \S+ +\d+ (.*)")
_INCIDENT = re.compile(
    r"(?i)evict|image|delete unused|oom|admit pod|admission|Killing|pressure|insufficient|exitCode=137"
)
_JOIN = re.compile(KEYWORDS)

Envelope = Callable[[datetime, str], str]


def _kubelet_lines() -> list[tuple[str, str]]:
    """Return each distinct routine line of the captures, from after the kubelet's start."""
    found = {}
    for path in (DEMO / "kubelet.log", *sorted(LAB.glob("*/input/kubelet.log"))):
        for line in path.read_text().partition("Successfully registered node")[2].splitlines():
            if (part := _LINE.match(line)) and not _INCIDENT.search(line):
                found[part[2]] = part[1]
    return [(level, text) for text, level in found.items()]


def journal(at: datetime, message: str) -> str:
    return f"{at:%b %d %H:%M:%S} worker-1 kubelet[214]: {message}\n"


def _fields(at: datetime, message: str) -> dict[str, str]:
    micros = int(at.timestamp() * 1e6)
    return _RECORD | {
        "__CURSOR": f"s={'a' * 32};i={micros % 2**24:x};b={'b' * 32};m=1;t={micros:x};x=1",
        "__REALTIME_TIMESTAMP": str(micros),
        "MESSAGE": message,
    }


def _real_record() -> dict[str, str]:
    with gzip.open(ALT / "journal-whole.json.gz", "rt") as file:
        record = json.loads(next(line for line in file if "must evict" in line))
    return {"__CURSOR": "", **record}


def _csv_row(*cells: str) -> str:
    csv.writer(text := io.StringIO()).writerow(cells)
    return text.getvalue()


_RECORD = _real_record()
ENVELOPES: dict[str, Envelope] = {
    "journal": journal,
    "short-iso": lambda at, message: f"{at:%Y-%m-%dT%H:%M:%S}+0000 worker-1 kubelet[214]: {message}\n",
    "short-full": lambda at, message: f"{at:%a %F %T} UTC worker-1 kubelet.service[214]: {message}\n",
    "short-monotonic": lambda at, message: f"[{at.timestamp() % 1e7:.6f}] worker-1 kubelet[214]: {message}\n",
    "short-unix": lambda at, message: f"{at.timestamp():.6f} worker-1 kubelet[214]: {message}\n",
    "syslog": lambda at, message: f"<30>1 {at.isoformat()} worker-1 kubelet 214 - - {message}\n",
    "klog": lambda _, message: f"{message}\n",
    "json": lambda at, message: json.dumps(_fields(at, message), separators=(",", ":")) + "\n",
    "json-pretty": lambda at, message: json.dumps(_fields(at, message), indent="\t", separators=(",", " : ")) + "\n",
    "export": lambda at, message: "".join(f"{key}={value}\n" for key, value in _fields(at, message).items()) + "\n",
    "verbose": lambda at, message: (
        f"{at:%a %F %T.%f} UTC [{_fields(at, message)['__CURSOR']}]\n"
        + "".join(f"    {key}={value}\n" for key, value in _fields(at, message).items() if not key.startswith("__"))
    ),
    "loki": lambda at, message: (
        json.dumps(
            {"labels": {"host": "worker-1"}, "line": message, "timestamp": at.isoformat()}, separators=(",", ":")
        )
        + "\n"
    ),
    "csv": lambda at, message: _csv_row(at.isoformat(), "worker-1", message),
}


def _renamed(text: str, salt: int) -> str:
    """Give every UID and container ID a new start, in each of its spellings."""
    return _IDENTIFIER.sub(lambda found: f"{salt:08x}{found[0][8:]}", text)


def log_blocks(size: int, envelope: str, join_share: float, *, fresh: bool = False) -> Iterator[bytes]:
    """Yield routine lines, then the demo's incident. `join_share` of them hold a keyword; `fresh` gives new pods."""
    chance, wrap, lines = random.Random(1), ENVELOPES[envelope], _kubelet_lines()
    joins, plain = ([line for line in lines if bool(_JOIN.search(line[1])) == wanted] for wanted in (True, False))
    yield b"@timestamp,hostname,@message\r\n" * (envelope == "csv")
    written = 0
    for minute in range(10**9):
        at = _START + timedelta(minutes=minute)
        if minute % 50 == 0 or fresh:
            chosen = (
                chance.choice(joins if chance.random() < join_share else plain) for _ in range(min(4000, size // 300))
            )
            block = "".join(
                wrap(at, f"{level}{at:%m%d %H:%M:%S}.{n:06}     214 {text}") for n, (level, text) in enumerate(chosen)
            )
            data, made_at = (_renamed(block, minute) if fresh else block).encode(), at
        # Rewriting the clock of a block is far quicker than making a new one.
        yield data.replace(f"{made_at:%H:%M:%S}".encode(), f"{at:%H:%M:%S}".encode())
        if (written := written + len(data)) >= size:
            break
    for line in (DEMO / "kubelet.log").read_text().splitlines():
        if "kubelet[" in line:
            yield wrap(
                datetime.strptime(f"2027 {line[:15]} Z", "%Y %b %d %H:%M:%S %z"), line.partition("]: ")[2]
            ).encode()


def pod_list(count: int, *, oom_every: int = 50) -> Iterator[bytes]:
    """Yield a pod list in which one pod of every `oom_every` is OOMKilled."""
    real = {pod["metadata"]["name"]: pod for pod in json.loads((DEMO / "pods.json").read_text())["items"]}
    running, killed = (
        json.dumps(real[name], indent=4).replace("\n", "\n        ") for name in ("db-0", "nightly-report")
    )
    yield b'{\n    "apiVersion": "v1",\n    "items": [\n'
    for number in range(count):
        text = _renamed(running if number % oom_every else killed, number).replace("worker-1", f"worker-{number % 40}")
        text = text.replace('"db-0"', f'"db-{number}"').replace('"nightly-report"', f'"report-{number}"')
        yield f"        {text}{',' * (number < count - 1)}\n".encode()
    yield b'    ],\n    "kind": "List"\n}\n'


def oom_reports(count: int) -> Iterator[bytes]:
    """Yield the demo's kernel report again and again, each for a pod of `pod_list`."""
    text = (ALT / "journal-k.log").read_text()
    lines = text[
        text.rfind("\n", 0, text.index("invoked oom-killer")) + 1 : text.index("\n", text.index("Killed process")) + 1
    ]
    for number in range(count):
        at = datetime(2027, 1, 2, 4, 42, tzinfo=UTC) - timedelta(seconds=20 * (count - number))
        report = re.sub(r"(?m)^\w+ \d+ \S+ worker-1", f"{at:%FT%T}+0000 worker-{number % 40}", lines)
        yield re.sub(r"\b500\b", str(1000 + number), _renamed(report, number)).encode()


def event_list(count: int) -> Iterator[bytes]:
    events = json.loads((DEMO / "events.json").read_text())["items"]
    event = next(
        each for each in events if each["involvedObject"]["name"] == "nightly-report" and each["reason"] == "Started"
    )
    event |= {"reason": "Killing", "message": "Stopping container report"}
    text = json.dumps(event, indent=4).replace("\n", "\n        ")
    items = (
        _renamed(text, n).replace("nightly-report", f"report-{n}").replace("worker-1", f"worker-{n % 40}")
        for n in range(count)
    )
    yield (
        '{\n    "apiVersion": "v1",\n    "items": [\n        '
        + ",\n        ".join(items)
        + '\n    ],\n    "kind": "List"\n}\n'
    ).encode()


def copies(path: Path, size: int) -> Iterator[bytes]:
    """Yield a log again and again, each time with new identifiers."""
    text = path.read_text()
    return (_renamed(text, salt).encode() for salt in range(max(1, size // len(text))))


def repeated(name: str, size: int) -> Iterator[bytes]:
    """Yield one of the demo's kubectl outputs for more and more pods."""
    text = (ALT / name).read_text()
    head, body, tail = "", text, ""
    if name.endswith(".yaml"):
        head, body, tail = re.split(r"(?m)(?<=^items:\n)|(?=^kind: List)", text)
    yield head.encode()
    for number in range(max(1, size // len(body))):
        yield re.sub(r"\b(db-0|cart|thumbnailer|nightly-report)\b", rf"\1-{number}", _renamed(body, number)).encode()
    yield tail.encode()


def bundle(path: Path, size: int, nodes: int = 40) -> None:
    log = b"".join(log_blocks(size // nodes, "journal", 0.01))
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        for number in range(nodes):
            files = {name: (DEMO / name).read_bytes() for name in ("containerd.log", "dmesg.txt", "configz.json")}
            for name, data in (files | {"kubelet.log": log}).items():
                content = _renamed(data.decode(), number).replace("worker-1", f"worker-{number}").encode()
                member = tarfile.TarInfo(f"bundle/nodes/worker-{number}/{name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
