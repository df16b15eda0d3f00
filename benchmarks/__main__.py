"""Generate inputs, run each row's command and its peers in turn, and print a Markdown table."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks import inputs

MIB = 1 << 20
OURS = shlex.quote(str(Path(sys.executable).with_name("kube-inquest")))
IMPORT_POLARS = {"import polars": f"{shlex.quote(sys.executable)} -c 'import polars'"}
KEYWORDS = shlex.quote(inputs.KEYWORDS)
OOM_KILLED = shlex.quote(
    ".items[] | .metadata.name as $pod | .status.containerStatuses[]?"
    ' | select(.state.terminated.reason == "OOMKilled") | [$pod, .name]'
)


class Row(NamedTuple):
    name: str
    make: Callable[[], object]
    command: str
    peers: dict[str, str] = {}


def _write(name: str, blocks: Iterable[bytes]) -> None:
    Path(name).parent.mkdir(exist_ok=True)
    if not Path(name).exists():
        with open(name, "wb") as file:
            file.writelines(blocks)


def _shell(command: str) -> None:
    subprocess.run(["sh", "-c", command], check=True)


def _greps(name: str) -> dict[str, str]:
    return {"grep": f"grep -n -E {KEYWORDS} {name}"} | (
        {"rg": f"rg -n {KEYWORDS} {name}"} if shutil.which("rg") else {}
    )


def _log_rows(size: int) -> Iterator[Row]:
    def log(
        name: str, size: int, envelope: str = "journal", share: float = 0.01, fresh: bool = False
    ) -> Callable[[], None]:
        return lambda: _write(name, inputs.log_blocks(size, envelope, share, fresh=fresh))

    def packed(command: str, name: str = "big.log", size: int = size) -> Callable[[], object]:
        return lambda: (log(name, size)(), _shell(command))

    analyze = f"{OURS} analyze -o json"
    yield Row("journal", log("big.log", size), f"{analyze} big.log", _greps("big.log"))
    yield Row("journal, a tenth", log("tenth.log", size // 10), f"{analyze} tenth.log", _greps("tenth.log"))
    yield Row(
        "journal on stdin",
        log("big.log", size),
        f"cat big.log | {analyze} -",
        {"grep": f"cat big.log | grep -n -E {KEYWORDS}"},
    )
    yield Row(
        "journal, gzipped",
        packed("test -e big.log.gz || gzip -k big.log"),
        f"{analyze} big.log.gz",
        {"zgrep": f"zgrep -n -E {KEYWORDS} big.log.gz"},
    )
    yield Row("journal in a tar", packed("tar cf big.tar big.log"), f"{analyze} big.tar")
    yield Row(
        "journal, a third join lines", log("dense.log", size, share=0.33), f"{analyze} dense.log", _greps("dense.log")
    )
    yield Row(
        "journal, ever new pods",
        log("fresh.log", size, fresh=True),
        f"{analyze} fresh.log",
        _greps("fresh.log"),
    )
    jq = {"jq": f"jq -c --arg k {KEYWORDS} 'select(.MESSAGE | test($k))' big.json"}
    yield Row("journalctl -o json, half", log("big.json", size // 2, "json"), f"{analyze} big.json", jq)
    for tool, suffix in (("xz -1", "xz"), ("bzip2", "bz2"), ("zstd -q", "zst")):
        peer = {tool.split()[0] + " | grep": f"{tool.split()[0]} -dc tenth.log.{suffix} | grep -n -E {KEYWORDS}"}
        if shutil.which(tool.split()[0]):
            yield Row(
                f"{suffix}, a tenth",
                packed(f"test -e tenth.log.{suffix} || {tool} -k tenth.log", "tenth.log", size // 10),
                f"{analyze} tenth.log.{suffix}",
                peer,
            )
    for envelope in list(inputs.ENVELOPES)[1:]:
        for label, amount in (("small", 50_000), ("a tenth", size // 10)):
            name = f"{envelope}-{amount}.txt"
            yield Row(
                f"{envelope}, {label}",
                log(name, amount, envelope),
                f"{analyze} {name}",
                {"grep": _greps(name)["grep"]} if amount > MIB else {},
            )
    yield Row(
        "40-node bundle, half",
        lambda: inputs.bundle(Path("bundle.tar.gz"), size // 2),
        f"{analyze} bundle.tar.gz",
        {"tar -t": "tar tzf bundle.tar.gz"},
    )


def _object_rows(size: int) -> Iterator[Row]:
    def storm(count: int) -> Callable[[], object]:
        parts = {
            "kernel.log": inputs.oom_reports(count),
            "pods.json": inputs.pod_list(count, oom_every=1),
            "events.json": inputs.event_list(count),
        }
        return lambda: [_write(f"oom-{count}/{name}", blocks) for name, blocks in parts.items()]

    analyze, scale = f"{OURS} analyze -o json", size / (2048 * MIB)
    pods, kills = max(10, int(29_500 * scale)), max(20, int(20_000 * scale))
    yield Row(
        f"pods.json, {pods:,} pods",
        lambda: _write("pods.json", inputs.pod_list(pods)),
        f"{analyze} pods.json",
        {"jq": f"jq -c {OOM_KILLED} pods.json"},
    )
    for count in (kills // 10, kills):
        yield Row(f"{count:,} OOM reports", storm(count), f"{analyze} oom-{count}")
    for name in ("pods.yaml", "events.yaml", "describe-pods.txt", "get-events.txt", "get-pods-wide.txt"):
        yield Row(f"{name}, small", lambda: None, f"{analyze} {inputs.ALT / name}")
        yield Row(
            f"{name}, a 200th", lambda name=name: _write(name, inputs.repeated(name, size // 200)), f"{analyze} {name}"
        )
    for path in (inputs.DEMO / "containerd.log", inputs.DEMO / "dmesg.txt", inputs.ALT / "dmesg-T.txt"):
        name = path.name
        yield Row(f"{name}, small", lambda: None, f"{analyze} {path}")
        yield Row(
            f"{name}, a 200th",
            lambda path=path: _write(path.name, inputs.copies(path, size // 200)),
            f"{analyze} {name}",
        )
    yield Row("binary journal, small", lambda: None, f"{analyze} {inputs.ALT / 'system.journal.gz'}")
    half = kills // 2

    def saved() -> None:
        storm(half)()
        _shell(f"test -e saved.json || {analyze} oom-{half} > saved.json")

    for output in ("text", "json", "markdown", "html", "csv"):
        yield Row(f"render {half:,} findings as {output}", saved, f"{OURS} analyze saved.json -o {output}")
    yield Row(
        f"audit, {half:,} pods",
        lambda: _write("audit.json", inputs.pod_list(half)),
        f"{OURS} audit audit.json {inputs.DEMO / 'configz.json'}",
    )
    tenth = f"oom-{kills // 10}"
    for command, options in (
        ("what-if", "--set imageGCHighThresholdPercent=95"),
        ("ticket", "--output-file t.zip"),
        ("export", "--output-dir e"),
    ):
        yield Row(
            f"{command}, {kills // 10:,} findings", storm(kills // 10), f"rm -rf e; {OURS} {command} {tenth} {options}"
        )
        yield Row(f"{command}, the demo", lambda: None, f"rm -rf e; {OURS} {command} {inputs.DEMO} {options}")


def _rows(size: int) -> Iterator[Row]:
    paste = inputs.ROOT / "tests" / "fixtures" / "pastes" / "describe-without-indentation.txt"
    yield Row("--help", lambda: None, f"{OURS} --help", IMPORT_POLARS)
    yield Row("explain", lambda: None, f"{OURS} explain qos", IMPORT_POLARS)
    yield Row("a pasted status", lambda: None, f"{OURS} analyze - < {paste}", IMPORT_POLARS)
    yield Row("demo", lambda: None, f"{OURS} demo", IMPORT_POLARS)
    yield from _log_rows(size)
    yield from _object_rows(size)


def _measure(command: str) -> tuple[float, float]:
    """Return wall seconds and the peak in MB. Output goes to a file: grep stops early on /dev/null."""
    with open("output", "wb") as output:
        started = time.perf_counter()
        subprocess.run(
            ["time", "-f", "%M", "-o", "peak", "sh", "-c", command],
            stdout=output,
            stderr=subprocess.DEVNULL,
            check=True,
        )
    return time.perf_counter() - started, int(Path("peak").read_text()) * 1024 / 1e6


@click.command()
@click.argument("pattern", default="")
@click.option("--size", default=256, show_default=True, help="MiB of the largest log. The other inputs scale with it.")
@click.option("--runs", default=3, show_default=True, help="The best of this many counts.")
@click.option("--folder", type=click.Path(exists=True, file_okay=False), help="Keep the inputs here, and reuse them.")
def main(pattern: str, size: int, runs: int, folder: str | None) -> None:
    """Time the rows whose name matches PATTERN. It needs GNU time, grep, tar and jq."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    click.echo("| Work | Seconds | Peak MB | Peers (seconds; ours as a ratio) |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, chdir(folder or scratch):
        for row in (row for row in _rows(size * MIB) if re.search(pattern, row.name)):
            row.make()
            commands = {"": row.command, **row.peers}
            rounds = [{name: _measure(command) for name, command in commands.items()} for _ in range(runs)]
            best = {name: min(each[name] for each in rounds) for name in commands}
            seconds, peak = best.pop("")
            peers = ", ".join(f"{name} {theirs:.2f}; **{seconds / theirs:.2f}**" for name, (theirs, _) in best.items())
            click.echo(f"| {row.name} | {seconds:.2f} | {peak:.0f} | {peers} |")


main()
