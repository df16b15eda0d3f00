"""Every saved form of metrics gives the same series and samples."""

import gzip
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from support import DEMO, ROOT, analyze, findings_in, run
from support.curves import MIB, START, answer, cgroup, series
from support.metrics_servers import HISTORY, saved_series

from parsers.files.listing import Input
from parsers.read import read_source
from parsers.records.samples import Cgroup, Metric, joined

TIMES = [START + 15 * at for at in range(4)]
SAVED = [
    cgroup("web-0", zip(TIMES, [MIB, 2 * MIB, 3 * MIB, 4 * MIB], strict=True), note='a "quoted" } brace'),
    series("go_goroutines", [(START, 7)], job="other"),
    cgroup("web-1", zip(TIMES[1:], [5 * MIB, 6 * MIB, 7 * MIB], strict=True)),
]
EXPECTED = [
    (series["metric"]["pod"], round(at * 1000), float(value)) for series in SAVED[::2] for at, value in series["values"]
]


def written(series, separator=","):
    labels = series["metric"]
    pairs = separator.join(f"{name}={json.dumps(value)}" for name, value in labels.items() if name != "__name__")
    return f"{labels['__name__']}{{{pairs}}}"


def lines(form):
    return "".join(f"{form(series, at, value)}\n" for series in SAVED for at, value in series["values"])


def exported(series):
    times, values = zip(*series["values"], strict=True)
    return {"metric": series["metric"], "values": [*map(int, values)], "timestamps": [round(at * 1000) for at in times]}


FORMS = {
    "answer": answer(SAVED),
    "indented answer": json.dumps(json.loads(answer(SAVED)), indent=2, sort_keys=True).replace("\n", "\r\n"),
    "pages in a row": answer(SAVED[:1]) + "\n" + answer(SAVED[1:]),
    "answer under its command": f"$ curl -s localhost:9090/api/v1/query -d query=…\n{answer(SAVED)}\n$ ",
    "promtool's JSON": json.dumps(SAVED),
    "vectors": "\n".join(
        json.dumps({"metric": series["metric"], "value": pair}) for series in SAVED for pair in series["values"]
    ),
    "export": "\n".join(json.dumps(exported(series)) for series in SAVED),
    "promtool's range": "".join(
        f"{written(series, ', ')} =>\n" + "".join(f"{value} @[{at}]\n" for at, value in series["values"])
        for series in SAVED
    ),
    "promtool's instants": lines(lambda series, at, value: f"{written(series, ', ')} => {value} @[{at}]"),
    "dump": lines(
        lambda series, at, value: (
            "{"
            + ", ".join(f"{name}={json.dumps(text)}" for name, text in series["metric"].items())
            + f"}} {float(value):e} {round(at * 1000)}"
        )
    ),
    "OpenMetrics": lines(lambda series, at, value: f"{written(series)} {value} {at}") + "# EOF\n",
    "scrapes": "# HELP up Up.\n# TYPE up gauge\nup 1\n"
    + lines(lambda series, at, value: f"{written(series)} {value} {round(at * 1000)}").replace("\n", "\r\n"),
    "quoted in a chat": "Look:\n" + lines(lambda series, at, value: f"> {written(series)} {value} {round(at * 1000)}"),
}


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "saved").write_bytes(text.encode(encoding))
    return read_source(Input(str(path)))


def samples(records):
    pods = {series.key: series.pod or series.legend for series in records.series}
    return sorted(
        (pods[key], at, value) for key, at, value in joined(sample.table for sample in records.samples).rows()
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_samples(tmp_path, form, encoding):
    records = read(tmp_path, FORMS[form], encoding)
    assert samples(records) == EXPECTED
    assert records.problems == []


def grafana(separator, time, value, first=""):
    rows = [['"Time"', '"web-0"', '"web-1"', '"limits"']]
    for at in TIMES:
        cells = (dict(map(tuple, series["values"])).get(round(at, 3)) for series in SAVED[::2])
        rows.append([time(at), *(value(int(cell)) if cell else "" for cell in cells), value(8 * MIB)])
    return first + "\r\n".join(map(separator.join, rows))


def wall(at):
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]


@pytest.mark.parametrize(
    ("text", "encoding", "has_zone"),
    [
        (grafana(",", lambda at: str(round(at * 1000)), str), "utf-8", True),
        (grafana(",", wall, lambda size: f"{size / MIB:.2f} MiB", "sep=,\r\n"), "utf-8-sig", False),
        (grafana(";", wall, lambda size: f"{size / MIB:.2f} MiB".replace(".", ",")), "utf-8", False),
        (grafana("\t", lambda at: wall(at).replace(" ", "T") + "Z", str), "utf-16", True),
        (grafana(",", wall, lambda size: f'"{size:,}"', "Memory usage\r\n\r\n"), "utf-8", False),
        (
            grafana("; ", lambda at: wall(at).replace("-", "/"), lambda size: f"{size:,}".replace(",", ".")),
            "utf-8",
            False,
        ),
    ],
)
def test_grafanas_csv_gives_the_same_samples_without_the_limits_line(tmp_path, text, encoding, has_zone):
    records = read(tmp_path, text, encoding)
    assert samples(records) == EXPECTED
    assert {series.has_zone for series in records.series} == {has_zone}


def test_stale_markers_and_infinities_are_no_samples(tmp_path):
    odd = series(Metric.WORKING_SET, zip(TIMES, ["NaN", "+Inf", "4096", "-Inf"], strict=True), pod="a", container="b")
    assert samples(read(tmp_path, answer([odd]))) == [("a", round(TIMES[2] * 1000), 4096)]


def test_an_impossible_size_or_time_is_no_sample(tmp_path):
    points = [(TIMES[0], "1e300"), (TIMES[1], -4096), (TIMES[2], 4096), (1e12, 4096)]
    odd = series(Metric.WORKING_SET, points, pod="a", container="b")
    assert samples(read(tmp_path, answer([odd]))) == [("a", round(TIMES[2] * 1000), 4096)]


def test_a_cut_answer_keeps_its_whole_series(tmp_path):
    records = read(tmp_path, answer(SAVED)[:-30])
    assert samples(records) == EXPECTED[:4]
    assert "cut short" in records.problems[0].what


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (answer([]), "holds no series"),
        (answer(SAVED[1:2]), "no memory or disk series"),
        ('{"status":"error","errorType":"bad_data","error":"parse error at \\"x\\""}', 'parse error at "x"'),
        (answer([series("", [(START, 0.25)], pod="a", container="b")]), "not memory in bytes"),
        ('"Time","web-0"\n2026-03-14 09:20:00,12.5%\n', "not memory in bytes"),
        ('"Time","web-0"\n03/04/2026 09:20:00,12 MiB\n', "day and month cannot be told apart"),
    ],
)
def test_metrics_of_no_use_are_refused_with_the_reason(text, said):
    result = run("analyze", "-", stdin=text)
    assert result.exit_code == 2
    assert said in result.stderr


@pytest.mark.parametrize("extra", [{"warnings": ["store 10.0.0.1 is down"]}, {"isPartial": True}])
def test_a_partial_answer_is_read_and_named(tmp_path, extra):
    records = read(tmp_path, json.dumps(json.loads(answer(SAVED)) | extra))
    assert samples(records) == EXPECTED
    assert "incomplete" in records.problems[0].what


def test_each_level_of_cgroup_is_told_apart(tmp_path):
    pod = "/kubepods.slice/kubepods-pod" + "a" * 32 + ".slice"
    labels = [
        {"id": "/"},
        {"id": "/kubepods.slice"},
        {"id": "/kubepods.slice/kubepods-burstable.slice"},
        {"id": "/system.slice/backup.service"},
        {"id": pod, "pod": "p"},
        {"id": f"{pod}/cri-containerd-{'b' * 64}.scope", "pod": "p", "image": "pause"},
        {"id": f"{pod}/crio-{'c' * 64}.scope", "pod": "p", "container": "POD"},
        {"id": f"{pod}/crio-{'d' * 64}.scope", "pod": "exporter", "exported_pod": "p", "container": "app"},
    ]
    records = read(tmp_path, answer([series(Metric.WORKING_SET, [(START, 1)], **label) for label in labels]))
    assert [(series.cgroup, series.pod) for series in records.series] == [
        (Cgroup.NODE, None),
        (Cgroup.ALL_PODS, None),
        (Cgroup.UNIT, None),
        (Cgroup.POD, "p"),
        (Cgroup.CONTAINER, "p"),
    ]


def test_series_pasted_under_a_pod_table_add_to_its_row():
    labels = 'namespace="shop",pod="web-0",uid="0b1c2d3e-0000-4000-8000-000000000001",container="app"'
    (finding,) = findings_in(
        "NAME    READY   STATUS      RESTARTS      AGE   IP         NODE\n"
        "web-0   0/1     OOMKilled   2 (20s ago)   5m    10.0.0.3   node-a\n\n"
        f'kube_pod_container_status_last_terminated_reason{{{labels},reason="OOMKilled"}} 1\n'
        f"kube_pod_container_status_last_terminated_exitcode{{{labels}}} 137\n"
    )
    assert [finding[key] for key in ("namespace", "node", "container", "exit_code")] == ["shop", "node-a", "app", 137]
    assert {citation["line"] for citation in finding["evidence"]} == {2, 4}


def kills(report):
    return sorted(
        (finding["pod"], finding["time_latest"][:19]) for finding in report["findings"] if finding["kind"] == "oom_kill"
    )


@pytest.mark.parametrize("other", ["pods.json.gz", "dmesg.txt.gz"])
@pytest.mark.parametrize(
    "without", ["nothing", "_timestamp", "kube_pod_container_info", "state_started", "restarts_total"]
)
def test_a_kill_in_the_series_merges_with_its_other_sightings(tmp_path, other, without):
    kept = [series for series in saved_series("limits") if without not in series["metric"]["__name__"]]
    (tmp_path / "metrics.json").write_text(answer(kept))
    pods = [pod.partition("-")[0] for pod, _ in kills(analyze(tmp_path / "metrics.json", HISTORY / "limits" / other))]
    assert {name: pods.count(name) for name in pods} == {"api": 3, "export": 2, "mailer": 2, "render": 1, "search": 7}


def test_series_split_over_files_give_the_findings_of_one(tmp_path):
    for at, saved in enumerate(saved_series("limits")):
        with open(tmp_path / f"{saved['metric']['__name__']}.json", "a") as file:
            half = len(saved["values"]) // 2 + at % 2
            file.write(answer([saved | {"values": part} for part in (saved["values"][half:], saved["values"][:half])]))
    assert kills(analyze(tmp_path)) == kills(analyze(HISTORY / "limits" / "metrics.json.gz"))


def test_evictions_in_the_series_take_their_cause_from_the_nodes_condition():
    evicted = [
        finding
        for finding in analyze(HISTORY / "neighbours" / "metrics.json.gz")["findings"]
        if finding["kind"] == "eviction"
    ]
    assert [(finding["pod"].partition("-")[0], finding["cause"], finding["basis"]) for finding in evicted] == [
        (name, "memory_pressure", "inferred") for name in ("preview", "front", "reindex")
    ]
    events = json.loads(gzip.decompress((HISTORY / "neighbours" / "events.json.gz").read_bytes()))["items"]
    times = sorted(event["firstTimestamp"][:19] for event in events if event["reason"] == "Evicted")
    assert all(
        finding["time_earliest"][:19] <= at <= finding["time_latest"][:19]
        for finding, at in zip(evicted, times, strict=True)
    )


def test_evidence_without_metrics_never_imports_polars():
    program = f"import sys; from forensics.cli.commands import cli; cli(['analyze', {str(DEMO / 'dmesg.txt')!r}, {str(HISTORY / 'limits' / 'workloads.json.gz')!r}], standalone_mode=False); sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize("cell", ["n/a", "#DIV/0!", "+Inf"])
def test_a_cell_without_a_number_in_the_first_row_costs_only_itself(cell, tmp_path):
    text = f"Time,web-0\n2026-03-14 09:00:00,{cell}\n2026-03-14 09:00:15,{MIB}\n"
    assert [value for _, _, value in samples(read(tmp_path, text))] == [MIB]


def test_an_answer_whose_values_come_first_is_told_how_to_be_read():
    text = json.dumps({"data": {"result": [dict(reversed(SAVED[0].items()))]}})
    assert any("jq -S" in note for note in analyze("-", DEMO, stdin=text)["notes"])
