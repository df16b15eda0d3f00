"""What became of a baseline's problems, and how long a workload was short of pods."""

import pytest
from support import FIXTURES, analyze, run
from support.objects import HASH, container, killed, listing, pod

WEEK_LATER = ("--collected-at", "2026-03-21T09:00:00Z")


def running(limit, since="2026-03-14T10:00:00Z", name="api-0", ready=True):
    state = {"running": {"startedAt": since}}
    shown = {
        "name": "app",
        "containerID": f"containerd://{'c' * 64}",
        "restartCount": 0,
        "state": state,
        "ready": ready,
    }
    status = {"phase": "Running", "containerStatuses": [shown]}
    return pod(name, containers=[container(limit=limit)], status=status, metadata={"uid": f"{name}-new"})


@pytest.fixture
def baseline(tmp_path):
    """It was killed three times, half an hour after starting."""
    (path := tmp_path / "before.json").write_text(run("analyze", "-", "-o", "json", stdin=listing(pod())).stdout)
    return path


@pytest.mark.parametrize(
    ("now", "options", "state", "said"),
    [
        ([running("512Mi")], WEEK_LATER, "fixed", "went from 256Mi to 512Mi, and it has run well for 7 days"),
        ([running("256Mi")], WEEK_LATER, "quiet", "no change"),
        ([running("512Mi"), running("256Mi", name="api-1")], WEEK_LATER, "quiet", "no change to all"),
        ([running("512Mi", "2026-03-21T08:00:00Z")], WEEK_LATER, "quiet", "counts as fixed after 90 minutes"),
        ([running("512Mi")], (), "quiet", "nothing shows how long"),
        ([running("512Mi", ready=False)], WEEK_LATER, "quiet", "is not ready"),
        ([pod("db-0", kind=None, status={"phase": "Running"})], WEEK_LATER, "quiet", "no running pod"),
        ([pod()], (), "quiet", "no change"),
        ([pod(status={"containerStatuses": [killed(restarts=4, minute=40)]})], (), "recurring", "lacks 1 finding"),
    ],
)
def test_only_a_change_that_has_held_is_a_fix(baseline, now, options, state, said):
    report = analyze("-", "--baseline", baseline, *options, stdin=listing(*now))
    (entry,) = report["since_baseline"]
    assert (entry["state"], entry["namespace"], said in entry["summary"]) == (state, "shop", True), entry
    assert len(report["problems"]) == (state == "recurring")


@pytest.mark.parametrize("form", ["text", "markdown", "html", "brief", "csv"])
def test_every_format_shows_it_first(baseline, form):
    now = listing(running("512Mi"), pod(f"api-{HASH}-bbbbb", kind="Deployment"))
    page = run("analyze", "-", "--baseline", baseline, *WEEK_LATER, "-o", form, stdin=now).stdout.partition("<main>")
    page = page[2] or page[0]
    assert 0 <= page.find("fixed" if form == "csv" else "1 new and 1 fixed") < page.find("Raise the memory limit")


def test_a_filter_that_hides_a_recurrence_does_not_make_it_quiet(baseline):
    again = listing(pod(status={"containerStatuses": [killed(restarts=4, minute=40)]}))
    assert analyze("-", "--baseline", baseline, "--until", "2026-03-14T08:00Z", stdin=again)["since_baseline"] == []


def test_the_postmortem_has_the_rollout_and_the_time_without_a_pod():
    limits = FIXTURES / "history" / "limits"
    page = run(
        "analyze", *(limits / f"{it}.json.gz" for it in ("pods", "workloads", "metrics")), "-o", "markdown"
    ).stdout
    assert (
        "Revision 2 of Deployment shop/mailer was rolled out, changing its image and its arguments or environment."
        in page.partition("## Timeline")[2]
    )
    again = killed(restarts=1) | {"containerID": f"containerd://{'c' * 64}"}
    again["state"] = {"running": {"startedAt": "2026-03-14T09:05:00Z"}}
    page = run("analyze", "-", "-o", "markdown", stdin=listing(pod(status={"containerStatuses": [again]}))).stdout
    assert "| 5 minutes |" in page
