"""A seeded fuzzer for the parsers and all that follows them: `python tests/fuzz.py --seconds 600 --seed 2`."""

import gzip
import random
import re
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).parent.parent))

from support import DEMO, FIXTURES, LAB, run
from support.quotations import QUOTED

HANG_S = 10
ODD = [
    b"",
    b"0",
    b"-1",
    b"9" * 30,
    b"1e999",
    b"null",
    b"[]",
    b"{}",
    b'"',
    b"...",
    b"\xff\x00",
    b"\x1b[31m",
    b"\n",
    b": ",
    b"true",
    "٣".encode(),
    b" " * 3000,
    b"a-" * 2000,
    b"1" * 5000,
]
COMMANDS = [
    ["analyze"],
    *(["analyze", "-o", name] for name in ("json", "html", "markdown", "csv")),
    ["audit"],
    ["what-if", "--set", "imageGCHighThresholdPercent=99", "--set", "evictionHard.memory.available=1%"],
]


def _samples():
    paths = [
        *DEMO.iterdir(),
        *(LAB / "demo" / "alt").iterdir(),
        *sorted(LAB.glob("o*/input/*")),
        *(FIXTURES / "pastes").glob("*.txt"),
    ]
    return [
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in sorted(paths)
        if "system." not in path.name
    ] + [text.encode() for text, _ in QUOTED.values()]


def _mutated(chance, samples):
    lines = chance.choice(samples).split(b"\n")
    if len(lines) > 300 and chance.random() < 0.7:
        start = chance.randrange(len(lines))
        lines = lines[start : start + chance.choice([10, 100, 300])]
    for _ in range(chance.choice([1, 3, 20])):
        at, other = chance.randrange(len(lines)), chance.choice(lines)
        words = list(re.finditer(rb"[\w.-]+" if chance.random() < 0.5 else rb'\d+|"[^"]*"', lines[at]))
        word = chance.choice(words) if words else re.match(b"", b"")
        lines[at] = chance.choice([
            lines[at][: word.start()] + chance.choice(ODD) + lines[at][word.end() :],
            lines[at][: word.start()] + chance.choice(ODD) + lines[at][word.end() :],
            lines[at][: word.start()] + b"\n" + lines[at][word.start() :],
            lines[at][: word.end()],
            lines[at].lstrip(),
            lines[at] + other,
            other,
            chance.choice(chance.choice(samples).split(b"\n")),
        ])  # fmt: skip
    data = b"\n".join(lines)
    return data[: chance.randrange(len(data) + 1)] if chance.random() < 0.15 else data


def _hang(*_):
    raise TimeoutError("no answer in time")


def fuzz(seed, rounds=10**9, seconds=600):
    """Return one report for each distinct crash or hang. Round N of a seed is always the same input."""
    samples, faults, until = _samples(), {}, time.monotonic() + seconds
    signal.signal(signal.SIGVTALRM, _hang)
    for number in range(rounds):
        chance = random.Random(f"{seed}/{number}")
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "in")).mkdir()
            for name in range(chance.choice([1, 1, 3])):
                (folder / str(name)).write_bytes(_mutated(chance, samples))
            command = chance.choice([*COMMANDS, ["ticket", "--output-file", f"{scratch}/t.zip"]])
            signal.setitimer(signal.ITIMER_VIRTUAL, HANG_S)
            try:
                assert run(*command, folder).exit_code in (0, 2)
            except Exception as error:  # noqa: BLE001
                place = traceback.extract_tb(error.__traceback__)[-1]
                faults.setdefault(
                    (place.filename, place.lineno), f"seed {seed}, round {number}:\n{traceback.format_exc(-3)}"
                )
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if time.monotonic() > until:
            print(f"{number + 1:,} rounds")
            break
    return list(faults.values())


@click.command()
@click.option("--seconds", default=600)
@click.option("--seed", default=2)
def main(seconds, seed):
    faults = fuzz(seed, seconds=seconds)
    click.echo("\n".join([*faults, f"{len(faults)} faults"]))
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
