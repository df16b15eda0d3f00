"""Input that is empty, broken, cut short or past a limit."""

import gzip
import io
import json
import re
import tarfile
import zipfile
import zlib

import pytest
from fuzz import fuzz
from support import DEMO, analyze, run, verdicts

from parsers.files import limits, streams

KUBELET = (DEMO / "kubelet.log").read_bytes()
UNRECOGNISED = {
    "is empty": b"",
    "is a binary file": bytes(range(256)) * 20,
    "is prose": b"Dear support,\nour pods were killed last night. Why?\n",
    "is a saved kubectl error": b'Error from server (Forbidden): pods is forbidden: User "x" cannot list\n',
    "is a saved API error": b'{\n "kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Forbidden"\n}\n',
    "lists nothing": b"No resources found in default namespace.\n",
    "holds credentials": b'{"apiVersion": "v1", "kind": "Secret", "data": {"OOMKilled": "eA=="}}',
    "holds no pods": b'{"apiVersion": "v1", "kind": "ConfigMap", "data": {"OOMKilled": "eA=="}}',
    "is encrypted": b"age-encryption.org/v1\n-> X25519 abc\n",
    "levels of nesting": b"[" * 100_000,
    "YAML aliases": b"kind: Pod\na0: &a0 [1,1,1,1,1,1,1,1,1]\n"
    + b"".join(b"a%d: &a%d [%s]\n" % (n + 1, n + 1, b",".join([b"*a%d" % n] * 9)) for n in range(12)),
    "in one line": b"x" * (limits.LINE_BYTES + (2 << 20)),
    "layers of compression": gzip.compress(
        gzip.compress(gzip.compress(gzip.compress(gzip.compress(gzip.compress(KUBELET)))))
    ),
}


def tar(members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.mark.parametrize("why", UNRECOGNISED)
def test_alone_it_is_refused_with_its_cause_and_beside_evidence_it_is_a_note(why, tmp_path):
    (path := tmp_path / "saved").write_bytes(UNRECOGNISED[why])
    result = run("analyze", path)
    assert (result.exit_code, result.stdout) == (2, "")
    assert why in result.stderr
    assert "kubectl get pods" in result.stderr
    report = analyze(path, DEMO / "kubelet.log")
    assert verdicts(report) == verdicts(analyze(DEMO / "kubelet.log"))
    assert any(str(path) in note and why in note for note in report["notes"])


@pytest.mark.parametrize("level", ["- ", "[", "{ "])
def test_deep_yaml_does_not_reach_the_parser(level):
    result = run("analyze", "-", stdin="kind: Pod\nspec:\n" + level * 50_000 + "a\n")
    assert (result.exit_code, "levels of nesting" in result.stderr) == (2, True)


def test_a_missing_file_is_named():
    assert any("nowhere.log cannot be read" in note for note in analyze("nowhere.log", DEMO / "pods.json")["notes"])


@pytest.mark.parametrize(
    "pack", [lambda data: gzip.compress(data["a"] + data["b"]), tar, lambda data: gzip.compress(tar(data)), zipped]
)
def test_a_cut_file_gives_what_it_held(pack, tmp_path):
    filler = b"".join(
        b"Jan 02 04:50:00 worker-1 kubelet[214]: I0102 04:50:00.%06d 214 dns.go:1] %d\n" % (n, n**5)
        for n in range(9000)
    )
    packed = pack({"a": KUBELET, "b": filler})
    (path := tmp_path / "cut").write_bytes(packed[: len(packed) * 2 // 3])
    report = analyze(path)
    assert verdicts(report) == verdicts(analyze(DEMO / "kubelet.log"))
    assert any("is cut short" in note for note in report["notes"])


@pytest.mark.parametrize("lost", [4, 9, 200, 1500])
def test_a_cut_gzip_gives_its_very_last_lines(lost):
    packed = gzip.compress(KUBELET * 9)[:-lost]
    stream = streams.decompressed(streams.Stream(io.BytesIO(packed).read))
    assert b"".join(stream.blocks()) == zlib.decompressobj(31).decompress(packed)
    assert stream.failure == "is cut short"


@pytest.mark.parametrize(("end", "failure"), [(b"", None), (b"\0" * 300_000, None), (b"not a member", "is damaged")])
def test_every_member_of_a_gzip_is_read(end, failure):
    lines = (KUBELET * 40).splitlines(keepends=True)
    packed = b"".join(gzip.compress(line) + b"\0" * (n % 3) for n, line in enumerate(lines)) + gzip.compress(b"") + end
    stream = streams.decompressed(streams.Stream(io.BytesIO(packed).read))
    assert b"".join(stream.blocks()) == KUBELET * 40
    assert (stream.failure and stream.failure[:10]) == failure


def test_cut_json_gives_its_whole_objects():
    text = (DEMO / "pods.json").read_text()
    report = analyze("-", stdin=text[: text.index('"name": "thumbnailer"')])
    assert {finding["pod"] for finding in report["findings"]} == {"nightly-report", "cart"}
    assert any("cut short" in note for note in report["notes"])


def test_an_odd_field_costs_no_other_pod():
    pods = json.loads((DEMO / "pods.json").read_text())
    pods["items"].insert(0, {"kind": "Pod", "metadata": [], "spec": {"containers": 5}, "status": "?"})
    assert verdicts(analyze("-", stdin=json.dumps(pods))) == verdicts(analyze(DEMO / "pods.json"))


def test_a_compression_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_EXEMPT_BYTES", 4 << 20)
    (path := tmp_path / "bomb").write_bytes(gzip.compress(gzip.compress(b"\n" * (64 << 20))))
    assert "fold expansion" in run("analyze", path).stderr


def test_nested_archives_are_read_up_to_the_limit(tmp_path):
    data = KUBELET
    for depth in range(limits.ARCHIVE_NESTING + 1):
        data = (zipped if depth % 2 else tar)({"inner": data})
        (path := tmp_path / f"{depth}").write_bytes(data)
        result = run("analyze", path)
        assert (
            ("archives inside one another" in result.stderr)
            == (depth == limits.ARCHIVE_NESTING)
            == bool(result.exit_code)
        )


def test_an_encrypted_zip_says_so(tmp_path):
    data = bytearray(zipped({"kubelet.log": KUBELET}))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    (path := tmp_path / "a.zip").write_bytes(data)
    assert "is encrypted" in run("analyze", path).stderr


def test_an_archives_links_and_odd_names_are_neither_followed_nor_written(tmp_path):
    (folder := tmp_path / "in").mkdir()
    with tarfile.open(folder / "a.tar", "w") as archive:
        link = tarfile.TarInfo("dmesg.txt")
        link.type, link.linkname = tarfile.SYMTYPE, str(DEMO / "dmesg.txt")
        archive.addfile(link)
        archive.add(DEMO / "kubelet.log", "../escaped.log")
    assert verdicts(analyze(folder)) == verdicts(analyze(DEMO / "kubelet.log"))
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_short_fuzz_finds_no_crash_or_hang():
    assert fuzz(seed=1, rounds=400) == []


@pytest.mark.parametrize(
    "text",
    [
        "kind: Pod\nmetadata: {name: a, uid: HUGE}\nstatus: {reason: Evicted}\n",
        "kind: KubeletConfiguration\nimageGCHighThresholdPercent: HUGE\n",
        '{"__REALTIME_TIMESTAMP": HUGE, "MESSAGE": "Out of memory: Killed process 7 (a)"}\n',
    ],
)
@pytest.mark.parametrize("digits", [400, 4000])
def test_a_number_too_large_for_any_field_is_unknown(text, digits):
    huge = "9" * digits if text.startswith("{") else "0x" + "f" * digits
    result = run("analyze", "-", "-o", "json", stdin=text.replace("HUGE", huge))
    assert result.exit_code == 0
    assert not re.search(r"\d{30}", result.stdout)


NODE_RAN_OUT = """\
[1.000] CPU: 0 PID: 7 Comm: java Not tainted 5.15.0-1 #1
[1.000] 1000000 pages RAM
[1.000] [  pid  ]   uid  tgid total_vm      rss pgtables_bytes swapents oom_score_adj name
[1.000] [    472]     0   472   900000   800000    28672        0             0 db
[1.000] [    500]     0   500    50000    25000   290816        0           900 java
[1.000] Out of memory: Killed process 500 (java) total-vm:200000kB, anon-rss:100000kB, file-rss:0kB
"""
PYTHONS_POD = "pod=web-0 {'reason': 'OOMKilled', 'exit_code': 137, 'finished_at': datetime.datetime(2025, 3, 4, 10, 0, tzinfo=tzutc())}\n"
IN_YAML = (
    "apiVersion: argoproj.io/v1\nkind: Workflow\nmetadata: {name: a}\nstatus: {message: OOMKilled, tries: 1}\n",
    "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{args: [0x1], env: [{name: A, value: 2}]}]}\n",
    "kind: EC2NodeClass\nspec:\n  kubelet:\n    imageGCHighThresholdPercent: 80\n",
)
GRAFANA = '"Time","web-0"\n1773478800000,100\n1773478860000,200\n'


@pytest.mark.parametrize("text", [NODE_RAN_OUT, PYTHONS_POD, GRAFANA, *IN_YAML])
def test_no_number_is_too_long(text):
    for number in re.finditer(r"\d+", text):
        result = run("analyze", "-", stdin=f"{text[: number.start()]}{'7' * 5000}{text[number.end() :]}")
        assert result.exit_code in (0, 2), number


def test_a_victim_whose_pid_is_no_number_keeps_its_name():
    line = f"[1.000] Out of memory: Killed process {'7' * 23} (java) total-vm:9kB, anon-rss:4kB\n"
    (kill,) = analyze("-", stdin=line)["findings"]
    assert (kill["facts"].get("victim_pid"), kill["facts"]["victim_name"]) == (None, "java")
