"""What must hold however the evidence is ordered, repeated, cut up or thinned."""

import re
import shutil
import tempfile
from pathlib import Path
from string import ascii_lowercase

from hypothesis import given
from hypothesis import strategies as st
from support import CAPTURES, DEMO, analyze, flat, run_process, verdicts
from support.objects import container, listing, pod

captures = st.sampled_from([path for name, path in CAPTURES.items() if name != "healthy"])
SAME = ("id", "pod", "pod_uid", "node", "container_id")


def files(capture):
    return sorted(capture.iterdir())


def disagreeing(capture):
    """Return a capture's files by name, with second copies of its pods and settings that give other figures."""
    contents = {path.name: path.read_text() for path in files(capture)}
    others = {
        "pods.json": re.sub(
            r'("(?:memory|ephemeral-storage)": ")(\d+)Mi',
            lambda found: f"{found[1]}{int(found[2]) * 4}Mi",
            contents["pods.json"],
        ),
        "configz.json": re.sub(r'(HighThresholdPercent": ?)\d+', r"\g<1>91", contents["configz.json"]),
    }
    assert all(text != contents[name] for name, text in others.items())
    return [*contents.values(), *others.values()]


def meaning(report):
    """Return all that a report concludes, less the citations, which name files."""
    return [
        [{key: value for key, value in item.items() if key != "evidence"} for item in report[part]]
        for part in ("findings", "problems")
    ]


def analysed_as(contents, names):
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in zip(names, contents, strict=True):
            Path(scratch, name).write_text(text)
        return analyze(*(Path(scratch, name) for name in names))


@given(captures, st.data())
def test_the_names_and_order_of_files_change_no_finding(capture, data):
    contents = disagreeing(capture)
    names = [f"{letter}.txt" for letter in ascii_lowercase[: len(contents)]]
    shuffled = analysed_as(data.draw(st.permutations(contents)), data.draw(st.permutations(names)))
    assert meaning(shuffled) == meaning(analysed_as(contents, names))


def test_snapshots_that_nothing_orders_leave_the_figure_unknown():
    small, large = (listing(pod(containers=[container(limit=limit)])) for limit in ("128Mi", "512Mi"))
    assert analysed_as([small], ["a.json"])["findings"][0]["facts"]["container_limit_bytes"] == 128 << 20
    report = analysed_as([small, large], ["a.json", "b.json"])
    assert "container_limit_bytes" not in report["findings"][0]["facts"]
    assert "disagree on shop/api-0" in " ".join(report["notes"])


def test_zone_and_hash_seed_change_no_byte():
    environments = (
        {"TZ": zone, "PYTHONHASHSEED": seed}
        for zone, seed in (("UTC", "1"), ("Asia/Seoul", "2"), ("America/Anchorage", "3"))
    )
    outputs = {run_process("analyze", *CAPTURES.values(), "-o", "json", env=env).stdout for env in environments}
    assert len(outputs) == 1
    assert b"python3" in outputs.pop()


@given(captures, st.data())
def test_duplicates_change_no_finding(capture, data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(capture, f"{scratch}/in"))
        for path in data.draw(st.sets(st.sampled_from(files(folder)), min_size=1)):
            if path.suffix != ".json" and data.draw(st.booleans()):
                path.write_bytes(path.read_bytes() * 2)
            else:
                shutil.copy(path, folder / f"copy-of-{path.name}")
        assert verdicts(analyze(folder), *SAME) == verdicts(analyze(capture), *SAME)


@given(captures, st.data())
def test_rotation_changes_no_finding(capture, data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(capture, f"{scratch}/in"))
        for name in ("kubelet.log", "containerd.log", "dmesg.txt"):
            lines = (folder / name).read_text().splitlines(keepends=True)
            # The incidents are in the second half. A record's further lines stay with its first.
            starts = [at for at in range(len(lines) // 2, len(lines)) if not lines[at].startswith(" ")]
            cut = data.draw(st.sampled_from(starts))
            (folder / f"{name}.1").write_text("".join(lines[:cut]))
            (folder / name).write_text("".join(lines[cut:]))
        assert verdicts(analyze(folder), *SAME) == verdicts(analyze(capture), *SAME)


def _is_same_occurrence(part, whole):
    keys = [
        key for key in ("victim_pid", "container_id", "pod_uid", "image", "pod") if part.get(key) and whole.get(key)
    ]
    return part["kind"] == whole["kind"] and all(part[key] == whole[key] for key in keys)


@given(captures, st.data())
def test_less_evidence_never_gives_another_cause(capture, data):
    whole = [flat(finding) for finding in analyze(capture)["findings"]]
    with tempfile.TemporaryDirectory() as scratch:
        kept = data.draw(st.sets(st.sampled_from(files(capture)), min_size=1))
        # The kubelet's version is what shows that an old SystemOOM means nothing, so it stays.
        for path in {*kept, capture / "nodes.json"}:
            lines = path.read_text().splitlines(keepends=True)
            if path.suffix != ".json":
                start, end = sorted(data.draw(st.integers(0, len(lines))) for _ in range(2))
                lines = data.draw(
                    st.sampled_from([lines, lines[start:], lines[:end], [*lines[:start], "...\n", *lines[end:]]])
                )
            Path(scratch, path.name).write_text("".join(lines))
        for part in map(flat, analyze(scratch)["findings"]):
            causes = {finding["cause"] for finding in whole if _is_same_occurrence(part, finding)}
            if (part["kind"], part["cause"]) == ("node_pressure", "disk_pressure") and part["basis"] == "inferred":
                continue  # The condition alone, which its summary says may be inodes.
            assert part["cause"] in {*causes, "undetermined"}, part["summary"]


def test_filters_narrow_the_findings_but_not_the_evidence():
    whole = {finding["id"]: finding for finding in analyze(DEMO)["findings"]}
    assert all(finding == whole[finding["id"]] for finding in analyze(DEMO, "--pod", "cart")["findings"])
