"""Parquet exports, and what earlier releases stored."""

import json
import re

import polars as pl
import pytest
from support import CAPTURES, DEMO, FIXTURES, ROOT, analyze, run, verdicts

from parsers.files.listing import inputs
from parsers.read import read_source
from parsers.records.dataframes import data_frames, from_data_frames

STORED = FIXTURES / "stored"


def exported(tmp_path, *arguments, name="out"):
    assert run("export", *arguments, "--output-dir", tmp_path / name).exit_code == 0
    return tmp_path / name


def test_frames_survive_polars():
    for source in inputs([str(DEMO), str(FIXTURES / "history" / "limits" / "workloads.json.gz")]):
        records = read_source(source)
        assert from_data_frames(data_frames(records)) == records


@pytest.mark.parametrize("name", CAPTURES)
def test_an_export_gives_the_same_findings(name, tmp_path):
    same = ("id", "summary", "time")
    assert verdicts(analyze(exported(tmp_path, CAPTURES[name])), *same) == verdicts(analyze(CAPTURES[name]), *same)


def test_root_causes_are_exported_and_not_read_back_as_evidence(tmp_path):
    folder, problems = exported(tmp_path, DEMO), analyze(DEMO)["problems"]
    rows = pl.read_parquet(folder / "root_causes.parquet").to_dicts()
    assert [(row["id"], row["culprit"], row["findings"], json.loads(row["actions"])) for row in rows] == [
        (problem["id"], problem["culprit"], problem["findings"], problem["actions"]) for problem in problems
    ]
    assert run("analyze", folder / "root_causes.parquet").exit_code == 2


def test_an_export_joins_other_evidence(tmp_path):
    logs, rest = sorted(DEMO.glob("*.log")), [DEMO / "dmesg.txt", *DEMO.glob("*.json")]
    for others in (rest, [DEMO], [exported(tmp_path, *rest, name="rest")]):
        assert verdicts(
            analyze(exported(tmp_path, *logs, name=str(len(others)) + others[0].name), *others), "id"
        ) == verdicts(analyze(DEMO), "id")


def test_a_folder_with_files_is_not_written_over(tmp_path):
    (tmp_path / "mine").write_text("x")
    assert run("export", DEMO, "--output-dir", tmp_path).exit_code == 2


def test_the_documented_schema_and_query_hold(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "export.md").read_text()
    for path in exported(tmp_path, DEMO, name="frames").iterdir():
        assert [name for name in (path.stem, *pl.read_parquet_schema(path)) if f"`{name}`" not in page] == []
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], scope := {})  # noqa: S102
    assert scope["worst"].select("pod", "over_request_mib").rows() == [("cart", 641), ("thumbnailer", 78)]


@pytest.mark.parametrize("name", ["report.json", "ticket.zip", "export"])
def test_format_version_1_opens_whole(name):
    assert verdicts(analyze(STORED / "1" / name)) == verdicts(analyze(DEMO))


def test_format_version_1_of_a_collected_bundle_and_a_map_open_whole(tmp_path):
    assert {finding["kind"] for finding in analyze(STORED / "1" / "collected.tar.gz")["findings"]} >= {
        "oom_kill",
        "eviction",
    }
    run("ticket", DEMO, "--map", STORED / "1" / "ticket.map.json", "--output-file", tmp_path / "t.zip")
    old, new = (
        json.loads(path.read_text())["names"] for path in (STORED / "1" / "ticket.map.json", tmp_path / "t.map.json")
    )
    assert {kind: {name: new[kind][name] for name in names} for kind, names in old.items()} == old


def test_a_collected_bundle_of_a_later_format_is_noted(tmp_path):
    (tmp_path / "collection.json").write_text('{"kube_inquest_bundle": 2}')
    assert any("upgrade" in note for note in analyze(tmp_path, DEMO)["notes"])


@pytest.mark.parametrize("version", ["2", "3"])
@pytest.mark.parametrize("name", ["export", "ticket.zip"])
def test_later_format_versions_open_whole(name, version):
    opened, saved = (analyze(STORED / version / file) for file in (name, "report.json"))
    assert verdicts(opened) == verdicts(saved)
    assert [problem["pattern"] for problem in opened["problems"]] == [
        problem["pattern"] for problem in saved["problems"]
    ]


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_stored_map_reveals_its_names(version):
    stored = STORED / version
    culprit = analyze(stored / "ticket.zip")["problems"][0]["culprit"]["name"]
    assert run("reveal", "-", "--map", stored / "ticket.map.json", stdin=culprit).stdout.strip() == "Pod/cart"
