"""A problem's summary is true of the real captures."""

from support import CAPTURES, analyze


def test_many_kills_in_one_run_are_no_start_up_pattern():
    (previews,) = (
        problem
        for problem in analyze(CAPTURES["oom-cgroup-v1"])["problems"]
        if problem["culprit"]["name"] == "Pod/previews"
    )
    assert previews["pattern"] is None
    assert "of its processes, in one run" in previews["summary"]


def test_a_summary_says_when_only_a_child_died():
    summaries = {
        problem["culprit"]["name"]: problem["summary"] for problem in analyze(CAPTURES["oom-cgroup-v1"])["problems"]
    }
    assert "main process lived on and exited 0" in summaries["Pod/load"]
    assert "main process lived on." in summaries["Pod/php"]
