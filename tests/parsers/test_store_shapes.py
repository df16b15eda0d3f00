"""One rule reads every store's export, and an export that cannot be read whole says so."""

import json

import pytest
from support import DEMO, analyze, run, verdicts
from support import store_shapes as shapes
from support.demo_entries import ENTRIES, EVENTS, JOURNAL, QUOTED

from parsers.files import json_parts

AT = ENTRIES[0][0]
ROWS = [shapes.datadog(*entry) for entry in ENTRIES]


@pytest.fixture(scope="module")
def truth():
    return verdicts(analyze(JOURNAL), "pod", "node")


def said(report, words):
    return [note for note in report["notes"] if words in note]


@pytest.mark.parametrize("shape", shapes.LOGS)
def test_a_log_export_gives_the_journals_findings(shape, truth):
    report = analyze("-", stdin=shapes.LOGS[shape](ENTRIES))
    assert verdicts(report, "pod", "node") == truth
    assert all(finding["time"].startswith("2027-01-02T04:4") for finding in report["findings"])
    assert not said(report, "partial")


@pytest.mark.parametrize("shape", shapes.EVENTS)
def test_an_event_export_gives_the_evictions_with_their_pods(shape):
    def evictions(report):
        found = (finding for finding in report["findings"] if finding["kind"] == "eviction")
        return sorted((finding["cause"], finding["namespace"], finding["pod"], finding["time"]) for finding in found)

    wanted = evictions(analyze(DEMO / "events.json"))
    assert len(wanted) == 2
    assert (
        evictions(analyze("-", stdin=shapes.EVENTS[shape]([event for event in EVENTS if event["lastTimestamp"]])))
        == wanted
    )


@pytest.mark.parametrize(
    "sign",
    [
        {"nextToken": "abc"}, {"meta": {"page": {"after": "abc"}}}, {"links": {"next": "abc"}}, {"timed_out": True},
        {"error": {"code": "PartialError", "message": "Some errors"}}, {"_shards": {"failed": 1}}, {"has_more": True},
        {"meta": {"status": "timeout"}}, {"total_results": 99_999}, {"@odata.nextLink": "abc"},
    ],
    ids=str,
)  # fmt: skip
def test_an_export_that_says_it_is_partial_is_noted(sign, truth):
    report = analyze("-", stdin=json.dumps({"data": ROWS, **sign}))
    assert said(report, "is a partial export")
    assert verdicts(report, "pod", "node") == truth


def test_only_the_last_page_can_point_to_a_missing_one():
    pages = [{"data": ROWS[:500], "nextToken": "abc"}, {"data": ROWS[500:], "nextToken": None, "error": None}]
    assert not said(analyze("-", stdin=shapes.as_lines(pages)), "partial")


@pytest.mark.parametrize(
    "label", [{"tags": ["pod_name:db-0"]}, {"k8s.pod.name": "db-0"}, {"kubernetes": {"pod": {"name": "db-0"}}}]
)
def test_a_pods_output_is_no_node_evidence_under_any_label(label, truth):
    quoted = {"timestamp": AT.isoformat(), "message": QUOTED, "service": "db", **label}
    assert verdicts(analyze("-", stdin=shapes.as_lines([*ROWS, quoted])), "pod", "node") == truth


def test_a_shippers_pod_is_no_node():
    row = {"@timestamp": AT.isoformat(), "host": {"name": "filebeat-x7k2p"}, "message": QUOTED}
    assert [finding["node"] for finding in analyze("-", stdin=json.dumps(row))["findings"]] == [None]


def test_lines_in_an_unknown_layout_are_read_without_their_escapes(truth):
    report = analyze("-", stdin=shapes.pretty({str(at): shapes.syslog(*entry) for at, entry in enumerate(ENTRIES)}))
    assert verdicts(report, "pod", "node") == truth
    assert said(report, "unknown layout")


def test_a_row_is_cited_by_its_place_in_the_document():
    document = json.loads(shapes.otlp_batches(ENTRIES, len(ENTRIES)))
    (kill,) = analyze("-", "--kind", "oom_kill", stdin=json.dumps(document))["findings"]
    for cited in kill["evidence"]:
        value = document
        for key in cited["pointer"].split("/")[1:]:
            value = value[int(key) if key.isdigit() else key]
        assert cited["text"][:30] in value["body"]["stringValue"]


@pytest.mark.parametrize("indent", [None, 4])
@pytest.mark.parametrize("name", ["pods.json", "events.json", "store"])
def test_a_document_read_in_parts_gives_the_same_report(name, indent, monkeypatch):
    document = {"data": ROWS} if name == "store" else json.loads((DEMO / name).read_text())
    if name != "store":
        padding = {"kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": '},{"apiVersion":' * 50}}
        document["items"] = [
            part for item in document["items"] for part in (item, *[{"apiVersion": "v1", **padding}] * 40)
        ]
    text = json.dumps(document, indent=indent)
    whole = analyze("-", stdin=text)
    monkeypatch.setattr(json_parts, "PART_BYTES", 33_000)
    monkeypatch.setattr(json_parts.limits, "DOCUMENT_BYTES", len(text) - 1)
    monkeypatch.setattr(json_parts.streams, "PIECE_BYTES", 16_384)
    assert whole["findings"]
    in_parts = analyze("-", stdin=text)
    assert (in_parts["findings"], in_parts["notes"]) == (whole["findings"], whole["notes"])


@pytest.mark.parametrize("shape", ["datadog api", "otlp", "azure csv", "splunk"])
def test_an_export_cut_inside_a_message_claims_nothing_more(shape):
    text = shapes.LOGS[shape](ENTRIES)
    report = analyze("-", stdin=text[: text.rindex("Removing image to free bytes") + 60])
    assert {finding["node"] for finding in report["findings"]} == {"worker-1"}
    assert [len(finding["image"]) for finding in report["findings"] if finding["image"]] == [len("sha256:") + 64] * 3


def test_a_damaged_export_gives_what_came_before_and_says_so():
    text = shapes.LOGS["datadog api"](ENTRIES)
    at = text.index("Removing image to free bytes")
    report = analyze("-", stdin=f'{text[:at]}"]{text[at:]}')
    assert {finding["node"] for finding in report["findings"]} == {"worker-1"}
    assert said(report, "is damaged")


def test_json_that_holds_no_log_is_named_as_such():
    text = shapes.pretty({"data": [{"name": "a b", "time": AT.isoformat()}]})
    assert "holds no pods" in run("analyze", "-", stdin=text).output


def test_a_sentence_with_a_comma_is_no_header():
    line = "[  900.000000] Out of memory: Killed process 9999 (a) total-vm:4000kB, anon-rss:1000kB"
    (finding,) = analyze("-", stdin=f"The kernel log, as promised\n{line}\n")["findings"]
    assert finding["facts"]["victim_anon_rss_bytes"] == 1000 * 1024


def test_a_long_list_of_objects_keeps_what_precedes_a_cut(monkeypatch):
    monkeypatch.setattr(json_parts, "PART_BYTES", 33_000)
    text = json.dumps({"apiVersion": "v1", "items": [*EVENTS[:1] * 500, *EVENTS, *EVENTS[:1] * 500]}, indent=4)
    report = analyze("-", stdin=text[:-5000])
    assert verdicts(report, "pod") == verdicts(analyze(DEMO / "events.json"), "pod")
    assert said(report, "is cut short")
