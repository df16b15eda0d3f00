"""What is timed: for each row, how its input is made, our command, and the peers that it is compared with."""

import json
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs, logs, metrics

MIB = 1 << 20
OURS = "$KUBE_INQUEST"
_ANALYZE = f"{OURS} analyze -o json"
_IMPORT_POLARS = {"import polars": f"{shlex.quote(sys.executable)} -c 'import polars'"}
_KEYWORDS = shlex.quote(logs.KEYWORDS)
_GREP = f"grep -n -E {_KEYWORDS}"
_OOM_KILLED = shlex.quote(
    ".items[] | .metadata.name as $pod | .status.containerStatuses[]?"
    ' | select(.state.terminated.reason == "OOMKilled") | [$pod, .name]'
)
_FULL_SIZE = 2048 * MIB  # At which the counts below hold.
_SMALL_BYTES = 50_000


class Row(NamedTuple):
    name: str
    make: Callable[[], object] | None
    command: str
    peers: dict[str, str] = {}


def _write(name: str, blocks: Iterable[bytes]) -> None:
    Path(name).parent.mkdir(exist_ok=True)
    if not Path(name).exists():
        with open(name, "wb") as file:
            file.writelines(blocks)


def _write_all(folder: str, files: dict[str, Iterator[bytes]]) -> None:
    for name, blocks in files.items():
        _write(f"{folder}/{name}", blocks)


def _derived(name: str, command: str, make: Callable[[], object]) -> Callable[[], None]:
    def both() -> None:
        make()
        if not Path(name).exists():
            subprocess.run(["sh", "-c", f"{command} > {name}"], check=True)

    return both


def _log(name: str, size: int, envelope: str = "journal") -> Callable[[], None]:
    return lambda: _write(name, logs.log_blocks(size, envelope))


def _grepped(title: str, name: str, make: Callable[[], object]) -> Row:
    return Row(title, make, f"{_ANALYZE} {name}", {"grep": f"{_GREP} {name}"})


def _binary_journal(name: str, size: int) -> None:
    sys.path.append(str(inputs.ROOT / "tests"))
    from support.journals import written

    lines = b"".join(logs.log_blocks(size, "json")).splitlines()
    _write(name, [written([json.loads(line) for line in lines])] if not Path(name).exists() else [])


def _log_rows(size: int) -> Iterator[Row]:
    big, half, tenth = _log("big.log", size), _log("half.log", size // 2), _log("tenth.log", size // 10)
    row = _grepped("journal", "big.log", big)
    yield row._replace(peers=row.peers | ({"rg": f"rg -n {_KEYWORDS} big.log"} if shutil.which("rg") else {}))
    others = " ".join(str(inputs.DEMO / name) for name in ("dmesg.txt", "containerd.log", "pods.json", "events.json"))
    yield Row("journal and the demo's other files", big, f"{_ANALYZE} big.log {others}", row.peers)
    yield Row("journal on stdin", big, f"cat big.log | {_ANALYZE} -", {"grep": f"cat big.log | {_GREP}"})
    yield _grepped("journal, a tenth", "tenth.log", tenth)
    zgrep = {"zgrep": f"z{_GREP} half.log.gz"}
    yield Row(
        "journal, gzipped, half", _derived("half.log.gz", "gzip < half.log", half), f"{_ANALYZE} half.log.gz", zgrep
    )
    tar = _derived("half.tar", "tar c half.log", half)
    yield Row("journal in a tar, half", tar, f"{_ANALYZE} half.tar", {"grep": f"{_GREP} -a half.tar"})
    same_pods = partial(_write, "same.log", logs.log_blocks(size // 2, new_pods=False))
    yield _grepped("journal of the same few pods, half", "same.log", same_pods)
    jq = {"jq": f"jq -c --arg k {_KEYWORDS} 'select(.MESSAGE | test($k))' big.json"}
    yield Row("journalctl -o json, a quarter", _log("big.json", size // 4, "json"), f"{_ANALYZE} big.json", jq)
    yield _grepped("csv, a quarter", "big.csv", _log("big.csv", size // 4, "csv"))
    for tool, suffix in (("xz -1", "xz"), ("bzip2", "bz2"), ("zstd", "zst")):
        program, name = tool.split()[0], f"40th.log.{suffix}"
        if shutil.which(program):
            make = _derived(name, f"{tool} < 40th.log", _log("40th.log", size // 40))
            peer = {f"{program} and grep": f"{program} -dc {name} | {_GREP}"}
            yield Row(f"{suffix}, a 40th", make, f"{_ANALYZE} {name}", peer)
    for envelope in list(logs.ENVELOPES)[1:]:
        small, name = f"{envelope}-small.txt", f"{envelope}.txt"
        yield Row(f"{envelope}, small", _log(small, _SMALL_BYTES, envelope), f"{_ANALYZE} {small}")
        if envelope not in ("json", "csv"):
            yield _grepped(f"{envelope}, a tenth", name, _log(name, size // 10, envelope))
    yield Row("binary journal, small", None, f"{_ANALYZE} {inputs.ALT / 'system.journal.gz'}")
    yield Row("binary journal, a 40th", lambda: _binary_journal("a.journal", size // 40), f"{_ANALYZE} a.journal")
    yield Row(
        "40-node bundle, a quarter",
        lambda: Path("bundle.tar.gz").exists() or logs.bundle(Path("bundle.tar.gz"), size // 4),
        f"{_ANALYZE} bundle.tar.gz",
        {"tar -t": "tar tzf bundle.tar.gz"},
    )
    for path in (inputs.DEMO / "containerd.log", inputs.DEMO / "dmesg.txt", inputs.ALT / "dmesg-T.txt"):
        yield Row(f"{path.name}, small", None, f"{_ANALYZE} {path}")
        make = partial(_write, path.name, inputs.copies(path, size // 200))
        yield Row(f"{path.name}, a 200th", make, f"{_ANALYZE} {path.name}")


def _oom_storm(count: int) -> dict[str, Iterator[bytes]]:
    return {
        "kernel.log": inputs.oom_reports(count),
        "pods.json": inputs.pod_list(count, oom_every=1),
        "events.json": inputs.event_list(count),
    }


def _growth(title: str, files: Callable[[int], dict[str, Iterator[bytes]]], count: int) -> Row:
    """Compare many occurrences with a tenth as many."""
    many, few = (f"{files.__name__.strip('_')}-{size}" for size in (count, count // 10))
    return Row(
        f"{count:,} {title}",
        lambda: (_write_all(many, files(count)), _write_all(few, files(count // 10))),
        f"{_ANALYZE} {many}",
        {"a tenth as many": f"{_ANALYZE} {few}"},
    )


def _object_rows(size: int, scaled: Callable[[int], int]) -> Iterator[Row]:
    for name, pods in (("pods.json", scaled(29_500)), ("huge.json", scaled(96_000))):
        peer = {"jq": f"jq -c {_OOM_KILLED} {name}"} if name == "pods.json" else {}
        yield Row(f"pods.json, {pods:,} pods", partial(_write, name, inputs.pod_list(pods)), f"{_ANALYZE} {name}", peer)
    events = scaled(600_000)
    make = partial(_write, "events.json", inputs.event_list(events, reason="Started"))
    yield Row(f"events.json, {events:,} events", make, f"{_ANALYZE} events.json")
    for name in ("pods.yaml", "events.yaml", "describe-pods.txt", "get-events.txt", "get-pods-wide.txt"):
        yield Row(f"{name}, small", None, f"{_ANALYZE} {inputs.ALT / name}")
        yield Row(f"{name}, a 200th", partial(_write, name, inputs.repeated(name, size // 200)), f"{_ANALYZE} {name}")
    samples = scaled(10_000_000)
    jq = {"jq": f"jq -c {metrics.MAXIMA} metrics.json"}
    make = partial(_write, "metrics.json", metrics.answer(samples))
    yield Row(f"{samples:,} samples", make, f"{_ANALYZE} metrics.json", jq)
    yield Row("samples, small", partial(_write, "few.json", metrics.answer(1)), f"{_ANALYZE} few.json")
    yield _growth("OOM reports", _oom_storm, scaled(20_000))
    yield _growth("short-lived pods", metrics.short_lived_pods, scaled(3000))
    lines, events_file = scaled(1_000_000), inputs.LAB / "disk-pressure" / "input" / "events.json"
    make = partial(_write, "du.txt", inputs.du_lines(lines))
    yield Row(f"du, {lines:,} lines", make, f"{_ANALYZE} du.txt {events_file}")
    yield _growth("evictions of one name", inputs.one_name_evicted, scaled(2000))
    yield _growth("deletions of eight images", inputs.same_images_deleted, scaled(5000))
    yield _growth("kills in one container", inputs.children_killed, scaled(5000))


def _command_rows(scaled: Callable[[int], int]) -> Iterator[Row]:
    many, few = scaled(10_000), scaled(2000)
    saved = _derived("saved.json", f"{_ANALYZE} many", lambda: _write_all("many", _oom_storm(many)))
    for output in ("text", "brief", "json", "markdown", "html", "csv"):
        yield Row(f"render {many:,} findings as {output}", saved, f"{OURS} analyze saved.json -o {output}")
    pods = partial(_write, "audit.json", inputs.pod_list(many))
    yield Row(f"audit, {many:,} pods", pods, f"{OURS} audit audit.json {inputs.DEMO / 'configz.json'}")
    storm = partial(_write_all, "few", _oom_storm(few))
    for title, command in (
        ("what-if", "what-if --set imageGCHighThresholdPercent=95"),
        ("ticket", "ticket --output-file t.zip"),
        ("export", "export --output-dir e"),
    ):
        for what, make, folder in ((f"{few:,} findings", storm, "few"), ("the demo", None, inputs.DEMO)):
            peer = {"analyze": f"{_ANALYZE} {folder}"}
            yield Row(f"{title}, {what}", make, f"rm -rf e t.*; {OURS} {command} {folder}", peer)
    sent = f"{OURS} ticket few --output-file sent.zip 2> /dev/null && {_ANALYZE} sent.zip"
    reply = _derived("reply.json", sent, storm)
    yield Row(f"reveal, {few:,} findings", reply, f"{OURS} reveal reply.json --map sent.map.json")


def rows(size: int) -> Iterator[Row]:
    def scaled(count: int) -> int:
        return max(40, count * size // _FULL_SIZE)

    paste = inputs.ROOT / "tests" / "fixtures" / "pastes" / "describe-without-indentation.txt"
    yield Row("--help", None, f"{OURS} --help", _IMPORT_POLARS)
    yield Row("explain", None, f"{OURS} explain qos", _IMPORT_POLARS)
    yield Row("a pasted status", None, f"{OURS} analyze - < {paste}", _IMPORT_POLARS)
    yield Row("demo", None, f"{OURS} demo", _IMPORT_POLARS)
    yield from _log_rows(size)
    yield from _object_rows(size, scaled)
    yield from _command_rows(scaled)
