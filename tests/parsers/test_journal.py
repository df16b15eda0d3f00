"""Binary journals: the same entries as journalctl gives, without it, and whatever is whole in a damaged file."""

import gzip
import json
import random
import subprocess

import pytest
from support import LAB, analyze, program, run, verdicts
from support.journals import COMPRESSIONS, written

from parsers.files.journal import TIME, Journal
from parsers.files.limits import UnreadableError

REAL = gzip.decompress((LAB / "demo" / "alt" / "system.journal.gz").read_bytes())
LONG = [{TIME: str(1_773_478_800_000_000 + at), "MESSAGE": f"{at} " + "é long " * 200} for at in range(3)]


def read(data, folder, since_us=0):
    (path := folder / "system.journal").write_bytes(data)
    with path.open("rb") as file:
        journal = Journal(file)
        return list(journal.entries(since_us)), journal.failure


def by_journalctl(folder):
    command = [program("journalctl"), "--file", folder / "system.journal", "--all", "-o", "json"]
    return [json.loads(line) for line in subprocess.run(command, capture_output=True, check=True).stdout.splitlines()]


def test_a_real_journal_gives_journalctls_entries(tmp_path):
    entries, failure = read(REAL, tmp_path)
    assert failure is None
    for ours, theirs in zip(entries, by_journalctl(tmp_path), strict=True):
        assert {TIME, "MESSAGE", "_BOOT_ID"} <= ours.keys()
        assert ours == {key: bytes(value).decode() if isinstance(value := theirs[key], list) else value for key in ours}


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_every_layout_and_compression(compression, compact, tmp_path):
    entries, failure = read(written(LONG, compression, compact), tmp_path)
    assert failure is None
    assert [entry["MESSAGE"] for entry in entries] == [entry["MESSAGE"] for entry in LONG]
    assert [entry["MESSAGE"] for entry in by_journalctl(tmp_path)] == [entry["MESSAGE"] for entry in LONG]


def test_analyze_needs_no_journalctl(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    read(REAL, tmp_path)
    assert verdicts(analyze(tmp_path)) == verdicts(analyze(LAB / "demo" / "alt" / "journal-whole.json.gz")) != []


def test_earlier_entries_are_passed_over(tmp_path):
    assert [entry["MESSAGE"][0] for entry in read(written(LONG), tmp_path, int(LONG[1][TIME]))[0]] == ["1", "2"]


def test_a_cut_journal_gives_what_came_before(tmp_path):
    whole, _ = read(REAL, tmp_path)
    used = len(REAL.rstrip(b"\0"))
    for size in range(used - 400_000, used - 5000, 30_001):
        entries, failure = read(REAL[:size], tmp_path)
        assert failure == "is cut short"
        assert entries == whole[: len(entries)] != []
    assert any("is cut short; what came before was read" in note for note in analyze(tmp_path)["notes"])


def test_entries_after_a_lost_block_are_read_and_the_log_is_not_called_whole(tmp_path):
    whole, _ = read(REAL, tmp_path)
    at = REAL.index(b"must evict") & ~4095
    entries, failure = read(REAL[:at] + bytes(4096) + REAL[at + 4096 :], tmp_path)
    kept = [entry for entry in entries if entry]
    assert failure == "is damaged in places"
    assert kept[-1] == whole[-1]
    assert len(whole) - 50 < len(kept) < len(whole)
    assert all(entry in whole for entry in kept)
    assert {row["completeness"] for row in analyze(tmp_path)["coverage"]} == {"filtered"}


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_random_damage_raises_nothing_but_a_refusal(compression, tmp_path):
    chance, whole = random.Random(1), written(LONG * 3, compression, compact=compression == "zstd")
    for _ in range(300):
        data = bytearray(whole)
        for _ in range(chance.choice((1, 5, 50))):
            data[chance.randrange(8, len(data))] = chance.choice((0, 1, 3, 255, chance.randrange(256)))
        try:
            entries, failure = read(data, tmp_path)
        except UnreadableError as error:
            assert "newer format" in str(error)
        else:
            assert failure or all(entries)


@pytest.mark.parametrize(
    ("data", "said"),
    [(REAL[:100], "cut short"), (REAL[:12] + b"\x7c" + REAL[13:300], "newer format")],
    ids=["cut", "newer"],
)
def test_a_header_that_cannot_be_used_is_named(data, said):
    result = run("analyze", "-", stdin=data)
    assert result.exit_code == 2
    assert said in result.stderr
