"""What the API server admits of one resource: pod validation, then the LimitRanger and ResourceQuota plugins."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from forensics.mechanisms.eviction import pod_request

Rule = Literal["request_over_limit", "request_over_pod", "limit_over_pod", "max", "min", "ratio", "quota"]


class Ask(NamedTuple):
    """A container's request and limit as they are written, or a pod's own."""

    request: int | None = None
    limit: int | None = None
    role: str = "regular"


class Bounds(NamedTuple):
    """One item of a LimitRange."""

    name: str | None
    is_per_pod: bool = False
    least: int | None = None
    most: int | None = None
    ratio: float | None = None
    default: Ask = Ask()


class Quota(NamedTuple):
    name: str | None
    is_of_limits: bool
    hard: int
    used: int


class PodAsk(NamedTuple):
    containers: tuple[Ask, ...]
    own: Ask = Ask()

    @property
    def total(self) -> Ask:
        """Return what LimitRanges and quotas count."""
        return Ask(
            pod_request([(ask.role, ask.request or 0) for ask in self.containers], self.own.request, 0),
            pod_request([(ask.role, ask.limit or 0) for ask in self.containers], self.own.limit, 0),
        )


class Violation(NamedTuple):
    rule: Rule
    amount: float
    bound: float
    name: str | None = None  # Of the LimitRange or quota.
    is_per_pod: bool = False


def defaulted(pod: PodAsk, bounds: Iterable[Bounds]) -> PodAsk:
    """Return a pod as it is created. A written limit stands in for the request before any LimitRange's default does.

    >>> defaulted(PodAsk((Ask(limit=4), Ask())), [Bounds("a", default=Ask(1, 2))]).containers
    (Ask(request=4, limit=4, role='regular'), Ask(request=1, limit=2, role='regular'))
    """
    default = next((bound.default for bound in bounds if bound.default != Ask()), Ask())
    containers = tuple(
        Ask(
            ask.request if ask.request is not None else ask.limit or default.request,
            ask.limit or default.limit,
            ask.role,
        )
        for ask in pod.containers
    )
    own = pod.own
    if own.limit and own.request is None:
        own = own._replace(request=PodAsk(containers).total.request or own.limit)
    return PodAsk(containers, own)


def _invalid(pod: PodAsk) -> Iterator[Violation]:
    for request, limit, _ in (*pod.containers, pod.own):
        if request and limit and request > limit:
            yield Violation("request_over_limit", request, limit)
        if limit and pod.own.limit and limit > pod.own.limit:
            yield Violation("limit_over_pod", limit, pod.own.limit)
    if pod.own.request and (requested := PodAsk(pod.containers).total.request or 0) > pod.own.request:
        yield Violation("request_over_pod", requested, pod.own.request)


def _out_of_range(pod: PodAsk, bound: Bounds) -> Iterator[Violation]:
    for request, limit, _ in [pod.total] if bound.is_per_pod else pod.containers:
        if bound.most and (most := max(limit or 0, request or 0)) > bound.most:
            yield Violation("max", most, bound.most, bound.name, bound.is_per_pod)
        if bound.least and (request or 0) < bound.least:
            yield Violation("min", request or 0, bound.least, bound.name, bound.is_per_pod)
        if bound.ratio and limit and limit > bound.ratio * (request or 0):
            yield Violation("ratio", limit, bound.ratio, bound.name, bound.is_per_pod)


def violation(
    before: PodAsk, after: PodAsk, bounds: list[Bounds], quotas: list[Quota], *, replicas: int, overlaps: bool
) -> Violation | None:
    """Return why pods of a new shape would be refused. With `overlaps`, each starts before an old one has gone.

    >>> violation(PodAsk((Ask(1, 2),)), PodAsk((Ask(1, 4),)), [], [Quota("q", True, 7, 4)], replicas=2, overlaps=False)
    Violation(rule='quota', amount=8, bound=7, name='q', is_per_pod=False)
    """
    before, after = defaulted(before, bounds), defaulted(after, bounds)
    found = [*_invalid(after), *(fault for bound in bounds for fault in _out_of_range(after, bound))]
    for name, is_of_limits, hard, used in quotas:
        was, will = ((pod.total.limit if is_of_limits else pod.total.request) or 0 for pod in (before, after))
        peak = used + max(will - was, replicas * (will - was)) + (was if overlaps else 0)
        if peak > max(hard, used):
            found.append(Violation("quota", peak, hard, name))
    return found[0] if found else None
