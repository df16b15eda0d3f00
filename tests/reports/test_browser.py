"""The HTML in real headless Chromium, on a desktop, on a phone and in print."""

import json
import re
from functools import cache
from itertools import combinations

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright
from support import CAPTURES, DEMO, FIXTURES, hostile_pods, program, run
from support.objects import listing, pod
from support.saved_reports import saved_fleet

from reports.views.quotes import readable

PAGES = {
    "demo": lambda: (["demo"], None),
    "no history": lambda: (["analyze", DEMO], None),
    "neighbours": lambda: (["analyze", FIXTURES / "history" / "neighbours"], None),
    "disk": lambda: (["analyze", CAPTURES["disk-pressure"]], None),
    "bare status": lambda: (["analyze", FIXTURES / "pastes" / "describe-on-one-line.txt"], None),
    "no incident": lambda: (["analyze", CAPTURES["healthy"]], None),
    "every capture": lambda: (["analyze", *CAPTURES.values()], None),
    "many problems": lambda: (["analyze", "-"], many_workloads()),
    "fleet": lambda: (["analyze", "-"], saved_fleet(600)),
    "saved by 0.1.0": lambda: (["analyze", FIXTURES / "stored" / "1" / "report.json"], None),
    "hostile": lambda: (["analyze", "-"], hostile_pods()),
    "audit": lambda: (["audit", DEMO], None),
    "what-if": lambda: (["what-if", DEMO, "--set", "imageGCHighThresholdPercent=95"], None),
}
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
DESKTOP, PHONE, A4 = 1280, 390, 688  # A4 is less its margins.
at_both_widths = pytest.mark.parametrize("width", [DESKTOP, PHONE])
BOXES = "all => all.map(each => each.getBoundingClientRect().toJSON())"


def many_workloads():
    """Return 30 workloads with one OOM kill each, all in one minute."""
    pods = [pod(f"app-{at}", kind=None) for at in range(30)]
    return listing(*pods)


@cache
def output(name, format_):
    arguments, stdin = PAGES[name]()
    return run(*arguments, "-o", format_, stdin=stdin).stdout_bytes


def findings_of(name):
    return json.loads(output(name, "json"))["findings"]


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Open a page, and fail the test if it logs anything, asks for anything or opens a dialog."""
    happened, pages = [], []

    def opened(name, width=DESKTOP, at="", **context):
        (path := tmp_path / "page.html").write_bytes(output(name, "html"))
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}, **context))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: happened.append(what))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or happened.append(request.url))
        page.goto(path.as_uri() + at)
        if context.get("java_script_enabled", True):
            page.wait_for_selector("html[data-ready]")
        return page

    yield opened
    for page in pages:
        page.close()
    assert happened == []


def visible(page, selector):
    return page.locator(f"{selector}:visible")


def subjects(page):
    return visible(page, ".finding > summary b").all_inner_texts()


@pytest.mark.parametrize(("width", "scheme"), [(DESKTOP, "light"), (PHONE, "dark")])
@pytest.mark.parametrize("name", PAGES)
def test_page_is_accessible_fits_and_its_links_arrive(show, name, width, scheme):
    page = show(name, width, color_scheme=scheme)
    page.evaluate("[...document.querySelectorAll('details')].slice(0, 40).forEach(each => each.open = true)")
    violations = Axe().run(page).response["violations"]
    assert [
        (violation["id"], violation["nodes"][0]["html"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    lost = "all => all.map(a => a.getAttribute('href')).filter(href => !document.getElementById(href.slice(1)))"
    assert page.eval_on_selector_all("a", lost) == []


@pytest.mark.parametrize("name", ["demo", "no history", "fleet"])
def test_the_first_screen_has_the_worst_problem_its_picture_and_its_fix(show, name):
    worst = show(name).locator(".problem").first
    for part in ("h2", "figure", ".fix"):
        box = worst.locator(part).first.bounding_box()
        assert box["y"] + box["height"] <= 800, part


@at_both_widths
def test_a_filter_narrows_problems_actions_timeline_counts_and_findings(show, width):
    page = show("no history", width)
    page.select_option("[name=namespace]", "batch")
    assert subjects(page) == ["batch/nightly-report"]
    assert visible(page, ".problem").count() == visible(page, ".fix").count() == visible(page, ".mark").count() == 1
    assert "nightly-report" in visible(page, ".fix").inner_text()
    assert visible(page, ".lane:not(.ticks) > span").all_inner_texts() == ["batch/nightly-report"]
    assert page.inner_text("output") == "Only namespace batch: 1 problem, 1 of 9 findings."
    assert visible(page, ".counts span").all_inner_texts() == ["1 OOM kill"]


@at_both_widths
@pytest.mark.parametrize(
    ("field", "value", "count"),
    [("workload", "Deployment ml/trainer", 60), ("node", "node-3", 20), ("kind", "eviction", 600)],
)
def test_filters_count_packed_findings_too(show, width, field, value, count):
    page = show("fleet", width)
    page.select_option(f"[name={field}]", value)
    assert f"{count} of 600 findings" in page.inner_text("output")
    assert sum(int(text or 1) for text in visible(page, ".mark").all_inner_texts()) == count


@at_both_widths
def test_a_pods_name_finds_that_pod_alone(show, width):
    page = show("no history", width)
    page.fill("[name=name]", "cart")  # The thumbnailer's ranking names it too.
    assert subjects(page) == ["shop/cart"]
    page.fill("[name=name]", "db-0")
    assert subjects(page) == []
    page.fill("[name=name]", "thumb")
    assert subjects(page) == ["shop/thumbnailer"]


def test_a_culprits_name_finds_its_problem_although_it_was_never_evicted(show):
    page = show("neighbours")
    page.fill("[name=name]", "shipper")
    assert "DaemonSet logging/shipper" in visible(page, ".problem h2").inner_text()


@at_both_widths
def test_back_reload_and_print_keep_the_filter(show, width):
    page = show("no history", width)
    page.select_option("[name=kind]", "eviction")
    page.select_option("[name=workload]", "shop/cart")
    page.reload()
    page.wait_for_selector("html[data-ready]")
    assert (subjects(page), page.input_value("[name=workload]")) == (["shop/cart"], "shop/cart")
    page.go_back()
    expect(visible(page, ".finding")).to_have_count(2)
    assert page.input_value("[name=workload]") == ""
    page.emulate_media(media="print")
    assert visible(page, "output").inner_text().startswith("Only kind Eviction")
    page.emulate_media(media="screen")
    page.click("#clear")
    assert visible(page, ".finding").count() == 9


def test_a_link_brings_back_what_a_filter_hides(show):
    kill = next(finding["id"] for finding in findings_of("no history") if finding["kind"] == "oom_kill")
    page = show("no history", at=f"#kind=eviction&at={kill}")
    assert page.locator(f"#{kill} .quotes").is_visible()


@at_both_widths
@pytest.mark.parametrize("name", ["demo", "disk", "fleet"])
def test_marks_do_not_overlap(show, name, width):
    boxes = show(name, width).eval_on_selector_all(".mark", BOXES)
    assert min(min(box["width"], box["height"]) for box in boxes) >= 24
    assert not [
        (a, b)
        for a, b in combinations(boxes, 2)
        if a["left"] < b["right"] and b["left"] < a["right"] and a["top"] < b["bottom"] and b["top"] < a["bottom"]
    ]


@at_both_widths
def test_every_mark_opens_its_own_finding(show, width):
    page, opened = show("no history", width), []
    for mark in page.locator(".mark").all():
        mark.click()
        finding = page.locator(".finding.target[open]")
        assert finding.locator("summary b").inner_text() in mark.get_attribute("aria-label")
        opened.append(finding.get_attribute("id"))
    assert sorted(opened) == sorted(finding["id"] for finding in findings_of("no history"))


def test_the_keyboard_reaches_every_mark(show):
    page = show("no history", at="#timeline")
    labels = []
    for _ in range(9):
        page.keyboard.press("Tab")
        labels.append(page.locator(".mark:focus").get_attribute("aria-label"))
    assert len(set(labels)) == 9
    page.keyboard.press("Enter")
    assert page.locator(".finding[open] > summary:focus b").inner_text() in labels[-1]


@at_both_widths
def test_a_mark_that_counts_several_shows_just_those(show, width):
    page = show("fleet", width)
    mark = page.locator(".mark.many").first
    count = int(mark.inner_text())
    mark.click()
    assert f" {count} of 600 findings" in page.inner_text("output")
    assert visible(page, ".finding").count() == min(count, 20)


@at_both_widths
def test_each_of_many_like_findings_has_a_link_its_own_time_and_its_quoted_line(show, width):
    for name, kind in (("disk", "image_deletion"), ("fleet", "eviction")):
        last = [finding for finding in findings_of(name) if finding["kind"] == kind][-1]
        opened = show(name, width, at=f"#{last['id']}").locator(".finding.target")
        expect(opened).to_be_in_viewport()
        assert last["time"][11:19] in opened.locator(".when").inner_text()
        assert readable(last["evidence"][0]["text"]) in opened.locator(".quotes").inner_text()
        assert opened.locator("a.id").get_attribute("href") == f"#{last['id']}"


def test_short_ids_from_the_terminal_open_as_links(show):
    report = json.loads(output("no history", "json"))
    problem, finding = report["problems"][-1]["id"], report["findings"][-1]["id"]
    text = run("analyze", DEMO, "--all").stdout
    for short, whole in ((problem.partition("-")[2][:6], problem), (finding[:-6], finding)):
        assert f" {short}\n" in text
        assert show("no history", at=f"#{short}").locator(".target").get_attribute("id") == whole


@at_both_widths
def test_the_ranking_marks_what_decided_and_draws_no_lone_bar(show, width):
    chart = show("no history", width).locator(".problem .chart").first
    assert chart.locator("th.decided").inner_text().split() == ["Priority", "decided"]
    assert chart.locator("td.decided").all_inner_texts() == ["0", "1000", "0"]
    assert chart.locator("rect").count() != 1
    assert "unknown" in chart.inner_text()


@pytest.mark.parametrize(("width", "media"), [(DESKTOP, "screen"), (PHONE, "screen"), (A4, "print")])
@pytest.mark.parametrize("name", ["demo", "disk"])
def test_every_picture_shows_whole(show, name, width, media):
    page = show(name, width)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.emulate_media(media=media)
    drawn = page.eval_on_selector_all("figure svg", BOXES)
    assert len(drawn) > 5
    assert min(box["width"] for box in drawn) > 70
    assert all(box["left"] >= 0 and box["right"] <= width for box in page.eval_on_selector_all("figure *", BOXES))


@pytest.mark.parametrize("has_script", [True, False])
def test_print_holds_what_the_screen_folds(show, has_script):
    page = show("demo", A4, java_script_enabled=has_script)
    assert not page.locator(".finding .quotes").first.is_visible()
    page.emulate_media(media="print")
    folded = page.locator("details table, details .quotes")
    assert folded.count() > 10
    assert all(row.bounding_box()["height"] and row.inner_text() for row in folded.all())
    assert page.pdf(format="A4").startswith(b"%PDF")


def test_it_reads_without_javascript(show):
    page = show("no history", java_script_enabled=False)
    assert (visible(page, ".problem").count(), visible(page, ".finding").count()) == (3, 9)
    assert not page.is_visible("#filters")
    page.click("[data-kind=oom_kill] > summary")
    assert "Killed process 500 (python3)" in page.inner_text("[data-kind=oom_kill]")


@at_both_widths
def test_copy_gives_the_command_as_the_report_has_it(show, width):
    page = show("demo", width, permissions=["clipboard-read", "clipboard-write"])
    command = json.loads(output("demo", "json"))["problems"][0]["actions"][0]["command"]
    page.evaluate("document.querySelectorAll('.fix details').forEach(each => each.open = true)")
    button = page.locator(".fix").first.locator(".copyable button").last
    button.click()
    expect(button).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == command


@at_both_widths
def test_each_outcome_of_a_what_if_has_a_link(show, width):
    page = show("what-if", width)
    ids = [outcome["finding"] for outcome in json.loads(output("what-if", "json"))["outcomes"]]
    assert sorted(page.locator("a.id").all_inner_texts()) == sorted(ids)
    page.click("nav >> text=Still happens")
    expect(page.locator("#still_happens")).to_be_in_viewport()


@at_both_widths
def test_each_table_and_list_of_an_audit_has_its_own_heading(show, width):
    before = "all => all.map(each => each.previousElementSibling.tagName)"
    headings = show("audit", width).eval_on_selector_all("main table, main ol", before)
    assert len(headings) >= 4
    assert set(headings) <= {"H2", "H3"}


def test_hostile_names_are_shown_as_text(show):
    page = show("hostile")
    assert "<script>alert(1)</script>" in page.locator(".problem h2").first.inner_text()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_every_count_and_label_follows_a_filter(show):
    page = show("many problems")
    assert visible(page, ".lane.shared > span").inner_text() == "11 others"
    page.fill("[name=name]", re.search(r"app-\d+", page.locator("#other-problems summary").first.inner_text())[0])
    alone = subjects(page)
    assert visible(page, ".lane:not(.ticks) > span").all_inner_texts() == alone
    assert page.inner_text("#other-problems h2") == "1 problem"
    assert alone[0] in visible(page, ".mark").get_attribute("title")
    page.select_option("[name=kind]", "oom_kill")
    assert "kind OOM kill" in page.inner_text("output")
    page.click("#clear")
    assert page.inner_text("#other-problems h2") == "10 more problems"
    assert visible(page, ".mark.many").get_attribute("title").startswith("11 findings")


def test_a_lesser_problem_has_its_link_its_proof_and_its_findings(show):
    page = show("many problems")
    problem = page.locator("#other-problems details.lesser").first
    problem.locator("> summary").click()
    assert problem.locator("a.id").get_attribute("href") == f"#{problem.get_attribute('id')}"
    problem.locator(".proof > summary").last.click()
    assert "OOMKilled" in problem.locator(".quotes").inner_text()
    problem.locator(".tally").click()
    [subject] = subjects(page)
    assert subject in problem.locator("> summary").inner_text()


def test_every_suggestion_finds_something(show):
    page = show("every capture")
    suggestions = page.eval_on_selector_all("datalist option", "all => all.map(each => each.value)")
    assert any(" " in name for name in suggestions)
    for name in suggestions:
        page.fill("[name=name]", name)
        assert name in subjects(page)


def test_a_ranking_takes_from_the_samples_what_the_kubelet_left_out(show):
    first = next(finding for finding in findings_of("neighbours") if finding["pod"] == "preview")
    chart = show("neighbours", at=f"#{first['id']}").locator(".finding.target figure")
    assert "further over its request" in chart.locator("figcaption").inner_text()
    assert chart.locator("rect").count() > 2
    assert "about " in chart.inner_text()


def test_a_problem_names_every_pod_that_it_hit(show):
    assert "shop/thumbnailer and shop/cart" in show("demo").locator(".problem dl").first.inner_text()


def test_proof_has_whole_quotation_marks_no_escapes_and_its_time(show):
    page = show("every capture")
    quoted = page.locator(".quotes code").all_text_contents()
    assert [text for text in quoted if '\\"' in text or text.count('"') % 2] == []
    assert "UTC" in show("demo").locator(".problem .quotes .when").first.text_content()


def test_on_a_phone_the_banner_leaves_a_findings_title_free_and_no_word_is_broken(show):
    page = show("every capture", PHONE)
    page.select_option("[name=kind]", "eviction")
    page.fill("[name=name]", "shop")
    visible(page, ".mark").first.click()
    banner, title = (page.locator(it).bounding_box() for it in ("#showing", ".finding.target > summary"))
    assert title["y"] >= banner["y"] + banner["height"]
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    broken = """all => all.flatMap(cell => [...cell.childNodes]).filter(node => node.data).flatMap(node =>
        [...node.data.matchAll(/[A-Za-z0-9]{2,}/g)].filter(word => {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            return range.getClientRects().length > 1;
        }).map(String))"""
    assert page.eval_on_selector_all("td:not(.place)", broken) == []


def test_print_holds_every_finding_or_the_problems_alone(show):
    page = show("fleet")
    page.evaluate("() => { window.print = () => {} }")
    assert visible(page, ".finding").count() < 600
    page.emulate_media(media="print")
    assert (visible(page, ".finding").count(), visible(page, ".rest").count()) == (600, 0)
    page.emulate_media(media="screen")
    page.click("#print-problems")
    page.emulate_media(media="print")
    assert visible(page, ".finding").count() == 0
    assert visible(page, ".problem").count() > 1
