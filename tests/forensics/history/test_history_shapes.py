"""The pattern of a run, on generated curves of many shapes, lengths and kinds of noise."""

from collections import Counter
from random import Random

import pytest
from support import curves
from support.curves import MIB, START, cgroup, container_id, pod_key, sampled, tracks_of

from forensics.history.forecasts import forecasts
from forensics.history.queries import Held, Life
from forensics.history.runs import before_kills
from parsers.records.samples import Metric

LIMIT = 1000 * MIB
SCALES = {"ten minutes": (600, 15), "two hours": (7200, 30), "two weeks": (14 * 86400, 1800)}


def life(pod="web", length_s=3600, **more):
    usual = {"container_id": container_id(pod), "started_ms": round(START * 1000), "limit_bytes": LIMIT}
    return Life(pod_key(pod), "app", round((START + length_s) * 1000), **(usual | more))


def points(curve, length_s=3600, interval_s=30, start=START):
    return sampled(lambda x: min(curve(x), 1) * LIMIT, length_s, interval_s, start)


def shape_of(results, asked):
    run = before_kills(tracks_of(results), [asked]).get(asked)
    return run and run.shape


def generated(length_s, interval_s):
    """Return series, and for each run the name of its curve and its true pattern."""
    random, results, truth = Random(length_s), [], {}
    for _ in range(3):
        for name, (curve, pattern) in curves.shapes(random).items():
            for noise in curves.noises(random).values():
                pod = f"web-{len(results)}"
                results.append(cgroup(pod, points(lambda x: curve(x) + noise(x), length_s, interval_s)))  # noqa: B023
                truth[life(pod, length_s)] = name, pattern
    return tracks_of(results), truth


@pytest.mark.parametrize("scale", SCALES)
def test_no_generated_run_gets_a_wrong_pattern_and_nearly_all_get_theirs(scale):
    tracks, truth = generated(*SCALES[scale])
    found = before_kills(tracks, list(truth))
    assert [
        (name, found[key].shape) for key, (name, true) in truth.items() if found[key].shape not in (true, None)
    ] == []
    outcomes = Counter(found[key].shape == true for key, (_, true) in truth.items() if true)
    assert outcomes[True] >= 0.95 * outcomes.total()


@pytest.mark.parametrize("scale", SCALES)
def test_only_rising_curves_are_forecast(scale):
    tracks, truth = generated(*SCALES[scale])
    lives = {life.container_id: life for life in truth}
    named = Counter(
        truth[forecast.run.life][0] for forecast in forecasts(tracks, lambda _pod, _name, id_, _at: lives[id_])
    )
    assert all(name.startswith(("leak", "slow rise")) for name in named)
    assert named["leak"] >= 14


def test_growth_is_measured_without_its_start_up_and_its_bursts():
    def curve(x):
        return 0.02 if x < 0.01 else 0.4 + 0.55 * x + 0.2 * (int(x * 120) % 17 == 0)

    run = before_kills(tracks_of([cgroup("web", points(curve))]), [life()])[life()]
    assert run.shape == "growth"
    assert run.growth_bytes_per_hour == pytest.approx(550 * MIB, rel=0.03)


def test_a_forecast_says_when_the_limit_is_reached():
    (found,) = forecasts(tracks_of([cgroup("web", points(lambda x: 0.2 + 0.2 * x))]), lambda *_: life())
    assert found.reaches_limit_ms / 1000 - START == pytest.approx(4 * 3600, rel=0.01)


def test_a_dead_run_is_not_forecast_from_its_stale_tail():
    dead = cgroup("web", points(lambda x: 0.2 + 0.7 * min(x, 0.95), start=int(START)))
    successor = cgroup("web", points(lambda x: 0.2, 180, start=int(START) + 3420), run=1)
    found = forecasts(
        tracks_of([dead, successor]), lambda pod, name, id_, at: Life(pod, name, at, id_, limit_bytes=LIMIT)
    )
    assert found == []


def test_page_cache_is_not_growth():
    results = [cgroup("web", points(lambda x: 0.3 + 0.68 * x)), cgroup("web", points(lambda x: 0.25), Metric.RSS)]
    assert shape_of(results, life()) is None
    assert forecasts(tracks_of(results), lambda *_: life()) == []
    assert shape_of(results, life(held=Held.ANONYMOUS)) == "spike"
    assert shape_of(results, life(held=Held.OTHER)) == "growth"


def test_a_leak_that_squeezes_out_page_cache_is_not_tight():
    results = [cgroup("web", points(lambda x: 0.97)), cgroup("web", points(lambda x: 0.2 + 0.75 * x), Metric.RSS)]
    assert shape_of(results, life()) == "growth"


def test_a_stale_tail_does_not_level_off_a_leak():
    resampled = points(lambda x: 0.3 + 0.68 * min(x * 2, 1), 600, start=int(START))
    assert shape_of([cgroup("web", resampled)], life(length_s=300)) == "growth"


def test_a_run_without_samples_does_not_take_those_of_the_run_before():
    before = cgroup("web", points(lambda x: 0.3, start=int(START)))
    assert shape_of([before], life(length_s=3590, container_id=None, started_ms=round(START + 3400) * 1000)) is None


def test_double_scrapes_are_not_summed():
    level = points(lambda x: 0.47)
    results = [cgroup("web", level, job="a"), cgroup("web", level, job="b"), cgroup("web", level, id="")]
    run = before_kills(tracks_of(results), [life()])[life()]
    assert (run.shape, run.level_bytes) == ("spike", pytest.approx(470 * MIB, rel=0.001))


def test_a_sum_across_a_restart_is_not_tight():
    summed = cgroup("web", points(lambda x: 0.46 + 0.46, 290, 10, int(START)), id="", __name__="")
    assert shape_of([summed], life(length_s=290)) is None


def test_the_last_hour_of_a_slow_leak_is_not_tight():
    last_hour = cgroup("web", points(lambda x: 0.98 + 0.01 * x))
    assert shape_of([last_hour], life(started_ms=round((START - 70 * 3600) * 1000))) is None
    assert shape_of([last_hour], life(started_ms=None)) is None


@pytest.mark.parametrize(
    ("results", "asked"),
    [
        ([cgroup("web", points(lambda x: 0.3 + 0.6 * x, interval_s=900))], life()),
        ([cgroup("web", points(lambda x: 0.3))], life(length_s=7200)),
        ([cgroup("web", points(lambda x: 0.3, start=START + 86400))], life()),
        ([cgroup("web", points(lambda x: 0.3))], life(limit_bytes=None)),
        ([cgroup("web", points(lambda x: 0.3), id=f"/kubepods/pod{pod_key('other').uid}/{'a' * 64}")], life()),
        ([cgroup("web", points(lambda x: 0.3), id="", cluster=name) for name in "ab"], life()),
    ],
    ids=["four samples", "samples end early", "another day", "no limit", "a namesake", "two clusters"],
)
def test_samples_that_do_not_settle_it_give_no_pattern(results, asked):
    assert shape_of(results, asked) is None
