"""The HTML in real headless Chromium."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright
from support import CAPTURES, DEMO, FIXTURES, hostile_pods, many_findings, program, run

PAGES = {
    "demo": lambda: run("demo", "-o", "html"),
    "bare status": lambda: run("analyze", FIXTURES / "pastes" / "describe-on-one-line.txt", "-o", "html"),
    "no incident": lambda: run("analyze", CAPTURES["healthy"], "-o", "html"),
    "large": lambda: run("analyze", "-", "-o", "html", stdin=many_findings(600, workloads=3)),
    "hostile": lambda: run("analyze", "-", "-o", "html", stdin=hostile_pods()),
    "audit": lambda: run("audit", DEMO, "-o", "html"),
    "what-if": lambda: run("what-if", DEMO, "--set", "imageGCHighThresholdPercent=95", "-o", "html"),
}
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Open a page, and fail the test if it logs anything, asks for anything or opens a dialog."""
    happened = []

    def opened(name, **context):
        (path := tmp_path / "page.html").write_bytes(PAGES[name]().stdout_bytes)
        page = browser.new_page(**context)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: happened.append(what))
        page.on("request", lambda request: request.url == path.as_uri() or happened.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    assert happened == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("name", PAGES)
def test_page_is_accessible_and_its_links_arrive(show, name, scheme):
    page = show(name, color_scheme=scheme)
    violations = Axe().run(page).response["violations"]
    assert [
        (each["id"], each["nodes"][0]["html"]) for each in violations if each["impact"] in ("serious", "critical")
    ] == []
    assert (
        page.eval_on_selector_all(
            "a", "all => all.map(a => a.getAttribute('href')).filter(href => !document.getElementById(href.slice(1)))"
        )
        == []
    )


@pytest.mark.parametrize("name", PAGES)
def test_page_fits_a_phone(show, name):
    assert show(name, viewport={"width": 375, "height": 700}).evaluate("document.documentElement.scrollWidth") <= 375


def test_filters_hide_cards_and_a_link_brings_its_target_back(show):
    page = show("demo")
    cards = page.locator(".card:visible")
    assert cards.count() == 6
    page.select_option("[name=kind]", "eviction")
    assert cards.count() == 2
    page.fill("[name=text]", "770 MiB")
    assert (cards.count(), page.inner_text("output")) == (1, "1 of 6 shown")
    page.click("text=batch/nightly-report >> nth=0")
    assert page.locator(".card:target").is_visible()


def test_a_claim_links_to_its_quoted_line(show):
    page = show("demo")
    page.click("[data-kind=oom_kill] .cites a >> nth=0")
    assert "Killed process 500 (python3)" in page.inner_text(":target")


def test_it_reads_and_prints_without_javascript(show):
    page = show("demo", java_script_enabled=False)
    assert page.locator(".card:visible").count() == 6
    assert not page.is_visible("#filters")
    assert page.pdf().startswith(b"%PDF")


def test_hostile_names_are_shown_as_text(show):
    page = show("hostile")
    assert "<script>alert(1)</script>" in page.inner_text("h1")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
