"""Who grew before a node ran short.

A holder's growth is its latest rise: one that went on until the shortage, or a jump just before it. Memory that a pod
took when it started or warmed up, and has held level since, is no growth however large it is.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from forensics.history.nodes import HolderOf, NodeHistory, Reading, Sizes, added, by_holder
from forensics.history.queries import MINUTE_MS, SECOND_MS, Grower, PodKey
from forensics.history.tracks import Track

RequestOf = Callable[[PodKey], int | None]

# Times lie closer together the nearer they are to the shortage, so that minutes and weeks are both seen.
_FINEST_MS = 10 * SECOND_MS
_COARSENING = 0.04
_JUMP_MS = 2 * MINUTE_MS
_JUMP_INTERVALS = 3
# Shares of the node's memory. Where its total use is unknown, a larger grower may be missing from the series.
_LEAST_GROWTH = 0.05
_LEAST_GROWTH_ALONE = 0.15
_AT_ITS_HEIGHT = 0.02
# A culprit grew this many times as much as the next, and more than all the others together.
_STANDS_OUT = 2
# In a sustained rise, three quarters of the time each bring this share of it, and the last half twice that.
_QUARTER_SHARE = 0.1


class _Rise(NamedTuple):
    size: float
    start: int  # Indexes of the times.
    end: int
    is_sustained: bool = False


def times_before(at_ms: int, first_ms: int) -> list[int]:
    times = [at_ms]
    while times[-1] > first_ms:
        times.append(times[-1] - max(_FINEST_MS, round(_COARSENING * (at_ms - times[-1]))))
    return times[::-1]


def _smoothed(sizes: Sizes) -> Sizes:
    """Return the sizes without bursts.

    A running median, which takes out a burst or a late sample and leaves a step or a slope as it is.
    """
    smooth = list(sizes)
    for at in range(1, len(sizes) - 1):
        reach = min(2, at, len(sizes) - 1 - at)
        if sizes[at] is not None:
            near = sorted([size for size in sizes[at - reach : at + reach + 1] if size is not None])
            smooth[at] = near[len(near) // 2]
    return smooth


def _latest_rise(times: Sequence[int], sizes: Sizes, height: int, jump_ms: int) -> _Rise:
    """Return the largest rise that ends at the last time. A jump may end as early as `height`."""
    known = [(at, size) for at, size in enumerate(_smoothed(sizes)) if size is not None]
    if not known or times[-1] - times[known[-1][0]] > jump_ms:
        return _Rise(0, 0, 0)
    end, top = known[-1]
    best = _Rise(0, end, end)
    for place, (start, base) in enumerate(known[:-1]):
        if (size := top - base) <= best.size * (1 + _AT_ITS_HEIGHT):
            continue
        if times[start] >= times[height] - jump_ms:
            best = _Rise(size, start, end)
            continue
        span_ms = times[height] - times[start]
        marks = [
            next((size for at, size in known[place:] if times[at] >= times[start] + span_ms * quarter / 4), top)
            for quarter in (1, 2, 3)
        ]
        shares = [(later - earlier) / size for earlier, later in pairwise([base, *marks, top])]
        is_steady = sum(share >= _QUARTER_SHARE for share in shares) >= 3 and min(shares) > -_QUARTER_SHARE
        if is_steady and sum(shares[2:]) >= 2 * _QUARTER_SHARE:
            best = _Rise(size, start, end, is_sustained=True)
    # It began where it last stood at its base.
    base = top - best.size
    start = max(
        (at for at, size in known if best.start <= at < end and size <= base + _AT_ITS_HEIGHT * best.size), default=end
    )
    return best._replace(start=start)


def _height(total: Sizes, scale: float) -> int:
    """Return when the node's use reached the height at which it ran short."""
    known = [(at, size) for at, size in enumerate(_smoothed(total)) if size is not None]
    below = [at for at, size in known if size < known[-1][1] - _AT_ITS_HEIGHT * scale]
    return min(below[-1] + 1, len(total) - 1) if below else len(total) - 1


class NodeGrowth:
    def __init__(self, node: NodeHistory, at_ms: int, *, has_all_pods: bool, capacity_bytes: int | None) -> None:
        self._node, self._has_all_pods = node, has_all_pods
        self._times = times_before(at_ms, node.first_ms or at_ms)
        self._reading = reading = node.read(self._times, has_all_pods=has_all_pods)
        total = reading.total or added(reading.pods.values(), len(self._times))
        self._scale = node.capacity_bytes or capacity_bytes or max(filter(None, total), default=0)
        self._height = _height(total, self._scale)
        self._jump_ms = max(_JUMP_MS, round(_JUMP_INTERVALS * node.interval_ms))

    def _rise(self, sizes: Sizes) -> _Rise:
        return _latest_rise(self._times, sizes, self._height, self._jump_ms)

    def _of_holder(self, tracks: dict[Track, Sizes]) -> _Rise:
        if all(sizes[-1] == 0 for sizes in tracks.values()):
            return _Rise(0, 0, 0)
        sizes = added(tracks.values(), len(self._times))
        # What it took as it started is left out, unless it started just before the shortage.
        born = next((at for at, size in enumerate(sizes) if size), 0)
        settled_ms = self._times[born] + MINUTE_MS // 2
        if born and settled_ms < self._times[self._height] - self._jump_ms:
            sizes = [size if time >= settled_ms else None for time, size in zip(self._times, sizes, strict=True)]
        return self._rise(sizes)

    def _outside(self, reading: Reading) -> _Rise:
        if not reading.outside_pods:
            return _Rise(0, 0, 0)
        rise = self._rise(reading.outside_pods)
        if not self._node.root:
            # Available memory counts page cache as free, so the remainder rises as the pods' cache is reclaimed.
            by_rss = self._node.read(self._times, has_all_pods=self._has_all_pods, by_rss=True).outside_pods
            rise = min(rise, self._rise(by_rss or []))
        return rise

    def _is_arrival_within_request(self, tracks: dict[Track, Sizes], rise: _Rise, requests: RequestOf) -> bool:
        """Return whether the rise is a new pod that stays within its request.

        The scheduler made room for such a pod, so the shortage is another's doing.
        """
        gained = [
            track
            for track, sizes in tracks.items()
            if (sizes[rise.end] or 0) - (sizes[rise.start] or 0) > rise.size / 10
        ]
        if not all(track.first_ms >= self._times[self._height] - 2 * self._jump_ms for track in gained):
            return False
        used = sum(tracks[track][rise.end] or 0 for track in gained)
        asked = sum(requests(pod) or 0 for pod in {track.pod for track in gained})
        return used - asked < _LEAST_GROWTH * self._scale

    def grower(self, holder_of: HolderOf, requests: RequestOf) -> Grower | None:
        """Return the one holder whose growth stands out."""
        reading = self._reading
        held = by_holder(reading.pods, holder_of)
        rises = {holder: self._of_holder(tracks) for holder, tracks in held.items()}
        outside = self._outside(reading)
        unseen = self._rise(reading.unseen_pods).size if reading.unseen_pods else 0
        sizes = sorted([*(rise.size for rise in rises.values()), outside.size, unseen], reverse=True)
        least = (_LEAST_GROWTH if reading.total or reading.unseen_pods else _LEAST_GROWTH_ALONE) * self._scale
        others = sum(sizes[1:])
        if not sizes[0] or sizes[0] < max(least, _STANDS_OUT * sizes[1], others) or sizes[0] == unseen:
            return None
        if sizes[0] == outside.size:
            return self._outside_pods(outside, others)
        holder = max(rises, key=lambda rise: rises[rise].size)
        if self._is_arrival_within_request(held[holder], rises[holder], requests):
            return None
        return self._in_pods(holder, held[holder], rises[holder], others)

    def _grower(
        self, holder: Hashable, track: Track | None, sizes: Sizes, rise: _Rise, others: float, cited: Sequence[Track]
    ) -> Grower:
        smooth, times = _smoothed(sizes), (self._times[rise.start], self._times[rise.end])
        return Grower(
            holder,
            track.pod if track and holder is not None else None,
            track.labels.container if track else None,
            track.labels.unit if track else None,
            times[0],
            round(smooth[rise.start] or 0),
            times[1],
            round(smooth[rise.end] or 0),
            round(others),
            tuple(cite for track in cited for time in times if (cite := self._node.cite(track, time))),
            round(self._scale - used)
            if self._node.capacity_bytes and (used := (self._reading.total or [0])[-1])
            else None,
            is_remainder=holder is None and not (self._node.root and self._node.all_pods),
        )

    def _in_pods(self, holder: Hashable, tracks: dict[Track, Sizes], rise: _Rise, others: float) -> Grower:
        track = max(tracks, key=lambda track: (tracks[track][rise.end] or 0) - (tracks[track][rise.start] or 0))
        alike = [
            track,
            *(other for other in tracks if other is not track and other.labels.container == track.labels.container),
        ]
        sizes = tuple(round(size or 0) for other in alike if (size := tracks[other][rise.end]) or other is track)
        grower = self._grower(holder, track, added(tracks.values(), len(self._times)), rise, others, [track])
        return replace(grower, container_bytes=sizes)

    def _outside_pods(self, rise: _Rise, others: float) -> Grower | None:
        node, sizes = self._node, self._reading.outside_pods or []
        # Pods are sampled later and less often than the node, so a pod's jump first shows in the remainder.
        level = (sizes[rise.end] or 0) - rise.size / 2
        since = next(at for at in range(rise.end, -1, -1) if at == 0 or (sizes[at] or 0) < level)
        lag_ms = MINUTE_MS // 2 if node.root and node.all_pods else self._jump_ms // 2
        if self._times[rise.end] - self._times[since] <= lag_ms:
            return None
        units = {track: self._rise(its).size for track, its in self._reading.units.items()}
        unit = next((track for track, size in units.items() if size > rise.size / 2), None)
        cited = [unit] if unit else [track for track in (node.all_pods, node.root or node.host) if track]
        return self._grower(None, unit, sizes, rise, others, cited)
