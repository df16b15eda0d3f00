"""Excerpts of the shapes that people post, each with the figure that it supports."""

import pytest
from support import analyze, run

LOW = "The node was low on resource: {}. Container {} was using {}, which exceeds its request of {}."
SHORT = "failed to garbage collect required amount of images. Wanted to free 900000000 bytes, but freed 0 bytes"
BODY = """\
    State:          {state}
    Restart Count:  {restarts}
    Limits:
      memory:  {limit}
    Requests:
      memory:  {limit}
"""
KILLED = "Terminated\n      Reason:       OOMKilled\n      Exit Code:    137"


def said(paste):
    return " ".join(run("analyze", "-", stdin=paste).output.split())


def test_two_containers_without_names_keep_their_own_limits():
    before, after = (
        BODY.format(state=KILLED, restarts=5, limit="300Mi"),
        BODY.format(state="Running", restarts=0, limit="500Mi"),
    )
    [problem] = analyze("-", stdin=f"Before\n{before}\nAfter\n{after}")["problems"]
    assert (problem["facts"]["limit_bytes"], problem["actions"][0]["old"]) == (300 << 20, 300 << 20)


def test_a_combined_event_stands_for_at_least_ten():
    row = f"83s  Warning  FreeDiskSpaceFailed  node/n1  (combined from similar events): {SHORT}\n"
    assert "ran at least 10 times" in said(row)


def test_like_events_that_name_no_process_are_a_lower_bound():
    assert "at least 1 OOM kill" in said("  Warning  SystemOOM  17m  kubelet, n1  System OOM encountered\n" * 3)


def test_a_message_that_a_terminal_broke_inside_a_word_keeps_its_figure():
    message = LOW.format("memory", "pool", "1275700Ki", 0).replace("which e", "which e\n")
    paste = f"Name:  pool-0\nNamespace:  db\nStatus:  Failed\nReason:  Evicted\nMessage:  {message}\nIP:\n"
    assert analyze("-", stdin=paste)["findings"][0]["facts"]["usage_bytes"] == 1275700 << 10


@pytest.mark.parametrize(("used", "is_bystander"), [("96Ki", True), ("400Mi", False)])
def test_a_tiny_victim_is_a_likely_bystander(used, is_bystander):
    assert ("likely a bystander" in said(LOW.format("ephemeral-storage", "app", used, 0))) is is_bystander


def test_a_request_that_only_a_message_shows_is_not_said_to_change():
    assert "Its request of 12Gi is written out" in said(LOW.format("memory", "node", "35505620Ki", "12Gi"))


def test_a_pass_that_freed_its_target_did_not_fall_short():
    line = (
        "E0906 10:35:35.059038 5345 kubelet.go:1246] Image garbage collection failed: wanted to free 900 bytes, but"
        " freed 1000 bytes space with errors in image deletion: unable to delete 9aa34ad6da34 (must be forced)\n"
    )
    assert analyze("-", stdin=line)["findings"][0]["facts"]["outcome"] == "reached"


def test_a_crash_loops_message_names_the_status_around_it():
    paste = """\
    lastState:
      terminated:
        exitCode: 137
        reason: OOMKilled
    restartCount: 4
    state:
      waiting:
        message: back-off 40s restarting failed container=app pod=api-0_shop(0a1b2c3d-1111-4222-8333-444455556666)
        reason: CrashLoopBackOff
"""
    [finding] = analyze("-", stdin=paste)["findings"]
    assert (finding["namespace"], finding["pod"], finding["container"]) == ("shop", "api-0", "app")


def test_a_probes_message_alone_is_no_refusal():
    assert "No eviction" in said("6/11/2020, 17:52:33.000 Container ovs failed liveness probe, will be restarted\n")


def test_one_logs_report_is_not_ended_by_the_kill_in_the_next():
    paste = """\
[Sat Jan  2 14:00:34 2027] java invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=957
[Sat Jan  2 14:00:34 2027] memory: usage 131072kB, limit 131072kB, failcnt 50
Jan 02 14:00:33 n1 kernel: Memory cgroup out of memory: Killed process 445 (java) total-vm:103512kB, anon-rss:101576kB, file-rss:744kB, shmem-rss:0kB
"""
    facts = [finding["facts"] for finding in analyze("-", stdin=paste)["findings"]]
    assert [its.get("limit_bytes") for its in facts if its.get("victim_pid") == 445] == [None]
