"""What every verdict has: a cause, a subject, a time, citations and an id."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import ClassVar

from msgspec import Struct

from forensics.evidence.containers import Run
from forensics.evidence.moments import Moment, iso, utc
from forensics.evidence.nodes import NodeId, node_name
from forensics.evidence.pods import PodRecord
from forensics.evidence.systems import System
from parsers.records.common import Message, Origin
from parsers.values.stamps import SECOND_US
from reports.causes import KINDS, Basis, Cause, FindingKind
from reports.facts import Facts
from reports.parts import Citation

HOUR_US = 3600 * SECOND_US
ZONES_AHEAD_US, ZONES_BEHIND_US = 14 * HOUR_US, 12 * HOUR_US
_MOST_CITATIONS = 12
_UNKNOWN_SYSTEM = System()


class Verdict(Struct, eq=False, kw_only=True):
    """`start` and `end` are the ends of an episode, or of the span in which `moment` must lie."""

    kind: ClassVar[FindingKind]

    node_id: NodeId | None
    facts: Facts
    id: str = ""
    pod: PodRecord | None = None
    run: Run | None = None
    container: str | None = None
    cause: Cause = Cause.UNDETERMINED
    basis: Basis = Basis.UNDETERMINED
    moment: Moment | None = None
    start: Moment | None = None
    end: Moment | None = None
    cited: list[Origin] = []
    caused_by: Verdict | None = None
    system: System = _UNKNOWN_SYSTEM

    @property
    def node(self) -> str | None:
        return node_name(self.node_id)

    @property
    def time(self) -> str | None:
        return utc(self.moment) if self.moment and self.moment.error < HOUR_US else None

    @property
    def at(self) -> Moment | None:
        """Return the moment for which to ask after its pod and its node."""
        return self.moment or self.end

    def conclude(self, cause: Cause, basis: Basis) -> None:
        self.cause, self.basis = cause, basis

    def cite(self, lines: Iterable[Message | None]) -> None:
        self.cited += (line.origin for line in lines if line)

    def date(self, moment: Moment | None, start: Moment | None = None, end: Moment | None = None) -> None:
        self.moment, self.start, self.end = moment, start or moment, end or moment
        if moment and end and not end.is_utc and end.text != moment.text:
            self.facts.last_time_as_written = end.text

    def identify(self, *identity: object) -> None:
        """Users keep ids, so what goes into one must never change."""
        self.id = f"{KINDS[self.kind].id_prefix}-{digest(identity)}"


def digest(identity: object) -> str:
    return blake2b(repr(identity).encode(errors="replace"), digest_size=6).hexdigest()


def citations(origins: Iterable[Origin]) -> list[Citation]:
    """Return the first place of each different quote."""
    distinct: dict[str, Origin] = {}
    for origin in origins:
        if origin.text:
            distinct.setdefault(origin.text, origin)
    return [citation(origin) for origin in list(distinct.values())[:_MOST_CITATIONS]]


def citation(origin: Origin) -> Citation:
    return Citation(origin.source, origin.line, origin.pointer, origin.text)


def earliest(moment: Moment | None) -> str | None:
    if moment and moment.is_utc:
        # A stamp is cut down to its last digit, so the moment is never before it by that much.
        return iso(moment.at - moment.error if moment.error > SECOND_US else moment.at)
    return iso(moment.at - ZONES_AHEAD_US) if moment and moment.has_year else None


def latest(moment: Moment | None) -> str | None:
    if moment and moment.is_utc:
        return iso(moment.at + moment.error)
    return iso(moment.at + ZONES_BEHIND_US) if moment and moment.has_year else None
