"""No shortcut for long logs may change a report: each is compared with a run that reads every line."""

import gzip
import json
import pickle
import random
import shutil
import tarfile
import textwrap
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

import pytest
from support import CAPTURES, DEMO, analyze, run

from benchmarks import logs
from forensics import dask_reader
from forensics.analysis import analyse
from forensics.evidence.clocks import Hints
from parsers.files import limits, streams
from parsers.files.listing import inputs
from parsers.logs import deferring, repeats, scan, scheduling
from parsers.logs.blocks import InFile, Packed
from parsers.logs.lookup import looked_up
from parsers.logs.reader import LogReader
from parsers.read import read_source
from parsers.records.deferred import JOINS

START = datetime(2027, 1, 2, tzinfo=UTC)


@pytest.fixture(autouse=True)
def short_logs_count_as_long(monkeypatch):
    monkeypatch.setattr(streams, "PIECE_BYTES", 8192)
    monkeypatch.setattr(deferring, "_MANY_LINES", 0)
    monkeypatch.setattr(deferring, "_BLOCK_LINES", 10)


@contextmanager
def shortcuts_off():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LogReader, "_deferrer_if_any", lambda _: None)
        patch.setattr(repeats.Familiar, "others", lambda _self, _data, hits: hits)
        patch.setattr(scan, "TIMELESS", ())
        yield


def same_report(*arguments, stdin=None):
    report = analyze(*arguments, stdin=stdin)
    with shortcuts_off():
        whole = analyze(*arguments, stdin=stdin)
    assert report["findings"] == whole["findings"]
    assert report == whole
    return report


def causes(report):
    return [finding["cause"] for finding in report["findings"]]


def records_of(path):
    return read_source(inputs([str(path)])[0])


class Node:
    """Writes the kubelet's and the runtime's lines about pods, most of which come and go unremarkably."""

    def __init__(self, seed):
        self.chance, self.kubelet, self.runtime = random.Random(seed), [], []

    def say(self, at_s, message, **pairs):
        self.kubelet.append((at_s, message, pairs))

    def pod(self, name, at_s):
        pod = {"pod": f"shop/{name}", "podUID": str(uuid.UUID(int=self.chance.getrandbits(128)))}
        sandbox = self.chance.randbytes(32).hex()
        self.say(at_s, "Topology Admit Handler", podUID=pod["podUID"], podNamespace="shop", podName=name)
        named = f"&PodSandboxMetadata{{Name:{name},Uid:{pod['podUID']},Namespace:shop,Attempt:0,}}"
        self.runtime.append((at_s + 1, f'RunPodSandbox for {named} returns sandbox id "{sandbox}"'))
        self.seen(at_s + 2, pod, "ContainerStarted", sandbox)
        return pod, sandbox

    def seen(self, at_s, pod, what, container_id):
        event = {"ID": pod["podUID"], "Type": what, "Data": container_id}
        self.say(at_s, "SyncLoop (PLEG): event for pod", pod=pod["pod"], event=event)

    def exited(self, at_s, container_id, code):
        task = f'container_id:"{container_id}" id:"{container_id}" pid:{self.chance.randrange(9, 10**6)}'
        self.runtime.append((at_s, f"received exit event {task} exit_status:{code} exited_at:{{seconds:1}}"))

    def container(self, pod, sandbox, at_s, ending):
        """Run for 300 s, and end by a `probe`, past the `grace` period, `killed` or `well`."""
        own, end_s = self.chance.randbytes(32).hex(), at_s + 300
        self.runtime.append(
            (at_s, f'CreateContainer within sandbox "{sandbox}" for name:"app" returns container id "{own}"')
        )
        self.seen(at_s + 1, pod, "ContainerStarted", own)
        for before_s in (51, 41, 31) if ending == "probe" else ():
            self.say(end_s - before_s, "Probe failed", probeType="Liveness", **pod, containerName="app", output="x")
        if ending in ("grace", "well"):
            self.say(end_s - 31, "SyncLoop DELETE", source="api", pods=[pod["pod"]])
        if ending != "killed":
            stopped = {"containerName": "app", "containerID": f"containerd://{own}", "gracePeriod": 30}
            self.say(end_s - 30, "Killing container with a grace period", **pod, **stopped)
        code = 0 if ending == "well" else 137
        self.exited(end_s, own, code)
        self.say(end_s + 1, "Generic (PLEG): container finished", podID=pod["podUID"], containerID=own, exitCode=code)
        self.seen(end_s + 1, pod, "ContainerDied", own)
        for retry_s in range(5, 65, 12) if ending == "probe" else ():
            self.say(end_s + retry_s, "Error syncing pod, skipping", err="back-off reason: x", **pod)
        return own

    def life(self, name, at_s, *endings):
        pod, sandbox = self.pod(name, at_s)
        ids = [self.container(pod, sandbox, at_s + 5 + 400 * n, ending) for n, ending in enumerate(endings)]
        self.exited(at_s + 400 * len(endings), sandbox, 137)
        return pod, ids

    def bystanders(self, count=60):
        for number in range(count):
            self.life(f"job-{number}", number * 100, "well")
        return self

    def kubelet_log(self, envelope="short-iso", hours=0):
        text = "@timestamp,hostname,@message\r\n" if envelope == "csv" else ""
        for at_s, message, pairs in sorted(self.kubelet, key=lambda line: line[0]):
            at = START + timedelta(seconds=at_s, hours=hours)
            if envelope == "klog JSON":
                record = {"ts": at.timestamp() * 1000, "caller": "kubelet/kubelet.go:1", "msg": message} | pairs
                text += json.dumps(record, separators=(",", ":")) + "\n"
                continue
            said = "".join(f" {key}={json.dumps(value, separators=(',', ':'))}" for key, value in pairs.items())
            text += logs.ENVELOPES[envelope](at, f'I{at:%m%d %T}.000000     214 kubelet.go:1] "{message}"{said}')
        return text

    def runtime_log(self):
        times = ((START + timedelta(seconds=at_s), text) for at_s, text in sorted(self.runtime))
        return "".join(
            f'{at:%FT%T}+0000 worker-1 containerd[9]: time="{at:%FT%T}.000000000Z" level=info msg={json.dumps(text)}\n'
            for at, text in times
        )


def troubled(seed):
    node = Node(seed).bystanders()
    node.life("api", node.chance.randrange(3000), *["probe"] * 6)
    for number, ending in enumerate(("well", "grace", "grace", "well", "grace", "killed")):
        node.life("db-0", number * 900, ending)
    return node


TROUBLES = ["grace_period"] * 3 + ["probe_failure"] * 6 + ["undetermined"]


@pytest.mark.parametrize("capture", CAPTURES)
def test_captures(capture):
    same_report(CAPTURES[capture])
    for log in CAPTURES[capture].glob("*.log"):
        same_report(log)


@pytest.mark.parametrize("envelope", [*logs.ENVELOPES, "klog JSON"])
def test_every_kill_of_a_pod_keeps_its_cause(envelope, tmp_path):
    (tmp_path / "log").write_text(troubled(1).kubelet_log(envelope))
    report = same_report(tmp_path / "log")
    assert sorted(causes(report)) == TROUBLES
    assert {finding["pod"] for finding in report["findings"]} == {"api", "db-0"}


@pytest.mark.parametrize("seed", range(2))
def test_both_logs_of_a_node_in_any_container(seed, tmp_path):
    node = troubled(seed)
    (folder := tmp_path / "node").mkdir()
    (folder / "kubelet.log").write_text(node.kubelet_log())
    (folder / "containerd.log.gz").write_bytes(gzip.compress(node.runtime_log().encode()))
    with tarfile.open(tmp_path / "node.tar", "w") as archive:
        archive.add(folder, "node")
    for report in (
        same_report(folder),
        same_report(tmp_path / "node.tar"),
        same_report("-", folder / "containerd.log.gz", stdin=node.kubelet_log()),
    ):
        assert sorted(causes(report)) == TROUBLES
    assert len(same_report(folder / "containerd.log.gz")["findings"]) == len(TROUBLES)


def test_only_the_runtime_logs_the_exits(tmp_path):
    node = troubled(13)
    node.kubelet = [line for line in node.kubelet if "container finished" not in line[1]]
    (tmp_path / "log").write_text("".join(sorted((node.kubelet_log() + node.runtime_log()).splitlines(keepends=True))))
    assert sorted(causes(same_report(tmp_path / "log"))) == TROUBLES


def test_a_hole_in_the_file_moves_no_line(tmp_path):
    lines = troubled(14).kubelet_log().splitlines(keepends=True)
    (tmp_path / "log").write_text("".join([*lines[:200], "\0" * 5000, *lines[200:]]))
    assert sorted(causes(same_report(tmp_path / "log"))) == TROUBLES


def test_no_line_that_may_be_shelved_states_an_incident():
    wordings = [wording for needle in scan.NEEDLES if needle.joins for wording in needle.wordings]
    assert {wording.read(wording.sample)[0]["kind"] for wording in wordings} == JOINS


@pytest.mark.parametrize("name", ["a", "\0", "é" * 20_000], ids=["short", "NUL", "long"])
def test_any_name_may_be_looked_up(name, tmp_path):
    pod = {"kind": "Pod", "metadata": {"name": name}, "status": {"phase": "Failed", "reason": "Evicted"}}
    (tmp_path / "pod.json").write_text(json.dumps(pod))
    (tmp_path / "log").write_text(Node(15).bystanders(20).kubelet_log())
    assert [finding["kind"] for finding in same_report(tmp_path)["findings"]] == ["eviction"]


def test_newest_line_first(tmp_path):
    (tmp_path / "log").write_text("".join(troubled(2).kubelet_log().splitlines(keepends=True)[::-1]))
    assert sorted(causes(same_report(tmp_path / "log"))) == TROUBLES


def test_wrapped_and_coloured_lines(tmp_path):
    lines = troubled(3).kubelet_log().splitlines()
    (tmp_path / "wrapped").write_text("".join(f"{part}\n" for line in lines for part in textwrap.wrap(line, 160)))
    (tmp_path / "coloured").write_text("".join(f"{line}\n".replace("PLEG", "\x1b[1mPLEG\x1b[0m") for line in lines))
    assert same_report(tmp_path / "wrapped")["findings"]
    assert sorted(causes(same_report(tmp_path / "coloured"))) == TROUBLES


def killed_in_dmesg(node):
    pod, (container_id,) = node.life("cart", 2500, "well")
    path = f"/kubepods/burstable/pod{pod['podUID']}/{container_id}"
    return (
        f"[ 900.000000] oom-kill:constraint=CONSTRAINT_MEMCG,oom_memcg={path},task_memcg={path},task=a,pid=7,uid=0\n"
        "[ 900.000100] Memory cgroup out of memory: Killed process 7 (a) total-vm:9kB, anon-rss:8kB\n"
    )


def test_the_incident_is_in_another_file_and_only_its_pod_is_read(tmp_path):
    node = Node(5).bystanders()
    (tmp_path / "dmesg").write_text(killed_in_dmesg(node))
    (tmp_path / "log").write_text(node.kubelet_log())
    (finding,) = same_report(tmp_path)["findings"]
    assert (finding["pod"], finding["container"], finding["node"]) == ("cart", "app", "worker-1")
    records = records_of(tmp_path / "log")
    assert {type(block) for block in records.deferred_logs[0].blocks} == {InFile, Packed}
    records.extend(records_of(tmp_path / "dmesg"))
    assert {message.pod for message in looked_up(records).messages} == {None, "cart"}


def test_an_export_keeps_the_pods_that_later_evidence_names(tmp_path):
    node = Node(6).bystanders()
    (tmp_path / "dmesg").write_text(killed_in_dmesg(node))
    (tmp_path / "log").write_text(node.kubelet_log())
    assert run("export", tmp_path / "log", "--output-dir", tmp_path / "frames").exit_code == 0
    assert [finding["pod"] for finding in analyze(tmp_path / "frames", tmp_path / "dmesg")["findings"]] == ["cart"]


def test_a_workers_shelves_give_the_same_report(tmp_path):
    node = troubled(7)
    (tmp_path / "dmesg").write_text(killed_in_dmesg(node))
    (tmp_path / "log").write_text(node.kubelet_log())
    source = inputs([str(tmp_path / "log")])[0]._replace(folder=str(tmp_path))
    sent = pickle.dumps(dask_reader.read_as_arrow(source, dask_reader._fingerprint(source), version("kube-inquest")))
    remote, local = dask_reader._records(pickle.loads(sent)), records_of(tmp_path / "log")  # noqa: S301
    assert {type(block) for block in remote.deferred_logs[0].blocks} == {Packed}
    for records in (remote, local):
        records.extend(records_of(tmp_path / "dmesg"))
    assert analyse(remote, Hints()).report == analyse(local, Hints()).report


def test_bystanders_still_tie_a_logs_zone_and_node(tmp_path):
    node = Node(8).bystanders()
    node.say(3000, "Removing image to free bytes", imageID="sha256:9f2c", size=4096)
    (tmp_path / "kubelet.log").write_text(node.kubelet_log("klog", hours=9))
    (other := tmp_path / "other").mkdir()
    (other / "containerd.log").write_text(node.runtime_log())
    (finding,) = same_report(tmp_path)["findings"]
    assert (finding["time"][:19], finding["node"]) == ("2027-01-02T00:50:00", "worker-1")


def test_each_recovery_from_pressure_is_seen(tmp_path):
    node = Node(9).bystanders()
    for at_s in (1000, 3000, 5000):
        node.say(at_s, "Eviction manager: attempting to reclaim", resourceName="memory")
        node.say(at_s + 400, "Recording event message for node", node="worker-1", event="NodeHasSufficientMemory")
    (tmp_path / "log").write_text(node.kubelet_log())
    assert causes(same_report(tmp_path / "log")) == ["memory_pressure"] * 3
    assert sum(message.kind == "pressure_off" for message in records_of(tmp_path / "log").messages) == 3


def test_a_status_pasted_after_log_lines_that_end_like_it(tmp_path):
    node = Node(10).bystanders()
    line = "2027-01-02T00:00:00+0000 worker-1 kubelet[214]: I0102 00:00:00.000000 214 x.go:1] Reason:       OOMKilled\n"
    (tmp_path / "log").write_text(line + node.kubelet_log() + "    State:  Terminated\n      Reason:       OOMKilled\n")
    assert "oom_kill" in [finding["kind"] for finding in same_report(tmp_path / "log")["findings"]]


def test_the_benchmarks_log_with_the_demos_other_files(tmp_path):
    shutil.copytree(DEMO, folder := tmp_path / "node")
    (folder / "kubelet.log").write_bytes(b"".join(logs.log_blocks(700_000)))
    assert causes(same_report(folder)) == causes(analyze(DEMO))


def test_a_log_that_is_rotated_meanwhile_is_named(tmp_path):
    (tmp_path / "log").write_text(troubled(11).kubelet_log())
    records = records_of(tmp_path / "log")
    (tmp_path / "log").write_text(troubled(12).kubelet_log())
    assert any("was rotated or rewritten" in note for note in analyse(records, Hints()).report.notes)


def test_a_quiet_log_is_not_read_twice_for_the_burst_at_its_start(tmp_path):
    burst = b"".join(logs.log_blocks(300_000))
    quiet = b"Jan 02 04:50:00 worker-1 kubelet[214]: I0102 04:50:00.000000 214 dns.go:1] nothing\n" * 1000
    left = []
    for name, text in (("short", burst + quiet * 20), ("long", burst + quiet * 40)):
        (tmp_path / name).write_bytes(text)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(deferring, "_MANY_LINES", 1)
            left.append(sum(isinstance(block, InFile) for block in records_of(tmp_path / name).deferred_logs[0].blocks))
    assert left[0] == left[1] > 0


@pytest.mark.parametrize("before", range(2, 12))
def test_pieces_before_a_refusal_are_all_scanned(before):
    def pieces():
        yield from (b"\n%d\n" % number for number in range(before))
        raise limits.past("one line")

    seen, chunks = [], map(scan.scanned, scheduling.read_ahead(pieces()))
    with pytest.raises(limits.UnreadableError):
        seen.extend(int(chunk.data) for chunk in chunks)
    assert seen == list(range(before))


def test_a_member_that_is_refused_midway_leaves_the_next_one_whole(tmp_path):
    deep = b"apiVersion: v1\nkind: Pod\nspec: " + b"[" * 300 + b"\n"
    (tmp_path / "deep.txt").write_bytes(b"$ kubectl get pod\n" + deep + b"Name: filler\n" * 30_000)
    with tarfile.open(tmp_path / "both.tar", "w:gz") as archive:
        archive.add(tmp_path / "deep.txt", "deep.txt")
        archive.add(DEMO / "kubelet.log", "kubelet.log")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("parsers.lines._PASTE_BYTES", 20_000)
        report = analyze(tmp_path / "both.tar")
    assert any("levels of nesting" in note for note in report["notes"])
    assert causes(report) == causes(analyze(DEMO / "kubelet.log"))
