"""No evidence is skipped for its name or a hole in it, and nothing else is taken for evidence."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import DEMO, analyze, verdicts
from support.folders import DMESG, KUBECONFIG, QUOTED, laid_out, pack, pids

EVENTS = DEMO / "events.json"
STATUS = "Name:\tsshd\nUmask:\t0022\nState:\tS (sleeping)\nTgid:\t913\nPid:\t913\nVmRSS:\t    5120 kB\n"


@pytest.fixture(params=["folder", "archive"])
def bundle(request, tmp_path):
    if request.param == "folder":
        return lambda members: laid_out(tmp_path / "in", members)
    return lambda members: pack(tmp_path / "in.tar", members)


def sources(report):
    return [source["source"].rpartition("/in/")[2] for source in report["sources"]]


def test_links_to_files_and_folders_are_followed(tmp_path):
    laid_out(tmp_path, {"in/a": "", "kept/events.json": EVENTS})
    (tmp_path / "in" / "dmesg").symlink_to(DMESG)
    (tmp_path / "in" / "cluster").symlink_to("../kept")
    assert verdicts(analyze(tmp_path / "in")) == verdicts(analyze(DMESG, EVENTS))


def test_loops_and_second_names_read_nothing_twice(tmp_path):
    folder = laid_out(tmp_path, {"in/z/dmesg": DMESG, "beside": QUOTED}) / "in"
    links = {"a": "z/dmesg", "b": "z", "z/up": "..", "z/out": "../..", "here": ".", "one": "two", "two": "one"}
    for link, target in links.items():
        (folder / link).symlink_to(target)
    report = analyze(folder, folder / "b")
    assert (sources(report), pids(report)) == (["z/dmesg"], [500])
    assert any("one is a link that leads nowhere" in note for note in report["notes"])


def test_a_bundles_link_never_leads_to_this_machines_files(tmp_path):
    laid_out(tmp_path, {"in/sos_commands/kernel/dmesg": DMESG, "own.log": QUOTED})
    (tmp_path / "in" / "messages").symlink_to(tmp_path / "own.log")
    report = analyze(tmp_path / "in")
    assert pids(report) == [500]
    assert any("leaves its bundle" in note for note in report["notes"])


@pytest.mark.parametrize(
    "name",
    [
        "secrets/dmesg", "pki/dmesg", "prod/environment", "incident/node-1/logs.txt", "gpu-worker/pods/dmesg",
        "a/podlogs/dmesg", "kubernetes-logs/dmesg", "bad-kubeconfig-dmesg", "dmesg.key", "usr/bob/dmesg",
        "sos_commands/kubernetes/kubectl_--kubeconfig_.etc.admin.conf_get_--namespace_logs_events",
        "sos_commands/kubernetes/kubectl_--kubeconfig_.etc.admin.conf_get_--namespace_external-secrets_events",
    ],
)  # fmt: skip
def test_a_name_alone_skips_nothing(name, bundle):
    assert pids(analyze(bundle({name: DMESG}))) == [500]


@pytest.mark.parametrize(
    ("name", "mark"),
    [
        ("d/shop/cart/logs.txt", "d/nodes.json"),
        ("d/gpu/pods/a/0.log", "d/kind-version.txt"),
        ("d/k3s/podlogs/shop-cart", "d/systeminfo/dfh"),
        ("sos_commands/kubernetes/pods/kubectl_--kubeconfig_.a_--namespace_shop_logs_cart", "version.txt"),
    ],
)
def test_an_applications_log_is_skipped_in_its_layout(name, mark, bundle):
    assert pids(analyze(bundle({name: QUOTED, mark: "{}", "dmesg": DMESG}))) == [500]


@pytest.mark.parametrize("before", ["", "{}\n", "apiVersion: v1\nitems: []\nkind: PodList\n"])
def test_a_dumped_applications_log_is_known_by_its_content(before, bundle):
    log = f"==== START logs for container a of pod b/c ====\n{QUOTED}==== END logs for container a of pod b/c ====\n"
    assert pids(analyze(bundle({"a.txt": before + log, "dmesg": DMESG}))) == [500]


@pytest.mark.parametrize(
    "content",
    [
        KUBECONFIG,
        f"-----BEGIN RSA PRIVATE KEY-----\n{QUOTED}",
        json.dumps({"kind": "Secret", "stringData": {"a": QUOTED}}),
    ],
    ids=["kubeconfig", "key", "secret"],
)
def test_credentials_are_known_by_their_content(content, bundle):
    report = analyze(bundle({"notes.txt": content, "dmesg": DMESG}))
    assert pids(report) == [500]
    assert any("notes.txt holds credentials" in note for note in report["notes"])


def test_openshifts_kubelet_conf_is_settings(bundle):
    config = "kind: KubeletConfiguration\napiVersion: kubelet.config.k8s.io/v1beta1\nimageGCHighThresholdPercent: 70\n"
    (node,) = analyze(bundle({"etc/kubernetes/kubelet.conf": config}))["nodes"]
    assert ("imageGCHighThresholdPercent", "70") in [(setting["key"], setting["value"]) for setting in node["settings"]]


@pytest.mark.parametrize("size", [20, 4096, (17 << 20) + 3])
@pytest.mark.parametrize("at", [0, 1, 300])
def test_a_run_of_nuls_costs_nothing(size, at):
    lines = DMESG.read_bytes().splitlines(keepends=True)
    holed = b"".join([*lines[:at], bytes(size), *lines[at:]])
    assert analyze("-", stdin=holed)["findings"] == analyze("-", stdin=b"".join(lines))["findings"]


def test_a_process_is_no_pod(bundle):
    report = analyze(bundle({"proc/913/status": STATUS, "dmesg": DMESG}))
    assert pids(report) == [500]
    assert [source for source in report["sources"] if "describe" in (source["format"] or "")] == []


@pytest.mark.parametrize(
    "layout", ["host-collectors/{node}/{collector}/{file}", "host-collectors/{collector}/{node}/{file}"]
)
def test_each_node_in_a_bundle_has_its_own_zone(layout, bundle):
    members = {}
    for node, zone in (("n1", "Asia/Tokyo"), ("n2", "UTC")):
        members[layout.format(node=node, collector="system", file="time.json")] = json.dumps({"timezone": zone})
        line = f"Mar 14 18:15:00 {node} kernel: {QUOTED.replace('9999', node[1] * 4)}"
        members[layout.format(node=node, collector="journald", file="kernel.txt")] = line
    found = analyze(bundle(members), "--year", "2026")["findings"]
    assert {finding["node"]: finding["time"][11:16] for finding in found} == {"n1": "09:15", "n2": "18:15"}


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(QUOTED.encode())

        def log_message(self, *_):
            pass

    asked = []
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", asked
        running.shutdown()


def test_a_url_is_sent_as_written(server, monkeypatch):
    url, asked = server
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert pids(analyze(f"{url}/a%3Ab%7E c.log?sig=a%2Fb%3D%3A")) == [9999]
    assert asked == ["/a%3Ab%7E%20c.log?sig=a%2Fb%3D%3A"]


def test_a_url_goes_through_the_proxy_of_the_environment(server, monkeypatch):
    url, asked = server
    for name in ("no_proxy", "NO_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTP_PROXY", url)
    assert pids(analyze(f"{url}/dmesg")) == [9999]
    assert asked == [f"{url}/dmesg"]  # Only a proxy is sent the whole URL.
