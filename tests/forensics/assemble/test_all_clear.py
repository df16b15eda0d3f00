"""No all-clear is given while some line speaks of an incident that nothing accounts for."""

import json

import pytest
from support import DEMO, analyze, run

from parsers.values import mentions

QUIET = 'Mar 14 09:00:01 n1 kubelet[9]: I0314 09:00:01.000000       9 reconciler.go:1] "Volume detached"\n'
SAID = "the worker got OOM killed again"
ALL_CLEAR = "No eviction, image deletion or OOM kill"


def event(reason, message):
    about = {"kind": "Pod", "name": "web-0"}
    return {"apiVersion": "v1", "kind": "Event", "involvedObject": about, "reason": reason, "message": message}


def ended(**terminated):
    status = {"containerStatuses": [{"name": "app", "lastState": {"terminated": terminated}}]}
    return json.dumps({"kind": "Pod", "metadata": {"name": "web-0"}, "status": status})


def audited(code, time):
    refusal = "Cannot evict pod as it would violate the pod's disruption budget."
    record = {
        "apiVersion": "audit.k8s.io/v1",
        "auditID": time,
        "objectRef": {"resource": "pods", "namespace": "shop", "name": "db-0", "subresource": "eviction"},
        "responseStatus": {"code": code, "message": refusal if code == 429 else None},
        "requestReceivedTimestamp": f"2025-03-14T{time}Z",
    }
    return json.dumps(record) + "\n"


WORKFLOW = {"apiVersion": "x/v1", "kind": "Workflow", "status": {"nodes": {"a": {"message": SAID}}}}
FORMATS = {
    "prose": f"Dear support,\n{SAID} last night.\n",
    "a node's log": f"{QUIET}Mar 14 09:00:02 n1 watchdog[7]: {SAID}\n",
    "json lines": json.dumps({"when": 1, "what": SAID}) + "\n" + json.dumps({"when": 2, "what": "fine"}) + "\n",
    "unknown json": json.dumps({"alerts": [{"title": SAID}]}, indent=2),
    "unknown yaml": f"alerts:\n  - title: {SAID}\n",
    "unknown csv": f"id,title\n1,{SAID}\n",
    "a store's csv": f"timestamp,host,message\n2025-03-14T09:00:00Z,n1,{SAID}\n",
    "a store's json": json.dumps({"hits": {"hits": [{"_source": {"message": SAID}}]}}, indent=2),
    "an event": json.dumps({"kind": "List", "items": [event("Watched", SAID)]}, indent=2),
    "an event's row": f"5m   Warning   Watched   pod/web-0   {SAID}\n",
    "a custom resource": json.dumps({"kind": "List", "items": [WORKFLOW]}, indent=2),
    "a custom resource as yaml": f"apiVersion: x/v1\nkind: Workflow\nstatus:\n  message: {SAID}\n",
    "a termination message": ended(reason="Error", exitCode=1, message=SAID),
}


def beside_a_quiet_log(tmp_path, text):
    (tmp_path / "kubelet.log").write_text(QUIET)
    (tmp_path / "other").write_text(text)
    return analyze(tmp_path)


def gap(report, label):
    return " ".join(gap["text"] for gap in report["gaps"] if gap["label"] == label)


@pytest.mark.parametrize("name", FORMATS)
def test_a_mention_in_any_format_blocks_the_all_clear(tmp_path, name):
    report = beside_a_quiet_log(tmp_path, FORMATS[name])
    assert not report["findings"]
    assert ALL_CLEAR not in report["headline"]
    assert "1 line speaks of an OOM kill" in report["headline"]
    assert SAID in gap(report, "Unexplained")


@pytest.mark.parametrize(
    ("line", "topic"),
    [
        ("app.service: Failed with result 'oom-kill'.", "oom_kill"),
        ("oom_kill 3", "oom_kill"),
        ("Container 'job' was killed due to out of memory", "oom_kill"),
        ("your pod web-0 has been evicted", "eviction"),
        ("web-0,Failed,Evicted,n1", "eviction"),
        ("pruner: deleted image registry.example/shop/web:1.4", "image_deletion"),
        ("Deleted: sha256:0123456789ab", "image_deletion"),
        ("java.lang.OutOfMemoryError: Java heap space", "heap_error"),
        ("Evicted 500 entries from the cache", None),
        ("deleted image cat.jpg for user 7", None),
        ("oom_kill 0", None),
        ('"OOMKilled": false,', None),
        ("OOM killer enabled.", None),
        ("OOM killer is disabled for the container", None),
        ('"Container created" containerName="oomkilled" pod="shop/evicted"', None),
        ("Started Userspace Out-Of-Memory (OOM) Killer.", None),
        ("$ dmesg | grep -i 'killed process 7 ('", None),
        ('expr: increase(last_terminated_reason{reason="OOMKilled"}[5m]) > 0', None),
        ("able to reduce pressure without evicting pods", None),
        ("pods will be evicted when the node is full", None),
        ('started pod="batch/evicted-pod-cleaner"', None),
        *((words, topic) for topic, words in mentions.PLAINLY.items()),
    ],
)
def test_what_is_a_mention(line, topic):
    assert (mentions.mention_in(line) or [None])[0] == topic
    assert not topic or any(needle in line.lower() for needle in mentions.NEEDLES)


@pytest.mark.parametrize(
    "line",
    [
        "Memory cgroup out of memor",
        "Tasks state (memory values in pages):\n[5.000001] [  pid  ]   uid  tgid total_vm rss name",
    ],
)
def test_a_piece_of_a_kernel_report_blocks_the_all_clear(tmp_path, line):
    report = beside_a_quiet_log(
        tmp_path, f"[5.000000] Memory cgroup stats for /kubepods: cache:0KB\n[5.000001] {line}\n"
    )
    assert not report["findings"]
    assert report["headline"].startswith("Not settled")


def test_every_line_is_counted_and_no_secret_is_quoted(tmp_path):
    report = beside_a_quiet_log(tmp_path, f"token=hunter2 {SAID} key=hunter2\n" * 1500)
    assert "1,500 lines speak of an OOM kill" in report["headline"]
    assert "other:1 " in gap(report, "Unexplained")
    assert "hunter2" not in json.dumps(report)


def test_what_a_spec_or_a_description_configures_is_no_mention(tmp_path):
    rule = {"apiVersion": "x/v1", "kind": "PrometheusRule", "spec": {"message": SAID}}
    (tmp_path / "rule.json").write_text(json.dumps(rule))
    described = f"Name:  web-0\nAnnotations:  note: {SAID}\nStatus:  Running\n"
    assert beside_a_quiet_log(tmp_path, described)["headline"].startswith(ALL_CLEAR)


def test_a_finding_accounts_for_a_mention_unless_that_names_another_pod(tmp_path):
    pod = next(finding["pod"] for finding in analyze(DEMO)["findings"] if finding["kind"] == "eviction")
    (tmp_path / "same").write_text(f"ops: a pod was evicted\n\nops: pod shop/{pod} was evicted\n")
    assert not gap(analyze(DEMO, tmp_path), "Unexplained")
    (tmp_path / "another").write_text("ops: pod shop/stranger was evicted\n")
    assert "(pod stranger)" in gap(analyze(DEMO, tmp_path), "Unexplained")


def test_input_that_only_mentions_an_incident_is_refused_with_the_line():
    result = run("analyze", "-", stdin=FORMATS["prose"])
    assert result.exit_code == 2
    assert SAID in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (ended(reason="Error", exitCode=139), "a segmentation fault, exit 139 (web-0)"),
        (ended(reason="Error", exitCode=2), "a failure with exit 2 (web-0)"),
        (ended(reason="Error", exitCode=134, message="JavaScript heap out of memory"), "own heap error (web-0)"),
        ("Cancelling deletion of Pod shop/web-0 | TaintManagerEviction | 9\n", "cancelled taint eviction (web-0)"),
        ("java.lang.OutOfMemoryError: Java heap space\n", "own heap error"),
        ("error when evicting pod: Cannot evict pod as it would violate the pod's disruption budget.\n", "blocked"),
        (
            'evicting pod shop/db-0\nerror when evicting pods/"db-0" -n "shop" (will retry after 5s): Cannot evict pod as'
            " it would violate the pod's disruption budget.\n",
            "refused (db-0)",
        ),
        (audited(429, "09:00:00"), "refused (db-0)"),
    ],
)
def test_a_look_alike_is_named_and_leaves_the_all_clear(tmp_path, text, name):
    report = beside_a_quiet_log(tmp_path, text)
    assert report["headline"].startswith(ALL_CLEAR)
    assert name in gap(report, "Also seen")


def test_a_ticket_gives_no_all_clear_either(tmp_path):
    (folder := tmp_path / "in").mkdir()
    beside_a_quiet_log(folder, "ops: pod shop/stranger was evicted\n")
    assert run("ticket", folder, "--output-file", tmp_path / "ticket.zip").exit_code == 0
    report = analyze(tmp_path / "ticket.zip")
    assert report["headline"].startswith("Not settled: 1 line speaks of an eviction")
    assert "stranger" not in json.dumps(report)


@pytest.mark.parametrize("time", ["08:00:00", "10:00:00"])
def test_a_refusal_never_cancels_an_eviction_that_the_api_accepted(time):
    report = analyze("-", stdin=audited(201, "09:00:00") + audited(429, time))
    assert [finding["cause"] for finding in report["findings"]] == ["api_eviction"]


def test_a_drain_that_is_cut_before_its_outcome_is_not_settled():
    report = analyze("-", stdin="node/n1 cordoned\nevicting pod shop/db-0\n")
    assert report["headline"].startswith("Not settled: 1 line speaks of an eviction")
    assert not gap(analyze("-", stdin="evicting pod shop/db-0\npod/db-0 evicted\n"), "Unexplained")


def test_an_announced_drain_without_its_pods_is_in_the_headline():
    report = analyze("-", stdin="5m  Normal  DisruptionTerminating  node/n1  Disrupting Node: Underutilized/Delete\n")
    assert "the removal of n1 was announced" in report["headline"]
