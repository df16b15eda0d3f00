"""--prometheus, against real servers and against a mock that misbehaves."""

import gzip
import json
import re
import socket
import ssl
import subprocess
import threading
import time
from base64 import b64encode
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from support import analyze, document, program, run
from support.curves import answer
from support.metrics_servers import (
    HISTORY,
    SINCE,
    UNTIL,
    get,
    prometheus,
    saved_series,
    unpack_database,
    victoria_metrics,
)

from forensics.collect.http import AskError, Server
from forensics.collect.logins import login_for
from forensics.collect.metrics.fetching import Answer, MetricsGap, fetch
from forensics.collect.metrics.scope import HOUR_S, Scope

RANGE = "--since", SINCE, "--until", UNTIL
PODS = HISTORY / "limits" / "pods.json.gz"
SECRET = "s3cr3t-t0ken"  # noqa: S105


def conclusions(report):
    return sorted(
        (
            problem["id"],
            problem["pattern"] or "",
            problem["count"],
            problem["basis"],
            json.dumps([problem["facts"], problem["change"]]),
        )
        for problem in report["problems"]
    ), [(finding["kind"], finding["cause"], finding["pod"], finding["time"]) for finding in report["findings"]]


@pytest.fixture(scope="module", params=[prometheus, victoria_metrics], ids=["Prometheus", "VictoriaMetrics"])
def serve(request):
    return request.param


@pytest.mark.parametrize("capture", ["limits", "neighbours"])
def test_a_real_server_gives_what_the_saved_file_does(serve, capture, tmp_path):
    saved, pods = HISTORY / capture / "metrics.json.gz", HISTORY / capture / "pods.json.gz"
    with serve(capture, tmp_path) as url:
        alone = analyze("--prometheus", url, *RANGE)
        beside = analyze(pods, "--prometheus", f"{url}/graph?g0.expr=up", "--until", UNTIL)
    assert conclusions(alone) == conclusions(analyze(saved))
    assert conclusions(beside) == conclusions(analyze(pods, saved))
    assert alone["findings"]
    assert alone["notes"] == []


def test_an_audit_asks_a_real_server_for_trends(serve, tmp_path):
    with serve("limits", tmp_path) as url:
        checks = document("audit", "--prometheus", url, "--until", "2027-01-02T09:48:00Z")["checks"]
    assert [check["workload"] for check in checks if check["check"] == "memory-growing-to-limit"] == ["Deployment/feed"]


def test_a_kernel_log_alone_gets_its_pods_names_from_the_server(tmp_path):
    with prometheus("limits", tmp_path) as url:
        report = analyze(HISTORY / "limits" / "dmesg.txt.gz", "--prometheus", url, *RANGE)
    assert len(report["findings"]) == 15
    assert {finding["container"] for finding in report["findings"]} == {"api", "export", "mailer", "render", "search"}


def test_a_query_that_is_too_large_for_the_server_is_halved(tmp_path):
    with prometheus("limits", tmp_path, "--query.max-samples=5000") as url:
        report = analyze("--prometheus", url, "--since", "2027-01-02T09:12:00Z", "--until", "2027-01-02T10:12:00Z")
    assert len(report["findings"]) == 15
    assert report["notes"] == []


def test_what_promtool_and_victoria_metrics_save_gives_the_same_findings(tmp_path):
    for name in ("dump", "export"):
        (tmp_path / name).mkdir()
    database = unpack_database("limits", tmp_path / "dump")
    dump = subprocess.run([program("promtool"), "tsdb", "dump", database], capture_output=True, check=True).stdout
    with victoria_metrics("limits", tmp_path / "export") as url:
        export = get(f"{url}/api/v1/export", b'match[]={job!=""}')
    expected = conclusions(analyze(HISTORY / "limits" / "metrics.json.gz"))
    assert conclusions(analyze("-", stdin=dump)) == expected
    assert conclusions(analyze("-", stdin=export)) == expected


def test_the_number_of_queries_does_not_grow_with_the_pods():
    def queries(pods):
        found = [
            {"metric": {"namespace": f"n{at % 90}", "pod": f"app{at}-0", "node": f"node-{at}"}} for at in range(pods)
        ]
        asked = []
        list(fetch(lambda path: asked.append(path) or answer(found).encode(), Scope(0, 24 * HOUR_S)))
        assert max(map(len, asked)) < 8000
        return len(asked)

    assert queries(1) == queries(70) == queries(5000)


@pytest.mark.parametrize("capture", ["limits", "neighbours", "../disk/logs", "../disk/volume"])
def test_a_real_prometheus_gives_the_same_problems_over_any_window(capture, tmp_path):
    end = datetime.fromtimestamp(max(row["values"][-1][0] for row in saved_series(capture)), UTC)
    files = [
        path for name in ("events.json.gz", "pods.json.gz") if "disk" in capture and (path := HISTORY / capture / name)
    ]
    with prometheus(capture, tmp_path) as url:
        for hours in (2, 24, 7 * 24):
            since, until = (end + timedelta(hours=it) for it in (-1, hours - 1))
            report = analyze(*files, "--prometheus", url, "--since", since.isoformat(), "--until", until.isoformat())
            assert conclusions(report) == conclusions(analyze(*files, HISTORY / capture / "metrics.json.gz")), hours


def test_memory_comes_only_as_it_was_stored_and_without_a_gap():
    asked, scope = [], Scope(0, 300 * HOUR_S, pods=("web-0",), times_s=(290 * HOUR_S,))
    list(fetch(lambda path: asked.append(path) or answer([]).encode(), scope))
    queries = [parse_qs(urlsplit(path).query) for path in asked if "container_memory_rss" in path]
    ends = [int(query["time"][0]) for query in queries]
    starts = [end - int(query["query"][0].rpartition("[")[2][:-2]) for end, query in zip(ends, queries, strict=True)]
    assert (ends[0], ends[1:], starts[-1]) == (300 * HOUR_S, starts[:-1], (290 - 7 * 24) * HOUR_S)


def relabelled(series, cluster):
    """Return a series as a store keeps it whose scraper does not honour kube-state-metrics' labels."""
    labels = series["metric"] | {"cluster": cluster}
    if labels["__name__"].startswith("kube_"):
        labels |= {f"exported_{name}": labels[name] for name in ("namespace", "pod", "container") if name in labels}
        labels |= {"namespace": "monitoring", "pod": "kube-state-metrics-0", "container": "main"}
    return series | {"metric": labels}


def test_a_managed_store_gives_this_clusters_series_one_name_at_a_time(tmp_path):
    def respond(request):
        if "__name__%3D~" in request.path:
            return 400, {}, '{"status":"error","error":"=~ is an unsupported matchtype for the __name__ label"}'
        return 200, {}, get(url + request.path)

    own = [relabelled(series, "prod") for series in saved_series("limits")]
    twins = json.loads(
        re.sub(
            r"([-_]4)[0-9a-f]{3}([-_])([0-9a-f]{4}[-_])[0-9a-f]{12}", r"\g<1>000\2\g<3>000000000000", json.dumps(own)
        )
    )
    twins = [series | {"metric": series["metric"] | {"cluster": "staging"}} for series in twins]
    with victoria_metrics("limits", tmp_path, [*own, *twins]) as url, mock(respond) as (address, _):
        report = analyze(PODS, "--prometheus", address, "--until", UNTIL)
    assert conclusions(report) == conclusions(analyze(PODS, HISTORY / "limits" / "metrics.json.gz"))
    assert {finding["cluster"] for finding in report["findings"]} == {"prod"}


def test_a_live_question_takes_nothing_from_a_store_of_other_clusters():
    def ask(path):
        is_ours = "uid%3D~" in path
        return answer([] if is_ours else [{"metric": {"cluster": "staging"}}]).encode()

    (gap,) = fetch(ask, Scope(0, HOUR_S, pods=("db-0",), known_uids=("1-2",), cluster="prod", is_live=True))
    assert "holds series of cluster staging" in gap.what


@pytest.mark.parametrize(
    ("host", "tool", "printed", "header"),
    [
        ("monitoring.googleapis.com", "gcloud", SECRET, f"Bearer {SECRET}"),
        ("ws-1.westeurope.prometheus.monitor.azure.com", "az", SECRET, f"Bearer {SECRET}"),
        (
            "aps-workspaces.eu-west-1.amazonaws.com",
            "aws",
            '{"AccessKeyId": "AK", "SecretAccessKey": "SK"}',
            "AWS4-HMAC-SHA256 Credential=AK/",
        ),
    ],
)
def test_a_clouds_own_host_gets_its_tools_login_and_no_other_host_does(
    host, tool, printed, header, tmp_path, monkeypatch
):
    (tmp_path / tool).write_text(f"#!/bin/sh\necho '{printed}'\n")
    (tmp_path / tool).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert login_for(host)(f"https://{host}/api/v1/query?query=up")["Authorization"].startswith(header)
    assert login_for(f"{host}.example") is None


def test_a_name_from_the_evidence_cannot_shape_a_query():
    asked = []
    scope = Scope(0, 60, ("shop",), ("web-0", 'x"} or secret{a="'), nodes=("n|.*",))
    list(fetch(lambda path: asked.append(path) or answer([]).encode(), scope))
    assert asked
    assert not any("secret" in path or "node%3D~" in path for path in asked)


def test_a_refused_query_costs_only_its_own_series():
    def ask(path):
        if "container_memory_rss" in path:
            raise AskError("refused a query (HTTP 422)", is_of_query=True)
        return answer([{"metric": {}}]).encode()

    found = list(fetch(ask, Scope(0, HOUR_S, pods=("web-0",))))
    assert [answer.name for answer in found if isinstance(answer, Answer)] == [
        "states-1.json",
        "cgroups-1.json",
        "owners-1.json",
    ]
    assert found[-1] == MetricsGap("refused a query (HTTP 422), so its memory series are incomplete")


@contextmanager
def mock(respond, context=None):
    """Serve `respond(handler)`, which returns a status, headers and a body. Yield the address and the requests."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self)
            status, headers, body = respond(self)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def test_a_store_like_mimir_gets_its_prefix_token_and_tenant():
    def respond(request):
        if not request.path.startswith("/prometheus/api/v1/"):
            return 404, {}, ""
        return 200, {"Content-Encoding": "gzip"}, gzip.compress(answer([]).encode())

    variables = {"KUBE_INQUEST_PROMETHEUS_TOKEN": f"{SECRET}\n", "KUBE_INQUEST_PROMETHEUS_TENANT": "team-a"}
    with mock(respond) as (address, seen):
        result = run("analyze", PODS, "--prometheus", address, "-o", "json", env=variables)
    assert "has no cAdvisor or kube-state-metrics series" in json.loads(result.stdout)["notes"][0]
    assert [request.path.startswith("/prometheus") for request in seen] == [False] + [True] * (len(seen) - 1)
    for request in seen:
        headers = [request.headers[name] for name in ("Authorization", "X-Scope-OrgID", "THANOS-TENANT")]
        assert headers == [f"Bearer {SECRET}", "team-a", "team-a"]
        assert "partial_response=false" in request.path


def echo(request):
    return json.dumps({"status": "error", "error": f"bad {request.headers['Authorization']} for {request.path[-30:]}"})


@pytest.mark.parametrize(
    ("respond", "said"),
    [
        (lambda request: (401, {}, echo(request)), "refused access (HTTP 401)"),
        (lambda request: (500, {}, echo(request)), "HTTP 500: bad"),
        (lambda request: (302, {"Location": f"/login?from={SECRET}"}, ""), "redirect"),
        (lambda request: (200, {}, f"<html>Sign in {SECRET}</html>"), "login page"),
        (lambda request: (200, {"Content-Encoding": "gzip"}, "not gzip"), "could not be reached"),
        (lambda request: (404, {}, ""), "no Prometheus API"),
    ],
)
@pytest.mark.parametrize("way", ["token", "password", "parameter"])
def test_a_failure_is_a_note_without_credentials_and_the_rest_is_analysed(respond, said, way):
    with mock(respond) as (address, seen):
        options = {
            "token": (address, "--prometheus-token", SECRET),
            "password": (f"http://me:{SECRET}@{address}",),
            "parameter": (f"http://{address}/?authKey={SECRET}",),
        }
        result = run("analyze", PODS, "-o", "json", "--prometheus", *options[way])
    report = json.loads(result.stdout)
    assert said in report["notes"][0]
    assert len(report["findings"]) == len(analyze(PODS)["findings"])
    assert len(seen) <= 2
    assert SECRET not in result.output
    assert b64encode(f"me:{SECRET}".encode()).decode() not in result.output


def test_a_slow_server_is_given_up():
    with mock(lambda _: time.sleep(1) or (200, {}, "")) as (address, _):
        assert list(fetch(Server(address, timeout_s=0.1), Scope(0, 60))) == [MetricsGap("did not answer within 0.1 s")]


def test_a_server_that_is_down_and_the_only_input_is_an_error():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = run("analyze", "--prometheus", f"127.0.0.1:{unused.getsockname()[1]}")
    assert result.exit_code == 2
    assert "could not be reached (Connection refused)" in result.stderr


def test_a_private_certificate_needs_its_ca(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run([program("openssl"), *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with mock(lambda _: (200, {}, answer([])), context) as (address, _):
        assert "--prometheus-ca" in analyze(PODS, "--prometheus", f"https://{address}")["notes"][0]
        trusted = analyze(PODS, "--prometheus", f"https://{address}", "--prometheus-ca", certificate)
    assert "has no cAdvisor" in trusted["notes"][0]


@pytest.mark.parametrize("url", [f"ftp://me:{SECRET}@host", f"http://me:{SECRET}/x@host", "http://"])
def test_a_bad_url_is_refused_without_being_repeated(url):
    result = run("analyze", "--prometheus", url)
    assert result.exit_code == 2
    assert "--prometheus: the URL" in result.stderr
    assert SECRET not in result.output
