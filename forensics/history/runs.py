"""Find the samples of a container's run, and say what they show."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import NamedTuple

from forensics.history import shapes
from forensics.history.profiles import Profile, Stretch, profiles
from forensics.history.queries import (
    HOUR_MS,
    MINUTE_MS,
    SECOND_MS,
    STALE_MS,
    Held,
    Life,
    Measured,
    RunHistory,
    Shape,
)
from forensics.history.tracks import Track, Tracks, holds_ms
from parsers.records.samples import Cgroup, Metric

# A status cuts its times to the second, and a cgroup is made a little before its process starts.
_START_SLACK_MS = 5 * SECOND_MS
# Samples that stop sooner than this before a kill say nothing of how the run ended.
_LAST_SAMPLE_INTERVALS = 3
_LAST_SAMPLE_MS = MINUTE_MS
# No cgroup's use exceeds its limit, so a series that does is a sum, or of another container.
OVER_LIMIT = 1.03
# Page cache is no part of the story while RSS is this share of the working set.
_MOSTLY_RSS = 0.8
_BATCH_RUNS = 1000


class _Profiled(NamedTuple):
    life: Life
    track: Track
    use: Profile
    rss: Profile | None


def _is_of_run(track: Track, life: Life) -> bool:
    labels = track.labels
    if track.first_ms > life.until_ms or (labels.container_id and life.container_id):
        return False
    if labels.container_id:
        # A run too short to be sampled must not take the stale tail of the one before.
        return track.first_ms >= (life.started_ms or life.previous_death_ms or 0) - _START_SLACK_MS
    return True


def track_of(tracks: Tracks, life: Life) -> Track | None:
    """Return the best track of a run: its own cgroup's, else one that spans the container's restarts."""
    if (own := tracks.by_container_id.get(life.container_id or "")) and own.measure:
        return own
    of_pod = tracks.of_pod(life.pod)
    names = {track.labels.container for track in of_pod} - {None}
    name = life.container or (min(map(str, names)) if len(names) == 1 else None)
    candidates = [track for track in of_pod if name and track.labels.container == name and _is_of_run(track, life)]
    return max(
        candidates,
        key=lambda track: (
            bool(track.labels.container_id),
            not track.labels.is_unnamed,
            track.last.last_ms >= life.until_ms - holds_ms(track),
            track.first_ms,
        ),
        default=None,
    )


def _started_ms(track: Track, life: Life) -> int | None:
    started_s = track.constant(Metric.CGROUP_STARTED, life.until_ms) if track.labels.container_id else None
    return life.started_ms or (round(started_s * SECOND_MS) if started_s else None)


def _from_ms(tracks: Tracks, track: Track, life: Life) -> int:
    began_ms = life.started_ms or life.previous_death_ms or 0
    if track.labels.container_id:
        return 0
    # A series that begins with the run, and not just with its file, is that run's alone.
    is_new = track.first_ms > max(began_ms - _START_SLACK_MS, tracks.first_ms[track.labels.origin.source])
    if track.last.is_resampled and began_ms and not life.is_first and not is_new:
        # A sum or a maximum over a container's runs holds the dead one's last sample for a while.
        return max(began_ms, (life.previous_death_ms or began_ms) + STALE_MS + track.last.interval_ms)
    return began_ms


def _is_sampled_to_the_end(profile: Profile, life: Life) -> bool:
    return life.until_ms - profile.last_ms <= max(_LAST_SAMPLE_INTERVALS * profile.interval_ms, _LAST_SAMPLE_MS)


def _decisive(use: Profile, rss: Profile | None, held: Held | None) -> tuple[Profile, bool]:
    """Return the profile to judge by, and whether a level in it is all that the container needed.

    The working set holds active page cache, which the kernel would have reclaimed. RSS leaves out shared memory,
    which it could not. Where they differ much, only the kernel's report says which of the two lay between.
    """
    if not rss or held is Held.OTHER:
        return use, True
    is_mostly_rss = rss.buckets[-1].middle >= _MOSTLY_RSS * use.buckets[-1].middle
    return rss, is_mostly_rss or held is Held.ANONYMOUS


def _history(
    life: Life, track: Track, use: Profile, rss: Profile | None, strictness: shapes.Strictness, *, was_killed: bool
) -> RunHistory | None:
    limit = life.limit_bytes or round(track.constant(Metric.CGROUP_LIMIT, life.until_ms) or 0) or None
    if limit and not track.labels.container_id and use.peak > OVER_LIMIT * limit:
        return None
    started_ms = _started_ms(track, life)
    lifetime_ms = life.until_ms - started_ms if started_ms else None
    judged, is_whole_need = _decisive(use, rss, life.held)
    scale = limit or judged.peak
    rise = shapes.growth(judged, scale, strictness)
    level = None if rise else shapes.level(judged, scale)
    use_level = shapes.level(use, scale) if level else None
    shape = None
    if _is_sampled_to_the_end(judged, life) and (lifetime_ms is None or lifetime_ms > MINUTE_MS):
        if rise and (not was_killed or not limit or shapes.reaches(use, rise, limit, life.until_ms)):
            shape = Shape.GROWTH
        elif level and limit and was_killed:
            if is_whole_need:
                shape = shapes.level_shape(judged, level, limit, lifetime_ms)
            if shape is not Shape.TIGHT and use_level and life.held is not Held.ANONYMOUS:
                of_use = shapes.level_shape(use, use_level, limit, lifetime_ms)
                shape = of_use if is_whole_need or of_use is Shape.SPIKE else None
    if shape is Shape.TIGHT and track.labels.is_unnamed and len(use.tail) == 1 and use.tail[0] == limit:
        return None  # A dashboard's line for the limit itself.
    shown_level = use_level if use_level and life.held is not Held.ANONYMOUS else level
    piece = track.piece_at(track.measure or Metric.WORKING_SET, use.last_ms)
    return RunHistory(
        life,
        shape,
        use.first_ms,
        Measured(piece.series.origin, use.last_ms, round(use.tail[-1])),
        use.samples,
        started_ms,
        limit,
        round(use.peak),
        round(shown_level.middle) if shown_level else None,
        round(rise.bytes_per_hour) if rise else None,
        round(shapes.final(judged, rise)),
        is_whole=_is_sampled_to_the_end(judged, life),
        is_cache_excluded=judged is rss,
    )


def _profiled(tracks: Tracks, lives: Iterable[tuple[Life, Track | None]]) -> Iterator[_Profiled]:
    wanted = [
        (life, Stretch(track, track.measure, _from_ms(tracks, track, life), life.until_ms))
        for life, track in lives
        if track and track.measure
    ]
    for runs in batched(wanted, _BATCH_RUNS, strict=False):
        batch = [(life, stretch, stretch._replace(metric=Metric.RSS)) for life, stretch in runs]
        found = dict(profiles(tracks, [stretch for _, *both in batch for stretch in both]))
        yield from (_Profiled(life, use.track, found[use], found.get(rss)) for life, use, rss in batch if use in found)


def _by_life(histories: Iterable[RunHistory | None]) -> dict[Life, RunHistory]:
    return {history.life: history for history in histories if history}


def before_kills(tracks: Tracks, lives: Iterable[Life]) -> dict[Life, RunHistory]:
    """Return what the samples show of each run that has any. These runs ended at their limit."""
    profiled = _profiled(tracks, ((life, track_of(tracks, life)) for life in lives))
    return _by_life(_history(*other, shapes.BEFORE_A_KILL, was_killed=True) for other in profiled)


def not_killed(tracks: Tracks, lives: Iterable[tuple[Life, Track | None]]) -> dict[Life, RunHistory]:
    """Return the histories of runs that did not reach their limit."""
    return _by_life(
        _history(*profiled, shapes.BEFORE_A_KILL, was_killed=False) for profiled in _profiled(tracks, lives)
    )


def growing(tracks: Tracks, lives: Iterable[tuple[Life, Track | None]]) -> dict[Life, RunHistory]:
    """Return the runs that grow steadily enough for a forecast."""
    rising = (
        profiled
        for profiled in _profiled(tracks, lives)
        if shapes.rise(profiled.rss or profiled.use, shapes.FOR_A_FORECAST)
    )
    found = _by_life(_history(*profiled, shapes.FOR_A_FORECAST, was_killed=False) for profiled in rising)
    return {life: run for life, run in found.items() if run.shape is Shape.GROWTH}


def container_tracks(tracks: Iterable[Track], container: str | None = None) -> list[Track]:
    """Return each run's own track. One that spans restarts stands in only for a container that has no other."""
    named = [
        track
        for track in tracks
        if track.measure and track.labels.cgroup is Cgroup.CONTAINER and container in (None, track.labels.container)
    ]
    best: dict[tuple[str | None, ...], Track] = {}
    for track in sorted(named, key=lambda track: (not track.labels.container_id, track.labels.is_unnamed)):
        best.setdefault((track.labels.namespace, track.labels.pod, track.labels.container), track)
    return [
        track
        for track in named
        if track.labels.container_id or best[track.labels.namespace, track.labels.pod, track.labels.container] is track
    ]


def ends_ms(tracks: Tracks, runs: Iterable[Track]) -> dict[Track, int]:
    """Return when each run was last really seen: before its successor, and without a stale tail."""
    ends: dict[Track, int] = {}
    next_from: dict[tuple[object, ...], int] = {}
    for track in sorted(runs, key=lambda run: -run.first_ms):
        last, container = track.last, (track.pod, track.labels.container)
        end_ms = last.last_ms
        has_ended = end_ms < tracks.last_ms[last.series.origin.source] - last.interval_ms
        if last.is_resampled and has_ended:
            end_ms = max(last.last_change_ms, end_ms - STALE_MS + last.interval_ms)
        ends[track] = min(end_ms, next_from.get(container, end_ms + 1) - 1)
        next_from[container] = track.first_ms
    return ends


def ms_to_fill(size_bytes: float, growth_bytes_per_hour: float) -> int:
    """Return the milliseconds in which growth fills that much."""
    return round(size_bytes / growth_bytes_per_hour * HOUR_MS)
