"""Each renderer's layout, and that text from evidence stays text."""

import csv
import io
import json
import os
import pty
import shlex
import subprocess

import pytest
from markdown_it import MarkdownIt
from support import CAPTURES, COMMAND, DEMO, ROOT, analyze, hostile_pods, run
from support.saved_reports import one_problem_each, saved_fleet


@pytest.mark.parametrize("name", CAPTURES)
def test_text_fits_80_columns_except_for_commands(name):
    lines = run("analyze", CAPTURES[name]).stdout.splitlines()
    assert [
        line
        for line in lines
        if len(line) > 80 and not line.strip().startswith(("journalctl", "kubectl", "grep", "container_memory"))
    ] == []
    assert "\x1b" not in "".join(lines)


@pytest.mark.parametrize(("environment", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_only_on_a_terminal_that_wants_it(environment, is_coloured):
    ours, theirs = pty.openpty()
    subprocess.run(
        [*COMMAND, "analyze", CAPTURES["healthy"]],
        stdout=theirs,
        stderr=subprocess.DEVNULL,
        env=environment,
        cwd=ROOT,
        check=True,
    )
    assert (b"\x1b[1m" in os.read(ours, 4096)) == is_coloured


def test_a_crash_loop_is_one_entry_and_all_unfolds_it():
    saved = saved_fleet(300)
    worst = json.loads(saved)["problems"][0]
    opened = run("analyze", "-", "--id", worst["id"], stdin=saved).stdout
    assert opened.count("Eviction x180: memory pressure (stated)") == 1
    assert "180 times in 180 pods on 30 nodes" in opened
    assert "One of them: " in opened
    assert run("analyze", "-", "--all", stdin=saved).stdout.count("Eviction: memory pressure (stated)") == 300


def test_ten_thousand_findings_stay_small():
    saved = one_problem_each(10_000)
    text = run("analyze", "-", stdin=saved).stdout
    assert len(text.splitlines()) < 80
    assert "9,995 more problems not shown" in text
    assert len(run("analyze", "-", "-o", "html", stdin=saved).stdout_bytes) < 3_000_000
    assert len(run("analyze", "-", "-o", "csv", stdin=saved).stdout.splitlines()) == 10_001


@pytest.mark.parametrize("command", [["analyze"], ["audit"], ["what-if", "--set", "imageGCHighThresholdPercent=95"]])
def test_evidence_adds_no_markup_to_markdown_or_escape_to_a_terminal(command):
    page = (
        MarkdownIt("commonmark")
        .enable("table")
        .render(run(*command, "-", "-o", "markdown", stdin=hostile_pods()).stdout)
    )
    assert "alert(1)" in page
    assert not [tag for tag in ("<script", "<img", "<a ", "<em>") if tag in page]
    assert "\x1b" not in run(*command, "-", stdin=hostile_pods(), color=True).output


def test_no_cell_is_a_formula():
    cells = [
        cell
        for row in csv.reader(io.StringIO(run("analyze", "-", "-o", "csv", stdin=hostile_pods()).stdout))
        for cell in row
    ]
    assert any(cell.startswith("'=") for cell in cells)
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_names_are_quoted_in_commands():
    name = json.loads(hostile_pods())["items"][0]["metadata"]["name"]
    commands = [
        missing["command"]
        for finding in analyze("-", stdin=hostile_pods())["findings"]
        for missing in finding["missing"]
    ]
    words = {word for command in commands for word in shlex.split(command) if "touch" in word}
    assert words == {name, f"node/{name}", f"pod/{name}", f"involvedObject.name={name}"}


def test_environment_values_reach_no_output():
    pods = json.loads((DEMO / "pods.json").read_text())
    for pod in pods["items"]:
        pod["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "s3cr3t"}]
    line = "E0102 04:42:00.000000 9 kuberuntime_manager.go:1] container &Container{Env:[]EnvVar{EnvVar{Name:TOKEN,Value:s3cr3t}}} start failed: container init was OOM-killed (memory limit too low?)\n"
    report = run("analyze", "-", "-o", "json", stdin=json.dumps(pods, indent=1) + "\n" + line).stdout
    assert "OOM-killed" in report
    assert "s3cr3t" not in report
