"""Running containers that are growing toward their limit."""

from collections.abc import Callable

from forensics.history.queries import Forecast, Life, PodKey
from forensics.history.runs import container_tracks, ends_ms, growing, ms_to_fill
from forensics.history.tracks import Tracks, holds_ms

# What other evidence knows of a container's run at a time, given its pod, its name and its ID. None if it had ended.
LifeOf = Callable[[PodKey, str, str | None, int], Life | None]

_LEAST_SAMPLES = 12
# A trend says little of a time this many times as far off as it was watched for.
_HORIZON = 10


def forecasts(tracks: Tracks, life_of: LifeOf) -> list[Forecast]:
    runs = container_tracks(tracks.all)
    newest_ms = max((track.last.last_ms for track in runs), default=0)
    lives = {}
    for track, end_ms in ends_ms(tracks, runs).items():
        labels = track.labels
        is_running = newest_ms - end_ms <= holds_ms(track)
        if is_running and (life := life_of(track.pod, labels.container or "", labels.container_id, end_ms)):
            lives[life] = track
    found = []
    for life, run in growing(tracks, lives.items()).items():
        if run.limit_bytes and run.growth_bytes_per_hour:
            left_ms = ms_to_fill(max(run.limit_bytes - run.final_bytes, 0), run.growth_bytes_per_hour)
            if run.sample_count >= _LEAST_SAMPLES and left_ms <= _HORIZON * (run.last.time_ms - run.first_ms):
                found.append(Forecast(lives[life].labels.node, run, run.last.time_ms + left_ms))
    return sorted(found, key=lambda forecast: (forecast.reaches_limit_ms, forecast.run.life.pod.name or ""))
