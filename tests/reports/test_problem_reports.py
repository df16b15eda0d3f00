"""What the terminal, brief and Markdown say of problems, fleets and reports that 0.1.0 saved."""

import csv
import json
import re
import shutil
import sys

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from support import CAPTURES, DEMO, FIXTURES, analyze, document, run, run_process
from support.saved_reports import fleet, saved_fleet

from forensics.history.trends import Occurrence, Watch, directions
from reports.document import json_pieces, load_report, to_json
from reports.pictures import Limit, Line, Mark, MemoryPicture
from reports.views.plots import memory_plot
from reports.views.sparkline import sparkline

OLD_REPORT = FIXTURES / "stored" / "1" / "report.json"
MIB = 1 << 20


def words(text):
    return " ".join(text.split())


def test_a_problem_gives_its_fix_before_its_proof_and_no_finding():
    report, result = analyze(DEMO), run("analyze", DEMO)
    text, worst = words(result.stdout), report["problems"][0]
    parts = [worst["title"], worst["summary"], worst["actions"][0]["text"], worst["cautions"][0], "Proof"]
    assert [text.index(part) for part in parts] == sorted(text.index(part) for part in parts)
    assert not [finding for finding in report["findings"] if finding["id"][:-6] in text]


def test_an_id_from_the_terminal_opens_that_problem_with_every_finding():
    short = re.search(r"^1 .* ([0-9a-f]{6})$", run("analyze", DEMO).stdout, re.MULTILINE)[1]
    report, opened = analyze(DEMO), words(run("analyze", DEMO, "--id", short).stdout)
    shown = {finding["id"] for finding in report["findings"] if words(finding["summary"]) in opened}
    assert shown == set(report["problems"][0]["findings"])
    assert report["problems"][0]["actions"][0]["command"] in opened


def test_a_lone_finding_is_shown_opened():
    paste = FIXTURES / "pastes" / "describe-on-one-line.txt"
    (finding,) = analyze(paste)["findings"]
    assert finding["id"][:-6] in run("analyze", paste).stdout


def test_routine_notes_wait_until_a_report_is_opened_and_others_never_do():
    assert run("analyze", DEMO).stderr == ""
    assert "is in UTC" in words(run("analyze", DEMO, "--all").stderr)
    assert "would place them" in words(run("analyze", DEMO / "kubelet.log").stderr)


@pytest.mark.parametrize("name", ["demo", "evictions", "oom-cgroup-v2"])
def test_brief_has_at_most_five_lines_for_each_problem_shown(name):
    problems = analyze(CAPTURES[name])["problems"][:5]
    brief = run("analyze", CAPTURES[name], "-o", "brief").stdout
    assert len(brief.splitlines()) <= 5 * len(problems)
    assert all(problem["title"] in brief and problem["actions"][0]["text"] in brief for problem in problems)


@pytest.mark.parametrize("name", ["<!channel>", "@everyone", "<https://x|y>", "[a](http://x)"])
def test_a_name_calls_nobody_in_a_chat(name):
    brief = run("analyze", "-", "-o", "brief", stdin=f"Out of memory: Killed process 5 ({name}) total-vm:9kB\n").stdout
    assert name not in brief
    assert name in brief.replace(" ", "")


def test_markdown_is_a_postmortem_whose_body_fits_two_screens():
    page = run("demo", "-o", "markdown").stdout
    sections = ["Summary", "Impact", "Root causes", "Timeline", "Action items", "Appendix: evidence"]
    assert re.findall(r"^## (.*)", page, re.MULTILINE) == sections
    assert len(page.partition("## Appendix")[0].splitlines()) <= 100
    html = MarkdownIt("commonmark").enable("table").render(page)
    for problem in document("demo")["problems"]:
        first = problem["actions"][0]
        assert (first["snippet"] or first["command"]) in html.partition("Action items")[2]


def test_a_step_of_several_deletions_gives_the_time_of_the_last():
    report = analyze(CAPTURES["disk-pressure"])
    times = {finding["id"]: finding["time"] for finding in report["findings"] if finding["kind"] == "image_deletion"}
    page = run("analyze", CAPTURES["disk-pressure"], "-o", "markdown").stdout.partition("## Action items")[0]
    assert len({time[:19] for time in times.values()}) > 2
    assert [time for time in times.values() if time[11:19] not in page.partition("## Timeline")[2]] == []


@pytest.mark.parametrize("format_", ["text", "brief", "markdown", "html"])
def test_a_saved_report_renders_like_a_fresh_one(format_):
    saved = run("demo", "-o", "json").stdout
    assert run("analyze", "-", "-o", format_, stdin=saved).stdout == run("demo", "-o", format_).stdout


@pytest.mark.parametrize("format_", ["text", "markdown", "html"])
def test_a_report_without_problems_keeps_its_findings_advice_and_culprit(format_):
    def letters(text):
        return re.sub(r"<[^>]*>|&#\d+;|[^a-zA-Z0-9]", "", text)

    old, page = json.loads(OLD_REPORT.read_text()), letters(run("analyze", OLD_REPORT, "-o", format_).stdout)
    said = [
        text for finding in old["findings"] for text in (finding["summary"], *finding["advice"], finding["snippet"])
    ]
    said += [incident["culprit"] for incident in old["incidents"]] + [
        step["text"] for step in old["incidents"][0]["steps"]
    ]
    assert [text for text in filter(None, said) if letters(text) not in page] == []


@pytest.mark.parametrize("format_", ["text", "brief", "markdown"])
@pytest.mark.parametrize(
    "command",
    [
        ["analyze"],
        ["analyze", "--all"],
        ["analyze", "--pod", "cart"],
        ["audit"],
        ["what-if", "--set", "shop/cart:priority=-1"],
    ],
)
def test_a_saved_output_is_never_taken_for_evidence(command, format_, tmp_path):
    folder = shutil.copytree(DEMO, tmp_path / "in")
    (folder / "saved.txt").write_text(run(*command, DEMO, "-o", format_).stdout)
    assert [note for note in analyze(folder)["notes"] if "saved.txt is kube-inquest's own output" in note]


def test_a_fleets_headline_ranks_causes_with_shares_first_sighting_and_trend():
    report = json.loads(saved_fleet(600))
    assert report["headline"] == (
        "Deployment ci/runner caused 360 of 600 evictions, on 30 of 35 nodes, since 2026-03-09 06:15 UTC (rising)."
        " Deployment data/etl caused 120 of 600 evictions (steady)."
        " Deployment ml/trainer caused 60 of 600 evictions (new). 1 more problem remains."
    )
    trends = {problem["culprit"]["name"]: problem["trend"] for problem in report["problems"]}
    assert trends["Deployment/search"]["direction"] == "over"
    assert trends["Deployment/search"]["by_day"] == {"2026-03-09": 29, "2026-03-10": 28, "2026-03-11": 3}


def test_a_filter_keeps_a_share_of_the_whole_fleet():
    assert "60 of 600 evictions (10%)" in words(run("analyze", "-", "-n", "ml", stdin=saved_fleet(600)).stdout)


def test_a_few_evictions_are_no_fleet_and_import_no_polars():
    environment = {"PYTHONPROFILEIMPORTTIME": "1", "PYTHONPATH": ":".join(sys.path)}
    assert b"polars" not in run_process("analyze", "-", input=fleet(20).encode(), env=environment).stderr
    assert b"polars" in run_process("analyze", "-", input=fleet(40).encode(), env=environment).stderr


def hourly(problem, node, hours):
    return [Occurrence(problem, node, f"2026-03-{1 + hour // 24:02}T{hour % 24:02}:00:00.000000Z") for hour in hours]


def test_a_problem_is_neither_over_nor_new_where_its_nodes_logs_are_silent():
    seen = [*hourly("a", "n1", range(20)), *hourly("b", "n2", range(200)), *hourly("c", "n3", range(180, 200))]
    watches = [Watch("n1", seen[0].time, seen[19].time), Watch("n3", seen[-20].time, seen[-1].time)]
    assert [direction for _, direction in sorted(directions(seen, []).items())] == ["over", "steady", "new"]
    assert [direction for _, direction in sorted(directions(seen, watches).items())] == ["steady"] * 3


def test_a_handful_of_occurrences_show_no_trend():
    assert directions(hourly("a", "n1", [0, 90, 95, 99]), [])["a"] is None


def two_runs_with_a_gap():
    first = Line("p", [(time, (30 + time // 4) * MIB) for time in range(0, 200, 10)])
    second = Line("p", [(time, 30 * MIB) for time in range(400, 561, 10)])
    marks = [Mark(200, "kill"), Mark(480, "rollout", "revision 2")]
    return MemoryPicture(
        title="t", start=0, end=560, lines=[first, second], limits=[Limit(0, 560, 80 * MIB)], marks=marks
    )


def test_a_sparkline_marks_kills_and_rollouts_and_leaves_a_gap_blank():
    curve, _, caption = sparkline(two_runs_with_a_gap()).rpartition("  ")
    assert re.fullmatch("▄[▄▅▆▇]+█+✕ {9}▄{4}│▄{3}", curve)
    assert caption == "peak 77 MiB, 00:00 to 00:09 UTC"


def test_no_drawn_line_crosses_a_gap():
    runs = [shape.path for shape in memory_plot(two_runs_with_a_gap()).shapes if shape.style == "run"]
    across = [[float(point.partition(",")[0]) for point in path[1:].split()] for path in runs]
    assert [(round(min(sizes)), round(max(sizes))) for sizes in across] == [(0, 34), (71, 100)]


@pytest.mark.parametrize("format_", ["text", "brief", "markdown", "html"])
def test_a_likely_cause_says_so(format_):
    report = load_report(run("analyze", DEMO, "-o", "json").stdout)
    report.problems[0] = worst = replace(report.problems[0], basis="likely")
    assert f"{worst.title} (likely)" in words(run("analyze", "-", "-o", format_, stdin=to_json(report)).stdout).replace(
        f" {worst.id[8:14]}", ""
    )


def test_a_fleets_largest_cause_comes_first_although_a_small_one_harmed_neighbours():
    report = load_report(saved_fleet(600))
    report.problems.reverse()
    assert "\n1  Deployment ci/runner " in run("analyze", "-", stdin=to_json(report)).stdout


def test_a_burst_of_kills_that_has_ended_is_not_ongoing():
    incidents = analyze(CAPTURES["oom-cgroup-v1"])["incidents"]
    assert [incident["ongoing"] for incident in incidents if len(incident["findings"]) >= 10] == [False]


def test_a_crash_loop_that_runs_to_the_end_of_the_evidence_is():
    incidents = analyze(FIXTURES / "history" / "limits")["incidents"]
    assert [incident["ongoing"] for incident in incidents if "shop/api" in incident["title"]] == [True]


def test_each_row_of_the_csv_names_its_problem():
    rows = csv.DictReader(run("analyze", DEMO, "-o", "csv").stdout.splitlines())
    assert {row["id"]: row["problem"] for row in rows} == {
        finding: problem["id"] for problem in analyze(DEMO)["problems"] for finding in problem["findings"]
    }


@pytest.mark.parametrize(("options", "is_cut"), [([], True), (["--all"], False)])
def test_an_audit_says_how_many_sets_of_settings_it_left_out(options, is_cut, tmp_path):
    for at in range(12):
        (folder := tmp_path / "nodes" / f"node-{at}").mkdir(parents=True)
        (folder / "configz.json").write_text(f'{{"kubeletconfig": {{"imageGCHighThresholdPercent": {81 + at}}}}}')
    assert ("more sets of settings; --all shows them" in run("audit", tmp_path, *options).stdout) == is_cut


@pytest.mark.parametrize("count", [0, 1, 25, 26, 50, 51])
def test_json_written_in_pieces_is_the_same_json(count):
    whole = load_report(saved_fleet(600))
    report = replace(whole, findings=whole.findings[:count], notes=["[a]\n ]"] * count)
    assert b"".join(json_pieces(report)) == to_json(report)
