"""The ticket's return trip, and where a ticket and its map may be written."""

import io
import json
import zipfile

import pytest
from support import DEMO, FIXTURES, analyze, run, run_process

STORED = FIXTURES / "stored" / "1"
NAMED = ("id", "node", "namespace", "workload", "pod", "pod_uid", "container", "container_id", "image")


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sent")
    assert run("ticket", DEMO, "--output-file", folder / "t.zip").exit_code == 0
    return analyze(folder / "t.zip"), folder / "t.map.json"


def revealed(text, map_file):
    result = run("reveal", "-", "--map", map_file, stdin=text)
    assert result.exit_code == 0, result.output
    return result.stdout


def written(tmp_path, **names):
    (tmp_path / "m.json").write_text(json.dumps({"kube_inquest_map": 1, "names": names}))
    return tmp_path / "m.json"


def test_every_name_and_id_of_the_report_comes_back(sent):
    back, real = json.loads(revealed(json.dumps(sent[0]), sent[1])), analyze(DEMO)
    for part, fields in (("findings", NAMED), ("problems", ("id", "culprit")), ("incidents", ("id",))):
        assert {repr([item[name] for name in fields]) for item in back[part]} == {
            repr([item[name] for name in fields]) for item in real[part]
        }


def test_a_short_id_gives_the_whole_real_one(sent):
    problem = sent[0]["problems"][0]["id"]
    assert revealed(f"See {problem[:14]}.", sent[1]) == f"See {analyze(DEMO)['problems'][0]['id']}."


def test_a_released_map_gives_names_and_uids():
    (finding,) = [finding for finding in analyze(STORED / "ticket.zip")["findings"] if finding["kind"] == "oom_kill"][
        :1
    ]
    node, uid = revealed(f"{finding['node']} {finding['pod_uid']}", STORED / "ticket.map.json").split()
    assert node == "worker-1"
    assert uid.replace("-", "") in json.loads((STORED / "ticket.map.json").read_text())["names"]["id"]


def test_only_whole_stand_ins_are_replaced_and_only_once(tmp_path):
    names = written(tmp_path, node={"node-2": "node-1", "b": "node-2"}, pod={"web\x1b[2J": "pod-1"})
    assert revealed("Node-1, node-2's `node-1`; my-node-1 node-12", names) == "node-2, b's `node-2`; my-node-1 node-12"
    assert "\x1b" not in revealed("pod-1", names)
    assert "does not hold node-12" in run("reveal", "-", "--map", names, stdin="node-12").stderr


@pytest.mark.parametrize(("saved", "read"), [("utf-8-sig", "utf-8"), ("utf-16", "utf-8"), ("cp1252", "cp1252")])
def test_a_reply_as_windows_saves_it(saved, read, tmp_path):
    result = run("reveal", "-", "--map", written(tmp_path, node={"a": "node-1"}), stdin="é node-1\r\n".encode(saved))
    assert result.stdout_bytes == "é a\r\n".encode(read)


@pytest.mark.parametrize(
    ("reply", "saved", "words"),
    [
        (b"PK\3\4\0\0", '{"kube_inquest_map": 2}', "not plain text"),
        (b"a", '{"kube_inquest_map": 3, "names": 1}', "upgrade kube-inquest"),
        (b"a", "{}", "cannot be opened as a map"),
    ],
)
def test_what_cannot_be_revealed_is_refused(reply, saved, words, tmp_path):
    (tmp_path / "m.json").write_text(saved)
    result = run("reveal", "-", "--map", tmp_path / "m.json", stdin=reply)
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_a_dash_writes_the_zip_to_stdout_and_the_map_where_it_is_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run("ticket", DEMO, "--output-file", "-", "--map", "names.json")
    assert "summary.md" in zipfile.ZipFile(io.BytesIO(result.stdout_bytes)).namelist()
    assert [path.name for path in tmp_path.iterdir()] == ["names.json"]


def test_no_map_is_written_beside_a_stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for stream in ("-", "/dev/stdout"):
        result = run("ticket", DEMO, "--output-file", stream)
        assert (result.exit_code, "--map FILE" in result.stderr, list(tmp_path.iterdir())) == (2, True, [])
    piped = run_process("ticket", DEMO, "--output-file", "/dev/stdout", "--map", tmp_path / "names.json")
    assert zipfile.ZipFile(io.BytesIO(piped.stdout)).testzip() is None


@pytest.mark.parametrize("command", [("export", "--output-dir"), ("ticket", "--output-file")])
def test_a_failed_write_is_one_line_and_leaves_nothing(command, tmp_path):
    resource = pytest.importorskip("resource")
    result = run_process(
        command[0],
        DEMO,
        command[1],
        tmp_path / "out",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (512, 512)),
    )
    assert (result.returncode, result.stderr.count(b"\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert b"cannot be written" in result.stderr
