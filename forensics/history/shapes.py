"""The shape of one run's memory: rising, or level.

Every rule compares shares of the run's length and of its limit, so it holds for ten minutes as for two weeks. Trends
are taken between the medians of parts of the run, which a collector's sawtooth and a burst do not move.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise
from statistics import median
from typing import NamedTuple

from forensics.history.profiles import Bucket, Profile
from forensics.history.queries import HOUR_MS, Shape

_WARM_UP = 0.1  # Of the run.
_PARTS = 8
_LEAST_BUCKETS = 5
# A part rises if it does so at this share of the run's mean rate.
_RISING = 0.25
_LARGEST_STEP = 0.6  # Of the whole rise.
# Of the limit: a smaller rise is no growth, and a level this near is tight.
_LEAST_RISE = 0.08
_TIGHT = 0.88
_WELL_UNDER = 0.75
_CREEP = 0.005
# A level run drifts by less than this share of its limit over the stretch at its end.
_DRIFT = 0.04
_LEVEL_STRETCH = 0.45
_LEAST_LEVEL_BUCKETS = 8
_SPIKE_SAMPLES = 3


class Strictness(NamedTuple):
    rising_parts: float  # The share of the parts that must rise.
    final_rate: float  # The share of the mean rate that the last third must keep.


# A kill confirms that a rise did not stop in time. A forecast has only the curve.
BEFORE_A_KILL = Strictness(0.55, 0.4)
FOR_A_FORECAST = Strictness(0.85, 0.5)


class Rise(NamedTuple):
    bytes_per_hour: float
    size: float
    late_size: float  # In the second half.


class Level(NamedTuple):
    middle: float
    upper: float  # The upper quartile.
    drift: float
    span_ms: float


def _parts(buckets: Sequence[Bucket], count: int) -> list[Bucket]:
    count = min(count, len(buckets))
    edges = [len(buckets) * at // count for at in range(count + 1)]
    return [
        Bucket(
            median(bucket.time_ms for bucket in part),
            min(bucket.low for bucket in part),
            median(bucket.middle for bucket in part),
            max(bucket.high for bucket in part),
        )
        for part in (buckets[start:end] for start, end in pairwise(edges))
    ]


def _rate(earlier: Bucket, later: Bucket) -> float:
    return (later.middle - earlier.middle) / (later.time_ms - earlier.time_ms)


def _slope(buckets: Sequence[Bucket]) -> float:
    """Theil and Sen's estimate, in bytes a millisecond."""
    return median(_rate(*pair) for pair in combinations(_parts(buckets, 2 * _PARTS), 2))


def settled(profile: Profile) -> list[Bucket]:
    """Return the run after its start-up."""
    start_ms = profile.first_ms + _WARM_UP * (profile.last_ms - profile.first_ms)
    return [bucket for bucket in profile.buckets if bucket.time_ms > start_ms] or profile.buckets


def rise(profile: Profile, strictness: Strictness) -> Rise | None:
    """Return the rise, of any size, of a run that rose for most of its length and had not levelled off."""
    buckets = settled(profile)
    if len(buckets) < _LEAST_BUCKETS:
        return None
    parts = _parts(buckets, _PARTS)
    mean_rate = _rate(parts[0], parts[-1])
    if mean_rate <= 0:
        return None
    size = parts[-1].middle - parts[0].middle
    rates = [_rate(*pair) for pair in pairwise(parts)]
    if sum(rate > _RISING * mean_rate for rate in rates) < strictness.rising_parts * len(rates):
        return None
    third = max(2, len(parts) // 3)
    if _rate(parts[-1 - third], parts[-1]) < strictness.final_rate * mean_rate:
        return None
    # Memory that is given back is a sawtooth: its floor does not rise, or it falls as far as it rose.
    floors = [min(bucket.low for bucket in some) for some in (parts[:third], parts[-third:])]
    deepest_fall = max(earlier.middle - later.middle for earlier, later in combinations(parts, 2))
    if floors[1] - floors[0] < size / 2 or deepest_fall > size / 4:
        return None
    # One step is no growth either, whatever noise makes of the level parts around it.
    if max(later.middle - earlier.middle for earlier, later in pairwise(parts)) > _LARGEST_STEP * size:
        return None
    late = buckets[len(buckets) // 2 :]
    slope, late_slope = _slope(buckets), _slope(late)
    if slope <= 0 or late_slope < strictness.final_rate * mean_rate:
        return None
    return Rise(slope * HOUR_MS, size, late_slope * (late[-1].time_ms - late[0].time_ms))


def level(profile: Profile, scale: float) -> Level | None:
    """Return the level of a run whose last stretch was level, within a small share of `scale`."""
    from_ms = profile.last_ms - _LEVEL_STRETCH * (profile.last_ms - profile.first_ms)
    count = max(sum(bucket.time_ms >= from_ms for bucket in profile.buckets), _LEAST_LEVEL_BUCKETS)
    if len(buckets := settled(profile)[-count:]) < _LEAST_BUCKETS:
        return None
    # The last samples may have caught the start of a spike.
    buckets = buckets[: 1 - _SPIKE_SAMPLES]
    middles = sorted(bucket.middle for bucket in buckets)
    lower, upper = middles[len(middles) // 4], middles[len(middles) * 3 // 4]
    span_ms = buckets[-1].time_ms - buckets[0].time_ms
    drift = _slope(buckets) * span_ms
    # The teeth of a sawtooth tilt any line through a few of them. Its scatter about that line tells it from a trend.
    scatter = median(abs(later.middle - earlier.middle) for earlier, later in pairwise(buckets))
    if abs(drift) > _DRIFT * scale + min(scatter, upper - lower):
        return None
    return Level(median(middles), upper, drift, span_ms)


def growth(profile: Profile, scale: float, strictness: Strictness) -> Rise | None:
    found = rise(profile, strictness)
    return found if found and found.size >= _LEAST_RISE * scale and found.late_size >= _DRIFT * scale else None


def final(profile: Profile, found: Rise | None) -> float:
    """Return the size at the last sample by the run's last part and its trend: the top of a sawtooth, not a burst."""
    buckets = settled(profile)
    per_ms = found.bytes_per_hour / HOUR_MS if found else 0
    last = buckets[-max(len(buckets) // _PARTS, 1) :]
    sizes = sorted(bucket.middle + per_ms * (profile.last_ms - bucket.time_ms) for bucket in last)
    return sizes[len(sizes) * 3 // 4]


def reaches(profile: Profile, found: Rise, limit_bytes: int, at_ms: int) -> bool:
    """Return whether growth accounts for a kill. If it ends far below the limit, something else took the rest."""
    unsampled = found.bytes_per_hour * (at_ms - profile.last_ms) / HOUR_MS
    return final(profile, found) + unsampled >= _WELL_UNDER * limit_bytes


def level_shape(profile: Profile, found: Level, limit_bytes: int, lifetime_ms: int | None) -> Shape | None:
    """Return what a kill at the limit means after a level run."""
    if found.middle >= _TIGHT * limit_bytes:
        # The last hour of a slow leak is level too.
        creep = rise(profile, FOR_A_FORECAST)
        unseen = max((lifetime_ms or 0) / (profile.last_ms - profile.first_ms), 1)
        is_leak_hidden = unseen > 2 and (found.drift + found.upper - found.middle) * unseen > _LEAST_RISE * limit_bytes
        return None if is_leak_hidden or (creep and creep.size > _CREEP * limit_bytes) else Shape.TIGHT
    band = found.upper + max(found.upper - found.middle, _LEAST_RISE * limit_bytes)
    is_sudden = any(size <= band for size in profile.tail[-1 - _SPIKE_SAMPLES :])
    return Shape.SPIKE if found.upper <= _WELL_UNDER * limit_bytes and is_sudden else None
