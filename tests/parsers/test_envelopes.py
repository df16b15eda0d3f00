"""One kill and one eviction, in every wrapping."""

import bz2
import gzip
import json
import lzma
import subprocess
from compression import zstd

import pytest
from support import DEMO, LAB, analyze, findings_in, program, verdicts

from parsers.files.listing import inputs
from parsers.read import read_source

KILL = "Out of memory: Killed process 31 (java) total-vm:400000kB, anon-rss:100000kB, file-rss:4kB, shmem-rss:0kB"
KLOG = (
    'I0107 20:46:13.878063    9 eviction_manager.go:376] "Eviction manager: attempting to reclaim" resourceName="pids"'
)
UTC = "2026-01-07T11:46:13"
KERNEL_PREFIXES = {
    "Jan 07 20:46:13 n1 kernel: ": ("n1", None),
    "mai 07 20:46:13.878063 n1 kernel: ": ("n1", None),
    "1월 07 20:46:13 n1 kernel: [  123.456789] ": ("n1", None),
    "Jan 07 20:46:13 kernel: ": (None, None),
    "2026-01-07T20:46:13+0900 n1 kernel: ": ("n1", UTC),
    "2026-01-07T20:46:13.878063+09:00 n1 kernel: ": ("n1", UTC),
    "Wed 2026-01-07 20:46:13 KST n1 kernel: ": ("n1", UTC),
    "Wed 2026-01-07 20:46:13 CST n1 kernel: ": ("n1", None),
    "1767786373.878063 n1 kernel: ": ("n1", UTC),
    "[  123.456789] n1 kernel: ": ("n1", None),
    "[  123.456789 <    0.000011 >] n1 kernel: ": ("n1", None),
    "<3>Jan  7 20:46:13 n1 kernel: ": ("n1", None),
    "Jan  7 20:46:13 n1 kern.err kernel: ": ("n1", None),
    "<3>1 2026-01-07T20:46:13+09:00 n1 kernel - - - ": ("n1", UTC),
    "[  123.456789] ": (None, None),
    "[  123.456789][ T1234] ": (None, None),
    "[Wed Jan  7 20:46:13 2026] ": (None, None),
    "[Jan 7 20:46] ": (None, None),
    "2026-01-07T20:46:13,878063+09:00 ": (None, UTC),
    "kern  :err   : [  123.456789] ": (None, None),
    "<3>[  123.456789] ": (None, None),
    "3,1502,123456789,-,caller=T31;": (None, None),
    "n1: kern:     err: [2026-01-07T11:46:13.878063Z]: ": ("n1", UTC),
    "kern.log.1:812:Jan  7 20:46:13 n1 kernel: ": ("n1", None),
    "812-[  123.456789] ": (None, None),
    "": (None, None),
}


@pytest.mark.parametrize("prefix", KERNEL_PREFIXES)
def test_kernel_envelope(prefix):
    (finding,) = findings_in(f"{prefix}{KILL}\n")
    assert (finding["cause"], finding["victim_pid"], finding["victim_anon_rss_bytes"]) == ("node_memory", 31, 102400000)
    assert (finding["node"], finding["time"] and finding["time"][:19]) == KERNEL_PREFIXES[prefix]


def test_dmesg_as_json():
    (finding,) = findings_in(json.dumps({"dmesg": [{"pri": 3, "time": 123.456789, "msg": KILL}]}, indent=3))
    assert (finding["victim_pid"], finding["time_as_written"]) == (31, "123.5 s after boot")


@pytest.mark.parametrize(
    "program",
    ["kubelet", "k3s", "rke2", "hyperkube", "kubenswrapper", "microk8s.daemon-kubelite", "kubelet.service", "start.sh"],
)
def test_kubelet_under_another_name(program):
    (finding,) = findings_in(f"2026-01-07T11:46:13+0000 n1 {program}[9]: {KLOG}\n")
    assert (finding["cause"], finding["node"], finding["time"]) == ("pid_pressure", "n1", f"{UTC}.878063Z")


def test_colour_inside_a_keyword():
    line = "[  123.456789] " + KILL.replace("Killed", "\x1b[01;31m\x1b[KKill\x1b[m\x1b[Ked")
    (finding,) = findings_in(line + "\n")
    assert finding["victim_pid"] == 31
    assert finding["evidence"][0]["text"] in line


@pytest.mark.parametrize(
    "mode",
    "short short-iso short-iso-precise short-precise short-full short-monotonic short-unix with-unit cat verbose json json-pretty json-seq json-sse export".split(),
)
def test_every_journalctl_output(mode, tmp_path):
    journal = tmp_path / "system.journal"
    journal.write_bytes(gzip.decompress((LAB / "demo" / "alt" / "system.journal.gz").read_bytes()))
    command = [program("journalctl"), "--file", journal, "--all", "-o", mode]
    (tmp_path / "log").write_bytes(
        subprocess.run(command, capture_output=True, check=True, env={"TZ": "Asia/Seoul"}).stdout
    )
    report = analyze(tmp_path / "log", *DEMO.glob("*.json"))
    assert verdicts(report, "pod", "node") == verdicts(analyze(DEMO), "pod", "node")
    lines = (tmp_path / "log").read_bytes().decode(errors="replace").split("\n")
    cited = [
        citation
        for finding in report["findings"]
        for citation in finding["evidence"]
        if citation["source"].endswith("log")
    ]
    assert all(citation["text"] in lines[citation["line"] - 1] for citation in cited)


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, bz2.compress, zstd.compress])
def test_compression_is_known_by_content(compress, tmp_path):
    (tmp_path / "notes.doc").write_bytes(compress((DEMO / "kubelet.log").read_bytes()))
    assert verdicts(analyze(tmp_path / "notes.doc")) == verdicts(analyze(DEMO / "kubelet.log"))


def test_newest_first(tmp_path):
    for name in ("kubelet.log", "containerd.log"):
        (tmp_path / name).write_text("".join(reversed((DEMO / name).read_text().splitlines(keepends=True))))
    assert verdicts(analyze(tmp_path), "time") == verdicts(
        analyze(DEMO / "kubelet.log", DEMO / "containerd.log"), "time"
    )


def test_a_report_across_the_edge_of_a_chunk(tmp_path, monkeypatch):
    whole = verdicts(analyze(DEMO), "id", "time")
    monkeypatch.setattr("parsers.files.streams.PIECE_BYTES", 3000)
    assert verdicts(analyze(DEMO), "id", "time") == whole


def test_watch_stream_and_cluster_info_dump():
    pods = json.loads((DEMO / "pods.json").read_text())
    watched = "".join(json.dumps({"type": "MODIFIED", "object": pod}, indent=2) + "\n" for pod in pods["items"] * 2)
    quoting = f"==== START logs for container a of pod b/c ====\n[  1.000000] {KILL}\n==== END logs for container a of pod b/c ====\n"
    dump = (DEMO / "nodes.json").read_text() + quoting + json.dumps(pods, indent=4) + "\n" + quoting
    for text in (watched, dump, json.dumps(pods)):
        assert verdicts(analyze("-", stdin=text), "pod") == verdicts(
            analyze(DEMO / "pods.json", *[DEMO / "nodes.json"] * (text is dump)), "pod"
        )


def test_every_failure_of_a_probe_is_kept_with_its_own_time(tmp_path):
    line = (
        'I0102 04:{:02}:00.000000 1 prober.go:107] "Probe failed" probeType="Liveness" pod="a/{}" containerName="c"\n'
    )
    (tmp_path / "log").write_text("".join(line.format(at, "xy"[at % 2]) for at in range(10)))
    messages = read_source(inputs([str(tmp_path / "log")])[0]).messages
    probes = {message.origin.line: message.inner.text[8:10] for message in messages if message.kind == "probe_failed"}
    assert probes == {at + 1: f"{at:02}" for at in range(10)}
