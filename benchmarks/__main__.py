"""Generate inputs, run each row's command and its peers in turn, and print a Markdown table."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.rows import MIB, Row, rows

_ENOUGH_S = 8  # A row that has taken this long is not run again.


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def _measure(command: str) -> Cost | None:
    """Return None where the command fails. Output goes to a file: grep stops early on /dev/null."""
    with open("output", "wb") as output:
        started = time.perf_counter()
        timed = ["time", "-f", "%M %U %S", "-o", "used", "sh", "-c", command]
        if subprocess.run(timed, stdout=output, stderr=subprocess.DEVNULL, check=False).returncode:
            return None
        seconds = time.perf_counter() - started
    peak_kib, user, system = map(float, Path("used").read_text().split())
    return Cost(seconds, user + system, peak_kib * 1024 / 1e6)


def _best(commands: dict[str, str], runs: int) -> dict[str, Cost | None]:
    rounds: list[dict[str, Cost | None]] = []
    started = time.perf_counter()
    while len(rounds) < runs and time.perf_counter() - started < _ENOUGH_S:
        rounds.append({name: _measure(command) for name, command in commands.items()})
    return {name: min(filter(None, (costs[name] for costs in rounds)), default=None) for name in commands}


def _line(row: Row, best: dict[str, Cost | None]) -> str:
    if not (ours := best.pop("")):
        return f"| {row.name} | failed | | | |"
    peers = ", ".join(
        f"{name} {cost.seconds:.2f}; **{ours.seconds / cost.seconds:.2f}**" if cost else f"{name} failed"
        for name, cost in best.items()
    )
    return f"| {row.name} | {ours.seconds:.2f} | {ours.cpu_seconds:.2f} | {ours.peak_mb:.0f} | {peers} |"


@click.command()
@click.argument("pattern", default="")
@click.option("--size", default=256, show_default=True, help="MiB of the largest log. The other inputs scale with it.")
@click.option("--runs", default=3, show_default=True, help="The best of this many counts. Slow rows run fewer times.")
@click.option("--folder", type=click.Path(exists=True, file_okay=False), help="Keep the inputs here, and reuse them.")
@click.option("--against", metavar="PROGRAM", help="Another version of kube-inquest, as a further peer of each row.")
def main(pattern: str, size: int, runs: int, folder: str | None, against: str | None) -> None:
    """Time the rows whose name matches PATTERN, with $KUBE_INQUEST or else the installed command.

    It needs GNU time, grep, gzip, tar and jq.
    """
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    os.environ.setdefault("KUBE_INQUEST", str(Path(sys.executable).with_name("kube-inquest")))
    click.echo("| Work | Seconds | CPU seconds | Peak MB | Peers (seconds; ours as a ratio) |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, chdir(folder or scratch):
        for row in (row for row in rows(size * MIB) if re.search(pattern, row.name)):
            if row.make:
                row.make()
                os.sync()  # Or else writing the input competes with the run.
            other = {"other version": f"KUBE_INQUEST={against}; {row.command}"} if against else {}
            click.echo(_line(row, _best({"": row.command, **row.peers, **other}, runs)))


main()
