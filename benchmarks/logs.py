"""A kubelet's log of any size and in any envelope, made from the lab's captures."""

import csv
import gzip
import io
import json
import random
import re
import tarfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count
from pathlib import Path

from benchmarks.inputs import ALT, DEMO, IDENTIFIER, LAB

# What a person would grep for.
KEYWORDS = "image_gc_manager|eviction_manager|oom-kill|Killed process|OOMKilled|Evicted|ContainerDied"
JOIN_SHARE = 0.25  # Of a real journal's lines.

_INCIDENT_FROM = datetime(2027, 1, 2, 4, 41, tzinfo=UTC)
_INCIDENT_MINUTES = 10
_LINE = re.compile(r"\S+ \d+ \S+ \S+ kubelet\[\d+\]: ([IWE])\d{4} \S+ +\d+ (.*)")
_POD = re.compile(r'pod="[\w-]+/([\w-]+)"|"([\w-]+)_[\w-]+\([0-9a-f]{8}-')
_INCIDENT = re.compile(
    r"(?i)evict|image|delete unused|oom|admit pod|admission|pressure|insufficient|preempt|shutdown|NodeHas|exitCode=137"
)
_JOIN = re.compile(
    r"SyncLoop .PLEG|container finished|Topology Admit|VerifyControllerAttachedVolume started|Error syncing pod"
    r"|Killing container|Probe failed|SyncLoop .?DELETE"
)
_CHANGING = re.compile(rf"({IDENTIFIER.pattern}|app\d+-xxxxx)")

Envelope = Callable[[datetime, str], str]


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


def _captured_lines() -> Iterator[tuple[str, str]]:
    """Yield the level and text of each routine line after a kubelet's start, with a new name for each pod."""
    numbers = count()
    for path in sorted(LAB.glob("*/input/kubelet.log")):
        text = path.read_text().partition("Successfully registered node")[2]
        for name in sorted({new or old for new, old in _POD.findall(text)}):
            text = re.sub(rf"(?<![a-z0-9-]){name}(?![a-z0-9-])", f"app{next(numbers)}-xxxxx", text)
        lines = (_LINE.match(line) for line in text.splitlines() if not _INCIDENT.search(line))
        yield from ((line[1], re.sub(r'node="[^"]*"', 'node="worker-1"', line[2])) for line in lines if line)


@cache
def _minute_lines(join_share: float) -> list[tuple[str, str]]:
    """Return the captures' lines in order, less as many of one sort as gives this share of join lines."""
    lines, chance = [(line, bool(_JOIN.search(line[1]))) for line in _captured_lines()], random.Random(1)
    joins = sum(is_a_join for _, is_a_join in lines)
    odds = join_share / (1 - join_share) * (len(lines) - joins) / joins
    return [line for line, is_a_join in lines if chance.random() < (odds if is_a_join else 1 / odds)]


def _minute(wrap: Envelope, at: datetime, lines: list[tuple[str, str]]) -> str:
    return "".join(wrap(at, f"{level}{at:%m%d %T}.{n:06}     214 {text}") for n, (level, text) in enumerate(lines))


def _spellings(at: datetime) -> list[bytes]:
    seconds = int(at.timestamp())
    return [part.encode() for part in (f"{at:%T}", f"{seconds}", f"[{seconds % 10**7}.", f"t={seconds * 10**6:x}")]


def _new_identifier(old: str, chance: random.Random) -> str:
    if old.startswith("app"):
        return old[:-5] + "".join(chance.choices("bcdfghjklmnpqrstvwxz2456789", k=5))
    new = chance.randbytes(32).hex()
    return new if len(old) == 64 else old[8].join((new[:8], new[8:12], new[12:16], new[16:20], new[20:32]))


def _incident(wrap: Envelope) -> Iterator[bytes]:
    for line in (DEMO / "kubelet.log").read_text().splitlines():
        if "kubelet[" in line:
            at = datetime.strptime(f"2027 {line[:15]} Z", "%Y %b %d %H:%M:%S %z")
            yield wrap(at, line.partition("]: ")[2]).encode()


def log_blocks(
    size: int, envelope: str = "journal", join_share: float = JOIN_SHARE, *, new_pods: bool = True
) -> Iterator[bytes]:
    """Yield the captures' routine lines once a minute, with the demo's kubelet log in the middle.

    With `new_pods`, every minute has pods, UIDs and container IDs of its own.
    """
    wrap, lines, chance = ENVELOPES[envelope], _minute_lines(join_share), random.Random(1)
    if envelope == "csv":
        yield b"@timestamp,hostname,@message\r\n"
    whole = len(_minute(wrap, _INCIDENT_FROM, lines))
    lines, half = lines[: len(lines) * size // whole // 2], max(1, size // whole // 2)
    hour = None
    for minute in (*range(-half, 0), *range(_INCIDENT_MINUTES, _INCIDENT_MINUTES + half)):
        at = _INCIDENT_FROM + timedelta(minutes=minute)
        if minute == _INCIDENT_MINUTES:
            yield from _incident(wrap)
        if hour != at.replace(minute=0):  # Rewriting a block's clock is far quicker than making a new one.
            parts = _CHANGING.split(_minute(wrap, hour := at.replace(minute=0), lines))
            identifiers = parts[1::2]
        if new_pods:
            new = {old: _new_identifier(old, chance) for old in dict.fromkeys(identifiers)}
            parts[1::2] = map(new.__getitem__, identifiers)
        data = "".join(parts).encode()
        for before, after in zip(_spellings(hour), _spellings(at), strict=True):
            data = data.replace(before, after)
        yield data


def bundle(path: Path, size: int, nodes: int = 40) -> None:
    """Write a gzipped tar with the logs of many nodes, each of which had the demo's incident."""
    files = {name: (DEMO / name).read_text() for name in ("containerd.log", "dmesg.txt", "configz.json")}
    files["kubelet.log"] = b"".join(log_blocks(size // nodes)).decode()
    around = {name: re.split(rf"(?={IDENTIFIER.pattern})[0-9a-f]{{8}}", text) for name, text in files.items()}
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for number in range(nodes):
            for name, parts in around.items():
                content = f"{number:08x}".join(parts).replace("worker-1", f"worker-{number}").encode()
                member = tarfile.TarInfo(f"bundle/nodes/worker-{number}/{name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
