"""Log stores on loopback: moto for CloudWatch, and mocks of Cloud Logging and Loki. No live store is ever asked."""

import gzip
import json
import re
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from support import program
from support.cluster import free_ports
from support.metrics_servers import get, wait_for


@contextmanager
def serving(respond):
    """Serve `respond(path, body, headers)`, which returns a status and JSON or text. Yield the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
            status, answer = respond(self.path, body, self.headers)
            data = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_POST = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def iso(time_us):
    return f"{datetime.fromtimestamp(time_us / 1e6, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def gcloud_variables(url):
    program("gcloud")
    return {
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_LOGGING": f"{url}/",
        "CLOUDSDK_AUTH_ACCESS_TOKEN": "dummy",
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
    }


def aws_variables(url):
    program("aws")
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class CloudLogging:
    """Honours log names, times and the pattern of a resource's name, and pages by a hundred."""

    def __init__(self, entries):
        self.entries, self.filters = entries, []
        self.fails_from_page = None

    def __call__(self, _path, body, _headers):
        request = json.loads(body)
        wanted, page = request["filter"], int(request.get("pageToken", 0))
        self.filters.append(wanted)
        if self.fails_from_page is not None and page >= self.fails_from_page:
            return 403, {"error": {"code": 403, "status": "PERMISSION_DENIED", "message": "Permission denied"}}
        logs, (since, until) = re.findall(r'log_id\("(.*?)"\)', wanted), re.findall(r'timestamp.="(.*?)Z"', wanted)
        pods = next(iter(re.findall(r'resourceName=~"(.*?)"', wanted)), "")
        found = [
            entry
            for entry in self.entries
            if entry["logName"].partition("/logs/")[2] in logs and since <= entry["timestamp"][:19] <= until
            if re.search(pods, entry.get("protoPayload", {}).get("resourceName", ""))
        ]
        more = {"nextPageToken": str(page + 1)} if len(found) > 100 * (page + 1) else {}
        return 200, {"entries": found[100 * page : 100 * (page + 1)], **more}


@contextmanager
def cloudwatch(groups, folder):
    """Yield moto's URL. `groups` gives each group's streams, and each stream's times and messages."""
    url = f"http://127.0.0.1:{(port := free_ports(1)[0])}"

    def call(action, **body):
        scope = "test/20270101/eu-west-1/logs/aws4_request"
        headers = {"X-Amz-Target": f"Logs_20140328.{action}", "Content-Type": "application/x-amz-json-1.1"}
        headers["Authorization"] = f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"
        build_opener(ProxyHandler({})).open(Request(url, json.dumps(body).encode(), headers)).close()

    command = [program("moto_server"), "-H", "127.0.0.1", "-p", str(port)]
    with (folder / "moto.log").open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            wait_for(lambda: get(f"{url}/moto-api/"))
            for group, streams in groups.items():
                call("CreateLogGroup", logGroupName=group)
                for stream, rows in streams.items():
                    events = [{"timestamp": time_us // 1000, "message": json.dumps(row)} for time_us, row in rows]
                    call("CreateLogStream", logGroupName=group, logStreamName=stream)
                    call("PutLogEvents", logGroupName=group, logStreamName=stream, logEvents=events)
            yield url
        finally:
            server.kill()


class MockLoki:
    """Follows Loki's API: `start` is inclusive and `end` is not, and `limit` spans all streams and marks no cut."""

    def __init__(self, rows, tenant=None):
        self.rows, self.tenant, self.pages = sorted(rows, key=lambda row: row[0]), tenant, 0

    def __call__(self, path, _body=b"", headers=None):
        url = urlsplit(path)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        if self.tenant and (headers or {}).get("X-Scope-OrgID") != self.tenant:
            return 401, "no org id"
        selector, _, words = (query.get("query") or query["match[]"]).partition(" |~ ")
        matchers = re.findall(r'(\w+)=(~?)"(.*?)"', selector)
        found = [
            (time_us * 1000, labels, line)
            for time_us, labels, line in self.rows
            if all(
                re.fullmatch(it if is_pattern else re.escape(it), labels.get(name, ""))
                for name, is_pattern, it in matchers
            )
            if re.search(words.strip("`"), line)
        ]
        if url.path.endswith("/series"):
            return 200, {"status": "success", "data": list({str(row[1]): row[1] for row in found}.values())}
        if int(query["limit"]) > 5000:
            return 400, "max entries limit per query exceeded"
        self.pages += 1
        streams = {}
        for time_ns, labels, line in [row for row in found if int(query["start"]) <= row[0] < int(query["end"])][
            : int(query["limit"])
        ]:
            streams.setdefault(str(labels), {"stream": labels, "values": []})["values"].append([str(time_ns), line])
        return 200, {"status": "success", "data": {"resultType": "streams", "result": list(streams.values())}}
