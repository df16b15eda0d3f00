"""A journal's entries and a cluster's events, in the shapes that log stores and shippers give them."""

import csv
import io
import json
from itertools import batched


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_csv(rows, delimiter=",", *, header=True, **options):
    rows = list(rows)
    writer = csv.DictWriter(text := io.StringIO(), rows[0], delimiter=delimiter, **options)
    if header:
        writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def nanoseconds(at):
    return f"{at.timestamp() * 1e6:.0f}000"


def milliseconds(at):
    return int(at.timestamp() * 1000)


def syslog(at, unit, text):
    return f"{at:%b %e %T} worker-1 {unit}{'' if unit == 'kernel' else '[214]'}: {text}"


def portal(at):
    return f"{at.month}/{at.day}/{at.year}, {at.hour % 12 or 12}:{at:%M:%S}.{at.microsecond // 1000:03} {at:%p}"


def pairs(record):
    return [{"key": key, "value": otlp_value(value)} for key, value in record.items()]


def otlp_value(value):
    return {"kvlistValue": {"values": pairs(value)}} if isinstance(value, dict) else {"stringValue": str(value)}


def otlp(records, resource):
    return {"resourceLogs": [{"resource": {"attributes": pairs(resource)}, "scopeLogs": [{"logRecords": records}]}]}


def otlp_batches(entries, size, body=lambda _, text: text):
    records = [{"timeUnixNano": nanoseconds(at), "body": otlp_value(body(unit, text))} for at, unit, text in entries]
    resource = {"host.name": "worker-1", "service.name": "unknown_service"}
    return as_lines(otlp(batch, resource) for batch in batched(records, size, strict=False))


def datadog(at, unit, text):
    fields = {"host": "worker-1", "service": unit, "message": text, "timestamp": at.isoformat(), "tags": ["env:prod"]}
    return {"id": "AQAA", "type": "log", "attributes": fields}


def filebeat(at, unit, text):
    return {
        "@timestamp": at.isoformat(), "agent": {"hostname": "filebeat-x7k2p", "name": "filebeat-x7k2p"},
        "event": {"kind": "event", "created": "2027-01-03T00:00:00Z"}, "host": {"name": "shipper", "hostname": "worker-1"},
        "log": {"syslog": {"priority": 6}}, "message": text, "syslog": {"identifier": unit},
        "kubernetes": {"labels": {"zone": "a"}},
    }  # fmt: skip


def fluent(_, unit, text):
    return {"MESSAGE": text, "SYSLOG_IDENTIFIER": unit, "_HOSTNAME": "worker-1"}


def azure_syslog(at, unit, text):
    return {"TimeGenerated [UTC]": portal(at), "Computer": "worker-1", "SyslogMessage": text, "ProcessName": unit}


def rows(shape, container):
    return lambda entries: container([shape(*entry) for entry in entries])


def pretty(value):
    return json.dumps(value, indent=2)


def invented(at, unit, text):
    return {"when": at.isoformat(), "machine": "worker-1", "what": text, "path": "/var/log/x"}


def cells(at, _, text):
    return [at.isoformat(), "worker-1", text]


COLUMNS = [{"name": "time"}, {"name": "host"}, {"name": "line"}]
LOGS = {
    "azure csv": rows(azure_syslog, as_csv),
    "datadog api": rows(datadog, lambda data: pretty({"data": data, "meta": {"status": "done"}})),
    "datadog pages": rows(datadog, lambda data: as_lines({"data": page} for page in batched(data, 7, strict=False))),
    "datadog through jq": rows(datadog, lambda data: "\n".join(map(pretty, data))),
    "datadog csv": rows(lambda at, unit, text: {"Date": at.isoformat(), "Host": "worker-1", "Service": unit, "Content": text}, as_csv),
    "splunk": rows(lambda at, unit, text: {"preview": False, "result": {"_raw": syslog(at, unit, text), "_time": at.isoformat(), "host": "worker-1", "source": "/var/log/syslog"}}, as_lines),
    "splunk csv": rows(lambda at, unit, text: {"_raw": syslog(at, unit, text), "_time": at.isoformat(), "host": "relay-1", "linecount": 1}, as_csv),
    "splunk rows": rows(cells, lambda data: json.dumps({"fields": ["_time", "host", "_raw"], "rows": data})),
    "otlp": lambda entries: otlp_batches(entries, 300),
    "otlp, one record a line": lambda entries: otlp_batches(entries, 1),
    "otlp from journald": lambda entries: otlp_batches(entries, 9, lambda unit, text: {"MESSAGE": text, "SYSLOG_IDENTIFIER": unit}),
    "filebeat": rows(filebeat, as_lines),
    "elasticsearch fields": rows(
        lambda at, unit, text: {"_id": "a", "fields": {"@timestamp": [at.isoformat()], "host.name": ["worker-1"], "message": [text]}, "highlight": {"message": [text, text]}},
        lambda hits: pretty({"_shards": {"total": 9000, "failed": 0}, "hits": {"hits": hits}}),
    ),
    "kibana csv with a document column": rows(lambda *entry: {"@timestamp": entry[0].isoformat(), "_source": json.dumps(filebeat(*entry))}, as_csv),
    "csv with line breaks in cells": rows(lambda *entry: {"@timestamp": entry[0].isoformat(), "@message": pretty(filebeat(*entry))}, as_csv),
    "graylog csv": rows(lambda at, _, text: {"timestamp": at.isoformat(), "source": "worker-1", "message": text}, lambda data: as_csv(data, quoting=csv.QUOTE_ALL)),
    "sumo logic": rows(lambda at, unit, text: {"map": {"_messagetime": str(milliseconds(at)), "_sourcehost": "worker-1", "_raw": text}}, lambda data: pretty({"messages": data})),
    "victorialogs": rows(lambda at, _, text: {"_time": at.isoformat(), "_stream": '{hostname="worker-1"}', "_msg": text}, as_lines),
    "items that are no objects": rows(datadog, lambda data: pretty({"items": data})),
    "one row a line in a list": rows(datadog, lambda data: '{"logs": [\n' + ",\n".join(map(json.dumps, data)) + "\n]}"),
    "grafana frames": rows(cells, lambda data: pretty([{"schema": {"fields": COLUMNS}, "data": {"values": list(zip(*data, strict=True))}}])),
    "columns": rows(cells, lambda data: json.dumps(dict(zip(("ts", "node", "text"), zip(*data, strict=True), strict=True)))),
    "shipper's pod among the labels": rows(lambda at, unit, text: {"labels": {"pod": "alloy-x7k2p", "node": "worker-1", "syslog_identifier": unit}, "line": text, "timestamp": at.isoformat()}, as_lines),
    "fluentd's file output": rows(lambda *entry: f"{entry[0].isoformat()}\tnode.log\t{json.dumps(fluent(*entry))}\n", "".join),
    "logcli's default with json lines": rows(lambda *entry: f'{entry[0].isoformat()} {{job="journal"}} {json.dumps(fluent(*entry))}\n', "".join),
    "grafana's chart": rows(lambda at, _, text: {"line": text, "timestamp": nanoseconds(at), "fields": {"instance": "worker-1", "job": "integrations/kubernetes/journal"}}, pretty),
    "coralogix": rows(lambda *entry: {"metadata": [{"key": "timestamp", "value": entry[0].isoformat()}], "userData": json.dumps(fluent(*entry))}, lambda data: as_lines([{"queryId": {"queryId": "a"}}, {"result": {"results": data}}])),
    "date and time apart": rows(lambda at, _, text: {"TIME": f"{at:%T.%f}", "DATE": f"{at:%F}", "COMPUTER": "worker-1", "SYSLOGMESSAGE": text}, as_csv),
    "fenced": lambda entries: f"```json\n{LOGS['datadog api'](entries)}\n```\n",
    "batches under a prompt": lambda entries: "$ cat otlp.json\n" + otlp_batches(entries, 300).replace("\n", "\n  \n") + "$ exit\n",
    "gcloud's yaml": rows(lambda at, unit, text: f"---\ninsertId: a\njsonPayload: {json.dumps(fluent(at, unit, text))}\ntimestamp: '{at.isoformat()}'\n", "".join),
    "a list on each line": rows(cells, as_lines),
    "nothing between documents": rows(datadog, lambda data: "".join(json.dumps({"logEvents": page}) for page in batched(data, 50, strict=False))),
    "rows under their ids": rows(datadog, lambda data: pretty({f"id{at}": row for at, row in enumerate(data)})),
    "bigquery": rows(lambda *entry: {"f": [{"v": cell} for cell in cells(*entry)]}, lambda data: pretty({"schema": {"fields": COLUMNS}, "rows": data})),
    "csv with backslashes": rows(invented, lambda data: as_csv(data, doublequote=False, escapechar="\\")),
    "csv with odd and empty columns": rows(lambda *entry: {**invented(*entry), "tags{}": "a", "container.id": "(empty)", "reason": "n/a"}, as_csv),
    "unknown names": rows(invented, as_lines),
    "unknown names, nested": rows(lambda *entry: {"doc": {"v": invented(*entry)}}, lambda data: json.dumps({"answer": {"found": data}})),
    "unknown names, tabs": rows(invented, lambda data: as_csv(data, "\t")),
    "csv without a header": rows(lambda *entry: {"a": entry[0].isoformat(), "b": syslog(*entry)}, lambda data: as_csv(data, header=False)),
    "rows without names": rows(lambda *entry: [milliseconds(entry[0]), syslog(*entry)], pretty),
}  # fmt: skip


def alloy(event):
    about, source = event["involvedObject"], event.get("source", {})
    return {
        "name": about["name"], "kind": about["kind"], "sourcecomponent": source.get("component", "x"), "sourcehost": source.get("host", "x"),
        "reason": event["reason"], "type": event["type"], "count": event.get("count", 1), "msg": event.get("message", ""),
    }  # fmt: skip


def logfmt(record):
    return " ".join(f"{key}={json.dumps(value) if key == 'msg' else value}" for key, value in record.items()) + " "


def in_loki(line):
    def row(event):
        labels = {"job": "eventhandler", "namespace": event["involvedObject"].get("namespace", "")}
        return {"labels": labels, "line": line(alloy(event)), "timestamp": event["lastTimestamp"]}

    return row


def otel_event(event):
    about = event["involvedObject"]
    attributes = {
        "k8s.event.reason": event["reason"],
        "k8s.event.name": "x.1",
        "k8s.namespace.name": about.get("namespace", ""),
    }
    record = {
        "timestamp": event["lastTimestamp"],
        "body": otlp_value(event.get("message", "")),
        "attributes": pairs(attributes),
    }
    return otlp(
        [record], {"k8s.node.name": "worker-1", "k8s.object.kind": about["kind"], "k8s.object.name": about["name"]}
    )


def beats_event(event):
    fields = {
        "reason": event["reason"],
        "message": event.get("message", ""),
        "involved_object": event["involvedObject"],
    }
    return {
        "@timestamp": event["lastTimestamp"],
        "event": {"kind": "metric"},
        "host": {"name": "a"},
        "kubernetes": {"event": fields},
    }


def dotted(tree, prefix=""):
    flat = {}
    for key, value in tree.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def dotted_csv(records):
    flat = [dotted(record) for record in records]
    return as_csv({name: row.get(name, "") for name in sorted(set().union(*flat))} for row in flat)


EVENTS = {
    "alloy json": lambda events: as_lines(map(in_loki(json.dumps), events)),
    "alloy logfmt": lambda events: as_lines(map(in_loki(logfmt), events)),
    "alloy in logcli's default output": lambda events: "".join(
        f'{row["timestamp"]} {{namespace="{row["labels"]["namespace"]}"}} {row["line"]}\n' for row in map(in_loki(logfmt), events)
    ),
    "alloy in a csv": lambda events: dotted_csv(map(in_loki(logfmt), events)),
    "opentelemetry": lambda events: as_lines(map(otel_event, events)),
    "metricbeat": lambda events: as_lines(map(beats_event, events)),
    "splunk": lambda events: as_lines({"result": {"_raw": json.dumps(event), "host": "relay-1"}} for event in events),
    "datadog": lambda events: pretty({"data": [{"attributes": {"attributes": event}} for event in events]}),
    "dotted columns": lambda events: dotted_csv({"event": event} for event in events),
}  # fmt: skip
