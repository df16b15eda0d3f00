"""A status or kubelet message that another program quotes is a finding."""

import json
import re
import zipfile

import pytest
from support import analyze, assert_each_is_found, findings_in, run, verdicts
from support.quotations import ID, LOW, QUOTED, UID


@pytest.mark.parametrize("name", QUOTED)
def test_a_quoted_status_is_a_finding_that_cites_its_line(name):
    text, wanted = QUOTED[name]
    findings = findings_in(text)
    assert_each_is_found(wanted, findings)
    assert len(findings) == len(wanted), [finding["summary"] for finding in findings]
    for cited in (cited for finding in findings for cited in finding["evidence"]):
        assert cited["pointer"] or cited["text"] in text.split("\n")[cited["line"] - 1]


def oom_killed_status(name):
    ended = {"reason": "OOMKilled", "exitCode": 137, "finishedAt": "2025-03-04T09:59:58Z"}
    return {"containerStatuses": [{"name": name, "containerID": f"containerd://{ID}", "state": {"terminated": ended}}]}


def test_a_quotation_and_the_status_itself_are_one_kill(tmp_path):
    pod = {"kind": "Pod", "metadata": {"name": "load-k2x", "namespace": "etl", "uid": UID}}
    (tmp_path / "pod.json").write_text(json.dumps(pod | {"status": oom_killed_status("main")}))
    (tmp_path / "controller.log").write_text(QUOTED["argo as json"][0])
    [finding] = analyze(tmp_path)["findings"]
    assert (finding["container_id"], finding["time"]) == (ID, "2025-03-04T09:59:58.000000Z")


@pytest.mark.parametrize(("code", "kills"), [(200, 1), (409, 0)])
def test_an_audited_status_patch_is_a_status_if_it_was_accepted(code, kills):
    record = {
        "kind": "Event",
        "auditID": "1",
        "verb": "patch",
        "user": {"username": "system:node:n1"},
        "objectRef": {"resource": "pods", "namespace": "etl", "name": "load-k2x", "subresource": "status"},
        "responseStatus": {"code": code},
        "requestObject": {"metadata": {"uid": UID}, "status": oom_killed_status("main")},
    }
    findings = findings_in(f"{json.dumps(record)}\n" * 2)
    assert [(finding["pod"], finding["pod_uid"], finding["node"]) for finding in findings] == [
        ("load-k2x", UID, "n1")
    ] * kills


@pytest.mark.parametrize(
    "text",
    [
        "## OOMKilled (Exit Code 137)\nRaise the limit.\n",
        "kubectl get events --field-selector reason=Evicted\n",
        'if status.reason == "OOMKilled" and exit_code == 137:\n',
        "2025-03-04T10:00:00Z INFO pod=web-0 container=app OOMKilled=false exitCode=0\n",
        "2025-03-04T10:00:00Z INFO pod web-0 was not OOMKilled\n",
        "2025-03-04T10:00:00Z ERROR make: command terminated with exit code 137\n",
    ],
)
def test_the_words_alone_are_no_finding(text):
    assert run("analyze", "-", stdin=text).exit_code == 2


@pytest.mark.parametrize("word", ["oomkilled", "OomKilled", "OOMKILLED", "OOMKilled.", "ＯＯＭＫｉｌｌｅｄ"])
@pytest.mark.parametrize(
    "shape",
    [
        "    Last State:     Terminated\n      Reason:       {}\n      Exit Code:    137\n",
        "lastState:\n  terminated:\n    exitCode: 137\n    reason: {}\n",
        '{{"kind": "Pod", "status": {{"containerStatuses": [{{"state": {{"terminated": {{"reason": "{}"}}}}}}]}}}}',
        "NAME    READY   STATUS      RESTARTS   AGE\nweb-0   0/1     {}   3          5m\n",
    ],
)
def test_a_retyped_reason_is_read(shape, word):
    text = shape.format(word)
    [finding] = findings_in(text)
    assert finding["kind"] == "oom_kill"
    assert all(citation["pointer"] or citation["text"] in text for citation in finding["evidence"])


def test_no_break_spaces_change_nothing():
    [finding] = findings_in(f'level=info msg="Pod failed: {LOW}" pod=load-k2x\n'.replace(" ", "\xa0"))
    assert (finding["pod"], finding["usage_bytes"]) == ("load-k2x", 300 << 20)


def test_a_message_between_the_reason_and_the_exit_code_is_not_quoted():
    report = analyze("-", stdin="ERROR pod=web-0 state(exitCode=137, message=hunter2, reason=OOMKilled)\n")
    assert report["findings"][0]["facts"]["exit_code"] == 137
    assert "hunter2" not in json.dumps(report)


@pytest.mark.parametrize("name", QUOTED)
def test_a_ticket_keeps_the_findings_and_no_name(tmp_path, name):
    (path := tmp_path / "log").write_text(QUOTED[name][0])
    result = run("ticket", path, "--output-file", tmp_path / "ticket.zip")
    assert result.exit_code == 0, result.output
    assert verdicts(analyze(tmp_path / "ticket.zip")) == verdicts(analyze(path))
    with zipfile.ZipFile(tmp_path / "ticket.zip") as ticket:
        assert not re.search(rb"load-|build-|step-compile|tm-1", b"".join(map(ticket.read, ticket.namelist())))
