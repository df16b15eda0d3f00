"""Commands, filters and files, as a script would use them."""

import json
import re
import shutil
import subprocess
import sys

import jsonschema
import pytest
from support import CAPTURES, COMMAND, DEMO, FIXTURES, ROOT, analyze, run, run_process

from forensics.problems.signatures import SIGNATURES
from reports.causes import CAUSES
from reports.document import json_schema

HEALTHY = CAPTURES["healthy"]


def subjects(*arguments):
    return sorted(finding["pod"] or finding["kind"] for finding in analyze(DEMO, *arguments)["findings"])


def test_filters():
    assert subjects("--pod", "c*") == subjects("--pod", "shop/cart") == ["cart", "node_pressure", "thumbnailer"]
    assert subjects("--pod", "thumbnailer") == ["thumbnailer"]
    assert (
        subjects("-n", "batch")
        == subjects("--kind", "oom_kill")
        == subjects("--until", "2027-01-02 13:42:10 +09:00")
        == ["nightly-report"]
    )
    assert subjects("--image", "*pause*") == ["image_deletion"]
    assert subjects("--since", "2027-01-02T04:45Z") == ["image_deletion"] * 4 + ["image_gc"]
    assert subjects("--node", "worker-1") == subjects()


def test_an_undated_finding_may_be_in_any_range():
    assert analyze(DEMO / "kubelet.log", "--since", "2030-01-01")["findings"]


def test_an_id_prefix_must_be_unique():
    assert subjects("--id", "oom-") == ["nightly-report"]
    assert "matches evict-" in run("analyze", DEMO, "--id", "evict").stderr


def test_filters_that_match_nothing_do_not_claim_no_incident():
    assert analyze(DEMO, "--node", "other")["headline"] == "The filters match none of the 9 findings in this evidence."


@pytest.mark.parametrize(
    "arguments",
    [["--since", "last night"], ["--timezone", "CST"], ["--year", "27"], ["--output-file", "/nowhere/a.json"]],
)
def test_bad_options_exit_2(arguments):
    assert run("analyze", DEMO, *arguments).exit_code == 2


def test_exit_code():
    assert [run("analyze", path, *flag).exit_code for path in (DEMO, HEALTHY) for flag in ([], ["--exit-code"])] == [
        0,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("json", "{"), ("html", "<!doctype"), ("md", "# "), ("csv", "id,kind"), ("txt", "3 problems")],
)
def test_a_report_in_the_evidence_folder_is_neither_read_nor_in_the_way(suffix, start, tmp_path):
    folder = shutil.copytree(DEMO, tmp_path / "in")
    before = analyze(folder)["findings"]
    for _ in range(2):
        assert run("analyze", folder, "--output-file", folder / f"report.{suffix}").exit_code == 0
    assert (folder / f"report.{suffix}").read_text().startswith(start)
    assert analyze(folder)["findings"] == before


def test_output_never_replaces_an_input(tmp_path):
    folder = shutil.copytree(DEMO, tmp_path / "in")
    (tmp_path / "link").symlink_to(folder / "pods.json")
    for given, target in ((folder, folder / "pods.json"), (folder / "pods.json", tmp_path / "link")):
        assert run("analyze", given, "--output-file", target).exit_code == 2
    with open(folder / "pods.json") as redirected:
        assert run_process("analyze", "-", "--output-file", folder / "pods.json", stdin=redirected).returncode == 2
    assert (folder / "pods.json").read_bytes() == (DEMO / "pods.json").read_bytes()


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    (target := tmp_path / "r.json").write_text("old")
    monkeypatch.setattr("os.replace", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
    assert run("analyze", DEMO, "--output-file", target).exit_code == 130
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("r.json", "old")]


def test_a_closed_pipe_ends_quietly():
    with subprocess.Popen(
        [*COMMAND, "analyze", CAPTURES["oom-cgroup-v1"], "-o", "html"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=ROOT,
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("output", ["text", "json", "markdown", "html", "csv"])
def test_a_saved_report_renders_the_same_again(output):
    saved = run("analyze", DEMO, "-o", "json").stdout
    assert run("analyze", "-", "-o", output, stdin=saved).stdout == run("analyze", DEMO, "-o", output).stdout


def test_a_report_from_a_later_release_says_to_upgrade():
    assert "upgrade" in run("analyze", "-", stdin='{\n "schema_version": 2\n}\n').stderr


def test_reports_follow_the_published_schema():
    schema = json.loads((ROOT / "reports" / "schema.json").read_text())
    assert schema == json_schema(), "run: python -m reports.schema > reports/schema.json"
    for capture in CAPTURES.values():
        jsonschema.validate(analyze(capture), schema)


def test_every_cause_has_a_page_and_a_case():
    found = {
        (finding["kind"], finding["cause"])
        for path in (*CAPTURES.values(), *(FIXTURES / "pastes").glob("*.txt"))
        for finding in analyze(path)["findings"]
    }
    assert found == {(kind, cause) for cause, about in CAUSES.items() for kind in about.kinds}
    topics = [line.split()[0] for line in run("explain").stdout.splitlines()]
    assert set(topics) == {cause for _, cause in found} | {
        "qos",
        "exit-code-0",
        "eviction-ranking",
        "thresholds",
        "image-gc-vs-eviction",
        "oomkilled",
        "exit-code-137",
        "evicted",
        "requests",
        *(rule.name for rule in SIGNATURES),
    }
    for page in (run("explain", topic).stdout for topic in topics):
        assert max(map(len, page.splitlines())) <= 80
        assert set(re.findall(r"[\w-]+", page.partition("See also:")[2])) <= set(topics)


@pytest.mark.parametrize(
    ("words", "topic"),
    [
        ("OOMKilled", "oomkilled"),
        ("137", "exit-code-137"),
        ("exit code 0", "exit-code-0"),
        ("requests", "requests"),
        ("oom_score_adj", "qos"),
        ("Evicted", "evicted"),
        ("imageMaximumGCAge", "max_age"),
        ("SIGTERM", "grace_period"),
    ],
)
def test_a_page_is_found_by_the_words_that_people_search_for(words, topic):
    assert run("explain", *words.split()).stdout.startswith(run("explain", topic).stdout)


def test_a_page_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "explain", "qos"], stdout=full, stderr=subprocess.PIPE, cwd=ROOT, check=False)
    assert (done.returncode, done.stderr) == (2, b"Error: The output cannot be written: No space left on device\n")


def test_an_unknown_topic_gets_the_nearest():
    assert "memory_pressure" in run("explain", "memory-presure").stderr


@pytest.mark.parametrize("arguments", [["--help"], ["explain", "qos"], ["analyze", str(DEMO)]])
def test_polars_is_not_imported(arguments):
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments],
        capture_output=True,
        text=True,
        check=True,
        cwd=ROOT,
    ).stderr
    assert " click\n" in imports
    assert "polars" not in imports


def test_completion_offers_topics():
    assert "_KUBE_INQUEST_COMPLETE" in run("completion", "bash").stdout
    environment = {
        "_KUBE_INQUEST_COMPLETE": "bash_complete",
        "COMP_WORDS": "kube-inquest explain qo",
        "COMP_CWORD": "2",
    }
    assert run_process(env=environment).stdout.strip() == b"plain,qos"


def test_local_collection_takes_no_cluster_options():
    assert "--local takes no" in run("collect", "--local", "--node", "a", "--dry-run").output


@pytest.mark.parametrize(
    ("arguments", "spared"), [(["--help"], "msgspec"), (["analyze", DEMO / "pods.json"], "hyperscan")]
)
def test_a_command_imports_only_what_it_needs(arguments, spared):
    environment = {"PYTHONPROFILEIMPORTTIME": "1", "PYTHONPATH": ":".join(sys.path)}
    imports = run_process(*arguments, env=environment).stderr.decode()
    assert "click" in imports
    assert spared not in imports
