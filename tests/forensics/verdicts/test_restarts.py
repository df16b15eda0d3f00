"""Containers that keep restarting for some other reason than a finding."""

import pytest
from support import analyze, run
from support.objects import listing, pod


def looping(code, reason="Error", restarts=14):
    ended = {"reason": reason, "exitCode": code, "finishedAt": "2026-03-14T09:00:00Z"}
    shown = {"name": "app", "restartCount": restarts, "lastState": {"terminated": ended}}
    return pod(status={"phase": "Running", "containerStatuses": [shown]})


PROBE = {
    "kind": "Event",
    "involvedObject": {"kind": "Pod", "name": "api-0", "namespace": "shop", "fieldPath": "spec.containers{app}"},
    "reason": "Killing",
    "message": "Container app failed liveness probe, will be restarted",
    "lastTimestamp": "2026-03-14T08:59:59Z",
}


@pytest.mark.parametrize(
    ("items", "reason", "said"),
    [
        ([looping(143), PROBE], "probe_failure", "stopped it for failing a probe"),
        ([looping(128, "StartError")], "start_error", "could not be started"),
        ([looping(139)], "signal", "segmentation fault"),
        ([looping(0, "Completed")], "exit", "ended by itself"),
        ([looping(1)], "exit", "it exited 1"),
    ],
)
def test_the_headline_names_a_loop_that_is_no_finding(items, reason, said):
    report = analyze("-", stdin=listing(*items))
    assert [(loop["count"], loop["reason"]) for loop in report["restarts"]] == [(14, reason)]
    assert said in report["headline"]
    assert run("analyze", "-", "--exit-code", stdin=listing(*items)).exit_code == 0


@pytest.mark.parametrize("item", [looping(1, restarts=1), looping(137, "OOMKilled")])
def test_one_restart_or_a_finding_is_no_such_loop(item):
    assert analyze("-", stdin=listing(item))["restarts"] == []
