"""A field reaches a ticket only by a policy, and a ticket that changes the answer is not written."""

import gzip
import json
import zipfile
from typing import get_args, get_type_hints

import pytest
from msgspec import Struct
from msgspec.structs import replace
from support import CAPTURES, DEMO, FIXTURES, analyze, run

from forensics.analysis import analyse, read_evidence
from forensics.cli.reading import records_of
from forensics.evidence.clocks import Hints
from forensics.share import ticket, vocabulary
from forensics.share.comparison import compare
from forensics.share.policy import TABLES, Policy, policies
from forensics.share.pseudonyms import PseudonymMap, Pseudonyms
from forensics.share.scrub import Scrubber
from parsers.exports.own import encode_records
from parsers.records.messages import RECORDS
from parsers.records.objects import Pod
from parsers.records.sources import Context, FileError, Records, SavedReport, Source

MARKER = "zqsecret"


def records_in(hint):
    if isinstance(hint, type) and issubclass(hint, Struct):
        return [hint]
    return [record for argument in get_args(hint) for record in records_in(argument)]


def without_policy(record):
    hints = get_type_hints(record)
    for name, policy, _ in policies(record):
        if policy is None:
            yield f"{record.__name__}.{name}"
        elif policy in (Policy.RECORD, Policy.RECORDS):
            for part in records_in(hints[name]):
                yield from without_policy(part)


class Note(Struct, frozen=True):
    text: str | None = None


class WiderPod(Pod):
    team: str | None = None
    labels: dict[str, str] = {}
    tags: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()


class WiderSource(Source):
    owner: str = ""


def test_every_frame_has_a_policy():
    assert set(TABLES) == set(Records.__struct_fields__)


def test_every_field_of_every_copied_record_has_a_policy():
    hints = get_type_hints(Records)
    copied = [records_in(hints[name])[0] for name, policy in TABLES.items() if policy is Policy.RECORDS]
    assert [field for record in (*copied, *RECORDS) for field in without_policy(record)] == []


def test_a_field_without_a_policy_is_found():
    assert list(without_policy(WiderPod)) == ["WiderPod.team", "WiderPod.labels", "WiderPod.tags", "Note.text"]


def test_what_has_no_policy_is_dropped_from_every_frame():
    records = records_of([str(DEMO)], {})
    scrubber = Scrubber(read_evidence(records, Hints())[0][1], Pseudonyms(PseudonymMap(), keep_names=True, redact=()))
    origin = replace(records.pods[0].origin, source=MARKER, pointer=MARKER, text=MARKER)
    records.pods = [
        WiderPod(origin, pod="web", team=MARKER, labels={MARKER: MARKER}, tags=(MARKER,), notes=(Note(MARKER),))
    ]
    records.sources.append(WiderSource(f"{MARKER}/{MARKER}", ("pods",), owner=MARKER))
    records.context += [Context("", key, MARKER, MARKER) for key in ("missing", MARKER)]
    records.problems.append(FileError(MARKER, MARKER))
    records.saved_reports.append(SavedReport(MARKER, MARKER))
    scrubber.evidence = read_evidence(records, Hints())[0][1]
    safe = scrubber.records(records)
    assert (safe.pods[0].pod, safe.sources[-1].formats) == ("web", ("pods",))
    assert MARKER not in f"{encode_records(safe)} {scrubber.excerpts}"


def refusal(tmp_path, evidence=DEMO):
    result = run("ticket", evidence, "--output-file", tmp_path / "t.zip")
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    return result.stderr


def test_a_ticket_that_loses_a_deciding_word_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("forensics.share.scrub.is_known", lambda text: text != "memory" and vocabulary.is_known(text))
    assert "would get another answer" in refusal(tmp_path)


def test_a_zip_that_does_not_read_back_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(ticket, "encode_records", lambda records: encode_records(replace(records, nodes=[])))
    assert "the zip would differ" in refusal(tmp_path)


def _nested_number(report):
    next(finding for finding in report.findings if getattr(finding.facts, "holders", None)).facts.holders[0].bytes += 1


def _culprit(report):
    problem = next(problem for problem in report.problems if problem.culprit.type == "workload")
    problem.culprit = replace(problem.culprit, name="Deployment/innocent")


CHANGES = {
    "holders": _nested_number,
    "culprit": _culprit,
    "basis": lambda report: setattr(report.findings[0], "basis", "undetermined"),
    "time": lambda report: setattr(report.findings[0], "time_latest", None),
    "pattern": lambda report: setattr(report.problems[0], "pattern", "spike"),
    "actions": lambda report: setattr(report.problems[0].actions[0], "new", 1),
}


@pytest.mark.parametrize("field", CHANGES)
def test_the_comparison_names_what_differs(field):
    real, sent = (analyse(records_of([str(DEMO)], {}), Hints()).report for _ in range(2))
    assert compare(real, sent, lambda _, name: name).differences == []
    CHANGES[field](sent)
    assert compare(real, sent, lambda _, name: name).differences[0].fields == (field,)


def sent_report(tmp_path, *evidence, stdin=None):
    result = run("ticket", *evidence, "--output-file", tmp_path / "t.zip", stdin=stdin)
    assert result.exit_code == 0, result.output
    return analyze(tmp_path / "t.zip")


@pytest.mark.parametrize("name", CAPTURES)
def test_the_recipient_gets_the_same_problems(name, tmp_path):
    def problems(report):
        return sorted(
            json.dumps(
                [
                    problem["culprit"]["type"],
                    problem["pattern"],
                    problem["count"],
                    [(a["field"], a["new"]) for a in problem["actions"]],
                ]
            )
            for problem in report["problems"]
        )

    assert problems(sent_report(tmp_path, CAPTURES[name])) == problems(analyze(CAPTURES[name]))


ROWS = "NAME READY STATUS RESTARTS AGE\n" + "".join(
    f"billing-7d9f8b6c54-{suffix} 0/1 OOMKilled 3 5m\n" for suffix in ("k2mzt", "x8qwn")
)


def test_a_workload_that_only_generated_names_show_is_kept(tmp_path):
    report = sent_report(tmp_path, "-", stdin=ROWS)
    assert [finding["workload"] for finding in report["findings"]] == ["Deployment/workload-1"] * 2
    assert not [word for word in ("billing", "7d9f8b6c54", "k2mzt") if word in json.dumps(report)]


def test_an_old_maps_plain_name_gives_way_where_the_workload_would_be_lost(tmp_path):
    old = {"kube_inquest_map": 1, "names": {"pod": {"billing-7d9f8b6c54-k2mzt": "pod-1"}}}
    (tmp_path / "t.map.json").write_text(json.dumps(old))
    assert len(sent_report(tmp_path, "-", stdin=ROWS)["problems"]) == 1
    assert json.loads((tmp_path / "t.map.json").read_text())["names"]["pod"] == old["names"]["pod"]


def test_an_old_wordings_resource_keeps_its_cause(tmp_path):
    said = "Status: Failed\nReason: Evicted\nMessage: The node was low on resource: nodefsInodes.\n"
    assert [finding["cause"] for finding in sent_report(tmp_path, "-", stdin=said)["findings"]] == ["inode_pressure"]


def test_a_controller_and_its_reason_stay(tmp_path):
    event = {"kind": "Event", "reason": "Evicted", "message": "Evicted pod: Drifted", "type": "Normal"}
    event["involvedObject"] = {"kind": "Pod", "name": "billing-0", "namespace": "acme"}
    (problem,) = sent_report(tmp_path, "-", stdin=json.dumps(event))["problems"]
    assert (problem["culprit"]["name"], problem["facts"]["reason"]) == ("karpenter", "Drifted")


def test_drop_ins_keep_their_order(tmp_path):
    (folder := tmp_path / "in" / "conf.d").mkdir(parents=True)
    for number in range(10, 22):
        (folder / f"{number}.conf").write_text(f"kind: KubeletConfiguration\nimageGCLowThresholdPercent: {number}\n")
    assert [setting["value"] for setting in sent_report(tmp_path, tmp_path / "in")["nodes"][0]["settings"]] == ["21"]


def test_a_mention_still_blocks_the_all_clear(tmp_path):
    said = "kind: Pod\nmetadata: {name: a}\nstatus: {phase: Running}\n\nthe worker was oom-killed last night\n"
    assert (
        sent_report(tmp_path, "-", stdin=said)["headline"].split()[:5]
        == analyze("-", stdin=said)["headline"].split()[:5]
    )


@pytest.mark.parametrize("masked", ["podxxxxxxxx", "podXXXX_XXXX"])
def test_a_masked_pod_id_keeps_its_cause(masked, tmp_path):
    path = f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-{masked}.slice"
    said = (
        f"[ 9.1] oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,oom_memcg={path},"
        f"task_memcg={path}/cri-containerd-{'ab' * 32}.scope,task=billing,pid=7,uid=0\n"
    )
    assert [finding["cause"] for finding in sent_report(tmp_path, "-", stdin=said)["findings"]] == ["pod_limit"]


@pytest.mark.parametrize("name", ["limits", "neighbours"])
def test_samples_travel_under_the_same_pseudonyms(name, tmp_path):
    folder = FIXTURES / "history" / name
    files = [path for path in folder.glob("*.gz") if "prometheus" not in path.name and "-" not in path.name]
    sent, real = sent_report(tmp_path, *files), analyze(*files)
    for field in ("pattern", "basis"):
        assert sorted(str(problem[field]) for problem in sent["problems"]) == sorted(
            str(problem[field]) for problem in real["problems"]
        )
    with zipfile.ZipFile(tmp_path / "t.zip") as archive:
        stored = archive.read("evidence/frames.json").decode()
    records = json.loads(stored)["frames"]
    assert {finding["pod"] for finding in sent["findings"] if finding["pod"]} & {
        series.get("pod") for series in records["series"]
    }
    assert set(records["samples"][0]["table"]["key"]) <= {series["key"] for series in records["series"]}
    pods = json.loads(gzip.decompress((folder / "pods.json.gz").read_bytes()))["items"]
    assert not [pod for pod in pods if f'"{pod["metadata"]["name"]}"' in stored]


@pytest.mark.parametrize(
    ("process", "container", "image"),
    [("ledgerd", "ledgerd", "acme/a"), ("ledgerd", "app", "acme/ledgerd:1"), ("java", "java", "acme/java")],
)
def test_a_process_that_bears_its_containers_name_stays_tied_to_it(process, container, image, tmp_path):
    time = "2026-05-04T10:00:00Z"
    ended = {"name": container, "state": {"terminated": {"reason": "Error", "exitCode": 137, "finishedAt": time}}}
    pod = {"kind": "Pod", "metadata": {"name": "books", "namespace": "acme"}, "status": {"containerStatuses": [ended]}}
    pod["spec"] = {"nodeName": "n1", "containers": [{"name": container, "image": image}]}
    event = {
        "kind": "Event",
        "reason": "SystemOOM",
        "lastTimestamp": time,
        "involvedObject": {"kind": "Node", "name": "n1"},
    }
    event["message"] = f"System OOM encountered, victim process: {process}, pid: 77"
    report = sent_report(tmp_path, "-", stdin=json.dumps({"items": [pod, event]}))
    assert [(finding["cause"], finding["pod"]) for finding in report["findings"]] == [("node_memory", "pod-1")]
    with zipfile.ZipFile(tmp_path / "t.zip") as archive:
        stored = archive.read("evidence/frames.json")
    assert b"ledgerd" not in stored
    back = run("reveal", "-", "--map", tmp_path / "t.map.json", stdin=stored).stdout
    assert json.loads(back)["frames"]["pods"][0]["containers"][0]["image"] == image
