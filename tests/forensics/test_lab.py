"""Real captures against what their scenarios did."""

import json
from collections import Counter

import pytest
from support import CAPTURES, DEMO, LAB, ROOT, agrees, analyze, assert_each_is_found, document, flat, verdicts

ALT = LAB / "demo" / "alt"
API = [DEMO / name for name in ("pods.json", "events.json", "nodes.json", "configz.json", "stats-summary.json")]
LOGS = [DEMO / name for name in ("kubelet.log", "containerd.log", "dmesg.txt")]
RENDERINGS = {
    "yaml": [*LOGS, ALT / "pods.yaml", ALT / "events.yaml", ALT / "nodes.yaml", *API[3:]],
    "events.k8s.io": [*LOGS, API[0], ALT / "events-v1.json", *API[2:]],
    "journal text": [ALT / "journal-whole.log.gz", *API],
    "journal json": [ALT / "journal-whole.json.gz", *API],
    "journal export": [ALT / "journal-whole.export.gz", *API],
    "binary journal": [ALT / "system.journal.gz", *API],
    "utc journal and dmesg -T": [ALT / "units-short-iso-utc.log.gz", ALT / "dmesg-T.txt", *API],
    "cat and journal -k": [ALT / "kubelet-cat.log", LOGS[1], ALT / "journal-k.log", *API],
    "all at once": [DEMO, ALT],
}


@pytest.mark.parametrize("name", CAPTURES)
def test_capture_gives_what_happened(name):
    expected = json.loads((LAB / name / "expected.json").read_text())
    report = analyze(CAPTURES[name])
    assert_each_is_found(map(flat, expected.get("findings", [])), map(flat, report["findings"]))
    counted = Counter(finding["kind"] for finding in report["findings"])
    assert all(agrees(count, counted[kind]) for kind, count in expected["counts"].items()), counted
    assert not [note for note in report["notes"] if "known wording" in note]


@pytest.mark.parametrize("name", RENDERINGS)
def test_every_rendering_gives_the_same_findings(name):
    assert verdicts(analyze(*RENDERINGS[name]), "id", "pod", "node") == verdicts(analyze(DEMO), "id", "pod", "node")


def test_demo_is_the_capture_analysed():
    assert verdicts(document("demo"), "id", "summary") == verdicts(
        analyze(ROOT / "forensics" / "demo"), "id", "summary"
    )


def test_culprit_is_named_apart_from_the_first_victim():
    incident = analyze(DEMO)["incidents"][0]
    assert incident["culprit"].startswith("shop/cart took the memory of worker-1")
    assert "shop/thumbnailer went first" in incident["culprit"]
    assert [link["relation"] for link in incident["links"]] == ["caused", "caused"]


def test_v1_bystander_is_named_and_is_no_finding():
    findings = [flat(finding) for finding in analyze(CAPTURES["oom-cgroup-v1"])["findings"]]
    assert not [finding for finding in findings if finding["pod"] == "bystander"]
    assert (
        "etl/bystander/wait"
        in next(finding for finding in findings if finding["cause"] == "allocatable_limit")["also_flagged"]
    )


def test_a_table_of_ended_pods_is_never_called_healthy():
    report = analyze("-", stdin="web-0   0/1   ContainerStatusUnknown   1   5m\n")
    assert not report["findings"]
    assert "kubectl get pods -A -o json" in report["headline"]


def test_a_grep_of_the_kubelet_log_proves_no_absence():
    lines = (CAPTURES["evictions"] / "kubelet.log").read_text().splitlines(keepends=True)
    grepped = "".join(line for line in lines if "image" in line.lower())
    assert {finding["cause"] for finding in analyze("-", stdin=grepped)["findings"]} == {"undetermined"}


def test_a_rate_limited_kill_does_not_send_the_user_for_a_report_that_was_never_printed():
    unknown = [
        finding for finding in analyze(CAPTURES["oom-cgroup-v1"])["findings"] if finding["cause"] == "undetermined"
    ]
    assert len(unknown) == 4
    assert all("memory.failcnt" in finding["missing"][0]["command"] for finding in unknown)
    alone = "[9.1] Memory cgroup out of memory: Killed process 7 (a) total-vm:9kB, anon-rss:8kB, file-rss:0kB\n"
    assert "journalctl" in analyze("-", stdin=alone)["findings"][0]["missing"][0]["command"]
