"""What a newcomer's first run shows. The expectations are what the capture's scenario did."""

from support import document, run


def test_the_demo_fits_one_screen():
    result = run("demo")
    assert len(result.output.splitlines()) <= 50
    assert "│" in result.stdout
    assert "kubectl -n shop rollout undo deployment/mailer --to-revision=1" in result.stdout
    assert "exited 0" in " ".join(result.stdout.split())


def test_the_demo_has_a_leak_with_its_rollout_an_innocent_victim_an_exit_0_and_image_gc():
    report = document("demo")
    cart, mailer, nightly, image_gc = report["problems"]
    assert (cart["culprit"]["name"], [victim["name"] for victim in cart["victims"]]) == (
        "Pod/cart",
        ["Pod/thumbnailer"],
    )
    assert (mailer["pattern"], mailer["count"], mailer["change"]["to_revision"]) == ("growth", 2, 2)
    assert abs(mailer["facts"]["growth_bytes_per_hour"] / (100 * 2**20 * 3600 / 340) - 1) < 0.05
    assert [
        finding["facts"]["exit_code"] for finding in report["findings"] if finding["id"] in nightly["findings"]
    ] == [0]
    assert (image_gc["culprit"]["name"], image_gc["count"]) == ("imageGCHighThresholdPercent", 4)
