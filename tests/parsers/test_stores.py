"""The demo's journal and events, in the shape of each log store's export."""

import csv
import io
import json

import pytest
from support import DEMO, analyze, run, verdicts
from support.demo_entries import ENTRIES, EVENTS, JOURNAL, QUOTED


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_csv(rows, delimiter=","):
    writer = csv.DictWriter(text := io.StringIO(), rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def loki(at, unit, text):
    return {"labels": {"hostname": "worker-1", "unit": unit}, "line": text, "timestamp": at.isoformat()}


def insights(at, unit, text):
    record = (
        {"host": "worker-1", "ident": unit, "message": text}
        if unit == "kernel"
        else {"hostname": "worker-1", "systemd_unit": f"{unit}.service", "message": text}
    )
    return {"@timestamp": f"{at:%F %T.%f}"[:-3], "@message": json.dumps(record)}


def cloudwatch(rows, **more):
    return json.dumps(
        {
            "results": [[{"field": key, "value": value} for key, value in row.items()] for row in rows],
            "status": "Complete",
            **more,
        },
        indent=4,
    )


def google(at, unit, text):
    payload = {"MESSAGE": text, "SYSLOG_IDENTIFIER": unit}
    return {
        "insertId": "a",
        "jsonPayload": payload,
        "resource": {"type": "k8s_node", "labels": {"node_name": "worker-1"}},
        "timestamp": at.isoformat(),
    }


def elastic(entries, **total):
    hits = [
        {"_source": {"@timestamp": at.isoformat(), "HOSTNAME": "worker-1", "SYSLOG_IDENTIFIER": unit, "MESSAGE": text}}
        for at, unit, text in entries
    ]
    return json.dumps({"hits": {"total": total or {"value": len(hits), "relation": "eq"}, "hits": hits}})


def azure(event):
    about = event["involvedObject"]
    return {
        "TimeGenerated": event["lastTimestamp"], "Computer": "collector", "ObjectKind": about["kind"], "Namespace": about.get("namespace", ""), "Name": about["name"],
        "Reason": event["reason"], "Message": event.get("message", ""), "FirstSeen": event["firstTimestamp"], "LastSeen": event["lastTimestamp"],
        "Count": event.get("count", 1), "KubeEventType": event["type"],
    }  # fmt: skip


LOG_SHAPES = {
    "logcli jsonl": lambda entries: as_lines(loki(*entry) for entry in entries),
    "logcli default": lambda entries: "".join(f'{at.isoformat()} {{hostname="worker-1"}} {text}\n' for at, _, text in entries),
    "loki api": lambda entries: json.dumps({"data": {"result": [
        {"stream": {"hostname": "worker-1", "unit": name}, "values": [[f"{at.timestamp() * 1e6:.0f}000", text] for at, unit, text in entries if unit == name]}
        for name in ("kernel", "kubelet", "containerd")
    ]}}),
    "cloudwatch": lambda entries: cloudwatch(insights(*entry) for entry in entries),
    "cloudwatch csv": lambda entries: as_csv([insights(*entry) for entry in entries]),
    "google": lambda entries: json.dumps([google(*entry) for entry in entries], indent=2),
    "google csv": lambda entries: as_csv([
        {"timestamp": at.isoformat(), "resource.labels.node_name": "worker-1", "jsonPayload.SYSLOG_IDENTIFIER": unit, "jsonPayload.MESSAGE": text} for at, unit, text in entries
    ], ";"),
    "elasticsearch": elastic,
}  # fmt: skip
EVENT_SHAPES = {
    "event exporter": lambda events: as_lines(
        {"clusterName": "a", **{key: event[key] for key in event if key not in ("kind", "apiVersion")}}
        for event in events
    ),
    "google": lambda events: json.dumps([{"jsonPayload": event} for event in events], indent=2),
    "loki": lambda events: as_lines(
        {"labels": {"app": "events"}, "line": json.dumps(event), "timestamp": "2027-01-02T04:47:00Z"}
        for event in events
    ),
    "azure json": lambda events: json.dumps([azure(event) for event in events], indent=2),
    "azure csv": lambda events: as_csv([azure(event) for event in events]),
}


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("shape", LOG_SHAPES)
def test_log_export_gives_the_journals_findings(shape, order):
    report = analyze("-", stdin=LOG_SHAPES[shape](ENTRIES[::order]))
    assert verdicts(report, "pod", "node") == verdicts(analyze(JOURNAL), "pod", "node")
    assert all(finding["time"].startswith("2027-01-02T04:4") for finding in report["findings"])


@pytest.mark.parametrize("shape", EVENT_SHAPES)
def test_event_export_gives_the_events_findings(shape):
    def causes(report):
        return sorted(
            (
                finding["kind"],
                finding["cause"],
                finding["pod"] or finding["node"],
                finding["time"],
                finding["facts"].get("usage_bytes"),
            )
            for finding in report["findings"]
        )

    assert causes(analyze("-", stdin=EVENT_SHAPES[shape](EVENTS[::-1]))) == causes(analyze(DEMO / "events.json"))


def test_a_pods_output_in_a_store_is_not_node_evidence():
    pod = {"log": QUOTED, "kubernetes": {"pod_name": "a"}}
    for text in (
        cloudwatch(
            [
                *(insights(*entry) for entry in ENTRIES),
                {"@timestamp": "2027-01-02 04:47:00.000", "@message": json.dumps(pod)},
            ]
        ),
        elastic(ENTRIES).replace('"hits": [', f'"hits": [{json.dumps({"_source": pod})}, '),
    ):
        assert verdicts(analyze("-", stdin=text)) == verdicts(analyze(JOURNAL))


@pytest.mark.parametrize(
    "text",
    [
        cloudwatch((insights(*entry) for entry in ENTRIES), statistics={"recordsMatched": 50_000.0}),
        cloudwatch((insights(*entry) for entry in ENTRIES), status="Running"),
        elastic(ENTRIES[-1000:], value=1000, relation="gte"),
        as_lines(loki(*entry) for entry in ENTRIES[-30:]),
        as_csv([insights(*entry) for entry in ENTRIES[-1000:]]),
    ],
    ids=["matched more", "still running", "stopped counting", "logcli's default", "csv"],
)
def test_an_export_that_hit_its_limit_is_noted(text):
    assert any("incidents may be missing" in note for note in analyze("-", stdin=text)["notes"])


def test_a_space_after_each_comma_is_no_part_of_a_name():
    text = f'@timestamp, hostname, @message\n2027-01-02 04:47:00.000, worker-1, "{QUOTED}"\n'
    assert [finding["node"] for finding in analyze("-", stdin=text)["findings"]] == ["worker-1"]


@pytest.mark.parametrize("date", ["02/01/2027", "02.01.2027"])
def test_dates_that_a_spreadsheet_rewrote_are_not_guessed(date):
    report = analyze("-", stdin=f'@timestamp,@message\n{date} 04:47:00,"{QUOTED}"\n')
    assert [finding["time"] for finding in report["findings"]] == [None]
    assert any(date in note and "ISO 8601" in note for note in report["notes"])


def test_a_csv_without_its_message_column_is_named_as_such():
    assert "no message column" in run("analyze", "-", stdin="@timestamp,hostname\n2027-01-02 04:47:00,a\n").output


def test_whole_numbers_that_a_store_wrote_with_a_point_keep_their_value():
    pods = (DEMO / "pods.json").read_text()
    rewritten = json.dumps(json.loads(pods, parse_int=float))
    assert verdicts(analyze("-", stdin=rewritten)) == verdicts(analyze("-", stdin=pods))
